"""The shipped network is small, and is the one that the training script builds."""

from importlib import import_module, resources
from pathlib import Path

import numpy as np
import pytest
import torch

import sdpkit as sk
from sdpkit.envelope._band_spectra import compute_band_spectra
from sdpkit.envelope._candidate_features import extract_candidate_features
from sdpkit.envelope._candidates import find_candidates
from sdpkit.envelope._channel_analysis import make_demodulator
from sdpkit.envelope._network import score_candidates
from sdpkit.envelope._tuning import DEFAULT_TUNING, AnalysisConfig


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts")
    return import_module("train_fault_network")


def test_weights_are_small_and_numpy_matches_torch(script):
    path = resources.files("sdpkit.envelope") / "weights.npz"
    assert len(path.read_bytes()) < 1e6
    features = script.simulate_example(0)[0].astype(np.float32)
    member = script.CandidateNetwork(features.shape[-1])
    member.load_state_dict({name: torch.tensor(w[0]) for name, w in dict(np.load(path)).items()})
    expected = member(torch.tensor(features[None]), torch.ones(1, 6)).detach()[0]
    fault, defect, race = (scores[0] for scores in score_candidates(features))
    np.testing.assert_allclose(fault, expected[:4, :, 0], atol=1e-3)
    np.testing.assert_allclose(np.stack([defect, race], axis=2), expected[4:], atol=1e-3)


def test_training_is_seeded(script):
    threads = torch.get_num_threads()
    data = [script.simulate_dataset(0, 4, n_jobs=1) for _ in range(2)]
    np.testing.assert_array_equal(data[0][0], data[1][0])
    repeated = [part.repeat(32, axis=0) for part in data[0]]
    first, second = (script.train_member(*repeated, seed=0, epochs=5) for _ in range(2))
    torch.set_num_threads(threads)
    np.testing.assert_array_equal(first["read.weight"], second["read.weight"])


def test_features_have_distinct_names_in_network_order(signals):
    config = AnalysisConfig(signals.orders[0], 0.07, 0.025, [50], DEFAULT_TUNING)
    demodulator = make_demodulator(signals.data[0], signals.fs, 1800, config)
    spectra = compute_band_spectra(demodulator, config.mains, config.tuning)
    names = list(extract_candidate_features(spectra, find_candidates(spectra, config), config))
    weights = np.load(resources.files(sk.envelope) / "weights.npz")["read.weight"]
    assert len(names) == weights.shape[-1] == 199
    expected = {"ratio_1f": 0, "depth_1f": 43, "floor_1f": 86, "mean_power_from_0.01f": 102}
    expected |= {"shaft_score": 160, "is_inner": 181, "wide_revolution_variance": 198}
    assert {name: names.index(name) for name in expected} == expected
