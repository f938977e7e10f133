"""
The dual-stream paper as a Pipeline
===================================

The method of Symmetry 16(9), 1178, 2024, step by step, on simulated signals: an STFT and a
synchrosqueezed wavelet image, a convolutional branch for each, and an SVC. The network is
sdpkit's default; ``make_dual_stream_pipeline(as_published=True)`` has the paper's settings.
"""

import matplotlib.pyplot as plt
from sklearn.pipeline import make_pipeline

import sdpkit as sk

train = sk.make_bearing_signals(n_per_class=3, duration=1, snr_db=0, random_state=0)
test = sk.make_bearing_signals(n_per_class=3, duration=1, snr_db=0, random_state=1)

model = make_pipeline(
    sk.OverlapSegmenter(1024, fs=train.fs),
    sk.ImageUnion([("STFT", sk.STFTImager()), ("SCWT", sk.SCWTImager())]),
    sk.DualStreamCNNSVC(max_steps=100, random_state=0),
)
model.fit(train.data, train.target)
print(f"Accuracy on other simulated recordings: {model.score(test.data, test.target):.1%}")

# %%
# The input images of the two branches.

display = sk.TimeFrequencyDisplay.from_estimator(model, test.data, test.target)
display.figure_.suptitle("One window of each simulated class")

# %%
# Windows of the test recordings, as images and as the SVC's input features.

display = sk.EmbeddingDisplay.from_estimator(model, test.data, test.target, random_state=0)
display.figure_.suptitle("Simulated test windows")
plt.show()
