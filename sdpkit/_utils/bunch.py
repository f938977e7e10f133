"""The result of all data loaders."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils import Bunch


def make_bunch(
    signals: Sequence[np.ndarray], fs: float | None, fields: Sequence[dict[str, Any]]
) -> Bunch:
    """Join recordings and their ``fields`` (``target`` among them) into a ``Bunch``.

    A recording of one channel becomes ``(times,)``, and each field becomes an array with one
    value per recording, so that one mask selects from all of them.
    """
    data = [x[0] if x.ndim == 2 and len(x) == 1 else x for x in signals]
    columns = {name: np.array([record[name] for record in fields]) for name in fields[0]}
    return Bunch(data=data, fs=fs, **columns)


def add_rpm_channel(signal: np.ndarray, rpm: float | np.ndarray) -> np.ndarray:
    """Append the shaft speed, one number or one per sample, as the last channel."""
    return np.vstack([signal, np.broadcast_to(rpm, signal.shape[-1])])
