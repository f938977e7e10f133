"""Print the FEATURE_WEIGHTS with which estimate_rpm identifies the shaft, by maximum likelihood.

    python scripts/fit_shaft_weights.py

Everything is seeded and simulated. Copy the result to sdpkit/signal/_shaft_harmonics.py, and run
``python -m benchmarks.shaft_speed``.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.signal import periodogram
from scipy.special import logsumexp

import sdpkit as sk
from sdpkit.signal._shaft_harmonics import FEATURE_WEIGHTS, find_candidates
from sdpkit.signal._speed import track_block

N_PER_CLASS, DURATIONS = 50, (1.5, 2.5, 4)  # machines with disturbances; in seconds
CLEAN_SPEEDS = np.geomspace(600, 3600, 40)  # in rpm, of machines without disturbances
LIMITS = (1, 5 / 3)  # in orders: the candidates then reach from 1/5 to 5 times the speed
SPEED_TOLERANCE = 0.02  # relative, of the candidate that counts as the shaft
# Most real shafts have dozens of harmonics, and the simulators' have four. So this fraction of the
# machines gets more, at a mean level in this range above the noise in one order.
LONG_SERIES_FRACTION, LEVEL_RANGE_DB, LEVEL_STD_DB, MAX_HARMONIC = 0.6, (-10, 10), 6, 30


def iterate_machines(rng):
    """Yield batches of simulated recordings with a speed channel."""
    options = {"rpm_channel": True, "random_state": rng}
    for duration in DURATIONS:
        yield sk.make_machine_signals(N_PER_CLASS, duration=duration, **options)
    for rpm in CLEAN_SPEEDS:
        yield sk.make_bearing_signals(1, rpm=rpm, duration=3, **options)


def add_shaft_harmonics(x, fs, rpm, rng):
    """Return ``(times,)`` with tones at the multiples of a ``(times,)`` speed."""
    shaft_frequency, radians = rpm.mean() / 60, 2 * np.pi * np.cumsum(rpm) / 60 / fs
    frequencies, densities = periodogram(x, fs, "hann")
    levels_db = rng.normal(rng.uniform(*LEVEL_RANGE_DB), LEVEL_STD_DB, MAX_HARMONIC)
    for harmonic, level_db in enumerate(levels_db, start=1):
        noise_density = np.median(densities[np.abs(frequencies / shaft_frequency - harmonic) < 1])
        amplitude = np.sqrt(2 * noise_density * shaft_frequency * 10 ** (level_db / 10))
        x = x + amplitude * np.sin(harmonic * radians + rng.uniform(0, 2 * np.pi))
    return x


def iterate_feature_differences(rng):
    """Yield each recording's ``(candidates, features)``, minus the features of its shaft."""
    for machines in iterate_machines(rng):
        for x, rpm in machines.data:
            if rng.random() < LONG_SERIES_FRACTION:
                x = add_shaft_harmonics(x, machines.fs, rpm, rng)
            block = track_block(x, machines.fs, rpm.mean(), mains=[50, 60])
            candidates = find_candidates(block.variants[0], block.revolution_samples, *LIMITS)
            errors = np.abs(candidates.orders - 1)
            if errors.min(initial=np.inf) < SPEED_TOLERANCE:
                yield candidates.features - candidates.features[errors.argmin()]


def fit_weights(differences):
    """Return the weights that maximise the probability of the shafts under a softmax."""
    padded = np.zeros((len(differences), max(map(len, differences)), len(FEATURE_WEIGHTS)))
    mask = np.zeros(padded.shape[:2])
    for index, rows in enumerate(differences):
        padded[index, : len(rows)], mask[index, : len(rows)] = rows, 1

    def compute_loss(weights):
        return logsumexp(padded @ weights, axis=1, b=mask).mean()

    return minimize(compute_loss, np.zeros(len(FEATURE_WEIGHTS))).x


if __name__ == "__main__":
    weights = fit_weights(list(iterate_feature_differences(np.random.default_rng(1))))
    for name, weight in zip(FEATURE_WEIGHTS, weights, strict=True):
        print(f'"{name}": {weight:.2f},')
