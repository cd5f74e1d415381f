"""Plants in files: our own format, and other people's measurements."""

import itertools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from antiphase.checks import Samples, positive
from antiphase.control.plant import Plant, unsqueezed
from antiphase.files.atomic import PathLike
from antiphase.files.responses import PathSet, Stated, arranged
from antiphase.files.source import listing
from antiphase.files.writing import write_variables
from antiphase.notes import Note

VERSION_FIELD, VERSION = "antiphase_plant_version", 1
SUFFIXES = (".npz", ".mat")
# A lone f is a frequency more often than a path, so it must be a capital.
ROLES = {"primary": "primary|prim?|p", "secondary": "secondary|sec|s", "feedback": "feedback|fb|(?-i:F)"}
NUMERATOR, DENOMINATOR = "numerator|num|b", "denominator|den|a"

Choice = PathLike | int | None


def load_plant(
    path: PathLike | None = None,
    fs: float | None = None,
    *,
    primary: Choice = None,
    secondary: Choice = None,
    feedback: Choice = None,
    limit: float | None = None,
    need_primary: bool = True,
    note: Callable[[Note], object] = lambda _: None,
) -> Plant:
    """Read a plant from .npz, .mat, .npy, audio or text, or from a folder with a file for each path.

    Paths are recognised by name: `primary` or `P`, `secondary` or `S`, and `feedback` or `F`. Numbers make
    a matrix: `S12` leads to microphone 1 from loudspeaker 2. An IIR path is a pair such as `S_b` and `S_a`,
    `S_num` and `S_den`, or `S_z` and `S_p`. Otherwise `primary`, `secondary` and `feedback` choose:

    ==========================  ================================================================
    ``"SecondaryL"``, ``2``     a variable, a column or a file of the folder, by name or number
    ``"s.wav"``, ``"x.mat:S"``  another file, or something in it
    ``"b/a"``                   an IIR path, as numerator over denominator
    ``"S11,S12;S21,S22"``       a matrix, with a row for each microphone
    ``"S{from}{to}"``           a matrix, from every name that fits
    ``"none"``                  no feedback path, although the file has one
    ==========================  ================================================================

    `fs` is needed if no file states the rate, and must agree if one does. `note` is called with a sentence
    for each thing that was assumed. A file without a primary path is refused unless `need_primary` is False.
    """
    stated = Stated(fs, {} if fs is None else {"`fs=`": positive("fs", fs)})
    paths, rates, notes = PathSet(path, stated), stated.rates, stated.notes
    version, label = paths.scalars.get(VERSION_FIELD), path or secondary
    if version not in (None, VERSION):
        raise ValueError(f"{path} is a plant file of version {version:g}, which needs a newer antiphase")
    given, arrays = {"secondary": secondary, "primary": primary, "feedback": feedback}, {}
    for role, wish in given.items():
        choice = _recognise(paths, role, notes) if wish is None else str(wish)
        if choice and choice.lower() != "none":
            arrays[role] = paths.choose(choice)
        elif role == "secondary":
            raise ValueError(_no_secondary(paths))
    if need_primary and "primary" not in arrays:
        raise ValueError(
            f"{label} has no path named as the primary, from the reference to the error microphone. "
            "Choose one with `primary='NAME'` or `primary='FILE'`. To measure it, record the noise at both "
            "microphones and give the recordings to `antiphase identify` as the primary"
        )
    if not rates:
        raise ValueError(f"{label} does not state its sampling rate. Give it with `fs=`")
    if len(set(rates.values())) > 1:
        said = ", ".join(f"{name} says {rate:,.10g} Hz" for name, rate in rates.items())
        raise ValueError(f"the rates differ: {said}. Use paths of one rate; `fs=` does not convert them")
    if limit is None and version:
        limit = paths.scalars.get("limit")
    if version and primary is None and "unheard" in paths.names:  # it belongs to the file's own primary path
        arrays["unheard"] = paths.choose("unheard")
    plant = _fitted(arrays, limit, next(iter(rates.values())), primary is not None)
    for sentence in dict.fromkeys(notes):
        note(sentence)
    return plant


def save_plant(path: PathLike, plant: Plant) -> None:
    """Write a plant as .npz or .mat, in the format that docs/hardware.md describes."""
    check_plant_name(path)
    given = {role: getattr(plant, role) for role in (*ROLES, "unheard")}
    paths = {role: unsqueezed(taps) for role, taps in given.items() if taps is not None}
    limit = {} if plant.limit is None else {"limit": plant.limit}
    write_variables(path, {VERSION_FIELD: VERSION, "fs": plant.fs, **limit, **paths})


def check_plant_name(path: PathLike) -> None:
    if Path(path).suffix.lower() not in SUFFIXES:
        raise ValueError(f"{path}: the name of a plant file must end in {' or '.join(SUFFIXES)}")


def _recognise(paths: PathSet, role: str, notes: list[Note]) -> str | None:
    """The choice that the names of the paths imply for a role, if they imply just one."""
    pattern = re.compile(
        rf"(?:(?P<before>{NUMERATOR}|{DENOMINATOR})|h|ir)?[_ ]?(?:{ROLES[role]})(?:[_ -]?(?:path|ir|fir))?"
        rf"[_ ]?(?P<place>\d+(?:_\d+)?)?[_ ]?(?P<after>{NUMERATOR}|{DENOMINATOR}|z|p)?",
        re.IGNORECASE,
    )
    parts: dict[tuple[int, ...], tuple[list[str], list[str]]] = {}
    for name in paths.names:
        if match := pattern.fullmatch(name.rpartition(".")[2]):
            below = re.fullmatch(f"{DENOMINATOR}|p", match["before"] or match["after"] or "", re.IGNORECASE)
            digits = match["place"] or ""  # `12` and `1_2` are row 1, column 2
            place = tuple(map(int, re.findall(r"\d" if len(digits) == 2 else r"\d+", digits)))
            parts.setdefault(place, ([], []))[bool(below)].append(name)
    similar = [name for name in paths.names if role in name.rpartition(".")[2].lower()]
    if not parts and len(similar) == 1:
        parts = {(): (similar, [])}
    clear = all(len(above) == 1 and len(below) < 2 for above, below in parts.values())
    if not parts or not clear or len({len(place) for place in parts}) > 1:
        rivals = [name for pair in parts.values() for names in pair for name in names] or similar
        if rivals:
            doubt = f"could be {listing(rivals)}. Choose as in `{role}='{rivals[0]}'`"
            if role != "feedback":
                raise ValueError(f"the {role} path in {paths.label} {doubt}")
            notes.append(Note("no-feedback", f"No feedback path is used, as it {doubt}."))
        return None
    cells = {(*place, 1, 1)[:2]: "/".join(above + below) for place, (above, below) in parts.items()}
    rows = arranged(cells, paths.label)
    if len(rows) > 1 and len(rows[0]) > 1:
        told = (
            f"{rows[0][1]} is taken to lead to microphone 1 from source 2. If it is the other way round, "
            f"choose `{role}='{re.sub(r'[0-9].*', '', rows[0][1])}{{from}}{{to}}'`."
        )
        notes.append(Note("matrix-order", told))
    return ";".join(map(",".join, rows)) if len(rows[0]) > 1 else ",".join(row[0] for row in rows)


def _no_secondary(paths: PathSet) -> str:
    names = paths.offers
    if not names:
        return "there is no secondary path. Give a file that holds one, as the plant or with `secondary=`"
    first, second = names[:2] if len(names) > 1 else ("FILE", "FILE")
    return (
        f"{paths.label} holds {listing(names)}, and no name says which is the secondary path. "
        f"Choose as in `primary='{first}'` `secondary='{second}'`; an IIR path is NUMERATOR/DENOMINATOR"
    )


def _fitted(arrays: dict[str, Samples], limit: float | None, fs: float, chose_primary: bool) -> Plant:
    """A plain list of paths leads to several outputs or, if only that fits the others, from several inputs."""
    layouts: dict[str, list[Any]] = {
        role: [taps[:, :, None], taps[:, None, :]] if taps.ndim == 2 else [taps]
        for role, taps in arrays.items()
    }
    # Several references are rare, so P1 and P2 beside one secondary path are more likely a mistake.
    layouts["primary"] = layouts["primary"][: 1 + chose_primary] if "primary" in layouts else [None]
    faults = []
    for combination in itertools.product(*layouts.values()):
        try:
            return Plant(**dict(zip(layouts, combination, strict=True)), limit=limit, fs=fs)
        except ValueError as fault:
            faults.append(fault)
    raise faults[0]
