"""Synchrosqueezed wavelet (SCWT) images."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np
from scipy.fft import next_fast_len

from sdpkit._utils.memory import check_memory_available
from sdpkit._utils.registry import rename_fields, saved_as
from sdpkit._validation.parameters import check_count
from sdpkit.image._cwt import WaveletImager
from sdpkit.signal._synchrosqueeze import WaveletBank

DECIMATION_CUTOFFS = (0.45, 0.2)  # the time step doubles below each fraction of the top frequency


@saved_as(
    "SCWTImager",
    upgrades=[rename_fields(shades_="intensity_scale_", thinning_="decimation_cutoffs_")],
)
@dataclass(eq=False, repr=False)
class SCWTImager(WaveletImager):
    """Render each channel's synchrosqueezed continuous wavelet transform (SCWT).

    Each wavelet coefficient is reassigned to the row of its instantaneous frequency, where the
    complex values are summed; a column is the mean power of its time interval. Row 0 is the lowest
    frequency. The window is mirrored at its ends.

    Parameters
    ----------
    wavelet : str or (str, dict), default="gmw"
        A wavelet of ssqueezepy, such as ``"morlet"``, ``"bump"`` or ``("gmw", {"beta": 20})``.
        The default is the generalised Morse wavelet with gamma 3 and beta 60.
    freq_range : (float, float), default=None
        The frequencies of the first and last row: in Hz if ``fs`` is given, and in cycles per
        sample otherwise. In a pipeline whose segmenter has ``fs``, a range that exceeds 0.5 is in
        Hz too. None extends to the Nyquist frequency, on the rows of :class:`STFTImager` if linear,
        and over seven octaves if logarithmic.
    freq_scale : {"linear", "log"}, default="linear"
        Spacing of the rows.
    n_voices : int, default=32
        Number of wavelet scales per octave. There may be 16,384 scales in all, and fewer for
        windows of over 65,536 samples.
    time_step : int, default=4
        Compute the transform at about every ``time_step``-th sample; 1 is full resolution. Each
        value is exact, and the cost falls in proportion. Above 1, the lower rows, which change
        more slowly, get two and four times the step.
    floor_db : float, default=-20
        The floor of log intensities, in dB. It is higher than the STFT's, since the weak components
        between ridges carry little information, and depend on ``time_step``.
    image_size, fs, magnitude, color, keep_level, flatten, n_jobs, half_precision
        As for :class:`STFTImager`.

    Attributes
    ----------
    frequencies_ : ndarray of shape (height,)
        Each row's centre in Hz, or in cycles per sample without ``fs``.
    times_ : ndarray of shape (width,)
        Each column's centre in seconds, or in samples without ``fs``.
    scales_ : ndarray
        The wavelet scales, in ssqueezepy's convention.
    image_shape_, level_
        As for :class:`STFTImager`.

    References
    ----------
    Symmetry 16(9), 1178, 2024, doi:10.3390/sym16091178, section 2.2.

    Examples
    --------
    >>> tone = np.sin(2 * np.pi * 3000 * np.arange(1024) / 12000)
    >>> imager = SCWTImager(fs=12000)
    >>> images = imager.fit_transform([tone])
    >>> images.shape, float(imager.frequencies_[images[0, 0, :, 32].argmax()])
    ((1, 1, 64, 64), 3000.0)
    """

    n_voices: int = 32
    time_step: int = 4
    _: KW_ONLY
    floor_db: float = -20.0

    def _fit_bank(self, n_times: int, frequencies: np.ndarray, width: int) -> None:
        time_step = check_count("time_step", self.time_step)
        self.points_per_column_ = next_fast_len(math.ceil(n_times / (width * time_step)), real=True)
        shape = (len(frequencies), width * self.points_per_column_)
        hint = "Lower image_size, or raise time_step."
        check_memory_available(shape, np.complex64, "rows of one transform", hint)
        self.bank_ = WaveletBank.design(n_times, frequencies, self.wavelet, self.n_voices)
        self.scales_ = self.bank_.scales
        self.decimation_cutoffs_ = () if time_step == 1 else DECIMATION_CUTOFFS

    def _compute_power(self, signals: np.ndarray) -> np.ndarray:
        width = self.image_shape_[2]
        return self.bank_.power(signals, width, self.points_per_column_, self.decimation_cutoffs_)
