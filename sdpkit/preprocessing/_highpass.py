"""High-pass filtering, which removes drift and the low shaft harmonics."""

import warnings
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from sdpkit._utils.memory import allocate_array
from sdpkit._utils.registry import saved_as
from sdpkit._validation.annotations import (
    annotate_rows,
    check_stated_fs,
    get_original_mask,
    get_stated_fs,
)
from sdpkit._validation.arrays import CHUNK_SAMPLES, Recording, Rows, check_signals_or_windows
from sdpkit._validation.estimator import RowEstimator
from sdpkit._validation.output import RowTransformerMixin
from sdpkit._validation.parameters import check_count, check_positive

RELATIVE_CUTOFF = 1 / 256  # cycles per sample: an octave below the sixth wavelet detail band
SIZE_HINT = "Cut fewer windows, or filter before cutting."


@saved_as("HighPassFilter")
@dataclass(eq=False, repr=False)
class HighPassFilter(RowTransformerMixin, RowEstimator):
    """Filter recordings or windows with a Butterworth high-pass.

    The filter is causal, as an analyser's is. It starts in the steady state of each signal's first
    sample, so that an offset causes no transient.

    Parameters
    ----------
    cutoff : float or None, default=0.01
        The -3 dB frequency: in Hz if ``fs`` is given, and in cycles per sample otherwise. None is
        1/256 of the sample rate, whatever ``fs`` is.
    fs : float, default=None
        Sample rate in Hz. With a ``cutoff`` in Hz, a pipeline's ``fit`` raises if its segmenter has
        another rate.
    order : int, default=4
        The slope is 6 dB per octave for each order.
    overwrite_copies : bool, default=False
        If ``X`` is the output of :meth:`NoiseAugmenter.fit_transform`, filter it in place, in its
        float32. That saves two thirds of the memory. Any other ``X`` is never modified.

    Attributes
    ----------
    sos_ : ndarray of shape (sections, 6)
        The filter as second-order sections.

    Examples
    --------
    >>> filtered = HighPassFilter(50, fs=12000).fit_transform(np.full((2, 1000), 9.81))
    >>> filtered.shape, float(abs(filtered).max())
    ((2, 1000), 0.0)
    """

    cutoff: float | None = 0.01
    fs: float | None = None
    order: int = 4
    _: KW_ONLY
    overwrite_copies: bool = False

    def fit(self, X: Any, y: Any = None) -> Self:
        """Design the filter, and validate signals or windows with time on the last axis."""
        from scipy.signal import butter  # slow to import

        cutoff = RELATIVE_CUTOFF if self.cutoff is None else check_positive("cutoff", self.cutoff)
        fs = check_positive("fs", self.fs) if self._is_cutoff_in_hz else 1.0
        if cutoff >= fs / 2:
            raise ValueError(
                f"cutoff={self.cutoff} is not below half the sample rate (fs={self.fs}). "
                "Give fs in Hz, or a lower cutoff."
            )
        order = check_count("order", self.order)
        rows, n_channels = check_signals_or_windows(X)
        if self._is_cutoff_in_hz:
            check_stated_fs(self, X)
            if cutoff < 0.5 and all(row.shape[-1] < fs / cutoff for row in rows):
                warnings.warn(
                    f"cutoff={self.cutoff} is in Hz, since fs={self.fs}, and its period exceeds "
                    "the signals' length. For cycles per sample, set the filter's fs to None.",
                    stacklevel=2,
                )
        self.sos_ = butter(order, cutoff, "highpass", fs=fs, output="sos")
        self.n_features_in_ = n_channels
        return self

    def transform(self, X: Any) -> Any:
        """Return the filtered signals in the shape of ``X``, as float64 unless in place."""
        rows, n_channels = check_signals_or_windows(X)
        self._check_channels(n_channels)
        is_original = get_original_mask(X)
        filtered = self._filter_rows(
            rows, self.overwrite_copies and _is_augmented(rows, is_original)
        )
        if isinstance(rows, list) and any(isinstance(source, Recording) for source in X):
            return [
                replace(source, data=data) if isinstance(source, Recording) else data
                for source, data in zip(X, filtered, strict=True)
            ]
        return annotate_rows(filtered, is_original, get_stated_fs(X))

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit and filter. The result states the rate of a ``cutoff`` in Hz, for later steps."""
        filtered = self.fit(X, y).transform(X)
        if not self._is_cutoff_in_hz or any(isinstance(row, Recording) for row in filtered):
            return filtered
        return annotate_rows(filtered, get_original_mask(filtered), self.fs)

    @property
    def _is_cutoff_in_hz(self) -> bool:
        return self.cutoff is not None and self.fs is not None

    def _filter_rows(self, rows: Rows, in_place: bool) -> Rows:
        if isinstance(rows, np.ndarray):
            out = rows if in_place else allocate_array(rows.shape, float, "rows", SIZE_HINT)
            return self._apply_filter(rows, out)
        if in_place:
            return [self._apply_filter(row, row) for row in rows]
        ends = np.cumsum([row.size for row in rows])
        outputs = np.split(allocate_array((ends[-1],), float, "samples", SIZE_HINT), ends[:-1])
        return [
            self._apply_filter(row, out.reshape(row.shape))
            for row, out in zip(rows, outputs, strict=True)
        ]

    def _apply_filter(self, signals: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Filter ``(..., times)`` into ``out``, in chunks along the first axis."""
        from scipy.signal import sosfilt

        sos = self.sos_.copy()  # SciPy rejects the read-only sections of a memory-mapped model
        size = len(signals) if signals.ndim == 1 else max(1, CHUNK_SAMPLES // signals[0].size)
        for start in range(0, len(signals), size):
            chunk = signals[start : start + size]
            out[start : start + size] = sosfilt(
                sos, np.subtract(chunk, chunk[..., :1], dtype=float)
            )
        return out


def _is_augmented(rows: Rows, is_original: np.ndarray | None) -> bool:
    """Return whether the rows hold augmented copies, and are writable float32."""
    if is_original is None or is_original.all():
        return False
    return all(row.dtype == np.float32 and row.flags.writeable for row in rows)
