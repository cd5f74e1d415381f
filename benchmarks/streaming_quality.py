"""How well `StreamingCanceller` does with no setting given. It needs ANTIPHASE_DATA.

Run `python benchmarks/streaming_quality.py [devices] [steady] [notes] [drawn [FIRST_SEED [COUNT]]]`. Figures
are dB, but STOI.
"""

import csv
import sys
from collections import defaultdict

import aec3
import numpy as np
import soundfile
from measured import folder
from pystoi import stoi
from scipy import signal
from streaming_cases import STEADY_USES, draw, draw_notes, draw_steady
from tables import heading, row

import antiphase as ap
from antiphase.metrics.decibels import change_db

FS = 16_000
HARM = 2  # dB of SNR lost


def streamed(primary, reference, fs, **options):
    """The output of 10 ms calls, lined up with the primary, and the canceller."""
    canceller = ap.StreamingCanceller(fs, **options)
    padded = (np.concatenate([each, 0 * each[: canceller.latency]]) for each in (primary, reference))
    cuts = np.arange(fs // 100, len(primary), fs // 100)
    blocks = map(canceller.process, *(np.split(each, cuts) for each in padded))
    return np.concatenate(list(blocks))[canceller.latency :], canceller


def upsampled(*pair):
    return signal.resample_poly(streamed(*(signal.resample_poly(each, 3, 1) for each in pair), 3 * FS)[0], 1, 3)


def read(clip, *ends):
    signals = [soundfile.read(folder() / "pairs" / f"{clip}_{end}.wav")[0] for end in ends]
    return [each[: min(map(len, signals))] for each in signals]


def devices():
    spans = defaultdict(list)
    with (folder() / "pairs/devices/echo_only.csv").open() as table:
        for span in csv.DictReader(table):
            spans[span["clip"]] += range(int(span["start"]), int(span["stop"]))
    methods = {
        "default": lambda *pair: streamed(*pair, FS)[0],
        "default, at 48 kHz": upsampled,
        "latency=128": lambda *pair: streamed(*pair, FS, latency=128)[0],
        "latency=32": lambda *pair: streamed(*pair, FS, latency=32)[0],
        "SubbandKalman, predicted": lambda *pair: ap.SubbandKalman(1536, predicted=True).run(*pair).error,
        "suppress=True": lambda *pair: streamed(*pair, FS, suppress=True)[0],
        "WebRTC AEC3": lambda *pair: aec3.cancel(*pair, FS),
    }
    heading("canceller", "ERLE, dB", "SDR, dB", "STOI", "ERLE of each clip", "SDR of each")
    for name, method in methods.items():
        erles, sdrs, stois = [], [], []
        for clip, alone in spans.items():
            heard, played = read(f"devices/{clip}", "microphone", "loudspeaker")
            erles.append(-change_db(method(heard, played)[alone], heard[alone]))
        for clip in range(1, 6):
            heard, played, wanted = read(f"double_talk/{clip}", "microphone", "loudspeaker", "wanted")
            output = method(heard, played)
            sdrs.append(-change_db(output - wanted, wanted))
            stois.append(stoi(wanted, output, FS))
        each = (", ".join(f"{value:.0f}" for value in values) for values in (erles, sdrs))
        row(name, f"{np.mean(erles):.1f}", f"{np.mean(sdrs):.1f}", f"{np.mean(stois):.2f}", *each)


def steady(first=80_000, count=160):
    removed = defaultdict(list)
    for seed in range(first, first + count):
        case = draw_steady(seed)
        output, _ = streamed(case.wanted + case.echo, case.reference, case.fs)
        late = slice(len(output) // 2, -case.fs // 50)
        use = STEADY_USES[seed % len(STEADY_USES)]
        removed[use].append(-change_db((output - case.wanted)[late], case.echo[late]))
    heading("noise", "under", "rates, Hz", "cases", "median removed over the last half, dB", "least")
    for (kind, under, rates), values in removed.items():
        row(
            kind,
            under,
            ", ".join(map(str, rates)),
            len(values),
            f"{np.median(values):.1f}",
            f"{min(values):.1f}",
        )


def notes(first=70_000, count=60):
    gains = []
    for case in map(draw_notes, range(first, first + count)):
        output, _ = streamed(case.wanted + case.echo, case.reference, case.fs)
        gains.append(-change_db(output - case.wanted, case.echo))
    heading("long notes in common: cases", "median gain in SNR, dB", "least", f"more than {HARM} dB worse")
    row(count, f"{np.median(gains):.1f}", f"{min(gains):.1f}", np.sum(np.less(gains, -HARM)))


def drawn(first=10_000, count=400):
    removed, gains, unrelated = defaultdict(list), [], []
    for seed in range(first, first + count):
        case = draw(seed)
        output, _ = streamed(case.wanted + case.echo, case.reference, case.fs)
        left, late = output - case.wanted, slice(2 * len(output) // 3, -case.fs // 50)
        if case.effect == "unrelated":
            unrelated.append(-change_db(left, case.wanted))
            continue
        snr = change_db(case.wanted, case.echo)
        gains.append((-change_db(left, case.echo), snr, seed, case.fs, *case.sources))
        if snr < -10:
            removed[case.effect].append(-change_db(left[late], case.echo[late]))
    heading("path", "cases", "median echo removed over the last 2 s, dB", "least")
    for effect, values in removed.items():
        row(effect, len(values), f"{np.median(values):.1f}", f"{min(values):.1f}")
    heading("input SNR, dB", "cases", "median gain in SNR, dB", "least", f"more than {HARM} dB worse")
    for low in range(-40, 40, 20):
        values = np.array([gain for gain, snr, *_ in gains if low <= snr < low + 20])
        summary = f"{np.median(values):.1f}", f"{values.min():.1f}", np.sum(values < -HARM)
        row(f"{low} to {low + 20}", len(values), *summary)
    for gain, snr, seed, fs, wanted, reference in sorted(each for each in gains if each[0] < -HARM):
        print(f"    seed {seed}: {wanted} beside {reference} at {fs} Hz, SNR {snr:.0f} became {snr + gain:.0f}")
    print(f"Unrelated reference, {len(unrelated)} cases: the lowest SNRs are {np.sort(unrelated)[:6].round()}")


if __name__ == "__main__":
    words = sys.argv[1:] or ["devices", "steady", "notes", "drawn"]
    if "devices" in words:
        devices()
    if "steady" in words:
        steady()
    if "notes" in words:
        notes()
    if "drawn" in words:
        drawn(*map(int, words[words.index("drawn") + 1 :]))
