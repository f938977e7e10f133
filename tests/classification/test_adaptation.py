"""Domain adaptation with skada, which never sees the labels of the target rows."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import sdpkit as sk

Y = np.array(["inner", "outer", "ball"] * 4)
DOMAINS = np.repeat([1, -1], 6)
IS_TARGET = DOMAINS < 0


@pytest.fixture(autouse=True)
def skada():
    with config_context(enable_metadata_routing=True):  # the import would enable it for good
        yield pytest.importorskip("skada")


def make_shifted_rows():
    """Return rows of 7 or 8 windows, whose target domain is shifted by one class."""
    rng, means = np.random.default_rng(0), np.tile([0, 5, 10], 4) + 5 * IS_TARGET
    return [rng.normal([mean, 0], 0.3, (7 + k // 3 % 2, 2)) for k, mean in enumerate(means)]


@pytest.mark.parametrize("method", ["CORAL", "OTMapping", "OTLabelProp"])
@pytest.mark.filterwarnings("ignore:numItermax reached")
def test_adaptation_corrects_a_shift_and_can_be_saved(skada, method, tmp_path):
    X, y = make_shifted_rows(), np.where(IS_TARGET, "unknown", Y)
    model = sk.WindowVotingClassifier(getattr(skada, method)()).fit(X, y, sample_domain=DOMAINS)
    assert model.classes_.tolist() == ["ball", "inner", "outer"]
    with pytest.warns(UserWarning, match="skada") as record:
        sk.save_model(model, tmp_path / "model")
    trusted = str(record[0].message).split("'")[1::2]
    assert sk.load_model(tmp_path / "model", trusted=trusted).score(X[6:], Y[6:]) == 1


def test_other_estimator_is_trained_on_the_source_alone():
    X, model = make_shifted_rows(), sk.WindowVotingClassifier(LogisticRegression())
    expected = clone(model).fit(X[:6], Y[:6]).predict_proba(X)
    y = [*Y[:6], *[None] * 6]
    model.fit(X, y, sample_weight=np.ones(12), sample_domain=DOMAINS)
    np.testing.assert_allclose(model.predict_proba(X), expected)
    assert model.score(X[6:], Y[6:]) < 0.5


def test_domain_is_routed_in_prediction(skada):
    X, model = make_shifted_rows(), make_pipeline(sk.WindowVotingClassifier(skada.CORAL()))
    model.fit(X, Y, sample_domain=DOMAINS)
    params = {"sample_domain": DOMAINS, "allow_source": True}
    assert model.score(X, Y, **params) == 1 > model.score(X, Y)
    table = sk.predict_windows(model, X, **params)
    assert table["label"].tolist() == Y[table["row"]].tolist()


@pytest.mark.parametrize("is_adaptive", [False, True])
def test_target_labels_have_no_effect(skada, is_adaptive):
    data = sk.make_bearing_signals(3, duration=0.2, random_state=0)
    domains = np.tile([1, 1, -1], 4)
    head = skada.CORAL(LogisticRegression()) if is_adaptive else LogisticRegression()
    network = sk.DCNNClassifier(filters=(4,), hidden_size=8, max_steps=3, random_state=0)
    model = make_pipeline(
        sk.OverlapSegmenter(512, fs=data.fs),
        sk.NoiseAugmenter(1, random_state=0),
        sk.STFTImager(image_size=8),
        sk.NetworkEmbedder(network),
        sk.WindowVotingClassifier(head),
    )
    probas = []
    for target_labels in (data.target, data.target[::-1], "unknown"):
        y = np.where(domains < 0, target_labels, data.target)
        probas.append(model.fit(data.data, y, sample_domain=domains).predict_proba(data.data))
        assert y[-1] == np.broadcast_to(target_labels, 12)[-1]  # skada masks in place
    assert (probas[0] == probas[1:]).all()
    assert sk.diagnose(model, data.data[2], data.fs).classes.tolist() == sorted(set(data.target))


def test_unsupervised_search_and_calibration_work_inside(skada):
    X, cv = make_shifted_rows(), skada.model_selection.SourceTargetShuffleSplit(2, random_state=0)
    scorer = skada.metrics.PredictionEntropyScorer()
    search = GridSearchCV(skada.CORAL(LogisticRegression()), {}, scoring=scorer, cv=cv)
    model = sk.WindowVotingClassifier(search).fit(X, Y, sample_domain=DOMAINS)
    assert model.score(X[6:], Y[6:]) == 1
    assert np.isfinite(model.estimator_.best_score_)
    X, calibrated = [row[:7] for row in X], skada.CORAL(CalibratedClassifierCV(SVC()))
    model = sk.WindowVotingClassifier(calibrated).fit(X, Y, sample_domain=DOMAINS)
    assert model.score(X[6:], Y[6:]) == 1


def test_plain_pipeline_around_an_adapter_raises_value_error(skada):
    model = sk.WindowVotingClassifier(make_pipeline(skada.CORALAdapter(), SVC()))
    with pytest.raises(ValueError, match="make_da_pipeline"):
        model.fit(make_shifted_rows(), Y, sample_domain=DOMAINS)


@pytest.mark.parametrize("domains", [DOMAINS[1:], -np.ones(12), ["source"] * 12])
def test_invalid_sample_domain_raises_value_error(domains):
    with pytest.raises(ValueError, match="sample_domain must be 12 numbers"):
        sk.WindowVotingClassifier(SVC()).fit(make_shifted_rows(), Y, sample_domain=domains)


def test_earlier_steps_do_not_read_target_labels():
    data = sk.make_bearing_signals(4, duration=0.2, snr_db=-10, random_state=0)
    domains = np.tile([1, 1, -1, -1], 4)
    model = make_pipeline(
        sk.OverlapSegmenter(512, fs=data.fs),
        sk.NoiseAugmenter(0, n_colored=1, random_state=0),
        sk.BatSDPSearchCV(sk.SDPImager(image_size=8), n_bats=2, n_iter=1, random_state=0),
    )
    results = set()
    for target_labels in (data.target, data.target[::-1], -1):
        y = np.where(domains < 0, target_labels, data.target.astype(object))
        model.fit(data.data, y, sample_domain=domains)
        results.add((model[0].reference_.threshold(), model[1].color_db_, model[2].best_score_))
    assert len(results) == 1
