"""antiphase array"""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from antiphase.cli.common import (
    Force,
    Json,
    Rate,
    Report,
    Seed,
    check_outputs,
    note,
    print_json,
    print_table,
    progress,
    say,
)

if TYPE_CHECKING:
    from antiphase.arrays.geometry import Array
    from antiphase.arrays.scenes import Scene
    from antiphase.arrays.survey import Survey
    from antiphase.checks import Samples
    from antiphase.files.source import Source

# The pulse is too weak to see at one sensor, and easy to detect in the beam.
_SCENE: dict[str, Any] = {"snr_db": -18.0, "duration": 3.0, "arrival": 1.2}
_PULSE = re.compile(r"(cw|lfm):(.*)", re.IGNORECASE)
_DETECTION_FIELDS = ("time", "score", "snr_db", "doppler")


def array(
    *files: Annotated[Path, Parameter(name="FILES")],
    spacing: float | None = None,
    positions: Path | None = None,
    speed: float | None = None,
    bearing: float = 0,
    elevation: float = 0,
    band: tuple[float, float] | None = None,
    method: Literal["guarded", "differencing", "mvdr", "sum"] = "guarded",
    differences: Literal["others", "neighbour"] = "others",
    template: str | None = None,
    false_alarm: float = 0.05,
    per: float | None = None,
    doppler: float = 0,
    scene: Literal["ship", "endfire", "overload", "pickup", "shrimp", "diffuse"] | None = None,
    out: Annotated[Path | None, Parameter(name=["--out", "-o"])] = None,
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
        A table with a row for each sensor, and columns x, y and z in metres.
    speed
        The speed of sound in m/s: 343 in air. The default is 1500, for water.
    bearing
        Degrees from broadside (the y axis) toward the last sensor (the x axis).
    elevation
        Degrees toward the z axis.
    band
        The target's lowest and highest frequency in Hz, as in --band 3500 4500. The default is the template's.
    method
        How the beam is formed. Differencing is the multi-kernel method of Gao, Huang and Han.
    differences
        For differencing: each channel less the mean of the others, or less its neighbour.
    template
        The pulse to detect: a file, cw:HZ:SECONDS or lfm:FROM:TO:SECONDS.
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
    from antiphase.files.atomic import whole_file
    from antiphase.files.cells import write_rows
    from antiphase.files.writing import check_format, open_writer

    outputs = {"--out": out, "--detections": detections, "--report": report}
    check_outputs(outputs, inputs=[*files, positions, template], force=force)
    if out:
        check_format(out)
    if files and scene:
        raise ValueError("--scene stands in for a recording. Leave out either it or the files")
    if files and not template and (detections or doppler or per):
        raise ValueError("--detections, --doppler and --per need a pulse to look for. Give it with --template")

    from antiphase.arrays.detection import Detector
    from antiphase.arrays.survey import PASSES, Aim, survey
    from antiphase.reports.array import array_report, detection_rows

    pulse = None
    if files:
        source, sensors = _recording(files, fs, spacing, positions, speed)
    elif (spacing, positions, speed, fs) != (None,) * 4:
        raise ValueError("--spacing, --positions, --speed and --fs describe a recording. Name its files too")
    else:
        source, sea = _simulated(scene or "ship", seed)
        sensors, band, pulse = sea.array, band or sea.band, sea.template
    pulse = _template(template, source.fs) if template else pulse
    detector = None
    if pulse is not None:
        detector = Detector(pulse, source.fs, source.length, false_alarm, per=per, doppler=doppler)
        if band is None:
            band = detector.band
            source = source.noting(
                f"The band is the template's, {band[0]:.0f} to {band[1]:.0f} Hz. See --band."
            )
    aim = Aim(source.fs, sensors, bearing, elevation, band, method, {"differences": differences})
    aim.beamformer()  # refuse bad settings before any work
    note(*source.notes)

    with ExitStack() as drafts:  # no file takes its place until all are made
        page, table = (path and drafts.enter_context(whole_file(path)) for path in (report, detections))
        writer = out and drafts.enter_context(open_writer(out, source.fs, 1, ["beam"], source.length))
        with progress("Listening", total=PASSES * source.length) as advance:

            def read() -> Iterator["Samples"]:
                for block in source.blocks():
                    yield block
                    advance(len(block))

            found = survey(read, source.length, source.names, aim, detector, writer.write if writer else len)
        if table:
            write_rows(table, _DETECTION_FIELDS, detection_rows(found))
        if page:
            page.write_text(array_report(source, found).html(), encoding="utf-8", errors="replace")
    notes = [*found.notes, *(writer.notes if writer else ())]
    note(*notes)
    if json:
        asked = {"false_alarm": false_alarm, "per": per} if detector else {}
        print_json({**_fields(source, found), **asked, "out": out, "notes": [*source.notes, *notes]})
    else:
        _print_text(found)
        say(*(f"Wrote {path}" for path in outputs.values() if path))


def _recording(
    files: Sequence[Path], fs: float | None, spacing: float | None, positions: Path | None, speed: float | None
) -> tuple["Source", "Array"]:
    from antiphase.arrays.geometry import SPEED_IN_WATER, Array, check_channels, check_several
    from antiphase.files.positions import read_positions
    from antiphase.files.reading import open_signals

    if (spacing is None) == (positions is None):
        raise ValueError("say where the sensors are, with either --spacing METRES or --positions FILE")
    # A shell lists 10 before 2, which would put the sensors in the wrong places.
    given = [str(file) for file in files]
    counted = sorted(given, key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(20), name))
    listed = given in (sorted(given), sorted(given, key=lambda name: re.sub(r"[\W_]", "", name)))
    source = open_signals(counted if listed else given, fs)
    if listed and counted != given:
        source = source.noting("The files were put in the order of their numbers, so that 2 comes before 10.")
    if speed is None:
        speed = SPEED_IN_WATER
        source = source.noting(
            f"The speed of sound is taken as {speed:g} m/s, for water. In air, add --speed 343."
        )
    check_several(source.channels)
    if spacing is not None:
        return source, Array.line(source.channels, spacing, speed)
    sensors = Array(read_positions(str(positions)), speed)
    check_channels(sensors, source.channels)
    return source, sensors


def _simulated(name: str, seed: int) -> tuple["Source", "Scene"]:
    from antiphase.arrays.scenes import scene
    from antiphase.files.source import in_memory

    sea = scene(name, rng=seed, **_SCENE)
    told = f"The built-in {name} scene has a sweep at {sea.snr_db:g} dB from bearing 0 at {sea.arrival:g} s."
    return in_memory(f"the {name} scene", sea.recording, rate=sea.fs).noting(told), sea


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


def _fields(source: "Source", found: "Survey") -> dict[str, Any]:
    from antiphase.reports.array import detection_rows

    aim, hits = found.aim, found.detections
    rows = [dict(zip(_DETECTION_FIELDS, row, strict=True)) for row in detection_rows(found)]
    return {
        "fs": aim.fs,
        "samples": source.length,
        "sensors": source.names,
        "speed": aim.array.speed,
        **{name: getattr(aim, name) for name in ("method", "bearing", "elevation", "band")},
        "level_db": found.level_db,
        "sum_level_db": found.sum_level_db,
        "dead": [source.names[sensor] for sensor in found.dead],
        "aliasing_hz": aim.array.aliasing_frequency(aim.bearing, aim.elevation),
        "scan": {"peaks": found.scan.peaks, "bearings": found.scan.bearings, "power_db": found.scan.mean_db},
        "detections": None if hits is None else rows,
        "threshold": None if hits is None else hits.threshold,
    }


def _print_text(found: "Survey") -> None:
    from antiphase.reports.array import detection_table, summary

    facts = summary(found)
    width = max(map(len, facts))
    say(*(f"{label:{width}}  {value}" for label, value in facts.items()))
    if found.detections:
        say("")
        print_table(*detection_table(found))
