"""Recognising a column of times, the sampling rate that it gives, and the rows that it shows to be missing."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from antiphase.checks import Samples
from antiphase.files.dialect import STAMP
from antiphase.files.source import KEEP_GAPS, Source, numbered
from antiphase.notes import Note

TIME_WORDS = {"t", "time", "times", "timestamp", "zeit", "temps", "tiempo", "elapsed"}
COUNTER_WORDS = {"n", "index", "sample", "samples", "row", "sequence"}
_UNITS = "seconds s sec secs second", "milliseconds ms msec millis", "microseconds us \u03bcs usec micros", "ns"
SECONDS = {word: 1e-3**n for n, words in enumerate(_UNITS) for word in words.split()}
SECONDS |= {"nanoseconds": 1e-9, "min": 60, "minutes": 60, "days": 86_400}
GLANCED, MOSTLY = 4096, 0.9  # rows that show whether a column rises; the share of steps that must bear it out


def without_time(source: Source, fs: float | None, alone: bool = False) -> Source:
    """`source` without a first channel of times or row numbers, or any other that is named as time.

    Time gives the rate unless `fs` does. `alone` allows the last channel to be taken too.
    """
    headings = (
        re.sub("(?<=[a-z])(?=[A-Z])", " ", " ".join(pair))
        for pair in zip(source.names, source.units, strict=True)
    )
    words = [{*re.findall(r"[^\W\d_]+", text.replace("X_Value", "time s").casefold())} for text in headings]
    later = [index for index in range(1, source.channels) if TIME_WORDS & words[index]]
    rest, kept, top = source, list(range(source.channels)), source.fetch(0, min(GLANCED, source.length))
    # A first column with a name of its own is a signal, however evenly it rises, if another one is time.
    own = (
        words[0] and not words[0] & {*TIME_WORDS, *COUNTER_WORDS, *SECONDS} and np.any(np.diff(top[:, 0]) != 1)
    )
    for index in (*later, 0) if own else (0, *later):
        wanted = len(kept) > 1 - alone and not (own and not index and len(kept) < source.channels)
        if wanted and len(top) > 1 and np.mean(np.diff(top[:, index].astype(float)) >= 0) > 0.6:
            times = replace(source.take([index]), gaps="keep").read()[:, 0]
            if timed := _timed(rest, times, source.names[index], words[index], not index, fs):
                rest, kept = timed, [other for other in kept if other != index]
    rest = rest.take(kept) if len(kept) < source.channels else rest
    return replace(rest, names=numbered(len(kept))) if source.names == numbered(source.channels) else rest


def with_stamps(source: Source, name: str, texts: Sequence[str], fs: float | None) -> Source | None:
    """`source` at the rate of a column such as `2024-03-01 12:00:00.25` or `1:07.5`; None for other text."""
    if len(stamps := [found for text in texts if (found := STAMP.fullmatch(text))]) < max(len(texts), 2):
        return None
    clock = [3600 * int(at[2] or 0) + 60 * int(at[3]) + float(at[4].replace(",", ".")) for at in stamps]
    seconds = np.unwrap(clock, period=12 * 3600)  # a clock with AM and PM starts again after half a day
    if all(re.fullmatch(r"\d{4}-\d\d-\d\d", at[1] or "") and "m" not in (at[5] or "").lower() for at in stamps):
        days = np.array([at[1] for at in stamps], "datetime64[D]")
        seconds = clock + (days - days[0]) / np.timedelta64(1, "s")
    return _timed(source, seconds, name, {"time", "s"}, True, fs)


def _timed(
    source: Source, times: Samples, name: str, words: set[str], first: bool, fs: float | None
) -> Source | None:
    """If a column is time or counts the rows: `source` with its rate, its gaps, and a note that says so."""
    scales, counter = [SECONDS[word] for word in sorted(words & {*SECONDS})], bool(words & COUNTER_WORDS)
    scales = [] if counter and source.rate else scales  # `sample interval` above `0.002778 sec`
    may_wrap = counter or (not scales and np.mean(np.diff(times) == 1) > MOSTLY)
    if may_wrap and np.any(np.diff(times) < 0):
        times = np.unwrap(times, period=np.ptp(times) + 1)
    steps, slots = np.diff(times), _slots(times)
    if not _is_clock(steps, words, first, hinted=bool(scales) or counter, even=slots is not None):
        return None
    which = f"{'The first column' if name == '1' else f'Column {name}'} of {source.label}"
    missing = 0 if slots is None else int(slots[-1]) + 1 - len(slots)
    if (slots is None or missing) and source.length == len(times):
        fault = f"{which} is time, but {_worst_step(times)}"
        if slots is not None and source.gaps == "keep" and missing <= 9 * len(slots):
            source = source.spread(slots).noting(Note("missing-rows", f"{fault}. Rows missing: {missing:,}."))
        elif fs or (source.rate and not missing and np.all(steps >= 0)):
            return source.noting(Note("uneven-time", f"{fault}. The rows are taken as evenly spaced."))
        else:
            mend = f"Rows missing: {missing:,}. Fill them in{KEEP_GAPS * (source.gaps != 'keep')}"
            raise ValueError(f"{fault}. {mend if missing else 'Mend that'}, or space them evenly with `fs=`")
    counts = not scales and (counter or np.nanmedian(steps) == 1)
    if not (counts or fs or slots is None):
        rate, slack, guessed = _rate_of(times, slots, scales)
        unit = f", taken to be in {guessed}" if guessed else ""
        told = f"{which} is time{unit}, and gives a rate of {rate:,.10g} Hz"
        if source.rate is None:
            return replace(source, rate=rate).noting(Note("time-column", f"{told}."))
        possible = rate / np.array([*SECONDS.values()] if guessed else [1])
        if np.abs(possible / source.rate - 1).min() > 0.01 + slack:
            raise ValueError(f"{told}, but {source.rate:,.10g} Hz is stated too. Choose with `fs=`")
    role = "counts the rows" if counts else "is time"
    return source.noting(Note("time-column", f"{which} {role}, so it is not a channel."))


def _is_clock(steps: Samples, words: set[str], first: bool, hinted: bool, even: bool) -> bool:
    """The less its heading says, the more its steps must: a lone T may as well be a temperature."""
    step = np.nanmedian(steps)
    if words & TIME_WORDS - {"t"} and np.nanmax(steps) > 0 and np.mean(steps < 0) < 1 - MOSTLY:
        return True
    if first and (hinted or "t" in words) and np.mean(steps <= 0) < 1 - MOSTLY:
        return True
    steady = first and np.mean(np.abs(steps - step) < step / 10) > MOSTLY
    if len(steps) >= 10:
        return bool(steady or even)
    return bool(even and len(steps) > 1 and np.ptp(steps) < step / 100)  # a few rise by chance


def _worst_step(times: Samples) -> str:
    if np.isnan(times).any():
        return f"sample {np.argmax(np.isnan(times)):,} has none"
    row = np.argmax(np.abs(np.diff(times) - np.median(np.diff(times))))
    return f"it steps unevenly, from {times[row]:.12g} to {times[row + 1]:.12g}"


def _rate_of(times: Samples, slots: Samples, scales: Sequence[float]) -> tuple[float, float, str]:
    """The roundest rate that fits, the share by which it may be off, and the unit if that had to be guessed."""
    period = np.polyfit(slots, elapsed := times - times[0], 1)[0]
    unit = _UNITS[np.searchsorted([1e11, 1e14, 1e17], times[0])].split()[0]  # as a time since 1970 shows it
    unit = "days" if 2e4 < times[0] < 1e5 and period < 1 / 80_000 else unit  # as a spreadsheet counts dates
    slack = np.ptp(elapsed - period * slots) / elapsed[-1]
    rate = roundest(1 / period / (scales[0] if scales else SECONDS[unit]), min(slack, 1e-3))
    return rate, slack, "" if scales else unit


def _slots(times: Samples) -> Samples | None:
    """The number of each row's sample, if the times lie on a rising line but for rounding and missing rows."""
    steps, rows = np.diff(times), np.arange(len(times))
    if not (times[-1] > times[0] and np.isfinite(steps).all()):
        return None
    line, mean = np.linspace(times[0], times[-1], len(times), retstep=True)
    astray, least, rises = np.abs(times - line).max(), steps.min(), steps[steps > 0]
    if least <= 0:  # if they are rounded so coarsely that they repeat, the last step is the coarsest
        coarse = least == 0 and len(rises) >= 8 and len(steps) - len(rises) > 2
        return rows if astray <= max(rises[-1] * coarse, 0.75 * mean) else None
    step = steps[steps < 1.6 * np.quantile(steps, 0.5, method="lower")].mean()
    # Times that are rounded to a power of ten near their step skip too, but often and regularly.
    skips = np.count_nonzero(steps > 1.75 * step)
    if not skips or (
        skips >= max(8, len(times) / 100) and abs((np.log10(least) + 0.5) % 1 - 0.5) < 1e-3 and astray < least
    ):
        return rows if astray < max(0.75 * mean, least) else None
    slots: Samples = np.r_[0, np.cumsum(np.clip(np.round(steps / step), 1, 2**32))].astype(int)
    if np.ptp(times - np.polyval(np.polyfit(slots, times, 1), slots)) < 0.6 * step:
        return slots
    return rows if astray < 0.75 * mean and least < step / 2 else None  # jitter, where short steps match long


def roundest(value: float, slack: float) -> float:
    """The number with the fewest digits that is within a relative `slack` of `value`."""
    rounded = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    return next(short for short in rounded if abs(short / value - 1) <= max(slack, 1e-9))
