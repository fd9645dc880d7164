"""Least squares and logistic regression, with their standard errors."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from loanwright._runtime.arrays import Floats, Mask
from loanwright._runtime.exceptions import LoanwrightError
from loanwright.models.linear.solver import (
    LeastSquaresSolution,
    limit_blas_threads,
    map_row_blocks,
    predict_linear,
    solve_least_squares,
)

_MAX_ITERATIONS = 60
_TOLERANCE = 1e-9
_WARM_START_ROWS = 25_000
_PRIOR_SD = 2.5
"""Prior standard deviation of a separated fit's coefficients, per two SDs or from 0 to 1."""


@dataclass(frozen=True)
class LinearFit:
    solution: LeastSquaresSolution
    dispersion: float
    """The residual variance; 1 for a logit."""
    residual_df: float
    separating: Mask
    """Mask of the columns that separate the classes. If there are any, the fit is penalised."""

    @property
    def std_errors(self) -> Floats:
        """Classical errors, intercept first; NaN where a coefficient is not identified."""
        errors = np.sqrt(self.dispersion * np.diag(self.solution.bread))
        errors[1:][self.solution.aliased | self.separating] = np.nan
        return errors


@dataclass(frozen=True)
class WarmStart:
    """Coefficients near a logit's maximum, and an approximate inverse Hessian there."""

    beta: Floats
    bread: Floats


def fit_least_squares(
    x: Floats,
    y: Floats,
    weight: Floats | None = None,
    *,
    intercept: bool = True,
    ridge: Floats | None = None,
) -> LinearFit:
    """Fit by weighted least squares. `weight` holds frequency weights."""
    with limit_blas_threads():
        solution = solve_least_squares(x, y, weight, intercept=intercept, ridge=ridge)
    residual = y - solution.predict(x)
    squares = float((residual**2 if weight is None else weight * residual**2).sum())
    df = _count_residual_df(solution, len(y) if weight is None else weight.sum(), intercept)
    dispersion = squares / df if df > 0 else float("nan")
    return LinearFit(solution, dispersion, df, np.zeros(x.shape[1], dtype=bool))


def fit_logit(
    x: Floats,
    y: Floats,
    weight: Floats | None = None,
    *,
    intercept: bool = True,
    ridge: Floats | None = None,
    start: Floats | WarmStart | None = None,
) -> LinearFit:
    """Fit by maximum likelihood or, under separation, with a weak penalty."""
    weight = np.ones(len(y)) if weight is None else weight
    check_two_classes(y, weight)
    ridge = np.zeros(x.shape[1]) if ridge is None else ridge
    with limit_blas_threads():
        solution, direction = _LogitProblem(x, y, weight, intercept, ridge).maximise(start)
    separating = np.zeros(x.shape[1], dtype=bool)
    if direction is not None:
        x, y, weight = x[weight > 0], y[weight > 0], weight[weight > 0]
        scales = _compute_column_scales(x, weight)
        separating = _find_separating_columns(x, y, direction[1:] * scales)
        prior = (scales / _PRIOR_SD) ** 2 + ridge
        solution, _ = _LogitProblem(x, y, weight, intercept, prior).maximise()
    df = _count_residual_df(solution, weight.sum(), intercept)
    return LinearFit(solution, 1.0, df, separating)


def refine_logit(
    x: Floats, y: Floats, weight: Floats, ridge: Floats, start: WarmStart
) -> Floats | None:
    """Return a logit's coefficients without computing a Hessian, or None if `start` is too far."""
    with limit_blas_threads():
        beta, converged = _LogitProblem(x, y, weight, True, ridge).refine_by_bfgs(start, _TOLERANCE)
    return beta if converged else None


def check_two_classes(y: Floats, weight: Floats | None) -> None:
    if np.ptp(y if weight is None else y[weight > 0]) == 0:
        raise LoanwrightError("The target has only one class, and a classifier needs two.")


def _count_residual_df(solution: LeastSquaresSolution, row_count: float, intercept: bool) -> float:
    return float(row_count - intercept - (~solution.aliased).sum())


@dataclass(frozen=True)
class _LogitProblem:
    """A logit's data and penalty, with its optimiser."""

    x: Floats
    y: Floats
    weight: Floats
    intercept: bool
    ridge: Floats

    def maximise(
        self, start: Floats | WarmStart | None = None, tolerance: float = _TOLERANCE
    ) -> tuple[LeastSquaresSolution, Floats | None]:
        """Run Newton's method. Also return the direction of divergence, if there is one."""
        if isinstance(start, WarmStart):
            start, _ = self.refine_by_bfgs(start, tolerance)
        beta = self._get_initial_coefficients() if start is None else start
        for _ in range(_MAX_ITERATIONS):
            eta, solution = self._solve_irls_step(beta)
            step = solution.beta - beta
            if (step**2 <= tolerance**2 * self.weight.sum() * np.diag(solution.bread)).all():
                return solution, None
            eta_step = predict_linear(self.x, step) * (self.weight > 0)
            if np.abs(eta_step).max() < 0.5:
                beta, _ = self.refine_by_bfgs(solution, tolerance)
            elif (direction := self._find_separation(eta, eta_step, beta, step)) is not None:
                return solution, direction
            else:
                fraction, loss = 1.0, self._compute_loss(beta, eta)
                while fraction > 1e-6:
                    if (
                        self._compute_loss(beta + fraction * step, eta + fraction * eta_step)
                        <= loss
                    ):
                        break
                    fraction /= 2
                beta = beta + fraction * step
        is_diverging = np.abs(eta_step).max() > 1e-3 and not self.ridge.any()
        return replace(solution, beta=beta), step if is_diverging else None

    def _solve_irls_step(self, beta: Floats) -> tuple[Floats, LeastSquaresSolution]:
        eta, working, weight = np.empty((3, len(self.y)))

        def linearise(rows: slice) -> None:
            eta[rows] = self.x[rows] @ beta[1:] + beta[0]
            p = expit(eta[rows])
            variance = np.maximum(p * (1 - p), 1e-14)
            working[rows] = eta[rows] + (self.y[rows] - p) / variance
            weight[rows] = self.weight[rows] * variance

        map_row_blocks(linearise, self.x)
        fit = solve_least_squares(
            self.x, working, weight, intercept=self.intercept, ridge=self.ridge
        )
        return eta, fit

    def _compute_loss(self, beta: Floats, eta: Floats) -> float:
        losses = np.log1p(np.exp(-np.abs(eta))) + np.maximum(eta, 0) - self.y * eta
        return float((self.weight * losses).sum() + self.ridge @ beta[1:] ** 2 / 2)

    def _find_separation(
        self, eta: Floats, eta_step: Floats, beta: Floats, step: Floats
    ) -> Floats | None:
        """Return a direction that improves some rows and worsens none, so no maximum exists."""
        if self.ridge.any():
            return None
        sign = 2 * self.y - 1
        if (sign * eta).min(where=self.weight > 0, initial=1) > 0:
            return beta
        return step if (sign * eta_step).min() > -1e-6 * np.abs(eta_step).max() else None

    def _get_initial_coefficients(self) -> Floats:
        """Start from the base rate or, with many rows, from a fit on a subsample."""
        stride = len(self.y) // _WARM_START_ROWS
        if stride >= 4 and np.ptp(self.y[::stride] * (self.weight[::stride] > 0)) > 0:
            x, y = np.ascontiguousarray(self.x[::stride]), self.y[::stride].copy()
            sample = replace(self, x=x, y=y, weight=self.weight[::stride] * stride)
            approximate, direction = sample.maximise(tolerance=0.01)
            if direction is None:
                return self.refine_by_bfgs(approximate, _TOLERANCE)[0]
        rate = np.average(self.y, weights=self.weight)
        return np.append(self.intercept * np.log(rate / (1 - rate)), np.zeros(self.x.shape[1]))

    def _compute_gradient(self, beta: Floats) -> Floats:
        def sum_block(rows: slice) -> tuple[float, Floats]:
            x = self.x[rows]
            residual = self.weight[rows] * (self.y[rows] - expit(x @ beta[1:] + beta[0]))
            # np.dot releases the GIL for a short result; @ does not.
            return residual.sum(), np.dot(residual, x) if x.flags.forc else residual @ x

        totals, gradients = zip(*map_row_blocks(sum_block, self.x), strict=True)
        return np.append(sum(totals), sum(gradients) - self.ridge * beta[1:])

    def refine_by_bfgs(
        self, start: LeastSquaresSolution | WarmStart, tolerance: float
    ) -> tuple[Floats, bool]:
        """Run BFGS from `start` while it keeps converging. Also return whether it converged."""
        beta, inverse, gradient = start.beta, start.bread, self._compute_gradient(start.beta)
        threshold = tolerance**2 * self.weight.sum()
        while (distance := gradient @ inverse @ gradient) > 100 * threshold:
            step = inverse @ gradient
            change = gradient - (next_gradient := self._compute_gradient(beta + step))
            if not next_gradient @ inverse @ next_gradient < distance / 2:
                return beta, False
            curvature, image = step @ change, inverse @ change
            other = ((1 + change @ image / curvature) / 2 * step - image) / curvature
            inverse = inverse + np.array([step, other]).T @ np.array([other, step])
            beta, gradient = beta + step, next_gradient
        return beta + inverse @ gradient, bool(distance >= 0)


def _compute_column_scales(x: Floats, weight: Floats) -> Floats:
    """Return the range of each two-valued column, and two standard deviations of any other."""
    low, high = x.min(axis=0), x.max(axis=0)
    variance = np.average((x - np.average(x, axis=0, weights=weight)) ** 2, axis=0, weights=weight)
    return np.where(((x == low) | (x == high)).all(axis=0), high - low, 2 * np.sqrt(variance))


def _find_separating_columns(x: Floats, y: Floats, direction: Floats) -> Mask:
    """Mask the columns that separate the classes alone or, if none does, together."""
    good, bad = x[y == 0], x[y == 1]
    is_disjoint = (good.max(axis=0) <= bad.min(axis=0)) | (bad.max(axis=0) <= good.min(axis=0))
    separates_alone: Mask = is_disjoint & (np.ptp(x, axis=0) > 0)
    is_involved = np.abs(direction) > 0.01 * np.abs(direction).max()
    return separates_alone if separates_alone.any() else is_involved
