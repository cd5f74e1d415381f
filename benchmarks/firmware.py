"""Compile an exported header with gcc, and run it in a simulated plant. The tests use this too."""

import json
import subprocess
from pathlib import Path

import numpy as np

from antiphase.control.plant import unsqueezed
from antiphase.metrics.decibels import change_db

FLAGS = ["-std=c99", "-O2", "-Wall", "-Wextra", "-pedantic", "-Werror"]


def through_firmware(folder, plant, noise, sound, fixed_point):
    """The change in dB that `folder`/f.h makes. The wiring is read from its comment."""
    noise, sound = (np.reshape(signal, (len(sound), -1)) for signal in (noise, sound))
    comment = " ".join(Path(folder, "f.h").read_text().split("*/")[0].replace("\n *", "").split())
    secondary = unsqueezed(plant.secondary)
    silent = np.zeros((1, noise.shape[1], secondary.shape[2]))
    paths = {
        "secondary": secondary,
        "feedback": silent if plant.feedback is None else unsqueezed(plant.feedback),
    }
    sizes = {
        "J": noise.shape[1],
        "M": secondary.shape[1],
        "K": secondary.shape[2],
        "PATH_TAPS": max(2, *map(len, paths.values())),
        "HEARS_REFERENCE": int("reference[n]" in comment),
        "HEARS_ERROR": int("error[n - 1]" in comment),
        "FIXED": int(fixed_point),
    }
    lines = [f"#define {name} {value}" for name, value in sizes.items()]
    for name, path in paths.items():
        values = json.dumps(path.transpose(1, 0, 2).tolist()).replace("[", "{").replace("]", "}")
        lines.append(f"static const double {name}[][PATH_TAPS][K] = {values};")
    Path(folder, "plant.h").write_text("\n".join(lines) + "\n")
    program, source = Path(folder, "firmware").resolve(), Path(__file__).with_suffix(".c")
    subprocess.run(["gcc", *FLAGS, "-I", folder, source, "-o", program, "-lm"], check=True)
    residual = subprocess.check_output(program, input=np.hstack([noise, sound]).tobytes())
    return change_db(np.frombuffer(residual), sound)
