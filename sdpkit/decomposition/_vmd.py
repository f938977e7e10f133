"""Variational mode decomposition as a transformer."""

from dataclasses import KW_ONLY, dataclass
from numbers import Real

import numpy as np

from sdpkit._utils.memory import check_memory_available
from sdpkit._utils.parallel import balance_chunk_size, map_in_threads
from sdpkit._utils.registry import saved_as
from sdpkit._validation.arrays import CHUNK_SAMPLES, Batch
from sdpkit._validation.parameters import check_count, check_positive
from sdpkit.decomposition._base import BaseDecomposer
from sdpkit.signal._vmd import compute_variational_modes

MAX_ALPHA = 1e12  # the passband is then one bin of the longest window
MAX_TAU = 2.0  # the dual ascent is unstable for steps from about 4


@saved_as("VMD")
@dataclass(eq=False, repr=False)
class VMD(BaseDecomposer):
    """Variational mode decomposition: split each signal into narrowband modes.

    The centre frequencies start evenly spaced, and adapt to each signal. The modes are sorted by
    ascending centre frequency. They are those of vmdpy with ``DC=0`` and ``init=1``, to single
    precision. A signal's mean is not removed: it attracts the first mode.

    Parameters
    ----------
    n_modes : int, default=6
        The number of modes (K), at most 128.
    alpha : float, default=2000
        The bandwidth penalty. A mode's filter has half its peak gain ``1 / sqrt(alpha)`` cycles per
        sample from its centre.
    tau : float, default=0
        The step of the dual ascent, at most 2. With 0, noise between the modes is left out. A
        positive step drives the sum of the modes towards the signal, but converges slowly.
    tol : float, default=1e-7
        A signal's iterations stop when the squared change of its modes, summed over modes and
        samples, is at most ``tol`` times its variance. That is vmdpy's rule at unit variance.
    max_iterations : int, default=500
        The maximum number of iterations. The last iterate is returned without a warning.
    n_jobs : int, default=None
        Number of threads. None is one, and -1 is one per core.

    See Also
    --------
    FusionSDP : Renders the modes and their spectra as a dot pattern.

    References
    ----------
    Dragomiretskiy and Zosso, IEEE Transactions on Signal Processing 62(3), 531-544, 2014,
    doi:10.1109/TSP.2013.2288675.

    Examples
    --------
    >>> phase = 2 * np.pi * np.arange(1000)
    >>> modes = VMD(n_modes=2).fit_transform([2 * np.cos(0.05 * phase) + np.cos(0.2 * phase)])
    >>> modes.shape, (np.sqrt(2) * modes[0].std(axis=1)).round(1).tolist()
    ((1, 2, 1000), [2.0, 1.0])
    """

    alpha: float = 2000.0
    _: KW_ONLY
    tau: float = 0.0
    tol: float = 1e-7
    max_iterations: int = 500
    n_jobs: int | None = None

    def _prepare_fit(self) -> None:
        check_positive("alpha", self.alpha, maximum=MAX_ALPHA)
        check_count("max_iterations", self.max_iterations)
        for name, value, maximum in ("tau", self.tau, MAX_TAU), ("tol", self.tol, np.inf):
            if not (isinstance(value, Real) and 0 <= float(value) <= maximum):
                raise ValueError(f"{name} must be a number from 0 to {maximum:g}, not {value!r}.")

    def _write_modes(self, batch: Batch, out: np.ndarray) -> None:
        n_times = out.shape[-1]
        check_memory_available(out.shape[1:], out.dtype, "channels' modes", "Use shorter windows.")
        options = float(self.alpha), float(self.tau), float(self.tol), int(self.max_iterations)

        def write_chunk(chunk: slice) -> None:
            signals = batch.take_items(chunk).reshape(-1, n_times)
            compute_variational_modes(
                signals, *options, out=out[chunk].reshape(len(signals), -1, n_times)
            )

        chunk_size = balance_chunk_size(len(batch), CHUNK_SAMPLES // out[0].size, self.n_jobs)
        map_in_threads(write_chunk, batch.list_chunks(chunk_size), self.n_jobs)
