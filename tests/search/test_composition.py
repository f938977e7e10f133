"""Metadata routing and nested parameters of BatSDPSearchCV."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sdpkit as sk

RNG = np.random.default_rng(0)
X, Y, WEIGHTS = RNG.normal(size=(24, 2)), np.arange(24) % 2, RNG.random(24)
GROUPS = np.arange(24) // 4
SIGNALS = RNG.normal(size=(24, 256))


def make_searches(estimator, **options):
    """Return a bat search and a grid search of the same single candidate."""
    bat_search = sk.BatSDPSearchCV(estimator, {"tol": (1e-4, 1e-4)}, n_iter=0, **options)
    return bat_search, GridSearchCV(estimator, {"tol": [1e-4]}, **options)


def assert_same_results(actual, expected):
    assert actual.best_score_ == pytest.approx(expected.best_score_)
    np.testing.assert_allclose(actual.predict_proba(X), expected.predict_proba(X))


def test_sample_weight_without_routing_is_used_as_in_grid_search():
    searches = make_searches(LogisticRegression(), scoring="neg_log_loss", cv=2)
    assert_same_results(*(search.fit(X, Y, sample_weight=WEIGHTS) for search in searches))


@pytest.mark.parametrize(
    ("fit_request", "score_request"), [(True, True), (True, False), (False, True), ("w", "w")]
)
@config_context(enable_metadata_routing=True)
def test_sample_weight_is_routed_as_in_grid_search(fit_request, score_request):
    estimator = LogisticRegression().set_fit_request(sample_weight=fit_request)
    scorer = get_scorer("neg_log_loss").set_score_request(sample_weight=score_request)
    weights = {"w" if fit_request == "w" else "sample_weight": WEIGHTS}
    searches = make_searches(estimator, scoring=scorer, cv=GroupKFold(2))
    for search in searches:
        make_pipeline(FunctionTransformer(), search).fit(X, Y, groups=GROUPS, **weights)
    assert_same_results(*searches)
    score_weights = weights if score_request else {}
    actual, expected = (search.score(X, Y, **score_weights) for search in searches)
    assert actual == pytest.approx(expected)
    actual, expected = (
        cross_validate(search, X, Y, cv=2, params={"groups": GROUPS, **weights})["test_score"]
        for search in searches
    )
    np.testing.assert_allclose(actual, expected)


@config_context(enable_metadata_routing=True)
def test_groups_are_routed_to_an_estimator_that_requests_them():
    inner = GridSearchCV(LogisticRegression(), {"tol": [1e-4]}, cv=GroupKFold(2))
    search = sk.BatSDPSearchCV(inner, {"estimator__max_iter": (50, 50)}, cv=2, n_iter=0)
    assert search.fit(X, Y, groups=GROUPS).best_estimator_.n_splits_ == 2


@config_context(enable_metadata_routing=True)
def test_unrequested_sample_weight_raises():
    estimator = LogisticRegression().set_fit_request(sample_weight=None)
    with pytest.raises(UnsetMetadataPassedError, match=r"LogisticRegression\.fit"):
        make_searches(estimator, cv=2)[0].fit(X, Y, sample_weight=WEIGHTS)


@pytest.mark.parametrize("is_requested", [False, True])
@config_context(enable_metadata_routing=True)
def test_imager_search_takes_sample_weight_on_request(is_requested):
    search = sk.BatSDPSearchCV(sk.SDPImager(image_size=8, flatten=True), n_iter=0, random_state=0)
    n_rows = 8 if is_requested else 24
    expected = clone(search).fit(SIGNALS[:n_rows], Y[:n_rows]).best_score_
    if is_requested:
        search.set_fit_request(sample_weight=True)
    model = make_pipeline(search, LogisticRegression().set_fit_request(sample_weight=True))
    assert model.fit(SIGNALS, Y, sample_weight=np.arange(24) < 8)[0].best_score_ == expected


def test_parameters_of_the_default_estimator_can_be_set():
    search = sk.BatSDPSearchCV(n_iter=0).set_params(estimator__lag=None)
    assert search.estimator is None
    search.set_params(estimator__wavelet="db4", estimator__level=2, estimator__lag=2)
    best = clone(search).fit(SIGNALS, Y).best_estimator_
    assert (best.wavelet, best.level, best.lag) == ("db4", 2, 2)
    with pytest.raises(ValueError, match="Invalid parameter 'window'"):
        sk.BatSDPSearchCV().set_params(estimator__window=3)


def test_default_bounds_omit_the_parameters_of_a_decomposer():
    imager = sk.FusionSDP(sk.SDPImager(lag=50))  # any estimator with a lag of its own
    params = sk.BatSDPSearchCV(imager).get_params()
    assert (params["estimator__lag"], params["estimator__decomposer__lag"]) == (None, 50)


def test_flattened_images_can_be_a_data_frame():
    search = sk.BatSDPSearchCV(sk.SDPImager(image_size=8, flatten=True), n_iter=0)
    model = make_pipeline(search).set_output(transform="pandas")
    frame = model.fit_transform(SIGNALS, Y)
    assert frame.columns.tolist() == model.get_feature_names_out().tolist()
