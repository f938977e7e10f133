"""Conversion between skorch's history and the arrays of ``history_``."""

from numbers import Real

import numpy as np
from skorch.history import History

COLUMN_NAMES = {"train_acc": "train_accuracy", "valid_acc": "valid_accuracy"}


def convert_history_to_columns(history: History) -> dict[str, np.ndarray]:
    """Return a skorch history's numbers as arrays ``(epochs,)``, without durations and flags."""
    return {
        COLUMN_NAMES.get(name, name): np.array([row.get(name, np.nan) for row in history])
        for name, value in history[-1].items()
        if isinstance(value, Real) and name != "dur" and not name.endswith("_best")
    }


def convert_columns_to_history(columns: dict[str, np.ndarray]) -> History:
    """Invert :func:`convert_history_to_columns`."""
    skorch_names = {column: name for name, column in COLUMN_NAMES.items()}
    names = [skorch_names.get(column, column) for column in columns]
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return History({"batches": [], **dict(zip(names, row, strict=True))} for row in rows)


def convert_to_fractional_epochs(history: History, steps_per_epoch: int) -> None:
    """Number each record by the training steps up to its end, in epochs."""
    step_counts = np.cumsum(history[:, "train_batch_count"]).tolist()
    for record, step_count in zip(history, step_counts, strict=True):
        record["epoch"] = step_count / steps_per_epoch


def prepend_columns(history: History, columns: dict[str, np.ndarray]) -> None:
    """Insert the records of an earlier fit, and continue their epoch numbers."""
    earlier = convert_columns_to_history(columns)
    for record in history:
        record["epoch"] += earlier[-1]["epoch"] if earlier else 0
    history[:0] = earlier
