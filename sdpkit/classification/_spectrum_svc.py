"""A classifier of spectra that needs no network, and does not import torch."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sdpkit._utils.parallel import single_blas_thread
from sdpkit._utils.registry import rename_fields, saved_as
from sdpkit._validation.arrays import Batch, check_labels, check_matches_fit, check_windows
from sdpkit._validation.metadata import check_row_weights
from sdpkit._validation.parameters import check_count, make_generator
from sdpkit.classification._base import WindowClassifier
from sdpkit.classification._spectrum_head import (
    DEFAULT_C,
    DEFAULT_GAMMA,
    MAX_SPECTRUM_WINDOWS,
    SpectrumHead,
)
from sdpkit.classification._svm import check_svc_params
from sdpkit.classification._training_set import make_window_set
from sdpkit.image import STFTImager
from sdpkit.signal._intensity import get_intensity_scales


def _upgrade_version_2(params: dict[str, Any], state: dict[str, Any]) -> None:
    """Drop the feature weights. A fitted model's feature extractor has its own copy of them."""
    weights = "tone_removal", "tilt_removal", "line_weight", "noise_weight", "flicker_weight"
    for name in (*weights, "max_noise_share"):
        params.pop(name, None)
    if "svm_" in state:
        state["spectrum_head_"] = state.pop("feature_extractor_").make_head(state.pop("svm_"))


@saved_as("SpectrumSVC", [rename_fields(mixer_="feature_extractor_"), _upgrade_version_2])
@dataclass(eq=False, repr=False, kw_only=True)
class SpectrumSVC(WindowClassifier):
    """Classify signals or windows by their mean spectra, with a least-squares SVM.

    The features are each window's spectrum in dB, its amplitude spectrum, and the variation of its
    band levels in time. They do not depend on the signal's unit. The kernel compares the whole
    spectrum, its quarters and its sixteenths, so that interference in one band leaves the evidence
    of the others. The model tolerates best the interference that it was trained on, so put a
    :class:`NoiseAugmenter` before it, as :func:`make_spectrum_pipeline` does. Given windows, it
    trains on each, and averages their probabilities per row.

    Parameters
    ----------
    C : float, default=50
        The penalty for squared errors. A higher value fits the training windows more closely.
    kernel : {"rbf", "linear"}, default="rbf"
        The SVM's kernel.
    gamma : float, default=0.7
        The coefficient of the ``"rbf"`` kernel, on features scaled to a total variance of 1.
    n_rows : int, default=256
        Number of frequencies in the spectrum.
    n_frames : int, default=8
        Number of time frames over which each band level's standard deviation is computed.
    n_bands : int, default=16
        Number of those frequency bands.
    class_weight : "balanced", dict or None, default="balanced"
        Each class's weight. ``"balanced"`` counts windows, not rows.
    max_windows : int, default=10000
        The largest classes are subsampled to this many windows in total.
    random_state : int, RandomState, Generator or None, default=None
        Seed of the subsampling, and of the choice of about 720 windows as support vectors.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The labels, in the order of ``predict_proba``'s columns.
    imager_ : STFTImager
        The imager that computes the spectra.

    Examples
    --------
    >>> import sdpkit as sk
    >>> train = sk.make_bearing_signals(duration=0.2, random_state=0)
    >>> test = sk.make_bearing_signals(1, duration=0.2, random_state=1)
    >>> SpectrumSVC().fit(train.data, train.target).predict(test.data).tolist()
    ['healthy', 'inner', 'outer', 'ball']
    """

    C: float = DEFAULT_C
    kernel: str = "rbf"
    gamma: float = DEFAULT_GAMMA
    n_rows: int = 256
    n_frames: int = 8
    n_bands: int = SpectrumHead.n_bands
    class_weight: str | dict | None = "balanced"
    max_windows: int = MAX_SPECTRUM_WINDOWS
    random_state: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on every signal or window.

        Parameters
        ----------
        X : array-like or list
            ``(rows, times)``, ``(rows, channels, times)`` or ``(rows, windows, channels, times)``.
        y : array-like of shape (rows,)
            Labels.
        sample_weight : array-like of shape (rows,), default=None
            The weight of each row's windows, which multiplies ``class_weight``.
        """
        self.__dict__.pop("n_features_in_", None)  # an interrupted fit leaves the model unfitted
        check_svc_params(self.C, self.kernel, self.gamma)
        for name, minimum in {"n_rows": 8, "n_frames": 8, "n_bands": 1, "max_windows": 2}.items():
            check_count(name, getattr(self, name), minimum)
        batch = _check_input(X)
        self.classes_, labels = check_labels(y, len(batch.counts))
        weights = check_row_weights(sample_weight, self.classes_, labels)
        windows = make_window_set(batch, self.classes_, labels, weights, self.class_weight)
        rng = make_generator(self.random_state)
        subset = windows.subsample_classes(self.max_windows, rng)

        first_window = batch.take_items(slice(0, 1))
        self.imager_ = STFTImager(image_size=(self.n_rows, self.n_frames)).fit(first_window)
        image_chunks = map(self._compute_images, subset.iterate_chunks())
        with single_blas_thread:
            self.spectrum_head_ = SpectrumHead(n_bands=self.n_bands).fit(
                image_chunks, subset, rng, C=self.C, kernel=self.kernel, gamma=self.gamma
            )
        self.n_features_in_ = batch.item_shape[0]
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return ``(rows, classes)``: the mean of the probabilities of each row's windows."""
        batch = _check_input(X)
        self._check_channels(batch.item_shape[0])
        check_matches_fit(self, "window length", batch.item_shape[1], self.imager_.window_size_)
        with single_blas_thread:
            return self._predict_row_proba(batch)

    def _predict_window_proba(self, windows: np.ndarray) -> np.ndarray:
        return self.spectrum_head_.predict_proba(self._compute_images(windows))

    def _compute_images(self, windows: np.ndarray) -> np.ndarray:
        return np.asarray(self.imager_.transform(windows))


def _check_input(X: Any) -> Batch:
    if get_intensity_scales(X) is not None:
        raise ValueError("SpectrumSVC takes signals or windows, not images. Leave the imager out.")
    return check_windows(X)
