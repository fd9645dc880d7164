"""Report sections on simulated outcomes, conditional outcomes and stress tests."""

from itertools import pairwise

import numpy as np
import polars as pl

from loanwright._runtime.exceptions import format_count
from loanwright.repayment.report import labels
from loanwright.repayment.report.labels import format_integer
from loanwright.repayment.results import ForecastData
from loanwright.repayment.simulation.summaries import Distribution
from loanwright.reporting.blocks import Axis, BarChart, Block, Section, Table, Text
from loanwright.reporting.formatting import format_amount, format_decimal, format_percent

_PROBABILITY_EDGES = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1)


def build_outcomes_section(result: ForecastData) -> Section:
    portfolio, assumptions = result.portfolio, result.assumptions
    status = "in default" if labels.has_terms(result) else "non-paying"
    owed = "Their balance" if result.book.principal is None else "Their principal"
    outcomes: list[tuple[str, Distribution | None, labels.Formatter]] = [
        (f"Cash in {labels.format_horizon(result)}", portfolio.cash, format_amount),
        (f"Contracts {status} at the horizon", portfolio.defaults, format_integer),
        (owed, portfolio.owed_in_default, format_amount),
        ("Lifetime cash", portfolio.lifetime_cash, format_amount),
        ("Its present value", portfolio.present_value, format_amount),
        ("Share of the balance collected", portfolio.share_collected, format_percent),
        ("Open contracts that repay in full", portfolio.repay_in_full, format_integer),
        (f"Contracts ever {status}", portfolio.lifetime_defaults, format_integer),
        (owed, portfolio.lifetime_owed_in_default, format_amount),
    ]
    keys, unknown = ("mean", "q05", "q50", "q95"), [labels.NEEDS_TERMS, "", "", ""]
    rows = [
        [name, *([formatter(summary[key]) for key in keys] if summary else unknown)]
        for name, summary, formatter in outcomes
    ]
    caption = f"Over {assumptions.paths:,} simulated paths"
    table = Table(caption, ["", "Mean", "5%", "Median", "95%"], rows)
    note = (
        f"Default is {assumptions.default_days} days without a payment. The counts include the "
        f"{result.book.in_default:,} contracts that are already there. Run-off is "
        f"{format_count(assumptions.run_off, result.period)}; the oldest contract has "
        f"{result.model.oldest} of history, and later ages are extrapolated."
    )
    details = [_build_conditional_table(result, status), *_build_repayment_chart(result)]
    return Section("Distribution of outcomes", [table, Text(note, "aside"), *details])


def _build_conditional_table(result: ForecastData, status: str) -> Table:
    rows = []
    for name, summary in result.conditional.items():
        cash, value = (format_amount(summary[key]["mean"]) for key in ("cash", "present_value"))
        defaults = labels.format_estimate(summary["defaults"], format_integer)
        rows.append([f"{int(name[1:])}%", cash, *defaults, value])
    header = ["Percentile", "Cash", f"Contracts {status}", "90% of those paths", "Present value"]
    return Table(f"Conditional on the cash in {labels.format_horizon(result)}", header, rows)


def _build_repayment_chart(result: ForecastData) -> list[Block]:
    active = result.contracts.filter(pl.col("status") != "paid off").drop_nulls("p_repay")
    if active.is_empty():
        return []
    band = np.searchsorted(_PROBABILITY_EDGES[1:-1], active["p_repay"].to_numpy())
    names = [f"{low:.0%} to {high:.0%}" for low, high in pairwise(_PROBABILITY_EDGES)]
    weights = {"Contracts": np.ones(len(band)), "Balance": active["balance"].to_numpy()}
    shares = {
        key: (np.bincount(band, w, len(names)) / w.sum()).tolist() for key, w in weights.items()
    }
    caption = "Open contracts by probability of full repayment. contracts.csv lists each one"
    return [BarChart(caption, Axis("Share of the open book", percent=True), names, shares)]


def build_stress_section(result: ForecastData) -> Section:
    assumptions, horizon = result.assumptions, labels.format_horizon(result)
    names = {
        "payments": f"{format_percent(assumptions.stress_payments, 0)} of payments missed",
        "stops": f"Attrition × {assumptions.stress_stops:g}",
        "currency": f"Currency falls {format_percent(assumptions.stress_currency, 0)}",
        "all": "All three",
    }
    values, risks, has_principal = [], [], result.portfolio.advance_rate_on_principal is not None
    for key, case in ({"": result.portfolio} | result.stresses).items():
        name, rate = names.get(key, "Base case"), labels.format_optional(case.advance_rate)
        amounts = case.cash["mean"], case.cash["q05"], case.present_value["mean"]
        on_principal = [format_percent(case.advance_rate_on_principal)] * has_principal
        values.append([name, *map(format_amount, amounts), rate, *on_principal])
        correlations = [
            format_decimal(x, 4) for x in (case.cash_correlation, case.default_correlation)
        ]
        risks.append([name, format_integer(case.defaults["mean"]), *correlations])
    caption = f"Each stress starts now and is permanent. Cash is over {horizon}"
    header = ["", "Mean cash", "5% cash", "Present value", "Advance rate"]
    note = (
        "The advance rate is the 5th percentile of the eligible contracts' discounted lifetime "
        "cash, over their balance. A contract is eligible until it is "
        f"{assumptions.eligible_days} days unpaid."
    )
    if has_principal:
        header.append("On principal")
        note += " On principal, the balance excludes unearned interest."
    blocks: list[Block] = [Table(caption, header, values, emphasis=[0]), Text(note, "aside")]
    caption = f"Mean pairwise correlation between contracts over {horizon}"
    status = "Defaults" if labels.has_terms(result) else "Non-paying"
    table = Table(
        caption, ["", status, "Cash correlation", "Default correlation"], risks, emphasis=[0]
    )
    return Section("Stress tests", [*blocks, Text(_describe_diversification(result)), table])


def _describe_diversification(result: ForecastData) -> str:
    correlation = result.portfolio.cash_correlation
    if not correlation or correlation * result.book.open_contracts < 1:
        return "In a book of this size, idiosyncratic risk exceeds systematic risk."
    return (
        "Contracts share each period's shock and the parameter uncertainty. At any size, the "
        f"book is no more diversified than {format_integer(1 / correlation)} independent "
        "contracts."
    )
