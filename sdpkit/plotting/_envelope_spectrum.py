"""An envelope spectrum with cursors at the fault frequencies."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from sdpkit._utils.labels import HEALTHY, UNKNOWN
from sdpkit._validation.arrays import Recording, check_signals
from sdpkit._validation.parameters import check_count
from sdpkit.envelope import EnvelopeSpectrum, envelope_spectrum
from sdpkit.plotting._axes import LEGEND_AT_RIGHT, add_legend, add_title, make_axes
from sdpkit.plotting._steps import split_at_step
from sdpkit.plotting._style import LINE_STYLES, format_fault_label, get_series_style
from sdpkit.signal._fault_frequencies import check_orders

# The spectrum of an estimator's evidence spans at least this many orders, and this many harmonics.
MIN_ORDER_RANGE, MIN_HARMONICS = 32, 5
# At a constant speed, it is that of at most this many revolutions, which bounds its cost.
MAX_REVOLUTIONS = 512
MAX_NYQUIST_FRACTION = 0.99  # the upper limit of that range
HARMONIC_MARGIN = 0.7  # the range beyond the last harmonic, in multiples of the fault frequency
SIDEBAND_TOLERANCE = 0.01  # relative half-width in which a sideband's peak amplitude is read
UNDETECTED_STYLE = {"color": "0.6", "lw": 0.7, "markersize": 3}


@dataclass(eq=False, repr=False)
class EnvelopeSpectrumDisplay:
    """Plot an envelope spectrum, with a cursor at each fault frequency and its harmonics.

    Parameters
    ----------
    spectrum : EnvelopeSpectrum
        From :func:`envelope_spectrum`.
    orders : mapping, default=None
        Each fault frequency (BPFO, BPFI and so on) in multiples of the shaft frequency, as from
        :func:`fault_orders`. None adds no cursors.
    evidence : DataFrame, default=None
        One recording's rows of ``evidence(..., all_faults=True)``. With them, the display states
        the diagnosis, marks the shaft harmonics and the largest modulation depth of a healthy
        bearing, and highlights the harmonics and sidebands of the detected faults.

    Attributes
    ----------
    ax_ : Axes
    figure_ : Figure
    """

    spectrum: EnvelopeSpectrum
    orders: Mapping[str, float] | None = None
    evidence: pd.DataFrame | None = None

    @classmethod
    def from_signal(
        cls,
        x: Any,
        fs: float,
        orders: Mapping[str, float] | None = None,
        *,
        n_harmonics: int = 3,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Plot one signal's envelope spectrum.

        Parameters
        ----------
        x : array of shape (times,)
            One signal.
        fs : float
            Sample rate in Hz.
        orders : mapping, default=None
            The fault orders to mark. They require ``rpm``.
        n_harmonics, ax
            As in :meth:`plot`.
        **options
            Arguments of :func:`envelope_spectrum`, such as ``rpm`` and ``unit``.
        """
        return cls(envelope_spectrum(x, fs, **options), orders).plot(ax, n_harmonics=n_harmonics)

    @classmethod
    def from_estimator(
        cls, estimator: Any, x: Any, *, unit: str = "hz", n_harmonics: int = 3, ax: Any = None
    ) -> Self:
        """Plot the channel and band with the strongest evidence of a fault, at the refined speed.

        Of a long recording at a constant speed, it shows the 512 revolutions with the most impacts.

        Parameters
        ----------
        estimator : estimator or pipeline
            A :class:`FaultFrequencyClassifier` or :class:`EnvelopeFeatures`, or a pipeline with
            one. It supplies the sample rate, the shaft speed and the fault orders.
        x : array of shape (times,) or (channels, times)
            One recording.
        unit : {"hz", "order"}, default="hz"
            The unit of the frequency axis.
        n_harmonics, ax
            As in :meth:`plot`.
        """
        expected = "a FaultFrequencyClassifier or EnvelopeFeatures"
        preceding_steps, envelope_step = split_at_step(estimator, "evidence", expected)
        rows = check_signals([x])
        for step in preceding_steps:
            rows = step.transform(rows)
        evidence = envelope_step.evidence(rows, all_faults=True)
        display = cls.from_evidence(envelope_step, rows[0], evidence, unit)
        return display.plot(ax, n_harmonics=n_harmonics)

    @classmethod
    def from_evidence(
        cls, estimator: Any, x: Any, evidence: pd.DataFrame, unit: str = "hz"
    ) -> Self:
        """Return :meth:`from_estimator`'s display, unplotted, from the ``evidence`` for ``x``."""
        strongest = evidence.iloc[0]
        signal = check_signals([x])[0][strongest.channel]
        fs = x.fs if isinstance(x, Recording) else estimator.fs
        nominal_rpm = estimator.shaft_speed(x)
        if np.ndim(nominal_rpm) == 0 and nominal_rpm > 0:
            signal = _select_excerpt(signal, round(MAX_REVOLUTIONS * 60 / nominal_rpm * fs))
        has_band = strongest.band_high > 0  # 0 if the signal could not be analysed
        band = (strongest.band_low, strongest.band_high) if has_band else (0, fs / 2)
        compute_spectrum = partial(envelope_spectrum, signal, fs, band=band, follow_speed=has_band)
        if not strongest.rpm:  # the shaft is stopped, so orders are undefined
            return cls(compute_spectrum(), None, evidence)

        orders = estimator.orders
        if orders is None:  # the geometry is unknown, so only detected faults have an order
            detected = select_detected_faults(evidence)
            orders = {fault: 60 * row.frequency / row.rpm for fault, row in detected.items()}
        harmonics_range = (MIN_HARMONICS + HARMONIC_MARGIN) * max(orders.values(), default=0)
        order_limit = MAX_NYQUIST_FRACTION * (fs / 2) * 60 / strongest.rpm
        max_order = min(max(MIN_ORDER_RANGE, harmonics_range), order_limit)
        max_frequency = max_order * (strongest.rpm / 60 if unit == "hz" else 1)
        refined_rpm = nominal_rpm * strongest.rpm / np.mean(nominal_rpm)
        spectrum = compute_spectrum(rpm=refined_rpm, unit=unit, max_frequency=max_frequency)
        return cls(spectrum, orders or None, evidence)

    def plot(self, ax: Any = None, *, n_harmonics: int = 3) -> Self:
        """Plot, and return the display.

        Parameters
        ----------
        ax : Axes, default=None
            None creates a figure.
        n_harmonics : int, default=3
            Number of harmonics of each fault frequency to mark, including the fundamental.
        """
        spectrum, is_hz = self.spectrum, self.spectrum.unit == "hz"
        check_count("n_harmonics", n_harmonics)
        orders = {} if self.orders is None else check_orders(self.orders)
        if orders and spectrum.rpm is None:
            raise ValueError("orders requires the shaft speed, but rpm is None. Give rpm.")
        x_max, y_max = spectrum.frequencies[-1], 1.2 * (spectrum.amplitude.max() or 1)
        if orders:
            max_order = (n_harmonics + HARMONIC_MARGIN) * max(orders.values())
            x_max = min(x_max, max_order * self._shaft_frequency)

        self.figure_, (self.ax_,) = make_axes(ax, (1, 1), (9, 3.5))
        self.ax_.plot(spectrum.frequencies, spectrum.amplitude, color="0.15", lw=0.9, zorder=3)
        xlabel = "Frequency (Hz)" if is_hz else "Order (multiples of the shaft frequency)"
        ylabel = "Envelope amplitude" if self.evidence is None else "Modulation depth"
        self.ax_.set(xlabel=xlabel, ylabel=ylabel, xlim=(0, x_max), ylim=(0, y_max))
        handles = self._mark_faults(orders, n_harmonics)
        title = "Band {:.0f} to {:.0f} Hz".format(*spectrum.band)
        title += f", {spectrum.rpm:.0f} rpm" if spectrum.rpm else ""
        if self.evidence is not None:
            title = f"{_format_diagnosis(self.evidence)}\n{title}"
            if healthy_depth := self.evidence["trace_depth"].iloc[0]:
                handles |= self._mark_shaft_and_healthy_depth(healthy_depth)
        if handles:
            add_legend(self.ax_, handles, **LEGEND_AT_RIGHT)
        add_title(self.ax_, title)
        return self

    @property
    def _shaft_frequency(self) -> float:
        """One order, in the unit of the frequency axis."""
        rpm = self.spectrum.rpm
        return rpm / 60 if rpm and self.spectrum.unit == "hz" else 1

    def _format_frequency(self, frequency: float) -> str:
        return f"{frequency:.4g} {'Hz' if self.spectrum.unit == 'hz' else 'orders'}"

    def _mark_faults(self, orders: Mapping[str, float], n_harmonics: int) -> dict[str, Any]:
        """Add cursors at each fault's harmonics, and return the legend's handles by label."""
        detected = {} if self.evidence is None else select_detected_faults(self.evidence)
        rpm = self.spectrum.rpm
        hz_per_unit = rpm / 60 if rpm and self.spectrum.unit == "order" else 1
        handles = {}
        for index, (fault, order) in enumerate(orders.items()):
            style = get_series_style(index) | {"lw": 1, "markevery": [1]}  # a marker at the top
            style["linestyle"] = LINE_STYLES[index % len(LINE_STYLES)]
            style["ymax"] = 0.97 - 0.03 * (index % 4)  # staggered, so that markers do not overlap
            frequency, label = order * self._shaft_frequency, format_fault_label(fault)
            if fault in detected:
                frequency = detected[fault].frequency / hz_per_unit
            elif self.evidence is not None:
                style |= UNDETECTED_STYLE
            cursors = [self.ax_.axvline(k * frequency, **style) for k in range(1, n_harmonics + 1)]
            handles[f"{label}: {self._format_frequency(frequency)}"] = cursors[0]
            if fault in detected and detected[fault].sidebands:
                sidebands = np.array(detected[fault].sidebands) / hz_per_unit
                handles[f"{label}: sidebands"] = self._mark_sidebands(sidebands, style["color"])
        return handles

    def _mark_sidebands(self, sidebands: np.ndarray, color: Any) -> Any:
        """Add a marker above the peak at each frequency, in the axis's unit. Return the handle."""
        deviations = np.abs(self.spectrum.frequencies / sidebands[:, None] - 1)
        peaks = np.where(deviations < SIDEBAND_TOLERANCE, self.spectrum.amplitude, 0).max(axis=1)
        heights = peaks + 0.04 * self.ax_.get_ylim()[1]
        return self.ax_.scatter(sidebands, heights, s=22, marker="v", fc="none", ec=color, zorder=4)

    def _mark_shaft_and_healthy_depth(self, depth: float) -> dict[str, Any]:
        """Mark the shaft harmonics and a healthy race's depth. Return the handles by label."""
        ax, shaft_frequency = self.ax_, self._shaft_frequency
        x_max, y_max = ax.get_xlim()[1], max(ax.get_ylim()[1], 1.5 * depth)
        harmonics = np.arange(shaft_frequency, x_max, shaft_frequency)
        shaft_lines = ax.vlines(harmonics, 0, y_max, color="#F0E442", alpha=0.4, lw=3, zorder=0)
        depth_line = ax.hlines(depth, 0, x_max, color="0.3", linestyle=":", lw=1.2)
        ax.set_ylim(0, y_max)
        return {
            f"shaft: {self._format_frequency(shaft_frequency)}": shaft_lines,
            f"limit for a healthy race: {depth:.2f}": depth_line,
        }


def _select_excerpt(signal: np.ndarray, size: int) -> np.ndarray:
    """Return the block of ``size`` samples of ``(times,)`` with the most high-frequency power."""
    starts = np.linspace(0, max(0, len(signal) - size), math.ceil(len(signal) / size)).astype(int)
    blocks = (signal[start : start + size] for start in starts)
    return max(blocks, key=lambda block: np.diff(block).std(dtype=float))


def select_detected_faults(evidence: pd.DataFrame) -> dict[str, Any]:
    """Return the evidence rows whose strength exceeds their threshold, by fault."""
    return {row.fault: row for row in evidence.itertuples() if row.strength > row.threshold}


def _format_diagnosis(evidence: pd.DataFrame) -> str:
    strongest = evidence.iloc[0]
    if strongest.reason:
        return f"Diagnosis: {UNKNOWN}. Reason: {strongest.reason}"
    if faults := " and ".join(map(format_fault_label, select_detected_faults(evidence))):
        return f"Diagnosis: {faults}; modulation depth {strongest.depth:.2f}"
    return f"Diagnosis: {HEALTHY}; no fault frequency is detected"
