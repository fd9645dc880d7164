"""Select covariates from the contracts file, excluding those recorded after the sale."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl

from loanwright._runtime import limits
from loanwright._runtime.arrays import Mask
from loanwright._runtime.exceptions import LoanwrightError, OptionRef, format_names
from loanwright.features.recipe_fitting import fit_recipe
from loanwright.features.variables import Variable
from loanwright.io.names import require_column, split_words
from loanwright.io.reader import TypedTable
from loanwright.io.role_tables import RoleTable
from loanwright.io.targets import UNTREATED, as_labels, match_labels
from loanwright.io.usability import find_unusable_columns, resolve_columns
from loanwright.repayment.data.book import ContractBook
from loanwright.repayment.data.contracts import locate_row
from loanwright.repayment.data.segments import build_segmentations
from loanwright.repayment.options import FitOptions
from loanwright.screening.protected_attributes import is_protected

_POST_SALE_WORDS = {
    *("status", "paid", "repaid", "collected", "balance", "outstanding", "remaining", "arrears"),
    *("overdue", "late", "dpd", "delinquent", "default", "defaulted", "written", "writeoff"),
    *("closed", "repossessed", "unlocked", "locked", "last", "latest", "current", "active"),
    *("stopped", "churned", "completed", "outcome", "unpaid"),
}
_MAX_PAYMENT_CORRELATION = 0.95
_COVARIATE_ROLES = "principal", "rate", "term"


def choose_covariates(
    book: ContractBook, file: RoleTable, rows: pl.Series, options: FitOptions, drop: Collection[str]
) -> tuple[ContractBook, list[str], dict[str, str]]:
    """Return `book` with covariates and segments, the covariates' names, and each exclusion.

    `rows` indexes the contracts of `book` in `file`.
    """
    table, names = file.table, file.table.frame.columns
    keep, drop = resolve_columns(options.keep, names), [name for name in drop if name in names]
    used = {column for role, column in file.roles.items() if role not in _COVARIATE_ROLES}
    used.add(require_column(options.treatment, names) if options.treatment else "")
    frame = pl.DataFrame([column.gather(rows) for column in table.frame if column.name not in used])
    excluded = find_unusable_columns(
        TypedTable(frame, table.rules, table.origin, (), {}), keep, drop
    )
    for name, column in frame.to_dict().items():
        if name in excluded or name in keep:
            continue
        if is_protected(column):
            excluded[name] = "Appears to be a protected attribute"
        elif name not in file.roles.values() and (
            _POST_SALE_WORDS & set(split_words(name)) or _is_payment_proxy(column, book)
        ):
            excluded[name] = (
                f"Appears to be recorded after the sale. If not, pass {OptionRef('keep')}"
            )
    columns = {column.name: column for column in frame if column.name not in excluded}
    segments = build_segmentations(columns.values())
    if np.isfinite(book.total_due / book.due).all():
        # The amount due and the periods to pay carry the same information.
        redundant = {file.roles.get("principal"), file.roles.get("term")} - set(keep)
        columns = {name: column for name, column in columns.items() if name not in redundant}
    for name, values in (("amount due", book.due), ("periods to pay", book.total_due / book.due)):
        columns[name] = pl.Series(
            np.where(np.isfinite(values), values.round(6), np.nan), nan_to_null=True
        )
    variables = [
        Variable(name, "category")
        if column.dtype == pl.String
        else Variable(name, "number", ("number", name))
        for name, column in columns.items()
    ]
    recipe = fit_recipe(variables, frame := pl.DataFrame(columns)).recipe
    names = [term.name for term in recipe.terms["linear"]]
    limits.COVARIATES.check(len(names), f"The design from {file.name}")
    values = recipe.build_matrix(frame, "linear")
    centred = np.ascontiguousarray(values - values.mean(axis=0)).round(6)
    return replace(book, covariates=centred, segments=segments), names, excluded


def _is_payment_proxy(column: pl.Series, book: ContractBook) -> bool:
    if not column.dtype.is_numeric():
        return False
    measures = {"paid": book.paid, "unpaid": book.unpaid, "balance": book.balance}
    frame = pl.DataFrame(measures).with_columns(value=column, share=book.paid / book.total_due)
    correlations = [pl.corr(name, "value", method="spearman") for name in [*measures, "share"]]
    return bool((np.abs(frame.select(correlations).to_numpy()) >= _MAX_PAYMENT_CORRELATION).any())


def read_treated_mask(file: RoleTable, rows: pl.Series, name: str, treated: object) -> Mask:
    """Return whether each of `rows` has the value `treated` in the column `name`."""
    name = require_column(name, file.table.frame.columns)
    labels = as_labels(file.table.frame[name].gather(rows))
    if labels.has_nulls():
        location = locate_row(file, rows.filter(labels.is_null()).to_frame())
        raise LoanwrightError(f"{location}: the treatment {name!r} is missing.")
    arms = labels.unique().sort().to_list()
    problem = f"The treatment {name!r} holds {format_names(arms)}"
    if len(arms) != 2:
        raise LoanwrightError(f"{problem}. It must have two values, treated and untreated.")
    named = match_labels([*UNTREATED, "0", "n"] if treated is None else [str(treated)], arms)
    matches = [arm for arm in arms if (arm in named.values()) != (treated is None)]
    if len(matches) != 1:
        raise LoanwrightError(
            t"{problem}. Name the treated one with {OptionRef('treated', 'VALUE')}."
        )
    return np.asarray(labels.eq(matches[0]).to_numpy())
