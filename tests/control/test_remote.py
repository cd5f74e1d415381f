import numpy as np
import pytest

import antiphase as ap
from antiphase.metrics.decibels import change_db
from antiphase.signals.convolution import through

RNG = np.random.default_rng(0)


def test_the_observation_predicts_new_noise_at_ears_that_hear_it_first():
    paths = RNG.normal(size=(8, 5, 2))
    paths = np.concatenate(
        [np.pad(paths[:, :3], ((6, 0), (0, 0), (0, 0))), np.pad(paths[:, 3:], ((0, 6), (0, 0), (0, 0)))], axis=1
    )
    old, new = (through(paths, RNG.normal(size=(6000, 2))) for _ in range(2))
    remote = ap.RemoteMicrophone.fit(old[:, :3] + 5, old[:, 3:], secondary=np.ones((4, 2, 1)), taps=48)
    assert remote.observation.shape == (48, 2, 3) and remote.delay >= 6
    estimate, true = through(remote.observation, new[:, :3])[remote.delay :], new[: -remote.delay, 3:]
    assert max(change_db(estimate - true, true), remote.error_db) < -30


@pytest.mark.parametrize(
    ("ear", "options", "words"),
    [
        (np.zeros(999), {}, "silent"),
        (np.arange(999), {"taps": 500}, "too few"),
        (np.arange(998), {}, "as long as"),
        (np.arange(999), {"secondary": np.ones((9, 2, 1))}, "each ear"),
    ],
)
def test_what_cannot_be_fitted_says_why(ear, options, words):
    with pytest.raises(ValueError, match=words):
        ap.RemoteMicrophone.fit(RNG.normal(size=999), ear, **{"secondary": [1], **options})
