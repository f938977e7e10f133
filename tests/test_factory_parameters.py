"""Each parameter of a factory's pipeline has an effect or is reported; self-training works."""

import warnings
from functools import partial

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.semi_supervised import SelfTrainingClassifier

import sdpkit as sk
from sdpkit.plotting._steps import find_sample_rate

FS = 12000
FACTORIES = {
    "spectrum": partial(sk.make_spectrum_pipeline, 1024),
    "sdp": partial(sk.make_sdp_pipeline, 1024),
    "sdp as published": partial(sk.make_sdp_pipeline, 1024, as_published=True),
    "dual stream": partial(sk.make_dual_stream_pipeline, 1024),
    "dual stream as published": partial(sk.make_dual_stream_pipeline, 1024, as_published=True),
    "envelope": partial(sk.make_envelope_pipeline, orders={"inner": 5.4, "outer": 3.6}, rpm=1800),
}
SMALL_PARAMS = {
    "segmenter__max_windows": 2,
    "augmenter__min_windows": 0,
    "imager__n_iter": 1,
    "classifier__max_steps": 2,
}


def make_small_pipeline(name):
    model = FACTORIES[name](fs=FS, random_state=0)
    return model.set_params(**{k: v for k, v in SMALL_PARAMS.items() if k in model.get_params()})


def list_leaf_params(model):
    return {key: repr(value) for key, value in model.get_params().items()}


@pytest.mark.parametrize("include_none", [False, True])
@pytest.mark.parametrize("name", FACTORIES)
def test_scalar_parameters_set_to_their_values_change_nothing(name, include_none):
    model = FACTORIES[name](fs=FS)
    expected = list_leaf_params(model)
    params = model.get_params()
    scalars = {k: v for k, v in params.items() if np.isscalar(v) or (include_none and v is None)}
    assert list_leaf_params(model.set_params(**scalars)) == expected
    for key, value in scalars.items():
        model.set_params(**{key: value})
    assert list_leaf_params(model) == expected


def test_tuned_parameter_is_none_until_it_is_fixed():
    search = sk.make_sdp_pipeline()["imager"]
    assert search.get_params()["estimator__lag"] is None
    params = search.set_params(estimator__lag=search.estimator.lag).get_params()
    assert (params["estimator__lag"], params["estimator__gain"]) == (3, None)
    assert search.param_bounds == {"lag": (3, 3), "gain": (15, 30)}


@pytest.mark.parametrize("use_memory", [False, True])
def test_grid_over_overridden_overlap_warns(signals, use_memory, tmp_path):
    model = make_small_pipeline("spectrum").set_params(memory=str(tmp_path) if use_memory else None)
    search = GridSearchCV(model, {"segmenter__overlap": [0.5, 0.75]}, cv=2, refit=False)
    with pytest.warns(UserWarning, match="overlap=0.75 has no effect, since max_windows=2"):
        search.fit(signals.data, signals.target)


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("sdp", {}, None),
        ("sdp", {"overlap": 0.875}, None),
        ("sdp as published", {}, None),
        ("spectrum", {"overlap": 0.75, "max_windows": None}, None),
        ("spectrum", {"n_windows": 50}, None),
        ("sdp", {"overlap": 0.5}, "overlap=0.5 has no effect, since max_windows=100"),
        ("spectrum", {"n_windows": 200}, "n_windows=200 has no effect, since max_windows=100"),
        ("sdp as published", {"overlap": 0.9}, "overlap=0.9 has no effect, since n_windows=100"),
    ],
)
def test_segmenter_warns_only_of_changed_and_overridden_parameter(name, params, message):
    segmenter = clone(FACTORIES[name]()["segmenter"].set_params(**params))
    with warnings.catch_warnings(record=True, action="always") as records:
        segmenter.fit(np.ones((2, 120_000)))
    assert [str(record.message).startswith(message) for record in records] == [True] * bool(message)


def test_overlap_with_effect_on_one_row_does_not_warn():
    segmenter = sk.OverlapSegmenter(100, max_windows=10).set_params(overlap=0)
    assert [len(row) for row in segmenter.fit_transform([np.ones(300), np.ones(5000)])] == [3, 10]


@pytest.mark.parametrize("name", ["sdp", "sdp as published"])
def test_cutoff_is_in_hz_and_a_stale_rate_raises_value_error(signals, name):
    def fit_filter(**params):
        model = make_small_pipeline(name).set_params(**params)
        return model[:-2].fit(signals.data, signals.target)["filter"].sos_

    def design_filter(*args):
        return sk.HighPassFilter(*args).fit(signals.data).sos_

    for params in ({}, {"segmenter__fs": 2 * FS}, {"filter__fs": None}):
        np.testing.assert_array_equal(fit_filter(**params), design_filter(1 / 256))
    np.testing.assert_array_equal(fit_filter(filter__cutoff=50), design_filter(50, FS))
    with pytest.raises(ValueError, match=r"earlier step has fs=.*filter__fs"):
        fit_filter(filter__cutoff=50, segmenter__fs=2 * FS)
    actual = fit_filter(filter__cutoff=50, segmenter__fs=2 * FS, filter__fs=2 * FS)
    np.testing.assert_array_equal(actual, design_filter(50, 2 * FS))
    with pytest.warns(UserWarning, match="cutoff=0.01 is in Hz"):
        fit_filter(filter__cutoff=0.01)


@pytest.mark.parametrize("name", ["sdp", "sdp as published"])
def test_displays_take_the_rate_of_the_segmenter(name):
    model = make_small_pipeline(name).set_params(segmenter__fs=2 * FS)
    assert find_sample_rate([step for _, step in model.steps]) == 2 * FS


def test_decimation_between_filter_and_segmenter_may_change_the_rate(signals):
    decimation = FunctionTransformer(lambda X: X[..., ::2])
    model = make_pipeline(sk.HighPassFilter(50, FS), decimation, sk.OverlapSegmenter(fs=FS / 2))
    assert model.fit_transform(np.array(signals.data)).shape[1] == 10


@pytest.mark.parametrize("name", ["dual stream", "dual stream as published"])
@pytest.mark.parametrize(
    ("fs", "freq_range"), [(FS, (120, 3000)), (2 * FS, (240, 6000)), (FS, (0.01, 0.25))]
)
def test_freq_range_may_be_in_hz(signals, name, fs, freq_range):
    model = make_small_pipeline(name)[:-1]
    model.set_params(segmenter__fs=fs, imager__scwt__freq_range=freq_range)
    frequencies = model.fit(signals.data[:2])["imager"].imagers_["scwt"].frequencies_
    np.testing.assert_allclose(frequencies[[0, -1]], [0.01, 0.25])


def hide_labels(target):
    y = target.astype(object)
    y[2::3] = -1
    return y


@pytest.mark.parametrize("name", FACTORIES)
def test_self_training_labels_the_unlabelled_rows(signals, name):
    model = SelfTrainingClassifier(make_small_pipeline(name), criterion="k_best", k_best=4)
    model.fit(signals.data, hide_labels(signals.target))
    assert set(model.classes_) == set(signals.target) >= set(model.transduction_)
    assert model.predict_proba(signals.data[:2]).shape == (2, 4)


@pytest.mark.parametrize("is_numeric", [False, True])
def test_self_training_takes_unequal_recordings_by_index(signals, is_numeric):
    recordings = [x[: 12000 - 700 * k] for k, x in enumerate(signals.data)]
    target = np.unique(signals.target, return_inverse=True)[1] if is_numeric else signals.target
    y = hide_labels(target).astype(int if is_numeric else object)
    lookup = FunctionTransformer(lambda indices: [recordings[k] for k in indices[:, 0]])
    model = make_pipeline(lookup, sk.make_spectrum_pipeline(random_state=0))
    training = SelfTrainingClassifier(model, threshold=0.5).fit(np.arange(12)[:, None], y)
    assert training.transduction_.tolist() == target.tolist()
    assert training.estimator_[-1].predict(recordings).tolist() == target.tolist()


@pytest.mark.parametrize("name", [name for name in FACTORIES if name != "envelope"])
def test_unlabelled_rows_without_self_training_raise_value_error(signals, name):
    with pytest.raises(ValueError, match="SelfTrainingClassifier"):
        make_small_pipeline(name).fit(signals.data, hide_labels(signals.target))
