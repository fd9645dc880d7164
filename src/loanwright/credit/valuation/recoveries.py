"""When recoveries arrive: those of future defaults, and what remains of earlier ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from loanwright._runtime.arrays import Floats
from loanwright.credit.model import CreditModel
from loanwright.credit.returns.cash_flow_risk import MAX_RECOVERY_MONTHS, CashFlowRisk
from loanwright.credit.survival.dynamic import MAX_MISSED_PAYMENTS

_DEFAULT_MONTH = MAX_MISSED_PAYMENTS
"""The months from a loan's last payment to its default."""
_MAX_TAIL_SHARE = 0.002


@dataclass(frozen=True)
class RecoveryTiming:
    """Each curve has the share of recoveries in each month from a loan's last payment."""

    curve: Floats
    collected: Floats | None
    """The curve by which earlier defaults have been collected. None if their LGD allows for it."""
    discounted: Floats | None
    """The curve over which the model's LGD is discounted; None if it is not."""

    @classmethod
    def from_model(cls, model: CreditModel, lag: int | None, has_own_lgd: bool) -> Self:
        fitted = np.array((model.cash_flow_risk or CashFlowRisk()).recovery_curve)
        workouts = model.history.workouts if model.history else None
        if workouts:
            cash, cured, remaining = workouts.runoff.expand_shares()
            # A cure is counted as a recovery of its value on the day of the cure.
            flows = ((cash + cured) * np.cumprod(np.r_[1, remaining[:-1]])).clip(0)
            fitted = np.r_[np.zeros(_DEFAULT_MONTH), flows] if flows.any() else fitted
        cumulative = (fitted.cumsum() / (fitted.sum() or 1))[:MAX_RECOVERY_MONTHS]
        fitted = np.diff(np.r_[0, cumulative[cumulative < 1 - _MAX_TAIL_SHARE], 1])
        curve = fitted if lag is None else np.r_[np.zeros(_DEFAULT_MONTH + lag), 1]
        discounted = fitted if workouts and has_own_lgd else None
        return cls(curve, None if model.history else fitted, discounted)

    @property
    def after_default(self) -> Floats:
        """The shares by month from that of a future default."""
        return _start_at_default(self.curve)

    @property
    def mean_lag(self) -> float:
        return float(self.after_default @ np.arange(len(self.after_default)))

    def compute_undiscounting(self, monthly_rate: Floats) -> Floats:
        """Return the factor from the model's recovery rate to cash, for a future default."""
        if self.discounted is None:
            return np.ones(len(monthly_rate))
        shares = _start_at_default(self.discounted)
        return np.asarray(1 / np.polynomial.polynomial.polyval(1 / (1 + monthly_rate), shares))

    def compute_uncollected(self, unpaid_months: Floats) -> Floats:
        """Return the share of earlier defaults' recoveries to come. An undated one is new."""
        if self.collected is None:
            return np.ones(len(unpaid_months))
        months = np.arange(len(self.collected))
        uncollected = np.r_[self.collected[:0:-1].cumsum()[::-1], 0]
        return np.nan_to_num(np.interp(unpaid_months, months, uncollected), nan=1)

    def schedule_remaining_cash(self, unpaid_months: Floats, monthly_rate: Floats) -> Floats:
        """Return earlier defaults' cash by loan and month, for each unit of their recoveries."""
        shares = _shift_curve(self.curve, unpaid_months)
        if self.discounted is None:
            return shares
        fitted = _shift_curve(self.discounted, unpaid_months)
        discount = (1 + monthly_rate[:, None]) ** -np.arange(1, fitted.shape[1] + 1)
        return np.asarray(shares / (fitted * discount).sum(axis=1, keepdims=True))


def _start_at_default(curve: Floats) -> Floats:
    return np.append(curve[: _DEFAULT_MONTH + 1].sum(), curve[_DEFAULT_MONTH + 1 :])


def _shift_curve(curve: Floats, unpaid_months: Floats) -> Floats:
    """Return the rest of `curve` for each loan, summing to 1. What is overdue comes in month 1."""
    start = np.nan_to_num(unpaid_months, nan=_DEFAULT_MONTH).astype(np.intp) + 1
    shares = np.r_[curve, 0].take(start[:, None] + np.arange(len(curve)), mode="clip")
    shares[:, 0] += shares.sum(axis=1) == 0
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))
