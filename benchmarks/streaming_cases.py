"""Drawn cases for streaming, each with a known wanted signal. Speech and music come from ANTIPHASE_DATA."""

import functools
from dataclasses import dataclass

import numpy as np
import soundfile
from measured import folder
from scipy import ndimage, signal

SECONDS = 6
RATES = (1000, 8000, 8000, 16_000, 16_000, 16_000, 16_000, 22_050, 44_100, 48_000)
SOURCES = ("speech", "speech", "music", "music", "tones", "noise", "beats")
EFFECTS = ("still", "delay", "drift", "gain", "path change", "delay change", "stereo", "unrelated")
STEADY_SECONDS, NOTES_SECONDS = 16, 12
STEADY_USES = (  # the noise, the wanted signal, and the rates
    ("hum", "beats", (250, 500, 1000)),
    ("hum", "beats", (8000,)),
    ("hum", "speech", (8000, 16_000)),
    ("hum", "music", (16_000,)),
    ("tones", "speech", (8000, 16_000)),
    ("tones", "noise", (8000, 16_000)),
    ("tones", "noise", (1000,)),
    ("fan", "speech", (8000, 16_000)),
)
RECORDINGS = {
    "speech": ["arrays/microphones/U1001_1M_16k_b16_c1.wav", "pairs/echo_loudspeaker.wav", "arrays/circle.wav"],
    "music": ["music/song.ogg"],
}


@dataclass(frozen=True)
class Case:
    effect: str
    sources: tuple[str, str]  # of the wanted signal, and of the reference
    fs: int
    wanted: np.ndarray
    echo: np.ndarray
    reference: np.ndarray
    delay: int  # at the end


@functools.cache
def recording(name, fs):
    samples, rate = soundfile.read(folder() / name, always_2d=True, frames=1_300_000)
    return signal.resample_poly(samples[:, 0], fs, rate)


def source(kind, fs, rng, role, seconds=SECONDS):
    """Each role has its own talker and its own third of the song, so that no two are related."""
    size = seconds * fs
    if kind == "speech":
        samples = recording(RECORDINGS[kind][role], fs)
    elif kind == "music":
        samples = np.array_split(recording(RECORDINGS[kind][0], fs), 3)[role]
    elif kind == "tones":
        pitches = min(fs / 2.5, 3000) * 10 ** rng.uniform(-1.7, 0, rng.integers(1, 5))
        samples = sum(np.sin(2 * np.pi * each * np.arange(size) / fs + rng.uniform(0, 7)) for each in pitches)
        samples += 10 ** rng.uniform(-4, -1.5) * rng.normal(size=size)
    elif kind == "beats":  # like an ECG: a spike and a slow wave, about once a second
        starts = np.cumsum(rng.uniform(0.4, 1) * rng.uniform(0.9, 1.1, 3 * seconds)) - 0.3
        since = np.arange(size) / fs - starts[np.searchsorted(starts, np.arange(size) / fs + 0.1) - 1]
        samples = np.exp(-((since / rng.uniform(0.005, 0.02)) ** 2))
        samples += rng.uniform(-0.4, 0.4) * np.exp(-(((since - rng.uniform(0.15, 0.25)) / 0.04) ** 2))
        samples += 10 ** rng.uniform(-3, -2) * rng.normal(size=size)
    else:
        samples = signal.lfilter([1], [1, -rng.uniform(0, 0.98)], rng.normal(size=size))
    samples = np.resize(samples if kind == "tones" else np.roll(samples, -rng.integers(len(samples))), size)
    return (samples - samples.mean()) / samples.std()


def heard(played, fs, delay, rng):
    """Through a direct path, and a tail that falls by 60 dB in 10 to 150 ms."""
    length = round(rng.uniform(0.01, 0.15) * fs)
    tail = rng.normal(size=length) * 1e-3 ** (np.arange(length) / length)
    path = tail * rng.uniform(0.2, 1.5) / np.linalg.norm(tail) + (np.arange(length) == 0)
    return np.pad(signal.oaconvolve(played, path), (delay, 0))[: len(played)]


def draw(seed):
    rng = np.random.default_rng(seed)
    effect, fs, kinds = (
        EFFECTS[seed % len(EFFECTS)],
        int(rng.choice(RATES)),
        tuple(map(str, rng.choice(SOURCES, 2))),
    )
    wanted, reference = source(kinds[0], fs, rng, 0), source(kinds[1], fs, rng, 1)
    delay = round(fs * rng.uniform(0, 0.5 if "delay" in effect else 0.02))
    echo, time = heard(reference, fs, delay, rng), np.arange(len(wanted))
    if effect == "drift":
        fine = signal.resample_poly(echo, 4, 1)
        echo = ndimage.map_coordinates(fine, [4 * time * (1 - rng.uniform(0, 2e-4))], order=3)
    elif effect == "gain":
        echo *= 10 ** np.interp(time, np.linspace(0, len(time), 10), rng.uniform(-0.5, 0.5, 10))
    elif "change" in effect:
        delay = round(fs * rng.uniform(0, 0.5)) if "delay" in effect else delay
        echo = np.where(time < len(time) * rng.uniform(0.2, 0.4), echo, heard(reference, fs, delay, rng))
    elif effect == "stereo":
        other = heard(reference, fs, 0, rng) + rng.uniform(0.03, 1) * source(kinds[1], fs, rng, 2)
        echo, reference = echo + heard(other, fs, delay, rng), np.c_[reference, other]
    if rng.random() < 1 / 3:  # a small loudspeaker
        band = rng.uniform(0.005, 0.06), rng.uniform(0.3, 0.9)
        echo = signal.sosfilt(signal.butter(2, band, "bandpass", output="sos"), echo)
    if rng.random() < 1 / 4:  # the wanted signal comes and goes
        speaking = rng.permutation([1, 1, 1, 1, 0.003, 0.003, 0.003])[7 * time // len(time)]
        wanted = wanted * ndimage.uniform_filter1d(speaking, fs // 100)
        wanted /= wanted.std()
    echo *= (effect != "unrelated") * 10 ** rng.uniform(-2, 2) / echo.std()  # an SNR of -40 to 40 dB
    scale, other_scale = 10 ** rng.uniform(-6, 6, 2)
    return Case(effect, kinds, fs, scale * wanted, scale * echo, other_scale * reference, delay)


def mains(fs, size, rng):
    """Two pickups of one supply, whose frequency wanders. Each has its own mix of up to seven harmonics."""
    time, pitch = np.arange(size) / fs, rng.choice([50, 60])
    phase = 2 * np.pi * pitch * time + rng.uniform(0, 0.5) * np.sin(0.4 * time + rng.uniform(0, 7))
    orders = np.arange(1, min(rng.integers(1, 8), 0.45 * fs // pitch) + 1)
    return [
        sum(rng.uniform(0.3, 1) / k * np.sin(k * phase + rng.uniform(0, 7)) for k in orders) for _ in range(2)
    ]


def draw_steady(seed):
    """Noise that never stops once it has begun, at an SNR of -20 to 20 dB."""
    rng, (kind, under, rates) = np.random.default_rng(seed), STEADY_USES[seed % len(STEADY_USES)]
    fs = int(rng.choice(rates))
    wanted, delay = source(under, fs, rng, 0, STEADY_SECONDS), round(fs * rng.uniform(0, 0.01))
    if kind == "hum":
        noise, reference = mains(fs, len(wanted), rng)
        reference += 10 ** rng.uniform(-4, -2) * rng.normal(size=len(wanted))
    else:
        reference = source("tones", fs, rng, 1, STEADY_SECONDS)
        if kind == "fan":
            reference += rng.uniform(1, 3) * source("noise", fs, rng, 1, STEADY_SECONDS)
        noise = heard(reference, fs, delay, rng)
    if rng.random() < 1 / 4:  # it is switched on late
        gate = np.clip((np.arange(len(wanted)) / fs - rng.uniform(1, 4)) / rng.uniform(0.01, 0.5), 0, 1)
        noise, reference = gate * noise, gate * reference + 1e-4 * rng.normal(size=len(wanted))
    noise *= 10 ** rng.uniform(-1, 1) / noise.std()
    return Case("still", (under, kind), fs, wanted, noise, reference, delay * (kind != "hum"))


def long_notes(fs, rng, pitches, seconds=NOTES_SECONDS):
    """Notes of 0.5 to 4 s from one scale, exactly in tune. Some are held, as on an organ, and some die away."""
    time, played = np.arange(seconds * fs) / fs, 10 ** rng.uniform(-4, -2) * rng.normal(size=seconds * fs)
    for start in rng.uniform(-2, seconds, rng.integers(8, 20)):
        since, length = time - start, rng.uniform(0.5, 4)
        envelope = np.clip(np.minimum(since, length - since) / 0.02, 0, 1)
        envelope *= np.exp(-rng.choice([0, 2]) * np.abs(since) / length)
        pitch = rng.choice(pitches)
        for k in (1, 2, 3):
            played += envelope / k * np.sin(2 * np.pi * k * pitch * time + rng.uniform(0, 7))
    return played / played.std()


def draw_notes(seed):
    """Two tunes that share their notes, with an echo that is 10 to 40 dB below the wanted one."""
    rng = np.random.default_rng(seed)
    fs, pitches = int(rng.choice([8000, 16_000])), rng.uniform(150, 500) * 2 ** (np.array([0, 4, 7, 12]) / 12)
    wanted, reference = long_notes(fs, rng, pitches), long_notes(fs, rng, pitches)
    echo = heard(reference, fs, 0, rng)
    return Case(
        "still", ("notes", "notes"), fs, wanted, echo * 10 ** rng.uniform(-2, -0.5) / echo.std(), reference, 0
    )
