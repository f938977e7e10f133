"""Cyclic spectrum images, whose columns are shaft orders."""

import warnings
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_scalar
from sklearn.utils.parallel import Parallel, delayed

from sdpkit._utils.parallel import count_workers
from sdpkit._utils.registry import saved_as
from sdpkit._validation.annotations import check_stated_fs
from sdpkit._validation.arrays import Batch, ImageSize, Rows, check_image_size
from sdpkit._validation.parameters import check_positive
from sdpkit._validation.speed import get_row_speed, get_sensor_channels, get_speed_channel
from sdpkit.image._base import BaseImager, check_image_shape
from sdpkit.signal import _cyclic_spectrum
from sdpkit.signal._cyclic_spectrum import CyclicSpectrumTuning
from sdpkit.signal._demodulation import Speed
from sdpkit.signal._interpolation import interpolate_linear

MIN_REVOLUTIONS = 4  # per window: fewer do not separate the two races' orders from sidebands
MIN_WINDOW_SIZE = 64  # samples: fewer leave too few bins per band
SPEED_TOLERANCE = 1e-4  # relative; allows for float32 rounding in the copies
MAX_ORDER, MAX_HARMONICS, MAX_COLUMNS = 200, 16, 2048


@saved_as("CyclicSpectrumImager")
@dataclass(eq=False, repr=False)
class CyclicSpectrumImager(BaseImager):
    """Render each channel's periodic impacts, as frequency band by cyclic order.

    An order is a multiple of the shaft frequency, so a fault has the same column at every speed,
    and a network that is trained on one machine carries over to another with similar fault orders.
    Row 0 is the lowest frequency, and the columns are spaced logarithmically.

    The image comes from the envelope spectra of the whitened window. It omits the level, the
    resonances and, largely, the strength of the impacts. So it tells fault types apart, and not
    fault sizes or machines. A window without periodic impacts gives a uniform image.

    A window should span 13 revolutions or more. Under 4, as at standstill, its image is zeros with
    a warning, and ``fit`` raises if that holds for all windows.

    Parameters
    ----------
    fs : float
        Sample rate in Hz.
    rpm : float, default=None
        The shaft speed of all rows. For a recording at another speed, change it on the fitted
        imager with ``set_params``. In an :class:`ImageUnion`, that is the one in ``imagers_``.
    rpm_channel : int, default=None
        In place of ``rpm``: the channel that holds the speed in rpm, which gets no plane. A speed
        that varies within a window is followed by order tracking.
    order_range : (float, float), default=(2, 12)
        The orders of the first and last column, at most 200. The default covers the race and ball
        faults of bearings with up to about 20 balls. Start at 0.3 for cage faults.
    n_harmonics : int, default=3
        The number of harmonics that are combined in each order's column, at most 16. 1 gives the
        plain envelope spectrum.
    threshold : float, default=2
        The peak-to-floor power ratio, averaged over the bands, above which an order is drawn. 1
        draws the noise too.
    peak_width : float, default=0.1
        The standard deviation of each drawn peak, as a fraction of its order, and at least half a
        column. It lets a network tolerate slip, an inexact speed and a slightly different bearing.
    image_size : int or (int, int), default=64
        The side, or the height and width, in pixels. The rows interpolate seven bands, each a
        quarter of the spectrum wide. The width is at most 2048.
    flatten : bool, default=False
        Return each image as a vector.
    n_jobs : int, default=None
        Number of joblib's worker processes. None is one, and -1 is one per core.
    half_precision : bool, default=False
        Return float16 if ``X`` holds the copies of a :class:`NoiseAugmenter`, as in a pipeline's
        ``fit``, and its images would take over 256 MiB as float32.

    Attributes
    ----------
    frequencies_ : ndarray of shape (height,)
        The centre of each row's band in Hz.
    orders_ : ndarray of shape (width,)
        Each column's order.
    channels_ : list of int
        Each plane's channel.
    image_shape_ : (int, int, int)
        Planes, height and width of one image.

    Examples
    --------
    >>> from sdpkit import make_bearing_signals
    >>> outer = make_bearing_signals(1, faults=["outer"], rpm_channel=True, random_state=0)
    >>> imager = CyclicSpectrumImager(fs=12000, rpm_channel=-1, image_size=(8, 256))
    >>> images = imager.fit_transform(outer.data)
    >>> images.shape, f"{imager.orders_[images[0, 0].max(axis=0).argmax()]:.1f}"
    ((1, 1, 8, 256), '3.6')
    """

    fs: float
    rpm: float | None = None
    _: KW_ONLY
    rpm_channel: int | None = None
    order_range: tuple[float, float] = (2.0, 12.0)
    n_harmonics: int = 3
    threshold: float = 2.0
    peak_width: float = 0.1
    image_size: ImageSize = 64

    def _fit_layout(self, batch: Batch, y: Any) -> tuple[int, int, int]:
        n_channels, n_times = batch.item_shape
        self._check_params()
        check_stated_fs(self, batch.get_annotated_rows())
        self.channels_ = get_sensor_channels(self.rpm, self.rpm_channel, n_channels)
        shape = check_image_shape((len(self.channels_), *check_image_size(self.image_size)))
        check_scalar(shape[2], "The width in image_size", Integral, max_val=MAX_COLUMNS)
        self.tuning_ = CyclicSpectrumTuning()
        bands = _cyclic_spectrum.make_overlapping_bands(self.fs, self.tuning_.band_counts[-1])
        self.frequencies_ = np.linspace(bands[0].mean(), bands[-1].mean(), shape[1])
        self.orders_ = np.geomspace(*self.order_range, shape[2])
        if n_times < MIN_WINDOW_SIZE:
            raise ValueError(
                f"Row 0 has windows of {n_times} samples, fewer than {MIN_WINDOW_SIZE}. "
                "Use longer windows."
            )
        self._check_speed_of_copies(batch)
        self._check_revolutions(self._compute_mean_speeds(batch).max(), n_times)
        return shape

    def _check_speed_of_copies(self, batch: Batch) -> None:
        """Require that each augmented copy has the speed of the original that it follows."""
        channel = get_speed_channel(self.rpm, self.rpm_channel, batch.item_shape[0])
        if channel is None or batch.is_original.all():
            return
        speeds, expected = (window[channel] for row in batch.rows for window in row), None
        for speed, is_original in zip(speeds, batch.is_original, strict=True):
            if is_original or expected is None:
                expected = speed
            elif not np.allclose(speed, expected, rtol=SPEED_TOLERANCE):
                raise ValueError(
                    f"The augmented copies have noise in the speed channel {channel}. Give the "
                    f"NoiseAugmenter rpm_channel={self.rpm_channel} too."
                )

    def _check_params(self) -> None:
        check_positive("fs", self.fs)
        if np.shape(self.order_range) != (2,) or not (
            0 < self.order_range[0] < self.order_range[1] <= MAX_ORDER
        ):
            raise ValueError(
                f"order_range must be (low, high), ascending from above 0 to at most {MAX_ORDER}, "
                f"not {self.order_range!r}."
            )
        check_scalar(self.n_harmonics, "n_harmonics", Integral, min_val=1, max_val=MAX_HARMONICS)
        check_scalar(check_positive("threshold", self.threshold), "threshold", Real, min_val=1)
        if self.peak_width != 0:
            check_positive("peak_width", self.peak_width, maximum=1)

    def _transform_batch(self, batch: Batch) -> Rows:
        self._check_batch(batch)
        speeds, n_times = self._compute_mean_speeds(batch), self.window_size_
        if self.rpm is not None:
            self._check_revolutions(self.rpm, n_times)
        if (is_slow := self._count_revolutions(speeds, n_times) < MIN_REVOLUTIONS).any():
            warnings.warn(
                f"The rows {np.unique(batch.row_of_item[is_slow])[:10].tolist()} have windows of "
                f"under {MIN_REVOLUTIONS} revolutions, at up to {speeds[is_slow].max():g} rpm. "
                "Their images are zeros.",
                stacklevel=3,
            )
        return super()._transform_batch(batch)

    def _compute_mean_speeds(self, batch: Batch) -> np.ndarray:
        """Validate the speed of each window, and return its mean in rpm, of shape ``(items,)``."""
        speeds = np.array(
            [
                np.mean(get_row_speed(self.rpm, self.rpm_channel, self.fs, window, index))
                for index, row in enumerate(batch.rows)
                for window in row
            ]
        )
        if self.orders_[-1] * speeds.max() / 60 > self.fs / 2:
            raise ValueError(
                f"At the {speeds.max():g} rpm of row {batch.row_of_item[speeds.argmax()]}, order "
                f"{self.orders_[-1]:g} exceeds half the sample rate (fs={self.fs:g}). Check the "
                "speed and fs, or lower order_range."
            )
        return speeds

    def _count_revolutions(self, rpm: Any, n_times: int) -> Any:
        return rpm / 60 * n_times / self.fs

    def _check_revolutions(self, rpm: float, n_times: int) -> None:
        if (n_revolutions := self._count_revolutions(rpm, n_times)) < MIN_REVOLUTIONS:
            raise ValueError(
                f"Windows of {n_times} samples at fs={self.fs:g} span {n_revolutions:.2g} "
                f"revolutions at {rpm:g} rpm, and the minimum is {MIN_REVOLUTIONS}. Use longer "
                "windows, and check that the speed is in rpm and has passed no filter."
            )

    def _write_chunks(self, batch: Batch, chunks: list[slice], images: np.ndarray) -> None:
        """Use processes, because the many short NumPy calls hold the GIL."""
        n_workers = min(count_workers(self.n_jobs), len(chunks))
        parallel = Parallel(n_workers, return_as="generator", max_nbytes=None)
        results = parallel(map(delayed(self._compute_chunk), map(batch.take_finite, chunks)))
        for chunk, result in zip(chunks, results, strict=True):
            images[chunk] = result

    def _compute_chunk(self, windows: np.ndarray) -> np.ndarray:
        images = np.empty((len(windows), *self.image_shape_), np.float32)
        self._write_images(windows, images)
        return images

    def _compute_images(self, windows: np.ndarray, out: np.ndarray) -> None:
        out[:] = 0
        for window, image in zip(windows, out, strict=True):
            rpm = get_row_speed(self.rpm, self.rpm_channel, self.fs, window, 0)
            if self._count_revolutions(np.mean(rpm), self.window_size_) >= MIN_REVOLUTIONS:
                for channel, plane in zip(self.channels_, image, strict=True):
                    if window[channel].min() < window[channel].max():
                        plane[:] = self._compute_plane(window[channel], rpm)

    def _compute_plane(self, x: np.ndarray, rpm: Speed) -> np.ndarray:
        """Return the ``(height, width)`` image of one signal that is not constant."""
        tuning, centers = self.tuning_, self.orders_
        orders = _cyclic_spectrum.make_order_grid(centers[0], centers[-1], tuning)
        ratios = _cyclic_spectrum.compute_harmonic_ratios(
            x, self.fs, rpm, orders, self.n_harmonics, tuning
        )
        peaks = _cyclic_spectrum.convert_ratios_to_intensities(ratios, self.threshold, tuning)
        width = max(self.peak_width, np.log(centers[1] / centers[0]) / 2)
        bands = _cyclic_spectrum.widen_peaks(peaks, orders, centers, width)
        rows = interpolate_linear(bands.T, np.linspace(0, len(bands) - 1, self.image_shape_[1])).T
        return tuning.background + (1 - tuning.background) * rows
