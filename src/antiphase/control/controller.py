"""The controller: the default, which learns its own plant, or any filter wired through a model of it."""

import copy
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from antiphase.checks import Samples, Seed, finite, floats, one_of, positive, real_signal, whole
from antiphase.compiled.state_pointer import StatePointer
from antiphase.control.block import Block, form_of
from antiphase.control.closed_loop import Signals
from antiphase.control.default import Default
from antiphase.control.engine import Adaptation, Engine, GivenFilter, signal_path
from antiphase.control.events import Event
from antiphase.control.filtered_x import filtered_x
from antiphase.control.objective import checked_objective
from antiphase.control.plant import MAX_PATH_TAPS, MAX_TRANSDUCERS, as_paths, squeezed, unsqueezed
from antiphase.control.remote import RemoteMicrophone
from antiphase.control.tones import Oscillators
from antiphase.filters.base import DivergenceError, Filter
from antiphase.stateful import Stateful, exclusive

DEFAULT_TAPS = 192
MAX_TAPS = 1 << 16
_PROBE_DB = 6.0


class Controller(Stateful):
    """An active noise controller. The default learns both paths as it plays, so any model will do, or none.

    Args:
        model: The secondary path as far as it is known, with all its latency: (taps,) or
            (taps, microphones, loudspeakers), or None.
        taps: The length of the filter, 192 unless given.
        filter: Any filter instead of the default. Only its settings are used. It trusts the model, and can
            diverge.
        structure: For `filter`. "modified" rebuilds the disturbance from the drive that was played and adapts
            on that, which takes the path's delay out of the loop. "classic" adapts on the microphone's signal.
        feedback_model: The path from the loudspeakers to the references, whose sound is then subtracted.
        arrangement: "feedforward" uses the reference. "feedback" has none, and predicts the rebuilt
            disturbance from its own past (internal model control). "hybrid" uses both.
        frequencies: For narrowband control, the tones in Hz: (tones,), or (samples, tones) if they change.
            No reference is used. It needs `fs`.
        fs: The sample rate in Hz. The default then also paces its work for real time at that rate.
        band: The lowest and the highest frequency to remove, in Hz. Outside them it stays silent.
        weighting: "A" minimises the A-weighted level.
        remote: Minimises the sound at the ears that it describes, rather than at the microphones.
        effort: The weight of the drive's power in the cost, beside the residual's.
        limit: The largest magnitude of the drive. The weights do not wind up against it.
        loudspeakers: With no model, how many there are.
        microphones: With no model, how many error microphones there are.
        model_taps: With no model, how long the secondary path may be; two thirds of `taps` unless given.
        probe: While the path is unknown, the default tries filters, or in a feedback loop plays noise, this
            many dB below the noise. True and False both mean 6.
        rng: For that exploring.

    >>> import antiphase as ap
    >>> plant = ap.Plant.duct()
    >>> run = ap.simulate(plant, ap.Controller(-plant.secondary), ap.alpha_stable(20_000, 1.4, rng=0))
    >>> bool(run.anr[-1] < -30), run.events[0].message
    (True, 'found that the secondary path differs from the model: it is inverted')
    """

    _block: Block | None

    def __init__(
        self,
        model: ArrayLike | None,
        taps: int | None = None,
        *,
        filter: Filter | None = None,
        structure: Literal["modified", "classic"] = "modified",
        feedback_model: ArrayLike | None = None,
        arrangement: Literal["feedforward", "feedback", "hybrid"] = "feedforward",
        frequencies: ArrayLike | None = None,
        fs: float | None = None,
        band: tuple[float, float] | None = None,
        weighting: Literal["A"] | None = None,
        remote: RemoteMicrophone | None = None,
        effort: float = 0.0,
        limit: float | None = None,
        loudspeakers: int | None = None,
        microphones: int | None = None,
        model_taps: int | None = None,
        probe: float = _PROBE_DB,
        rng: Seed = 0,
    ) -> None:
        if filter is not None and not isinstance(filter, Filter):
            raise ValueError(f"filter must be a filter such as ap.NLMS(192), not {filter!r}")
        if filter is not None and taps not in (None, filter.taps):
            raise ValueError(f"taps is {taps}, but the filter has {filter.taps}. Give only one of them")
        if filter is not None and (model is None or band is not None or weighting or remote):
            raise ValueError("a filter needs a model, and has no band, weighting or remote. Leave out filter=")
        self.filter, self.structure = copy.copy(filter), one_of("structure", structure, ("modified", "classic"))
        self.arrangement = one_of("arrangement", arrangement, ("feedforward", "feedback", "hybrid"))
        oscillators = None if frequencies is None else Oscillators(frequencies, fs)
        if arrangement == "feedback" and oscillators:
            raise ValueError('arrangement="feedback" has no reference, which frequencies needs. Use "hybrid"')
        self.uses_reference = arrangement != "feedback" and oscillators is None
        """Whether it listens to a reference microphone."""
        if feedback_model is not None and not self.uses_reference:
            raise ValueError("feedback_model needs a reference microphone, and this arrangement has none")
        self._narrowband = filter is None and oscillators is not None and arrangement == "feedforward"
        taps = filter.taps if filter else DEFAULT_TAPS if taps is None else taps
        whole("taps", taps, high=MAX_TAPS, instead="Lower the sample rate")
        self.taps = 1 if self._narrowband else taps
        self._model = _checked_model(
            model, microphones, loudspeakers, 2 * taps // 3 + 1 if model_taps is None else model_taps
        )
        self.feedback_model = None if feedback_model is None else as_paths("feedback_model", feedback_model)
        self.limit = None if limit is None else positive("limit", limit)
        self._objective = checked_objective(
            fs, band, weighting, effort, remote, _PROBE_DB if isinstance(probe, bool) else probe, self._model
        )
        self.fs, self.frequencies = (
            self._objective.fs,
            None if frequencies is None else np.array(frequencies, float),
        )
        self._at_start = oscillators, int(np.random.default_rng(rng).integers(1 << 62))
        self.reset()

    @property
    @exclusive
    def model(self) -> Samples:
        """The secondary path as now learnt. Where the noise has no power, it stays as it was given."""
        return squeezed(self._engine.adaptation.model if self._engine else self._model).copy()

    @property
    def weights(self) -> Samples:
        """The filter from inputs to drives, in `lfilter` order: (taps,) or (taps, loudspeakers, inputs).

        The inputs are the references, or a cosine for each tone and then a sine, and then any rebuilt
        disturbances. It can be set, before a run or during one.
        """
        with self._lock:
            if self._engine is None:
                return np.zeros(self.taps) if self._preloaded is None else squeezed(self._preloaded).copy()
            return squeezed(self._engine.adaptation.weights.transpose(2, 0, 1)).copy()

    @weights.setter
    def weights(self, values: ArrayLike) -> None:
        weights = np.array(unsqueezed(floats("weights", values)) if np.ndim(values) in (1, 3) else [], ndmin=3)
        if weights.shape[:2] != (self.taps, self._model.shape[2]) or weights.dtype.kind == "c":
            expected = f"({self.taps},) or ({self.taps}, {self._model.shape[2]}, inputs)"
            raise ValueError(f"weights has shape {np.shape(values)}; expected real numbers, {expected}")
        finite("weights", weights)
        with self._lock:
            if self._engine:
                self._load(self._engine.adaptation, weights.astype(float))
            self._preloaded: Samples | None = weights.astype(float)

    @property
    @exclusive
    def events(self) -> tuple[Event, ...]:
        """How the secondary path differs from the model, and when the plant changed: the last thousand."""
        return self._engine.adaptation.events if self._engine else ()

    @property
    @exclusive
    def muted(self) -> str | None:
        """Why the default expects to remove nothing now, or None if it does."""
        return self._engine.adaptation.muted if self._engine else None

    def process(self, reference: ArrayLike | None, error: ArrayLike, *, adapt: bool = True) -> Samples:
        """One block of a real loop: the drive for these samples of the reference and the error microphones.

        The microphones hear `disturbance - secondary * drive`, so play minus the drive, and measure the model
        through the same buffers: its delay is then at least one block. `reference` is None where none is used.
        With `adapt=False` it plays the weights as they are.
        """
        with self._lock:
            block = self._block
            if block is None or self._oscillators or block.form != form_of(reference, error):
                block = self._block = self._block_for(reference, error)
            else:
                block.fill(reference, error)
            if (diverged_at := block.engine.run(block.buffers, bool(adapt))) is not None:
                raise DivergenceError(
                    f"the controller diverged at sample {diverged_at} of this block. Its step may be too large "
                    "or its model wrong; call reset(), or leave out filter= to have the model corrected"
                )
            drive: Samples = block.drive.astype(block.dtype)
            return drive

    @exclusive
    def tune(self, frequencies: ArrayLike) -> None:
        """Give a narrowband controller new frequencies from the next sample on, as from a tachometer."""
        if self._oscillators is None:
            raise ValueError("only a controller that was made with frequencies= can be tuned")
        self._oscillators.tune(frequencies)

    @exclusive
    def reset(self) -> None:
        """Go back to zero weights, the first model and silence."""
        self._oscillators = copy.deepcopy(self._at_start[0])
        self._engine: Engine | None = None
        self._block = self._preloaded = None
        self.in_the_air: tuple[Samples, Samples] | None = None
        """The last of the noise and of the drive, which `simulate` carries from one call to the next."""

    @exclusive
    def prepare(
        self, sensed: Samples, sound: Samples, buffers: StatePointer[Signals] | None = None
    ) -> tuple[Engine, StatePointer[Signals]]:
        """What `process` and `simulate` run. The first call fixes the number of references."""
        if not self.uses_reference:
            sensed = (
                self._oscillators.take(len(sound), self._narrowband) if self._oscillators else sensed[:, :0]
            )
        if self._engine is None:
            self._engine = Engine(self._adaptation(sensed.shape[1]), sensed.shape[1])
        if sensed.shape[1] != self._engine.references:
            raise ValueError(
                f"there are {sensed.shape[1]} references, after {self._engine.references}. Call reset()"
            )
        if buffers is None or len(buffers.state.drive) != len(sound):
            buffers = self._engine.buffers(len(sound))
        buffers.state.reference[...], buffers.state.disturbance[...] = sensed, sound
        return self._engine, buffers

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_block": None}

    def _adaptation(self, references: int) -> Adaptation:
        model, echo, rebuilds = self._model, self.feedback_model, self.arrangement != "feedforward"
        adaptation: Adaptation
        if self.filter is None:
            tones = self._oscillators.frequencies if self._oscillators and self._narrowband else None
            path = signal_path(
                references * (tones is None), rebuilds or tones is not None, model, echo, self.limit
            )
            adaptation = Default(path, model, self.taps, self._objective, self._at_start[1], tones)
        else:
            path = signal_path(references, rebuilds, model, echo, self.limit)
            wiring = self.structure == "modified", self._objective.effort, not rebuilds and echo is None
            adaptation = GivenFilter(*filtered_x(path, model, self.filter, *wiring), model)
        if self._preloaded is not None:
            self._load(adaptation, self._preloaded)
        return adaptation

    def _load(self, adaptation: Adaptation, weights: Samples) -> None:
        if weights.shape[2] != (inputs := adaptation.weights.shape[1]):
            raise ValueError(f"weights is for {weights.shape[2]} inputs, and this controller has {inputs}")
        adaptation.weights = np.ascontiguousarray(weights.transpose(1, 2, 0))

    def _block_for(self, reference: ArrayLike | None, error: ArrayLike) -> Block:
        given, microphones = floats("error", error), self._model.shape[1]
        heard = real_signal("error", given, len(given) if given.ndim else None)
        if heard.shape[1] != microphones:
            raise ValueError(f"error has shape {given.shape}; expected (samples, {microphones}) for this model")
        if self.uses_reference and reference is None:
            raise ValueError('reference is None. Without one, use arrangement="feedback" or frequencies=')
        sensed = heard if reference is None else real_signal("reference", reference, len(heard))
        engine, buffers = self.prepare(sensed, heard, self._block.buffers if self._block else None)
        shape = np.shape(reference) if self.uses_reference else None  # type: ignore[arg-type]
        return Block(engine, buffers, form_of(reference, error), shape, given)


def _checked_model(
    model: ArrayLike | None, microphones: int | None, loudspeakers: int | None, taps: int
) -> Samples:
    """No model is one of zeros."""
    given = {"microphones": microphones, "loudspeakers": loudspeakers}
    counts = [whole(name, 1 if count is None else count, high=MAX_TRANSDUCERS) for name, count in given.items()]
    if model is None:
        return np.zeros((whole("model_taps", taps, high=MAX_PATH_TAPS), *counts))
    paths = as_paths("model", model)
    if not paths.any():
        raise ValueError(
            "model is all zeros. Give the response from the loudspeaker to the microphone, or None"
        )
    for (name, count), size in zip(given.items(), paths.shape[1:], strict=True):
        if count not in (None, size):
            raise ValueError(f"{name} is {count}, but the model has {size}. Give only the model")
    return paths
