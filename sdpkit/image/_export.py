"""Export of images as PNG files, with one directory per class."""

import math
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from sdpkit._validation.arrays import ImageSize, check_image_size, check_images, check_target
from sdpkit.signal._statistics import safe_reciprocal

INVALID_NAME_PATTERN = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$|^$')  # hidden, or not portable


def export_images(
    images: Any,
    y: Any,
    folder: str | os.PathLike,
    *,
    size: ImageSize | None = None,
    value_range: tuple[float, float] | None = None,
) -> list[Path]:
    """Write images as ``folder/<label>/<row>_<window>.png``, as torchvision's ImageFolder reads.

    One plane gives a greyscale file, and three an RGB one. Any other number of planes is tiled in
    row-major order. An image's first row is at the top. This needs Pillow, which comes with the
    ``plot`` extra. A row's windows overlap, so export training and test rows to separate
    directories.

    Parameters
    ----------
    images : array-like or list
        An imager's output: ``(rows, [windows,] planes, height, width)``.
    y : array-like of shape (rows,)
        Labels, which become the subdirectories' names.
    folder : path
        The output directory. It must be empty, or not exist yet.
    size : int or (int, int), default=None
        The files' side, or height and width, in pixels. None does not resize. For more detail,
        raise the imager's ``image_size``.
    value_range : (float, float), default=None
        The values of black and white. None uses each image's minimum and maximum.

    Returns
    -------
    paths : list of Path
        In the order of the images.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     paths = export_images(np.ones((2, 1, 8, 8)), ["inner", "outer"], directory, size=224)
    >>> [(path.parent.name, path.name) for path in paths]
    [('inner', '0_0.png'), ('outer', '1_0.png')]
    """
    from PIL import Image

    batch, directory = check_images(images), Path(folder)
    labels = [str(label) for label in check_target(y, len(batch.counts))]
    shape = None if size is None else check_image_size(size)
    if value_range is not None and not value_range[0] < value_range[1]:
        raise ValueError(f"value_range must be (low, high), not {value_range!r}.")
    classes = sorted(set(labels))
    if invalid := list(filter(INVALID_NAME_PATTERN.search, classes)):
        raise ValueError(f"The labels {invalid} in y are not valid directory names. Rename them.")
    if len(set(map(str.casefold, classes))) < len(classes):
        raise ValueError(
            f"Some of the labels {classes} in y differ only in case, and would share a directory. "
            "Rename them."
        )
    if directory.exists() and any(directory.iterdir()):
        raise FileExistsError(f"{directory} is not empty. Set folder to an empty or new path.")

    paths = []
    row_digits, window_digits = len(str(len(labels) - 1)), len(str(batch.counts.max() - 1))
    for row, (label, row_images) in enumerate(zip(labels, batch.rows, strict=True)):
        (directory / label).mkdir(parents=True, exist_ok=True)
        for window, image in enumerate(row_images):
            bitmap = Image.fromarray(_convert_to_pixels(image, value_range))
            paths.append(directory / label / f"{row:0{row_digits}}_{window:0{window_digits}}.png")
            (bitmap if shape is None else bitmap.resize(shape[::-1])).save(paths[-1])
    return paths


def _convert_to_pixels(image: np.ndarray, value_range: tuple[float, float] | None) -> np.ndarray:
    """Convert ``(planes, height, width)`` to uint8: RGB, or a greyscale grid of the planes."""
    low, high = np.array(value_range or (image.min(), image.max()), float)
    scaled = (image - low) * safe_reciprocal(np.array(high - low))
    planes = np.rint(255 * scaled.clip(0, 1)).astype(np.uint8)
    if len(planes) == 3:
        return planes.transpose(1, 2, 0)
    n_columns = math.ceil(math.sqrt(len(planes)))
    planes = np.pad(planes, [(0, -len(planes) % n_columns), (0, 0), (0, 0)])
    return np.block([list(tiles) for tiles in planes.reshape(-1, n_columns, *planes.shape[1:])])
