import numpy as np
import pytest
from scipy import signal

from antiphase.compiled.loop import CompactLoop
from antiphase.compiled.state_pointer import StatePointer
from antiphase.compiled.tables import line
from antiphase.control.long_path import LongPaths
from antiphase.control.routing import mixing


@CompactLoop
def convolve(paths, frames, outputs):
    for n in range(len(frames)):
        paths.push(line(frames, n))
        for number in range(outputs.shape[1]):
            outputs[n, number] = paths.output(number)


@pytest.mark.parametrize("shape", [(513, 1, 1), (1024, 2, 3), (8192, 1, 1), (40_001, 1, 2)])
def test_a_long_path_is_a_convolution_with_no_delay(shape):
    rng = np.random.default_rng(0)
    responses, frames = rng.normal(size=shape), rng.normal(size=(2 * shape[0] + 77, shape[2]))
    paths, outputs = mixing(responses), np.empty((len(frames), shape[1]))
    assert isinstance(paths, LongPaths)
    convolve(StatePointer(paths), frames, outputs)
    expected = signal.fftconvolve(responses, frames[:, None, :], axes=0).sum(axis=2)[: len(frames)]
    np.testing.assert_allclose(outputs, expected, atol=1e-9)
