"""Segmentation of recordings into overlapping windows."""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.base import clone

from sdpkit._utils.channel_names import check_channel_names
from sdpkit._utils.memory import allocate_array, check_storage_available
from sdpkit._utils.registry import saved_as
from sdpkit._utils.sampling import select_evenly_spaced_indices
from sdpkit._validation.annotations import annotate_rows, check_stated_fs
from sdpkit._validation.arrays import Batch, Rows, check_signals, check_target, drop_single_channel
from sdpkit._validation.estimator import RowEstimator
from sdpkit._validation.metadata import find_source_rows, take_targets
from sdpkit._validation.output import RowTransformerMixin
from sdpkit._validation.parameters import check_count, check_positive
from sdpkit.novelty import NoveltyDetector

SIZE_HINT = "Lower overlap, or set max_windows."


@saved_as("OverlapSegmenter")
@dataclass(eq=False, repr=False)
class OverlapSegmenter(RowTransformerMixin, RowEstimator):
    """Cut each recording into windows, and keep them together as one row.

    The number of rows does not change, so scikit-learn splits whole recordings, and windows that
    share samples cannot leak between folds.

    ``max_windows`` overrides ``n_windows``, and both override ``overlap``. If ``set_params``, and
    so a search, changes a parameter that is overridden in every row, ``fit`` warns.

    Parameters
    ----------
    window_size : int, default=1024
        Number of samples per window.
    overlap : float, default=0.5
        The fraction of a window that the next one shares, from 0 to below 1.
    n_windows : int, default=None
        Space at most this many distinct windows evenly over each row, whatever ``overlap`` is.
        ``overlap_`` gives the resulting overlap.
    fs : float, default=None
        Sample rate in Hz. :func:`diagnose` needs it.
    max_windows : int, default=None
        Where ``overlap`` would give a row more windows than this, space this many evenly.
    channel_names : sequence of str, default=None
        The channels' names, by which :func:`diagnose` selects and orders those of a file.
    novelty_detector : NoveltyDetector, default=None
        With ``fs``, a clone with the segmenter's ``window_size`` is fitted as ``reference_``. None
        is ``NoveltyDetector()``. Set its parameters as in ``novelty_detector__tolerance_db``.

    Attributes
    ----------
    overlap_ : float
        The largest fraction that neighbouring windows share in a training row.
    reference_ : NoveltyDetector or None
        With ``fs``: the fitted detector, by which :func:`diagnose` flags unfamiliar recordings.

    Examples
    --------
    >>> OverlapSegmenter(100).fit_transform(np.zeros((3, 1000))).shape
    (3, 19, 1, 100)
    >>> OverlapSegmenter(100, overlap=0, n_windows=37).fit(np.zeros((3, 1000))).overlap_
    0.75
    >>> [row.shape for row in OverlapSegmenter(100).fit_transform([np.zeros(100), np.zeros(200)])]
    [(1, 1, 100), (3, 1, 100)]
    """

    window_size: int = 1024
    overlap: float = 0.5
    n_windows: int | None = None
    fs: float | None = None
    _: KW_ONLY
    max_windows: int | None = None
    channel_names: Sequence[str] | None = None
    novelty_detector: NoveltyDetector | None = None

    __metadata_request__fit: ClassVar[dict] = {"sample_domain": True}
    _changed_params = frozenset[str]()  # those whose values `set_params` has replaced

    def set_params(self, **params: Any) -> Self:
        """Set parameters, including those of the default novelty detector."""
        if self.novelty_detector is None and any("novelty_detector__" in key for key in params):
            self.novelty_detector = NoveltyDetector()
        previous = {name: getattr(self, name) for name in ("overlap", "n_windows")}
        for name in previous.keys() & params.keys():
            if not np.array_equal(previous[name], params[name]):
                self._changed_params |= {name}
        return super().set_params(**params)

    def __sklearn_clone__(self) -> Self:
        """Keep the record of changed parameters, since a pipeline with ``memory`` fits a clone."""
        segmenter = super().__sklearn_clone__()
        if self._changed_params:
            segmenter._changed_params = self._changed_params
        return segmenter

    def fit(self, X: Any, y: Any = None, sample_domain: Any = None) -> Self:
        """Validate signals of ``(rows, [channels,] times)`` and any lengths; fit ``reference_``.

        The label of a row whose ``sample_domain`` is negative is not read.
        """
        rows = check_signals(X)
        check_stated_fs(self, X)
        lengths, counts = _get_lengths(rows), self._count_windows(rows)
        self._warn_if_overridden(lengths, counts)
        self.overlap_ = self._compute_max_overlap(lengths, counts)
        check_channel_names(self.channel_names, len(rows[0]))
        self.reference_ = None
        if self.fs is not None:
            check_positive("fs", self.fs)
            if sample_domain is not None and np.ndim(y) == 1:
                y = _mask_target_labels(y, len(rows), sample_domain)
            detector = clone(self.novelty_detector or NoveltyDetector())
            self.reference_ = detector.set_params(window_size=self.window_size).fit(rows, y)
        self.n_features_in_ = len(rows[0])
        return self

    def transform(self, X: Any) -> Rows:
        """Return ``(rows, windows, channels, times)``, or a list if window counts differ.

        The windows may be read-only views of ``X``.
        """
        rows = check_signals(X)
        self._check_channels(len(rows[0]))
        return self._cut_windows(rows)

    def fit_transform(self, X: Any, y: Any = None, sample_domain: Any = None) -> Rows:
        """Fit and cut. The windows state ``fs``, so that a later filter can check its own."""
        return annotate_rows(self.fit(X, y, sample_domain).transform(X), None, self.fs)

    def segment(self, X: Any, y: Any = None) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        """Return each window of ``(rows, [channels,] times)`` as a row. This needs no ``fit``.

        Returns
        -------
        windows : ndarray of shape (windows, times) or (windows, channels, times)
        y : ndarray of shape (windows,), or None
            Each window's label.
        groups : ndarray of shape (windows,)
            Each window's row index. Split by it, because the windows of one row overlap.
        """
        rows = check_signals(X)
        batch = Batch(self._cut_windows(rows), windowed=True)
        labels = None if y is None else check_target(y, len(rows))[batch.row_of_item]
        windows = batch.take_items(np.arange(len(batch)))
        return drop_single_channel(windows), labels, batch.row_of_item

    @property
    def hop(self) -> int:
        """Samples from one window's start to the next, as ``overlap`` sets it."""
        if not 0 <= self.overlap < 1:
            raise ValueError(f"overlap is a fraction from 0 to below 1, not {self.overlap!r}.")
        return max(1, round(check_count("window_size", self.window_size, 2) * (1 - self.overlap)))

    def _count_windows(self, rows: Rows) -> np.ndarray:
        """Return each row's window count. Raise if a row is too short, or the result too large."""
        lengths, hop = _get_lengths(rows), self.hop
        if lengths.min() < self.window_size:
            raise ValueError(
                f"Row {lengths.argmin()} has {lengths.min()} samples, fewer than "
                f"window_size={self.window_size}. Lower window_size or drop the row; if X is "
                "transposed, put time on its last axis."
            )
        last_starts = lengths - self.window_size
        counts = last_starts // hop + 1
        if self.n_windows is not None:
            counts = np.minimum(last_starts + 1, check_count("n_windows", self.n_windows))
        if self.max_windows is not None:
            counts = np.minimum(counts, check_count("max_windows", self.max_windows))
        shape = (counts.sum(), len(rows[0]), self.window_size)
        check_storage_available(shape, np.float32, "windows", SIZE_HINT)
        return counts

    def _warn_if_overridden(self, lengths: np.ndarray, counts: np.ndarray) -> None:
        """Warn of a changed parameter that decides the window count of no row."""
        last_starts = lengths - self.window_size
        if self.n_windows is None:
            name, unlimited_counts = "overlap", last_starts // self.hop + 1
        else:
            name, unlimited_counts = "n_windows", np.minimum(last_starts + 1, self.n_windows)
        if name in self._changed_params and (counts < unlimited_counts).all():
            overriding_name = "max_windows"
        elif name == "n_windows" and "overlap" in self._changed_params:
            name, overriding_name = "overlap", "n_windows"
        else:
            return
        warnings.warn(
            f"{name}={getattr(self, name)} has no effect, since "
            f"{overriding_name}={getattr(self, overriding_name)} sets the windows of every row. "
            f"Set {overriding_name}=None, or vary {overriding_name} instead.",
            stacklevel=3,
        )

    def _uses_hop(self, length: Any, n_windows: Any) -> Any:
        """Return whether a row's windows start at multiples of ``hop``, or are evenly spaced."""
        has_all_hops = n_windows == (length - self.window_size) // self.hop + 1
        return has_all_hops & ((self.n_windows is None) | (n_windows == 1))

    def _compute_max_overlap(self, lengths: np.ndarray, counts: np.ndarray) -> float:
        even_hops = (lengths - self.window_size) // np.maximum(counts - 1, 1)
        hops = np.where(self._uses_hop(lengths, counts), self.hop, even_hops)[counts > 1]
        return float(1 - hops.min(initial=self.window_size) / self.window_size)

    def _cut_windows(self, rows: Rows) -> Rows:
        counts = self._count_windows(rows)
        if isinstance(rows, np.ndarray):  # views, without a copy
            if rows.shape[-1] == self.window_size:
                return rows[:, None]
            if self._uses_hop(rows.shape[-1], counts[0]):
                return self._view_all_windows(rows)[:, :: self.hop]
        dtype = np.result_type(*{row.dtype for row in rows})
        shape = (counts.sum(), len(rows[0]), self.window_size)
        windows = allocate_array(shape, dtype, "windows", SIZE_HINT)
        outputs = np.split(windows, counts.cumsum()[:-1])
        for row, out in zip(rows, outputs, strict=True):
            view = self._view_all_windows(row)
            if self._uses_hop(row.shape[-1], len(out)):
                out[:] = view[:: self.hop]
            else:
                out[:] = view[select_evenly_spaced_indices(len(view), len(out))]
        return outputs if np.ptp(counts) else windows.reshape(len(rows), -1, *shape[1:])

    def _view_all_windows(self, signals: np.ndarray) -> np.ndarray:
        """View ``(..., channels, times)`` as ``(..., starts, channels, window_size)``."""
        return sliding_window_view(signals, self.window_size, axis=-1).swapaxes(-2, -3)


def _mask_target_labels(y: Any, n_rows: int, sample_domain: Any) -> np.ndarray:
    """Return class indices, in which each target row is a class of its own."""
    source_rows, labels = find_source_rows(sample_domain, n_rows), -1 - np.arange(n_rows)
    labels[source_rows] = np.unique(take_targets(y, n_rows, source_rows), return_inverse=True)[1]
    return labels


def _get_lengths(rows: Rows) -> np.ndarray:
    if isinstance(rows, list):
        return np.array([row.shape[-1] for row in rows])
    return np.full(len(rows), rows.shape[-1])
