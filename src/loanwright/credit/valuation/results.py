"""The content of a valuation's `results.json`."""

import datetime as dt
from dataclasses import dataclass

from loanwright.credit.valuation.book import BalanceBasis
from loanwright.repayment.simulation.summaries import Distribution


@dataclass(frozen=True)
class Holding:
    """A set of loans. A figure that needs balances is None without them."""

    count: int
    balance: float | None
    present_value: float
    price: float | None
    expected_loss: float | None


@dataclass(frozen=True)
class BalanceRollForward:
    """The file's balance, less what is not valued, runs off to `closing`."""

    file_balance: float
    not_valued: float
    opening: float
    already_defaulted: float
    principal: float
    prepayment: float
    future_defaults: float
    closing: float


@dataclass(frozen=True)
class PricePoint:
    price: float
    irr: float
    irr_q05: float
    multiple: float
    probability_of_loss: float


@dataclass(frozen=True)
class YieldPoint:
    discount_rate: float
    present_value: float
    price: float | None


@dataclass(frozen=True)
class StressPoint:
    default_multiple: float
    present_value: float
    price: float | None
    multiple: float | None


@dataclass(frozen=True)
class BreakEven:
    """Multiples of the odds of default. None if no multiple gives that result."""

    default_multiple: float | None
    """At which the expected cash only returns the cost."""
    at_discount_rate: float | None
    """At which the buyer earns the discount rate."""


@dataclass(frozen=True, repr=False)
class ValuationSummary:
    as_of: dt.date
    day_count: str
    discount_rate: float
    loan_count: int
    basis: BalanceBasis | None
    balance: float | None
    accrued_interest: float | None
    present_value: Distribution
    cost: float
    """What the buyer pays: the given price times `balance`, or else the present value."""
    price: float | None
    """`cost` over `balance`. It includes the accrued interest, as `dirty_price` does."""
    dirty_price: float | None
    clean_price: float | None
    model_price: float | None
    """The present value over `balance`, whatever price was given."""
    irr: float | None
    multiple: float | None
    weighted_average_life: float
    """In years. This, `irr` and `multiple` are those of the expected cash flows."""
    probability_of_loss: float
    """The share of paths whose cash is less than `cost`."""
    simulated: dict[str, Distribution]
    totals: dict[str, float]
    """The sum of each flow of `cash_flows.csv`."""
    roll_forward: BalanceRollForward | None
    break_even: BreakEven
    price_grid: list[PricePoint]
    yield_grid: list[YieldPoint]
    default_grid: list[StressPoint]
    statuses: dict[str, Holding]
    segments: dict[str, dict[str, Holding]]
    excluded: dict[str, int]
    """The number of rows that are not valued, by reason."""
    assumptions: dict[str, float | None]
    overridden: list[str]
    """The keys of `assumptions`, and the other options, that the user set."""
    path_count: int
    cautions: list[str]
    notes: list[str]
