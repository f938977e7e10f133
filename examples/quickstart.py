"""
Quick start
===========

Train both default pipelines, and score them on held-out recordings.

The signals are simulated. ``python examples/quickstart.py --cwru`` uses those of the Case Western
Reserve University Bearing Data Center instead, and downloads them once.
"""

import argparse
import importlib.util
import time

from sklearn.metrics import ConfusionMatrixDisplay, accuracy_score

import sdpkit as sk

parser = argparse.ArgumentParser(description="Train and score both default pipelines.")
parser.add_argument("--cwru", action="store_true", help="use the CWRU recordings")
use_cwru = parser.parse_args().cwru

if use_cwru:
    train, test = sk.fetch_cwru(loads=[0, 1]), sk.fetch_cwru(loads=[2])
    print("CWRU: trained at 0 and 1 hp, tested at 2 hp. The bearings are the same in both.")
else:
    train = sk.make_bearing_signals(n_per_class=3, rpm=1800, random_state=0)
    test = sk.make_bearing_signals(n_per_class=3, rpm=1750, random_state=1)
    print("Simulated signals: trained at 1800 rpm, tested on other recordings at 1750 rpm.")

# %%
# A pipeline takes whole recordings, and predicts one label for each. To score single windows too,
# segment the test recordings, and pass each window as a separate recording.

models = {
    "Fusion SDP": sk.make_sdp_pipeline(fs=train.fs, random_state=0),
    "Dual stream": sk.make_dual_stream_pipeline(fs=train.fs, random_state=0),
}
window_results = {}  # each model's true and predicted labels
for name, model in models.items():
    start = time.perf_counter()
    model.fit(train.data, train.target)
    seconds = time.perf_counter() - start

    segmenter = sk.OverlapSegmenter(model["segmenter"].window_size, overlap=0)
    windows, labels, _ = segmenter.segment(test.data, test.target)
    window_results[name] = labels, model.predict(windows)
    print(
        f"{name}: {model.score(test.data, test.target):.1%} of {len(test.data)} recordings and "
        f"{accuracy_score(*window_results[name]):.1%} of {len(windows)} windows correct; "
        f"trained in {seconds:.0f} s"
    )

# %%
# With matplotlib installed, plot the confusion matrices.

if importlib.util.find_spec("matplotlib"):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, 2, figsize=(10, 5), layout="constrained")
    for ax, (name, result) in zip(axes, window_results.items(), strict=True):
        ConfusionMatrixDisplay.from_predictions(*result, ax=ax, colorbar=False, xticks_rotation=90)
        ax.set_title(name)
    figure.suptitle(f"Test windows, {'CWRU' if use_cwru else 'simulated'}")
    plt.show()
