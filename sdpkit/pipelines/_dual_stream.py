"""The pipeline of the dual-stream paper."""

from collections.abc import Sequence
from typing import Any

from sklearn.pipeline import Pipeline

from sdpkit.classification import DualStreamCNNSVC
from sdpkit.image import ImageUnion, SCWTImager, STFTImager
from sdpkit.pipelines._size_check import ImageSizeCheck
from sdpkit.pipelines._spectrum import MAX_WINDOWS, make_augmented_window_steps, make_segmenter


def make_dual_stream_pipeline(
    window_size: int = 1024,
    *,
    fs: float | None = None,
    as_published: bool = False,
    channel_names: Sequence[str] | None = None,
    random_state: Any = None,
    verbose: bool = False,
) -> Pipeline:
    """Make the pipeline of STFT and synchrosqueezed images, a two-stream CNN and an SVC.

    Parameters
    ----------
    window_size : int, default=1024
        Number of samples per window. At most 100 windows of each recording are used. To diagnose
        bearings outside the training data, a window should hold about ten revolutions of the shaft.
    fs : float, default=None
        Sample rate in Hz. :func:`diagnose` needs it. With it, ``imager__scwt__freq_range`` may
        be in Hz.
    as_published : bool, default=False
        Follow the paper: colour images of 64 x 64, and 250 steps of 256 windows at a learning
        rate of 0.001. The default takes finer frequency rows, trains on copies under other
        conditions too, and adds the network's probabilities to an SVM's scores of the spectrum.
    channel_names : sequence of str, default=None
        The channels' names, by which :func:`diagnose` selects and orders those of a file.
    random_state : int, RandomState, Generator or None, default=None
        Seed.
    verbose : bool, default=False
        Show a progress bar in training.

    Returns
    -------
    pipeline : Pipeline
        The steps ``segmenter``, ``augmenter`` (not as published), ``imager`` and ``classifier``.
        It takes signals.

    Examples
    --------
    >>> [name for name, _ in make_dual_stream_pipeline().steps]
    ['segmenter', 'augmenter', 'imager', 'classifier']
    """
    shared_params = {"random_state": random_state, "verbose": verbose}
    if as_published:
        stft, scwt = STFTImager(color=True), SCWTImager(color=True)
        steps = [
            ("segmenter", make_segmenter(window_size, fs, channel_names, n_windows=MAX_WINDOWS))
        ]
        classifier = DualStreamCNNSVC(
            gamma=0.5,
            time_pooling=False,
            jitter=0.0,
            filters=(8, 16, 32),
            learning_rate=0.001,
            schedule="constant",
            batch_size=256,
            max_steps=250,
            **shared_params,
        )
    else:
        stft = STFTImager(image_size=(256, 16))
        scwt = SCWTImager(n_voices=5, image_size=(16, 256))
        steps = make_augmented_window_steps(window_size, fs, channel_names, random_state)
        classifier = DualStreamCNNSVC(
            spectrum=True,
            rhythm=True,
            jitter=0.0,
            filters=(8, 16, 16),
            stride=(4, 2),
            learning_rate=0.008,
            **shared_params,
        )
    imager = ImageUnion([("stft", stft), ("scwt", scwt)], half_precision=not as_published)
    pipeline = Pipeline([*steps, ("imager", imager), ("classifier", classifier)])
    return pipeline.set_callbacks(ImageSizeCheck())
