"""Save a small model of each family, and its outputs on hard probes, in a new directory.

    python tests/persistence/save_fixtures.py tests/persistence/saved/format_3

The probes are the noisy windows on which a model is least confident, so a small change to any tuned
value changes its outputs. Only public names are used, so any release can run this.
An existing directory is never replaced: later releases are tested against these files.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import sdpkit as sk

FS, WINDOW, N_PROBES = 6000, 512, 12
SMALL_PARAMS = {
    "segmenter__max_windows": 3,
    "segmenter__n_windows": 3,
    "augmenter__min_windows": 0,
    "imager__n_iter": 1,
    "imager__stft__image_size": (48, 8),
    "imager__scwt__image_size": (48, 8),
    "imager__estimator__image_size": 8,
    "classifier__filters": (4, 4),
    "classifier__hidden_size": 8,
    "classifier__max_steps": 150,
    "classifier__n_rows": 48,
}


def shrink_model(model):
    return model.set_params(**{k: v for k, v in SMALL_PARAMS.items() if k in model.get_params()})


def make_window_models():
    options = {"window_size": WINDOW, "fs": FS, "random_state": 0}
    imagers = [
        ("sdp", sk.SDPImager(image_size=8)),
        ("gaf", sk.PytsImager(image_size=8)),
        ("stft", sk.STFTImager(image_size=8, keep_level=True, magnitude="linear")),
    ]
    models = {
        "sdp": shrink_model(sk.make_sdp_pipeline(**options)),
        "sdp_as_published": shrink_model(sk.make_sdp_pipeline(**options, as_published=True)),
        "dual_stream": shrink_model(sk.make_dual_stream_pipeline(**options)),
        "dual_stream_as_published": shrink_model(
            sk.make_dual_stream_pipeline(**options, as_published=True)
        ),
        "search": GridSearchCV(
            shrink_model(sk.make_dual_stream_pipeline(**options)),
            {"classifier__kernel": ["linear"]},
            cv=2,
        ),
        "voting": make_pipeline(
            sk.OverlapSegmenter(WINDOW, fs=FS),
            sk.ImageUnion(imagers, flatten=True),
            sk.WindowVotingClassifier(LogisticRegression(max_iter=1000)),
        ),
    }
    if hasattr(sk, "NetworkEmbedder"):
        network = sk.DCNNClassifier(filters=(4,), hidden_size=8, max_steps=150, random_state=0)
        models["embedder"] = make_pipeline(
            sk.OverlapSegmenter(WINDOW, fs=FS),
            sk.STFTImager(image_size=(48, 8)),
            sk.NetworkEmbedder(network),
            sk.WindowVotingClassifier(LogisticRegression(max_iter=1000)),
        )
    if hasattr(sk, "FusionSDP"):
        decomposers = {"vmd": sk.VMD(3), "emd": sk.EMD(2), "eemd": sk.EEMD(2, 2, random_state=0)}
        fusions = [(name, sk.FusionSDP(step, image_size=8)) for name, step in decomposers.items()]
        models["fusion"] = make_pipeline(
            sk.OverlapSegmenter(WINDOW, fs=FS),
            sk.ImageUnion(fusions, flatten=True),
            sk.WindowVotingClassifier(LogisticRegression(max_iter=1000)),
        )
    if hasattr(sk, "CyclicSpectrumImager"):
        cyclic = sk.CyclicSpectrumImager(FS, 3600, threshold=1, image_size=8)
        models["cyclic"] = make_pipeline(
            sk.OverlapSegmenter(WINDOW, fs=FS),
            sk.ImageUnion([("cyclic", cyclic), ("cwt", sk.CWTImager(image_size=8))], flatten=True),
            sk.WindowVotingClassifier(LogisticRegression(max_iter=1000)),
        )
    if hasattr(sk, "make_spectrum_pipeline"):
        models["spectrum"] = shrink_model(sk.make_spectrum_pipeline(**options))
    return models


def simulate_signals(n_per_class, n_times, seed, **options):
    return sk.make_bearing_signals(
        n_per_class, duration=n_times / FS, fs=FS, random_state=seed, **options
    )


def make_probe_candidates():
    """Return mixtures of two classes' windows, from clean to -6 dB, as float16."""
    rng = np.random.default_rng(1)
    clean = np.array(simulate_signals(100, WINDOW, 1).data)
    fraction = rng.random((len(clean), 1))
    mixed = fraction * clean + (1 - fraction) * rng.permutation(clean)
    gain = 10 ** (-rng.choice([20, 0, -6, -6], (len(clean), 1)) / 20)
    noisy = mixed + gain * mixed.std(axis=1, keepdims=True) * rng.standard_normal(mixed.shape)
    return noisy.astype(np.float16)


output_directory = Path(sys.argv[1])
output_directory.mkdir()
train, pool, expected = simulate_signals(2, 2100, 0), make_probe_candidates(), {"fs": FS}
novel_signal = np.cumsum(train.data[0]).astype(np.float32)
for name, model in make_window_models().items():
    sk.save_model(model.fit(train.data, train.target), output_directory / f"{name}.model")
    proba = model.predict_proba(pool.astype(float))
    hardest = np.argsort(np.diff(np.sort(proba)[:, -2:]).ravel())[:N_PROBES]
    result = sk.diagnose(model, novel_signal, FS)
    expected[f"{name}.X"], expected[f"{name}.proba"] = pool[hardest], proba[hardest]
    expected[f"{name}.novelty"] = [result.distance, result.threshold]

machine = {"fs": FS, "orders": train.orders[0], "rpm": 1800}
train, clear = simulate_signals(3, FS, 2), simulate_signals(1, FS, 3, snr_db=12)
for name, model in {
    "envelope": sk.make_envelope_pipeline(**machine),
    "fault_frequency": sk.FaultFrequencyClassifier(**machine, min_bandwidth=2000),
}.items():
    sk.save_model(model.fit(train.data, train.target), output_directory / f"{name}.model")
    assert model.predict(clear.data).tolist() == clear.target.tolist()
if hasattr(sk, "HealthMonitor"):
    monitor = sk.HealthMonitor(**machine).fit(train.data[:3])
    monitor.track(clear.data[1:3])
    sk.save_model(monitor, output_directory / "health.monitor")
    expected["health.levels"] = monitor.update(clear.data[1:]).filter(regex="^band_").to_numpy()
expected |= {"clear.X": np.array(clear.data, np.float16), "clear.y": clear.target}
np.savez_compressed(output_directory / "probes.npz", strange=novel_signal, **expected)
