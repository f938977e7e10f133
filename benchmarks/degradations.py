"""Changes to a case of (channels, times): wrong inputs, bad acquisition and other sources."""

from functools import partial

import numpy as np
from scipy.signal import fftconvolve, resample_poly

PACKET_SIZE = 32


def center_signal(case):
    return case.x - case.x.mean(axis=1, keepdims=True, dtype=float)


def resample_case(case, fs):
    return case._replace(x=resample_poly(center_signal(case), fs, round(case.fs), axis=1), fs=fs)


def scale_speed(case, factor):
    return case._replace(rpm=factor * case.rpm)


def scale_orders(case, factor):
    return case._replace(orders={fault: factor * order for fault, order in case.orders.items()})


def add_ball(case):
    n_balls = round(case.orders["inner"] + case.orders["outer"])
    races = {race: case.orders[race] * (1 + 1 / n_balls) for race in ("inner", "outer")}
    return case._replace(orders=case.orders | races)


def delete_packets(case):
    n_times = case.x.shape[1]
    is_kept = np.random.default_rng(0).random(n_times // PACKET_SIZE + 1) > 0.05
    return case._replace(x=case.x[:, is_kept.repeat(PACKET_SIZE)[:n_times]])


def clip_signal(case, n_stds):
    limit = n_stds * case.x.std(axis=1, keepdims=True, dtype=float)
    return case._replace(x=center_signal(case).clip(-limit, limit))


def add_drift(case):
    positions = 4 * np.cumsum(np.linspace(0.95, 1.05, case.x.shape[1]))
    upsampled = resample_poly(center_signal(case), 4, 1, axis=1)
    return case._replace(
        x=np.array([np.interp(positions, np.arange(len(x)), x) for x in upsampled])
    )


def add_spikes(case):
    x = center_signal(case)
    indices = np.random.default_rng(0).integers(x.shape[1], size=3)
    x[:, indices] += x.std() * np.array([15, -100, 1e4])
    return case._replace(x=x)


def truncate_case(case, n_revolutions):
    return case._replace(x=case.x[:, : int(60 * n_revolutions / case.rpm * case.fs)])


def add_impacts(case, order):
    """Add impacts at `order` times the given speed, which excite a resonance at half the RMS."""
    rng, x = np.random.default_rng(0), center_signal(case)
    cycles = np.floor(np.arange(x.shape[1] + 1) * order * case.rpm / 60 / case.fs)
    force = np.diff(cycles) * rng.lognormal(0, 0.2, x.shape[1])
    radians = 2 * np.pi * 0.2 * np.arange(200)
    response = fftconvolve(force, np.exp(-0.04 * radians) * np.sin(radians))[: x.shape[1]]
    return case._replace(x=x + response / response.std() * x.std(axis=1, keepdims=True) / 2)


# Inputs with which a fault may be missed, but must not be called healthy.
DEGRADATIONS = {
    **{f"resampled to {fs} Hz": partial(resample_case, fs=fs) for fs in (10_000, 5000, 2560)},
    "speed given 10% low": partial(scale_speed, factor=0.9),
    "speed given 1.5 times too high": partial(scale_speed, factor=1.5),
    "orders 20% too high": partial(scale_orders, factor=1.2),
    "one ball too many": add_ball,
    "5% of packets deleted": delete_packets,
    "clipped at 0.3 standard deviations": partial(clip_signal, n_stds=0.3),
}
# Changes that should not affect the prediction.
PERTURBATIONS = {
    "three spikes": add_spikes,
    "speed given 3% low": partial(scale_speed, factor=0.97),
    "speed given 3% high": partial(scale_speed, factor=1.03),
    "a drift of 10%": add_drift,
    "only 20 revolutions": partial(truncate_case, n_revolutions=20),
}
# Sources that a healthy machine may have, at or near a fault's order.
SOURCES = {
    "a belt at 0.4x": partial(add_impacts, order=0.4),
    "three vanes": partial(add_impacts, order=3),
    "seven vanes": partial(add_impacts, order=7),
}
