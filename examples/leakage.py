"""
Data leakage in cross-validation
================================

Windows of one recording overlap, and come from the same machine. If they are shuffled into folds,
a model can score well by recognising the recording instead of the fault.

Here each simulated machine has different resonances, and one recording.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import sdpkit as sk

rng = np.random.default_rng(0)


def simulate_machines(n_per_class):
    labels = np.repeat(["healthy", "inner", "outer", "ball"], n_per_class)
    signals = []
    for label in labels:
        resonances = np.array([1400, 2800, 4100]) * rng.uniform(0.75, 1.25, 3)
        options = {"duration": 0.5, "snr_db": -3, "resonances": resonances, "random_state": rng}
        signals += sk.make_bearing_signals(1, faults=[label], **options).data
    return signals, labels


X, y = simulate_machines(n_per_class=12)
segmenter = sk.OverlapSegmenter(1024, overlap=0.9)
imager = sk.STFTImager(image_size=(64, 8), flatten=True)
window_model = make_pipeline(imager, KNeighborsClassifier())

# %%
# With leakage: segment first, and shuffle the windows.

windows, labels, recordings = segmenter.segment(X, y)
shuffled = StratifiedKFold(4, shuffle=True, random_state=0)
scores = {"Shuffled windows (leaky)": cross_val_score(window_model, windows, labels, cv=shuffled)}

# %%
# Without leakage: keep each recording in one fold. Pass the recording indices as ``groups``, or
# put the segmenter in the pipeline, so that scikit-learn splits before the segmentation.

scores["Windows grouped by recording"] = cross_val_score(
    window_model, windows, labels, groups=recordings, cv=StratifiedGroupKFold(4)
)
recording_model = make_pipeline(
    segmenter, imager, sk.WindowVotingClassifier(KNeighborsClassifier())
)
scores["Segmenter in the pipeline"] = cross_val_score(recording_model, X, y, cv=4)

# %%
# A score should estimate the accuracy on new machines. The grouped scores have a high variance,
# with only 48 machines, but the leaky one is far too high.

new_windows, new_labels, _ = segmenter.segment(*simulate_machines(n_per_class=25))
scores["Windows of 100 new machines"] = window_model.fit(windows, labels).score(
    new_windows, new_labels
)

percent = {name: 100 * np.mean(score) for name, score in scores.items()}
for name, value in percent.items():
    print(f"{name}: {value:.0f}%")

_, ax = plt.subplots(figsize=(7, 3), layout="constrained")
bars = ax.barh(list(percent), percent.values(), color=["#D55E00", "#0072B2", "#0072B2", "0.5"])
ax.bar_label(bars, fmt="%.0f%%", padding=-35, color="white")
ax.set(title="Simulated machines", xlabel="Accuracy (%)", xlim=(0, 100))
ax.invert_yaxis()
plt.show()
