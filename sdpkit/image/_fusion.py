"""The fused dot pattern of any decomposition."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from sdpkit._utils.memory import allocate_array
from sdpkit._utils.registry import saved_as
from sdpkit._validation.arrays import CHUNK_SAMPLES, Batch, check_samples
from sdpkit.image._dot_pattern import BaseFusionSDP, make_probe_signal
from sdpkit.signal._arms import Arms, compute_fusion_arms
from sdpkit.signal._statistics import standardize_signals


@saved_as("FusionSDP")
@dataclass(eq=False, repr=False)
class FusionSDP(BaseFusionSDP):
    """Render the components of any decomposition, and their spectra, as one dot pattern.

    This is :class:`WaveletFFTFusionSDP` with a decomposer in place of the wavelet transform.

    Parameters
    ----------
    decomposer : transformer
        Maps ``(n, times)`` to ``(n, components, times)``, as :class:`VMD`, :class:`EMD` and
        :class:`EEMD` do. Wrap a function in ``FunctionTransformer``. Each channel of each window is
        one row, in float64 with zero mean and unit variance. A clone is fitted to those rows and
        their labels. Constant rows are not transformed.
    lag : int, default=3
        The delay (tau) in samples of an arm.
    gain : float, default=30
        The angular gain (g) in degrees.
    spectrum, scaling, layout, n_sigmas, db_range
        As for :class:`WaveletFFTFusionSDP`, with components as the bands.
    smooth, sharp, image_size, flatten, n_jobs, half_precision
        As for :class:`SDPImager`.

    Attributes
    ----------
    decomposer_ : transformer
        The fitted clone.
    component_shape_ : (int, int)
        The number of components, and their length.
    angles_ : ndarray of shape (2 * components,)
        Each arm's direction in degrees: the first component, its spectrum, the next, and so on.
    image_shape_ : (int, int, int)
        Planes, height and width of one image.

    Examples
    --------
    >>> from sdpkit import VMD
    >>> signals = np.random.default_rng(0).normal(size=(5, 1024))
    >>> FusionSDP(VMD()).fit_transform(signals).shape
    (5, 1, 64, 64)
    >>> FusionSDP(VMD(n_modes=4), layout="pairs", image_size=32).fit_transform(signals).shape
    (5, 4, 32, 32)
    """

    decomposer: Any
    _: KW_ONLY
    lag: int = 3
    gain: float = 30.0

    _chunk_size = CHUNK_SAMPLES  # the components are many times the size of a chunk

    def arms(self, x: Any) -> Arms:
        """Return :func:`compute_fusion_arms` of the components of signals ``(..., times)``."""
        check_is_fitted(self, "component_shape_")
        x = check_samples(x)
        signals, rms = standardize_signals(x)
        has_signal = rms[..., 0] > 0
        components = np.zeros((*x.shape[:-1], *self.component_shape_))
        if has_signal.any():
            result = self._decompose_signals(signals[has_signal])
            if result.shape[1:] != self.component_shape_:
                raise ValueError(
                    "decomposer must give every signal the same (components, times), but gave "
                    f"{self.component_shape_} in fit, and now {result.shape[1:]}. Pad with zeros."
                )
            components[has_signal] = result
        return compute_fusion_arms(components, **self._get_fusion_options())

    def _fit_layout(self, batch: Batch, y: Any) -> tuple[int, int, int]:
        if not (hasattr(self.decomposer, "fit") and hasattr(self.decomposer, "transform")):
            raise TypeError(
                f"decomposer must be a transformer, such as VMD(), not {self.decomposer!r}. "
                "Wrap a function in sklearn.preprocessing.FunctionTransformer."
            )
        n_channels, n_times = batch.item_shape
        hint = "Cut fewer windows (overlap, n_windows)."
        windows = allocate_array((len(batch), n_channels, n_times), np.float64, "windows", hint)
        for chunk in batch.list_chunks(CHUNK_SAMPLES // windows[0].size):
            windows[chunk] = standardize_signals(batch.take_finite(chunk))[0]
        check_consistent_length(batch.counts, y)
        labels = None if y is None else np.asarray(y)[batch.row_of_item.repeat(n_channels)]
        self.decomposer_ = clone(self.decomposer)
        with config_context(transform_output="default"):
            self.decomposer_.fit(windows.reshape(-1, n_times), labels)
        self.component_shape_ = self._decompose_signals(make_probe_signal(n_times)).shape[1:]
        return super()._fit_layout(batch, y)

    def _decompose_signals(self, signals: np.ndarray) -> np.ndarray:
        """Return the decomposer's validated ``(n, components, times)`` for ``(n, times)``."""
        with config_context(transform_output="default"):  # a DataFrame has only two axes
            result = self.decomposer_.transform(signals.astype(np.float64))
        rows = list(result) if np.iterable(result) else []
        shapes = sorted({np.shape(components) for components in rows})
        if len(rows) != len(signals) or len(shapes) > 1 or len(shapes[0]) != 2:
            raise ValueError(
                "decomposer must map (n, times) to (n, components, times), but for "
                f"{signals.shape} it gave {len(rows)} rows of the shapes {shapes}."
            )
        result = np.asarray(result)
        if result.dtype.kind not in "iuf" or not np.isfinite(result).all():
            raise ValueError(
                f"decomposer must give finite real numbers, but its {result.dtype} output has "
                "NaN, infinite or complex values."
            )
        return result
