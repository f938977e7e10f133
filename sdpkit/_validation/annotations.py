"""Arrays that tell later steps which windows are originals, and the sample rate in training."""

import math
from typing import Any

import numpy as np

MAX_PADDING_RATIO = 2  # of a view's extent to its size; a row ends less than one window early


class AnnotatedArray(np.ndarray):
    """An array of rows, or one row, with what an earlier step knows about it.

    Copying, pickling and elementwise arithmetic keep ``is_original`` and ``fs``. Indexing keeps
    ``is_original``, but not ``fs``, since it may decimate. Any other operation drops both.

    Attributes
    ----------
    is_original : ndarray of shape (rows, windows) or (windows,), or None
        False for a window that is an augmented copy.
    fs : float or None
        The sample rate in Hz that an earlier step was given.
    is_blank : ndarray of shape (rows, windows) or (windows,), or None
        True for the features of a window without a signal. It is for the next step in prediction,
        and every operation drops it.
    """

    is_original: np.ndarray | None = None
    fs: float | None = None
    is_blank: np.ndarray | None = None

    def __getitem__(self, index: Any) -> Any:
        result = super().__getitem__(index)
        if self.is_original is None or not isinstance(result, AnnotatedArray):
            return result
        n_item_axes = self.ndim - self.is_original.ndim
        if result.ndim > n_item_axes and result.size:
            mask = np.broadcast_to(self.is_original[..., *[None] * n_item_axes], self.shape)
            result.is_original = mask[index][..., *[0] * n_item_axes].copy()
        return result

    def copy(self, *args: Any, **kwargs: Any) -> Any:
        return annotate_array(np.asarray(self).copy(*args, **kwargs), self.is_original, self.fs)

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy("K")

    def astype(self, *args: Any, **kwargs: Any) -> Any:
        return annotate_array(np.asarray(self).astype(*args, **kwargs), self.is_original, self.fs)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        result = np.asarray(array)
        if context is not None and result.shape == self.shape and not return_scalar:
            return annotate_array(result, self.is_original, self.fs)
        return result[()] if return_scalar else result

    def __reduce__(self) -> tuple[Any, ...]:
        layout = self.strides, self.flags.writeable
        return _restore_array, (np.asarray(self), *layout, self.is_original, self.fs)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def annotate_array(array: np.ndarray, is_original: np.ndarray | None, fs: float | None) -> Any:
    """Return an :class:`AnnotatedArray` view, or ``array`` if a plain pickle would lose nothing."""
    if is_original is None and fs is None and array.strides == _compute_c_strides(array):
        return array
    view = array.view(AnnotatedArray)
    view.is_original, view.fs = is_original, fs
    return view


def _restore_array(
    values: np.ndarray,
    strides: tuple[int, ...],
    is_writeable: bool,
    is_original: np.ndarray | None,
    fs: float | None,
) -> AnnotatedArray:
    """Unpickle an array with its strides, which are part of joblib's hash.

    Otherwise the segmenter's overlapping views would differ from their cached copy, and a pipeline
    with ``memory`` would fit the later steps again.
    """
    if values.strides != strides and values.size and min(strides) >= 0:
        n_bytes = np.dot(np.subtract(values.shape, 1), strides) + values.itemsize
        if n_bytes <= MAX_PADDING_RATIO * values.nbytes and not values.dtype.hasobject:
            buffer = np.empty(n_bytes, np.uint8)
            view = np.ndarray(values.shape, values.dtype, buffer, strides=strides)
            view[...] = values
            view.flags.writeable = is_writeable  # overlapping windows are not
            values = view
    array = values.view(AnnotatedArray)
    array.is_original, array.fs = is_original, fs
    return array


def _compute_c_strides(array: np.ndarray) -> tuple[int, ...]:
    return tuple(array.itemsize * math.prod(array.shape[k + 1 :]) for k in range(array.ndim))


def annotate_rows(rows: Any, is_original: np.ndarray | None, fs: float | None) -> Any:
    """Annotate an array or a list of rows. ``is_original`` has one entry per window of all rows."""
    if is_original is None or is_original.all():
        if isinstance(rows, list):
            return [annotate_array(row, None, fs) for row in rows]
        return annotate_array(rows, None, fs)
    if isinstance(rows, list):
        masks = np.split(is_original, np.cumsum([len(row) for row in rows[:-1]], dtype=int))
        return [annotate_array(row, mask, fs) for row, mask in zip(rows, masks, strict=True)]
    return annotate_array(rows, is_original.reshape(rows.shape[:2]), fs)


def get_original_mask(X: Any) -> np.ndarray | None:
    """Return ``is_original`` for the windows of all rows, flat, or None if ``X`` states none."""
    if isinstance(X, AnnotatedArray):
        mask = X.is_original
        return mask.ravel() if mask is not None and mask.shape == X.shape[:2] else None
    rows = _list_arrays(X)
    masks = [getattr(row, "is_original", None) for row in rows]
    if all(mask is None for mask in masks):
        return None
    return np.concatenate(
        [
            mask if mask is not None and mask.ndim == 1 else np.ones(len(row), bool)
            for row, mask in zip(rows, masks, strict=True)
        ]
    )


def mark_blank_windows(rows: Any, is_blank: np.ndarray) -> Any:
    """Return the rows with ``is_blank``, which has one entry per window of all rows."""
    if not is_blank.any():
        return rows
    if isinstance(rows, list):
        masks = np.split(is_blank, np.cumsum([len(row) for row in rows[:-1]], dtype=int))
        return [_attach_blank_mask(row, mask) for row, mask in zip(rows, masks, strict=True)]
    return _attach_blank_mask(rows, is_blank.reshape(rows.shape[:2]))


def get_blank_mask(X: Any) -> np.ndarray | bool:
    """Return ``is_blank`` for the windows of all rows, flat, or False unless all rows state it."""
    masks: list[Any] = [getattr(row, "is_blank", None) for row in _list_arrays(X)]
    return all(mask is not None for mask in masks) and np.concatenate(masks, axis=None)


def _attach_blank_mask(array: np.ndarray, is_blank: np.ndarray) -> AnnotatedArray:
    annotated = array if isinstance(array, AnnotatedArray) else array.view(AnnotatedArray)
    annotated.is_blank = is_blank
    return annotated


def get_stated_fs(X: Any) -> float | None:
    """Return the sample rate in Hz that all rows of ``X`` state, or None."""
    rates = {row.fs if isinstance(row, AnnotatedArray) else None for row in _list_arrays(X)}
    return rates.pop() if len(rates) == 1 else None


def check_stated_fs(estimator: Any, X: Any) -> None:
    """Raise ValueError if an earlier step was given another sample rate than ``estimator.fs``."""
    stated_fs = get_stated_fs(X)
    if None not in (stated_fs, estimator.fs) and stated_fs != estimator.fs:
        raise ValueError(
            f"{type(estimator).__name__} has fs={estimator.fs}, but an earlier step has "
            f"fs={stated_fs}. Give both the same sample rate, as in "
            "set_params(segmenter__fs=fs, filter__fs=fs)."
        )


def _list_arrays(X: Any) -> list[Any]:
    return list(X) if isinstance(X, list | tuple) else [X]
