"""The bat search as a pipeline step, and as a cross-validated search."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.stats import rankdata
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import check_scoring
from sklearn.utils import Tags, _safe_indexing, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from sdpkit._utils.parallel import map_in_threads, single_blas_thread
from sdpkit._utils.registry import saved_as
from sdpkit._validation.metadata import find_source_rows, take_metadata, take_targets
from sdpkit.image import WaveletFFTFusionSDP
from sdpkit.search._bat import bat_minimize
from sdpkit.search._cross_validation import CrossValidator, list_splits
from sdpkit.search._fitness import DotPatternFitness, is_dot_pattern_imager

type Bounds = dict[str, tuple[Any, Any]]

PAPER_BOUNDS: Bounds = {"lag": (1, 10), "gain": (20.0, 60.0)}  # in samples and in degrees


def _estimator_has(method: str) -> Callable[[BatSDPSearchCV], bool]:
    return lambda search: search.refit and hasattr(search._get_estimator(), method)


@saved_as("BatSDPSearchCV")
@dataclass(eq=False, repr=False)
class BatSDPSearchCV(BaseEstimator):
    """Tune a dot pattern's ``lag`` and ``gain``, or any numeric parameters, by the bat algorithm.

    Without an estimator, or with any :class:`DotPatternImager`, this is a transformer step: ``fit``
    maximises a :class:`DotPatternFitness`, and ``transform`` renders with the best parameters. With
    any other estimator it is a cross-validated search, like ``GridSearchCV``.

    Parameters
    ----------
    estimator : estimator, default=None
        The estimator to tune. None is ``WaveletFFTFusionSDP()``.
    param_bounds : dict of str to (low, high), default=None
        None is the paper's lag of 1 to 10 samples and gain of 20 to 60 degrees, for the estimator's
        parameters of those names; for an imager, the window length also limits the lag.
        Any other numeric parameter can be named, such as ``"decomposer__alpha"`` of a
        :class:`FusionSDP`; an imager then recomputes its arms for each new value. A
        parameter is an integer if both its bounds are, unless its current value is a float.
        ``set_params(estimator__lag=5)`` fixes that parameter, and the others are tuned.
        ``get_params`` gives None for a parameter that is tuned.
    scoring : str or callable, default=None
        For an imager, a fitness: ``"similarity"`` (the default) is the paper's mean correlation
        between the images of different classes, negated; ``"separation"`` also includes the
        within-class scatter; a callable takes ``(n, pixels)`` images and ``(n,)`` class indices.
        Otherwise as for ``GridSearchCV``. Higher is better.
    cv : int, splitter or iterable, default=None
        As for ``GridSearchCV``, but an integer with ``groups`` means ``StratifiedGroupKFold``.
        It must be None for an imager.
    n_bats, n_iter : int, default=10 and 100
        At most ``n_bats * (n_iter + 1)`` candidates are scored.
    n_windows : int, default=8
        For an imager: the number of evenly spaced windows per class in the fitness.
    bat_options : dict, default=None
        Further arguments of :func:`bat_minimize`.
    refit : bool, default=True
        Fit the best parameters to all the data.
    n_jobs : int, default=None
        Threads for an imager, and joblib workers otherwise.
    random_state : int, RandomState, Generator or None, default=None
        Seed of the bat algorithm.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    best_params_ : dict
    best_score_ : float
    best_index_ : int
    best_estimator_ : estimator
        The estimator with the best parameters, if ``refit`` is set.
    cv_results_ : dict
        One entry for each distinct candidate: ``params``, ``param_<name>``, ``iteration``,
        ``split<k>_test_score``, ``mean_test_score``, ``std_test_score`` and ``rank_test_score``.
    convergence_ : ndarray of shape (n_iter + 1,)
        The best score at the start and after each iteration.

    References
    ----------
    Liang, Song, Liao and Jia, Sensors 24(13), 4186, 2024, doi:10.3390/s24134186, section 2.3.

    Examples
    --------
    >>> from sdpkit import make_bearing_signals
    >>> signals = make_bearing_signals(n_per_class=1, duration=0.5, random_state=0)
    >>> search = BatSDPSearchCV(n_iter=5, random_state=0)
    >>> search.fit_transform(signals.data, signals.target).shape, sorted(search.best_params_)
    ((4, 1, 64, 64), ['gain', 'lag'])
    """

    __metadata_request__fit: ClassVar[dict] = {"groups": True, "sample_weight": False}

    estimator: Any = None
    param_bounds: dict[str, tuple[float, float]] | None = None
    _: KW_ONLY
    scoring: str | Callable | None = None
    cv: Any = None
    n_bats: int = 10
    n_iter: int = 100
    n_windows: int = 8
    bat_options: dict[str, Any] | None = None
    refit: bool = True
    n_jobs: int | None = None
    random_state: Any = None
    verbose: bool = False

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters. One that is tuned, such as ``estimator__lag``, is None."""
        params = super().get_params(deep)
        for name, pair in self._get_bounds().items() if deep else ():
            if f"estimator__{name}" in params and np.shape(pair) == (2,):
                params[f"estimator__{name}"] = pair[0] if pair[0] == pair[1] else None
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. One that the search would tune, such as ``estimator__lag``, stays fixed.

        Both its bounds are set to the value, so that an outer grid search over it has an effect.
        None leaves the bounds as they are.
        """
        nested = {key: params.pop(key) for key in list(params) if key.startswith("estimator__")}
        super().set_params(**params)
        bounds, fixed = self._get_bounds(), {}
        for name in bounds:
            if (value := nested.get(f"estimator__{name}")) is None:
                nested.pop(f"estimator__{name}", None)
            else:
                fixed[name] = (value, value)
        if nested:
            self.estimator = self._get_estimator()  # None has no parameters to set
        super().set_params(**nested)
        if fixed and "param_bounds" not in params:
            self.param_bounds = bounds | fixed
        return self

    def fit(self, X: Any, y: Any = None, groups: Any = None, **params: Any) -> Self:
        """Run the search.

        Parameters
        ----------
        X, y
            The estimator's training data.
        groups : array-like of shape (rows,), default=None
            For the splitter.
        **params
            Metadata, which is passed on as by ``GridSearchCV``, with or without routing. For an
            imager only ``sample_weight``, as in :class:`DotPatternFitness`; to route it there, call
            ``set_fit_request(sample_weight=True)``.
        """
        estimator, bounds = self._get_estimator(), self._check_bounds()
        if is_dot_pattern_imager(estimator):
            if (sample_domain := params.pop("sample_domain", None)) is not None:
                n_rows = len(X)  # the target rows have no labels
                rows = find_source_rows(sample_domain, n_rows)
                X, y = _safe_indexing(X, rows), take_targets(y, n_rows, rows)
                params = take_metadata(params, n_rows, rows)
            self._search_by_fitness(bounds, X, y, params)
            fit_params: dict[str, Any] = {}
        elif isinstance(self.scoring, list | tuple | set | dict):
            raise ValueError(f"The search takes one score, but scoring is {self.scoring!r}.")
        else:
            split_params, fold_params, fit_params = self._route_fit_params(groups, params)
            splits = list_splits(estimator, self.cv, X, y, split_params)
            validator = CrossValidator(
                estimator, self.scoring, splits, X, y, fold_params, self.n_jobs
            )
            self._run_search(validator.score_candidates, bounds)
        if self.refit:
            best_estimator = clone(estimator).set_params(**self.best_params_)
            self.best_estimator_ = best_estimator.fit(X, y, **fit_params)
        return self

    @available_if(_estimator_has("transform"))
    def transform(self, X: Any) -> Any:
        """Transform with the best estimator."""
        return self._get_best_estimator().transform(X)

    @available_if(_estimator_has("transform"))
    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Run the search, and transform with the best estimator."""
        return self.fit(X, y, **params).transform(X)

    @available_if(_estimator_has("predict"))
    def predict(self, X: Any) -> np.ndarray:
        """Predict with the best estimator."""
        return self._get_best_estimator().predict(X)

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the best estimator's probabilities."""
        return self._get_best_estimator().predict_proba(X)

    @available_if(_estimator_has("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the best estimator's decision values."""
        return self._get_best_estimator().decision_function(X)

    @available_if(_estimator_has("score"))
    def score(self, X: Any, y: Any = None, **params: Any) -> float:
        """Score the best estimator by ``scoring``, with metadata such as ``sample_weight``."""
        estimator = self._get_best_estimator()
        if get_config()["enable_metadata_routing"]:
            params = process_routing(self, "score", **params).scorer["score"]
        return check_scoring(estimator, self.scoring)(estimator, X, y, **params)

    @available_if(_estimator_has("get_feature_names_out"))
    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the best estimator's output feature names."""
        return self._get_best_estimator().get_feature_names_out(input_features)

    @available_if(_estimator_has("set_output"))
    def set_output(self, *, transform: str | None = None) -> Self:
        """Set the estimator's output container."""
        self.estimator = self._get_estimator().set_output(transform=transform)
        if hasattr(self, "best_estimator_"):
            self.best_estimator_.set_output(transform=transform)
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routes of metadata to the estimator, the scorer and the splitter."""
        if is_dot_pattern_imager(self._get_estimator()):
            request = super().get_metadata_routing()
            request.fit.add_request(param="sample_domain", alias=True)
            return MetadataRouter(owner=self).add_self_request(request)
        to_split = MethodMapping().add(caller="fit", callee="split")
        router = self._make_fold_router().add(splitter=self.cv, method_mapping=to_split)
        return router.add_self_request(self)

    @property
    def classes_(self) -> np.ndarray:
        """The best estimator's labels."""
        return self.best_estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        """The best estimator's number of channels."""
        return self.best_estimator_.n_features_in_

    def _get_estimator(self) -> Any:
        return WaveletFFTFusionSDP() if self.estimator is None else self.estimator

    def _get_best_estimator(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_

    def _get_bounds(self) -> Bounds:
        """Return ``param_bounds`` or its default. Only ``fit`` raises for invalid parameters."""
        if self.param_bounds is not None:
            return dict(self.param_bounds) if isinstance(self.param_bounds, Mapping) else {}
        names: dict[str, Any] = getattr(self._get_estimator(), "get_params", dict)()
        suffixes = {name: name.rpartition("__")[2] for name in names if "decomposer__" not in name}
        return {name: PAPER_BOUNDS[key] for name, key in suffixes.items() if key in PAPER_BOUNDS}

    def _check_bounds(self) -> Bounds:
        """Return the bounds, converted to floats for each real-valued parameter."""
        params = self._get_estimator().get_params()
        bounds = self._get_bounds()
        if not bounds:
            raise ValueError("The estimator has no lag or gain to tune. Give param_bounds.")
        checked: Bounds = {}
        for name, pair in bounds.items():
            if name not in params:
                raise ValueError(f"param_bounds names {name!r}, not one of {sorted(params)}.")
            if np.shape(pair) != (2,):
                raise ValueError(f"The bounds of {name!r} must be (low, high), not {pair!r}.")
            is_real = isinstance(params[name], float) or name.rpartition("__")[2] == "gain"
            checked[name] = (float(pair[0]), float(pair[1])) if is_real else (pair[0], pair[1])
        return checked

    def _make_fold_router(self) -> MetadataRouter:
        """Return the routes to the consumers within one fold: the estimator and the scorer."""
        to_fit = MethodMapping().add(caller="fit", callee="fit")
        to_score = MethodMapping().add(caller="fit", callee="score")
        to_score.add(caller="score", callee="score")
        scorer = check_scoring(self.estimator, self.scoring, allow_none=True)
        router = MetadataRouter(owner=self).add(estimator=self.estimator, method_mapping=to_fit)
        return router.add(scorer=scorer, method_mapping=to_score)

    def _route_fit_params(self, groups: Any, params: dict[str, Any]) -> tuple[dict, dict, dict]:
        """Return the metadata for the splitter, for each fold, and for the refit."""
        split_params = {} if groups is None else {"groups": groups}
        if not get_config()["enable_metadata_routing"]:
            return split_params, params, params
        metadata = params | split_params
        routed = process_routing(self, "fit", **metadata)
        names = self._make_fold_router().consumes("fit", metadata)
        fold_params = {name: metadata[name] for name in names}
        return split_params | routed.splitter["split"], fold_params, routed.estimator["fit"]

    def _search_by_fitness(self, bounds: Bounds, X: Any, y: Any, params: dict[str, Any]) -> None:
        """Maximise the imager's fitness on ``n_windows`` windows per class."""
        if self.cv is not None:
            raise ValueError(
                f"cv needs an estimator that predicts, but got cv={self.cv!r} with an imager, "
                "which is tuned on its training images. Set cv=None, or pass a whole pipeline."
            )
        if unknown := sorted(params.keys() - {"sample_weight"}):
            raise TypeError(f"The search of an imager takes only sample_weight, not {unknown}.")
        imager, scoring = self._get_estimator(), self.scoring or "similarity"
        fitness = DotPatternFitness(
            imager, X, y, scoring=scoring, n_windows=self.n_windows, **params
        )
        has_default_lag = bounds.get("lag") == PAPER_BOUNDS["lag"]
        for side in (0, 1):  # fit validates the lower bounds, then the upper ones
            corner = {name: pair[side] for name, pair in bounds.items()}
            if has_default_lag:  # a lag must be shorter than every arm
                arm_params = {name: corner[name] for name in corner if name not in PAPER_BOUNDS}
                max_lag = fitness.get_max_lag(**arm_params)
                bounds["lag"] = (1, int(np.clip(max_lag, *bounds["lag"])))
                corner["lag"] = bounds["lag"][side]
            clone(imager).set_params(**corner).fit(fitness.windows, fitness.y)

        def score_images(candidate: dict[str, Any]) -> list[float]:
            return [fitness(**candidate)]  # as a single split

        with single_blas_thread:
            self._run_search(partial(map_in_threads, score_images, n_jobs=self.n_jobs), bounds)

    def _run_search(self, scorer: Callable, bounds: Bounds) -> None:
        """Maximise the mean of the scorer's ``(candidates, splits)``, and store the results."""
        candidates: list[dict[str, Any]] = []
        score_batches: list[np.ndarray] = []

        def compute_costs(points: list[tuple]) -> np.ndarray:
            new_candidates = [dict(zip(bounds, point, strict=True)) for point in points]
            candidates.extend(new_candidates)
            score_batches.append(np.array(scorer(new_candidates)))
            return -score_batches[-1].mean(axis=1)

        result = bat_minimize(
            compute_costs,
            list(bounds.values()),
            n_bats=self.n_bats,
            n_iter=self.n_iter,
            vectorized=True,
            random_state=self.random_state,
            verbose=self.verbose,
            **(self.bat_options or {}),
        )
        scores = np.concatenate(score_batches)
        self.best_index_ = result.points.index(result.x)
        self.best_params_, self.best_score_ = candidates[self.best_index_], -result.fun
        self.convergence_ = -result.convergence
        self.cv_results_ = {
            "params": candidates,
            **{f"param_{name}": np.array([c[name] for c in candidates]) for name in bounds},
            "iteration": result.iterations,
            **{f"split{k}_test_score": column for k, column in enumerate(scores.T)},
            "mean_test_score": scores.mean(axis=1),
            "std_test_score": scores.std(axis=1),
            "rank_test_score": rankdata(np.nan_to_num(result["values"], nan=np.inf), "min"),
        }

    def __sklearn_tags__(self) -> Tags:
        tags = deepcopy(get_tags(self._get_estimator()))
        tags.target_tags.required = True
        return tags
