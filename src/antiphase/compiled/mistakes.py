"""Mistakes in a user's part, in a sentence. Numba reports them in pages that name every caller."""

import contextlib
import re
from collections.abc import Iterator

from numba.core.errors import NumbaError

_ALLOCATES = (
    "it makes a new array, which a part cannot. Loop over the elements, use antiphase.compiled.vectors, "
    "or keep a scratch array as a field"
)

# What Numba says, and what it means. The first that matches is the cause.
_CAUSES = {
    r"NRT required but not enabled|Only accept returning of array": _ALLOCATES,
    r"Unknown attribute '(\w+)' of type (\w+)": "{1} has no field or method named {0!r}",
    r"Untyped global name '(\w+)'": (
        "compiled code cannot use {0!r}. If it is your own function, decorate it with "
        "antiphase.compiled.jit.inline"
    ),
    r"Cannot bind .* to signature '(.*?)' due to": (
        "it is not called with the arguments {0}. A loss has weight(self, error, energy), a rule "
        "adapt(self, sample), and an expansion expand(self, frame, features, rule)"
    ),
    r"No definition for lowering (\w+)\(.*\)\.(\w+) = ": (
        "the field {1!r} of {0} cannot be assigned to. Keep a number that changes in an array or in Scalars"
    ),
    r">>> \w+\(.*\bnone\b|[Cc]annot unify .*\bnone\b|Cannot cast none|No conversion from none": (
        "a method returns None where a number is needed. Give it a return statement"
    ),
}
_METHOD = re.compile(r"emit at \w+>, '(?:\S*\.)?(\w+\.\w+)'")
_PLACE = re.compile(r'File "(?![^"]*(?:numba|antiphase)[/\\])([^"]+)", line (\d+)')
_CALL = re.compile(r">>> (.*)")


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Turn a failure to compile into a ValueError that says where and why. Numba's is its `__context__`."""
    try:
        yield
    except (NumbaError, NotImplementedError) as failure:
        raise ValueError(_explanation(str(failure))) from None


def _explanation(report: str) -> str:
    methods, places = _METHOD.findall(report), _PLACE.findall(report)
    where = f" in {methods[0]}" if methods else ""
    if places:
        where += " ({}, line {})".format(*places[0])
    return f"a part of the filter does not compile{where}: {_cause(report)}"


def _cause(report: str) -> str:
    report = report.split("Resolution failure for non-literal")[0]  # the rest repeats it
    for pattern, meaning in _CAUSES.items():
        if found := re.search(pattern, report):
            return meaning.format(*found.groups())
    if calls := _CALL.findall(report):
        return f"Numba does not support {calls[-1]}"
    lines = (line.strip() for line in report.splitlines())
    return next((line for line in lines if line and not line.startswith("Failed in")), report)
