"""Assemble the sections of a forecast into pages."""

from loanwright._runtime.exceptions import format_count
from loanwright.repayment.report import book, executive_summary, model, outcomes, segments
from loanwright.repayment.results import ForecastData
from loanwright.reporting.blocks import Block, Page, Section

_SECTION_BUILDERS = (
    outcomes.build_outcomes_section,
    segments.build_segment_section,
    outcomes.build_stress_section,
    model.build_treatment_section,
    model.build_backtest_section,
    book.build_performance_section,
    model.build_drivers_section,
    model.build_model_section,
    book.build_ledger_section,
)


def build_forecast_report(result: ForecastData) -> Page:
    sections = [build(result) for build in _SECTION_BUILDERS]
    return _build_page(result, [executive_summary.build_cash_charts(result)], sections)


def build_forecast_summary(result: ForecastData) -> Page:
    sections = [model.build_treatment_section(result), model.build_backtest_section(result)]
    return _build_page(result, book.build_ledger_notes(result), sections)


def _build_page(result: ForecastData, blocks: list[Block], sections: list[Section | None]) -> Page:
    contracts = format_count(result.book.contracts, "contract")
    subtitle = f"Loanwright forecast from {result.ledger.file}: {contracts}, as of {result.as_of}"
    opening = [*executive_summary.build_executive_summary(result), *blocks]
    return Page("Collections forecast", subtitle, opening, list(filter(None, sections)))
