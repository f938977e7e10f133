import copy
import operator
import pickle

import numpy as np
import pytest
from sklearn.utils import _safe_indexing

from sdpkit.signal._intensity import (
    NON_STFT_SCALE,
    IntensityScale,
    attach_intensity_scales,
    get_intensity_scales,
)

SCALES = (IntensityScale(), NON_STFT_SCALE)


def assign_first_row(images):
    images[0] = 0
    return images


def scale_first_plane(images):
    images[..., 0, :, :] *= 2
    return images


def select_planes_by_mask(images):
    """Select plane 0 of two rows, which has the shape of one image."""
    mask = np.zeros(images.shape[:-2], bool)
    mask.reshape(-1, 2)[:2, 0] = True
    return images[mask]


PRESERVING_OPERATIONS = {
    "index": lambda images: images[1],
    "slice": lambda images: images[::2],
    "index list": lambda images: images[[2, 0]],
    "mask": lambda images: images[np.array([True, False, True])],
    "iteration": lambda images: next(iter(images)),
    "safe_indexing indices": lambda images: _safe_indexing(images, np.array([2, 0])),
    "safe_indexing mask": lambda images: _safe_indexing(images, [True, False, True]),
    "safe_indexing slice": lambda images: _safe_indexing(images, slice(1, 3)),
    "copy method": lambda images: images.copy(),
    "copy.copy": copy.copy,
    "copy.deepcopy": copy.deepcopy,
    "float astype": lambda images: images.astype(float),
    "pickle protocol 4": lambda images: pickle.loads(pickle.dumps(images, 4)),
    "pickle protocol 5": lambda images: pickle.loads(pickle.dumps(images, 5)),
}
DROPPING_OPERATIONS = {
    "multiplication": lambda images: images * 1,
    "ufunc": np.sqrt,
    "clip": lambda images: images.clip(0, 0.5),
    "in-place multiplication": lambda images: operator.imul(images, 2),
    "ufunc with out": lambda images: np.sqrt(images, out=images),
    "assignment": assign_first_row,
    "in-place multiplication of a plane": scale_first_plane,
    "plane selection": lambda images: images[..., :1, :, :],
    "plane reversal": lambda images: images[..., ::-1, :, :],
    "plane reversal without ellipsis": lambda images: images[
        (slice(None),) * (images.ndim - 3) + ([1, 0],)
    ],
    "plane mask": select_planes_by_mask,
    "transposition": lambda images: images.swapaxes(-1, -2),
    "matrix transposition": lambda images: images.mT,
    "integer astype": lambda images: images.astype(np.uint8),
    "asarray": np.asarray,
}


@pytest.fixture(params=[(3, 2, 8, 8), (3, 4, 2, 8, 8)], ids=["plain", "windowed"])
def array(request):
    return np.random.default_rng(0).random(request.param, np.float32)


@pytest.mark.parametrize("name", PRESERVING_OPERATIONS | DROPPING_OPERATIONS)
def test_operation_preserves_or_drops_the_scales(array, name):
    operation = (PRESERVING_OPERATIONS | DROPPING_OPERATIONS)[name]
    result = operation(attach_intensity_scales(array.copy(), SCALES))
    assert get_intensity_scales(result) == (SCALES if name in PRESERVING_OPERATIONS else None)
    np.testing.assert_array_equal(result, operation(array))


def test_window_selection_preserves_the_scales():
    images = attach_intensity_scales(np.zeros((3, 4, 2, 8, 8)), SCALES)
    assert get_intensity_scales(images[:, 1:]) == SCALES
    assert get_intensity_scales(images[np.eye(3, 4, dtype=bool)]) == SCALES


def test_list_has_scales_only_if_all_rows_agree(array):
    rows = attach_intensity_scales(list(array), SCALES)
    assert get_intensity_scales(rows) == SCALES
    assert get_intensity_scales([*rows, array[0]]) is None
    assert get_intensity_scales([*rows, attach_intensity_scales(array[0], SCALES[::-1])]) is None


@pytest.mark.parametrize("magnitude", ["log", "linear"])
def test_intensity_matches_its_definition_and_is_invertible(magnitude):
    scale = IntensityScale(magnitude=magnitude, floor_db=-20)
    power = np.geomspace(1e-3, 100, 50, dtype=np.float32)
    intensities = scale.from_power(power.copy(), out=np.empty_like(power))
    expected = np.log10(1 + 100 * power) / 4 if magnitude == "log" else np.sqrt(power)
    np.testing.assert_allclose(intensities, expected, rtol=1e-5)
    np.testing.assert_allclose(scale.to_power(intensities), power, rtol=1e-5)


@pytest.mark.parametrize(
    "get_view",
    [lambda x: x[0], lambda x: next(iter(x)), lambda x: x[:, 0], lambda x: x.reshape(len(x), -1)],
)
def test_write_through_a_view_drops_the_scales_of_all_views(get_view):
    scales = (IntensityScale(magnitude="linear"),)
    parent = attach_intensity_scales(np.ones((3, 1, 8, 8), np.float32), scales)
    sibling, selected_copy, view = parent[:2], parent[[0, 1]], get_view(parent)
    view *= 2
    assert (parent.scales, sibling.scales, selected_copy.scales) == (None, None, scales)


def test_write_to_a_copy_keeps_the_scales_of_the_original():
    scales = (IntensityScale(magnitude="linear"),)
    original = attach_intensity_scales(np.ones((3, 1, 8, 8), np.float32), scales)
    for duplicate in (original.copy(), original[[0, 1]]):
        duplicate *= 2
        assert (get_intensity_scales(duplicate), original.scales) == (None, scales)
