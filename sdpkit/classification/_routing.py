"""Metadata for a wrapped estimator, with or without scikit-learn's metadata routing."""

from typing import Any

from sklearn import get_config
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.validation import has_fit_parameter


def is_routing_enabled() -> bool:
    """Return scikit-learn's ``enable_metadata_routing``."""
    return get_config()["enable_metadata_routing"]


def get_routing(estimator: Any) -> MetadataRequest | MetadataRouter:
    """Return the estimator's routing. One that cannot state it requests ``sample_weight`` only."""
    try:
        return get_routing_for_object(estimator)
    except NotImplementedError, RecursionError:  # as AdaBoost and RidgeClassifierCV raise
        request = MetadataRequest(owner=estimator)
        request.fit.add_request(param="sample_weight", alias=True)
        return request


def is_requested(estimator: Any, name: str) -> bool:
    """Return whether the ``fit`` of the estimator, or of a part of it, requests ``name``."""
    return bool(get_routing(estimator).consumes("fit", [name]))


def has_final_fit_parameter(estimator: Any, name: str) -> bool:
    """Return whether the estimator's ``fit``, or that of a pipeline's last step, has ``name``."""
    return has_fit_parameter(estimator[-1] if isinstance(estimator, Pipeline) else estimator, name)


def route_params(estimator: Any, method: str, params: dict[str, Any]) -> dict[str, Any]:
    """Return the keyword arguments by which ``params`` reach the estimator's ``method``.

    Without routing, a pipeline's parameters go to its last step, unless they name another.
    """
    if params and is_routing_enabled():
        mapping = MethodMapping().add(caller=method, callee=method)
        router = MetadataRouter(owner="WindowVotingClassifier")
        router.add(estimator=get_routing(estimator), method_mapping=mapping)
        return process_routing(router, method, **params)["estimator"][method]
    if method == "fit" and isinstance(estimator, Pipeline):
        prefix = f"{estimator.steps[-1][0]}__"
        return {name if "__" in name else prefix + name: value for name, value in params.items()}
    return params
