from ._emd import EEMD as EEMD
from ._emd import EMD as EMD
from ._vmd import VMD as VMD
