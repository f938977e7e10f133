"""scikit-learn's common checks, on the real methods of every estimator.

The checks pass tables of a few columns, which are neither signals nor images. So each estimator
gets a subclass that expands such columns to channels or planes, and then calls the real method with
its real signature. All other input is passed on unchanged.
"""

import functools

import numpy as np
import pytest
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import estimator_checks_generator, parametrize_with_checks

import sdpkit as sk

GAIN, OFFSET = np.random.default_rng(0).normal(size=(2, 256)).astype(np.float32)
WEIGHT_EQUIVALENCE = "check_sample_weight_equivalence_on_dense_data"
ADAPTED_METHODS = ("fit", "fit_transform", "transform", "predict", "predict_proba", "score_samples")


def expand_to_signals(table):
    return table[..., None] * GAIN + OFFSET


def expand_to_windows(table):
    return expand_to_signals(table)[:, None]


def expand_to_images(table):
    return table[..., None, None] * np.ones((8, 8), np.float32)


def expand_to_window_features(table):
    return table[:, None]


def fold_signals(signals):
    return signals[:, None].repeat(8, axis=1)


def shift_labels_to_zero(y):
    """Make the smallest numeric label 0, which FaultFrequencyClassifier takes as healthy."""
    labels = np.asarray(y)
    is_numeric = labels.dtype.kind in "if" and labels.size and np.isfinite(labels).all()
    return labels - labels.min() if is_numeric else y


def adapt_estimator(estimator, expand_table):
    """Return an equal estimator of a subclass that applies `expand_table` to 2-D input."""
    base = type(estimator)

    def wrap_method(name):
        @functools.wraps(getattr(base, name))
        def call_method(self, X, *args, **kwargs):
            if not issparse(X) and np.asarray(X).ndim == 2 and np.asarray(X).size:
                table = np.asarray(X)
                X = expand_table(table.astype(float) if table.dtype == object else table)
            if name == "fit" and base is sk.FaultFrequencyClassifier and args:
                args = (shift_labels_to_zero(args[0]), *args[1:])
            return getattr(base, name)(self, X, *args, **kwargs)

        return call_method

    methods = {name: wrap_method(name) for name in ADAPTED_METHODS if hasattr(estimator, name)}
    class_name = f"Adapted{base.__name__}"
    subclass = type(class_name, (base,), {"__module__": __name__, **methods})
    globals()[class_name] = subclass  # for pickle
    return subclass(**estimator.get_params(deep=False))


SMALL_IMAGE = {"image_size": 8}
SMALL_NETWORK = {"filters": (4,), "hidden_size": 16, "max_steps": 20, "learning_rate": 0.03}
MACHINE = {"fs": 600, "orders": {"inner": 2.6, "outer": 1.6}, "rpm": 1200}
SIGNAL_ESTIMATORS = [
    sk.OverlapSegmenter(128, fs=100),
    sk.HighPassFilter(),
    sk.SDPImager(**SMALL_IMAGE),
    sk.WaveletFFTFusionSDP(level=2, **SMALL_IMAGE),
    sk.FusionSDP(sk.VMD(2, max_iterations=5), **SMALL_IMAGE),
    sk.VMD(2, max_iterations=5),
    sk.EMD(1),
    sk.EEMD(1, n_trials=1, random_state=0),
    sk.STFTImager(**SMALL_IMAGE),
    sk.SCWTImager(n_voices=4, **SMALL_IMAGE),
    sk.CWTImager(**SMALL_IMAGE),
    sk.CyclicSpectrumImager(600, 1200, **SMALL_IMAGE),
    sk.FunctionImager(fold_signals),
    sk.PytsImager(**SMALL_IMAGE),
    sk.ImageUnion([("a", sk.SDPImager(**SMALL_IMAGE)), ("b", sk.STFTImager(**SMALL_IMAGE))]),
    sk.BatSDPSearchCV(sk.SDPImager(**SMALL_IMAGE), n_bats=2, n_iter=1),
    sk.SpectrumSVC(n_rows=16, n_frames=8),
    sk.NoveltyDetector(64),
    sk.ConditionIndicators(600, rpm=1200),
    sk.HealthMonitor(600),
    sk.EnvelopeFeatures(**MACHINE),
    sk.FaultFrequencyClassifier(**MACHINE),
]
IMAGE_CLASSIFIERS = [
    sk.TorchClassifier(
        sk.StreamCNN, max_steps=20, learning_rate=0.03, net_params={"module__filters": (4,)}
    ),
    sk.DCNNClassifier(**SMALL_NETWORK),
    sk.DualStreamCNNSVC(streams=1, **SMALL_NETWORK),
    sk.NetworkEmbedder(sk.DCNNClassifier(**SMALL_NETWORK, random_state=0)),
]
ESTIMATORS = [
    *(adapt_estimator(estimator, expand_to_signals) for estimator in SIGNAL_ESTIMATORS),
    *(adapt_estimator(estimator, expand_to_images) for estimator in IMAGE_CLASSIFIERS),
    adapt_estimator(sk.NoiseAugmenter(), expand_to_windows),
    adapt_estimator(sk.WindowVotingClassifier(LogisticRegression()), expand_to_window_features),
    sk.BatSDPSearchCV(LogisticRegression(), {"tol": (1e-5, 1e-4)}, cv=2, n_bats=2, n_iter=1),
    sk.AbstainingLogisticRegression(max_iter=1000),
]


def get_expected_failures(estimator):
    failures = {}
    if type(estimator) not in (sk.BatSDPSearchCV, sk.AbstainingLogisticRegression):
        failures["check_n_features_in_after_fitting"] = "the error says channels, not features"
    if hasattr(estimator, "module") or isinstance(estimator, sk.NetworkEmbedder):
        failures["check_methods_subset_invariance"] = "float32 rounding depends on the batch size"
    if isinstance(estimator, sk.TorchClassifier | sk.DCNNClassifier | sk.DualStreamCNNSVC):
        failures[WEIGHT_EQUIVALENCE] = "mini-batches are drawn at random, by weight"
    if isinstance(estimator, sk.NetworkEmbedder):
        failures[WEIGHT_EQUIVALENCE] = "its network draws mini-batches at random, by weight"
    if isinstance(estimator, sk.SpectrumSVC):
        failures[WEIGHT_EQUIVALENCE] = "it does not hold for scikit-learn's SVC either"
    if isinstance(estimator, sk.NoiseAugmenter):
        names = ("general", "data_not_an_array", "preserve_dtypes")
        reason = "fit_transform adds float32 copies, and transform does not"
        failures |= {f"check_transformer_{name}": reason for name in names}
    if isinstance(estimator, sk.NoveltyDetector | sk.HealthMonitor):
        reason = "it detects novelty, so every training row is an inlier"
        failures |= {f"check_outliers_{name}": reason for name in ("train", "fit_predict")}
    if isinstance(estimator, sk.FaultFrequencyClassifier):
        reason = "its classes come from the bearing's orders, not from y"
        failures |= {
            f"check_classifiers_{name}": reason for name in ("one_label", "classes", "train")
        }
    return failures


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=get_expected_failures)
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")  # from their NaN labels
def test_common_check(estimator, check):
    check(estimator)


def test_all_public_estimators_are_checked():
    exported = [getattr(sk, name) for name in sk.__all__]
    classes = {cls for cls in exported if isinstance(cls, type) and issubclass(cls, BaseEstimator)}
    checked = {cls for estimator in ESTIMATORS for cls in type(estimator).__mro__}
    assert classes
    assert classes <= checked


@pytest.mark.parametrize(
    "cls",
    [
        sk.TorchClassifier,
        sk.DCNNClassifier,
        sk.DualStreamCNNSVC,
        sk.SpectrumSVC,
        sk.WindowVotingClassifier,
    ],
)
def test_scikit_learn_detects_sample_weight_support(cls):
    estimator = next(estimator for estimator in ESTIMATORS if isinstance(estimator, cls))
    names = {check.func.__name__ for _, check in estimator_checks_generator(estimator)}
    assert "check_sample_weights_shape" in names
