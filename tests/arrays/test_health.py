import numpy as np
import pytest

import antiphase as ap
from antiphase.arrays.scenes import PAPER_ARRAY, PAPER_BAND, PAPER_FS

SEA = ap.scene("ship", snr_db=10, duration=1, arrival=0.4, gain_spread_db=0, rng=4)
HISS = np.random.default_rng(0).normal(size=SEA.noise.shape)
FAULTS = {
    "silent": np.zeros_like,
    "stuck": np.ones_like,
    "weak": lambda channel: channel / 30,
    "humming": lambda channel: 30 * ap.cw(50, 1, PAPER_FS),
    "hissing above the band": lambda channel: 10 * ap.lfm(8000, 9500, 1, PAPER_FS),
    "as loud as the rest, but deaf": lambda channel: 3 * HISS[:, 0],
}


def listen(recording, **options):
    return ap.beamform(recording, PAPER_FS, PAPER_ARRAY, 0, PAPER_BAND, **options)


def gain(beam):
    return beam.signal @ SEA.clean / (SEA.clean @ SEA.clean)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_dead_sensor_is_named_and_left_out(fault):
    recording = SEA.recording.copy()
    recording[:, 4] = FAULTS[fault](recording[:, 4])
    beam = listen(recording)
    assert beam.dead == (4,) and "Sensor 4" in beam.notes[0] and beam.notes[0].code == "dead-sensor"
    assert gain(beam) == pytest.approx(1, abs=0.04)
    assert listen(SEA.recording).notes == ()


@pytest.mark.parametrize("hissing", [(2,), (2, 4), (0, 1, 3, 5)])
def test_noisy_sensors_are_left_out_even_if_they_are_most(hissing):
    beam = listen(SEA.recording + 100 * HISS * np.isin(range(6), hissing))
    assert beam.noisy == beam.dead == hissing and {note.code for note in beam.notes} == {"noisy-sensor"}
    assert gain(beam) == pytest.approx(1, abs=0.04)


def test_two_sensors_that_work_outvote_four_that_do_not():
    assert listen(np.where(np.arange(6) < 2, SEA.recording, HISS / 100)).dead == (2, 3, 4, 5)


@pytest.mark.parametrize("turned", [(0,), (3,), (1, 4)])
def test_reversed_sensors_are_corrected_but_by_the_plain_sum(turned):
    recording = SEA.recording * np.where(np.isin(range(6), turned), -1, 1)
    beam, plain = listen(recording), listen(recording, method="sum")
    assert beam.reversed == plain.reversed == turned and beam.dead == ()
    np.testing.assert_allclose(beam.signal, listen(SEA.recording).signal, atol=1e-4)
    assert gain(plain) == pytest.approx(1 - len(turned) / 3, abs=0.03) and "left as it is" in plain.notes[0]


def test_a_standing_wave_is_not_taken_for_a_reversal():
    time = np.arange(4000)[:, None] / 8000
    for seed in range(30):
        rng = np.random.default_rng(seed)
        line = ap.Array.line(3 + seed % 4, 0.6)
        paths = [line.delays(rng.uniform(-90, 90)) + rng.random() for _ in range(2)]
        recording = (
            sum(30 * np.cos(1800 * np.pi * (time - delays)) for delays in paths) + HISS[:4000, : len(line)]
        )
        assert ap.beamform(recording, 8000, line, method="sum").reversed == ()


def test_a_sensor_that_dies_is_used_while_it_lives():
    recording = ap.scene("ship", duration=4, rng=4).noise
    broken = recording * np.where(np.arange(80_000)[:, None] < 50_000, 1, [0, 1, 1, 1, 1, 1])
    beam = listen(broken)
    assert beam.dead == (0,)
    np.testing.assert_array_equal(beam.signal[:30_000], listen(recording).signal[:30_000])
