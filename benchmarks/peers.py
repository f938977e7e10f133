"""Reference implementations of sdpkit's 64 x 64 images with other libraries, for timing.

`windows` is always `(windows, times)`.
"""

import contextlib
import os
from functools import partial
from importlib import import_module

import numpy as np
import pywt
import scipy.fft
import scipy.signal
import torch

os.environ["SSQ_PARALLEL"] = "0"


def compute_band_spectra(windows):
    """Return the wavelet bands and their spectra: a lower bound on a fusion SDP image's time."""
    bands = pywt.wavedec(windows, "db1", "periodization", level=6)[:0:-1]
    return bands, [scipy.fft.rfft(band) for band in bands]


def compute_packet_spectra(windows):
    """Compute 32 db20 packets and their spectra: a lower bound on the default image's time."""
    packets = windows[:, None]
    for _ in range(5):
        packets = np.concatenate(pywt.dwt(packets, "db20", "periodization"), axis=1)
    return len(scipy.fft.rfft(packets))


def compute_arms(windows):
    """Return the twelve arms of `WaveletFFTFusionSDP()`, each as (windows, dots)."""
    bands, spectra = compute_band_spectra(windows)
    power = sum((band**2).sum(axis=1, keepdims=True) for band in bands) / windows.shape[1]
    arms = []
    for band, spectrum in zip(bands, spectra, strict=True):
        decibels = 20 * np.log10(np.abs(spectrum[:, 1:]) / np.sqrt(band.shape[1] * power) + 1e-9)
        rms = np.sqrt((band**2).mean(axis=1, keepdims=True))
        arms += [0.5 + band / (8 * rms), (decibels + 40) / 65]
    return [arm.clip(0, 1).astype(np.float32) for arm in arms]


def compute_polar_coordinates(arms, lag, gain):
    """Return the `(windows, dots)` radii and angles in radians, for a `gain` in degrees."""
    radii, angles = [], []
    for index, arm in enumerate(arms):
        direction = np.float32(index * np.pi / 6)
        deflection = np.float32(np.radians(gain)) * arm[:, lag:]
        radii += [arm[:, :-lag]] * 2
        angles += [direction + deflection, direction - deflection]
    return np.hstack(radii), np.hstack(angles)


def render_sdp_with_numpy(arms, lag=3, gain=30.0):
    """Return the log of the dots' 2-D histogram, smoothed by a 3 x 3 binomial kernel."""
    radii, angles = compute_polar_coordinates(arms, lag, gain)
    x = np.minimum((32 + 32 * radii * np.cos(angles)).astype(np.int32), 63)
    y = np.minimum((32 - 32 * radii * np.sin(angles)).astype(np.int32), 63)
    pixels = 4096 * np.arange(len(x))[:, None] + 64 * y + x
    counts = np.bincount(pixels.ravel(), minlength=4096 * len(x)).reshape(-1, 64, 64)
    padded = np.pad(counts.astype(np.float32), [(0, 0), (1, 1), (1, 1)])
    row_smoothed = padded[:, :, :-2] + 2 * padded[:, :, 1:-1] + padded[:, :, 2:]
    smoothed = row_smoothed[:, :-2] + 2 * row_smoothed[:, 1:-1] + row_smoothed[:, 2:]
    return np.log1p(smoothed * (4096 / 16 / x.shape[1]))


def render_sdp_with_matplotlib(arms, lag=3, gain=30.0):
    """Render a polar scatter plot for each window, and read it from the canvas in memory."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    images = []
    for radii, angles in zip(*compute_polar_coordinates(arms, lag, gain), strict=True):
        canvas = FigureCanvasAgg(Figure(figsize=(1, 1), dpi=64))
        axes = canvas.figure.add_axes((0, 0, 1, 1), projection="polar", rlim=(0, 1))
        axes.scatter(angles, radii, s=1, c="black", alpha=0.1, linewidths=0)
        axes.set_axis_off()
        canvas.draw()
        images.append(1 - np.asarray(canvas.buffer_rgba())[..., 0] / 255)
    return np.array(images)


def _standardize_windows(windows, dtype=np.float32):
    centered = windows - windows.mean(axis=1, keepdims=True)
    return (centered / centered.std(axis=1, keepdims=True)).astype(dtype)


def compute_stft_with_scipy(windows, imager, dtype=np.float32):
    size = len(imager.taper_)
    options = {"boundary": None, "padded": False, "scaling": "psd"}
    *_, stft = scipy.signal.stft(
        _standardize_windows(windows, dtype),
        nperseg=size,
        noverlap=size - int(imager.starts_[1]),
        **options,
    )
    return np.log10(1 + 1e5 * np.abs(stft[:, 1:, :64]) ** 2) / 7


def compute_stft_with_torch(windows, imager):
    taper, x = torch.from_numpy(imager.taper_), torch.from_numpy(_standardize_windows(windows))
    stft = torch.stft(
        x, len(taper), int(imager.starts_[1]), window=taper, center=False, return_complex=True
    )
    stft = stft[:, 1:, :64]
    return (stft.real.square() + stft.imag.square()).mul_(1e5).add_(1).log10_().div_(7).numpy()


def _downsample_to_image(coefficients):
    """Reduce complex `(frequencies, times)` coefficients to 64 x 64 log power."""
    power = np.abs(coefficients) ** 2
    power = power.reshape(len(power), 64, -1).mean(axis=2)
    return np.log1p(np.add.reduceat(power, np.arange(64) * len(power) // 64))


def make_synchrosqueezers(imager):
    """Return a function from one window to a 64 x 64 image, for each installed library.

    ssqueezepy uses the imager's scales, and audioflux the same number of scales.
    """
    import ssqueezepy

    wavelet, scales = ssqueezepy.Wavelet("gmw"), imager.scales_.astype(np.float32)
    transforms = {
        "ssqueezepy": lambda x: ssqueezepy.ssq_cwt(x, wavelet, scales, preserve_transform=False)
    }
    with contextlib.suppress(ImportError):
        import audioflux

        wsst = audioflux.WSST(len(scales), 10, 12000, low_fre=78.0, bin_per_octave=32)
        transforms["audioflux"] = wsst.wsst
    return {
        name: lambda x, transform=transform: _downsample_to_image(transform(x)[0])
        for name, transform in transforms.items()
    }


def make_wavelet_transforms(imager):
    """Return a function from one float32 window to its complex `(64, times)` CWT, per library.

    All have the imager's frequencies, in descending order, and reuse what they can between windows.
    fcwt has only the Morlet wavelet, which gets the same bandwidth, and does not pad.
    """
    import ssqueezepy

    wavelet = ssqueezepy.Wavelet(("gmw", {"norm": "energy"}))
    scales, frequencies = imager.scales_[::-1].astype(np.float32), imager.frequencies_

    def transform_with_ssqueezepy(x, padtype):
        return ssqueezepy.cwt(x, wavelet, scales, l1_norm=False, padtype=padtype)[0]

    transforms = {
        "ssqueezepy's `cwt`": partial(transform_with_ssqueezepy, padtype="symmetric"),
        "the same, without padding": partial(transform_with_ssqueezepy, padtype=None),
    }
    with contextlib.suppress(ImportError):
        import fcwt

        morlet, fs = fcwt.Morlet(np.sqrt(3 * 60) / (2 * np.pi)), 12_000
        band = fs * frequencies[[0, -1]]
        grid = fcwt.Scales(morlet, fcwt.FCWT_LOGSCALES, fs, *band, len(scales))
        plan = fcwt.FCWT(morlet, 1, False, False)  # one thread, no stored plan, no normalisation
        output = np.empty((len(scales), imager.window_size_), np.complex64)

        def transform_with_fcwt(x, wavelet=morlet):  # the default keeps the wavelet alive
            plan.cwt(x, grid, output)
            return output

        transforms["fcwt"] = transform_with_fcwt
    return transforms


def compute_variational_modes(package, windows):
    """Return the modes that vmdpy or fast-vmdpy gives each window, by ascending frequency."""
    results = (import_module(package).VMD(x, 2000, 0, 6, 0, 1, 1e-7) for x in windows)
    return [modes[np.argsort(centers[-1])] for modes, _, centers in results]


def convert_to_scalogram(coefficients):
    """Reduce `(frequencies, times)`, in descending order, to 64 columns of log power."""
    power = np.abs(coefficients[::-1]) ** 2
    return np.log(power.reshape(len(power), 64, -1).mean(axis=2))


def select_interior(scalogram):
    """Return the part of `(..., 64, 64)` that no library's padding or normalisation affects."""
    interior = scalogram[..., 32:60, 8:-8]
    return interior - interior.mean(axis=-1, keepdims=True)
