"""Binning, scorecards and monitoring, by optbinning. Runs in the peer environment."""

from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from optbinning import BinningProcess, Scorecard
from optbinning.scorecard import ScorecardMonitoring
from sklearn.linear_model import LogisticRegression
from timing import ResourceUsage, measure_call


def time_binning(x: np.ndarray, y: np.ndarray, max_bins: int) -> tuple[ResourceUsage, np.ndarray]:
    """The cost of the faster of a serial and a parallel fit, and each column's IV."""
    names = [f"x{index}" for index in range(x.shape[1])]
    limits = {"min_bin_size": 0.05, "max_n_bins": max_bins}
    binners = (BinningProcess(names, n_jobs=jobs, **limits) for jobs in (1, -1))
    timings = (measure_call(partial(binner.fit, x, y), 1) for binner in binners)
    cost, binner = min(timings, key=lambda timed: timed[0])
    return cost, binner.summary()["iv"].to_numpy(float)


def fit_card(loans: pd.DataFrame, bad: np.ndarray) -> Scorecard:
    labels = [name for name in loans if loans[name].dtype == object]
    card = Scorecard(
        BinningProcess(list(loans), categorical_variables=labels),
        LogisticRegression(max_iter=1000),
        scaling_method="pdo_odds",
        scaling_method_params={"pdo": 20, "odds": 50, "scorecard_points": 600},
    )
    return card.fit(loans, bad, metric_missing="empirical", metric_special="empirical")


def save_card(card_path: Path, loans: pd.DataFrame, bad: np.ndarray) -> None:
    """Fit a scorecard and save it with its training data, which monitoring needs."""
    joblib.dump((fit_card(loans, bad), loans, bad), card_path)


def transform_to_woe(x: np.ndarray, y: np.ndarray, x_new: np.ndarray) -> np.ndarray:
    names = [f"x{index}" for index in range(x.shape[1])]
    binner = BinningProcess(names, min_bin_size=0.05, max_n_bins=20).fit(x, y)
    return binner.transform(x_new, metric_missing="empirical")


def time_scoring(card_path: Path, loans: pd.DataFrame, repeats: int, runs: int) -> ResourceUsage:
    card, _, _ = joblib.load(card_path)
    return measure_call(lambda: [card.score(loans) for _ in range(repeats)], runs)[0]


def time_monitoring(
    card_path: Path, loans: pd.DataFrame, bad: np.ndarray, runs: int
) -> ResourceUsage:
    card, *training_data = joblib.load(card_path)
    return measure_call(partial(ScorecardMonitoring(card).fit, loans, bad, *training_data), runs)[0]
