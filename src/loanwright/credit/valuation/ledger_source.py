"""Turn a fitted ledger into a book to value."""

import numpy as np
import polars as pl

from loanwright._runtime.exceptions import ErrorCollector, LoanwrightError, OptionRef, format_count
from loanwright.credit.positions.batch import SEGMENT_PREFIX
from loanwright.credit.positions.options import PositionOptions
from loanwright.credit.tape.exclusions import Exclusion
from loanwright.credit.valuation.book import BookSource
from loanwright.credit.valuation.ledger_book import LedgerBook
from loanwright.credit.valuation.ledger_overrides import build_overrides
from loanwright.credit.valuation.options import ValuationOptions
from loanwright.io.names import require_column
from loanwright.repayment.inference.fit import RepaymentFit
from loanwright.repayment.options import SimulationOptions

_TAPE_OPTIONS = [
    *(x for x in PositionOptions.model_fields if x not in ("as_of", "by")),
    "interest_rate",
]
_BALANCE_OPTIONS = ("prepayment_rate", "severity")


def read_ledger_book(fit: RepaymentFit, options: ValuationOptions) -> BookSource:
    book, default_days = fit.book, SimulationOptions().default_days
    _check_options(fit, options)
    is_defaulted = book.closed | (book.unpaid >= book.calendar.count_periods(default_days))
    balance = np.where(np.isfinite(book.total_due), book.outstanding_principal, np.nan)
    years = [book.calendar.get_start(period).year for period in book.opened]
    segments = {name: pl.Series(x.labels).gather(x.codes) for name, x in book.segments.items()}
    for name in options.by:
        require_column(name, list(segments), "segment of the fit")
    columns = {
        "id": book.ids,
        "status": np.where(is_defaulted, "defaulted", "performing"),
        "is_defaulted": is_defaulted,
        "balance": balance,
        "accrued_interest": balance * 0,
        "days_past_due": np.rint(book.unpaid * book.calendar.period.days),
        **{SEGMENT_PREFIX + name: x for name, x in ({"vintage": years} | segments).items()},
    }
    contracts = pl.DataFrame(columns, nan_to_null=True).with_row_index("index")
    loans, cautions = contracts.filter(~book.paid_off), []
    if not loans.height:
        raise LoanwrightError(
            "Every contract of this fit is paid off, so there is nothing to value."
        )
    excluded = contracts.filter(book.paid_off).select(
        "id", reason=pl.lit(Exclusion.REPAID.value), balance=pl.lit(None, pl.Float64)
    )
    if not book.has_totals:
        cautions.append(
            "The fit has no total_due, so the book has no balance, and no price as a share of it."
        )
    elif unknown_count := loans["balance"].null_count():
        cautions.append(
            f"{format_count(unknown_count, 'contract')} with no total_due counted in the present "
            "value and not in the balance, which overstates the price."
        )
        cautions += [
            f"{OptionRef(name)} does not apply to the contracts with no total_due."
            for name in _BALANCE_OPTIONS
            if getattr(options, name) is not None
        ]
    if not fit.convergence.passed:
        cautions.append("The fit did not converge. Its forecast's report says what to do.")
    notes = [
        f"A contract is in default after {default_days} days unpaid. Its later cash is a recovery."
    ]
    overrides = build_overrides(fit, options)
    valued = LedgerBook(fit, loans, options, overrides)
    correlation = None if np.isnan(overrides.correlation) else overrides.correlation
    if correlation is not None and options.correlation is None:
        notes.append(
            f"The defaults of {OptionRef('default_rate')} have an assumed correlation of "
            f"{correlation:.0%} ({OptionRef('correlation')})."
        )
    figures = {"recovery_lag": valued.recovery_months, "correlation": correlation}
    return BookSource(valued, excluded, figures, cautions, notes, arrears_can_cure=True)


def _check_options(fit: RepaymentFit, options: ValuationOptions) -> None:
    errors = ErrorCollector()
    for name in _TAPE_OPTIONS:
        if getattr(options, name) != ValuationOptions.model_fields[name].default:
            errors.add(
                t"{OptionRef(name)} is for a study's model, and a fitted ledger has no such "
                t"input. Omit it."
            )
    for name in _BALANCE_OPTIONS:
        if getattr(options, name) is not None and not fit.book.has_totals:
            errors.add(
                t"{OptionRef(name)} is a share of the balance, and this ledger has no balances. "
                t"Omit it, or fit the ledger with a contracts file that has total_due."
            )
    as_of, last_day = options.as_of, fit.book.as_of
    if as_of and not fit.book.calendar.get_start(fit.book.period_count - 1) <= as_of <= last_day:
        errors.add(
            t"{OptionRef('as_of')} is {as_of}, but the ledger was fitted at {last_day}. Omit it, "
            t"or rerun the forecast at that date."
        )
    errors.raise_if_any()
