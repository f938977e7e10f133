"""Accuracy and time of each imager, and of the fused dot pattern on each decomposition.

No imager gets augmented copies, so the accuracies compare images, and not the default pipelines.
The images of a test are computed once, and the seeds vary the network's training.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.signal import spectrogram
from sklearn.base import clone
from sklearn.preprocessing import FunctionTransformer
from threadpoolctl import threadpool_limits

import sdpkit as sk
from benchmarks import protocols
from benchmarks.common import Run, format_percent, limit_training, print_table
from benchmarks.timing import format_duration, measure_seconds

WINDOW_SIZE = 4096
N_REVOLUTIONS = 16  # per window of the cyclic spectrum, for which WINDOW_SIZE is too short
N_TRAIN = 35  # windows per class
N_SEEDS = 3


class Test(NamedTuple):
    """Training on the first of a rig's conditions, and testing on the others or in noise."""

    list_conditions: Any
    fs: float
    speeds: tuple  # of the conditions, in rpm
    snr_db: float | None = None  # of white noise in training and test, at the first condition


TESTS = {
    "CWRU, -4 dB": Test(protocols.list_cwru_loads, 12_000, (1797,), snr_db=-4),
    "fan end, other load": Test(protocols.list_fan_end_loads, 12_000, (1797, 1772, 1750)),
    "UESTC, other speed": Test(protocols.list_uestc_speeds, 20_000, protocols.UESTC_SPEEDS),
    "HIT, other speed": Test(protocols.list_hit_speeds, 51_200, (900, 600, 1200)),
}


def add_component_axis(signals):
    return signals[:, None]


def compute_mel_spectrogram(signals, n_bands=32):
    """Return log powers `(n, bands, frames)`, on the mel scale of a rate of 12 kHz."""
    frequencies, _, power = spectrogram(signals, 12_000, "hann", nperseg=256, noverlap=192)
    mels = np.log1p(frequencies / 700)
    filters = np.maximum(1 - np.abs(mels * (n_bands + 1) / mels[-1] - np.c_[1 : n_bands + 1]), 0)
    return np.log(filters @ power + 1e-10)


LAYOUT = {"layout": "pairs", "image_size": (8, 32)}  # as in make_sdp_pipeline
FUSIONS = {
    "no decomposition": sk.FusionSDP(FunctionTransformer(add_component_axis), **LAYOUT),
    "6 db1 wavelet bands": sk.WaveletFFTFusionSDP(**LAYOUT),
    "8 db20 packets": sk.WaveletFFTFusionSDP(wavelet="db20", level=3, bands="packets", **LAYOUT),
    "32 db20 packets": sk.WaveletFFTFusionSDP(wavelet="db20", level=5, bands="packets", **LAYOUT),
    "VMD, 6 modes": sk.FusionSDP(sk.VMD(), **LAYOUT),
    "EMD, 6 modes": sk.FusionSDP(sk.EMD(), **LAYOUT),
}
IMAGERS = FUSIONS | {
    "`SDPImager`": sk.SDPImager(),
    "`STFTImager`": sk.STFTImager(),
    "`SCWTImager`": sk.SCWTImager(),
    "`CWTImager`": sk.CWTImager(),
    "`CyclicSpectrumImager`": sk.CyclicSpectrumImager(12_000, 1772),
    "`FunctionImager`, mel": sk.FunctionImager(compute_mel_spectrogram),
    "`PytsImager`, GAF": sk.PytsImager(),
}


def list_imager_names(run):
    """Omit pyts from a quick run, because it compiles for many seconds on import."""
    return [name for name in IMAGERS if not (run.quick and "Pyts" in name)]


def load_windows(source, test, window_size):
    """Return the training windows, and pairs of test windows and their speed in rpm."""
    conditions = list(test.list_conditions(source).values())[: len(test.speeds)]
    parts = [source.split_windows_by_time(item, window_size, N_TRAIN) for item in conditions]
    if source.simulated:
        parts = [[protocols.take_first_per_class(part, 1) for part in pair] for pair in parts]
    if test.snr_db is None:
        tests = zip((windows for _, windows in parts), test.speeds, strict=True)
        return parts[0][0], list(tests)[1:]
    train, same = (protocols.add_white_noise(x, test.snr_db, k) for k, x in enumerate(parts[0]))
    return train, [(same, test.speeds[0])]


def make_steps(name, quick):
    """Return the imager and classifier. A fusion gets the SDP pipeline's search and network."""
    model = limit_training(sk.make_sdp_pipeline(WINDOW_SIZE, random_state=0), quick)
    if name in FUSIONS:
        return model["imager"].set_params(estimator=clone(FUSIONS[name])), model["classifier"]
    return clone(IMAGERS[name]), limit_training(sk.DCNNClassifier(), quick)


def set_machine_params(imager, fs, rpm):
    """Give the sample rate and the nominal speed to an imager that needs them."""
    return imager.set_params(fs=fs, rpm=rpm) if hasattr(imager, "rpm") else imager


def score_imager(source, test_name, name, seeds):
    """Return the accuracy on the test windows for each seed."""
    test, (imager, classifier) = TESTS[test_name], make_steps(name, source.simulated)
    cyclic_window_size = round(N_REVOLUTIONS * test.fs * 60 / test.speeds[0])
    window_size = cyclic_window_size if hasattr(imager, "rpm") else WINDOW_SIZE
    train, tests = load_windows(source, test, window_size)
    train_images = set_machine_params(imager, test.fs, test.speeds[0]).fit_transform(*train)
    images = [set_machine_params(imager, test.fs, rpm).transform(X) for (X, _), rpm in tests]
    images, y = np.concatenate(images), np.concatenate([windows.y for windows, _ in tests])
    classifiers = (clone(classifier).set_params(random_state=seed) for seed in seeds)
    return [item.fit(train_images, train.y).score(images, y) for item in classifiers]


def report_accuracy(run):
    test_names, seeds, rows = list(TESTS)[: 1 if run.quick else None], run.seeds[:N_SEEDS], []
    for name in list_imager_names(run):
        scores = [
            run.call_cached(score_imager, run.source, test, name, seeds) for test in test_names
        ]
        rows.append([name, *map(format_percent, scores), f"{100 * np.mean(scores):.1f}"])
    title = f"Accuracy, seeds {seeds}; the cyclic spectrum has {N_REVOLUTIONS} revolutions"
    print_table(title, ["image", *test_names, "mean"], rows)


def report_times(run):
    X = protocols.segment_recordings(run.source.load_cwru(1), WINDOW_SIZE, 10).X
    X, rows = X[:1] if run.quick else X, []
    imagers = {name: IMAGERS[name] for name in list_imager_names(run)}
    eemd = sk.EEMD(n_trials=1 if run.quick else 10, random_state=0)
    imagers["EEMD, 6 modes, 10 trials"] = sk.FusionSDP(eemd, **LAYOUT)
    with threadpool_limits(1):
        for name, imager in imagers.items():
            sample = X[:: {"EMD": 10, "EEMD": 50}.get(name.partition(",")[0], 1)]  # these are slow
            job = partial(clone(imager).fit(sample).transform, sample)
            (seconds,) = measure_seconds(run, job, repeats=1 if "EEMD" in name else 5)
            rows.append([name, format_duration(seconds / len(sample))])
    print_table(f"Time per image of {WINDOW_SIZE} samples", ["image", "time"], rows)


if __name__ == "__main__":
    experiments = {"accuracy": report_accuracy, "times": report_times}
    Run("imagers", __doc__, experiments).run_experiments()
