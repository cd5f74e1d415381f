import numpy as np
import pytest
import soundfile
from scipy import signal

import antiphase as ap
from antiphase.control.design_cost import Bounds, Cost
from antiphase.control.design_forms import Biquads, Taps
from antiphase.control.fixed import Margins
from antiphase.control.outcome import Case
from antiphase.metrics.decibels import change_db

FS = 8000
RUMBLE = signal.lfilter([1], [1, -0.97], np.random.default_rng(0).normal(size=16_000))
# The loudspeaker is late, so the best filter predicts the bass at the cost of the treble.
FITS = [ap.Plant([0, 1, 0.5], [0, 0, 0, gain, 0.3]) for gain in (1, 0.6)]


def polynomials(made):
    return (made.weights, np.ones(1)) if made.sos is None else signal.sos2tf(made.sos)


def worst_boost(sound, residual, fs=FS):
    hertz, powers = signal.welch(np.array([sound, residual]), fs, nperseg=4096)
    edges = np.searchsorted(hertz, np.geomspace(fs / 256, fs / 2, 22))
    before, after = (np.add.reduceat(power, edges)[:-1] for power in powers)
    return 10 * np.log10(np.max(after / before))


@pytest.mark.parametrize("size", [{"biquads": 2}, {"taps": 16}])
def test_the_bounds_hold_on_every_plant(size):
    made = ap.design(FITS, RUMBLE, **size, max_boost_db=2, max_gain_db=4)
    assert 20 * np.log10(np.abs(signal.freqz(*polynomials(made), 4096)[1]).max()) <= 4
    for plant, outcome in zip(FITS, made.outcomes, strict=True):
        sound = signal.lfilter(plant.primary, 1, RUMBLE)
        residual = sound - signal.lfilter(plant.secondary, 1, signal.lfilter(*polynomials(made), RUMBLE))
        assert change_db(residual, sound) == pytest.approx(outcome.energy_db) and outcome.energy_db < -6
        assert worst_boost(sound, residual) < 2.05 and outcome.boost_db <= 2
    assert ap.design(FITS, RUMBLE, taps=16, max_boost_db=99).outcomes[0].boost_db > 4


def test_with_loose_bounds_taps_reach_the_limit_in_any_units():
    plant = ap.Plant(1e3 * FITS[0].primary, 1e-4 * FITS[0].secondary)
    made = ap.design(plant, 1e-6 * RUMBLE, taps=16, max_boost_db=99)
    assert made.outcomes[0].energy_db == pytest.approx(ap.limit(FITS[0], RUMBLE, 16).energy_db, abs=0.05)


@pytest.mark.parametrize("size", [{"biquads": 1}, {"taps": 12}])
def test_a_feedback_loop_is_stable_on_every_plant(size):
    made = ap.design(FITS, RUMBLE, **size, arrangement="feedback", max_sensitivity_db=4, max_boost_db=9)
    above, below = polynomials(made)

    def characteristic(plant, gain_db=0.0):
        loop = np.convolve(np.r_[0, plant.secondary], above) * 10 ** (gain_db / 20)
        return np.polynomial.polynomial.polyadd(below, loop)

    for plant, outcome in zip(FITS, made.outcomes, strict=True):
        sound, margins = signal.lfilter(plant.primary, 1, RUMBLE), outcome.margins
        assert change_db(signal.lfilter(below, characteristic(plant), sound), sound) == pytest.approx(
            outcome.energy_db
        )
        peak_db = 20 * np.log10(np.abs(signal.freqz(below, characteristic(plant), 4096)[1]).max())
        assert margins.sensitivity_db == pytest.approx(peak_db, abs=0.01) and peak_db <= 4
        radii = [np.abs(np.roots(characteristic(plant, margins.gain_db + db))).max() for db in (-0.1, 0.1)]
        assert radii[0] < 1 < radii[1] and outcome.energy_db < -2
    inverted = made.assess(ap.Plant(FITS[0].primary, -3 * FITS[0].secondary), RUMBLE)
    assert not inverted.margins.stable and inverted.energy_db == np.inf


def test_the_margins_of_a_delayed_integrator():
    delay = np.exp(-1j * np.linspace(0, np.pi, 100_001))
    margins = Margins.of(delay / (1 - 0.99999 * delay))
    assert (margins.gain_db, margins.phase_degrees) == pytest.approx((6.02, 60), abs=0.01)


def test_plants_that_disagree_get_a_note_and_no_harm():
    made = ap.design([FITS[0], ap.Plant(FITS[0].primary, -FITS[0].secondary)], RUMBLE, taps=8)
    assert "no-reduction" in {note.code for note in made.notes}
    assert max(outcome.energy_db for outcome in made.outcomes) < 0.1


@pytest.mark.parametrize(("family", "size", "count"), [(Biquads, (2, 2000), 9), (Taps, (5,), 5)])
def test_the_gradient_is_that_of_the_cost(family, size, count):
    cost = Cost([Case(plant, "feedback", RUMBLE[:2000], None) for plant in FITS], FS, 16)
    form, point = family(cost.frequencies, *size), 0.2 * np.random.default_rng(1).normal(size=count)

    def at(parameters):
        return cost._at(form.response(parameters), Bounds(0.05, -3, 0.01), 3.0)

    slopes = [(at(point + step)[0] - at(point - step)[0]) / 2e-6 for step in 1e-6 * np.eye(count)]
    assert form.derivatives(point, *at(point)[1](0.0))[0][0] == pytest.approx(slopes, rel=1e-4, abs=1e-6)


def test_six_biquads_on_the_earphone(data):
    whole = ap.load_plant(min(data.glob("paths/earphone/*.ita")), primary="PrimaryL", secondary="SecondaryL")
    noise = signal.resample_poly(soundfile.read(data / "noise/helicopter.wav")[0], 160, 147)
    (outcome,) = ap.design(whole, noise).outcomes
    assert outcome.energy_db < -15 and worst_boost(outcome.disturbance, outcome.residual, 48_000) < 3


@pytest.mark.parametrize(
    ("plants", "noise", "options", "words"),
    [
        ([], RUMBLE, {}, "must be a Plant"),
        (FITS, RUMBLE, {"taps": 4, "biquads": 2}, "not both"),
        (FITS, RUMBLE, {"taps": 10**5}, "above the limit"),
        (FITS, 0 * RUMBLE, {}, "silence"),
        ([FITS[0], ap.Plant([1], [1], fs=99)], RUMBLE, {}, "rates"),
        (ap.Plant([1], np.ones((3, 1, 2))), RUMBLE, {}, "one loudspeaker"),
    ],
)
def test_mistakes_are_named(plants, noise, options, words):
    with pytest.raises(ValueError, match=words):
        ap.design(plants, noise, **options)


@pytest.mark.parametrize("arrangement", ["feedforward", "feedback"])
def test_a_tone_gets_its_resonance_and_its_onset_is_no_boost(arrangement):
    tone = np.sin(0.3 * np.arange(len(RUMBLE))) + 1e-3 * np.diff(RUMBLE, prepend=0)
    assert ap.design(ap.Plant.duct(), tone, biquads=1, arrangement=arrangement).outcomes[0].energy_db < -10
