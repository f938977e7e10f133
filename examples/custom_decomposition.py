"""
Your own decomposition and optimiser
====================================

``FusionSDP`` draws the components of any decomposer, and ``DotPatternFitness`` lets any optimiser
tune it. Here a filter bank takes the place of the paper's wavelets, and SciPy's differential
evolution that of its bats. The recordings are simulated.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import differential_evolution
from sklearn.base import BaseEstimator, TransformerMixin

import sdpkit as sk


class GaussianFilterBank(TransformerMixin, BaseEstimator):
    """Split ``(n, times)`` into four bands, each ``width`` cycles per sample wide."""

    def __init__(self, width=0.05):
        self.width = width

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        offsets = np.fft.rfftfreq(X.shape[1]) - np.array([[0.1], [0.2], [0.3], [0.4]])
        gains = np.exp(-((offsets / self.width) ** 2))
        return np.fft.irfft(np.fft.rfft(X)[:, None] * gains, X.shape[1])


train = sk.make_bearing_signals(n_per_class=6, duration=0.2, random_state=0)
imager = sk.FusionSDP(GaussianFilterBank(), image_size=48)
fitness = sk.DotPatternFitness(imager, train.data, train.target, scoring="separation")


def make_params(point):
    return {"lag": round(point[0]), "gain": point[1], "decomposer__width": point[2]}


result = differential_evolution(
    lambda point: -fitness(**make_params(point)),
    bounds=[(1, 10), (10, 40), (0.01, 0.1)],
    integrality=[True, False, False],
    popsize=4,
    maxiter=4,
    polish=False,
    rng=0,
)
print(f"Separation of the training images: {fitness():.2f} untuned, {-result.fun:.2f} tuned")

imager.set_params(**make_params(result.x))
sk.DotPatternDisplay.from_estimator(imager, train.data, train.target)
plt.show()

# %%
# ``BatSDPSearchCV`` maximises the same fitness as a pipeline step. Here it tunes the bandwidth
# penalty of variational mode decomposition, which runs again for each new value.

search = sk.BatSDPSearchCV(
    sk.FusionSDP(sk.VMD(n_modes=4), image_size=48),
    {"decomposer__alpha": (100, 5000), "lag": (1, 10)},
    scoring="separation",
    n_windows=3,
    n_iter=3,
    random_state=0,
).fit(train.data, train.target)
sk.BatSearchDisplay.from_estimator(search)
plt.show()
