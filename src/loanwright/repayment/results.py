"""The data of a forecast, which the report renders."""

import datetime as dt
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from loanwright.repayment.data.loading import LedgerSummary
from loanwright.repayment.evaluation.backtest import ForecastBacktest
from loanwright.repayment.evaluation.indicators import BookIndicators
from loanwright.repayment.evaluation.posterior_summary import PosteriorSummary
from loanwright.repayment.inference.fit import ForecastConvergence, RepaymentFit
from loanwright.repayment.simulation.breakdown import Breakdown
from loanwright.repayment.simulation.drivers import DriverSummary
from loanwright.repayment.simulation.summaries import (
    Distribution,
    PeriodCash,
    PortfolioForecast,
    TreatmentEffect,
)


@dataclass(frozen=True)
class ForecastAssumptions:
    paths: int
    run_off: int
    """Periods simulated. 'Lifetime' means until then."""
    default_days: int
    eligible_days: int
    discount_rate: float
    stress_payments: float
    stress_stops: float
    stress_currency: float
    seed: int


@dataclass(frozen=True, repr=False)
class ForecastData:
    as_of: dt.date
    """The end of the last complete period. The forecast starts on the next day."""
    period: str
    horizon: int
    portfolio: PortfolioForecast
    conditional: dict[str, dict[str, Distribution]]
    stresses: dict[str, PortfolioForecast]
    treatment: dict[str, TreatmentEffect] | None
    backtest: ForecastBacktest | None
    drivers: DriverSummary | None
    convergence: ForecastConvergence
    model: PosteriorSummary
    book: BookIndicators
    ledger: LedgerSummary
    assumptions: ForecastAssumptions
    by_period: list[PeriodCash]
    by_vintage: Breakdown
    by_segment: dict[str, Breakdown]
    """By categorical column of the contracts file."""
    contracts: pl.DataFrame = field(repr=False)
    paths: pl.DataFrame = field(repr=False)
    fit: RepaymentFit = field(repr=False)
    sources: list[Path] = field(repr=False)
