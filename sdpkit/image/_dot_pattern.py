"""Symmetric dot pattern imagers: the base classes, the plain pattern and the wavelet fusion."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from sdpkit._utils.registry import rename_fields, saved_as
from sdpkit._validation.arrays import CHUNK_SAMPLES, Batch, ImageSize, Rows
from sdpkit._validation.parameters import check_count, check_positive
from sdpkit.image._base import BaseImager
from sdpkit.signal import Arms, dot_pattern, mirror_arms, wavelet_arms
from sdpkit.signal._dot_pattern import check_arms, check_pattern_size


@saved_as("DotPatternImager")
@dataclass(eq=False, repr=False)
class DotPatternImager(BaseImager):
    """The base class of imagers that convert signals to arms, and render them as dot patterns.

    A subclass implements :meth:`arms`, and declares any further parameters as dataclass fields.
    It inherits input validation, channels, windows and threads, and works in
    :class:`BatSDPSearchCV` and the dot-pattern displays. One that learns from data overrides
    ``fit``, and calls ``super().fit`` last.

    Parameters
    ----------
    lag, gain, smooth, sharp, image_size, flatten, n_jobs, half_precision
        As for :class:`SDPImager`.

    Attributes
    ----------
    angles_ : ndarray of shape (arms,)
        Each arm's direction in degrees.
    image_shape_ : (int, int, int)
        Planes, height and width of one image.

    See Also
    --------
    FusionSDP : Takes a decomposition as a parameter, without a subclass.

    Examples
    --------
    >>> @dataclass(eq=False, repr=False, kw_only=True)
    ... class DifferenceSDP(DotPatternImager):
    ...     order: int = 1
    ...
    ...     def arms(self, x):
    ...         return mirror_arms(np.diff(x, self.order))
    >>> DifferenceSDP(order=2).fit_transform(np.random.default_rng(0).normal(size=(5, 512))).shape
    (5, 1, 64, 64)
    """

    lag: int = 3
    gain: float = 30.0
    _: KW_ONLY
    smooth: bool = True
    sharp: bool = False
    image_size: ImageSize = 64

    _chunk_size = 4 * CHUNK_SAMPLES  # a chunk's fixed cost is that of about ten images

    def arms(self, x: Any) -> Arms:
        """Return the arms of signals of shape ``(..., times)``, as :func:`dot_pattern` takes them.

        They must not depend on ``lag`` and ``gain``, so that a search can reuse them. Their spans
        and angles may depend on the number of samples, but not on the values of ``x``. ``x`` has
        the dtype of the user's data, and must not be modified.
        """
        raise NotImplementedError(f"{type(self).__name__} must implement the method arms(x).")

    def fit_transform(self, X: Any, y: Any = None) -> Rows:
        """Fit to ``X``, and return its images."""
        return self.fit(X, y).transform(X)  # through fit, which a subclass may override

    def _fit_layout(self, batch: Batch, y: Any) -> tuple[int, int, int]:
        n_channels, n_times = batch.item_shape
        check_positive("gain", self.gain, maximum=180)
        size = check_pattern_size(self.image_size)
        probe = make_probe_signal(n_times)[None]
        values, self.arm_spans_, self.angles_ = check_arms(self.arms(probe))
        if values.shape[:-1] != probe.shape[:-1]:
            raise ValueError(
                f"{type(self).__name__}.arms must keep the leading axes of x, {probe.shape}, "
                f"but its values have the shape {values.shape}."
            )
        starts, stops, planes = self.arm_spans_.T
        min_length = (stops - starts).min()
        if min_length <= check_count("lag", self.lag, minimum=0):
            raise ValueError(
                f"Row 0 has windows of {n_times} samples, whose shortest arm has {min_length}: too "
                f"short for lag={self.lag}. Use longer windows, or a lower lag or wavelet level."
            )
        return n_channels * int(planes.max() + 1), *size

    def _compute_images(self, windows: np.ndarray, out: np.ndarray) -> None:
        style = {"smooth": self.smooth, "sharp": self.sharp}
        size = self.image_shape_[1:]
        dot_pattern(self.arms(windows), self.lag, self.gain, image_size=size, out=out, **style)


def make_probe_signal(n_times: int) -> np.ndarray:
    """Return fixed white noise ``(1, times)``, from which ``fit`` finds the shape of a result."""
    return np.random.default_rng(0).standard_normal((1, n_times))


@saved_as("SDPImager", upgrades=[rename_fields(arms_="arm_spans_")])
@dataclass(eq=False, repr=False)
class SDPImager(DotPatternImager):
    """Render each channel as a symmetric dot pattern (SDP).

    With the signal scaled to ``u`` in [0, 1], sample ``i`` gives dots at the radius ``u[i]`` and
    the angles ``beta +- gain * u[i + lag]``, around each mirror ``beta``. Angles run
    anticlockwise from the right. A pixel's intensity is ``log(1 + dots / mean dots per pixel)``.

    Parameters
    ----------
    lag : int, default=3
        The delay (tau) in samples.
    gain : float, default=30
        The angular gain (g) in degrees.
    n_mirrors : int, default=6
        The number of mirror planes (m), at most 360.
    smooth : bool, default=True
        Blur the density over neighbouring pixels.
    sharp : bool, default=False
        Return the paper's binary image: 1 where a pixel contains a dot. ``smooth`` is ignored.
    image_size : int or (int, int), default=64
        The side, or the height and width, in pixels. The limit is 4096 x 4096 pixels.
    flatten : bool, default=False
        Return each image as a vector.
    n_jobs : int, default=None
        Number of threads. None is one, and -1 is one per core.
    half_precision : bool, default=False
        Return float16 if ``X`` holds the copies of a :class:`NoiseAugmenter`, as in a pipeline's
        ``fit``, and its images would take over 256 MiB as float32.

    Attributes
    ----------
    angles_ : ndarray of shape (n_mirrors,)
        The direction of each mirror in degrees.
    image_shape_ : (int, int, int)
        Planes, height and width of one image.

    References
    ----------
    Liang, Song, Liao and Jia, Sensors 24(13), 4186, 2024, doi:10.3390/s24134186, equation 2.

    Examples
    --------
    >>> SDPImager().fit_transform(np.random.default_rng(0).normal(size=(5, 2, 1024))).shape
    (5, 2, 64, 64)
    """

    n_mirrors: int = 6

    def arms(self, x: Any) -> Arms:
        """Return :func:`mirror_arms` of signals of shape ``(..., times)``."""
        return mirror_arms(x, self.n_mirrors)


@dataclass(eq=False, repr=False, kw_only=True)
class BaseFusionSDP(DotPatternImager):
    """The parameters that turn components into arms, whatever the decomposition."""

    spectrum: str = "db"
    scaling: str = "rms"
    layout: str = "rosette"
    n_sigmas: float = 4.0
    db_range: tuple[float, float] = (-40.0, 25.0)

    def _get_fusion_options(self) -> dict[str, Any]:
        names = "spectrum", "scaling", "layout", "n_sigmas", "db_range"
        return {name: getattr(self, name) for name in names}


@saved_as("WaveletFFTFusionSDP", upgrades=[rename_fields(arms_="arm_spans_")])
@dataclass(eq=False, repr=False)
class WaveletFFTFusionSDP(BaseFusionSDP):
    """Render each channel's wavelet detail bands and their spectra as one dot pattern.

    Each band gives two arms, the band itself and its magnitude spectrum, and
    each arm is drawn with its mirror image as in :class:`SDPImager`.

    Parameters
    ----------
    lag : int, default=3
        The delay (tau) in samples of an arm.
    gain : float, default=30
        The angular gain (g) in degrees.
    wavelet : str, default="db1"
        A discrete wavelet of PyWavelets.
    level : int, default=6
        The decomposition level: the number of detail bands. The approximation is omitted.
    bands : {"coefficients", "rebuilt", "packets"}, default="coefficients"
        The detail coefficients; each band reconstructed at the window's length, which costs about
        ``level`` times as much; or, beyond the paper, all ``2 ** level`` wavelet packets. These
        are equally wide, whereas the finest detail band covers half the spectrum.
    spectrum : {"db", "linear"}, default="db"
        The spectra's magnitude scale.
    scaling : {"rms", "range"}, default="rms"
        ``"range"`` scales each arm by its own minimum and maximum, as the paper does. ``"rms"``
        spans ``n_sigmas`` standard deviations of a band to each side, and puts all spectra on the
        one scale ``db_range``. That keeps the balance between bands, and no single outlier moves
        the pattern.
    layout : {"rosette", "pairs", "planes"}, default="rosette"
        One plane with all arms around it, time and spectrum alternating; one plane per band, with
        time to the right and spectrum to the left; or one plane per arm.
    n_sigmas : float, default=4
        The range of a time arm under ``scaling="rms"``, in standard deviations.
    db_range : (float, float), default=(-40, 25)
        The range of a spectrum arm under ``scaling="rms"``, in dB over the bands' joint mean power.
    smooth, sharp, image_size, flatten, n_jobs, half_precision
        As for :class:`SDPImager`.

    Attributes
    ----------
    angles_ : ndarray of shape (2 * bands,)
        Each arm's direction in degrees: the highest band, its spectrum, the next band, and so on.
    image_shape_ : (int, int, int)
        Planes, height and width of one image.

    References
    ----------
    Liang, Song, Liao and Jia, Sensors 24(13), 4186, 2024, doi:10.3390/s24134186, section 2.2.

    Examples
    --------
    >>> signals = np.random.default_rng(0).normal(size=(5, 8192))
    >>> WaveletFFTFusionSDP().fit_transform(signals).shape
    (5, 1, 64, 64)
    >>> WaveletFFTFusionSDP(layout="pairs", image_size=32).fit_transform(signals).shape
    (5, 6, 32, 32)
    """

    wavelet: str = "db1"
    level: int = 6
    _: KW_ONLY
    bands: str = "coefficients"

    def arms(self, x: Any) -> Arms:
        """Return :func:`wavelet_arms` of signals of shape ``(..., times)``."""
        options = self._get_fusion_options()
        return wavelet_arms(x, self.wavelet, self.level, bands=self.bands, **options)
