"""Speed of the limit as its taps grow, and of fixed designs. The earphone needs ANTIPHASE_DATA."""

import os
from functools import partial

import measured
import numpy as np
from design_quality import earphone_fits
from timing import seconds

import antiphase as ap

MOST_RATIO, MOST_SECONDS = 12, 20


def limits(name, plant, noise, taps):
    short, long = (seconds(partial(ap.limit, plant, noise, count)) for count in (taps, 10 * taps))
    mark = "  SHORT" * (long > MOST_RATIO * short)
    figures = f"{short:.2f} s, and {long:.2f} s with ten times the taps: {long / short:.1f} times as long"
    print(f"limit, {name}, {taps} taps: {figures}, target {MOST_RATIO}{mark}", flush=True)


if __name__ == "__main__":
    duct, white = ap.Plant.duct(), np.random.default_rng(0).normal(size=200_000)
    ap.limit(duct, white[:1000], 8)
    limits("duct, 35,000 samples", duct, white[:35_000], 192)
    limits("duct, 200,000 samples", duct, white, 400)
    if os.environ.get("ANTIPHASE_DATA"):
        fits, helicopter = earphone_fits(), measured.recording("helicopter", 48_000)
        limits("earphone, 5 s", fits[0], helicopter, 192)
        limits("1 x 4 x 4 room", measured.four_by_four(), white[:35_000], 64)
        for plants in (fits[:1], fits[:2]):
            spent = seconds(partial(ap.design, plants, helicopter, biquads=6))
            print(f"design, six biquads, {len(plants)} fit(s): {spent:.1f} s, target {MOST_SECONDS}")
