"""The base class of wavelet imagers, and scalograms."""

from dataclasses import dataclass

import numpy as np

from sdpkit._utils.registry import saved_as
from sdpkit._validation.arrays import CHUNK_SAMPLES, MIN_IMAGE_SIDE, Batch
from sdpkit._validation.parameters import check_choice, check_count
from sdpkit.image._time_frequency import TimeFrequencyImager
from sdpkit.signal._scalogram import ScalogramBank
from sdpkit.signal._synchrosqueeze import compute_grid_centers
from sdpkit.signal._wavelets import Wavelet

DEFAULT_LOG_OCTAVES = 7  # of logarithmic rows without freq_range, below the Nyquist frequency
MAX_COLUMNS_PER_SAMPLE = 8  # wider images indicate a window that is too short


@dataclass(eq=False, repr=False)
class WaveletImager(TimeFrequencyImager):
    """An imager whose rows come from a bank of wavelets."""

    wavelet: Wavelet = "gmw"
    freq_range: tuple[float, float] | None = None
    freq_scale: str = "linear"

    _chunk_size = 4 * CHUNK_SAMPLES

    def _fit_bank(self, n_times: int, frequencies: np.ndarray, width: int) -> None:
        """Sample the wavelets for rows at ``frequencies``, in cycles per sample."""
        raise NotImplementedError

    def _fit_axes(self, batch: Batch, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        n_times = batch.item_shape[1]
        if MAX_COLUMNS_PER_SAMPLE * n_times < width or n_times < MIN_IMAGE_SIDE:
            raise ValueError(
                f"Row 0 has windows of {n_times} samples, too short for {width} columns. "
                "Use longer windows, or lower image_size."
            )
        frequencies = self._compute_row_frequencies(height, batch.fs)
        self._fit_bank(n_times, frequencies, width)
        return frequencies, compute_grid_centers(n_times, width)

    def _compute_row_frequencies(self, height: int, stated_fs: float | None) -> np.ndarray:
        """Return the rows' centre frequencies ``(height,)`` in cycles per sample."""
        check_choice("freq_scale", self.freq_scale, ("linear", "log"))
        is_log = self.freq_scale == "log"
        if self.freq_range is None:
            low, high = 0.5 / (2**DEFAULT_LOG_OCTAVES if is_log else height), 0.5
        else:
            fs = self._sample_rate
            if self.fs is None and stated_fs and max(self.freq_range) > 0.5:
                fs = stated_fs  # cycles per sample end at 0.5, so the range is in Hz
            low, high = np.divide(self.freq_range, fs)
        if not (0 <= low < high <= 0.5) or (low == 0 and is_log):
            raise ValueError(
                f"freq_range={self.freq_range} must ascend between 0 (excluded for log rows) and "
                f"half the sample rate (fs={self.fs}). Give fs if the range is in Hz."
            )
        return np.geomspace(low, high, height) if is_log else np.linspace(low, high, height)


@saved_as("CWTImager")
@dataclass(eq=False, repr=False)
class CWTImager(WaveletImager):
    """Render each channel's continuous wavelet transform (CWT) as a scalogram.

    A row is one wavelet scale, and a column is the mean power of its time interval. Row 0 is the
    lowest frequency. The wavelets have unit energy, so white noise has the same power in all rows
    below the Nyquist frequency. The window is mirrored at its ends. The default wavelet needs about
    five rows per octave, or a tone can fall between two: narrow ``freq_range`` for small images.

    Parameters
    ----------
    wavelet, freq_range
        As for :class:`SCWTImager`. The rows' frequencies must be above 0.
    freq_scale : {"log", "linear"}, default="log"
        Spacing of the rows.
    time_step : int, default=None
        Compute the transform at about every ``time_step``-th sample; 1 is full resolution. None
        gives each row the step that its wavelet's bandwidth allows, which is much faster.
    image_size, fs, magnitude, floor_db, color, keep_level, flatten, n_jobs, half_precision
        As for :class:`STFTImager`.

    Attributes
    ----------
    frequencies_ : ndarray of shape (height,)
        Each wavelet's peak frequency in Hz, or in cycles per sample without ``fs``.
    times_ : ndarray of shape (width,)
        Each column's centre in seconds, or in samples without ``fs``.
    scales_ : ndarray of shape (height,)
        Each row's wavelet scale, in ssqueezepy's convention.
    image_shape_, level_
        As for :class:`STFTImager`.

    Examples
    --------
    >>> tone = np.sin(2 * np.pi * 3000 * np.arange(1024) / 12000)
    >>> imager = CWTImager(fs=12000)
    >>> images = imager.fit_transform([tone])
    >>> images.shape, round(imager.frequencies_[images[0, 0, :, 32].argmax()])
    ((1, 1, 64, 64), 3000)
    """

    freq_scale: str = "log"
    time_step: int | None = None

    _chunk_size = CHUNK_SAMPLES

    def _fit_bank(self, n_times: int, frequencies: np.ndarray, width: int) -> None:
        if frequencies[0] == 0:
            raise ValueError(f"freq_range must start above 0, not {self.freq_range!r}.")
        time_step = None if self.time_step is None else check_count("time_step", self.time_step)
        self.bank_ = ScalogramBank.from_frequencies(
            n_times, frequencies, self.wavelet, width, time_step
        )
        self.scales_ = self.bank_.scales

    def _compute_power(self, signals: np.ndarray) -> np.ndarray:
        return self.bank_.compute_power(signals)
