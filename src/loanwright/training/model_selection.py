"""Cross-validate several learners on one target, and fit them. Each fold fits its own recipe."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from loanwright._runtime.arrays import Floats, Mask
from loanwright._runtime.progress import Progress, ignore_progress
from loanwright.evaluation.comparison import CrossValidationScore
from loanwright.evaluation.cross_validation import cross_val_predict, cross_validate
from loanwright.evaluation.splits import assign_stratified_folds
from loanwright.models.learner import Learner, LearnerView
from loanwright.models.linear.learners import ConstantLearner
from loanwright.training.data import TrainingData
from loanwright.training.ensemble import (
    ENSEMBLE,
    Ensemble,
    adapt_member,
    choose_model,
    list_base_learners,
)
from loanwright.training.predictor import Predictor

_MIN_ROWS_FOR_THREE_FOLDS = 100_000
_TUNING_ROWS = 12_000
"""Hyperparameters are tuned on two folds, or as many more as it takes to test this many rows."""


@dataclass(frozen=True)
class ModelSelectionResult:
    learners: dict[str, Learner]
    """The tuned learners."""
    scores: dict[str, CrossValidationScore]
    chosen: str
    out_of_fold: dict[str, Floats]


@dataclass(frozen=True)
class FittedTarget[Results]:
    """The results and the fitted models of one target."""

    results: Results
    train_model: Predictor
    final_model: Predictor
    """The model to ship: refitted on all rows, unless the settings disable that."""
    out_of_sample: Floats
    """Each loan's prediction from a fit that did not see it."""
    out_of_sample_by_model: Mapping[str, Floats] = field(default_factory=dict)
    """The same for every model, if it was kept."""

    def get_model(self, is_tested: bool) -> Predictor:
        return self.train_model if is_tested else self.final_model


def select_model(
    data: TrainingData,
    learners: Mapping[str, Learner],
    seed: int,
    progress: Progress = ignore_progress,
) -> ModelSelectionResult:
    """Tune and cross-validate `learners`, listed simplest first, and choose one."""
    if (sample_mask := data.subsample_for_selection(seed)).all():
        return _select_on_all_rows(data, learners, seed, progress)
    selection = _select_on_all_rows(sample := data.take(sample_mask), learners, seed, progress)
    # A fit on the sample has not seen the other rows.
    fitted, predictions = fit_predictor(sample, selection.learners, selection.chosen), {}
    frame = data.frame
    for name, out_of_fold in selection.out_of_fold.items():
        predictions[name] = fitted.predict(frame, name)
        predictions[name][sample_mask] = out_of_fold
    return replace(selection, out_of_fold=predictions)


def _select_on_all_rows(
    data: TrainingData, learners: Mapping[str, Learner], seed: int, progress: Progress
) -> ModelSelectionResult:
    members = list_base_learners(learners)
    splits, views = _make_splits(data, seed), [learner.view for learner in members.values()]
    tuning_count = max(2, -(-_TUNING_ROWS // int(splits[0][1].sum())))
    folds = cross_validate(
        lambda train, test: data.build_folds(train, test, views)[1],
        splits[:tuning_count],
        data.max_threads,
    )
    tuned, outputs = dict[str, Learner](), {}
    for name, learner in members.items():
        progress(f"tuning {name.replace('_', ' ')}")
        learner = learner if name in learners else adapt_member(learner, tuned)
        view_folds = [fold[learner.view] for fold in folds]
        usable = _replace_if_no_features(learner, *(fold.train for fold in view_folds))
        tuned[name], outputs[name] = usable.tune(view_folds)
    del folds, view_folds
    progress("cross-validating")
    raw = _predict_splits(data, splits[tuning_count:], tuned)
    for name, fold_outputs in outputs.items():
        for (_, test_mask), output in zip(splits, fold_outputs, strict=False):
            raw[name][test_mask] = output
    if isinstance(ensemble := learners.get(ENSEMBLE), Ensemble):
        tuned[ENSEMBLE] = ensemble = ensemble.fit_weights(tuned, raw, data.empty_matrix)
        raw[ENSEMBLE] = ensemble.blend_outputs(raw)
    losses = {name: data.empty_matrix.compute_losses(raw[name]) for name in learners}
    scores, chosen = choose_model(losses, data.weight, data.groups, optimistic=["boosting"])
    predictions = {name: data.link(raw[name]) for name in learners}
    return ModelSelectionResult(
        {name: tuned[name] for name in learners}, scores, chosen, predictions
    )


def predict_out_of_fold(
    data: TrainingData, tuned: Mapping[str, Learner], seed: int
) -> dict[str, Floats]:
    """Return the out-of-fold predictions of the `tuned` learners."""
    raw = _predict_splits(data, _make_splits(data, seed), tuned)
    return {name: data.link(output) for name, output in raw.items()}


def predict_as_new_groups(
    data: TrainingData, train_mask: Mask, test_mask: Mask, tuned: Mapping[str, Learner], seed: int
) -> dict[str, Floats]:
    """Predict the rows of `test_mask` by fits on `train_mask` that saw no row of their group."""
    if not test_mask.any():
        return {}
    splits = [(train_mask & train, test_mask & test) for train, test in _make_splits(data, seed)]
    raw = _predict_splits(data, [split for split in splits if split[1].any()], tuned)
    return {name: data.link(output[test_mask]) for name, output in raw.items()}


def fit_predictor(data: TrainingData, learners: Mapping[str, Learner], chosen: str) -> Predictor:
    """Fit a recipe and each of the tuned `learners` on all of `data`."""
    members = list_base_learners(learners)
    data = drop_unused_selector(data, members.values())
    fitted_recipe = data.fit_recipe()

    def fit_view(view: LearnerView) -> dict[str, Any]:
        """Fit the learners that read `view`, on one matrix."""
        names = [name for name, learner in members.items() if learner.view == view]
        if view == "none" or view == "variables":
            return {x: members[x].fit(data.empty_matrix if view == "none" else data) for x in names}
        matrix = data.build_training_matrix(fitted_recipe, view)
        matrix = replace(matrix, can_overwrite=len(names) == 1)
        usable = [_replace_if_no_features(members[name], matrix) for name in names]
        return dict(zip(names, data.run_parallel(lambda x: x.fit(matrix), usable), strict=True))

    # The most complex takes longest, so it starts first.
    views = dict.fromkeys(learner.view for learner in reversed(members.values()))
    models = {**fits for fits in data.run_parallel(fit_view, views)}
    if isinstance(ensemble := learners.get(ENSEMBLE), Ensemble):
        models[ENSEMBLE] = ensemble.combine_models(models, fitted_recipe.recipe)
    models = {name: models[name] for name in learners}
    return Predictor(chosen=chosen, scale=data.link, recipe=fitted_recipe.recipe, models=models)


def _replace_if_no_features(learner: Learner, *training_sets: Any) -> Learner:
    """Return `learner`, or the null model if any of its design matrices has no columns."""
    is_usable = learner.view == "variables" or all(matrix.names for matrix in training_sets)
    return learner if is_usable else ConstantLearner()


def drop_unused_selector(data: TrainingData, tuned: Iterable[Learner]) -> TrainingData:
    """Return `data` without its variable selector, unless one of the `tuned` learners uses it."""
    is_used = any(learner.settings.get("select") for learner in tuned)
    return data if is_used else replace(data, selector=None)


def _make_splits(data: TrainingData, seed: int) -> list[tuple[Mask, Mask]]:
    fold_count = 5 if len(data.outcome) < _MIN_ROWS_FOR_THREE_FOLDS else 3
    fold = assign_stratified_folds(data.strata, fold_count, seed, data.groups)
    return [(fold != index, fold == index) for index in range(fold_count)]


def _predict_splits(
    data: TrainingData, splits: Sequence[tuple[Mask, Mask]], tuned: Mapping[str, Learner]
) -> dict[str, Floats]:
    """Return each learner's raw output on the test rows of `splits`, and NaN elsewhere."""
    if not splits:
        return {name: np.full(len(data.outcome), np.nan) for name in tuned}
    members = list_base_learners(tuned)
    data, learners = drop_unused_selector(data, members.values()), list(members.values())

    def fit_predict(train_mask: Mask, test_mask: Mask) -> Floats:
        _, folds = data.build_folds(train_mask, test_mask, [learner.view for learner in learners])

        def run_learner(learner: Learner) -> Floats:
            train, test = folds[learner.view]
            return _replace_if_no_features(learner, train).fit_predict(train, test)

        return np.column_stack(data.run_parallel(run_learner, learners[::-1])[::-1])

    raw = cross_val_predict(fit_predict, splits, len(data.outcome), data.max_threads)
    outputs = dict(zip(members, raw.T.copy(), strict=True))
    if isinstance(ensemble := tuned.get(ENSEMBLE), Ensemble):
        outputs[ENSEMBLE] = ensemble.blend_outputs(outputs)
    return {name: outputs[name] for name in tuned}
