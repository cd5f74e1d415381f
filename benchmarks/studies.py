"""Speed of `antiphase reproduce`, start-up included, and of two workers beside two independent processes.

python benchmarks/studies.py [--full]

`--full` runs both studies with 100 trials, twice each, which takes about ten minutes on two cores.
"""

import argparse
import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from timing import WALL, command, timed

SMALL = {"fxrmvc": 2, "mknlms": 10}
FULL = {"fxrmvc": 100, "mknlms": 100}
SCALING = {"fxrmvc": 8}
WARM_UP = {"fxrmvc": ["--samples", 1000], "mknlms": ["--snrs", -14]}
NEAR_DB = 3


def reproduce(paper, trials, *options):
    """The command's JSON. It gets an empty folder, so that it cannot resume an earlier run."""
    with tempfile.TemporaryDirectory() as folder:
        return json.loads(command("reproduce", paper, "--trials", trials, "--keep", folder, "--json", *options))


def is_right(paper, study):
    results = {(result["algorithm"], result["condition"]): result for result in study["results"]}
    if paper == "mknlms":
        return results["MKNLMS", "LFM"]["pooled"]["detection"]["estimate"][-1] == 1
    ours, best = (results[name, "alpha 1.6"]["median"]["final_db"] for name in ("Default", "Best fixed filter"))
    return ours["estimate"] < best["estimate"] + NEAR_DB


def seconds(paper, trials, *options, processes=1):
    """Until every one of so many commands, with seeds of their own, has ended."""

    def run(seed):
        return reproduce(paper, trials, "--seed", seed, *options)

    with ThreadPoolExecutor(processes) as pool:
        studies, elapsed = timed(lambda: list(pool.map(run, range(processes))), clock=WALL)
    if not all(is_right(paper, study) for study in studies):
        sys.exit(f"{paper} gave a wrong result")
    return elapsed


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--full", action="store_true")
    full = parser.parse_args().full
    for paper, trials in SMALL.items():
        reproduce(paper, 1, "--jobs", 1, *WARM_UP[paper])
        print(f"{paper}, {trials} trials: {seconds(paper, trials):.1f} s")
    for paper, trials in (FULL if full else SCALING).items():
        together = seconds(paper, trials, "--jobs", 2)
        apart = seconds(paper, trials // 2, "--jobs", 1, processes=2)
        print(
            f"{paper}, {trials} trials: {together:.1f} s on two workers and {apart:.1f} s as two independent "
            f"processes, so {apart / together:.0%} of their throughput"
        )


if __name__ == "__main__":
    main()
