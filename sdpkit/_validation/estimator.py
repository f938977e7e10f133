"""The base class of estimators whose rows are signals, windows or images."""

from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sdpkit._validation.arrays import check_matches_fit


class RowEstimator(BaseEstimator):
    """An estimator whose ``n_features_in_`` is the number of channels or image planes."""

    n_features_in_: int

    def _check_channels(self, n_channels: int) -> None:
        """Require a fitted estimator, and the channel count seen in ``fit``."""
        if not self.__sklearn_is_fitted__():  # check_is_fitted alone is slow for one window
            check_is_fitted(self)
        check_matches_fit(self, "channel count", n_channels, self.n_features_in_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
