"""An adapter from the image transformers of pyts to sdpkit's array contract."""

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone

from sdpkit._utils.compilation import import_pyts_images
from sdpkit._utils.memory import check_memory_available
from sdpkit._utils.registry import saved_as
from sdpkit._validation.arrays import CHUNK_SAMPLES, Batch, ImageSize, check_image_size
from sdpkit._validation.parameters import check_choice
from sdpkit.image._base import BaseImager, check_image_shape
from sdpkit.signal._spectra import average_bands
from sdpkit.signal._statistics import center_signals, safe_reciprocal

CLASSES = {"gaf": "GramianAngularField", "mtf": "MarkovTransitionField", "rp": "RecurrencePlot"}
DEFAULT_IMAGE_SIZE = 64


@saved_as("PytsImager")
@dataclass(eq=False, repr=False)
class PytsImager(BaseImager):
    """Render each channel as a Gramian angular field, Markov transition field or recurrence plot.

    Windows are standardised first, and a constant one gives an image of zeros. The first use
    after installing is slow, because pyts compiles its kernels on import.

    Parameters
    ----------
    transformer : {"gaf", "mtf", "rp"} or a transformer of ``pyts.image``, default="gaf"
        A name selects that transformer with its default parameters.
    image_size : int or (int, int), default=None
        None is the transformer's ``image_size`` if that is an integer, and otherwise 64. Larger
        images are averaged down to this size, and a transformer set to full size computes this
        size directly. A recurrence plot is first computed in full: 8 bytes per pair of samples.
    flatten : bool, default=False
        Return each image as a vector.
    n_jobs : int, default=None
        Number of threads. They have little effect if pyts was imported before the first fit with a
        transformer's name, because its kernels then hold the GIL.
    half_precision : bool, default=False
        Return float16 if ``X`` holds the copies of a :class:`NoiseAugmenter`, as in a pipeline's
        ``fit``, and its images would take over 256 MiB as float32.

    Attributes
    ----------
    transformer_ : transformer
        The fitted pyts transformer.
    image_shape_ : (int, int, int)
        Planes, height and width of one image.
    """

    transformer: Any = "gaf"
    _: KW_ONLY
    image_size: ImageSize | None = None

    _chunk_size = 4 * CHUNK_SAMPLES  # a call to pyts costs as much as dozens of small images

    def _fit_layout(self, batch: Batch, y: Any) -> tuple[int, int, int]:
        n_channels, n_times = batch.item_shape
        if isinstance(self.transformer, str):
            check_choice("transformer", self.transformer, CLASSES)
            transformer = getattr(import_pyts_images(), CLASSES[self.transformer])()
        else:
            transformer = clone(self.transformer)
        pyts_size = getattr(transformer, "image_size", None)  # pixels, or a fraction of n_times
        default = int(pyts_size) if isinstance(pyts_size, Integral) else DEFAULT_IMAGE_SIZE
        size = check_image_size(default if self.image_size is None else self.image_size)
        check_image_shape((n_channels, max(size), max(size)))  # pyts computes square images
        if n_times < max(size):
            raise ValueError(
                f"Row 0 has windows of {n_times} samples, too short for image_size={size}. "
                "Use longer windows, or lower image_size."
            )
        if pyts_size == 1:
            transformer.set_params(image_size=max(size))
        else:
            side = _get_plot_side(transformer, n_times)
            hint = "Use shorter windows, or lower the transformer's image_size."
            check_memory_available((side, side), float, "rows of one plot", hint)
        ramp = np.linspace(-1, 1, n_times)
        self.transformer_ = transformer.fit(ramp[None])
        shape = self._transform_signals(ramp[None]).shape[1:]
        if len(shape) != 2:
            raise ValueError(
                f"transformer must give images of (height, width), not of shape {shape}. "
                "Set flatten on PytsImager instead."
            )
        return n_channels, min(size[0], shape[0]), min(size[1], shape[1])

    def _transform_signals(self, signals: np.ndarray) -> np.ndarray:
        with config_context(transform_output="default"):  # pyts fails on pandas output
            return self.transformer_.transform(signals)

    def _compute_images(self, windows: np.ndarray, out: np.ndarray) -> None:
        signals, rms = center_signals(windows)
        signals *= safe_reciprocal(rms)
        has_signal = rms[..., 0] > 0
        out[~has_signal] = 0
        items, channels = np.nonzero(has_signal)
        side = _get_plot_side(self.transformer_, signals.shape[-1])
        batch_size = max(1, self._chunk_size // side**2)
        for start in range(0, len(items), batch_size):
            index = items[start : start + batch_size], channels[start : start + batch_size]
            images = self._transform_signals(signals[index])
            for size in out.shape[:1:-1]:  # average down the width, then the height
                if size < images.shape[-1]:
                    images = average_bands(images, np.arange(size + 1) * images.shape[-1] // size)
                images = images.swapaxes(1, 2)
            out[index] = images


def _get_plot_side(transformer: Any, n_times: int) -> int:
    """Return the side of a pyts image in pixels. Its ``image_size`` may be a fraction or absent."""
    size = getattr(transformer, "image_size", None) or 1.0
    return int(size) if isinstance(size, Integral) else math.ceil(size * n_times)
