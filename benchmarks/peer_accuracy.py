"""The black boxes that a user would try beside the default PD model. Each returns probabilities."""

from itertools import product

import lightgbm
import numpy as np
from catboost import CatBoostClassifier
from interpret.glassbox import ExplainableBoostingClassifier

LIGHTGBM_GRID = [
    {"num_leaves": leaves, "min_data_in_leaf": rows, "lambda_l2": l2, "feature_fraction": share}
    for leaves, (rows, l2, share) in product((4, 12, 31), [(10, 1, 0.8), (50, 30, 0.3)])
]
LIGHTGBM_FIXED = {"objective": "binary", "learning_rate": 0.04, "verbose": -1, "num_threads": 1}
LIGHTGBM_FIXED |= {"bagging_fraction": 0.8, "bagging_freq": 1, "feature_pre_filter": False}


def list_categories(x):
    return list(x.select_dtypes(object).columns)


def predict_catboost(x, y, weight, x_test):
    """Its defaults, which it adapts to the size of the file."""
    blanks = dict.fromkeys(list_categories(x), "")
    model = CatBoostClassifier(verbose=False, allow_writing_files=False, thread_count=1)
    model.fit(x.fillna(blanks), y, cat_features=list(blanks), sample_weight=weight)
    return model.predict_proba(x_test.fillna(blanks))[:, 1]


def predict_lightgbm(x, y, weight, x_test):
    """The best of six settings, each with its tree count, by four-fold cross-validation."""
    x = x.astype(dict.fromkeys(list_categories(x), "category"))
    x_test = x_test.astype(x.dtypes.to_dict())
    x.columns = x_test.columns = [f"x{index}" for index in range(x.shape[1])]
    dataset, trials = lightgbm.Dataset(x, y, weight=weight, free_raw_data=False), []
    for settings in LIGHTGBM_GRID:
        stopping = [lightgbm.early_stopping(50, verbose=False)]
        history = lightgbm.cv(settings | LIGHTGBM_FIXED, dataset, 3000, nfold=4, callbacks=stopping)
        losses = history["valid binary_logloss-mean"]
        trials.append((losses[-1], len(losses), settings))
    _, tree_count, settings = min(trials, key=lambda trial: trial[0])
    return lightgbm.train(settings | LIGHTGBM_FIXED, dataset, tree_count).predict(x_test)


def predict_ebm(x, y, weight, x_test):
    """Its defaults: 14 bags, with pairs."""
    types = ["nominal" if dtype == np.dtype(object) else "continuous" for dtype in x.dtypes]
    model = ExplainableBoostingClassifier(feature_types=types, n_jobs=1)
    return model.fit(x, y, sample_weight=weight).predict_proba(x_test)[:, 1]
