"""The size and frequency of a ledger's regular payments, and each contract's final one."""

from typing import NamedTuple

import numpy as np

from loanwright._runtime.arrays import Floats
from loanwright.calendar import Period
from loanwright.repayment.data.book import ContractBook
from loanwright.repayment.data.cells import find_modal_payments


class PaymentPatterns(NamedTuple):
    modes: Floats
    """By contract, the modal payment before the final one. NaN if the book's are irregular."""
    interval: float
    """The periods between instalments: above 1 where a weekly book pays fortnightly or monthly."""
    final_payments: Floats
    """By contract. Zero if it has none."""


def find_payment_patterns(book: ContractBook) -> PaymentPatterns:
    is_final = book.age == (book.ages - book.unpaid - 1)[book.contract]
    modes, has_modes = find_modal_payments(book, ~is_final)
    gaps = np.roll(book.unpaid_after, 1)[(book.cash > 0) & (book.age > 0)] + 1.0
    is_weekly = book.calendar.period is Period.WEEK and len(gaps)
    interval = float(np.median(gaps)) if is_weekly else 1.0
    return PaymentPatterns(
        modes if has_modes else np.full(len(book), np.nan),
        1 / Period.WEEK.months if 4 <= interval <= 5 else interval,
        book.sum_by_contract(book.cash * is_final),
    )
