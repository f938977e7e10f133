import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import sdpkit as sk
from sdpkit._validation.annotations import get_original_mask

NOISE = np.random.default_rng(0).normal(size=(4, 2, 200))
PHASE = 2 * np.pi * np.arange(1001)
TONES = np.array([3 * np.cos(0.01 * PHASE), 2 * np.sin(0.06 * PHASE), np.cos(0.23 * PHASE + 1)])


@pytest.fixture(params=[sk.VMD(3), sk.EMD(3), sk.EEMD(3, n_trials=2, random_state=0)], ids=repr)
def decomposer(request):
    return clone(request.param)


def compute_correlations(modes, expected):
    return np.array([np.corrcoef(a, b)[0, 1] for a, b in zip(modes, expected, strict=True)])


def compute_vmdpy_modes(x, n_modes, alpha, tau=0):
    modes, _, centers = pytest.importorskip("vmdpy").VMD(x, alpha, tau, n_modes, 0, 1, 1e-7)
    return modes[np.argsort(centers[-1])]


@pytest.mark.parametrize(
    ("n_modes", "alpha", "tau", "offset"), [(6, 2000, 0, 0), (3, 300, 0, 2), (4, 1000, 2, 0)]
)
def test_vmd_matches_vmdpy(signals, n_modes, alpha, tau, offset):
    x = signals.data[3][:512] / signals.data[3][:512].std() + offset
    modes = sk.VMD(n_modes, alpha, tau=tau).fit_transform([x])[0]
    expected = compute_vmdpy_modes(x, n_modes, alpha, tau)
    assert compute_correlations(modes, expected).min() > 0.999
    np.testing.assert_allclose(modes.std(axis=1), expected.std(axis=1), rtol=2e-3)


def test_vmd_matches_vmdpy_on_real_recordings(cwru):
    X = np.array([x[:1024] for x in cwru(loads=1).data[::3]])
    for x, modes in zip(X, sk.VMD().fit_transform(X), strict=True):
        assert compute_correlations(modes, compute_vmdpy_modes(x, 6, 2000)).min() > 0.999


@pytest.mark.parametrize(("decomposer", "expected"), [(sk.VMD(3), TONES), (sk.EMD(3), TONES[::-1])])
def test_tones_of_an_odd_length_signal_are_separated(decomposer, expected):
    modes = decomposer.fit_transform([TONES.sum(axis=0)])[0]
    assert compute_correlations(modes[:, 100:-100], expected[:, 100:-100]).min() > 0.98


@pytest.mark.parametrize("tau", [0.5, 2])
def test_vmd_with_dual_ascent_reconstructs_the_signal(tau):
    x = NOISE[0, 0]
    errors = [
        np.std(sk.VMD(4, 100, tau=step).fit_transform([x])[0].sum(axis=0) - x) for step in (0, tau)
    ]
    assert errors[1] < 1e-3 < 0.05 < errors[0]


def test_emd_gives_zeros_for_missing_modes():
    modes = sk.EMD(20).fit_transform(NOISE[:1, 0])[0]
    assert modes[:3].any(axis=1).all()
    assert not modes[10:].any()


def test_eemd_keeps_a_tone_out_of_the_mode_of_an_intermittent_one():
    tone = np.sin(0.02 * PHASE[:400])
    x = tone + 0.2 * np.sin(0.3 * PHASE[:400]) * (np.abs(np.arange(400) - 200) < 20)
    first_modes = [
        step.fit_transform([x])[0, 0] for step in (sk.EMD(1), sk.EEMD(1, 10, 0.2, random_state=0))
    ]
    plain, ensemble = np.abs(compute_correlations(first_modes, [tone, tone]))
    assert ensemble < 0.2 < 0.8 < plain


def test_eemd_draws_its_seed_in_fit():
    first, second = (sk.EEMD(2, n_trials=1).fit(NOISE) for _ in range(2))
    np.testing.assert_array_equal(first.transform(NOISE[:1]), first.transform(NOISE[:1]))
    assert not np.allclose(first.transform(NOISE[:1]), second.transform(NOISE[:1]))


def test_output_follows_the_input_layout(decomposer):
    modes = decomposer.fit_transform(NOISE)
    assert modes.shape == (4, 6, 200)
    by_window = decomposer.transform(NOISE.reshape(2, 2, 2, 200))
    np.testing.assert_array_equal(by_window, modes.reshape(2, 2, 6, 200))
    np.testing.assert_array_equal(decomposer.transform([NOISE[:1], NOISE[1:]])[1], modes[1:])
    short, long = decomposer.transform([NOISE[0, :, :99], NOISE[1]])
    assert short.shape == (6, 99)
    np.testing.assert_array_equal(long, modes[1])
    np.testing.assert_array_equal(decomposer.fit_transform(NOISE[:, 1]), modes[:, 3:])


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_modes_scale_with_the_unit(decomposer, unit):
    expected = decomposer.fit_transform(NOISE[:1])
    np.testing.assert_allclose(decomposer.transform(NOISE[:1] * unit) / unit, expected, atol=1e-5)


def test_integers_are_accepted_and_constant_signals_give_constant_modes(decomposer):
    X = np.array([NOISE[0, 0] * 9000, np.zeros(200), np.full(200, 7)]).astype(np.int16)
    X.flags.writeable = False
    modes = decomposer.fit_transform(X)
    np.testing.assert_allclose(modes, decomposer.transform(X.astype(float)))
    np.testing.assert_allclose(modes[1:].std(axis=-1), 0, atol=1e-5)


def test_vmd_is_independent_of_threads_and_chunks(monkeypatch):
    expected = sk.VMD().fit_transform(NOISE)
    monkeypatch.setattr("sdpkit.decomposition._vmd.CHUNK_SAMPLES", 1)
    np.testing.assert_array_equal(sk.VMD(n_jobs=2).fit_transform(NOISE), expected)


def test_marks_of_augmented_copies_are_kept():
    windows = sk.NoiseAugmenter(1, random_state=0).fit_transform(NOISE[None])
    mask = get_original_mask(sk.VMD(2).fit_transform(windows))
    assert mask.tolist() == [True, False] * 4


@pytest.mark.parametrize("is_fused", [False, True])
def test_pipeline_is_saved_and_works_in_diagnose(decomposer, is_fused, signals, tmp_path):
    options = {"image_size": 8, "flatten": True}
    steps = (
        [sk.FusionSDP(decomposer, **options)] if is_fused else [decomposer, sk.SDPImager(**options)]
    )
    segmenter = sk.OverlapSegmenter(256, fs=signals.fs)
    model = make_pipeline(segmenter, *steps, sk.WindowVotingClassifier(LogisticRegression()))
    X = [x[: 600 + 10 * k] for k, x in enumerate(signals.data[::3])]
    sk.save_model(model.fit(X, signals.target[::3]), tmp_path / "model")
    loaded = sk.load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(X[:1]), model.predict_proba(X[:1]))
    assert sk.diagnose(loaded, X[1], signals.fs).label == model.predict(X[1:2])[0]


@pytest.mark.parametrize(
    ("decomposer", "message"),
    [
        (sk.VMD(0), "n_modes == 0"),
        (sk.VMD(10**6), "n_modes must be at most 128"),
        (sk.VMD(alpha=-1), "alpha must be"),
        (sk.VMD(tau=5), "tau must be a number from 0 to 2"),
        (sk.VMD(tol=np.nan), "tol must be"),
        (sk.VMD(max_iterations=0), "max_iterations == 0"),
        (sk.EMD(100), "Row 0 has windows of 100 samples, too short for n_modes=100"),
        (sk.EEMD(noise_std=0), "noise_std must be"),
        (sk.EEMD(n_trials=10**12), "Lower n_trials"),
    ],
)
def test_invalid_parameters_raise_value_error(decomposer, message):
    with pytest.raises(ValueError, match=message):
        decomposer.fit_transform(NOISE[..., :100])


def test_invalid_input_raises_value_error(decomposer):
    decomposer.fit(NOISE)
    with pytest.raises(ValueError, match="Row 1 contains NaN"):
        decomposer.transform([NOISE[0], NOISE[1] * np.nan])
    with pytest.raises(ValueError, match="channel count of row 0 is 1"):
        decomposer.transform(NOISE[:, 0])
    with pytest.raises(ValueError, match=r"Row 1 holds data of the shape \(2, 99\)"):
        decomposer.transform([NOISE, NOISE[..., :99]])


def test_missing_library_raises_import_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "PyEMD", None)
    with pytest.raises(ImportError, match=r"sdpkit\[emd\]"):
        sk.EMD().fit(NOISE)
