from ._arms import Arms as Arms
from ._arms import mirror_arms as mirror_arms
from ._arms import wavelet_arms as wavelet_arms
from ._dots import dot_pattern as dot_pattern
from ._noise import add_noise as add_noise
from ._synchrosqueeze import WaveletBank as WaveletBank
from ._synchrosqueeze import synchrosqueeze as synchrosqueeze
