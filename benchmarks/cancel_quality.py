"""How well `cancel` does with no setting given, on real recordings. It needs ANTIPHASE_DATA.

Run `python benchmarks/cancel_quality.py [PART]...`. Figures are dB unless they say otherwise.
"""

import csv
import os
import sys
from pathlib import Path

import numpy as np
import soundfile
import speex
from scipy import io, linalg, signal

import antiphase as ap
from antiphase.metrics.decibels import change_db, decibels

DATA = Path(os.environ["ANTIPHASE_DATA"])
FS = 16_000
NOISES = ("chainsaw", "clock", "fire", "fireworks", "helicopter", "knocks")
LATE = (-800, -123, 0, 345, 800)  # samples by which the reference is late: up to 50 ms either way
PATH = io.loadmat(DATA / "paths/four_by_four/P1.mat")["P1"].ravel()
SPEECH = soundfile.read(DATA / "arrays/microphones/U1001_1M_16k_b16_c1.wav")[0]


def snr(cleaned, wanted):
    return change_db(wanted, cleaned - wanted)


def recording(name):
    samples, rate = soundfile.read(DATA / "noise" / f"{name}.wav")
    return signal.resample_poly(samples, FS, rate)[: len(SPEECH)]


def delayed(samples, lag):
    return np.pad(samples, abs(lag))[abs(lag) - lag :][: len(samples)]


def mixed(wanted, noise, snr_db=0):
    return wanted + noise * 10 ** ((change_db(wanted, noise) - snr_db) / 20)


def hindsight(primary, reference, wanted, first, lengths=(32, 64, 128, 256, 512)):
    """The SNR of the best least-squares filter, given the true delay and the length that proves best."""
    table = np.array([delayed(reference, first + lag) for lag in range(max(lengths))])
    normal, cross = table @ table.T, table @ primary
    fits = (linalg.lstsq(normal[:taps, :taps], cross[:taps], cond=1e-12)[0] for taps in lengths)
    return max(snr(primary - weights @ table[: len(weights)], wanted) for weights in fits)


def echo():
    heard, played = (soundfile.read(DATA / f"pairs/echo_{end}.wav")[0] for end in ("microphone", "loudspeaker"))
    heard = heard[: len(played)]
    result = ap.cancel(heard, played, FS)
    peer = max(change_db(heard, speex.cancel(heard, played, FS, taps)) for taps in (1024, 2048, 4096))
    print(f"Echo pair: removed {result.reduction_db:.1f}, speexdsp {peer:.1f}")
    print(f"  drift {result.drift_ppm:.1f} ppm, delay {result.delay:.0f}, {result.taps} taps, {result.method}")


def speech():
    print("Speech at 0 dB SNR. Output SNR of cancel / the best fixed filter / speexdsp at its best length")
    print(f"{'reference late by':18}" + "".join(f"{1000 * late / FS:17.1f} ms" for late in LATE))
    for name in NOISES:
        source, cells = recording(name), []
        primary = mixed(SPEECH, signal.lfilter(PATH, 1, source))
        for late in LATE:
            reference = delayed(source, late)
            ours = snr(ap.cancel(primary, reference, FS).cleaned, SPEECH)
            peer = max(snr(speex.cancel(primary, reference, FS, taps), SPEECH) for taps in (256, 1024, 2048))
            cells.append(f"{ours:8.1f} /{hindsight(primary, reference, SPEECH, -late):4.1f} /{peer:4.1f}")
        print(f"{name:18}" + "".join(cells))


def foetal():
    table = np.array((DATA / "pairs/foetal_ecg.dat").read_text().split(), float).reshape(-1, 9)
    lead, chest = table[:, 1], table[:, 6:]
    beats = signal.find_peaks(np.abs(chest[:, 0]), height=np.abs(chest[:, 0]).max() / 2, distance=100)[0]
    for rows in (len(table), 1500):
        around = np.add.outer(beats[(beats >= 10) & (beats < rows - 10)], np.arange(-10, 11))
        cleaned = ap.cancel(lead[:rows], chest[:rows], 500).cleaned
        print(f"Foetal ECG, {rows} rows: {change_db(lead[around], cleaned[around]):.1f} off the mother's beats")


def mains():
    ecg = np.loadtxt(DATA / "pairs/ecg_50hz_1.dat")[:, 1]
    cleaned = ap.cancel(ecg, fs=1000, hum=50).cleaned

    def line(samples):
        frequencies, power = signal.welch(samples, 1000, nperseg=2000)
        away = np.abs(frequencies - 50)
        return decibels(power[away <= 0.5].max() / np.median(power[(away > 1.5) & (away <= 6)]))

    # The true heights are not known. Hum does not follow the beats, so fit it where the heart is at rest.
    beats = signal.find_peaks(np.abs(cleaned - np.median(cleaned)), np.ptp(cleaned) / 2, distance=300)[0]
    times, ratios = np.arange(-200, 200), []
    tones = np.exp(2j * np.pi * np.outer(times, np.arange(1, 10)) * 50 / 1000)
    basis, rest = np.c_[tones.real, tones.imag, np.vander(times / 200, 8)], np.abs(times) > 60
    for beat in beats[(beats >= 200) & (beats < len(ecg) - 200)]:
        weights = np.linalg.lstsq(basis[rest], ecg[beat + times][rest])[0]
        truth = ecg[beat + times] - basis[:, :18] @ weights[:18]
        ratios.append(np.ptp(cleaned[beat + times][~rest]) / np.ptp(truth[~rest]))
    print(f"Mains ECG: the 50 Hz line stood {line(ecg):.1f} above its surroundings, now {line(cleaned):.1f}")
    print(f"  QRS height {np.mean(ratios) - 1:+.2%}, at worst {np.abs(np.subtract(ratios, 1)).max():.2%}")


def saturation():
    print("Speech at -10 dB SNR in saturated noise. Output SNR of cancel / the best linear filter")
    for name in ("white", "chainsaw", "helicopter"):
        source = np.random.default_rng(0).normal(size=len(SPEECH)) if name == "white" else recording(name)
        source, cells = source / source.std(), []
        through = signal.lfilter(PATH, 1, source)
        for label, noise in {
            "tanh, then the path": signal.lfilter(PATH, 1, np.tanh(2 * source)),
            "clipped, then the path": signal.lfilter(PATH, 1, np.clip(source, -0.7, 0.7)),
            "the path, then tanh": np.tanh(2 * through / through.std()),
        }.items():
            primary = mixed(SPEECH, noise, -10)
            ours = snr(ap.cancel(primary, source, FS).cleaned, SPEECH)
            cells.append(f"{label} {ours:4.1f} /{hindsight(primary, source, SPEECH, 0):4.1f}")
        print(f"{name:12}" + ";  ".join(cells))


def unrelated():
    sounds = {"speech": SPEECH} | {name: recording(name) for name in NOISES}
    for rows in (slice(None), slice(30_000, 31_500)):
        pairs = [
            (one[rows], other[rows]) for one in sounds.values() for other in sounds.values() if other is not one
        ]
        changes = [np.sum(ap.cancel(*pair, FS).noise ** 2) / np.sum(pair[0] ** 2 + 1e-30) for pair in pairs]
        worst = f"by {decibels(max(changes)):.1f} at most" if any(changes) else "not at all"
        print(f"{len(pairs)} unrelated pairs of {len(pairs[0][0])} samples: changed {worst}")


def pair(stem, *more):
    ends = [soundfile.read(DATA / f"pairs/{stem}_{end}.wav")[0] for end in ("microphone", "loudspeaker", *more)]
    return [each[: min(map(len, ends))] for each in ends]


def devices():
    with (DATA / "pairs/devices/echo_only.csv").open() as file:
        spans = list(csv.DictReader(file))
    figures = []
    for clip in dict.fromkeys(row["clip"] for row in spans):
        heard, played = pair(f"devices/{clip}")
        alone = np.concatenate(
            [np.arange(int(row["start"]), int(row["stop"])) for row in spans if row["clip"] == clip]
        )
        result = ap.cancel(heard, played, FS)
        figures.append(change_db(heard[alone], result.cleaned[alone]))
        print(f"Device {clip}: ERLE {figures[-1]:.1f} ({result.method})")
    print(f"Devices: mean ERLE {np.mean(figures):.1f}")


def double_talk():
    figures = []
    for number in range(1, 6):
        heard, played, wanted = pair(f"double_talk/{number}", "wanted")
        result = ap.cancel(heard, played, FS)
        figures.append(snr(result.cleaned, wanted))
        print(f"Double-talk {number}: SDR {snr(heard, wanted):.1f}, then {figures[-1]:.1f} ({result.method})")
    print(f"Double-talk: mean SDR {np.mean(figures):.1f}")


def pulse():
    """The pulse is the highest peak from 48 to 210 beats a minute, in each window of 8 s."""
    errors = {}
    for name in ("01_TYPE01", "02_TYPE02", "03_TYPE02"):
        rows = io.loadmat(DATA / f"pairs/pulse/DATA_{name}.mat")["sig"][-4:]
        truth = io.loadmat(DATA / f"pairs/pulse/REF_{name}.mat")["BPM0"].ravel()
        light, motion = rows[0] - rows[0].mean(), rows[1:].T - rows[1:].mean(axis=1)
        outputs = {"untouched": light, "cancel": ap.cancel(rows[0], rows[1:].T, 125).cleaned}
        for taps, step in ((8, 0.01), (16, 0.003), (16, 0.03), (32, 0.01), (32, 0.1)):
            outputs[f"NLMS({taps}, {step})"] = ap.NLMS(taps, step).process(light, motion).error
        for label, output in outputs.items():
            rates, _, power = signal.spectrogram(output, 125 * 60, "hann", 1000, 750, 8192)
            band = (rates >= 48) & (rates <= 210)
            found = rates[band][power[band].argmax(axis=0)]
            errors.setdefault(label, []).append(np.abs(found[: len(truth)] - truth[: len(found)]).mean())
    for label, each in errors.items():
        print(f"Pulse error, {label:16} {np.mean(each):5.1f} beats a minute {np.round(each, 1)}")


PARTS = {
    part.__name__: part
    for part in (echo, speech, foetal, mains, saturation, unrelated, devices, double_talk, pulse)
}

if __name__ == "__main__":
    for chosen in sys.argv[1:] or PARTS:
        PARTS[chosen]()
