"""The SVM on the embedding of ``DualStreamCNNSVC``, and the kernels that all SVMs share."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.special import softmax
from sklearn.svm import SVC

from sdpkit._utils.registry import rename_fields, saved_as
from sdpkit._validation.parameters import check_choice, check_positive
from sdpkit.classification._training_set import WindowSet
from sdpkit.signal._statistics import safe_reciprocal

MAX_SVM_WINDOWS = 3000  # limits the training cost, which is quadratic in the number of windows
MAX_CHUNK_MARGINS = 2**20  # limits the memory of a prediction with many classes


def check_svc_params(C: float, kernel: str, gamma: float) -> None:
    """Check the parameters of an SVM."""
    check_choice("kernel", kernel, ("rbf", "linear"))
    check_positive("C", C)
    check_positive("gamma", gamma)


@saved_as("svm_head", [rename_fields(edges="class_offsets", sharpness="inverse_temperature")])
@dataclass(eq=False, repr=False, kw_only=True)
class SVMHead:
    """scikit-learn's one-versus-one ``SVC`` on features of total variance 1, with probabilities.

    The kernel is computed by matrix products, which is many times faster than libsvm's own loop.
    A class's score is its smallest margin against any other class, and the probabilities are the
    softmax of these scores. That needs no held-out data, so one window per class is enough.
    """

    mean: np.ndarray  # (features,)
    scale: np.ndarray  # (1,): the reciprocal of the root of the total variance
    gamma: float | None  # of the RBF kernel; None is the linear kernel
    support_vectors: np.ndarray  # (vectors, features), sorted by class
    class_offsets: np.ndarray  # (classes + 1,): the edges of each class's support vectors
    coefficients: np.ndarray  # (vectors, classes): dual coefficients against each other class
    intercepts: np.ndarray  # (classes, classes), positive in favour of the first
    inverse_temperature: float = 2.0  # of the softmax: a margin of 1 gives odds of exp(4) to 1

    def __post_init__(self) -> None:
        self._kernel_operand = make_kernel_operand(self.support_vectors, self.gamma, norm_column=1)

    @classmethod
    def fit(
        cls, features: np.ndarray, windows: WindowSet, C: float, kernel: str, gamma: float
    ) -> Self:
        """Fit to the ``(n, features)`` of ``windows``, which include every class."""
        mean, scale = compute_scaling(features)
        scaled = (features - mean) * scale
        rbf_gamma = gamma if kernel == "rbf" else None
        operand = make_kernel_operand(scaled, rbf_gamma, norm_column=1)
        svc = SVC(C=C, kernel="precomputed", random_state=0)
        svc.fit(compute_kernel(scaled, operand, rbf_gamma), windows.labels, windows.weights)

        n_classes = len(svc.classes_)
        is_other_class = np.arange(n_classes) != windows.labels[svc.support_, None]
        coefficients = np.zeros(is_other_class.shape)
        coefficients[is_other_class] = np.abs(svc.dual_coef_.T).ravel()
        intercepts = np.zeros((n_classes, n_classes))
        sign = -1 if n_classes == 2 else 1  # scikit-learn negates the binary decision function
        intercepts[np.triu_indices(n_classes, 1)] = sign * svc.intercept_
        return cls(
            mean=mean,
            scale=scale,
            gamma=rbf_gamma,
            support_vectors=scaled[svc.support_],
            class_offsets=np.r_[0, svc.n_support_.cumsum()],
            coefficients=coefficients,
            intercepts=intercepts - intercepts.T,
        )

    def compute_margins(self, features: np.ndarray) -> np.ndarray:
        """Return ``(n, classes, classes)``: each class's decision value against each other."""
        scaled = (features - self.mean) * self.scale
        kernel = compute_kernel(scaled, self._kernel_operand, self.gamma)
        sums = np.empty((len(features), *self.intercepts.shape))  # over one class's vectors
        for label, (start, stop) in enumerate(pairwise(self.class_offsets.tolist())):
            np.matmul(kernel[:, start:stop], self.coefficients[start:stop], out=sums[:, label])
        return sums - sums.swapaxes(1, 2) + self.intercepts

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        """Return ``(n, classes)`` for ``(n, features)``."""
        chunk_size = max(1, MAX_CHUNK_MARGINS // self.intercepts.size)
        is_other_class = ~np.eye(len(self.intercepts), dtype=bool)
        scores = []
        for start in range(0, len(features), chunk_size):
            margins = self.compute_margins(features[start : start + chunk_size])
            scores.append(margins.min(axis=2, where=is_other_class, initial=np.inf))
        return softmax(self.inverse_temperature * np.concatenate(scores), axis=1)


def compute_scaling(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean ``(features,)``, and the factor ``(1,)`` that gives a total variance of 1."""
    total_variance = features.var(axis=0).sum(keepdims=True)
    return features.mean(axis=0), safe_reciprocal(np.sqrt(total_variance))


def make_kernel_operand(features: np.ndarray, gamma: float | None, norm_column: int) -> np.ndarray:
    """Map each ``x`` to ``[1, 1, sqrt(2 gamma) x]``, with ``-gamma |x|**2`` in ``norm_column``.

    The dot product of operands with the columns 0 and 1 is the RBF exponent ``-gamma |x - y|**2``.
    """
    if gamma is None:
        return features
    operand = np.ones((*features.shape[:-1], features.shape[-1] + 2))
    scaled = np.multiply(features, np.sqrt(2 * gamma), out=operand[..., 2:])
    operand[..., norm_column] = -np.vecdot(scaled, scaled) / 2
    return operand


def compute_kernel(features: np.ndarray, operand: np.ndarray, gamma: float | None) -> np.ndarray:
    """Return the kernel ``(..., n, m)`` between ``n`` feature vectors and an operand of ``m``."""
    products = make_kernel_operand(features, gamma, norm_column=0) @ operand.mT
    return products if gamma is None else np.exp(products, out=products)
