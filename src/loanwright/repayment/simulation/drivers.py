"""Exogenous series that drive the common shocks, through a vector autoregression."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from loanwright._runtime import limits
from loanwright._runtime.arrays import Floats, Mask
from loanwright._runtime.exceptions import LoanwrightError
from loanwright.evaluation.convergence import Convergence
from loanwright.io.names import require_column
from loanwright.io.reader import TypedTable
from loanwright.io.series import read_series
from loanwright.models.autoregression.model import check_series, fit_autoregression
from loanwright.models.autoregression.transforms import fit_transform
from loanwright.repayment.data.book import ContractBook
from loanwright.repayment.inference.fit import RepaymentFit

_SHOCK = ""
"""No column can have this name."""
_MIN_CONTRACTS = 20


@dataclass(frozen=True)
class DriverEffect:
    """How the shock moves with one series. Each figure is a mean and a 90% interval."""

    transform: str
    same_period: list[float]
    """The correlation of their innovations."""
    next_period: list[float]
    """The shock's response a period later, in its standard deviations for one of the series."""
    known_periods: int
    """The number of future periods whose values were given, and not simulated."""


@dataclass(frozen=True)
class DriverSummary:
    series: dict[str, DriverEffect]
    convergence: Convergence


def align_drivers(
    table: TypedTable, book: ContractBook, known: Collection[str] | None = None
) -> dict[str, Floats]:
    """Return each series' mean in each period of `book`, or its maximum if it is binary.

    The series in `known`, and by default all, continue past the book's last period.
    """
    dates, series = read_series(table)
    if dates is None:
        raise LoanwrightError(f"{table.origin.name} needs a date column, such as 2019-06-30.")
    known = series if known is None else [require_column(name, series) for name in known]
    periods, aligned = book.calendar.to_array(dates), {}
    for name, values in series.items():
        end = book.period_count + limits.PERIODS.maximum * (name in known)
        is_used = (periods >= 0) & (periods < end) & ~np.isnan(values)
        sums, counts = (
            np.bincount(periods[is_used], weights, book.period_count)
            for weights in (values[is_used], None)
        )
        means = sums / np.where(counts, counts, np.nan)
        aligned[name] = np.ceil(means) if np.isin(values[is_used], (0, 1)).all() else means
    past = {name: values[: book.period_count] for name, values in aligned.items()}
    shocks = np.where(_has_enough_contracts(book), np.arange(book.period_count), np.nan)
    check_series(past | {"shocks to payment": shocks}, 1)
    return aligned


def _has_enough_contracts(book: ContractBook) -> Mask:
    return np.bincount(book.period, minlength=book.period_count) >= _MIN_CONTRACTS


def simulate_driven_shocks(
    fit: RepaymentFit, path_count: int, period_count: int, seed: int
) -> tuple[Floats, DriverSummary]:
    """Simulate propensity shocks by path, as deviations from each draw's historical mean."""
    past = fit.draws["class"][:, fit.model.equations["class"].slices["shocks"]].mean(axis=0)
    shock = np.where(_has_enough_contracts(fit.book), past - past.mean(), np.nan)
    now = fit.book.period_count
    series = {_SHOCK: shock} | {name: values[:now] for name, values in fit.drivers.items()}
    known = {name: values[now:] for name, values in fit.drivers.items()}
    # The transform must be valid for the future values too.
    kinds = {name: fit_transform(name, values, None).kind for name, values in fit.drivers.items()}
    var = fit_autoregression(series, 1, {_SHOCK: "none", **kinds}, seed)
    effects = {}
    for index, name in enumerate(fit.drivers, 1):
        draws = var.correlations[:, index, 0], var.coefficients[:, 0, index, 0]
        summaries = [[float(x.mean()), *np.quantile(x, [0.05, 0.95]).tolist()] for x in draws]
        same_period, next_period = summaries
        known_count = int(np.isfinite(known[name][:period_count]).sum())
        effects[name] = DriverEffect(kinds[name], same_period, next_period, known_count)
    shocks = var.simulate(period_count, path_count, seed, known)[_SHOCK]
    return shocks, DriverSummary(effects, var.convergence)
