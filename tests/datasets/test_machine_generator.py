import numpy as np
import pytest

import sdpkit as sk
from sdpkit.datasets._disturbances import DISTURBANCES


@pytest.mark.parametrize("name", DISTURBANCES)
@pytest.mark.parametrize(("fs", "rpm", "duration"), [(2000, 3000, 0.1), (50_000, 60, 1)])
def test_disturbance_changes_the_signal_at_extreme_fs_and_rpm(name, fs, rpm, duration):
    options = {"fs": fs, "rpm": rpm, "duration": duration, "random_state": 0}
    first, repeated, undisturbed = (
        np.array(sk.make_machine_signals(2, disturbances=names, **options).data)
        for names in ([name], [name], [])
    )
    np.testing.assert_allclose(first.std(axis=1), 1)
    np.testing.assert_array_equal(first, repeated)
    assert not np.allclose(first, undisturbed)


def test_modulation_depth_at_the_slipped_order_correlates_with_strength():
    machines = sk.make_machine_signals(
        20, faults=["outer"], duration=3, disturbances=[], rpm_channel=True, random_state=0
    )
    depths = []
    for (x, rpm), orders in zip(machines.data, machines.slipped_orders, strict=True):
        orders_axis, amplitude, *_ = sk.envelope_spectrum(x, machines.fs, rpm=rpm, unit="order")
        depths.append(amplitude[np.abs(orders_axis / orders["outer"] - 1) < 0.004].max())
    strengths = [by_fault["outer"] for by_fault in machines.strengths]
    assert np.corrcoef(np.log(depths), np.log(strengths))[0, 1] > 0.7


def test_healthy_bearings_have_weak_residual_modulation():
    machines = sk.make_machine_signals(30, faults=["healthy"], duration=0.1, random_state=0)
    strengths = [strength for by_fault in machines.strengths for strength in by_fault.values()]
    assert len(strengths) > 20
    assert max(strengths) < 0.2


def test_unknown_disturbance_raises_value_error():
    with pytest.raises(ValueError, match=r"disturbances must be one of .*gears"):
        sk.make_machine_signals(disturbances=["gear"])
