"""Both tree growers beside LightGBM, on one thread."""

from collections.abc import Iterator
from functools import partial

import lightgbm
import numpy as np
from timing import Comparison, measure_call

from loanwright.models.learner import DesignMatrix
from loanwright.models.link import InverseLink
from loanwright.models.trees.boosting import BoostingLearner
from loanwright.models.trees.histogram import UNLIMITED, BinnedMatrix, BoostedTrees

TREE_COUNT, MIN_LEAF, FEATURE_FRACTION = 100, 10, 0.4
FIXED_PARAMETERS = {"verbose": -1, "num_threads": 1, "force_col_wise": True}


def run_comparisons() -> Iterator[Comparison]:
    for row_count in (1_000, 30_000, 300_000):
        yield _compare("Boosting", (row_count, 20), 0.5, _boost_study, _boost_study_lightgbm)
    for row_count in (1_000, 5_000, 15_000):
        yield _compare("Deep forest", (row_count, 20), 1.0, _fit_forest, _fit_lightgbm_forest)
    for row_count in (5_000, 50_000, 500_000):
        yield _compare("Shallow boosting", (row_count, 10), 0.05, _boost, _boost_lightgbm)


def _compare(job: str, shape: tuple[int, int], signal: float, ours, theirs) -> Comparison:
    """Time both on `shape` training rows and columns, with a fifth as many test rows."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(shape[0] * 6 // 5, shape[1]))
    y = signal * (x[:, 0] + x[:, 1] * x[:, 2]) + rng.normal(size=len(x))
    data, y_test = (x[: shape[0]], y[: shape[0]], x[shape[0] :]), y[shape[0] :]
    usages, outputs = zip(
        *(measure_call(partial(fit, *data), 2) for fit in (ours, theirs)), strict=True
    )
    errors = [f"{np.mean((output - y_test) ** 2):.3f}" for output in outputs]
    remark = f"test MSE {' against '.join(errors)}"
    return Comparison(f"{job}, {shape[0]:,} × {shape[1]}", usages[0], "LightGBM", usages[1], remark)


def _boost_study(x: np.ndarray, y: np.ndarray, x_test: np.ndarray) -> np.ndarray:
    """Boost as a study does."""
    settings = {"trees": 200, "leaves": 16, "learning_rate": 0.06, "min_leaf": 20, "l2": 5}
    settings |= {"feature_fraction": 0.5, "row_fraction": 0.7}
    train = DesignMatrix(x, y, np.ones(len(y)), InverseLink(binary=False))
    return BoostingLearner(settings, 0).fit(train).predict(x_test)


def _boost_study_lightgbm(x: np.ndarray, y: np.ndarray, x_test: np.ndarray) -> np.ndarray:
    """LightGBM keeps its default of 255 bins, at which it is faster than with our 512."""
    parameters = {"num_leaves": 16, "learning_rate": 0.06, "min_data_in_leaf": 20, "lambda_l2": 5}
    parameters |= {"feature_fraction": 0.5, "bagging_fraction": 0.7, "bagging_freq": 1}
    booster = lightgbm.train(parameters | FIXED_PARAMETERS, lightgbm.Dataset(x, y), 200)
    return booster.predict(x_test, num_threads=1)


def _fit_forest(x: np.ndarray, y: np.ndarray, x_test: np.ndarray) -> np.ndarray:
    """Grow and apply a forest as `compare` does."""
    binned, rng = BinnedMatrix.from_arrays(x, y), np.random.default_rng(0)
    limits = MIN_LEAF, int(FEATURE_FRACTION * x.shape[1]), UNLIMITED
    trees = [binned.grow_tree(rng.poisson(1, len(y)), *limits, rng) for _ in range(TREE_COUNT)]
    return np.mean([tree.mean[tree.find_nodes(x_test)] for tree in trees], axis=0)


def _fit_lightgbm_forest(x: np.ndarray, y: np.ndarray, x_test: np.ndarray) -> np.ndarray:
    """LightGBM keeps its default of 255 bins, at which it is faster than with our 1,024."""
    parameters = {"boosting": "rf", "bagging_fraction": 0.632, "bagging_freq": 1}
    parameters |= {"num_leaves": len(y) // MIN_LEAF, "min_data_in_leaf": MIN_LEAF}
    parameters |= {"feature_fraction_bynode": FEATURE_FRACTION, **FIXED_PARAMETERS}
    booster = lightgbm.train(parameters, lightgbm.Dataset(x, y), TREE_COUNT)
    return booster.predict(x_test, num_threads=1)


def _boost(x: np.ndarray, y: np.ndarray, x_test: np.ndarray) -> np.ndarray:
    """Boost with the default settings of `market rank`."""
    return BoostedTrees.fit(x, y, depth=2, rate=0.05, rounds=200, min_leaf=50).predict(x_test)


def _boost_lightgbm(x: np.ndarray, y: np.ndarray, x_test: np.ndarray) -> np.ndarray:
    parameters = {"max_depth": 2, "num_leaves": 4, "max_bin": 64, "learning_rate": 0.05}
    parameters |= {"min_data_in_leaf": 50, **FIXED_PARAMETERS}
    return lightgbm.train(parameters, lightgbm.Dataset(x, y), 200).predict(x_test, num_threads=1)
