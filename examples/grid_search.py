"""
Grid search
===========

scikit-learn's searches can tune every step's parameters, including the window size. The folds
hold out whole recordings, which are simulated here, with faults weaker than the noise.
"""

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

import sdpkit as sk

train = sk.make_bearing_signals(n_per_class=6, duration=1, snr_db=-6, random_state=0)
test = sk.make_bearing_signals(n_per_class=6, duration=1, snr_db=-6, random_state=1)

model = Pipeline(
    [
        ("segmenter", sk.OverlapSegmenter(n_windows=8)),
        ("imager", sk.SDPImager(image_size=32, flatten=True)),
        ("classifier", sk.WindowVotingClassifier(LogisticRegression(max_iter=1000))),
    ]
)
grid = {"segmenter__window_size": [512, 4096], "imager__lag": [1, 2, 4, 8]}
search = GridSearchCV(model, grid, cv=3).fit(train.data, train.target)

# %%
# The maximum of many scores is biased upwards, so score the best model on separate recordings.

print(search.best_params_)
print(f"Best cross-validated accuracy: {search.best_score_:.1%}")
print(f"Accuracy on other simulated recordings: {search.score(test.data, test.target):.1%}")

_, ax = plt.subplots(layout="constrained")
by_size = pd.DataFrame(search.cv_results_).groupby("param_segmenter__window_size")
for (size, rows), style in zip(by_size, ["o-", "s--"], strict=True):
    ax.plot(rows.param_imager__lag, 100 * rows.mean_test_score, style, label=f"{size} samples")
ax.set(title="Simulated signals", xlabel="Lag (samples)", ylabel="Cross-validated accuracy (%)")
ax.legend(title="Window")
plt.show()
