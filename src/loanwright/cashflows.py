"""Repayment schedules, present value and yield, for a principal of 1.

Rates are for one period. Arguments broadcast: a column of rates and a row of months give a table.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from loanwright._runtime.arrays import Floats, Ints, Mask, accumulate_rows

_MIN_RATE = 1e-14
"""Stands in for a rate of zero, at which the formulas would divide by zero."""
_MAX_ITERATIONS = 20
_STEP_TOLERANCE = 1e-7
"""The secant method converges superlinearly, so the error is far below this last step."""


def compute_annuity_factor(rate: ArrayLike, periods: ArrayLike) -> Floats:
    """Return the present value of 1 paid at the end of each of `periods` periods."""
    rate = np.maximum(rate, _MIN_RATE)
    return np.asarray(np.expm1(np.multiply(periods, -np.log1p(rate))) / -rate)


def compute_discount_factor(rate: ArrayLike, periods: ArrayLike) -> Floats:
    return np.asarray(np.exp(np.multiply(periods, -np.log1p(rate))))


class BalanceWeights:
    """Weights on the balances after 0 to `term` periods, with a row for each loan.

    A balance is a geometric series in the discount factor, so the weighted sum is a polynomial in
    it. Evaluating that at many rates needs no table of balances.
    """

    def __init__(self, weights: Floats) -> None:
        cumulative = accumulate_rows(np.add, weights.T.copy())
        self.total, self.coefficients = cumulative[-1], cumulative[-2::-1].copy()


@dataclass(frozen=True)
class RepaymentSchedule:
    """Level instalments, then a balloon. The methods take a count of periods since origination."""

    rate: Floats
    """For one instalment: on the balance or, if `is_flat`, on the original principal."""
    term: ArrayLike
    """In periods."""
    instalments_per_period: Floats | float = 1.0
    balloon: Floats | float = 0.0
    """The principal that falls due at maturity: 1 for an interest-only loan."""
    is_flat: ArrayLike = False
    is_single_payment: ArrayLike = False
    """Interest is paid with the principal. This needs one instalment and a full balloon."""
    is_straight_line: bool = False
    """Whether a flat-rate loan repays equal principal, and not that of its effective rate."""

    def take(self, rows: Ints | Mask) -> RepaymentSchedule:
        values: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(self)}
        subset = {key: x[rows] if getattr(x, "ndim", 0) else x for key, x in values.items()}
        return RepaymentSchedule(**subset)

    @cached_property
    def instalment_count(self) -> Floats:
        return np.asarray(np.multiply(self.term, self.instalments_per_period))

    @cached_property
    def instalment(self) -> Floats:
        amortised, count = np.subtract(1, self.balloon), self.instalment_count
        declining = amortised / compute_annuity_factor(self.rate, count) + self.balloon * self.rate
        return np.where(self.is_flat, amortised / count + self.rate, declining)

    @cached_property
    def payment(self) -> Floats:
        """The cash due in each period."""
        return np.where(self.is_single_payment, 0, self.instalment * self.instalments_per_period)

    @cached_property
    def accrual(self) -> Floats:
        """The interest of each period that is paid only at the end."""
        return np.where(self.is_single_payment, self.rate * self.instalments_per_period, 0)

    @cached_property
    def _amortisation_rate(self) -> Floats:
        if self.is_straight_line or not np.count_nonzero(self.is_flat):
            return np.where(self.is_flat, 0, self.rate)
        count = self.instalment_count
        effective_rate = compute_implied_rate(1 / count + self.rate, count)
        return np.where(self.is_flat, effective_rate, self.rate)

    def compute_balance(self, periods: ArrayLike) -> Floats:
        """Return the principal outstanding after `periods`. At the term, that is the balloon."""
        remaining = np.maximum(np.subtract(self.term, periods), 0) * self.instalments_per_period
        amortising = self._compute_amortising_balance(remaining)
        has_balloon = np.count_nonzero(self.balloon)
        return amortising + self.balloon if has_balloon else amortising

    def _compute_amortising_balance(self, remaining_instalments: ArrayLike) -> Floats:
        rate = self._amortisation_rate
        scale = np.subtract(1, self.balloon) / compute_annuity_factor(rate, self.instalment_count)
        return np.asarray(compute_annuity_factor(rate, remaining_instalments) * scale)

    def sum_balances(self, weights: BalanceWeights) -> Floats:
        """Return each loan's weighted sum of balances. The schedule's arrays are columns."""
        per_period = self.instalments_per_period
        discount = compute_discount_factor(self._amortisation_rate, per_period)[:, 0]
        terms = weights.coefficients
        # Estrin's scheme, which takes a NumPy call for each doubling of the term.
        while len(terms) > 1:
            folded = terms[::2].copy()
            folded[: len(terms) // 2] += terms[1::2] * discount
            terms, discount = folded, discount * discount
        last_balance = self._compute_amortising_balance(per_period)[:, 0]
        return np.asarray(terms[0] * last_balance + weights.total * np.ravel(self.balloon))

    def compute_interest(self, periods: ArrayLike) -> Floats:
        """Return the interest that a loan has paid if it is settled after `periods`."""
        paid = np.multiply(periods, self.payment + self.accrual)
        return np.asarray(paid + self.compute_balance(periods) - 1)

    def find_period(self, cumulative: Callable[[Floats], Floats], target: Floats) -> Floats:
        """Return the whole period at which the increasing `cumulative` is nearest `target`."""
        low, high = np.zeros(len(target)), np.add(self.term, np.zeros(len(target)))
        for _ in range(int(np.log2(high.max(initial=1))) + 5):
            middle = (low + high) / 2
            is_below = cumulative(middle) < target
            low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
        return np.where(np.isnan(target), np.nan, np.round((low + high) / 2))


def compute_present_value(
    paid: Floats, instalment: Floats, months: ArrayLike, rate: float
) -> Floats:
    """Discount `paid`: spread evenly over `months` up to `instalment`, with the rest at the end."""
    months = np.maximum(months, 1)
    final_discount = compute_discount_factor(rate, months)
    level_part = np.minimum(paid, months * instalment)
    mean_discount = compute_annuity_factor(rate, months) / months
    return np.asarray(paid * final_discount + level_part * (mean_discount - final_discount))


def solve_rate(function: Callable[[Floats], Floats], guess: Floats) -> Floats:
    """Return the non-negative roots of `function`, which increases with the rate.

    It is nearly linear, so a few secant steps from `guess` suffice. Each row stops separately.
    """
    previous_rate, rate = guess, 1.2 * guess + 0.001
    previous_value, is_active = function(previous_rate), np.ones(guess.shape, dtype=bool)
    for _ in range(_MAX_ITERATIONS):
        current_value = function(rate)
        is_active &= np.abs(current_value - previous_value) > 1e-14
        numerator, change = current_value * (rate - previous_rate), current_value - previous_value
        step = np.divide(numerator, change, out=np.zeros(change.shape), where=is_active)
        previous_rate, previous_value, rate = rate, current_value, np.maximum(rate - step, 0)
        is_active &= np.abs(rate - previous_rate) > _STEP_TOLERANCE
        if not np.count_nonzero(is_active):
            break
    return rate


def compute_implied_rate(instalment: Floats, term: Floats | Ints) -> Floats:
    """Return the yield per period of a loan that is repaid by `instalment` over `term`."""
    guess = np.maximum(instalment - 1 / term, 0)
    return solve_rate(lambda rate: RepaymentSchedule(rate, term).instalment - instalment, guess)
