"""`provisions.xlsx`: sample loans' stages and ECLs, recomputed in live formulas.

Each formula also stores its value, for a viewer that does not recalculate.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from loanwright._runtime import limits
from loanwright.credit.provisions.results import ProvisionSummary
from loanwright.credit.provisions.staging import STAGES
from loanwright.credit.survival.loss_sums import LoanCurves, OpenLoanProjection
from loanwright.credit.survival.macro import MacroShifts
from loanwright.reporting.formula_sheets import Formula, FormulaRow, render_formula_sheets

_AMOUNT, _SHARE, _PLAIN = "#,##0.00", "0.0000%", "General"
_THRESHOLDS = ("pd_ratio", "min_pd_increase", "max_pd_increase")
_SETTINGS = ("standard", *_THRESHOLDS, "stage2_days", "stage3_days", "probation")
_SETTING_CELLS = {name: f"Settings!$B${row}" for row, name in enumerate(_SETTINGS, 2)}
_LOAN_COLUMNS = {
    **dict.fromkeys(["id", "stage_reason"], _PLAIN),
    **{"exposure": _AMOUNT, "lgd": _SHARE, "rate_per_period": _SHARE, "periods_per_year": _PLAIN},
    **dict.fromkeys(["days_past_due", "is_defaulted", "is_forborne", "months_since_cure"], _PLAIN),
    **dict.fromkeys(["pd_origination", "pd_12m", "pd_lifetime"], _SHARE),
    "stage": _PLAIN,
    **dict.fromkeys(["ecl_12m", "ecl_lifetime", "ecl", "reported_ecl", "difference"], _AMOUNT),
}
_PERIOD_COLUMNS = {
    **dict.fromkeys(["id", "scenario", "period"], _PLAIN),
    **{"default_hazard": _SHARE, "prepayment_hazard": _SHARE, "exposure_at_default": _AMOUNT},
    **dict.fromkeys(["lgd_factor", "survival", "marginal_pd", "discount_factor"], _SHARE),
    **{"loss": _AMOUNT, "weighted_pd": _SHARE, "weighted_loss": _AMOUNT},
}
_STAGE_FORMULA = (
    "IF(OR(H{row}=1,G{row}>={stage3_days}),3,IF(OR(G{row}>={stage2_days},I{row}=1,"
    "AND(ISNUMBER(J{row}),J{row}<{probation}),M{row}-K{row}>={max_pd_increase},"
    "AND(M{row}>={pd_ratio}*K{row},M{row}-K{row}>={min_pd_increase})),2,1))"
)
_GUIDE = (
    "Loans recomputes each sample loan's PDs, stage and ECL, and compares it with loans.csv.",
    "Periods has a row for each loan, scenario and period. Its hazards and exposures are inputs.",
    "lgd_factor is the LGD in that period over today's. It follows a secured loan's LTV.",
    "In a period a loan may first default and, if it does not, prepay.",
    "A default is discounted from the end of its period, at the loan's effective rate.",
    "A loan in stage 3 has a PD of 1 and no periods: its ECL is its exposure times its LGD.",
    "Blue cells are inputs. Change one, or a weight or a threshold, and the formulas follow.",
)


@dataclass(frozen=True)
class AuditSample:
    loans: pl.DataFrame
    projections: Sequence[OpenLoanProjection | None]
    """That of each loan alone; None in stage 3."""
    shifts: MacroShifts


def render_workbook(summary: ProvisionSummary, sample: AuditSample) -> bytes:
    loan_rows: list[FormulaRow] = []
    period_rows: list[FormulaRow] = []
    for row, loan in enumerate(sample.loans.iter_rows(named=True), 2):
        projection, first = sample.projections[row - 2], len(period_rows) + 2
        curves = projection.build_curves(0, sample.shifts) if projection else None
        if curves:
            period_rows += _build_periods(summary, loan, curves, row, first)
        loan_rows.append(_build_loan(loan, curves, row, first, len(period_rows) + 1))
    limits.SHEET_ROWS.check(len(period_rows), "The sample of provisions.xlsx")
    scenarios = [(name, item.weight, item.ecl) for name, item in summary.scenarios.items()]
    settings: Any = [(name, summary.settings[name]) for name in _SETTINGS]
    total_columns = {"": _PLAIN, "loans": "#,##0", "exposure": _AMOUNT, "ecl": _AMOUNT}
    sheets: dict[str, tuple[Mapping[str, str], Iterable[FormulaRow]]] = {
        "Summary": (total_columns, _build_totals(summary)),
        "Loans": (_LOAN_COLUMNS, loan_rows),
        "Periods": (_PERIOD_COLUMNS, period_rows),
        "Scenarios": ({"scenario": _PLAIN, "weight": _SHARE, "book_ecl": _AMOUNT}, scenarios),
        "Settings": (
            {"setting": _PLAIN, "value": _PLAIN},
            [*settings, ("as_of", str(summary.as_of))],
        ),
        "Guide": ({"How to read this workbook": _PLAIN}, [[text] for text in _GUIDE]),
    }
    return render_formula_sheets(sheets)


def _build_totals(summary: ProvisionSummary) -> list[FormulaRow]:
    total, overlays, count = summary.total, summary.overlays, len(summary.scenarios) + 1
    stages = [summary.stages[str(stage)] for stage in STAGES]
    sums = zip("BCD", (total.count, total.exposure, total.ecl), strict=True)
    weighted = f"SUMPRODUCT(Scenarios!B2:B{count},Scenarios!C2:C{count})"
    return [
        *((f"Stage {n}", x.count, x.exposure, x.ecl) for n, x in zip(STAGES, stages, strict=True)),
        ("Modelled ECL", *(Formula(f"SUM({key}2:{key}4)", value) for key, value in sums)),
        *((f"Overlay: {name}", None, None, amount) for name, amount in overlays.items()),
        ("Provision", None, None, Formula(f"SUM(D5:D{5 + len(overlays)})", total.provision)),
        ("Weighted ECL of the scenarios", None, None, Formula(weighted, total.ecl)),
    ]


def _build_loan(
    loan: Mapping[str, Any], curves: LoanCurves | None, row: int, first: int, last: int
) -> FormulaRow:
    """Return the loan's `row` of Loans. Its rows of Periods are `first` to `last`."""
    formulas = dict.fromkeys(["pd_12m", "pd_lifetime"], "1")
    formulas |= dict.fromkeys(["ecl_12m", "ecl_lifetime"], f"C{row}*D{row}")
    for name, key in (("pd", "L"), ("ecl", "M")) if curves else ():
        periods, terms = (f"Periods!{column}{first}:{column}{last}" for column in ("C", key))
        formulas[f"{name}_12m"] = f'SUMIF({periods},"<="&F{row},{terms})'
        formulas[f"{name}_lifetime"] = f"SUM({terms})"
    formulas["stage"] = _STAGE_FORMULA.format(row=row, **_SETTING_CELLS)
    formulas["ecl"] = (
        f'IF(N{row}=3,C{row}*D{row},IF(AND(N{row}=1,{_SETTING_CELLS["standard"]}="ifrs9"),'
        f"O{row},P{row}))"
    )
    cells = {
        **loan,
        **{name: Formula(text, loan[name]) for name, text in formulas.items()},
        "id": str(loan["id"]),
        "rate_per_period": curves and curves.discount_rate,
        "periods_per_year": curves and curves.periods_per_year,
        "reported_ecl": loan["ecl"],
        "difference": Formula(f"Q{row}-R{row}", 0),
    }
    return [cells[name] for name in _LOAN_COLUMNS]


def _build_periods(
    summary: ProvisionSummary, loan: Mapping[str, Any], curves: LoanCurves, loan_row: int, row: int
) -> list[FormulaRow]:
    rows: list[FormulaRow] = []
    for index, (name, scenario) in enumerate(summary.scenarios.items()):
        survival, weight = 1.0, f"Scenarios!$B${index + 2}"
        hazards = curves.default[index], curves.prepayment[index]
        terms = np.column_stack([*hazards, curves.exposure, curves.lgd_factor[index]])
        for period, inputs in enumerate(terms.tolist(), 1):
            default, prepayment, exposure, lgd_factor = inputs
            pd, discount = survival * default, (1 + curves.discount_rate) ** -period
            loss, above = pd * exposure * loan["lgd"] * lgd_factor * discount, row - 1
            formulas = (
                Formula(f"H{above}*(1-D{above})*(1-E{above})" if period > 1 else "1", survival),
                Formula(f"H{row}*D{row}", pd),
                Formula(f"1/(1+Loans!$E${loan_row})^C{row}", discount),
                Formula(f"I{row}*F{row}*Loans!$D${loan_row}*G{row}*J{row}", loss),
                Formula(f"I{row}*{weight}", pd * scenario.weight),
                Formula(f"K{row}*{weight}", loss * scenario.weight),
            )
            rows.append((str(loan["id"]), name, period, *inputs, *formulas))
            survival, row = survival * (1 - default) * (1 - prepayment), row + 1
    return rows
