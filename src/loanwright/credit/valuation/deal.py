"""What a buyer's limits and a facility add to a valuation."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from loanwright._runtime.exceptions import LoanwrightError, OptionRef
from loanwright._runtime.files import PathLike
from loanwright.credit.positions.batch import SEGMENT_PREFIX
from loanwright.credit.valuation.book import ValuedBook
from loanwright.credit.valuation.facility.grouping import LoanGroups, group_loans
from loanwright.credit.valuation.facility.reading import parse_terms, read_facility
from loanwright.credit.valuation.facility.terms import FacilityTerms
from loanwright.credit.valuation.options import ValuationOptions
from loanwright.io.names import find_column
from loanwright.io.rows import as_floats
from loanwright.reporting.blocks import Page
lazy from loanwright.credit.valuation.facility.facility import FacilityRun
lazy from loanwright.credit.valuation.facility.report import (
    build_facility_opening,
    build_facility_sections,
)
lazy from loanwright.credit.valuation.selection.report import (
    build_selection_section,
    describe_selection,
)
lazy from loanwright.credit.valuation.selection.results import SelectionSummary

type FacilitySource = PathLike | Mapping[str, Any]

_COMPUTED_COLUMNS = ("balance", "days_past_due", "remaining_months", "remaining_pd")
_STANDARD_SEGMENTS = ("arrears", "vintage", "term", "grade")


@dataclass(frozen=True)
class Deal:
    selection: SelectionSummary | None
    facility: FacilityRun | None

    def extend_report(self, page: Page, model_correlation: float | None) -> Page:
        """`model_correlation` is None if the user set the correlation, or for a ledger."""
        (lead, *opening), sections = page.opening, [*page.sections]
        if self.facility:
            opening += build_facility_opening(self.facility.summary, model_correlation)
            sections[:0] = build_facility_sections(self.facility.summary, self.facility.months)
        if self.selection:
            opening.insert(0, describe_selection(self.selection))
            sections.insert(0, build_selection_section(self.selection))
        return replace(page, opening=[lead, *opening], sections=sections)


def load_terms(facility: FacilitySource) -> FacilityTerms:
    if isinstance(facility, Mapping):
        return parse_terms(dict(facility), "facility")
    return read_facility(Path(facility))


def request_columns(options: ValuationOptions, terms: FacilityTerms | None) -> ValuationOptions:
    """Return the options that make a reader keep each column that a rule or a limit names."""
    rules = terms.list_rules() if terms else []
    names = [*options.max_share, *(rule.column for _, rule in rules)]
    from_file = [name for name in names if name not in _COMPUTED_COLUMNS]
    return options.replace(by=tuple(dict.fromkeys([*options.by, *from_file])))


def detach_columns(book: ValuedBook, options: ValuationOptions) -> tuple[ValuedBook, pl.DataFrame]:
    """Return the book without the segments that `request_columns` added, and the rules' columns."""
    loans = book.loans
    segments = {
        name.removeprefix(SEGMENT_PREFIX): name
        for name in loans.columns
        if name.startswith(SEGMENT_PREFIX)
    }
    reported = {*_STANDARD_SEGMENTS, *(find_column(name, segments) for name in options.by)}
    columns = {name: loans[name] for name in _COMPUTED_COLUMNS if name in loans}
    columns = {name: loans[column] for name, column in segments.items()} | columns
    book = copy.copy(book)
    book.loans = loans.drop(column for name, column in segments.items() if name not in reported)
    return book, pl.DataFrame(columns)


def group_book(terms: FacilityTerms, book: ValuedBook, columns: pl.DataFrame) -> LoanGroups:
    if not book.basis:
        raise LoanwrightError(
            t"{OptionRef('facility')} lends against balances, and this book has none. Fit the "
            t"ledger with a contracts file that has total_due."
        )
    loans = book.loans
    balance, in_arrears = np.nan_to_num(as_floats(loans["balance"])), loans["days_past_due"] > 0
    is_defaulted = loans["is_defaulted"].to_numpy()
    return group_loans(
        terms, columns, balance, is_defaulted, in_arrears.fill_null(False).to_numpy()
    )
