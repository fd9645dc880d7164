"""Read which of a tape's loans are on the book, with their arrears and balances."""

import datetime as dt
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats, Mask
from loanwright._runtime.exceptions import LoanwrightError, make_unknown_choice_error
from loanwright.calendar import Period
from loanwright.credit.book.loan_state import LoanState, read_loan_state
from loanwright.credit.book.outcomes import FULLY_REPAID, is_status
from loanwright.credit.book.schedules import LoanSchedules
from loanwright.credit.book.statuses import (
    BEHIND_DAYS,
    CURRENT,
    DEFAULT_DAYS,
    LATE,
    Outcome,
    is_cured,
    read_status_labels,
    resolve_statuses,
)
from loanwright.credit.history.panel import State
from loanwright.credit.history.statuses import is_forborne_status, parse_history_status, read_flags
from loanwright.credit.model import CreditModel
from loanwright.credit.roles import ROLE_SPECS, Role
from loanwright.credit.tape.exclusions import Exclusion, label_exclusions
from loanwright.io.names import find_column, require_column
from loanwright.io.options import ReadOptions
from loanwright.io.raw import RawTable
from loanwright.io.reader import ColumnCache, convert_table
from loanwright.io.roles import RoleSpec, match_roles
from loanwright.io.rows import Labels, get_numbers_or_nan, to_month_index
from loanwright.io.rules import ColumnRule
from loanwright.io.targets import match_labels
from loanwright.screening.loan_roles import FILLER_WORDS

CURE_DATE = "cure_date"
_STUDY_ROLES = (Role.TARGET, Role.ISSUED, Role.AMOUNT, Role.PRINCIPAL_REPAID, Role.LAST_PAYMENT)
"""The roles that are only ever those of the study, unless the user assigns them."""
_NAMED_SPECS: dict[str, RoleSpec] = {
    Role.BALANCE: RoleSpec(
        f"{ROLE_SPECS[Role.BALANCE].names}, current principal balance, current principal, "
        "outstanding principal balance, unpaid principal balance, current outstanding balance, "
        "capital balance, current upb, current actual upb, upb, out prncp, current balance, "
        "current bal, curr bal, cur bal, principal bal, outstanding bal, closing balance, "
        "balance, outstanding, exposure, gross carrying",
        "number",
    ),
    **{role: ROLE_SPECS[role] for role in (Role.DAYS_PAST_DUE, Role.GRADE)},
    **{role: ROLE_SPECS[role] for role in (Role.DEFAULT_DATE, Role.CLOSED_DATE)},
    CURE_DATE: RoleSpec("cure, cured", "date"),
    Role.FORBEARANCE: RoleSpec("forbearance, forborne, restructured, modified, hardship", "text"),
    Role.CREDIT_LIMIT: RoleSpec("credit limit, card limit, overdraft limit", "number"),
}
TAPE_SPECS: dict[str, RoleSpec] = {role: ROLE_SPECS[role] for role in _STUDY_ROLES} | _NAMED_SPECS


@dataclass(frozen=True)
class TapePositions:
    state: LoanState
    """The state by which the model projects the loans."""
    exclusion: pl.Series
    is_defaulted: Mask
    is_forborne: Mask
    days_past_due: Floats
    months_since_cure: Floats
    balance: Floats
    """An amount; NaN if the file has neither a balance nor the principal repaid."""
    unpaid_months: Floats
    """The months since the last payment; NaN for a default that the file does not date."""
    written_off: Floats
    """The principal that a written-off loan left unpaid; NaN for other loans."""
    has_unknown_status: Mask


def find_tape_roles(
    model: CreditModel, columns: Collection[str], explicit: Mapping[str, str]
) -> dict[str, str]:
    """Return the user's roles, the study's, and then those that the other columns' names show."""
    for role in sorted(explicit.keys() - TAPE_SPECS.keys()):
        raise make_unknown_choice_error("role", role, map(str, TAPE_SPECS))
    parts = [part.roles for part in (model.baseline, model.timing) if part]
    studied = {role: name for roles in parts for role, name in roles.items() if role in TAPE_SPECS}
    roles: dict[str, str] = {
        role: column for role, name in studied.items() if (column := find_column(name, columns))
    }
    roles |= {role: name and require_column(name, columns) for role, name in explicit.items()}
    specs = {role: spec for role, spec in _NAMED_SPECS.items() if role not in roles}
    if model.timing:
        # Beside a term loan, a limit is that of the borrower's other credit.
        specs.pop(Role.CREDIT_LIMIT, None)
    free = set(columns).difference(roles.values(), [model.id_column])
    for role, name in match_roles(specs, free, FILLER_WORDS).items():
        # A model's input is known at application, so it does not describe the loan today.
        if name not in model.inputs or role in (Role.GRADE, Role.CREDIT_LIMIT):
            roles[role] = name
    return {role: name for role, name in roles.items() if name}


def read_role_columns(
    raw: RawTable,
    roles: Mapping[str, str],
    model: CreditModel,
    reading: ReadOptions,
    other_names: Sequence[str] = (),
    cache: ColumnCache | None = None,
) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
    """Return the typed columns of `roles`, named by role, and those of `other_names`."""
    types = {name: TAPE_SPECS[role].type for role, name in roles.items()}
    rules = {name: ColumnRule(type=kind) for name, kind in types.items() if kind}
    names = [*types, *other_names]
    table = convert_table(raw, reading, rules | model.rules, names, cache=cache).frame
    columns = {role: table[name] for role, name in roles.items()}
    return pl.DataFrame(columns or None, height=len(table)), {x: table[x] for x in other_names}


def find_readable_roles(
    raw: RawTable, model: CreditModel, reading: ReadOptions, cache: ColumnCache | None = None
) -> dict[str, str]:
    """Return `find_tape_roles` less the columns that do not have their role's type."""
    roles = find_tape_roles(model, raw.frame.columns, {})
    for role, name in roles.copy().items():
        try:
            read_role_columns(raw, {role: name}, model, reading, (), cache)
        except LoanwrightError:
            del roles[role]
    return roles


def read_positions(
    frame: pl.DataFrame,
    model: CreditModel,
    schedules: LoanSchedules | None,
    as_of: dt.date,
    running: Sequence[str] = (),
    written_off: Sequence[str] = (),
) -> TapePositions:
    """Read `frame`, whose columns are named by role, as a file that was exported on `as_of`."""
    source, timing = model.timing or model.baseline, model.timing
    status_map = dict(source.status_map if source else {})
    is_flag = Outcome.ACTIVE not in status_map.values() and not is_status(list(status_map))
    has_statuses = Role.TARGET in frame and not is_flag
    if Role.TARGET in frame:
        levels = read_status_labels(frame[Role.TARGET]).drop_nulls().unique().to_list()
        active_labels = filter(None, match_labels(running, levels).values())
        status_map |= dict.fromkeys(active_labels, Outcome.ACTIVE)
    else:
        frame = frame.with_columns(pl.lit(None, pl.String).alias(Role.TARGET))
    roles = {role: role.value for role in Role if role in frame}
    marks_arrears = not timing or timing.marks_arrears
    period = schedules.period if schedules else Period.MONTH
    state = read_loan_state(frame, roles, status_map, as_of, period, marks_arrears)
    labels = Labels.from_series(read_status_labels(frame[Role.TARGET]))
    texts = [*filter(None, labels.levels)]
    outcomes = resolve_statuses(texts, status_map)

    def select_labels(selected: Collection[str | None]) -> Mask:
        return labels.map_levels(dict.fromkeys(filter(None, selected), True), False, False)

    def has_outcome(outcome: Outcome | None) -> Mask:
        return select_labels([text for text in texts if outcomes[text] is outcome])

    def has_state(expected: State) -> Mask:
        parsed = {text: parse_history_status(text, 0) for text in texts}
        return select_labels([key for key, x in parsed.items() if x and x.state is expected])

    amount, stated, repaid, default_month, closed_month, cure_month = (
        get_numbers_or_nan(frame, role)
        for role in (
            *(Role.AMOUNT, Role.BALANCE, Role.PRINCIPAL_REPAID),
            *(Role.DEFAULT_DATE, Role.CLOSED_DATE, CURE_DATE),
        )
    )
    month, days = to_month_index(as_of), _infer_days_past_due(frame, state, schedules)
    balance = np.where(np.isnan(stated), amount - np.abs(repaid), stated)
    is_settled = (stated <= 0) | (np.abs(repaid) >= FULLY_REPAID * amount) & np.isnan(stated)
    is_closed = (closed_month <= month) & ~(stated > 0)
    is_forborne = select_labels([*filter(is_forborne_status, texts)])
    is_unknown = has_outcome(None) & ~is_forborne
    is_cured_label = select_labels([*filter(is_cured, texts)])
    has_defaulted = default_month <= month
    is_repaid = has_outcome(Outcome.REPAID) & has_statuses | is_unknown & has_state(State.CLOSED)
    is_cure = is_cured_label | has_defaulted & (
        (cure_month >= default_month) | state.is_active & (state.arrears == CURRENT)
    )
    is_defaulted = (has_outcome(Outcome.DEFAULT) | has_defaulted) & ~is_cure
    is_defaulted |= (days >= DEFAULT_DAYS) | is_unknown & has_state(State.DEFAULT)
    # A flag or a blank does not say whether a loan is still open.
    has_matured = state.age >= schedules.term if schedules else np.zeros_like(is_closed)
    has_ended = is_settled | is_closed | has_matured & ~(balance > 0) & (days == 0)
    is_repaid |= has_ended & ~state.is_active & ~is_defaulted
    is_written_off = has_state(State.WRITTEN_OFF) | is_defaulted & (is_settled | is_closed)
    is_written_off |= select_labels(match_labels(written_off, texts).values())
    exclusions = {
        Exclusion.NOT_BOOKED: has_outcome(Outcome.EXCLUDED),
        Exclusion.REPAID: is_repaid & ~has_state(State.WRITTEN_OFF),
        Exclusion.WRITTEN_OFF: is_written_off,
        Exclusion.UNKNOWN_STATUS: is_unknown & ~is_defaulted & ~(stated > 0),
    }
    if Role.FORBEARANCE in frame:
        is_forborne |= read_flags(frame[Role.FORBEARANCE])
    # With no date of cure, that of the default is the earliest that it can be.
    undated_cure = np.where(is_cure, np.nan_to_num(default_month, nan=month), np.nan)
    months_since_cure = month - np.where(cure_month <= month, cure_month, undated_cure)
    return TapePositions(
        replace(state, payments=np.nan_to_num(state.payments)),
        label_exclusions(exclusions),
        is_defaulted,
        is_forborne,
        days,
        months_since_cure,
        balance,
        _count_unpaid_months(frame, days, is_defaulted | is_written_off, month),
        np.where(is_written_off, np.where(stated > 0, stated, amount - np.abs(repaid)), np.nan),
        is_unknown,
    )


def _count_unpaid_months(
    frame: pl.DataFrame, days: Floats, is_defaulted: Mask, month: int
) -> Floats:
    """Date a default by its last payment, its default date or its days past due, in that order."""
    default_month, last_month, issue_month, repaid = (
        get_numbers_or_nan(frame, role)
        for role in (Role.DEFAULT_DATE, Role.LAST_PAYMENT, Role.ISSUED, Role.PRINCIPAL_REPAID)
    )
    last_month = np.where(np.isnan(last_month) & (repaid == 0), issue_month, last_month)
    by_days = np.ceil(days / BEHIND_DAYS)
    sources = month - last_month, month - default_month + DEFAULT_DAYS // BEHIND_DAYS + 1
    dated = np.select(
        [x >= 0 for x in sources] + [days >= DEFAULT_DAYS], [*sources, by_days], np.nan
    )
    return np.where(is_defaulted, dated, by_days)


def _infer_days_past_due(
    frame: pl.DataFrame, state: LoanState, schedules: LoanSchedules | None
) -> Floats:
    """Date the arrears of a status such as 'Late (31-120 days)' from the last payment."""
    if schedules is None:
        return state.days_past_due
    unpaid_months = (state.age - state.payments) * schedules.period.months
    days = np.floor(BEHIND_DAYS * (unpaid_months - 12 / schedules.instalments_per_year) + 1e-6)
    is_undated = (state.arrears == LATE) & ~(get_numbers_or_nan(frame, Role.DAYS_PAST_DUE) > 0)
    is_undated &= ~np.isnan(get_numbers_or_nan(frame, Role.LAST_PAYMENT))
    return np.where(is_undated, np.fmax(state.days_past_due, days), state.days_past_due)
