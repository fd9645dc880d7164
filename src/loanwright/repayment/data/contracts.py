"""A contracts file as one row of terms for each contract."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from loanwright._runtime.exceptions import LoanwrightError, format_count, format_names
from loanwright.calendar import Period
from loanwright.io.names import require_column
from loanwright.io.role_tables import NAME_FILLERS, RoleTable
from loanwright.io.roles import match_roles
from loanwright.repayment.data.roles import LOAN_ROLES

_FILLERS = (*NAME_FILLERS, "loan", "contract", "original", "in", "months", "pct", "percent")
TERMS_SCHEMA = {
    "contract_id": pl.String,
    "row": pl.UInt32,
    "start_date": pl.Date,
    "total_due": pl.Float64,
    "due_per_period": pl.Float64,
    "observed_until": pl.Date,
    "principal": pl.Float64,
    "rate": pl.Float64,
    "term": pl.Float64,
    "closed_date": pl.Date,
    "paid_to_date": pl.Float64,
}


def assign_loan_roles(file: RoleTable, overrides: Mapping[str, str]) -> RoleTable:
    """Add `LOAN_ROLES`. A column such as `term` that holds labels stays a covariate."""
    frame, types = file.table.frame, {name: rule.type for name, rule in file.table.rules.items()}
    free_columns, roles = set(frame.columns) - set(file.roles.values()), {}
    for role, spec in LOAN_ROLES.items():
        if not overrides.get(role):
            continue
        column = roles[role] = require_column(overrides[role], frame.columns)
        if types[column] != spec.type and frame[column].count():
            raise LoanwrightError(
                f"{file.name}: {column!r} cannot be the {role}, as its values are not {spec.type}s."
            )
    specs = {role: spec for role, spec in LOAN_ROLES.items() if role not in overrides}
    roles |= match_roles(specs, free_columns - set(roles.values()), _FILLERS, frame, types)
    return replace(file, roles=file.roles | roles)


def read_terms(file: RoleTable, period: Period) -> pl.DataFrame:
    """Return the columns of `TERMS_SCHEMA`, null where absent. `row` is the index in `file`."""
    rows = file.by_role
    for unit in (Period.MONTH, Period.WEEK, Period.DAY):
        if (role := f"due_per_{unit}") in rows and "due_per_period" not in rows:
            rows = rows.with_columns(due_per_period=pl.col(role) * (period.days / unit.days))
    rows = rows.select(
        (pl.col(name) if name in rows else pl.lit(None)).cast(dtype).alias(name)
        for name, dtype in TERMS_SCHEMA.items()
    )
    is_distinct = file.table.frame.select(pl.struct(pl.all()).is_first_distinct()).to_series()
    return rows.filter(is_distinct & rows["contract_id"].is_not_null())


def select_started_contracts(
    terms: pl.DataFrame, file: RoleTable, as_of: dt.date
) -> tuple[pl.DataFrame, list[str]]:
    """Return the validated contracts that had started by `as_of`, and notes."""
    terms, notes = terms.filter((pl.col("start_date") <= as_of).fill_null(True)), []
    if (duplicates := terms.filter(~pl.col("contract_id").is_first_distinct())).height:
        raise LoanwrightError(
            f"{locate_row(file, duplicates)}: the contract "
            f"{format_names(duplicates['contract_id'][:1])} is listed again with other values. "
            "Keep one row."
        )
    for name in ("total_due", "due_per_period", "principal", "term"):
        if (negative := terms.filter(pl.col(name) < 0)).height:
            raise LoanwrightError(f"{locate_row(file, negative)}: {name} is negative.")
        terms = terms.with_columns(pl.col(name).replace(0, None))
        if 0 < (null_count := terms[name].null_count()) < terms.height:
            notes.append(f"{name} is missing or zero for {format_count(null_count, 'contract')}.")
    return terms, notes


def match_ids(payment_ids: pl.Series, contract_ids: pl.Series) -> pl.Series:
    """Respell `payment_ids` as in `contract_ids`, because a spreadsheet may drop leading zeros."""
    payments, contracts = (
        ids.str.replace(r"^0+(\d+)$", "${1}") for ids in (payment_ids, contract_ids)
    )
    if contracts.n_unique() < contracts.len():
        return payment_ids
    return payments.replace_strict(contracts, contract_ids, default=payment_ids)


def locate_row(file: RoleTable, rows: pl.DataFrame) -> str:
    """Return the file name and line of the first of `rows`."""
    return f"{file.name}, {file.raw.format_location(rows['row'][0])}"
