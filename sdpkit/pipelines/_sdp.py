"""The pipeline of the fusion SDP paper."""

from collections.abc import Sequence
from typing import Any

from sklearn.pipeline import Pipeline

from sdpkit.classification import DCNNClassifier
from sdpkit.image import WaveletFFTFusionSDP
from sdpkit.pipelines._size_check import ImageSizeCheck
from sdpkit.pipelines._spectrum import MAX_WINDOWS, make_augmenter, make_segmenter
from sdpkit.preprocessing import HighPassFilter
from sdpkit.search import BatSDPSearchCV


def make_sdp_pipeline(
    window_size: int = 8192,
    *,
    fs: float | None = None,
    as_published: bool = False,
    channel_names: Sequence[str] | None = None,
    random_state: Any = None,
    verbose: bool = False,
) -> Pipeline:
    """Make the pipeline of fused dot patterns, tuned by the bat algorithm, and a CNN.

    Parameters
    ----------
    window_size : int, default=8192
        Number of samples per window. At most 100 windows of each recording are used.
    fs : float, default=None
        Sample rate in Hz. :func:`diagnose` needs it. The segmenter and the filter hold it, so
        ``filter__cutoff`` is in Hz. The default cutoff is 1/256 of any sample rate.
    as_published : bool, default=False
        Follow the paper: one image of the twelve arms of six db1 detail bands, each scaled to its
        own range, the paper's bats and fitness, and 100 epochs at a learning rate of 0.001. The
        default uses 32 equal bands (16 for short windows) on one scale, tunes them for separation,
        and also trains on copies under other conditions.
    channel_names : sequence of str, default=None
        The channels' names, by which :func:`diagnose` selects and orders those of a file.
    random_state : int, RandomState, Generator or None, default=None
        Seed.
    verbose : bool, default=False
        Show progress bars in the search and in training.

    Returns
    -------
    pipeline : Pipeline
        The steps ``segmenter``, ``augmenter``, ``filter``, ``imager`` (the search) and
        ``classifier``; as published, the filter comes first and there is no augmenter. It takes
        signals.

    Examples
    --------
    >>> [name for name, _ in make_sdp_pipeline(as_published=True).steps]
    ['filter', 'segmenter', 'imager', 'classifier']
    """
    shared_params = {"random_state": random_state, "verbose": verbose}
    high_pass = ("filter", HighPassFilter(cutoff=None, fs=fs, overwrite_copies=not as_published))
    if as_published:
        segmenter = make_segmenter(window_size, fs, channel_names, n_windows=MAX_WINDOWS)
        steps = [high_pass, ("segmenter", segmenter)]
        imager = WaveletFFTFusionSDP(
            bands="rebuilt", spectrum="linear", scaling="range", sharp=True, image_size=128
        )
        bat_options = {"local_step": (0, 1), "accept": "best"}
        search = BatSDPSearchCV(imager, n_windows=1, bat_options=bat_options, **shared_params)
        classifier = DCNNClassifier(
            stride=4,
            batch_norm=False,
            learning_rate=0.001,
            schedule="constant",
            max_epochs=100,
            **shared_params,
        )
    else:
        level = 5 if window_size >= 2048 else 4  # a band of fewer than 64 samples has too few dots
        segmenter = make_segmenter(
            window_size, fs, channel_names, overlap=0.875, max_windows=MAX_WINDOWS
        )
        augmenter = make_augmenter(random_state)
        # The filter follows the augmenter, so that it acts on the copies as on a noisy recording.
        steps = [("segmenter", segmenter), ("augmenter", augmenter), high_pass]
        # A dot's radius encodes a band's level, so the planes are wide and the arms narrow.
        imager = WaveletFFTFusionSDP(
            wavelet="db20",
            level=level,
            bands="packets",
            layout="pairs",
            image_size=(8, 32),
            half_precision=True,
        )
        bounds = {"lag": (1, 10), "gain": (15.0, 30.0)}
        search = BatSDPSearchCV(
            imager,
            param_bounds=bounds,
            scoring="separation",
            n_iter=10,
            n_windows=15,
            **shared_params,
        )
        classifier = DCNNClassifier(
            filters=(64,), stride=(4, 2), learning_rate=0.004, label_smoothing=0.1, **shared_params
        )
    pipeline = Pipeline([*steps, ("imager", search), ("classifier", classifier)])
    return pipeline.set_callbacks(ImageSizeCheck())
