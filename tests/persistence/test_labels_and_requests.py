"""Model files hold NumPy's variable-width strings, and third-party metadata requests."""

import numpy as np
import pytest
from numpy.dtypes import StringDType
from sklearn import config_context
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.metadata_routing import get_routing_for_object

import sdpkit as sk

FS, ORDERS = 12000, sk.fault_orders(9, 0.3126, 1.537)


def make_window_model(classifier):
    return make_pipeline(sk.OverlapSegmenter(1024, n_windows=3, fs=FS), classifier)


MODELS = {
    "spectrum": lambda: make_window_model(sk.SpectrumSVC(n_rows=16)),
    "voting": lambda: make_window_model(sk.WindowVotingClassifier(SVC())),
    "fault frequency": lambda: sk.FaultFrequencyClassifier(FS, ORDERS, rpm=1800),
    "envelope": lambda: sk.make_envelope_pipeline(FS, ORDERS, rpm=1800),
}


def reload_model(model, directory):
    sk.save_model(model, directory / "model")
    return sk.load_model(directory / "model")


@pytest.mark.parametrize("name", MODELS)
def test_string_dtype_labels_are_saved(signals, tmp_path, name):
    X, y = signals.data[::3], signals.target[::3].astype(StringDType())
    model = MODELS[name]().fit(X, y)
    loaded = reload_model(model, tmp_path)
    assert loaded.classes_.tolist() == model.classes_.tolist()
    assert loaded.predict(X).tolist() == model.predict(X).tolist()
    assert sk.diagnose(loaded, X[1], FS).label in y.tolist()
    if name in ("spectrum", "voting"):
        assert loaded.score(X, y) == np.mean(model.predict(X) == y.tolist())
        assert sk.window_scorer()(loaded, X, y) == sk.window_scorer()(model, X, y.tolist())


@pytest.mark.parametrize("dtype", [StringDType(), StringDType(na_object=None, coerce=False)])
def test_string_arrays_in_third_party_objects_are_saved(tmp_path, dtype):
    model = SVC().fit(np.eye(2), [0, 1])
    model.names_ = np.array([["Außenring\0", "NaN"]], dtype)
    names = reload_model(model, tmp_path).names_
    assert (names.dtype, names.tolist()) == (dtype, [["Außenring\0", "NaN"]])


@config_context(enable_metadata_routing=True)
def test_metadata_requests_are_saved(tmp_path):
    head = sk.WindowVotingClassifier(SVC().set_fit_request(sample_weight="fit_weight"))
    scorer = sk.window_scorer().set_score_request(sample_weight="score_weight")
    search = GridSearchCV(head.set_fit_request(groups="bearing"), {}, scoring=scorer, cv=2)
    loaded = reload_model(search.fit(np.eye(4)[:, None], [0, 1, 0, 1]), tmp_path)
    names = {"fit_weight", "score_weight", "bearing"}
    assert loaded.get_metadata_routing().consumes("fit", names | {"sample_weight"}) == names
    assert get_routing_for_object(loaded.estimator).consumes("score", ["sample_weight"])
