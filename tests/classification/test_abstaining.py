"""AbstainingLogisticRegression routes metadata as its base class does."""

import numpy as np
from sklearn import config_context
from sklearn.callback import ScoringMonitor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sdpkit as sk


@config_context(enable_metadata_routing=True)
def test_callback_receives_validation_rows_without_nan():
    rng, y = np.random.default_rng(0), np.array(["low", "high"] * 10)
    X, X_val = rng.normal(size=(2, 20, 2)) + (y == "high")[:, None]
    X[0] = X_val[1] = np.nan

    def get_scores(classifier, **data):
        monitor = ScoringMonitor(scoring_train="no_train_score", scoring_val="neg_log_loss")
        make_pipeline(StandardScaler(), classifier.set_callbacks(monitor)).fit(**data)
        logs = monitor.get_logs()
        return logs.val_scores_as_pandas["neg_log_loss"].tolist()

    actual = get_scores(
        sk.AbstainingLogisticRegression(solver="lbfgs"), X=X, y=y, X_val=X_val, y_val=y
    )
    validation = {"X_val": np.delete(X_val, 1, axis=0), "y_val": np.delete(y, 1)}
    assert len(actual) > 2
    np.testing.assert_allclose(
        actual, get_scores(LogisticRegression(solver="lbfgs"), X=X[1:], y=y[1:], **validation)
    )
