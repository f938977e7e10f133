"""Accuracy per window of the default pipelines and their peers, under difficult protocols."""

import re
from collections import defaultdict
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
from scipy.signal import welch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import sdpkit as sk
from benchmarks.common import Run, format_percent, limit_training, print_table
from benchmarks.interference import KINDS
from benchmarks.protocols import PROTOCOLS, take_first_per_class

PIPELINES = ("spectrum pipeline", "dual stream", "SDP")
PEERS = ("spectrum", "MiniRocket", "WDCNN")
FITNESS_VARIANTS = ("SDP", "SDP, paper's fitness", "SDP, untuned")
# To leave a kind of interference out of training, every kind of a similar spectrum is removed.
SIMILAR_KINDS = {
    "white": ("white", "impulsive"),
    "pink": ("pink", "colored"),
    "band": ("band",),
    "impulsive": ("white", "impulsive"),
    "tonal": ("tonal",),
}


class Row(NamedTuple):
    """A table row: the mean of a protocol's tests whose names match the regular expression."""

    label: str
    protocol: str
    window_size: int
    pattern: str = ""
    is_worst: bool = False  # take the test of the lowest mean accuracy instead
    omitted_kinds: tuple = ()  # of the augmenter


def normalize_rms(windows):
    centered = windows - windows.mean(axis=-1, keepdims=True)
    return centered / centered.std(axis=-1, keepdims=True)


def compute_log_spectrum(windows):
    return np.log(welch(windows, nperseg=256)[1]).reshape(len(windows), -1)


def make_spectrum_peer_steps():
    spectrum = FunctionTransformer(compute_log_spectrum)
    return spectrum, StandardScaler(), LogisticRegression(max_iter=2000)


def make_peer_classifier(name, window_size, seed):
    if name == "WDCNN":
        return sk.TorchClassifier(sk.WDCNN, random_state=seed)
    if name == "MiniRocket":
        from aeon.classification.convolution_based import MiniRocketClassifier

        add_channel_axis = FunctionTransformer(lambda x: x.reshape(len(x), -1, window_size))
        steps = add_channel_axis, MiniRocketClassifier(random_state=seed)
    else:
        steps = make_spectrum_peer_steps()
    return sk.WindowVotingClassifier(make_pipeline(*steps))


def make_model(name, window_size, omitted_kinds, seed):
    """Return a pipeline, or a peer after their segmenter. None omits the whole augmenter."""
    sdp = sk.make_sdp_pipeline(window_size, random_state=seed)
    if name == "dual stream":
        model = sk.make_dual_stream_pipeline(window_size, random_state=seed)
    elif name == "SDP, paper's fitness":
        model = sdp.set_params(imager__scoring="similarity")
    elif name == "SDP, untuned":
        model = sdp.set_params(imager=sdp["imager"].estimator)
    else:
        model = sdp if name == "SDP" else sk.make_spectrum_pipeline(window_size, random_state=seed)
    if name in PEERS:
        peer = make_peer_classifier(name, window_size, seed)
        model.steps[-1:] = [("scaler", FunctionTransformer(normalize_rms)), ("classifier", peer)]
    if omitted_kinds is None:
        return model.set_params(augmenter="passthrough")
    kinds = [kind for kind in model["augmenter"].kind if kind not in omitted_kinds]
    return model.set_params(augmenter__kind=kinds)


def score_protocol(source, protocol, window_size, name, omitted_kinds, seed):
    """Return the accuracy on each test of a protocol, as the mean over its splits."""
    accuracies = defaultdict(list)
    for split in PROTOCOLS[protocol](source, seed, window_size):
        train = take_first_per_class(split.train, 4) if source.simulated else split.train
        model = make_model(name, window_size, omitted_kinds, seed)
        limit_training(model, source.simulated).fit(*train)
        for test_name, test in split.tests.items():
            accuracies[test_name].append(model.score(*test))
        if source.simulated:
            break
    return {test_name: np.mean(values) for test_name, values in accuracies.items()}


def score_row(run, row, name, omitted_kinds):
    """Return a row's accuracy for each seed."""
    by_seed = run.call_per_seed(score_protocol, row.protocol, row.window_size, name, omitted_kinds)
    tests = [test for test in by_seed[0] if re.search(row.pattern, test)]
    accuracies = np.array([[by_test[test] for by_test in by_seed] for test in tests])
    if not tests:  # the simulator lacks this protocol
        return [np.nan]
    return accuracies[accuracies.mean(axis=1).argmin()] if row.is_worst else accuracies.mean(axis=0)


def compute_cell(run, row, name):
    """Return a model's table cell. A peer is shown with or without augmentation, at its best."""
    if name == "MiniRocket" and not find_spec("aeon"):
        return "needs aeon"
    variants = [row.omitted_kinds, None] if name in PEERS else [row.omitted_kinds]
    return format_percent(max((score_row(run, row, name, item) for item in variants), key=np.mean))


def compare_models(title, model_names, rows, run):
    cells = [
        [row.label, row.window_size, *(compute_cell(run, row, name) for name in model_names)]
        for row in rows
    ]
    print_table(title, ["test", "window", *model_names], cells)


def list_interference_rows(rig, window_size, change, snr_db=0):
    """Return the rows of the training condition and of the others, as means over the kinds."""
    protocol = f"{rig}, interference"
    return [
        Row(
            f"{rig}, {relation} {change}, {snr_db} dB",
            protocol,
            window_size,
            f"^{relation}.* {snr_db} dB",
        )
        for relation in ("same", "other")
    ]


PAIRS = " to "  # matches the tests on clean windows of another condition
INTERFERENCE_ROWS = [
    *list_interference_rows("fan end", 2048, "load"),
    *list_interference_rows("ADI", 2048, "load"),
    *list_interference_rows("CWRU", 2048, "load"),
    *list_interference_rows("CWRU", 2048, "load", snr_db=-4),
    *list_interference_rows("UESTC", 2048, "speed"),
    *list_interference_rows("HIT", 4096, "speed"),
]
KIND_ROWS = [
    Row(f"{kind}, {relation} load", "CWRU, interference", 2048, f"{relation}, {kind}, 0 dB")
    for kind in KINDS
    for relation in ("same", "other")
]
LEFT_OUT_ROWS = [
    Row(
        f"{kind}, {relation} load",
        "from 0 hp, interference",
        2048,
        f"{relation}, {kind}",
        False,
        similar,
    )
    for kind, similar in SIMILAR_KINDS.items()
    for relation in ("same", "other")
]
OTHER_ROWS = [
    Row("time split", "CWRU", 1024, "same"),
    *(Row(f"{n} per class", "few windows", 1024, f"^{n} ") for n in (1, 3, 5, 20)),
    Row("two sensors, 3 per class", "two sensors", 2048),
    *(
        Row(f"white noise, {snr_db} dB", "white noise", size, f"^{snr_db} dB")
        for size in (2048, 8192)
        for snr_db in (0, -4, -8)
    ),
    *(
        Row(
            f"{change}, {'worst pair' if is_worst else 'all pairs'}",
            protocol,
            size,
            PAIRS,
            is_worst,
        )
        for change, protocol, size in [
            ("other load", "CWRU", 1024),
            ("other load", "CWRU", 4096),
            ("other speed, UESTC", "UESTC, interference", 2048),
        ]
        for is_worst in (False, True)
    ),
    Row("other load, ADI", "ADI, interference", 2048, PAIRS),
    Row("other speed, HIT", "HIT, interference", 4096, PAIRS),
    *(Row("other fault size", "other fault size", size) for size in (1024, 4096)),
]
WINDOW_ROWS = [
    Row(label, protocol, size, pattern)
    for label, protocol, pattern, max_size in [
        ("CWRU, other fault size", "other fault size", "", 16384),
        ("CWRU, other load, 0 dB", "from 0 hp, interference", "^other", 8192),
        ("ADI, other load, 0 dB", "ADI, interference", "^other", 8192),
        ("UESTC, other speed", "from 800 rpm", PAIRS, 8192),
        ("HIT, other speed", "HIT", PAIRS, 16384),
    ]
    for size in (1024, 2048, 4096, 8192, 16384)
    if size <= max_size
]
FITNESS_ROWS = [
    Row("white noise, -8 dB", "white noise", 8192, "^-8"),
    Row("other load, 0 dB", "from 0 hp, interference", 2048, "^other"),
    Row("other speed, HIT", "HIT", 4096, PAIRS),
]
ALL_MODELS = PIPELINES + PEERS
EXPERIMENTS = {
    "interference": partial(compare_models, "Interference", ALL_MODELS, INTERFERENCE_ROWS),
    "kinds": partial(compare_models, "Each kind at 0 dB", PIPELINES, KIND_ROWS),
    "left-out": partial(compare_models, "Kinds left out of training", PIPELINES, LEFT_OUT_ROWS),
    "conditions": partial(compare_models, "Other conditions", ALL_MODELS, OTHER_ROWS),
    "window": partial(compare_models, "The window size", ["dual stream"], WINDOW_ROWS),
    "fitness": partial(compare_models, "The bat search", FITNESS_VARIANTS, FITNESS_ROWS),
}

if __name__ == "__main__":
    Run("accuracy", __doc__, EXPERIMENTS).run_experiments()
