"""A name for this very version of the package, for whatever is kept on disk or sent to another process."""

import functools
import hashlib
from pathlib import Path

PACKAGE = Path(__file__).parent.parent


@functools.cache
def source_digest() -> str:
    """It is the same on every system, whatever its line endings."""
    files = sorted(PACKAGE.rglob("*.py"), key=lambda file: file.parts)
    return hashlib.sha256("".join(file.read_text("utf-8") for file in files).encode()).hexdigest()
