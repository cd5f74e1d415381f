"""Sound files, through libsndfile, and the sound of other containers, through PyAV.

Whatever cannot be entered at an exact sample is decoded once, from start to end, into a temporary file.
"""

import contextlib
import io
import itertools
import os
import re
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from antiphase.checks import Samples
from antiphase.files.extra import library, reading_as
from antiphase.files.source import Source, head, numbered
from antiphase.notes import Note

AUDIO_SUFFIXES = ".wav .wave .bwf .flac .ogg .oga .opus .mp3 .aif .aiff .aifc .w64 .rf64 .caf .au .snd .sph"
AUDIO_MAGIC = (b"RIFF", b"RIFX", b"RF64", b"riff.", b"fLaC", b"OggS", b"FORM\0", b"caff\0", b".snd")
CONTAINER_SUFFIXES = ".m4a .m4b .mp4 .m4v .mov .3gp .aac .amr .mkv .mka .webm .avi .wma .wmv .ac3 .mts .wv"
BYTES = {"PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
BYTES |= dict.fromkeys(("PCM_S8", "PCM_U8", "ULAW", "ALAW"), 1)
# libsndfile reads a truncated file without complaint, and says so only in its log.
SHORT_CHUNK = re.compile(
    r"^\s*(?:data|SSND|riff|Riff size|Data Size)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE
)
SHORT_OGG = "lacks an end-of-stream bit"
UNKNOWN_SIZES = (2**31 - 1, 2**32 - 1)  # what a recorder that writes to a pipe puts in the header
UNKNOWN_LENGTH = 2**63 - 1
TAGS = (b"ID3", b"TAG", b"APETAGEX", b"LYRICS")  # the first may also start another MP3 stream
DECODED_AT_ONCE = 4096  # samples, which is as many as damage can take with it


def is_audio(path: Path) -> bool:
    is_named = path.suffix.lower() in AUDIO_SUFFIXES.split()
    return is_named or head(path).startswith(AUDIO_MAGIC) or _is_container(path)


def _is_container(path: Path) -> bool:
    return path.suffix.lower() in CONTAINER_SUFFIXES.split() or head(path)[4:8] == b"ftyp"


def open_sound_file(path: Path, mode: str = "r", **options: object) -> soundfile.SoundFile:
    # As bytes, a name need not be valid Unicode.
    return soundfile.SoundFile(os.fsencode(path) if os.name == "posix" else path, mode, **options)


def open_audio(path: Path) -> Source:
    """A sound file, read to its end and scaled so that full scale is 1."""
    if _is_container(path):
        return _demuxed(path)
    try:
        file = open_sound_file(path)
    except (soundfile.LibsndfileError, TypeError) as error:
        cause = getattr(error, "error_string", "It has no header.") or "It is damaged."
        raise ValueError(f"{path} cannot be read as audio. {cause} Export it again as WAV or FLAC") from None
    sizes = [(int(stated), int(found)) for stated, found in SHORT_CHUNK.findall(file.extra_info)]
    short = any(stated > found + 1 and stated not in UNKNOWN_SIZES for stated, found in sizes)
    if file.subtype not in BYTES or (file.format == "FLAC" and not _reaches_its_end(path)):
        source = _decoded(path)
        short |= SHORT_OGG in file.extra_info or source.length < file.frames < UNKNOWN_LENGTH
    else:
        source = _overrun(path, file) or _seeking(path, file)
    return _truncated(source) if short else source


def _sound(path: Path, fetch: Callable[[int, int], Samples], length: int, channels: int, rate: int) -> Source:
    return Source(str(path), fetch, length, numbered(channels), float(rate), audio=True)


def _truncated(source: Source) -> Source:
    end = f"it ends after {source.length:,} samples ({source.length / source.fs:.3g} s). Those are used."
    return source.noting(Note("truncated", f"{source.label} is truncated, or misstates its length: {end}"))


def _seeking(path: Path, file: soundfile.SoundFile) -> Source:
    lock = threading.Lock()

    def fetch(start: int, stop: int) -> Samples:
        with lock, contextlib.suppress(soundfile.LibsndfileError):
            if file.tell() != start:
                file.seek(start)
            block: Samples = file.read(stop - start, always_2d=True)
            if len(block) == stop - start:
                return block
        raise ValueError(f"{path} is damaged between samples {start:,} and {stop:,}. Export it again")

    return _sound(path, fetch, file.frames, file.channels, file.samplerate)


def _reaches_its_end(path: Path) -> bool:
    """A FLAC file that was cut short still states its whole length, and one from a pipe states none."""
    with open_sound_file(path) as file, contextlib.suppress(soundfile.LibsndfileError):
        return bool(file.frames < UNKNOWN_LENGTH and file.seek(file.frames - 1) >= 0 and len(file.read(1)))
    return False


def _overrun(path: Path, file: soundfile.SoundFile) -> Source | None:
    """A file whose samples go on past the size in its header: one never finalised, or a WAV over 4 GiB."""
    if file.format not in ("WAV", "WAVEX", "RF64", "W64", "AIFF", "CAF"):
        return None
    size, frame = path.stat().st_size, BYTES[file.subtype] * file.channels
    order = "LITTLE" if head(path).startswith((b"RIFF", b"RF64", b"riff")) else "BIG"
    with path.open("rb") as stream:
        with soundfile.SoundFile(stream):
            offset = stream.tell()  # libsndfile stops at the first sample
        # The samples end where another chunk starts, at the stated size or at one that wrapped round to it.
        for end in range(offset + file.frames * frame, size + 1, 2**32):
            stream.seek(end)
            after = stream.read(frame + 16)
            chunk = re.search(rb"[A-Za-z_][\w ]{3}(?s:..\0\0|...\0|\0...)", after)
            if len(after) < frame + 8 or chunk or after.lstrip(b"\0").startswith(TAGS):
                break
        else:
            end = size
    if (length := (end - offset + (frame - 1) * (end < size)) // frame) <= file.frames:
        return None
    if file.format in ("AIFF", "CAF"):
        raise ValueError(f"{path} was never finalised: it goes on past its stated length. Export it again")
    raw = {"samplerate": file.samplerate, "channels": file.channels, "subtype": file.subtype, "endian": order}

    def fetch(start: int, stop: int) -> Samples:
        data = np.fromfile(path, np.uint8, (stop - start) * frame, offset=offset + start * frame)
        return np.asarray(soundfile.read(io.BytesIO(data.data), format="RAW", always_2d=True, **raw)[0])

    told = f"The header of {path} states {file.frames:,} samples, but it holds {length:,}. All are used."
    return _sound(path, fetch, length, file.channels, file.samplerate).noting(Note("unfinalised", told))


class _Onward(soundfile.SoundFile):  # type: ignore[misc]
    """soundfile otherwise seeks after every read, which disturbs a decoder."""

    def seekable(self) -> bool:
        return False


def _decoded(path: Path) -> Source:
    with path.open("rb") as stream, _Onward(stream) as file:

        def blocks() -> Iterator[Samples]:
            with contextlib.suppress(soundfile.LibsndfileError):  # it is cut short or damaged here
                while len(block := file.read(DECODED_AT_ONCE, "float32", always_2d=True)):
                    yield block

        source = _spooled(path, blocks(), file.channels, file.samplerate)
        # libsndfile stops at its guess of an MP3's length, and at the end of the first of chained Ogg streams.
        rest = stream.read(2**16)
        if SHORT_OGG in file.extra_info:
            return source
        if rest.strip(b"\0") and not rest.startswith(TAGS[1:]) and file.format in ("MP3", "OGG"):
            return _demuxed(path, "does not state its whole length, and so ")
        if rest and file.format == "FLAC" and source.length < file.frames < UNKNOWN_LENGTH:
            raise ValueError(f"{path} is damaged after sample {source.length:,}. Export it again")
    return source


def _demuxed(path: Path, cause: str = "") -> Source:
    av = library("av", f"{path} {cause}".strip())
    with (
        reading_as("audio", path),
        path.open("rb") as file,
        av.open(file, container_options={"protocol_whitelist": "none"}) as container,
    ):
        if not (tracks := container.streams.audio):
            raise ValueError("it has no sound")
        frames, floats = container.decode(tracks[0]), av.AudioResampler("flt")
        first = next(frames)
        form = channels, rate = first.layout.nb_channels, first.sample_rate

        def blocks() -> Iterator[Samples]:
            for frame in itertools.chain([first], frames):
                if (frame.layout.nb_channels, frame.sample_rate) != form:
                    raise ValueError("its rate or its channels change midway")
                yield from (each.to_ndarray().reshape(-1, channels) for each in floats.resample(frame))

        source = _spooled(path, blocks(), channels, rate)
        exact = "mp4" in container.format.name and tracks[0].duration  # the others only estimate it
        stated = round(tracks[0].duration * tracks[0].time_base * rate) if exact else source.length
    if len(tracks) > 1:
        source = source.noting(Note("first-track", f"{path} has {len(tracks)} tracks. The first is used."))
    if 0 < source.length - stated < first.samples:  # the encoder filled up its last frame
        return replace(source, length=stated)
    return _truncated(source) if source.length < stated - rate / 10 else source


def _spooled(path: Path, blocks: Iterable[Samples], channels: int, rate: int) -> Source:
    spool, lock = tempfile.SpooledTemporaryFile(2**24), threading.Lock()  # noqa: SIM115

    def fetch(start: int, stop: int) -> Samples:
        with lock:
            spool.seek(4 * channels * start)
            return np.frombuffer(spool.read(4 * channels * (stop - start)), np.float32).reshape(-1, channels)

    weakref.finalize(fetch, spool.close)
    length = sum(spool.write(block.tobytes()) for block in blocks) // (4 * channels)
    return _sound(path, fetch, length, channels, rate)
