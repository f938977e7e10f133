"""The units, quantities and scaling that files state, and their conversion."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import sdpkit as sk

N, G = 200, 9.80665
X, Y = np.random.default_rng(0).normal(size=(2, N)).round(4)
T = np.arange(N) / 1000
ROWS = pd.DataFrame({"t": T, "x": X, "y": Y}).to_csv(index=False, header=False)


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, name="a.csv", **options):
        (tmp_path / name).write_text(text, "utf-8")
        return sk.read_recording(tmp_path / name, **options)

    return write_and_read


HEADERS = {
    "brackets": ("Time (s),A (g),B [m/s²]", ["g", "m/s2"]),
    "suffixes": ("time_s,acc_x_mg,velocity_mm_s", ["mg", "mm/s"]),
    "words": ("Time in s,Gap in µm,Acc / g", ["um", "g"]),
    "other units": ("Time (s),A (V),B (DE)", ["V", None]),
    "no units": ("Time (s),bearing_in,sensor G", [None, None]),
    "row of units": ("Time,A,B\ns,(in/s),-", ["in/s", None]),
    "placeholders below units": ("Time (s),A (g),B\n-,-,V", ["g", "V"]),
    "names, units, settings": ("Time,A,B\ns,g,mm/s\nCoupling,AC,AC", ["g", "mm/s"]),
    "numeric settings": ("Time,A,B\ns,g,g\nSensitivity,100.5,98.2", ["g", "g"]),
    "names, sensors, units": ("Time,A,B\nSensor,PCB,PCB\ns,g,g", ["g", "g"]),
    "names, settings": ("Time (s),A (g),B (g)\nCoupling,AC,DC", ["g", "g"]),
    "one unit for all": ("Unit: m/s^2\nTime (s),A,B", ["m/s2", "m/s2"]),
    "labelled rows": ("fs: 1000\nChannel:,A,B\nUnit:,g,mm/s", ["g", "mm/s"]),
    "a unit for each": ("# Units: g, mm/s\nTime (s),A,B", ["g", "mm/s"]),
    "a unit by name": ("B unit,mil\nTime (s),A,B", [None, "mil"]),
    "the name's unit first": ("Y Axis Unit:,Acceleration (g)\nTime (s),A,B (V)", ["g", "V"]),
    "units of other things": ("Unit,Pump 7\nRange unit,g\nTime (s),A,B", [None, None]),
    "LabVIEW": (
        "Y_Unit_Label,,g,\nX_Dimension,Time,Time,\n***End_of_Header***,,,\nX_Value,A,B,Comment",
        [None, "g"],
    ),
    "suffixes as words": ("Time S,Acc G,Vel Mm S", ["g", "mm/s"]),
    "other spellings": ("time_s,acc_ms2,B\uff08m/sÂ²\uff09", ["m/s2", "m/s2"]),
    "sensitivities": ("time_s,acc_mV_g,acc_V_per_g", [None, None]),
    "range and multiple": ("time_s,Acc ±2 g,Acc (0.001 g)", [None, None]),
    "part of the suffix below it": ("time_s,acc_mg,vel_mm_s\n,mg,s", ["mg", "mm/s"]),
    "contradiction": ("Time,A (g),B (g)\ns,m/s2,g", [None, "g"]),
    "a rare unit in the row": ("Time (s),A,B\n-,g,dps", ["g", "dps"]),
    "by quantity": ("Acceleration unit: g\nVelocity unit: mm/s\nt (s),Vel X,Acc X", ["mm/s", "g"]),
    "of one sensor type": ("Accelerometer unit: g\nt (s),Acc X,Gyro X", ["g", None]),
    "of one channel": ("Channel 2 unit: g\nt (s),Channel 1,Channel 2", [None, "g"]),
    "of unknown channels": ("Channel 2 unit: mm/s\nChannel 1 unit: g\nt (s),A,B", [None, None]),
    "not for another quantity": ("Unit: g\nt (s),A,Velocity", ["g", None]),
    "of the axes": ("X unit: s\nY unit: g\nTime,Acc X,Acc Y", ["g", "g"]),
    "tagged names": (";Title, logger\n;Headers, time (s),A (g),B (g)", ["g", "g"]),
}


@pytest.mark.parametrize(("header", "units"), HEADERS.values(), ids=HEADERS)
def test_units_of_text_files(read_text, header, units):
    recording = read_text(f"{header}\n{ROWS}")
    np.testing.assert_allclose(recording.data, [X, Y])
    assert (recording.units, recording.fs) == (units, 1000)
    assert not {"AC", "PCB", "g"} & set(recording.channel_names)


@pytest.mark.parametrize(
    "header", ["Operator,A\nUnit,g\nn,x", "Time,morning\nn,x", "Offset (s),x", "Pump,7\nTime,N"]
)
def test_metadata_is_not_mistaken_for_names_or_units(read_text, header):
    recording = read_text(header + "\n" + pd.Series(X).to_csv(header=False))
    assert recording.channel_names == [header[-1]]


def test_unit_in_a_constant_column(read_text):
    assert read_text(pd.DataFrame({"value": X, "unit": "g"}).to_csv(index=False)).units == ["g"]


def test_column_with_several_units_raises_value_error(read_text):
    frame = pd.DataFrame({"value": X, "unit": np.repeat(["g", "m/s2"], N // 2)})
    with pytest.raises(ValueError, match="column 'unit'"):
        read_text(frame.to_csv(index=False))


@pytest.mark.parametrize("header", ["s,g,mm/s", "s,g,mm/s\nTime,A,B"])
def test_row_of_units_needs_no_names_above_it(read_text, header):
    recording = read_text(f"{header}\n{ROWS}")
    assert (recording.units, recording.fs) == (["g", "mm/s"], 1000)


def test_quantity_comes_from_the_unit_and_then_from_the_name(read_text):
    recording = read_text(f"t,Acceleration (mm/s),Displacement\n{ROWS}")
    assert recording.quantities == ["velocity", "displacement"]


@pytest.mark.parametrize("unit", ["rpm", "°C"])
def test_column_in_a_unit_of_an_operating_condition_is_left_out(read_text, unit):
    assert read_text(f"t,A,B\ns,g,{unit}\n{ROWS}").channel_names == ["A"]


def test_unit_that_changes_in_a_repeated_header_raises_value_error(read_text):
    with pytest.raises(ValueError, match=f"line {N + 3} contains"):
        read_text(f"t,A,B\ns,g,g\n{ROWS}s,g,m/s2\n{ROWS}", gaps="join")
    with pytest.raises(ValueError, match=f"line {N + 3} contains"):
        read_text(f"Unit,g\nt,A,B\n{ROWS}Unit,m/s2\nt,A,B\n{ROWS}", gaps="join")


def test_unit_parameter_converts_signals_but_not_conditions(read_text):
    recording = read_text(f"t,A (g),RPM\n{ROWS}", unit="m/s²", channels=["A", "RPM"])
    np.testing.assert_allclose(recording.data, [G * X, Y])
    assert recording.units == ["m/s2", None]


def test_default_unit_applies_only_where_none_is_stated(read_text):
    recording = read_text(f"t,A (mg),B\n{ROWS}", unit="g", default_unit="m/s2")
    np.testing.assert_allclose(recording.data, [X / 1000, Y / G])


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        ("t,A (g),B (mm/s)", {"unit": "g"}, "'B .*velocity in mm/s to acceleration in g"),
        ("t,A (g),B (V)", {"unit": "g"}, "values in V"),
        ("t,A (g),B", {"unit": "g"}, "'B'.* unknown unit.*default_unit="),
        ("t,A,Velocity", {"unit": "g", "default_unit": "g"}, "'Velocity'.* unknown unit"),
        ("t,A,B", {"unit": "furlong"}, "unit must be .* not 'furlong'"),
    ],
)
def test_impossible_conversion_raises_value_error(read_text, header, options, message):
    with pytest.raises(ValueError, match=message):
        read_text(f"{header}\n{ROWS}", **options)


MATRIX, X_LIST = np.c_[X, Y].tolist(), X.tolist()
COUNTS = (100 * X).round().tolist()
SENSORS = [{"name": "a", "units": "m/s2"}, {"name": "b", "units": "g"}]
DOCUMENTS = {
    "interval_ms": ({"p": {"interval_ms": 1, "sensors": SENSORS, "v": MATRIX}}, ["m/s2", "g"]),
    "adjacent unit": ({"dt": 1, "dt_unit": "ms", "unit": "g", "v": MATRIX}, ["g", "g"]),
    "unit of time": ({"sample_interval": 1, "time_unit": "ms", "v": X_LIST}, [None]),
    "unit of the struct": ({"sampling": {"interval": 1, "unit": "ms"}, "v": X_LIST}, [None]),
    "value and unit": ({"sampleInterval": {"value": 1000, "unit": "us"}, "v": X_LIST}, [None]),
    "settings": ({"info": {"fs": 1000, "units": ["g", "V"]}, "v": MATRIX}, ["g", "V"]),
    "by name": ({"units": {"v": "ips", "t": "s"}, "t": T.tolist(), "v": X_LIST}, ["in/s"]),
    "unit of a setting": ({"fs": 1000, "range": {"value": 16, "unit": "g"}, "v": X_LIST}, [None]),
    "snapshot schedule": ({"fs": 1000, "interval_s": 600, "v": X_LIST}, [None]),
    "rate and unit": ({"sampling": {"rate": 1, "unit": "kHz"}, "v": X_LIST}, [None]),
    "rate as text": ({"sample_rate": "1", "sample_rate_unit": "kHz", "v": X_LIST}, [None]),
    "of one variable": ({"fs": 1000, "acc_unit": "g", "acc": X_LIST, "i": X_LIST}, ["g", None]),
    "scaled values": ({"fs": 1000, "unit": "g", "scale": 0.01, "v": X_LIST}, ["g"]),
    "raw counts": ({"fs": 1000, "unit": "g", "scale": 0.01, "v": COUNTS}, [None]),
    "channel struct": ({"c": [{"name": "a", "unit": "g", "fs": 1000, "data": X_LIST}]}, ["g"]),
}


@pytest.mark.parametrize(("document", "units"), DOCUMENTS.values(), ids=DOCUMENTS)
def test_units_and_sample_rates_in_json(read_text, document, units):
    recording = read_text(json.dumps(document), "a.json")
    assert (recording.units, recording.fs) == (units, 1000)


def test_metadata_of_a_struct_describes_only_that_struct(tmp_path):
    structs = {"a": {"x": X, "fs": 1000, "unit": "g"}, "b": {"x": Y, "fs": 50}, "c": {"x": Y}}
    savemat(tmp_path / "a.mat", structs)
    recordings = [sk.read_recording(tmp_path / "a.mat", channels=name) for name in structs]
    assert [(x.fs, *x.units) for x in recordings] == [(1000, "g"), (50, None), (None, None)]


def test_sample_rate_named_after_a_variable_describes_only_that_variable(tmp_path):
    savemat(tmp_path / "a.mat", {"acc": X, "current": Y[:50], "current_fs": 250})
    rates = [sk.read_recording(tmp_path / "a.mat", channels=name).fs for name in ("acc", "current")]
    assert rates == [None, 250]


def test_parquet_schema_states_units_and_sample_rate(tmp_path):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    fields = [pyarrow.field("a", "float64", metadata={"unit": "g"}), pyarrow.field("b", "float64")]
    schema = pyarrow.schema(fields, metadata={"sample_rate": "1000"})
    parquet.write_table(pyarrow.table([X, Y], schema=schema), tmp_path / "a.parquet")
    recording = sk.read_recording(tmp_path / "a.parquet")
    assert (recording.units, recording.fs) == (["g", None], 1000)


def test_hdf5_scale_per_channel_and_missing_value(tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "a.h5", "w") as file:
        file["acc"] = np.r_[np.c_[X, Y], [[-999, 0]]]
        file["acc"].attrs.update(scale_factor=[0.5, 2], missing_value=-999)
    recording = sk.read_recording(tmp_path / "a.h5", gaps="longest")
    np.testing.assert_allclose(recording.data, [X / 2, 2 * Y])


def test_hdf5_attributes_follow_the_cf_conventions(tmp_path):
    counts = np.r_[(X * 1000).round(), -9999].astype("i2")
    with pytest.importorskip("h5py").File(tmp_path / "a.h5", "w") as file:
        file["acc"], file["time"] = counts, np.arange(N + 1)
        packing = {"scale_factor": [1e-3], "add_offset": 2, "_FillValue": -9999}
        file["acc"].attrs.update(packing, units=np.bytes_("m s-2"))
        file["time"].attrs["units"] = "milliseconds since 2025-03-01"
    recording = sk.read_recording(tmp_path / "a.h5", gaps="longest")
    np.testing.assert_allclose(recording.data, [X + 2], atol=1e-3)
    assert (recording.units, recording.fs) == (["m/s2"], 1000)


@pytest.fixture
def read_tdms(tmp_path):
    nptdms = pytest.importorskip("nptdms")

    def write_and_read(*segment_properties, **options):
        with nptdms.TdmsWriter(tmp_path / "a.tdms") as writer:
            for properties in segment_properties:
                writer.write_segment([nptdms.ChannelObject("rig", "a", X, properties)])
        return sk.read_recording(tmp_path / "a.tdms", **options)

    return write_and_read


LINEAR_SCALE = {
    "NI_Scale[0]_Scale_Type": "Linear",
    "NI_Scale[0]_Linear_Slope": 10.0,
    "NI_Scale[0]_Linear_Y_Intercept": 0.0,
}


def test_tdms_marked_unscaled_without_a_scale_has_no_unit(read_tdms):
    properties = {"NI_Scaling_Status": "unscaled", "unit_string": "g"}
    assert read_tdms(properties).units == [None]
    assert read_tdms(properties | LINEAR_SCALE).units == ["g"]


@pytest.mark.parametrize(("row", "expected"), [("Unit:,,g", [None, "g"]), ("Unit:,g,", ["g", "g"])])
def test_blank_cell_before_a_unit_keeps_its_column(read_text, row, expected):
    assert read_text(f"{row}\nTime (s),A,B\n{ROWS}").units == expected


def test_rate_of_a_tachometer_does_not_describe_the_signal(tmp_path):
    savemat(tmp_path / "a.mat", {"acc": X, "tacho": {"fs": 50}})
    assert sk.read_recording(tmp_path / "a.mat").fs is None
    savemat(tmp_path / "a.mat", {"acc": X, "tacho": {"fs": 50}, "setup": {"fs": 1000}})
    assert sk.read_recording(tmp_path / "a.mat").fs == 1000


@pytest.mark.parametrize(("offset", "expected"), [(3600.0, "05:20:36"), (-0.5, "04:20:35.5")])
def test_tdms_start_time_includes_the_start_offset(read_tdms, offset, expected):
    properties = {"wf_start_time": np.datetime64("2025-07-05T04:20:36"), "wf_start_offset": offset}
    assert read_tdms(properties).start_time == pd.Timestamp(f"2025-07-05 {expected}Z")


def test_tdms_unit_scale_and_first_start_time(read_tdms):
    first = {"wf_increment": 1.0, "wf_start_time": np.datetime64("2025-07-05T04:20:36")}
    second = {"wf_increment": 1e-3, "wf_start_time": np.datetime64("2025-07-05T04:20:36.2")}
    recording = read_tdms(first | LINEAR_SCALE, second | {"unit_string": "m/s^2"})
    np.testing.assert_allclose(recording.data, [10 * np.r_[X, X]])
    assert (recording.units, recording.fs) == (["m/s2"], 1000)
    assert recording.start_time == pd.Timestamp("2025-07-05 04:20:36Z")


@pytest.mark.parametrize(
    ("segments", "message"),
    [
        ([{"wf_increment": 1e-3}, {"wf_increment": 1e-4}], "wf_increment changes"),
        ([{"wf_increment": step} for step in (1e-3, 1e-4, 1e-3)], "wf_increment changes"),
        ([{"unit_string": "g"}, {"unit_string": "V"}], "unit_string changes"),
        ([LINEAR_SCALE, {"NI_Scale[0]_Linear_Slope": 5.0}], "Slope changes"),
        ([{"NI_Scale[0]_Scale_Type": "MapRanges"}], "does not support the scaling"),
    ],
)
def test_tdms_that_nptdms_would_misread_raises_value_error(read_tdms, segments, message):
    with pytest.raises(ValueError, match=message):
        read_tdms(*segments)


def test_tdms_start_time_of_another_type_is_ignored(read_tdms):
    assert read_tdms({"wf_start_time": "unknown"}).start_time is None


def test_tdms_with_appended_acquisitions_requires_gaps_join(read_tdms):
    starts = np.array(["2025-07-05T04:20", "2025-07-05T04:30"], "M8[s]")
    segments = [{"wf_increment": 1e-3, "wf_start_time": start} for start in starts]
    with pytest.raises(ValueError, match=r'over 600 s.*gaps="join"'):
        read_tdms(*segments)
    assert read_tdms(*segments, gaps="join").data.shape == (1, 2 * N)


def test_uff_start_time_is_per_record(tmp_path):
    pyuff = pytest.importorskip("pyuff")
    record = {"type": 58, "func_type": 1, "rsp_dir": 1, "ref_node": 1, "ref_dir": 1, "binary": 0}
    record |= {"abscissa_spacing": 1, "abscissa_spec_data_type": 17, "orddenom_spec_data_type": 0}
    record |= {"data": X, "x": T, "ordinate_axis_lab": "Acceleration (g)"}
    records = [record | {"rsp_node": day, "id3": f"{day}-Apr-16 13:49:58"} for day in (18, 19)]
    pyuff.UFF(str(tmp_path / "a.uff")).write_datasets(records, mode="add")
    with pytest.raises(ValueError, match="86400 s apart"):
        sk.read_recording(tmp_path / "a.uff")
    recording = sk.read_recording(tmp_path / "a.uff", channels=1)
    assert (recording.start_time.day, recording.units) == (19, ["g"])


def test_uff_units_come_from_the_label_or_from_the_system_of_units(tmp_path):
    pyuff = pytest.importorskip("pyuff")
    common = {"type": 58, "func_type": 1, "rsp_dir": 1, "ref_node": 1, "ref_dir": 1, "binary": 0}
    common |= {"abscissa_spacing": 1, "abscissa_spec_data_type": 17, "orddenom_spec_data_type": 0}
    common |= {"data": X, "x": T, "id3": "18-Apr-16 13:49:58"}
    records = [
        common
        | {"rsp_node": node, "ordinate_spec_data_type": code, "ordinate_axis_units_lab": unit}
        for node, (code, unit) in enumerate(
            [(12, "NONE"), (12, "g"), (11, "NONE"), (19, "NONE")], 1
        )
    ]
    millimeters = {"type": 164, "units_code": 5, "length": 1000.0, "force": 1000.0}
    datasets = [records[0], millimeters | {"temp": 1.0, "temp_offset": 0.0}, *records[1:]]
    pyuff.UFF(str(tmp_path / "a.uff")).write_datasets(datasets, mode="add")
    recording = sk.read_recording(tmp_path / "a.uff")
    assert recording.units == [None, "g", "mm/s"]
    assert recording.quantities == ["acceleration", "acceleration", "velocity"]
    assert recording.start_time == pd.Timestamp("2016-04-18 13:49:58")


def write_days(directory, *tables):
    (directory / "pump").mkdir()
    for day, table in enumerate(tables, 1):
        pd.DataFrame(table).to_csv(directory / "pump" / f"2025-03-0{day}.csv", index=False)
    return directory


@pytest.mark.parametrize("load", [sk.load_folder, sk.load_history])
@pytest.mark.parametrize(("unit", "factor"), [(None, 1), ("mg", 1000)])
def test_directory_has_one_unit_per_channel(tmp_path, load, unit, factor):
    tables = {"left (g)": X, "right (g)": Y}, {"right (m/s2)": G * X, "left (m/s2)": G * Y}
    recordings = load(write_days(tmp_path, *tables), unit=unit)
    np.testing.assert_allclose(list(recordings.data), factor * np.array([[X, Y], [Y, X]]))
    assert recordings.units == [unit or "g"] * 2
    assert recordings.quantities == ["acceleration"] * 2


@pytest.mark.parametrize("load", [sk.load_folder, sk.load_history])
@pytest.mark.parametrize(
    ("names", "message"),
    [
        (("a (g)", "a (mm/s)"), "has velocity, and not acceleration"),
        (("acceleration", "velocity"), "has velocity, and not acceleration"),
        (("a (g)", "a (V)"), "values in V"),
        (("a (g)", "a"), "default_unit="),
    ],
)
def test_incompatible_units_in_a_directory_raise_value_error(tmp_path, load, names, message):
    with pytest.raises(ValueError, match=f"03-02.csv differs from .*{message}"):
        load(write_days(tmp_path, {names[0]: X}, {names[1]: Y}))


@pytest.mark.parametrize(
    ("name", "options", "shape", "fs", "units"),
    [
        ("units.tdms", {}, (2, 2000), 25_600, ["g", "m/s2"]),
        ("mixed_quantities.uff", {}, (2, 2000), 25_600, ["mm/s2", "mm/s"]),
        ("scale_factor.h5", {}, (1, 2000), 25_600, ["g"]),
        ("other_rate.h5", {"channels": "acc"}, (1, 2000), None, [None]),
        ("tagged_header.csv", {}, (3, 300), 128, [None] * 3),
        ("update_rate.txt", {}, (3, 300), 120, [None] * 3),
        ("trailing_nan.mat", {"gaps": "longest"}, (1, 2000), 40_000, [None]),
    ],
)
def test_sample_files(real_data, name, options, shape, fs, units):
    if name.endswith(".h5"):
        pytest.importorskip("h5py")
    recording = sk.read_recording(real_data(f"metadata/{name}"), **options)
    assert (recording.data.shape, recording.fs, recording.units) == (shape, fs, units)


@pytest.mark.parametrize(
    "header",
    [
        '"Time\n(s)","Acc\n(g)","Vel\n(mm/s)"',
        'Pump 7\n"Time\n(s)","Acc\nDE\n(g)",Vel (mm/s)',
        '"Pump 7\n"Time (s)","Acc (g)","Vel (mm/s)"',
        "Time {s},Acc {g},Vel <mm/s>",
        "Time:s,Acc:g,Vel:mm/s",
    ],
)
def test_units_in_wrapped_names_and_other_delimiters(read_text, header):
    recording = read_text(f"{header}\n{ROWS}")
    assert (recording.units, recording.fs) == (["g", "mm/s"], 1000)
    np.testing.assert_allclose(recording.data, [X, Y])


def test_line_numbers_count_the_lines_of_wrapped_names(read_text):
    with pytest.raises(ValueError, match="line 4 contains 'error'"):
        read_text(f'"Time\n(s)",A,B\n-0.002,0.5,0.5\n-0.001,error,0.5\n{ROWS}')


@pytest.mark.parametrize("key", ["gain", "scaling", "conversion", "multiplier", "cal_factor"])
def test_integers_with_a_fractional_factor_have_no_unit(read_text, key):
    document = {"unit": "g", key: 0.001, "v": COUNTS}
    assert read_text(json.dumps(document), "a.json").units == [None]
