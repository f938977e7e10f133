"""Normalising and matching the names of channels."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np


@lru_cache(maxsize=1024)
def normalize_name(name: str) -> str:
    """Return a name as lower-case words and numbers, separated by spaces.

    >>> normalize_name("SampleRate_[Hz]"), normalize_name("X105_DE_time")
    ('sample rate hz', 'x 105 de time')
    """
    name = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    # U+FFFD stays in its word, so that a wrongly decoded "µs" does not match "s".
    return " ".join(re.findall(r"(?:[^\W\d_]|\ufffd)+|\d+", name.casefold()))


def compute_sensor_keys(names: Sequence[str]) -> list[str]:
    """Normalise one file's channel names, and drop a number common to all, such as the run's.

    >>> compute_sensor_keys(["X105_DE_time", "X105_FE_time"])
    ['x de time', 'x fe time']
    """
    bigrams = [list(pairwise(["", *normalize_name(name).split()])) for name in names]
    common = set.intersection(*map(set, bigrams)) if len(names) > 1 else set()
    dropped = {bigram for bigram in common if bigram[1].isdigit()}
    return [" ".join(pair[1] for pair in pairs if pair not in dropped) for pairs in bigrams]


def match_channel_names(expected: Sequence[str], actual: Sequence[str]) -> list[int] | None:
    """Return the index in ``actual`` of each expected name, or None unless each matches once."""

    def mask_numbers(names: Sequence[str]) -> list[str]:
        return [re.sub(r"\d{2,}", "#", normalize_name(name)) for name in names]

    normalizers = [lambda names: list(map(normalize_name, names)), compute_sensor_keys]
    if len(expected) == 1:  # a single name does not show which of its numbers is the run's
        normalizers.append(mask_numbers)
    for normalize in normalizers:
        keys, actual_keys = normalize(expected), normalize(actual)
        if len(set(keys)) == len(keys) and all(actual_keys.count(key) == 1 for key in keys):
            return [actual_keys.index(key) for key in keys]
    return None


def check_channel_names(names: Any, n_channels: int) -> None:
    """Require None, or a distinct name for each channel."""
    if names is not None and (np.shape(names) != (n_channels,) or len(set(names)) < n_channels):
        raise ValueError(f"channel_names must be {n_channels} distinct names, not {names!r}.")
