"""A learnt filter for other programs and for firmware, and what it achieves once it is rounded."""

import math
import re
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from antiphase.checks import Samples, one_of, positive, real_signal
from antiphase.compiled.loop import WORK_BETWEEN_SIGNALS, Loop
from antiphase.control.plant import Plant, as_paths, squeezed, unsqueezed
from antiphase.control.routing import echoing, mixing
from antiphase.control.simulation import at_microphones
from antiphase.files.atomic import PathLike, whole_file
from antiphase.files.cells import write_rows
from antiphase.files.writing import write_variables
from antiphase.metrics.decibels import change_db
from antiphase.signals.convolution import through

Precision = Literal["float64", "float32", "q15"]

FORMATS: dict[str, tuple[Precision, ...]] = {
    ".npy": ("float64",),
    ".csv": ("float64",),
    ".mat": ("float64",),
    ".h": ("float32", "q15"),
}
VERSION = 1
Q15_ONE = 2**15
FEWEST_TAPS = 4  # arm_fir_init_q15 takes an even number of taps, and at least this many

HEADER = """\
/* An FIR filter from antiphase. Header format {version}.
 *
 * drive = filter * reference, and the loudspeaker must play minus the drive.
 * Coefficients are time-reversed, as arm_fir_init_f32 and arm_fir_init_q15 of CMSIS-DSP take them.{indices}
 * A Q15 coefficient stands for its value times 2^{NAME}_Q15_SHIFT / 32768: follow arm_fir_q15 with
 * arm_shift_q15 by {NAME}_Q15_SHIFT.
 */
#ifndef {NAME}_H
#define {NAME}_H

#include <stdint.h>

{defines}

static const float {name}_f32{shape} = {floats};

static const int16_t {name}_q15{shape} = {integers};

#endif
"""
INDICES = "\n * The indices are [loudspeaker][reference][tap]; a loudspeaker's drive sums over the references."


def precisions(path: PathLike) -> tuple[Precision, ...]:
    """The precisions that a file of this name would hold. Call it early to refuse an unknown format."""
    suffix = Path(path).suffix.lower()
    if suffix not in FORMATS:
        raise ValueError(f"{path}: the name of an exported filter must end in one of {', '.join(FORMATS)}")
    return FORMATS[suffix]


def export_filter(path: PathLike, weights: ArrayLike, fs: float | None = None) -> None:
    """Write weights, (taps,) or (taps, loudspeakers, references), as .npy, .csv, .mat or a C header (.h).

    The header holds them as float and as Q15, in the reversed order of CMSIS-DSP, under names made from the
    file's. The other formats keep every digit, in `lfilter` order.
    """
    precisions(path)
    taps, suffix = as_paths("weights", weights), Path(path).suffix.lower()
    rate = {} if fs is None else {"fs": positive("fs", fs)}
    if suffix == ".mat":
        write_variables(path, {"antiphase_filter_version": VERSION, "weights": squeezed(taps), **rate})
    elif suffix == ".csv":
        names = [f"loudspeaker {k + 1} reference {j + 1}" for k, j in np.ndindex(taps.shape[1:])]
        write_rows(path, names if len(names) > 1 else ["weights"], taps.reshape(len(taps), -1).tolist())
    else:
        with whole_file(path) as draft, draft.open("wb") as file:
            if suffix == ".npy":
                np.save(file, squeezed(taps))
            else:
                file.write(_header(Path(path).stem, taps, rate).encode())


def rounded(weights: ArrayLike, precision: Precision) -> Samples:
    """The weights that an exported filter really has.

    >>> rounded([0.75, 1e-6, 1.5], "q15").tolist()
    [0.75, 0.0, 1.5]
    """
    taps = as_paths("weights", weights)
    if one_of("precision", precision, ("float64", "float32", "q15")) == "q15":
        integers, shift = _q15(taps)
        taps = integers * (2.0**shift / Q15_ONE)
    elif precision == "float32":
        taps = taps.astype(np.float32).astype(float)
    return taps.reshape(np.shape(weights))


def fixed_reduction(
    plant: Plant,
    weights: ArrayLike,
    noise: ArrayLike,
    disturbance: ArrayLike | None = None,
    *,
    feedback_model: ArrayLike | None = None,
) -> float:
    """The residual's energy over the disturbance's in dB, with a fixed filter. Negative is quieter.

    The plant's limit and acoustic feedback act as in `simulate`. A loop that howls gives infinity, or a large
    number.

    >>> round(fixed_reduction(Plant([0, 0, 1], [0, 1]), [0, 0.9], np.sin(np.arange(1000))), 3)
    -20.0
    """
    taps, source = as_paths("weights", weights), real_signal("noise", noise).astype(float)
    secondary, limit = unsqueezed(plant.secondary), plant.limit or math.inf
    expected = (secondary.shape[2], source.shape[1])
    if taps.shape[1:] != expected:
        raise ValueError(f"weights has shape {taps.shape}; expected (taps, {expected[0]}, {expected[1]})")
    sound = at_microphones(plant, source, disturbance)
    if plant.feedback is None and feedback_model is None:
        drive = np.clip(through(taps, source), -limit, limit)
    else:
        drive = _with_feedback(taps, source, limit, _unneutralised(plant, feedback_model, expected[::-1]))
    with np.errstate(over="ignore", invalid="ignore"):
        return change_db(sound - through(secondary, drive), sound)


def _unneutralised(plant: Plant, feedback_model: ArrayLike | None, shape: tuple[int, ...]) -> Samples:
    rest = np.zeros((1, *shape))
    for sign, name, given in ((1, "feedback", plant.feedback), (-1, "feedback_model", feedback_model)):
        if given is not None:
            path = as_paths(name, given)
            if path.shape[1:] != shape:
                raise ValueError(f"{name} has shape {path.shape}; expected (taps, {shape[0]}, {shape[1]})")
            rest = np.pad(rest, ((0, max(len(path) - len(rest), 0)), (0, 0), (0, 0)))
            rest[: len(path)] += sign * path
    return rest


def _with_feedback(taps: Samples, source: Samples, limit: float, feedback: Samples) -> Samples:
    reference, drive = np.array(source, order="C"), np.empty((len(source), taps.shape[1]))
    paths = mixing(taps), echoing(feedback)
    size = max(1, WORK_BETWEEN_SIGNALS // (taps.size + feedback.size))
    for start in range(0, len(source), size):
        _close_loop(*paths, limit, reference[start : start + size], drive[start : start + size])
    return drive


@Loop
def _close_loop(weights: Any, feedback: Any, limit: float, reference: Samples, drive: Samples) -> None:
    for n in range(len(drive)):
        for j in range(reference.shape[1]):
            reference[n, j] += feedback.output(j)
        weights.push(reference[n])
        for k in range(drive.shape[1]):
            drive[n, k] = max(min(weights.output(k), limit), -limit)
        feedback.push(drive[n])


def _q15(taps: Samples) -> tuple[Samples, int]:
    """Integers, and the power of two that they are scaled by.

    Large weights are scaled down to fit. Small ones are scaled up, as far as the output cannot saturate.
    """
    if not taps.any():
        return taps.astype(np.int16), 0
    fits = math.ceil(math.log2(np.abs(taps).max() * Q15_ONE / (Q15_ONE - 1)))
    never_saturates = math.ceil(math.log2(np.abs(taps).sum(axis=0).max()))
    shift = max(fits, min(never_saturates, 0))
    return np.round(taps * (Q15_ONE / 2.0**shift)).astype(np.int16), shift


def _header(stem: str, taps: Samples, rate: dict[str, float]) -> str:
    if np.abs(taps).max() > float(np.finfo(np.float32).max):
        raise ValueError("weights are too large for a C float. Scale the signals, or export as .npy")
    name = re.sub(r"[^a-z0-9]+", "_", stem.lower()).strip("_")
    name = name if name[:1].isalpha() else f"filter_{name}".rstrip("_")
    count, loudspeakers, references = max(len(taps) + len(taps) % 2, FEWEST_TAPS), *taps.shape[1:]
    taps = np.pad(taps, ((0, count - len(taps)), (0, 0), (0, 0)))
    integers, shift = _q15(taps)
    sizes = {"LOUDSPEAKERS": loudspeakers, "REFERENCES": references, "TAPS": count}
    constants = {**sizes, "Q15_SHIFT": f"({shift})", **{key.upper(): value for key, value in rate.items()}}
    several = loudspeakers * references > 1
    return HEADER.format(
        version=VERSION,
        name=name,
        NAME=name.upper(),
        indices=INDICES * several,
        defines="\n".join(f"#define {name.upper()}_{key} {value}" for key, value in constants.items()),
        shape="".join(f"[{name.upper()}_{key}]" for key in (sizes if several else ["TAPS"])),
        floats=_initialiser(np.moveaxis(squeezed(taps.astype(np.float32))[::-1], 0, -1), "{: .8e}f", 5),
        integers=_initialiser(np.moveaxis(squeezed(integers)[::-1], 0, -1), "{:6d}", 11),
    )


def _initialiser(values: Samples, form: str, per_line: int, indent: str = "") -> str:
    inner = indent + "    "
    if values.ndim > 1:
        lines = [_initialiser(row, form, per_line, inner) for row in values]
    else:
        lines = [
            ", ".join(map(form.format, values[at : at + per_line])) for at in range(0, len(values), per_line)
        ]
    return "{\n" + "".join(f"{inner}{line},\n" for line in lines) + indent + "}"
