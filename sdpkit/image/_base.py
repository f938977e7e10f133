"""Validation, chunking and threading for all imagers."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sdpkit._utils.memory import allocate_array
from sdpkit._utils.parallel import balance_chunk_size, map_in_threads
from sdpkit._validation.arrays import CHUNK_SAMPLES, Batch, Rows, check_matches_fit, check_windows
from sdpkit._validation.estimator import RowEstimator
from sdpkit._validation.output import RowTransformerMixin
from sdpkit.signal._intensity import NON_STFT_SCALE, IntensityScale, attach_intensity_scales
from sdpkit.signal._statistics import find_constant_windows

MAX_WINDOW_SIZE = 2**20  # samples
MAX_FULL_PRECISION_VALUES = 2**26  # in all images, under half_precision
MAX_IMAGE_VALUES = 2**26  # in all planes of one image
SHORT_WINDOW_SIZE, MAX_SHORT_WINDOWS = 16, 100  # more, shorter windows indicate a transposed X


@dataclass(eq=False, repr=False, kw_only=True)
class BaseImager(RowTransformerMixin, RowEstimator):
    """The base class of imagers, which implement ``_fit_layout`` and ``_compute_images``.

    Users subclass :class:`CustomImager`.

    Parameters
    ----------
    flatten : bool, default=False
        Return each image as a vector.
    n_jobs : int, default=None
        Number of threads. None is one, and -1 is one per core.
    half_precision : bool, default=False
        Return float16 if ``X`` holds the copies of a :class:`NoiseAugmenter`, as in a pipeline's
        ``fit``, and its images would take over 256 MiB as float32.

    Attributes
    ----------
    image_shape_ : (int, int, int)
        Planes, height and width.
    window_size_ : int
        Number of samples per window.
    """

    flatten: bool = False
    n_jobs: int | None = None
    half_precision: bool = False

    _chunk_size = CHUNK_SAMPLES  # samples or pixels; larger in imagers that subdivide their chunks

    def _fit_layout(self, batch: Batch, y: Any) -> tuple[int, int, int]:
        """Validate the parameters, store what all windows share, and return the image shape."""
        raise NotImplementedError

    def _compute_images(self, windows: np.ndarray, out: np.ndarray) -> None:
        """Write the images of ``(n, channels, times)`` to ``(n, planes, height, width)``.

        ``windows`` has any real dtype, and must not be modified: it may be the caller's data.
        """
        raise NotImplementedError

    def _get_intensity_scales(self) -> tuple[IntensityScale, ...]:
        """Return each plane's mapping from power to pixel intensity."""
        return (NON_STFT_SCALE,) * self.image_shape_[0]

    def _get_plane_counts(self) -> tuple[int, ...]:
        """Return the number of planes from each imager."""
        return self.image_shape_[:1]

    def fit(self, X: Any, y: Any = None) -> Self:
        """Prepare for signals or windows of the length and channel count of ``X``."""
        return self._fit_batch(check_windows(X), y)

    def transform(self, X: Any) -> Rows:
        """Return a float32 image for each signal or window.

        Parameters
        ----------
        X : array-like or list
            ``(rows, times)``, ``(rows, channels, times)`` or ``(rows, windows, channels, times)``.

        Returns
        -------
        images : ndarray or list
            ``(rows, planes, height, width)``, with the window axis after the rows if ``X`` has
            one. ``flatten=True`` merges the last three axes.
        """
        return self._convert_output(self._transform_batch(check_windows(X, finite=False)), X)

    def fit_transform(self, X: Any, y: Any = None) -> Rows:
        """Fit to ``X``, and return its images."""
        batch = check_windows(X, finite=False)
        return self._convert_output(self._fit_batch(batch, y)._transform_batch(batch), X)

    def get_image_dtype(self, n_images: int, has_copies: bool) -> type[np.floating]:
        """Return the dtype of a fitted imager's output, with or without augmented copies."""
        is_large = n_images * math.prod(self.image_shape_) > MAX_FULL_PRECISION_VALUES
        return np.float16 if self.half_precision and has_copies and is_large else np.float32

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of a flattened image's values, such as ``"plane0_row3_column5"``.

        This needs ``flatten=True``. ``input_features`` is ignored.
        """
        check_is_fitted(self)
        if not self.flatten:
            raise ValueError(
                f"Feature names need flatten=True, but {type(self).__name__} has "
                f"flatten={self.flatten!r}, and returns images."
            )
        indices = np.ndindex(self.image_shape_)
        return np.array(["plane{}_row{}_column{}".format(*index) for index in indices], object)

    def _fit_batch(self, batch: Batch, y: Any) -> Self:
        n_times = batch.item_shape[1]
        if n_times > MAX_WINDOW_SIZE:
            raise ValueError(
                f"Row 0 has {n_times:,} samples, and the limit for one image is "
                f"{MAX_WINDOW_SIZE:,}. Put an OverlapSegmenter before the imager."
            )
        if n_times < SHORT_WINDOW_SIZE and len(batch) > MAX_SHORT_WINDOWS:
            raise ValueError(
                f"X has {len(batch):,} rows of {n_times} samples, so it looks transposed. Time is "
                "the last axis: pass [x.T] for the recording x, after an OverlapSegmenter."
            )
        self.image_shape_ = check_image_shape(self._fit_layout(batch, y))
        self.n_features_in_, self.window_size_ = batch.item_shape
        return self

    def _check_batch(self, batch: Batch) -> None:
        """Require a fitted imager, and windows like those in ``fit``."""
        self._check_channels(batch.item_shape[0])
        check_matches_fit(self, "window length", batch.item_shape[1], self.window_size_)

    def _transform_batch(self, batch: Batch) -> Rows:
        self._check_batch(batch)
        hint = "Cut fewer windows (overlap, n_windows), or lower image_size."
        dtype = self.get_image_dtype(len(batch), has_copies=not batch.is_original.all())
        images = allocate_array((len(batch), *self.image_shape_), dtype, "images", hint)
        item_size = max(math.prod(batch.item_shape), math.prod(self.image_shape_))
        chunk_size = balance_chunk_size(len(batch), self._chunk_size // item_size, self.n_jobs)
        self._write_chunks(batch, batch.list_chunks(chunk_size), images)
        if self.flatten:
            return batch.restore_rows(images.reshape(len(images), -1))
        scales, plane_counts = self._get_intensity_scales(), self._get_plane_counts()
        return attach_intensity_scales(batch.restore_rows(images), scales, plane_counts)

    def _write_chunks(self, batch: Batch, chunks: list[slice], images: np.ndarray) -> None:
        """Write the images of all chunks, on ``n_jobs`` threads."""

        def write_chunk(chunk: slice) -> None:
            self._write_images(batch.take_finite(chunk), images[chunk])

        map_in_threads(write_chunk, chunks, self.n_jobs)

    def _write_images(self, windows: np.ndarray, out: np.ndarray) -> None:
        images = out if out.dtype == np.float32 else np.empty(out.shape, np.float32)
        self._compute_images(windows, images)
        images[find_constant_windows(windows)] = 0  # zeros mean "no signal"
        if images is not out:
            out[:] = images

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def check_image_shape(shape: tuple[int, int, int]) -> tuple[int, int, int]:
    """Require at most ``MAX_IMAGE_VALUES`` in ``(planes, height, width)``."""
    if math.prod(shape) > MAX_IMAGE_VALUES:
        raise ValueError(
            f"An image of (planes, height, width) = {shape} has {math.prod(shape):,} values, and "
            f"the limit is {MAX_IMAGE_VALUES:,}. Lower image_size."
        )
    return shape
