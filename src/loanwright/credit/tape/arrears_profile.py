"""Count a tape's unpaid loans by missed months, beside the defaults that its hazards imply."""

from dataclasses import replace

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats, Mask
from loanwright.credit.book.loan_state import LoanState
from loanwright.credit.book.statuses import BEHIND, BEHIND_DAYS, CURRENT, LATE
from loanwright.credit.roles import Role
from loanwright.credit.survival.projection import LoanProjection
from loanwright.credit.tape.arrears import ARREARS_MONTHS, PROFILE_MONTHS, ArrearsProfile
from loanwright.credit.tape.exclusions import Exclusion
from loanwright.credit.tape.positions import TapePositions
from loanwright.io.rows import get_numbers_or_nan

_TYPICAL_PD = 0.05
_TYPICAL_LATE_MONTHS = 2
_MIN_HAZARD = 1e-9


def count_missed_months(
    frame: pl.DataFrame, state: LoanState, loans: LoanProjection | None
) -> Floats:
    """Return the months that a performing loan in arrears has missed; NaN if that is unknown.

    `frame` has the tape's columns by role, and `loans` is None if the model has no timing.
    """
    days = get_numbers_or_nan(frame, Role.DAYS_PAST_DUE)
    months = np.where(days > 0, np.ceil(days / BEHIND_DAYS), np.nan)
    if not loans:
        return months
    elapsed = np.ceil((state.age - state.payments) * loans.schedules.period.months)
    is_dated = ~np.isnan(get_numbers_or_nan(frame, Role.LAST_PAYMENT)) & _pays_monthly(loans)
    return np.where(np.isnan(months) & is_dated & (elapsed > 0), elapsed, months)


def date_late_loans(state: LoanState, missed_months: Floats) -> LoanState:
    """Give each late loan the days past due of its missed months, which a status may not show."""
    days = BEHIND_DAYS * (_fill_missed_months(state, missed_months) - 1) + 1
    return replace(state, days_past_due=np.where(state.arrears == LATE, days, state.days_past_due))


def count_arrears(
    ids: pl.Series, tape: TapePositions, missed_months: Floats, loans: LoanProjection | None
) -> ArrearsProfile:
    state, is_open = tape.state, tape.exclusion.is_null().to_numpy()
    is_written_off = tape.exclusion.eq_missing(Exclusion.WRITTEN_OFF.value).to_numpy()
    is_unique = (ids.is_first_distinct() | ids.is_null()).to_numpy()
    is_booked = is_unique & tape.exclusion.ne_missing(Exclusion.NOT_BOOKED.value).to_numpy()
    is_booked &= _pays_monthly(loans) if loans else True
    is_performing = is_unique & is_open & ~tape.is_defaulted
    is_unpaid = is_written_off | is_open & (tape.is_defaulted | (state.arrears != CURRENT))
    months = np.where(is_performing, missed_months, tape.unpaid_months)
    filled = _fill_missed_months(state, missed_months)

    def count_by_month(values: Floats, row_mask: Mask) -> Floats:
        return np.histogram(values[row_mask], np.arange(PROFILE_MONTHS + 1) + 0.5)[0].astype(float)

    return ArrearsProfile(
        count_by_month(months, is_booked & is_unpaid & ~np.isnan(months)),
        _project_defaults(loans, state.age, is_booked),
        *(count_by_month(filled, is_performing & (state.arrears == x)) for x in (BEHIND, LATE)),
    )


def _pays_monthly(loans: LoanProjection) -> Mask:
    """Only a loan that pays at least monthly shows its missed months in its last payment."""
    schedules = loans.schedules
    return np.asarray(~schedules.is_single_payment & (schedules.instalments_per_year >= 12))


def _fill_missed_months(state: LoanState, months: Floats) -> Floats:
    stated = np.ceil(state.days_past_due / BEHIND_DAYS)
    typical = np.where(state.arrears == LATE, np.fmax(stated, _TYPICAL_LATE_MONTHS), 1)
    return np.where(np.isnan(months), typical, months).clip(1, ARREARS_MONTHS)


def _project_defaults(loans: LoanProjection | None, age: Floats, row_mask: Mask) -> Floats:
    """Return the expected defaults by months since the last payment, up to a factor."""
    rows = np.flatnonzero(row_mask & (age > 0))
    if not (loans and len(rows)):
        return np.full(PROFILE_MONTHS, _MIN_HAZARD * row_mask.sum())
    # A loan's risk scales its defaults more than it shifts them, so one loan stands for a cohort.
    keys = pl.DataFrame({"term": loans.schedules.term, "issued": loans.issued, "age": age})[rows]
    cohorts = keys.with_columns(row=rows).group_by(keys.columns).agg(pl.min("row"), pl.len())
    rows, sizes = (cohorts.sort(keys.columns)[name].to_numpy() for name in ("row", "len"))
    ones, age, expected = np.ones(len(rows)), age[rows], np.zeros(PROFILE_MONTHS + 2)
    typical = replace(
        loans.take(rows), window_pd=_TYPICAL_PD * ones, prepayment_multiplier=ones, pd_shift=0.0
    )
    for batch in map(typical.build_batch, typical.split_batches()):
        elapsed = age[batch.rows, None] - np.arange(batch.term)
        months = np.ceil(elapsed * batch.period.months).clip(0, PROFILE_MONTHS + 1)
        weights = sizes[batch.rows, None] * batch.paths.default
        expected += np.bincount(months.astype(np.intp).ravel(), weights.ravel(), len(expected))
    return expected[1:-1]
