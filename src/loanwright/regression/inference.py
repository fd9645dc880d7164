"""Standard errors, tests and measures of fit for a linear or logistic regression."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np
from scipy import special

from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright.evaluation.metrics import compute_log_losses
from loanwright.models.linear.fitting import LinearFit, WarmStart, fit_least_squares, fit_logit
from loanwright.models.linear.solver import LeastSquaresSolution, compute_sandwich_covariance

CovarianceKind = Literal["classical", "hc1", "hc3", "clustered"]

EXACT_FIT = 1 - 1e-9
"""A row with this leverage is fitted exactly, whatever its outcome."""


@dataclass(frozen=True)
class HypothesisTest:
    name: str
    statistic: float
    p_value: float

    @classmethod
    def from_chi_square(cls, name: str, statistic: float, df: int) -> HypothesisTest:
        return cls(name, statistic, float(special.chdtrc(df, max(statistic, 0))))


@dataclass(frozen=True)
class RegressionModel:
    """A fit with its data. The weights are sampling weights with a mean of 1."""

    x: Floats
    y: Floats
    weight: Floats
    logistic: bool
    intercept: bool = True
    errors: CovarianceKind = "classical"
    cluster: Ints | None = None
    ridge: Floats | None = None
    dummies_sum_to_one: bool = False
    absorbed: int = 0
    """The number of coefficients that were partialled out of `x` and `y`."""
    start: WarmStart | None = None
    """Only for a logit."""

    @property
    def has_constant(self) -> bool:
        return self.intercept or self.dummies_sum_to_one

    @cached_property
    def fit(self) -> LinearFit:
        fitter = partial(fit_logit, start=self.start) if self.logistic else fit_least_squares
        return fitter(self.x, self.y, self.weight, intercept=self.intercept, ridge=self.ridge)

    @property
    def solution(self) -> LeastSquaresSolution:
        return self.fit.solution

    @cached_property
    def linear_predictor(self) -> Floats:
        return self.fit.solution.predict(self.x)

    @cached_property
    def fitted(self) -> Floats:
        return special.expit(self.linear_predictor) if self.logistic else self.linear_predictor

    @cached_property
    def variance(self) -> Floats:
        """The variance of each row's outcome, up to the dispersion and its weight."""
        p = self.fitted
        return np.maximum(p * (1 - p), 1e-14) if self.logistic else np.ones(len(p))

    @cached_property
    def leverage(self) -> Floats:
        distances = self.fit.solution.compute_distances(self.x)
        return np.minimum(self.weight * self.variance * distances, 1)

    @property
    def leverage_complement(self) -> Floats:
        return _compute_complement(self.leverage)

    @property
    def parameter_count(self) -> int:
        return int(self.intercept + self.absorbed + (~self.fit.solution.aliased).sum())

    @property
    def residual_df(self) -> int:
        return len(self.y) - self.parameter_count

    @property
    def tail_df(self) -> float:
        """The degrees of freedom of each t; infinite for a logit's z."""
        if self.logistic:
            return np.inf
        return self.residual_df if self.cluster is None else float(self.cluster.max())

    @cached_property
    def covariance(self) -> Floats:
        solution = self.fit.solution
        if self.errors == "classical":
            return self.fit.dispersion * solution.bread
        scores = self.weight * (self.y - self.fitted)
        scores = scale_robust_scores(self, scores, lambda: self.leverage, self.residual_df)
        return compute_sandwich_covariance(self.x, solution, scores, self.cluster)

    @cached_property
    def depends_on_exact_fit(self) -> Mask:
        """Mask of the coefficients that depend on a row with leverage 1, which has no residual."""
        solution = self.fit.solution
        if self.errors == "classical":
            return np.zeros(len(solution.beta), dtype=bool)
        influence = solution.whiten(self.x[self.leverage >= EXACT_FIT]) @ solution.root.T
        return find_exact_fit_dependence(influence, solution.bread)

    @cached_property
    def std_errors(self) -> Floats:
        """Intercept first; NaN where there is none."""
        unknown = np.isnan(self.fit.std_errors) | self.depends_on_exact_fit
        return np.where(unknown, np.nan, np.sqrt(np.abs(np.diag(self.covariance))))

    def compute_p_values(self, statistics: Floats) -> Floats:
        return np.asarray(2 * special.stdtr(self.tail_df, -np.abs(statistics)))

    def compute_critical_value(self, level: float) -> float:
        """Return the half-width, in standard errors, of an interval with confidence `level`."""
        return float(special.stdtrit(self.tail_df, (1 + level) / 2))

    def run_wald_test(self, columns: Ints) -> HypothesisTest | None:
        """Test that the coefficients of `columns` are all zero, under the chosen covariance."""
        indices = 1 + columns[~self.fit.solution.aliased[columns]]
        estimates = self.fit.solution.beta[indices], self.std_errors[indices]
        covariance = self.covariance[np.ix_(indices, indices)]
        return run_wald_test(self, *estimates, covariance, self.tail_df)

    def compute_deviance(self, predicted: Floats) -> float:
        if self.logistic:
            return float(2 * (self.weight * compute_log_losses(self.y, predicted)).sum())
        return float((self.weight * (self.y - predicted) ** 2).sum())

    @cached_property
    def null_deviance(self) -> float:
        mean = np.average(self.y, weights=self.weight) if self.has_constant else self.logistic / 2
        return self.compute_deviance(np.full(len(self.y), mean))

    @cached_property
    def log_likelihood(self) -> float:
        deviance, rows = self.compute_deviance(self.fitted), len(self.y)
        if self.logistic:
            return -deviance / 2
        log_variance = np.log(2 * np.pi * deviance / rows) if deviance else -np.inf
        return float(-rows / 2 * (log_variance + 1) + np.log(self.weight).sum() / 2)

    def compute_r2(self) -> tuple[float, float]:
        """Return R² and adjusted R²; McFadden's for a logit."""
        ratio = self.compute_deviance(self.fitted) / self.null_deviance
        if self.logistic:
            return 1 - ratio, 1 - ratio - 2 * self.parameter_count / self.null_deviance
        return 1 - ratio, 1 - ratio * (len(self.y) - self.has_constant) / self.residual_df

    def run_overall_test(self) -> HypothesisTest | None:
        """Test that all slopes are zero."""
        slopes = self.parameter_count - self.has_constant
        if self.has_constant and not self.intercept and (self.errors != "classical" or not slopes):
            # The same model with an intercept has coefficients that are zero under the null.
            return replace(self, intercept=True).run_overall_test() if slopes else None
        if self.errors != "classical" or not slopes:
            return self.run_wald_test(np.arange(self.x.shape[1]))
        gain = max(self.null_deviance - self.compute_deviance(self.fitted), 0)
        if self.logistic:
            return HypothesisTest.from_chi_square("Likelihood ratio", gain, slopes)
        f = gain / slopes / self.fit.dispersion if self.fit.dispersion else np.inf
        return HypothesisTest("F", f, float(special.fdtrc(slopes, self.residual_df, f)))


def _compute_complement(leverage: Floats) -> Floats:
    """Return 1 - `leverage`, but infinite for an exact fit, so that its residual counts as 0."""
    return np.where(leverage < EXACT_FIT, 1 - leverage, np.inf)


def scale_robust_scores(
    model: RegressionModel, scores: Floats, get_leverage: Callable[[], Floats], residual_df: int
) -> Floats:
    """Apply the small-sample correction of `model.errors` to the weighted residuals `scores`."""
    if model.errors == "hc3":
        return scores / _compute_complement(get_leverage())
    unit_count = len(scores) if model.cluster is None else int(model.cluster.max()) + 1
    return scores * math.sqrt(unit_count / (unit_count - 1) * (len(scores) - 1) / residual_df)


def find_exact_fit_dependence(influence: Floats, bread: Floats) -> Mask:
    """Mask the coefficients that `influence`, by row of leverage 1 and coefficient, moves."""
    return np.asarray((influence**2).sum(axis=0) > 1e-12 * np.diag(bread))


def run_wald_test(
    model: RegressionModel, beta: Floats, errors: Floats, covariance: Floats, tail_df: float
) -> HypothesisTest | None:
    """Test that `beta` is zero. `model` gives the family and the clusters."""
    df = len(beta)
    if not df or not (errors > 0).all() or (df > tail_df and model.cluster is not None):
        return None
    z = beta / errors
    chi2 = float(z @ np.linalg.lstsq(covariance / np.outer(errors, errors), z)[0])
    if model.logistic:
        return HypothesisTest.from_chi_square("Wald", chi2, df)
    return HypothesisTest("F", chi2 / df, float(special.fdtrc(df, tail_df, chi2 / df)))
