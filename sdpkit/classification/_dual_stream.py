"""The classifier of the dual-stream paper."""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np
import torch
from sklearn.base import clone
from sklearn.utils import check_scalar
from torch import Tensor
from torch.nn.functional import interpolate

from sdpkit._utils.registry import rename_fields, saved_as
from sdpkit._validation.arrays import MIN_IMAGE_SIDE, Batch
from sdpkit._validation.parameters import check_choice
from sdpkit.classification._cnn import CNNClassifier
from sdpkit.classification._device import CPU, resolve_device, to_tensor
from sdpkit.classification._modulation_branch import DEFAULT_MODULATION_OPTIONS
from sdpkit.classification._novelty_gate import NoveltyGate
from sdpkit.classification._row_signatures import compute_row_signatures, count_missing_rows
from sdpkit.classification._spectrum_head import (
    DEFAULT_C,
    DEFAULT_GAMMA,
    MAX_SPECTRUM_WINDOWS,
    NetworkOutputs,
    SpectrumHead,
)
from sdpkit.classification._stream_cnn import StreamCNN
from sdpkit.classification._streams import resolve_streams
from sdpkit.classification._svm import MAX_SVM_WINDOWS, SVMHead, check_svc_params
from sdpkit.classification._training_set import WindowSet
from sdpkit.image import STFTImager
from sdpkit.signal._intensity import IntensityScale, get_intensity_scales, get_plane_counts

EMBEDDING_C, EMBEDDING_GAMMA = 10.0, 2.0  # the defaults without `spectrum`
MIN_MODULATION_STEPS = 64  # a stream with fewer time steps gets a convolutional branch
MAX_FREQUENCY_SCALING = 0.02  # of the jitter: about the relative change of speed between loads
N_BROAD_BANDS, ROWS_PER_NARROW_BAND = 8, 4  # of the jitter's random offsets

# The intensity scale and time axis by plane index. A plane is absent if neither the images nor the
# parameters state them, and has content="unknown" if only its time axis is stated.
type PlaneScales = dict[int, IntensityScale]


def _upgrade_version_1(params: dict[str, Any], state: dict[str, Any]) -> None:
    rename_fields(mixer_="feature_extractor_", strangeness_="novelty_gate_")(params, state)
    if "network_" in state:
        state["plane_scales_"] = {}  # they were not recorded, so prediction does not check them


def _upgrade_version_2(params: dict[str, Any], state: dict[str, Any]) -> None:
    if "network_" in state:
        state["row_signatures_"] = None  # they were not recorded
        extractor, gate = state.pop("feature_extractor_"), state.pop("novelty_gate_")
        state["spectrum_head_"] = None
        if extractor:
            state.update(spectrum_head_=extractor.make_head(state["svm_"], gate), svm_=None)


@saved_as("DualStreamCNNSVC", [_upgrade_version_1, _upgrade_version_2])
@dataclass(eq=False, repr=False)
class DualStreamCNNSVC(CNNClassifier):
    """Classify time-frequency images with equal convolutional branches and an SVC.

    The branches are trained together under a softmax output. An SVC is then trained on the dense
    layer that fuses them. Given windows, the model trains on each, and averages their probabilities
    per row.

    An imager's output states its intensity scale and time axis, but arithmetic on it returns plain
    arrays. For those, ``fit`` needs ``stft_imager`` with ``spectrum``, and an axis as ``rhythm``.
    Prediction applies the fitted scale to plain arrays, and rejects images that state another.

    Parameters
    ----------
    streams : int or sequence of int, default=None
        The number of equal parts that the planes are split into, or each part's plane count. None
        is one stream per imager. Plain arrays do not state their imagers: there None is one stream
        per plane, and an error for more than two planes.
    head : {"svc", "softmax"}, default="svc"
        Which output gives the prediction. The SVC trains on the embeddings of at most 3000 windows,
        and its probabilities are a softmax of each class's smallest margin against the others.
    C : float, default=None
        The SVC's penalty for errors. A higher value fits the training windows more closely. None is
        10, or 50 with ``spectrum``.
    kernel : {"rbf", "linear"}, default="rbf"
        The SVC's kernel.
    gamma : float, default=None
        The coefficient of the ``"rbf"`` kernel, on features scaled to a total variance of 1. None
        is 2, or 0.7 with ``spectrum``.
    spectrum : bool, default=False
        Replace the SVC on the embedding with the SVM of :class:`SpectrumSVC`, and add the network's
        probabilities to its scores. The first stream must come from a greyscale
        :class:`STFTImager`.
    stft_imager : STFTImager, default=None
        For ``spectrum`` on plain arrays: an imager with the ``magnitude``, ``floor_db`` and
        ``keep_level`` that the first stream was computed with. It need not be fitted.
    rhythm : bool or {"rows", "columns"}, default=False
        Pass the last of several streams, if it has 64 time steps or more, to the modulation branch,
        which classifies the repetition rate of impacts. True takes that stream's time axis from
        the images, and a string states it. With ``spectrum``, the branch takes precedence where a
        window's spectrum is far from all training windows, as on another bearing.
    time_pooling : bool, default=True
        Average each branch over time before the dense layer, and shift the training images in
        time. False flattens the branches, as the paper does.
    jitter : float, default=0.3
        In training, add random offsets of this many standard deviations of their plane to
        frequency bands, and rescale the frequency axis by up to 2%. 0 does neither.
    filters : sequence of int, default=(16, 16, 16)
        Number of filters in each block. A block is a 3 x 3 convolution, batch norm, ReLU and 2 x 2
        max-pooling.
    stride : int or (int, int), default=2
        Stride of the first convolution, in frequency and time.
    max_epochs, max_steps : int, default=None
        Training ends at whichever comes first. With neither, it takes 150 steps or one epoch,
        whichever is longer.
    hidden_size : int, default=64
        Width of the dense layer, whose output ``transform`` returns.
    learning_rate, schedule, batch_size, class_weight
        As for :class:`TorchClassifier`.
    validation_fraction, early_stopping, patience, device, n_threads, random_state, verbose
        As for :class:`TorchClassifier`. Validation scores the softmax output.
    optimizer, criterion, label_smoothing, callbacks, net_params
        As for :class:`TorchClassifier`.
    warm_start : bool, default=False
        As for :class:`TorchClassifier`. The SVC cannot continue, and is fitted anew. So with
        ``head="svc"``, ``X`` must include the training rows of the last fit.
    pretrained : fitted classifier or pipeline, or state dict, default=None
        As for :class:`TorchClassifier`. The SVC is fitted on ``X`` alone.

    Attributes
    ----------
    classes_, input_shape_, net_, history_, network_
        As for :class:`TorchClassifier`.

    References
    ----------
    Symmetry 16(9), 1178, 2024, doi:10.3390/sym16091178, section 2.3.

    Examples
    --------
    >>> images = np.random.default_rng(0).normal(size=(6, 2, 16, 16))
    >>> DualStreamCNNSVC(max_steps=5).fit(images, list("aabbcc")).predict_proba(images).shape
    (6, 3)
    """

    streams: int | Sequence[int] | None = None
    head: str = "svc"
    _: KW_ONLY
    C: float | None = None
    kernel: str = "rbf"
    gamma: float | None = None
    spectrum: bool = False
    stft_imager: STFTImager | None = None
    rhythm: bool | str = False
    time_pooling: bool = True
    jitter: float = 0.3
    filters: Sequence[int] = (16, 16, 16)

    _default_steps, _default_epochs = 150, 1
    _chunks_per_prediction = 8

    def _check_params(self) -> None:
        super()._check_params()
        check_choice("head", self.head, ("svc", "softmax"))
        check_choice("rhythm", self.rhythm or False, (False, True, "rows", "columns"))
        check_svc_params(**self._get_svc_params())
        check_scalar(self.jitter, "jitter", Real, min_val=0)

    def _get_svc_params(self) -> dict[str, Any]:
        C, gamma = (DEFAULT_C, DEFAULT_GAMMA) if self.spectrum else (EMBEDDING_C, EMBEDDING_GAMMA)
        return {
            "C": C if self.C is None else self.C,
            "kernel": self.kernel,
            "gamma": gamma if self.gamma is None else self.gamma,
        }

    def _check_fitted_input(self, X: Any) -> Batch:
        batch, scales = super()._check_fitted_input(X), _get_plane_scales(X)
        _check_scales_agree(scales, self.plane_scales_, "the training data")
        return batch

    def _check_warm_start(self, batch: Batch, classes: np.ndarray) -> None:
        super()._check_warm_start(batch, classes)
        if self.head == "softmax":
            return
        cause = "With warm_start the SVC is fitted anew, and keeps only the conditions in X."
        if self.row_signatures_ is None:
            hint = "The saved model does not record its rows, so check that X includes them."
            warnings.warn(f"{cause} {hint}", stacklevel=3)
        elif count := count_missing_rows(self.row_signatures_, compute_row_signatures(batch.rows)):
            raise ValueError(
                f"{cause} X lacks {count} of the {len(self.row_signatures_)} training rows of the "
                "last fit. Pass the earlier and the new rows together, through the same fitted "
                "steps, or set head='softmax'."
            )

    def _get_module_settings(self, X: Any) -> dict[str, Any]:
        streams = resolve_streams(self.streams, self.input_shape_[0], get_plane_counts(X))
        return {
            "streams": streams,
            "time_pooling": bool(self.time_pooling),
            "rhythm": self._get_modulation_axis(X) if self.rhythm and len(streams) > 1 else None,
            "rhythm_options": DEFAULT_MODULATION_OPTIONS.copy(),
        }

    def _get_modulation_axis(self, X: Any) -> str | None:
        """Return the last stream's time axis, or None if it has too few steps for the branch."""
        n_steps = dict(zip(("rows", "columns"), self.input_shape_[1:], strict=True))
        if isinstance(self.rhythm, str):
            axis = self.rhythm
        elif scales := get_intensity_scales(X):
            axis = _get_time_axis(scales[-1])
        elif max(n_steps.values()) < MIN_MODULATION_STEPS:
            return None  # whichever axis it is
        else:
            raise ValueError(
                "rhythm=True needs the time axis of the last stream, but X is not an imager's "
                "unmodified output, and does not state it. Set rhythm='rows' or rhythm='columns'."
            )
        return axis if n_steps[axis] >= MIN_MODULATION_STEPS else None

    def _prepare_head(self, X: Any, is_warm_start: bool) -> None:
        """Record the planes' scales, and create the spectrum head for the first stream's."""
        streams, n_planes = self.network_.settings["streams"], self.input_shape_[0]
        uses_spectrum = self.spectrum and self.head == "svc"
        declared: PlaneScales = {}
        if uses_spectrum and self.stft_imager is not None:
            stft_scale = _compute_imager_scale(self.stft_imager)
            declared |= dict.fromkeys(range(streams[0]), stft_scale)
        if self.rhythm in ("rows", "columns") and len(streams) > 1:
            axis_only = IntensityScale(content="unknown", transposed=self.rhythm == "rows")
            declared |= dict.fromkeys(range(n_planes - streams[-1], n_planes), axis_only)
        stated = _get_plane_scales(X)
        if is_warm_start:
            stated = _merge_scales(self.plane_scales_, stated)
        _check_scales_agree(stated, declared, "the parameter stft_imager or rhythm")
        self.plane_scales_: PlaneScales = _merge_scales(stated, declared)

        self.svm_: SVMHead | None = None
        self.spectrum_head_: SpectrumHead | None = None
        if uses_spectrum:
            self.spectrum_head_ = SpectrumHead(
                input_scale=_get_stft_scale(self.plane_scales_, streams[0]),
                novelty_gate=NoveltyGate() if self.network_.settings["rhythm"] else None,
            )

    def _augment_batch(self, module: Any, windows: Tensor, rng: np.random.Generator) -> Tensor:
        n_planes = sum(module.convolved_streams)  # the modulation branch augments its own input
        images = windows[:, :n_planes]
        if self.time_pooling:
            images = images.roll(int(rng.integers(images.shape[-1])), dims=-1)
        if self.jitter:
            images = _jitter_bands(images, self.jitter / module.scale[:n_planes], rng)
        return torch.cat([images, windows[:, n_planes:]], dim=1) if module.rhythm else images

    def _fit_head(self, training: WindowSet, rng: np.random.Generator) -> None:
        batch = training.batch
        rows = (batch.rows[index] for index in np.unique(batch.row_of_item[training.indices]))
        self.row_signatures_: np.ndarray | None = compute_row_signatures(rows)
        if self.spectrum_head_:
            subset = training.subsample_classes(MAX_SPECTRUM_WINDOWS, rng)
            image_chunks = map(self._get_first_stream, subset.iterate_chunks())
            self.spectrum_head_.fit(image_chunks, subset, rng, **self._get_svc_params())
        elif self.head == "svc":
            subset = training.subsample_classes(MAX_SVM_WINDOWS, rng)
            device = resolve_device(self.device)
            features = [self._compute_network_features(x, device) for x in subset.iterate_chunks()]
            self.svm_ = SVMHead.fit(np.concatenate(features), subset, **self._get_svc_params())

    def _predict_window_proba(self, images: np.ndarray, device: torch.device = CPU) -> np.ndarray:
        if self.head == "svc" and self.spectrum_head_:
            network = self._compute_network_outputs(images, device)
            return self.spectrum_head_.predict_proba(self._get_first_stream(images), network)
        if self.head == "svc" and self.svm_:
            return self.svm_.predict_proba(self._compute_network_features(images, device))
        return super()._predict_window_proba(images, device)

    def _get_first_stream(self, images: np.ndarray) -> np.ndarray:
        return images[:, : self.network_.settings["streams"][0]]

    def _compute_network_outputs(self, images: np.ndarray, device: torch.device) -> NetworkOutputs:
        outputs = self.network_.run_module(_concatenate_outputs, images, device)
        edges = np.cumsum([self.network_.settings["hidden_size"], len(self.classes_)])
        embedding, logits, modulation_logits = np.split(outputs, edges, axis=1)
        if not self.network_.settings["rhythm"]:
            return NetworkOutputs(embedding.astype(float), logits, None)
        return NetworkOutputs(
            embedding.astype(float), logits + modulation_logits, modulation_logits
        )

    def _compute_network_features(self, images: np.ndarray, device: torch.device) -> np.ndarray:
        """Return the SVC's input without ``spectrum``: the embedding and any modulation logits."""
        embedding, _, modulation_logits = self._compute_network_outputs(images, device)
        return embedding if modulation_logits is None else np.hstack([embedding, modulation_logits])


def _concatenate_outputs(module: StreamCNN, images: Tensor) -> Tensor:
    """Return the embedding, its logits and any modulation logits, for one transfer from a GPU."""
    embedding = module.embed(images)
    modulation_logits = [module.rhythm_logits(images)] if module.rhythm else []
    return torch.cat([embedding, module.output(embedding), *modulation_logits], dim=1)


def _jitter_bands(images: Tensor, std: Tensor, rng: np.random.Generator) -> Tensor:
    """Rescale the frequency axis of ``(n, planes, frequencies, times)``, and add random offsets.

    The offsets in broad and in narrow bands each have the deviation ``std`` ``(planes, 1, 1)``.
    """
    n_images, _, height, _ = images.shape
    ratio = rng.uniform(1 - MAX_FREQUENCY_SCALING, 1 + MAX_FREQUENCY_SCALING)
    rows = (np.arange(height) * ratio).round().clip(max=height - 1)
    images = images[:, :, to_tensor(rows, images.device, np.int64)]

    def generate_offsets(n_bands: int) -> Tensor:
        band_offsets = torch.as_tensor(rng.standard_normal((n_images, 1, n_bands), np.float32))
        return interpolate(band_offsets, height, mode="linear")

    offsets = generate_offsets(N_BROAD_BANDS) + generate_offsets(height // ROWS_PER_NARROW_BAND)
    return images.addcmul_(to_tensor(offsets.numpy(), images.device)[..., None], std)


def _get_plane_scales(X: Any) -> PlaneScales:
    """Return the scales that the images state, which is none for plain arrays."""
    return dict(enumerate(get_intensity_scales(X) or ()))


def _compute_imager_scale(stft_imager: Any) -> IntensityScale:
    """Return the scale of the images of an ``STFTImager``, which need not be fitted."""
    if not isinstance(stft_imager, STFTImager):
        raise ValueError(f"stft_imager must be an STFTImager or None, not {stft_imager!r}.")
    # The scale depends on neither the sizes nor the signal, so any valid ones serve.
    imager = clone(stft_imager).set_params(frame_size=None, image_size=MIN_IMAGE_SIDE)
    return imager.fit(np.zeros((1, MIN_IMAGE_SIDE**2))).intensity_scale_


def _check_scales_agree(actual: PlaneScales, expected: PlaneScales, source: str) -> None:
    """Raise ValueError if a plane's actual scale contradicts the one expected from ``source``."""
    for plane in actual.keys() & expected.keys():
        if "unknown" in (actual[plane].content, expected[plane].content):
            agrees = actual[plane].transposed == expected[plane].transposed
        else:
            agrees = actual[plane] == expected[plane]
        if not agrees:
            raise ValueError(
                f"Plane {plane} of X has {_format_scale(actual[plane])}, but {source} has "
                f"{_format_scale(expected[plane])}. Use the same imager settings for both."
            )


def _merge_scales(first: PlaneScales, second: PlaneScales) -> PlaneScales:
    """Combine two statements that agree. A whole scale takes precedence over a time axis alone."""
    known = {plane: scale for plane, scale in first.items() if scale.content != "unknown"}
    return first | second | known


def _get_stft_scale(scales: PlaneScales, n_planes: int) -> IntensityScale:
    """Return the scale of the first ``n_planes``, which must be one greyscale STFT's."""
    first_stream = [scales.get(plane, IntensityScale("unknown")) for plane in range(n_planes)]
    if any(scale.content == "unknown" for scale in first_stream):
        raise ValueError(
            "spectrum=True needs the intensity scale of the first stream, but X is not an imager's "
            "unmodified output, and does not state it. Pass the imager that computed the stream, "
            "such as stft_imager=STFTImager(magnitude='linear'), or set spectrum=False."
        )
    if len(set(first_stream)) > 1 or first_stream[0].content != "stft":
        raise ValueError(
            f"spectrum=True reads the first stream as an STFT, but it has {set(first_stream)}. "
            "Compute it with one STFTImager that has color=False, or set spectrum=False."
        )
    return first_stream[0]


def _get_time_axis(scale: IntensityScale) -> str:
    """Return ``"rows"`` or ``"columns"``."""
    return "rows" if scale.transposed else "columns"


def _format_scale(scale: IntensityScale) -> str:
    return f"time along its {_get_time_axis(scale)}" if scale.content == "unknown" else str(scale)
