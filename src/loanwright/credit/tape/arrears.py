"""Estimate the share of a tape's loans in arrears that roll to default.

A loan that cures leaves the arrears, so the count of unpaid loans falls with each missed month
until only defaults remain. Only that profile is used, and not its level, which would mistake a
worse economy, or a tape of selected delinquent loans, for cures.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from loanwright._runtime.arrays import Floats, Ints
from loanwright.credit.book.loan_state import RollRates
from loanwright.credit.book.statuses import BEHIND_DAYS, LATE

ARREARS_MONTHS, PROFILE_MONTHS = 3, 9
"""A loan is in arrears for its first missed months, and in default for the rest."""

_BUCKETS = "behind", "late"
_MIN_DATED_LOANS = 5
_QUADRATURE_NODES = 20
_FLOW_VARIATION = 0.07
"""The coefficient of variation of a month's new arrears, beyond Poisson noise."""
_STUDY_LOG_ERROR, _STUDY_DEGREES_OF_FREEDOM = 0.2, 4
_NO_CURE_PRIOR = 0.2
_FIRST_RATES = np.linspace(0.02, 0.98, 49)
_DECAYS = np.linspace(0.05, 0.65, 7)
"""Each further missed month multiplies the log of the roll rate by this."""
_FITTED_PARAMETERS = 3
_ABSENT_SHARE = 1e-4
_TRUNCATIONS = {
    (ARREARS_MONTHS, 1.0): 0.5,
    **{(ARREARS_MONTHS, share): 0.01 for share in (0.5, 0.25, 0.1, 0.03, 0.01)},
    **{(month, _ABSENT_SHARE): 0.15 for month in (1, 2, ARREARS_MONTHS)},
}
"""The prior probability that, after a number of missed months, a tape lists only a share."""
_MAX_CORRELATION = 0.9
_PRIOR_CORRELATION = 0.6
"""With no evidence, a 90% interval must reach the book whose late loans never cure."""


class ArrearsProfile(NamedTuple):
    """Counts of loans by missed months, from 1 to `PROFILE_MONTHS`."""

    unpaid: Floats
    """The loans in arrears or in default whose missed months are known."""
    expected: Floats
    """Proportional to the defaults that the hazards imply."""
    behind: Floats
    """This and `late` are the performing loans of each bucket, dated or not."""
    late: Floats


class MonthlyRollRates(RollRates):
    """`late` is the mean of `late_by_month` over a tape's late loans."""

    late_by_month: tuple[float, ...]
    """By missed months, from 1."""

    def get_rates(self, arrears: Ints, days_past_due: Floats) -> Floats:
        months = np.ceil(np.nan_to_num(days_past_due) / BEHIND_DAYS).astype(np.intp)
        late = np.take(self.late_by_month, months - 1, mode="clip")
        return np.where(arrears == LATE, late, super().get_rates(arrears, days_past_due))


@dataclass(frozen=True)
class RollRateEstimate:
    rates: RollRates
    correlation: float
    """The asset correlation between loans in arrears that equals the error of `rates`."""
    sources: dict[str, str]
    """For each bucket that has loans: 'option', 'tape', 'study' or 'prior'."""


def estimate_roll_rates(
    profile: ArrearsProfile, studied: RollRates, overrides: Mapping[str, float | None]
) -> RollRateEstimate:
    """Update the `studied` rates with `profile`. `overrides` has the user's rate of each bucket."""
    monthly_rates, log_posterior = _build_prior()
    counts = {name: x for name in _BUCKETS if (x := getattr(profile, name)).any()}
    candidates = {name: monthly_rates @ x / x.sum() for name, x in counts.items()}
    sources = dict.fromkeys(counts, "prior")
    for name, rates in candidates.items():
        # A study with no loan in a bucket stores the prior.
        if not np.isclose(rate := getattr(studied, name), getattr(RollRates(), name)):
            errors = np.log(rates / max(rate, 0.01)) / _STUDY_LOG_ERROR
            degrees = _STUDY_DEGREES_OF_FREEDOM
            log_posterior -= (degrees + 1) / 2 * np.log1p(errors**2 / degrees)
            sources[name] = "study"
    is_dated = profile.unpaid[:ARREARS_MONTHS].sum() >= _MIN_DATED_LOANS
    if has_profile := is_dated and np.count_nonzero(profile.unpaid) > 1:
        log_posterior += _compute_log_likelihood(profile, monthly_rates)
    posterior = np.exp(log_posterior - np.logaddexp.reduce(log_posterior))
    means = dict[str, float]()
    by_month = (posterior @ monthly_rates).clip(max=1)
    variances = posterior @ (monthly_rates - by_month) ** 2
    for name, count in counts.items():
        is_confirmed = count @ (getattr(studied, name) - by_month) ** 2 <= count @ variances
        if (override := overrides.get(name)) is not None:
            means[name], sources[name] = override, "option"
        # A rate that the tape confirms is kept, so that the PDs are still those of the study.
        elif has_profile and not (sources[name] == "study" and is_confirmed):
            means[name], sources[name] = min(float(count @ by_month / count.sum()), 1), "tape"
    halves = _rescale_halves(studied, means.get("behind"), sources.get("behind") == "option")
    estimate = studied.replace(**means, behind_halves=halves)
    if sources.get("late") == "tape":
        estimate = MonthlyRollRates(**dict(estimate), late_by_month=by_month.tolist())
    uncertain = [count for name, count in counts.items() if sources[name] != "option"]
    if not uncertain:
        return RollRateEstimate(estimate, 0.0, sources)
    count = np.sum(uncertain, axis=0)
    correlation = _match_correlation(monthly_rates @ count / count.sum(), posterior)
    if {*sources.values()} <= {"prior", "option"}:
        correlation = max(correlation, _PRIOR_CORRELATION)
    # One correlation serves both buckets, so it is diluted by the loans whose rate is set.
    share = float(count.sum() / (profile.behind + profile.late).sum())
    return RollRateEstimate(estimate, correlation * share**2, sources)


def _build_prior() -> tuple[Floats, Floats]:
    """Return a grid of roll rates by missed months, and each row's log probability."""
    first, decay = np.array([*product(_FIRST_RATES, _DECAYS), (1, 0)]).T[:, :, None]
    months = np.arange(PROFILE_MONTHS)
    density = first[:-1, 0] ** 0.2 * (1 - first[:-1, 0]) ** 2
    prior = np.append((1 - _NO_CURE_PRIOR) * density / density.sum(), _NO_CURE_PRIOR)
    return first ** (decay**months * (months < ARREARS_MONTHS)), np.log(prior)


def _compute_log_likelihood(profile: ArrearsProfile, monthly_rates: Floats) -> Floats:
    """Return the overdispersed multinomial log likelihood, averaged over `_TRUNCATIONS`."""
    months, unpaid = np.arange(1, PROFILE_MONTHS + 1), profile.unpaid
    # Many tapes mark arrears only from the second missed month.
    is_used = (profile.expected > 0) & (months >= months[unpaid > 0][0])
    counts = unpaid[is_used] / (1 + np.median(unpaid[unpaid > 0]) * _FLOW_VARIATION**2)
    terms = []
    for last_month, share in _TRUNCATIONS:
        listed = np.where(months > last_month, share, 1)
        means = (profile.expected * listed / monthly_rates)[:, is_used]
        terms.append(np.log(means / means.sum(axis=1)[:, None]) @ counts)
    # Counts that no roll rate explains, as after a batch of write-offs, are weaker evidence.
    filled = counts[counts > 0]
    deviance = 2 * (filled @ np.log(filled / filled.sum()) - np.max(terms))
    dispersion = max(deviance / max(len(filled) - _FITTED_PARAMETERS, 1), 1)
    log_priors = np.log([*_TRUNCATIONS.values()])[:, None]
    return np.asarray(np.logaddexp.reduce(np.divide(terms, dispersion) + log_priors))


def _match_correlation(rates: Floats, posterior: Floats) -> float:
    """Return the correlation at which a Vasicek distribution has the variance of `rates`."""
    mean = float(np.clip(posterior @ rates, 1e-6, 1 - 1e-6))
    grid = np.linspace(0, _MAX_CORRELATION, 91)
    # Plackett's identity: the variance integrates the bivariate density over the correlation.
    nodes, weights = np.polynomial.legendre.leggauss(_QUADRATURE_NODES)
    angles = np.arcsin(grid)[:, None] * (nodes + 1) / 2
    densities = np.exp(-(NormalDist().inv_cdf(mean) ** 2) / (1 + np.sin(angles)))
    variances = densities @ weights * np.arcsin(grid) / (4 * np.pi)
    return float(np.interp(posterior @ (rates - mean) ** 2, variances, grid))


def _rescale_halves(
    studied: RollRates, behind: float | None, is_override: bool
) -> tuple[float, float] | None:
    """Move the rates of the halves of the first bucket with its rate, on the log scale."""
    if behind is None:
        return studied.behind_halves
    if is_override or not (studied.behind_halves and 0 < studied.behind < 1):
        return None
    early, later = np.power(studied.behind_halves, np.log(behind) / np.log(studied.behind))
    return float(early), float(later)
