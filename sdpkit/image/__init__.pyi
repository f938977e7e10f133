from ._dot_pattern import SDPImager as SDPImager
from ._dot_pattern import WaveletFFTFusionSDP as WaveletFFTFusionSDP
from ._export import export_images as export_images
from ._pyts import PytsImager as PytsImager
from ._scwt import SCWTImager as SCWTImager
from ._time_frequency import STFTImager as STFTImager
from ._union import ImageUnion as ImageUnion
