"""A fixed filter for other programs and for firmware, and what it achieves once it is rounded."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from antiphase.checks import Samples, one_of, positive, real_signal
from antiphase.control.controller import Controller
from antiphase.control.fixed import FixedFilter, closed_form, open_loop
from antiphase.control.plant import Plant, as_paths, squeezed, unsqueezed
from antiphase.control.simulation import at_microphones, simulate
from antiphase.files.atomic import PathLike, whole_file
from antiphase.files.c_header import c_header
from antiphase.files.cells import write_rows
from antiphase.files.fixed_point import Q15, Q31
from antiphase.files.writing import write_variables
from antiphase.filters.gradient import LMS
from antiphase.metrics.decibels import change_db
from antiphase.signals.convolution import through

Precision = Literal["float64", "float32", "q15", "q31"]

SUFFIXES = (".npy", ".csv", ".mat", ".h")
VERSION = 1
_FIR_FIELDS = ("weights", "model", "feedback_model")


def precisions(path: PathLike, biquads: bool = False, internal_model: bool = False) -> tuple[Precision, ...]:
    """The precisions that a file of this name would hold. Call it early to refuse an unfit format."""
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise ValueError(f"{path}: the name of an exported filter must end in one of {', '.join(SUFFIXES)}")
    if internal_model and suffix in (".npy", ".csv"):
        raise ValueError(f"{path} could not hold the internal model that this filter needs. Use .h or .mat")
    return ("float32", "q31" if biquads else "q15") if suffix == ".h" else ("float64",)


def export_filter(
    path: PathLike, weights: ArrayLike | FixedFilter | Controller, fs: float | None = None
) -> None:
    """Write a design, a controller's filter or feedforward FIR taps as .npy, .csv, .mat or a C header (.h).

    The header says how to wire the filter. It holds any models, every coefficient as float and in fixed point
    in the layouts of CMSIS-DSP, and test vectors, under names made from the file's. The other formats keep
    every digit, in the order of `lfilter` or `sosfilt`. Taps are (taps,) or (taps, loudspeakers, references).
    """
    fixed, suffix = _as_fixed(weights), Path(path).suffix.lower()
    fixed = fixed if fs is None else replace(fixed, fs=positive("fs", fs))
    precisions(path, internal_model=fixed.model is not None)
    values = np.asarray(fixed.weights if fixed.sos is None else fixed.sos)
    if suffix == ".mat":
        fields = {name: getattr(fixed, name) for name in FixedFilter.__dataclass_fields__}
        stated = {name: value for name, value in fields.items() if value is not None}
        write_variables(path, {"antiphase_filter_version": VERSION, **stated})
    elif suffix == ".csv":
        names = ["weights"] if fixed.sos is None else ["b0", "b1", "b2", "a0", "a1", "a2"]
        if values.ndim == 3:
            names = [f"loudspeaker {k + 1} reference {j + 1}" for k, j in np.ndindex(values.shape[1:])]
        write_rows(path, names, values.reshape(len(values), -1).tolist())
    else:
        with whole_file(path) as draft, draft.open("wb") as file:
            if suffix == ".npy":
                np.save(file, values)
            else:
                file.write(c_header(Path(path).stem, fixed).encode())


@overload
def rounded(weights: FixedFilter | Controller, precision: Precision) -> FixedFilter: ...
@overload
def rounded(weights: ArrayLike, precision: Precision) -> Samples: ...
def rounded(weights: ArrayLike | FixedFilter | Controller, precision: Precision) -> Samples | FixedFilter:
    """The filter, with any models, that an export really holds.

    >>> rounded([0.75, 1e-6, 1.5], "q15").tolist()
    [0.75, 0.0, 1.5]
    """
    if not isinstance(weights, FixedFilter | Controller):
        taps = as_paths("weights", weights)
        one_of("precision", precision, ("float64", "float32", "q15"))
        values = Q15.of(taps).values if precision == "q15" else taps.astype(precision).astype(float)
        return values.reshape(np.shape(weights))
    fixed = _as_fixed(weights)
    if fixed.sos is not None:
        one_of("precision", precision, ("float64", "float32", "q31"))
        sos = Q31.of(fixed.sos).sos if precision == "q31" else fixed.sos.astype(precision).astype(float)
        return replace(fixed, sos=sos)
    paths = {name: getattr(fixed, name) for name in _FIR_FIELDS}
    fixed = replace(
        fixed, **{name: rounded(path, precision) for name, path in paths.items() if path is not None}
    )
    if precision == "q15" and fixed.frequencies is not None:  # the tones set the scale, so a drive may not fit
        return replace(fixed, limit=min(fixed.limit or 1.0, 1.0))
    return fixed


def fixed_reduction(
    plant: Plant,
    weights: ArrayLike | FixedFilter | Controller,
    noise: ArrayLike,
    disturbance: ArrayLike | None = None,
    *,
    feedback_model: ArrayLike | None = None,
) -> float:
    """The residual's energy over the disturbance's in dB, with a fixed filter. Negative is quieter.

    FIR taps run in the closed loop of `simulate`, frozen, with the plant's limit and acoustic feedback. Biquads
    run in closed form, so within a loop they are not clipped. A loop that howls gives infinity.

    >>> round(fixed_reduction(Plant([0, 0, 1], [0, 1]), [0, 0.9], np.sin(np.arange(1000))), 3)
    -20.0
    """
    fixed, source = _as_fixed(weights), real_signal("noise", noise).astype(float)
    if feedback_model is not None:
        fixed = replace(fixed, feedback_model=as_paths("feedback_model", feedback_model))
    sound, secondary = at_microphones(plant, source, disturbance), unsqueezed(plant.secondary)
    if fixed.sos is not None:
        drive, _ = closed_form(fixed, *open_loop(plant, fixed.arrangement, source, sound))
        most = min(plant.limit or math.inf, fixed.limit or math.inf)
        return change_db(sound - through(secondary, np.clip(drive, -most, most)), sound)
    taps, arrangement = unsqueezed(np.asarray(fixed.weights)), fixed.arrangement
    if arrangement == "feedback" and fixed.model is None:
        # A plain loop is feedforward control from the error microphone, which hears the loudspeaker.
        source, back = open_loop(plant, arrangement, source, sound)
        plant, arrangement = Plant(None, secondary, -np.asarray(back), plant.limit, plant.fs), "feedforward"
    controller = Controller(
        np.ones((1, *secondary.shape[1:])) if fixed.model is None else fixed.model,
        filter=LMS(len(taps)),
        arrangement=arrangement,
        feedback_model=fixed.feedback_model,
        frequencies=fixed.frequencies,
        fs=plant.fs,
        limit=fixed.limit or plant.limit,
    )
    controller.weights = taps
    run = simulate(plant, controller, source, sound, adapt=False)
    return change_db(run.residual, run.disturbance)


def _as_fixed(weights: ArrayLike | FixedFilter | Controller) -> FixedFilter:
    if isinstance(weights, FixedFilter):
        return weights
    if isinstance(weights, Controller):
        return FixedFilter.of(weights)
    return FixedFilter(weights=squeezed(as_paths("weights", weights)))
