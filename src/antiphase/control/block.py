"""The buffers of a real-time loop, kept from call to call. A stream of small blocks lives on this."""

from typing import Any

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.state_pointer import StatePointer
from antiphase.control.closed_loop import Signals
from antiphase.control.engine import Engine


def form_of(reference: Any, error: Any) -> object:
    """Blocks of equal form pass the same checks. What is not a plain array has a form like no other."""
    if type(error) is not np.ndarray or not (reference is None or type(reference) is np.ndarray):
        return object()
    return error.shape, error.dtype, reference is None or (reference.shape, reference.dtype)


class Block:
    """Views of the loop's signals, in the shapes that the caller uses."""

    def __init__(
        self,
        engine: Engine,
        buffers: StatePointer[Signals],
        form: object,
        reference_shape: tuple[int, ...] | None,
        error: Samples,
    ) -> None:
        self.engine, self.buffers, self.form, self.dtype = engine, buffers, form, error.dtype
        signals = buffers.state
        self._reference = None if reference_shape is None else signals.reference.reshape(reference_shape)
        self._error = signals.disturbance.reshape(error.shape)
        self.drive = signals.drive[:, 0] if signals.drive.shape[1] == 1 == error.ndim else signals.drive

    def fill(self, reference: Any, error: Any) -> None:
        self._error[...] = error
        if self._reference is not None:
            self._reference[...] = reference
