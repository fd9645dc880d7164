"""The report of a comparison of learners."""

from loanwright._runtime.exceptions import format_count
from loanwright.regression.comparison_statistics import ComparisonStatistics
from loanwright.reporting.blocks import (
    Axis,
    BarChart,
    Block,
    Line,
    LineChart,
    Page,
    Section,
    SideBySide,
    Table,
    Text,
)
from loanwright.reporting.formatting import (
    format_decimal,
    format_list,
    format_percent,
    format_significant,
)
from loanwright.reporting.sections import build_table_notes
from loanwright.training.registry import MODEL_NAMES
from loanwright.training.report import METRIC_NAMES, format_metric

_MAX_VARIABLES = 15
_OVERFIT_LOSS_RATIO = 0.85


def build_comparison_summary(results: ComparisonStatistics) -> Page:
    blocks = [*_build_opening(results), _build_importance_table(results, 5)]
    blocks += build_table_notes(results.dropped, results.notes)
    return Page(*_format_heading(results), blocks)


def build_comparison_report(results: ComparisonStatistics) -> Page:
    key, models = "auc" if results.binary else "r2", results.models.values()
    series = {
        "Train": [model.train[key] for model in models],
        "Test": [model.test[key] for model in models],
    }
    metric, labels = METRIC_NAMES[key], [MODEL_NAMES[name] for name in results.models]
    bars = BarChart(f"Training and test {metric}", Axis(metric), labels, series)
    rows = [
        (str(n), f"{fold.train:,}", f"{fold.test:,}") for n, fold in enumerate(results.folds, 1)
    ]
    folds = Table("Folds", ["Fold", "Training rows", "Test rows"], rows)
    caveat = Text(
        "Impurity importance is measured on training rows, and is biased towards variables with "
        "many distinct values. Permutation importance is the increase in loss on the last fold's "
        "test rows when the variable is shuffled."
    )
    sections = [
        Section("Training and test performance", [SideBySide([bars, folds])]),
        Section("Decision tree", _build_tree_blocks(results)),
        Section("Variable importance", [caveat, _build_importance_table(results, _MAX_VARIABLES)]),
    ]
    if notes := build_table_notes(results.dropped, results.notes):
        sections.append(Section("Data notes", notes))
    return Page(*_format_heading(results), _build_opening(results), sections)


def _build_tree_blocks(results: ComparisonStatistics) -> list[Block]:
    curve, depth = results.depth_curve, int(results.models["tree"].settings["depth"])
    lines = [Line(name.capitalize(), curve["depth"], curve[name]) for name in ("train", "test")]
    loss = Axis("Log-loss" if results.binary else "Mean squared error")
    intro = (
        "Training loss always falls with depth. Tuned within the last fold, the depth is "
        f"{depth}. Each top rule is shown with its {'rate' if results.binary else 'mean'} of "
        f"{results.target}."
    )
    return [
        Text(intro),
        Text("\n".join(results.rules) or "The tree has no split.", "code"),
        LineChart("Depth curve", Axis("Depth", integer=True), loss, lines, marks={"Chosen": depth}),
    ]


def _format_heading(results: ComparisonStatistics) -> tuple[str, str]:
    scheme = f"{results.split.replace('k-fold', 'random')} folds"
    if results.split == "expanding":
        scheme = f"expanding windows over {results.time}"
        scheme += f", with a gap of {format_count(results.gap, 'period')}" * bool(results.gap)
    scheme += f", grouped by {results.group}" * bool(results.group)
    subtitle = f"{format_count(results.rows, 'row')} in {len(results.folds)} {scheme}"
    return f"Model comparison for {results.target}", subtitle


def _describe_choice(results: ComparisonStatistics) -> str:
    if (chosen := results.chosen) == "constant":
        return f"No model predicts {results.target} significantly better than the null model."
    losses = {name: model.standing.loss for name, model in results.models.items()}
    reason = "It has the lowest loss, and no simpler model is within one standard error"
    if chosen == "ensemble":
        weights = results.models[chosen].settings.items()
        shares = [f"{MODEL_NAMES[name].lower()} ({weight:.0%})" for name, weight in weights]
        reason = f"In the last fold it is a weighted mean of {format_list(shares)}"
    elif (best := min((x for x in losses if x != "ensemble"), key=losses.__getitem__)) != chosen:
        reason = (
            "It is the simplest within one standard error of the best "
            f"({MODEL_NAMES[best].lower()})"
        )
    loss = "log-loss" if results.binary else "squared error"
    return (
        f"Selected: {MODEL_NAMES[chosen].lower()}. {reason}. Out of sample, its {loss} is "
        f"{format_percent(1 - losses[chosen] / losses['constant'])} below the null model's."
    )


def _build_opening(results: ComparisonStatistics) -> list[Block]:
    keys = list(results.models["constant"].test)[:2]
    header = [f"{sample} {METRIC_NAMES[key]}" for key in keys for sample in ("Train", "Test")]
    rows, overfitted = [], []
    for name, model in results.models.items():
        samples = (model.train, model.train_std_error), (model.test, model.test_std_error)
        cells = [
            f"{format_metric(key, means[key])} ± {format_metric(key, errors[key])}"
            for key in keys
            for means, errors in samples
        ]
        rows.append([MODEL_NAMES[name], *cells])
        if model.train[keys[1]] < _OVERFIT_LOSS_RATIO * model.test[keys[1]]:
            overfitted.append(MODEL_NAMES[name].lower())
    caption, chosen = "Fold means and standard errors", list(results.models).index(results.chosen)
    blocks: list[Block] = [Text(_describe_choice(results), "lead")]
    blocks.append(Table(caption, ["Model", *header], rows, emphasis=[chosen]))
    aside = (
        "Use the test columns. Training metrics are most optimistic for: "
        f"{format_list(overfitted)}."
    )
    return blocks + [Text(aside, "aside")] * bool(overfitted)


def _build_importance_table(results: ComparisonStatistics, max_rows: int) -> Table:
    header = ["Variable", "Forest, impurity", "Forest, permutation"]
    if results.chosen not in ("forest", "constant"):
        header.append(f"{MODEL_NAMES[results.chosen]}, permutation")
    rows = []
    for name, importance in list(results.importance.items())[:max_rows]:
        cells = [
            format_decimal(increase, 4) if results.binary else format_significant(increase)
            for increase in (importance.forest_permutation, importance.permutation)
        ]
        rows.append([name, format_percent(importance.impurity), *cells][: len(header)])
    return Table("Most important variables", header, rows)
