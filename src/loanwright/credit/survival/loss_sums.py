"""What a projection of open loans gives under scenarios: sums, and the curves behind them."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from loanwright._runtime.arrays import Floats, Ints
from loanwright.calendar import Period
from loanwright.cashflows import compute_implied_rate
from loanwright.credit.book.schedules import LoanSchedules
from loanwright.credit.survival.loan_flows import LoanFlows
from loanwright.credit.survival.macro import MacroShifts


class LossSums(NamedTuple):
    """Each array has a row for each scenario, and a column for each loan."""

    pd_12m: Floats
    pd_lifetime: Floats
    defaulted_12m: Floats
    defaulted_lifetime: Floats
    """This and `defaulted_12m` are the present value of the loss, over today's LGD."""


@dataclass(frozen=True)
class LoanCurves:
    """One loan's remaining periods. The hazards and `lgd_factor` have a row for each scenario."""

    default: Floats
    prepayment: Floats
    """Conditional on no default in the period."""
    exposure: Floats
    lgd_factor: Floats
    """The LGD of a default in each period, over today's."""
    discount_rate: float
    """For one period."""
    periods_per_year: int


class OpenLoanProjection(Protocol):
    """Performing loans from a reporting date. `shifts` has a row for each scenario."""

    @property
    def period(self) -> Period: ...

    @property
    def monthly_rate(self) -> Floats: ...

    def take(self, rows: Ints) -> OpenLoanProjection: ...

    def split_batches(self) -> list[Ints]:
        """Return every row, in batches for `build_flows`."""

    def build_flows(self, rows: Ints, shifts: MacroShifts) -> LoanFlows:
        """Return the remaining periods of one batch, under the first scenario."""

    def sum_losses(self, shifts: MacroShifts) -> tuple[LossSums, Floats]:
        """Return the sums, and the PD that was expected at origination for the remaining life."""

    def build_curves(self, row: int, shifts: MacroShifts) -> LoanCurves:
        """Return the terms of one loan's sums."""


def compute_effective_rate(schedules: LoanSchedules) -> Floats:
    """Return the yield of each loan's contractual cash flows, for one month."""
    schedule = schedules.schedule
    rate, is_flat = schedule.rate, np.asarray(schedule.is_flat)
    if is_flat.any():
        count = schedule.instalment_count
        rate = np.where(is_flat, compute_implied_rate(1 / count + rate, count), rate)
    return np.asarray(np.expm1(np.log1p(rate) * schedules.instalments_per_year / 12))
