"""`valuation.xlsx`: the expected cash flows, with the price and the yield in live formulas."""

import math

import polars as pl

from loanwright.credit.valuation.results import ValuationSummary
from loanwright.reporting.formula_sheets import Formula, FormulaRow, FormulaSheet, Input

_AMOUNT, _SHARE, _NUMBER, _PLAIN = "#,##0.00", "0.0000%", "0.0000", "General"
_GUIDE = (
    "Cash flows has the buyer's cost on the valuation date, and then each month's expected cash.",
    "cash is interest, principal, prepayment and recoveries, less servicing.",
    "loss is the principal that defaults, before recoveries. Month 1 includes earlier defaults.",
    "Years are actual days over 365, and rates compound annually, as in XIRR and XNPV.",
    "Blue cells are inputs. Change the price or the discount rate, and the formulas follow.",
    "Quantiles and the probability of loss come from the simulation, and do not follow.",
)


def build_sheets(summary: ValuationSummary, flows: pl.DataFrame) -> dict[str, FormulaSheet]:
    end = flows.height + 2
    cash, dates = (f"'Cash flows'!${column}$2:${column}${end}" for column in "BA")
    # The first cell of `cash` is the cost, which a present value must leave out.
    value_formula = f"XNPV(MAX({{rate}},1E-15),{cash},{dates})+Summary!$B$6"
    rows = _build_summary_rows(summary, cash, dates, value_formula.format(rate="B3"))
    yields: list[FormulaRow] = [
        (
            point.discount_rate,
            Formula(value_formula.format(rate=f"A{row}"), point.present_value),
            None if point.price is None else Formula(f"B{row}/Summary!$B$4", point.price),
        )
        for row, point in enumerate(summary.yield_grid, 2)
    ]
    prices = [tuple(vars(point).values()) for point in summary.price_grid]
    price_columns = dict.fromkeys(["price", "irr", "irr_q05"], _SHARE)
    return {
        "Summary": ({"figure": _PLAIN, "value": _AMOUNT}, rows),
        "Cash flows": (dict.fromkeys(flows.columns, _AMOUNT), _build_flow_rows(summary, flows)),
        "Yields": ({"discount_rate": _SHARE, "present_value": _AMOUNT, "price": _SHARE}, yields),
        "Prices": (price_columns | {"multiple": _NUMBER, "probability_of_loss": _SHARE}, prices),
        "Guide": ({"How to read this workbook": _PLAIN}, [[text] for text in _GUIDE]),
    }


def _build_summary_rows(
    summary: ValuationSummary, cash: str, dates: str, value: str
) -> list[FormulaRow]:
    def build_formula(text: str, value: float | None, number_format: str) -> Formula | None:
        return None if value is None else Formula(text, value, number_format)

    # Excel's search needs a start near the root, above -1.
    guess = max(math.floor(100 * (summary.irr or 0)) / 100 + 0.005, -0.995)
    quantiles = [(name, x) for name, x in summary.present_value.items() if name != "mean"]
    return [
        ("Valuation date", summary.as_of),
        ("Discount rate", Input(summary.discount_rate, _SHARE)),
        ("Balance", summary.balance),
        ("Price (dirty)", None if summary.price is None else Input(summary.price, _SHARE)),
        ("Cost", summary.cost if summary.price is None else Formula("B4*B5", summary.cost)),
        ("Accrued interest", summary.accrued_interest),
        ("Clean price", build_formula("(B6-B7)/B4", summary.clean_price, _SHARE)),
        ("Present value", Formula(value, summary.present_value["mean"])),
        ("IRR", build_formula(f"XIRR({cash},{dates},{guess:.3f})", summary.irr, _SHARE)),
        ("Multiple", build_formula(f"SUM({cash})/B6+1", summary.multiple, _NUMBER)),
        ("Weighted average life (years)", Input(summary.weighted_average_life, _NUMBER)),
        ("Probability of loss", Input(summary.probability_of_loss, _SHARE)),
        *((f"Present value, {name}", x) for name, x in quantiles),
        ("Day count", summary.day_count),
    ]


def _build_flow_rows(summary: ValuationSummary, flows: pl.DataFrame) -> list[FormulaRow]:
    """With balances, the columns from C are those of `tabulate_cash_flows`."""
    purchase: FormulaRow = [summary.as_of, Formula("-Summary!B6", -summary.cost)]
    if summary.balance is None:
        return [purchase, *flows.rows()]
    rows: list[FormulaRow] = [[*purchase, *[None] * 5, Formula("Summary!B4", summary.balance)]]
    for row, (date, cash, *amounts, balance, arrears, servicing) in enumerate(flows.rows(), 3):
        closing = Formula(f"H{row - 1}-D{row}-E{row}-G{row}", balance)
        net_cash = Formula(f"SUM(C{row}:F{row})-J{row}", cash)
        rows.append([date, net_cash, *amounts, closing, arrears, servicing])
    return rows
