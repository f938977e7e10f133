"""
What a network responds to
==========================

Class activation maps mark the regions of an image that raise a network's score for a class. Here
they are drawn for one window of each simulated class, from recordings that were not in training.
"""

import matplotlib.pyplot as plt
from sklearn.pipeline import make_pipeline

import sdpkit as sk

train = sk.make_bearing_signals(n_per_class=3, duration=1, random_state=0)
test = sk.make_bearing_signals(n_per_class=1, duration=1, random_state=1)


def plot_maps(imager, title):
    classifier = sk.DCNNClassifier(max_steps=60, batch_size=16, random_state=0)
    model = make_pipeline(sk.OverlapSegmenter(2048, fs=train.fs), imager, classifier)
    model.fit(train.data, train.target)
    print(f"Accuracy: {model.score(test.data, test.target):.0%}")
    sk.GradCAMDisplay.from_estimator(model, test.data, test.target).figure_.suptitle(title)


# %%
# On a spectrogram, the map has axes in seconds and Hz.

plot_maps(sk.STFTImager(), "Spectrograms of simulated signals")

# %%
# On a fused dot pattern, it shows which wavelet band, or which band's spectrum, contributes.

plot_maps(sk.WaveletFFTFusionSDP(), "Dot patterns of simulated signals")
plt.show()
