"""A least-squares SVM whose kernel is a sum over groups of features, such as frequency bands."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.linalg import block_diag, cho_factor, cho_solve
from sklearn.utils import gen_batches

from sdpkit._utils.registry import saved_as
from sdpkit.classification._svm import compute_kernel, compute_scaling, make_kernel_operand
from sdpkit.classification._training_set import WindowSet

N_LANDMARKS = 720  # the support vectors, in equal parts for all features and for each partition
KERNEL_CHUNK_SIZE = 1024  # windows whose kernel values are in memory at once in training
RELATIVE_JITTER = 1e-11  # keeps the equations solvable where landmarks coincide


@saved_as("feature_partition")
@dataclass(eq=False, repr=False)
class FeaturePartition:
    """Equal groups of features. Each group ignores a common offset of its first ``n_centered``."""

    columns: np.ndarray  # (groups, width): indices of features
    n_centered: int

    def split_features(self, features: np.ndarray) -> np.ndarray:
        """Return ``(groups, n, width)``, scaled so that each group has about the total variance."""
        groups = features.take(self.columns, axis=1).swapaxes(0, 1)
        groups[..., : self.n_centered] -= groups[..., : self.n_centered].mean(-1, keepdims=True)
        groups *= math.sqrt(len(groups))
        return groups


@saved_as("least_squares_svm")
@dataclass(eq=False, repr=False, kw_only=True)
class LeastSquaresSVM:
    """A fixed-size least-squares SVM: kernel ridge regression to one-hot labels, on landmarks.

    Training takes linear time in the windows, so it can use many augmented copies, and prediction
    takes constant time. See Suykens et al., Least Squares Support Vector Machines, 2002, chapter 6.

    The kernel is that of all features, plus the mean kernel of each partition's groups. An outlying
    feature takes the first term to zero, but only one group's term of a partition. Each term has
    its own landmarks.
    """

    mean: np.ndarray  # (features,)
    scale: np.ndarray  # (1,): the reciprocal of the root of the total variance
    gamma: float | None  # of the RBF kernel; None is the linear kernel
    landmarks: np.ndarray  # (landmarks, features): random training windows, in the terms' order
    coefficients: np.ndarray = field(default_factory=lambda: np.empty(0))  # (landmarks, classes)
    intercepts: np.ndarray = field(default_factory=lambda: np.empty(0))  # (classes,)
    partitions: Sequence[FeaturePartition] = ()

    def __post_init__(self) -> None:
        self._kernel_operands = [
            make_kernel_operand(groups, self.gamma, norm_column=1)
            for groups in self._split_landmarks()
        ]

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        windows: WindowSet,
        rng: np.random.Generator,
        *,
        C: float,
        kernel: str,
        gamma: float,
        partitions: Sequence[FeaturePartition] = (),
    ) -> Self:
        """Fit to the ``(n, features)`` of ``windows``, which include every class.

        Copies share the weight of their original, so their number does not change what ``C`` means.
        """
        mean, scale = compute_scaling(features)
        group_counts = [1, *(len(partition.columns) for partition in partitions)]
        svm = cls(
            mean=mean,
            scale=scale,
            gamma=gamma if kernel == "rbf" else None,
            landmarks=(features[_draw_landmarks(windows, group_counts, rng)] - mean) * scale,
            partitions=partitions,
        )
        weights = windows.weights * (max(1, windows.is_original.sum()) / windows.weights.sum())
        targets = np.eye(windows.labels.max() + 1)[windows.labels]

        # The normal equations of the columns [kernel values, 1]. The intercept has no penalty.
        gram = block_diag(*svm._list_penalty_blocks(), 0.0) / C
        moments = np.zeros((len(gram), targets.shape[1]))
        for chunk in gen_batches(len(features), KERNEL_CHUNK_SIZE):
            root_weights = np.sqrt(weights[chunk, None])
            design = np.hstack([svm._compute_kernels(features[chunk]) * root_weights, root_weights])
            gram += design.T @ design
            moments += design.T @ (targets[chunk] * root_weights)
        gram[np.diag_indices(len(gram))] += RELATIVE_JITTER * gram.trace()
        solution = cho_solve(cho_factor(gram), moments)
        svm.coefficients = solution[:-1].copy()  # contiguous, as after loading
        svm.intercepts = solution[-1].copy()
        return svm

    def compute_scores(self, features: np.ndarray) -> np.ndarray:
        """Return ``(n, classes)``: near 1 for a window's own class, and near 0 for the others."""
        return self._compute_kernels(features) @ self.coefficients + self.intercepts

    def _compute_kernels(self, features: np.ndarray) -> np.ndarray:
        """Return ``(n, landmarks)``: the kernel with each landmark, on that landmark's group."""
        scaled = (features - self.mean) * self.scale
        splits = scaled[None], *(partition.split_features(scaled) for partition in self.partitions)
        kernels = [
            compute_kernel(groups, operand, self.gamma).swapaxes(0, 1).reshape(len(scaled), -1)
            for groups, operand in zip(splits, self._kernel_operands, strict=True)
        ]
        return np.hstack(kernels)

    def _split_landmarks(self) -> list[np.ndarray]:
        """Return ``(groups, landmarks per group, width)`` for all features and each partition."""
        whole, *parts = np.split(self.landmarks, 1 + len(self.partitions))
        splits = [whole[None]]
        for partition, part in zip(self.partitions, parts, strict=True):
            by_group = enumerate(np.split(part, len(partition.columns)))
            splits.append(np.stack([partition.split_features(x)[index] for index, x in by_group]))
        return splits

    def _list_penalty_blocks(self) -> list[np.ndarray]:
        """Return each group's kernel matrix among its landmarks, divided by the term's weight."""
        return [
            len(groups) * block
            for groups, operand in zip(self._split_landmarks(), self._kernel_operands, strict=True)
            for block in compute_kernel(groups, operand, self.gamma)
        ]


def _draw_landmarks(
    windows: WindowSet, group_counts: Sequence[int], rng: np.random.Generator
) -> np.ndarray:
    """Return indices into ``windows``: per group count, an equal run with the classes in turn.

    The length of a run is a multiple of every group count. A class with few windows repeats them.
    """
    labels, multiple = windows.labels, math.lcm(*group_counts)
    run_length = min(len(labels), max(N_LANDMARKS // len(group_counts), labels.max() + 1))
    run_length = multiple * math.ceil(run_length / multiple)
    shuffled = rng.permutation(len(labels))
    by_class = [shuffled[labels[shuffled] == label] for label in range(labels.max() + 1)]
    n_landmarks = len(group_counts) * run_length
    per_class = math.ceil(n_landmarks / len(by_class))
    return np.stack([np.resize(x, per_class) for x in by_class], axis=1).ravel()[:n_landmarks]
