"""Tacholess order tracking: the relative shaft speed from the shift of spectral peaks.

On a logarithmic order axis a change of speed shifts all peaks equally, so the cross-correlation of
two short-time spectra measures the ratio of their speeds.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.ndimage import gaussian_filter1d

from sdpkit._utils.registry import saved_as
from sdpkit.signal._interpolation import find_parabola_vertex, interpolate_linear
from sdpkit.signal._spectra import compute_periodogram, estimate_noise_floor


@saved_as("tracking_tuning")
@dataclass(frozen=True)
class TrackingTuning:
    """The short-time spectra and the speed's path. Older models rely on the field defaults."""

    frame_revolutions: int = 8
    hop_revolutions: int = 3
    zero_padding: int = 3  # FFT length over frame length
    floor_orders: int = 6  # block width of the noise floor's median
    peak_ratio_scale: int = 4  # a bin under this peak-to-floor power ratio contributes little
    min_order: float = 0.8  # start of the logarithmic order axis
    log_order_step: float = 0.002  # its spacing
    n_template_iterations: int = 3
    min_speed_change: float = 0.0  # relative and peak to peak; a smaller one ends the iterations
    correlation_weight: int = 10  # the log-likelihood of a frame's median correlation range
    speed_change_std: float = 0.01  # relative change between consecutive frames
    max_speed_change: float = 0.03  # likewise
    smoothing_std_frames: float = 1.3  # of the Gaussian filter of the path
    padding_frames: int = 7  # extrapolated at each end, for that filter


DEFAULT_TRACKING_TUNING = TrackingTuning()


def track_spectral_peaks(
    series: np.ndarray,
    samples_per_revolution: float,
    max_order: float,
    max_deviation: float,
    tuning: TrackingTuning = DEFAULT_TRACKING_TUNING,
) -> np.ndarray:
    """Return the speed ``(samples,)``, over its mean, of signals or envelopes ``(rows, samples)``.

    Each frame's spectrum up to ``max_order`` is aligned with a template: first the frame with the
    strongest peaks, then the mean of the other aligned frames. ``max_deviation`` limits the
    relative difference between a frame's speed and the template's.
    """
    n_samples = series.shape[1]
    if n_samples < 2 * round(tuning.frame_revolutions * samples_per_revolution):
        return np.ones(n_samples)
    centers, scores = _score_log_orders(series, samples_per_revolution, max_order, tuning)

    max_shift = round(max_deviation / tuning.log_order_step)
    lags = np.arange(-max_shift, max_shift + 1)
    n_fft = fft.next_fast_len(scores.shape[1] + 2 * max_shift, real=True)
    transforms = fft.rfft(scores, n_fft)  # correlations and fractional shifts are products here
    template = transforms[np.square(scores).sum(axis=1).argmax()]
    shifts = np.zeros(len(scores))
    for iteration in range(1, tuning.n_template_iterations + 1):
        correlations = fft.irfft(transforms * template.conj(), n_fft)[:, lags]
        previous_shifts, shifts = shifts, _find_viterbi_path(correlations, tuning) - max_shift
        has_converged = (
            np.ptp(shifts - previous_shifts) * tuning.log_order_step < tuning.min_speed_change
        )
        if has_converged or iteration == tuning.n_template_iterations:
            break
        phases = 2 * np.pi / n_fft * np.outer(shifts, np.arange(transforms.shape[1]))
        phases = phases.astype(np.float32)
        aligned = transforms * (np.cos(phases) + 1j * np.sin(phases))
        template = (aligned.sum(axis=0) - aligned) / (len(scores) - 1)  # leave-one-out means

    centers = np.pad(centers, tuning.padding_frames, "reflect", reflect_type="odd")
    frame_speeds = np.exp(tuning.log_order_step * _smooth_path(shifts, tuning))
    speed = np.interp(np.arange(n_samples), centers, frame_speeds)
    return speed / speed.mean()


def compute_angular_positions(speed: np.ndarray, count: int, step: float) -> np.ndarray:
    """Return the ``count`` fractional sample indices at which the angle is a multiple of ``step``.

    ``speed`` of shape ``(samples,)`` is the angle per sample, in the unit of ``step``.
    """
    angle = np.cumsum(speed, dtype=float) - (speed + speed[0]) / 2  # the trapezoidal rule
    return np.interp(step * np.arange(count), angle, np.arange(len(speed)))


def _score_log_orders(
    series: np.ndarray, samples_per_revolution: float, max_order: float, tuning: TrackingTuning
) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's central index, and its zero-mean peak scores ``(frames, log orders)``.

    The scores are summed over the rows of ``series``.
    """
    frame_size = round(tuning.frame_revolutions * samples_per_revolution)
    last_start, hop = series.shape[1] - frame_size, tuning.hop_revolutions * samples_per_revolution
    starts = np.linspace(0, last_start, round(last_start / hop) + 1).astype(int)
    n_fft = fft.next_fast_len(tuning.zero_padding * frame_size, real=True)
    bins_per_order = n_fft / samples_per_revolution
    n_bins = min(int(max_order * bins_per_order), n_fft // 2)
    window = np.hanning(frame_size).astype(np.float32)
    floor_width = round(tuning.floor_orders * bins_per_order)
    scores = np.zeros((len(starts), n_bins))
    for row in series:
        frames = sliding_window_view(row, frame_size)[starts]
        power = compute_periodogram(frames, window, detrend="mean", n_fft=n_fft, n_bins=n_bins)
        floor = estimate_noise_floor(power.mean(axis=0)[None], floor_width, len(starts))
        scores += np.log1p(np.square(power / floor / tuning.peak_ratio_scale))
    last_order = (n_bins - 1) / bins_per_order
    orders = np.exp(np.arange(np.log(tuning.min_order), np.log(last_order), tuning.log_order_step))
    scores = interpolate_linear(scores, orders * bins_per_order)
    # Peaks at low orders are wider on this axis, and would dominate without the weighting.
    scores = (scores - scores.mean(axis=1, keepdims=True)) * np.sqrt(orders)
    return starts + frame_size / 2, scores.astype(np.float32)


def _find_viterbi_path(correlations: np.ndarray, tuning: TrackingTuning) -> np.ndarray:
    """Return a fractional column index per row of ``(frames, lags)``, by the Viterbi algorithm.

    The path maximises the summed correlation, minus a Gaussian cost for each change of lag.
    """
    n_frames, n_lags = correlations.shape
    median_range = np.median(np.ptp(correlations, axis=1)) or 1
    scores = correlations / median_range * tuning.correlation_weight
    max_step = round(tuning.max_speed_change / tuning.log_order_step)
    speed_changes = np.arange(-max_step, max_step + 1) * tuning.log_order_step
    costs = np.square(speed_changes / tuning.speed_change_std) / 2
    padded = np.full(n_lags + 2 * max_step, -np.inf)
    # Two views of `padded`: the best total at each lag, and the totals that can precede each lag.
    totals, predecessors = padded[max_step:-max_step], sliding_window_view(padded, len(costs))
    totals[:] = scores[0]
    columns, backpointers = np.arange(n_lags), []
    for frame_scores in scores[1:]:
        candidates = predecessors - costs
        backpointers.append(candidates.argmax(axis=1))
        totals[:] = candidates[columns, backpointers[-1]] + frame_scores
    reversed_path = [totals.argmax()]
    for pointers in reversed(backpointers):
        reversed_path.append(reversed_path[-1] + pointers[reversed_path[-1]] - max_step)
    path = np.clip(reversed_path[::-1], 1, n_lags - 2)
    left, center, right = (scores[np.arange(n_frames), path + offset] for offset in (-1, 0, 1))
    return path + np.clip(find_parabola_vertex(left, center, right), -1, 1)


def _smooth_path(path: np.ndarray, tuning: TrackingTuning) -> np.ndarray:
    """Extrapolate ``(frames,)`` linearly by ``padding_frames`` at each end, and smooth it."""
    n_fitted, outside = min(len(path), tuning.padding_frames), np.arange(-tuning.padding_frames, 0)
    ends, center = np.array([path[:n_fitted], path[::-1][:n_fitted]]), (n_fitted - 1) / 2
    ramp = np.arange(n_fitted) - center
    slopes = ends @ ramp / (ramp @ ramp)  # by least squares
    before, after = ends.mean(axis=1, keepdims=True) + np.outer(slopes, outside - center)
    padded = np.concatenate([before, path, after[::-1]])
    return gaussian_filter1d(padded, tuning.smoothing_std_frames)
