"""
The pyts baselines
==================

Gramian angular fields, Markov transition fields and recurrence plots beside a dot pattern, each
with the same small network, on simulated signals. pyts compiles its kernels as it is imported,
which takes about 20 seconds.
"""

import matplotlib.pyplot as plt
from sklearn.pipeline import make_pipeline

import sdpkit as sk

train = sk.make_bearing_signals(n_per_class=3, duration=1, random_state=0)
test = sk.make_bearing_signals(n_per_class=3, duration=1, random_state=1)
segmenter = sk.OverlapSegmenter(512, n_windows=15)
windows, labels, _ = segmenter.segment(test.data, test.target)

imagers = {
    "GAF": sk.PytsImager("gaf", image_size=32),
    "MTF": sk.PytsImager("mtf", image_size=32),
    "Recurrence": sk.PytsImager("rp", image_size=32),
    "SDP": sk.SDPImager(image_size=32),
}
for name, imager in imagers.items():
    model = make_pipeline(segmenter, imager, sk.DCNNClassifier(max_steps=100, random_state=0))
    model.fit(train.data, train.target)
    print(f"{name}: {model.score(windows, labels):.1%} of the windows of other recordings")

# %%
# An ``ImageUnion`` computes all four images in one call.

display = sk.ImageDisplay.from_estimator(sk.ImageUnion(list(imagers.items())), windows, labels)
display.figure_.suptitle("One window of each simulated class")
plt.show()
