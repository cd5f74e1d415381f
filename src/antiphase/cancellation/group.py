"""The primaries of one section. They share a clock, the work on the references, and a guess at the lags."""

from dataclasses import replace

import numpy as np

from antiphase.cancellation.alignment import Alignment, References, correlated
from antiphase.cancellation.conditioning import condition, decorrelating, muted
from antiphase.cancellation.estimation import Estimate, Finding, estimate, estimate_with
from antiphase.cancellation.problem import Problem
from antiphase.checks import Samples
from antiphase.filters.base import Filter
from antiphase.signals.delay import whitened
from antiphase.signals.prediction import bridged
from antiphase.signals.segments import excerpt
from antiphase.signals.stft import Frames

_SWING = 6.0  # deviations: a reference's mean that is further from 0 is its sensor's offset
_COPY = 1e-9  # of the primary's power: what rounding leaves between a signal and a multiple of it


class Group:
    """Signals are (channels, samples) in their own units, and so is what comes back."""

    def __init__(
        self,
        primaries: Samples,
        references: Samples,
        fs: float,
        expected: Alignment,
        recipe: Filter | None = None,
    ) -> None:
        self._raw, self._expected, self._recipe = primaries, expected, recipe
        self._ours, self._theirs = condition(primaries, references)
        rows, present = (
            np.array([each.samples for each in self._theirs]),
            np.array([each.present for each in self._theirs]),
        )
        mixing = None if recipe else decorrelating(rows * present.all(axis=0))
        if mixing is not None:
            present[:] = present.all(axis=0)
            rows = (mixing @ rows * present).astype(np.float32)
        self._mixing = np.eye(len(rows)) if mixing is None else mixing
        frame = Frames.suiting(primaries.shape[1], fs).size
        rows, missing = np.array(list(map(bridged, rows, present))), np.asarray(~present.all(axis=0))
        self._references = References(rows, frame, missing, tied=mixing is not None)
        self._leader: Finding | None = None

    def matches(self) -> list[tuple[Alignment | None, float]]:
        """Each primary's delays by GCC-PHAT, and the nats of its highest peak."""
        white = (whitened(each.samples, self._references.frame) for each in self._ours)
        return [correlated(each, self._references, self._expected) for each in white]

    def order(self) -> list[int]:
        """The primary that hears the references most clearly comes first, and sets the clock for all."""
        return [0] if len(self._ours) == 1 else np.argsort([-nats for _, nats in self.matches()]).tolist()

    def is_copy(self, index: int, origin: int) -> bool:
        """Whether some reference, from its sample `origin` on, is this primary but for its gain and offset."""
        primary = self._ours[index].samples
        rows = (excerpt(each.samples, origin, origin + len(primary)) for each in self._theirs)
        centred = (row - row.mean() for row in rows if row.var())
        return bool(primary.any()) and any(
            np.var(primary - primary @ row / (row @ row) * row) < _COPY for row in centred
        )

    def cancel(self, index: int, like: Finding | None) -> Estimate:
        """The noise in one primary, and how it got there. `like` is how it did in the section before."""
        channel, leader = self._ours[index], self._leader
        present = (channel.present & ~muted(self._raw[index], self._references.frame // 2)).astype(np.float32)
        problem = Problem(channel.samples * present, present, self._references, self._expected)
        scales = np.array([each.scale for each in (channel, *self._theirs)])
        to_units = self._mixing.T * (scales[0] / scales[1:, None])
        if like is not None:
            weights = np.linalg.solve(to_units, like.response.weights)
            like = replace(like, response=replace(like.response, weights=weights))
        if leader is not None:
            like, drift = like or leader, leader.alignment.drift
            problem = replace(problem, expected=replace(self._expected, drift=drift), known_clock=True)
            like = replace(like, alignment=replace(like.alignment, drift=drift))
        found = estimate_with(self._recipe, problem, scales) if self._recipe else estimate(problem, like)
        noise, findings = channel.scale * found.noise.astype(float), []
        for each in found.findings:
            weights = to_units @ each.response.weights
            noise[each.start : each.stop] += self._passed(index, weights) * present[each.start : each.stop]
            findings.append(replace(each, response=replace(each.response, weights=weights)))
            self._leader = self._leader or replace(
                each,
                alignment=each.alignment.after(-each.start) if each.start else each.alignment,
                response=replace(each.response, weights=0 * weights),
            )
        return replace(found, noise=noise, findings=tuple(findings))

    def _passed(self, index: int, weights: Samples) -> float:
        """The references' means through the path, if they may be slow swings and the primary's mean agrees."""
        swings = [each.offset * (abs(each.offset) < _SWING * each.scale) for each in self._theirs]
        passed, channel = float(weights.sum(axis=1) @ swings), self._ours[index]
        mean = channel.offset + channel.scale * float(channel.samples.mean())
        return passed if abs(mean - passed) < abs(mean) / 2 else 0.0
