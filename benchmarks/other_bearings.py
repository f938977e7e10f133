"""Diagnose CWRU bearings that are absent from training (Vieira et al., arXiv:2509.22267).

Each sensor of the 18 faulty bearings gives ten one-second rows per recording. A row is faulty only
where its sensor is at the faulty end. For each end and fault, one size goes to the test set.
Healthy rows come from one sensor in training, and from the other in the test.
"""

import itertools

import numpy as np
from scipy import stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.utils import Bunch

import sdpkit as sk
from benchmarks.common import Run, print_table

FS = 12_000
ENDS, FAULTS, SIZES = ("drive", "fan"), ("inner", "outer", "ball"), (0.007, 0.014, 0.021)
MAX_ROWS_PER_SIGNAL = 10
N_REPORTED_SPLITS = 100


def iterate_recordings(quick):
    """Yield each `(2, times)` recording with its rpm, orders, faulty end, fault and fault size."""
    if quick:
        for seed, (end, fault, size) in enumerate(itertools.product(ENDS, FAULTS, SIZES)):
            simulated = sk.make_bearing_signals(1, faults=[fault, "healthy"], random_state=seed)
            x = np.array(simulated.data if end == ENDS[0] else simulated.data[::-1])
            yield x, 1800, simulated.orders[0], end, fault, size
    else:
        cwru = sk.fetch_cwru(loads=[0, 1, 2], fault_end="both", sensor="both", faults=FAULTS)
        fields = cwru.data, cwru.rpm, cwru.orders, cwru.fault_end, cwru.fault, cwru.diameter
        yield from zip(*fields, strict=True)


def load_rows(quick):
    """Return one-second rows of a signal and its rpm, with the bearing's `orders` at each end."""
    rows, fields, orders = [], [], {}
    for x, rpm, bearing_orders, end, fault, size in iterate_recordings(quick):
        orders[end] = bearing_orders
        for sensor, signal in zip(ENDS, x, strict=True):
            for second in range(min(MAX_ROWS_PER_SIGNAL, len(signal) // FS)):
                rows.append([signal[second * FS : (second + 1) * FS], np.full(FS, rpm)])
                fields.append((sensor, end, fault, size))
    sensor, end, fault, size = map(np.array, zip(*fields, strict=True))
    y = np.where(sensor == end, fault, "healthy")
    return Bunch(
        X=np.array(rows), y=y, sensor=sensor, end=end, fault=fault, size=size, orders=orders
    )


def draw_split(seed):
    """Return a test fault size for each end and fault, and the training set's healthy sensor."""
    rng = np.random.default_rng(seed)
    return tuple(rng.choice(SIZES) for _ in range(len(ENDS) * len(FAULTS))), rng.choice(ENDS)


TUNING_SPLITS = [draw_split(seed) for seed in range(1000, 1030)]


def list_splits(run):
    """Return the tuning splits with `--validation`, and otherwise splits that differ from them."""
    splits = TUNING_SPLITS
    if not run.options.validation:
        unseen = (
            split for split in map(draw_split, itertools.count()) if split not in TUNING_SPLITS
        )
        splits = list(itertools.islice(unseen, N_REPORTED_SPLITS))
    return splits[:2] if run.quick else splits


def compute_split_masks(rows, test_sizes, healthy_sensor):
    """Return the masks of the training and the test rows."""
    is_held_out = np.zeros(len(rows.y), bool)
    for (end, fault), size in zip(itertools.product(ENDS, FAULTS), test_sizes, strict=True):
        is_held_out |= (rows.end == end) & (rows.fault == fault) & (rows.size == size)
    is_faulty, is_training_sensor = rows.y != "healthy", rows.sensor == healthy_sensor
    train = ~is_held_out & (is_faulty | is_training_sensor)
    return train, is_held_out & (is_faulty | ~is_training_sensor)


def extract_baseline_features(row, orders):
    """Return five statistics, and the envelope spectrum's peaks at five harmonics of each fault."""
    x, rpm = row[0], row[1, 0]
    rms = np.sqrt(np.mean(x**2))
    features = [rms, np.ptp(x), stats.kurtosis(x), stats.skew(x), np.abs(x).max() / rms]
    spectrum = sk.envelope_spectrum(x, FS, rpm=rpm, unit="order", band=(500, 6000), whiten=False)
    for fault, harmonic in itertools.product(FAULTS, range(1, 6)):
        is_near = np.abs(spectrum.frequencies / (harmonic * orders[fault]) - 1) < 0.02
        features.append(spectrum.amplitude[is_near].max())
    return features


def extract_features(quick):
    """Return all rows' envelope and baseline features. Neither is fitted, so splits reuse them."""
    rows = load_rows(quick)
    envelope_features, baseline_features = [], []
    for row, sensor in zip(rows.X, rows.sensor, strict=True):
        pipeline = sk.make_envelope_pipeline(FS, rows.orders[sensor], rpm_channel=-1)
        extractor = pipeline["features"].set_params(mark_unknown=False)
        envelope_features.append(extractor.transform([row])[0])
        baseline_features.append(extract_baseline_features(row, rows.orders[sensor]))
    return np.array(envelope_features), np.array(baseline_features)


def predict_with_envelope_pipeline(X, y, X_test, seed):
    """Return the `(rows, FAULTS)` probabilities of the steps after the feature extraction."""
    model = sk.make_envelope_pipeline(FS, None, random_state=seed)[1:].fit(X, y)
    return model.predict_proba(X_test)[:, np.searchsorted(model.classes_, FAULTS)]


def predict_with_baseline(X, y, X_test, seed):
    """Return the `(rows, FAULTS)` probabilities of a multi-label random forest."""
    forest = RandomForestClassifier(random_state=seed).fit(X, y[:, None] == FAULTS)
    return np.column_stack([proba[:, 1] for proba in forest.predict_proba(X_test)])


def compare_with_baseline(run):
    rows, splits = load_rows(run.quick), list_splits(run)
    envelope_features, baseline_features = run.call_cached(extract_features, run.quick)
    methods = {
        "reimplemented baseline": (predict_with_baseline, baseline_features),
        "envelope pipeline": (predict_with_envelope_pipeline, envelope_features),
    }
    aurocs = {name: [] for name in methods}  # each becomes (splits, FAULTS)
    for seed, split in enumerate(splits):
        train, test = compute_split_masks(rows, *split)
        for name, (predict, X) in methods.items():
            scores = run.call_cached(predict, X[train], rows.y[train], X[test], seed)
            aurocs[name].append(roc_auc_score(rows.y[test, None] == FAULTS, scores, average=None))

    table, baseline_macro = [], np.mean(aurocs["reimplemented baseline"], axis=1)
    for name, values in aurocs.items():
        macro, by_fault = np.mean(values, axis=1), np.char.mod("%.3f", np.mean(values, axis=0))
        summary = f"{macro.mean():.3f} ± {macro.std():.3f}"
        table.append([name, summary, *by_fault, np.sum(macro > baseline_macro)])
    header = ["method", "macro", *FAULTS, "splits above the baseline"]
    print_table(f"Other bearings: AUROC over {len(splits)} splits", header, table)


if __name__ == "__main__":
    Run("other_bearings", __doc__, {"baseline": compare_with_baseline}).run_experiments()
