"""Sum a ledger's transactions by contract and period."""

from dataclasses import replace

import numpy as np
import polars as pl

from loanwright._runtime import limits
from loanwright._runtime.arrays import Floats, Mask
from loanwright.calendar import PeriodCalendar
from loanwright.repayment.data.book import PAYOFF_TOLERANCE, ContractBook

_MIN_ENDED_CONTRACTS = 3
_MIN_MODAL_SHARE = 0.3
"""If this share of payments equal their contract's mode, the mode is used as the amount due."""


def sum_into_cells(
    rows: pl.DataFrame, contracts: pl.DataFrame, calendar: PeriodCalendar, last: int
) -> ContractBook:
    """Build the book up to the period `last`, before any contract is closed at payoff.

    `rows` has `contract` (a row of `contracts`), `period`, `kind` and `amount`. `contracts` has
    its terms, and the periods `opened` and `until`.
    """
    first, opened = int(contracts["opened"].to_numpy().min()), contracts["opened"].to_numpy()
    limits.PERIODS.check(last + 1 - first, f"A book that starts on {calendar.get_start(first)}")
    ages = np.maximum(contracts["until"].to_numpy() - opened, 0)
    age = pl.when(kind="deposit").then(0).otherwise(pl.col("period") - pl.col("opened")).clip(0)
    # A refund that exceeds its period's payments offsets the latest earlier ones.
    retained = (amount := pl.col("amount")).cum_sum().cum_min(reverse=True).clip(0)
    sums = (
        rows.with_columns(opened=opened[rows["contract"].to_numpy()])
        .group_by("contract", age=age)
        .agg(amount.sum().round(6))
        .sort("contract", "age")
        .with_columns(retained.over("contract"))
        .with_columns(cash=(amount - amount.shift(fill_value=0).over("contract")).round(6))
    )
    contract, age_paid, paid = (sums[name].to_numpy() for name in ("contract", "age", "cash"))
    opening, cash, is_cell = np.zeros(len(ages)), np.zeros(ages.sum()), age_paid > 0
    opening[contract[~is_cell]] = paid[~is_cell]
    cash[((np.cumsum(ages) - ages)[contract] + age_paid - 1)[is_cell]] = paid[is_cell]
    return ContractBook(
        calendar=PeriodCalendar(calendar.period, first),
        period_count=last + 1 - first,
        ids=contracts["contract_id"].to_list(),
        opened=opened - first,
        opening_cash=opening,
        ages=ages,
        cash=cash,
        total_due=contracts["total_due"].fill_null(np.inf).to_numpy().copy(),
        due=contracts["due_per_period"].to_numpy().copy(),
        covariates=np.zeros((len(ages), 0)),
        treated=np.zeros(len(ages), bool),
        principal=contracts["principal"].to_numpy().copy(),
        rate=np.full(len(ages), np.nan),
        settled=np.zeros(len(ages), bool),
        closed=np.zeros(len(ages), bool),
    )


def detect_omitted_deposit(book: ContractBook, deposits: Floats) -> bool | None:
    """Whether contracts end at their total plus the deposit. None if too few have ended."""
    is_known = np.isfinite(book.total_due) & (deposits > 0)
    errors = np.abs(book.paid - book.total_due - [0 * deposits, deposits])
    at_total, past_total = (is_known & (errors <= _compute_tolerance(book))).sum(axis=1).tolist()
    return past_total > at_total if max(at_total, past_total) >= _MIN_ENDED_CONTRACTS else None


def has_totals_without_deposit(book: ContractBook, deposits: Floats) -> bool:
    """Whether the totals are whole instalments as they are, and not net of `deposits`."""
    is_known = np.isfinite(book.total_due / book.due) & (deposits > 0)
    counts = (np.array([book.total_due, book.total_due - deposits]) / book.due)[:, is_known]
    gross, net = np.abs((counts + 0.5) % 1 - 0.5) < 1e-3
    return bool(is_known.any() and gross.mean() > 0.9 >= net.mean())


def _compute_tolerance(book: ContractBook) -> Floats:
    """Return the balance that rounded instalments may leave unpaid."""
    return np.fmin(0.005 * book.total_due, book.due / 4)


def close_at_payoff(book: ContractBook) -> ContractBook:
    """Drop the cells after each payoff. A balance within the rounding tolerance is a payoff."""
    is_settled = np.isfinite(book.total_due) & (book.balance > 0) & (book.unpaid > 0)
    is_settled &= book.balance <= _compute_tolerance(book)
    total_due = np.where(is_settled, book.paid, book.total_due)
    is_open = book.paid_before < (total_due * (1 - PAYOFF_TOLERANCE))[book.contract]
    return replace(book.keep_cells(is_open), total_due=total_due)


def find_modal_payments(book: ContractBook, is_used: Mask) -> tuple[Floats, bool]:
    """Return each contract's modal payment in the cells `is_used`, and whether modes are common.

    The mode is NaN for a contract with no such payment.
    """
    is_paid = is_used & (book.cash > 0)
    repeats = (
        pl.DataFrame({"contract": book.contract[is_paid], "cash": book.cash[is_paid]})
        .group_by("contract", "cash")
        .len()
        .group_by("contract")
        .agg(pl.col("cash").filter(pl.col("len") == pl.col("len").max()).max(), pl.max("len"))
    )
    modes = np.full(len(book), np.nan)
    modes[repeats["contract"].to_numpy()] = repeats["cash"].to_numpy()
    repeat_count = (repeats["len"] - 1).sum()
    return modes, bool(repeat_count > _MIN_MODAL_SHARE * (is_paid.sum() - repeats.height))
