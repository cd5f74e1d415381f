import re
import runpy
import shlex
from pathlib import Path

import pytest

from antiphase.cli import COMMANDS, app_for

ROOT = Path(__file__).parent.parent
# The study has a test of its own, which reads its table.
EXAMPLES = sorted(set(ROOT.glob("examples/*.py")) - {ROOT / "examples/compare_new_loss.py"})
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_on_a_page_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    script = tmp_path / "page.py"
    script.write_text("\n".join(BLOCK.findall(page.read_text("utf-8"))), "utf-8")
    runpy.run_path(str(script), run_name="__main__")
    assert not re.search(r"\bnan\b", capsys.readouterr().out)


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda script: script.name)
def test_an_example_runs(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(script.parent)
    runpy.run_path(str(script), run_name="__main__")
    assert not re.search(r"\bnan\b", capsys.readouterr().out)


def test_every_option_in_the_manual_exists():
    text = "\n".join(page.read_text("utf-8") for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
    lines = set(re.findall(rf"(?m)(?:^|`)antiphase ((?:{'|'.join(COMMANDS)}) [^`#\n]*)", text))
    assert len(lines) > 20
    for words in map(shlex.split, lines):
        options = app_for(words).parse_commands(words)[1][-1].assemble_argument_collection()
        unknown = [word for word in words if re.match("--?[a-z]", word) and word not in options]
        assert not unknown, words
