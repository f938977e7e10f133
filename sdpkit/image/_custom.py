"""Imagers that users define, by a subclass or by a function."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from sdpkit._utils.registry import saved_as
from sdpkit._validation.arrays import Batch
from sdpkit.image._base import BaseImager
from sdpkit.signal._statistics import center_signals, find_constant_windows, safe_reciprocal


@saved_as("CustomImager")
@dataclass(eq=False, repr=False, kw_only=True)
class CustomImager(BaseImager):
    """The base class of your own imager, which implements :meth:`compute_images`.

    Declare its parameters as dataclass fields, or in an ``__init__`` as for any scikit-learn
    estimator. It inherits the input checks, rows of unequal length, chunking, threads and
    ``flatten``. For a function of one channel, :class:`FunctionImager` needs no subclass.

    Parameters
    ----------
    flatten : bool, default=False
        Return each image as a vector.
    n_jobs : int, default=None
        Number of threads that call :meth:`compute_images`. None is one, and -1 is one per core.
    half_precision : bool, default=False
        Return float16 if ``X`` holds the copies of a :class:`NoiseAugmenter`, as in a pipeline's
        ``fit``, and its images would take over 256 MiB as float32.

    Attributes
    ----------
    image_shape_ : (int, int, int)
        Planes, height and width of one image.
    window_size_ : int
        Number of samples per window.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> @dataclass(eq=False, repr=False)
    ... class FoldedImager(CustomImager):
    ...     width: int = 32
    ...
    ...     def compute_images(self, windows):
    ...         return windows.reshape(*windows.shape[:2], -1, self.width)
    >>> FoldedImager(width=64).fit_transform(np.ones((5, 2, 1024))).shape
    (5, 2, 16, 64)
    """

    def fit_windows(self, windows: np.ndarray, y: np.ndarray | None) -> None:
        """Learn from the training windows. Override this only if the images depend on them.

        Parameters
        ----------
        windows : ndarray of shape (n, channels, times)
            The windows of all rows, as float64.
        y : ndarray of shape (n,), or None
            Each window's label.
        """

    def compute_images(self, windows: np.ndarray) -> np.ndarray:
        """Return the images of a chunk of windows. Each must depend on its own window only.

        Parameters
        ----------
        windows : ndarray of shape (n, channels, times)
            A finite float64 copy, in the signals' unit. A window that is constant on all channels
            is replaced by noise, and gets an image of zeros.

        Returns
        -------
        images : array-like of shape (n, planes, height, width) or (n, height, width)
            Finite real numbers. Networks need sides of 8 or more.
        """
        raise NotImplementedError(f"{type(self).__name__} must implement compute_images.")

    def _fit_layout(self, batch: Batch, y: Any) -> tuple[int, int, int]:
        if type(self).fit_windows is not CustomImager.fit_windows:  # it costs a copy of X
            labels = None if y is None else np.asarray(y)[batch.row_of_item]
            self.fit_windows(batch.take_finite(slice(None)).astype(float), labels)
        return self._call_compute_images(batch.take_finite(slice(0, 1))).shape[1:]

    def _compute_images(self, windows: np.ndarray, out: np.ndarray) -> None:
        images = self._call_compute_images(windows)
        if images.shape != out.shape:
            raise ValueError(
                f"{self!r} returned images of the shape {images.shape[1:]}, but "
                f"{self.image_shape_} in fit. All images must have one shape."
            )
        out[:] = images
        if not np.isfinite(out).all():
            raise ValueError(
                f"{self!r} returned NaN or infinity for finite windows. Before a logarithm or a "
                "division, add a small constant."
            )

    def _call_compute_images(self, windows: np.ndarray) -> np.ndarray:
        """Return the validated ``(n, planes, height, width)`` of :meth:`compute_images`."""
        windows = _replace_with_noise(windows.astype(float), find_constant_windows(windows))
        return _check_returned_images(self.compute_images(windows), len(windows), "compute_images")


@saved_as("FunctionImager")
@dataclass(eq=False, repr=False)
class FunctionImager(CustomImager):
    """Render each channel with a function, such as a mel spectrogram.

    Parameters
    ----------
    func : callable
        It maps float64 signals ``(n, times)`` to real images ``(n, height, width)``, or to
        ``(n, planes, height, width)``. :func:`save_model` stores it by name, so it must then be a
        module-level function, which :func:`load_model` gets as ``trusted``.
    kw_args : dict, default=None
        Further keyword arguments of ``func``.
    standardize : bool, default=True
        Scale each signal to zero mean and unit RMS first, so that the images do not depend on the
        unit. False passes the signals unchanged.
    flatten : bool, default=False
        Return each image as a vector.
    n_jobs : int, default=None
        Number of threads that call ``func``. None is one, and -1 is one per core.
    half_precision : bool, default=False
        Return float16 if ``X`` holds the copies of a :class:`NoiseAugmenter`, as in a pipeline's
        ``fit``, and its images would take over 256 MiB as float32.

    Attributes
    ----------
    image_shape_ : (int, int, int)
        Planes, height and width of one image. A constant channel's planes are zero.

    Examples
    --------
    >>> from scipy.signal import spectrogram
    >>> def compute_log_spectrogram(signals, nperseg):
    ...     return np.log1p(spectrogram(signals, nperseg=nperseg)[2])
    >>> imager = FunctionImager(compute_log_spectrogram, kw_args={"nperseg": 64})
    >>> imager.fit_transform(np.random.default_rng(0).normal(size=(5, 2, 1024))).shape
    (5, 2, 33, 18)
    """

    func: Callable[..., Any]
    _: KW_ONLY
    kw_args: dict[str, Any] | None = None
    standardize: bool = True

    def compute_images(self, windows: np.ndarray) -> np.ndarray:
        """Apply ``func`` to each channel of ``(n, channels, times)``, and stack the planes."""
        if not callable(self.func):
            raise ValueError(f"func must be callable, not {self.func!r}.")
        signals = windows.reshape(-1, windows.shape[-1])
        centered, rms = center_signals(signals)
        if self.standardize:
            signals = centered * safe_reciprocal(rms)
        is_constant = rms[:, 0] == 0
        signals = _replace_with_noise(signals, is_constant)
        images = _check_returned_images(
            self.func(signals, **(self.kw_args or {})), len(signals), "func"
        )
        if is_constant.any():
            images = np.where(is_constant[:, None, None, None], 0, images)
        return images.reshape(len(windows), -1, *images.shape[2:])


def _replace_with_noise(values: np.ndarray, is_constant: np.ndarray) -> np.ndarray:
    """Return ``values`` with noise where ``is_constant`` marks the first axis.

    The images of those are discarded, and a user's logarithm or division would fail on them.
    """
    if is_constant.any():
        values = values.copy()
        values[is_constant] = np.random.default_rng(0).normal(size=values.shape[1:])
    return values


def _check_returned_images(result: Any, n_images: int, name: str) -> np.ndarray:
    """Return what the function ``name`` returned as real ``(n_images, planes, height, width)``."""
    if isinstance(result, tuple):
        raise ValueError(f"{name} must return one array, not a tuple of {len(result)} items.")
    images = np.asarray(result)
    if images.ndim not in (3, 4) or len(images) != n_images or images.size == 0:
        raise ValueError(
            f"{name} must return the shape (n, height, width) or (n, planes, height, width) with "
            f"n={n_images}, not {images.shape}."
        )
    if images.dtype.kind not in "fiub":
        raise ValueError(
            f"{name} must return real numbers, not {images.dtype}. Take the magnitude of complex "
            "values."
        )
    return images if images.ndim == 4 else images[:, None]
