"""Project a tape's open loans under scenarios, from the paths that `score` also sums."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from loanwright._runtime.arrays import Floats, Ints
from loanwright.calendar import Period
from loanwright.credit.book.loan_state import LoanState
from loanwright.credit.book.statuses import BEHIND_DAYS, CURRENT
from loanwright.credit.survival.dynamic import MAX_MISSED_PAYMENTS
from loanwright.credit.survival.loan_flows import LoanFlows, scale_odds, to_hazards
from loanwright.credit.survival.loss_sums import LoanCurves, LossSums
from loanwright.credit.survival.macro import MacroShifts
from loanwright.credit.survival.projection import LoanProjection, TermBatch
lazy from loanwright.credit.survival import kernels


class _TermHazards(NamedTuple):
    """Loans of one term, by age. A loan's next period is in its column `start`."""

    start: Ints
    default: Floats
    prepayment: Floats
    exposure: Floats
    pd: Floats
    batch: TermBatch


@dataclass(frozen=True)
class TapeProjection:
    loans: LoanProjection
    original: LoanProjection | None
    """`loans` with the inputs of their applications, if any input was refreshed since."""
    state: LoanState
    balance: Floats
    converted_limit: Floats
    """The part of an undrawn limit that a default draws."""
    monthly_rate: Floats

    def take(self, rows: Ints) -> TapeProjection:
        arrays = self.balance, self.converted_limit, self.monthly_rate
        loans, original = self.loans.take(rows), self.original and self.original.take(rows)
        return TapeProjection(loans, original, self.state.take(rows), *(x[rows] for x in arrays))

    def sum_losses(self, shifts: MacroShifts) -> tuple[LossSums, Floats]:
        count, year_periods = len(self.balance), self.loans.schedules.period.count_periods(12)
        sums, origination_pd = np.empty((4, len(shifts.default), count)), np.empty(count)
        multipliers, discount = self._compute_multipliers(shifts), 1 / (1 + self._period_rate)
        for rows in self.loans.split_batches():
            start, default, prepayment, exposure, origination_pd[rows], _ = self._build_hazards(
                rows
            )
            sums[:, :, rows] = kernels.sum_hazard_curves(
                start, default, prepayment, exposure, discount[rows], *multipliers, year_periods
            )
        # A current loan with its original inputs is as expected, so only the others are rerun.
        original = self.original or self.loans
        state = replace(self.state, arrears=np.full(count, CURRENT))
        for rows in original.split_batches(None if self.original else self.state.arrears > CURRENT):
            origination_pd[rows] = original.build_batch(rows, state).compute_pd()
        return LossSums(*sums), origination_pd

    def build_curves(self, row: int, shifts: MacroShifts) -> LoanCurves:
        hazards = self._build_hazards(np.array([row]))
        remaining = slice(hazards.start[0], None)
        curves = []
        for hazard, multiplier in zip(
            (hazards.default[0, remaining], hazards.prepayment[0, remaining]),
            self._compute_multipliers(shifts),
            strict=True,
        ):
            curves.append(scale_odds(hazard, multiplier[:, : len(hazard)]))
        periods_per_year = self.loans.schedules.period.count_periods(12)
        exposure, rate = hazards.exposure[0, remaining], float(self._period_rate[row])
        return LoanCurves(
            curves[0], curves[1], exposure, np.ones_like(curves[0]), rate, periods_per_year
        )

    @property
    def period(self) -> Period:
        return self.loans.schedules.period

    def split_batches(self) -> list[Ints]:
        return self.loans.split_batches()

    def build_flows(self, rows: Ints, shifts: MacroShifts) -> LoanFlows:
        start, default, prepayment, exposure, _, batch = self._build_hazards(rows)
        count, schedule = batch.term - start, batch.schedule
        width = int(count.max())
        age = start[:, None] + np.arange(width + 1)
        index = np.arange(len(rows))[:, None] * batch.term + age[:, :-1].clip(max=batch.term - 1)
        scheduled = np.take_along_axis(batch.balances, age.clip(max=batch.term), axis=1)
        # A balance that differs from the schedule's keeps the maturity, and scales the instalment.
        scale = self.balance[rows, None] / np.maximum(scheduled[:, :1], 1e-9)
        is_open = age < batch.term
        interest = np.maximum(schedule.payment + np.diff(scheduled), 0) * scale * is_open[:, :-1]
        hazards = default.take(index), prepayment.take(index)
        multipliers = (values[0, :width] for values in self._compute_multipliers(shifts))
        default, prepayment = map(scale_odds, hazards, multipliers, strict=True)
        missed = np.ceil(self.state.days_past_due[rows] / BEHIND_DAYS)
        delay = np.rint((MAX_MISSED_PAYMENTS - 1 - missed).clip(0) / self.period.months)
        return LoanFlows(
            *(count, delay.astype(np.intp), default, prepayment),
            balance=scheduled * scale * is_open,
            interest=interest,
            deferred_interest=schedule.accrual * age[:, 1:] * scale,
            exposure=exposure.take(index),
            lgd_factor=np.ones_like(interest),
            deferral=(schedule.accrual * scale)[:, 0],
        )

    @property
    def _period_rate(self) -> Floats:
        return np.expm1(np.log1p(self.monthly_rate) * self.loans.schedules.period.months)

    def _compute_multipliers(self, shifts: MacroShifts) -> tuple[Floats, Floats]:
        """Return the factors on the odds of default and prepayment, by scenario and period."""
        schedules = self.loans.schedules
        months = (np.arange(schedules.term.max(initial=1)) * schedules.period.months).astype(int)
        default, prepayment, _ = (np.exp(x.take(months, axis=1, mode="clip")) for x in shifts)
        return default, prepayment

    def _build_hazards(self, rows: Ints) -> _TermHazards:
        batch = self.loans.build_batch(rows, self.state)
        default, payoff = batch.paths.default, batch.paths.payoff
        start, index = batch.count_payments(self.state), np.arange(len(rows))
        default_hazard, prepayment_hazard = to_hazards(default, payoff)
        # Defaults that are incurred but not yet reported fall in the next period.
        cumulative = np.cumsum(default, axis=1)
        default_hazard[index, start] = cumulative[index, start].clip(max=1)
        _, balance_share = batch.compute_remaining_exposure(self.state)
        exposure = balance_share * self.balance[rows, None] + self.converted_limit[rows, None]
        return _TermHazards(
            start, default_hazard, prepayment_hazard, exposure, cumulative[:, -1], batch
        )
