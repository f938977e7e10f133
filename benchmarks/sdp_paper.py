"""The experiments of the fusion SDP paper (Sensors 2024, 24(13), 4186), as published.

The paper compared imagers on a private rig. Here they are compared on CWRU and on UESTC.
"""

import time
from typing import NamedTuple

import numpy as np

import sdpkit as sk
from benchmarks import protocols
from benchmarks.common import Run, format_percent, limit_training, print_table

WINDOW_SIZE = 8192
TUNED = "tuned fusion SDP"
RANDOM_SPLIT, TIME_SPLIT = "random (leaks)", "time split"
CONVERGED_ACCURACY = 0.99  # the training accuracy that an epoch must reach


class PublishedResult(NamedTuple):
    """The paper's figures on its private rig. An empty string is a figure that it omits."""

    accuracy: float
    epochs_to_converge: int
    seconds_per_image: float | str = ""
    training_seconds: float | str = ""


PUBLISHED = {
    "GAF": PublishedResult(97.5, 34, 0.692, 1326),
    "MTF": PublishedResult(93.8, 36, 0.381, 1329),
    "plain SDP": PublishedResult(86.9, 84),
    "fusion SDP": PublishedResult(92.5, 76),
    TUNED: PublishedResult(100, 23, 0.111, 265),
}


def make_model(method, seed, quick):
    model = sk.make_sdp_pipeline(WINDOW_SIZE, as_published=True, random_state=seed)
    imagers = {
        "GAF": sk.PytsImager("gaf"),
        "MTF": sk.PytsImager("mtf"),
        "plain SDP": sk.SDPImager(sharp=True, image_size=128),
        "fusion SDP": model["imager"].estimator,
        TUNED: model["imager"],
    }
    if method in ("GAF", "MTF"):  # their images are half as large
        model.set_params(classifier__stride=2)
    return limit_training(model.set_params(imager=imagers[method]), quick)


def load_windows(source, rig, split):
    """Return 100 windows per class. With the time split, the first 70% are the training set."""
    recordings = source.load_uestc(1400) if rig == "UESTC" else source.load_cwru(0)
    if split == TIME_SPLIT:
        windows = protocols.concatenate_windows(
            source.split_windows_by_time(recordings, WINDOW_SIZE)
        )
    else:
        windows = protocols.segment_recordings(
            source.crop_for_validation(recordings), WINDOW_SIZE, 100
        )
    return protocols.select_windows(windows, slice(None, None, 20 if source.simulated else 1))


def split_windows(windows, split, seed):
    if split == RANDOM_SPLIT:
        return protocols.split_randomly(windows, 0.8, 0.2, seed)
    n_train = len(windows.y) * 7 // 10
    train = protocols.select_windows(windows, slice(n_train))
    return train, protocols.select_windows(windows, slice(n_train, None))


def compute_images(source, rig, split, method):
    """Return the images and labels for an imager that is not tuned, once for all seeds."""
    X, y = load_windows(source, rig, split)
    return protocols.Windows(make_model(method, 0, quick=False)[:-1].fit_transform(X), y)


def evaluate_method(source, rig, split, method, images, seed):
    """Fit and score the whole pipeline, or only its classifier if `images` is not None."""
    model = make_model(method, seed, source.simulated)
    if images is None:
        train, test = split_windows(load_windows(source, rig, split), split, seed)
    else:
        model, (train, test) = model[-1:], split_windows(images, split, seed)
    accuracy = model.fit(*train).score(*test)
    converged = np.flatnonzero(model[-1].history_["train_accuracy"] >= CONVERGED_ACCURACY)
    result = {"accuracy": accuracy, "epochs": converged[0] + 1 if len(converged) else np.inf}
    if method == TUNED:
        result |= model["imager"].best_params_ | {"similarity": -model["imager"].convergence_}
    return result


def evaluate_all_seeds(run, rig, split, method):
    images = None
    if method != TUNED:
        images = run.call_cached(compute_images, run.source, rig, split, method)
    return run.call_per_seed(evaluate_method, rig, split, method, images)


def report_search_convergence(run):
    iterations = [0, 1, 2] if run.quick else [0, 1, 2, 5, 10, 20, 50, 100]
    rows = [["paper", 9, 30.165, *[""] * (len(iterations) - 1), 0.608]]
    results = evaluate_all_seeds(run, "CWRU", RANDOM_SPLIT, TUNED)
    for seed, result in zip(run.seeds, results, strict=True):
        curve = [f"{result['similarity'][iteration]:.4f}" for iteration in iterations]
        rows.append([f"seed {seed}", result["lag"], f"{result['gain']:.1f}", *curve])
    print_table("The bat search: similarity by iteration", ["", "lag", "gain", *iterations], rows)


def compare_imagers(run):
    columns = [("CWRU", RANDOM_SPLIT), ("CWRU", TIME_SPLIT), ("UESTC", TIME_SPLIT)]
    rows = []
    for method, published in PUBLISHED.items():
        row = [method, f"{published.accuracy} ({published.epochs_to_converge})"]
        for rig, split in columns:
            results = evaluate_all_seeds(run, rig, split, method)
            accuracy = format_percent([result["accuracy"] for result in results])
            epochs = np.median([result["epochs"] for result in results])
            row.append(
                f"{accuracy} ({epochs:.0f})" if np.isfinite(epochs) else f"{accuracy} (never)"
            )
        rows.append(row)
    header = ["imager", "paper, private rig", *(", ".join(column) for column in columns)]
    print_table("Tables 4 and 5: accuracy (epochs to converge)", header, rows)


def time_imaging_and_training(run):
    """The times are never cached: run this on an idle machine."""
    rows = []
    for method in ("GAF", "MTF", TUNED):
        windows = load_windows(run.source, "CWRU", RANDOM_SPLIT)
        if method == TUNED:
            imaging_steps = make_model(method, 0, run.quick)[:-1]
            images = protocols.Windows(imaging_steps.fit_transform(*windows), windows.y)
        else:
            images = run.call_cached(compute_images, run.source, "CWRU", RANDOM_SPLIT, method)
        model, sample = make_model(method, 0, run.quick), protocols.take_first_per_class(windows, 3)
        imager = model["imager"].fit(*sample)
        train, _ = split_windows(images, RANDOM_SPLIT, 0)
        # Warm up the imager and the network.
        imager.transform(sample.X[:1])
        make_model(method, 0, quick=True)[-1].fit(*train)

        start = time.perf_counter()
        imager.transform(sample.X)
        imaging_end = time.perf_counter()
        model[-1].fit(*train)
        training_seconds = time.perf_counter() - imaging_end
        seconds_per_image = (imaging_end - start) / len(sample.y)
        row = [method, PUBLISHED[method].seconds_per_image, f"{seconds_per_image:.5f}"]
        rows.append([*row, PUBLISHED[method].training_seconds, f"{training_seconds:.1f}"])
    header = ["imager", "paper, s per image", "here", "paper, s of training", "here"]
    print_table("Tables 3 and 4: time on one core", header, rows)


if __name__ == "__main__":
    experiments = {
        "search": report_search_convergence,
        "imagers": compare_imagers,
        "timing": time_imaging_and_training,
    }
    Run("sdp_paper", __doc__, experiments).run_experiments()
