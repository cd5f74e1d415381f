import importlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest
from textbook import filters as textbook

import antiphase as ap
from antiphase.extend import descend, inline


@pytest.fixture
def example(monkeypatch):
    """The examples' rule with the examples' loss."""
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "examples")
    loss = importlib.import_module("own_loss").Biweight(cutoff=3.0)
    return importlib.import_module("own_rule").MomentumNLMS(16, loss=loss)


def test_own_parts_follow_their_equations(example):
    primary, reference = np.random.default_rng(0).standard_t(3, size=(2, 100))
    velocity = np.zeros(16)

    def update(w, u, e):
        velocity[:] = 0.5 * velocity + 0.05 * max(0, 1 - e**2 / 9) ** 2 * e * u / (u @ u)
        return w + velocity

    errors, _ = textbook.run(update, primary, reference, 16)
    np.testing.assert_allclose(example.process(primary, reference).error, errors, atol=1e-12)


def test_own_parts_work_in_all_three_wirings(example):
    cancellation, control, beam = importlib.import_module("three_wirings").wirings(example).values()
    assert cancellation < -40 and control < -40 and beam < -1


@inline
def clipped(error, bound=0.5):
    return min(max(error, -bound), bound)


class Clips(NamedTuple):
    weights: Any

    def adapt(self, sample):
        descend(self.weights, self.move(error=clipped(sample.error)), sample.regressor)

    def move(self, error, step=0.1):
        return step * error**3


def filter_with(rule):
    class Own(ap.Filter):
        def rule(self, layout):
            return rule(layout.zeros())

    return Own(3)


def test_own_functions_and_methods_take_keywords_and_defaults():
    subject = filter_with(Clips)
    subject.process([4.0], [1.0])
    assert subject.weights.tolist() == [0.1 * 0.5**3, 0, 0]


class Allocates(NamedTuple):
    weights: Any

    def adapt(self, sample):
        self.weights[:] = sample.error * sample.regressor


class Misspells(NamedTuple):
    weights: Any

    def adapt(self, sample):
        self.weights[0] += sample.eror


class Assigns(NamedTuple):
    weights: Any
    seen: int = 0

    def adapt(self, sample):
        self.seen += 1


class TakesTwo(NamedTuple):
    weights: Any

    def adapt(self, error, regressor):
        self.weights[0] += error


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (Allocates, "Allocates.adapt.*makes a new array"),
        (Misspells, r"test_own_parts.py, line \d+.*Sample has no field or method named 'eror'"),
        (Assigns, "'seen' of Assigns cannot be assigned"),
        (TakesTwo, r"TakesTwo.adapt.*adapt\(self, sample\)"),
    ],
)
def test_a_mistake_gets_one_sentence_of_explanation(rule, words):
    with pytest.raises(ValueError, match=words) as refusal:
        filter_with(rule).process(np.ones(9), np.ones(9))
    assert "\n" not in str(refusal.value)
