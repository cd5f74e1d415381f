"""What the lines above a table say: its names, units and rate, or that it is no table of samples."""

import re
from collections.abc import Sequence

from antiphase.files.dialect import SPACES, Dialect
from antiphase.files.timing import SECONDS, roundest

COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z]+[/!?])|%|//|\* )+")
UNIT = re.compile(r"[(\[].*[)\]]|[-%]?|[mu\xb5\u03bcnkc]?(s|V|A|Pa|m|g|Hz|N|dB)|(?i:sec|volt|hh:mm|mm:ss).*")
STATEMENT = re.compile(
    r"""(?ix) \b(?: (?P<rate>sampl(?:e|ing)[ _]?(?:rate|freq(?:uency)?) | fs | srate | (?<!\w\ )rate)
        | sampl(?:e|ing)[ _]?(?:interval|period) | delta_x | (?:x_?)?increment | dt )
    (?:[ _]*[(\[]?(?P<before>[^\W\d_]+(?:/s)?)[)\]]?)? (?P<gap>[\s:=,;|"']+)
    (?P<value>\.?\d+(?:[.,' \xa0]\d{3}\b)*(?:[.,]\d+)?(?:e[-+]?\d+)?) [\s,;]* (?P<after>[^\W\d_]+(?:/s)?)?"""
)
SPLIT_NUMBERS = re.compile(r"^[^.]*$|(^|,)-?[1-9]\d?\d?,\d{3}\b")  # perhaps at their own commas
HERTZ = {k + unit: 1e3 ** " km".index(k) for k in ("", "k", "m") for unit in ("hz", "s/s", "sa/s", "sps")}
REFUSED = {
    r"radix\s*=\s*(?!10\b)\d|^0[01]{7,}\b": "does not hold decimal numbers. Save them as decimals",
    r"^([^#%*\n]*=.*)?\s*[{\[]+[-+\d.,eEf \t]*$": "is a list in source code. Save one number a line",
    r"X_Dimension\s+Freq": "is a frequency response or a spectrum. Save the impulse response or the signal",
    r"\A\s*<(\?xml|!DOCTYPE|html)": "is XML or HTML, and not a table. Save it as CSV",
    r"^[\d:.]+ -> ": "has a serial monitor's times of arrival. Record it without those timestamps",
}


def find_header(above: Sequence[str], row: str, dialect: Dialect, kinds: str, label: str) -> list[list[str]]:
    """The row of names and the row of units under it, as far as there are any. `row` is the first of data."""
    found, width = list[list[str]](), len(kinds.rstrip("et"))
    for line in reversed([line for line in above if re.search(r"\w", line)][-2:]):
        text = line[comment.end() :].strip() if (comment := COMMENT.match(line)) else line
        cells = dialect.split(text)
        if dialect.delimiter == SPACES:  # names may have spaces in them
            readings = [cells, *(re.split(gap, text.strip()) for gap in (r"\s\s+|\t", r"\s+(?![(\[])", ", *"))]
            cells = next((cells for cells in readings if len(cells) == len(kinds)), [""])
        values = {cell for cell in cells[:width] if re.fullmatch(r"-?\d[-\d.,:/]*", cell)}
        is_title = not any(cells[1:]) and (
            not UNIT.fullmatch(cells[0]) if width > 1 else comment and " " in text
        )
        if is_title or not any(cells) or values - {*map(str, range(width + 1))} or STATEMENT.search(line):
            break
        if len(cells) < width:
            if dialect.delimiter == "," and not (found or comment) and SPLIT_NUMBERS.search(row):
                fault = f"{line[:40]!r} names {len(cells)} columns, but the rows have {width}"
                raise ValueError(f"{label}: {fault}. Name each column, and quote any number with a comma")
            break
        # A single quote comes around a name, or before it to keep it from being a formula.
        found.insert(0, [re.sub(r"^'(.*)'$|^'(?=\s*[-+=@])", r"\1", cell) for cell in cells])
    units = sum(bool(UNIT.fullmatch(cell.split(" ")[-1])) for cells in found[1:] for cell in cells[:width])
    return found if 2 * units >= width else found[-1:]


def stated_rate(lines: Sequence[str], decimal: str) -> float | None:
    """The rate in lines such as `Sample Rate = 250 Hz` or `Delta_X 0.001`, if they all give the same."""
    rates = set()
    for found in (found for line in lines for found in STATEMENT.finditer(line)):
        text = found["value"].split(",")[0] if re.fullmatch(r'[^"]*,[^"]*', found["gap"]) else found["value"]
        value = next((v for mark in (decimal, *".,") if (v := Dialect(";", mark).number(text)) > 0), 0)
        unit = (found["before"] or found["after"] or ("hz" if found["rate"] else "s")).casefold()
        if 0 < (value := value * (HERTZ if found["rate"] else SECONDS).get(unit, 0)) < float("inf"):
            digits = int(re.sub(r"[eE].*|\D", "", text))  # 0.002778 s is 360 Hz, rounded
            rates.add(roundest(value, 0) if found["rate"] else roundest(1 / value, (digits > 99) / 2 / digits))
    return rates.pop() if len(rates) == 1 else None
