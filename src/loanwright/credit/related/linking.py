"""Decide how a related table links to a tape: its key, its kind, and what each loan can see."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from loanwright._runtime.exceptions import LoanwrightError, OptionRef
from loanwright.credit.related import timing
from loanwright.credit.related.keys import (
    KeyMatch,
    can_ignore_leading_zeros,
    find_own_id,
    list_key_matches,
    select_key,
)
from loanwright.credit.related.sources import drop_copies
from loanwright.credit.roles import Role
from loanwright.credit.settings import RelatedSettings
from loanwright.features.aggregation.keys import (
    count_rows_by_key,
    encode_keys,
    list_keys,
    read_keys,
)
from loanwright.features.aggregation.table import TableLink
from loanwright.io.names import require_column
from loanwright.io.reader import TypedTable

_MAX_CONFLICT_SHARE = 0.05
"""With no more keys repeated than this, a table is taken to mean one row for each."""
_MIN_CONTAINED_SHARE = 0.95


@dataclass(frozen=True)
class LinkedTable:
    name: str
    table: TypedTable
    """The typed rows without copies, with the ids as text."""
    link: TableLink
    is_joined: bool
    late_columns: tuple[str, ...]
    """Columns that are written after their row's date, with no date that says when."""
    settings: RelatedSettings
    """The settings, with names as the files spell them."""


def link_table(
    tape: TypedTable,
    roles: Mapping[Role, str],
    name: str,
    table: TypedTable,
    cells: pl.DataFrame,
    settings: RelatedSettings,
) -> LinkedTable:
    """Link `table`, whose `cells` are as the file wrote them. `settings` override inference."""
    settings = _resolve_names(settings, name, tape, table)
    loan_date = settings.loan_date or timing.find_cutoff_column(tape, roles)
    has_events = timing.has_event_evidence(table, name)
    match = _find_key(tape, roles, name, table, cells, settings, has_events)
    frame = table.frame.with_columns(encode_keys(cells[match.key]))
    own_id, loan_id = None, roles.get(Role.ID)
    if loan_id and loan_id != match.loan_key:
        own_id = find_own_id(tape.frame, loan_id, match, table, cells)
    if own_id:
        frame = frame.with_columns(read_keys(cells[own_id]).alias(own_id))
    table = replace(table, frame=drop_copies(frame))
    link = TableLink(
        key=match.key,
        loan_key=match.loan_key,
        ignores_leading_zeros=can_ignore_leading_zeros(
            tape.frame[match.loan_key], list_keys(frame[match.key])
        ),
        loan_date=loan_date,
    )
    is_by_loan = match.loan_key == loan_id
    if (
        settings.kind or _infer_kind(table, name, link, settings, has_events, is_by_loan)
    ) == "join":
        date = timing.find_record_date(table) if settings.date is None else settings.date
        # A joined column is screened like the tape's own, which are also of the same day.
        same_day = settings.same_day is not False
        link = link.replace(date=loan_date and (date or None), same_day=same_day)
        return LinkedTable(name, table, link, True, (), settings)
    link = link.replace(own_id=own_id, loan_id=own_id and loan_id, same_day=bool(settings.same_day))
    if loan_date and timing.is_month_end(tape.frame[loan_date]):
        link = link.replace(truncates_cutoff=True)
    return _link_events(table, name, link, settings)


def _resolve_names(
    settings: RelatedSettings, table_name: str, tape: TypedTable, table: TypedTable
) -> RelatedSettings:
    def resolve_column(key: str, name: str) -> str:
        source = tape if key.startswith("loan_") else table
        try:
            name = require_column(name, source.frame.columns)
            if key in ("date", "closed", "loan_date") and source.rules[name].type != "date":
                raise LoanwrightError(f"{name!r} is not a date.")
        except LoanwrightError as error:
            raise LoanwrightError(f"Settings, related.{table_name}.{key}: {error}") from None
        return name

    single = ("key", "loan_key", "date", "loan_date", "closed")
    return settings.replace(
        **{key: resolve_column(key, name) for key in single if (name := getattr(settings, key))},
        known=[resolve_column("known", name) for name in settings.known],
        drop=[resolve_column("drop", name) for name in settings.drop],
    )


def _find_key(
    tape: TypedTable,
    roles: Mapping[Role, str],
    name: str,
    table: TypedTable,
    cells: pl.DataFrame,
    settings: RelatedSettings,
    has_events: bool,
) -> KeyMatch:
    matches = list_key_matches(tape, roles, table, cells, name, (settings.loan_key, settings.key))
    if not has_events:
        # More columns for the same loans, which may name the borrower too.
        by_loan = [
            match
            for match in matches
            if match.loan_key == roles.get(Role.ID)
            and match.rank[0] < 2
            and max(match.table_share, match.loan_share) >= _MIN_CONTAINED_SHARE
        ]
        matches = by_loan or matches
    return select_key(matches, table.frame, name, roles)


def _infer_kind(
    table: TypedTable,
    name: str,
    link: TableLink,
    settings: RelatedSettings,
    has_events: bool,
    is_by_loan: bool,
) -> str:
    keys = table.frame[link.key].alias("key")
    counts = count_rows_by_key(keys)
    repeated = list_keys(keys).filter(counts > 1)
    is_rare = repeated.len() <= _MAX_CONFLICT_SHARE * len(counts)
    dates = timing.list_dates(table) if settings.date is None else [*filter(None, [settings.date])]
    if repeated.is_empty():
        # One row for each loan extends the tape, whatever its columns.
        return "aggregate" if has_events and dates and not is_by_loan else "join"
    if settings.date is not None or any(timing.has_word(timing.SNAPSHOT, date) for date in dates):
        return "aggregate"
    if has_events and not is_rare:
        return "aggregate"
    # A date that is constant for each key, such as that of signing up, dates no event.
    pairs = (pl.DataFrame([keys, table.frame[date].alias("date")]).drop_nulls() for date in dates)
    varies = any(2 * (pair.n_unique() - pair["key"].n_unique()) > repeated.len() for pair in pairs)
    if is_rare:
        return "aggregate" if has_events and varies else "join"
    if varies:
        return "aggregate"
    raise LoanwrightError(
        f"The related table {name!r} has conflicting rows for {repeated.len():,} values of "
        f"{link.key!r}, such as {repeated.min()!r}, so a join would multiply the loans' rows, and "
        "no date says which rows came before an application. Keep one row for each key, or add "
        "each row's date. If every row was known at application, add "
        f'date = "" to the settings, under [related.{name!r}], to aggregate them.'
    )


def _link_events(
    table: TypedTable, name: str, link: TableLink, settings: RelatedSettings
) -> LinkedTable:
    date = settings.date
    if date is None and not (date := timing.find_row_date(table, name, link.loan_date)):
        raise LoanwrightError(
            f"The related table {name!r} has no date to say which rows came before an "
            f'application. If all did, add date = "" to the settings, under [related.{name!r}].'
        )
    if not date:
        return LinkedTable(name, table, link, False, (), settings)
    if not link.loan_date:
        raise LoanwrightError(
            t"The loans have no issue date, so rows of the related table {name!r} that came after "
            t"an application cannot be excluded. Name it with "
            t"{OptionRef('roles', {'issued': 'COL'})}. If every row was known at application, add "
            t'date = "" to the settings, under [related.{name!r}].'
        )
    is_open = bool(settings.closed) or timing.has_open_rows(table, name, date)
    closed = settings.closed
    if closed is None and is_open:
        closed = timing.find_closing_date(table, date)
    is_snapshot = timing.has_word(timing.SNAPSHOT, date) and not is_open
    late = [
        column
        for column, rule in table.rules.items()
        if rule.type != "date"
        and column not in (link.key, link.own_id, *settings.known)
        and not is_snapshot
        and timing.is_written_later(table, column, is_open, bool(closed))
    ]
    gated = [column for column in late if closed and not timing.is_written_after_closing(column)]
    link = link.replace(date=date, closed=closed or None, closed_columns=sorted(gated))
    undated = tuple(column for column in late if column not in gated)
    return LinkedTable(name, table, link, False, undated, settings)
