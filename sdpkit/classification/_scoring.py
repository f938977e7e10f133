"""Per-window scores of models that predict one label per recording."""

import inspect
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from sdpkit._utils.registry import saved_as
from sdpkit._validation.metadata import take_metadata, take_targets
from sdpkit.classification._window_prediction import cut_windows


def window_scorer(scoring: Any = "accuracy", *, n_windows: int | None = None) -> WindowScorer:
    """Make a scorer that scores each window of the held-out rows, instead of each row.

    Whole recordings are still held out. When scored by recording, good models all reach 1, and a
    search cannot rank them.

    Parameters
    ----------
    scoring : str or callable, default="accuracy"
        The name of a scikit-learn scorer, or a scorer.
    n_windows : int, default=None
        Number of evenly spaced windows per row. None uses the windows of the model's segmenter.
        Give a number when you vary the segmenter's window count, to keep the test set constant.

    Returns
    -------
    scorer : callable
        For ``scoring=`` in ``cross_val_score``, searches and learning curves. The model has an
        :class:`OverlapSegmenter`, or else takes ``(rows, windows, ...)``. It may be inside a
        meta-estimator, such as ``OneVsRestClassifier``. Each window gets its row's
        ``sample_weight`` and other metadata, which are routed as for ``scoring`` itself, or as
        ``set_score_request`` sets them.

    Examples
    --------
    >>> import sdpkit as sk
    >>> train = sk.make_bearing_signals(1, duration=0.5, random_state=0)
    >>> model = sk.make_spectrum_pipeline(random_state=0).fit(train.data, train.target)
    >>> window_scorer("f1_macro")(model, train.data, train.target)
    1.0
    """
    get_scorer(scoring)  # an invalid name raises here, instead of in every fold
    return WindowScorer(scoring, n_windows)


@saved_as("window_scorer")
@dataclass
class WindowScorer:
    """The scorer that :func:`window_scorer` returns."""

    scoring: Any
    n_windows: int | None
    requests: dict[str, Any] = field(default_factory=dict)  # from set_score_request

    def __call__(
        self, estimator: Any, X: Any, y: Any, *, sample_weight: Any = None, **params: Any
    ) -> float:
        inputs = cut_windows(estimator, X, self.n_windows)
        indices, n_rows = np.flatnonzero(inputs.batch.is_original), len(inputs.batch.counts)
        rows = inputs.batch.row_of_item[indices]
        if sample_weight is not None:
            params["sample_weight"] = np.asarray(sample_weight)
            if params["sample_weight"].shape != (n_rows,):
                raise ValueError(
                    f"sample_weight must have one entry per row, and so the shape {(n_rows,)}, "
                    f"not {np.shape(sample_weight)}."
                )
        labels, params = take_targets(y, n_rows, rows), take_metadata(params, n_rows, rows)
        return get_scorer(self.scoring)(inputs.model, inputs.take_rows(indices), labels, **params)

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Request metadata by name, as for scikit-learn's scorers."""
        self.requests = self.requests | requests
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the requests of ``scoring``, with those of :meth:`set_score_request`."""
        routing = get_routing_for_object(get_scorer(self.scoring))
        for name, alias in self.requests.items():
            routing.score.add_request(param=name, alias=alias)
        return routing

    def _accept_sample_weight(self) -> bool:
        """Tell a search without metadata routing whether to pass ``sample_weight``."""
        scorer = get_scorer(self.scoring)
        if hasattr(scorer, "_accept_sample_weight"):
            return scorer._accept_sample_weight()
        return "sample_weight" in inspect.signature(scorer).parameters
