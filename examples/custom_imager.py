"""
Your own imager
===============

``FunctionImager`` makes a pipeline step of any function from signals to images, and a subclass of
``CustomImager`` adds parameters that a search can tune. Both combine with the built-in imagers. The
recordings are simulated.
"""

from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import hilbert, spectrogram
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

import sdpkit as sk


def compute_mel_spectrogram(signals, fs, n_bands=16):
    """Return the log power ``(n, bands, frames)`` of ``(n, times)``, in triangular mel bands."""
    frequencies, _, power = spectrogram(signals, fs, "hann", nperseg=128, noverlap=0)
    mels = np.log1p(frequencies / 700)
    offsets = mels / mels[-1] * (n_bands + 1) - np.arange(1, n_bands + 1)[:, None]
    return np.log(np.maximum(1 - np.abs(offsets), 0) @ power + 1e-9)


@dataclass(eq=False, repr=False)
class EnvelopeReturnMap(sk.CustomImager):
    """A histogram of each channel's envelope against its own value ``lag`` samples later."""

    lag: int = 10

    def compute_images(self, windows):  # (n, channels, times)
        envelopes = np.abs(hilbert(windows - windows.mean(axis=-1, keepdims=True)))
        envelopes /= envelopes.mean(axis=-1, keepdims=True)
        counts = [
            np.histogram2d(x[: -self.lag], x[self.lag :], bins=16, range=[(0, 4), (0, 4)])[0]
            for x in envelopes.reshape(-1, windows.shape[-1])
        ]
        return np.log1p(counts).reshape(*windows.shape[:2], 16, 16)


train = sk.make_bearing_signals(n_per_class=4, duration=0.4, random_state=0)
imagers = [
    ("mel", sk.FunctionImager(compute_mel_spectrogram, kw_args={"fs": train.fs})),
    ("return_map", EnvelopeReturnMap()),
    ("cwt", sk.CWTImager(image_size=16)),
]
model = Pipeline(
    [
        ("segmenter", sk.OverlapSegmenter(2048, fs=train.fs)),
        ("imager", sk.ImageUnion(imagers, flatten=True)),
        ("classifier", sk.WindowVotingClassifier(LogisticRegression(max_iter=1000))),
    ]
)
grid = [{"imager__return_map__lag": [3, 30]}, {"imager__return_map": ["drop"]}]
search = GridSearchCV(model, grid, cv=2, scoring="neg_log_loss").fit(train.data, train.target)
print(f"Best: {search.best_params_}")

sk.ImageDisplay.from_estimator(model.fit(train.data, train.target), train.data, train.target)
plt.show()

# %%
# ``CyclicSpectrumImager`` has shaft orders along its columns. A fault keeps its column on a machine
# with other resonances at half the speed, so a classifier carries over.

options = {"faults": ["inner", "outer"], "duration": 1.0, "rpm_channel": True}
first = sk.make_bearing_signals(1, rpm=1800, random_state=0, **options)
second = sk.make_bearing_signals(
    1, rpm=900, resonances=(900, 5000, 2100), random_state=1, **options
)
labels = [f"{fault}, {rpm} rpm" for rpm in (1800, 900) for fault in options["faults"]]
imager = sk.CyclicSpectrumImager(first.fs, rpm_channel=-1)
sk.TimeFrequencyDisplay.from_estimator(imager, [*first.data, *second.data], labels)
plt.show()
