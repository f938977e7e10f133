import numpy as np
import pytest

import sdpkit as sk

Image = pytest.importorskip("PIL.Image")


def read_pixels(path):
    with Image.open(path) as image:
        return np.array(image)


@pytest.mark.parametrize(("planes", "shape"), [(1, (8, 16)), (3, (8, 16, 3)), (5, (16, 48))])
def test_plane_count_selects_grayscale_rgb_or_tiles(tmp_path, planes, shape):
    images = [np.random.default_rng(n).random((n, planes, 8, 16)) for n in (2, 11)]
    paths = sk.export_images(images, ["healthy", "Käfig"], tmp_path / "new", value_range=(0, 1))
    assert [path.parent.name for path in paths] == 2 * ["healthy"] + 11 * ["Käfig"]
    assert sorted(paths[2:]) == paths[2:]
    pixels = read_pixels(paths[3])
    assert pixels.shape == shape
    first_plane = pixels[..., 0] if planes == 3 else pixels[:8, :16]
    np.testing.assert_array_equal(first_plane, np.rint(255 * images[1][1, 0]))


def test_resized_image_spans_the_full_value_range(tmp_path):
    ramp = np.linspace(5, 7, 8) * np.ones((1, 1, 8, 1))
    pixels = read_pixels(sk.export_images(ramp, [0], tmp_path, size=(30, 100))[0])
    assert (pixels.shape, pixels.min(), pixels.max()) == ((30, 100), 0, 255)


@pytest.mark.parametrize("labels", [["../up", "b"], ["..", "b"], ["", "b"], ["Ball", "ball"]])
def test_invalid_directory_names_raise_before_writing(tmp_path, labels):
    with pytest.raises(ValueError, match="Rename"):
        sk.export_images(np.ones((2, 1, 8, 8)), labels, tmp_path / "new")
    assert not list(tmp_path.iterdir())


def test_non_empty_directory_raises_file_exists_error(tmp_path):
    (tmp_path / "old.png").touch()
    with pytest.raises(FileExistsError):
        sk.export_images(np.ones((1, 1, 8, 8)), [0], tmp_path)
