"""The horizon, the run-off period and the scenarios that the options imply."""

from dataclasses import dataclass

import numpy as np

from loanwright._runtime import limits
from loanwright._runtime.exceptions import LoanwrightError
from loanwright.repayment.data.book import ContractBook
from loanwright.repayment.inference.fit import RepaymentFit
from loanwright.repayment.options import SimulationOptions
from loanwright.repayment.simulation.stress import calibrate_stop_factor

BASE_SCENARIO, TREATED, UNTREATED = "base", "treated", "untreated"
_MIN_YEARS, _MAX_YEARS = 5, 10


@dataclass(frozen=True)
class CashScenario:
    missed: float = 0.0
    stop_factor: float = 1.0
    treated: bool | None = None
    """If set, the arm of every contract from the forecast date on."""


def resolve_horizon(book: ContractBook, options: SimulationOptions) -> int:
    horizon = options.horizon or book.calendar.per_year
    limits.PERIODS.check(horizon, "The horizon")
    return horizon


def compute_runoff_periods(book: ContractBook, options: SimulationOptions) -> int:
    """Return the number of periods to simulate: five years, or up to ten where terms are long."""
    remaining, year = book.balance / book.due, book.calendar.per_year
    remaining = remaining[np.isfinite(remaining)]
    longest = 2 * np.quantile(remaining, 0.95) if len(remaining) else 0
    runoff = int(np.clip(longest, _MIN_YEARS * year, _MAX_YEARS * year))
    periods = max(resolve_horizon(book, options), runoff)
    limits.SIMULATED_CELLS.check(len(book) * periods * options.paths, "This forecast")
    if book.paid_off.all():
        raise LoanwrightError("Every contract has paid off, so there is nothing to forecast.")
    return periods


def build_scenarios(fit: RepaymentFit, options: SimulationOptions) -> dict[str, CashScenario]:
    stop_factor = calibrate_stop_factor(fit, options.stress_stops)
    arms = {TREATED: CashScenario(treated=True), UNTREATED: CashScenario(treated=False)}
    return {
        BASE_SCENARIO: CashScenario(),
        "payments": CashScenario(missed=options.stress_payments),
        "stops": CashScenario(stop_factor=stop_factor),
        "all": CashScenario(options.stress_payments, stop_factor),
        **(arms if fit.model.treatment else {}),
    }
