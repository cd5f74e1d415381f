"""The real paths and recordings in the folder that ANTIPHASE_DATA names."""

import os
from pathlib import Path

import soundfile
from scipy import io, signal

import antiphase as ap

FITS = ("001_person", "101_handling", "103_handling")
NOISES = ("chainsaw", "clock", "fire", "fireworks", "helicopter", "knocks")


def folder():
    return Path(os.environ["ANTIPHASE_DATA"])


def recording(name, fs):
    samples, rate = soundfile.read(folder() / "noise" / f"{name}.wav")
    return signal.resample_poly(samples, fs, rate)


def duct():
    whole = ap.load_plant(folder() / "paths/duct/TF.mat", fs=8000)
    return ap.Plant(whole.primary[:256], whole.secondary[:128])


def earphone(fs=48_000, taps=None, fit=FITS[0]):
    file = folder() / f"paths/earphone/PANDAR_TF_{fit}_BoseQC20.ita"
    paths = io.loadmat(file, simplify_cells=True)["ITA_TOOLBOX_AUDIO_OBJECT"]["data"]
    paths = signal.resample_poly(paths, fs, 48_000)[:taps] * (48_000 / fs)
    return ap.Plant(paths[:, 4], paths[:, 0], fs=fs)


def four_by_four():
    return ap.load_plant(folder() / "paths/four_by_four", fs=16_000)
