"""How well the default controller works, on real paths and recordings. It needs ANTIPHASE_DATA.

Run `python benchmarks/control_quality.py [PART]...`. Levels are in dB, and lower is quieter.
"""

import sys
from functools import partial

import numpy as np
from measured import FITS, NOISES, duct, earphone, four_by_four, recording

import antiphase as ap
from antiphase.metrics.anr import final_db, samples_to
from antiphase.metrics.decibels import change_db

ALPHAS = (1.2, 1.4, 1.6)
SAMPLES = 35_000
FS = 8000


def noise(alpha, trial, size=SAMPLES):
    return ap.alpha_stable(size, alpha, rng=[round(10 * alpha), trial])


def default(plant, source, taps=192, *, sensor_noise=None, model=None, **options):
    controller = ap.Controller(plant.secondary if model is None else model, taps, **options)
    return ap.simulate(plant, controller, source, sensor_noise=sensor_noise, rng=0)


def tones(size, frequencies=(180, 360, 710)):
    return sum(np.sin(2 * np.pi * f * np.arange(size) / FS + f) for f in frequencies)


def peak(run):
    return np.abs(run.residual).max() / np.abs(run.disturbance).max()


def worst(runs):
    return f"ends at {max(final_db(run.anr) for run in runs):.2f}, peak {max(map(peak, runs)):.2f}"


def speed():
    plant = duct()
    for alpha in ALPHAS:
        right = plant.secondary
        for name, kind, model in (
            ("right model", ap.Controller, right),
            ("no model", ap.Controller, None),
            ("FxRMVC", ap.FxRMVC, right),
        ):
            curves = [ap.simulate(plant, kind(model), noise(alpha, t)).anr for t in range(20)]
            to_10, end = np.median([(samples_to(c) or np.inf, final_db(c)) for c in curves], axis=0)
            print(f"alpha {alpha}, {name}: -10 dB at {to_10:.0f}, ends at {end:.2f} (medians of 20)")


def sizes():
    plant, source = duct(), noise(1.4, 0)
    unit = default(plant, source).residual
    for scale in (1e-6, 2e4):
        change = np.abs(default(plant, scale * source).residual / scale - unit).max() / np.abs(unit).max()
        print(f"scale {scale:g}: the residual differs by {change:.1e} of its peak")
    for taps in (96, 128, 250, 320):
        run, best = default(plant, source, taps), ap.limit(plant, source, taps)
        print(f"{taps} taps: -10 dB at {samples_to(run.anr)}, {worst([run])}, limit {best.final_db:.1f}")


def sign_flip():
    """The ANR is started afresh at the flip, so that the quiet before it is no help."""
    plant = duct()
    flipped = ap.Plant(-plant.primary, plant.secondary)
    for alpha in ALPHAS:
        times = []
        for trial in range(10):
            source, controller = noise(alpha, trial, 16_000), ap.Controller(plant.secondary)
            before = ap.simulate(plant, controller, source[:10_000])
            after = ap.simulate(flipped, controller, source[10_000:])
            whole = ap.anr(np.r_[before.residual, after.residual], np.r_[before.disturbance, after.disturbance])
            times.append([np.flatnonzero(c > -10).max(initial=0) for c in (whole[10_000:], after.anr)])
        for name, counts in zip(("running on", "started afresh"), np.transpose(times), strict=True):
            print(
                f"alpha {alpha}, ANR {name}: back to -10 dB in {np.median(counts):.0f}, at worst {counts.max()}"
            )


def silence():
    plant = duct()
    for hiss in (None, 1e-3):
        worst = []
        for trial in range(2):
            first, second = noise(1.4, trial, 20_000).reshape(2, -1)
            for source in (np.r_[first, np.zeros(80_000), second], np.r_[np.zeros(80_000), second]):
                run = default(plant, source, sensor_noise=hiss)
                after = run.residual[-10_000:], run.disturbance[-10_000:]
                worst.append((np.abs(after[0]).max() / np.abs(after[1]).max(), ap.anr(*after)[100:].max()))
        print(
            "sensor noise {}: after silence, peak {:.2f} of the noise's, ANR {:.1f}".format(
                hiss, *np.max(worst, 0)
            )
        )


def steady_tones():
    plant, source = duct(), tones(300_000)
    source += 0.01 * source.std() * np.random.default_rng(1).normal(size=source.size)
    level = np.convolve(source, plant.primary).std()
    run = default(plant, source, sensor_noise=level / 100)
    print(f"highest ANR after 10,000 samples: {run.anr[10_000:].max():.1f}")


def recordings():
    for place, plant in (("duct", duct()), ("earphone", earphone(FS, 256)), ("earphone, 48 kHz", earphone())):
        for name in NOISES:
            source = recording(name, int(plant.fs))
            run = default(plant, source, sensor_noise=np.convolve(source, plant.primary).std() / 100)
            energy = change_db(run.residual, run.disturbance)
            print(f"{place}, {name}: {energy:.1f}, peak {peak(run):.2f}, highest ANR {run.anr.max():.1f}")


def reverberant():
    room = four_by_four()
    plant = ap.Plant(room.primary[:, 0, 0], room.secondary[:, 0, 0])
    for alpha in ALPHAS:
        sources = [noise(alpha, trial) for trial in range(5)]
        gaps = [final_db(default(plant, x).anr) - ap.limit(plant, x).final_db for x in sources]
        print(f"alpha {alpha}: {np.median(gaps):.2f} short of the limit, at worst {max(gaps):.2f}")


def wrong_models():
    plant = duct()
    s = plant.secondary
    for name, model in {
        "late": np.r_[0, s],
        "inverted": -s,
        "half": s / 2,
        "a hundredth": s / 100,
        "tenfold": 10 * s,
    }.items():
        runs = [default(plant, noise(alpha, t), model=model) for alpha in ALPHAS for t in range(3)]
        print(f"{name}: at worst {worst(runs)}")


def multichannel():
    plant, long = four_by_four(), noise(1.6, 0, 60_000)
    best = ap.limit(plant, long, 128).final_db
    print(f"ends at {final_db(default(plant, long, 128).anr):.2f}, the best fixed filter at {best:.2f}")

    def time_to_limit(make):
        """From when on the median ANR of 20 trials stays within 3 dB of the best fixed filter's."""
        curves = [ap.simulate(plant, make(), noise(1.6, trial, 4000)).anr for trial in range(20)]
        return np.flatnonzero(~(np.median(curves, axis=0) <= best + 3))[-1] + 1

    steps = (0.02, 0.05, 0.07, 0.1, 0.14, 0.2, 0.3, 0.5)
    rival, step = min((time_to_limit(partial(ap.FxNLMS, plant.secondary, 128, step)), step) for step in steps)
    ours = time_to_limit(partial(ap.Controller, plant.secondary, 128))
    print(f"within 3 dB from sample {ours}; FxNLMS from {rival}, with its best step of {step}")


def acoustic_feedback():
    bare = duct()
    feedback = np.r_[np.zeros(12), bare.secondary]
    feedback *= 0.9 / np.abs(np.fft.rfft(feedback, 8192)).max()
    plant = ap.Plant(bare.primary, bare.secondary, feedback)
    for name, model in (("neutralised", feedback), ("not neutralised", None)):
        runs = [default(plant, noise(alpha, t), feedback_model=model) for alpha in ALPHAS for t in range(3)]
        print(f"{name}: at worst {worst(runs)}")


def arrangements():
    plant, hum = duct(), tones(40_000)
    hiss = np.convolve(hum, plant.primary).std() / 1000
    for name, taps, options in (
        ("feedback", 192, {"arrangement": "feedback"}),
        ("hybrid", 96, {"arrangement": "hybrid"}),
        ("narrowband", None, {"frequencies": [180, 360, 710], "fs": FS}),
    ):
        print(f"{name}: {final_db(default(plant, hum, taps, sensor_noise=hiss, **options).anr):.1f}")
    orders = np.outer(np.r_[np.full(FS, 50), np.linspace(50, 150, 10 * FS)], [2, 4, 6])
    engine = np.sin(2 * np.pi * np.cumsum(orders, axis=0) / FS).sum(axis=1)
    run = default(plant, engine, None, sensor_noise=hiss, frequencies=orders, fs=FS)
    print(f"3,000 to 9,000 rpm in 10 s, orders 2, 4 and 6: highest ANR {run.anr[FS:].max():.1f}")


def earphone_fits():
    """Each fit with the model of each, its own included, on six seconds of the helicopter."""
    for fs, taps in ((FS, 192), (48_000, 1024)):
        plants, source = (
            [earphone(fs, 2048 * fs // 48_000, fit) for fit in FITS],
            np.resize(recording("helicopter", fs), 6 * fs),
        )
        for fit, plant in zip(FITS, plants, strict=True):
            runs = [default(plant, source, taps, model=other.secondary) for other in plants]
            ends = [f"{change_db(run.residual[3 * fs :], run.disturbance[3 * fs :]):.1f}" for run in runs]
            print(f"{fs} Hz, fit {fit}, with the model of each fit: {' / '.join(ends)}")


PARTS = [speed, sizes, sign_flip, silence, steady_tones, recordings, reverberant, wrong_models]
PARTS += [multichannel, acoustic_feedback, arrangements, earphone_fits]

if __name__ == "__main__":
    for part in PARTS:
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            print(f"\n{part.__name__}", flush=True)
            part()
