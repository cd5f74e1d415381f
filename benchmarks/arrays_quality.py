"""How well the beamformers detect, and how little they harm a target.

    python benchmarks/arrays_quality.py [detection] [target] [talkers] [--trials 200] [--scenes ship real]
        [--methods sum guarded]

The rows for real noise need ANTIPHASE_DATA.
"""

import argparse
import functools
import os
import sys

import numpy as np
from measured import folder
from tables import table

import antiphase as ap
from antiphase.arrays.numerics import advances
from antiphase.arrays.scenes import SCENES, WAVEFORMS
from antiphase.arrays.trials import Trial, detection_curve, detection_trial
from antiphase.files.positions import read_positions
from antiphase.files.reading import open_signals
from antiphase.metrics.decibels import change_db, decibels

METHODS = ("sum", "mvdr", "differencing", "guarded")
PILOT_SNRS, PILOT_TRIALS = np.arange(-42, -5, 6.0), 20
AROUND = np.array([-3, -1, 1, 3])  # dB about the pilot's answer
NULLS_A_TRIAL, WIDENINGS = 3, 6


@functools.cache
def hydrophones():
    place = folder() / "arrays" / "hydrophones"
    source = open_signals(sorted(place.glob("*.wav")))
    return source.read(), source.fs, ap.Array(read_positions(next(place.glob("*.csv"))))


def settings(names):
    """The keywords of `scene` for each name. Real noise is searched about its loudest band, at 1.3 kHz."""
    for name in names:
        if name != "real":
            yield name, {"noise": name}
        elif "ANTIPHASE_DATA" in os.environ:
            noise, fs, array = hydrophones()
            pulse = {"band": (1000, 1600), "duration": 0.25, "pulse": 1 / 6}
            yield name, {"noise": noise, "fs": fs, "array": array, **pulse}


def needed(setting, waveform, method, trials):
    """The SNR for 90% detection at 5% false alarms. Every method meets the same scenes."""

    def run(snrs, seed):
        return detection_trial(waveform=waveform, snrs_db=snrs, method=method, rng=seed, **setting)

    nulls = functools.cache(lambda seed: run((), seed))

    def measure(snrs, count, widenings=0):
        blanks = [nulls(seed) for seed in range(count, NULLS_A_TRIAL * count)]
        runs = [run(snrs, seed) for seed in range(count)]
        found = detection_curve(runs + blanks, snrs).needed_db
        for _ in range(widenings):  # until the interval lies on the curve
            if np.isfinite([found.low, found.high]).all():
                break
            extra = [snrs[-1] + 2 if found.high == np.inf else snrs[0] - 2]
            order = np.argsort([*snrs, *extra])
            snrs = np.append(snrs, extra)[order]
            runs = [
                Trial(each.absent, np.append(each.present, run(extra, seed).present)[order])
                for seed, each in enumerate(runs)
            ]
            found = detection_curve(runs + blanks, snrs).needed_db
        return found

    centre = np.clip(measure(PILOT_SNRS, PILOT_TRIALS).estimate, -42, -6)
    centre = np.clip(measure(centre + 1.5 * AROUND, 3 * PILOT_TRIALS).estimate, centre - 4, centre + 4)
    return measure(centre + AROUND, trials, WIDENINGS)


def detection(options):
    rows = []
    for name, setting in settings(options.scenes):
        for waveform in WAVEFORMS:
            found = [needed(setting, waveform, method, options.trials) for method in options.methods]
            rows.append([name, waveform, *(f"{x.estimate:.2f} ({x.low:.1f}, {x.high:.1f})" for x in found)])
            print(*rows[-1], file=sys.stderr)
    table(["scene", "pulse", *options.methods], rows, "SNR in dB for 90% detection at 5% false alarms")


def harm(sea, bearing, method):
    """The target's loss and the output SINR in dB, while the pulse lasts."""
    beam = ap.beamform(sea.recording, sea.fs, sea.array, bearing, sea.band, method=method).signal
    wanted = ap.beamform(sea.target, sea.fs, sea.array, sea.bearing, sea.band, method="sum").signal
    during = slice(round(sea.arrival * sea.fs), round(sea.arrival * sea.fs) + len(sea.template))
    beam, wanted = beam[during], wanted[during]
    gain = beam @ wanted / (wanted @ wanted)
    return -decibels(gain**2), change_db(gain * wanted, beam - gain * wanted)


def target(options):
    """Losses of a +20 dB target, and with exact steering its SINR above delay-and-sum's: mean (worst)."""
    off = {"gain_spread_db": 1}
    ping = {"pulse": 0.01, "arrival": 0.08}
    cases = {
        "3 deg off": (off, 3, "guarded"),
        "3 deg off at 30": ({**off, "bearing": 30}, 33, "guarded"),
        "10 ms ping": (ping, 0, "guarded"),
        "ping 3 deg off": ({**ping, **off}, 3, "guarded"),
        "MVDR 3 deg off": (off, 3, "mvdr"),
    }
    rows = []
    for name, setting in settings(options.scenes):

        def draws(changes, setting=setting):
            for seed in range(options.trials // 5):
                yield ap.scene(waveform=WAVEFORMS[seed % 2], snr_db=20, rng=seed, **setting | changes)

        losses = [
            [harm(sea, bearing, method)[0] for sea in draws(changes)]
            for changes, bearing, method in cases.values()
        ]
        leads = [
            [harm(sea, 0, "guarded")[1] - harm(sea, 0, "sum")[1] for sea in draws(changes)]
            for changes in ({}, ping)
        ]
        cells = [f"{np.mean(loss):.2f} ({max(loss):.2f})" for loss in losses]
        rows.append([name, *cells, *(f"{np.mean(lead):+.1f} ({min(lead):+.1f})" for lead in leads)])
    table(["scene", *cases, "SINR lead", "ping's SINR lead"], rows, target.__doc__)


def talkers(options):
    """Signal to distortion in dB on a circle of radius 5 cm, for two talkers 90 degrees apart."""
    if "ANTIPHASE_DATA" not in os.environ:
        return
    source = open_signals([folder() / "arrays" / "circle.wav"])
    speech, fs, methods, rows = source.read()[:, 0], source.fs, ("sum", "guarded", "superdirective"), []
    for sensors in (4, 8, 16):
        angles = 2 * np.pi * np.arange(sensors) / sensors
        array = ap.Array(0.05 * np.c_[np.cos(angles), np.sin(angles)], 343)
        spectra = sum(
            np.fft.rfft(np.roll(speech, later)) * advances(-array.delays(bearing) * fs, len(speech))
            for later, bearing in ((0, 31), (len(speech) // 2, -59))
        )
        recording = np.fft.irfft(spectra, len(speech)).T
        recording += 0.01 * speech.std() * np.random.default_rng(0).normal(size=recording.shape)
        beams = [ap.beamform(recording, fs, array, 31, method=method).signal for method in methods]
        rows.append([sensors, *(f"{change_db(speech, beam - speech):.1f}" for beam in beams)])
    table(["sensors", *methods], rows, talkers.__doc__)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (detection, target, talkers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(studies))
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--scenes", nargs="+", default=[*SCENES, "real"])
    parser.add_argument("--methods", nargs="+", default=METHODS)
    arguments = parser.parse_args()
    for study in arguments.studies:
        studies[study](arguments)
