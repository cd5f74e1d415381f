"""The measured tables of docs/results/fxrmvc.md and docs/results/mknlms.md, as Markdown.

python benchmarks/studies_quality.py [--trials 100] [--write] [RUN ...]

`--write` replaces each run's tables in its page. Runs on real measurements need ANTIPHASE_DATA.
"""

import argparse
import json
import os
import re
import sys
from pathlib import Path

from timing import command

DOCS = Path(__file__).parent.parent / "docs" / "results"
DATA = "$ANTIPHASE_DATA"
HYDROPHONES = f"{DATA}/arrays/hydrophones"
RUNS = {
    "duct": "fxrmvc",
    "measured-duct": f"fxrmvc --plant {DATA}/paths/duct/TF.mat --fs 2000",
    "ship": "mknlms",
    "hydrophones": f"mknlms --noise {HYDROPHONES}/*.wav --positions {HYDROPHONES}/*.csv --band 1100 1500 "
    "--snrs -32 -29 -26 -23 -20 -18 -11",
}


def expanded(word):
    """What a shell would make of it."""
    if not word.startswith(DATA):
        return [word]
    return sorted(map(str, Path(os.environ["ANTIPHASE_DATA"]).glob(word.removeprefix(f"{DATA}/"))))


def markdown(line):
    arguments = [argument for word in line.split() for argument in expanded(word)]
    study = json.loads(command(*arguments, "--json"))
    parts = [f"```sh\nantiphase {line}\n```"]
    for table in reversed(study["tables"]):
        rows = [table["header"], ["---"] * len(table["header"]), *table["rows"]]
        lines = (" | ".join("-" if cell is None else str(cell) for cell in row) for row in rows)
        parts += [f"{table['title']}.", "\n".join(f"| {line} |" for line in lines)]
    return "\n\n".join(parts)


def write(name, text):
    start, end = f"<!-- {name} -->", f"<!-- end of {name} -->"
    page = DOCS / f"{RUNS[name].split()[0]}.md"
    new, found = re.subn(f"(?s){start}.*{end}", lambda _: f"{start}\n{text}\n\n{end}", page.read_text("utf-8"))
    if not found:
        sys.exit(f"{page} has no place marked {start}")
    page.write_text(new, "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", nargs="*", help=f"of {', '.join(RUNS)}; by default, all")
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    for name in options.runs or RUNS:
        if DATA in RUNS[name] and not os.environ.get("ANTIPHASE_DATA"):
            print(f"{name} is left out: ANTIPHASE_DATA is not set", file=sys.stderr)
            continue
        text = markdown(f"reproduce {RUNS[name]} --trials {options.trials}")
        print(text, end="\n\n")
        if options.write:
            write(name, text)


if __name__ == "__main__":
    main()
