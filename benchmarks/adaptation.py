"""Accuracy by window at half the training speed, with and without skada's domain adaptation.

Training gets the first 70% of each recording: labelled at the source speed, and unlabelled at the
target speed. The test windows are the last 30% of the target recordings. So the protocol is
transductive by recording, although no test sample is seen. The features and the method are chosen
on UESTC and ADI, and then tested on HIT.
"""

import warnings

import numpy as np
import skada
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sdpkit as sk
from benchmarks.common import Run, format_percent, limit_training, print_table
from benchmarks.protocols import N_TEST, N_TRAIN

WINDOW_SIZE = 4096
N_SELECTION_SEEDS = 2
SELECTION_PAIRS = [
    ("UESTC", 1400, 800),
    ("UESTC", 800, 1400),
    ("ADI", 2400, 1200),
    ("ADI", 1200, 2400),
]
TEST_PAIR = ("HIT", 1200, 600)
N_PARTIAL_CLASSES = 3  # of the target that lacks classes; on HIT, healthy and two inner-race faults
FEATURES = ("spectra", "embeddings", "dual-stream embeddings")
FACTORIES = {"spectrum": sk.make_spectrum_pipeline, "dual stream": sk.make_dual_stream_pipeline}
ADAPTERS = {
    "none": lambda: [],
    "CORAL": lambda: [skada.CORALAdapter()],
    "subspace alignment": lambda: [skada.SubspaceAlignmentAdapter(16, random_state=0)],
    "linear transport": lambda: [skada.LinearOTMappingAdapter(reg=1e-3)],
    "optimal transport": lambda: [skada.OTMappingAdapter()],
    "entropic transport": lambda: [skada.EntropicOTMappingAdapter(0.01, norm="max")],
}


def load_recordings(source, rig, rpm):
    if rig == "ADI":
        return source.load_adi(rpm, 0)
    return source.load_hit(rpm) if rig == "HIT" else source.load_uestc(rpm)


def split_pair(source, pair):
    """Return the labelled source, the target for training, and the target for testing."""
    rig, *speeds = pair
    recordings = (load_recordings(source, rig, rpm) for rpm in speeds)
    (labeled, _), (unlabeled, test) = map(source.split_recordings, recordings)
    return labeled, unlabeled, test


def make_feature_pipeline(features, seed, n_windows):
    if features == "spectra":  # the logarithmic spectrogram's mean over time
        average = FunctionTransformer(np.mean, kw_args={"axis": -1})
        steps = sk.STFTImager(image_size=(128, 32)), average
    elif features == "dual-stream embeddings":
        model = sk.make_dual_stream_pipeline(WINDOW_SIZE, random_state=seed)
        network = model["classifier"].set_params(head="softmax")  # the SVC would not be used
        steps = model["augmenter"], model["imager"], sk.NetworkEmbedder(network)
    else:
        network = sk.DCNNClassifier(random_state=seed)
        steps = sk.STFTImager(image_size=(128, 32)), sk.NetworkEmbedder(network)
    return make_pipeline(sk.OverlapSegmenter(WINDOW_SIZE, n_windows=n_windows), *steps)


def make_head(method):
    classifier = LogisticRegression(max_iter=2000)
    return sk.WindowVotingClassifier(skada.make_da_pipeline(*ADAPTERS[method](), classifier))


def score_methods(source, pair, features, seed):
    """Return each method's accuracies, for a target of all classes and for one of a few."""
    (X_source, y_source), (X_target, _), (X_test, y_test) = split_pair(source, pair)
    extractor = make_feature_pipeline(features, seed, 8 if source.simulated else N_TRAIN)
    limit_training(extractor, source.simulated).fit(X_source, y_source)  # once for all heads
    X = extractor.transform([*X_source, *X_target]).astype(float)  # for singular covariances
    X_test = extractor.set_params(overlapsegmenter__n_windows=N_TEST).transform(X_test)
    y = np.array([*y_source, *["unknown"] * len(X_target)])
    domains = np.where(y == "unknown", -1, 1)

    def score_method(method, n_classes):
        rows = slice(len(X_source) + n_classes)
        with warnings.catch_warnings(action="ignore"):  # of the solvers' iteration limits
            head = make_head(method).fit(X[rows], y[rows], sample_domain=domains[rows])
        return sk.window_scorer()(head, X_test[:n_classes], y_test[:n_classes])

    class_counts = [len(y_test), N_PARTIAL_CLASSES] if pair == TEST_PAIR else [len(y_test)]
    methods = list(ADAPTERS)[: 2 if source.simulated else None]
    return {method: [score_method(method, count) for count in class_counts] for method in methods}


def score_factory(source, name, seed):
    """Return the accuracies of a factory's pipeline that is trained on the source alone."""
    train, _, (X_test, y_test) = split_pair(source, TEST_PAIR)
    model = FACTORIES[name](WINDOW_SIZE, random_state=seed)
    model.set_params(segmenter__n_windows=2 if source.simulated else N_TRAIN)
    limit_training(model, source.simulated).fit(*train)
    table = sk.predict_windows(model, X_test, n_windows=N_TEST)
    is_correct = table["label"] == y_test[table["row"]]
    return [is_correct.mean(), is_correct[table["row"] < N_PARTIAL_CLASSES].mean()]


def list_accuracies(run, pair, features, n_seeds=None):
    """Return each method's `(seeds, targets)`. Spectra do not depend on the seed."""
    seeds = run.seeds[: 1 if features == "spectra" else n_seeds]
    by_seed = [run.call_cached(score_methods, run.source, pair, features, seed) for seed in seeds]
    return {method: np.array([result[method] for result in by_seed]) for method in by_seed[0]}


def select_method(run):
    """Print the accuracies on the other rigs, and return the best features and method."""
    pairs, accuracies = SELECTION_PAIRS[: 1 if run.quick else None], {}
    for features in FEATURES:
        by_pair = [list_accuracies(run, pair, features, N_SELECTION_SEEDS) for pair in pairs]
        for method in by_pair[0]:
            accuracies[features, method] = [result[method].mean() for result in by_pair]
    names = [f"{rig}, {source_rpm} to {target_rpm} rpm" for rig, source_rpm, target_rpm in pairs]
    rows = [
        [*key, *(f"{100 * value:.1f}" for value in (*values, np.mean(values)))]
        for key, values in accuracies.items()
    ]
    print_table("Selection on other rigs", ["features", "adaptation", *names, "mean"], rows)
    return max(accuracies, key=lambda key: np.mean(accuracies[key]))


def report_hit(run):
    selected, rows = select_method(run), []
    for name in FACTORIES:
        accuracies = np.array(run.call_per_seed(score_factory, name))
        rows.append([f"{name} pipeline", "none", *map(format_percent, accuracies.T)])
    for features in FEATURES:
        for method, accuracies in list_accuracies(run, TEST_PAIR, features).items():
            label = f"{method} (selected)" if (features, method) == selected else method
            rows.append([features, label, *map(format_percent, accuracies.T)])
    header = ["features", "adaptation", "all classes", f"target of {N_PARTIAL_CLASSES} classes"]
    print_table("HIT from 1200 to 600 rpm, transductive", header, rows)


if __name__ == "__main__":
    Run("adaptation", __doc__, {"hit": report_hit}).run_experiments()
