import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import antiphase as ap

NOISE = np.random.default_rng(0).normal(size=20_000)


def test_a_step_that_is_too_large_names_the_sample_and_a_stable_step():
    with pytest.raises(ap.DivergenceError, match=r"at sample \d+") as caught:
        ap.LMS(32, step=0.2).process(NOISE, NOISE)
    stable = float(re.search(r"step=([\d.e-]+) would be stable", str(caught.value))[1])
    assert np.abs(ap.LMS(32, step=stable).process(NOISE, NOISE).error[-100:]).max() < 1e-6


@pytest.mark.parametrize("kind", [ap.LMS, ap.NLMS, ap.RLS])
def test_a_reference_that_starts_as_faint_hiss_causes_no_lasting_harm(kind):
    reference = NOISE * np.where(np.arange(NOISE.size) < 10_000, 1e-5, 1)
    wanted = 0.1 * np.random.default_rng(1).normal(size=NOISE.size)
    primary = np.convolve(reference, [1, 0.5])[: NOISE.size] + wanted
    error = kind(16).process(primary, reference).error
    assert np.abs(error).max() <= 2 * np.abs(primary).max()
    assert np.std(error[12_000:] - wanted[12_000:]) < 0.1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ap.NLMS(0), "taps must be"),
        (lambda: ap.NLMS(8, step=3), "step must be"),
        (lambda: ap.NLMS(8, loss="cauchy"), "loss must be"),
        (lambda: ap.RLS(100_000), "use BlockLS"),
        (lambda: ap.Versoria(radius=-1), "radius"),
        (lambda: ap.NLMS(8).process(NOISE, NOISE[1:]), r"expected \(20000,\)"),
        (lambda: ap.NLMS(8).process(["a"], ["b"]), "must hold numbers"),
        (lambda: ap.NLMS(8).process(1e200 * NOISE, NOISE), "too large"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_copy_goes_its_own_way_and_reset_starts_over():
    original = ap.RLS(4)
    first = original.process(NOISE[:500], NOISE[:500]).error
    twin = original.copy()
    twin.process(-NOISE, NOISE)
    assert original.weights[0] > 0.99 and twin.weights[0] < -0.99
    original.reset()
    np.testing.assert_array_equal(original.process(NOISE[:500], NOISE[:500]).error, first)


def test_a_guarded_filter_whose_weights_have_gone_wild_starts_again():
    reference = np.random.default_rng(0).normal(size=20_000)
    subject = ap.FrequencyKalman(64)
    subject.process(reference, reference)
    rule = subject._state.learner.rule
    rule.pieces[0, 0], rule.step_control.noise[...] = 1e100, np.inf
    error = subject.process(reference, reference).error
    assert np.abs(error).max() <= 2 * np.abs(reference).max()
    assert error[-5000:].std() < 0.01


def test_a_setting_takes_effect_before_use_and_is_refused_after():
    subject = ap.NLMS(4)
    subject.step = 0.01
    assert np.array_equal(subject.process(NOISE, NOISE).error, ap.NLMS(4, 0.01).process(NOISE, NOISE).error)
    for name, value in {"step": 1e-9, "taps": 9, "loss": ap.Huber()}.items():
        with pytest.raises(AttributeError, match=f"{name} cannot be changed.*reset"):
            setattr(subject, name, value)
    assert repr(subject) == "NLMS(taps=4, step=0.01)"


def test_threads_may_use_copy_load_and_reset_one_filter_at_once():
    subject = ap.RLS(24)

    def use(turn):
        if turn % 7 == 0:
            subject.reset()
        elif turn % 7 == 1:
            subject.weights = subject.weights
        return (subject.copy() if turn % 7 == 2 else subject).process(NOISE[:999], NOISE[:999]).error[-1]

    with ThreadPoolExecutor(4) as pool:
        assert np.abs(list(pool.map(use, range(200)))).max() < 0.1
