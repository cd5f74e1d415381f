"""An earphone, from measuring its paths to a C header of biquads that suit two fits.

With ANTIPHASE_DATA set, the earphone is a Bose QC20 from the PANDAR database (Liebich et al., RWTH Aachen) and
the noise a helicopter from ESC-50 (Piczak). Otherwise both are modelled. Either way, `record` stands in for
your sound card.
"""

import os
from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

import antiphase as ap
from antiphase.files.export import fixed_reduction, rounded

FS, TAPS = 48_000, 1024
rng = np.random.default_rng(0)


def modelled(seal_hz):
    """A shell that passes the bass, and a loudspeaker whose bass leaks out below `seal_hz`."""
    shell = signal.sosfilt(signal.butter(2, 500, fs=FS, output="sos"), signal.unit_impulse(TAPS, 6))
    cone = signal.butter(1, (seal_hz, 6000), "bandpass", fs=FS, output="sos")
    return ap.Plant(shell, signal.sosfilt(cone, signal.unit_impulse(TAPS, 3)), fs=FS)


def published(file):
    whole = ap.load_plant(file, primary="PrimaryL", secondary="SecondaryL")
    return ap.Plant(whole.primary[:TAPS], whole.secondary[:TAPS], fs=FS)


def record(path, played):
    return signal.fftconvolve(played, path) + 1e-4 * rng.normal(size=len(played) + len(path) - 1)


if data := os.environ.get("ANTIPHASE_DATA"):
    fits = [published(file) for file in sorted(Path(data, "paths/earphone").glob("*.ita"))[:2]]
    sound, rate = soundfile.read(Path(data, "noise/helicopter.wav"))
    noise = signal.resample_poly(sound[: 2 * rate], FS, rate)
else:
    fits = [modelled(40), modelled(90)]
    noise = signal.lfilter([0.01], [1, -0.98], rng.normal(size=2 * FS))

# 1. Measure each fit: a probe from outside gives the primary path, and one from the earphone the secondary.
probe, plants = rng.uniform(-0.5, 0.5, FS // 4), []
for fit in fits:
    paths = [ap.identify(record(path, probe), probe, FS, taps=TAPS) for path in (fit.primary, fit.secondary)]
    plants.append(ap.Plant(*(path.response for path in paths), fs=FS))
    print(f"Measured a fit, with a probable error of {max(path.error_db for path in paths):.0f} dB")

# 2. See what a short FIR filter could do, and what holds it back.
best = ap.limit(plants[0], noise[: FS // 2], taps=64)
print(f"64 taps could give {best.energy_db:.1f} dB. The limit is set by {best.explanation}")

# 3. Design one filter for both fits.
made = ap.design(plants, noise, biquads=4, max_boost_db=3)

# 4. Try it on the earphone itself, rounded as the firmware will hold it.
for fit, promised in zip(fits, made.outcomes, strict=True):
    found = fixed_reduction(fit, rounded(made, "q31"), noise)
    print(
        f"Promised {promised.energy_db:.1f} dB, with no band above {promised.boost_db:+.1f}; found {found:.1f}"
    )
    assert found < -4 and abs(found - promised.energy_db) < 0.5

# 5. Write the header. Its comment says how to wire it.
ap.export_filter("earphone.h", made)
