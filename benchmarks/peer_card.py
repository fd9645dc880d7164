"""optbinning's scorecard, for the accuracy benchmarks. Runs in the peer environment."""

import numpy as np
import pandas as pd
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression


def predict_with_all_variables(
    x: pd.DataFrame, y: np.ndarray, weight: np.ndarray, x_test: pd.DataFrame
) -> np.ndarray:
    return _predict(x, y, weight, x_test, None)


def predict_with_selection(
    x: pd.DataFrame, y: np.ndarray, weight: np.ndarray, x_test: pd.DataFrame
) -> np.ndarray:
    """Keep the variables with an information value of 0.02 or more, as is customary."""
    return _predict(x, y, weight, x_test, {"iv": {"min": 0.02}})


def _predict(
    x: pd.DataFrame, y: np.ndarray, weight: np.ndarray, x_test: pd.DataFrame, criteria: dict | None
) -> np.ndarray:
    names = [name for name in x if x[name].nunique() > 1]
    labels = [name for name in names if x[name].dtype == object]
    binning = BinningProcess(names, categorical_variables=labels, selection_criteria=criteria)
    card = Scorecard(binning, LogisticRegression(max_iter=1000))
    weight = weight / weight.mean() if np.ptp(weight) else None
    card.fit(x[names], y.astype(int), weight, "empirical", "empirical")
    return card.predict_proba(x_test[names])[:, 1]
