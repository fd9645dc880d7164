"""The report sections on the probability of default."""

from collections.abc import Sequence

import numpy as np

from loanwright._runtime.exceptions import OptionRef, format_count
from loanwright.credit.pd.logit import LogitCoefficient
from loanwright.credit.report.labels import (
    describe_ensemble,
    describe_evaluation_sample,
    describe_model,
    describe_model_choice,
    format_window_suffix,
    get_evaluation_metrics,
)
from loanwright.credit.results import StudySections
from loanwright.credit.roles import Role
from loanwright.credit.sample.named_samples import SAMPLE_LABELS
from loanwright.evaluation.metrics import ClassificationMetrics
from loanwright.reporting.blocks import (
    Axis,
    BarChart,
    Block,
    Line,
    LineChart,
    Section,
    SideBySide,
    Table,
    Text,
)
from loanwright.reporting.formatting import (
    format_decimal,
    format_list,
    format_p_value,
    format_percent,
)
from loanwright.training.registry import MODEL_NAMES
from loanwright.training.validation_report import build_calibration_chart

_METRIC_LABELS = ["AUC", "Gini", "KS", "Log-loss", "Brier"]
_MAX_DRIVERS = 12


def _format_metrics(metrics: ClassificationMetrics) -> list[str]:
    losses = format_decimal(metrics.log_loss, 4), format_decimal(metrics.brier, 4)
    return [*map(format_decimal, (metrics.auc, metrics.gini, metrics.ks)), *losses]


def build_unpriced_section(study: StudySections) -> Section | None:
    unpriced = study.default.without_pricing
    if unpriced is None:
        return None
    rows = []
    for name, metrics in unpriced.models.items():
        auc = get_evaluation_metrics(study, name).auc
        aucs = auc, metrics.auc, metrics.auc - auc
        rows.append([MODEL_NAMES[name], *map(format_decimal, aucs)])
    text = (
        "A new applicant has no grade or rate yet, and a model that uses them partly repeats the "
        f"lender's own assessment. Here the same learners omit {format_list(unpriced.columns)}, "
        f"tested on {describe_evaluation_sample(study)}. To make that the saved model, run:"
    )
    drop = OptionRef("drop", ",".join([*study.settings.drop, *unpriced.columns]))
    blocks: list[Block] = [
        Text(text),
        Text(f"loanwright study study.toml {drop} {OptionRef('out', 'applicants')}", "command"),
        Table("AUC with and without them", ["Model", "With", "Without", "Change"], rows),
    ]
    for role in (Role.GRADE, Role.RATE):
        if role not in study.data.roles:
            flag = OptionRef("roles", {role.value: "COL"})
            text = f"No {role} column was found. If there is one, pass {flag}."
            blocks.append(Text(text, "aside"))
    return Section("Without the lender's grade and rate", blocks)


def build_drivers_section(study: StudySections) -> Section:
    default, logit, blocks = study.default, study.default.logit, list[Block]()
    if leading := dict(list(default.importance.items())[:_MAX_DRIVERS]):
        text = (
            "A variable's importance is the decrease in AUC when its values are permuted. "
            "Correlated variables share their importance."
        )
        caption = f"Permutation importance in {describe_model(default.chosen)}, as tested"
        axis, series = Axis("Decrease in AUC"), {"Decrease in AUC": list(leading.values())}
        blocks += [Text(text), BarChart(caption, axis, list(leading), series)]
    text = (
        "In the logistic regression, an odds ratio above 1 raises the odds of default with all "
        "else held equal. Each is for the step shown: for most quantities, a standard deviation."
    )
    if logit.penalised:
        text += (
            " The fit is penalised, so estimates are shrunk towards zero, and standard errors and "
            "p-values are approximate."
        )
    blocks += [Text(text), *_tabulate_coefficients(logit.coefficients)]
    notes = [f"Dropped as collinear: {format_list(logit.redundant)}."] if logit.redundant else []
    if logit.constrained:
        notes.append(
            "Dropped because, given the other terms, the sign would oppose the variable's own "
            f"trend or a constraint: {format_list(logit.constrained)}."
        )
    if logit.shifted:
        notes.append(
            "Required, but of the wrong sign given the other terms, so estimated conditionally on "
            f"the right sign: {format_list(logit.shifted)}."
        )
    if logit.left_out:
        caption = f"{format_count(len(logit.left_out), 'variable')} not in the logistic regression"
        blocks.append(
            Table(caption, ["Variable", "Reason"], [*logit.left_out.items()], 2, folded=True)
        )
    for sign, verb in ((1, "rise"), (-1, "fall")):
        if names := [name for name, direction in default.monotone.items() if direction == sign]:
            models = "the ensemble and " * (default.chosen == "ensemble") + "boosting"
            notes.append(f"In {models}, risk can only {verb} with {format_list(names)}.")
    return Section("Main risk drivers", [*blocks, *(Text(note, "aside") for note in notes)])


def _tabulate_coefficients(coefficients: Sequence[LogitCoefficient]) -> list[Table]:
    def format_row(term: LogitCoefficient) -> list[str]:
        estimates = map(format_decimal, (term.odds_ratio, term.estimate, term.std_error))
        return [term.term, term.step, *estimates, format_p_value(term.p_value)]

    def compute_z_score(term: LogitCoefficient) -> float:
        return np.nan_to_num(abs(term.estimate) / term.std_error, nan=np.inf)

    header = ["Term", "Step", "Odds ratio", "Estimate", "Std. error", "p"]
    rows = [*map(format_row, coefficients)]
    if len(rows) - 1 <= _MAX_DRIVERS:
        return [Table("Coefficients", header, rows, 2)]
    top_rows: dict[str | None, list[str]] = {}
    for term in sorted(coefficients[1:], key=compute_z_score, reverse=True):
        top_rows.setdefault(term.variable, format_row(term))
    caption = "The most significant coefficient of each variable"
    return [
        Table(caption, header, [*top_rows.values()][:_MAX_DRIVERS], 2),
        Table(f"All {len(rows)} coefficients", header, rows, 2, folded=True),
    ]


def build_pd_section(study: StudySections) -> Section:
    default, rows, emphasis = study.default, list[list[str]](), []
    for name, model in default.models.items():
        returning = None if study.history else model.returning
        samples = {
            "Train": model.train,
            "Cross-validated": model.cross_validated,
            "Holdout" + ", new borrowers" * bool(returning): model.holdout,
            "Holdout, returning": returning,
        }
        if len(model.samples) == len(SAMPLE_LABELS):
            samples |= {
                f"{SAMPLE_LABELS[key]} sample": model.samples[key]
                for key in ("test", "out_of_time")
            }
        for sample, metrics in samples.items():
            if metrics:
                emphasis += [len(rows)] * (name == default.chosen)
                label = MODEL_NAMES[name] if sample == "Train" else ""
                rows.append([label, sample, *_format_metrics(metrics)])
    scores = {name: model.standing for name, model in default.models.items()}
    text = describe_model_choice(default.chosen, scores)
    if study.settings.using:
        text = f"The settings select {describe_model(default.chosen)}."
    if ensemble := default.models.get("ensemble"):
        text += f" {describe_ensemble(ensemble.settings)}"
    if suffix := format_window_suffix(study):
        text = f"These models predict default{suffix}; other loans count as repaid. {text}"
    text += (
        " The holdout was not used in the selection. AUC is the probability that a default is "
        "ranked riskier than a repaid loan; for log-loss and the Brier score, lower is better. "
        f"The charts are from {describe_evaluation_sample(study)}."
    )
    table = Table("PD models", ["Model", "Rows", *_METRIC_LABELS], rows, 2, emphasis=emphasis)
    charts = SideBySide([_plot_roc(study), build_calibration_chart(default.calibration)])
    return Section("PD model performance", [Text(text), table, charts, *_tabulate_confusion(study)])


def _plot_roc(study: StudySections) -> LineChart:
    lines = []
    for name, model in study.default.models.items():
        if name != "constant":
            label = f"{MODEL_NAMES[name]}, {get_evaluation_metrics(study, name).auc:.3f}"
            lines.append(Line(label, np.linspace(0, 1, len(model.roc)).tolist(), model.roc))
    axes = Axis("False positive rate", percent=True), Axis("True positive rate", percent=True)
    return LineChart("ROC curve and AUC", *axes, lines, diagonal="Random")


def _tabulate_confusion(study: StudySections) -> list[Block]:
    matrix = study.default.confusion
    rows = [
        (name, f"{bad:,}", f"{good:,}", format_percent(bad / (bad + good) if bad + good else None))
        for name, bad, good in (
            ("Flagged", matrix.bad_flagged, matrix.good_flagged),
            ("Passed", matrix.bad_passed, matrix.good_passed),
        )
    ]
    recall = matrix.bad_flagged / (matrix.bad_flagged + matrix.bad_passed)
    fallout = matrix.good_flagged / (matrix.good_flagged + matrix.good_passed)
    text = (
        "A cutoff at the training sample's default rate flags "
        f"{format_percent(recall, 0)} of defaults and {format_percent(fallout, 0)} of repaid "
        "loans. This illustrates the ranking; it is not a lending policy."
    )
    caption = f"Confusion matrix at a PD of {format_percent(matrix.cutoff)}"
    unit = "Weighted loans" if Role.WEIGHT in study.data.roles or study.history else "Loans"
    table = Table(caption, [unit, "Defaulted", "Repaid", "Default rate"], rows)
    return [table, Text(text, "aside")]
