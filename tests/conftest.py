import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

# Idle BLAS threads spin, and would take the other worker's core. This must precede NumPy's import.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# With the compiler's heap to walk, collecting at the usual pace takes a tenth of all the time.
gc.set_threshold(100_000)

# The first example pays for compilation, so no deadline; the same examples run every time.
settings.register_profile("seeded", deadline=None, derandomize=True, max_examples=25, database=None)
settings.load_profile("seeded")


# These compile most of the loops, which share their inner functions only within a process.
COMPILING = ("arrays/test_beamforming", "cli/test_control", "control/", "filters/", "test_docs", "test_own")


def pytest_collection_modifyitems(items):
    """Keep them together, as the first of two workers gets the first half of the tests."""
    items.sort(key=lambda item: not item.nodeid.removeprefix("tests/").startswith(COMPILING))


@pytest.fixture(scope="session", autouse=True)
def small_figures():
    """Drawing and compressing a report's pixels takes a third of its time, and no test looks at them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("antiphase.reports.page.DPI", 30)
        yield


@pytest.fixture(scope="session")
def data():
    """The folder of real measurements, which are other people's and so not in this repository."""
    if not os.environ.get("ANTIPHASE_DATA"):
        pytest.skip("ANTIPHASE_DATA is not set")
    return Path(os.environ["ANTIPHASE_DATA"])
