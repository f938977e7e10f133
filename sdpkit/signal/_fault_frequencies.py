"""The characteristic fault frequencies of a rolling bearing, as orders of the shaft frequency."""

import math
from collections.abc import Mapping
from typing import Any

from sdpkit._utils.labels import HEALTHY
from sdpkit._validation.parameters import check_count, check_positive


def check_orders(orders: Any) -> dict[str, float]:
    """Validate a mapping from fault names to positive orders, and return it sorted by name."""
    if not (isinstance(orders, Mapping) and orders and all(isinstance(k, str) for k in orders)):
        raise ValueError(
            "orders must map each fault to its multiple of the shaft speed, such as "
            f"{{'inner': 5.42, 'outer': 3.58}}, not {orders!r}. Compute it with fault_orders."
        )
    if HEALTHY in orders:
        raise ValueError(f"orders must contain faults only. Remove the key {HEALTHY!r}.")
    return {name: check_positive(f"orders[{name!r}]", orders[name]) for name in sorted(orders)}


def fault_orders(
    n_balls: int, ball_diameter: float, pitch_diameter: float, contact_angle: float = 0.0
) -> dict[str, float]:
    """Compute a bearing's fault frequencies (BPFI, BPFO, BSF, FTF) per shaft revolution.

    The inner race rotates with the shaft, and the outer race is stationary.

    Parameters
    ----------
    n_balls : int
        Number of balls or rollers in one row.
    ball_diameter, pitch_diameter : float
        Diameter of a ball, and of the circle through the balls' centres, in the same unit.
    contact_angle : float, default=0
        The contact angle in degrees.

    Returns
    -------
    orders : dict
        Multiples of the shaft frequency. ``"inner"`` and ``"outer"`` are the ball pass frequencies
        of the inner race (BPFI) and the outer race (BPFO). ``"ball"`` is twice the ball spin
        frequency (2 x BSF), as a ball's defect contacts both races. ``"cage"`` is the fundamental
        train frequency (FTF).

    Examples
    --------
    >>> {name: round(order, 3) for name, order in fault_orders(9, 0.3126, 1.537).items()}
    {'inner': 5.415, 'outer': 3.585, 'ball': 4.713, 'cage': 0.398}
    """
    check_count("n_balls", n_balls, minimum=3)
    diameter_ratio = check_positive("ball_diameter", ball_diameter)
    diameter_ratio /= check_positive("pitch_diameter", pitch_diameter)
    if diameter_ratio >= 1:
        raise ValueError(
            f"ball_diameter ({ball_diameter}) must be less than pitch_diameter "
            f"({pitch_diameter}). Check their order and their units."
        )
    if not 0 <= contact_angle <= 90:
        raise ValueError(f"contact_angle must be 0 to 90 degrees, not {contact_angle!r}.")
    projected_ratio = diameter_ratio * math.cos(math.radians(contact_angle))
    return {
        "inner": n_balls * (1 + projected_ratio) / 2,
        "outer": n_balls * (1 - projected_ratio) / 2,
        "ball": (1 - projected_ratio**2) / diameter_ratio,
        "cage": (1 - projected_ratio) / 2,
    }


ORDERS_6205 = fault_orders(9, 0.3126, 1.537)  # the 6205 ball bearing, at CWRU's drive end
