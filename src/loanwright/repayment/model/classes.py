"""The classes that a period's payment falls in, and the amounts within each.

A payment is measured in its contract's *unit*: the amount due, if that is known or evident from the
ledger, and otherwise one of currency. Within a class, a normal *score* picks the amount from the
class's quantiles, so an amount can never leave its class.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtr

from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright._runtime.jit import jit_inline
from loanwright.repayment.data.book import ContractBook
from loanwright.repayment.data.cells import find_modal_payments
from loanwright.repayment.model.random import UNBOUNDED

ClassBasis = Literal["due", "usual", "learned"]
"""What the classes are relative to: the amount due, the modal payment, or learned edges."""

NO_PAYMENT = 0
_MAX_SCORE = 4.0
SCORES = np.linspace(-_MAX_SCORE, _MAX_SCORE, 129)
_DUE_TOLERANCE = 0.01
_MAX_CLASSES = 12
_PAYMENTS_PER_CLASS = 250


@dataclass(frozen=True)
class PaymentClasses:
    basis: ClassBasis
    edges: Floats
    """The largest payment in each class but the last. The first is 0."""
    quantiles: Floats
    """Each class's payments at `SCORES`."""
    reference: int
    """The class of the amount due, or of the median payment. Higher classes are overpayments."""

    def __len__(self) -> int:
        return len(self.quantiles)

    @property
    def is_variable(self) -> Mask:
        """Whether each class holds more than one amount."""
        return np.greater(self.quantiles[:, -1], self.quantiles[:, 0])

    def classify(self, payments: Floats) -> Ints:
        return np.searchsorted(self.edges, payments)

    def compute_score_bounds(self, payments: Floats) -> Floats:
        """Return the lowest and highest score of each payment, which differ at a point mass."""
        bounds, classes = np.zeros((len(payments), 2)), self.classify(payments)
        for index, knots in enumerate(self.quantiles):
            values = payments[classes == index].clip(knots[0], knots[-1])
            first, last = (np.searchsorted(knots, values, side) for side in ("left", "right"))
            exact, tied = np.interp(values, knots, SCORES), last > first
            lows, highs = np.append(-UNBOUNDED, SCORES[1:]), np.append(SCORES[:-1], UNBOUNDED)
            bounds[classes == index, 0] = np.where(tied, lows[first], exact)
            bounds[classes == index, 1] = np.where(tied, highs[last - 1], exact)
        return bounds


@jit_inline
def interpolate_payment(quantiles: Floats, kind: int, score: float) -> float:
    clipped = min(max(score, -_MAX_SCORE), _MAX_SCORE)
    position = (clipped + _MAX_SCORE) * ((len(SCORES) - 1) / (2 * _MAX_SCORE))
    row, index = np.uint64(kind), np.uint64(min(int(position), len(SCORES) - 2))
    low: float = quantiles[row, index]
    high: float = quantiles[row, index + np.uint64(1)]
    return low + (position - int(index)) * (high - low)


def normalise_payments(book: ContractBook, units: Floats) -> Floats:
    """Return each cell's cash over its contract's unit, rounded so that equal ratios are equal."""
    return (book.cash / units[book.contract]).round(9)


def censor_settlements(book: ContractBook, units: Floats, classes: PaymentClasses) -> Floats:
    """Return the normalised payments, with each settlement as the least in the reference class.

    A payoff is only a lower bound, so a settlement then shows that at least that much was paid.
    """
    minimum = classes.quantiles[classes.reference, 0]
    return np.where(book.is_settlement_cell, minimum, normalise_payments(book, units))


def choose_units(book: ContractBook) -> tuple[ClassBasis, Floats]:
    has_due = np.isfinite(book.due)
    if has_due.all():
        return "due", book.due
    modes, has_modes = find_modal_payments(book, ~book.is_settlement_cell)
    if has_due.mean() < 0.5 and not has_modes:
        return "learned", np.ones(len(book))
    modes[np.isnan(modes)] = np.median(book.cash[book.cash > 0])
    return "due" if has_due.mean() >= 0.5 else "usual", np.where(has_due, book.due, modes)


def learn_classes(book: ContractBook, basis: ClassBasis, units: Floats) -> PaymentClasses:
    payments = normalise_payments(book, units)
    # A small final payment reflects the remaining balance, and not the customer's behaviour.
    is_censored = book.is_payoff_cell & (payments <= 1 + _DUE_TOLERANCE)
    observed = np.sort(payments[(payments > 0) & ~is_censored & ~book.is_settlement_cell])
    if basis == "learned":
        edges = _learn_edges(observed)
        reference = int(np.searchsorted(edges, np.median(observed)))
    else:
        edges, reference = np.array([0, 1 - _DUE_TOLERANCE, 1 + _DUE_TOLERANCE]), 2
    groups = [np.zeros(1), *np.split(observed, np.searchsorted(observed, edges, "right"))[1:]]
    if basis != "learned":
        groups[1] = groups[1] if len(groups[1]) else edges[1:2]
        groups[2:] = np.ones(1), groups[3] if len(groups[3]) else edges[2:] + 1e-9
    quantiles = [np.quantile(group, ndtr(SCORES), method="hazen") for group in groups]
    return PaymentClasses(basis, edges, np.array(quantiles), reference)


def _learn_edges(payments: Floats) -> Floats:
    """Return edges of about equal frequency, with a class for each mode and one for the tail."""
    count = int(np.clip(len(payments) // _PAYMENTS_PER_CLASS, 2, _MAX_CLASSES))
    shares = np.append(np.arange(1, count), count - 0.25) / count
    amounts, counts = np.unique(payments, return_counts=True)
    modes = np.flatnonzero(counts >= len(payments) / _MAX_CLASSES)
    edges = np.quantile(payments, shares, method="lower")
    return np.unique(np.r_[0, edges, amounts[modes], amounts[modes - 1], amounts[-1]])[:-1]
