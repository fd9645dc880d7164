"""The cash that a loan pays on each path, its return distribution and its present value."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field

from loanwright._runtime.arrays import Floats, sum_rows
from loanwright._runtime.serialisation import FrozenModel, store_as
from loanwright.calendar import Period
from loanwright.cashflows import (
    BalanceWeights,
    RepaymentSchedule,
    compute_annuity_factor,
    compute_discount_factor,
    compute_present_value,
    solve_rate,
)
from loanwright.credit.survival.competing_risks import ScheduleAdjustment
from loanwright.credit.survival.projection import TermBatch
from loanwright.distributions import DiscreteDistribution

RECOVERY_MONTHS = 12
"""The delay from the last payment to the recoveries, for discounting."""
NODE_COUNT = 24

_DRAWS_PER_PERIOD = 2
_GOLDEN_RATIO = (5**0.5 - 1) / 2

Nodes = Annotated[tuple[float, ...], Field(min_length=NODE_COUNT, max_length=NODE_COUNT)]
"""The means of equally likely slices of a distribution, in order."""


class DiscountTerms(FrozenModel):
    hurdle: float = Field(ge=0)
    """The annual rate at which cash is discounted, compounded monthly as a loan's rate is."""
    servicing: float = Field(ge=0, lt=1)
    """The servicing cost, as a share of receipts."""

    def compute_period_rate(self, period: Period) -> float:
        return float(np.expm1(period.months * np.log1p(self.hurdle / 12)))

    def compute_net_value(
        self, paid: Floats, payment: Floats, periods: Floats, recovered: Floats, period: Period
    ) -> Floats:
        """Return the realised NPV per unit lent."""
        rate = self.compute_period_rate(period)
        discount = compute_discount_factor(rate, periods + RECOVERY_MONTHS / period.months)
        value = compute_present_value(paid, payment, periods, rate) + recovered * discount
        return (1 - self.servicing) * value - 1


class RecoveryBand(FrozenModel):
    """The distribution of recoveries over exposure, among defaults with a similar predicted LGD."""

    lgd: float
    shares: Nodes


@dataclass(frozen=True)
class ExpectedReturns:
    """The moments of each loan's return, as shares of its amount."""

    mean: Floats
    p_break_even: Floats
    if_repaid: Floats
    variance_if_repaid: Floats
    if_defaulted: Floats


@dataclass(frozen=True)
class _CashWeights:
    """A loan's discounted cash is a fixed sum, some instalments and some of each balance.

    The weights do not depend on the loan's rate, so a search for a rate computes them once.
    """

    fixed: Floats
    instalments: Floats
    accruals: Floats
    balances: Floats
    net_share: float
    """The share of receipts that remains after servicing."""

    def compute_npv(self, schedule: RepaymentSchedule, balance_sum: Floats) -> Floats:
        value = self.fixed + self.instalments * schedule.payment[:, 0] + balance_sum
        return np.asarray(self.net_share * (value + self.accruals * schedule.accrual[:, 0]) - 1)


class PayoutModel(FrozenModel):
    before_default: ScheduleAdjustment
    """The sum paid, from the instalments that fell due."""
    when_prepaid: ScheduleAdjustment
    """The interest paid, from that on the schedule."""
    to_term: Nodes
    """The interest paid, as multiples of that on the schedule."""
    recoveries: tuple[RecoveryBand, ...] = ()
    net_recovery_share: Annotated[float, store_as("kept")] = Field(1.0, gt=0, le=1)
    """The share of recoveries that remains after collection costs."""

    def compute_paid_before_default(self, batch: TermBatch) -> Floats:
        """Return the total paid before each default of `batch.paths.default`."""
        return self.before_default(batch.schedule.payment * np.arange(batch.term))

    def compute_paid_if_repaid(self, batch: TermBatch) -> Floats:
        """Return the mean return on each path of `batch.paths.payoff`."""
        interest = self._compute_interest(batch)
        paid = 1 + self.when_prepaid(interest)
        paid[:, -1] = 1 + interest[:, -1] * np.mean(self.to_term)
        return paid

    def _compute_interest(self, batch: TermBatch) -> Floats:
        periods, schedule = np.arange(1, batch.term + 1), batch.schedule
        paid = (schedule.payment + schedule.accrual) * periods
        return np.asarray(paid + batch.balances[:, 1:] - 1)

    def build_distribution(self, batch: TermBatch) -> DiscreteDistribution:
        probability, payoff = batch.paths.default, batch.paths.payoff
        paid = np.tile(self.compute_paid_before_default(batch), _DRAWS_PER_PERIOD)
        exposure = np.tile(batch.exposure, _DRAWS_PER_PERIOD)
        probability = np.tile(probability / _DRAWS_PER_PERIOD, _DRAWS_PER_PERIOD)
        paid += exposure * self._assign_recoveries(batch.lgd, probability * exposure)
        interest = self._compute_interest(batch)
        if_prepaid, to_term = self.when_prepaid(interest)[:, :-1], interest[:, -1:] * self.to_term
        values = np.hstack([paid, 1 + if_prepaid, 1 + to_term])
        values.clip(0, np.inf, out=values)
        at_term = np.tile(payoff[:, -1:] / NODE_COUNT, NODE_COUNT)
        return DiscreteDistribution(values, np.hstack([probability, payoff[:, :-1], at_term]))

    def compute_moments(self, batch: TermBatch) -> ExpectedReturns:
        distribution, paid = self.build_distribution(batch), self.compute_paid_if_repaid(batch)
        payoff = batch.paths.payoff + 1e-300
        payoff /= payoff.sum(axis=1, keepdims=True)
        mean, pd, if_repaid = distribution.mean(), batch.compute_pd(), (payoff * paid).sum(axis=1)
        variance = (payoff * (paid - if_repaid[:, None]) ** 2).sum(axis=1)
        if_defaulted = (mean - (1 - pd) * if_repaid) / np.maximum(pd, 1e-9)
        return ExpectedReturns(mean, distribution.at_least(1.0), if_repaid, variance, if_defaulted)

    def _assign_recoveries(self, lgd: Floats, weight: Floats) -> Floats:
        """Return evenly spread recovery rates by default path, with each loan's own mean."""
        if not self.recoveries:
            return np.zeros_like(weight)
        band_lgds = np.array([band.lgd for band in self.recoveries])
        table = np.array([band.shares for band in self.recoveries])
        # A lattice pairs months with recoveries, where every pair would be too many.
        node = (NODE_COUNT * ((np.arange(weight.shape[1]) + 0.5) * _GOLDEN_RATIO % 1)).astype(int)
        shares = table[:, node][np.abs(lgd[:, None] - band_lgds).argmin(axis=1)]
        weight = weight + 1e-300
        band_mean = np.vecdot(shares, weight) / sum_rows(weight)
        target_mean = np.maximum(1 - lgd, 0) / self.net_recovery_share
        # Shrink the shares towards 0 or towards 1, so that none crosses either bound.
        is_raised = ~((target_mean < band_mean) | (band_mean > 0.95))
        mean_gap = np.where(is_raised, 1 - band_mean, band_mean)
        step = (target_mean - band_mean) / np.maximum(mean_gap, 1e-12)
        shares *= (1 + np.where(is_raised, -step, step))[:, None]
        shares += (step * is_raised)[:, None]
        return np.asarray(shares)

    def compute_npv(self, batch: TermBatch, valuation: DiscountTerms) -> Floats:
        """Return the expected NPV per unit lent."""
        weights = self._weigh_cash(batch, valuation)
        return weights.compute_npv(batch.schedule, np.vecdot(weights.balances, batch.balances))

    def compute_break_even_rate(self, batch: TermBatch, valuation: DiscountTerms) -> Floats:
        """Return the rate per instalment at which the NPV is zero, with the paths held fixed."""
        hurdle = valuation.compute_period_rate(batch.period)
        weights = self._weigh_cash(batch, valuation)
        balance_weights = BalanceWeights(weights.balances)

        def compute_npv_at(rate: Floats) -> Floats:
            schedule = replace(batch.schedule, rate=rate[:, None])
            return weights.compute_npv(schedule, schedule.sum_balances(balance_weights))

        guess = hurdle + batch.compute_pd() / compute_annuity_factor(hurdle, batch.term)
        return solve_rate(compute_npv_at, guess / np.ravel(batch.schedule.instalments_per_period))

    def _weigh_cash(self, batch: TermBatch, valuation: DiscountTerms) -> _CashWeights:
        hurdle, month = valuation.compute_period_rate(batch.period), np.arange(1, batch.term + 1)
        default, payoff = batch.paths.default, batch.paths.payoff
        principal, recovery_rate = batch.hazards.principal, 1 - batch.lgd
        payment_count = np.maximum(month - 1, 1)
        mean_discount = compute_annuity_factor(hurdle, payment_count) / payment_count
        recovery_period = month - 1 + RECOVERY_MONTHS / batch.period.months
        recovery_discount = compute_discount_factor(hurdle, recovery_period)
        discount, early = compute_discount_factor(hurdle, month), month < batch.term
        extra = self.when_prepaid.intercept * early
        interest = np.where(early, self.when_prepaid.slope, np.mean(self.to_term))

        recovered = np.vecdot(default, recovery_discount) * recovery_rate
        fixed = (
            np.vecdot(default, mean_discount) * self.before_default.intercept
            + recovered * (1 - principal.intercept - principal.slope)
            + np.vecdot(payoff, discount * (1 + extra - interest))
        )
        when_repaid = compute_annuity_factor(hurdle, month) + (interest - 1) * month * discount
        when_defaulted = mean_discount * self.before_default.slope * (month - 1)
        instalments = np.vecdot(default, when_defaulted) + np.vecdot(payoff, when_repaid)
        accruals = np.vecdot(payoff, discount * interest * month)
        balances = np.zeros((len(default), batch.term + 1))
        balances[:, :-1] = default * (recovery_discount * principal.slope) * recovery_rate[:, None]
        balances[:, 1:] += payoff * (discount * interest)
        return _CashWeights(fixed, instalments, accruals, balances, 1 - valuation.servicing)
