"""Compiled sums over each loan's exits: the periods in which it may stop paying or repay."""

from typing import NamedTuple

import numpy as np

from loanwright._runtime.arrays import Floats, Ints
from loanwright._runtime.jit import create_jit_decorator
from loanwright.credit.survival.loan_flows import LoanFlows

BALANCE, ARREARS, INTEREST, PREPAID, DEFAULTED, RECOVERABLE, MISSED = range(7)
"""The second axis of `totals`, between the group and the month. The last is the path."""
FLOW_COUNT = 7
type Index = int | np.uint32

compile_loop = create_jit_decorator(nogil=True, error_model="numpy")
# Counting references to the arrays of a tuple would cost more than the sums themselves.
compile_uncounted = create_jit_decorator(
    nogil=True, error_model="numpy", forceinline=True, _nrt=False
)


class Recoveries(NamedTuple):
    rate: Floats
    """By loan and the period in which it stops."""
    undiscounting: Floats


@compile_uncounted
def add_default(
    totals: Floats,
    path: Index,
    flows: LoanFlows,
    loan: int,
    stop: Index,
    months: Ints,
    weight: float,
    rate: float,
) -> None:
    """Add what follows a loan's first missed instalment in period `stop`."""
    # An unsigned index needs no test for a negative value.
    row, column, first, one = np.uintp(loan), np.uintp(path), np.uintp(stop), np.uintp(1)
    exposure, end = weight * flows.exposure[row, first], first + np.uintp(flows.delay[row])
    month, previous = np.uintp(months[first]), np.uintp(months[max(first, one) - one])
    # Principal that is repaid or drawn ahead of the schedule goes with the last payment.
    if previous != month:
        totals[BALANCE, previous, column] += exposure - weight * flows.balance[row, first]
    for period in range(first, min(end + one, np.uintp(flows.period_count[row]))):
        principal = flows.balance[row, period] - flows.balance[row, period + one]
        missed = weight * (flows.interest[row, period] + principal)
        totals[MISSED, np.uintp(months[period]), column] += missed
    for period in range(first, end):
        next_month = np.uintp(months[period + one])
        totals[ARREARS, month, column] += exposure * (month != next_month)
        month = next_month
    totals[DEFAULTED, month, column] += exposure
    totals[RECOVERABLE, month, column] += exposure * rate


@compile_loop
def add_expected_flows(
    totals: Floats, flows: LoanFlows, recoveries: Recoveries, months: Ints
) -> None:
    """Add each loan's expected flows to the one group and path of `totals`."""
    sums = totals[0]
    for loan in range(len(flows.delay)):
        survival = 1.0
        for period in range(flows.period_count[loan]):
            month, stopped = months[period], survival * flows.default[loan, period]
            rate = recoveries.rate[loan, period] * recoveries.undiscounting[loan]
            add_default(sums, 0, flows, loan, period, months, stopped, rate)
            paying, balance = survival - stopped, flows.balance[loan, period + 1]
            repaid = paying * flows.prepayment[loan, period]
            survival = paying - repaid
            sums[INTEREST, month, 0] += paying * flows.interest[loan, period]
            sums[INTEREST, month, 0] += repaid * flows.deferred_interest[loan, period]
            sums[PREPAID, month, 0] += repaid * balance
            sums[BALANCE, month, 0] += survival * balance * (month != months[period + 1])


@compile_loop
def value_exits(
    flows: LoanFlows,
    recoveries: Recoveries,
    months: Ints,
    discount: Floats,
    recovery_discount: Floats,
) -> Floats:
    """Return values by loan and exit: if repaid, paid before a default, and of full recovery."""
    values = np.zeros((3, *flows.default.shape))
    for loan in range(len(flows.delay)):
        paid = 0.0
        for period in range(flows.period_count[loan]):
            opening, closing = flows.balance[loan, period], flows.balance[loan, period + 1]
            exposure, factor = flows.exposure[loan, period], discount[months[period]]
            last_payment = discount[months[max(period - 1, 0)]]
            values[1, loan, period] = paid + (opening - exposure) * last_payment
            recovery = recovery_discount[months[period + flows.delay[loan]]]
            values[2, loan, period] = exposure * recovery * recoveries.undiscounting[loan]
            paid += (flows.interest[loan, period] + opening - closing) * factor
            settlement = closing + flows.deferred_interest[loan, period]
            values[0, loan, period] = paid + settlement * factor
    return values


@compile_loop
def average_exits(
    flows: LoanFlows, if_repaid: Floats, if_defaulted: Floats, multiples: Floats
) -> Floats:
    """Return each loan's expected value at each multiple of its odds of default."""
    means, survival = np.zeros((len(if_repaid), len(multiples))), np.empty(len(multiples))
    for loan in range(len(if_repaid)):
        survival[:] = 1
        for period in range(flows.period_count[loan]):
            hazard, prepayment = flows.default[loan, period], flows.prepayment[loan, period]
            repaid, defaulted = prepayment * if_repaid[loan, period], if_defaulted[loan, period]
            for index in range(len(multiples)):
                odds = hazard * multiples[index]
                stopped = survival[index] * odds / (odds + (1 - hazard) + 1e-300)
                paying = survival[index] - stopped
                means[loan, index] += stopped * defaulted + paying * repaid
                survival[index] = paying * (1 - prepayment)
    return means
