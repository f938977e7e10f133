"""Features of the envelope spectra that are comparable between machines."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin

from sdpkit._utils.registry import saved_as
from sdpkit._validation.speed import get_sensor_channels
from sdpkit.envelope import _base
from sdpkit.envelope._band_spectra import BandSpectra
from sdpkit.envelope._candidates import N_HARMONICS, Candidates
from sdpkit.envelope._evidence import (
    FaultEvidence,
    RowAnalysis,
    aggregate_channels,
    build_evidence_table,
    find_frequent_causes,
)
from sdpkit.envelope._scoring import compute_significance, measure_harmonics
from sdpkit.envelope._tuning import AnalysisConfig, add_bandwidth_limit, add_initial_tuning
from sdpkit.signal._fault_frequencies import check_orders

ABSTENTION_CAUSES = ("impacts", "noise", "clipping", "bandwidth")
FAULT_FEATURES = ("match", "strength", "harmonic_1", "harmonic_2", "harmonic_3", "hump")
BAND_FEATURES = ("kurtosis", "slow_unrest", "fast_unrest")


@saved_as("EnvelopeFeatures", upgrades=[add_initial_tuning, add_bandwidth_limit])
@dataclass(eq=False, repr=False)
class EnvelopeFeatures(TransformerMixin, _base.EnvelopeEstimator):
    """Measure each fault's spectral peaks relative to the noise floor of the envelope spectra.

    The features depend on neither the signal's unit nor the machine's resonance frequencies, and
    they follow the speed and the geometry. A peak's height grows with the revolutions in a row,
    up to 64, so train and predict on rows of similar length or of more than that.

    ======================================  ====================================================
    ``<fault>_match``                       significance of the best harmonic series (arcsinh)
    ``<fault>_strength``                    the evidence's strength minus threshold (arcsinh)
    ``<fault>_harmonic_1`` to ``_3``        their heights in dB, in the best band
    ``inner_sidebands, ball_sidebands``     their mean height in dB
    ``<fault>_hump``                        the mean height within 4% of two harmonics, in dB
    ``shaft_1, shaft_2``                    the heights of the shaft's harmonics in dB
    ``kurtosis``                            of the whitened signal's envelope, in dB
    ``slow_unrest, fast_unrest``            noise floor at 0.1-1 and 1-3 orders over 10-16, dB
    ======================================  ====================================================

    The last three are those of the whole spectrum, and with ``_max`` of the band where they are
    greatest. They respond to the irregular impacts of a damaged ball. With several sensors, names
    start with the channel, as in ``ch0_inner_strength``.

    Parameters
    ----------
    fs, orders, rpm, rpm_channel, speed_tolerance, slip, mains, min_bandwidth, n_jobs, channel_names
        As in :class:`FaultFrequencyClassifier`, but ``orders`` is required.
    mark_unknown : bool, default=False
        Return a row of NaN where that classifier would predict ``"unknown"``, for a subsequent
        :class:`AbstainingLogisticRegression`.

    Attributes
    ----------
    n_features_in_ : int
        The channel count seen in ``fit``.
    usual_doubts_ : list of str
        The causes of abstention that are ignored. With ``mark_unknown``, they are those of over a
        tenth of the training rows: ``"impacts"`` that fit no fault, pure ``"noise"``,
        ``"clipping"`` or a narrow ``"bandwidth"``. The classifier then learns from such rows, and
        they are no longer unknown.

    Examples
    --------
    >>> import sdpkit as sk
    >>> signals = sk.make_bearing_signals(n_per_class=1, rpm_channel=True, random_state=0)
    >>> features = EnvelopeFeatures(signals.fs, signals.orders[0], rpm_channel=-1)
    >>> table = features.set_output(transform="pandas").fit_transform(signals.data)
    >>> table.shape, str(signals.target[table["outer_strength"].argmax()])
    ((4, 34), 'outer')
    """

    fs: float | None = None
    orders: Mapping[str, float] | None = None
    _: KW_ONLY
    rpm: float | None = None
    rpm_channel: int | None = None
    speed_tolerance: float = _base.DEFAULT_SPEED_TOLERANCE
    slip: float = _base.DEFAULT_SLIP
    mains: float | Sequence[float] | None = _base.DEFAULT_MAINS
    min_bandwidth: float = _base.DEFAULT_MIN_BANDWIDTH
    mark_unknown: bool = False
    n_jobs: int | None = None
    channel_names: Sequence[str] | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Validate the signals ``(rows, [channels,] times)``, and set ``usual_doubts_``."""
        rows = self._validate_rows(X, reset=True)
        analyses = self._analyze_rows(rows) if self.mark_unknown else []
        self.usual_doubts_ = self._find_frequent_causes(analyses)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and return the features of the same signals. Only invalid signals are marked."""
        analyses = self._analyze_rows(self._validate_rows(X, reset=True), _extract_features)
        self.usual_doubts_ = self._find_frequent_causes(analyses) if self.mark_unknown else []
        return self._build_matrix(analyses, ignored_causes=ABSTENTION_CAUSES)

    def transform(self, X: Any) -> np.ndarray:
        """Return the ``(rows, features)`` of signals of any lengths."""
        analyses = self._analyze_rows(self._validate_rows(X), _extract_features)
        return self._build_matrix(analyses, ignored_causes=getattr(self, "usual_doubts_", ()))

    def evidence(self, X: Any, all_faults: bool = False) -> pd.DataFrame:
        """Return :meth:`FaultFrequencyClassifier.evidence` at the default false-alarm rate."""
        analyses = self._analyze_rows(self._validate_rows(X))
        thresholds, ignored_causes = self._get_thresholds(), getattr(self, "usual_doubts_", ())
        results = [aggregate_channels(row, thresholds, ignored_causes) for row in analyses]
        return build_evidence_table(results, all_faults)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the features' names. Before ``fit``, they are those of one sensor."""
        names = _list_feature_names(check_orders(self.orders))
        if hasattr(self, "n_features_in_"):
            sensors = get_sensor_channels(self.rpm, self.rpm_channel, self.n_features_in_)
            if len(sensors) > 1:
                names = [f"ch{channel}_{name}" for channel in sensors for name in names]
        return np.array(names, dtype=object)

    def _get_thresholds(self) -> dict[str, float]:
        return dict.fromkeys(check_orders(self.orders), self._get_tuning().features.threshold)

    def _find_frequent_causes(self, analyses: list[RowAnalysis]) -> list[str]:
        threshold = self._get_tuning().features.threshold
        return find_frequent_causes(analyses, ABSTENTION_CAUSES, threshold)

    def _build_matrix(
        self, analyses: list[RowAnalysis], ignored_causes: Collection[str]
    ) -> np.ndarray:
        """Return ``(rows, features)``: zeros for an invalid channel, and NaN for a marked row."""
        names, thresholds = _list_feature_names(check_orders(self.orders)), self._get_thresholds()
        matrix = np.zeros((len(analyses), len(analyses[0]), len(names)))
        for row_features, row in zip(matrix, analyses, strict=True):
            for channel_features, channel in zip(row_features, row.values(), strict=True):
                if not channel.defect:
                    channel_features[:] = [channel.features[name] for name in names]
            if self.mark_unknown and aggregate_channels(row, thresholds, ignored_causes).reason:
                row_features[:] = np.nan
        return matrix.reshape(len(analyses), -1)


def _list_feature_names(orders: Mapping[str, float]) -> list[str]:
    names = []
    for fault in orders:
        names += [f"{fault}_{feature}" for feature in FAULT_FEATURES]
        if fault == "inner" or (fault == "ball" and "cage" in orders):
            names.append(f"{fault}_sidebands")
    band_names = [name + suffix for name in BAND_FEATURES for suffix in ("", "_max")]
    return [*names, "shaft_1", "shaft_2", *band_names]


def _extract_features(
    spectra: BandSpectra,
    candidates: Candidates,
    evidence: dict[str, FaultEvidence],
    config: AnalysisConfig,
) -> dict[str, float]:
    """Return one channel's features by name."""
    envelope, tuning = spectra.envelope, config.tuning.features
    shaft_speed = next(iter(evidence.values())).rpm / 60 / spectra.shaft_frequency
    ratio = envelope.power / envelope.floor

    def select_orders(values: np.ndarray, low: float, high: float) -> np.ndarray:
        return values[:, int(envelope.find_bins(low)) : int(envelope.find_bins(high)) + 1]

    features: dict[str, float] = {}
    _, series_ratios = measure_harmonics(spectra, candidates)
    significance = compute_significance(series_ratios, config.tuning.scoring)
    for index, (fault, order) in enumerate(config.orders.items()):
        heights = _to_decibels(1 + series_ratios[index, significance[index].argmax()])
        centers, width = [k * order * shaft_speed for k in (1, 2)], tuning.hump_half_width
        humps = [select_orders(ratio, f * (1 - width), f * (1 + width)) for f in centers]
        features |= {
            f"{fault}_match": math.asinh(significance[index].max()),
            f"{fault}_strength": math.asinh(evidence[fault].strength - tuning.threshold),
            **{f"{fault}_harmonic_{k}": heights[k - 1] for k in (1, 2, 3)},
            f"{fault}_hump": _to_decibels(1 + np.hstack(humps).mean(axis=1).max()),
            f"{fault}_sidebands": heights[N_HARMONICS:].mean(),
        }
    for k in (1, 2):
        shaft_ratio = ratio[:, envelope.find_bins(k * shaft_speed)].max()
        features[f"shaft_{k}"] = _to_decibels(1 + shaft_ratio)

    slow_floor, fast_floor, reference_floor = (
        select_orders(envelope.floor, *orders).mean(axis=1)
        for orders in (tuning.slow_orders, tuning.fast_orders, tuning.reference_orders)
    )
    band_values = {
        "kurtosis": 1 + spectra.statistics.kurtosis,
        "slow_unrest": slow_floor / reference_floor,
        "fast_unrest": fast_floor / reference_floor,
    }
    for name, values in band_values.items():
        features |= {name: _to_decibels(values[0]), f"{name}_max": _to_decibels(values.max())}
    return features


def _to_decibels(power_ratio: Any) -> Any:
    return 10 * np.log10(np.maximum(power_ratio, 1e-6))
