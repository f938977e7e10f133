"""A check that a pipeline's training images are within the size limit, before the slow steps."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.callback import FitCallback

from sdpkit._utils import memory
from sdpkit._validation.arrays import check_windows
from sdpkit.preprocessing import HighPassFilter, NoiseAugmenter
from sdpkit.search import BatSDPSearchCV

SIZE_HINT = "Lower segmenter__max_windows, augmenter__n_copies or the imager's image_size."


class ImageSizeCheck(FitCallback):
    """Raise ValueError before a :class:`NoiseAugmenter` makes copies whose images cannot be stored.

    No step knows the later ones, but a callback of the pipeline reads their current parameters.
    """

    def on_fit_task_begin(  # scikit-learn passes the keyword arguments that are named here
        self, estimator: Any, context: Any, *, X: Any = None, y: Any = None
    ) -> None:
        """Check the size of the images, if the task is the augmenter's step."""
        for index, (name, step) in enumerate(estimator.steps):
            if isinstance(step, NoiseAugmenter) and context.task_name == f"fit-transform-{name}":
                later_steps = (later for _, later in estimator.steps[index + 1 :])
                _check_image_storage(step.count_windows(X), _find_imager(later_steps), X, y)


def _find_imager(steps: Iterable[Any]) -> Any:
    """Return the imager that receives windows of unchanged shape, or None if that is unknown."""
    step = next((step for step in steps if not isinstance(step, HighPassFilter)), None)
    if isinstance(step, BatSDPSearchCV) and set(step.param_bounds or ()) <= {"lag", "gain"}:
        step = step.estimator  # those two do not change the image's shape
    return step if hasattr(step, "get_image_dtype") else None


def _check_image_storage(n_images: int, imager: Any, X: Any, y: Any) -> None:
    windows = check_windows(X, finite=False)
    n_samples = n_images * math.prod(windows.item_shape)
    if imager is None or n_samples * np.float32().itemsize < memory.MIN_CHECKED_BYTES:
        return  # the imager's own check follows within a second
    fitted = clone(imager).fit(X, y)
    dtype = fitted.get_image_dtype(n_images, has_copies=n_images > len(windows))
    memory.check_storage_available((n_images, *fitted.image_shape_), dtype, "images", SIZE_HINT)
