"""Refuse a tape whose columns, units or date would misprice it, and flag assumed values.

A tape often comes from another system than the study's file. The reader would fill its gaps with
typical values, which a price cannot rest on.
"""

from collections.abc import Iterator

import numpy as np

from loanwright._runtime.arrays import Mask
from loanwright._runtime.exceptions import (
    ErrorCollector,
    Message,
    OptionRef,
    format_count,
    format_names,
)
from loanwright.credit.positions.assumptions import TapeBatch, compute_scheduled_share
from loanwright.credit.roles import Role, find_named_columns
from loanwright.io.rows import get_numbers_or_nan, to_month_index

_MIN_LOANS = 5
"""Fewer loans do not show the unit of a column."""
_MAX_BALANCE_RATIO = 30
_MAX_FUTURE_SHARE = 0.01
_DESCRIPTIONS = {
    Role.TARGET: "status",
    Role.ISSUED: "issue date",
    Role.TERM: "term",
    Role.RATE: "interest rate",
    Role.BALLOON: "balloon",
    Role.PRINCIPAL_REPAID: "principal repaid",
}


def check_tape(batch: TapeBatch) -> None:
    problems = ErrorCollector()
    for message in (*_find_renamed_columns(batch), *_check_issue_dates(batch)):
        problems.add(message)
    problems.raise_if_any()
    for message in () if batch.options.trust_scale else _check_units(batch):
        problems.add(t"{message} If the tape is right, pass {OptionRef('trust_scale', True)}.")
    problems.raise_if_any()


def find_assumed_loans(batch: TapeBatch) -> Iterator[tuple[str, Mask]]:
    """Yield the note of each assumption, with the loans that are valued on it."""
    is_performing = _select_performing(batch)
    if (is_unknown := is_performing & batch.positions.has_unknown_status).any():
        statuses = batch.typed[Role.TARGET].filter(is_unknown).unique(maintain_order=True)
        note = f"of an unknown status ({format_names(statuses, 5)}) taken as performing"
        yield f"{note} ({OptionRef('running')}, {OptionRef('written_off')})", is_unknown
    if schedules := batch.schedules:
        note = f"with no term taken to run for {schedules.rules.typical_months:.3g} months"
        yield note, is_performing & np.isnan(schedules.months)
        yield "past maturity and not in arrears taken to be due next period", _select_matured(batch)
    yield "issued after the valuation date taken as new", _select_future(batch)


def _select_performing(batch: TapeBatch) -> Mask:
    is_open = batch.positions.exclusion.is_null().to_numpy()
    return np.asarray(is_open & ~batch.positions.is_defaulted)


def _select_matured(batch: TapeBatch) -> Mask:
    assert batch.schedules
    positions, schedules = batch.positions, batch.schedules
    is_current = _select_performing(batch) & ~(positions.days_past_due > 0)
    is_matured = (positions.state.age > schedules.term) & ~np.isnan(schedules.months)
    return np.asarray(is_current & is_matured)


def _select_future(batch: TapeBatch) -> Mask:
    month = to_month_index(batch.options.as_of) if batch.options.as_of else np.inf
    return _select_performing(batch) & (get_numbers_or_nan(batch.typed, Role.ISSUED) > month)


def _is_majority(row_mask: Mask, population: Mask) -> bool:
    count = int((row_mask & population).sum())
    return count >= _MIN_LOANS and 2 * count > int(population.sum())


def _find_renamed_columns(batch: TapeBatch) -> Iterator[Message]:
    """Name each column of the study that the tape lacks, if it has one of the same role."""
    model, cells = batch.model, batch.cells
    studied = (model.baseline.roles if model.baseline else {}) | (
        model.timing.roles if model.timing else {}
    )
    used = {*model.column_names, *studied.values(), *batch.roles.values(), model.id_column}
    unused = [name for name in cells.columns if name not in used]
    for role, description in _DESCRIPTIONS.items():
        name = studied.get(role)
        is_redundant = role is Role.PRINCIPAL_REPAID and Role.BALANCE in batch.roles
        if name not in model.column_names or name in cells or is_redundant:
            continue
        if role in batch.options.roles:
            continue
        for column in find_named_columns(role, unused):
            # One date on every row is that of the export.
            if role is not Role.ISSUED or cells[column].n_unique() > 1:
                yield (
                    t"The tape lacks {name!r}, the study's {description}, and has {column!r}. If "
                    t"they are the same, pass "
                    t"{OptionRef('rename', {column: name})}. If not, remove the column."
                )
                break


def _check_issue_dates(batch: TapeBatch) -> Iterator[Message]:
    count = int(_select_future(batch).sum())
    if count > _MAX_FUTURE_SHARE * _select_performing(batch).sum():
        yield (
            t"{OptionRef('as_of')} is {batch.options.as_of}, but the tape has "
            t"{format_count(count, 'loan')} issued later, up to "
            t"{batch.typed[Role.ISSUED].max()!s:.10}. Give the date of the tape's balances."
        )


def _check_units(batch: TapeBatch) -> Iterator[str]:
    if not (schedules := batch.schedules):
        return
    rules, positions, is_performing = schedules.rules, batch.positions, _select_performing(batch)
    for column, is_unusable, typical in (
        (rules.rate_column, ~schedules.is_priced, f"{rules.typical_rate:.4g}"),
        (rules.term_column, np.isnan(schedules.months), f"{rules.typical_months:.3g} months"),
    ):
        if column and column in batch.cells:
            cells = batch.cells[column]
            if _is_majority(
                is_unusable, is_stated := is_performing & cells.is_not_null().to_numpy()
            ):
                example = str(cells.filter(is_stated & is_unusable)[0])
                yield (
                    f"Most values of {column!r}, such as {example!r}, are far from the study's "
                    f"typical {typical}. Write them in the study's unit."
                )
    has_date = batch.options.as_of or positions.state.is_active.any()
    if has_date and _is_majority(_select_matured(batch), is_performing):
        yield (
            "Most performing loans are past maturity: their median term is "
            f"{np.nanmedian(schedules.months[is_performing]):.3g} months. Write the term in the "
            "study's unit, and give the date of the tape's balances."
        )
        return
    amount = get_numbers_or_nan(batch.typed, Role.AMOUNT)
    scheduled = amount * compute_scheduled_share(schedules, positions.state)
    is_known = is_performing & (positions.balance > 0) & (scheduled > 0)
    is_far = positions.balance > _MAX_BALANCE_RATIO * amount
    is_far |= _MAX_BALANCE_RATIO * positions.balance < scheduled
    if _is_majority(is_far, is_known):
        yield (
            f"The median balance is {np.median(positions.balance[is_known]):,.2f}, and the median "
            f"amount lent is {np.median(amount[is_known]):,.2f}. Write both in the same unit."
        )
