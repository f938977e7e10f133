"""Classifiers around a ``StreamCNN``: their base class, and that of the fusion SDP paper."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sdpkit._utils.registry import saved_as
from sdpkit._validation.parameters import check_count
from sdpkit.classification._stream_cnn import StreamCNN
from sdpkit.classification._torch import TorchClassifier
from sdpkit.classification._torch_module import TrainedNetwork


@dataclass(eq=False, repr=False, kw_only=True)
class CNNClassifier(TorchClassifier):
    """A classifier of images whose parameters describe a :class:`StreamCNN`."""

    module: Any = field(init=False)  # these two are not parameters
    input: str = field(default="images", init=False)
    filters: Sequence[int] = (16, 32, 32)
    stride: int | tuple[int, int] = 2
    hidden_size: int = 64

    def _get_module_settings(self, X: Any) -> dict[str, Any]:
        """Return the arguments of ``StreamCNN`` that are specific to the subclass."""
        raise NotImplementedError

    def _check_params(self) -> None:
        super()._check_params()
        for name in ("hidden_size", "filters", "stride"):
            for value in np.atleast_1d(getattr(self, name)):
                check_count(name, value)

    def _create_network(self, X: Any, seed: int) -> TrainedNetwork:
        settings = {
            "input_shape": self.input_shape_,
            "n_classes": len(self.classes_),
            "filters": np.atleast_1d(self.filters).tolist(),
            "stride": np.broadcast_to(self.stride, 2).tolist(),
            "hidden_size": int(self.hidden_size),
            "seed": seed,
            **self._get_module_settings(X),
        }
        return TrainedNetwork(settings, weights={}, builder=StreamCNN)


@saved_as("DCNNClassifier")
@dataclass(eq=False, repr=False, kw_only=True)
class DCNNClassifier(CNNClassifier):
    """Classify images with a convolutional network: a :class:`StreamCNN` of one branch.

    Given windows, it trains on each, and averages their probabilities per row.

    Parameters
    ----------
    filters : sequence of int, default=(16, 32, 32)
        Number of filters in each block. A block is a 3 x 3 convolution, ReLU and 2 x 2 max-pooling.
    stride : int or (int, int), default=2
        Stride of the first convolution.
    batch_norm : bool, default=True
        Normalise after each convolution. The paper's network does not.
    hidden_size : int, default=64
        Width of the dense layer, whose output ``transform`` returns.
    learning_rate, schedule, batch_size, max_epochs, max_steps, class_weight
        As for :class:`TorchClassifier`.
    validation_fraction, early_stopping, patience, device, n_threads, random_state, verbose
        As for :class:`TorchClassifier`.
    optimizer, criterion, label_smoothing, callbacks, net_params, warm_start, pretrained
        As for :class:`TorchClassifier`.

    Attributes
    ----------
    classes_, input_shape_, net_, history_, network_
        As for :class:`TorchClassifier`.

    References
    ----------
    Liang, Song, Liao and Jia, Sensors 24(13), 4186, 2024, doi:10.3390/s24134186, section 3.2.

    Examples
    --------
    >>> images = np.random.default_rng(0).normal(size=(6, 4, 1, 16, 16))  # four windows per row
    >>> model = DCNNClassifier(max_steps=5).fit(images, list("aabbcc"))
    >>> model.predict_proba(images).shape, model.transform(images).shape
    ((6, 3), (6, 64))
    """

    batch_norm: bool = True

    def _get_module_settings(self, X: Any) -> dict[str, Any]:
        return {"batch_norm": bool(self.batch_norm)}
