"""The division of an image's planes into the streams of a network."""

import warnings
from collections.abc import Sequence
from itertools import accumulate
from numbers import Integral

from sdpkit._validation.parameters import check_count


def resolve_streams(
    streams: int | Sequence[int] | None, n_planes: int, imager_counts: Sequence[int] | None
) -> list[int]:
    """Return each stream's plane count. ``imager_counts`` is each imager's, or None if unknown."""
    if streams is None:
        if imager_counts is None and n_planes > 2:
            raise ValueError(
                f"streams=None makes one stream per imager, but X has {n_planes} planes and is not "
                "an imager's unmodified output. Give streams: a number of equal parts, or each "
                "stream's plane count."
            )
        return list(imager_counts or [1] * n_planes)
    if isinstance(streams, int | Integral):
        n_streams = check_count("streams", streams)
        counts = [n_planes // n_streams] * n_streams
    else:
        counts = [check_count("streams", count) for count in streams]
    if sum(counts) != n_planes:
        raise ValueError(
            f"streams={streams} does not divide the {n_planes} planes of row 0. Give streams=None "
            "for one stream per imager, or each stream's plane count."
        )
    if isinstance(streams, Integral) and imager_counts and not _are_nested(counts, imager_counts):
        warnings.warn(
            f"streams={streams} makes streams of {counts} planes, but the imagers have "
            f"{list(imager_counts)}. Give streams=None for one stream per imager, or each "
            "stream's plane count.",
            stacklevel=2,
        )
    return counts


def _are_nested(first_counts: Sequence[int], second_counts: Sequence[int]) -> bool:
    """Return whether one partition of the planes only subdivides the other."""
    first, second = set(accumulate(first_counts)), set(accumulate(second_counts))
    return first <= second or second <= first
