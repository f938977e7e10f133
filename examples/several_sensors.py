"""
Several sensors
===============

A recording of several sensors is ``(channels, times)``. Each channel becomes separate image planes,
and the network uses all of them. In these simulated signals, channel 1 is further from the bearing.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.pipeline import make_pipeline

import sdpkit as sk

options = {"n_per_class": 3, "duration": 1, "snr_db": -3, "n_channels": 2}
train = sk.make_bearing_signals(**options, random_state=0)
test = sk.make_bearing_signals(**options, random_state=1)
print("A simulated recording:", train.data[0].shape)

model = make_pipeline(
    sk.OverlapSegmenter(1024, fs=train.fs),
    sk.STFTImager(image_size=32),
    sk.DCNNClassifier(max_steps=150, random_state=0),
)
windows, labels, _ = sk.OverlapSegmenter(1024, overlap=0).segment(test.data, test.target)
for channels in ([1], [0], [0, 1]):
    model.fit(np.array(train.data)[:, channels], train.target)
    score = model.score(windows[:, channels], labels)
    print(f"Channels {channels}: {score:.1%} of the windows of other recordings")

display = sk.TimeFrequencyDisplay.from_estimator(model, test.data, test.target)
display.figure_.suptitle("Two simulated sensors")
plt.show()
