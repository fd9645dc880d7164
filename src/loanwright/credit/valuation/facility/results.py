"""The `facility` section of a valuation's `results.json`."""

import datetime as dt
from dataclasses import dataclass

from loanwright.credit.valuation.facility.advance_rates import LossPoint
from loanwright.credit.valuation.facility.grouping import Exclusion
from loanwright.credit.valuation.facility.terms import FacilityTerms
from loanwright.repayment.simulation.summaries import Distribution


@dataclass(frozen=True)
class ConcentrationExcess:
    label: str
    share: float
    max_share: float
    excess: float


@dataclass(frozen=True)
class BorrowingBase:
    """At closing. `amount` is `balance` less the exclusions, `arrears` and each excess."""

    balance: float
    exclusions: list[Exclusion]
    arrears: float
    eligible_balance: float
    concentration: list[ConcentrationExcess]
    amount: float


@dataclass(frozen=True)
class TrancheSummary:
    amount: float
    advance_rate: float
    """This tranche and those above it, as drawn, over the borrowing base."""
    expected_loss: float
    expected_loss_error: float
    """The Monte Carlo standard error."""
    probability_of_loss: float
    probability_of_unpaid_interest: float
    probability_of_late_repayment: float | None
    irr: Distribution | None
    weighted_average_life: Distribution | None
    target_advance_rate: float | None
    loss_curve: list[LossPoint]


@dataclass(frozen=True)
class ResidualSummary:
    investment: float
    """The pool's cost, the reserve and the upfront fees, less the notes."""
    cash: Distribution
    irr: Distribution | None
    probability_of_loss: float


@dataclass(frozen=True)
class BreachSummary:
    probability: float
    by_month: list[float]
    """The probability of a breach by each of the facility's `dates`."""


@dataclass(frozen=True)
class FacilitySummary:
    name: str
    path_count: int
    borrowing_base: BorrowingBase
    tranches: dict[str, TrancheSummary]
    residual: ResidualSummary
    breach: BreachSummary
    """Of any trigger."""
    triggers: dict[str, BreachSummary]
    dates: list[dt.date]
    """The closing date, and then each payment date."""
    terms: FacilityTerms
    cautions: list[str]
