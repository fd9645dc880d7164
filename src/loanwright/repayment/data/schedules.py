"""Complete each contract's total, instalment, principal and rate from those that are given.

The units of `term` and `rate`, and whether interest is flat, are those that best reproduce the
ledger's payments.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from loanwright._runtime.arrays import Floats
from loanwright.calendar import DAYS_PER_MONTH, Period
from loanwright.cashflows import RepaymentSchedule, compute_implied_rate
from loanwright.repayment.data.book import ContractBook, compute_principal
from loanwright.repayment.data.payment_patterns import PaymentPatterns

_TERM_MONTHS = {"month": 1.0, "week": Period.WEEK.months, "day": 1 / DAYS_PER_MONTH, "year": 12.0}
_TOLERANCE = 0.02
"""The relative error within which a derived amount agrees with the ledger."""
_MAX_MONTHLY_RATE = 1.0
_MAX_OVERPAID_SHARE = 0.05


class StatedTerms(NamedTuple):
    """The `term` and `rate` of each contract as written, which are NaN where absent."""

    term: Floats
    term_label: str
    """The column's name and unit, in lower case."""
    rate: Floats
    rate_label: str
    deposits: Floats


class _Schedule(NamedTuple):
    financed: Floats
    """The total due after the deposit."""
    due: Floats
    principal: Floats


def complete_schedules(
    book: ContractBook, stated: StatedTerms, patterns: PaymentPatterns
) -> tuple[ContractBook, list[str]]:
    """Return `book` with every term that can be derived, and notes."""
    if np.isnan([book.principal, stated.term, stated.rate]).all():
        return book, []
    # In pay-as-you-go files, `rate` is often the price of a day, a week or a month.
    days = book.due / np.where(stated.rate > 0, stated.rate, np.nan)
    if any(np.isclose(days, count, _TOLERANCE).mean() > 0.9 for count in (1, 7, 30)):
        stated = stated._replace(rate=np.full(len(book), np.nan))
    financed = np.where(np.isfinite(book.total_due), book.total_due - stated.deposits, np.nan)
    given = _Schedule(financed, book.due, book.principal)
    with np.errstate(all="ignore"):
        candidates = (
            [] if np.isfinite(given).all() else _list_schedules(book, given, stated, patterns)
        )
        scored = [(x, _score_schedule(book, given, *x, stated, patterns)) for x in candidates]
        valid = [(schedule, score) for (schedule, _), score in scored if np.isfinite(score)]
        chosen = max(valid, key=lambda pair: pair[1])[0] if valid else given
        rate = _compute_effective_rate(chosen, stated.deposits, book.calendar.period)
    names = "total_due", "due_per_period", "principal"
    notes = [
        f"{name} was derived from the other terms and the payments, where it was missing."
        for name, old, new in zip(names, given, chosen, strict=True)
        if (np.isnan(old) & np.isfinite(new)).any()
    ]
    if np.isfinite(book.principal).any() and np.isnan(rate).all():
        notes.append("principal is not used: no schedule of instalments agrees with it.")
    total_due = np.where(np.isnan(financed), chosen.financed + stated.deposits, book.total_due)
    total_due[np.isnan(total_due)] = np.inf
    return assign_rates(
        replace(book, total_due=total_due, due=chosen.due), rate, stated.deposits
    ), notes


def assign_rates(book: ContractBook, rate: Floats, deposits: Floats) -> ContractBook:
    """Set `rate`, with its median where it is NaN, and the principal that it implies."""
    if np.isfinite(rate).any():
        rate = np.where(np.isnan(rate), np.nanmedian(rate), rate)
    rate = np.where(np.isfinite(book.total_due / book.due), rate, np.nan)
    principal = compute_principal((book.total_due - deposits).clip(0), book.due, rate)
    return replace(book, rate=rate, principal=np.where(np.isnan(rate), np.nan, principal))


def _compute_effective_rate(schedule: _Schedule, deposits: Floats, period: Period) -> Floats:
    """Return the rate at which the instalments repay the principal, or NaN if there is none."""
    financed, due, principal = schedule
    is_valid = (financed + deposits >= (1 - _TOLERANCE) * principal) & (financed / due > 0)
    rate = np.full(len(due), np.nan)
    rate[is_valid] = compute_implied_rate((due / principal)[is_valid], (financed / due)[is_valid])
    return np.where(rate <= _MAX_MONTHLY_RATE * period.months, rate, np.nan)


def _list_rates(stated: StatedTerms, period: Period) -> list[tuple[Floats, bool]]:
    """Return each reading of the rate for one period and whether it is flat, likeliest first."""
    if np.isnan(stated.rate).all():
        return [(stated.rate, False)]
    label = stated.rate_label
    divisors = (100, 1) if np.nanmedian(stated.rate) >= 1 else (1, 100)
    months = (1, 12) if "month" in label else (12, 1)
    return [
        (stated.rate / divisor * period.months / month_count, is_flat)
        for divisor, month_count, is_flat in product(
            divisors, months, (True, False) if "flat" in label else (False, True)
        )
    ]


def _list_schedules(
    book: ContractBook, given: _Schedule, stated: StatedTerms, patterns: PaymentPatterns
) -> Iterator[tuple[_Schedule, Floats]]:
    """Yield the schedule under each reading of the units, with the instalment that it predicts."""
    period, interval = book.calendar.period, patterns.interval
    named = [months for unit, months in _TERM_MONTHS.items() if unit in stated.term_label]
    units = named or [interval * period.months, *_TERM_MONTHS.values()]
    observed = _estimate_instalments(given.principal, patterns) / interval
    for months, (rate, is_flat) in product(units, _list_rates(stated, period)):
        count = _coalesce(given.financed / given.due, stated.term * months / period.months)
        terms = RepaymentSchedule(rate * interval, count / interval, is_flat=is_flat)
        predicted = given.principal * terms.instalment / interval
        due = _coalesce(given.due, given.financed / count, predicted)
        due = _coalesce(due, observed)
        interest = given.principal * rate / due
        amortising_count = -np.log1p(-interest) / np.log1p(rate)
        implied_count = given.principal / due / (1 - interest) if is_flat else amortising_count
        financed = _coalesce(given.financed, due * count, due * implied_count)
        terms = RepaymentSchedule(rate * interval, financed / due / interval, is_flat=is_flat)
        principal = _coalesce(given.principal, due * interval / terms.instalment)
        yield _Schedule(financed, due, principal), predicted


def _estimate_instalments(principal: Floats, patterns: PaymentPatterns) -> Floats:
    """Return each loan's modal payment, else its only one if plausible, else the book's ratio."""
    ratios = (ratios := patterns.modes / principal)[np.isfinite(ratios)]
    typical = principal * (np.median(ratios) if len(ratios) else np.nan)
    is_plausible = np.abs(np.log2(patterns.final_payments / typical)) < 1
    estimates = _coalesce(patterns.modes, np.where(is_plausible, patterns.final_payments, typical))
    return np.where(np.isnan(principal), np.nan, estimates)


def _coalesce(*choices: Floats) -> Floats:
    """Return, for each contract, the first positive and finite value in `choices`, or NaN."""
    return np.select([np.isfinite(values) & (values > 0) for values in choices], choices, np.nan)


def _score_schedule(
    book: ContractBook,
    given: _Schedule,
    schedule: _Schedule,
    predicted: Floats,
    stated: StatedTerms,
    patterns: PaymentPatterns,
) -> float:
    """Count the contracts that agree with `schedule`. Return NaN if the ledger contradicts it."""
    financed, due, principal = schedule
    repaid = book.paid - stated.deposits
    errors = np.abs(due * patterns.interval / patterns.modes - 1)[np.isnan(given.due)]
    errors = errors[np.isfinite(errors)]
    is_derived = np.isnan(given.financed) & np.isfinite(financed)
    is_short = (repaid > 1.1 * financed) | (financed + stated.deposits < 0.9 * principal)
    if (len(errors) and np.median(errors) > _TOLERANCE) or (
        (is_derived & is_short).sum() > _MAX_OVERPAID_SHARE * is_derived.sum()
    ):
        return np.nan
    rate = _compute_effective_rate(schedule, stated.deposits, book.calendar.period)
    final = patterns.final_payments
    quotes = compute_principal(financed - repaid + final, due, rate) * (1 + rate)
    ratios = (
        predicted / due,
        due * patterns.interval / patterns.modes,
        repaid / financed,
        final / quotes,
    )
    return float(sum((np.abs(ratio - 1) < _TOLERANCE / 4).sum() for ratio in ratios))
