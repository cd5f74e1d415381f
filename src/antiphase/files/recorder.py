"""Writing a live signal, which cannot be made again: whatever happens, what was recorded is kept."""

import errno
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import soundfile

from antiphase.checks import Samples, positive
from antiphase.files.atomic import PathLike, on_stop
from antiphase.files.audio import open_audio, open_sound_file
from antiphase.files.sinks import AUDIO, Destination
from antiphase.files.writing import Writer, check_format, open_writer


@contextmanager
def open_recorder(path: PathLike, fs: float, channels: int = 1) -> Iterator[Writer]:
    """As `open_writer`, but `path` gets the samples so far even if the block ends in an error or a signal.

    Samples go first to a sound file beside `path`, named like `take.unfinished-3fa2.wav`. It outlives a killed
    process, and it stays, and is named in the error, if it cannot be turned into `path`.
    """
    check_format(path, positive("fs", fs), channels)
    target = Path(path).resolve()
    kind, subtype = AUDIO.get(Path(path).suffix.lower(), ("", ""))
    direct = subtype == "FLOAT"
    raw = target.with_name(
        f"{target.stem}.unfinished-{os.urandom(2).hex()}{target.suffix if direct else '.w64'}"
    )
    options = {"format": kind, "subtype": subtype} if direct else {"format": "W64", "subtype": "DOUBLE"}
    file = open_sound_file(raw, "x", samplerate=max(round(fs), 1), channels=channels, **options)
    out = Destination(Path(path), raw, fs, [""] * channels, [""] * channels)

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
            _convert(out)

    with ExitStack() as ending, on_stop(ending.close):
        ending.callback(keep)
        yield Writer(out, write)


def _convert(out: Destination) -> None:
    try:
        recorded = open_audio(out.draft)
        with open_writer(out.path, out.fs, recorded.channels) as writer:
            for block in recorded.blocks():
                writer.write(block)
    except (OSError, ValueError) as error:
        raise OSError(
            f"{out.path} could not be written ({error}). The recording is kept as {out.draft}"
        ) from error
    out.notes += writer.notes
    del recorded  # which closes it
    out.draft.unlink()
