"""
The fusion SDP paper as a Pipeline
==================================

The method of Liang, Song, Liao and Jia (Sensors 24(13), 4186, 2024), step by step, on simulated
signals. The search and the training are shortened here;
``make_sdp_pipeline(as_published=True)`` has the paper's settings.
"""

import matplotlib.pyplot as plt
from sklearn.pipeline import make_pipeline

import sdpkit as sk

train = sk.make_bearing_signals(n_per_class=4, random_state=0)
test = sk.make_bearing_signals(n_per_class=3, random_state=1)

# %%
# The lag determines the shape of a dot pattern's arms, and the gain their angular width.

plain_imager = sk.SDPImager(image_size=128)
display = sk.LagGainDisplay.from_estimator(
    plain_imager, test.data[:1], lags=[1, 4], gains=[20, 40, 60]
)
display.figure_.suptitle("A plain dot pattern of a simulated healthy bearing")

# %%
# The bat algorithm tunes both on the training windows, to separate the classes' images.

model = make_pipeline(
    sk.HighPassFilter(50, fs=train.fs),
    sk.OverlapSegmenter(8192, n_windows=12),
    sk.BatSDPSearchCV(sk.WaveletFFTFusionSDP(wavelet="db1", level=6), n_iter=20, random_state=0),
    sk.DCNNClassifier(max_epochs=12, validation_fraction=0.25, random_state=0),
)
model.fit(train.data, train.target)
print(model["batsdpsearchcv"].best_params_)
print(f"Accuracy on other simulated recordings: {model.score(test.data, test.target):.1%}")

sk.BatSearchDisplay.from_estimator(model).figure_.suptitle("The search, on simulated signals")

# %%
# Each of the six wavelet bands gives two arms: the band, and its spectrum.

display = sk.DotPatternDisplay.from_estimator(model, test.data, test.target)
display.figure_.suptitle("Fused dot patterns of simulated signals")

# %%
# The validation curves come from whole recordings that the network did not train on.

sk.TrainingDisplay.from_estimator(model).figure_.suptitle("Training on simulated signals")
plt.show()

# sphinx_gallery_thumbnail_number = 3
