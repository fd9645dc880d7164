"""The null model and the linear models, as learners."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from loanwright._runtime.arrays import Floats, Ints
from loanwright.evaluation.comparison import CrossValidationScore, select_by_one_se_rule
from loanwright.evaluation.cross_validation import cross_validate
from loanwright.evaluation.splits import Split, assign_stratified_folds, to_splits
from loanwright.models.fitted import LinearModel
from loanwright.models.learner import DesignMatrix, Fold, Learner, score_candidates
from loanwright.models.linear.elastic_net import cross_validate_path
from loanwright.models.linear.fitting import LinearFit, fit_least_squares, fit_logit
from loanwright.models.linear.signs import project_onto_signs, shift_into_signs
from loanwright.models.linear.solver import (
    LeastSquaresSolution,
    compute_moments,
    compute_sandwich_covariance,
    find_independent_columns,
    solve_least_squares,
)

_RIDGES = (0.0, 3.0, 30.0, 300.0, 3000.0)


class LinearInference(NamedTuple):
    model: LinearModel
    fit: LinearFit
    std_errors: Floats
    """They allow for weights and groups."""
    constrained: list[int]
    """The columns that were dropped because their sign would be wrong."""
    shifted: list[int]
    """The required columns whose coefficients were moved to the permitted sign."""


class ConstantLearner(Learner[LinearModel]):
    """The null model, which predicts the weighted mean."""

    view = "none"

    def fit(self, train: DesignMatrix) -> LinearModel:
        return LinearModel(intercept=train.raw_mean)


@dataclass(frozen=True)
class LinearLearner(Learner[LinearModel]):
    """A logit for a binary target, else least squares. A ridge is used only if it beats none."""

    view = "linear"

    ridge: float | None = None
    select: bool | None = None
    """Whether to use only the selected columns. If None, cross-validation decides."""
    min_tolerance: float = 0.02
    """The smallest tolerance (1 - R² on earlier terms) that a term needs: a VIF under 50."""
    selection_scores: Mapping[str, CrossValidationScore] = field(default_factory=dict)
    """Cross-validation scores of `all` columns and of the `selected` ones."""

    @property
    def settings(self) -> dict[str, float]:
        return {"ridge": self.ridge or 0.0, "select": bool(self.select)}

    @property
    def needs_tuning(self) -> bool:
        return self.ridge is None or self.select is None

    def tune(self, folds: Sequence[Fold]) -> tuple[Self, list[Floats]]:
        if self.select is not None or folds[0].train.selected is None:
            return self._tune_ridge(folds)
        trials = {
            name: replace(self, select=name == "selected")._tune_ridge(folds)
            for name in ("all", "selected")
        }
        scores = score_candidates({name: outputs for name, (_, outputs) in trials.items()}, folds)
        winner, outputs = trials[select_by_one_se_rule(scores)]
        return replace(winner, selection_scores=scores), outputs

    def _tune_ridge(self, folds: Sequence[Fold]) -> tuple[Self, list[Floats]]:
        ridges = _RIDGES if self.ridge is None else (self.ridge,)

        def fit_path(train: DesignMatrix, test: DesignMatrix) -> dict[float, Floats]:
            columns, train = self._drop_invalid_signs(*self._drop_redundant_columns(train))
            data, x_test = (train.x, train.y, train.weight), test.x[:, columns]
            signs = {**train.trends, **train.signs} if train.trends else {}
            moments = None if train.link.binary else compute_moments(*data)
            penalties, start, outputs = compute_ridge_penalties(train, 1.0), None, {}
            for ridge in reversed(ridges):
                if moments:
                    solution = solve_least_squares(*data, ridge=ridge * penalties, moments=moments)
                else:
                    solution = fit_logit(*data, ridge=ridge * penalties, start=start).solution
                start = solution.beta
                outputs[ridge] = project_onto_signs(solution, signs)[0].predict(x_test)
            return outputs

        paths = cross_validate(fit_path, folds)
        outputs = {ridge: [path[ridge] for path in paths] for ridge in ridges}
        scores = score_candidates(outputs, folds)
        is_first_adequate = select_by_one_se_rule(scores) == ridges[0]
        best = ridges[0] if is_first_adequate else min(scores, key=lambda ridge: scores[ridge].loss)
        return replace(self, ridge=best), outputs[best]

    def select_columns(self, matrix: DesignMatrix) -> tuple[Ints, DesignMatrix]:
        """Return the indices of the columns that the fit uses, and `matrix` restricted to them."""
        columns, matrix = self._drop_invalid_signs(*self._drop_redundant_columns(matrix))
        return self._fit_with_trends(columns, matrix)[:2] if matrix.trends else (columns, matrix)

    def _drop_redundant_columns(self, matrix: DesignMatrix) -> tuple[Ints, DesignMatrix]:
        columns = np.arange(matrix.x.shape[1])
        if self.select and matrix.selected is not None:
            matrix = matrix.select_columns(columns := np.array(matrix.selected, dtype=np.intp))
        order = np.argsort(~np.isin(np.arange(len(columns)), matrix.required), kind="stable")
        x, is_distinct = (
            matrix.x[:, order] if matrix.required else matrix.x,
            np.empty(len(order), bool),
        )
        is_distinct[order] = find_independent_columns(x, matrix.weight, self.min_tolerance)
        is_distinct[list(matrix.signs)] = True
        return columns[is_distinct], matrix.select_columns(np.flatnonzero(is_distinct))

    def _drop_invalid_signs(self, columns: Ints, matrix: DesignMatrix) -> tuple[Ints, DesignMatrix]:
        """Enforce `matrix.signs` one column at a time, as those columns may be collinear."""
        opposed = [i for i, sign in matrix.signs.items() if matrix.trends.get(i) == -sign]
        columns, matrix = _delete_columns(columns, matrix, opposed)
        while (index := self._find_wrong_sign(matrix)) is not None:
            columns, matrix = _delete_columns(columns, matrix, [index])
        return columns, matrix

    def _fit_with_trends(
        self, columns: Ints, matrix: DesignMatrix
    ) -> tuple[Ints, DesignMatrix, LinearFit, list[int]]:
        """Drop the columns whose constraint binds, and refit. Also return the shifted columns."""
        start = None
        while True:
            fit, signs = self._solve(matrix, start), {**matrix.trends, **matrix.signs}
            required = {index: signs.pop(index) for index in matrix.required if index in signs}
            solution, shifted = shift_into_signs(fit.solution, required)
            projected, bound = project_onto_signs(solution, signs)
            if not len(bound):
                return columns, matrix, replace(fit, solution=solution), columns[shifted].tolist()
            start = np.delete(projected.beta, 1 + bound)
            columns, matrix = _delete_columns(columns, matrix, bound.tolist())

    def _find_wrong_sign(self, matrix: DesignMatrix) -> int | None:
        """Return the column whose coefficient most violates `matrix.signs`, if any does."""
        if not matrix.signs:
            return None
        beta = self._solve(matrix).solution.beta[1:]
        margin, index = min((sign * beta[index], index) for index, sign in matrix.signs.items())
        if matrix.signs.keys() == {index} and index in matrix.required and beta[index]:
            return None
        return index if margin <= 0 else None

    def _solve(self, matrix: DesignMatrix, start: Floats | None = None) -> LinearFit:
        ridge = compute_ridge_penalties(matrix, self.ridge or 0.0)
        if matrix.link.binary:
            return fit_logit(matrix.x, matrix.y, matrix.weight, ridge=ridge, start=start)
        return fit_least_squares(matrix.x, matrix.y, matrix.weight, ridge=ridge)

    def fit(self, train: DesignMatrix) -> LinearModel:
        return self.fit_with_inference(train).model

    def fit_with_inference(self, matrix: DesignMatrix) -> LinearInference:
        candidates, matrix = self._drop_redundant_columns(matrix)
        columns, matrix = self._drop_invalid_signs(candidates, matrix)
        columns, matrix, fit, shifted = self._fit_with_trends(columns, matrix)
        (intercept, *slopes), std_errors = fit.solution.beta, fit.std_errors
        if np.ptp(matrix.weight) > 0 or matrix.groups is not None:
            scores = matrix.weight * (matrix.y - matrix.link(fit.solution.predict(matrix.x)))
            robust = compute_sandwich_covariance(matrix.x, fit.solution, scores, matrix.groups)
            std_errors = np.where(np.isnan(std_errors), np.nan, np.sqrt(np.abs(np.diag(robust))))
        model = LinearModel(intercept=intercept, terms=columns.tolist(), coefficients=slopes)
        constrained = np.setdiff1d(candidates, columns).tolist()
        return LinearInference(model, fit, std_errors, constrained, shifted)


def _delete_columns(
    columns: Ints, matrix: DesignMatrix, indices: list[int]
) -> tuple[Ints, DesignMatrix]:
    remaining = np.delete(np.arange(len(columns)), indices)
    return columns[remaining], matrix.select_columns(remaining)


def compute_ridge_penalties(matrix: DesignMatrix, ridge: float) -> Floats:
    # Every dummy is penalised as if it split the rows evenly, so a rare level shrinks the most.
    penalties = np.full(matrix.x.shape[1], ridge / 4)
    for index in matrix.continuous:
        penalties[index] = ridge * matrix.x[:, index].var()
    return penalties


class RidgeLearner(Learner[LeastSquaresSolution]):
    """Unweighted least squares on standardised columns, with a small fixed ridge."""

    view = "linear"

    def fit(self, train: DesignMatrix) -> LeastSquaresSolution:
        ridge = np.full(train.x.shape[1], 1e-3 * len(train.y))
        return fit_least_squares(train.x, train.y, ridge=ridge).solution


@dataclass(frozen=True)
class LassoLearner(Learner[LinearModel]):
    """The lasso at the penalty with the lowest cross-validated loss."""

    view = "linear"

    seed: int = 0
    term_count: int | None = None

    @property
    def settings(self) -> dict[str, float]:
        return {} if self.term_count is None else {"terms": self.term_count}

    def fit(self, train: DesignMatrix) -> LinearModel:
        folds = assign_stratified_folds(train.y * train.link.binary, 5, self.seed, train.groups)
        return self.tune_and_fit(train, to_splits(folds))[1]

    def tune_and_fit(
        self, train: DesignMatrix, splits: Sequence[Split]
    ) -> tuple[Self, LinearModel]:
        path = cross_validate_path(train.x, train.y, train.weight, splits, 1.0, train.link.binary)
        beta = path.betas[path.select_index("min")]
        terms = np.flatnonzero(beta[1:])
        model = LinearModel(intercept=beta[0], terms=terms.tolist(), coefficients=beta[1 + terms])
        return replace(self, term_count=len(terms)), model
