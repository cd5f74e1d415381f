"""A fixed filter as a C header for CMSIS-DSP: its wiring, its coefficients and test vectors."""

import re
import textwrap

import numpy as np
from scipy import signal

from antiphase.checks import Samples, whole
from antiphase.control.fixed import FixedFilter
from antiphase.control.plant import squeezed, squeezed_signal, unsqueezed
from antiphase.files.fixed_point import Q15, Q15_ONE, Q31, Q31_ONE, cmsis_rows
from antiphase.signals.convolution import through

VERSION = 2
TAP_MULTIPLE = 8  # Helium's kernels read 4 floats or 8 Q15 values at a time
MAX_TAPS = 2**16 - TAP_MULTIPLE  # numTaps is a uint16_t
_TEST_SAMPLES = 64  # more than the taps
_FORMS = {
    "float": ("{: .8e}f", 5),
    "int16_t": ("{:6d}", 11),
    "int32_t": ("{:11d}", 5),
    "double": ("{: .17e}", 3),
}

# In these texts, @ stands for the header's name and $ for the same in capitals.
_FIR = (
    "FIR coefficients are time-reversed, as arm_fir_init_f32 and arm_fir_init_q15 take them, and padded to a "
    "multiple of 8, as Helium needs. A Q15 coefficient stands for its value times 2^SHIFT / 32768: follow "
    "arm_fir_q15 with arm_shift_q15 by the array's own SHIFT, such as $_Q15_SHIFT. With several channels the "
    "indices are [output][input][tap], and each output is the sum over the inputs."
)
_BIQUADS = (
    "Each stage is b0, b1, b2, a1, a2, with y = b0 x + b1 x1 + b2 x2 + a1 y1 + a2 y2. @_f32 is for "
    "arm_biquad_cascade_df1_f32 or arm_biquad_cascade_df2T_f32. @_q31 is for arm_biquad_cascade_df1_q31, or "
    "arm_biquad_cas_df1_32x64_q31, which is quieter in the bass. Give those $_Q31_POST_SHIFT as postShift, and "
    "follow them with arm_shift_q31 by $_Q31_SHIFT. The stages are scaled so that none can overflow."
)
_TEST = (
    "To test a port: from silence, the filter alone turns each @_test_input array into the @_test_output of "
    "its type. Floats agree to rounding, and integers exactly with the kernels for Cortex-M4."
)


def c_header(stem: str, fixed: FixedFilter) -> str:
    """The header's text. Its names are made from `stem`."""
    name = re.sub(r"[^a-z0-9]+", "_", stem.lower()).strip("_")
    name = name if name[:1].isalpha() else f"filter_{name}".rstrip("_")
    lines = [] if fixed.fs is None else [_define("FS", fixed.fs)]
    if fixed.limit is not None:
        lines.append(_define("LIMIT", fixed.limit))
    if fixed.frequencies is not None:
        tones = np.atleast_2d(fixed.frequencies)[-1]
        lines += [_define("TONES", len(tones)), _array("double", "frequencies", ["$_TONES"], tones)]
    if fixed.sos is not None:
        lines += _biquads(fixed.sos)
    else:
        weights = unsqueezed(np.asarray(fixed.weights))
        lines += [_define("LOUDSPEAKERS", weights.shape[1]), _define("REFERENCES", weights.shape[2])]
        lines += _fir("", weights, "$_LOUDSPEAKERS", "$_REFERENCES")
        if fixed.model is not None:
            lines.append(_define("MICROPHONES", unsqueezed(fixed.model).shape[1]))
            lines += _fir("model_", unsqueezed(fixed.model), "$_MICROPHONES", "$_LOUDSPEAKERS")
        if fixed.feedback_model is not None:
            echo = unsqueezed(fixed.feedback_model)
            lines += _fir("feedback_", echo[1:] if len(echo) > 1 else 0 * echo, echo.shape[1], "$_LOUDSPEAKERS")
        lines += _fir_vectors(weights)

    def named(text: str) -> str:
        return text.replace("@", name).replace("$", name.upper())

    title = f"{'An FIR' if fixed.sos is None else 'A biquad'} filter from antiphase. Header format {VERSION}."
    paragraphs = [*wiring(fixed), _FIR if fixed.sos is None else _BIQUADS, _TEST]
    wrapped = (
        textwrap.fill(named(text), 110, initial_indent=" * ", subsequent_indent=" * ") for text in paragraphs
    )
    comment = "\n *\n".join([f"/* {title}", *wrapped])
    body = "\n".join(["#ifndef $_H", "#define $_H", "", "#include <stdint.h>", "", *lines, "#endif"])
    return f"{comment}\n */\n{named(body)}\n"


def wiring(fixed: FixedFilter) -> list[str]:
    """What to do at each sample, in paragraphs."""
    inputs, after = [], []
    if fixed.frequencies is not None:
        inputs.append("the cosine of each tone's phase, then the sine of each")
        after.append(
            "Each phase starts at 0 with the recording that the filter was made from, and grows by 2 pi "
            "@_frequencies / $_FS before each sample, the first included. A fixed filter cancels a tone only "
            "while the phase stays locked to its source, as by a tachometer. The tones have an amplitude of 1 "
            "and the drive is in the recording's units; in Q15, 1 is 32768."
        )
    elif fixed.feedback_model is not None:
        inputs.append("reference[n] - (@_feedback * drive)[n - 1]")
    elif fixed.arrangement != "feedback":
        inputs.append("reference[n]")
    if fixed.model is not None:
        inputs.append("error[n - 1] + (@_model * drive)[n - 1]")
        after.append(
            "@_model is the internal model of the secondary path. Without it the loop howls. With it the loop "
            f"is sure to be stable only while the path is within {100 * fixed.model_tolerance():.2g}% of the "
            "model at every frequency."
        )
    elif fixed.arrangement != "feedforward":
        inputs.append("error[n - 1]")
        after.append(
            "This is a plain loop, with no internal model. The delay of one sample is part of the design."
        )
    clipped = "" if fixed.limit is None else ", clipped to $_LIMIT"
    first = f"drive[n] = (filter * input)[n]{clipped}, and the loudspeaker must play minus the drive."
    return [first, f"input[n] is {', then '.join(inputs)}.", *after]


def _fir(role: str, taps: Samples, outputs: object, inputs: object) -> list[str]:
    whole(
        f"the length of the {role[:-1] or 'filter'}",
        len(taps),
        high=MAX_TAPS,
        instead="CMSIS-DSP takes no more",
    )
    padded = np.pad(taps, ((0, -len(taps) % TAP_MULTIPLE), (0, 0), (0, 0)))
    q15, sizes = Q15.of(padded), [*([outputs, inputs] if taps[0].size > 1 else []), f"$_{role.upper()}TAPS"]
    floats, integers = (np.moveaxis(squeezed(values)[::-1], 0, -1) for values in (padded, q15.integers))
    return [
        _define(f"{role.upper()}TAPS", len(padded)),
        _define(f"{role.upper()}Q15_SHIFT", f"({q15.shift})"),
        _array("float", f"{role}f32", sizes, floats),
        _array("int16_t", f"{role}q15", sizes, integers),
    ]


def _fir_vectors(taps: Samples) -> list[str]:
    q15, noise = Q15.of(taps), _test_noise((len(taps) + _TEST_SAMPLES, taps.shape[2]))
    most = np.abs(q15.values).sum(axis=(0, 2)).max() * 2.0 ** max(-q15.shift, 0)
    integers = np.trunc(noise * Q15_ONE / max(most, 1)).astype(np.int64)
    floats = noise, through(taps.astype(np.float32).astype(float), noise)
    return _vectors({("float", "f32"): floats, ("int16_t", "q15"): (integers, q15.run(integers))})


def _biquads(sos: Samples) -> list[str]:
    q31, noise = Q31.of(sos), _test_noise((4 * _TEST_SAMPLES,))
    integers = np.trunc(noise * Q31_ONE / 2.0 ** max(q31.shift, 0)).astype(np.int64)
    floats = noise, signal.sosfilt(sos.astype(np.float32).astype(float), noise)
    return [
        _define("STAGES", len(sos)),
        _define("Q31_POST_SHIFT", q31.post_shift),
        _define("Q31_SHIFT", f"({q31.shift})"),
        _array("float", "f32", ["5 * $_STAGES"], cmsis_rows(sos).ravel()),
        _array("int32_t", "q31", ["5 * $_STAGES"], q31.integers.ravel()),
        *_vectors({("float", "f32"): floats, ("int32_t", "q31"): (integers, q31.run(integers))}),
    ]


def _test_noise(shape: tuple[int, ...]) -> Samples:
    return np.random.default_rng(0).uniform(-0.5, 0.5, shape).astype(np.float32).astype(float)


def _vectors(pairs: dict[tuple[str, str], tuple[Samples, Samples]]) -> list[str]:
    """Inputs and outputs by C type and suffix, as [sample] or [sample][channel]."""
    lines = [_define("TEST_SAMPLES", len(pairs["float", "f32"][0]))]
    for (kind, suffix), pair in pairs.items():
        for role, values in zip(("input", "output"), pair, strict=True):
            flat = squeezed_signal(values.reshape(len(values), -1))
            lines.append(_array(kind, f"test_{role}_{suffix}", ["$_TEST_SAMPLES", *flat.shape[1:]], flat))
    return lines


def _define(key: str, value: object) -> str:
    return f"#define $_{key} {value}"


def _array(kind: str, key: str, sizes: list[object], values: Samples) -> str:
    if kind == "float":
        if np.abs(values).max() > float(np.finfo(np.float32).max):
            raise ValueError("weights are too large for a C float. Scale the signals, or export as .npy")
        values = values.astype(np.float32)
    shape = "".join(f"[{size}]" for size in sizes)
    return f"\nstatic const {kind} @_{key}{shape} = {_initialiser(values, *_FORMS[kind])};\n"


def _initialiser(values: Samples, form: str, per_line: int, indent: str = "") -> str:
    inner = indent + "    "
    if values.ndim > 1:
        lines = [_initialiser(row, form, per_line, inner) for row in values]
    else:
        lines = [
            ", ".join(map(form.format, values[at : at + per_line])) for at in range(0, len(values), per_line)
        ]
    if indent and len(lines) == 1:
        return f"{{{lines[0]}}}"
    return "{\n" + "".join(f"{inner}{line},\n" for line in lines) + indent + "}"
