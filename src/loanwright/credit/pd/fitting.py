"""Select, evaluate and explain the probability of default (PD) models."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from loanwright._runtime.arrays import Floats, Mask
from loanwright._runtime.progress import Progress
from loanwright.credit.pd.logit import LogitSummary, LogitTable, summarise_logit
from loanwright.credit.sample.holdout import SampleSplit
from loanwright.credit.screening.linear_diagnostics import LinearDiagnostics
from loanwright.credit.screening.variable_selection import VariableSelectionResults
from loanwright.credit.settings import ModelSettings
from loanwright.evaluation.calibration import (
    CalibrationBand,
    ConfusionMatrix,
    compute_calibration,
    compute_confusion_matrix,
)
from loanwright.evaluation.clusters import take_groups
from loanwright.evaluation.comparison import CrossValidationScore
from loanwright.evaluation.importance import compute_permutation_importance
from loanwright.evaluation.metrics import (
    ClassificationMetrics,
    compute_classification_metrics,
    compute_roc_curve,
    resample_roc_curve,
)
from loanwright.evaluation.splits import subsample_rows
from loanwright.models.learner import Learner
from loanwright.models.trees.boosting import BoostingLearner
from loanwright.training.data import TrainingData
from loanwright.training.ensemble import Ensemble
from loanwright.training.model_selection import (
    FittedTarget,
    ModelSelectionResult,
    fit_predictor,
    predict_as_new_groups,
    predict_out_of_fold,
    select_model,
)
from loanwright.training.predictor import Predictor
from loanwright.training.registry import create_learners

_IMPORTANCE_ROWS = 10_000


@dataclass(frozen=True)
class PdModelMetrics:
    train: ClassificationMetrics
    cross_validated: ClassificationMetrics
    holdout: ClassificationMetrics | None
    """The metrics on new borrowers, none of whose loans were in training."""
    returning: ClassificationMetrics | None
    """The metrics on the holdout loans of borrowers with a training loan."""
    standing: CrossValidationScore
    settings: dict[str, float]
    roc: list[float]
    """The share of defaults caught, at each whole percent of goods flagged."""
    samples: dict[str, ClassificationMetrics]
    """The tested model's metrics on every row of each sample."""
    new_borrowers: dict[str, ClassificationMetrics]
    """The same without returning borrowers, for each sample that has some."""


@dataclass(frozen=True)
class UnpricedMetrics:
    columns: list[str]
    models: dict[str, ClassificationMetrics]
    train_model: Predictor | None = field(default=None, repr=False)


@dataclass(frozen=True)
class PdResults:
    """Curves and tables are from the holdout or, if there is none, from cross-validation."""

    chosen: str
    models: dict[str, PdModelMetrics]
    logit: LogitTable
    monotone: dict[str, int]
    """Where risk can only rise (1) or fall (-1): in boosting, and in a selected ensemble."""
    calibration: list[CalibrationBand]
    confusion: ConfusionMatrix
    importance: dict[str, float]
    without_pricing: UnpricedMetrics | None
    selection: VariableSelectionResults | None
    checks: LinearDiagnostics | None
    treatments: dict[str, list[str]]
    learners: Mapping[str, Learner] = field(default_factory=dict, repr=False)
    """The tuned learners."""

    @property
    def chosen_learner(self) -> dict[str, Learner]:
        return {self.chosen: self.learners[self.chosen]}


def fit_pd_models(
    data: TrainingData,
    split: SampleSplit,
    pricing_columns: Collection[str],
    settings: ModelSettings,
    progress: Progress,
    fit_weight: Floats | None = None,
) -> FittedTarget[PdResults]:
    """Fit and evaluate the PD models. Only the fits use `fit_weight`, if it is given."""
    test_data, data = data, data if fit_weight is None else replace(data, weight=fit_weight)
    holdout_mask, evaluation_mask = split.holdout_mask, split.evaluation_mask
    train_data = data.take(~holdout_mask)
    is_refitted = settings.refit and holdout_mask.any()
    final_data = data if is_refitted else train_data
    learners = create_learners("pd", settings.learner_config)
    selection = select_model(train_data, learners, settings.seed, progress)
    selection = replace(selection, chosen=settings.using or selection.chosen)
    progress("fitting and testing")

    def fit_models(subset: TrainingData) -> Predictor:
        return fit_predictor(subset, selection.learners, selection.chosen)

    def fit_final_and_train() -> tuple[Predictor, Predictor]:
        fits = data.run_parallel(fit_models, [data, train_data] if is_refitted else [train_data])
        return fits[0], fits[-1]

    def explain_models() -> tuple[UnpricedMetrics | None, LogitSummary]:
        return data.run_concurrently(
            lambda: _evaluate_without_pricing(data, split, pricing_columns, settings, selection),
            lambda: summarise_logit(final_data, selection.learners["logit"], settings),
        )

    (final_model, train_model), (without_pricing, logit) = data.run_concurrently(
        fit_final_and_train, explain_models
    )
    evaluation, importance = data.run_concurrently(
        lambda: _evaluate_models(
            data, test_data.weight, split, selection, train_model, settings.seed
        ),
        lambda: _compute_importance(train_model, test_data.take(evaluation_mask), settings.seed),
    )
    models, out_of_sample = evaluation
    boosting, pd = selection.learners["boosting"], out_of_sample[selection.chosen]
    directions = boosting.directions if isinstance(boosting, BoostingLearner) else {}
    if isinstance(ensemble := selection.learners[selection.chosen], Ensemble):
        directions = ensemble.list_directions(final_model.recipe)
    directions = {**directions, **{item.name: item.sign for item in data.variables if item.sign}}
    test_arrays = (
        data.outcome[evaluation_mask],
        pd[evaluation_mask],
        test_data.weight[evaluation_mask],
    )
    default_rate = float(np.average(train_data.outcome, weights=train_data.weight))
    results = PdResults(
        chosen=selection.chosen,
        models=models,
        logit=logit.table,
        monotone=dict(sorted(directions.items())),
        calibration=compute_calibration(*test_arrays, take_groups(data.groups, evaluation_mask)),
        confusion=compute_confusion_matrix(*test_arrays, default_rate),
        importance=importance,
        without_pricing=without_pricing,
        selection=logit.selection,
        checks=logit.checks,
        treatments=logit.treatments,
        learners=selection.learners,
    )
    return FittedTarget(results, train_model, final_model, pd, out_of_sample)


def _evaluate_models(
    data: TrainingData,
    test_weight: Floats,
    split: SampleSplit,
    selection: ModelSelectionResult,
    train_model: Predictor,
    seed: int,
) -> tuple[dict[str, PdModelMetrics], dict[str, Floats]]:
    """Return each model's metrics and its out-of-sample predictions."""
    holdout_mask, evaluation_mask = split.holdout_mask, split.evaluation_mask
    returning_mask, has_holdout = split.returning_mask, holdout_mask.any()
    models, out_of_sample = {}, {}
    learners = {name: learner for name, learner in selection.learners.items() if name != "constant"}
    as_new = predict_as_new_groups(data, ~holdout_mask, returning_mask, learners, seed)
    has_returning = 0 < data.outcome[returning_mask].sum() < returning_mask.sum()

    def compute_metrics(predicted: Floats, row_mask: Mask) -> ClassificationMetrics:
        outcome, weight = data.outcome[row_mask], test_weight[row_mask]
        return compute_classification_metrics(outcome, predicted[row_mask], weight)

    samples = split.get_sample_masks()
    new_samples = {
        name: mask & ~returning_mask
        for name, mask in samples.items()
        if (mask & returning_mask).any()
        and len(np.unique(data.outcome[mask & ~returning_mask])) > 1
    }

    for name, learner in selection.learners.items():
        predicted = train_model.predict(data.frame, name)
        out_of_sample[name] = predicted.copy()
        out_of_sample[name][~holdout_mask] = selection.out_of_fold[name]
        out_of_sample[name][returning_mask] = as_new.get(name, predicted[returning_mask])
        arrays = data.outcome, out_of_sample[name], test_weight
        curve = compute_roc_curve(*(values[evaluation_mask] for values in arrays))
        by_sample = {key: compute_metrics(predicted, mask) for key, mask in samples.items()}
        models[name] = PdModelMetrics(
            train=by_sample["train"],
            cross_validated=compute_metrics(out_of_sample[name], ~holdout_mask),
            holdout=compute_metrics(out_of_sample[name], evaluation_mask) if has_holdout else None,
            returning=compute_metrics(predicted, returning_mask) if has_returning else None,
            standing=selection.scores[name],
            settings=learner.settings,
            roc=resample_roc_curve(*curve),
            samples=by_sample,
            new_borrowers={key: compute_metrics(predicted, x) for key, x in new_samples.items()},
        )
    return models, out_of_sample


def fit_unpriced_model(
    data: TrainingData,
    pricing_columns: Collection[str],
    results: PdResults,
    train_mask: Mask | None = None,
) -> Predictor:
    """Fit the selected model without `pricing_columns`, on `train_mask` or else on all rows."""
    fitted = results.without_pricing.train_model if results.without_pricing else None
    if train_mask is not None and fitted and results.chosen in fitted.models:
        return fitted.select_model(results.chosen)
    data = data if train_mask is None else data.take(train_mask)
    data = _drop_pricing_features(data, pricing_columns)
    return fit_predictor(data, results.chosen_learner, results.chosen)


def _drop_pricing_features(data: TrainingData, pricing_columns: Collection[str]) -> TrainingData:
    variables = [item for item in data.variables if item.columns.isdisjoint(pricing_columns)]
    return replace(data, variables=variables)


def _evaluate_without_pricing(
    data: TrainingData,
    split: SampleSplit,
    pricing_columns: Collection[str],
    settings: ModelSettings,
    selection: ModelSelectionResult,
) -> UnpricedMetrics | None:
    """Evaluate the tuned learners without `pricing_columns`, which a new applicant lacks."""
    if not pricing_columns:
        return None
    unpriced_data, predictor = _drop_pricing_features(data, pricing_columns), None
    learners = {name: learner for name, learner in selection.learners.items() if name != "constant"}
    if (split.evaluation_mask & split.returning_mask).any():
        test_data = unpriced_data.take(split.evaluation_mask)
        predicted = predict_as_new_groups(
            unpriced_data, ~split.holdout_mask, split.evaluation_mask, learners, settings.seed
        )
    elif split.holdout_mask.any():
        predictor = fit_predictor(unpriced_data.take(~split.holdout_mask), learners, "logit")
        test_data = unpriced_data.take(split.evaluation_mask)
        predicted = {name: predictor.predict(test_data.frame, name) for name in learners}
    else:
        test_data = unpriced_data
        predicted = predict_out_of_fold(unpriced_data, learners, settings.seed)
    models = {
        name: compute_classification_metrics(test_data.outcome, pd, test_data.weight)
        for name, pd in predicted.items()
    }
    return UnpricedMetrics(list(pricing_columns), models, predictor)


def _compute_importance(
    predictor: Predictor, test_data: TrainingData, seed: int
) -> dict[str, float]:
    model = predictor.models[predictor.chosen]
    rows = subsample_rows(_IMPORTANCE_ROWS, test_data.outcome, seed)
    outcome, weight = test_data.outcome[rows], test_data.weight[rows]
    x = predictor.build_matrix(test_data.frame[rows])
    repeats = min(10, _IMPORTANCE_ROWS // len(rows) or 1)

    def compute_auc(x: Floats) -> float:
        return compute_classification_metrics(outcome, model.predict(x), weight).auc

    groups = predictor.get_term_groups()
    return compute_permutation_importance(compute_auc, x, groups, repeats, seed)
