"""Random tables in random dialects: each is read exactly, or refused.

ANTIPHASE_TABLES=0:20000 pytest -s tests/files/test_random_tables.py
"""

import os
import random
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from antiphase.files.reading import open_signal

SEEDS = range(*map(int, os.environ.get("ANTIPHASE_TABLES", "0:300").split(":")))
TITLES = [
    "Run 3 of 12", "Measured on 2024-03-01, room 4", "# gain 20", "% 2 channels, 16 bits", "Gain{0}20",
    "Operator: J. Müller", "Recording", "// exported by logger 1.2", "Date{0}01.03.2024", "Points: 1,024",
    "3 sensors", "64", "Range{0}-10{0}10", "Heart rate: 72", "Start{0}12:30:00",
]  # fmt: skip
FOOTERS = ["End of data", "Total{0}12", "# done", "Rows: 40", "Exported 2024-03-01 by logger"]
STRAYS = ["# marker", "", "overflow", "17", "--- restart ---", "{0}{0}", "lost 3 samples"]
NAMES = ["chest", "belly", "mic 1", "ref_2", "Ch3", "Brust", "Höhe", "x"]


@dataclass
class Drawn:
    data: bytes
    values: np.ndarray
    rate: float | None
    names: tuple[str, ...] | None
    plain: bool  # nothing in it is faulty or in doubt, so it must open


def draw(seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    chance = lambda share: rng.random() < share  # noqa: E731
    mark, decimal = rng.choice([",", ",", ", ", ";", ";", "\t", "\t", "|", " ", "   "]), rng.choice("..,")
    spaced, other = not mark.strip(" "), {".": ",", ",": "."}[decimal]
    thousands = rng.choice([other, other, "'", "\xa0", *([] if spaced else [" "])]) if chance(0.3) else ""
    quote_all, length, channels = chance(0.1), rng.choice([5, 20, 20, 60, 250]), rng.randint(1, 4)

    def join(cells):
        needs = lambda cell: quote_all or (mark.strip(" ") or " ") in cell  # noqa: E731
        return mark.join(f'"{cell}"' if needs(cell) else cell for cell in cells)

    def spell(value, style):
        text = format(value, ("," if thousands and "f" in style else "") + style)
        return text.translate({ord(","): thousands, ord("."): decimal}), float(format(value, style))

    style, columns = rng.choice([".0f", ".1f", ".2f", ".3f", ".3f", ".6f", ".6g", ".4e"]), []
    for _ in range(channels):
        size = 10 ** rng.uniform(1.5 if style == ".0f" else 0, 5)
        columns.append([spell(x, style) for x in numbers.normal(size * rng.choice([0, 0, 3]), size, length)])
    # Whole numbers that all have one mark are, byte for byte, numbers with three decimals. Where that mark is
    # the separator's usual decimal mark, docs/files.md says that it is taken as one.
    # The same holds for a lone column of them with spaces, which is two columns.
    twin = style in (".0f", ".6g") and (
        thousands == ("," if mark == ";" else ".") or (thousands in (" ", ".") and channels == 1)
    )
    if twin and any(all(re.fullmatch(r"-?\d+[., ]\d{3}", text) for text, _ in column) for column in columns):
        return draw(seed + 10**9)
    values, cells = np.array([[x for _, x in c] for c in columns]).T, [[text for text, _ in c] for c in columns]
    names, units = rng.sample(NAMES, channels), [rng.choice(["mV", "µV", "Pa", "V"]) for _ in columns]
    header, fs = chance(0.7), rng.choice([100, 250, 500, 1000, 8000])
    head, clock = [[*names], units], rng.choice(["", "", "s", "s", "count", *(["ms", "stamp"] * header)])
    if clock:
        start = rng.choice([0, 0, 12])
        times = {
            "s": [spell(start + n / fs, ".6f")[0] for n in range(length)],
            "ms": [spell(1000 * start + 1000 * n / fs, ".3f")[0] for n in range(length)],
            "count": [str(n + start // 12) for n in range(length)],
            "stamp": [f"2024-03-01T12:00:{start + n / fs:09.6f}" for n in range(length)],
        }[clock]
        cells.insert(0, times)
        head[0].insert(0, {"count": "index", "ms": "time_ms"}.get(clock, "time"))
        head[1].insert(0, {"count": "-", "stamp": "-"}.get(clock, clock))
    if header and chance(0.1):
        cells.append([rng.choice(["ok", "ok", "moved"]) for _ in range(length)])
        head = [[*head[0], "remark"], [*head[1], "-"]]
    end = mark * (chance(0.1) and not spaced)
    rows = [join(row) + end for row in zip(*cells, strict=True)]
    titles = rng.sample(TITLES, rng.choice([0, 0, 1, 3]))
    plain = header and not {"64", "3 sensors"} & {*titles} and style in (".1f", ".2f", ".6f", ".4e")
    plain &= channels > 1 or bool(clock) or not (thousands or decimal == ",")
    if stated := chance(0.3):
        forms = ["Sample rate: {1} Hz", "# fs={1}", "Sampling frequency{0}{1}", "%Sample Rate = {2} kHz"]
        titles.append(rng.choice(forms).format(mark, fs, f"{fs / 1000:g}".replace(".", decimal)))
    if chance(0.2):
        rows.insert(at := rng.randrange(1, length), (stray := rng.choice(STRAYS)).format(mark))
        plain &= stray in ("# marker", "", "{0}{0}")
        if stray == "17" and channels == 1 and not clock:  # which is then a sample like any other
            values = np.insert(values, at, 17, axis=0)
    footer = [rng.choice(FOOTERS).format(mark)] if chance(0.2) else []
    above = [title.format(mark) for title in titles] + [""] * (bool(titles) and chance(0.5))
    lines = [*above, *(join(row) + end for row in head[: header * rng.choice([1, 1, 2])]), *rows, *footer]
    if "64" in titles and not header and channels == 1 and not clock:  # and so is this
        lines.remove("64")
    text = rng.choice(["\n", "\r\n", "\r"]).join([*lines, *[""] * rng.randint(0, 2)])
    data = text.encode(rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    rate = fs if stated or clock in ("s", "ms", "stamp") else None
    return Drawn(data, values, rate, tuple(names) if header else None, plain and not footer)


def outcome(drawn, path):
    path.write_bytes(drawn.data)
    try:
        source = open_signal(path)
    except ValueError as error:
        assert path.name in str(error)
        return "refused, though plain" if drawn.plain else "refused"
    if not np.array_equal(source.read(), drawn.values):
        return "wrong values"
    return (
        "wrong rate"
        if source.rate != drawn.rate
        else "wrong names"
        if drawn.names not in (None, source.names)
        else "exact"
    )


def test_a_table_is_read_exactly_or_refused(tmp_path):
    outcomes = {seed: outcome(draw(seed), tmp_path / "table.txt") for seed in SEEDS}
    print(counts := Counter(outcomes.values()))
    assert not {seed: what for seed, what in outcomes.items() if what not in ("exact", "refused")}
    assert counts["exact"] > 0.7 * len(SEEDS)
