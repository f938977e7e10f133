"""The HTML reports of a diagnosis and of a route."""

import html
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import sdpkit as sk
from sdpkit.plotting._charts import HEIGHT, WIDTH, Cursor, make_chart
from sdpkit.plotting._diagnosis_report import build_diagnosis_report

MARKUP_NAME = '<b>$\\nonsense$ & "Ü"</b>'
FS = 12_000


def extract_text(page):
    """Assert that a page is self-contained and escaped. Return its text, with single spaces."""
    assert not re.search(r"<(b|script|link)\b", page)
    assert all(url.startswith(("data:", "#")) for url in re.findall(r'(?:src|href)="(.{9})', page))
    assert not plt.get_fignums()
    return " ".join(html.unescape(re.sub(r"(?s)<style>.*?</style>|<.*?>", " ", page)).split())


def diagnose(signals, index, velocity_1x=0, scale=0.1, **options):
    """Diagnose a simulated recording in g, with an added 1x tone of that RMS in mm/s."""
    frequency, t = signals.rpm[index] / 60, np.arange(FS) / FS
    tone = (
        velocity_1x * 2**0.5 * 2 * np.pi * frequency / 9806.65 * np.sin(2 * np.pi * frequency * t)
    )
    recording = {
        "data": scale * signals.data[index] + tone,
        "fs": FS,
        "channel_names": [MARKUP_NAME],
    }
    model = sk.FaultFrequencyClassifier(orders=signals.orders[0], rpm=1800)
    return sk.diagnose(model, recording, **{"unit": "g"} | options)


@pytest.fixture(scope="module")
def trend(signals):
    """Twelve healthy snapshots, and then six with an outer-race fault."""
    X = sk.make_bearing_signals(12, faults=["healthy", "outer"], duration=0.5, random_state=0).data
    return sk.HealthMonitor(FS).fit(X[:12]).track(X[:18], pd.date_range("2025-01-01", periods=18))


def test_report_has_summary_action_charts_and_appendix_in_order(signals, tmp_path):
    diagnosis = diagnose(signals, 0, velocity_1x=51, time="2025-03-01 14:20+00:00")
    diagnosis.to_html(tmp_path / "fan.html", title=MARKUP_NAME)
    page = (tmp_path / "fan.html").read_text("utf-8")
    parts = [
        f"{MARKUP_NAME} danger No bearing defect found; vibration in zone D",
        f"Recommended action: {diagnosis.action} Measured: 2025-03-01 14:20 UTC",
        f"Sensor: {MARKUP_NAME}",
        "the most lenient boundaries",
        "Probable causes: unbalance",
        *("Waveform", "Velocity spectrum", " 1x 2x 3x ", "Envelope spectrum", "Appendix"),
    ]
    text = extract_text(page)
    assert re.search(".*".join(map(re.escape, parts)), text)
    body, appendix = text.split("Appendix")
    assert all(name in body for name in ["BPFO", "BPFI", "BSF", "FTF"])
    assert not re.search(r"(?i)strength|\w_\w|\w=", body)
    assert "false_alarm_rate" in appendix
    assert '<h1 class="sdpkit-danger">' in page
    assert diagnosis._repr_html_() in diagnosis.to_html()


def test_charts_put_the_cursors_on_the_peaks(signals):
    diagnosis = diagnose(signals, 6, velocity_1x=20)
    assert "The outer-race fault (BPFO) shows on" in extract_text(diagnosis.to_html())
    _, spectrum, envelope = build_diagnosis_report(diagnosis).variables["charts"]
    for chart, label in [(spectrum, "1x"), (envelope, "BPFO")]:
        points = np.reshape(re.findall(r"-?\d+", chart.path), (-1, 2)).astype(int).cumsum(axis=0)
        x, y = points[points[:, 1].argmin()]
        assert x == pytest.approx(next(c.x for c in chart.cursors if c.label == label), abs=2)
        if chart is spectrum:
            tick_y, tick = chart.y_ticks[-1]
            velocity = float(tick) * (HEIGHT - y) / (HEIGHT - tick_y)
            assert velocity == pytest.approx(diagnosis.vibration["velocity_1x"][0], rel=0.02)


def test_long_chart_keeps_its_extrema_and_separates_its_labels():
    y = np.zeros(10**6)
    y[[250_000, 750_000]] = 2, -1
    cursors = [Cursor(x, "BPFO", "fault") for x in (100, 101, 102, 9e5, 2e6)]
    chart = make_chart(np.arange(10**6), y, caption="", xlabel="", ylabel="", cursors=cursors)
    points = np.reshape(re.findall(r"-?\d+", chart.path), (-1, 2)).astype(int).cumsum(axis=0)
    assert len(points) < 2 * WIDTH
    extrema = points[[points[:, 1].argmin(), points[:, 1].argmax()], 0]
    assert extrema == pytest.approx([WIDTH / 4, 3 * WIDTH / 4], abs=1)
    assert [(c.label, c.row) for c in chart.cursors] == [
        ("BPFO", 0),
        ("BPFO", 1),
        ("", 0),
        ("BPFO", 0),
    ]


def test_envelope_spectrum_of_a_long_recording_is_that_of_its_impacts(signals, monkeypatch):
    monkeypatch.setattr("sdpkit.plotting._envelope_spectrum.MAX_REVOLUTIONS", 30)
    model = sk.FaultFrequencyClassifier(FS, signals.orders[0], rpm=1800)
    display = sk.diagnose(model, np.r_[signals.data[0], signals.data[6]]).envelope()
    expected = sk.diagnose(model, signals.data[6]).envelope()
    assert len(display.spectrum.amplitude) == pytest.approx(
        len(expected.spectrum.amplitude), rel=0.05
    )
    peak = display.spectrum.frequencies[display.spectrum.amplitude.argmax()]
    assert peak == pytest.approx(expected.evidence["frequency"][0], rel=0.01)


def test_style_is_scoped(signals):
    style = re.search(r"(?s)<style>(.*)</style>", diagnose(signals, 0)._repr_html_())[1]
    selectors = ",".join(re.findall(r"^\s*([^@\s][^{\n]*)\{", style, re.MULTILINE)).split(",")
    assert all(selector.strip().startswith(".sdpkit") for selector in selectors)


def test_unknown_diagnosis_names_the_sensor(signals):
    model = sk.FaultFrequencyClassifier(FS, signals.orders[0], rpm=1800, channel_names=["DE", "FE"])
    page = sk.diagnose(model, [0.1 * signals.data[0], np.zeros(FS)], unit="g").to_html()
    assert "The bearing cannot be diagnosed: on FE, the sensor is dead" in extract_text(page)
    assert '<h1 class="sdpkit-unknown">' in page


@pytest.mark.parametrize("index", [0, 6])
def test_report_without_a_geometry_gives_the_observed_order(signals, index):
    model = sk.FaultFrequencyClassifier(FS, None, rpm=1800)
    body = extract_text(sk.diagnose(model, signals.data[index]).to_html()).split("Appendix")[0]
    assert ("3.58 times the shaft frequency. The geometry is not known" in body) == (index == 6)
    assert ("BPFO" in body, "BPFI" in body, "nan" in body.split()) == (index == 6, False, False)
    display = sk.EnvelopeSpectrumDisplay.from_estimator(model, signals.data[index], unit="order")
    assert display.orders == (pytest.approx({"outer": 3.58}, abs=0.03) if index == 6 else None)
    plt.close("all")


def test_custom_fault_name_is_escaped(signals):
    model = sk.FaultFrequencyClassifier(FS, {MARKUP_NAME: signals.orders[0]["outer"]}, rpm=1800)
    assert f"alarm {MARKUP_NAME} fault;" in extract_text(
        sk.diagnose(model, signals.data[6]).to_html()
    )


def test_trained_model_report(signals):
    y = np.where(signals.target == "outer", MARKUP_NAME, signals.target)
    model = sk.make_spectrum_pipeline(fs=FS, random_state=0)
    model.set_params(segmenter__max_windows=4, augmenter__min_windows=0).fit(signals.data, y)
    diagnosis = sk.diagnose(model, signals.data[6], FS)
    text = extract_text(page := diagnosis.to_html())
    assert f"alarm Classified as {MARKUP_NAME}; vibration level unknown" in text
    assert f"Probability {MARKUP_NAME} {diagnosis.proba.max():.2f}" in text
    assert (page.count("<svg"), page.count("<img")) == (3, 1)
    assert "is not reliable" in sk.diagnose(model, np.sin(np.arange(9000)), FS).to_html()


def test_route_ranks_and_links_all_machines(signals, trend):
    results = {  # in order of urgency
        MARKUP_NAME: diagnose(signals, 0, velocity_1x=51),
        "fault in zone C": diagnose(signals, 6, velocity_1x=9),
        "large fault": diagnose(signals, 6),
        "small fault": diagnose(signals, 6, scale=0.02),
        "trend in alarm": trend,
        "zone C": diagnose(signals, 0, velocity_1x=9),
        "unreadable": ValueError(MARKUP_NAME),
        "no unit": diagnose(signals, 0, unit=None),
        ("pump", 7): diagnose(signals, 0, velocity_1x=5),
    }
    report = sk.RouteReport(dict(reversed(results.items())))
    assert report.table.index.tolist() == list(results)
    assert report.table["severity"].value_counts().to_dict() == {
        "danger": 2,
        "alarm": 4,
        "unknown": 2,
        "normal": 1,
    }
    assert report.table.loc["trend in alarm", "health_index"] == trend["health_index"].iloc[-1]
    assert report.table.loc["unreadable", "reason"] == MARKUP_NAME
    assert "<b>" not in report._repr_html_()

    page = report.to_html(title=MARKUP_NAME, max_figures=0)
    assert "9 machines: 2 danger, 4 alarm, 2 unknown, 1 normal" in extract_text(page)
    assert page.count("<style>") == 1
    links = re.findall(r'<a href="#(machine-\d+)">(.*?)</a>', page)
    assert len(links) == len(results) - 1
    for anchor, name in links:
        section = re.search(rf'(?s)id="{anchor}">.*?</section>', page)[0]
        assert f'sdpkit-title">{name}\n' in section
        assert "<svg" in section


def test_route_draws_only_the_most_urgent_trends(trend):
    report = sk.RouteReport({"normal": sk.TrendDisplay(trend[:12]), "faulty": trend})
    _, first, second = report.to_html(max_figures=1).split("<section")
    assert ("faulty" in first, "<img" in first, "<img" in second) == (True, True, False)
    assert "<svg" in second


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ({}, "results must map"),
        ([1], "results must map"),
        ({"pump": "alarm"}, r"results\['pump'\] must be a Diagnosis"),
        ({"pump": pd.DataFrame()}, r"results\['pump'\]: trend must be a table"),
    ],
)
def test_invalid_route_raises_value_error(results, message):
    with pytest.raises(ValueError, match=message):
        sk.RouteReport(results)
