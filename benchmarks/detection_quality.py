"""False alarms, the sensitivity of `search`, the resolution of scans, and bearings beside ObsPy's.

    python benchmarks/detection_quality.py [alarms search bursts resolution sources ghosts infrasound]

The real recordings need ANTIPHASE_DATA.
"""

import argparse
import functools
import os

import numpy as np
from arrays_quality import hydrophones
from beams_drawn import FS, SHAPES, SPEED, Field, positions
from measured import NOISES, folder, recording
from scipy import fft, special, stats
from tables import table

import antiphase as ap
from antiphase.arrays.directions import beamwidth
from antiphase.arrays.numerics import advances
from antiphase.arrays.scanning import METHODS
from antiphase.arrays.scenes import PAPER_BAND, PAPER_FS, SCENES
from antiphase.arrays.sources import apart
from antiphase.files.reading import open_signals
from antiphase.metrics.intervals import proportion_interval

PULSE, RECORD = 0.1, 2.0  # seconds
CUTS = (0.25, 0.25, 0.5, 1.0)  # a record in pieces


def coloured(rng, gains):
    hertz = fft.rfftfreq(round(RECORD * PAPER_FS), 1 / PAPER_FS)
    return fft.irfft(gains(hertz) * (rng.normal(size=len(hertz)) + 1j * rng.normal(size=len(hertz))))


def humped(rng):
    """3 to 20 dB, and 20 to 400 Hz wide, over the tone."""
    height, width = 10 ** (rng.uniform(3, 20) / 20), 20 * 20 ** rng.random()
    centre = np.mean(PAPER_BAND) + width * rng.uniform(-0.4, 0.4)
    return (
        coloured(rng, lambda hertz: np.where(abs(hertz - centre) < width / 2, height, 1)),
        PAPER_FS,
        PAPER_BAND,
    )


def sloping(rng):
    """Falling by 3 to 12 dB an octave, over four octaves."""
    power = rng.uniform(0.5, 2)
    return coloured(rng, lambda hertz: (hertz + 10) ** -power), PAPER_FS, (80, 1280)


def ringing(rng):
    """5 to 300 resonances a second, struck once each, that peak 0 to 20 dB above hiss and last 10 to 100 ms."""
    fs, height, decay = 4000, 10 ** rng.random(), 0.01 * 10 ** rng.random()
    time, noise = np.arange(fs // 2) / fs, rng.normal(size=round((RECORD + 1) * fs))
    for start in rng.integers(len(noise) - len(time), size=round(12 * 60 ** rng.random())):
        ring = np.exp(-time / decay) * np.sin(2 * np.pi * rng.uniform(300, 1700) * time)
        noise[start : start + len(time)] += rng.exponential(height) * ring
    return noise[len(time) : -len(time)], fs, (700, 1300)


def simulated(name, rng):
    sea = ap.scene(name, duration=RECORD, rng=rng)
    method = rng.choice(["guarded", "sum"])
    return ap.beamform(sea.noise, sea.fs, sea.array, 0, sea.band, method=method).signal, sea.fs, sea.band


def excerpt(samples, fs, rng):
    """A stretch, and a band that starts between 200 and 6,000 Hz."""
    start, low = rng.integers(len(samples) - RECORD * fs), 200 * 30 ** rng.random()
    return samples[start : start + round(RECORD * fs)], (low, low + 600)


def real_beam(rng):
    samples, fs, array = hydrophones()
    samples, band = excerpt(samples, fs, rng)
    method = rng.choice(["guarded", "sum"])
    return ap.beamform(samples, fs, array, rng.uniform(-180, 180), band, method=method).signal, fs, band


@functools.cache
def sound(name):
    return recording(name, 16_000)


def real_sound(name, rng):
    samples, band = excerpt(sound(name), 16_000, rng)
    return samples, 16_000, band


def noises():
    """For each kind, what draws (signal, fs, band)."""
    kinds = {name: functools.partial(simulated, name) for name in SCENES}
    kinds |= {draw.__name__: draw for draw in (humped, sloping, ringing)}
    if "ANTIPHASE_DATA" in os.environ:
        kinds |= {"hydrophones": real_beam} | {name: functools.partial(real_sound, name) for name in NOISES}
    return kinds


def percent(count, total):
    rate = proportion_interval(count, total)
    return f"{100 * rate.estimate:.2f} ({100 * rate.low:.2f}, {100 * rate.high:.2f})"


def alarms(trials, rng, names):
    """False alarms in percent (95% interval). 5% is asked of 0.25 to 1 s, and 0.1% of each 0.1 s in 2 s."""
    rows = []
    for name, draw in noises().items():
        if names and name not in names:
            continue
        counts = np.zeros((2, 2), int)
        for _ in range(trials):
            signal, fs, band = draw(rng)
            pieces = np.split(signal, np.round(np.cumsum(CUTS[:-1]) * fs).astype(int))
            for count, pulse in zip(
                counts, (ap.cw(np.mean(band), PULSE, fs), ap.lfm(*band, PULSE, fs)), strict=True
            ):
                count[0] += sum(len(ap.detect(piece, pulse, fs, 0.05)) > 0 for piece in pieces)
                count[1] += len(np.unique(ap.detect(signal, pulse, fs, 0.001, per=PULSE).times // PULSE))
        totals = trials * len(CUTS), trials * round(RECORD / PULSE - 1)
        rows.append([name, *map(percent, counts.T.ravel(), np.repeat(totals, 2))])
    table(["noise", "CW, 5%", "LFM, 5%", "CW, 0.1%", "LFM, 0.1%"], rows, alarms.__doc__)


def crossing(found, low=-45.0, high=-5.0):
    """The SNR in dB above which `found(snr)` holds, to 0.6 dB, by bisection."""
    for _ in range(6):
        middle = (low + high) / 2
        low, high = (low, middle) if found(middle) else (middle, high)
    return (low + high) / 2


def bearing_bound(sea, noise):
    """The Cramer-Rao bound on the deviation of the pulse's sine, if the noise is Gaussian."""
    hertz, pulse, spectra = fft.rfftfreq(len(noise), 1 / sea.fs), fft.rfft(sea.clean), fft.rfft(noise, axis=0)
    information = 0
    for bins in np.array_split(np.flatnonzero((hertz >= sea.band[0]) & (hertz <= sea.band[1])), 9):
        turn = -2j * np.pi * hertz[bins].mean()
        wave = np.exp(turn * sea.array.delays(sea.bearing))
        both = np.c_[wave, turn * sea.array.delays(90) * wave]
        covariance = spectra[bins].T @ spectra[bins].conj() / (len(bins) - len(wave))
        information += np.sum(abs(pulse[bins]) ** 2) * both.conj().T @ np.linalg.solve(covariance, both)
    return np.sqrt(np.linalg.inv(information)[1, 1].real / 2)


def search_trial(name, waveform, rng):
    """The SNRs that `detect` and `search` need; the error and its bound in beams at 3 dB more; false alarms."""
    setting = {"duration": 1, "arrival": 0.45, "bearing": rng.uniform(-25, 25), "rng": rng.integers(1 << 32)}
    sea = ap.scene(name, waveform, **setting)
    width = 2 * 0.886 / len(sea.array)
    slack = 0.05 if waveform == "cw" else 0.002

    def known(snr):
        beam = ap.beamform(sea.at_snr(snr).recording, sea.fs, sea.array, sea.bearing, sea.band)
        return any(abs(ap.detect(beam.signal, sea.template, sea.fs).times - sea.arrival) < slack)

    def errors(snr):
        hits = ap.search(sea.at_snr(snr).recording, sea.fs, sea.array, sea.template)
        sines = np.sin(np.radians(hits.bearings[abs(hits.times - sea.arrival) < slack]))
        return abs(sines - np.sin(np.radians(sea.bearing))) / width

    needed = crossing(lambda snr: any(errors(snr) < 1))
    alarm = len(ap.search(sea.noise, sea.fs, sea.array, sea.template, band=sea.band)) > 0
    noise = ap.scene("endfire", **setting).noise if name == "shrimp" else sea.noise  # the same, less the snaps
    bound = bearing_bound(sea.at_snr(needed + 3), noise) / width
    return crossing(known), needed, errors(needed + 3).min(initial=1), bound, alarm


def search(trials, rng, names):
    """The SNR in dB that finds the pulse in 1 s at 5% false alarms, in half of the scenes and in 90%."""
    rows = []
    for name in names or SCENES:
        waveforms = ["lfm", "cw"] * (trials // 10)
        known, needed, errors, bounds, alarms = np.array(
            [search_trial(name, each, rng) for each in waveforms]
        ).T
        levels = [f"{np.median(each):.1f}, {np.quantile(each, 0.9):.1f}" for each in (known, needed)]
        cost = f"{np.mean(needed - known):.2f} +- {2 * stats.sem(needed - known):.2f}"
        allowed = special.erf(0.25 / bounds / np.sqrt(2))
        counts = [f"{each.sum():.3g}" for each in (errors <= 0.25, allowed, alarms)]
        rows.append([name, *levels, cost, f"{np.sqrt(np.mean((errors / bounds) ** 2)):.2f}", *counts])
    header = ["scene", "detect", "search", "mean cost", "error over bound", "within 1/4 beam", "bound allows"]
    table([*header, "false alarms"], rows, search.__doc__)


def bursts(trials, rng, names):
    """False alarms of `search` by energy in 1 s, in percent (95% interval). 5% is asked."""
    counts = dict.fromkeys(names or SCENES, 0)
    for name in counts:
        for sea in (ap.scene(name, duration=1, rng=rng) for _ in range(trials)):
            counts[name] += len(ap.search(sea.noise, sea.fs, sea.array, band=sea.band)) > 0
    table(counts, [[percent(count, trials) for count in counts.values()]], bursts.__doc__)


def resolution(trials, rng, names):
    """Two equal sources, 16 sensors, 2 s at 10 dB: the scans in percent that list both and no other."""
    array, fs, band, rows = ap.Array.line(16, 0.75), 8000, (900, 1000), []
    hertz = fft.rfftfreq(2 * fs, 1 / fs)[:, None]
    for gap in (0.3, 0.5, 0.75, 1, 1.5):
        counts = np.zeros(len(METHODS))
        for _ in range(trials // 10):
            beam = 0.886 * array.speed / np.mean(band) / (len(array) * 0.75)  # between its half-power points
            sines = rng.uniform(-0.7, 0.6) + np.array([0, gap * beam])
            spectra = fft.rfft(rng.normal(size=(2, 2 * fs, 1)), axis=1)
            turns = [np.exp(-2j * np.pi * hertz * array.delays(np.degrees(np.arcsin(sine)))) for sine in sines]
            heard = 10**0.5 * fft.irfft((spectra * turns).sum(axis=0), axis=0) + rng.normal(
                size=(2 * fs, len(array))
            )
            for index, method in enumerate(METHODS):
                found = np.sort(np.sin(np.radians(ap.scan(heard, fs, array, band, method=method).peaks)))
                counts[index] += len(found) == 2 and all(abs(found - sines) < gap * beam / 3)
        rows.append([gap, *(f"{100 * count / (trials // 10):.0f}" for count in counts)])
    table(["beamwidths apart", *METHODS], rows, resolution.__doc__)


def source_trial(rng):
    """The sources in a drawn scene, how many the scan lists within a third of a beam, and its other peaks."""
    shape, sensors, high = rng.choice(SHAPES), round(2 ** rng.uniform(2, 5)), rng.uniform(1500, 3500)
    places = positions(shape, sensors, rng) * SPEED / high * rng.uniform(0.15, 0.5)
    array, band, line = ap.Array(places, SPEED), (high * rng.uniform(0.1, 0.7), high), "line" in shape
    real = ap.Array(places + rng.normal(size=places.shape) * SPEED / high * 0.01, SPEED)
    field, heard = Field(real, 8000, band, rng), 0
    bearings = rng.permutation([-45, 0, 45] if line else [-120, 0, 120])[: rng.integers(1, 3 + (sensors > 6))]
    bearings = bearings + rng.uniform(-10, 10, len(bearings))
    for bearing in bearings:
        delays = real.delays(bearing, 0 if line else rng.choice([0, 50]) * rng.random()) * FS
        wave = field.wave(rng.choice(["noise", "noise", "bursts", "tone"])) * 10 ** rng.uniform(-0.3, 0)
        heard = heard + fft.irfft(fft.rfft(wave) * advances(-delays, 8000))
    for _ in range(rng.choice([0, 40])):  # a diffuse field
        delays = real.delays(rng.uniform(-180, 180), np.degrees(np.arcsin(rng.uniform(-1, 1)))) * FS
        heard = heard + 0.05 * fft.irfft(fft.rfft(field.coloured()) * advances(-delays, 8000))
    heard = (heard + field.coloured(sensors) * 10 ** rng.uniform(-1.5, 0)).T * 10 ** rng.normal(
        0, 0.03, sensors
    )
    misses = apart(ap.scan(heard, FS, array, band).peaks, bearings[:, None])
    found = np.sum(misses.min(axis=1, initial=180) < np.clip(beamwidth(array, high) / 3, 2, 15))
    return len(bearings), found, misses.shape[1] - found


def sources(trials, rng, names):
    """One to three sources on drawn arrays of 4 to 32 sensors, with errors, and half in a diffuse field."""
    counts = np.sum([source_trial(rng) for _ in range(trials)], axis=0)
    table(["sources", "listed", "other peaks"], [counts.tolist()], sources.__doc__)


def ghosts(trials, rng, names):
    """What a scan lists in the sensors' own noise, on lines of 2 to 24 sensors. Half hold a knock."""
    rows = []
    for method in (None, *METHODS):
        found = []
        for _ in range(trials // 4):
            array, low = ap.Array.line(int(rng.integers(2, 25)), 0.75), rng.uniform(0, 800)
            noise, knock = rng.normal(size=(8000, len(array))), rng.integers(7900)
            noise[knock : knock + rng.integers(1, 100)] *= rng.choice([1, 10 ** rng.uniform(0.5, 2)])
            found.append(ap.scan(noise, 2000, array, (low, 1000), method=method, interval=0.5))
        peaks, contacts = (sum(len(getattr(each, field)) for each in found) for field in ("peaks", "contacts"))
        rows.append([method or "default", f"{peaks} in {len(found)}", f"{contacts} in {8 * len(found)}"])
    table(["method", "peaks in scans", "contacts in stretches"], rows, ghosts.__doc__)


def infrasound(trials, rng, names):
    """Windows of 10 s at 1 to 5 Hz in which ObsPy's semblance exceeds 0.6: bearing, speed and semblance."""
    import obspy
    from obspy.signal.array_analysis import array_processing

    files = sorted((folder() / "arrays" / "infrasound").glob("*.SAC"))
    source, stream = open_signals(files), obspy.Stream([obspy.read(file)[0] for file in files])
    array = ap.Array(source.positions, 340)
    ours = ap.scan(source.read(), source.fs, array, (1, 5), speed=(250, 2000), interval=10).contacts
    for trace in stream:
        place = {"latitude": trace.stats.sac.stla, "longitude": trace.stats.sac.stlo, "elevation": 0}
        trace.stats.coordinates = obspy.core.AttribDict(place)
    grid = {"sll_x": -4, "slm_x": 4, "sll_y": -4, "slm_y": 4, "sl_s": 0.04, "frqlow": 1, "frqhigh": 5}
    span = {"stime": stream[0].stats.starttime, "etime": stream[0].stats.endtime, "timestamp": "julsec"}
    theirs = array_processing(stream, 10, 1, semb_thres=0.6, vel_thres=0, prewhiten=0, **grid, **span)
    rows = []
    for start, semblance, _, bearing, slowness in theirs:
        within = np.flatnonzero(abs(ours.times - 5 - (start - span["stime"].timestamp)) < 1)
        if len(within):
            best = within[np.argmax(ours.levels_db[within])]
            turn = (ours.bearings[best] - bearing + 180) % 360 - 180
            rows.append(
                [turn, 100 * (ours.speeds[best] * slowness / 1000 - 1), ours.semblances[best] - semblance]
            )
    differences = np.quantile(np.abs(rows), [0.5, 1], axis=0).round(2)
    title = f"{infrasound.__doc__} The scan has a contact in {len(rows)} of {len(theirs)}."
    table(
        ["difference", "degrees", "percent", "semblance"],
        zip(("median", "largest"), *differences.T, strict=True),
        title,
    )


if __name__ == "__main__":
    studies = {
        study.__name__: study for study in (alarms, search, bursts, resolution, sources, ghosts, infrasound)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(studies))
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--noises", nargs="+", default=[])
    arguments = parser.parse_args()
    for study in arguments.studies:
        studies[study](arguments.trials, np.random.default_rng(arguments.seed), arguments.noises)
