"""
Domain adaptation with skada
============================

A second sensor has another frequency response, and its recordings have no labels.
`skada <https://scikit-adaptation.github.io>`_ aligns the features of the two sensors' windows.
The recordings are simulated, and a low-pass filter stands for the second sensor.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import lfilter
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.pipeline import make_pipeline

import sdpkit as sk

source, target, test = (
    sk.make_bearing_signals(n_per_class=2, duration=1, random_state=seed) for seed in range(3)
)
X_target, X_test = (lfilter([1], [1, -0.9], signals.data) for signals in (target, test))

# %%
# ``sample_domain`` has one entry per row, and is negative for the target. Those rows have a
# placeholder in ``y``. A head that does not adapt is trained on the source rows alone.

X = [*source.data, *X_target]
y = [*source.target, *["unknown"] * len(X_target)]
sample_domain = np.repeat([1, -1], [len(source.data), len(X_target)])

_, axes = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
with config_context(enable_metadata_routing=True):
    import skada  # outside this block, it enables metadata routing for the whole program

    classifier = LogisticRegression(max_iter=1000)
    heads = {"Without adaptation": classifier, "CORAL": skada.CORAL(classifier)}
    for ax, (name, head) in zip(axes, heads.items(), strict=True):
        model = make_pipeline(
            sk.OverlapSegmenter(1024),
            sk.STFTImager(image_size=(32, 8), flatten=True),
            sk.WindowVotingClassifier(head),
        ).fit(X, y, sample_domain=sample_domain)
        windows = sk.predict_windows(model, X_test)
        true_labels = test.target[windows["row"]]
        ConfusionMatrixDisplay.from_predictions(
            true_labels, windows["label"], ax=ax, colorbar=False
        )
        ax.set_title(f"{name}: {np.mean(windows['label'] == true_labels):.0%} of windows")
plt.show()
