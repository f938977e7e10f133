"""The experiments of the dual-stream paper (Symmetry 2024, 16(9), 1178), as published."""

import numpy as np
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import sdpkit as sk
from benchmarks import protocols
from benchmarks.common import Run, format_percent, limit_training, print_table

WINDOW_SIZE = 1024
BOTH_STREAMS = ("stft", "scwt")
MODELS = {  # the streams and the head
    "STFT, CNN": (("stft",), "softmax"),
    "SCWT, CNN": (("scwt",), "softmax"),
    "STFT, CNN, SVM": (("stft",), "svc"),
    "SCWT, CNN, SVM": (("scwt",), "svc"),
    "both, CNN": (BOTH_STREAMS, "softmax"),
    "both, CNN, SVM": (BOTH_STREAMS, "svc"),
}
# The published figures in percent. Table 2 has accuracy and macro F1, by total window count.
TABLE_2 = {200: (98.33, 98.37), 300: (98.89, 98.91), 500: (99.33, 99.37), 700: (99.52, 99.57)}
TABLE_4 = {  # windows per class, and the accuracy of each of MODELS
    20: (81.38, 82.50, 81.86, 77.38, 93.75, 98.43),
    30: (92.84, 94.57, 93.71, 95.37, 96.29, 98.57),
    50: (93.61, 96.60, 98.67, 96.80, 98.38, 98.67),
    70: (94.28, 97.34, 98.67, 98.00, 98.67, 99.34),
}
SVM_ONLY_ACCURACY = 85.63
OTTAWA_ACCURACY = {
    "STFT, CNN": 80.67,
    "SCWT, CNN": 93.0,
    "both, CNN": 95.67,
    "both, CNN, SVM": 97.67,
}
# The overlap of the paper's random split, and whether the healthy file is resampled.
SPLITS = {
    "random, no overlap": (0.0, True),
    "random, 50% overlap (leaks)": (0.5, True),
    "random, no overlap, healthy at 48 kHz (leaks)": (0.0, False),
    "time split": None,
}
ABLATION_SPLITS = ("random, no overlap", "time split")


def split_cwru(source, split, n_train, n_test, seed):
    """Return training and test windows at 1 hp, with `n_train` and `n_test` per class."""
    if SPLITS[split] is None:
        train, test = source.split_windows_by_time(source.load_cwru(1), WINDOW_SIZE)
        return protocols.sample_per_class(train, n_train, seed), test
    overlap, resample_healthy = SPLITS[split]
    recordings = source.crop_for_validation(source.load_cwru(1, resample_healthy=resample_healthy))
    windows = protocols.segment_recordings(recordings, WINDOW_SIZE, overlap=overlap)
    windows = protocols.take_first_per_class(windows, 100)
    n_classes = len(set(windows.y))
    n_test = min(n_test, len(windows.y) // n_classes - n_train)
    return protocols.split_randomly(windows, n_train * n_classes, n_test * n_classes, seed)


def predict_with_both_heads(train, test, streams, seed, quick):
    """Train one network, and return the test labels and each head's predictions."""
    model = sk.make_dual_stream_pipeline(WINDOW_SIZE, as_published=True, random_state=seed)
    imagers = [(name, imager) for name, imager in model["imager"].imagers if name in streams]
    model.set_params(imager__imagers=imagers, classifier__streams=len(streams))
    limit_training(model, quick).fit(*train)
    heads = ("svc", "softmax")
    return test.y, {head: model.set_params(classifier__head=head).predict(test.X) for head in heads}


def predict_cwru(source, split, n_train, n_test, streams, seed):
    train, test = split_cwru(source, split, n_train, n_test, seed)
    return predict_with_both_heads(train, test, streams, seed, source.simulated)


def score_svm_only(source, split, seed):
    train, test = split_cwru(source, split, 70, 30, seed)
    imager = sk.make_dual_stream_pipeline(WINDOW_SIZE, as_published=True)["imager"]
    return make_pipeline(imager.set_params(flatten=True), SVC(C=10)).fit(*train).score(*test)


def format_accuracy(results, head):
    """Format a head's accuracy, given `predict_with_both_heads`' result for each seed."""
    return format_percent([np.mean(predicted[head] == y) for y, predicted in results])


def compute_accuracy_cell(run, split, n_train, model):
    streams, head = MODELS[model]
    return format_accuracy(run.call_per_seed(predict_cwru, split, n_train, 30, streams), head)


def reproduce_table_2(run):
    rows = []
    for n_windows, published in TABLE_2.items():
        n_train, n_test = n_windows * 7 // 100, n_windows * 3 // 100  # for each of ten classes
        cells = []
        for split in SPLITS:
            results = run.call_per_seed(predict_cwru, split, n_train, n_test, BOTH_STREAMS)
            f1 = [f1_score(y, predicted["svc"], average="macro") for y, predicted in results]
            cells.append(f"{format_accuracy(results, 'svc')} / {100 * np.mean(f1):.2f}")
        rows.append([n_windows, "{} / {}".format(*published), *cells])
    print_table("Table 2: accuracy / macro F1 by sample size", ["windows", "paper", *SPLITS], rows)


def reproduce_table_3(run):
    rows = []
    for model, published in zip(MODELS, TABLE_4[70], strict=True):
        cells = [compute_accuracy_cell(run, split, 70, model) for split in ABLATION_SPLITS]
        rows.append([model, published, *cells])
    cells = [format_percent(run.call_per_seed(score_svm_only, split)) for split in ABLATION_SPLITS]
    rows.append(["both, SVM", SVM_ONLY_ACCURACY, *cells])
    print_table("Table 3: ablations", ["model", "paper", *ABLATION_SPLITS], rows)


def reproduce_table_4(run):
    rows = []
    for index, model in enumerate(MODELS):
        rows.append([model, "paper", *(published[index] for published in TABLE_4.values())])
        for split in SPLITS if model == "both, CNN, SVM" else ABLATION_SPLITS:
            cells = [compute_accuracy_cell(run, split, n_train, model) for n_train in TABLE_4]
            rows.append(["", split, *cells])
    print_table("Table 4: accuracy by windows per class", ["model", "split", *TABLE_4], rows)


def load_speed_ramps(use_ottawa):
    """Return one recording for each of five states at rising and at falling speed."""
    if use_ottawa:
        ottawa = sk.fetch_ottawa(speeds=("rising", "falling"), trials=1)
        return ottawa.data, ottawa.target
    states = ("healthy", "inner", "outer", "ball", "inner+outer+ball")
    data, labels = [], []
    for seed, (name, rpm) in enumerate({"rising": (840, 1440), "falling": (1440, 840)}.items()):
        options = {"faults": states, "duration": 10, "fs": 20000, "rpm": rpm, "random_state": seed}
        data += sk.make_bearing_signals(1, **options).data
        labels += [f"{state}-{name}" for state in states]
    return data, np.array(labels)


def predict_speed_ramps(source, use_ottawa, split_by_time, streams, seed):
    recordings = load_speed_ramps(use_ottawa)
    if split_by_time:
        train, test = source.split_windows_by_time(recordings, WINDOW_SIZE)
    else:
        windows = protocols.segment_recordings(
            source.crop_for_validation(recordings), WINDOW_SIZE, 100
        )
        train, test = protocols.split_randomly(windows, 700, 300, seed)
    return predict_with_both_heads(train, test, streams, seed, source.simulated)


def get_states(labels):
    """Remove the speed profile from labels such as "inner-rising"."""
    return np.char.partition(labels, "-")[:, 0]


def reproduce_variable_speed(run):
    use_ottawa, rows = run.options.ottawa, []
    for model, published in OTTAWA_ACCURACY.items():
        streams, head = MODELS[model]
        cells = []
        for split_by_time in (False, True):
            results = run.call_per_seed(predict_speed_ramps, use_ottawa, split_by_time, streams)
            state_accuracies = [
                np.mean(get_states(predicted[head]) == get_states(y)) for y, predicted in results
            ]
            cells += [format_accuracy(results, head), format_percent(state_accuracies)]
        rows.append([model, published, *cells])
    title = "Variable speed: " + ("Ottawa" if use_ottawa else "SIMULATED run-ups and run-downs")
    header = ["model", "paper (Ottawa)", "random", "random, state only", "time", "time, state only"]
    print_table(title, header, rows)


if __name__ == "__main__":
    experiments = {
        "table4": reproduce_table_4,
        "table2": reproduce_table_2,
        "table3": reproduce_table_3,
        "speed": reproduce_variable_speed,
    }
    flags = {"--ottawa": "download the Ottawa recordings for 'speed', instead of simulating"}
    Run("dual_stream_paper", __doc__, experiments, flags).run_experiments()
