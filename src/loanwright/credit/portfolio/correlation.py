"""Estimate the asset correlation from the prediction errors of whole vintages."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from loanwright._runtime.arrays import Floats, Ints
from loanwright.credit.returns.cash_flow_risk import DEFAULT_CORRELATION, FactorRisk
from loanwright.evaluation.clusters import estimate_design_effect, take_groups

_MIN_VINTAGES = 6
_MIN_EXPECTED_DEFAULTS = 3
_FACTOR_SDS = np.linspace(0.005, 0.8, 160)
_AUTOCORRELATIONS = (0.0, 0.3, 0.6, 0.8, 0.9)
"""The autocorrelation of the systematic factor between overlapping quarterly vintages."""
_PRIOR_MEAN_SD = 0.2
"""The mean of an exponential prior on the factor's standard deviation: a correlation of 0.04."""
_Z90 = 1.645


class VintageErrors(NamedTuple):
    """Each quarter's prediction error on the probit scale, with its standard error."""

    quarters: Floats
    shift: Floats
    error: Floats


@dataclass(frozen=True)
class DefaultDependence:
    correlation: float
    interval: tuple[float, float] | None
    """The 90% interval, if the correlation is estimated."""
    source: Literal["vintages", "setting", "assumed"]
    level_sd: float
    """The parameter uncertainty of the level of risk, on the probit scale."""
    vintages: int
    covered: int
    covered_if_independent: int
    """The vintages whose default rate was within its 90% interval."""
    errors: VintageErrors | None = field(default=None, repr=False, compare=False)
    lifetime_sd: float = field(default=0.0, repr=False)
    """The part of `level_sd` that comes from extending a window to the lifetime."""


def estimate_dependence(
    predicted: Floats,
    defaulted: Floats,
    weight: Floats,
    month: Floats,
    fixed_correlation: float | None,
    groups: Ints | None = None,
) -> DefaultDependence:
    """`predicted` is out of sample, and `month` is each loan's month of issue, or NaN."""
    quarters, rows = _group_vintages(predicted, month)
    errors = [
        _estimate_probit_shift(predicted[i], defaulted[i], weight[i], take_groups(groups, i))
        for i in rows
    ]
    shift, error = np.array(errors).reshape(-1, 2).T
    is_measured = fixed_correlation is None and len(rows) >= _MIN_VINTAGES
    correlation = DEFAULT_CORRELATION if fixed_correlation is None else fixed_correlation
    variance = correlation / (1 - correlation)
    if len(rows):
        factor_sds = _FACTOR_SDS if is_measured else np.array([variance**0.5])
        joint, level_variances = _compute_posterior(
            VintageErrors(quarters, shift, error), factor_sds
        )
        posterior, level_variance = joint.sum(axis=0), float((joint * level_variances).sum())
        variance = float(posterior @ factor_sds**2)
        correlations = factor_sds**2 / (1 + factor_sds**2)
        low, high = np.interp([0.05, 0.95], posterior.cumsum(), correlations).tolist()
    else:
        # With no dates, the book is one vintage, and the factor is confounded with the mean PD.
        _, book_error = _estimate_probit_shift(predicted, defaulted, weight, groups)
        level_variance = variance + book_error**2
    return DefaultDependence(
        correlation=variance / (1 + variance) if is_measured else correlation,
        interval=(low, high) if is_measured else None,
        source="vintages" if is_measured else "assumed" if fixed_correlation is None else "setting",
        level_sd=level_variance**0.5,
        vintages=len(rows),
        covered=int((np.abs(shift) < _Z90 * np.sqrt(error**2 + variance + level_variance)).sum()),
        covered_if_independent=int((np.abs(shift) < _Z90 * error).sum()),
        errors=VintageErrors(quarters, shift, error) if rows else None,
    )


def estimate_forecast_risk(dependence: DefaultDependence, quarter_count: int) -> FactorRisk:
    """Return the risk that the mean factor of the next `quarter_count` vintages is not the past's.

    The model has absorbed the past's mean, and vintages partly offset each other. The correlation
    for capital allows for neither, and its flat prior inflates it on a small book.
    """
    if not dependence.errors:
        return FactorRisk(correlation=dependence.correlation, level_sd=dependence.level_sd)
    quarters, _, error = dependence.errors
    correlation, precision = dependence.correlation, error**-2
    if dependence.source == "vintages":
        posterior = _compute_posterior(dependence.errors, _FACTOR_SDS)[0]
        posterior *= np.exp(-_FACTOR_SDS / _PRIOR_MEAN_SD)
        quarters = np.r_[quarters, quarters[-1] + 1 + np.arange(quarter_count)]
        contrast = np.r_[-precision / precision.sum(), np.full(quarter_count, 1 / quarter_count)]
        lags = np.abs(quarters[:, None] - quarters)
        scales = np.array([contrast @ x**lags @ contrast for x in _AUTOCORRELATIONS])
        variance = float(scales @ posterior @ _FACTOR_SDS**2 / posterior.sum())
        correlation = variance / (1 + variance)
    level_sd = max(float(precision.sum()) ** -0.5, dependence.lifetime_sd)
    return FactorRisk(correlation=correlation, level_sd=level_sd)


def _group_vintages(predicted: Floats, month: Floats) -> tuple[Floats, list[Ints]]:
    """Return the quarters with enough expected defaults, and their row indices."""
    dated = np.flatnonzero(~np.isnan(month))
    dated = dated[np.argsort(month[dated], kind="stable")]
    quarters, starts = np.unique(month[dated] // 3, return_index=True)
    rows = np.split(dated, starts[1:])
    expected = [predicted[rows[index]].sum() for index in range(len(quarters))]
    large_indices = np.flatnonzero(np.array(expected) >= _MIN_EXPECTED_DEFAULTS)
    return quarters[large_indices], [rows[index] for index in large_indices]


def _estimate_probit_shift(
    predicted: Floats, defaulted: Floats, weight: Floats, groups: Ints | None
) -> tuple[float, float]:
    """The shift in every loan's normal score that gives the realised rate, and its error."""
    scores, share = ndtri(predicted.clip(1e-9, 1 - 1e-9)), weight / weight.sum()
    expected, effective_count = share @ predicted, 1 / (share @ share)
    realised = (effective_count * (share @ defaulted) + expected) / (effective_count + 1)
    shift = 0.0
    for _ in range(6):
        shift += ndtri(realised) - ndtri(np.clip(share @ ndtr(scores + shift), 1e-9, 1 - 1e-9))
    halfway = ndtr(scores + shift / 2)
    slope = share @ np.exp(-((scores + shift / 2) ** 2) / 2) / (2 * np.pi) ** 0.5
    design_effect = estimate_design_effect(defaulted - predicted, weight, groups)
    return shift, float((share**2 @ (halfway * (1 - halfway)) * design_effect) ** 0.5 / slope)


def _compute_posterior(errors: VintageErrors, factor_sds: Floats) -> tuple[Floats, Floats]:
    """Return the posterior, and the long-run mean's variance, by autocorrelation and factor sd."""
    quarters, shift, error = errors
    lags, log_likelihoods, variances = np.abs(quarters[:, None] - quarters), [], []
    for autocorrelation in _AUTOCORRELATIONS:
        # One decomposition serves every value of `factor_sds`.
        eigenvalues, eigenvectors = np.linalg.eigh(autocorrelation**lags / np.outer(error, error))
        observed, level = eigenvectors.T @ (shift / error), eigenvectors.T @ (1 / error)
        precision = 1 / (1 + factor_sds[:, None] ** 2 * eigenvalues)
        level_precision = precision @ level**2
        misfit = precision @ observed**2 - (precision @ (observed * level)) ** 2 / level_precision
        log_determinant = np.log(precision).sum(axis=1) - np.log(level_precision)
        log_likelihoods.append((log_determinant - misfit) / 2)
        variances.append(1 / level_precision)
    posterior = np.exp(log_likelihoods - np.max(log_likelihoods))
    posterior /= posterior.sum()
    return posterior, np.array(variances)
