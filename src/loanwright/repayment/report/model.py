"""Report sections on the treatment effect, the backtest, the drivers and the fitted model."""

from collections.abc import Iterator
from functools import partial

from loanwright._runtime.exceptions import OptionRef, format_count
from loanwright.evaluation.convergence import Convergence
from loanwright.repayment.evaluation.posterior_summary import PosteriorSummary
from loanwright.repayment.report import labels
from loanwright.repayment.results import ForecastData
from loanwright.repayment.simulation.summaries import Distribution
from loanwright.reporting import blocks
from loanwright.reporting.blocks import Block, Section, Table, Text
from loanwright.reporting.formatting import (
    format_amount,
    format_decimal,
    format_list,
    format_percent,
    format_significant,
)

_MODELS = {"joint": "This model", "roll_rates": "Roll rates"}
_EQUATIONS = {
    "class": "Propensity",
    "amount": "Amount score",
    "stop": "Log attrition hazard",
    "settlement": "Log settlement hazard",
}
_PARAMETERS = {
    "class_effect": "Standard deviation of the contract effect on propensity",
    "amount_effect": "Standard deviation of the contract effect on the amount",
    "correlation": "Correlation of the two effects",
    "drift": "Monthly innovation of a contract's state",
    "persistence": "Monthly persistence of the state",
}
_CLASS_CAPTIONS = {
    "due": "Payment classes, as multiples of the amount due",
    "usual": "Payment classes, as multiples of each contract's modal payment",
    "learned": "Payment classes, estimated from the ledger",
}
_format_coefficient = partial(format_decimal, decimals=2)


def build_treatment_section(result: ForecastData) -> Section | None:
    if not (effects := result.treatment):
        return None
    horizon, total = labels.format_horizon(result), effects["portfolio_cash"].effect
    reference = "the amount due" if result.model.basis != "learned" else "the median class"
    measures: dict[str, tuple[str, labels.Formatter]] = {
        "paying_nothing": (f"Probability of no payment in a {result.period}", format_percent),
        "paying_more": (f"Probability of paying more than {reference}", format_percent),
        "amount": ("Mean non-zero payment", format_amount),
        "stopping": ("Probability of attrition after a payment", lambda x: format_percent(x, 2)),
        "contract_cash": (f"Cash per contract in {horizon}", format_amount),
        "portfolio_cash": (f"Portfolio cash in {horizon}", format_amount),
        "lifetime_cash": ("Lifetime portfolio cash", format_amount),
    }
    rows = []
    for name, (label, formatter) in measures.items():
        arms = map(formatter, (effects[name].untreated, effects[name].treated))
        rows.append([label, *arms, *labels.format_estimate(effects[name].effect, formatter)])
    verdict = "The ledger shows no significant effect on cash"
    if not total["q05"] <= 0 <= total["q95"]:
        verb = "adds" if total["mean"] > 0 else "costs"
        verdict = f"The treatment {verb} about {format_amount(abs(total['mean']))}"
    text = (
        f"{verdict} over {horizon}. The effect is causal only if the treatment was assigned at "
        "random, or on the covariates alone."
    )
    header = ["", "Untreated", "Treated", "Effect", "90% interval"]
    table = Table("Every open contract treated from now on, against none", header, rows)
    return Section(f"Effect of {result.ledger.treatment}", [Text(text), table])


def build_backtest_section(result: ForecastData) -> Section | None:
    if not (backtest := result.backtest):
        return None
    count, overall, by_date = len(backtest.dates), [], []
    for name, mean in backtest.models.items():
        errors = format_significant(mean.crps), format_percent(mean.error)
        overall.append([_MODELS[name], *errors, f"{mean.covered} of {count}"])
    for window in backtest.dates:
        date = f"{window.as_of}{'' if window.converged else ' (unconverged)'}"
        for name, score in window.models.items():
            errors = format_significant(score.crps), format_percent(score.error)
            interval = (
                " to ".join(map(format_amount, score.interval)),
                "yes" if score.covered else "no",
            )
            by_date.append([date, _MODELS[name], format_amount(window.actual), *errors, *interval])
    caption = (
        f"Refitted at {format_count(count, 'earlier date')}, for {labels.format_horizon(result)} "
        "each"
    )
    summary = Table(caption, ["", "CRPS", "Mean error of the total", "90% coverage"], overall)
    header = ["As of", "Model", "Actual", "CRPS", "Error", "90% interval", "Covered"]
    note = (
        "CRPS is the error of a contract's predictive distribution, in currency; lower is "
        "better. The contracts scored were open and not in default at the date."
    )
    return Section("Backtest", [summary, Table("By date", header, by_date, 2), Text(note, "aside")])


def build_drivers_section(result: ForecastData) -> Section | None:
    if not (drivers := result.drivers):
        return None
    rows = []
    for name, effect in drivers.series.items():
        figures = (map(_format_coefficient, x) for x in (effect.same_period, effect.next_period))
        rows.append([name, effect.transform, *("{} ({} to {})".format(*x) for x in figures)])
    header = ["Series", "Transform", "Innovation correlation", f"Effect a {result.period} later"]
    text = (
        "Future shocks to payment propensity come from a vector autoregression of past shocks "
        "with these series. An effect is in standard deviations of the shock's innovation, for "
        "one of the series."
    )
    known = [
        f"{name} for {format_count(effect.known_periods, result.period)}"
        for name, effect in drivers.series.items()
        if effect.known_periods
    ]
    if known:
        text += f" Values after {result.as_of} are taken as known: {format_list(known)}."
    warnings = (
        [] if drivers.convergence.passed else [Text("Its sampler did not converge.", "caution")]
    )
    table = Table("With 90% intervals", header, rows, text_columns=2)
    return Section("External drivers", [Text(text), *warnings, table])


def build_model_section(result: ForecastData) -> Section:
    model, chains, period = result.model, result.convergence, result.period
    overview = (
        "A latent payment propensity determines whether a contract pays, and in which class. Its "
        f"unit is the standard deviation of one {period}'s noise."
    )
    text = (
        f"{chains.chains} chains ran for {chains.sweeps:,} iterations each. Over "
        f"{chains.parameters:,} parameters, {_describe_mixing(chains.of_parameters or chains)}"
    )
    if chains.of_parameters:
        text += f" Sampling stops on the simulated outcomes, where {_describe_mixing(chains)}"
    if model.learned_from < result.book.contracts:
        text += (
            f" The parameters come from a random sample of {model.learned_from:,} contracts, "
            f"whose size {OptionRef('sample')} sets."
        )
    if model.rebate_share is not None:
        overview += " Early settlement has its own hazard."
    x_label = f"{period.capitalize()}s from {result.as_of}"
    shocks = _build_curve("Systematic shocks", x_label, 1 - len(model.shocks), model.shocks)
    ageing = _build_curve("Ageing, before attrition", "Months of age", 1, model.ageing)
    charts = blocks.SideBySide([shocks, ageing])
    return Section("Model", [Text(overview), Text(text), charts, *_build_parameter_tables(model)])


def _describe_mixing(chains: Convergence) -> str:
    return (
        f"the largest R-hat is {format_decimal(chains.r_hat)} and the smallest effective sample "
        f"size is {labels.format_integer(chains.effective_samples)}."
    )


def _build_curve(caption: str, x_label: str, first: int, rows: list[Distribution]) -> Block:
    x = range(first, first + len(rows))
    mean, low, high = ([row[name] for row in rows] for name in ("mean", "q05", "q95"))
    axes = blocks.Axis(x_label, integer=True), blocks.Axis("Payment propensity")
    bands = [blocks.Band("90% interval", x, low, high)]
    return blocks.LineChart(caption, *axes, [blocks.Line("Mean", x, mean)], bands=bands)


def _build_parameter_tables(model: PosteriorSummary) -> Iterator[Table]:
    estimate = partial(labels.format_estimate, formatter=_format_coefficient)
    rows = [[_PARAMETERS[name], *estimate(summary)] for name, summary in model.parameters.items()]
    yield Table("Heterogeneity between contracts", ["", "Mean", "90% interval"], rows)
    rows = [
        [" to ".join(map(format_significant, sorted({x.least, x.most}))), format_percent(x.share)]
        for x in model.classes
        if x.share
    ]
    yield Table(_CLASS_CAPTIONS[model.basis], ["Payment", "Share of payments"], rows, folded=True)
    if model.covariates:
        rows = [
            [name, *("{} ({})".format(*estimate(summary)) for summary in row.values())]
            for name, row in model.covariates.items()
        ]
        header = ["", *(_EQUATIONS[name] for name in next(iter(model.covariates.values())))]
        caption = "Covariate effects with 90% intervals, per standard deviation or for a level"
        yield Table(caption, header, rows, folded=True)
