"""The mapping from power to pixel intensity, and images that state their mapping."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from sdpkit._utils.registry import rename_fields, saved_as
from sdpkit._validation.annotations import AnnotatedArray, annotate_array


@saved_as("shades", upgrades=[rename_fields(turned="transposed")])
@dataclass(frozen=True)
class IntensityScale:
    """How one image plane encodes power. The defaults are those of ``STFTImager()``.

    A logarithmic intensity is ``log(1 + power / floor)``, scaled to reach 1 at the ceiling. Both
    levels are relative to white noise of the window's RMS, unless ``keep_level`` is set.
    """

    content: str = "stft"  # "other" if not a greyscale STFT; "unknown" if its source states none
    magnitude: str = "log"
    floor_db: float = -50.0
    ceiling_db: float = 20.0
    keep_level: bool = False
    transposed: bool = False  # time runs along the image's height

    def from_power(self, power: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Write the intensities of ``power`` to a C-contiguous ``out``, or in place."""
        if self.magnitude == "linear":
            return np.sqrt(power, out=out)
        from sdpkit.signal._logarithm import write_scaled_log1p  # imports numba

        gain, factor = 10 ** (-self.floor_db / 10), 1 / self._compute_log_span()
        write_scaled_log1p(power.ravel(), float(gain), factor, out.reshape(-1, copy=False))
        return out

    def to_power(self, intensities: np.ndarray) -> np.ndarray:
        """Invert :meth:`from_power`, in float64."""
        if self.magnitude == "linear":
            return np.square(intensities, dtype=float)
        logarithms = intensities.astype(float, order="C") * self._compute_log_span()
        return np.expm1(logarithms) * 10 ** (self.floor_db / 10)

    def _compute_log_span(self) -> float:
        """Return the natural logarithm of the ceiling's power over the floor's."""
        return (self.ceiling_db - self.floor_db) / 10 * np.log(10)


NON_STFT_SCALE = IntensityScale("other")


class ScaledImages(AnnotatedArray):
    """Images ``(..., planes, height, width)`` with one :class:`IntensityScale` per plane.

    Selecting whole images, copying and pickling keep ``scales``. Any other operation drops it, and
    a step that needs it then raises an error. Assignment or in-place arithmetic drops it from all
    views of the same data. The same holds for ``plane_counts``.
    """

    _scales: tuple[IntensityScale, ...] | None = None
    _plane_counts: tuple[int, ...] | None = None
    _buffer: SimpleNamespace  # shared by views, so that each detects a write through another

    def __array_finalize__(self, source: Any) -> None:
        is_view = isinstance(source, ScaledImages) and np.may_share_memory(self, source)
        self._buffer = source._buffer if is_view else SimpleNamespace(is_modified=False)

    @property
    def scales(self) -> tuple[IntensityScale, ...] | None:
        """Each plane's scale, or None if it is unknown."""
        return None if self._buffer.is_modified else self._scales

    @property
    def plane_counts(self) -> tuple[int, ...] | None:
        """The number of planes from each imager, or None if it is unknown."""
        return None if self._buffer.is_modified else self._plane_counts

    def __getitem__(self, index: Any) -> Any:
        result = super().__getitem__(index)
        indices = list(index) if isinstance(index, tuple) else [index]
        while indices and indices[-1] is ...:  # scikit-learn selects rows by X[indices, ...]
            indices.pop()
        n_axes = sum(np.ndim(i) if np.asarray(i).dtype == bool else 1 for i in indices)
        is_selection = n_axes <= self.ndim - 3 and all(i is not ... for i in indices)
        if is_selection and result.shape[-3:] == self.shape[-3:]:
            return self._attach_scales(result)
        return result

    def copy(self, *args: Any, **kwargs: Any) -> Any:
        return self._attach_scales(super().copy(*args, **kwargs))

    def astype(self, *args: Any, **kwargs: Any) -> Any:
        result = super().astype(*args, **kwargs)
        return self._attach_scales(result) if result.dtype.kind == "f" else result

    def __setitem__(self, index: Any, values: Any) -> None:
        self._buffer.is_modified = True
        super().__setitem__(index, values)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if isinstance(array, ScaledImages):  # the output of an in-place operation
            array._buffer.is_modified = True
        return super().__array_wrap__(array, context, return_scalar)

    def __reduce__(self) -> tuple[Any, ...]:
        images = annotate_array(np.asarray(self), self.is_original, self.fs)
        return attach_intensity_scales, (images, self.scales, self.plane_counts)

    def _attach_scales(self, images: np.ndarray) -> Any:
        return attach_intensity_scales(images, self.scales, self.plane_counts)


def attach_intensity_scales(
    images: Any,
    scales: tuple[IntensityScale, ...] | None,
    plane_counts: tuple[int, ...] | None = None,
) -> Any:
    """Return a :class:`ScaledImages` view of an array, or of each array in a list."""
    if isinstance(images, list):
        return [attach_intensity_scales(row, scales, plane_counts) for row in images]
    view = images.view(ScaledImages)
    view._scales, view._plane_counts = scales, plane_counts
    if isinstance(images, AnnotatedArray):
        view.is_original, view.fs = images.is_original, images.fs
    return view


def get_intensity_scales(X: Any) -> tuple[IntensityScale, ...] | None:
    """Return the scales of an imager's output, or None unless all rows state the same ones."""
    return _get_shared_attribute(X, "scales")


def get_plane_counts(X: Any) -> tuple[int, ...] | None:
    """Return each imager's plane count, or None unless all rows state the same ones."""
    return _get_shared_attribute(X, "plane_counts")


def _get_shared_attribute(X: Any, name: str) -> Any:
    values = {getattr(row, name, None) for row in (X if isinstance(X, list | tuple) else [X])}
    return values.pop() if len(values) == 1 else None
