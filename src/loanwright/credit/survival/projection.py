"""Project loans' path probabilities, in cache-sized batches of one term."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from loanwright._runtime.arrays import Floats, Ints, Mask, sum_rows
from loanwright._runtime.parallel import parallel_map
from loanwright.calendar import Period
from loanwright.cashflows import RepaymentSchedule
from loanwright.credit.book.loan_state import LoanState, RollRates
from loanwright.credit.book.schedules import LoanSchedules
from loanwright.credit.book.statuses import CURRENT
from loanwright.credit.survival.competing_risks import (
    CompetingRisksModel,
    PathProbabilities,
    shift_log_odds,
)
from loanwright.credit.survival.loan_flows import CELLS_PER_BATCH


@dataclass(frozen=True)
class IntervalRisk:
    survival: Floats
    """The probability of being active at the start of the interval."""
    pd: Floats
    ead: Floats
    """This and `pd` are conditional on that survival."""


@dataclass(frozen=True)
class RemainingRisk:
    """The risk of active loans from the as-of date; NaN for other loans."""

    pd: Floats
    pd_12m: Floats
    exposure: Floats
    """The expected defaulted exposure. This and `balance` are shares of the amount."""
    balance: Floats
    prepayment: Floats
    """The probability of repayment before the last period."""


@dataclass(frozen=True)
class TermBatch:
    rows: Ints
    paths: PathProbabilities
    schedule: RepaymentSchedule
    """A schedule whose arrays are columns, with a row for each loan."""
    period: Period
    lgd: Floats
    hazards: CompetingRisksModel

    @property
    def term(self) -> int:
        return int(self.paths.default.shape[1])

    @cached_property
    def balances(self) -> Floats:
        """The scheduled balance after 0 to `term` payments."""
        return self.schedule.compute_balance(np.arange(self.term + 1))

    @cached_property
    def exposure(self) -> Floats:
        """The EAD at each default of `paths.default`."""
        return np.maximum(1 - self.hazards.principal(1 - self.balances[:, :-1]), 0)

    def compute_pd(self, months: int | None = None) -> Floats:
        periods = months and self.period.count_periods(months)
        return sum_rows(self.paths.default[:, :periods])

    def compute_ead(self) -> Floats:
        return self._average_exposure(self.paths.default)

    def _average_exposure(self, default: Floats) -> Floats:
        default = default + 1e-300
        return np.asarray(np.vecdot(default, self.exposure) / sum_rows(default))

    def count_payments(self, state: LoanState) -> Ints:
        """Return the column of each loan's next payment."""
        return np.minimum(np.nan_to_num(state.payments[self.rows]), self.term - 1).astype(np.intp)

    def compute_remaining_exposure(self, state: LoanState) -> tuple[Floats, Floats]:
        """Return each loan's balance, and `exposure` as a share of it."""
        scheduled = self.exposure[np.arange(len(self.rows)), self.count_payments(state)]
        balance = state.balance[self.rows]
        balance_share = np.minimum(self.exposure / np.maximum(scheduled, 1e-9)[:, None], 1)
        return np.where(np.isnan(balance), scheduled, balance), balance_share

    def project_between(self, start_age: Ints, end_age: Ints) -> IntervalRisk:
        """Return the risk between each loan's `start_age` and `end_age`."""
        age = np.arange(self.term)
        has_entered = age >= start_age[self.rows, None]
        default = self.paths.default * (has_entered & (age < end_age[self.rows, None]))
        survival = ((self.paths.default + self.paths.payoff) * has_entered).sum(axis=1)
        pd = default.sum(axis=1) / np.maximum(survival, 1e-300)
        return IntervalRisk(survival, pd, self._average_exposure(default))


@dataclass(frozen=True)
class LoanProjection:
    """The per-loan inputs of the projection."""

    hazards: CompetingRisksModel
    schedules: LoanSchedules
    issued: Floats
    """The issue month; NaN for a new loan."""
    window_pd: Floats
    """A PD model's prediction."""
    prepayment_multiplier: Floats
    lgd: Floats
    pd_shift: float = 0.0
    """A calibration's shift of the lifetime PD's log-odds. It leaves the timing of defaults."""

    @cached_property
    def pd(self) -> Floats:
        pd = self.hazards.predict_lifetime_pd(self.window_pd, self.schedules.term, self.issued)
        return shift_log_odds(pd, self.pd_shift)

    def take(self, rows: Mask | Ints) -> LoanProjection:
        names = "issued", "window_pd", "prepayment_multiplier", "lgd"
        arrays: dict[str, Any] = {name: getattr(self, name)[rows] for name in names}
        return replace(self, schedules=self.schedules.take(rows), **arrays)

    def replace_roll_rates(self, rates: RollRates) -> LoanProjection:
        return replace(self, hazards=self.hazards.replace(roll_rates=rates))

    def split_batches(self, row_mask: Mask | None = None) -> list[Ints]:
        term = self.schedules.term
        rows = np.arange(len(term)) if row_mask is None else np.flatnonzero(row_mask)
        if len(rows) == 1:
            return [rows]
        rows = rows[np.argsort(term[rows], kind="stable")]
        batches = []
        for same_term in filter(len, np.split(rows, np.flatnonzero(np.diff(term[rows])) + 1)):
            cell_count = len(same_term) * term[same_term[0]]
            batches += np.array_split(same_term, 1 + cell_count // CELLS_PER_BATCH)
        return batches

    def predict_paths(self, rows: Ints) -> PathProbabilities:
        """Return the paths from the hazards alone, for `rows` of one term."""
        term = int(self.schedules.term[rows[0]])
        return self.hazards.predict_paths(
            self.window_pd[rows],
            self.prepayment_multiplier[rows],
            term,
            self.issued[rows],
            self.schedules.period,
            self.schedules.is_single_payment[rows],
        )

    def build_batch(self, rows: Ints, state: LoanState | None = None) -> TermBatch:
        """Build the batch of `rows`. With `state`, it has the remaining paths of active loans."""
        paths = self.predict_paths(rows).scale_to_pd(self.pd[rows])
        if state:
            arrears = state.arrears[rows]
            # A single-payment loan can be in arrears only from its last period.
            is_overdue = self.schedules.is_single_payment[rows] & (arrears != CURRENT)
            payments = np.where(is_overdue, np.inf, state.payments[rows])
            days = state.days_past_due[rows]
            paths = paths.condition_on_state(payments, arrears, days, self.hazards.roll_rates)
        schedule = self.schedules.schedule.take(rows[:, None])
        # Scalars keep the tables that follow from the term one-dimensional.
        schedule = replace(schedule, term=paths.default.shape[1])
        if not np.ptp(per_period := np.asarray(schedule.instalments_per_period)):
            schedule = replace(schedule, instalments_per_period=per_period.flat[0])
        return TermBatch(rows, paths, schedule, self.schedules.period, self.lgd[rows], self.hazards)

    def project[Output](
        self,
        function: Callable[[TermBatch], Output],
        row_mask: Mask | None = None,
        state: LoanState | None = None,
    ) -> Output:
        """Apply `function` to each batch, and gather its output in loan order.

        The output is an array, or a dict or dataclass of arrays. Rows outside `row_mask` are NaN.
        With `state`, that mask is the dated active loans.
        """
        if state:
            row_mask = state.dated_mask
            state = replace(state, payments=np.nan_to_num(state.payments))
        batches = self.split_batches(row_mask)
        # With no batch, the first loan gives the shape of the output.
        evaluated = batches or [np.arange(1)]
        outputs = parallel_map(lambda rows: function(self.build_batch(rows, state)), evaluated)
        return cast(Output, _gather_batches(outputs, batches, len(self.window_pd)))

    def project_between(self, start_age: Ints, end_age: Ints) -> IntervalRisk:
        return self.project(lambda batch: batch.project_between(start_age, end_age))

    def project_remaining(self, state: LoanState) -> RemainingRisk:
        def project_batch(batch: TermBatch) -> RemainingRisk:
            balance, balance_share = batch.compute_remaining_exposure(state)
            default = batch.paths.default
            exposure = np.vecdot(default, balance_share) * balance
            year_end = batch.count_payments(state)[:, None] + batch.period.count_periods(12)
            pd_12m = (default * (np.arange(batch.term) < year_end)).sum(axis=1)
            prepayment = batch.paths.payoff[:, :-1].sum(axis=1)
            return RemainingRisk(batch.compute_pd(), pd_12m, exposure, balance, prepayment)

        return self.project(project_batch, state=state)


def _gather_batches(items: list[Any], batches: list[Ints], loan_count: int) -> Any:
    """Return the batches' `items` in loan order. As a closure, it would be a reference cycle."""
    if isinstance(first := items[0], dict):
        return {x: _gather_batches([item[x] for item in items], batches, loan_count) for x in first}
    if not isinstance(first, np.ndarray):
        return type(first)(**_gather_batches([vars(item) for item in items], batches, loan_count))
    values = np.full((loan_count, *first.shape[1:]), np.nan)
    for rows, item in zip(batches, items, strict=False):
        values[rows] = item
    return values
