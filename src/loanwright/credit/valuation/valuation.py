"""`value`: what a book of loans is worth, from a model and a tape, or from a fitted ledger."""

import datetime as dt
import io
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Unpack

import numpy as np
import polars as pl

from loanwright._runtime.files import PathLike
from loanwright._runtime.progress import Progress, ignore_progress
from loanwright.credit.positions.batch import SEGMENT_PREFIX
from loanwright.credit.related.sources import RelatedSources, list_related_paths
from loanwright.credit.scoring.model import ScoringModel
from loanwright.credit.valuation.deal import (
    Deal,
    FacilitySource,
    detach_columns,
    group_book,
    load_terms,
    request_columns,
)
from loanwright.credit.valuation.options import ValuationOptions
from loanwright.credit.valuation.paths import CashPaths
from loanwright.credit.valuation.results import ValuationSummary
from loanwright.credit.valuation.sources import read_book
from loanwright.credit.valuation.summary import summarise_valuation, tabulate_cash_flows
from loanwright.credit.valuation.workbook import build_sheets
from loanwright.io.options import ReadKeywords, parse_options
from loanwright.io.sources import Source, select_paths
from loanwright.io.writer import escape_formulas
from loanwright.reporting.blocks import Page
from loanwright.reporting.formula_sheets import render_formula_sheets
from loanwright.reporting.result import DataclassResult
lazy from loanwright.credit.valuation.facility.facility import run_facility
lazy from loanwright.credit.valuation.facility.results import FacilitySummary
lazy from loanwright.credit.valuation.facility.tables import build_facility_sheets
lazy from loanwright.credit.valuation.report import build_valuation_report
lazy from loanwright.credit.valuation.selection.results import SelectionSummary
lazy from loanwright.credit.valuation.selection.selection import select_loans
lazy from loanwright.repayment.inference.fit import RepaymentFit

_LOAN_COLUMNS = (
    *("id", "status", "balance", "present_value", "price", "accrued_interest", "expected_cash"),
    *("expected_loss", "remaining_pd", "prepayment_probability", "lgd", "remaining_months"),
    *("days_past_due", "selected", "cost"),
)


@dataclass(frozen=True, repr=False)
class Valuation(ValuationSummary, DataclassResult):
    command = "value"

    loans: pl.DataFrame = field(repr=False)
    excluded_loans: pl.DataFrame = field(repr=False)
    cash_flows: pl.DataFrame = field(repr=False)
    paths: CashPaths = field(repr=False)
    deal: Deal = field(repr=False)
    sources: list[Path] = field(repr=False)

    @property
    def cash_paths(self) -> pl.DataFrame:
        """A row for each path and date."""
        paths = self.paths
        count, month_count = paths.interest.shape
        columns = {
            "path": np.arange(1, count + 1).repeat(month_count),
            "date": np.tile(np.array(paths.dates, "datetime64[D]"), count),
            "cash": paths.cash.ravel(),
        }
        if self.basis:
            names = "interest", "principal", "prepayment", "recoveries", "defaulted", "balance"
            columns |= {name: getattr(paths, name).ravel() for name in names}
        return pl.DataFrame(columns)

    @property
    def selection(self) -> SelectionSummary | None:
        """The chosen loans' spend, gain and limits, if a limit was given."""
        return self.deal.selection

    @property
    def facility(self) -> FacilitySummary | None:
        """The tranches, triggers and borrowing base, if a facility was given."""
        return self.deal.facility.summary if self.deal.facility else None

    def to_dict(self) -> Mapping[str, object]:
        sections = {"selection": self.selection, "facility": self.facility}
        return {**super().to_dict(), **{key: item for key, item in sections.items() if item}}

    def build_report(self) -> Page:
        page = build_valuation_report(self, self.cash_flows, self.paths)
        # Only a study's model has a correlation of its own, beside that of prepayment.
        is_estimated = (
            "correlation" not in self.overridden and "prepayment_correlation" in self.assumptions
        )
        correlation = self.assumptions.get("correlation") if is_estimated else None
        return self.deal.extend_report(page, correlation)

    def render_files(self, directory: Path) -> dict[str, str | bytes]:
        files = super().render_files(directory)
        frames = {
            "loans": self.loans,
            "excluded": self.excluded_loans,
            "cash_flows": self.cash_flows,
        }
        sheets = build_sheets(self, self.cash_flows)
        if facility := self.deal.facility:
            frames["facility"] = facility.months
            sheets |= build_facility_sheets(facility.summary, facility.months)
            facility.paths.write_parquet(stream := io.BytesIO())
            files["facility_paths.parquet"] = stream.getvalue()
        for name, frame in frames.items():
            escape_formulas(frame).write_csv(stream := io.BytesIO())
            files[f"{name}.csv"] = stream.getvalue()
        self.cash_paths.write_parquet(stream := io.BytesIO())
        workbook = render_formula_sheets(sheets)
        return files | {"cash_paths.parquet": stream.getvalue(), "valuation.xlsx": workbook}


def value_portfolio(
    model: PathLike | ScoringModel | RepaymentFit,
    loans: Source | None = None,
    *,
    history: Source | None = None,
    related: RelatedSources | None = None,
    discount_rate: float = 0.1,
    price: float | None = None,
    servicing: float | None = None,
    as_of: dt.date | str | None = None,
    facility: FacilitySource | None = None,
    max_spend: float | None = None,
    max_loss: float | None = None,
    max_share: Mapping[str, float] | None = None,
    default_rate: float | None = None,
    prepayment_rate: float | None = None,
    severity: float | None = None,
    recovery_lag: int | None = None,
    correlation: float | None = None,
    default_multiple: float = 1.0,
    interest_rate: float | None = None,
    life: int | None = None,
    paths: int = 1000,
    seed: int = 0,
    by: Sequence[str] | str | None = None,
    refreshed: Mapping[str, str] | None = None,
    roles: Mapping[str, str] | None = None,
    running: Sequence[str] | str | None = None,
    written_off: Sequence[str] | str | None = None,
    early_roll_rate: float | None = None,
    late_roll_rate: float | None = None,
    using: str | None = None,
    rename: Mapping[str, str] | None = None,
    trust_scale: bool = False,
    progress: Progress = ignore_progress,
    **reading: Unpack[ReadKeywords],
) -> Valuation:
    """Project a book's cash flows, and give its present value, price and yield.

    Parameters
    ----------
    model : path, ScoringModel or RepaymentFit
        A study's model or its `model.json`; or a forecast's `fit` or its `fit.json`.
    loans : path or DataFrame, optional
        A tape, or a history if the model was fitted on one. A fit takes none.
    history : path or DataFrame, optional
        The history of the tape's loans, for a model that was fitted on one.
    related : list or dict of path or DataFrame, optional
        The related tables that the model was fitted with.
    discount_rate : float, default 0.1
        The effective annual rate at which cash is discounted, over actual days / 365.
    price : float, optional
        The price paid, with accrued interest, as a share of the balance. By default, the value.
    servicing : float, optional
        The servicing cost, as a share of collections. By default, the study's, or 0 for a fit.
    as_of : date or str, optional
        The valuation date. By default, the file's latest.
    facility : path or dict, optional
        A facility's TOML file, or its keys. Its waterfall is run on every path.
    max_spend : float, optional
        Choose the loans with the highest expected gain that cost at most this, at `price` or par.
    max_loss : float, optional
        Choose loans whose mean loss on the worst 5% of paths is at most this share of the spend.
    max_share : dict, optional
        Choose loans with at most this share of the spend on any one value of each column.
    default_rate : float, optional
        The annual default rate (CDR) of every loan, in place of the model's.
    prepayment_rate : float, optional
        The annual prepayment rate (CPR) of every loan, in place of the model's.
    severity : float, optional
        The share of a defaulted balance that is lost, in place of the model's.
    recovery_lag : int, optional
        The months from a default to its recoveries, in place of the model's.
    correlation : float, optional
        The asset correlation of defaults, in place of the model's.
    default_multiple : float, default 1
        Multiplies the odds of default in each period.
    interest_rate : float, optional
        The nominal annual rate of loans that have no rate.
    life : int, optional
        The remaining months of loans that have no maturity.
    paths : int, default 1000
        The number of simulated paths.
    seed : int, default 0
        The random seed.
    by : str or list of str, optional
        Columns by which to report the value, besides arrears, vintage, term and grade.
    refreshed : dict, optional
        On a tape, the model's input for each column that has today's value of it.
    roles : dict, optional
        On a tape, the column of each role that its name does not show.
    running : str or list of str, optional
        On a tape, statuses that mean performing.
    written_off : str or list of str, optional
        On a tape, statuses that mean written off.
    early_roll_rate : float, optional
        On a tape, the share of loans up to 30 days past due that never cure.
    late_roll_rate : float, optional
        On a tape, the share of loans over 30 days past due that never cure.
    using : {"logit", "scorecard", "boosting", "ensemble"}, optional
        The PD model. By default, the one that the study selected.
    rename : dict, optional
        The model's input name for each column that the file names differently.
    trust_scale : bool, default False
        Whether to accept a column that is empty or of an unusual magnitude.
    progress : callable, optional
        Called with the name of each stage.
    **reading
        The options of `read`.

    Returns
    -------
    Valuation
        The simulated `present_value`, the `price`, `irr` and `weighted_average_life`, and the
        frames `cash_flows`, `cash_paths`, `loans` and `excluded_loans`; and, if they were
        requested, `selection` and `facility`.

    Examples
    --------
    >>> import loanwright as lw
    >>> loans = lw.generate_loans(1000).loans
    >>> valuation = lw.value_portfolio(lw.study(loans).model, loans, discount_rate=0.08)
    >>> round(valuation.irr, 6), valuation.loan_count + valuation.excluded_loans.height
    (0.08, 1000)
    """
    options, read_options = parse_options(ValuationOptions, locals())
    model_path = model if isinstance(model, str | os.PathLike) else None
    sources = select_paths(loans, history, model_path) + list_related_paths(related)
    sources += [] if facility is None or isinstance(facility, Mapping) else [Path(facility)]
    terms = None if facility is None else load_terms(facility)
    progress("Reading the book")
    reader_options = request_columns(options, terms)
    source = read_book(model, loans, history, related, reader_options, read_options, progress)
    book, columns = detach_columns(source.book, options)
    offered, selection = book.loans, None
    if options.selects_loans:
        progress("Choosing the loans")
        selection = select_loans(book, columns, options)
        offered = offered.with_columns(selected=selection.is_selected, cost=selection.cost)
        book = book.take(np.flatnonzero(selection.is_selected))
        columns = columns.filter(selection.is_selected)
        options = options.replace(price=selection.summary.price)
    groups = group_book(terms, book, columns) if terms else None
    progress("Simulating the paths")
    cash_paths = book.simulate_paths(groups.codes if groups else None)
    expected = book.project_expected()
    summary = summarise_valuation(source, book, expected, cash_paths, options)
    run = None
    if terms and groups:
        progress("Running the facility")
        run = run_facility(terms, groups, cash_paths, summary.cost, options.seed)
    return Valuation(
        **vars(summary),
        loans=_select_loan_columns(offered),
        deal=Deal(selection.summary if selection else None, run),
        excluded_loans=source.excluded,
        cash_flows=tabulate_cash_flows(book, expected),
        paths=cash_paths,
        sources=sources,
    )


def _select_loan_columns(loans: pl.DataFrame) -> pl.DataFrame:
    balance = pl.col("balance")
    loans = loans.with_columns(price=pl.when(balance > 0).then(pl.col("present_value") / balance))
    segments = [name for name in loans.columns if name.startswith(SEGMENT_PREFIX)]
    return loans.select(name for name in (*_LOAN_COLUMNS, *segments, "warnings") if name in loans)
