"""The spectrum pipeline, whose first steps the papers' pipelines share."""

from collections.abc import Sequence
from typing import Any

from sklearn.pipeline import Pipeline

from sdpkit.classification import SpectrumSVC
from sdpkit.novelty import NoveltyDetector
from sdpkit.preprocessing import NoiseAugmenter, OverlapSegmenter
from sdpkit.signal._noise import NOISE_KINDS

MAX_WINDOWS = 100  # per recording, as in both papers
# Broadband noise masks most of a spectrum, so it needs more copies than the other kinds.
TRAINING_NOISE_KINDS = (*NOISE_KINDS, "white", "white", "pink")


def make_spectrum_pipeline(
    window_size: int = 1024,
    *,
    fs: float | None = None,
    channel_names: Sequence[str] | None = None,
    random_state: Any = None,
) -> Pipeline:
    """Make the pipeline of windows, noisy copies and a :class:`SpectrumSVC`. It needs no torch.

    Parameters
    ----------
    window_size : int, default=1024
        Number of samples per window. At most 100 windows of each recording are used.
    fs : float, default=None
        Sample rate in Hz. :func:`diagnose` needs it.
    channel_names : sequence of str, default=None
        The channels' names, by which :func:`diagnose` selects and orders those of a file.
    random_state : int, RandomState, Generator or None, default=None
        Seed.

    Returns
    -------
    pipeline : Pipeline
        The steps ``segmenter``, ``augmenter`` and ``classifier``. It takes signals.

    Examples
    --------
    >>> import sdpkit as sk
    >>> train = sk.make_bearing_signals(2, duration=0.5, random_state=0)
    >>> model = make_spectrum_pipeline(fs=train.fs, random_state=0).fit(train.data, train.target)
    >>> model.predict(sk.make_bearing_signals(1, random_state=1).data).tolist()
    ['healthy', 'inner', 'outer', 'ball']
    """
    steps = make_augmented_window_steps(window_size, fs, channel_names, random_state)
    return Pipeline([*steps, ("classifier", SpectrumSVC(random_state=random_state))])


def make_segmenter(
    window_size: int, fs: float | None, channel_names: Sequence[str] | None, **params: Any
) -> OverlapSegmenter:
    """Return a segmenter whose novelty detector's parameters appear in ``get_params``."""
    return OverlapSegmenter(
        window_size,
        fs=fs,
        channel_names=channel_names,
        novelty_detector=NoveltyDetector(),
        **params,
    )


def make_augmenter(random_state: Any) -> NoiseAugmenter:
    """Return the augmenter of all default pipelines."""
    return NoiseAugmenter(
        n_copies=2,
        snr_db=(-10.0, 6.0),
        min_windows=2000,
        random_state=random_state,
        kind=TRAINING_NOISE_KINDS,
        n_colored=1,
        max_samples=2000 * 2048,
    )


def make_augmented_window_steps(
    window_size: int, fs: float | None, channel_names: Sequence[str] | None, random_state: Any
) -> list[tuple[str, Any]]:
    """Return the segmenter and augmenter of the spectrum and dual-stream pipelines."""
    segmenter = make_segmenter(window_size, fs, channel_names, max_windows=MAX_WINDOWS)
    return [("segmenter", segmenter), ("augmenter", make_augmenter(random_state))]
