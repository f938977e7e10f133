"""The array contract: the shapes of signals, windows and images.

========  ==================================  ==========================================
          plain                               after the segmenter
========  ==================================  ==========================================
signals   ``(rows, [channels,] times)``       ``(rows, windows, channels, times)``
images    ``(rows, planes, height, width)``   ``(rows, windows, planes, height, width)``
========  ==================================  ==========================================

Where rows differ in length or window count, the first axis is a list. The checks here never
copy an array and never change its dtype.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from sdpkit._utils.memory import raise_malloc_trim_threshold
from sdpkit._validation.annotations import (
    annotate_rows,
    get_blank_mask,
    get_original_mask,
    get_stated_fs,
)
from sdpkit._validation.parameters import check_count

MIN_IMAGE_SIDE = 8
CHUNK_SAMPLES = 2**18  # a chunk of this size and its temporaries stay in the processor's cache

type Rows = np.ndarray | list[np.ndarray]
type ImageSize = int | tuple[int, int]


@dataclass(frozen=True, eq=False)
class Recording:
    """A row of ``X`` with its own sample rate in Hz, and optionally its own shaft speed in rpm.

    The envelope estimators use these values in place of their parameters. To every other step it
    is the array ``data``, of shape ``(channels, times)``.
    """

    data: np.ndarray
    fs: float
    rpm: float | np.ndarray | None = None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.data, dtype, copy=copy)


class Batch:
    """The windows or images of all rows as one flat sequence of items, without a copy.

    Parameters
    ----------
    rows : ndarray or list of ndarray
        Each row has the shape ``(items, *item_shape)``. A plain row holds one item.
    windowed : bool
        Whether the caller's data had the window axis.
    source : array-like or list, default=None
        The caller's data, whose annotations :meth:`restore_rows` passes to the next step.

    Attributes
    ----------
    is_original : ndarray of shape (items,)
        False for an augmented copy. Each window is followed by its copies.
    is_blank : ndarray of shape (items,), or False
        True where the last step states that an item comes from a window without a signal.
    fs : float or None
        The sample rate in Hz, where an earlier step's ``fit_transform`` states it.
    """

    def __init__(self, rows: Rows, windowed: bool, source: Any = None) -> None:
        self.rows = rows
        self.windowed = windowed
        self.item_shape: tuple[int, ...] = rows[0].shape[1:]
        if isinstance(rows, list):
            self.counts = np.array([len(row) for row in rows])
        else:
            self.counts = np.full(len(rows), rows.shape[1])
        self._ends = self.counts.cumsum()
        self._starts = self._ends - self.counts
        mask = get_original_mask(source) if windowed else None
        self.is_original = np.ones(len(self), bool) if mask is None else mask
        self.is_blank = windowed and get_blank_mask(source)
        self.fs = get_stated_fs(source)

    def __len__(self) -> int:
        return int(self._ends[-1])

    @cached_property
    def row_of_item(self) -> np.ndarray:
        """The row that each item belongs to."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def take_items(self, items: np.ndarray | slice) -> np.ndarray:
        """Return the items at these flat indices, possibly as a view of the input.

        float16 is only for storage, and is returned as float32.
        """
        values = self._index_items(items)
        return values.astype(np.float32) if values.dtype == np.float16 else values

    def _index_items(self, items: np.ndarray | slice) -> np.ndarray:
        if isinstance(self.rows, np.ndarray) and self.rows.shape[1] == 1:
            return self.rows[items, 0]
        rows = self.row_of_item[items]
        if isinstance(items, slice):
            first, stop, _ = items.indices(len(self))
            if rows[0] == rows[-1]:
                offset = self._starts[rows[0]]
                return self.rows[rows[0]][first - offset : stop - offset]
            items = np.arange(first, stop)
        offsets = items - self._starts[rows]
        if isinstance(self.rows, np.ndarray):
            return self.rows[rows, offsets]
        return np.array([self.rows[r][k] for r, k in zip(rows, offsets, strict=True)])

    def take_finite(self, items: slice) -> np.ndarray:
        """Return :meth:`take_items`, checked for NaN while the items are in the CPU cache."""
        values = self.take_items(items)
        if not _has_finite_sum(values):
            _check_finite(self.rows)
        return values

    def list_chunks(self, size: int) -> list[slice]:
        """Return consecutive slices of at most ``size`` items, and of at least one."""
        size = max(1, size)
        if len(self) > size:
            raise_malloc_trim_threshold()
        return [slice(start, start + size) for start in range(0, len(self), size)]

    def restore_rows(self, flat: np.ndarray, copies: int = 1) -> Rows:
        """Reshape ``(items * copies, ...)`` results to the input's layout of rows and windows.

        The result keeps the input's annotations. Of an item's ``copies`` results, all but the first
        are marked as augmented copies.
        """
        if not self.windowed:
            return flat
        rows: Rows
        if (self.counts == self.counts[0]).all():
            rows = flat.reshape(len(self.counts), -1, *flat.shape[1:])
        else:
            rows = np.split(flat, self._ends[:-1] * copies)
        is_original = self.is_original[:, None] & (np.arange(copies) == 0)
        return annotate_rows(rows, is_original.ravel(), self.fs)

    def get_annotated_rows(self) -> Rows:
        """Return the unchanged rows, with the input's annotations."""
        return annotate_rows(self.rows, self.is_original, self.fs)

    def average_rows(self, flat: np.ndarray) -> np.ndarray:
        """Average ``(items, features)`` over each row's items, to ``(rows, features)``."""
        if len(flat) == len(self.counts):
            return flat
        sums = np.add.reduceat(flat, self._starts, dtype=np.float64)
        return (sums / self.counts[:, None]).astype(flat.dtype)


def check_signals(X: Any) -> Rows:
    """Return whole recordings, of any lengths, with each row as ``(channels, times)``."""
    rows = check_rows(X)
    if rows[0].ndim > 2:
        raise ValueError(
            f"Expected signals, but each row has the shape {rows[0].shape}. Pass (rows, times) "
            "or (rows, channels, times); this step comes before the segmenter and the imager."
        )
    if rows[0].ndim == 1:
        rows = _add_axis(rows)
    _check_channels(rows)
    return rows


def check_windows(X: Any, finite: bool = True) -> Batch:
    """Return windows, or plain signals of one length, as items of ``(channels, times)``.

    With ``finite=False`` the values are not read, and the caller uses ``Batch.take_finite``.
    """
    rows = check_rows(X, finite)
    ndim = rows[0].ndim
    if ndim > 3:
        raise ValueError(
            f"Expected signals or windows, but each row has the shape {rows[0].shape}. Pass "
            "(rows, times), (rows, channels, times) or (rows, windows, channels, times)."
        )
    for _ in range(3 - ndim):
        rows = _add_axis(rows)
    _check_channels(rows)
    _check_equal_items(rows, "Cut the recordings to one length with OverlapSegmenter.")
    return Batch(rows, windowed=ndim == 3, source=X)


def check_signals_or_windows(X: Any) -> tuple[Rows, int]:
    """Return signals or windows with the axes that they came with, and their channel count."""
    rows = check_rows(X)
    if rows[0].ndim == 1:
        return rows, 1
    _check_channels(rows)
    return rows, rows[0].shape[-2]


def check_images(X: Any) -> Batch:
    """Return images, plain or by window, as items of ``(planes, height, width)``."""
    rows = check_rows(X)
    shape = rows[0].shape
    if len(shape) not in (3, 4) or min(shape[-2:]) < MIN_IMAGE_SIDE:
        raise ValueError(
            f"Expected images of (planes, height, width) with sides of {MIN_IMAGE_SIDE} or more, "
            f"but row 0 has the shape {shape}. Put an imager, such as STFTImager, with "
            "flatten=False before this step."
        )
    if len(shape) == 3:
        rows = _add_axis(rows)
    _check_equal_items(rows, "Transform all rows with the same imager.")
    return Batch(rows, windowed=len(shape) == 4, source=X)


def check_image_size(image_size: ImageSize) -> tuple[int, int]:
    """Return the height and the width."""
    if np.shape(image_size) not in ((), (2,)):
        raise ValueError(f"image_size must be a side or (height, width), not {image_size!r}.")
    height, width = np.full(2, image_size).tolist()
    return (
        check_count("image_size", height, MIN_IMAGE_SIDE),
        check_count("image_size", width, MIN_IMAGE_SIDE),
    )


def check_samples(x: Any) -> np.ndarray:
    """Return finite real numbers of the shape ``(..., times)``."""
    x = _to_numeric_array(x, ensure_2d=False)
    _check_finite(x.reshape(-1, x.shape[-1]))
    return x


def check_windowed(X: Any) -> Batch:
    """Return rows of ``(windows, ...)``, where a window is a signal, an image or features."""
    rows = check_rows(X)
    if rows[0].ndim < 2:
        raise ValueError(
            f"Expected (rows, windows, ...), but each row has the shape {rows[0].shape}. "
            "Put an OverlapSegmenter before this step."
        )
    _check_equal_items(rows, "Cut all rows with the same OverlapSegmenter.")
    return Batch(rows, windowed=True, source=X)


def convert_string_dtype(y: Any) -> Any:
    """Convert NumPy's ``StringDType``, which scikit-learn's metrics reject, to Python strings."""
    return y.astype(object) if isinstance(y, np.ndarray) and y.dtype.kind == "T" else y


def check_target(y: Any, n_rows: int) -> np.ndarray:
    """Return one label per row."""
    if y is None:
        raise ValueError("This step requires y to be passed, but the target y is None.")
    y = column_or_1d(convert_string_dtype(y), warn=True)
    if len(y) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {n_rows} rows and "
            f"{len(y)} labels. Give one label per row, with time as the last axis of X."
        )
    if y.dtype == object and -1 in y.tolist() and any(isinstance(label, str) for label in y):
        raise ValueError(
            "y has both text labels and -1, but this step needs a label for each row. For "
            "unlabelled rows, wrap the model in scikit-learn's SelfTrainingClassifier."
        )
    return y


def check_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes, of which there must be two or more, and each row's index into them."""
    y = check_target(y, n_rows)
    # Doubled, or scikit-learn warns of one recording per class as of a regression target.
    check_classification_targets(np.tile(y, 2))
    classes, labels = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(
            f"y holds only one class or none: {classes.tolist()}. Give rows of two classes or more."
        )
    return classes, labels


def check_matches_fit(estimator: Any, quantity: str, actual: Any, expected: Any) -> None:
    """Raise ValueError if ``quantity``, such as "channel count", differs from that in ``fit``."""
    if actual != expected:
        raise ValueError(
            f"The {quantity} of row 0 is {actual}, but {type(estimator).__name__} was fitted on "
            f"{expected}. Pass data of the same {quantity}, or fit again."
        )


def drop_single_channel(signals: np.ndarray) -> np.ndarray:
    """Squeeze ``(n, 1, times)`` to the ``(n, times)`` that other libraries expect."""
    return signals[:, 0] if signals.ndim == 3 and signals.shape[1] == 1 else signals


def stack_if_equal(rows: list[np.ndarray]) -> Rows:
    """Return one array if all rows have one shape, and the list otherwise."""
    return np.stack(rows) if len({row.shape for row in rows}) == 1 else rows


def check_rows(X: Any, finite: bool = True) -> Rows:
    """Return finite real numbers, as one array or as a list of rows with equal ``ndim``."""
    if getattr(X, "ndim", None) == 1 and X.dtype == object:  # a Series or array of recordings
        X = list(X)
    rows: Rows
    if isinstance(X, Sequence) and len(X) > 0 and np.ndim(X[0]) > 0:
        rows = [_to_numeric_array(row, ensure_2d=False) for row in X]
        for index, row in enumerate(rows):
            if row.ndim != rows[0].ndim:
                raise ValueError(
                    f"Row {index} has the shape {row.shape}, and row 0 has {rows[0].shape}. "
                    "Give all rows the same axes."
                )
    else:
        rows = _to_numeric_array(X, ensure_2d=True)
    if finite:
        _check_finite(rows)
    return rows


def _to_numeric_array(values: Any, ensure_2d: bool) -> np.ndarray:
    if np.ma.is_masked(values):
        values = values.astype(float).filled(np.nan)
    if isinstance(values, np.ndarray | Recording):
        values = np.asarray(values)
    is_numeric_array = type(values) is np.ndarray and values.dtype.kind in "fiu" and values.size > 0
    if not is_numeric_array:
        values = check_array(
            values, allow_nd=True, ensure_2d=False, ensure_all_finite=False, ensure_min_samples=0
        )
    if values.size == 0:
        raise ValueError(f"Found an empty array of shape {values.shape}. Remove empty rows.")
    if ensure_2d and values.ndim < 2:
        raise ValueError(
            f"Expected rows, but X has the shape {values.shape}. Reshape your data: pass [x] "
            "for the single recording x."
        )
    return values


def _has_finite_sum(values: np.ndarray) -> bool:
    """Test finiteness without a temporary array: a sum is finite only if all its terms are."""
    if values.dtype == np.float16:  # its sums are slow and overflow, so compare the bit patterns
        return bool(values.view(np.int16).max() < 0x7C00 and values.view(np.uint16).max() < 0xFC00)
    return values.dtype.kind != "f" or math.isfinite(np.einsum(values, range(values.ndim), ()))


def _check_finite(rows: Rows) -> None:
    if isinstance(rows, np.ndarray) and _has_finite_sum(rows):
        return
    for index, row in enumerate(rows):
        if not _has_finite_sum(row) and not np.isfinite(row).all():
            sample = np.argwhere(~np.isfinite(row))[0, -1]
            raise ValueError(
                f"Row {index} contains NaN or infinity, first at index {sample} of its last "
                "axis. Remove that segment from the recording, or drop the row."
            )


def _add_axis(rows: Rows) -> Rows:
    return [row[None] for row in rows] if isinstance(rows, list) else rows[:, None]


def _check_channels(rows: Rows) -> None:
    expected = rows[0].shape[-2]
    for index, row in enumerate(rows if isinstance(rows, list) else rows[:1]):
        channels, times = row.shape[-2:]
        if channels > times:
            raise ValueError(
                f"Row {index} has {channels} channels of {times} samples, so it looks "
                "transposed. Time is the last axis: pass (channels, times)."
            )
        if channels != expected:
            raise ValueError(
                f"Row {index} has {channels} channels, and row 0 has {expected}. "
                "Give all rows the same channels."
            )


def _check_equal_items(rows: Rows, hint: str) -> None:
    if isinstance(rows, list):
        for index, row in enumerate(rows):
            if row.shape[1:] != rows[0].shape[1:]:
                raise ValueError(
                    f"Row {index} holds data of the shape {row.shape[1:]}, and row 0 of "
                    f"{rows[0].shape[1:]}. {hint}"
                )
