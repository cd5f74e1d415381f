"""Files of amplifiers and seismometers, each through the library of its field. Values keep their units."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from antiphase.checks import Samples
from antiphase.files.atomic import protect
from antiphase.files.extra import library, reading_as
from antiphase.files.source import (
    MAX_VALUES,
    Channel,
    Channels,
    Gaps,
    Source,
    find_channels,
    head,
    in_memory,
    side_by_side,
)
from antiphase.files.timing import roundest
from antiphase.notes import Note

FIF_UNITS = {107: "V", 112: "T", 201: "T/m"}
SAC_UNITS = {6: "nm", 7: "nm/s", 8: "nm/s^2", 50: "V"}


def instrument(path: Path) -> Callable[[Path, Channels | None, Gaps], Source] | None:
    """The function that opens this file, if it is an instrument's."""
    suffix = path.suffix.lower()
    if suffix == ".hea" or (suffix == ".dat" and path.with_suffix(".hea").is_file()):
        return _wfdb
    if suffix in (".fif", ".set", ".vhdr") or path.name.lower().endswith(".fif.gz"):
        return _mne
    if suffix in (".edf", ".bdf"):
        return _edf
    return _seismic if suffix in (".sac", ".mseed", ".miniseed", ".msd", ".ms") else None


def read_edf(path: Path) -> Any:
    """An EDF or BDF file as edfio's object."""
    edfio = library("edfio", path)
    read = edfio.read_bdf if head(path).startswith(b"\xff") else edfio.read_edf
    return read(path, header_encoding="latin-1")  # the standard says ASCII, but amplifiers write a micro sign


def _edf(path: Path, channels: Channels | None, gaps: Gaps) -> Source:
    library("edfio", path)
    with reading_as("EDF", path) as warned:
        edf = read_edf(path)
        continuous = not edf.reserved.endswith("+D") or edf.is_continuous
    if not continuous:
        raise ValueError(f"{path} was paused while it recorded (EDF+D). Export each continuous part by itself")

    def trace(index: int, signal: Any) -> Source:
        def fetch(start: int, stop: int) -> Samples:
            return np.asarray(signal.get_data_slice(start / rate, stop / rate)[:, None])

        rate, length = float(signal.sampling_frequency), signal.samples_per_data_record * edf.num_data_records
        channel = Channel(signal.physical_dimension, origin=path, column=index)
        return Source(str(path), fetch, length, (signal.label or str(index + 1),), rate, details=(channel,))

    source = _joined(path, [trace(*each) for each in enumerate(edf.signals)], channels, gaps)
    told = f"{path} is truncated or was never closed. Its {edf.num_data_records:,} whole records are used."
    is_cut = any(each.category is UserWarning for each in warned)
    return source.noting(Note("truncated", told)) if is_cut else source


def _mne(path: Path, channels: Channels | None, gaps: Gaps) -> Source:
    mne = library("mne", path)
    with reading_as("an EEG or MEG recording", path):
        raw = mne.io.read_raw(path, verbose="error")
    for part in raw.filenames:
        protect(Path(part))

    def fetch(start: int, stop: int) -> Samples:
        with reading_as("an EEG or MEG recording", path):
            return np.asarray(raw.get_data(start=start, stop=stop, verbose="error").T)

    details = tuple(Channel(FIF_UNITS.get(channel["unit"], "")) for channel in raw.info["chs"])
    rate = float(raw.info["sfreq"])
    source = Source(str(path), fetch, int(raw.n_times), tuple(raw.ch_names), rate, details=details)
    return source if channels is None else source.select(channels)


def _wfdb(path: Path, channels: Channels | None, gaps: Gaps) -> Source:
    wfdb = library("wfdb", path)
    with reading_as("WFDB", path):
        record = wfdb.rdrecord(str(path.absolute().with_suffix("")), smooth_frames=False)
        signals = [*zip(record.e_p_signal, record.sig_name, record.samps_per_frame, record.units, strict=True)]
    for name in (f"{path.stem}.hea", *(record.file_name or ())):
        protect(path.parent / name)
    traces = [
        in_memory(str(path), values, [name or str(number)], float(record.fs * per_frame), Channel(unit or ""))
        for number, (values, name, per_frame, unit) in enumerate(signals, 1)
    ]
    return _joined(path, traces, channels, gaps)


def _seismic(path: Path, channels: Channels | None, gaps: Gaps) -> Source:
    obspy, sac = library("obspy", path), path.suffix.lower() == ".sac"
    with reading_as("SAC" if sac else "miniSEED", path) as warned, path.open("rb") as file:
        # The format is named, since ObsPy would otherwise try them all, and one is a pickle.
        stream = obspy.read(file, "SAC", round_sampling_interval=False) if sac else obspy.read(file, "MSEED")
        stream.traces = [trace for trace in stream if trace.stats.sampling_rate]  # a log has none
        span = max(trace.stats.endtime for trace in stream) - min(trace.stats.starttime for trace in stream)
        if span * max(trace.stats.sampling_rate for trace in stream) > MAX_VALUES:
            raise ValueError(f"with its gaps it spans over {MAX_VALUES:,} samples")
        order = list(dict.fromkeys(trace.id for trace in stream))
        merged = sorted(stream.merge(), key=lambda trace: order.index(trace.id))
    traces = []
    for number, trace in enumerate(merged, 1):
        header, values = trace.stats.get("sac", {}), np.ma.filled(trace.data.astype(float), np.nan)
        height, place = float(header.get("stel", 0)) - float(header.get("stdp", 0)), None
        if "stla" in header and "stlo" in header:
            place = float(header["stla"]), float(header["stlo"]), height
        rate = roundest(1 / float(header.get("delta", trace.stats.delta)), 1e-7)  # stored in single precision
        channel = Channel(SAC_UNITS.get(header.get("idep"), ""), place)
        source = in_memory(str(path), values, [trace.id.strip(".") or str(number)], rate, channel)
        traces.append(replace(source, start=trace.stats.starttime.timestamp))
    faults = {f"{path}: {each.message}" for each in warned if each.category.__name__ == "InternalMSEEDWarning"}
    return _joined(path, traces, channels, gaps).noting(*(Note("damaged", fault) for fault in sorted(faults)))


def _joined(path: Path, traces: Sequence[Source], channels: Channels | None, gaps: Gaps) -> Source:
    """The chosen traces, at the highest of their rates and over the time that they share."""
    if not traces:
        raise ValueError(f"{path} holds no signal. Give the file with the recording")
    if channels is not None:
        traces = [traces[at] for at in find_channels(channels, [trace.names[0] for trace in traces], str(path))]
    rate = max(trace.fs for trace in traces)
    named = [replace(trace, label=f"{trace.names[0]} in {path}", gaps=gaps) for trace in traces]
    # The details stay, as an EDF file takes a channel back at its own rate.
    level = [replace(trace.at_rate(rate), details=trace.details) for trace in named]
    return replace(side_by_side(level), label=str(path))
