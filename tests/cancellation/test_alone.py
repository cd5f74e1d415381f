"""With no reference: hum and the line enhancer."""

import numpy as np
import pytest
from cancellation.scenes import FS, decibels, heard, noise, snr, tone, voice

import antiphase as ap
from antiphase.cancellation import enhancer


def heartbeats(seconds, fs):
    time = np.arange(seconds * fs) / fs
    since = (time + 0.05 * np.sin(time)) % 0.83
    return 8 * np.exp(-(((since - 0.2) / 0.01) ** 2)) + 0.02 * noise(len(time), 5) + 0.5 * np.sin(time)


def mains(length, fs, nominal, harmonics=(1, 2, 3, 5)):
    time = np.arange(length) / fs
    phase = 2 * np.pi * ((nominal + 0.1) * time + 0.5 * np.sin(time / 4))
    return sum(np.sin(k * phase + k) / k for k in harmonics if k * nominal < fs / 2) * (
        1 + 0.2 * np.sin(time / 3)
    )


@pytest.mark.parametrize(("fs", "nominal", "harmonics"), [(1000, 50, 4), (360, 60, 2), (128, 50, 1)])
def test_wandering_hum_goes_and_the_beats_keep_their_height(fs, nominal, harmonics):
    ecg = heartbeats(20, fs)
    result = ap.cancel(ecg + mains(len(ecg), fs, nominal), fs=fs, hum=nominal)
    assert np.std(result.cleaned - ecg) < 0.03 and result.cleaned.max() == pytest.approx(ecg.max(), rel=0.01)
    assert result.channels[0].harmonics == harmonics
    assert result.channels[0].hum_hz == pytest.approx(nominal + 0.08, abs=0.03)


def test_hum_with_no_fundamental_and_beside_a_reference():
    wanted, source = voice(40_000), noise(40_000)
    result = ap.cancel(wanted + heard(source) + mains(40_000, FS, 60, (2, 4)), source, FS, hum=60)
    assert snr(result.cleaned, wanted) > 22


@pytest.mark.parametrize("pitch", [10, 102, 440, 523.25])
@pytest.mark.parametrize("length", [8000, 40_000])
def test_a_wanted_tone_near_a_harmonic_stays(pitch, length):
    wanted = tone(length, FS / pitch) + 0.01 * noise(length)
    assert snr(ap.cancel(wanted + 0.3 * tone(length, FS / 50), fs=FS, hum=50).cleaned, wanted) > 30


def test_the_mains_is_recognised_with_folded_harmonics_and_gaps():
    time, wanted = np.arange(5000) / 250, noise(5000)
    primary = wanted + 5 * np.sin(2 * np.pi * 60.02 * time) + 2 * np.sin(2 * np.pi * 180.06 * time)
    primary[1000:1100] = np.nan
    result = ap.cancel(primary, fs=250, hum="auto", gaps="keep")
    assert (
        result.channels[0].hum_hz == pytest.approx(60.02, abs=0.01) and np.nanstd(result.cleaned - wanted) < 0.2
    )


def test_mains_as_spikes():
    spikes = 20 * np.exp(-((((np.arange(24_000) * 50.01 / FS) % 1 - 0.5) / 0.01) ** 2))
    assert np.std(ap.cancel(0.3 * noise(24_000) + spikes, fs=FS, hum=50).cleaned - 0.3 * noise(24_000)) < 0.15


def test_notes_on_the_mains_frequency_are_no_hum():
    starts = np.random.default_rng(0).uniform(0, 7, 40)
    notes = np.concatenate([np.hanning(500) * tone(500, 1000 / 60, start) for start in starts]) + 0.01 * noise(
        20_000
    )
    assert not ap.cancel(notes, fs=1000, hum=60).noise.any()


def test_a_generator_needs_a_wider_tolerance():
    wanted, hum = 0.1 * noise(10_000), tone(10_000, 1000 / 51.3)
    assert snr(ap.cancel(wanted + hum, fs=1000, hum=50, hum_tolerance=0.03).cleaned, wanted) > 20
    assert not ap.cancel(wanted + hum, fs=1000, hum=50).noise.any()


def test_hum_beside_a_louder_tone():
    wanted = tone(40_000, FS / 45) + 0.01 * noise(40_000)
    assert snr(ap.cancel(wanted + 0.3 * tone(40_000, FS / 50), fs=FS, hum=50).cleaned, wanted) > 25


@pytest.mark.parametrize(
    "signal", [voice(20_000), tone(20_000, FS / 440) + 1e-3 * noise(20_000), np.zeros(20_000)]
)
def test_a_signal_with_no_hum_is_left(signal):
    result = ap.cancel(signal, fs=FS, hum=50)
    assert not result.noise.any() and "No hum" in result.notes[0]


@pytest.mark.parametrize("scale", [1e-9, 1e6])
def test_tones_are_separated_from_broadband_sound(scale, monkeypatch):
    monkeypatch.setattr(enhancer, "SECTION", 1 << 16)
    tones, rest = tone(80_000, 13) + 0.7 * tone(80_000, 31), noise(80_000) + 3
    lines = ap.enhance_lines(scale * np.c_[tones + rest, rest], FS)
    assert snr(lines.tones[:, 0] / scale, tones) > 13 and decibels(lines.tones[:, 1] / scale, rest - 3) < -25
    np.testing.assert_allclose((lines.tones + lines.broadband)[:, 1], scale * rest, atol=1e-9 * scale)


@pytest.mark.parametrize("length", [0, 1, 7, 100])
def test_the_enhancer_takes_any_length(length):
    lines = ap.enhance_lines(noise(length).astype("f4"), FS)
    assert lines.tones.dtype == np.float32 and lines.tones.shape == (length,)
    assert np.sum(lines.tones**2) <= 0.1 * length
