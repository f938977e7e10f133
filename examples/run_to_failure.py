"""
Monitoring machines over time
=============================

Rank three machines by their deviation from a healthy baseline of one month. The signals are
simulated: one snapshot per day, from a sensor at each end of the shaft.
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import sdpkit as sk

FS, RPM, ORDERS = 12_000, 1480, sk.fault_orders(9, 7.94, 39.04)
DAYS = pd.date_range("2025-01-01", periods=70)


def simulate_history(fault, onset_day, nearest_channel, seed):
    """Return ``(days, channels, times)`` snapshots with a fault that grows from ``onset_day``."""
    options = {"duration": 1, "rpm": RPM, "rpm_spread": 0.002, "random_state": seed}
    healthy = sk.make_bearing_signals(len(DAYS), faults=["healthy"], n_channels=2, **options)
    impacts = sk.make_bearing_signals(len(DAYS), faults=[fault], snr_db=30, **options)
    severity = np.clip(np.arange(len(DAYS)) - onset_day, 0, None) ** 1.5 / 100
    channel_gains = np.where(np.arange(2) == nearest_channel, 1, 0.4)
    amplitudes = np.outer(severity, channel_gains)[..., None]
    return np.array(healthy.data) + amplitudes * np.array(impacts.data)[:, None]


machines = {
    "fan 2": simulate_history("outer", onset_day=100, nearest_channel=0, seed=0),
    "pump 7": simulate_history("outer", onset_day=36, nearest_channel=1, seed=1),
    "pump 9": simulate_history("inner", onset_day=56, nearest_channel=0, seed=2),
}

# %%
# Each machine has a separate monitor, fitted on its first 30 days. With files on disk,
# ``sk.load_history`` gives the snapshots and their times.

trends = {}
for name, snapshots in machines.items():
    monitor = sk.HealthMonitor(FS, orders=ORDERS, rpm=RPM).fit(snapshots[:30])
    trends[name] = monitor.track(snapshots, DAYS)

today = pd.concat({name: trend.tail(1) for name, trend in trends.items()}).droplevel(1)
today = today.sort_values("health_index", ascending=False)
print(today[["health_index", "severity", "channel", "fault"]].round(2))

# %%
# The worst machine's trend, and an HTML report for maintenance.

worst = today.index[0]
names = ["drive end", "fan end"]
display = sk.TrendDisplay(trends[worst], title=f"{worst} (simulated)", channel_names=names)
with tempfile.TemporaryDirectory() as directory:
    display.to_html(Path(directory, "report.html"))
display.plot()
plt.show()
