"""Load a history, with its tape if there is one, and infer its layout."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from loanwright._runtime.exceptions import (
    ErrorCollector,
    LoanwrightError,
    OptionRef,
    format_count,
    format_names,
    make_unknown_choice_error,
)
from loanwright._runtime.progress import Progress, ignore_progress
from loanwright.credit.book.book import LoanBook
from loanwright.credit.book.role_resolution import resolve_explicit_roles
from loanwright.credit.book.schedule_inference import list_rate_units
from loanwright.credit.book.statuses import Outcome
from loanwright.credit.history.layout import HistoryLayout, join_tape, read_statuses
from loanwright.credit.history.loan_book import build_loan_book, find_varying_columns
from loanwright.credit.history.panel import LoanPanel, State
from loanwright.credit.history.partitions import iterate_partitions
from loanwright.credit.history.roles import (
    PERIOD_LEVEL_ROLES,
    find_id_column,
    match_history_roles,
    require_key_columns,
)
from loanwright.credit.history.rows import (
    SortedRows,
    check_last_dates,
    check_repeated_rows,
    convert_keyed_table,
    remove_tape_copies,
    sort_rows,
)
from loanwright.credit.history.statuses import (
    build_history_status_map,
    get_outcome,
    infer_days_per_unit,
    is_absorbing,
)
from loanwright.credit.roles import OUTCOME_ROLES, ROLE_SPECS, Role, find_named_columns
from loanwright.credit.settings import StudySettings
from loanwright.io.batches import Batches
from loanwright.io.names import find_column, require_column
from loanwright.io.options import ReadOptions
from loanwright.io.raw import RawTable
from loanwright.io.reader import TypedTable
from loanwright.io.rows import get_numbers_or_nan
from loanwright.io.rules import ColumnRule

_MIN_MATCHED_SHARE = 0.5
_MAX_STEP = 12
_MIN_SCORED_HISTORY_MONTHS = 9
_OUTCOME_KEYS = {
    "bad": Outcome.DEFAULT,
    "good": Outcome.REPAID,
    "running": Outcome.ACTIVE,
    "ignore": Outcome.EXCLUDED,
}


@dataclass(frozen=True)
class LoadedHistory:
    panel: LoanPanel
    """The whole history or, if that is very long, a random sample of its loans."""
    layout: HistoryLayout
    book: LoanBook
    """One row for each loan of `panel`: its first, with the tape's columns and its outcome."""
    file_rows: int
    sampled_share: float
    left_out: dict[str, int]
    warnings: list[str]
    settings: StudySettings
    """The settings with every choice that was made for the files filled in."""


def load_history(
    batches: Batches,
    raw_tape: RawTable | None,
    settings: StudySettings,
    progress: Progress = ignore_progress,
) -> LoadedHistory:
    keys, reading = require_key_columns(batches.first, settings.roles), settings.reading
    columns = batches.first.frame.columns
    all_columns = [*columns, *(raw_tape.frame.columns if raw_tape else ())]
    explicit_roles = _resolve_roles(settings, columns, all_columns)
    explicit_roles |= {Role.ID: keys.id, Role.PERIOD: keys.period}
    rules = _build_rules(explicit_roles, settings, all_columns)
    partitions = iterate_partitions(batches, keys.id, progress)
    sample = next(partitions)
    file_rows, sampled_share = sample.file_rows, sample.raw.frame.height / max(sample.file_rows, 1)
    rows = sort_rows(sample.raw, keys, reading, rules, settings.as_of)
    del sample
    if not settings.as_of:
        check_last_dates(rows, keys.period)
    for partition in partitions:
        check_repeated_rows(
            partition.raw, keys, reading, rules | {keys.period: rows.table.rules[keys.period]}
        )
    tape_ids, tape = pl.Series(dtype=pl.String), None
    if raw_tape:
        tape_ids, tape = read_tape(raw_tape, keys.id, columns, rules, reading, settings.roles)
    roles = match_history_roles(rows.table, tape, explicit_roles)
    layout = _infer_states(
        rows, {role: name for role, name in roles.items() if name}, tape, settings
    )
    rows = layout.clean_rows(rows)
    warnings = check_join(rows.ids, tape_ids, tape) if tape else []
    panel = layout.build_panel(rows, join_tape(rows.ids, tape_ids, tape))
    book = build_loan_book(panel, rows.table, tape, roles)
    layout = _complete_layout(layout, panel, book)
    panel = replace(
        panel,
        roles=dict(layout.roles),
        rate_scale=layout.rate_scale,
        records_closures=layout.records_closures,
    )
    outcomes = {label: get_outcome(status) for label, status in layout.statuses.items()}
    resolved: dict[str, object] = {
        key: tuple(label for label in outcomes if outcomes[label] is outcome)
        for key, outcome in _OUTCOME_KEYS.items()
    }
    resolved["roles"] = {role.value: layout.roles.get(role, "") for role in Role}
    for key, names in (("keep", settings.keep), ("drop", settings.drop)):
        resolved[key] = tuple(find_column(name, all_columns) or name for name in names)
    settings = settings.model_copy(update=resolved)
    return LoadedHistory(
        panel, layout, book, file_rows, sampled_share, rows.left_out, warnings, settings
    )


def _resolve_roles(
    settings: StudySettings, columns: list[str], all_columns: list[str]
) -> dict[Role, str]:
    errors = ErrorCollector()
    roles = resolve_explicit_roles(settings.roles, list(dict.fromkeys(all_columns)), errors)
    for role, name in roles.items():
        if name and name not in (columns if role in PERIOD_LEVEL_ROLES else all_columns):
            errors.add(f"The {role} must be a column of the history, and {name!r} is not.")
    for name in settings.reading.types:
        if not find_column(name, all_columns):
            errors.add(str(make_unknown_choice_error("column", name, all_columns)))
    errors.raise_if_any()
    return roles


def _build_rules(
    roles: Mapping[Role, str], settings: StudySettings, columns: Collection[str]
) -> dict[str, ColumnRule]:
    kinds = {name: ROLE_SPECS[role].type for role, name in roles.items() if name}
    rules = {name: ColumnRule(type=kind) for name, kind in kinds.items() if kind}
    for name, words in (settings.words or {}).items():
        rules[require_column(name, columns)] = ColumnRule(type="number", words=words)
    return rules


def read_tape(
    raw: RawTable,
    history_id: str,
    history_columns: Collection[str],
    rules: Mapping[str, ColumnRule],
    reading: ReadOptions,
    explicit_roles: Mapping[str, str],
    only: Collection[str] | None = None,
) -> tuple[pl.Series, TypedTable]:
    """Read the columns that the history lacks: its own say what was known at each date."""
    id_column = find_id_column(raw, history_id, explicit_roles)
    names = [name for name in raw.frame.columns if not find_column(name, history_columns)]
    raw = replace(raw, frame=raw.frame[list(dict.fromkeys([id_column, *names]))])
    keys, table = convert_keyed_table(raw, id_column, reading, rules, only)
    return remove_tape_copies(raw, id_column, keys, table)


def check_join(ids: pl.Series, tape_ids: pl.Series, tape: TypedTable) -> list[str]:
    """Refuse a tape that lacks most of a history's `ids`, and return a note if it lacks some."""
    missing = ids.filter(~ids.is_in(tape_ids.implode()))
    problem = f"{tape.origin.name} lacks {format_count(len(missing), 'loan')} of the history"
    if len(missing) > (1 - _MIN_MATCHED_SHARE) * len(ids):
        raise LoanwrightError(
            f"{problem}, such as {format_names(missing[:3])}, and has "
            f"{format_names(tape_ids[:3])}. Give it a row for each loan, with the ids written the "
            "same way in both files."
        )
    return [f"{problem}, for which its columns are missing."] if len(missing) else []


def _infer_states(
    rows: SortedRows, roles: dict[Role, str], tape: TypedTable | None, settings: StudySettings
) -> HistoryLayout:
    """Return a layout that can assign states."""
    frame, name = rows.table.frame, roles.get(Role.TARGET)
    if not name and Role.DAYS_PAST_DUE not in roles:
        raise LoanwrightError(
            t"No column of {rows.table.origin.name} is clearly a status or the days past due. Name "
            t"one with {OptionRef('target', 'COL')}; the columns are "
            t"{format_names(frame.columns, 20)}."
        )
    gaps = np.diff(rows.month)[np.diff(rows.loan) == 0]
    if not len(gaps) or (step := int(np.bincount(gaps).argmax())) > _MAX_STEP:
        raise LoanwrightError(
            f"{rows.table.origin.name} does not have a loan's rows in successive months, quarters "
            f"or years of {roles[Role.PERIOD]!r}, so it is not a history."
        )
    rules = rows.table.rules | (tape.rules if tape else {})
    term_roles = Role.TERM, Role.REMAINING_TERM, Role.MATURITY_DATE, Role.AMOUNT
    is_term_loan = any(role in roles or find_named_columns(role, rules) for role in term_roles)
    statuses, days_per_unit = {}, 1.0
    if name:
        labels = read_statuses(frame, name)
        days_per_unit = infer_days_per_unit(labels, rows.loan)
        statuses = build_history_status_map(
            name, labels, rows.loan, days_per_unit, is_term_loan, settings
        )
    days = get_numbers_or_nan(frame, roles.get(Role.DAYS_PAST_DUE))
    balance = get_numbers_or_nan(frame, roles.get(Role.BALANCE))
    can_close = Role.BALANCE in roles and Role.CREDIT_LIMIT not in roles
    return HistoryLayout(
        roles=roles,
        rules=rules,
        statuses=statuses,
        days_per_unit=days_per_unit,
        is_blank_current=Role.DAYS_PAST_DUE in roles and not (days == 0).any(),
        zero_balance_closes=can_close
        and is_absorbing(balance == 0, np.abs(balance) > 0, rows.loan),
        step=step,
    )


def _complete_layout(layout: HistoryLayout, panel: LoanPanel, book: LoanBook) -> HistoryLayout:
    """Add the roles of `book` that are not a tape's outcomes, and what the states show."""
    roles = {
        role: name
        for role, name in book.roles.items()
        if role is not Role.TARGET and (role not in OUTCOME_ROLES or name in panel.frame.columns)
    }
    last_rows = panel.last_rows
    has_vanished = panel.is_performing[last_rows] & (
        panel.month[last_rows] <= panel.as_of - panel.step
    )
    closed_count = int((panel.state[last_rows] == State.CLOSED).sum())
    return layout.replace(
        roles={role: name for role in Role if (name := (roles | layout.roles).get(role))},
        varying=find_varying_columns(panel),
        schedule_rules=book.schedules and book.schedules.rules,
        min_span=min(panel.as_of - int(panel.month.min()), _MIN_SCORED_HISTORY_MONTHS),
        rate_scale=_infer_rate_scale(book),
        follows_defaults=2 * (panel.is_new_default & panel.is_last).sum()
        <= panel.is_new_default.sum(),
        records_closures=closed_count >= has_vanished.sum(),
    )


def _infer_rate_scale(book: LoanBook) -> float:
    if book.schedules and not book.schedules.rules.is_rate_per_term:
        return book.schedules.rules.rate_scale
    return list_rate_units(book)[0][0].get("rate_scale", 1.0)  # type: ignore[no-any-return]
