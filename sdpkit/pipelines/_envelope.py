"""The envelope pipeline, which generalises to bearings outside the training data."""

from collections.abc import Mapping, Sequence
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from sdpkit.classification import AbstainingLogisticRegression
from sdpkit.envelope import EnvelopeFeatures


def make_envelope_pipeline(
    fs: float,
    orders: Mapping[str, float],
    *,
    rpm: float | None = None,
    rpm_channel: int | None = None,
    n_jobs: int | None = None,
    channel_names: Sequence[str] | None = None,
    random_state: Any = None,
) -> Pipeline:
    """Join :class:`EnvelopeFeatures` and a logistic regression.

    The features mean the same on any machine. To use a fitted pipeline on another one, set
    ``features__fs``, ``features__orders`` and its speed with ``set_params``, and do not fit again.

    Like :class:`FaultFrequencyClassifier`, it predicts ``"unknown"`` for a recording that cannot be
    classified. ``pipeline["features"].evidence(X)`` gives the reason.

    Parameters
    ----------
    fs : float
        Sample rate in Hz.
    orders : mapping
        Each fault's frequency (BPFI, BPFO and so on) over the shaft's, as from
        :func:`fault_orders`.
    rpm : float, default=None
        The shaft speed of all rows, in rpm. Give this or ``rpm_channel``.
    rpm_channel : int, default=None
        The channel that holds the speed in rpm; -1 is where the loaders put it.
    n_jobs : int, default=None
        Number of worker processes that compute the features.
    channel_names : sequence of str, default=None
        The channels' names, by which :func:`diagnose` selects and orders those of a file.
    random_state : int, RandomState or None, default=None
        Passed to the classifier, whose default solver needs none.

    Returns
    -------
    pipeline : Pipeline
        With the steps ``"features"``, ``"scaler"`` and ``"classifier"``. It takes signals, not
        windows.

    Examples
    --------
    >>> import sdpkit as sk
    >>> train = sk.make_bearing_signals(duration=1, random_state=0)
    >>> model = make_envelope_pipeline(train.fs, train.orders[0], rpm=1800, random_state=0)
    >>> test = sk.make_bearing_signals(1, duration=1, random_state=1)
    >>> model.fit(train.data, train.target).predict(test.data).tolist()
    ['healthy', 'inner', 'outer', 'ball']
    """
    features = EnvelopeFeatures(
        fs,
        orders,
        rpm=rpm,
        rpm_channel=rpm_channel,
        mark_unknown=True,
        n_jobs=n_jobs,
        channel_names=channel_names,
    )
    classifier = AbstainingLogisticRegression(
        class_weight="balanced", max_iter=1000, random_state=random_state
    )
    return Pipeline(
        [("features", features), ("scaler", StandardScaler()), ("classifier", classifier)]
    )
