"""The base class of time-frequency imagers, and STFT images."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sdpkit._utils.memory import check_memory_available
from sdpkit._utils.registry import rename_fields, saved_as
from sdpkit._utils.sampling import select_evenly_spaced_indices
from sdpkit._validation.arrays import Batch, ImageSize, check_image_size
from sdpkit._validation.parameters import check_choice, check_count, check_positive
from sdpkit.image._base import BaseImager, check_image_shape
from sdpkit.signal import _spectrogram
from sdpkit.signal._intensity import IntensityScale
from sdpkit.signal._statistics import center_signals, safe_reciprocal, standardize_signals

MIN_FLOOR_DB = -200  # keeps power / floor within the range of float32
MAX_LEVEL_WINDOWS = 256  # training windows whose median RMS is the reference of keep_level


@dataclass(eq=False, repr=False, kw_only=True)
class TimeFrequencyImager(BaseImager):
    """An imager with frequency along its rows, lowest first, and time along its columns."""

    image_size: ImageSize = 64
    fs: float | None = None
    magnitude: str = "log"
    floor_db: float = -50.0
    color: bool = False
    keep_level: bool = False

    _content = "other"  # the IntensityScale.content of a greyscale plane

    def _fit_axes(self, batch: Batch, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Fit the transform. Return the rows in cycles per sample, and the columns in samples."""
        raise NotImplementedError

    def _compute_power(self, signals: np.ndarray) -> np.ndarray:
        """Convert ``(n, times)`` to power ``(n, height, width)``: about 1 for unit white noise."""
        raise NotImplementedError

    @property
    def _sample_rate(self) -> float:
        return 1.0 if self.fs is None else check_positive("fs", self.fs)

    def _fit_layout(self, batch: Batch, y: Any) -> tuple[int, int, int]:
        check_choice("magnitude", self.magnitude, ("log", "linear"))
        if not MIN_FLOOR_DB <= self.floor_db < IntensityScale.ceiling_db:
            raise ValueError(
                f"floor_db must be from {MIN_FLOOR_DB} to below {IntensityScale.ceiling_db:g}, "
                f"not {self.floor_db!r}."
            )
        self.intensity_scale_ = IntensityScale(
            content="other" if self.color else self._content,
            magnitude=self.magnitude,
            floor_db=self.floor_db,
            keep_level=bool(self.keep_level),
        )
        n_planes = batch.item_shape[0] * (3 if self.color else 1)
        _, height, width = check_image_shape((n_planes, *check_image_size(self.image_size)))
        frequencies, times = self._fit_axes(batch, height, width)
        self.frequencies_, self.times_ = frequencies * self._sample_rate, times / self._sample_rate
        if self.keep_level:
            indices = select_evenly_spaced_indices(len(batch), MAX_LEVEL_WINDOWS)
            windows = (batch.take_items(index[None])[0] for index in indices)
            median_rms = np.median([center_signals(window)[1] for window in windows], axis=0)
            self.level_ = np.where(median_rms > 0, median_rms, 1)  # (channels, 1)
        return n_planes, height, width

    def _get_intensity_scales(self) -> tuple[IntensityScale, ...]:
        return (self.intensity_scale_,) * self.image_shape_[0]

    def _compute_images(self, windows: np.ndarray, out: np.ndarray) -> None:
        signals, rms = standardize_signals(windows)
        power = self._compute_power(signals.reshape(-1, signals.shape[-1]))
        power = power.reshape(*windows.shape[:2], *power.shape[1:])
        if self.magnitude == "linear":
            power *= safe_reciprocal(power.max(axis=(2, 3), keepdims=True))
        if self.keep_level:
            power *= ((rms / self.level_) ** 2)[..., None].astype(np.float32)
        if self.color:
            _spectrogram.apply_jet_colormap(self.intensity_scale_.from_power(power, out=power), out)
        else:
            self.intensity_scale_.from_power(power, out=out)


@saved_as("STFTImager", upgrades=[rename_fields(shades_="intensity_scale_")])
@dataclass(eq=False, repr=False)
class STFTImager(TimeFrequencyImager):
    """Render each channel's short-time Fourier transform (STFT) as a spectrogram.

    Frames are entirely inside the window and overlap by half or more. Where there are more
    frames than columns, or more bins than rows, their power is averaged. Row 0 is the lowest
    frequency; the bin at 0 Hz is omitted.

    Parameters
    ----------
    frame_size : int, default=None
        Number of samples per frame. None is twice the height, and at most half the window.
    taper : str or tuple, default="hann"
        As for :func:`scipy.signal.get_window`.
    image_size : int or (int, int), default=64
        The side, or the height and width, in pixels.
    fs : float, default=None
        Sample rate in Hz. It labels the axes, and does not change the image.
    magnitude : {"log", "linear"}, default="log"
        A log intensity is ``log(1 + power / floor)``, scaled to reach 1 at 20 dB above the window's
        mean power density. A linear one is the magnitude over the image's maximum.
    floor_db : float, default=-50
        The floor of log intensities, in dB relative to the window's mean power density.
    color : bool, default=False
        Give each channel three RGB planes from the rainbow (jet) colour map, as the paper does.
    keep_level : bool, default=False
        Scale by the median RMS of the training windows, so that a higher RMS gives higher
        intensities. By default each window is scaled by its own RMS.
    flatten : bool, default=False
        Return each image as a vector.
    n_jobs : int, default=None
        Number of threads. None is one, and -1 is one per core.
    half_precision : bool, default=False
        Return float16 if ``X`` holds the copies of a :class:`NoiseAugmenter`, as in a pipeline's
        ``fit``, and its images would take over 256 MiB as float32.

    Attributes
    ----------
    frequencies_ : ndarray of shape (height,)
        Each row's centre in Hz, or in cycles per sample without ``fs``.
    times_ : ndarray of shape (width,)
        Each column's centre in seconds, or in samples without ``fs``.
    taper_ : ndarray of shape (frame_size,)
        The taper, scaled to unit energy.
    starts_ : ndarray of shape (frames,)
        Each frame's first sample. The hop is constant, unless that would omit more than 3%
        of the window.
    image_shape_ : (int, int, int)
        Planes, height and width of one image.
    level_ : ndarray of shape (channels, 1)
        Only with ``keep_level``: the median RMS of the training windows, in the signal's unit.

    References
    ----------
    Symmetry 16(9), 1178, 2024, doi:10.3390/sym16091178, section 2.1.

    Examples
    --------
    >>> tone = np.sin(2 * np.pi * 3000 * np.arange(1024) / 12000)
    >>> imager = STFTImager(fs=12000)
    >>> images = imager.fit_transform([tone])
    >>> images.shape, float(imager.frequencies_[images[0, 0, :, 0].argmax()])
    ((1, 1, 64, 64), 3000.0)
    """

    frame_size: int | None = None
    taper: str | tuple = "hann"

    _content = "stft"

    def _fit_axes(self, batch: Batch, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        n_times = batch.item_shape[1]
        frame_size = max(2, min(2 * height, n_times // 2))
        if self.frame_size is not None:
            frame_size = check_count("frame_size", self.frame_size, minimum=2)
        max_frames = n_times - frame_size + 1  # at a hop of one sample
        if max_frames < width:
            raise ValueError(
                f"Row 0 has windows of {n_times} samples, too short for {width} frames of "
                f"{frame_size}. Use longer windows, or lower frame_size or image_size."
            )
        min_frames = math.ceil(2 * (n_times - frame_size) / frame_size) + 1  # at 50% overlap
        self.frames_per_column_ = min(math.ceil(min_frames / width), max_frames // width)
        self.bins_per_row_ = math.ceil(frame_size / (2 * height))
        n_frames = width * self.frames_per_column_
        shape = (batch.item_shape[0] * n_frames, 2 * height * self.bins_per_row_)
        hint = "Lower image_size, or use a frame_size near twice the height."
        check_memory_available(shape, np.complex64, "frames of one window", hint)
        self.taper_ = _spectrogram.make_taper(self.taper, frame_size)
        self.starts_ = _spectrogram.compute_frame_starts(n_times, frame_size, n_frames)
        bins = np.arange(1, height * self.bins_per_row_ + 1)
        frequencies = bins.reshape(height, -1).mean(axis=1) / (2 * len(bins))
        return frequencies, (self.starts_ + frame_size / 2).reshape(width, -1).mean(axis=1)

    def _compute_power(self, signals: np.ndarray) -> np.ndarray:
        return _spectrogram.compute_spectrogram(
            signals,
            self.taper_,
            self.starts_,
            height=self.image_shape_[1],
            bins_per_row=self.bins_per_row_,
            frames_per_column=self.frames_per_column_,
        )
