"""The `selection` section of a valuation's `results.json`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TailLoss:
    """The expected shortfall of the spend less the present value, as a share of the spend."""

    limit: float
    expected_shortfall: float
    """On `path_count` paths that the optimiser did not see."""
    standard_error: float
    path_count: int
    on_reported_paths: float
    without_limit: float
    gain_without_limit: float


@dataclass(frozen=True)
class Concentration:
    largest: str
    share: float
    limit: float


@dataclass(frozen=True)
class SelectionSummary:
    offered_count: int
    offered_balance: float
    count: int
    balance: float
    price: float
    spend: float
    max_spend: float | None
    expected_value: float
    expected_gain: float
    optimality_gap: float
    """The most by which another selection could raise `expected_gain`, as a share of it."""
    tail_loss: TailLoss | None
    concentration: dict[str, Concentration]
    binding: list[str]
    """The options whose limits cost gain."""
