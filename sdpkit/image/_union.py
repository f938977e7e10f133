"""The concatenation of several imagers' planes."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from sdpkit._utils.registry import rename_fields, saved_as
from sdpkit._validation.arrays import CHUNK_SAMPLES, Batch, check_images
from sdpkit.image._base import BaseImager
from sdpkit.signal._intensity import IntensityScale, get_intensity_scales

UNKNOWN_SCALE = IntensityScale(content="unknown")  # of a transformer that returns plain arrays


@saved_as("ImageUnion", upgrades=[rename_fields(shades_="intensity_scales_")])
@dataclass(eq=False, repr=False)
class ImageUnion(BaseImager):
    """Stack the planes of several imagers into one image.

    An imager's parameters are set by its name, as in ``stft__frame_size``.

    Parameters
    ----------
    imagers : list of (str, transformer)
        Named imagers of one image size, or pipelines that end in one. An image whose height and
        width are the first one's width and height is transposed to fit. ``"drop"`` in place of an
        imager omits it, as in ``set_params(stft="drop")``.
    flatten : bool, default=False
        Return each image as a vector.
    n_jobs : int, default=None
        Number of threads. None is one, and -1 is one per core.
    half_precision : bool, default=False
        Return float16 if ``X`` holds the copies of a :class:`NoiseAugmenter`, as in a pipeline's
        ``fit``, and its images would take over 256 MiB as float32.

    Attributes
    ----------
    imagers_ : dict
        The fitted imagers by name, without the dropped ones.
    n_planes_ : tuple of int
        Each imager's plane count. By default, :class:`DualStreamCNNSVC` has these streams.
    image_shape_ : (int, int, int)
        Planes, height and width of one image.

    Examples
    --------
    >>> from sdpkit import SDPImager, STFTImager
    >>> union = ImageUnion([("stft", STFTImager(color=True)), ("sdp", SDPImager())])
    >>> union.fit_transform(np.ones((5, 1024))).shape, union.n_planes_
    ((5, 4, 64, 64), (3, 1))
    """

    imagers: list[tuple[str, Any]]

    _chunk_size = 8 * CHUNK_SAMPLES

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, and with ``deep`` those of the imagers too."""
        params = super().get_params(deep=False)
        if deep and _is_list_of_pairs(self.imagers):  # otherwise fit reports the error
            for name, imager in self.imagers:
                nested = imager.get_params() if hasattr(imager, "get_params") else {}
                params |= {name: imager} | {f"{name}__{key}": nested[key] for key in nested}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, replace an imager by its name, or set ``name__parameter``."""
        self.imagers = params.pop("imagers", self.imagers)
        if params.keys() - super().get_params(deep=False):
            imagers = self._check_imagers()
            if replacements := {name: params.pop(name) for name in imagers if name in params}:
                imagers |= replacements
                self.imagers = list(imagers.items())
            for key in params:
                if imagers.get(name := key.partition("__")[0]) == "drop":
                    raise ValueError(f"{key} cannot be set, since the imager {name!r} is 'drop'.")
        return super().set_params(**params)

    def _check_imagers(self) -> dict[str, Any]:
        """Validate the names, and return the imagers by name, with the dropped ones."""
        if not _is_list_of_pairs(self.imagers):
            raise ValueError(f"imagers must be (name, imager) pairs, not {self.imagers!r}.")
        names, reserved = [name for name, _ in self.imagers], list(super().get_params(deep=False))
        if len(set(names)) < len(names) or any("__" in name or name in reserved for name in names):
            raise ValueError(
                f"imagers must have distinct names, without '__' and other than {reserved}, "
                f"not {names}."
            )
        return dict(self.imagers)

    def _fit_layout(self, batch: Batch, y: Any) -> tuple[int, int, int]:
        imagers = {name: step for name, step in self._check_imagers().items() if step != "drop"}
        if not imagers or not all(hasattr(imager, "fit") for imager in imagers.values()):
            raise ValueError(
                "imagers must hold one transformer or more, and otherwise only 'drop', not "
                f"{self.imagers!r}."
            )
        rows = batch.get_annotated_rows()
        self.imagers_ = {name: clone(imager).fit(rows, y) for name, imager in imagers.items()}
        first_window = batch.take_items(slice(0, 1))
        outputs = {name: imager.transform(first_window) for name, imager in self.imagers_.items()}
        shapes = {name: check_images(images).item_shape for name, images in outputs.items()}
        size = next(iter(shapes.values()))[1:]
        if any(shape[1:] not in (size, size[::-1]) for shape in shapes.values()):
            raise ValueError(f"The images differ in size: {shapes}. Give all one image_size.")
        self.n_planes_ = tuple(shape[0] for shape in shapes.values())
        self.intensity_scales_ = tuple(
            replace(scale, transposed=not scale.transposed) if shape[1:] != size else scale
            for name, shape in shapes.items()
            for scale in get_intensity_scales(outputs[name]) or [UNKNOWN_SCALE] * shape[0]
        )
        return sum(self.n_planes_), size[0], size[1]

    def _get_intensity_scales(self) -> tuple[IntensityScale, ...]:
        return self.intensity_scales_

    def _get_plane_counts(self) -> tuple[int, ...]:
        return self.n_planes_

    def _compute_images(self, windows: np.ndarray, out: np.ndarray) -> None:
        start = 0
        for imager, n_planes in zip(self.imagers_.values(), self.n_planes_, strict=True):
            images = imager.transform(windows)
            is_transposed = images.shape[2:] != out.shape[2:]
            out[:, start : start + n_planes] = images.swapaxes(2, 3) if is_transposed else images
            start += n_planes


def _is_list_of_pairs(imagers: Any) -> bool:
    return isinstance(imagers, list | tuple) and all(
        isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)
        for pair in imagers
    )
