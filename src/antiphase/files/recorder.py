"""Writing a live signal, which cannot be made again: whatever happens, what was recorded is kept."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import soundfile

from antiphase.checks import Samples, positive
from antiphase.files.atomic import PathLike, on_stop
from antiphase.files.audio import open_audio, open_sound_file
from antiphase.files.sinks import AUDIO, Writer
from antiphase.files.writing import check_format, open_writer
from antiphase.notes import Note


@contextmanager
def open_recorder(path: PathLike, fs: float, note: Callable[[Note], object] = len) -> Iterator[Writer]:
    """Write one channel. `path` gets the samples so far even if the block ends in an error or a signal.

    Samples go first to a sound file beside `path`, named like `take.unfinished-3fa2.wav`. It outlives a killed
    process, and it stays, and is named in the error, if it cannot be turned into `path`. `note` is told of
    anything that its format had to change.
    """
    out = Writer(Path(path), fs, [""], [""], most=check_format(path, positive("fs", fs)))
    target, (kind, subtype) = out.path.resolve(), AUDIO.get(out.suffix, ("", ""))
    direct = subtype == "FLOAT"
    suffix, kind, subtype = (target.suffix, kind, subtype) if direct else (".w64", "W64", "DOUBLE")
    raw = target.with_name(f"{target.stem}.unfinished-{os.urandom(2).hex()}{suffix}")
    file = open_sound_file(raw, "x", samplerate=max(round(fs), 1), channels=1, format=kind, subtype=subtype)

    def write(block: Samples) -> None:
        try:
            file.write(block)
        except (soundfile.LibsndfileError, AssertionError) as error:  # soundfile asserts that a write was whole
            cause = f"Writing failed, as on a full disk. The first {out.length / fs:,.1f} s are kept"
            raise OSError(errno.EIO, cause, os.fspath(path)) from error

    def keep() -> None:
        with out.lock, suppress(soundfile.LibsndfileError):
            file.close()
        if not out.length:
            raw.unlink()
        elif direct:
            raw.replace(target)
        else:
            for told in _convert(raw, out.path, fs):
                note(told)
            raw.unlink()

    out.sink = write
    with ExitStack() as ending, on_stop(ending.close):
        ending.callback(keep)
        yield out


def _convert(raw: Path, path: Path, fs: float) -> list[Note]:
    try:
        with open_writer(path, fs) as writer:
            for block in open_audio(raw).blocks():
                writer.write(block)
    except (OSError, ValueError) as error:
        raise OSError(f"{path} could not be written ({error}). The recording is kept as {raw}") from error
    return writer.notes
