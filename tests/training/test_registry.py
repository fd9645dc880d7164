from typing import get_args

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from loanwright.features.variables import Variable
from loanwright.models.link import InverseLink
from loanwright.training.data import TrainingData
from loanwright.training.registry import LEARNERS, MODEL_NAMES, LearnerConfig, PdModelName

CONFIG = LearnerConfig(grid_point={"depth": 2, "rate": 0.1, "rounds": 30, "min_leaf": 20})


@pytest.fixture(scope="module")
def folds():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.normal(size=(900, 2)), ["signal", "noise"])
    outcome = 1.0 * (2 * frame["signal"].to_numpy() + rng.logistic(size=900) > 0)
    variables = [Variable(name, "number", ("number", name)) for name in frame.columns]
    data = TrainingData(frame, outcome, np.ones(900), InverseLink(binary=True), variables)
    is_test = np.arange(900) % 3 == 0
    return data.build_folds(~is_test, is_test, ["none", "variables", "linear", "trees"])[1]


@pytest.mark.parametrize(
    ("task", "name"),
    [(task, name) for task in LEARNERS for name in LEARNERS[task] if name != "ensemble"],
)
def test_every_learner_has_a_label_and_follows_the_protocol(folds, task, name):
    learner = LEARNERS[task][name](CONFIG)
    tuned, (tuning_output,) = learner.tune([folds[learner.view]])
    for output in (tuning_output, tuned.fit_predict(*folds[learner.view])):
        auc = roc_auc_score(folds["none"].test.y, output)
        assert auc == 0.5 if name == "constant" else auc > 0.75
    assert name in MODEL_NAMES


def test_a_user_can_choose_every_pd_model_but_the_null_model():
    assert ["constant", *get_args(PdModelName)] == list(LEARNERS["pd"])
