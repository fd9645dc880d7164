"""The doubly robust estimate in DoubleML, with LightGBM trees of the size of ours."""

import doubleml
import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor

TREES = {"num_leaves": 8, "learning_rate": 0.1, "min_child_samples": 20, "reg_lambda": 10.0}
TREES |= {"subsample": 0.8, "subsample_freq": 1, "n_estimators": 100, "verbose": -1}


def estimate_effect(x: np.ndarray, y: np.ndarray, treated: np.ndarray) -> tuple[float, float]:
    data = doubleml.DoubleMLData.from_arrays(x, y, treated)
    learners = LGBMRegressor(**TREES), LGBMClassifier(**TREES)
    fit = doubleml.DoubleMLIRM(data, *learners, n_folds=5, normalize_ipw=True).fit()
    return fit.coef[0], fit.se[0]
