"""Lines and numeric constants of the source, by package: `python benchmarks/size.py [REVISION]...`

Lines are those of the .py files, blank lines and comments included. The rest is counted on the syntax tree:

- A constant is a name in capitals that a module assigns at its top level, where the value holds a number.
  `A, B = 1, 2` is two, and a table of numbers is one.
- A literal is any number in the code other than 0, 1 and 2, named or not. Docstrings hold none.
"""

import ast
import io
import subprocess
import sys
import tarfile
from collections import defaultdict
from pathlib import Path, PurePosixPath

import numpy as np
from tables import heading, row

SOURCE = "src/antiphase"


def numbers(tree):
    values = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return [value for value in values if type(value) in (int, float, complex)]


def constants(module):
    for statement in module.body:
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value and numbers(statement.value):
            for target in getattr(statement, "targets", None) or [statement.target]:
                yield from (name for name in ast.walk(target) if getattr(name, "id", "").isupper())


def sizes(revision):
    """Lines, constants and literals for each package."""
    command = ["git", "archive", f"{revision}:{SOURCE}"]
    archive = subprocess.check_output(command, cwd=Path(__file__).parent.parent)
    found = defaultdict(lambda: np.zeros(3, int))
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        for file in (file for file in files if file.name.endswith(".py")):
            text = files.extractfile(file).read().decode()
            module, (*folders, _) = ast.parse(text), PurePosixPath(file.name).parts
            literals = [number for number in numbers(module) if number not in (0, 1, 2)]
            found[folders[0] if folders else "(top)"] += (
                text.count("\n"),
                len([*constants(module)]),
                len(literals),
            )
    return found


if __name__ == "__main__":
    revisions = sys.argv[1:] or ["HEAD"]
    counts = [sizes(revision) for revision in revisions]
    print(" / ".join(revisions))
    heading("package", "lines", "constants", "literals")
    table = {name: np.array([count[name] for count in counts]) for name in sorted(set().union(*counts))}
    for name, figures in {**table, "all": sum(table.values())}.items():
        row(name, *(" / ".join(f"{figure:,}" for figure in column) for column in figures.T))
