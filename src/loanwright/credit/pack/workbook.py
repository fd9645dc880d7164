"""The scorecard's files, `scorecard.csv` and `scorecard.xlsx`."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from textwrap import wrap

import polars as pl

from loanwright.credit.overrides import check_pins
from loanwright.credit.pack.calculator import (
    APPLICANTS,
    CALCULATOR,
    DEFAULT_ROW_COUNT,
    SCORES,
    WORKINGS,
    build_calculator_sheets,
    get_entry_format,
)
from loanwright.credit.pack.card_tables import (
    INFORMATION_VALUE_NOTE,
    build_card_limits,
    tabulate_bin_rates,
    tabulate_coefficients,
    tabulate_information_values,
    tabulate_logit,
)
from loanwright.credit.pack.cutoffs import tabulate_cutoffs
from loanwright.credit.pack.identity import (
    describe_refit,
    list_deployment_warnings,
    list_identifiers,
)
from loanwright.credit.pack.input_formulas import LOOKUPS
from loanwright.credit.results import StudySections
from loanwright.credit.scorecard.workbook import (
    build_points_table,
    list_scoring_steps,
)
from loanwright.io.writer import escape_formulas
from loanwright.reporting.formula_sheets import (
    FormulaRow,
    FormulaSheet,
    Label,
    SheetLayout,
    render_formula_sheets,
)

_ABOUT = "About"
_SHIPPED, _TESTED, _BOTH = "Shipped card", "Tested card", "Tested and shipped cards"
_CONTENTS = {
    "Points": (_SHIPPED, "The bins and their points. The calculator reads this sheet"),
    "How to score": (_SHIPPED, "The steps that score by hand"),
    "Limits": (_SHIPPED, "The usable range of each number"),
    "Ratings": (_SHIPPED, "The scores of each rating, with its rates in sample"),
    "Reasons": (_SHIPPED, "The wording of the reason codes"),
    "Coefficients": (_BOTH, "Each variable's coefficient, range of points and information value"),
    "Information values": (_TESTED, "Each variable's strength and stability, by sample"),
    "Holdout bins": (_TESTED, "Each bin's weighted loans and default rate, by sample"),
    "Cutoffs": (_BOTH, "The weighted approval and default rates of booked loans, by cutoff"),
    "Logit": (
        "Shipped logistic regression",
        "The coefficients of that model, which is not the card",
    ),
    CALCULATOR: (_SHIPPED, "Type one applicant's values"),
    APPLICANTS: (_SHIPPED, "Paste rows under the header, or a whole table with its own header"),
    SCORES: (_SHIPPED, f"The results for each row of {APPLICANTS}. Fill down for more rows"),
    WORKINGS: (_SHIPPED, f"The steps behind {CALCULATOR}"),
    LOOKUPS: (_SHIPPED, "The levels, spellings and words that each input accepts"),
}
"""The card that each sheet describes, and its content."""
_FORMATS = {
    **dict.fromkeys(["default_rate", "share", "pd"], "0.0%"),
    **dict.fromkeys(["loans", "defaults"], "#,##0"),
    "woe": "0.000",
}
_WIDTHS = {
    "Points": (24, 32),
    "How to score": (130,),
    _ABOUT: (26, 28, 90),
    CALCULATOR: (30, 18, 70),
    SCORES: (12, 7, 8, 7, 40),
    WORKINGS: (40, 40),
}
_PAIR_WIDTHS = {"Points": (48, 56), CALCULATOR: (48, 18, 70)}


def render_scorecard_files(study: StudySections) -> dict[str, str | bytes]:
    points, _ = _build_card_tables(study)
    workbook = render_formula_sheets(sheets := build_sheets(study), build_layouts(study, sheets))
    return {"scorecard.csv": escape_formulas(points).write_csv(), "scorecard.xlsx": workbook}


def build_sheets(
    study: StudySections, row_count: int = DEFAULT_ROW_COUNT
) -> dict[str, FormulaSheet]:
    """Return the workbook's sheets, with formulas for `row_count` pasted applicants."""
    card, (points, limits) = study.scorecard, _build_card_tables(study)
    reasons = [(name, text) for name, texts in card.reasons.items() for text in texts]
    steps = [*list_scoring_steps(card), *list_deployment_warnings(study)]
    notices = [
        Label(f"Shipped card of model {study.model.fingerprint}.", "plain"),
        *(Label(text, "caution") for text in list_deployment_warnings(study)),
        *(Label(text, "plain") for text in _list_calculator_notes(study)),
    ]
    sheets = {
        "Points": _convert_frame(points),
        "How to score": ({"step": "General"}, [[Label(step, "wrapped")] for step in steps]),
        "Limits": _convert_frame(limits),
        "Ratings": _convert_frame(pl.DataFrame([asdict(rating) for rating in card.ratings])),
        "Reasons": (dict.fromkeys(["variable", "reason"], "General"), reasons),
        _ABOUT: (dict.fromkeys(["Scorecard", "", " "], "General"), _iterate_about_rows(study)),
        "Coefficients": tabulate_coefficients(study).to_sheet(),
        "Information values": tabulate_information_values(study).to_sheet(),
        "Holdout bins": tabulate_bin_rates(study).to_sheet(),
        "Cutoffs": tabulate_cutoffs(study).to_sheet(),
        "Logit": tabulate_logit(study).to_sheet(),
    }
    return sheets | build_calculator_sheets(study.model, notices, row_count)


def build_layouts(study: StudySections, sheets: dict[str, FormulaSheet]) -> dict[str, SheetLayout]:
    model, layouts = study.model, {}
    caveat = "" if study.default.chosen == "scorecard" else ". The card is not the deployed model"
    for title in sheets:
        card, _ = _CONTENTS.get(title, (_BOTH, ""))
        footer = f"{card.lower()}. Model {model.fingerprint}{caveat}"
        widths = _WIDTHS.get(title, ())
        if study.scorecard.pairs:
            widths = _PAIR_WIDTHS.get(title, widths)
        layouts[title] = SheetLayout(widths, footer, title == _ABOUT, False)
    formats = {
        column: get_entry_format(model.inputs[name]) if name in model.inputs else "General"
        for column, name in enumerate(sheets[APPLICANTS][0])
    }
    return layouts | {APPLICANTS: replace(layouts[APPLICANTS], column_formats=formats)}


def _build_card_tables(study: StudySections) -> tuple[pl.DataFrame, pl.DataFrame]:
    points, limits = build_points_table(study.scorecard), build_card_limits(study)
    return points.join(limits, on="variable", how="left", maintain_order="left"), limits


def _convert_frame(frame: pl.DataFrame) -> FormulaSheet:
    return {name: _FORMATS.get(name, "General") for name in frame.columns}, frame.rows()


def _list_calculator_notes(study: StudySections) -> Iterator[str]:
    model = study.model
    yield f"The PD is the card's: the probability that loans default {study.scorecard.horizon}."
    if model.timing:
        yield "The pd of score can differ from it, as that is extended to each loan's own term."
    features = {name for table in model.related for name in table.feature_names}
    if model.history or not features.isdisjoint(model.pd_inputs["scorecard"]):
        source = "a loan's history" if model.history else "related tables"
        yield f"Some inputs are computed from {source}. Enter their computed values."


def _iterate_about_rows(study: StudySections) -> Iterator[FormulaRow]:
    pin_warnings = (line for text in check_pins(study.settings) for line in wrap(text, 130))
    for text in (*list_deployment_warnings(study), *pin_warnings):
        yield [Label(text, "caution")]
    yield from list_identifiers(study)
    yield "Cards", describe_refit(study)
    yield []
    yield [Label(text, "heading") for text in ("Sheet", "Describes", "Content")]
    yield from ((title, *texts) for title, texts in _CONTENTS.items())
    yield []
    yield from ([line] for line in wrap(INFORMATION_VALUE_NOTE, 130))
