"""Split any table into a target and its candidate predictors."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats, Ints
from loanwright._runtime.exceptions import LoanwrightError, OptionRef, format_count, format_names
from loanwright.io.names import find_column, require_column, split_name, split_words
from loanwright.io.options import ReadOptions
from loanwright.io.ordering import sort_canonically
from loanwright.io.personal_data import is_birth_name
from loanwright.io.reader import TypedTable, read_table
from loanwright.io.roles import match_roles
from loanwright.io.sources import Source
from loanwright.io.targets import Target, read_target
from loanwright.io.usability import (
    IDENTIFIER,
    find_unusable_columns,
    list_public_notes,
    resolve_columns,
)
from loanwright.screening.borrowers import (
    build_person_keys,
    find_borrower_column,
    find_borrower_labels,
    find_copies,
    get_repeated_groups,
    link_rows,
)
from loanwright.screening.decisions import find_decision_column, find_declined_mask
from loanwright.screening.leakage import LeakageData, find_leaks, is_outcome_date
from loanwright.screening.loan_roles import AMOUNT, FILLER_WORDS, RATE, TERM
from loanwright.screening.options import DatasetOptions
from loanwright.screening.weights import find_weight_column, read_weights

_MIN_ROWS = 10
_CREDIT_WORDS = {
    "default",
    "defaulted",
    "bad",
    "loan",
    "charged",
    "written",
    "delinquent",
    "repaid",
}
_ISSUE_WORDS = {
    *("issue", "issued", "origination", "originated"),
    *("vintage", "disbursed", "disbursement"),
}


@dataclass(frozen=True)
class Dataset:
    """The rows that have a target, in an order that does not depend on the file's."""

    table: TypedTable
    frame: pl.DataFrame
    target: Target
    y: Floats
    weight: Floats
    groups: Ints | None
    """Rows of one `group`, and exact copies, share an index. None if all are independent."""
    predictors: list[str]
    """Numbers and categories, in the file's order."""
    dropped: dict[str, str]
    time: str | None
    group: str | None
    notes: list[str]

    def is_category(self, name: str) -> bool:
        return self.frame[name].dtype == pl.String

    def encode_levels(self, name: str) -> Ints:
        """Number the distinct values of column `name` from 0 in sorted order, with missing last."""
        ranks = self.frame[name].alias("value").rank("dense").cast(pl.Int64) - 1
        return np.asarray(ranks.fill_null(ranks.n_unique() - 1).to_numpy(), dtype=np.intp)


def read_dataset(
    source: Source,
    read_options: ReadOptions,
    target: str,
    options: DatasetOptions,
    keeps_codes: bool = False,
) -> Dataset:
    """Read `source`. Predictors' special values are codes if `keeps_codes`, and else missing."""
    role_names = [name for name in (target, options.weight, options.time, options.group) if name]
    table = read_table(
        source, read_options, lambda name: keeps_codes and not find_column(name, role_names)
    )
    columns = table.frame.columns
    target, keep = require_column(target, columns), resolve_columns(options.keep, columns)
    dropped = find_unusable_columns(table, keep, resolve_columns(options.drop, columns))

    frame, notes = sort_canonically(table.frame), []
    target_coding, y = read_target(frame[target], options.bad, binary=None)
    if missing_count := int(np.isnan(y).sum()):
        notes.append(f"Excluded {format_count(missing_count, 'row')} with no {target}.")
        frame, y = frame.filter(~np.isnan(y)), y[~np.isnan(y)]
    others = [name for name in columns if name != target and name not in keep]
    is_credit = target_coding.binary and bool(_CREDIT_WORDS.intersection(split_name(target)))
    if is_credit and (decision := find_decision_column(frame, others, y == 1)):
        is_booked = ~find_declined_mask(frame[decision])
        declined_count = int((~is_booked).sum())
        notes.append(f"Excluded {format_count(declined_count, 'row')} that {decision} declines.")
        frame, y, dropped[decision] = frame.filter(is_booked), y[is_booked], "The lender's decision"
    _check_row_count(y, target_coding)

    def resolve_column(requested: str | None, find: Callable[[], str | None]) -> str | None:
        if requested is None:
            return find()
        return require_column(requested, columns) if requested else None

    def suggest_options(name: str) -> tuple[OptionRef, OptionRef]:
        return OptionRef("weight", name), OptionRef("keep", [name])

    suggest = suggest_options if is_credit else None
    candidates = others if target_coding.binary else []
    weight = resolve_column(options.weight, lambda: find_weight_column(frame, candidates, suggest))
    group = resolve_column(options.group, lambda: find_borrower_column(frame, others))
    outcome = y if target_coding.binary else None
    time = resolve_column(options.time, lambda: _find_time_column(frame, outcome))
    if group:
        labels = find_borrower_labels(frame, group, 0.5)
        labels = [name for name in labels if name in others and frame[name].dtype == pl.String]
        reason = f"{IDENTIFIER}: it has one value for each {group}"
        dropped = dict.fromkeys(labels, reason) | dropped
    for role, name in {"weight": weight, "group": group, "time": time}.items():
        if name:
            dropped[name] = f"The {role} of each row"
    dropped.pop(target, None)

    predictors = [name for name in columns if name not in dropped and name != target]
    copies = find_copies(frame, [*predictors, *filter(None, [time])])
    keys = [frame[group]] if group else build_person_keys(frame) * (options.group is None)
    groups = get_repeated_groups(link_rows(copies, keys))
    if copy_count := int((copies != np.arange(len(y))).sum()):
        subject = format_count(copy_count, "row")
        notes.append(f"{subject} are exact copies of another. No split separates them.")
    if group and groups is not None:
        notes.append(f"No split separates the rows of one {group}.")
    notes += [f"Rows are weighted by {weight}."] * bool(weight)
    if target_coding.binary:
        suspects = [name for name in predictors if name not in keep]
        data = _assign_roles(LeakageData(frame, y, groups), table, time, is_credit)
        # Later dates predict nothing here, but give the leakage screen each loan's duration.
        dates = [name for name, rule in table.rules.items() if rule.type == "date" and name != time]
        for name, evidence in find_leaks(data, [*suspects, *dates], options.seed).items():
            dropped[name] = f"Leaks the outcome: {evidence}"
        predictors = [name for name in predictors if name not in dropped]
    if not predictors:
        reasons = "".join(f" {name!r}: {reason}." for name, reason in list(dropped.items())[:8])
        raise LoanwrightError(f"No column is left to predict {target!r} with.{reasons}")
    return Dataset(
        table=table,
        frame=frame,
        target=target_coding,
        y=y,
        weight=read_weights(frame[weight]) if weight else np.ones(len(y)),
        groups=groups,
        predictors=predictors,
        dropped={name: dropped[name] for name in columns if name in dropped},
        time=time,
        group=group,
        notes=[*list_public_notes(table, dropped), *notes, *target_coding.notes],
    )


def _check_row_count(y: Floats, target: Target) -> None:
    if len(y) < _MIN_ROWS:
        raise LoanwrightError(
            f"Too few rows: {len(y)} have a {target.name!r}, and {_MIN_ROWS} are needed."
        )
    if target.binary and (rarer := int(min(y.sum(), (1 - y).sum()))) < _MIN_ROWS:
        raise LoanwrightError(
            f"Too few of one class: {target.name!r} has {format_count(rarer, 'such row')}, and "
            f"{_MIN_ROWS} are needed."
        )


def _assign_roles(
    data: LeakageData, table: TypedTable, time: str | None, is_credit: bool
) -> LeakageData:
    types = {name: rule.type for name, rule in table.rules.items()}
    specs = {"amount": AMOUNT, "term": TERM, "rate": RATE}
    roles = match_roles(specs, types, FILLER_WORDS, data.frame, types)
    return replace(
        data,
        amount_column=roles.get("amount"),
        term_column=roles.get("term"),
        rate_column=roles.get("rate"),
        issue_column=time if time and types[time] == "date" else None,
        is_credit_outcome=is_credit or len(roles) > 1,
    )


def _find_time_column(frame: pl.DataFrame, outcome: Floats | None) -> str | None:
    """Return the only varying date or, among several, the issue date; never an outcome date."""
    dated = [column for column in frame if column.dtype.is_temporal()]
    varying = [column for column in dated if column.alias("x").drop_nulls().n_unique() > 1]
    dates = [column.name for column in varying if not is_outcome_date(column, outcome)]
    dates = [name for name in dates if not is_birth_name(name)]
    dates = dates or [column.name for column in frame if _is_period_number(column)]
    issued = list(filter(_is_issue_date_name, dates))
    if len(issued or dates) > 1:
        raise LoanwrightError(
            t"Any of {format_names(issued or dates)} could be the time of a row. Name it with "
            t"{OptionRef('time', 'COL')}, or pass {OptionRef('time')}= if the rows have no order."
        )
    return next(iter(issued or dates), None)


def _is_issue_date_name(name: str) -> bool:
    return not _ISSUE_WORDS.isdisjoint(split_name(name)) or split_words(name) == ["date"]


def _is_period_number(column: pl.Series) -> bool:
    """Whether `column` holds calendar years or numbered periods, and is named as such."""
    name_words = set(split_words(column.name)) - _ISSUE_WORDS
    values = column.alias("time").drop_nulls()
    if not values.dtype.is_integer() or values.n_unique() < 2:
        return False
    is_year_name = name_words <= {"year", "yr", "fiscal", "calendar"}
    return (is_year_name and values.is_between(1900, 2100).all()) or name_words == {"period"}
