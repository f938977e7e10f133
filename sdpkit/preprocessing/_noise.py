"""Data augmentation with interference, and with changes of transfer path and speed."""

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.spatial.distance import pdist, squareform
from sklearn.utils import check_scalar

from sdpkit._utils.memory import allocate_array
from sdpkit._utils.registry import saved_as
from sdpkit._utils.sampling import select_evenly_spaced_indices
from sdpkit._validation.arrays import CHUNK_SAMPLES, Batch, Rows, check_windows
from sdpkit._validation.estimator import RowEstimator
from sdpkit._validation.metadata import find_source_rows, take_targets
from sdpkit._validation.output import RowTransformerMixin
from sdpkit._validation.parameters import check_count, check_positive, make_generator
from sdpkit._validation.speed import get_speed_channel
from sdpkit.signal._noise import NOISE_KINDS, check_noise_kind, generate_noise
from sdpkit.signal._perturbation import perturb_windows
from sdpkit.signal._spectra import average_bands, compute_periodogram
from sdpkit.signal._statistics import center_signals

MAX_POOL_SAMPLES = 2**22  # the noisy copies share this much noise, since generating it is slow
MIN_CLASS_DISTANCE_DB = 2.3  # color_db is reduced where the classes' spectra are closer than this
N_DISTANCE_BANDS, MAX_WINDOWS_PER_CLASS = 24, 32  # used to measure that distance


def _upgrade_version_1(params: dict[str, Any], state: dict[str, Any]) -> None:
    params.pop("reserve", None)


def _upgrade_version_2(params: dict[str, Any], state: dict[str, Any]) -> None:
    params.update(kind="white", speed_change=0.0)


@saved_as("NoiseAugmenter", upgrades=[_upgrade_version_1, _upgrade_version_2])
@dataclass(eq=False, repr=False)
class NoiseAugmenter(RowTransformerMixin, RowEstimator):
    """Add copies of each window under other conditions while a pipeline is fitted.

    ``fit_transform`` follows each window with its noisy and its coloured copies, inside the
    window's own row, so a copy cannot leak into another fold. ``transform`` returns the windows
    unchanged. The copies are marked, so that a classifier's validation scores only the originals.

    A coloured copy has another transfer path and shaft speed. A noisy copy adds interference to the
    original or to a coloured copy: the stronger the interference, the more often to the original.

    Parameters
    ----------
    n_copies : int, default=3
        Number of noisy copies per window.
    snr_db : float or (float, float), default=(-10, 10)
        Power of a window (less its mean) over that of the noise added, in dB. A range is sampled
        in equal strata, one per copy.
    min_windows : int, default=0
        If ``X`` has fewer windows than this, ``n_copies`` and ``n_colored`` are multiplied by the
        ratio, so that there are as many copies as ``min_windows`` windows would have.
    random_state : int, RandomState, Generator or None, default=None
        Seed.
    kind : str, array, or a list of them, default=all six kinds
        The interference, as for :func:`add_noise`. The entries of a list are used equally often.
        Add a recording of the site's background as in ``kind=[*augmenter.kind, background]``.
    n_colored : int, default=0
        Number of coloured copies per window.
    color_db : float, default=3
        The standard deviation in dB of their equaliser's gain, which is drawn at 24 frequencies. It
        is reduced where it would mask the differences between the classes' spectra.
    speed_change : float, default=0.04
        The standard deviation of their relative change of speed. It moves the spectral lines and
        the impact rate, but not the resonances.
    max_samples : int, default=None
        Lower ``min_windows`` to the number of windows that hold this many samples, in all channels
        together. That limits the cost of the further copies of long windows or many channels.
    rpm_channel : int, default=None
        The channel that holds the shaft speed, which every copy gets unchanged. To a later step,
        ``speed_change`` is then an error of that speed.

    Attributes
    ----------
    color_db_ : float
        The standard deviation that was used, in dB.

    Examples
    --------
    >>> windows = np.ones((3, 10, 1, 256))
    >>> augmenter = NoiseAugmenter(n_copies=2)
    >>> augmenter.fit_transform(windows).shape, augmenter.transform(windows).shape
    ((3, 30, 1, 256), (3, 10, 1, 256))
    """

    n_copies: int = 3
    snr_db: float | tuple[float, float] = (-10.0, 10.0)
    min_windows: int = 0
    random_state: Any = None
    _: KW_ONLY
    kind: Any = NOISE_KINDS
    n_colored: int = 0
    color_db: float = 3.0
    speed_change: float = 0.04
    max_samples: int | None = None
    rpm_channel: int | None = None

    __metadata_request__fit: ClassVar[dict] = {"sample_domain": True}

    def fit(self, X: Any, y: Any = None, sample_domain: Any = None) -> Self:
        """Validate windows of ``(rows, windows, channels, times)``, and set ``color_db_``.

        The label of a row whose ``sample_domain`` is negative is not read.
        """
        if np.shape(self.snr_db) not in ((), (2,)) or not np.isfinite(self.snr_db).all():
            raise ValueError(f"snr_db must be a number or (low, high), not {self.snr_db!r}.")
        check_scalar(self.speed_change, "speed_change", Real, min_val=0, max_val=1)
        self._list_kinds()
        self.color_db_ = check_positive("color_db", self.color_db)
        batch = _check_input(X)
        self._count_copies(batch)
        get_speed_channel(None, self.rpm_channel, batch.item_shape[0])
        if self.n_colored and np.ndim(y) == 1:
            rows = find_source_rows(sample_domain, len(batch.counts))
            source = Batch([batch.rows[row] for row in rows], windowed=True)
            labels = take_targets(y, len(batch.counts), rows)[source.row_of_item]
            distance_db = _compute_class_distance(source, labels)
            self.color_db_ *= min(1, distance_db / MIN_CLASS_DISTANCE_DB) ** 2
        self.n_features_in_ = batch.item_shape[0]
        return self

    def transform(self, X: Any) -> Rows:
        """Return the windows unchanged."""
        batch = _check_input(X)
        self._check_channels(batch.item_shape[0])
        return batch.rows

    def fit_transform(self, X: Any, y: Any = None, sample_domain: Any = None) -> Rows:
        """Return each window followed by its noisy and its coloured copies, as float32."""
        self.fit(X, y, sample_domain)
        batch = _check_input(X)
        if self.n_copies == self.n_colored == 0:
            return batch.get_annotated_rows()
        n_noisy, n_colored = self._count_copies(batch)
        group_size = 1 + n_noisy + n_colored
        shape = (len(batch) * group_size, *batch.item_shape)
        result = allocate_array(shape, np.float32, "windows with their copies", "Lower n_copies.")
        groups = result.reshape(len(batch), group_size, *batch.item_shape)
        rng = make_generator(self.random_state)
        speed_channel = get_speed_channel(None, self.rpm_channel, batch.item_shape[0])
        pool = self._generate_pool(len(batch) * n_noisy, batch.item_shape, rng)
        pool_indices = rng.permutation(len(batch) * n_noisy).reshape(len(batch), n_noisy)
        for chunk in batch.list_chunks(CHUNK_SAMPLES // groups[0].size):
            out, windows = groups[chunk], batch.take_items(chunk)
            out[:, 0] = windows
            if n_colored:
                out[:, 1 + n_noisy :] = perturb_windows(
                    windows, n_colored, gain_db=self.color_db_, speed=self.speed_change, rng=rng
                )
            if n_noisy:
                self._write_noisy_copies(out, pool[pool_indices[chunk] % len(pool)], rng)
            if speed_channel is not None:
                out[:, 1:, speed_channel] = out[:, :1, speed_channel]
        return batch.restore_rows(result, copies=group_size)

    def count_windows(self, X: Any) -> int:
        """Return the number of windows, with their copies, that ``fit_transform`` would return."""
        batch = _check_input(X)
        return len(batch) * (1 + sum(self._count_copies(batch)))

    def _count_copies(self, batch: Batch) -> tuple[int, int]:
        """Return the noisy and the coloured copies per window, scaled up for ``min_windows``."""
        for name in ("n_copies", "n_colored", "min_windows"):
            check_count(name, getattr(self, name), minimum=0)
        if self.max_samples is not None:
            check_count("max_samples", self.max_samples)
        max_windows = (self.max_samples or math.inf) / math.prod(batch.item_shape)
        growth = max(1, min(self.min_windows, max_windows) / len(batch))
        return math.ceil(self.n_copies * growth), math.ceil(self.n_colored * growth)

    def _list_kinds(self) -> list[str | np.ndarray]:
        """Return the checked entries of ``kind``. A list of numbers is one recording."""
        is_list = isinstance(self.kind, list | tuple)
        if is_list and not self.kind:
            raise ValueError("kind is empty. Name a kind of noise, or set n_copies=0.")
        has_entries = is_list and not isinstance(self.kind[0], Real)
        return [check_noise_kind(kind) for kind in (self.kind if has_entries else [self.kind])]

    def _generate_pool(
        self, n_noisy: int, window_shape: tuple[int, ...], rng: np.random.Generator
    ) -> np.ndarray:
        """Return up to ``n_noisy`` windows of noise of unit variance, with the kinds in turn."""
        kinds = self._list_kinds()
        count = min(n_noisy, max(len(kinds), MAX_POOL_SAMPLES // math.prod(window_shape)))
        pool = np.empty((count, *window_shape), np.float32)
        for index, kind in enumerate(kinds[:count]):
            out = pool[index :: len(kinds)]
            out[:] = generate_noise(kind, out.shape, rng)
        return pool

    def _write_noisy_copies(
        self, groups: np.ndarray, noise: np.ndarray, rng: np.random.Generator
    ) -> None:
        """Fill the noisy copies in ``(n, group_size, channels, times)``, given their ``noise``."""
        n_windows, n_noisy = shape = noise.shape[:2]
        quantiles = (np.arange(n_noisy) + rng.random(shape)) / n_noisy
        low_db, high_db = np.sort(np.broadcast_to(self.snr_db, 2))
        relative_rms = 10 ** (-(low_db + (high_db - low_db) * quantiles) / 20)
        clean = np.concatenate([groups[:, :1], groups[:, 1 + n_noisy :]], axis=1)
        is_colored = (rng.random(shape) < quantiles) & (clean.shape[1] > 1)
        colored_indices = 1 + rng.integers(max(1, clean.shape[1] - 1), size=shape)
        sources = np.arange(n_windows)[:, None], is_colored * colored_indices
        noise_rms = center_signals(clean)[1][sources] * relative_rms[..., None, None]
        noise *= noise_rms.astype(np.float32)
        np.add(clean[sources], noise, out=groups[:, 1 : 1 + n_noisy])


def _check_input(X: Any) -> Batch:
    batch = check_windows(X)
    if not batch.windowed:
        raise ValueError(
            f"X must be (rows, windows, channels, times), but row 0 has the shape "
            f"{batch.item_shape}. Put an OverlapSegmenter before the NoiseAugmenter."
        )
    return batch


def _compute_class_distance(batch: Batch, labels: np.ndarray) -> float:
    """Return the median RMS distance in dB from a class's band spectrum to the nearest other's."""
    profiles = []
    for label in np.unique(labels):
        indices = np.flatnonzero(labels == label)
        indices = indices[select_evenly_spaced_indices(len(indices), MAX_WINDOWS_PER_CLASS)]
        power = compute_periodogram(batch.take_items(indices).astype(float))[..., 1:]
        levels_db = 10 * np.log10(average_bands(power, N_DISTANCE_BANDS) + np.finfo(float).tiny)
        profiles.append((levels_db - levels_db.mean(axis=-1, keepdims=True)).mean(axis=0).ravel())
    if len(profiles) < 2:
        return math.inf
    nearest = np.sort(squareform(pdist(profiles)))[:, 1]  # column 0 is the class itself
    return float(np.median(nearest) / np.sqrt(len(profiles[0])))
