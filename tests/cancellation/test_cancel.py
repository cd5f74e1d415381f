"""`cancel` is scored against a known wanted signal, since less power alone may mean that it was eaten."""

import numpy as np
import pytest
from cancellation.scenes import FS, decibels, delayed, heard, noise, path, snr, tone, voice
from scipy import signal

import antiphase as ap
from antiphase.cancellation import estimation, job
from antiphase.signals.resample import warp

N = 20_000
TIME = np.arange(N)
WANTED, SOURCE = voice(N), noise(N)
NOISE = heard(SOURCE)


def cleaned(primary, reference, **options):
    return ap.cancel(primary, reference, FS, **options).cleaned


def test_the_start_is_as_clean_as_the_end_and_the_path_is_learnt():
    result = ap.cancel(WANTED + NOISE, SOURCE, FS)
    error = result.cleaned - WANTED
    assert max(np.std(error[:500]), np.std(error[-500:])) < 0.03
    np.testing.assert_allclose(result.cleaned + result.noise, WANTED + NOISE, atol=1e-12)
    learnt = np.interp(np.arange(32), result.channels[0].lags[:, 0], result.channels[0].response[:, 0])
    np.testing.assert_allclose(learnt, path(32), atol=0.02)
    assert (result.delay, result.drift_ppm, result.method, result.notes) == (0, 0, "weighted least squares", ())
    assert [result.reduction_db, result.coherence_limit_db] == pytest.approx([3, 3], abs=0.3)


@pytest.mark.parametrize("delay", [-20, 20, -6000, 12_000])
def test_the_delay_is_found_in_either_direction(delay):
    result = ap.cancel(WANTED + delayed(NOISE, delay), SOURCE, FS)
    assert result.delay == delay and snr(result.cleaned, WANTED) > 28


@pytest.mark.parametrize("ppm", [-300, 25, 900])
def test_the_drift_is_found(ppm):
    source = signal.lfilter(*signal.butter(6, 0.7), noise(2 * N))
    dense = signal.resample_poly(source, 64, 1)
    other_clock = np.interp(
        np.arange(2 * N) * (1 - ppm * 1e-6) - 30.3, np.arange(len(dense)) / 64, dense, left=0
    )
    result = ap.cancel(voice(2 * N) + heard(other_clock), source, FS)
    assert result.drift_ppm == pytest.approx(ppm, abs=2) and snr(result.cleaned, voice(2 * N)) > 30


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("wanted", [tone(1500), noise(1500, 9)], ids=["tone", "white"])
def test_a_short_table_is_cleaned_as_by_least_squares_of_the_right_length(wanted, seed):
    source = noise(1500, seed)
    primary, table = wanted + 3 * heard(source, 4, seed), np.array([delayed(source, k) for k in range(4)]).T
    best = snr(primary - table @ np.linalg.lstsq(table, primary)[0], wanted)
    assert snr(cleaned(primary, source), wanted) > best - 3


@pytest.mark.parametrize("length", [300, 1500])
def test_no_part_of_a_wanted_tone_is_made_from_broadband_noise(length):
    for seed in range(12):
        source, wanted = noise(length, seed), 4 * tone(length, 9 + 3 * seed)
        assert snr(cleaned(wanted + source, source), wanted) > 15


def test_a_loud_wanted_tone_is_not_eaten():
    assert snr(cleaned(14 * tone(N) + delayed(heard(SOURCE, 8), -400), SOURCE), 14 * tone(N)) > 35


@pytest.mark.parametrize("wanted", [WANTED, tone(N, 20), tone(N, 57 / 2)], ids=["voice", "tone", "harmonic"])
def test_a_tone_as_the_reference_removes_that_tone_alone(wanted):
    result = ap.cancel(wanted + tone(N, 57, 1), tone(N, 57), FS)
    assert snr(result.cleaned, wanted) > 25 and abs(result.delay) < 57


@pytest.mark.parametrize("phase", [0.3, 2, 4])
def test_one_pure_tone_beside_another_goes_at_any_phase(phase):
    assert snr(cleaned(tone(N, 20) + tone(N, 57, phase), tone(N, 57)), tone(N, 20)) > 25


def test_a_weak_tone_of_few_cycles_goes_although_it_predicts_itself():
    assert snr(cleaned(tone(3000, 20) + 0.3 * tone(3000, 57, 1), tone(3000, 57)), tone(3000, 20)) > 25


@pytest.mark.parametrize("delay", [0, 345, -800])
@pytest.mark.parametrize("hiss", [0, 1e-3])
def test_a_few_knocks(delay, hiss):
    source = 8 * SOURCE * np.exp(-((TIME - 900) % 6500) / 100)
    reference = source + hiss * noise(N, 1)
    assert snr(cleaned(WANTED + delayed(heard(source, 100), delay), reference), WANTED) > 20


def test_noise_that_starts_near_the_end():
    source = SOURCE * (TIME > 0.9 * N)
    assert snr(cleaned(WANTED + 3 * heard(source), source), WANTED) > 20


@pytest.mark.parametrize(
    ("changing", "least"),
    [
        (np.where(TIME < 8500, NOISE, heard(SOURCE, seed=1)), 25),
        (np.where(TIME < N // 2, NOISE, -NOISE), 20),
        (np.where(TIME < N // 2, NOISE, delayed(NOISE, 700)), 22),
        (NOISE * np.cos(2 * TIME / N) + heard(SOURCE, seed=1) * np.sin(2 * TIME / N), 12),
    ],
    ids=["jump", "sign", "lost samples", "glide"],
)
def test_a_path_that_changes_is_followed(changing, least):
    assert snr(cleaned(WANTED + changing, SOURCE), WANTED) > least


@pytest.mark.parametrize(("height", "least"), [(60, 15), (1e9, 25)])
def test_spikes_in_one_sensor_do_not_throw_it(height, least):
    spike = height * (TIME == 9000)
    assert snr(cleaned(WANTED + NOISE, SOURCE + spike), WANTED) > least
    assert snr(cleaned(WANTED + NOISE + spike, SOURCE) - spike, WANTED) > 25


def test_what_only_the_reference_hears_stays_out():
    bump = 40 * noise(N, 1) * (np.abs(TIME - 9000) < 300)
    output = cleaned(WANTED + NOISE, SOURCE + bump)
    assert snr(output, WANTED) > 10 and np.abs(output).max() < 1.05 * np.abs(WANTED + NOISE).max()


def test_heavy_tailed_noise():
    source = np.random.default_rng(0).standard_cauchy(N)
    assert snr(cleaned(WANTED + heard(source), source), WANTED) > 15


def test_a_muted_stretch_stays_silent():
    on = np.abs(TIME - 10_000) > 3000
    output = cleaned((WANTED + NOISE) * on, SOURCE)
    assert np.abs(output[~on]).max() < 0.02 and snr(output, WANTED * on) > 20


@pytest.mark.parametrize("length", [1500, N])
@pytest.mark.parametrize("bend", [lambda x: heard(np.tanh(2 * x), 4), lambda x: np.tanh(2 * heard(x, 4))])
def test_saturation_is_undone(bend, length):
    wanted, source = 0.1 * tone(length), noise(length)
    primary, table = wanted + bend(source), np.array([delayed(source, k) for k in range(-8, 24)]).T
    linear = snr(primary - table @ np.linalg.lstsq(table, primary)[0], wanted)
    result = ap.cancel(primary, source, FS)
    assert "multi-kernel" in result.method and snr(result.cleaned, wanted) > linear + 12


def test_several_primaries_and_references():
    sources = noise(N, 2, channels=3)
    first = WANTED + heard(sources[:, 0]) + delayed(heard(sources[:, 1], seed=1), 500)
    result = ap.cancel(np.c_[first, voice(N, 1)], np.c_[sources, sources[:, 0], np.zeros(N)], FS)
    assert snr(result.cleaned[:, 0], WANTED) > 25 and not result.noise[:, 1].any()
    assert result.reduction_db.shape == (2,) and result.notes[0].startswith("Channel 1: The reference explains")


KINDS = {
    "white": noise,
    "voice": voice,
    "walk": lambda length, seed: np.cumsum(noise(length, seed)),
    "tone": lambda length, seed: tone(length, 17 + 13 * seed),
    "clicks": lambda length, seed: np.random.default_rng(seed).standard_cauchy(length),
}


@pytest.mark.parametrize("length", [300, 1500, 6000])
@pytest.mark.parametrize("kind", KINDS)
def test_an_unrelated_reference_changes_nothing(kind, length):
    primary = KINDS[kind](length, 0)
    for other in (*(make(length, 1) for make in KINDS.values()), np.zeros(length), np.ones(length)):
        result = ap.cancel(primary, other, FS)
        assert decibels(result.noise, primary) < -25
        assert result.noise.any() or (result.method == "none" and "explains nothing" in result.notes[0])


def test_two_signals_that_wander_are_not_taken_for_related():
    walks = np.cumsum(noise(1500, channels=40), axis=0).T
    assert not any(
        ap.cancel(one, other, 500).noise.any() for one, other in zip(walks[::2], walks[1::2], strict=True)
    )


def test_a_reference_that_is_the_primary_is_named_and_not_used():
    with pytest.warns(UserWarning, match="reference holds the wanted signal"):
        result = ap.cancel(WANTED + NOISE, 2 * (WANTED + NOISE), FS)
    assert not result.noise.any() and "holds the wanted signal" in result.notes[0]


@pytest.mark.parametrize("leak", [[0.1], [0, 0.25, -0.1]])
def test_a_reference_that_also_hears_the_wanted_signal_does_not_eat_it(leak):
    result = ap.cancel(WANTED + 0.1 * NOISE, 0.1 * SOURCE + np.convolve(WANTED, leak)[:N], FS)
    assert snr(result.cleaned, WANTED) > 28 and [note.code for note in result.notes] == ["crosstalk"]


def test_a_leak_through_a_room():
    result = ap.cancel(WANTED + 0.1 * heard(SOURCE, 200), 0.1 * SOURCE + 0.07 * heard(WANTED, 200, 1), FS)
    assert snr(result.cleaned, WANTED) > 22 and [note.code for note in result.notes] == ["crosstalk"]


@pytest.mark.parametrize(
    ("wanted", "source"),
    [
        (WANTED[:2000], tone(2000, 13) + tone(2000, 5.3) + 0.01 * SOURCE[:2000]),
        (tone(2000, 9) + 0.01 * noise(2000, 1), signal.lfilter([0.01], [1, -1.89, 0.891], SOURCE[:2000])),
    ],
    ids=["voice in tones", "tone in rumble"],
)
def test_a_leak_is_not_brought_up_in_bands_that_hold_no_noise(wanted, source):
    source, coupled = source / source.std(), heard(source, 6)
    primary = wanted / wanted.std() + 0.2 * coupled / coupled.std()
    assert snr(cleaned(primary, source + 0.3 * wanted / wanted.std()), wanted / wanted.std()) > 13


@pytest.mark.parametrize("delay", [0, 17])
def test_a_weak_noise_in_a_few_hundred_samples(delay):
    source, wanted = noise(420), signal.lfilter([1], [1, -1.6, 0.9], noise(400, 1))
    coupled = 0.7 * heard(source, 3)[20 - delay :][:400]
    assert snr(cleaned(wanted + coupled, source[20:]), wanted) > decibels(wanted, coupled) + 5


def test_frequent_gaps():
    primary = np.where(TIME % 7, WANTED + NOISE, np.nan)[:4000]
    known = ~np.isnan(primary)
    assert snr(cleaned(primary, SOURCE[:4000], gaps="keep")[known], WANTED[:4000][known]) > 15


@pytest.mark.parametrize("gain", [1, 1 - 0.8 * (TIME > 15_000)], ids=["steady", "ducked after the excerpt"])
def test_an_excerpt_shows_the_path_of_a_long_section(gain, monkeypatch):
    monkeypatch.setattr(estimation, "LONG", 10_000)
    monkeypatch.setattr(estimation, "_PREVIEW", 5000)
    result = ap.cancel(0.1 * WANTED + gain * delayed(heard(SOURCE, 200), 300), SOURCE, FS)
    assert result.delay == 300 and snr(result.cleaned, 0.1 * WANTED) > 15


@pytest.mark.parametrize(
    "gain", [1 - 0.8 * (np.abs(TIME - 7000) < 2000), np.exp(np.sin(TIME / 1500))], ids=["ducking", "AGC"]
)
def test_a_gain_in_front_of_the_microphone_is_followed(gain):
    assert decibels(gain * NOISE, cleaned(gain * (0.03 * WANTED + NOISE), SOURCE) - 0.03 * gain * WANTED) > 30


def test_dropped_buffers_are_followed():
    kept = TIME % 4000 < 3920
    result = ap.cancel((0.1 * WANTED + NOISE)[kept], SOURCE, FS)
    assert "steps of the delay" in result.method and snr(result.cleaned, 0.1 * WANTED[kept]) > 20


def test_references_with_a_common_mode_and_a_very_loud_noise():
    other = noise(N, 1)
    result = ap.cancel(WANTED + 3 * other, np.c_[300 * SOURCE + other, 300 * SOURCE], FS)
    assert snr(result.cleaned, WANTED) > 38 and snr(cleaned(WANTED + 2000 * SOURCE, SOURCE), WANTED) > 38
    assert result.channels[0].response.sum(axis=0) == pytest.approx([3, -3], abs=0.05)


def test_gaps_stay_gaps_and_the_rest_is_cleaned():
    primary, reference = WANTED + NOISE, SOURCE.copy()
    primary[3000:3500] = primary[::997] = reference[12_000:12_100] = np.nan
    result = ap.cancel(primary, reference, FS, gaps="keep")
    known = ~np.isnan(primary) & (np.abs(TIME - 12_060) > 80)
    assert (np.isnan(result.cleaned) == np.isnan(primary)).all() and snr(
        result.cleaned[known], WANTED[known]
    ) > 28
    assert np.isnan(cleaned(np.nan * primary, reference, gaps="keep")).all()
    assert not ap.cancel(WANTED, np.nan * reference, FS, gaps="keep").noise.any()


def test_a_reference_at_another_rate_and_progress():
    source, done = signal.lfilter(*signal.butter(8, 0.6), SOURCE), []
    faster = signal.resample_poly(source, 3, 2)
    output = cleaned(
        np.c_[WANTED + heard(source), WANTED - source], faster, reference_fs=1.5 * FS, progress=done.append
    )
    assert snr(output, np.c_[WANTED, WANTED]) > 25 and sum(done) == N and len(done) > 1


def test_channels_share_a_clock():
    source = signal.lfilter(*signal.butter(6, 0.7), SOURCE)
    other_clock = warp(source, 0, 1 - 2e-4, N)
    result = ap.cancel(np.c_[WANTED + 0.1 * other_clock, voice(N, 1) + heard(other_clock)], source, FS)
    assert result.drift_ppm[0] == result.drift_ppm[1] == pytest.approx(200, abs=2)


def test_pandas_keeps_its_index_and_names():
    pandas = pytest.importorskip("pandas")
    table = pandas.DataFrame({"left": (WANTED + NOISE)[:2000], "right": WANTED[:2000]}, index=TIME[:2000] / FS)
    result = ap.cancel(table, pandas.Series(SOURCE[:2000]), FS)
    pandas.testing.assert_frame_equal(result.cleaned + result.noise, table)
    assert result.notes[0].startswith("right: ") and cleaned(table["left"], SOURCE[:2000]).name == "left"


@pytest.mark.parametrize(("one", "other"), [(1e-9, 1e-9), (1e6, 1), (1, 1e-9), (1e-90, 1e90), (1e90, 1)])
def test_units_change_nothing(one, other):
    primary, source = (WANTED + NOISE)[:4000], SOURCE[:4000]
    usual, scaled = ap.cancel(primary, source, FS), ap.cancel(one * primary, other * source, FS)
    np.testing.assert_allclose(scaled.cleaned / one, usual.cleaned, atol=1e-3)
    assert scaled.reduction_db == pytest.approx(usual.reduction_db, abs=0.01)


def test_offsets_stay_and_number_types_are_kept():
    primary, source = (WANTED + NOISE)[:8000], SOURCE[:8000]
    assert snr(cleaned(primary + 100, source + 1000) - 100, WANTED[:8000]) > 25
    assert snr(cleaned((3000 * primary).astype("i2"), (5000 * source).astype("i2")) / 3000, WANTED[:8000]) > 25
    single = primary.astype("f4")[:, None]
    single.flags.writeable = False
    output = cleaned(single, source.tolist())
    assert (output.dtype, output.shape) == (np.float32, (8000, 1))


@pytest.mark.parametrize("length", [0, 1, 5, 31, 32, 64])
def test_any_length_and_silence(length):
    primary = (0.1 * tone(N) + SOURCE)[:length]
    assert (
        np.sum((cleaned(primary, SOURCE[:length]) - 0.1 * tone(length)) ** 2)
        <= np.sum(SOURCE[:length] ** 2) + 1e-9
    )
    np.testing.assert_array_equal(cleaned(np.zeros(length), SOURCE[:length]), np.zeros(length))


def test_lengths_may_differ():
    result = ap.cancel(WANTED + NOISE, SOURCE[:15_000], FS)
    assert snr(result.cleaned[:14_000], WANTED[:14_000]) > 25 and "lengths differ" in result.notes[0]


def test_a_given_filter_runs_on_the_aligned_signals_and_is_left_alone():
    given = ap.FrequencyKalman(64)
    result = ap.cancel(WANTED + delayed(NOISE, -500), SOURCE, FS, filter=given)
    assert result.method == repr(given) and not given.weights.any() and snr(result.cleaned, WANTED) > 15


def test_sections_join_without_a_seam_and_a_far_start_is_found(monkeypatch):
    monkeypatch.setattr(job, "SECTION", 10_000)
    monkeypatch.setattr(job, "REACH", 1000)
    source = noise(100_000)
    primary = voice(40_000) + heard(source)[60_000:]
    result = ap.cancel(primary, source, FS)
    assert result.delay == -60_000 and np.abs(result.cleaned - voice(40_000)).max() < 0.2


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((np.where(TIME == 7, np.nan, 1), SOURCE, FS), {}, 'primary holds nan at index 7. Pass gaps="keep"'),
        ((WANTED, SOURCE, FS), {"gaps": "fill"}, "gaps must be one of"),
        ((WANTED, None, FS), {"hum": "mains"}, "or 'auto'"),
        ((WANTED, np.where(TIME == 9, np.inf, 1), FS), {}, "reference holds inf at index 9"),
        ((WANTED, np.zeros((3, N)), FS), {}, r"transposed; expected \(samples, channels\)"),
        ((1e200 * WANTED, SOURCE, FS), {}, "too large"),
        ((WANTED + 1j, SOURCE, FS), {}, "complex"),
        ((WANTED, SOURCE), {}, "fs is missing"),
        ((WANTED, SOURCE, 0), {}, "fs must be"),
        ((WANTED, None, FS), {}, "no reference"),
        ((WANTED, np.zeros((N, 33)), FS), {}, "above the limit of 32"),
        ((WANTED, SOURCE, FS), {"filter": "nlms"}, "filter must be a filter"),
        ((WANTED, None, 100), {"hum": 50}, "below half of fs"),
        ((WANTED[:100], None, FS), {"hum": 50}, "too short"),
    ],
)
def test_bad_input_is_named(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        ap.cancel(*arguments, **options)
