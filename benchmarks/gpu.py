"""Time of training and prediction on a GPU, against one CPU thread. The signals are simulated."""

import time
from functools import partial

import numpy as np
import timm
import torch
from sklearn.base import clone
from sklearn.pipeline import Pipeline

import sdpkit as sk
from benchmarks.common import Run, limit_training, print_table
from benchmarks.speed import format_duration, measure_seconds

FS = 12_000
WINDOWS_PER_CLASS = 175  # of four classes: the 700 windows of the other speed benchmarks


def make_resnet(n_channels, n_classes, name):
    return timm.create_model(name, in_chans=n_channels, num_classes=n_classes)


def make_models(run):
    """Return the pipelines by name."""
    models = {}
    for suffix, as_published in [(", as published", True), ("", False)]:
        options = {"as_published": as_published, "random_state": 0}
        models["SDP" + suffix] = sk.make_sdp_pipeline(8192, **options)
        models["dual stream" + suffix] = sk.make_dual_stream_pipeline(1024, **options)
    resnet = sk.TorchClassifier(make_resnet, random_state=0)
    resnet.set_params(module__name="test_resnet" if run.quick else "resnet18")
    steps = [("segmenter", sk.OverlapSegmenter(1024)), ("imager", sk.STFTImager())]
    models["ResNet-18"] = Pipeline([*steps, ("classifier", resnet)])
    return {name: limit_training(model, run.quick) for name, model in models.items()}


def time_model(run, model):
    """Return the seconds of each stage. A network's stage has one figure per device."""
    count, duration = 2 if run.quick else WINDOWS_PER_CLASS, model["segmenter"].window_size / FS
    signals = sk.make_bearing_signals(count, duration=duration, fs=FS, random_state=0)
    X, y, imaging = np.array(signals.data), signals.target, model[:-1]
    (fit_imaging,) = measure_seconds(run, lambda: imaging.fit_transform(X, y), repeats=1)
    training_images, images = imaging.fit_transform(X, y), imaging.transform(X)
    (predict_imaging,) = measure_seconds(run, lambda: imaging.transform(X), repeats=3)

    classifiers = [clone(model[-1]).set_params(device=device) for device in ("cpu", "auto")]
    fit = [time_fit(run, classifier, training_images, y) for classifier in classifiers]
    predict, predict_one = (
        measure_seconds(run, *(partial(classifier.predict, rows) for classifier in classifiers))
        for rows in (images, images[:1])
    )
    return {
        "fit": (fit_imaging, *fit),
        f"predict {len(X)}": (predict_imaging, *predict),
        "predict 1": (*measure_seconds(run, lambda: imaging.transform(X[:1])), *predict_one),
    }


def time_fit(run, classifier, images, y):
    """Return the seconds of one fit, after a short one that loads the device's kernels."""
    if not run.quick:
        clone(classifier).set_params(max_steps=10).fit(images, y)
    start = time.perf_counter()
    classifier.fit(images, y)  # it ends by copying the weights to the CPU, so it waits for the GPU
    return time.perf_counter() - start


def time_devices(run):
    rows = []
    for name, model in make_models(run).items():
        for job, (imaging, cpu, auto) in time_model(run, model).items():
            durations = map(format_duration, (imaging, cpu, auto))
            rows.append([name, job, *durations, f"{cpu / auto:.1f}"])
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    header = ["model", "job", "images", 'classifier, "cpu"', 'classifier, "auto"', "speed-up"]
    print_table(f"Devices ({device}, torch {torch.__version__})", header, rows)


if __name__ == "__main__":
    Run("gpu", __doc__, {"devices": time_devices}).run_experiments()
