import pytest
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine


@pytest.fixture(autouse=True)
def no_layout(monkeypatch):
    """Fitting the axes round their labels takes half of a report's time, and no test looks at the picture."""
    monkeypatch.setattr(ConstrainedLayoutEngine, "execute", lambda *_: None)


@pytest.fixture
def undrawn(monkeypatch):
    """Figures are built and not rendered, for a report that another test renders."""
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)
