"""Diagnosis from the shaft speed and, if it is known, the bearing's geometry."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets

from sdpkit._utils.labels import HEALTHY, get_unknown_label
from sdpkit._utils.registry import saved_as
from sdpkit._validation.arrays import check_target
from sdpkit._validation.parameters import check_positive
from sdpkit._validation.speed import get_sensor_channels
from sdpkit.envelope import _base, _labels
from sdpkit.envelope._candidates import UNKNOWN_ORDERS
from sdpkit.envelope._evidence import (
    INVALID_SIGNAL,
    RowResult,
    aggregate_channels,
    build_evidence_table,
    find_frequent_causes,
)
from sdpkit.envelope._tuning import add_bandwidth_limit, add_initial_tuning

MIN_TAIL_SCALE = 1 / math.log(10)  # of a calibrated strength, which is -log10 of a probability
OUTLIER_FACTOR = 4  # times the healthy rows' median strength, or the default threshold if higher


def _add_baseline_state(params: dict[str, Any], state: dict[str, Any]) -> None:
    """Migrate from version 3. A baseline with a detected fault had the impacts of one."""
    if "baseline_" in state:
        threshold = -math.log10(params["false_alarm_rate"])
        has_impacts = any(maximum > threshold for maximum, *_ in state["baseline_"].values())
        state.update(ignored_rows_=[], usual_doubts_=["impacts"] * has_impacts)


@saved_as(
    "FaultFrequencyClassifier", [add_initial_tuning, add_bandwidth_limit, _add_baseline_state]
)
@dataclass(eq=False, repr=False)
class FaultFrequencyClassifier(ClassifierMixin, _base.EnvelopeEstimator):
    """Diagnose a bearing from its fault frequencies, with no faulty examples and no ``fit``.

    The envelope spectra of many bands are corrected for speed drift and searched for each fault's
    harmonics. A small network, trained on simulated machines only, distinguishes them from the
    peaks of the shaft, gears, vanes and the mains. Their modulation depth distinguishes a defect
    from the weak peaks of a healthy bearing.

    ``"healthy"`` means that the recording could have shown a signature, and has none; some faults,
    especially of the balls, have none. ``"unknown"`` means that the signal supports no prediction,
    and :meth:`evidence` gives the reason and what to change.

    Parameters
    ----------
    fs : float
        Sample rate in Hz.
    orders : mapping, default=None
        Each fault's frequency as a multiple of the shaft frequency, as from :func:`fault_orders`. A
        key that contains ``"inner"``, ``"ball"`` or ``"cage"`` is treated as that type of fault,
        and any other as an outer-race fault. None searches for impacts at any order that is not
        synchronous with the shaft, and tells ``"inner"`` from ``"outer"`` by their sidebands.
    rpm : float, default=None
        The shaft speed of all rows. Give this or ``rpm_channel``.
    rpm_channel : int, default=None
        The channel that holds the speed in rpm; -1 or True is the last, where the loaders put
        it. If the speed varies within a row, order tracking is applied.
    false_alarm_rate : float, default=0.02
        The approximate fraction of healthy machines' recordings that is classified as faulty,
        however many sensors they have. ``fit`` can lower it for a particular machine.
    healthy_label : object, default=None
        The label of the healthy rows in ``fit``. None recognises 0 and common names, such as
        ``"Normal"`` and ``"Healthy"``.
    speed_tolerance : float, default=0.07
        Maximum relative error of the given speed. The default covers an induction motor's slip.
    slip : float, default=0.025
        Maximum relative deviation of a fault's frequency from that of the geometry.
    mains : float, sequence of float or None, default=(50, 60)
        Mains (power line) frequencies in Hz, whose peaks are not counted as evidence.
    min_bandwidth : float, default=4500
        The bandwidth in Hz below which a recording is never ``"healthy"``, though it can show a
        fault. Lower it only where the bearing's impacts are known to excite lower frequencies.
    n_jobs : int, default=None
        Number of joblib worker processes over the rows. None is one, and -1 all cores.
    channel_names : sequence of str, default=None
        The channels' names, by which :func:`diagnose` selects and orders those of a file.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        ``"healthy"`` and the keys of ``orders``, sorted; available without ``fit``. After a ``fit``
        with labels that are numbers or the faults' names, it holds those labels.
    thresholds_ : dict
        The strength that each fault must exceed, after ``fit``.
    baseline_ : dict
        For each fault, the maximum, standard deviation and count of the healthy rows' strengths.
    ignored_rows_ : list of int
        The indices of the healthy rows that ``fit`` ignored, because they show a clear fault.
    usual_doubts_ : list of str
        ``"impacts"`` if over a tenth of the healthy rows had impacts like those of a defect, and
        ``"noise"`` if as many resembled plain noise. Such rows are then no longer unknown.
    labels_ : dict or None
        The label in ``classes_`` of ``"healthy"`` and of each fault that has one.
    n_features_in_ : int
        The channel count seen in ``fit``.

    Examples
    --------
    >>> import sdpkit as sk
    >>> signals = sk.make_bearing_signals(n_per_class=1, random_state=0)
    >>> model = FaultFrequencyClassifier(signals.fs, signals.orders[0], rpm=1750)  # 3% low
    >>> model.predict(signals.data).tolist()
    ['healthy', 'inner', 'outer', 'ball']
    >>> model.evidence(signals.data)[["row", "fault"]].to_numpy().tolist()
    [[1, 'inner'], [2, 'outer'], [3, 'ball']]
    """

    fs: float | None = None
    orders: Mapping[str, float] | None = None
    _: KW_ONLY
    rpm: float | None = None
    rpm_channel: int | None = None
    false_alarm_rate: float = 0.02
    healthy_label: Any = None
    speed_tolerance: float = _base.DEFAULT_SPEED_TOLERANCE
    slip: float = _base.DEFAULT_SLIP
    mains: float | Sequence[float] | None = _base.DEFAULT_MAINS
    min_bandwidth: float = _base.DEFAULT_MIN_BANDWIDTH
    n_jobs: int | None = None
    channel_names: Sequence[str] | None = None

    @property
    def classes_(self) -> np.ndarray:
        """The class labels."""
        return self.seen_classes_ if getattr(self, "labels_", None) else self._list_class_names()

    @property
    def thresholds_(self) -> dict[str, float]:
        """The strength that each fault must exceed, at the current ``false_alarm_rate``."""
        if not hasattr(self, "baseline_"):
            raise AttributeError("thresholds_ is available only after fit.")
        return self._compute_thresholds(self.n_features_in_)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Raise the thresholds above the strengths of a machine's healthy recordings.

        A threshold becomes the maximum healthy strength, plus the distance over which an
        exponential tail falls from ``1 / (rows + 1)`` to ``false_alarm_rate``. It is never lowered.
        A row whose strength is over four times both the median and the default threshold is a
        mislabelled fault, and is ignored.

        Parameters
        ----------
        X : array or list of shape (rows, [channels,] times)
            Signals.
        y : array of shape (rows,), default=None
            Labels. Only the healthy rows set the thresholds. None means that all are healthy.
        """
        rows = self._validate_rows(X, reset=True)
        zero_thresholds = dict.fromkeys(self._list_faults(), 0.0)
        y = np.full(len(rows), HEALTHY) if y is None else check_target(y, len(rows))
        check_classification_targets(np.tile(y, 2))  # doubled, so that few rows give no warning
        classes = np.unique(y)
        healthy_labels = _labels.list_healthy_labels(classes.tolist(), self.healthy_label)
        # String labels are matched to faults by name, so their faulty rows need no analysis.
        has_names = isinstance(healthy_labels[0], str)
        used = np.flatnonzero(np.isin(y, healthy_labels)) if has_names else np.arange(len(rows))
        analyses = self._analyze_rows([rows[index] for index in used])
        results = [aggregate_channels(row, zero_thresholds) for row in analyses]
        strengths = np.array([result.get_margins(zero_thresholds) for result in results])

        healthy_label = healthy_labels[0]
        is_valid = [[not channel.defect for channel in row.values()] for row in analyses]
        in_baseline = np.any(is_valid, axis=1)
        if not has_names:
            healthy_label = _labels.select_healthiest_label(healthy_labels, y, strengths)
            in_baseline &= y == healthy_label
        if not in_baseline.any():
            for name in {"n_features_in_", "baseline_"} & set(vars(self)):  # leave it unfitted
                delattr(self, name)
            raise ValueError(f"No healthy row of X is a valid signal: {results[0].reason}.")
        max_strengths = strengths.max(axis=1)
        median = np.quantile(max_strengths[in_baseline], 0.5, method="lower")
        typical = max(median, self._compute_default_threshold(self.n_features_in_), 1)
        is_outlier = in_baseline & (max_strengths > OUTLIER_FACTOR * typical)
        self.ignored_rows_: list[int] = used[is_outlier].tolist()
        baseline = strengths[in_baseline & ~is_outlier]
        kept = [analyses[index] for index in np.flatnonzero(in_baseline & ~is_outlier)]
        self.usual_doubts_ = find_frequent_causes(kept, ["impacts", "noise"])
        self.baseline_ = {
            fault: (float(values.max()), float(values.clip(min=0).std()), len(values))
            for fault, values in zip(zero_thresholds, baseline.T, strict=True)
        }
        margins = strengths - list(self.thresholds_.values())
        margins_by_fault = dict(zip(self.baseline_, margins.T, strict=True))
        self.labels_ = _labels.match_labels(y, healthy_label, margins_by_fault)
        self.seen_classes_ = classes
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return for each row the fault furthest above its threshold, or ``"healthy"``.

        A row that supports no prediction is ``"unknown"``, and a fault that had no label in ``fit``
        keeps its name. If the labels are numbers, both are -1.
        """
        return self._predict_labels(self._compute_results(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the ``(rows, classes)`` probabilities, which are uniform for an unknown row.

        A fault's odds against healthy are 1 at its threshold, and initially grow tenfold per unit
        of strength. They saturate at about 300 to 1 either way, because faults can lack a signature
        and other sources can imitate one. They do not include the prior failure rate of a plant.

        Raises
        ------
        ValueError
            After a ``fit`` with labelled faults, for a dead sensor or a stopped machine. Soft
            voting and calibration would convert any probabilities of such a row to a class.
        """
        results = self._compute_results(X)
        for index, result in enumerate(results if getattr(self, "labels_", None) else []):
            if result.cause in (INVALID_SIGNAL, "noise"):
                raise ValueError(
                    f"Row {index} has no class probabilities: {result.reason}. Remove the row, or "
                    "call predict or assess, which mark it as unknown."
                )
        return self._compute_probabilities(results)

    def evidence(self, X: Any, all_faults: bool = False) -> pd.DataFrame:
        """Tabulate the measurements behind each row's prediction.

        Parameters
        ----------
        X : array or list of shape (rows, [channels,] times)
            Signals.
        all_faults : bool, default=False
            List every fault of every row. By default the table holds the faults above their
            thresholds, and an entry with the fault ``"unknown"`` for each such row.

        Returns
        -------
        table : DataFrame
            An entry per row and fault, with the predicted fault first: ``row``, ``channel``,
            ``fault``, ``strength`` (-log10 of the fraction of healthy machines that score as high),
            ``threshold``, ``depth`` (the modulation depth), ``amplitude`` (that times the RMS above
            1 kHz, in the signal's unit; it ranks detected faults), ``trace_depth`` (the modulation
            depth up to which a race counts as healthy), ``height_db`` (the summed harmonics over
            the noise floor), the refined ``rpm``, the observed ``order``, and in Hz ``band_low``,
            ``band_high``, ``expected_frequency``, the measured ``frequency``, and the detected
            ``harmonics`` and ``sidebands``. ``reason`` explains an unknown row.
        """
        return build_evidence_table(self._compute_results(X), all_faults)

    def assess(self, X: Any) -> tuple[np.ndarray, np.ndarray, pd.DataFrame]:
        """Return the labels, the probabilities and all faults' evidence, from one analysis."""
        results = self._compute_results(X)
        table = build_evidence_table(results, all_faults=True)
        return self._predict_labels(results), self._compute_probabilities(results), table

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags

    def _check_orders(self) -> dict[str, float]:
        return {} if self.orders is None else super()._check_orders()

    def _list_faults(self) -> list[str]:
        return list(self._check_orders() or UNKNOWN_ORDERS)

    def _list_class_names(self) -> np.ndarray:
        if not isinstance(self.orders, Mapping | None):  # hasattr and dir expect AttributeError
            raise AttributeError(f"classes_ requires orders to be a mapping, not {self.orders!r}.")
        return np.array(sorted([HEALTHY, *(self.orders or UNKNOWN_ORDERS)]))

    def _compute_default_threshold(self, n_channels: int) -> float:
        """Divide ``false_alarm_rate`` among a row's sensors (the Bonferroni correction)."""
        rate = check_positive("false_alarm_rate", self.false_alarm_rate, maximum=1)
        return math.log10(len(get_sensor_channels(self.rpm, self.rpm_channel, n_channels)) / rate)

    def _compute_thresholds(self, n_channels: int) -> dict[str, float]:
        thresholds = dict.fromkeys(self._list_faults(), self._compute_default_threshold(n_channels))
        rate = self.false_alarm_rate
        for fault, (maximum, std, n_rows) in getattr(self, "baseline_", {}).items():
            if fault in thresholds:  # orders may have changed since fit
                tail = max(0.0, -math.log(rate * (n_rows + 1))) * max(std, MIN_TAIL_SCALE)
                thresholds[fault] = max(thresholds[fault], maximum + tail)
        return thresholds

    def _compute_results(self, X: Any) -> list[RowResult]:
        rows = self._validate_rows(X)
        thresholds = self._compute_thresholds(len(rows[0].data))
        ignored_causes = getattr(self, "usual_doubts_", ())
        return [
            aggregate_channels(row, thresholds, ignored_causes) for row in self._analyze_rows(rows)
        ]

    def _predict_labels(self, results: list[RowResult]) -> np.ndarray:
        mapping, labels = getattr(self, "labels_", None) or {}, []
        unknown_label = get_unknown_label(self.classes_)
        for result in results:
            name = result.evidence[0].fault if result.evidence[0].margin > 0 else HEALTHY
            unmapped_label = name if isinstance(unknown_label, str) else unknown_label
            labels.append(unknown_label if result.reason else mapping.get(name, unmapped_label))
        return np.array(labels)

    def _compute_probabilities(self, results: list[RowResult]) -> np.ndarray:
        names = self._list_class_names()
        margins = np.array([result.get_margins(names) for result in results])
        log_odds = margins / np.hypot(margins / self._get_tuning().scoring.max_log_odds, 1)
        proba = softmax(log_odds * math.log(10), axis=1)
        if mapping := getattr(self, "labels_", None):
            proba = proba @ _labels.build_label_matrix(names, self.classes_, mapping)
        proba[[bool(result.reason) for result in results]] = 1 / proba.shape[1]
        return proba
