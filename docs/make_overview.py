"""Plot the README's figure from simulated signals: python docs/make_overview.py"""

from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

import sdpkit as sk

signals = sk.make_bearing_signals(n_per_class=1, duration=1, snr_db=12, random_state=0)
class_names = ["Healthy", "Inner race", "Outer race", "Ball"]
# By row title: the display, the imager, and the window length in samples.
rows = {
    "Dot pattern": (sk.DotPatternDisplay, sk.SDPImager(lag=2, image_size=128), 12000),
    "STFT": (sk.TimeFrequencyDisplay, sk.STFTImager(64, fs=signals.fs, floor_db=-20), 1024),
    "SCWT": (sk.TimeFrequencyDisplay, sk.SCWTImager(time_step=1, fs=signals.fs), 1024),
}

plt.rcParams["font.size"] = 12
figure, axes = plt.subplots(3, 4, figsize=(10, 6.4), layout="constrained")
for row, (title, (display, imager, n_samples)) in zip(axes, rows.items(), strict=True):
    display.from_estimator(imager, [x[:n_samples] for x in signals.data], ax=row)
    figure.axes[-1].remove()  # the colour bar
    for ax in row:
        ax.set_title("")
        ax.label_outer()
    row[0].set_ylabel(f"{title}\n{row[0].get_ylabel()}")
for ax, name in zip(axes[0], class_names, strict=True):
    ax.set_title(name)
for ax in axes[1:].flat:
    ax.set(xlim=axes[1, 0].get_xlim(), xticks=[0.02, 0.04, 0.06])
figure.suptitle("Four simulated bearings, as sdpkit draws them")

path = Path(__file__).with_name("overview.png")
figure.savefig(path, dpi=120)
palette_image = Image.open(path).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=1)
palette_image.save(path, optimize=True)
