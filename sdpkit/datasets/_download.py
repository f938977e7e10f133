"""Locating, downloading and reading the files of the public data sets."""

import csv
import os
from collections.abc import Collection
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import pooch
from scipy.io import loadmat

from sdpkit._validation.parameters import check_choice

HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; sdpkit)"}  # some hosts reject the default
TIMEOUT_SECONDS = 60
MAX_RETRIES = 2
CORRUPT_FILE_HINT = "Delete it, and it will be downloaded again."


def check_selection(name: str, value: Any, choices: Collection[Any]) -> list[Any]:
    """Require one of ``choices`` or a non-empty sequence of them, and return a list."""
    selection = [value] if isinstance(value, str) or not np.iterable(value) else list(value)
    for item in selection or [value]:
        check_choice(name, item, choices)
    return selection


def get_data_directory(data_home: str | os.PathLike | None, dataset: str) -> Path:
    """Return the subdirectory ``dataset`` of ``data_home``, ``SDPKIT_DATA`` or the user's cache."""
    root = data_home or os.environ.get("SDPKIT_DATA") or pooch.os_cache("sdpkit")
    return Path(root).expanduser() / dataset


def read_registry(dataset: str) -> list[dict[str, str]]:
    """Return the rows of the packaged table of a data set's files and their checksums."""
    text = resources.read_text("sdpkit.datasets", f"registries/{dataset}.csv")
    return list(csv.DictReader(text.splitlines()))


def needs_download(path: Path, download_if_missing: bool) -> bool:
    """Return whether ``path`` is missing. Without ``download_if_missing``, that is an error."""
    if not (path.exists() or download_if_missing):
        raise FileNotFoundError(f"{path} is missing, and download_if_missing is False.")
    return not path.exists()


def download_file(url: str, sha256: str, path: Path) -> None:
    """Download with retries and a progress bar. ``path`` is created only if ``sha256`` matches."""
    registry, urls = {path.name: f"sha256:{sha256}"}, {path.name: url}
    cache = pooch.Pooch(path.parent, "", registry, urls, retry_if_failed=MAX_RETRIES)
    downloader = pooch.HTTPDownloader(progressbar=True, headers=HEADERS, timeout=TIMEOUT_SECONDS)
    try:
        cache.fetch(path.name, downloader=downloader)
    except (OSError, ValueError) as error:  # ValueError is a checksum mismatch
        raise OSError(
            f"Could not download {url} to {path}: {error}. Try again, or put the file "
            "there yourself; data_home or SDPKIT_DATA sets the directory."
        ) from error


def read_mat_file(path: Path) -> dict[str, np.ndarray]:
    """Return the variables of a MAT file, or raise ValueError if it is corrupt."""
    with path.open("rb") as file:
        try:
            return loadmat(file)
        except Exception as error:  # SciPy raises many exception types for corrupt files
            message = f"{path} is not a valid MAT file ({error}). {CORRUPT_FILE_HINT}"
            raise ValueError(message) from error
