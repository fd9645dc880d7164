"""The executive summary: expected cash, its timing, and warnings."""

from loanwright._runtime.exceptions import OptionRef, format_count
from loanwright.repayment.inference.fit import MAX_R_HAT, MIN_EFFECTIVE_SAMPLES
from loanwright.repayment.report.labels import (
    format_estimate,
    format_horizon,
    format_integer,
    has_terms,
)
from loanwright.repayment.results import ForecastData
from loanwright.repayment.simulation.summaries import Distribution
from loanwright.reporting.blocks import (
    Axis,
    Band,
    Block,
    Line,
    LineChart,
    Metric,
    Metrics,
    SideBySide,
    Text,
)
from loanwright.reporting.formatting import format_amount, format_decimal, format_percent

_MAX_STILL_PAYING = 0.05


def build_executive_summary(result: ForecastData) -> list[Block]:
    warnings = [
        Text(text, "caution") for text in result.ledger.cautions + _collect_warnings(result)
    ]
    return [Text(_format_headline(result), "lead"), Metrics(_build_metrics(result)), *warnings]


def _format_headline(result: ForecastData) -> str:
    mean, interval = format_estimate(result.portfolio.cash)
    text = (
        f"Expected collections over the next {format_horizon(result)} are {mean}, with a 90% "
        f"interval of {interval}."
    )
    if share := result.portfolio.share_collected:
        balance = "known balance" if result.book.without_total else "outstanding balance"
        text += f" Lifetime collections are {format_percent(share['mean'], 0)} of the {balance}."
    if share and result.book.principal:
        text += " That balance includes interest that is not yet earned."
    if not result.convergence.passed:
        text += " The sampler did not converge within its budget, so this is provisional."
    return text


def _build_metrics(result: ForecastData) -> list[Metric]:
    portfolio, assumptions = result.portfolio, result.assumptions
    value, interval = format_estimate(portfolio.present_value)
    label = "In default"
    detail = f"{interval}, at {format_percent(assumptions.discount_rate)} a year"
    if not has_terms(result):
        # With no totals the run-off has a long right tail, so the median is more informative.
        value, detail = format_amount(portfolio.present_value["q50"]), f"median; {interval}"
        label = f"Unpaid for {assumptions.default_days} days"
    defaults, interval = format_estimate(portfolio.defaults, format_integer)
    metrics = [
        Metric(f"Cash in {format_horizon(result)}", *format_estimate(portfolio.cash)),
        Metric("Present value", value, detail),
        Metric(
            f"{label} at the horizon", defaults, f"{interval}; {result.book.in_default:,} today"
        ),
    ]
    if (rate := portfolio.advance_rate) is not None:
        detail = "of eligible receivables"
        if (on_principal := portfolio.advance_rate_on_principal) is not None:
            detail += f"; {format_percent(on_principal)} of their principal"
        metrics.append(Metric("Advance rate", format_percent(rate), detail))
    return metrics


def _collect_warnings(result: ForecastData) -> list[str]:
    warnings, chains, period = [], result.convergence, result.period
    if not chains.passed:
        warnings.append(
            f"After {chains.sweeps:,} iterations the largest R-hat is "
            f"{format_decimal(chains.r_hat)} and the smallest effective sample size is "
            f"{format_integer(chains.effective_samples)}. They should be at most {MAX_R_HAT} and "
            f"at least {MIN_EFFECTIVE_SAMPLES}. Raise {OptionRef('budget')}."
        )
    if not has_terms(result):
        warnings.append(
            f"For {format_count(result.book.without_total, 'contract')} with no total_due, payoff "
            "cannot be distinguished from attrition, and both count as unpaid. A product with no "
            "completed contracts is assumed to end where others did, so its cash may fall far "
            f"outside the interval. Give totals in {OptionRef('contracts', 'FILE')}."
        )
    if result.horizon > (oldest := result.model.oldest):
        warnings.append(
            f"The oldest contract has {format_count(oldest, period)} of history, less than the "
            "horizon. Older ages are extrapolated."
        )
    if (share := result.portfolio.still_paying) > _MAX_STILL_PAYING:
        warnings.append(
            f"{format_percent(share, 0)} of the open contracts are still paying after "
            f"{format_count(result.assumptions.run_off, period)}, where the run-off and its value "
            "are truncated."
        )
    return warnings


def _build_fan(rows: list[Distribution]) -> tuple[Line, list[Band]]:
    x, y = range(1, len(rows) + 1), {key: [row[key] for row in rows] for key in rows[0]}
    bands = [Band("90% of paths", x, y["q05"], y["q95"]), Band("50%", x, y["q25"], y["q75"])]
    return Line("Forecast", x, y["mean"]), bands


def build_cash_charts(result: ForecastData) -> Block:
    period, horizon = result.period, result.horizon
    x = Axis(f"{period.capitalize()}s from {result.as_of}", integer=True)
    past = list(result.book.cash_by_period.values())[-2 * max(horizon, 6) :]
    line, bands = _build_fan([row.cash for row in result.by_period[: max(horizon, 2)]])
    lines = [line, Line("Collected", range(1 - len(past), 1), past)]
    caption = f"Collections by {period}, excluding deposits and new sales"
    periodic = LineChart(caption, x, Axis(f"Cash per {period}", from_zero=True), lines, bands=bands)
    line, bands = _build_fan([row.cumulative for row in result.by_period])
    caption, y = "Cumulative collections, to run-off", Axis("Cumulative cash", from_zero=True)
    cumulative = LineChart(caption, x, y, [line], marks={"Horizon": horizon}, bands=bands)
    return SideBySide([periodic, cumulative])
