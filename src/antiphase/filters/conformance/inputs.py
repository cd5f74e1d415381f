"""Checks with the inputs that commonly break adaptive filters."""

import pickle

import numpy as np

from antiphase.filters.base import Filter
from antiphase.filters.conformance.harness import (
    PATH,
    SCORED,
    TRAINING,
    WANTED,
    check,
    expect,
    expect_converged,
    expect_no_burst,
    expect_refusal,
    fresh,
    has_a_response,
    heard,
    white,
)


@check
def survives_silence(subject: Filter) -> None:
    reference = np.concatenate([np.zeros(80_000), white(TRAINING), np.zeros(80_000), white(TRAINING, 2)])
    expect_no_burst(subject, reference)


@check
def stays_converged_on_a_tone(subject: Filter) -> None:
    error = expect_no_burst(subject, np.sin(0.3 * np.arange(300_000)))
    expect(np.abs(error[TRAINING:]).max() < 0.5, "the output bursts after it has converged")


@check
def converges_on_tones_across_the_band(subject: Filter) -> None:
    """Some lie on the bins of every FFT, and some between."""
    for frequency in (1 / 320, 0.01, 1 / 64, 0.031, 0.1, 1 / 8, 0.19, 1 / 4, 0.333, 0.42, 0.49):
        phase = 2 * np.pi * frequency * np.arange(2 * TRAINING)
        # No more of a shift than a delay within the taps would make, or the weights would have to be huge.
        shift = min(1, 2 * np.pi * min(frequency, 0.5 - frequency) * (subject.taps - 1))
        primary = np.sin(phase + shift) + WANTED * white(len(phase), seed=1)
        error = fresh(subject).process(primary, np.sin(phase)).error
        expect_converged(subject, error, primary, f" at {frequency:.3g} cycles a sample")


@check
def stays_converged_on_white_noise(subject: Filter) -> None:
    expect_no_burst(subject, white(1_000_000), passes=10)


@check
def ignores_units(subject: Filter) -> None:
    reference = white(3000)
    primary = heard(reference)
    expected = fresh(subject).process(primary, reference).error
    for of_primary, of_reference in ((1e-9, 1e-9), (1e6, 1e6), (1e-9, 1), (1e6, 1), (1, 1e-9), (1, 1e6)):
        error = fresh(subject).process(of_primary * primary, of_reference * reference).error / of_primary
        expect(np.allclose(error, expected, atol=1e-6), f"scales {of_primary:g} and {of_reference:g} change it")


@check
def takes_integers_and_keeps_float32(subject: Filter) -> None:
    reference = (5000 * white(TRAINING)).astype(np.int16)
    primary = heard(reference).astype(np.int16)
    expected = fresh(subject).process(primary.astype(float), reference.astype(float)).error
    expect(
        np.array_equal(fresh(subject).process(primary, reference).error, expected),
        "int16 differs from float",
    )
    single = subject.process(primary.astype(np.float32), reference.astype(np.float32)).error
    expect(single.dtype == np.float32, f"float32 became {single.dtype}")
    expect_converged(subject, single, primary.astype(float))


@check
def holds_while_the_reference_is_quiet(subject: Filter) -> None:
    reference = white(4 * TRAINING)
    reference[TRAINING : 3 * TRAINING] *= 1e-3
    expect_no_burst(subject, reference)


@check
def follows_steps_in_level(subject: Filter) -> None:
    reference = white(40_000) * np.repeat([1, 1e3, 1, 1], 10_000)
    primary = heard(reference)
    error = subject.process(primary, reference).error
    expect_converged(subject, error[:20_000], primary[:20_000], " after a rise")
    expect_converged(subject, error, primary, " after a fall")


@check
def recovers_from_a_spike(subject: Filter) -> None:
    for reaches_primary in (False, True):
        reference = white(2 * TRAINING + SCORED)
        clean = heard(reference)
        reference[TRAINING] = 1e9
        primary = heard(reference) if reaches_primary else clean
        expect_converged(subject, fresh(subject).process(primary, reference).error, primary)


@check
def refuses_what_is_not_finite(subject: Filter) -> None:
    reference = white(1000)
    primary = heard(reference)
    subject.process(primary, reference)
    untouched = subject.copy()
    for value in (np.nan, np.inf):
        spoilt = np.where(np.arange(1000) == 617, value, reference)
        expect_refusal(subject, primary, spoilt, "reference", "617")
        expect_refusal(subject, spoilt, reference, "primary", "617")
    after, expected = (each.process(primary, reference).error for each in (subject, untouched))
    expect(np.array_equal(after, expected), "refused input changed the state")


@check
def learns_a_complex_path_or_says_that_it_cannot(subject: Filter) -> None:
    reference = white(TRAINING) + 1j * white(TRAINING, 2)
    primary = np.convolve(reference, [1, 0.5j])[:TRAINING]
    if not subject.handles_complex:
        expect_refusal(subject, primary, reference, "real only")
        return
    expect_converged(subject, subject.process(primary, reference).error, primary)
    if has_a_response(subject):
        expect(np.allclose(subject.weights[:2], [1, 0.5j], atol=0.01), f"the weights are {subject.weights[:2]}")


@check
def streams_in_any_pieces(subject: Filter) -> None:
    reference = white(5000)
    primary = heard(reference)
    expected = fresh(subject).process(primary, reference).error
    cuts = np.cumsum([0, 1, 1, 0, 7, 64, 3, 500, 255, 1, 1024, 33])
    pieces = []
    for piece in zip(np.split(primary, cuts), np.split(reference, cuts), strict=True):
        pieces.append(subject.process(*piece).error)
        subject = pickle.loads(pickle.dumps(subject))
    difference = np.abs(np.concatenate(pieces) - expected).max()
    expect(difference < 1e-9, f"pieces differ from one call by {difference:.1e}")


@check
def starts_at_zero_and_finds_the_path(subject: Filter) -> None:
    reference = white(TRAINING)
    primary = np.convolve(reference, PATH)[:TRAINING]
    reference.flags.writeable = primary.flags.writeable = False
    expect(not subject.weights.any(), "the weights do not start at zero")
    out = subject.process(primary, reference)
    expect(out.estimate[0] == 0 and np.allclose(out.error + out.estimate, primary), "the outputs do not add up")
    expect(np.array_equal(reference, white(TRAINING)), "the input was changed")
    expect_converged(subject, out.error, primary)
    if has_a_response(subject):
        path = np.pad(PATH, (0, subject.taps - len(PATH)))
        expect(np.allclose(subject.weights, path, atol=0.01), f"the weights begin {subject.weights[:4]}")


@check
def takes_channels_as_columns(subject: Filter) -> None:
    references = white(3 * TRAINING).reshape(-1, 3)
    primary = heard(references[:, 0]) + 0.5 * references[:, 2]
    expect_refusal(subject, primary, references.T, str(references.shape))
    error = subject.process(primary, references).error
    if has_a_response(subject):
        expect_converged(subject, error, primary)
        expect(
            np.allclose(subject.weights[0], [1, 0, 0.5], atol=0.05),
            f"the first taps are {subject.weights[0]}",
        )
    else:
        expect(np.var(error[-SCORED:]) < np.var(primary), "nothing was removed")
