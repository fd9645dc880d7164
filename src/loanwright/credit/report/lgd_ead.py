"""The report sections on EAD, LGD and the portfolio backtest."""

from loanwright._runtime.exceptions import format_count
from loanwright.credit.lgd_ead.regression import LossResults
from loanwright.credit.portfolio.summary import PortfolioBacktest
from loanwright.credit.report.labels import (
    describe_ensemble,
    describe_model_choice,
    format_window_suffix,
)
from loanwright.credit.results import StudySections
from loanwright.credit.roles import Role
from loanwright.evaluation.metrics import RegressionMetrics
from loanwright.reporting.blocks import Axis, BarChart, Block, Section, SideBySide, Table, Text
from loanwright.reporting.formatting import format_decimal, format_percent
from loanwright.training.registry import MODEL_NAMES


def build_loss_section(study: StudySections) -> Section | None:
    exposure, severity = study.exposure, study.severity
    if exposure is None:
        return None
    text = (
        "Exposure at default (EAD) is the share of the amount still unpaid. It averages "
        f"{format_percent(exposure.mean)} over "
    )
    if exposure.models:
        text += f"{format_count(exposure.loans, 'default')}."
        blocks = _tabulate_loss_models("EAD models", exposure, text)
    else:
        text += "all expected defaults, from each loan's hazards and repayment schedule."
        blocks = [Text(text)]
    if severity:
        fees = ", net of recovery costs" * (Role.RECOVERY_COST in study.data.roles)
        text = (
            f"Loss given default (LGD) is the share of that exposure never recovered{fees}. "
            f"Weighted by exposure, it averages {format_percent(severity.mean)}."
        )
        if severity.collection:
            text += (
                f" That is over the {format_count(severity.loans, 'default')} booked at least "
                f"{format_count(severity.collection.months, 'month')} ago, whose recoveries are "
                "assumed complete."
            )
        for count, side in ((severity.below_zero, "below 0"), (severity.above_one, "above 1")):
            if count:
                text += f" An LGD {side} is not clipped, on {format_count(count, 'loan')}."
        aside = "Expected loss is PD × EAD × LGD for each loan, then weighted by amount."
        blocks += [*_tabulate_loss_models("LGD models", severity, text), Text(aside, "aside")]
    return Section("EAD and LGD", blocks)


def _tabulate_loss_models(caption: str, results: LossResults, text: str) -> list[Block]:
    def format_metrics(metrics: RegressionMetrics | None) -> list[str]:
        return [*map(format_decimal, (metrics.r2, metrics.adj_r2, metrics.rmse))] if metrics else []

    rows = [
        [
            MODEL_NAMES[name],
            *format_metrics(model.train),
            format_decimal(model.cross_validated.r2),
            *format_metrics(model.holdout),
        ]
        for name, model in results.models.items()
    ]
    metrics = "R²", "adj. R²", "RMSE"
    train, holdout = ([f"{sample} {name}" for name in metrics] for sample in ("Train", "Holdout"))
    header = ["Model", *train, "Cross-validated R²", *holdout][: len(rows[0])]
    scores = {name: model.standing for name, model in results.models.items()}
    table = Table(caption, header, rows, emphasis=[list(results.models).index(results.chosen)])
    text += f" {describe_model_choice(results.chosen, scores)}"
    if results.chosen == "ensemble":
        text += f" {describe_ensemble(results.models[results.chosen].settings)}"
    return [Text(text), table]


def build_backtest_section(study: StudySections) -> Section | None:
    book = study.portfolio
    if not book.segments:
        return None
    by_loss = book.finished.predicted_loss_rate is not None
    measure = "Loss" if by_loss else "Default rate"
    within = format_window_suffix(study)
    label = "loss, share of the amount lent" if by_loss else "default rate"
    axis = Axis(label.capitalize(), percent=True)

    def get_rates(test: PortfolioBacktest) -> tuple[float | None, float | None]:
        if by_loss:
            return test.predicted_loss_rate, test.realised_loss_rate
        return test.predicted_default_rate, test.realised_default_rate

    predicted, realised = get_rates(book.finished)
    text = (
        "Each prediction is out of sample: from the loan's cross-validation fold, or from the "
        f"holdout. Over all {book.finished.loans:,}, the predicted {measure.lower()}{within} is "
        f"{format_percent(predicted, 2)} and the realised {format_percent(realised, 2)}."
    )
    blocks: list[Block] = [Text(text)]
    for name, segments in book.segments.items():
        pairs = [get_rates(test) for test in segments.values()]
        series = {"Predicted": [pair[0] or 0.0 for pair in pairs]}
        series["Realised"] = [pair[1] or 0.0 for pair in pairs]
        rows = [
            (label, f"{test.loans:,}", *map(format_percent, get_rates(test)))
            for label, test in segments.items()
        ]
        header = [name.capitalize(), "Loans", "Predicted", "Realised"]
        table = Table(f"{measure} by {name}", header, rows)
        blocks.append(SideBySide([table, BarChart("", axis, list(segments), series)]))
    return Section("Predicted against realised", blocks)
