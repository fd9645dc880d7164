"""Forecast the collections of a book of pay-as-you-go contracts."""

import datetime as dt
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Unpack

from loanwright._runtime.exceptions import LoanwrightError, OptionRef
from loanwright._runtime.executors import open_executor
from loanwright._runtime.progress import Progress, ignore_progress, prefix_progress
from loanwright._runtime.serialisation import validate_model
from loanwright.io.options import ReadKeywords, parse_read_options, select_options
from loanwright.io.reader import read_table
from loanwright.io.sources import Source, select_paths
from loanwright.repayment.data.loading import open_files, read_book
from loanwright.repayment.evaluation.backtest import (
    choose_backtest_dates,
    score_fit,
    summarise_backtest,
)
from loanwright.repayment.fitting import fit_book
from loanwright.repayment.inference.fit import RepaymentFit
from loanwright.repayment.inference.storage import load_fit
from loanwright.repayment.options import (
    QUANTILES,
    CountKind,
    FitOptions,
    LedgerPeriod,
    SimulationOptions,
)
from loanwright.repayment.output import Forecast, simulate_forecast
from loanwright.repayment.simulation.drivers import align_drivers
from loanwright.repayment.simulation.scenarios import (
    compute_runoff_periods,
)


def forecast(
    payments: Source | RepaymentFit,
    contracts: Source | None = None,
    *,
    drivers: Source | None = None,
    horizon: int | None = None,
    quantiles: Iterable[int] | int = QUANTILES,
    given: Iterable[int] | int = (10, 50, 90),
    paths: int = 1000,
    default_days: int = 180,
    eligible_days: int = 30,
    discount_rate: float = 0.12,
    stress_payments: float = 0.2,
    stress_stops: float = 2.0,
    stress_currency: float = 0.25,
    scheduler: str | None = None,
    seed: int = 0,
    as_of: dt.date | str | None = None,
    period: LedgerPeriod | None = None,
    treatment: str | None = None,
    treated: str | int | bool | None = None,
    roles: Mapping[str, str] | None = None,
    count: Mapping[str, CountKind] | None = None,
    deposit_in_total: bool | None = None,
    drop_duplicates: bool | None = None,
    contracts_sheet: str | None = None,
    keep: Sequence[str] | None = None,
    drop: Sequence[str] | None = None,
    known_drivers: Sequence[str] | None = None,
    budget: int | None = None,
    sample: int | None = None,
    drift: bool | None = None,
    exits: bool | None = None,
    backtest: int | None = None,
    progress: Progress = ignore_progress,
    **reading: Unpack[ReadKeywords],
) -> Forecast:
    """Forecast the collections of a book of pay-as-you-go contracts or micro-loans.

    A ledger is fitted and then simulated. A saved fit is only simulated, so it takes no
    `contracts`, `drivers` or reading options, and none of the options from `as_of` to `backtest`.

    Parameters
    ----------
    payments : path, DataFrame or RepaymentFit
        A payment ledger, a `fit.json`, or the `fit` of an earlier result.
    contracts : path or DataFrame, optional
        Contract terms and covariates.
    drivers : path or DataFrame, optional
        Dated exogenous series that drive the common shocks. Rows after `as_of` are taken as known.
    horizon : int, optional
        Periods to forecast. By default, one year.
    quantiles : list of int, default (5, 10, 50, 90, 95)
        Percentiles to report.
    given : list of int, default (10, 50, 90)
        Percentiles of cash near which the paths are summarised.
    paths : int, default 1000
        Paths to simulate.
    default_days : int, default 180
        Days unpaid that define a default.
    eligible_days : int, default 30
        Days unpaid that exclude a contract from the advance rate.
    discount_rate : float, default 0.12
        Annual discount rate, as a fraction.
    stress_payments : float, default 0.2
        Share of payments that are missed under stress.
    stress_stops : float, default 2
        Multiplier of the attrition hazard under stress.
    stress_currency : float, default 0.25
        Depreciation of the currency under stress.
    scheduler : str, optional
        Address of a Dask scheduler to run on.
    seed : int, default 0
        Random seed.
    as_of : date or str, optional
        Date to forecast from. A month means its last day. By default, the end of the ledger.
    period : {"month", "week"}, optional
        Length of a period. By default, a month.
    treatment : str, optional
        A two-valued column of `contracts` whose effect is estimated.
    treated : str, int or bool, optional
        The value of `treatment` for treated contracts.
    roles : dict, optional
        Column names by role. An empty name leaves the role unassigned.
    count : dict, optional
        Maps "VALUE" or "COL:VALUE" to "payment", "deposit", "refund" or "ignore".
    deposit_in_total : bool, optional
        Whether `total_due` includes the deposit. By default, detected.
    drop_duplicates : bool, optional
        Whether to count identical rows once. By default, only proven copies are dropped.
    contracts_sheet : str, optional
        Workbook sheet with the contracts.
    keep, drop : list of str, optional
        Columns to use even if they would be excluded, and columns to exclude.
    known_drivers : list of str, optional
        Drivers that are known in advance, so that a backtest may use their later values.
    budget : int, optional
        Maximum MCMC iterations in each chain. By default, 2,000.
    sample : int, optional
        Maximum contract-periods to estimate the parameters from. By default, 300,000.
    drift, exits : bool, optional
        Whether the model has an autoregressive state, and permanent attrition. By default, both.
    backtest : int, optional
        Number of earlier dates at which to refit and score.
    progress : callable, optional
        Called with the name of each stage.
    **reading
        The options of `read`.

    Returns
    -------
    Forecast
        The `portfolio` totals, the cash `by_period`, `by_vintage` and `by_segment`, the
        `stresses`, a frame of `contracts`, a frame of `paths`, and the `fit`.

    Examples
    --------
    >>> import loanwright as lw
    >>> ledger = lw.generate_ledger(100, months=12, future=0)
    >>> result = lw.forecast(ledger.payments, ledger.contracts, horizon=6, budget=50, paths=200)
    >>> result.portfolio.cash["q05"] < result.portfolio.cash["q95"]
    True
    """
    arguments = {name: value for name, value in locals().items() if not _is_unset(value)}
    read_options = parse_read_options(
        reading, SimulationOptions.model_fields | FitOptions.model_fields
    )
    options = validate_model(SimulationOptions, select_options(SimulationOptions, arguments))
    overrides = select_options(FitOptions, arguments)
    is_stored = isinstance(payments, str | os.PathLike) and Path(payments).suffix.lower() == ".json"
    if is_stored or isinstance(payments, RepaymentFit):
        read_names = [name for name, value in reading.items() if not _is_unset(value)]
        for name in [*sorted({"contracts", "drivers"} & arguments.keys()), *overrides, *read_names]:
            raise LoanwrightError(
                t"A saved fit cannot take {OptionRef(name)}. To change it, forecast from the "
                t"payments again."
            )
    sources = (
        [] if isinstance(payments, RepaymentFit) else select_paths(payments, contracts, drivers)
    )
    with open_executor(options.scheduler) as executor:
        if is_stored or isinstance(payments, RepaymentFit):
            fit = payments if isinstance(payments, RepaymentFit) else load_fit(sources[0])
            return simulate_forecast(fit, None, options, sources, executor, progress)
        fit_options = validate_model(FitOptions, overrides)
        if fit_options.known_drivers and drivers is None:
            raise LoanwrightError(
                t"{OptionRef('known_drivers')} needs {OptionRef('drivers', 'FILE')}."
            )
        progress("Reading the ledger")
        files = open_files(payments, contracts, fit_options, read_options)
        series = None if drivers is None else read_table(drivers, read_options.extract_notation())
        # Every book is read and validated before the first fit starts.
        books = [read_book(files, fit_options, fit_options.as_of)]
        compute_runoff_periods(book := books[0][0], options)
        dates = choose_backtest_dates(book, options, fit_options.backtest)
        books += [read_book(files, fit_options, day) for day in dates]
        del files
        known = [None, *[fit_options.known_drivers] * len(dates)]
        inputs = [
            (*loaded, align_drivers(series, loaded[0], names) if series else {})
            for loaded, names in zip(books, known, strict=True)
        ]
        settings = fit_options, options.seed, executor
        fit, windows = fit_book(*inputs[0], *settings, prefix_progress(progress, "Fitting")), []
        for day, earlier in zip(dates, inputs[1:], strict=True):
            stage = prefix_progress(progress, f"Backtest at {day}")
            windows.append(
                score_fit(fit_book(*earlier, *settings, stage), book, options, executor, stage)
            )
        scores = summarise_backtest(windows) if windows else None
        return simulate_forecast(fit, scores, options, sources, executor, progress)


def _is_unset(option: object) -> bool:
    return option is None or (isinstance(option, list | dict) and not option)
