"""The usual baseline network for raw vibration signals."""

from collections.abc import Sequence

from torch import nn

from sdpkit._validation.parameters import check_count

# Each block's filter count, kernel size, stride and padding.
BLOCKS = ((16, 64, 16, 24), (32, 3, 1, 1), (64, 3, 1, 1), (64, 3, 1, 1), (64, 3, 1, 1))
DOWNSAMPLING = 512  # by the first stride and five poolings


class WDCNN(nn.Sequential):
    """A deep 1-D convolutional network with wide first-layer kernels, for :class:`TorchClassifier`.

    It maps float32 windows ``(n, channels, times)`` to logits ``(n, classes)``. Five blocks of
    convolution, batch norm, max-pooling and ReLU precede a dense layer. Every convolution is
    padded, so a window may have any length from 512 samples. The windows are not normalised:
    training and prediction need the same unit.

    Parameters
    ----------
    input_shape : (int, int)
        Channels and samples of a window.
    n_classes : int
        Width of the output.
    hidden_size : int, default=100
        Width of the dense layer.

    References
    ----------
    Zhang et al., Sensors 17(2), 425, 2017, doi:10.3390/s17020425.

    Examples
    --------
    >>> import numpy as np
    >>> from sdpkit import TorchClassifier
    >>> windows = np.random.default_rng(0).normal(size=(6, 1024))
    >>> TorchClassifier(WDCNN, max_steps=2).fit(windows, list("aabbcc")).transform(windows).shape
    (6, 100)
    """

    def __init__(self, input_shape: Sequence[int], n_classes: int, hidden_size: int = 100) -> None:
        if len(input_shape) != 2 or input_shape[1] < DOWNSAMPLING:
            raise ValueError(
                f"WDCNN needs an input_shape of (channels, times) with {DOWNSAMPLING} samples or "
                f"more, not {tuple(input_shape)}. Put it directly after an OverlapSegmenter."
            )
        hidden_size = check_count("hidden_size", hidden_size)
        n_channels, n_times = input_shape
        layers: list[nn.Module] = []
        for n_filters, kernel_size, stride, padding in BLOCKS:
            convolution = nn.Conv1d(n_channels, n_filters, kernel_size, stride, padding)
            layers += [convolution, nn.BatchNorm1d(n_filters), nn.MaxPool1d(2), nn.ReLU()]
            n_channels = n_filters
        super().__init__(
            *layers,
            nn.Flatten(),
            nn.Linear(n_channels * (n_times // DOWNSAMPLING), hidden_size),
            nn.BatchNorm1d(hidden_size),
            nn.ReLU(),
            nn.Linear(hidden_size, n_classes),
        )
