"""The waveform, the spectrum and the envelope spectrum in the report of a diagnosis."""

from contextlib import suppress

import numpy as np

from sdpkit.diagnosis import Diagnosis
from sdpkit.envelope import envelope_spectrum
from sdpkit.plotting._charts import Chart, Cursor, make_chart
from sdpkit.plotting._envelope_spectrum import EnvelopeSpectrumDisplay, select_detected_faults
from sdpkit.plotting._style import format_frequency_name
from sdpkit.signal._iso_zones import BAND, select_velocity_band
from sdpkit.signal._units import parse_unit
from sdpkit.signal._velocity_components import compute_spectrum, compute_tone_amplitudes
from sdpkit.signal._vibration_levels import compute_velocity_weights

WAVEFORM_REVOLUTIONS, WAVEFORM_SECONDS = 10, 0.5  # the second applies without a speed
MIN_ORDER_RANGE, SHOWN_POWER_FRACTION = 20, 0.95  # the spectrum spans both, within the band
N_SHAFT_CURSORS, N_FAULT_HARMONICS = 12, 4


def make_diagnosis_charts(
    diagnosis: Diagnosis, display: EnvelopeSpectrumDisplay | None
) -> list[Chart]:
    """Return the charts. ``display`` is the envelope model's, if the diagnosis has one."""
    sensors = diagnosis.machine.sensors
    highest = sensors.index(diagnosis.machine.highest)
    names = [sensor.sensor for sensor in sensors]
    faulty = names.index(diagnosis.bearing.sensor) if diagnosis.bearing.sensor in names else highest
    charts = [_make_waveform_chart(diagnosis, faulty), _make_spectrum_chart(diagnosis, highest)]
    if display is not None and display.evidence is not None:
        sensor = display.evidence["sensor"].iloc[0]
    else:
        excerpt, sensor = diagnosis.machine.excerpt, names[highest]
        with suppress(ValueError):  # a recording of under two revolutions has no envelope spectrum
            spectrum = envelope_spectrum(excerpt.signals[highest], excerpt.fs, rpm=excerpt.rpm)
            display = EnvelopeSpectrumDisplay(spectrum)
    return charts if display is None else [*charts, _make_envelope_chart(display, sensor)]


def _format_signal_label(unit_name: str | None) -> str:
    quantity = parse_unit(unit_name or "").quantity or "signal"
    return f"{quantity.capitalize()} ({unit_name or 'unknown unit'})"


def _make_waveform_chart(diagnosis: Diagnosis, index: int) -> Chart:
    """Show a few revolutions around the highest peak of the sensor at ``index``."""
    excerpt, sensor = diagnosis.machine.excerpt, diagnosis.machine.sensors[index]
    signal, duration = excerpt.signals[index], WAVEFORM_REVOLUTIONS / excerpt.shaft_frequency
    size = min(len(signal), round(np.nan_to_num(duration, nan=WAVEFORM_SECONDS) * excerpt.fs) + 1)
    start = int(np.clip(np.abs(signal).argmax() - size // 2, 0, len(signal) - size))
    extent = (
        ""
        if np.isnan(duration)
        else f"{size / excerpt.fs * excerpt.shaft_frequency:.0f} revolutions "
    )
    return make_chart(
        excerpt.start + np.arange(start, start + size) / excerpt.fs,
        signal[start : start + size] * excerpt.rms[index],
        caption=f"Waveform of {sensor.sensor}, {extent}around its highest peak",
        xlabel="Time (s)",
        ylabel=_format_signal_label(sensor.unit),
    )


def _make_spectrum_chart(diagnosis: Diagnosis, index: int) -> Chart:
    """Show the velocity spectrum of the sensor at ``index``, or without a unit its signal's."""
    excerpt, sensor = diagnosis.machine.excerpt, diagnosis.machine.sensors[index]
    unit, shaft_frequency = parse_unit(sensor.unit or ""), excerpt.shaft_frequency
    high = np.fmax(BAND[1], 3 * shaft_frequency)
    spectrum = compute_spectrum(excerpt.signals[[index]], excerpt.fs, high, excerpt.rpm)
    amplitude = compute_tone_amplitudes(spectrum)[0] * excerpt.rms[index]
    caption, ylabel = f"Spectrum of {sensor.sensor}", _format_signal_label(sensor.unit)
    if unit.quantity:
        band = (select_velocity_band(excerpt.rpm, speed_tolerance=0.1)[0], high)
        amplitude *= np.sqrt(compute_velocity_weights([unit], spectrum.frequencies, band)[0])
        caption, ylabel = f"Velocity spectrum of {sensor.sensor}", "Velocity (mm/s RMS)"
    frequencies, cursors = np.arange(len(amplitude)) * spectrum.resolution, []
    if shaft_frequency > 0:
        cumulative_power = np.cumsum(amplitude**2)
        last = np.searchsorted(cumulative_power, SHOWN_POWER_FRACTION * cumulative_power[-1])
        high = max(MIN_ORDER_RANGE * shaft_frequency, 1.2 * frequencies[last])
        harmonics = range(1, N_SHAFT_CURSORS + 1)
        cursors = [Cursor(k * shaft_frequency, f"{k}x", "shaft") for k in harmonics]
        caption += f", with the harmonics of the shaft at {shaft_frequency:.4g} Hz"
    is_shown = frequencies <= high
    return make_chart(
        frequencies[is_shown],
        amplitude[is_shown],
        caption=caption,
        xlabel="Frequency (Hz)",
        ylabel=ylabel,
        cursors=cursors,
    )


def _make_envelope_chart(display: EnvelopeSpectrumDisplay, sensor: str) -> Chart:
    """Mark the fault frequencies, the shaft's harmonics, and the strongest fault's series."""
    spectrum, orders, evidence = display.spectrum, display.orders or {}, display.evidence
    shaft_frequency = (spectrum.rpm or 0) / 60
    caption = "Envelope spectrum of {}, {:.0f} to {:.0f} Hz.".format(sensor, *spectrum.band)
    cursors = {
        fault: Cursor(order * shaft_frequency, format_frequency_name(fault), "other")
        for fault, order in orders.items()
    }
    series = []
    detected = [] if evidence is None else list(select_detected_faults(evidence).values())
    for row in detected[:1]:
        series = [
            Cursor(k * row.frequency, format_frequency_name(row.fault, k), "fault")
            for k in range(1, N_FAULT_HARMONICS + 1)
        ]
        cursors[row.fault] = series.pop(0)
        series += [Cursor(frequency, "", "sideband") for frequency in row.sidebands]
        caption += " Dotted red: sidebands." if row.sidebands else ""
    for k in range(1, N_SHAFT_CURSORS + 1) if shaft_frequency else ():
        series.append(Cursor(k * shaft_frequency, "1x" if k == 1 else "", "shaft"))
    if limit := 0 if evidence is None else evidence["trace_depth"].iloc[0]:
        caption += " Green: a healthy race's limit."
    max_order = (N_FAULT_HARMONICS + 0.5) * max(orders.values(), default=np.inf)
    is_shown = spectrum.frequencies <= (max_order * shaft_frequency if orders else np.inf)
    return make_chart(
        spectrum.frequencies[is_shown],
        spectrum.amplitude[is_shown],
        caption=caption,
        xlabel="Frequency (Hz)",
        ylabel="Modulation depth",
        cursors=[*cursors.values(), *series],
        limit=limit or None,
    )
