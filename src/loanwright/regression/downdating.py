"""Remove columns from a fitted regression by downdating its inverse cross-product matrix."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright.models.linear.fitting import WarmStart
from loanwright.models.linear.solver import MAX_CONDITION_NUMBER
from loanwright.regression.inference import (
    EXACT_FIT,
    RegressionModel,
    find_exact_fit_dependence,
    scale_robust_scores,
)

_RELATION_TOLERANCE = 1e-11


@dataclass(frozen=True)
class _RowTerms:
    """What robust errors need of each row. The rows of a cluster are adjacent."""

    influence: Floats
    """By coefficient and row, the coefficient's derivative in the row's weighted residual."""
    residual: Floats
    leverage: Floats
    weight: Floats
    cluster_starts: Ints | None

    @classmethod
    def from_model(cls, model: RegressionModel) -> _RowTerms:
        order, starts = np.arange(len(model.y)), None
        if model.cluster is not None:
            order = model.cluster.argsort(kind="stable")
            starts = np.flatnonzero(np.diff(model.cluster[order], prepend=-1))
        whitened = model.solution.whiten(model.x[order]).T
        weight, residual = model.weight[order], (model.y - model.fitted)[order]
        leverage = weight * model.variance[order] * np.einsum("ci,ci->i", whitened, whitened)
        return cls(model.solution.root @ whitened, residual, leverage, weight, starts)


@dataclass(frozen=True)
class DowndatedFit:
    """The fit of `model` on some of its `columns`. The intercept is the first coefficient."""

    model: RegressionModel
    columns: Ints
    beta: Floats
    bread: Floats
    squared_error: float
    rows: _RowTerms | None
    relations: Mask
    """By column of `model` and aliased column, whether the first helps to explain the second."""

    @classmethod
    def from_model(cls, model: RegressionModel) -> DowndatedFit:
        solution, x = model.solution, model.x
        slopes = solution.regress_aliased_columns(x, model.weight * model.variance)[1:]
        tolerance = _RELATION_TOLERANCE * len(x) ** 0.5 * x[:, solution.aliased].std(axis=0)
        relations = np.abs(slopes) > np.outer(np.sqrt(solution.bread.diagonal()[1:]), tolerance)
        rows = None if model.errors == "classical" else _RowTerms.from_model(model)
        columns, error = np.arange(x.shape[1]), model.fit.dispersion * model.residual_df
        return cls(model, columns, solution.beta, solution.bread, error, rows, relations)

    @cached_property
    def aliased(self) -> Mask:
        return self.model.solution.aliased[self.columns]

    @cached_property
    def residual_df(self) -> int:
        return len(self.model.y) - self.model.intercept - int((~self.aliased).sum())

    @property
    def tail_df(self) -> float:
        is_fixed = self.model.logistic or self.model.cluster is not None
        return self.model.tail_df if is_fixed else self.residual_df

    @cached_property
    def _scores(self) -> Floats:
        """By coefficient and row or cluster; their cross-products are the robust covariance."""
        rows = self.rows
        assert rows is not None
        scores = rows.influence * scale_robust_scores(
            self.model, rows.weight * rows.residual, lambda: rows.leverage, self.residual_df
        )
        starts = rows.cluster_starts
        return scores if starts is None else np.add.reduceat(scores, starts, axis=1)

    def compute_covariance(self, indices: Ints) -> Floats:
        """Return the covariance of the coefficients at `indices`."""
        if self.rows:
            return self._scores[indices] @ self._scores[indices].T
        return self.squared_error / self.residual_df * self.bread[np.ix_(indices, indices)]

    @cached_property
    def std_errors(self) -> Floats:
        """NaN where there is none, as in `RegressionModel`."""
        unknown = np.r_[False, self.aliased | self.model.fit.separating[self.columns]]
        variances = self.squared_error / self.residual_df * self.bread.diagonal()
        if rows := self.rows:
            variances = np.vecdot(self._scores, self._scores)
            exact = rows.influence[:, rows.leverage >= EXACT_FIT]
            unknown |= find_exact_fit_dependence(exact.T, self.bread)
        return np.where(unknown, np.nan, np.sqrt(variances))

    def drop_columns(self, is_dropped: Mask) -> DowndatedFit:
        """Return the fit without the `columns` that `is_dropped` marks."""
        model, columns = self.model, self.columns[~is_dropped]
        kept = np.flatnonzero(np.r_[True, ~is_dropped])
        dropped = 1 + np.flatnonzero(is_dropped & ~self.aliased)
        inverse = np.linalg.inv(self.bread[np.ix_(dropped, dropped)])
        loadings, shift = self.bread[np.ix_(kept, dropped)] @ inverse, inverse @ self.beta[dropped]
        beta = self.beta[kept] - loadings @ self.beta[dropped]
        bread = self.bread[kept][:, kept] - np.dot(loadings, self.bread[np.ix_(dropped, kept)])

        # A variance that shrinks has lost that many digits, and an aliased column may be freed.
        original = model.solution.bread.diagonal()[np.r_[0, 1 + columns]]
        is_imprecise = (MAX_CONDITION_NUMBER * bread.diagonal() < original).any()
        is_still_aliased = np.isin(np.flatnonzero(model.solution.aliased), columns)
        frees_alias = self.relations[self.columns[dropped - 1]][:, is_still_aliased].any()
        is_valid = not (is_imprecise or frees_alias or model.fit.separating.any())
        if model.logistic or not is_valid:
            # A logit's weights move with its coefficients, so the downdate is only a start.
            start = WarmStart(beta, bread) if is_valid else None
            return DowndatedFit.from_model(replace(model, x=model.x[:, columns], start=start))
        if rows := self.rows:
            influence, removed = rows.influence[kept], rows.influence[dropped]
            influence -= np.dot(loadings, removed)
            leverage = rows.leverage - rows.weight * (np.dot(inverse, removed) * removed).sum(
                axis=0
            )
            residual = rows.residual + shift @ removed
            rows = replace(rows, influence=influence, residual=residual, leverage=leverage)
        error = self.squared_error + float(shift @ self.beta[dropped])
        return DowndatedFit(model, columns, beta, bread, error, rows, self.relations)
