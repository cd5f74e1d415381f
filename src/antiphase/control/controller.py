"""The controller: any filter, wired to loudspeakers through a model of the secondary path."""

import copy
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from antiphase.checks import Samples, Seed, floats, one_of, positive, real_signal, whole, within
from antiphase.compiled.state_pointer import StatePointer
from antiphase.control.assembly import Settings
from antiphase.control.block import Block, form_of
from antiphase.control.closed_loop import Signals
from antiphase.control.default import tone_filter
from antiphase.control.engine import Engine
from antiphase.control.events import Event
from antiphase.control.plant import as_paths, squeezed
from antiphase.control.probing import Prober
from antiphase.control.tones import Oscillators
from antiphase.filters.base import DivergenceError, Filter

DEFAULT_TAPS = 192
MAX_TAPS = 1 << 16
_PROBE_DB = 10.0  # below the noise, which it makes 0.4 dB louder


class Controller:
    """An active noise controller. With only a model and its taps it has nothing to tune, and mutes itself
    rather than make the noise louder.

    Args:
        model: The secondary path as far as it is known, with all its latency: (taps,) or
            (taps, microphones, loudspeakers).
        taps: The length of the default filter, 192 unless given.
        filter: Any filter instead of the default. Only its settings are used.
        structure: "modified" rebuilds the disturbance from the drive that was played and adapts on that,
            which takes the path's delay out of the loop. "classic" adapts on the microphone's signal.
        feedback_model: The path from the loudspeakers to the references, whose sound is then subtracted.
        arrangement: "feedforward" uses the reference. "feedback" has none, and predicts the rebuilt
            disturbance from its own past. "hybrid" uses both.
        frequencies: For narrowband control, the tones in Hz: (tones,), or (samples, tones) if they change.
            No reference is used. It needs `fs`.
        effort: The weight of the drive's power in the cost, beside the residual's.
        limit: The largest magnitude of the drive. The weights do not wind up against it.
        probe: Allows online identification, with probe noise this many dB below the noise (True is 10).
        supervised: Whether the supervisor sets the volume. It does unless `filter` is given.
        rng: For the probe.

    >>> import antiphase as ap
    >>> plant = ap.Plant.duct()
    >>> run = ap.simulate(plant, ap.Controller(plant.secondary), ap.alpha_stable(20_000, 1.4, rng=0))
    >>> bool(run.anr[-1] < -30)
    True
    """

    _block: Block | None

    def __init__(
        self,
        model: ArrayLike,
        taps: int | None = None,
        *,
        filter: Filter | None = None,
        structure: Literal["modified", "classic"] = "modified",
        feedback_model: ArrayLike | None = None,
        arrangement: Literal["feedforward", "feedback", "hybrid"] = "feedforward",
        frequencies: ArrayLike | None = None,
        fs: float | None = None,
        effort: float = 0.0,
        limit: float | None = None,
        probe: bool | float = False,
        supervised: bool | None = None,
        rng: Seed = 0,
    ) -> None:
        self._model = as_paths("model", model)
        if not self._model.any():
            raise ValueError("model is all zeros. Give the response from the loudspeaker to the microphone")
        if filter is not None and not isinstance(filter, Filter):
            raise ValueError(f"filter must be a filter such as ap.NLMS(192), not {filter!r}")
        if filter is not None and taps not in (None, filter.taps):
            raise ValueError(f"taps is {taps}, but the filter has {filter.taps}. Give only one of them")
        self.structure = one_of("structure", structure, ("modified", "classic"))
        self.arrangement = one_of("arrangement", arrangement, ("feedforward", "feedback", "hybrid"))
        self.supervised = (filter is None or probe is not False) if supervised is None else supervised
        oscillators = None if frequencies is None else Oscillators(frequencies, fs)
        if filter is None and oscillators and arrangement == "feedforward":
            filter = tone_filter(1 if taps is None else taps)
        self.taps = filter.taps if filter else DEFAULT_TAPS if taps is None else taps
        self.uses_reference = arrangement != "feedback" and oscillators is None
        """Whether it listens to a reference microphone."""
        if feedback_model is not None and not self.uses_reference:
            raise ValueError("feedback_model needs a reference microphone, and this arrangement has none")
        if arrangement == "feedback" and (oscillators or probe is not False):
            raise ValueError(
                'arrangement="feedback" has no reference, which frequencies and probe need. Use "hybrid"'
            )
        if probe is not False and not self.supervised:
            raise ValueError("probe needs the supervisor to call for it. Leave supervised at its default")
        prober = None if probe is False else Prober(_PROBE_DB if probe is True else within("probe", probe), rng)
        self._settings = Settings(
            taps=whole("taps", self.taps, high=MAX_TAPS, instead="Lower the sample rate"),
            filter=filter,
            modified=structure == "modified",
            self_fed=arrangement != "feedforward",
            feedback_model=None if feedback_model is None else as_paths("feedback_model", feedback_model),
            effort=within("effort", effort, 0),
            limit=None if limit is None else positive("limit", limit),
            supervised=self.supervised,
        )
        self._at_start = copy.deepcopy((oscillators, prober))
        self.reset()

    @property
    def model(self) -> Samples:
        """The secondary path that it works with, which online identification may have replaced."""
        return squeezed(self._engine.model if self._engine else self._model).copy()

    @property
    def weights(self) -> Samples:
        """The filter from inputs to drives, in `lfilter` order: (taps,) or (taps, loudspeakers, inputs)."""
        if self._engine is None:
            return np.zeros(self.taps)
        brain = self._engine.brain.state
        raw = brain.circuit.regressors.raw
        weights = np.array(brain.learner.rule.weights[: raw.taps * raw.channels])
        return squeezed(weights.reshape(raw.taps, self._model.shape[2], -1))

    @property
    def events(self) -> tuple[Event, ...]:
        """When the supervisor muted or resumed, and why: the last thousand times."""
        return tuple(self._engine.events) if self._engine else ()

    @property
    def muted(self) -> str | None:
        """Why the loudspeakers are silent now, or None if they are not."""
        return self._engine.why_muted() if self._engine else None

    def process(self, reference: ArrayLike | None, error: ArrayLike) -> Samples:
        """One block of a real loop: the drive for these samples of the reference and the error microphones.

        The microphones hear `disturbance - secondary * drive`, so play minus the drive, and measure the model
        through the same buffers: its delay is then at least one block. `reference` is None where none is used.
        """
        block = self._block
        if block is None or self._oscillators or block.form != form_of(reference, error):
            block = self._block = self._block_for(reference, error)
        else:
            block.fill(reference, error)
        if (diverged_at := block.engine.run(block.buffers)) is not None:
            raise DivergenceError(
                f"the controller diverged at sample {diverged_at} of this block. Its step may be too large or "
                "its model wrong; call reset(), and consider supervised=True"
            )
        drive: Samples = block.drive.astype(block.dtype)
        return drive

    def tune(self, frequencies: ArrayLike) -> None:
        """Give a narrowband controller new frequencies from the next sample on, as from a tachometer."""
        if self._oscillators is None:
            raise ValueError("only a controller that was made with frequencies= can be tuned")
        self._oscillators.tune(frequencies)

    def reset(self) -> None:
        """Go back to zero weights, the first model and silence."""
        self._oscillators, self._prober = copy.deepcopy(self._at_start)
        self._engine: Engine | None = None
        self._block = None
        self.in_the_air: tuple[Samples, Samples] | None = None
        """The last of the noise and of the drive, which `simulate` carries from one call to the next."""

    def copy(self) -> Self:
        """An independent controller in the same state."""
        return copy.deepcopy(self)

    def prepare(
        self, sensed: Samples, sound: Samples, buffers: StatePointer[Signals] | None = None
    ) -> tuple[Engine, StatePointer[Signals]]:
        """What `process` and `simulate` run. The first call fixes the number of references."""
        if not self.uses_reference:
            sensed = self._oscillators.take(len(sound)) if self._oscillators else sensed[:, :0]
        if self._engine is None:
            self._engine = Engine(self._settings, self._model, sensed.shape[1], self._prober)
        if sensed.shape[1] != self._engine.references:
            raise ValueError(
                f"there are {sensed.shape[1]} references, after {self._engine.references}. Call reset()"
            )
        if buffers is None or len(buffers.state.drive) != len(sound):
            buffers = self._engine.buffers(len(sound))
        buffers.state.reference[...], buffers.state.disturbance[...] = sensed, sound
        return self._engine, buffers

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_block": None}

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
