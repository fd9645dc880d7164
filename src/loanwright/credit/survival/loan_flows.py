"""Open loans' remaining schedules and hazards, from which their cash flows are summed."""

from typing import NamedTuple

import numpy as np

from loanwright._runtime.arrays import Floats, Ints, Mask

CELLS_PER_BATCH = 60_000
_TINY = 1e-300


class LoanFlows(NamedTuple):
    """Arrays with a row for each loan, and a column for each period after the reporting date.

    In a period a loan may first stop paying for good. If it does not, it pays its instalment, and
    may then repay its balance. It defaults `delay` periods after it stops.
    """

    period_count: Ints
    """The loan's remaining periods. Later columns are padding."""
    delay: Ints
    default: Floats
    """The hazard of stopping."""
    prepayment: Floats
    """The hazard of repaying, given that the loan pays. It is 1 in the last period."""
    balance: Floats
    """The scheduled opening balance. It has one more column, and ends at 0."""
    interest: Floats
    deferred_interest: Floats
    """The interest that a single-payment loan pays if it is repaid in the period."""
    exposure: Floats
    """The principal that defaults if the loan stops in the period."""
    lgd_factor: Floats
    """The LGD of that default, over today's."""
    deferral: Floats
    """What each period adds to `deferred_interest`, by loan."""

    def compute_accrued(self, elapsed_share: Floats) -> Floats:
        """Return the interest that is earned and unpaid, `elapsed_share` into the first period."""
        earlier = self.deferred_interest[:, 0] - self.deferral
        return np.asarray(earlier + elapsed_share * (self.interest[:, 0] + self.deferral))

    @property
    def is_last_period(self) -> Mask:
        """Whether each column is the loan's last period, or padding."""
        return np.arange(self.default.shape[1]) >= self.period_count[:, None] - 1


def to_hazards(default: Floats, payoff: Floats) -> tuple[Floats, Floats]:
    """Convert the probabilities of each exit, which sum to 1 in each row, to hazards."""
    at_risk = np.cumsum((default + payoff)[:, ::-1], axis=1)[:, ::-1] + _TINY
    prepayment = np.ones_like(payoff)
    prepayment[:, :-1] = payoff[:, :-1] / (payoff[:, :-1] + at_risk[:, 1:])
    return default / at_risk, prepayment


def to_probabilities(default: Floats, prepayment: Floats) -> tuple[Floats, Floats]:
    """Convert hazards to the probabilities of default and payoff in each period."""
    survival = np.ones_like(default)
    np.cumprod(((1 - default) * (1 - prepayment))[:, :-1], axis=1, out=survival[:, 1:])
    return survival * default, survival * (1 - default) * prepayment


def scale_odds(hazard: Floats, multiplier: Floats | float) -> Floats:
    scaled = hazard * multiplier
    return scaled / np.maximum(scaled + (1 - hazard), _TINY)
