from ._abstaining import AbstainingLogisticRegression as AbstainingLogisticRegression
from ._cnn import DCNNClassifier as DCNNClassifier
from ._dual_stream import DualStreamCNNSVC as DualStreamCNNSVC
from ._scoring import window_scorer as window_scorer
from ._spectrum_svc import SpectrumSVC as SpectrumSVC
from ._stream_cnn import StreamCNN as StreamCNN
from ._torch import TorchClassifier as TorchClassifier
from ._voting import WindowVotingClassifier as WindowVotingClassifier
