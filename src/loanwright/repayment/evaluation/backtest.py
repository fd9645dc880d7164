"""Score forecasts from earlier dates against the cash that was then paid."""

import datetime as dt
from dataclasses import dataclass

import numpy as np

from loanwright._runtime.arrays import Floats
from loanwright._runtime.exceptions import LoanwrightError, OptionRef, format_count
from loanwright._runtime.executors import Executor
from loanwright._runtime.progress import Progress
from loanwright.evaluation.metrics import CRPS_LEVELS, compute_crps
from loanwright.repayment.data.book import ContractBook
from loanwright.repayment.evaluation.roll_rates import simulate_roll_rates
from loanwright.repayment.inference.fit import RepaymentFit
from loanwright.repayment.options import SimulationOptions
from loanwright.repayment.simulation.engine import simulate_book
from loanwright.repayment.simulation.kernel import CASH
from loanwright.repayment.simulation.scenarios import BASE_SCENARIO, CashScenario, resolve_horizon

_MIN_HISTORY_PERIODS = 4


@dataclass(frozen=True)
class ForecastScore:
    crps: float
    """The mean CRPS of a contract's cash. Lower is better."""
    cash: float
    error: float | None
    """The relative error of the total."""
    interval: list[float]
    """The 90% prediction interval of the total."""
    covered: bool


@dataclass(frozen=True)
class BacktestWindow:
    as_of: dt.date
    contracts: int
    actual: float
    converged: bool
    models: dict[str, ForecastScore]


@dataclass(frozen=True)
class BacktestSummary:
    crps: float
    error: float | None
    """The mean absolute relative error."""
    covered: int


@dataclass(frozen=True)
class ForecastBacktest:
    models: dict[str, BacktestSummary]
    dates: list[BacktestWindow]


def choose_backtest_dates(
    book: ContractBook, options: SimulationOptions, count: int
) -> list[dt.date]:
    """Return `count` as-of dates, half a horizon apart, each followed by a full horizon."""
    horizon = resolve_horizon(book, options)
    last_periods = book.period_count - 1 - horizon - max(horizon // 2, 1) * np.arange(count)[::-1]
    if count and last_periods[0] < _MIN_HISTORY_PERIODS:
        raise LoanwrightError(
            t"The ledger is too short to test a horizon of "
            t"{format_count(horizon, book.calendar.period)} at {format_count(count, 'date')}. "
            t"Lower {OptionRef('backtest')} or {OptionRef('horizon')}."
        )
    return [book.calendar.get_end(period) for period in last_periods]


def score_fit(
    fit: RepaymentFit,
    final: ContractBook,
    options: SimulationOptions,
    executor: Executor,
    progress: Progress,
) -> BacktestWindow:
    """Score the open, performing contracts of `fit` that the later book `final` observes."""
    book, horizon = fit.book, resolve_horizon(fit.book, options)
    start = book.calendar.origin + book.period_count - final.calendar.origin
    default_after = book.calendar.count_periods(options.default_days)
    final_rows = np.searchsorted(final.ids, book.ids).clip(max=len(final) - 1)
    is_observed = final.paid_off | (final.opened + final.ages >= start + horizon - 1)
    is_performing = ~book.paid_off & ~book.closed & (book.unpaid < default_after)
    rows = np.flatnonzero(is_performing & is_observed[final_rows])
    if not len(rows):
        raise LoanwrightError(f"No contract can be scored at {book.as_of}.")
    in_horizon = (final.period >= start) & (final.period < start + horizon)
    actual = final.sum_by_contract(final.cash * in_horizon)[final_rows[rows]]
    paid = float(actual.sum())

    def score_forecast(quantiles: Floats, totals: Floats) -> ForecastScore:
        low, high = interval = np.quantile(totals, [0.05, 0.95]).tolist()
        crps, cash = float(compute_crps(actual, quantiles).mean()), float(totals.mean())
        return ForecastScore(
            crps, cash, cash / paid - 1 if paid else None, interval, low <= paid <= high
        )

    base, levels = {BASE_SCENARIO: CashScenario()}, CRPS_LEVELS.tolist()
    joint = simulate_book(fit.take(rows), options, horizon, base, levels, executor, progress)
    totals = joint.scenarios[BASE_SCENARIO].statistics[:, CASH]
    rolled = simulate_roll_rates(fit, rows, horizon, default_after, options.seed)
    scores = {
        "joint": score_forecast(joint.quantiles, totals),
        "roll_rates": score_forecast(*rolled),
    }
    return BacktestWindow(book.as_of, len(rows), paid, fit.convergence.passed, scores)


def summarise_backtest(windows: list[BacktestWindow]) -> ForecastBacktest:
    models = {}
    for name in windows[0].models:
        scores = [window.models[name] for window in windows]
        errors = [abs(score.error) for score in scores if score.error is not None]
        crps = float(np.mean([score.crps for score in scores]))
        error = float(np.mean(errors)) if errors else None
        models[name] = BacktestSummary(crps, error, sum(score.covered for score in scores))
    return ForecastBacktest(models, windows)
