"""The report section on the scorecard."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import batched

from loanwright._runtime.exceptions import OptionRef, format_count
from loanwright.credit.report.labels import (
    describe_evaluation_sample,
    describe_model,
    get_evaluation_metrics,
)
from loanwright.credit.results import StudySections
from loanwright.credit.scorecard.table import ScorecardBin, ScorecardResults, ScorecardVariable
from loanwright.credit.scorecard.workbook import list_scoring_steps
from loanwright.reporting.blocks import (
    Axis,
    BarChart,
    Block,
    Panel,
    Section,
    SideBySide,
    Table,
    Text,
)
from loanwright.reporting.formatting import (
    format_decimal,
    format_list,
    format_percent,
    truncate_text,
)

_MAX_LABEL_LENGTH = 44


def build_scorecard_section(study: StudySections) -> Section:
    card = study.scorecard
    caption = f"{format_count(len(card.left_out), 'variable')} excluded"
    excluded = Table(caption, ["Variable", "Reason"], [*card.left_out.items()], 2, folded=True)
    if not card.variables:
        text = "No variable's bins differ in risk by more than chance, so every score is the same."
        return Section("Scorecard", [Text(text), excluded])
    blocks: list[Block] = [
        Text(_describe_performance(study)),
        Text(" ".join(list_scoring_steps(card))),
        SideBySide([_tabulate_variables(card, "Variables"), tabulate_ratings(card)]),
        *_compare_cards(study),
        Text(
            "Each chart gives a bin's default rate, with its points in brackets. The whole table "
            "is in scorecard.xlsx and scorecard.csv. To set edges, groups, shapes or the wording "
            "of a reason, edit study.toml and rerun. pinned.toml reruns this card unchanged."
        ),
        SideBySide(
            [_plot_bins(name, variable) for name, variable in card.single_variables.items()]
        ),
    ]
    if card.pairs:
        blocks.append(Text("Each pair's points are added to those of its two variables."))
    for name, pair in card.pairs.items():
        points, rates = tabulate_pair(name, pair)
        blocks += [points, replace(rates, folded=True)]
        blocks += [Text(pair.note, "aside")] * bool(pair.note)
    models = study.default.models
    if models["scorecard"].standing.loss >= models["constant"].standing.loss:
        warning = "The scorecard does not beat the null model in cross-validation. Do not use it."
        blocks.insert(0, Text(warning, "caution"))
    return Section("Scorecard", [*blocks, *[excluded] * bool(card.left_out)])


def _count_variables(card: ScorecardResults) -> str:
    text = format_count(len(card.single_variables), "variable")
    return f"{text} and {format_count(len(card.pairs), 'pair')}" if card.pairs else text


def _describe_performance(study: StudySections) -> str:
    chosen, cards = study.default.chosen, (study.tested_scorecard, study.scorecard)
    tested_count, count = map(_count_variables, cards)
    auc = format_decimal(get_evaluation_metrics(study, "scorecard").auc)
    text = (
        f"The {'tested ' * study.is_refitted}scorecard has {tested_count}, and an AUC of {auc} on "
        f"{describe_evaluation_sample(study)}"
    )
    if chosen != "scorecard":
        other_auc = format_decimal(get_evaluation_metrics(study, chosen).auc)
        text += f", against {other_auc} for {describe_model(chosen)}"
    if study.is_refitted:
        text += f". The shipped scorecard, below, is its refit on all rows, and has {count}"
    if chosen == "scorecard":
        return f"{text}. It is the model that score and export use."
    return (
        f"{text}. To make it the model behind every figure and score, rerun with "
        f"{OptionRef('using', 'scorecard')}."
    )


def _compare_cards(study: StudySections) -> list[Block]:
    if not study.is_refitted:
        return []
    shipped, tested = study.scorecard.variables, study.tested_scorecard.variables
    changes = [
        f"{verb} {format_list(names)}"
        for verb, first, second in (("adds", shipped, tested), ("drops", tested, shipped))
        if (names := [name for name in first if name not in second])
    ]
    text = f"The refit {'; it '.join(changes) or 'keeps the same variables'}."
    table = _tabulate_variables(study.tested_scorecard, "The tested scorecard's variables")
    return [Text(text), replace(table, folded=True)]


def _tabulate_variables(card: ScorecardResults, caption: str) -> Table:
    rows = []
    for name, variable in card.variables.items():
        points = [card_bin.points for card_bin in variable.bins]
        span = f"{_format_points(min(points))} to {_format_points(max(points))}"
        rows.append([name, variable.shape or "", format_decimal(variable.information_value), span])
    return Table(f"{caption}, by range of points", ["Variable", "Risk", "IV", "Points"], rows, 2)


def tabulate_ratings(card: ScorecardResults) -> Table:
    def format_range(low: int | None, high: int | None) -> str:
        if low is None or high is None:
            return f"from {low}" if low is not None else "all" if high is None else f"up to {high}"
        return f"{low} to {high}"

    rows = []
    for rating in card.ratings:
        rates = map(format_percent, (rating.share, rating.pd, rating.default_rate))
        rows.append([str(rating.rating), format_range(rating.lowest, rating.highest), *rates])
    header = ["Rating", "Score", "Loans", "PD", "Defaulted"]
    return Table("Ratings, in sample", header, rows, 2)


def _format_points(points: int) -> str:
    return f"{points:+}".replace("-", "−") if points else "0"


def _format_bin_label(card_bin: ScorecardBin) -> str:
    text = card_bin.bin
    if card_bin.lower is not None and card_bin.upper is not None:
        text = text.replace("from ", "").replace(", under ", " to <")
    return f"{truncate_text(text, _MAX_LABEL_LENGTH)} ({_format_points(card_bin.points)})"


def tabulate_bins(caption: str, variable: ScorecardVariable) -> Table:
    rows = [
        (
            card_bin.bin,
            format_decimal(card_bin.loans, 0),
            format_percent(card_bin.default_rate),
            format_decimal(card_bin.woe, 2),
            _format_points(card_bin.points),
        )
        for card_bin in variable.bins
    ]
    return Table(caption, ["Bin", "Loans", "Defaulted", "WoE", "Points"], rows, folded=True)


def tabulate_pair(caption: str, pair: ScorecardVariable) -> list[Table]:
    """Return the grid of the points of `pair`, and that of its default rates and loans."""
    (first, row_labels), (second, column_labels) = pair.bands.items()

    def build_grid(content: str, texts: Iterable[str]) -> Table:
        cells = batched(texts, len(column_labels), strict=True)
        rows = [(label, *row) for label, row in zip(row_labels, cells, strict=True)]
        return Table(f"{caption}: {content}", [f"{first} ↓ {second} →", *column_labels], rows)

    rates = (
        f"{format_percent(cell.default_rate)} of {format_decimal(cell.loans, 0)}"
        if cell.loans
        else "none"
        for cell in pair.bins
    )
    points = (_format_points(cell.points) for cell in pair.bins)
    return [build_grid("points", points), build_grid("default rates and loans", rates)]


def _plot_bins(name: str, variable: ScorecardVariable) -> Panel:
    filled = [card_bin for card_bin in variable.bins if card_bin.loans]
    rates = {"Default rate": [card_bin.default_rate or 0.0 for card_bin in filled]}
    notes = [Text(text, "aside") for text in (variable.formula, variable.note) if text]
    labels = [*map(_format_bin_label, filled)]
    chart = BarChart(name, Axis("Default rate", percent=True), labels, rates)
    return Panel([chart, *notes, tabulate_bins("Bins", variable)])
