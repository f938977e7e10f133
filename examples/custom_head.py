"""
Your own head
=============

``NetworkEmbedder`` trains a network and passes on each window's embedding, so any classifier can
replace the softmax output. With ``memory``, a search over that head trains one network per fold.
The recordings are simulated, with faults weaker than the noise.
"""

import tempfile

import matplotlib.pyplot as plt
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

import sdpkit as sk

train = sk.make_bearing_signals(n_per_class=3, duration=0.5, snr_db=-3, random_state=0)
test = sk.make_bearing_signals(n_per_class=3, duration=0.5, snr_db=-3, random_state=1)

network = sk.DCNNClassifier(filters=(8,), hidden_size=16, max_steps=50, random_state=0)
steps = [
    ("segmenter", sk.OverlapSegmenter(1024)),
    ("imager", sk.STFTImager(image_size=(32, 8))),
    ("embedder", sk.NetworkEmbedder(network)),
    ("head", sk.WindowVotingClassifier(SVC())),
]

# %%
# The grid changes only the last step. So its 12 fits need 3 networks, and the refit one more.

grid = {"head__estimator__C": [1, 10], "head__estimator__gamma": [0.01, 0.1]}
with tempfile.TemporaryDirectory() as cache_directory:
    model = Pipeline(steps, memory=cache_directory)
    search = GridSearchCV(model, grid, scoring=sk.window_scorer(), cv=3)
    search.fit(train.data, train.target)
print(search.best_params_)

# %%
# ``predict`` gives one label per recording. Papers count windows, which ``predict_windows`` lists.

windows = sk.predict_windows(search, test.data)
print(windows.head())

display = ConfusionMatrixDisplay.from_predictions(test.target[windows["row"]], windows["label"])
display.ax_.set_title("Windows of other simulated recordings")
plt.show()
