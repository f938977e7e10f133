"""Rebuild the weights that FaultFrequencyClassifier ships, from simulated machines alone.

    python scripts/train_fault_network.py

Everything is seeded. No real recording is read.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import torch
from torch import nn
from torch.nn.functional import softplus

import sdpkit as sk
from sdpkit.envelope._band_spectra import compute_band_spectra
from sdpkit.envelope._base import (
    DEFAULT_MAINS,
    DEFAULT_SLIP,
    DEFAULT_SPEED_TOLERANCE,
    MIN_HARMONICS,
)
from sdpkit.envelope._candidate_features import extract_candidate_features, stack_features
from sdpkit.envelope._candidates import FAULT_TYPES, N_SEARCH_ROWS, find_candidates
from sdpkit.envelope._channel_analysis import make_demodulator
from sdpkit.envelope._depth import compute_candidate_depths
from sdpkit.envelope._network import make_context_masks
from sdpkit.envelope._tuning import DEFAULT_TUNING, AnalysisConfig

WEIGHTS_PATH = Path(sk.__file__).parent / "envelope" / "weights.npz"
FAULT_PROBABILITIES = {"healthy": 0.43, "inner": 0.16, "outer": 0.16, "ball": 0.15, "cage": 0.03}
FAULT_PROBABILITIES |= {"inner+outer": 0.04, "inner+ball": 0.015, "outer+ball": 0.015}

POSITIVE, NEGATIVE, IGNORED = 1, 0, -1  # the targets of candidates
RACES, N_OUTPUTS = ("inner", "outer"), 2
MAX_BALL_DEVIATION = 0.11  # of its true order from the input, within which it must be detected
FREQUENCY_TOLERANCE = 0.004  # of a positive candidate: relative, and added to the resolution
# A healthy race's own peaks are ignored between these limits. Deeper ones have another source.
MIN_RESIDUAL_STRENGTH, MAX_RESIDUAL_DEPTH = 0.04, 0.2
MIN_CAGE_CYCLES = 8  # per spectrum, from which a cage's irregularity shows
MIN_CLEAR_STRENGTH = 0.15  # of a defect that the order search must not miss
MAX_UNEXPLAINED_DEPTH, MIN_SHAFT_SCORE = 0.3, DEFAULT_TUNING.shaft.min_score
DISTURBED_TIMING_PROBABILITY = 0.09

N_MEMBERS, HIDDEN_SIZE, EPOCHS, BATCH_SIZE = 6, 64, 12, 128
MAX_LEARNING_RATE, WEIGHT_DECAY = 4e-3, 0.1
NO_GEOMETRY_PROBABILITY = 0.3
N_SCALING_EXAMPLES = 5000  # from which the features' means and deviations are computed
MASKED_LOG_ODDS = -30


class Truth(NamedTuple):
    """The ground truth of one simulated recording."""

    fault: str
    orders: dict[str, float]  # with slip
    strengths: dict[str, float]  # of each race's impacts, also on a healthy bearing
    disturbances: str = ""
    speed: float = 1.0  # over the input speed
    kept_fraction: float = 1.0  # of the samples


def draw_log_uniform(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def draw_orders(rng):
    return sk.make_machine_signals(1, faults=["healthy"], duration=0.01, random_state=rng).orders[0]


def draw_scenario(rng):
    """Return an rpm and simulator options. Scenarios that are easily confused are oversampled."""
    rpm, options, quantile = draw_log_uniform(rng, 400, 4000), {}, rng.random()
    if rng.random() < (0.6 if quantile < 0.12 else 0.25):  # an induction motor on the mains
        rpm = rng.choice([3000, 3600]) / rng.choice([1, 1, 2, 2, 3]) * rng.uniform(0.96, 1.01)
    rotor_faults = [name for name in ("unbalance", "misalignment") if rng.random() < 0.6]
    if quantile < 0.12:  # near-integer orders, with shaft-synchronous impacts
        options["orders"] = sk.fault_orders(8, rng.uniform(0.225, 0.245), 1)
        impact_source = rng.choice(["vanes", "vanes", "looseness", "rotating_load"])
        options["disturbances"] = [*rotor_faults, impact_source, "hum"]
    elif quantile < 0.2:  # a fault frequency near twice the mains frequency
        options = {"orders": draw_orders(rng), "disturbances": [*rotor_faults, "hum"]}
        order = options["orders"][rng.choice(["inner", "outer", "ball"])]
        rpm = 60 * rng.choice([100, 120]) / order * rng.uniform(0.98, 1.02)
    elif quantile < 0.28:  # no disturbances, and so no shaft peaks
        options["disturbances"] = []
    elif quantile < 0.4:  # slower shafts, whose harmonics and sidebands match any order
        others = [name for name in ("belt", "other_bearing") if rng.random() < 0.35]
        options["disturbances"] = [*rotor_faults, "gears", *others]
    elif quantile < 0.46:  # vanes near a race's order, on a shaft without peaks
        options["disturbances"] = ["vanes"]
        n_balls, n_vanes = rng.choice([(8, 3), (12, 5), (14, 6), (16, 7), (18, 8), (20, 9)])
        ball_diameter = 1 - 2 * n_vanes * rng.uniform(0.98, 1.02) / n_balls
        options["orders"] = sk.fault_orders(int(n_balls), ball_diameter, 1)
    return rpm, options


def simulate_plant_machine(fault, options, rng):
    """Return the signal, the geometric orders and the truth of a machine with disturbances."""
    signals = sk.make_machine_signals(1, faults=[fault], **options, random_state=rng)
    truth = Truth(fault, signals.slipped_orders[0], signals.strengths[0], signals.disturbances[0])
    return signals.data[0], signals.orders[0], truth


def simulate_test_rig(fault, options, rng):
    """Simulate a clean test rig. Most healthy ones have the impacts of the shaft or a belt."""
    orders = options.pop("orders", None) or draw_orders(rng)
    has_mains = "hum" in options.pop("disturbances", ()) or rng.random() < 0.3
    has_impacts = fault == "healthy" and rng.random() < 0.6
    impact_order = rng.choice([1, 2, 3, 3, 3, 4, 5, *orders["cage"] * rng.uniform(0.97, 1.03, 3)])
    slip = rng.choice([0.01, 0.02] if fault == "cage" else [0, 0.003, 0.01])
    signals = sk.make_bearing_signals(
        1,
        faults=["outer" if has_impacts else fault],
        **options,
        rpm_spread=0,
        orders={"outer": impact_order} if has_impacts else orders,
        slip=0 if has_impacts else slip,
        snr_db=rng.uniform(-8, 15 if has_impacts or fault != "healthy" else 100),  # pure tones too
        gear_teeth=rng.integers(13, 60) if rng.random() < 0.3 else None,
        mains=rng.choice([50, 60]) if has_mains else None,
        random_state=rng,
    )
    return signals.data[0], orders, Truth(fault, orders, {})


def delete_packets(x, samples_per_revolution, rng):
    """Delete up to a tenth of the samples, in packets. Return the rest, and its fraction."""
    packet_size = 1 + int(samples_per_revolution * draw_log_uniform(rng, 0.005, 0.4))
    is_kept = rng.random(len(x) // packet_size + 1) > draw_log_uniform(rng, 0.01, 0.1)
    is_kept = is_kept.repeat(packet_size)[: len(x)]
    return x[is_kept], is_kept.mean()


def draw_input_errors(orders, rng):
    """Return the true speed over the input speed, and the orders that the user gives."""
    # The input speed is measured, or taken from a nameplate, or wrong.
    gross_factor = draw_log_uniform(rng, 1.09, rng.choice([1.3, 2.1])) ** rng.choice([-1, 1])
    factors = [rng.normal(1, 0.003), rng.uniform(0.93, 1.07), gross_factor]
    speed_factor = rng.choice(factors, p=[0.42, 0.45, 0.13])
    if rng.random() < 0.03:  # another bearing's geometry
        orders = draw_orders(rng)
    elif rng.random() < 0.04:  # a wrong number of balls
        factor = draw_log_uniform(rng, 1.05, 1.3) ** rng.choice([-1, 1])
        orders = orders | {race: factor * orders[race] for race in RACES}
    return speed_factor, {name: orders[name] for name in FAULT_TYPES}


def simulate_example(seed):
    """Return one machine's features ``(rows, candidates, features)`` and their targets."""
    rng = np.random.default_rng([11, seed])
    fault = str(rng.choice(list(FAULT_PROBABILITIES), p=list(FAULT_PROBABILITIES.values())))
    rpm, options = draw_scenario(rng)
    samples_per_revolution = draw_log_uniform(rng, 60, 4000)
    n_revolutions = draw_log_uniform(rng, 10, 320)
    max_samples = draw_log_uniform(rng, 30_000, 150_000)
    n_revolutions = min(n_revolutions, max_samples / samples_per_revolution)
    fs = samples_per_revolution * rpm / 60
    simulate_machine = simulate_test_rig if rng.random() < 0.12 else simulate_plant_machine
    options |= {"duration": n_revolutions * 60 / rpm, "fs": fs, "rpm": rpm}
    x, orders, truth = simulate_machine(fault, options, rng)
    speed_factor, orders = draw_input_errors(orders, rng)
    if 2 * MIN_HARMONICS * max(orders.values()) > samples_per_revolution:  # fs would be rejected
        return simulate_example(seed + 10**9)

    kept_fraction = 1.0
    if rng.random() < DISTURBED_TIMING_PROBABILITY:
        x, kept_fraction = delete_packets(x, samples_per_revolution, rng)
    config = AnalysisConfig(
        orders, DEFAULT_SPEED_TOLERANCE, DEFAULT_SLIP, DEFAULT_MAINS, DEFAULT_TUNING
    )
    demodulator = make_demodulator(x, fs, rpm / speed_factor, config)
    spectra = compute_band_spectra(demodulator, config.mains, config.tuning)
    candidates = find_candidates(spectra, config)
    features = stack_features(extract_candidate_features(spectra, candidates, config), candidates)
    truth = truth._replace(speed=speed_factor / kept_fraction, kept_fraction=kept_fraction)
    depths = compute_candidate_depths(spectra, candidates, DEFAULT_TUNING.depth).max(axis=0)
    targets = label_candidates(candidates, depths, spectra.envelope.resolution, truth)
    return features.astype(np.float16), targets


def label_fault(name, candidates, depths, resolution, truth):
    """Return whether each of ``(rows, candidates)`` is the fault ``name``.

    A healthy race's own peaks are ignored, because the modulation depth decides on them.
    """
    true_order = truth.orders[name] * truth.speed
    tolerance = resolution + FREQUENCY_TOLERANCE * true_order
    distance = np.abs(candidates.frequency - true_order) / tolerance
    if name not in truth.fault:
        if (
            name == "cage" and true_order < MIN_CAGE_CYCLES * resolution
        ):  # too few to exclude a belt
            return np.where(depths > MAX_UNEXPLAINED_DEPTH, IGNORED, NEGATIVE)
        has_residual = name in RACES and truth.strengths.get(name, 0) > MIN_RESIDUAL_STRENGTH
        is_residual = has_residual & (distance < 1) & (depths < MAX_RESIDUAL_DEPTH)
        return np.where(is_residual, IGNORED, NEGATIVE)
    if name == "ball":  # it may have no peak, so all candidates in its range are positive
        in_range = np.abs(true_order / candidates.nominal_order - 1) < MAX_BALL_DEVIATION
        return np.where(in_range, POSITIVE, IGNORED)
    is_ignored = (distance < 2) | (truth.kept_fraction < 1)
    return np.select([distance < 1, is_ignored], [POSITIVE, IGNORED], NEGATIVE)


def label_defect(candidates, depths, resolution, truth):
    """Return whether the search rows must prevent the prediction "healthy".

    They must not if the bearing is healthy, the input is correct, and all strong impacts are at
    harmonics of a detected shaft. Other healthy machines may be "unknown", and are ignored.
    """
    if truth.fault != "healthy":
        faults = [name for name in (*RACES, "ball") if name in truth.fault]
        strength = max((truth.strengths.get(name, 1) for name in faults), default=0)
        return POSITIVE if strength > MIN_CLEAR_STRENGTH else IGNORED
    shaft, orders = candidates.shaft_estimate, candidates.frequency[-N_SEARCH_ROWS:]
    has_shaft = shaft.score > MIN_SHAFT_SCORE and abs(shaft.speed - truth.speed) < resolution
    distance = np.abs(orders - truth.speed * np.rint(orders / truth.speed))
    is_synchronous = has_shaft & (distance < resolution + FREQUENCY_TOLERANCE * orders)
    is_strong = depths[-N_SEARCH_ROWS:] > MAX_UNEXPLAINED_DEPTH
    is_correct = abs(truth.speed - 1) <= DEFAULT_SPEED_TOLERANCE and truth.kept_fraction == 1
    return NEGATIVE if is_correct and not np.any(is_strong & ~is_synchronous) else IGNORED


def label_candidates(candidates, depths, resolution, truth):
    """Return the targets ``(rows, candidates, outputs)``, as NetworkScores describes them."""
    arguments = candidates, depths, resolution, truth
    by_fault = {name: label_fault(name, *arguments) for name in FAULT_TYPES}
    targets = np.full((*candidates.frequency.shape, N_OUTPUTS), IGNORED, np.int8)
    for row, name in enumerate(FAULT_TYPES):
        targets[row, :, 0] = by_fault[name][row]

    defect, race = np.moveaxis(targets[-N_SEARCH_ROWS:], 2, 0)  # views
    inner, outer = (by_fault[name][-N_SEARCH_ROWS:] for name in RACES)
    defect[:] = label_defect(*arguments)
    if "other_bearing" not in truth.disturbances:  # which has a damaged race too
        race[(inner == NEGATIVE) & (outer == NEGATIVE)] = NEGATIVE
    race[(inner == POSITIVE) | (outer == POSITIVE)] = POSITIVE
    return targets


def simulate_dataset(first_seed, n_machines, n_jobs):
    """Return the stacked features and targets of consecutive seeds."""
    seeds = range(first_seed, first_seed + n_machines)
    examples = joblib.Parallel(n_jobs, batch_size=50)(map(joblib.delayed(simulate_example), seeds))
    return tuple(map(np.array, zip(*examples, strict=True)))


class CandidateNetwork(nn.Module):
    """One member of the ensemble in sdpkit/envelope/_network.py. Layer names are weight keys."""

    def __init__(self, n_features):
        super().__init__()
        self.read = nn.Linear(n_features, HIDDEN_SIZE)
        self.mix = nn.Linear(HIDDEN_SIZE, HIDDEN_SIZE)
        self.compare = nn.Linear(3 * HIDDEN_SIZE, HIDDEN_SIZE)
        self.score = nn.Linear(HIDDEN_SIZE, N_OUTPUTS)
        self.context_masks = torch.tensor(make_context_masks(len(FAULT_TYPES)))

    def forward(self, features, row_mask):
        """Score ``(batch, rows, candidates, features)``. Masked rows give no context."""
        encodings = self.mix(self.read(features).relu()).relu()
        row_maxima = encodings.max(dim=2).values * row_mask[..., None]
        contexts = [
            (row_maxima[:, None] * mask[..., None]).max(dim=2).values for mask in self.context_masks
        ]
        encoding_weight, context_weight = self.compare.weight.tensor_split([HIDDEN_SIZE], dim=1)
        context_term = torch.cat(contexts, dim=2) @ context_weight.T + self.compare.bias
        hidden = encodings @ encoding_weight.T + context_term[:, :, None]
        return self.score(hidden.relu())


def draw_row_mask():
    """Return ``(batch, rows)``: users omit some faults from ``orders``, or all of them."""
    has_fault = torch.rand(BATCH_SIZE, len(FAULT_TYPES)) > torch.rand(BATCH_SIZE, 1) ** 6
    has_fault &= torch.rand(BATCH_SIZE, 1) > NO_GEOMETRY_PROBABILITY
    return torch.cat([has_fault, torch.ones(BATCH_SIZE, N_SEARCH_ROWS)], dim=1)


def compute_loss(scores, targets):
    """Return the loss of ``(batch, rows, candidates, outputs)``.

    It is a multiple-instance loss: in each bag of candidates, any positive one must score high, and
    no negative one. A bag is a fault's row, or one output of all search rows.
    """

    def make_bags(values):
        fault_rows, search_rows = values.tensor_split([len(FAULT_TYPES)], dim=1)
        return fault_rows[..., 0], search_rows.flatten(1, 2).transpose(1, 2)

    loss = 0
    for bag_scores, bag_targets in zip(make_bags(scores), make_bags(targets), strict=True):
        positive, negative = (
            bag_scores.masked_fill(bag_targets != target, MASKED_LOG_ODDS).logsumexp(dim=2)
            for target in (POSITIVE, NEGATIVE)
        )
        has_positive = (bag_targets == POSITIVE).any(dim=2)
        loss += (softplus(-positive) * has_positive + softplus(negative)).sum()
    return loss / len(scores)


def train_member(features, targets, seed, epochs=EPOCHS):
    """Return one member's weights, with the features' standardisation folded into them."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    sample = torch.tensor(features[:N_SCALING_EXAMPLES]).float().flatten(end_dim=2)
    mean, std = sample.mean(dim=0), sample.std(dim=0) + 1e-3
    network, n_steps = CandidateNetwork(features.shape[-1]), epochs * (len(features) // BATCH_SIZE)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, MAX_LEARNING_RATE, n_steps)
    for _ in range(n_steps):
        batch = torch.randint(len(features), (BATCH_SIZE,)).numpy()
        inputs = (torch.tensor(features[batch]).float() - mean) / std
        loss = compute_loss(network(inputs, draw_row_mask()), torch.tensor(targets[batch]))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        network.read.weight /= std
        network.read.bias -= network.read.weight @ mean
    return {name: values.numpy() for name, values in network.state_dict().items()}


def save_weights(members, path):
    np.savez_compressed(path, **{name: [member[name] for member in members] for name in members[0]})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--machines", type=int, default=120_000)
    parser.add_argument("--output", type=Path, default=WEIGHTS_PATH)
    options = parser.parse_args()
    features, targets = simulate_dataset(0, options.machines, n_jobs=-1)
    is_constant = np.ptp(features[:N_SCALING_EXAMPLES], axis=(0, 1, 2)) == 0
    if is_constant.any():
        raise SystemExit(f"All features must vary, but {np.flatnonzero(is_constant)} are constant.")
    members = joblib.Parallel(-1)(
        joblib.delayed(train_member)(features, targets, seed) for seed in range(N_MEMBERS)
    )
    save_weights(members, options.output)
