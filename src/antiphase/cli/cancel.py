"""antiphase cancel"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from antiphase.cli import common
from antiphase.cli.common import Force, Json, Rate, Report, Seed

if TYPE_CHECKING:
    from antiphase.files.source import Source

_FIGURES = "method reduction_db coherence_limit_db delay drift_ppm taps hum_hz harmonics"


def cancel(
    recording: Annotated[Path, Parameter(name="PRIMARY")],
    /,
    *others: Annotated[Path, Parameter(name="REFERENCE")],
    out: Annotated[Path, Parameter(name=common.OUTPUT)],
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

    Args:
        recording: The noisy signal. Given alone, its first channel is the primary and the others are
            references.
        others: Recordings of the noise. Given these, every channel of the first file is a primary.
        out: The cleaned signal. The extension sets the format: .wav, .flac, .csv, .npy, .mat and others. A
            table or an EDF file that is written as one keeps its times and its other channels.
        primary: The channels of the first file to clean: names, numbers from 1 or ranges, such as 1,3-4.
        reference: The channels that hear the noise, counted over the reference files if there are any.
        hum: Remove mains hum: 50, 60 or auto. A file given alone then has no references by default.
        hum_tolerance: How far the mains may be from that, as a fraction. A generator may need 0.03.
        tones: With no reference: separate tones from broadband sound, and remove or keep them.
        delay: Seconds by which the noise comes later in the primary, if no correlation shows it.
        gaps: With keep, work around missing samples and leave them missing.
        seed: Has no effect, as nothing here is random.
    """
    from antiphase.cancellation.outcome import labelled_notes, length_notes
    from antiphase.files.reading import open_together
    from antiphase.files.source import side_by_side
    from antiphase.files.writing import check_format, open_replacement

    common.check_outputs({"--output": out, "--report": report}, inputs=[recording, *others], force=force)
    check_format(out)
    first, *rest = open_together([recording, *others], fs, gaps)
    # The references keep their own length: one that starts earlier also holds the noise of the primary's end.
    second = side_by_side(rest, max) if rest else None
    noisy, heard = _channels(first, second, primary, reference, alone=hum is not None or tones is not None)
    if tones and (heard.channels or hum is not None):
        raise ValueError("--tones works on a signal alone. Leave out the references and --hum")
    check_format(out, fs := noisy.fs, noisy.channels, noisy.length)
    notes = common.Notes()
    notes.add(*noisy.notes, *heard.notes, *length_notes(noisy.length, heard.length))

    from antiphase.cancellation.enhancer import Enhancer
    from antiphase.cancellation.job import Job
    from antiphase.cancellation.sections import Signal
    from antiphase.reports.cancel import Excerpt, cancellation_report, summary

    signal, references = (Signal(each.read, each.length, each.channels) for each in (noisy, heard))
    job: Job | Enhancer
    if tones:
        job = Enhancer(signal, fs, keep=tones == "keep")
    else:
        job = Job(signal, references, fs, hum=hum, hum_tolerance=hum_tolerance, delay=delay * fs)
    excerpt = Excerpt()
    with open_replacement(out, noisy) as writer, common.progress("Cancelling", noisy.length) as advance:
        for before, after in job.blocks(advance):
            writer.write(after)
            if report:
                excerpt.add(before, after)
    outcomes = list(zip(noisy.names, job.outcomes, strict=True))
    notes.add(*labelled_notes(job.outcomes, noisy.names), *writer.notes)
    if report:
        cancellation_report(recording.name, outcomes, excerpt, noisy, heard.names, notes).save(report)
    if json:  # the first primary's figures stand at the top too, as there is usually no other
        channels = [{"name": name, **common.pick(outcome, _FIGURES)} for name, outcome in outcomes]
        top = {"out": out, "fs": fs, "samples": noisy.length, "references": heard.names}
        top |= common.pick(job.outcomes[0], _FIGURES)
        common.print_json({**top, "channels": channels, "notes": notes})
        return
    for name, outcome in outcomes:
        common.print_facts({"Primary": name, "Method": outcome.method, **summary(outcome, fs)})
        common.say("")
    common.say(f"Wrote {out}")


def _channels(
    first: "Source", second: "Source | None", primary: str | None, reference: str | None, alone: bool
) -> tuple["Source", "Source"]:
    """The primaries, from the first file, and the references. `alone` says that the job needs no reference."""
    if second:
        return first.select(primary) if primary else first, second.select(reference) if reference else second
    heard = first.indices(reference) if reference else []
    free = [index for index in range(first.channels) if index not in heard]
    noisy = first.indices(primary) if primary else free if alone else free[:1]
    if not reference and not alone:
        heard = [index for index in free if index not in noisy]
    if not noisy or set(noisy) & set(heard):
        raise ValueError("no channel can be both a primary and a reference. Check --primary and --reference")
    if not heard and not alone:
        raise ValueError(f"{first.label} has no channel left for a reference. Add a file, --hum 50 or --tones")
    return first.take(noisy), first.take(heard)
