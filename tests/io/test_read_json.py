"""Reading JSON Lines in blocks, and JSON values of mixed types."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import sdpkit as sk
from sdpkit.io import _json, _time_axis

N = 200
X, Y = np.random.default_rng(0).normal(size=(2, N)).round(4)
TIMES = pd.date_range("2025-03-21 14:20+02:00", periods=N, freq="10ms")


def make_records(**columns):
    return pd.DataFrame(columns).to_dict("records")


@pytest.fixture(params=[40, 4096], ids=["several blocks", "one block"])
def read_lines(request, tmp_path, monkeypatch):
    monkeypatch.setattr(_json, "BLOCK_LINES", request.param)

    def write_and_read(values, suffix="", name="a.jsonl", **options):
        (tmp_path / name).write_text("\n\n".join(map(json.dumps, values)) + suffix)
        return sk.read_recording(tmp_path / name, **options)

    return write_and_read


def test_records_give_signals_times_and_units(read_lines):
    samples = [{"x": x, "y": y} for x, y in zip(X, Y, strict=True)]
    times = TIMES.strftime("%Y-%m-%dT%H:%M:%S.%f%z")
    recording = read_lines(make_records(time=times, acc=samples, unit="g", sensor="7"))
    np.testing.assert_array_equal(recording.data, [X, Y])
    assert (recording.fs, recording.start_time, recording.units) == (100, TIMES[0], ["g", "g"])
    assert recording.channel_names == ["acc x", "acc y"]


@pytest.mark.parametrize("values", [X, np.c_[X, Y]])
def test_lines_of_numbers_or_arrays(read_lines, values):
    recording = read_lines(values.tolist(), name="a.log", format="jsonl")
    np.testing.assert_array_equal(recording.data, np.atleast_2d(values.T))


@pytest.mark.parametrize("invalid", [slice(0, 1), slice(0, 90), slice(80, 120), slice(120, N)])
@pytest.mark.parametrize("replacement", [{}, {"y": None}, {"y": "n/a"}])
def test_missing_or_invalid_value_raises_value_error(read_lines, invalid, replacement):
    records = make_records(x=X, y=Y)
    records[invalid] = [{"x": x} | replacement for x in X[invalid]]
    with pytest.raises(ValueError, match=f"In 'y', sample {invalid.start} is nan"):
        read_lines(records)


def test_numbers_stored_as_text_are_read(read_lines, tmp_path):
    np.testing.assert_allclose(read_lines(make_records(x=X.astype(str))).data, [X])
    (tmp_path / "a.json").write_text(json.dumps({"x": X.astype(str).tolist()}))
    np.testing.assert_allclose(sk.read_recording(tmp_path / "a.json").data, [X])


@pytest.mark.parametrize(
    ("name", "texts", "message"),
    [("sensor", "abcd", "belong to 4 sensors"), ("in", ["g", "mg"], "mixes the units g, mg")],
)
def test_text_that_changes_between_blocks_raises_value_error(read_lines, name, texts, message):
    with pytest.raises(ValueError, match=message):
        read_lines(make_records(x=X, **{name: np.repeat(list(texts), N // len(texts))}))


@pytest.mark.parametrize(
    ("suffix", "message"),
    [('\n{"x": 0.', f"Record {N + 1} is not valid JSON"), (', {"x": 1}', "one JSON value each")],
)
def test_corrupt_line_raises_value_error(read_lines, suffix, message):
    with pytest.raises(ValueError, match=message):
        read_lines(make_records(x=X), suffix)


@pytest.mark.parametrize("jitter", [0, 0.2])
def test_peak_memory_is_at_most_four_times_the_result(tmp_path, monkeypatch, jitter):
    monkeypatch.setattr(_json, "BLOCK_LINES", 256)  # as small a fraction as in a long recording
    monkeypatch.setattr(_time_axis, "MIN_FIT_SAMPLES", 256)
    rng, n_samples = np.random.default_rng(0), 40_000
    times = np.arange(n_samples) + rng.uniform(0, jitter, n_samples).cumsum()
    frame = pd.DataFrame({"time_ms": times, "x": rng.normal(size=n_samples)})
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    sk.read_recording(tmp_path / "a.jsonl")  # imports and caches
    tracemalloc.start()
    try:
        recording = sk.read_recording(tmp_path / "a.jsonl")
        assert tracemalloc.get_traced_memory()[1] < 4 * recording.data.nbytes
    finally:
        tracemalloc.stop()
