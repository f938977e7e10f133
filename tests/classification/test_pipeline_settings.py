"""The factories' published settings, and the options of earlier steps that they use."""

import numpy as np

import sdpkit as sk


def test_published_sdp_settings(signals):
    model = sk.make_sdp_pipeline(2048, as_published=True, random_state=0)
    search, network = model["imager"], model["classifier"]
    assert (search.n_bats, search.n_iter) == (10, 100)
    assert (search.scoring, search.param_bounds) == (None, None)
    assert search.bat_options == {"local_step": (0, 1), "accept": "best"}
    assert (network.max_epochs, network.learning_rate, network.schedule) == (100, 0.001, "constant")
    images = model.set_params(imager__n_iter=1)[:-1].fit_transform(
        signals.data[::3], signals.target[::3]
    )
    imager = search.best_estimator_
    assert (imager.wavelet, imager.level, imager.scaling) == ("db1", 6, "range")
    assert (images.shape[1:3], np.unique(images).tolist()) == ((100, 1), [0, 1])
    np.testing.assert_array_equal(imager.angles_, 360 * np.arange(12) / 12)


def test_published_dual_stream_settings(signals):
    model = sk.make_dual_stream_pipeline(as_published=True)
    network = model["classifier"]
    assert (network.max_steps, network.batch_size, network.learning_rate) == (250, 256, 0.001)
    assert not any([network.spectrum, network.rhythm, network.time_pooling, network.jitter])
    assert model[:-1].fit_transform(signals.data[:1]).shape == (1, 100, 6, 64, 64)


def test_accept_best_accepts_fewer_moves():
    def measure_step_size(accept):
        """Each accepted move lowers the bats' loudness, which shortens their local steps."""
        options = {"n_iter": 60, "pulse_rate": 1e-9, "alpha": 0.5, "random_state": 0}
        result = sk.bat_minimize(lambda x: abs(x[0]), [(-1.0, 1.0)], accept=accept, **options)
        return np.abs(result.points[-50:]).mean()

    assert measure_step_size("best") > 2 * measure_step_size("own")


def test_union_transposes_image_with_swapped_sides():
    X, wide = np.random.default_rng(0).normal(size=(2, 1024)), sk.SCWTImager(image_size=(8, 64))
    union = sk.ImageUnion([("a", sk.STFTImager(image_size=(64, 8))), ("b", wide)])
    np.testing.assert_array_equal(union.fit_transform(X)[:, 1], wide.fit_transform(X)[:, 0].mT)


def test_equalized_copies_change_spectrum_without_noise():
    tone = np.sin(np.pi / 4 * np.arange(512)) * np.ones((400, 1, 1, 1))
    augmenter = sk.NoiseAugmenter(0, n_colored=1, color_db=5, speed_change=0, random_state=0)
    copies = augmenter.fit_transform(tone)[:, 1]
    gains = copies.std(axis=-1, keepdims=True) / tone.std()
    np.testing.assert_allclose(copies, gains * tone[:, 0], atol=1e-4)
    assert 3 < np.std(20 * np.log10(gains)) < 5.5


def test_equalization_is_reduced_for_similar_classes():
    def fit_color_db(snr_db):
        signals = sk.make_bearing_signals(2, snr_db=snr_db, random_state=0)
        windows = sk.OverlapSegmenter(2048).fit_transform(signals.data)
        return sk.NoiseAugmenter(n_colored=1).fit(windows, signals.target).color_db_

    assert fit_color_db(-8) < 0.6
    assert fit_color_db(15) == 3
