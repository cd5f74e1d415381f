import numpy as np
import pytest
from textbook import arrays as textbook

from antiphase.arrays.gsc import BETA, Modes, blocking_matrix, bounded


def sidelobe_weights(covariance, steering, snapshots):
    """The default beam's weights toward each of the plane waves in `steering`, as (..., beams, sensors)."""
    steered = steering.conj()[..., None] * covariance[..., None, :, :] * steering[..., None, :]
    blocking = blocking_matrix(tuple(range(steering.shape[-1])))
    return steering * Modes.of(steered, blocking).guarded(np.asarray(snapshots)[..., None])


def draw(seed):
    """Steering vectors, and the covariance of a few sources near and far from them, at any levels."""
    rng = np.random.default_rng(seed)
    sensors, snapshots = rng.integers(2, 20), rng.integers(3, 200)
    waves = np.exp(1j * rng.normal(size=(4, sensors)) * rng.uniform(0, 3, (4, 1)))
    sources = np.vstack([waves * 10 ** rng.uniform(-2, 4, (4, 1)), np.eye(sensors)])
    heard = sources.T @ (rng.normal(size=(len(sources), snapshots, 2)) @ [1, 1j])
    return waves, heard @ heard.conj().T, snapshots


def test_the_guarantee_holds_whatever_the_covariance():
    for seed in range(200):
        waves, covariance, snapshots = draw(seed)
        gains = sidelobe_weights(covariance, waves, snapshots).conj() @ waves.T
        plain = np.minimum(abs(waves.conj() @ waves.T) / waves.shape[1], 1)
        np.testing.assert_allclose(gains.diagonal(), 1, atol=1e-9)
        assert np.all(abs(gains) >= plain - np.sqrt(BETA * (1 - plain**2)) - 1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_the_bound_is_diagonal_loading(seed):
    covariance = draw(seed)[1]
    modes, sensors = Modes.of(covariance, blocking_matrix(tuple(covariance[0].real))), len(covariance)
    weights = modes.weights(bounded(modes.cross, modes.powers, BETA))
    expected = textbook.bounded_mvdr(covariance, np.ones(sensors), (1 + BETA) / sensors)
    assert np.linalg.norm(weights - expected) < 0.02 * np.linalg.norm(expected)


def test_noise_with_no_direction_is_hardly_fitted():
    noise = np.random.default_rng(0).normal(size=(50, 64, 256, 2)) @ [1, 1j]
    weights = sidelobe_weights(noise @ noise.conj().mT, np.ones((1, 64)), 256)
    assert np.sum(abs(weights.conj() @ noise) ** 2) > 0.99 * np.sum(abs(noise.mean(axis=1)) ** 2)
