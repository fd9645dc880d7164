"""Apply the stable filter to a recipe's variables, inside every fold."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from loanwright.evaluation.comparison import CrossValidationScore
from loanwright.features.categories import RARE_LEVEL
from loanwright.features.expressions import evaluate_to_frame
from loanwright.features.recipe_fitting import FittedRecipe
from loanwright.models.learner import Learner
from loanwright.models.linear.learners import LinearLearner
from loanwright.selection.columns import CandidateColumn
from loanwright.selection.design import SamplingDesign
from loanwright.selection.options import FilterThresholds
from loanwright.selection.stability import TimePeriods, VariableStability, check_columns
from loanwright.selection.stable_filter import FilterVerdict, assign_filter_folds, run_stable_filter
from loanwright.training.data import TrainingData


@dataclass(frozen=True)
class VariableSelectionResults:
    """The filter's decisions on the modelling sample, and whether the linear model uses them."""

    used: bool
    standings: dict[str, CrossValidationScore]
    """The scores of the `selected` variables and of `all`; empty if the settings fix the choice."""
    trail: dict[str, FilterVerdict]
    stability: dict[str, VariableStability]


@dataclass(frozen=True)
class StableFilterSelector:
    thresholds: FilterThresholds
    seed: int

    def __call__(self, data: TrainingData, fitted_recipe: FittedRecipe) -> list[str]:
        decisions, _, _ = self._run_filter(self._subsample_rows(data), fitted_recipe)
        return [name for name, decision in decisions.items() if decision.kept]

    def summarise_selection(
        self, data: TrainingData, fitted_recipe: FittedRecipe, learner: Learner | None
    ) -> VariableSelectionResults | None:
        if not isinstance(learner, LinearLearner):
            return None
        data = self._subsample_rows(data)
        trail, columns, periods = self._run_filter(data, fitted_recipe)
        selected = [column for column in columns if trail[column.name].kept]
        design = SamplingDesign(data.weight, data.groups)
        checks = check_columns(selected, data.outcome, periods, design)
        scores = dict(learner.selection_scores)
        return VariableSelectionResults(bool(learner.select), scores, trail, checks)

    def _subsample_rows(self, data: TrainingData) -> TrainingData:
        return data if (rows := data.subsample_for_selection(self.seed)).all() else data.take(rows)

    def _run_filter(
        self, data: TrainingData, fitted_recipe: FittedRecipe
    ) -> tuple[dict[str, FilterVerdict], list[CandidateColumn], TimePeriods | None]:
        values = evaluate_to_frame(fitted_recipe.recipe.variables, data.frame)
        columns = [
            _pool_ranked_levels(series, fitted_recipe.levels[series.name])
            if series.name in fitted_recipe.levels
            else CandidateColumn.from_series(series)
            for series in values
        ]
        periods = None
        if data.vintage:
            years = evaluate_to_frame({"month": data.vintage}, data.frame).to_series() // 12
            periods = TimePeriods.from_series(years.cast(pl.Int64))
        y, binary = data.outcome, data.link.binary
        codes, fold_count = periods.codes + 1 if periods else None, self.thresholds.folds
        fold = assign_filter_folds(columns, y, binary, codes, fold_count, self.seed, data.groups)
        design = SamplingDesign(data.weight, data.groups)
        decisions = run_stable_filter(columns, y, binary, fold, self.thresholds, design)
        return decisions, columns, periods


def _pool_ranked_levels(codes: pl.Series, levels: tuple[str, ...]) -> CandidateColumn:
    """A code beyond `levels` is a rare level, which a linear model pools."""
    values = codes.to_numpy()
    if (is_ranked := values >= len(levels)).any():
        values = np.where(is_ranked, levels.index(RARE_LEVEL), values)
    return CandidateColumn(codes.name, values, levels)
