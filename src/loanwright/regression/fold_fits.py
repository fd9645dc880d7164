"""Tune, fit and score each learner of `compare` on one outer fold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from loanwright._runtime.arrays import Floats
from loanwright._runtime.exceptions import LoanwrightError
from loanwright.evaluation.metrics import compute_headline_metrics
from loanwright.evaluation.splits import Split
from loanwright.features.recipe import ModelView, Recipe
from loanwright.models.learner import DesignMatrix, Fold, Learner
from loanwright.training.data import TrainingData
from loanwright.training.ensemble import ENSEMBLE, Ensemble, adapt_member, list_base_learners

IMPORTANCE_ROWS = 4_000
_SCORED_ROWS = 20_000


@dataclass(frozen=True)
class FoldFit:
    """One learner's fit on one fold."""

    learner: Learner
    model: Any
    view: ModelView | None
    test_sample: DesignMatrix
    test_losses: Floats
    train_metrics: dict[str, float]
    test_metrics: dict[str, float]


@dataclass(frozen=True)
class FoldResult:
    recipe: Recipe
    fits: dict[str, FoldFit]
    depth_losses: list[list[float]]
    """The decision tree's training and test loss at each of `DEPTHS`."""


def evaluate_fold(
    data: TrainingData, learners: Mapping[str, Learner], split: Split, inner_splits: list[Split]
) -> FoldResult:
    train_mask, test_mask = (np.isin(np.arange(len(data.outcome)), rows) for rows in split)
    fitted, folds = data.build_folds(train_mask, test_mask, ["none", "linear", "trees"])
    if not folds["trees"].train.names:
        raise LoanwrightError("No predictor varies enough within a training fold to fit a model.")
    ensemble, base_learners = learners[ENSEMBLE], list_base_learners(learners)
    assert isinstance(ensemble, Ensemble)
    tuned, models, outputs = dict[str, Learner](), {}, {}
    for name, learner in base_learners.items():
        train = folds[learner.view].train
        if name in ensemble.weights:
            learner = learner if name in learners else adapt_member(learner, tuned)
            tuned[name], by_fold = learner.tune(train.make_folds(inner_splits))
            outputs[name] = np.concatenate(by_fold)
        else:
            tuned[name], models[name] = learner.tune_and_fit(train, inner_splits)
    inner_tests = folds["none"].train.take(np.concatenate([test for _, test in inner_splits]))
    ensemble = ensemble.fit_weights(tuned, outputs, inner_tests)
    for name in outputs.keys() & {*learners, *ensemble.weights}:
        models[name] = tuned[name].fit(folds[tuned[name].view].train)

    def score_model(name: str) -> FoldFit:
        if name == ENSEMBLE:
            model = ensemble.combine_models(models, fitted.recipe)
            return _score_model(ensemble, model, "ensemble", [folds["trees"], folds["linear"]])
        view = tuned[name].view
        matrix_view = view if view == "linear" or view == "trees" else None
        return _score_model(tuned[name], models[name], matrix_view, [folds[view]])

    depth_losses = [
        [matrix.compute_mean_loss(raw) for raw in models["tree"].predict_by_depth(matrix.x)]
        for matrix in (folds["trees"].train.subsample(_SCORED_ROWS), folds["trees"].test)
    ]
    return FoldResult(fitted.recipe, {name: score_model(name) for name in learners}, depth_losses)


def _score_model(
    learner: Learner, model: Any, view: ModelView | None, folds: Sequence[Fold]
) -> FoldFit:
    """The model reads the columns of all `folds`, side by side."""
    train = _join_columns([fold.train.subsample(_SCORED_ROWS) for fold in folds])
    test = _join_columns([fold.test for fold in folds])
    raw, sample = model.predict(test.x), test.subsample(IMPORTANCE_ROWS)
    metrics = _compute_metrics(train, model.predict(train.x)), _compute_metrics(test, raw)
    return FoldFit(learner, model, view, sample, test.compute_losses(raw), *metrics)


def _join_columns(matrices: Sequence[DesignMatrix]) -> DesignMatrix:
    first, *others = matrices
    return replace(first, x=np.hstack([matrix.x for matrix in matrices])) if others else first


def _compute_metrics(matrix: DesignMatrix, raw: Floats) -> dict[str, float]:
    return compute_headline_metrics(matrix.y, matrix.link(raw), matrix.link.binary, matrix.weight)
