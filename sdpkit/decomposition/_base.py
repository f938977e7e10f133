"""Validation and array layout for all decomposers."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sdpkit._utils.memory import allocate_array
from sdpkit._validation.arrays import Batch, Rows, check_signals_or_windows, check_windows
from sdpkit._validation.estimator import RowEstimator
from sdpkit._validation.output import RowTransformerMixin
from sdpkit._validation.parameters import check_count

MAX_MODES = 128
SIZE_HINT = "Cut fewer windows (overlap, n_windows), or lower n_modes."


@dataclass(eq=False, repr=False)
class BaseDecomposer(RowTransformerMixin, RowEstimator):
    """The base class of decomposers, which implement ``_prepare_fit`` and ``_write_modes``."""

    n_modes: int = 6

    def _prepare_fit(self) -> None:
        """Validate the parameters other than ``n_modes``, and store what all signals share."""
        raise NotImplementedError

    def _write_modes(self, batch: Batch, out: np.ndarray) -> None:
        """Write the modes of the batch's windows to ``(windows, channels, modes, times)``."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        """Validate the parameters, and record the channel count of ``X``."""
        if check_count("n_modes", self.n_modes) > MAX_MODES:
            raise ValueError(f"n_modes must be at most {MAX_MODES}, not {self.n_modes}.")
        self._prepare_fit()
        _, self.n_features_in_ = self._check_input(X)
        return self

    def transform(self, X: Any) -> Rows:
        """Return each signal's modes, in the unit of ``X``.

        Parameters
        ----------
        X : array-like or list
            ``(rows, times)``, ``(rows, channels, times)`` or ``(rows, windows, channels, times)``.

        Returns
        -------
        modes : ndarray or list
            Float64 ``(rows, channels * n_modes, times)``, with the window axis after the rows if
            ``X`` has one. Modes are ordered by channel, and are channels to the next step.
        """
        rows, n_channels = self._check_input(X)
        self._check_channels(n_channels)
        if isinstance(rows, list) and rows[0].ndim < 3 and len({row.shape for row in rows}) > 1:
            return [self._transform_batch(check_windows(row[None]))[0] for row in rows]
        return self._transform_batch(check_windows(X, finite=False))

    def _check_input(self, X: Any) -> tuple[Rows, int]:
        rows, n_channels = check_signals_or_windows(X)
        for index, row in enumerate(rows if isinstance(rows, list) else rows[:1]):
            if row.shape[-1] <= self.n_modes:
                raise ValueError(
                    f"Row {index} has windows of {row.shape[-1]} samples, too short for "
                    f"n_modes={self.n_modes}. Use longer windows, with time as the last axis."
                )
        return rows, n_channels

    def _transform_batch(self, batch: Batch) -> Rows:
        n_channels, n_times = batch.item_shape
        shape = len(batch), n_channels, self.n_modes, n_times
        modes = allocate_array(shape, np.float64, "decomposed windows", SIZE_HINT)
        self._write_modes(batch, modes)
        return batch.restore_rows(modes.reshape(len(batch), -1, n_times))
