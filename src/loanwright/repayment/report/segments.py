"""The report section on cash by segment and vintage, and on seasons."""

from loanwright.repayment.report import labels
from loanwright.repayment.results import ForecastData
from loanwright.repayment.simulation.breakdown import Breakdown
from loanwright.reporting.blocks import (
    Axis,
    Block,
    Line,
    LineChart,
    Section,
    SideBySide,
    Table,
    Text,
)
from loanwright.reporting.formatting import format_amount

_MAX_LINES = 6


def build_segment_section(result: ForecastData) -> Section:
    blocks, column = list[Block](), result.model.season_column
    if result.model.seasons:
        scope = f"differs by {column}" if column else "all contracts share"
        blocks.append(
            Text(f"Payments have a yearly pattern that {scope}. The forecast repeats it.")
        )
        blocks.append(_build_season_charts(result, result.model.seasons))
    blocks.append(_build_table(result, "opening date", result.by_vintage, False))
    unfolded = column or next(iter(result.by_segment), None)
    for name, breakdown in result.by_segment.items():
        blocks.append(_build_table(result, name, breakdown, name != unfolded))
    blocks.append(Text(f"segments.csv has the mean cash of each row by {result.period}.", "aside"))
    return Section("Cash by segment and vintage", blocks)


def _build_table(result: ForecastData, name: str, breakdown: Breakdown, is_folded: bool) -> Table:
    status = "Lifetime defaults" if labels.has_terms(result) else "Ever non-paying"
    header = ["", "Open contracts", f"Cash in {labels.format_horizon(result)}", "90% interval"]
    rows = [
        [
            label,
            f"{segment.open_contracts:,}",
            *labels.format_estimate(segment.cash),
            *map(format_amount, (segment.lifetime_cash, segment.present_value)),
            labels.format_integer(segment.lifetime_defaults),
        ]
        for label, segment in breakdown.items()
    ]
    header += ["Lifetime cash", "Present value", status]
    return Table(f"By {name}", header, rows, folded=is_folded)


def _build_season_charts(result: ForecastData, indices: dict[str, list[float]]) -> Block:
    period, column = result.period, result.model.season_column
    count = max(result.horizon, result.fit.model.periods_per_year)
    if column:
        segments = sorted(result.by_segment[column].items(), key=lambda x: -x[1].lifetime_cash)
        cash = {label: segment.cash_by_period[:count] for label, segment in segments[:_MAX_LINES]}
    else:
        cash = {label: [row.cash["mean"] for row in result.by_period[:count]] for label in indices}
    lines = [Line(label, range(1, 13), indices[label]) for label in cash]
    axes = Axis("Month of the year", integer=True), Axis("Relative cash", from_zero=True)
    past = LineChart("Past cash by month, relative to the mean", *axes, lines)
    lines = [Line(label, range(1, count + 1), values) for label, values in cash.items()]
    x = Axis(f"{period.capitalize()}s from {result.as_of}", integer=True)
    y = Axis(f"Cash per {period}", from_zero=True)
    return SideBySide([past, LineChart(f"Forecast cash by {period}", x, y, lines)])
