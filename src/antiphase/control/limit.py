"""The limit: what the best fixed filter achieves with hindsight, and what holds it back."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from antiphase.checks import Samples, Seed, real_signal, whole, within
from antiphase.control.advice import (
    SOUND_SPEED,
    WORTH_DB,
    Advice,
    Cause,
    Curve,
    Search,
    incoherent_share,
    least_that_serves,
)
from antiphase.control.controller import DEFAULT_TAPS, MAX_TAPS
from antiphase.control.fixed import Arrangement
from antiphase.control.plant import Plant, squeezed, squeezed_signal, unsqueezed
from antiphase.control.simulation import at_microphones, sensor_signal
from antiphase.control.unheard import with_unheard
from antiphase.control.wiener import PERFECT_DB, Hindsight, filter_inputs, peak_gains
from antiphase.metrics.anr import anr, final_db
from antiphase.metrics.decibels import change_db, decibels
from antiphase.signals.convolution import through

_FEWEST_A_WEIGHT = 3  # samples, over all the microphones
_BEFORE_ONSET = 1e-4  # of a path's energy; the taps that hold less are its pure delay


@dataclass(frozen=True, eq=False)
class Limit:
    """The best fixed causal filter for one plant and noise."""

    weights: Samples = field(repr=False)
    residual: Samples = field(repr=False)
    anr: Samples = field(repr=False)
    final_db: float
    """The mean ANR over the last fifth of the run."""
    energy_db: float
    """The residual's energy over the disturbance's, in the whole run. The filter minimises this."""
    gain_db: float
    """The filter's greatest gain."""
    coherence: float | None
    """The share of the disturbance that the references explain; None if the arrangement has none."""
    advice: tuple[Advice, ...] = field(repr=False)
    """What would help, the greatest help first. It is never empty."""
    against_taps: Curve = field(repr=False)
    against_latency: Curve = field(repr=False)
    """Latency that is added. Negative means less latency, or a reference that comes sooner."""

    @property
    def cause(self) -> Cause:
        return self.advice[0].cause

    @property
    def explanation(self) -> str:
        return f"{self.cause}: {self.advice[0].text}"


def limit(
    plant: Plant,
    noise: ArrayLike,
    taps: int = DEFAULT_TAPS,
    disturbance: ArrayLike | None = None,
    sensor_noise: ArrayLike | None = None,
    *,
    arrangement: Arrangement = "feedforward",
    frequencies: ArrayLike | None = None,
    max_gain_db: float | None = None,
    rng: Seed = None,
) -> Limit:
    """The fixed filter that leaves the least energy at the microphones, as they report it, over the whole run.

    Its gain is at most `max_gain_db`: by default, 30 dB above the plain gain that makes the loudspeakers as
    loud as the noise. It ignores the loudspeaker's limit and acoustic feedback. An adaptive filter can pass it
    a little when the noise changes, or by ANR, which measures magnitudes rather than energy. The other
    arguments are those of `simulate` and `Controller`.

    Advice comes from solving again on the whole run with one thing changed: the taps, the latency or the sensor
    noise. What the references do not explain is weighed beside those.

    >>> import antiphase as ap
    >>> best = ap.limit(ap.Plant(primary=[0, 1], secondary=[0, 0, 0, 1]), ap.alpha_stable(5000, 2, rng=0), 16)
    >>> best.cause, best.advice[0].lead
    ('causality', 2)
    """
    taps = whole("taps", taps, high=MAX_TAPS)
    max_gain_db = None if max_gain_db is None else within("max_gain_db", max_gain_db, -200, 200)
    source, secondary = real_signal("noise", noise).astype(float), unsqueezed(plant.secondary)
    whole("the length of noise", len(source))
    sound = clean = at_microphones(plant, source, disturbance)
    if disturbance is None:
        sound = with_unheard(plant, clean, rng)
    heard = sound + sensor_signal(sensor_noise, sound.shape, rng)
    inputs = filter_inputs(source, heard, arrangement, frequencies, plant.fs)
    broadband = arrangement == "feedforward" and frequencies is None
    with threadpool_limits(1):  # the same bits in every process
        search = Search(secondary, inputs, sound, heard, taps, max_gain_db)
        present, weights = search.present.level_db, search.present.weights
        # With feedback only the loop's own delay can be taken out, and a tone needs no lead and no more taps.
        narrowband = frequencies is not None and arrangement == "feedforward"
        most = search.longest if broadband else 0 if narrowband else _pure_delay(secondary)
        by_taps = {taps: present} if narrowband else search.against_taps()
        by_lead = {0: present} if narrowband else search.against_lead(most)
        tried = partial(_tried, search, broadband, plant.fs)
        advice = tried("too few taps", least_that_serves(by_taps, taps), 0)
        advice += tried("causality", taps, least_that_serves(by_lead, 0))
        if not np.array_equal(heard, sound):
            quiet = filter_inputs(source, sound, arrangement, frequencies, plant.fs)
            gain = present - Hindsight(secondary, quiet, sound, sound, taps, max_gain_db).fit(taps).level_db
            advice.append(Advice("sensor noise", gain, taps, 0, f"taking it away {_gains(gain, present)}"))
        incoherent = 0.0
        if broadband and (disturbance is not None or sound is not clean) and sound.any():
            least = 10 ** (min(*by_taps.values(), *by_lead.values()) / 10)
            share, settled = incoherent_share(source, sound, search.longest)
            incoherent = min(share, least)
            advice += [_incoherent(incoherent, taps)] * (settled and decibels(share / least) < WORTH_DB)

        def worth(one: Advice) -> float:
            explained = 1 - incoherent / 10 ** (present / 10)
            return -decibels(explained) if one.gain_db is None else one.gain_db

        advice = sorted((one for one in advice if worth(one) > WORTH_DB), key=worth, reverse=True)
        if (needed := _FEWEST_A_WEIGHT * weights.size // sound.shape[1]) > len(sound):
            text = f"so many taps fit so few samples by chance. Give at least {needed:,} samples, or fewer taps"
            advice = [Advice("too short a recording", None, taps, 0, text)]
        elif present <= PERFECT_DB or not sound.any():
            advice = [Advice("nothing", None, taps, 0, "the noise can be cancelled entirely")]
        elif not advice and most:
            advice = tried("causality", *search.both(most))
    residual = sound - through(secondary, through(weights, inputs))
    curve = anr(residual, sound)
    # A reference that comes sooner than it need can be delayed again.
    leads = sorted(by_lead)
    by_latency = {-lead: min(by_lead[less] for less in leads if min(lead, 0) <= less <= lead) for lead in leads}
    return Limit(
        weights=squeezed(weights),
        residual=squeezed_signal(residual),
        anr=curve,
        final_db=final_db(curve),
        energy_db=change_db(residual, sound),
        gain_db=2 * decibels(float(peak_gains(weights).max())),
        coherence=1 - incoherent if broadband else None,
        advice=tuple(advice or [_no_remedy(search, arrangement, narrowband)]),
        against_taps=Curve.of(by_taps, plant.fs),
        against_latency=Curve.of(by_latency, plant.fs),
    )


def _pure_delay(secondary: Samples) -> int:
    arrived = np.cumsum(np.sum(secondary**2, axis=(1, 2)))
    return int(np.searchsorted(arrived, _BEFORE_ONSET * arrived[-1]))


def _tried(search: Search, broadband: bool, fs: float, cause: Cause, taps: int, lead: int) -> list[Advice]:
    """The advice, with the gain that `limit` finds once it is followed; nothing if it changes nothing."""
    changes = []
    if lead:
        time = f"{lead:,} sample{'s' * (lead > 1)} ({1000 * lead / fs:.3g} ms)"
        upstream = f"a reference that came {time} sooner, as from {SOUND_SPEED * lead / fs:.3g} m upstream"
        changes.append(f"{upstream}, or as much less latency," if broadband else f"{time} less latency")
    if taps != search.taps:
        changes.append(f"{taps:,} taps ({1000 * taps / fs:.3g} ms)")
    if not changes:
        return []
    present = search.present.level_db
    gain = present - search.hindsight.fit(taps, lead).level_db
    return [Advice(cause, gain, taps, lead, f"{' with '.join(changes)} {_gains(gain, present)}")]


def _gains(gain: float, present: float) -> str:
    return "would remove all the rest" if present - gain <= PERFECT_DB else f"would allow {gain:.1f} dB more"


def _incoherent(share: float, taps: int) -> Advice:
    text = (
        f"{100 * share:.3g}% of the noise is not explained by the reference, so no filter passes "
        f"{decibels(share):.1f} dB over the whole run. Move the reference or add another"
    )
    return Advice("incoherent reference", None, taps, 0, text)


def _no_remedy(search: Search, arrangement: str, narrowband: bool) -> Advice:
    if not narrowband and search.wants_longer():
        text = f"the reduction still grows at {search.taps:,} taps. A longer recording would show how far"
        return Advice("too few taps", None, search.taps, 0, text)
    if narrowband or arrangement == "feedback":
        why = "is not in steady tones at these frequencies" if narrowband else "is not foretold by its past"
        return Advice("unpredictable noise", None, search.taps, 0, f"the rest {why}, so it needs a reference")
    text = (
        f"neither less latency nor up to {search.longest:,} taps helps; the loudspeakers cannot make the rest"
        f"{' within the bound on the gain' if search.present.rung else ''}"
    )
    return Advice("the paths", None, search.taps, 0, text)
