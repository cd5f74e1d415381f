"""Files that are written whole or not at all, all together, and never over an input."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


@dataclass
class _Command:
    """The files of one command: as they were named, and for outputs by where they really are."""

    inputs: set[Path] = field(default_factory=set)
    outputs: dict[Path, Path] = field(default_factory=dict)
    finished: dict[Path, Path] = field(default_factory=dict)  # drafts that wait for the other outputs
    drafts: ExitStack = field(default_factory=ExitStack)


_commands: list[_Command] = []
_on_stop: list[Callable[[], object]] = []


@contextmanager
def on_stop(action: Callable[[], object]) -> Iterator[None]:
    """Call `action` if a signal ends the process inside this block. `finally` clauses do not run then."""
    _on_stop.append(action)
    try:
        yield
    finally:
        with suppress(ValueError):  # it has run
            _on_stop.remove(action)


def clean_up() -> None:
    """Run every action of `on_stop`. The latest comes first, so a file is closed before it is removed."""
    while _on_stop:
        with suppress(Exception):
            _on_stop.pop()()


@contextmanager
def one_command() -> Iterator[None]:
    """In this block no file that is read is replaced, and the outputs of `check_outputs` appear together."""
    _commands.append(command := _Command())
    try:
        with command.drafts:
            yield
            _replace_all(command.finished)
    finally:
        _commands.pop()


def protect(source: Path) -> None:
    """Mark a file as an input of the command."""
    for command in _commands:
        command.inputs.add(source)
        for target, path in command.outputs.items():
            _refuse_input(str(path), target, [source])


def without_folders(text: str) -> str:
    """Text in which the command's files have their names only, as a folder may name a person or a client."""
    paths = {path for command in _commands for path in (*command.inputs, *command.outputs.values())}
    names = {str(form): path.name for path in paths for form in (path, path.absolute()) if path.name}
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.sub(rf"(?:\.[/\\])?({longest_first})", lambda found: names[found[1]], text) if names else text


@contextmanager
def whole_file(path: PathLike) -> Iterator[Path]:
    """Yield a draft to write to, which takes the place of `path` only if the block ends without error."""
    target, command = Path(path).resolve(), _commands[-1] if _commands else _Command()
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is not an ordinary file. Give the name of a file")
    _refuse_input(os.fspath(path), target, command.inputs)
    draft = _beside(target)
    with ExitStack() as removal:
        removal.enter_context(on_stop(draft.unlink))
        removal.callback(draft.unlink, missing_ok=True)
        try:
            draft.touch(exist_ok=False)
            if target.exists():
                shutil.copymode(target, draft)
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())  # some file systems report a full disk only now
        except OSError as error:
            if error.errno and str(error.filename or draft) == str(draft):
                raise OSError(error.errno, f"{error.strerror}; nothing was written", os.fspath(path)) from error
            raise
        if target not in command.outputs:
            _replace_all({target: draft})
            return
        command.drafts.push(removal.pop_all())
        command.finished[target] = draft
    if command.finished.keys() == command.outputs.keys():
        _replace_all(command.finished)


def _replace_all(drafts: dict[Path, Path]) -> None:
    """Put drafts in their places, and empty `drafts`. If one cannot go there, the old files come back."""
    aside = {target: _beside(target) for target in drafts if target.exists() and len(drafts) > 1}
    with ExitStack() as undo, on_stop(undo.close):
        for target, draft in drafts.items():
            try:
                if target in aside:
                    target.replace(aside[target])
                    undo.callback(aside[target].replace, target)
                elif not target.exists():
                    undo.callback(target.unlink, missing_ok=True)
                draft.replace(target)
            except OSError as error:
                raise OSError(error.errno, f"{error.strerror}; nothing was written", str(target)) from error
        undo.pop_all()
    drafts.clear()
    for old in aside.values():
        old.unlink()


def _beside(target: Path) -> Path:
    return target.with_name(f".antiphase-{os.urandom(6).hex()}{target.suffix}")


def split_choice(path: PathLike) -> tuple[Path, str | None]:
    """Split `data.mat:x` into the file and what is chosen from it. A file of that whole name comes first."""
    text = os.fspath(path)
    if not Path(text).exists():
        for index in reversed(range(2, len(text))):  # from 2, since a colon at 1 follows a drive's letter
            if text[index] == ":" and Path(text[:index]).is_file():
                return Path(text[:index]), text[index + 1 :]
    return Path(text), None


def check_outputs(
    outputs: Mapping[str, PathLike | None], inputs: Iterable[PathLike | None] = (), force: bool = False
) -> None:
    """Declare a command's outputs, and refuse, before any work, those that cannot or must not be written.

    `outputs` maps each option, such as "--report", to its file. None, here or in `inputs`, is passed over.
    A folder among the inputs stands for the files in it. Any other input is protected as it is opened.
    """
    command = _commands[-1] if _commands else _Command()
    sources = [split_choice(path)[0] for path in inputs if path is not None]
    command.inputs.update(sources, (file for folder in sources if folder.is_dir() for file in folder.iterdir()))
    taken: dict[str, Path] = {}
    for option, path in outputs.items():
        if path is None:
            continue
        target = Path(path).resolve()
        _refuse_input(f"{option} {path}", target, command.inputs)
        for other, earlier in taken.items():
            if _same(target, earlier):
                raise ValueError(f"{other} and {option} both name {path}. Give each its own file")
        if target.exists() and not target.is_file():
            raise ValueError(f"{option} {path} is not an ordinary file. Give the name of a file")
        if target.exists() and not force:
            raise ValueError(f"{option} {path} exists. Add --force to replace it, or choose another name")
        if not target.parent.is_dir():
            raise ValueError(f"{option} {path}: there is no folder {Path(path).parent}. Create it first")
        if not all(os.access(place, os.W_OK) for place in (target.parent, target) if place.exists()):
            raise ValueError(f"{option} {path}: you may not write there. Choose another place")
        taken[option], command.outputs[target] = target, Path(path)


def _refuse_input(label: str, target: Path, inputs: Iterable[Path]) -> None:
    if any(_same(target, source) for source in inputs):
        raise ValueError(f"{label} is also an input, which is never replaced. Choose another name")


def _same(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()
