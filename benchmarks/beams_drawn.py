"""How much of its target the default beam keeps beside delay-and-sum, in cases that are drawn at random.

    python benchmarks/beams_drawn.py [--cases 1000] [--seed 80000] [--show 5] [--hard] [--faults]

A case draws the geometry, 2 to 128 sensors, the band, the target's kind, its level from -40 to +40 dB and its
place in the main lobe; errors of position, gain and sound speed; echoes; and the noise. The beam was developed
on seeds below 80,000.
"""

import argparse
from typing import NamedTuple

import numpy as np
from scipy import fft
from tables import table

import antiphase as ap
from antiphase.arrays.bands import Band
from antiphase.arrays.geometry import toward
from antiphase.arrays.numerics import advances
from antiphase.metrics.decibels import change_db, decibels

FS, SPEED, ALLOWED_DB = 8000, 1500, 3.5
SHAPES = ("line", "uneven line", "circle", "plane", "volume")
TARGETS = ("tone", "sweep", "ping", "noise", "bursts", "clicks")
FAULTS = {
    "30 dB down": lambda channel, rng: channel / 30,
    "hiss 20 dB up": lambda channel, rng: channel + 10 * channel.std() * rng.normal(size=len(channel)),
    "unrelated sound": lambda channel, rng: fft.irfft(
        abs(s := fft.rfft(channel)) * np.exp(2j * np.pi * rng.random(len(s)))
    ),
    "reversed": lambda channel, rng: -channel,
}


class Case(NamedTuple):
    noise: np.ndarray
    target: np.ndarray
    array: ap.Array
    bearing: float
    band: tuple[float, float] | None
    labels: dict


def positions(shape, sensors, rng):
    """In units of the usual gap between neighbours."""
    order = np.arange(sensors)
    if shape == "circle":
        return np.c_[np.cos(2 * np.pi * order / sensors), np.sin(2 * np.pi * order / sensors), 0 * order] * max(
            0.5, sensors / (2 * np.pi)
        )
    axes = {"plane": 2, "volume": 3}.get(shape, 1)
    grid = np.transpose(np.unravel_index(order, [int(np.ceil(sensors ** (1 / axes) - 1e-9))] * axes))
    return np.pad(grid + (shape != "line") * rng.uniform(-0.3, 0.3, grid.shape), ((0, 0), (0, 3 - axes)))


def lobe_edge(array, bearing, hertz, side):
    """The degrees to one side at which delay-and-sum is 3 dB down, or 60 if it is not by then."""
    offsets = side * np.geomspace(0.05, 60, 200)
    lags = (toward(bearing + offsets, 0) - toward(bearing, 0)) @ array.offsets.T / array.speed
    outside = abs(np.exp(2j * np.pi * hertz * lags).mean(axis=1)) ** 2 < 0.5
    return offsets[np.argmax(outside) if outside.any() else -1]


class Field:
    """Periodic sound on an array as it really is."""

    def __init__(self, array, samples, edges, rng):
        self.array, self.samples, self.edges, self.rng = array, samples, edges, rng
        self.hertz = fft.rfftfreq(samples, 1 / FS)
        self.inside = (self.hertz >= edges[0]) & (self.hertz <= edges[1])

    def unit(self, waves):
        return waves / np.sqrt(np.mean(fft.irfft(fft.rfft(waves) * self.inside) ** 2))

    def coloured(self, *shape):
        slope = np.hypot(self.hertz, 50) ** -self.rng.uniform(0, 1.5)
        return self.unit(fft.irfft(fft.rfft(self.rng.normal(size=(*shape, self.samples))) * slope))

    def wave(self, kind):
        """A source whose power in the band is about 1 while it lasts."""
        rng, (low, high), samples = self.rng, self.edges, self.samples
        if kind == "noise":
            return self.unit(fft.irfft(fft.rfft(self.coloured()) * self.inside))
        if kind == "bursts":
            levels = np.repeat(rng.choice([0.02, 0.3, 1, 2], samples // 500), 500)
            return self.wave("noise") * levels * np.sin(np.pi * np.arange(samples) / 500) ** 2
        if kind == "clicks":
            train = np.zeros(samples)
            train[rng.integers(200, samples - 200, rng.integers(3, 30))] = FS / 2 / (high - low)
            return fft.irfft(fft.rfft(train) * np.interp(self.hertz, [high, 1.3 * high], [1, 0]))
        seconds = {"tone": samples, "sweep": samples * rng.uniform(0.1, 0.7), "ping": rng.uniform(60, 200)}[
            kind
        ] / FS
        pulse = ap.lfm(*((low, high) if kind == "sweep" else [rng.uniform(low, high)] * 2), seconds, FS)
        start = rng.integers(samples - len(pulse) + 1)
        return np.sqrt(2) * np.pad(pulse, (start, samples - len(pulse) - start))

    def arriving(self, wave, bearing, echoes):
        """With so many echoes, each from anywhere, up to 20 ms late and of a gain up to 0.9."""
        rng, paths = self.rng, advances(-self.array.delays(bearing) * FS, self.samples)
        for _ in range(echoes):
            delays = self.array.delays(rng.uniform(-180, 180), rng.uniform(-40, 40)) + rng.uniform(0, 0.02)
            paths += rng.uniform(-0.9, 0.9) / np.sqrt(echoes) * advances(-delays * FS, self.samples)
        return fft.irfft(fft.rfft(wave) * paths)

    def noise(self):
        """Up to three interferers over the sensors' own noise, and now and then snaps or distortion."""
        rng = self.rng
        field = self.coloured(len(self.array)) * 10 ** rng.uniform(-2, 0)
        for kind in rng.choice(["noise", "noise", "tone", "bursts"], rng.integers(4)):
            wave = self.wave(kind)
            field += self.arriving(wave, rng.uniform(-180, 180), rng.integers(3)) * 10 ** rng.uniform(-1, 0)
            field += (rng.random() < 0.1) * 0.3 * np.tanh(2 * wave)
        field = self.unit(field)
        for _ in range(4 * (rng.random() < 0.2)):
            field += self.arriving(self.wave("clicks"), rng.uniform(-180, 180), 0) * 10 ** rng.uniform(0, 1.3)
        return field


def draw(seed, hard=False):
    rng = np.random.default_rng(seed)
    shape, kind, sensors = rng.choice(SHAPES), rng.choice(TARGETS), round(2 ** rng.uniform(1, 7))
    kind = ("tone", "tone", "ping")[seed % 3] if hard else kind
    high = rng.uniform(800, 3500)
    width = rng.choice(["wide", "none"] if kind == "clicks" else ["narrow", "narrow", "wide", "none"])
    low = high * (rng.uniform(0.6, 0.95) if width == "narrow" else rng.uniform(0.1, 0.5))
    wavelength = SPEED / high
    array = ap.Array(positions(shape, sensors, rng) * wavelength * rng.uniform(0.2, 0.5), SPEED)
    bearing = rng.uniform(-60, 60) if "line" in shape else rng.uniform(-180, 180)
    source = bearing + lobe_edge(array, bearing, high, rng.choice([-1, 1])) * min(1, rng.uniform(0, 1.2))
    # An error of speed that shifted the ends by much over a tenth of a cycle would move the main lobe itself.
    speed = SPEED * (1 + rng.uniform(-1, 1) * min(0.02, 0.2 / (array.crossing_time * high)))
    real = ap.Array(array.positions + rng.normal(size=(sensors, 3)) * wavelength * rng.uniform(0, 0.03), speed)
    gains = 10 ** (rng.normal(size=sensors) * rng.uniform(0, 1.5) / 20)
    field, level, echoes = (
        Field(real, rng.choice([3000] if hard else [3000, 8000, 16_000]), (low, high), rng),
        rng.uniform(-40, 40),
        rng.choice([1, 2] if hard else [0, 0, 1, 2]),
    )
    target = field.arriving(field.wave(kind), source, echoes) * 10 ** (level / 20)
    labels = {"seed": seed, "shape": shape, "sensors": sensors, "samples": field.samples, "band": width}
    labels |= {"target": kind, "level": round(level), "echoes": echoes}
    band = None if width == "none" else (low, high)
    return Case(field.noise().T * gains, target.T * gains, array, bearing, band, labels)


def listen(case, recording, method):
    return ap.beamform(recording, FS, case.array, case.bearing, case.band, method=method)


def measure(case):
    """In dB beside delay-and-sum: the target that is lost, and the noise that is removed with no target.

    The target's part of a beam is what adding it changes, so that a weak one is measured as well as a loud one.
    """
    inputs = case.noise, case.noise + case.target
    beams = [listen(case, each, method) for method in ("sum", "guarded") for each in inputs]
    plain_noise, plain, noise, beam = (each.signal for each in beams)
    wanted = plain - plain_noise
    passed = Band.from_hertz(case.band, FS).gains(len(wanted))
    arriving = fft.irfft(fft.rfft(case.target.T) * passed) / np.sqrt(len(case.array))
    return {
        "sum_db": round(change_db(wanted, arriving), 1),
        "lost": -decibels(max((beam - noise) @ wanted / (wanted @ wanted), 0) ** 2),
        "removed": -change_db(noise, plain_noise),
        "accused": any(each.dead or each.reversed for each in beams),
    }


def diagnose(case):
    """One fault on one sensor: whether it is named, and whether a sound sensor is."""
    rng, recording = np.random.default_rng([case.labels["seed"], 1]), case.noise + case.target
    fault, sensor = list(FAULTS)[rng.integers(len(FAULTS))], int(rng.integers(len(case.array)))
    recording[:, sensor] = FAULTS[fault](recording[:, sensor], rng)
    beam = listen(case, recording, "sum")
    named = sensor in (beam.reversed if fault == "reversed" else beam.dead)
    return {"fault": fault, "named": named, "misnamed": bool({*beam.dead, *beam.reversed} - {sensor})}


def summary(name, results):
    lost, removed = (np.array([each[key] for each in results]) for key in ("lost", "removed"))
    figures = np.median(lost), np.quantile(lost, 0.99), lost.max(), removed.mean(), removed.min()
    return [name, len(results), int(np.sum(lost > ALLOWED_DB)), *(f"{value:.2f}" for value in figures)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=80_000)
    parser.add_argument("--show", type=int, default=5, help="how many of the worst cases to list")
    parser.add_argument("--hard", action="store_true", help="only tones and pings, and all with echoes")
    parser.add_argument("--faults", action="store_true", help="also give each case one faulty sensor")
    options = parser.parse_args()
    cases = (draw(options.seed + each, options.hard) for each in range(options.cases))
    results = [case.labels | measure(case) | (diagnose(case) if options.faults else {}) for case in cases]

    groups = {"all": results} | {kind: [each for each in results if each["target"] == kind] for kind in TARGETS}
    groups["with echoes"] = [each for each in results if each["echoes"]]
    groups["sum loses over 3 dB"] = [each for each in results if each["sum_db"] < -3]
    groups["over 32 sensors"] = [each for each in results if each["sensors"] > 32]
    header = ["cases", "count", f"over {ALLOWED_DB}", "median lost", "99%", "worst", "mean removed", "least"]
    table(header, [summary(*group) for group in groups.items() if group[1]], "dB beside delay-and-sum")
    for each in sorted(results, key=lambda each: -each["lost"])[: options.show]:
        print(f"{each['lost']:.2f} dB lost:", *(f"{key}={each[key]}" for key in list(each)[:9]))
    print(f"With no fault, a sensor was named in {sum(each['accused'] for each in results)} cases.")
    if not options.faults:
        return

    tried = {
        fault: [each for each in results if each["fault"] == fault and each["sensors"] > 2] for fault in FAULTS
    }
    rows = [
        [fault, len(group), *(sum(each[key] for each in group) for key in ("named", "misnamed"))]
        for fault, group in tried.items()
    ]
    table(["fault", "cases", "named", "another named"], rows, "One faulty sensor of three or more")


if __name__ == "__main__":
    main()
