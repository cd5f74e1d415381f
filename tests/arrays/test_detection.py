import numpy as np
import pytest
from scipy import signal, stats
from textbook import arrays as textbook

import antiphase as ap
from antiphase.arrays.bands import Band
from antiphase.arrays.detection import Detector, Listing
from antiphase.arrays.template import Baseband, Template

FS = 20_000
SWEEP, TONE = ap.lfm(3500, 4500, 0.1, FS), ap.cw(4000, 0.1, FS)


def in_noise(pulses, length, seed=0):
    heard = np.random.default_rng(seed).normal(size=length)
    for start, pulse in pulses.items():
        heard[start : start + len(pulse)] += pulse
    return heard


def test_the_score_is_the_normalised_matched_filters():
    sea = ap.scene("diffuse", snr_db=-10, duration=0.5, arrival=0.2, rng=0)
    beam = ap.beamform(sea.recording, FS, sea.array, 0, sea.band, method="sum").signal
    hits, scores = ap.detect(beam, SWEEP, FS, 1e-3), textbook.matched_scores(beam, SWEEP)
    assert hits.times == pytest.approx([scores.argmax() / FS], abs=1e-4)
    assert hits.scores == pytest.approx([scores.max()], rel=0.2)
    assert hits.trace_times[hits.trace.argmax()] == pytest.approx(0.2, abs=3e-4)
    assert hits.trace.max() == pytest.approx(hits.scores[0], rel=0.1)


@pytest.mark.parametrize("phase", [0, 1.5, 3])
def test_pulses_are_found_at_any_time_and_phase(phase):
    starts = [0, 5003, 7003, 18_000]
    pulse = ap.lfm(3500, 4500, 0.1, FS, phase=phase)
    hits = ap.detect(1e-12 * in_noise(dict.fromkeys(starts, pulse), 20_000), SWEEP, FS, 1e-3)
    assert hits.times == pytest.approx(np.divide(starts, FS), abs=1e-4)
    assert hits.snrs_db == pytest.approx(10 * np.log10(0.5 / (np.ptp(hits.band) / (FS / 2))), abs=1.5)


def test_doppler_is_measured():
    heard = in_noise({6000: ap.cw(4000 * 1.006, 0.1, FS)}, 15_000)
    assert ap.detect(heard, TONE, FS, 1e-3, doppler=0.01).dopplers == pytest.approx([0.006], abs=6e-4)
    assert ap.detect(heard, TONE, FS, 1e-3).scores.max(initial=0) < 0.1


def test_a_pulse_on_the_border_of_two_stretches_is_found_once():
    starts = Listing(Template(SWEEP).baseband, 400_000, 2000, 2000).length + np.array([-3000, -1, 2500])
    heard = in_noise(dict.fromkeys(starts, SWEEP), 400_000)
    hits = Detector(SWEEP, FS, len(heard), 1e-3).search(np.array_split(heard, 7))
    assert hits.times == pytest.approx(np.divide(starts, FS), abs=1e-4)


@pytest.mark.parametrize(("name", "waveform"), [("ship", "cw"), ("shrimp", "lfm")])
def test_the_false_alarm_rate_is_the_one_asked_for(name, waveform):
    rate, trials, alarms = 0.1, 150, 0
    for seed in range(1000, 1015):
        sea = ap.scene(
            name, waveform, duration=2.5, fs=4000, band=(500, 1500), array=ap.Array.line(6, 0.5), rng=seed
        )
        beam = ap.beamform(sea.noise, sea.fs, sea.array, 0, sea.band, method="sum").signal
        alarms += sum(len(ap.detect(piece, sea.template, sea.fs, rate)) > 0 for piece in np.split(beam, 10))
    assert stats.binomtest(alarms, trials, rate, alternative="greater").pvalue > 0.01
    assert alarms >= trials * rate / 3


@pytest.mark.parametrize(("width", "gain"), [(40, 2), (25, 10), (200, 10)])
def test_a_hump_at_the_tone_raises_no_more_alarms(width, gain):
    tone, hump = (
        ap.cw(1500, 0.1, 4000),
        np.where(abs(np.fft.rfftfreq(3000, 1 / 4000) - 1500) < width / 2, gain, 1),
    )
    heard = (np.fft.irfft(np.fft.rfft(in_noise({}, 3000, seed)) * hump) for seed in range(60))
    assert sum(len(ap.detect(each, tone, 4000, 0.05)) > 0 for each in heard) <= 6


def test_whitening_finds_a_sweep_under_sloping_noise():
    sweep, heard = ap.lfm(100, 6000, 0.1, FS), signal.lfilter([1], [1, -0.99], in_noise({}, FS))
    heard[9000:11_000] += 0.3 * sweep
    assert ap.detect(heard, sweep, FS, 1e-3).times == pytest.approx([0.45], abs=1e-4)
    assert abs(textbook.matched_scores(heard, sweep).argmax() - 9000) > 10


@pytest.mark.parametrize(("apart", "gain", "phase"), [(30, 1, 0), (30, 1, 3), (80, 0.3, 1), (900, 4, 2)])
def test_overlapping_arrivals_are_listed_with_their_own_snrs(apart, gain, phase):
    echo = gain * ap.lfm(3500, 4500, 0.1, FS, phase=phase)
    hits = ap.detect(in_noise({8000: 3 * SWEEP, 8000 + apart: 3 * echo}, FS), SWEEP, FS, 1e-3)
    assert hits.times * FS == pytest.approx([8000, 8000 + apart], abs=2)
    snr = 10 * np.log10(4.5 / (np.ptp(hits.band) / (FS / 2)))
    assert hits.snrs_db == pytest.approx([snr, snr + 20 * np.log10(gain)], abs=1.5)


@pytest.mark.parametrize("level", [0.5, 1000])
def test_a_train_of_tones_does_not_mask_itself(level):
    starts = np.arange(1000, 38_000, 4000)
    hits = ap.detect(in_noise(dict.fromkeys(starts, level * TONE), 40_000), TONE, FS, 1e-3)
    assert hits.times == pytest.approx(starts / FS, abs=0.01)


@pytest.mark.parametrize("seconds", [0.25, 1, 5])
def test_a_steady_tone_is_no_train_of_pulses(seconds):
    tone = ap.cw(4000, seconds, FS)
    assert len(ap.detect(in_noise({0: 3 * tone}, len(tone)), TONE, FS, 0.01)) == 0


@pytest.mark.parametrize(("template", "band"), [(TONE, (3900, 4100)), (SWEEP, (3800, 4200))])
@pytest.mark.parametrize("snr_db", [-8, 30])
def test_a_pulse_is_found_in_a_beam_that_cuts_its_band(template, band, snr_db):
    sea = ap.scene("diffuse", "cw" if template is TONE else "lfm", snr_db, duration=1, arrival=0.4, rng=0)
    beam = ap.beamform(sea.recording, FS, sea.array, 0, band, method="sum").signal
    for told in (None, band):
        assert ap.detect(beam, template, FS, 1e-3, band=told).times == pytest.approx([0.4], abs=0.01)


def test_a_loud_tone_off_its_frequency_is_listed_once():
    assert len(ap.detect(in_noise({6000: 100 * ap.cw(4004, 0.1, FS)}, 15_000), TONE, FS, 0.01)) == 1


def test_a_rate_for_each_second():
    hits = ap.detect(in_noise({}, 200_000), ap.lfm(300, 550, 0.1, 2000), 2000, 0.3, per=1)
    assert 20 <= len(np.unique(hits.times.astype(int))) <= 42


def test_silence_holds_nothing():
    assert len(ap.detect(np.zeros(9000), SWEEP, FS)) == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((np.ones(100), SWEEP, FS), "more than the signal's"),
        ((np.ones((3000, 2)), SWEEP, FS), "beamform"),
        ((np.ones(3000), np.zeros(99), FS), "template must be"),
        ((np.ones(3000), SWEEP, FS, 0), "false_alarm"),
        ((np.ones(3000), SWEEP, FS, 5), "false_alarm"),
    ],
)
def test_bad_input_is_named(arguments, words):
    with pytest.raises(ValueError, match=words):
        ap.detect(*arguments)


def ringing(seed):
    """Two seconds of hiss and 150 resonances, each struck once, at 4 kHz."""
    rng, time = np.random.default_rng(seed), np.arange(800) / 4000
    rings = {
        start: rng.exponential(1.5) * np.exp(-time / 0.04) * np.sin(2 * np.pi * rng.uniform(400, 1600) * time)
        for start in rng.integers(7200, size=150)
    }
    return in_noise(rings, 8000, seed)


def test_noise_that_rings_raises_the_threshold_but_hides_no_loud_pulse():
    tone = ap.cw(1000, 0.1, 4000)
    assert sum(len(ap.detect(ringing(seed), tone, 4000, 0.01)) > 0 for seed in range(30)) <= 2  # Gaussian: 20
    hits = ap.detect(ringing(0) + np.pad(5 * tone, 3800), tone, 4000, 0.01)
    assert hits.times == pytest.approx([0.95], abs=0.02)
    assert hits.threshold > 1.5 * ap.detect(in_noise({}, 8000), tone, 4000, 0.01).threshold


def test_a_click_does_not_ring_on_in_a_band_that_reaches_0_hz():
    wave = abs(Baseband(Band(0, 0.15)).of(signal.unit_impulse(8000, 1000)))
    assert wave[1500:].max() < 1e-4 * wave.max()
