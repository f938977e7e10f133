"""Empirical mode decomposition and its ensemble form, computed by PyEMD."""

from dataclasses import KW_ONLY, dataclass
from importlib import import_module
from itertools import product
from types import ModuleType
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from sdpkit._utils.memory import check_memory_available
from sdpkit._utils.registry import saved_as
from sdpkit._validation.arrays import Batch
from sdpkit._validation.parameters import check_count, check_positive, make_generator
from sdpkit.decomposition._base import BaseDecomposer
from sdpkit.signal._statistics import standardize_signals


@dataclass(eq=False, repr=False)
class SiftingDecomposer(BaseDecomposer):
    """A decomposer that calls PyEMD on one signal at a time, in joblib's workers."""

    _: KW_ONLY
    n_jobs: int | None = None

    def _compute_imfs(self, signal: np.ndarray) -> np.ndarray:
        """Return at most ``n_modes`` intrinsic mode functions of a standardised signal."""
        raise NotImplementedError

    def _write_modes(self, batch: Batch, out: np.ndarray) -> None:
        indices = list(product(*map(range, out.shape[:2])))
        signals = (batch.take_items(slice(item, item + 1))[0, channel] for item, channel in indices)
        parallel = Parallel(self.n_jobs, return_as="generator")
        results = parallel(map(delayed(self._decompose_signal), signals))
        for index, modes in zip(indices, results, strict=True):
            out[index] = modes

    def _decompose_signal(self, signal: np.ndarray) -> np.ndarray:
        """Return ``(n_modes, times)``, with zeros for the modes that the signal lacks."""
        modes = np.zeros((self.n_modes, len(signal)))
        standardized, rms = standardize_signals(signal)  # PyEMD's thresholds are absolute
        if rms > 0:
            with np.errstate(divide="ignore", invalid="ignore"):  # it divides by each sample
                imfs = self._compute_imfs(standardized.astype(np.float64))
            modes[: len(imfs)] = imfs * rms
        return modes


@saved_as("EMD")
@dataclass(eq=False, repr=False)
class EMD(SiftingDecomposer):
    """Empirical mode decomposition: sift each signal into intrinsic mode functions (IMFs).

    The modes are the first IMFs, highest frequency first. The residue is omitted, and the modes
    that a signal lacks are zero. It needs PyEMD: ``pip install "sdpkit[emd]"``.

    Parameters
    ----------
    n_modes : int, default=6
        The number of modes, at most 128.
    n_jobs : int, default=None
        Number of joblib workers. None is one, and -1 is one per core.

    See Also
    --------
    EEMD : The noise-assisted ensemble form.
    FusionSDP : Renders the modes and their spectra as a dot pattern.

    References
    ----------
    Huang et al., Proceedings of the Royal Society A 454, 903-995, 1998, doi:10.1098/rspa.1998.0193.

    Examples
    --------
    >>> phase = 2 * np.pi * np.arange(1000)
    >>> modes = EMD(n_modes=2).fit_transform([2 * np.cos(0.01 * phase) + np.cos(0.1 * phase)])
    >>> modes.shape, (np.sqrt(2) * modes[0].std(axis=1)).round(1).tolist()
    ((1, 2, 1000), [1.0, 2.0])
    """

    def _prepare_fit(self) -> None:
        _import_pyemd()

    def _compute_imfs(self, signal: np.ndarray) -> np.ndarray:
        emd = _import_pyemd().EMD()
        emd.emd(signal, max_imf=self.n_modes)
        return emd.get_imfs_and_residue()[0]


@saved_as("EEMD")
@dataclass(eq=False, repr=False)
class EEMD(SiftingDecomposer):
    """Ensemble empirical mode decomposition: the mean :class:`EMD` of noisy copies of a signal.

    The noise keeps an intermittent component from being split between modes. Every signal gets the
    same noise, so its modes depend neither on the other rows nor on the call. It needs PyEMD:
    ``pip install "sdpkit[emd]"``.

    Parameters
    ----------
    n_modes : int, default=6
        The number of modes, at most 128.
    n_trials : int, default=100
        The number of noisy copies. Each costs one :class:`EMD`.
    noise_std : float, default=0.2
        The white noise's standard deviation, as a fraction of the signal's.
    random_state : int, RandomState, Generator or None, default=None
        Seed.
    n_jobs : int, default=None
        Number of joblib workers. None is one, and -1 is one per core.

    Attributes
    ----------
    seed_ : int
        The seed of the noise, drawn in ``fit``.

    References
    ----------
    Wu and Huang, Advances in Adaptive Data Analysis 1(1), 1-41, 2009,
    doi:10.1142/S1793536909000047.

    Examples
    --------
    >>> signals = np.random.default_rng(0).normal(size=(2, 200))
    >>> EEMD(n_modes=3, n_trials=4, random_state=0).fit_transform(signals).shape
    (2, 3, 200)
    """

    n_trials: int = 100
    noise_std: float = 0.2
    _: KW_ONLY
    random_state: Any = None

    def _prepare_fit(self) -> None:
        _import_pyemd()
        check_count("n_trials", self.n_trials)
        check_positive("noise_std", self.noise_std)
        self.seed_ = int(make_generator(self.random_state).integers(2**32))

    def _compute_imfs(self, signal: np.ndarray) -> np.ndarray:
        shape = self.n_trials, 2, self.n_modes + 1, len(signal)  # PyEMD stores each trial twice
        check_memory_available(shape, float, "trials", "Lower n_trials, or use shorter windows.")
        noise_width = self.noise_std / np.ptp(signal)  # PyEMD's is a fraction of the range
        eemd = _import_pyemd().EEMD(
            self.n_trials, noise_width, parallel=False, separate_trends=True
        )
        eemd.noise_seed(self.seed_)
        return eemd.eemd(signal, max_imf=self.n_modes)[:-1]  # the last is the residue


def _import_pyemd() -> ModuleType:
    try:
        return import_module("PyEMD")
    except ImportError as error:
        raise ImportError(
            "EMD and EEMD require the package EMD-signal. "
            "Install it with: pip install 'sdpkit[emd]'"
        ) from error
