"""Checks on the signals and the weights that a user gives to a filter."""

from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

from antiphase.checks import Samples, columns, finite, floats
from antiphase.filters.parts import Rule, preload


def reference_channels(primary: Samples, reference: Samples) -> int:
    """How many channels the reference has, if both signals are finite and suit one filter."""
    if primary.ndim == 0 or primary.shape[1:] not in ((), (1,)):
        raise ValueError(f"primary has shape {primary.shape}; expected (samples,). Use one filter a channel")
    channels: int = columns("reference", reference, len(primary)).shape[1]
    finite("primary", primary)
    finite("reference", reference)
    return channels


def same_channels(channels: int, before: int) -> None:
    if channels != before:
        raise ValueError(f"reference has {channels} channels, after {before} before. Call reset() first")


def refuse_unsquarable(primary: Samples, reference: Samples) -> NoReturn:
    """Say why the energy of these signals is not finite."""
    finite("primary", primary)
    finite("reference", reference)
    raise ValueError(f"the input is too large to square in {np.result_type(primary, reference)}. Scale it down")


def checked_weights(values: ArrayLike, taps: int, may_be_complex: bool) -> Samples:
    """A finite copy, as (taps,) or (taps, channels)."""
    weights = floats("weights", values).copy()
    if weights.ndim not in (1, 2) or len(weights) != taps or not weights.size:
        raise ValueError(f"weights has shape {weights.shape}; expected ({taps},) or ({taps}, channels)")
    finite("weights", weights)
    if weights.dtype.kind == "c" and not may_be_complex:
        raise ValueError("weights is complex, and this filter is real only. Use NLMS or RLS")
    return weights


def load_weights(rule: Rule, weights: Samples, channels: int) -> None:
    """`preload` checked weights, unless they do not suit a rule on so many channels."""
    if weights.size != len(weights) * channels:
        raise ValueError(
            f"weights has shape {weights.shape}; expected {(len(weights), channels)} for this reference"
        )
    if weights.dtype.kind == "c" and rule.weights.dtype.kind != "c":
        raise ValueError("weights is complex, after real input before. Call reset() first")
    if np.abs(weights).max() > np.finfo(rule.weights.dtype).max:
        raise ValueError(f"weights is too large for {rule.weights.dtype}. Give the signals in double precision")
    preload(rule, weights.ravel())
