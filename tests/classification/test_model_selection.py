"""Window scores and parameter searches."""

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import sdpkit as sk


@pytest.fixture(scope="module")
def noisy_signals():
    return sk.make_bearing_signals(3, duration=0.5, snr_db=-3, random_state=0)


def make_voting_pipeline(**options):
    steps = (
        sk.STFTImager(image_size=8, flatten=True),
        sk.WindowVotingClassifier(RidgeClassifierCV()),
    )
    return make_pipeline(sk.HighPassFilter(), sk.OverlapSegmenter(256, **options), *steps)


def test_window_scorer_scores_each_window(noisy_signals):
    model = make_voting_pipeline().fit(noisy_signals.data[::3], noisy_signals.target[::3])
    X, y = (
        [x[: 3000 + 700 * k] for k, x in enumerate(noisy_signals.data[1::3])],
        noisy_signals.target[1::3],
    )
    windows, labels, _ = model[1].segment(model[0].transform(X), y)
    expected = model[1:].score(windows, labels)
    assert 0.3 < expected < 0.95
    assert sk.window_scorer()(model, X, y) == expected
    assert sk.window_scorer()(model[-1], model[:-1].transform(X), y) == expected


def test_window_scorer_ranks_window_sizes_and_can_be_saved(noisy_signals, tmp_path):
    grid, scorer = {"overlapsegmenter__window_size": [128, 2048]}, sk.window_scorer("f1_macro")
    search = GridSearchCV(make_voting_pipeline(), grid, scoring=scorer, cv=3).fit(
        noisy_signals.data, noisy_signals.target
    )
    short, long = search.cv_results_["mean_test_score"]
    assert long > short + 0.1
    sk.save_model(search, tmp_path / "model")
    assert sk.load_model(tmp_path / "model").scoring == scorer


def test_window_scorer_supports_ensembles_and_fixed_window_count(noisy_signals):
    counts = []

    def count_predictions(estimator, X, y):
        counts.append(len(estimator.predict(X)))
        return 0

    model = make_pipeline(
        sk.OverlapSegmenter(256, max_windows=2), sk.SpectrumSVC(n_rows=16, n_frames=8)
    )
    for estimator in (model, CalibratedClassifierCV(model, cv=2)):
        cross_val_score(
            estimator,
            noisy_signals.data,
            noisy_signals.target,
            cv=3,
            scoring=sk.window_scorer(count_predictions),
        )
        scorer = sk.window_scorer(count_predictions, n_windows=5)
        cross_val_score(estimator, noisy_signals.data, noisy_signals.target, cv=3, scoring=scorer)
    assert counts == 2 * [8, 8, 8, 20, 20, 20]


def test_grid_over_lag_and_gain_overrides_bat_search(noisy_signals):
    model = sk.make_sdp_pipeline(2048, random_state=0)
    model.set_params(imager__n_iter=2, classifier__max_steps=1, augmenter__n_copies=0)
    grid = {"imager__estimator__lag": [2, 12], "imager__estimator__gain": [71]}
    search = GridSearchCV(model, grid, cv=2).fit(noisy_signals.data, noisy_signals.target)
    imager = search.best_estimator_["imager"].best_estimator_
    assert (imager.lag, imager.gain) == (search.best_params_["imager__estimator__lag"], 71)
    assert model["imager"].set_params(**model["imager"].get_params()).param_bounds["lag"] == (1, 10)
    assert model["imager"].set_params(estimator__lag=4).param_bounds["gain"] == (15, 30)


@pytest.mark.parametrize(
    "options",
    [{"overlap": 0, "n_windows": 9}, {"overlap": 0.75}, {"max_windows": 3}, {"n_windows": 1}],
)
def test_segmenter_reports_actual_overlap(options):
    segmenter = sk.OverlapSegmenter(100, **options)
    starts = segmenter.fit_transform([np.arange(437)])[0, :, 0, 0]
    assert segmenter.overlap_ == pytest.approx(1 - np.diff(starts).min(initial=100) / 100)
