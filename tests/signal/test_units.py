"""The table of vibration units."""

import pytest

from sdpkit.signal._units import UNITS, Unit, check_unit, get_conversion_factor, parse_unit

SPELLINGS = {
    "g": ["G", "g's", " [g] ", "gn"],
    "mg": ["mG", "milli-g"],
    "m/s2": ["m/s²", "m/s^2", "m/s**2", "m/s/s", "M/Sec^2", "m s-2", "m·s⁻²", "m_s2", "mps2"],
    "cm/s2": ["Gal"],
    "mm/s2": ["mm/s²", "(mm/s^2)"],
    "mm/s": ["mm/sec", "mm s^-1", "millimetres per second"],
    "in/s": ["ips", "inch/s", "in/sec"],
    "um": ["\u00b5m", "\u03bcm", "microns"],
    "mil": ["mils", "thou"],
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings_parse_to_the_canonical_unit(name):
    assert {parse_unit(text) for text in SPELLINGS[name]} == {UNITS[name]}


def test_canonical_names_parse_to_themselves():
    assert {name: parse_unit(name) for name in UNITS} == UNITS


@pytest.mark.parametrize("text", ["V", "rpm", "ms", "min", "Nm", "mV/g", "g²/Hz", "deg/s", "gal"])
def test_other_units_remain_text(text):
    assert parse_unit(text) == Unit(text, None, 1.0)


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [("g", "m/s2", 9.80665), ("mg", "g", 1e-3), ("ips", "mm/s", 25.4), ("mil", "um", 25.4)],
)
def test_conversion_factors(source, target, expected):
    assert get_conversion_factor(parse_unit(source), parse_unit(target)) == pytest.approx(expected)


@pytest.mark.parametrize(("source", "target"), [("g", "mm/s"), ("V", "g"), ("V", "rpm")])
def test_conversion_between_quantities_raises_value_error(source, target):
    with pytest.raises(ValueError, match=f"in {source} to .* in {target}"):
        get_conversion_factor(parse_unit(source), parse_unit(target))


def test_derivative_orders():
    assert [UNITS[name].quantity.derivative_order for name in ("um", "mm/s", "g")] == [0, 1, 2]


@pytest.mark.parametrize("value", ["V", "", None, 9.81])
def test_check_unit_names_the_parameter_and_the_value(value):
    with pytest.raises(ValueError, match=rf"unit must be .* not {value!r}"):
        check_unit("unit", value)
