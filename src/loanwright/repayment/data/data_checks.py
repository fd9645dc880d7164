"""Plausibility and size checks on a ledger."""

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats
from loanwright._runtime.exceptions import LoanwrightError, OptionRef, format_count, format_names
from loanwright.calendar import PeriodCalendar
from loanwright.repayment.data.book import ContractBook
from loanwright.reporting.formatting import format_list

_MIN_PAYMENTS = 50
_MIN_PERIODS = 3


def check_left_truncation(terms: pl.DataFrame, start: int, calendar: PeriodCalendar) -> None:
    """Reject a ledger that starts after its contracts, whose earlier periods would look unpaid.

    `terms` has the period in which each contract `opened`, and that of its `first` payment.
    """
    delays = (terms["first"] - terms["opened"]).filter(terms["opened"] >= start).drop_nulls()
    max_delay = np.quantile(delays, 0.9) if len(delays) >= 20 else calendar.count_periods(60)
    older = terms.filter(pl.col("opened") < start - max(max_delay, 0))
    if older.height > max(2, 0.01 * terms.height):
        raise LoanwrightError(
            t"{format_count(older.height, 'contract')} started before the ledger does, in the "
            t"{calendar.period} from {calendar.get_start(start)}, so their balances cannot "
            t"be known. Export the whole ledger, or list only later contracts. If nothing was due "
            t"until then, pass {OptionRef('roles', {'start_date': ''})} to start each contract at "
            t"its first payment."
        )


def check_paid_to_date(book: ContractBook, stated: Floats, totals: Floats) -> list[str]:
    """Compare each contract's `stated` paid_to_date with the ledger's `totals`, for warnings.

    Reject a ledger in which only the oldest contracts lack cash: it starts after they did.
    """
    # The files may be exported on different days, and either may omit the deposit.
    payment_counts = book.sum_by_contract(book.cash > 0).clip(1)
    mean_payments = book.sum_by_contract(book.cash) / payment_counts
    tolerance = 1.01 * np.fmax(book.due, mean_payments) + 0.01
    is_short = stated > totals + tolerance
    is_over = stated < book.paid - book.opening_cash - tolerance
    max_count = max(2, 0.01 * len(book))
    is_oldest = book.opened <= book.opened.min() + book.calendar.count_periods(60)
    is_truncated = (is_short & is_oldest).sum() > max(max_count, 0.8 * is_short.sum())
    examples = format_names([book.ids[row] for row in np.flatnonzero(is_short | is_over)], 3)
    if is_truncated and (~is_oldest).sum() > is_short.sum() / 4:
        raise LoanwrightError(
            t"paid_to_date exceeds the ledger's payments for "
            t"{format_count(int(is_short.sum()), 'contract')} from its first months, such as "
            t"{examples}, so the ledger does not go back to their start. Export the whole ledger, "
            t"or list only later contracts. If the column means something else, pass "
            t"{OptionRef('roles', {'paid_to_date': ''})}."
        )
    if not (count := int((is_short | is_over).sum())):
        return []
    return [
        f"paid_to_date differs from the ledger by more than one payment for "
        f"{format_count(count, 'contract')}, such as {examples}. The forecast uses the ledger. "
        "Check that it is complete, and that both files have the same date."
    ]


def collect_data_warnings(book: ContractBook, has_start_dates: bool) -> list[str]:
    warnings, period = [], book.calendar.period
    first, *later = np.bincount(book.opened, minlength=2).tolist()
    if book.has_totals and not has_start_dates and 3 * max(later) < first < 4 * sum(later):
        warnings.append(
            f"{format_count(first, 'contract')} first appear in the ledger's first {period}. If "
            "they started before it, their balances and defaults are overstated. Add start_date."
        )
    is_open = book.paid_before < book.total_due[book.contract]
    counts, cash = (np.bincount(book.period, x, book.period_count) for x in (is_open, book.cash))
    if empty := np.flatnonzero((counts >= _MIN_PAYMENTS) & (cash == 0)).tolist():
        starts = format_list([str(book.calendar.get_start(index)) for index in empty], 4)
        warnings.append(
            f"No contract paid anything in the {period} from {starts}. If rows are missing from "
            "the export, the forecast is too low and its interval too wide."
        )
    if (count := int((book.paid > 1.05 * book.total_due).sum())) > 0.02 * len(book):
        warnings.append(f"{format_count(count, 'contract')} paid well over total_due. Check it.")
    shares = (book.cash / book.due[book.contract])[book.cash > 0]
    if np.isfinite(shares).any() and not 0.3 < (median := np.nanmedian(shares)) < 2.5:
        text = (
            f"The median payment is {median:.2g} times the amount due. Check that due_per_period "
            f"is for one {period}."
        )
        if not 0.02 < median < 50:
            raise LoanwrightError(t"{text} Name the right column with {OptionRef('roles')}.")
        warnings.append(text)
    return warnings


def check_size(book: ContractBook, name: str) -> None:
    payment_count, period_count = int(np.count_nonzero(book.cash)), len(np.unique(book.period))
    if payment_count < _MIN_PAYMENTS or period_count < _MIN_PERIODS:
        raise LoanwrightError(
            f"{name} is too short to fit. After each contract's opening "
            f"{book.calendar.period} it has {format_count(payment_count, 'payment')} over "
            f"{format_count(period_count, book.calendar.period)}, and needs {_MIN_PAYMENTS} over "
            f"{_MIN_PERIODS}."
        )
