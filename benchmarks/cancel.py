"""Speed of `cancel` in Python, and speed and peak memory of the command on two-channel 48 kHz audio.

python benchmarks/cancel.py [--minutes 1] [--scene steady|moving|unrelated] [--report]

The scene is bursts of coloured noise, as the wanted signal, in rumble that arrives through a room and on a
clock that is 40 ppm off. It needs 1.4 GB of temporary disk space an hour.
"""

import argparse
import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import aec3
import numpy as np
import soundfile
from scipy import signal
from timing import WALL, race, seconds, timed, verdict

import antiphase as ap
from antiphase.metrics.decibels import decibels
from antiphase.signals.resample import warp

FS = 48_000
MINUTE = 60 * FS
TAPS, DELAY, DRIFT = 2000, 300, 40e-6
LEAST_SNR = 6.0  # dB, from about 0
PAD = 1 << 14  # more than the taps, the delay and an hour of drift


def rumble(minute):
    return signal.lfilter(
        [0.004, 0.008, 0.004], [1, -0.9], np.random.default_rng([0, minute + 1]).normal(size=MINUTE)
    )


def wanted(minute):
    rng = np.random.default_rng([1, minute])
    syllables = np.interp(np.arange(MINUTE), np.arange(0, MINUTE, 6000), rng.random(MINUTE // 6000) ** 4)
    return syllables * signal.lfilter([0.04], [1, -1.3, 0.6], rng.normal(size=MINUTE))


def write_scene(path, minutes, scene):
    rooms = np.random.default_rng(2).normal(size=(2, TAPS)) * np.exp(-6 * np.arange(TAPS) / TAPS) / 13
    with soundfile.SoundFile(path, "w", FS, 2, "PCM_16") as file:
        for minute in range(minutes):
            source = np.concatenate([rumble(minute - 1)[-PAD:], rumble(minute)])
            start = PAD - TAPS - DELAY - DRIFT * minute * MINUTE
            heard = warp(source, start, 1 - DRIFT, MINUTE + TAPS - 1)
            noise = signal.oaconvolve(heard, rooms[0], "valid")
            if scene == "moving":
                noise += (
                    0.3
                    * np.sin(np.arange(MINUTE) * 4 * np.pi / MINUTE)
                    * signal.oaconvolve(heard, rooms[1], "valid")
                )
            reference = rumble(minute + 1000) if scene == "unrelated" else source[PAD:]
            file.write(np.column_stack([wanted(minute) + noise, reference]))


def time_calls():
    """Each job is timed on its second run, when its code is compiled."""
    clean, source = wanted(0)[: 5 * FS], rumble(0)[: 5 * FS]
    primary = clean + signal.lfilter([0, 1, 0.5, 0.25], 1, source)
    hummed = clean + 0.02 * np.sin(2 * np.pi * 50.1 * np.arange(len(clean)) / FS)

    for name, job in {
        "cancel, 1,500 samples": lambda: ap.cancel(primary[:1500], source[:1500], FS).cleaned,
        "cancel, 5 s": lambda: ap.cancel(primary, source, FS).cleaned,
        "hum, 5 s": lambda: ap.cancel(hummed, fs=FS, hum=50).cleaned,
    }.items():
        cleaned, taken = timed(job, rounds=2)
        late = slice(len(cleaned) // 2, len(cleaned))
        quality = decibels(np.sum(clean[late] ** 2) / np.sum((cleaned[late] - clean[late]) ** 2))
        print(f"{name}: {1000 * taken:.0f} ms, SNR {quality:.1f} dB")
        if quality < LEAST_SNR:
            sys.exit("that is not clean")


def beside_aec3():
    for fs in (16_000, 48_000):
        rng, length = np.random.default_rng(3), 10 * fs
        played, near = wanted(1)[:length], 0.1 * wanted(2)[:length]
        room = rng.normal(size=fs // 16) * np.exp(-96 * np.arange(fs // 16) / fs)
        echo = signal.oaconvolve(played, np.r_[np.zeros(fs // 50), room / np.linalg.norm(room)])[:length]
        heard = echo + near

        def ours(heard=heard, played=played, fs=fs, near=near, echo=echo):
            return ap.cancel(heard, played, fs).cleaned - near, echo

        speed = race(ours, rounds=3)[0]
        blocks = [[aec3.frames(each, fs) for each in (heard, played)] for _ in range(3)]
        peer = length / min(seconds(functools.partial(aec3.process, *each)) for each in blocks)
        verdict(f"cancel, 10 s of echo, {fs // 1000} kHz", speed, "WebRTC AEC3", peer, 0.25)


def many_primaries():
    rng = np.random.default_rng(4)
    references, clean = (signal.lfilter([1], [1, -0.8], rng.normal(size=(15_000, k)), axis=0) for k in (2, 30))
    noise = references @ rng.normal(size=(2, 30)) + np.roll(references, 2, axis=0) @ rng.normal(size=(2, 30))

    def job(count):
        part = np.s_[:, :count]
        return lambda: (ap.cancel((clean + noise)[part], references, 250).cleaned - clean[part], noise[part])

    verdict("cancel, 30 primaries", race(job(30), rounds=2)[0], "one primary", race(job(1), rounds=3)[0], 1 / 6)


def snr(path, minutes):
    """Of the first channel, in dB."""
    power = error = 0.0
    for minute, block in zip(range(minutes), soundfile.blocks(path, MINUTE, always_2d=True), strict=True):
        clean = wanted(minute)
        power, error = power + clean @ clean, error + np.sum((block[:, 0] - clean) ** 2)
    return decibels(power / error)


def run(*arguments):
    """Seconds on the clock and on the processor, and peak megabytes."""
    start = WALL()
    process = subprocess.Popen([sys.executable, "-m", "antiphase", "cancel", *map(str, arguments), "--force"])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("antiphase cancel failed")
    return WALL() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=int, default=1)
    parser.add_argument("--scene", choices=["steady", "moving", "unrelated"], default="steady")
    parser.add_argument("--report", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        noisy, cleaned, report = (Path(folder, name) for name in ("noisy.wav", "cleaned.wav", "report.html"))
        write_scene(noisy, options.minutes, options.scene)
        wall, processor, peak = run(noisy, "-o", cleaned, *(["--report", report] if options.report else []))
        length = 60 * options.minutes
        print(
            f"{length / wall:.0f}x real time ({length / processor:.0f}x by processor time), peak {peak:.0f} MB"
        )
        before, after = snr(noisy, options.minutes), snr(cleaned, options.minutes)
        print(f"SNR {before:.1f} dB before, {after:.1f} dB after")
        if after < (before - 0.1 if options.scene == "unrelated" else LEAST_SNR):
            sys.exit("that is not clean")
    time_calls()
    beside_aec3()
    many_primaries()


if __name__ == "__main__":
    main()
