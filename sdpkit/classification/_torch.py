"""The classifier that trains any torch module, and is the base class of the papers' networks."""

import inspect
import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from scipy.special import softmax
from sklearn.base import clone
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted
from skorch import NeuralNetClassifier

from sdpkit._utils.registry import saved_as
from sdpkit._validation import arrays
from sdpkit._validation.arrays import Batch
from sdpkit._validation.metadata import check_row_weights
from sdpkit._validation.output import RowTransformerMixin
from sdpkit._validation.parameters import check_choice, check_count, check_positive, make_generator
from sdpkit.classification import _history, _pretrained, _torch_module, _training, _training_set
from sdpkit.classification._base import WindowClassifier
from sdpkit.classification._device import CPU, limit_threads, resolve_device
from sdpkit.classification._torch_module import TrainedNetwork, compute_embedding
from sdpkit.classification._training_set import WindowSet, compute_chunk_size
from sdpkit.signal._intensity import get_intensity_scales

MAX_IMAGE_ASPECT_RATIO = 8  # with input="auto", a wider array is (channels, times)
DEFAULT_VALIDATION_FRACTION = 0.2  # for early stopping
STANDARDIZATION_SAMPLE_SIZE = 2**21  # the number of values that `standardize_like` receives
NESTED_PREFIXES = ("module__", "optimizer__", "criterion__", "callbacks__")


@saved_as("TorchClassifier")
@dataclass(eq=False, repr=False)
class TorchClassifier(RowTransformerMixin, WindowClassifier):
    """Classify windows or images with any torch module, trained by skorch.

    Given windows, it trains on each, and averages their probabilities per row.

    Parameters
    ----------
    module : torch module class, or a function that returns a module
        Its arguments may include ``n_channels``, ``n_classes`` and ``input_shape``, which are
        filled in. The module takes float32 ``(n, channels, times)`` or
        ``(n, planes, height, width)``, and returns logits: alone, first in a tuple, or as a dict's
        ``"logits"``. If it has a method ``standardize_like``, that receives an array of training
        windows first. If it has ``extra_loss(X, y)``, training adds that to the criterion.
    input : {"auto", "signals", "images"}, default="auto"
        Whether a row of three axes is a recording's windows or one image. ``"auto"`` recognises an
        imager's output, and treats other rows as images if they are at least 8 high and at most 8
        times as wide.
    learning_rate : float, default=0.003
        The optimiser's step size, or its peak.
    schedule : {"cosine", "constant"}, default="cosine"
        With ``"cosine"`` the rate rises over the first tenth of the steps, and falls to zero.
        An ``LRScheduler`` among the ``callbacks`` replaces the schedule.
    batch_size : int, default=32
        Number of windows per training step.
    max_epochs, max_steps : int, default=None
        Training ends at whichever comes first. With neither, it takes 400 steps or two epochs,
        whichever is longer.
    class_weight : "balanced", dict or None, default="balanced"
        How often a class's windows are sampled. ``"balanced"`` counts windows, not rows.
    validation_fraction : float, default=None
        Hold out this fraction of each class's rows, and score their windows after each epoch,
        without the copies of a :class:`NoiseAugmenter`.
    early_stopping : bool, default=False
        Stop when the validation loss has not fallen for ``patience`` epochs, and keep the best
        epoch. It holds out 0.2 of the rows unless ``validation_fraction`` is given.
    patience : int, default=10
        Number of epochs without improvement after which ``early_stopping`` ends the training.
    device : str, default="auto"
        A torch device. ``"auto"`` is CUDA where there is one, except in worker processes and
        for small predictions. A trained model predicts on the CPU where its device is missing.
    n_threads : int, default=1
        Number of CPU threads for torch. More gain little on small networks, and make a fit many
        times slower when the machine is busy.
    random_state : int, RandomState, Generator or None, default=None
        Seed. On the CPU, the same seed gives the same model.
    verbose : bool, default=False
        Show a progress bar.
    optimizer : torch optimiser class, default=None
        None is Adam.
    criterion : torch loss class or instance, default=None
        None is the cross entropy. torch's losses receive the logits, and others the whole output.
    label_smoothing : float, default=0
        Without a ``criterion``: the fraction of each label that is spread over all classes. It
        limits overfitting to copies whose class the noise has masked.
    callbacks : list, default=None
        skorch callbacks, or ``(name, callback)`` pairs.
    net_params : dict, default=None
        Further arguments of skorch's net, such as ``{"optimizer__weight_decay": 0.01}``.
        ``set_params``, and so a grid, may name those of the module, the optimizer, the criterion
        and the callbacks directly.
    warm_start : bool, default=False
        Continue from the weights of the last fit, with a new optimiser and schedule. The classes
        must be the same.
    pretrained : fitted classifier or pipeline, or state dict, default=None
        Start each fit from these weights, which ``clone`` keeps and training does not modify. The
        architecture and input shape must be the same, but the classes may differ: the output
        weights are new for each label that ``pretrained`` lacks. A state dict has no labels.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The labels, in the order of ``predict_proba``'s columns.
    input_shape_ : tuple of int
        One window's ``(channels, times)``, or one image's ``(planes, height, width)``.
    net_ : skorch.NeuralNetClassifier
        The fitted net, with its ``module_``, ``history`` and ``callbacks_``. It takes single
        windows, and predicts indices into ``classes_``. Changing it changes no prediction.
    history_ : dict of ndarray
        ``epoch``, ``train_loss`` and ``train_accuracy``; with validation ``valid_loss`` and
        ``valid_accuracy``; and what the callbacks record. They count windows, by their weights.
        Without ``max_epochs``, a fit of under ten epochs is recorded in fractions of an epoch, and
        ``patience`` and the callbacks count those records.
    network_ : object
        The NumPy ``weights``; ``network_.module()`` gives the torch module in evaluation mode.

    Examples
    --------
    >>> import numpy as np
    >>> from torch import nn
    >>> def make_module(n_channels, n_classes):
    ...     features = nn.Conv1d(n_channels, 8, 16), nn.ReLU(), nn.AdaptiveAvgPool1d(1)
    ...     return nn.Sequential(*features, nn.Flatten(), nn.Linear(8, n_classes))
    >>> windows = np.random.default_rng(0).normal(size=(6, 4, 1, 128))  # four windows per row
    >>> model = TorchClassifier(make_module, max_steps=5).fit(windows, list("aabbcc"))
    >>> model.predict_proba(windows).shape, model.transform(windows).shape
    ((6, 3), (6, 8))
    """

    module: Any
    _: KW_ONLY
    input: str = "auto"
    learning_rate: float = 0.003
    schedule: str = "cosine"
    batch_size: int = 32
    max_epochs: int | None = None
    max_steps: int | None = None
    class_weight: str | dict | None = "balanced"
    validation_fraction: float | None = None
    early_stopping: bool = False
    patience: int = 10
    device: str = "auto"
    n_threads: int = 1
    random_state: Any = None
    verbose: bool = False
    optimizer: Any = None
    criterion: Any = None
    label_smoothing: float = 0.0
    callbacks: list[Any] | None = None
    net_params: dict[str, Any] | None = None
    warm_start: bool = False
    pretrained: Any = None

    __metadata_request__fit: ClassVar[dict] = {"groups": True}
    _default_steps, _default_epochs = 400, 2  # the longer applies if no limit is given
    _chunks_per_prediction = 4

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, and with ``deep`` the nested ones of ``net_params`` too."""
        net_params = self.net_params if deep and isinstance(self.net_params, dict) else {}
        nested = {key: net_params[key] for key in net_params if key.startswith(NESTED_PREFIXES)}
        # Clones share the pretrained model, so its parameters are not offered for tuning.
        params = super().get_params(deep)
        return {key: params[key] for key in params if not key.startswith("pretrained__")} | nested

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Nested ones, such as ``module__width``, are stored in ``net_params``."""
        nested = {key: params.pop(key) for key in list(params) if key.startswith(NESTED_PREFIXES)}
        super().set_params(**params)
        if nested:
            self.net_params = (self.net_params or {}) | nested
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train on every window or image.

        Parameters
        ----------
        X : array-like or list
            Signals ``(rows, [windows,] channels, times)`` or ``(rows, times)``, or images
            ``(rows, [windows,] planes, height, width)``.
        y : array-like of shape (rows,)
            Labels.
        sample_weight : array-like of shape (rows,), default=None
            How often each row's windows are sampled. It multiplies ``class_weight``.
        groups : array-like of shape (rows,), default=None
            Validation holds out whole groups, such as bearings.
        """
        self._check_params()
        is_warm_start = self.warm_start and self.__sklearn_is_fitted__()
        batch = self._check_fitted_input(X) if is_warm_start else self._check_input(X)
        classes, labels = arrays.check_labels(y, len(batch.counts))
        if is_warm_start:
            self._check_warm_start(batch, classes)
        rng = make_generator(self.random_state)
        weights = check_row_weights(sample_weight, classes, labels)
        make_window_set = partial(_training_set.make_window_set, batch, classes, labels)
        validation = None
        if self.validation_fraction or self.early_stopping:
            fraction = self.validation_fraction or DEFAULT_VALIDATION_FRACTION
            is_held_out = _training_set.select_validation_rows(
                classes[labels], weights > 0, groups, fraction, rng
            )
            validation = make_window_set(
                weights * is_held_out, self.class_weight, include_copies=False
            )
            weights = weights * ~is_held_out
        training = make_window_set(weights, self.class_weight)

        self.__dict__.pop("n_features_in_", None)  # an interrupted fit leaves the model unfitted
        self.classes_, self.input_shape_ = classes, batch.item_shape
        seed = int(rng.integers(2**31))
        if not is_warm_start:
            self.network_ = self._create_network(X, seed)
            self.history_: dict[str, np.ndarray] = {}
            for key, value in (self.net_params or {}).items():
                if key.startswith("module__"):
                    self.network_.settings[key.removeprefix("module__")] = value
        self._prepare_head(X, is_warm_start)
        seeded = self.network_.seed_torch(seed, resolve_device(self.device))
        with limit_threads(self.n_threads), torch.enable_grad(), seeded:
            self._train_network(training, validation, rng)
            self._fit_head(training, rng)
        self.n_features_in_ = batch.item_shape[0]
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return ``(rows, classes)``: the mean of the probabilities of each row's windows."""
        batch = self._check_fitted_input(X)
        with limit_threads(self.n_threads):
            device = self.network_.select_device(self.device, batch)
            return self._predict_row_proba(batch, lambda _: {"device": device})

    def transform(self, X: Any) -> np.ndarray:
        """Return ``(rows, features)``: the mean of the embeddings of each row's windows.

        The embedding is what the module's ``embed`` returns, or else the input of its last linear
        layer, or else its logits.
        """
        batch = self._check_fitted_input(X)
        chunks = map(batch.take_items, batch.list_chunks(compute_chunk_size(batch)))
        with limit_threads(self.n_threads):
            device = self.network_.select_device(self.device, batch)
            embeddings = [self.network_.run_module(compute_embedding, x, device) for x in chunks]
        return self._convert_output(batch.average_rows(np.concatenate(embeddings)), X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return ``"embedding0"``, ``"embedding1"`` and so on. ``input_features`` is ignored."""
        check_is_fitted(self)
        window = np.zeros((1, *self.input_shape_), np.float32)
        n_features = self.network_.run_module(compute_embedding, window, CPU).shape[1]
        return np.array([f"embedding{index}" for index in range(n_features)], object)

    @property
    def net_(self) -> NeuralNetClassifier:
        """The fitted skorch net. After loading it is rebuilt, with a new optimiser."""
        check_is_fitted(self)
        if "_net" not in vars(self):
            self._net = _training.configure_net(self, self.network_.build_module(), [])
            self._net.history = _history.convert_columns_to_history(self.history_)
        return self._net

    # Subclasses override these methods to build their own module, to augment the training windows,
    # and to add a head that replaces the softmax output.

    def _create_network(self, X: Any, seed: int) -> TrainedNetwork:
        """Return the module's builder and settings, with no weights yet."""
        if isinstance(self.module, torch.nn.Module) or not callable(self.module):
            raise ValueError(
                "module must be a class, or a function that returns a module, so that each fit "
                f"has new weights. Got an instance of {type(self.module).__name__}."
            )
        shape, parameters = self.input_shape_, inspect.signature(self.module).parameters
        available = {"n_channels": shape[0], "n_classes": len(self.classes_), "input_shape": shape}
        settings = {name: value for name, value in available.items() if name in parameters}
        return TrainedNetwork(settings, weights={}, builder=self.module)

    def _augment_batch(self, module: Any, windows: Any, rng: np.random.Generator) -> torch.Tensor:
        return windows

    def _check_warm_start(self, batch: Batch, classes: np.ndarray) -> None:
        """Check that the last fit can continue on ``batch``, before any state is changed."""
        if classes.tolist() != self.classes_.tolist():
            raise ValueError(
                f"warm_start needs the classes of the last fit, {self.classes_.tolist()}, but y "
                f"has {classes.tolist()}. Give rows of each, or pass this model as pretrained= to "
                "a clone of it."
            )

    def _prepare_head(self, X: Any, is_warm_start: bool) -> None:
        """Check before the training that the head can use ``X``."""

    def _fit_head(self, training: WindowSet, rng: np.random.Generator) -> None:
        """Fit the head on the trained network."""

    def _predict_window_proba(self, windows: np.ndarray, device: torch.device = CPU) -> np.ndarray:
        logits = self.network_.run_module(_torch_module.compute_logits, windows, device)
        return softmax(logits.astype(float), axis=1)

    def _check_params(self) -> None:
        for name in ("batch_size", "patience", "n_threads"):
            check_count(name, getattr(self, name))
        for name in ("max_steps", "max_epochs"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        check_choice("input", self.input, ("auto", "signals", "images"))
        check_choice("schedule", self.schedule, ("cosine", "constant"))
        check_positive("learning_rate", self.learning_rate)
        check_scalar(self.label_smoothing, "label_smoothing", Real, min_val=0, max_val=1)
        if self.validation_fraction:
            check_positive("validation_fraction", self.validation_fraction, maximum=0.9)
        if torch.nn.NLLLoss in (self.criterion, type(self.criterion)):
            raise ValueError("criterion receives logits, so use CrossEntropyLoss, not NLLLoss.")
        if self.pretrained is not None:
            _pretrained.check_pretrained(self.pretrained)
        resolve_device(self.device, required=True)

    # Training.

    def _check_input(self, X: Any) -> Batch:
        """Return the windows or images of ``X``, as ``input`` specifies."""
        is_images = self.input == "images"
        if self.input == "auto":
            shape = arrays.check_rows(X, finite=False)[0].shape
            is_images = len(shape) >= 3
            if len(shape) == 3 and get_intensity_scales(X) is None:  # windows, or one image
                _, height, width = shape
                is_images = height >= max(arrays.MIN_IMAGE_SIDE, width / MAX_IMAGE_ASPECT_RATIO)
        return arrays.check_images(X) if is_images else arrays.check_windows(X)

    def _train_network(
        self, training: WindowSet, validation: WindowSet | None, rng: np.random.Generator
    ) -> None:
        """Train from the weights in ``network_``, if any, and update it and ``history_``."""
        module = self._initialize_module(training, rng)
        augment_batch = partial(self._augment_batch, module, rng=rng)
        net = _training.train_module(self, module, training, validation, augment_batch, rng)
        _history.prepend_columns(net.history, self.history_)  # those before a warm start
        self._net, self.history_ = net, _history.convert_history_to_columns(net.history)
        weights = _torch_module.convert_to_arrays(module.state_dict())
        self.network_ = replace(self.network_, weights=weights)

    def _count_steps(self, steps_per_epoch: int) -> int:
        limits = [] if self.max_steps is None else [int(self.max_steps)]
        if self.max_epochs is not None:
            limits.append(int(self.max_epochs) * steps_per_epoch)
        return min(limits, default=max(self._default_steps, self._default_epochs * steps_per_epoch))

    def _initialize_module(self, training: WindowSet, rng: np.random.Generator) -> Any:
        """Return the module of a warm start, or a new one with random or pretrained weights."""
        if self.network_.weights:
            return self.network_.build_module()
        max_count = max(2, STANDARDIZATION_SAMPLE_SIZE // math.prod(self.input_shape_))
        indices = rng.choice(training.indices, min(len(training), max_count), replace=False)
        sample, classes = training.batch.take_items(indices), self.classes_.tolist()
        module = self.network_.initialize_module(sample, len(classes))
        if self.pretrained is not None:
            class_axes = _pretrained.find_class_axes(module, self.network_, sample[:2])
            source = _pretrained.check_pretrained(self.pretrained)
            _pretrained.transfer_weights(source, module, classes, class_axes)
        return module

    # Prediction.

    def _check_fitted_input(self, X: Any) -> Batch:
        if not self.__sklearn_is_fitted__():  # check_is_fitted alone is slow for one window
            check_is_fitted(self)
        is_images = len(self.input_shape_) == 3
        batch = arrays.check_images(X) if is_images else arrays.check_windows(X)
        self._check_channels(batch.item_shape[0])
        quantity = "image shape" if is_images else "window shape"
        arrays.check_matches_fit(self, quantity, batch.item_shape, self.input_shape_)
        return batch

    def __getstate__(self) -> dict[str, Any]:
        """Omit what is tied to a device: the net, the callbacks' state, and tensors."""
        state = {key: value for key, value in super().__getstate__().items() if key != "_net"}
        if isinstance(self.pretrained, Mapping):
            state["pretrained"] = _torch_module.convert_to_arrays(self.pretrained)
        return state | {"callbacks": clone(self.callbacks, safe=False)}

    def __sklearn_clone__(self) -> Self:
        """Return an unfitted copy whose ``pretrained`` model is still fitted."""
        copy = super().__sklearn_clone__()
        copy.pretrained = self.pretrained
        return copy

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
