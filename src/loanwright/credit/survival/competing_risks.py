"""The serialised hazards of default and prepayment, and the path probabilities that they give.

In period j a loan may first default, after j - 1 payments. If it does not, it may repay in full.
In the last period it must do one or the other.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from loanwright._runtime.arrays import Floats, Ints, Mask, accumulate_rows, sum_rows
from loanwright._runtime.serialisation import FrozenModel, store_as
from loanwright.calendar import Period
from loanwright.credit.book.loan_state import RollRates
from loanwright.credit.book.statuses import CURRENT
from loanwright.credit.survival.monthly_series import MonthlySeries

SHARE_KNOTS = np.linspace(0, 1, 9)
MONTH_KNOTS = np.array([1.0, 2, 4, 8, 12])
REFERENCE_TERM = 36
PROBABILITY_EPSILON = 1e-12
MAX_CLOGLOG = 5.0
HAZARD_LOG_ODDS_RANGE = (-30.0, 8.0)
SHARE_RAMP_COUNT = len(SHARE_KNOTS) - 1
BASELINE_TERM_COUNT = len(SHARE_KNOTS) + len(MONTH_KNOTS)

_MAX_EXPONENT = 170.0
"""A product of four such exponentials is finite and positive."""


def build_ramps(values: Floats, knots: Floats) -> Floats:
    """Return a column for each interval of `knots`, which rises from 0 to 1 across it."""
    return np.clip((values[:, None] - knots[:-1]) / np.diff(knots), 0, 1)


def build_baseline_terms(month: ArrayLike, term: ArrayLike) -> Floats:
    """Ramps in age over term and in the first months, the last month, and the term itself.

    A ramp that no loan has reached gets no weight, so the curve is constant past the oldest age.
    """
    month, term = np.broadcast_arrays(month, term)
    by_age = build_ramps(month / term, SHARE_KNOTS), build_ramps(month, MONTH_KNOTS)
    return np.column_stack([*by_age, month == term, np.log(term / REFERENCE_TERM)])


@lru_cache(maxsize=256)
def _compute_baseline(intercept: float, curve: tuple[float, ...], term: int) -> Floats:
    """Return each period's baseline log-odds, which are cached because a service repeats terms."""
    return intercept + build_baseline_terms(np.arange(1, term + 1), term) @ curve


def cloglog(probability: Floats) -> Floats:
    """Return log(-log(1 - `probability`)), clipping `probability` away from 0 and 1."""
    clipped = probability.clip(PROBABILITY_EPSILON, 1 - PROBABILITY_EPSILON)
    return np.asarray(np.log(-np.log1p(-clipped)))


def inverse_cloglog(log_hazard: Floats) -> Floats:
    return np.asarray(-np.expm1(-np.exp(np.minimum(log_hazard, MAX_CLOGLOG))))


def shift_log_odds(probability: Floats, shift: float) -> Floats:
    """Add `shift` to the log-odds of `probability`. The order, 0 and 1 are preserved."""
    if not shift:
        return probability
    with np.errstate(divide="ignore", over="ignore"):
        return np.asarray(1 / (1 + (1 / probability - 1) * np.exp(-shift)))


class PiecewiseTrend(MonthlySeries[float]):
    """Piecewise linear in the month and constant beyond its knots. A missing month is the last."""

    def __call__(self, month: Floats) -> Floats:
        month = np.where(np.isnan(month), self.months[-1], month)
        return np.interp(month, self.months, self.values)


class DiscreteHazard(FrozenModel):
    """A period's log-odds: a curve, and the effects of two scores that change with age."""

    intercept: float
    curve: tuple[float, ...] = Field(min_length=BASELINE_TERM_COUNT, max_length=BASELINE_TERM_COUNT)
    risk: tuple[float, float] = (0.0, 0.0)
    prepayment_multiplier: Annotated[tuple[float, float], store_as("leaning")] = (0.0, 0.0)
    vintage: PiecewiseTrend | None = None
    calendar: PiecewiseTrend | None = None
    single_payment: float = 0.0
    """Added at maturity for a single-payment loan, which cannot default earlier."""

    def predict_probabilities(
        self,
        risk: Floats,
        log_multiplier: Floats,
        term: int,
        issued: Floats | None = None,
        period: Period = Period.MONTH,
        is_single_payment: Mask | None = None,
    ) -> Floats:
        month = np.arange(1, term + 1)
        baseline = _compute_baseline(self.intercept, self.curve, term)
        start, change = np.zeros((2, len(risk)))
        for score, effect in (risk, self.risk), (log_multiplier, self.prepayment_multiplier):
            if any(effect):
                start, change = start + score * effect[0], change + score * effect[1]
        # These are odds against, with a row for each period, as NumPy is fastest along long rows.
        odds = _compute_geometric_series(-start, -change, term)
        if self.vintage and self.calendar and issued is not None:
            cohorts, cohort = np.unique(issued, return_inverse=True)
            drift = self.vintage(cohorts) + self.calendar(cohorts + month[:, None] * period.months)
            odds *= _compute_bounded_exp(-baseline[:, None] - drift).take(cohort, axis=1)
        else:
            odds *= _compute_bounded_exp(-baseline[:, None])
        if is_single_payment is not None and np.count_nonzero(is_single_payment):
            odds[:-1, is_single_payment] = np.inf
            odds[-1, is_single_payment] *= _compute_bounded_exp(-self.single_payment)
        low, high = HAZARD_LOG_ODDS_RANGE
        odds.clip(math.exp(-high), math.exp(-low), out=odds)
        odds += 1
        return np.asarray(np.divide(1, odds, out=odds).T)


def _compute_bounded_exp(exponent: Floats | float) -> Floats:
    return np.asarray(np.exp(np.maximum(np.minimum(exponent, _MAX_EXPONENT), -_MAX_EXPONENT)))


def _compute_geometric_series(start: Floats, change: Floats, term: int) -> Floats:
    """Return exp(`start` + `change` * k / `term`), with a row for each k from 1 to `term`.

    Doubling the filled rows takes a multiplication for each cell, a tenth of an exponential's time.
    """
    series = np.empty((term, len(start)))
    ratio = np.exp(change.clip(-_MAX_EXPONENT, _MAX_EXPONENT) / term)
    series[0] = _compute_bounded_exp(start) * ratio
    for filled in (2**power for power in range(int(term - 1).bit_length())):
        ratio = ratio * ratio if filled > 1 else ratio
        target = series[filled : 2 * filled]
        np.multiply(series[: len(target)], ratio, out=target)
    return series


class LifetimeExtension(FrozenModel):
    """Extends the window PD to the lifetime PD: a line on the cloglog scale for each term."""

    terms: tuple[PositiveFloat, ...] = Field(min_length=1)
    levels: tuple[float, ...]
    """Intercepts less the log of the term, so that an unseen term has risk in proportion."""
    slopes: tuple[PositiveFloat, ...]
    vintage: PiecewiseTrend

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if not len(self.terms) == len(self.levels) == len(self.slopes):
            raise ValueError("terms, levels and slopes differ in number")
        return self

    def __call__(self, window_pd: Floats, term: Ints, issued: Floats) -> Floats:
        level = np.interp(term, self.terms, self.levels) + np.log(term)
        slope = np.interp(term, self.terms, self.slopes)
        return inverse_cloglog(level + slope * cloglog(window_pd) + self.vintage(issued))


class ScheduleAdjustment(FrozenModel):
    """A linear map from a scheduled amount to the realised amount."""

    intercept: float = 0.0
    slope: float = 1.0

    def __call__(self, scheduled: Floats) -> Floats:
        return np.maximum(self.intercept + self.slope * scheduled, 0)


@dataclass(frozen=True)
class PathProbabilities:
    """The probabilities of default and payoff in each period, for loans of one term."""

    default: Floats
    """Column k is a default after k payments."""
    payoff: Floats
    """Column k is repayment in month k + 1, so the last is payment to term."""

    def scale_to_pd(self, pd: Floats) -> PathProbabilities:
        default_scale, payoff_scale = pd / sum_rows(self.default), (1 - pd) / sum_rows(self.payoff)
        return PathProbabilities(
            self.default * default_scale[:, None], self.payoff * payoff_scale[:, None]
        )

    def condition_on_state(
        self, payments: Floats, arrears: Ints, days_past_due: Floats, rolls: RollRates
    ) -> PathProbabilities:
        """Condition on the loans being active after `payments` payments, in `arrears`."""
        k = np.arange(self.default.shape[1])
        payment_count = np.minimum(payments, k[-1])[:, None]
        latent_periods = np.where(arrears == CURRENT, rolls.hidden_months, 0)[:, None]
        default = self.default * np.clip(k - payment_count + latent_periods + 1, 0, 1)
        payoff = (self.payoff + 1e-300) * (k >= payment_count)
        rolled = rolls.get_rates(arrears, days_past_due)[:, None]
        share = (1 - rolled) / (default + payoff).sum(axis=1, keepdims=True)
        return PathProbabilities(default * share + rolled * (k == payment_count), payoff * share)


class CompetingRisksModel(FrozenModel):
    term_range: Annotated[tuple[PositiveInt, PositiveInt], store_as("terms")]
    """The shortest and the longest term in training."""
    default: DiscreteHazard
    prepayment: DiscreteHazard | None = None
    """The prepayment hazard; None if the file does not date repayments."""
    extension: LifetimeExtension | None = None
    """The extension; None if the PD models already cover the lifetime."""
    principal: ScheduleAdjustment = ScheduleAdjustment()
    """The principal repaid before a default."""
    roll_rates: Annotated[RollRates, store_as("rolls")] = RollRates()

    def predict_lifetime_pd(self, window_pd: Floats, term: Ints, issued: Floats) -> Floats:
        """Extend `window_pd`. Outside `term_range`, the cumulative hazard scales with `term`."""
        if self.extension:
            return self.extension(window_pd, term, issued)
        term_ratio = term / term.clip(*self.term_range)
        scaled = inverse_cloglog(cloglog(window_pd) + np.log(term_ratio))
        return np.where(term_ratio == 1, window_pd, scaled)

    def predict_paths(
        self,
        window_pd: Floats,
        multiplier: Floats,
        term: int,
        issued: Floats,
        period: Period,
        is_single_payment: Mask,
    ) -> PathProbabilities:
        """Return the paths from the hazards alone, given the prepayment `multiplier`."""
        scores = cloglog(window_pd), np.log(multiplier)
        default = self.default.predict_probabilities(
            *scores, term, issued, period, is_single_payment
        )
        hazard = self.prepayment
        payoff = hazard.predict_probabilities(*scores, term) if hazard else np.zeros_like(default)
        payoff[:, -1] = 1
        survival = 1 - default
        payoff *= survival
        survival -= payoff
        accumulate_rows(np.multiply, survival.T)
        default[:, 1:] *= survival[:, :-1]
        payoff[:, 1:] *= survival[:, :-1]
        payoff += 1e-300
        # In row-major order, a loan's sums are the same in any batch.
        return PathProbabilities(np.ascontiguousarray(default), np.ascontiguousarray(payoff))
