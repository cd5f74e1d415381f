"""antiphase cancel"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from antiphase.cli.common import Force, Json, Rate, Report, Seed, check_outputs, note, print_json, progress, say

if TYPE_CHECKING:
    from antiphase.cancellation.outcome import ChannelOutcome
    from antiphase.files.source import Source

_JSON_FIELDS = (
    "method",
    "reduction_db",
    "coherence_limit_db",
    "delay",
    "drift_ppm",
    "taps",
    "hum_hz",
    "harmonics",
)


def cancel(
    recording: Annotated[Path, Parameter(name="PRIMARY")],
    /,
    *others: Annotated[Path, Parameter(name="REFERENCE")],
    out: Annotated[Path, Parameter(name=["--out", "-o"])],
    primary: str | None = None,
    reference: str | None = None,
    hum: float | Literal["auto"] | None = None,
    hum_tolerance: float = 0.01,
    tones: Literal["remove", "keep"] | None = None,
    delay: float = 0,
    gaps: Literal["refuse", "keep"] = "refuse",
    fs: Rate = None,
    report: Report = None,
    json: Json = False,
    force: Force = False,
    seed: Seed = 0,
) -> None:
    """Remove from a recording the noise that a reference picks up.

    It finds the delay, the drift and the filter by itself. A file's name may end in a choice of channels or
    variables, as in take.wav:2-4 or data.mat:x.

    Parameters
    ----------
    recording
        The noisy signal. Given alone, its first channel is the primary and the others are references.
    others
        Recordings of the noise. Given these, every channel of the first file is a primary.
    out
        The cleaned signal. The extension sets the format: .wav, .flac, .csv, .npy, .mat and others. A table
        or an EDF file that is written as one keeps its times and its other channels.
    primary
        The channels of the first file to clean: names, numbers from 1 or ranges, such as 1,3-4.
    reference
        The channels that hear the noise, counted over the reference files if there are any.
    hum
        Remove mains hum: 50, 60 or auto. A file given alone then has no references by default.
    hum_tolerance
        How far the mains may be from that, as a fraction. A generator may need 0.03.
    tones
        With no reference: separate tones from broadband sound, and remove or keep them.
    delay
        Seconds by which the noise comes later in the primary, if no correlation shows it.
    gaps
        With keep, work around missing samples and leave them missing.
    seed
        Has no effect, as nothing here is random.
    """
    from antiphase.cancellation.outcome import labelled_notes, length_notes
    from antiphase.files.reading import open_signals
    from antiphase.files.writing import check_format, open_replacement

    check_outputs({"--out": out, "--report": report}, inputs=[recording, *others], force=force)
    check_format(out)
    source = open_signals([recording, *others], fs, length="first", gaps=gaps)
    chosen = _channels(source, primary, reference, alone=hum is not None or tones is not None)
    noisy, heard = (_among(source, indices) for indices in chosen)
    assumed = list(source.notes)
    if others:  # at their own length: a reference that starts earlier also holds the noise of the primary's end
        whole = open_signals(others, fs, length="first", gaps=gaps).at_rate(source.fs)
        heard = replace(_among(whole, [index - source.widths[0] for index in chosen[1]]), names=heard.names)
        assumed = [each for each in assumed if each.code != "lengths-differ" or each in whole.notes]
        assumed += length_notes(noisy.length, heard.length)
    if tones and (heard.channels or hum is not None):
        raise ValueError("--tones works on a signal alone. Leave out the references and --hum")
    check_format(out, source.fs, noisy.channels, noisy.length)
    note(*assumed)

    from antiphase.cancellation.enhancer import Enhancer
    from antiphase.cancellation.job import Job
    from antiphase.cancellation.sections import Signal
    from antiphase.reports.cancel import Excerpt, cancellation_report

    signal, references = (Signal(each.read, each.length, each.channels) for each in (noisy, heard))
    job: Job | Enhancer
    if tones:
        job = Enhancer(signal, source.fs, keep=tones == "keep")
    else:
        job = Job(signal, references, source.fs, hum=hum, hum_tolerance=hum_tolerance, delay=delay * source.fs)
    excerpt = Excerpt()
    with open_replacement(out, noisy) as writer, progress("Cancelling", total=noisy.length) as advance:
        for before, after in job.blocks(advance):
            writer.write(after)
            if report:
                excerpt.add(before, after)
    notes = labelled_notes(job.outcomes, noisy.names)
    if report:
        title, told = f"Cancellation of {recording.name}", [*assumed, *notes]
        names = noisy.names, heard.names
        cancellation_report(title, job.outcomes, excerpt, source.fs, *names, told, source.audio).save(report)
    note(*notes, *writer.notes)
    if json:
        _print_json(job.outcomes, noisy, heard, out, [*assumed, *notes, *writer.notes])
    else:
        _print_text(job.outcomes, noisy, out)


def _channels(
    source: "Source", primary: str | None, reference: str | None, alone: bool
) -> tuple[list[int], list[int]]:
    """The primaries and the references. `alone` says that the job needs no reference."""
    own = source.widths[0]
    first, rest = list(range(own)), list(range(own, source.channels))
    heard = rest
    if reference is not None:
        heard = [(rest or first)[index] for index in _among(source, rest or first).indices(reference)]
    free = [index for index in first if index not in heard]
    noisy = free if rest or alone else free[:1]
    if primary is not None:
        noisy = _among(source, first).indices(primary)
    if reference is None and not rest and not alone:
        heard = [index for index in first if index not in noisy]
    if not noisy or set(noisy) & set(heard):
        raise ValueError(
            "a channel cannot be both the primary and a reference. Choose with --primary and --reference"
        )
    if not heard and not alone:
        raise ValueError(
            f"{source.label} has no channel left for a reference. Add a file, or use --hum 50 or --tones"
        )
    return noisy, heard


def _among(source: "Source", indices: list[int]) -> "Source":
    return source.select([index + 1 for index in indices])


def _print_json(
    outcomes: tuple["ChannelOutcome", ...], noisy: "Source", heard: "Source", out: Path, notes: list[str]
) -> None:
    """The first primary's figures stand at the top too, as there is usually no other."""
    figures = [{name: getattr(outcome, name) for name in _JSON_FIELDS} for outcome in outcomes]
    channels = [{"name": name, **each} for name, each in zip(noisy.names, figures, strict=True)]
    job = {"out": out, "fs": noisy.fs, "samples": noisy.length, "references": heard.names}
    print_json({**job, **figures[0], "channels": channels, "notes": notes})


def _print_text(outcomes: tuple["ChannelOutcome", ...], noisy: "Source", out: Path) -> None:
    from antiphase.reports.cancel import summary

    for name, outcome in zip(noisy.names, outcomes, strict=True):
        facts = {"Primary": name, "Method": outcome.method, **summary(outcome, noisy.fs)}
        width = max(map(len, facts))
        say(*(f"{label:{width}}  {value}" for label, value in facts.items()), "")
    say(f"Wrote {out}")
