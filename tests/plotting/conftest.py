import pytest

import sdpkit as sk

plt = pytest.importorskip("matplotlib.pyplot")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def get_fitted_pipeline(signals):
    """Return a function that gives a factory's pipeline after three training steps, cached."""
    models = {}

    def fit_pipeline(factory, as_published=False):
        if (factory, as_published) not in models:
            model = factory(2048, fs=signals.fs, as_published=as_published, random_state=0)
            model.set_params(segmenter__max_windows=3, classifier__max_steps=3)
            if "augmenter" in model.named_steps:
                model.set_params(augmenter__min_windows=0)
            if factory is sk.make_sdp_pipeline:
                model.set_params(imager__n_iter=2)
            models[factory, as_published] = model.fit(signals.data, signals.target)
        return models[factory, as_published]

    return fit_pipeline
