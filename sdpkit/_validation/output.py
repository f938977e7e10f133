"""scikit-learn's ``set_output`` for transformers whose output is not always a table."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import TransformerMixin


class _UnwrappedTransformerMixin(TransformerMixin):
    """Stops scikit-learn from converting every output to a DataFrame, whatever its axes."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(auto_wrap_output_keys=None, **options)


class RowTransformerMixin(_UnwrappedTransformerMixin):
    """Adds ``set_output``. A subclass that may return features calls ``_convert_output``."""

    def set_output(self, *, transform: str | None = None) -> Self:
        """Set the container of ``(rows, features)``: ``"default"``, ``"pandas"`` or ``"polars"``.

        Signals, windows and images stay arrays.
        """
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}  # clone copies this name
        return self

    def _convert_output(self, output: Any, X: Any) -> Any:
        """Put 2-D ``output`` in the container, with the names of ``get_feature_names_out``."""
        if isinstance(output, list) or output.ndim != 2:
            return output
        config = getattr(self, "_sklearn_output_config", {})
        container = config.get("transform", get_config()["transform_output"])
        if container == "default":
            return output
        table = _FeatureTable(output, self.get_feature_names_out())
        return table.set_output(transform=container).transform(X)


@dataclass(eq=False)
class _FeatureTable(TransformerMixin):
    """Computed features, which scikit-learn puts in a container with the index of ``X``."""

    values: np.ndarray
    names: np.ndarray

    def transform(self, X: Any) -> np.ndarray:
        return self.values

    def get_feature_names_out(self) -> np.ndarray:
        return self.names
