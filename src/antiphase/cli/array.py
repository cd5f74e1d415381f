"""antiphase array"""

import re
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from antiphase.cli.common import (
    OUTPUT,
    Force,
    Json,
    Rate,
    Report,
    Seed,
    check_outputs,
    note,
    print_facts,
    print_json,
    print_table,
    progress,
    say,
    with_flags,
)
from antiphase.notes import Note

if TYPE_CHECKING:
    from antiphase.arrays.geometry import Array
    from antiphase.arrays.scenes import Scene
    from antiphase.arrays.survey import Survey
    from antiphase.checks import Samples
    from antiphase.files.source import Source

# The pulse is too weak to see at one sensor, and easy to detect in the beam.
_SCENE: dict[str, Any] = {"snr_db": -18.0, "duration": 3.0, "arrival": 1.2}
_PULSE = re.compile(r"(cw|lfm):(.*)", re.IGNORECASE)
_WHERE = "say where the sensors are, with either --spacing METRES or --positions FILE"
_STATED = Note("stated-positions", "The positions are the files' own. Bearings are from north.")
_WATER = Note("speed-assumed", "The speed of sound is taken as 1500 m/s, for water. In air, add --speed 343.")


def array(
    *files: Annotated[Path, Parameter(name="FILES")],
    spacing: float | None = None,
    positions: Path | None = None,
    speed: float | None = None,
    bearing: float | None = None,
    elevation: float | None = None,
    follow: Annotated[bool, Parameter(show_default=False)] = False,
    band: tuple[float, float] | None = None,
    gains: Annotated[list[float] | None, Parameter(consume_multiple=True, negative=())] = None,
    method: Literal["guarded", "superdirective", "differencing", "mvdr", "sum"] = "guarded",
    scan: Literal["sum", "phat", "capon", "music"] | None = None,
    interval: float | None = None,
    differences: Literal["others", "neighbour"] = "others",
    template: str | None = None,
    bursts: Annotated[bool, Parameter(show_default=False)] = False,
    false_alarm: float = 0.05,
    per: float | None = None,
    doppler: float = 0,
    scene: Literal["ship", "endfire", "overload", "pickup", "shrimp", "diffuse"] | None = None,
    out: Annotated[Path | None, Parameter(name=OUTPUT)] = None,
    detections: Path | None = None,
    fs: Rate = None,
    report: Report = None,
    json: Json = False,
    force: Force = False,
    seed: Seed = 0,
) -> None:
    """Steer an array of sensors, find bearings and detect pulses.

    It needs no reference sensor: the differences between the channels are the reference.

    Parameters
    ----------
    files
        One multichannel file, or a file for each sensor. With none, a built-in scene is run.
    spacing
        Metres between the sensors of a straight line.
    positions
        A table with a row for each sensor, and columns x, y and z in metres. SAC files state their own.
    speed
        The speed of sound in m/s: 343 in air. The default is 1500, for water, unless the scan can find it.
    bearing
        Degrees from broadside (the y axis) toward the last sensor (the x axis). The default is that of the
        strongest detection, or else of the strongest source.
    elevation
        Degrees toward the z axis. It is found along with the bearing, and is otherwise 0.
    follow
        Follow a moving source: the strongest, or the one that starts nearest --bearing.
    band
        The target's lowest and highest frequency in Hz, as in --band 3500 4500. The default is the template's.
    gains
        Each sensor's sensitivity, as in --gains 1 0.9 1.1. Its channel is divided by it.
    scan
        How the scan is made. The default shows delay-and-sum and lists the peaks of MUSIC.
    interval
        Seconds in each line of the bearing-time record.
    method
        How the beam is formed. Differencing is the multi-kernel method of Gao, Huang and Han.
    differences
        For differencing: each channel less the mean of the others, or less its neighbour.
    template
        The pulse to detect: a file, cw:HZ:SECONDS or lfm:FROM:TO:SECONDS.
    bursts
        Detect bursts of any shape by their energy.
    false_alarm
        The chance that noise alone gives any detection in the whole recording.
    per
        Apply --false-alarm to each stretch of this many seconds instead.
    doppler
        The largest share by which the pulse's frequencies may have shifted, such as 0.01.
    scene
        The built-in scene to run when there is no file. The default is ship.
    out
        Write the beam here. The extension sets the format: .wav, .flac, .csv, .npy, .mat and others.
    detections
        Write the detections here, as CSV.
    """
    from antiphase.files.cells import write_rows
    from antiphase.files.writing import check_format, open_writer

    outputs = {"--output": out, "--detections": detections, "--report": report}
    check_outputs(outputs, inputs=[*files, positions, template], force=force)
    if out:
        check_format(out)
    if files and scene:
        raise ValueError("--scene stands in for a recording. Leave out either it or the files")
    if template and bursts:
        raise ValueError("--bursts looks for sound of no known shape. Leave out either it or --template")
    if files and not template and (doppler or (not bursts and (detections or per))):
        raise ValueError("--detections, --doppler and --per need a pulse to look for. Give it with --template")

    from antiphase.arrays.beamforming import checked_gains
    from antiphase.arrays.survey import Aim, Target, survey
    from antiphase.reports.array import array_report
    from antiphase.reports.array_tables import DETECTION_FIELDS, detection_rows, json_fields
    from antiphase.signals.segments import Chunks

    pulse = None
    if files:
        source, sensors = _recording(files, fs, spacing, positions, speed)
    elif (spacing, positions, speed, fs) != (None,) * 4:
        raise ValueError("--spacing, --positions, --speed and --fs describe a recording. Name its files too")
    else:
        source, sea = _simulated(scene or "ship", seed)
        sensors, band, pulse, speed = sea.array, band or sea.band, sea.template, sea.array.speed
    source = source.divided(checked_gains(gains, source.channels)) if gains else source
    pulse = _template(template, source.fs) if template else None if bursts else pulse
    target = Target(pulse, false_alarm, per, doppler) if bursts or pulse is not None else None
    # With a bearing or a pulse the scan's source may be another, so water stays the default for --positions.
    stays = speed is not None or (positions and (bearing is not None or target))
    given = {"bearing": bearing, "elevation": elevation, "speed": stays or None}
    unknown = [name for name, value in given.items() if value is None]
    aim = Aim(source.fs, sensors, bearing or 0, elevation or 0, band, method, differences)
    passes = 4 if bursts or (target and bearing is None) else 3
    note(*source.notes)

    with (
        open_writer(out, source.fs, 1, ["beam"], source.length) if out else nullcontext() as writer,
        progress("Listening", total=passes * source.length) as advance,
    ):

        def blocks() -> Iterator["Samples"]:
            for block in source.blocks():
                yield block
                advance(len(block))

        def read() -> Chunks:
            return Chunks((source.length, source.channels), blocks())

        options: dict[str, Any] = {"follow": follow, "method": scan, "interval": interval}
        found = survey(read, aim, target, unknown, writer.write if writer else len, source.names, **options)
    assumed = [_WATER] if speed is None and found.aim.array is sensors else []
    found = replace(found, notes=(*assumed, *(Note(each.code, with_flags(each)) for each in found.notes)))
    if detections:
        write_rows(detections, DETECTION_FIELDS, detection_rows(found))
    if report:
        array_report(source, found).save(report)
    notes = [*found.notes, *(writer.notes if writer else ())]
    note(*notes)
    if json:
        asked = {"false_alarm": false_alarm, "per": per} if target else {}
        print_json({**json_fields(source, found), **asked, "out": out, "notes": [*source.notes, *notes]})
    else:
        _print_text(found)
        say(*(f"Wrote {path}" for path in outputs.values() if path))


def _recording(
    files: Sequence[Path], fs: float | None, spacing: float | None, positions: Path | None, speed: float | None
) -> tuple["Source", "Array"]:
    from antiphase.arrays.geometry import SPEED_IN_WATER, Array, check_channels, check_several
    from antiphase.files.positions import read_positions
    from antiphase.files.reading import open_signals

    if spacing is not None and positions:
        raise ValueError(_WHERE)
    source = open_signals(files, fs)
    check_several(source.channels)
    speed = SPEED_IN_WATER if speed is None else speed
    if spacing is not None:
        return source, Array.line(source.channels, spacing, speed)
    places = read_positions(str(positions)) if positions else source.positions
    if places is None:
        raise ValueError(_WHERE)
    if not positions:
        source = source.noting(_STATED)
    sensors = Array(places, speed)
    check_channels(sensors, source.channels)
    return source, sensors


def _simulated(name: str, seed: int) -> tuple["Source", "Scene"]:
    from antiphase.arrays.scenes import scene
    from antiphase.files.source import in_memory

    sea = scene(name, rng=seed, **_SCENE)
    told = f"The built-in {name} scene has a sweep at {sea.snr_db:g} dB from bearing 0 at {sea.arrival:g} s."
    return in_memory(f"the {name} scene", sea.recording, rate=sea.fs).noting(Note("built-in-scene", told)), sea


def _template(text: str, fs: float) -> "Samples":
    from antiphase.files.reading import open_signal
    from antiphase.signals.waveforms import cw, lfm

    described = _PULSE.fullmatch(text)
    if not described:
        source = open_signal(text).at_rate(fs)
        note(*source.notes)
        return source.read()
    try:
        numbers = [float(number) for number in described[2].split(":")]
    except ValueError:
        numbers = []
    match described[1].lower(), numbers:
        case "cw", [frequency, duration]:
            return cw(frequency, duration, fs)
        case "lfm", [start, stop, duration]:
            return lfm(start, stop, duration, fs)
    raise ValueError(f"--template {text}: expected a file, or a pulse such as cw:4000:0.1 or lfm:3500:4500:0.1")


def _print_text(found: "Survey") -> None:
    from antiphase.reports.array_tables import detection_table, source_table, summary

    print_facts(summary(found))
    for header, rows in (source_table(found), detection_table(found)):
        if rows:
            say("")
            print_table(header, rows)
