"""Load the payments and contracts files as a book at one date."""

import datetime as dt
from collections.abc import Collection
from dataclasses import dataclass, replace

import polars as pl

from loanwright._runtime.exceptions import (
    LoanwrightError,
    OptionRef,
    format_names,
    make_unknown_choice_error,
)
from loanwright.calendar import Period, PeriodCalendar
from loanwright.io.names import require_column
from loanwright.io.options import ReadOptions
from loanwright.io.role_tables import RoleTable, read_role_table
from loanwright.io.sources import Source, select_paths
from loanwright.io.usability import resolve_columns
from loanwright.repayment.data import contracts
from loanwright.repayment.data.book import ContractBook
from loanwright.repayment.data.cells import (
    sum_into_cells,
)
from loanwright.repayment.data.covariates import choose_covariates, read_treated_mask
from loanwright.repayment.data.coverage import LedgerCoverage, find_coverage
from loanwright.repayment.data.data_checks import (
    check_left_truncation,
    check_paid_to_date,
    check_size,
)
from loanwright.repayment.data.ledger.row_filter import LedgerFinding, RowFilter
from loanwright.repayment.data.ledger.source import LedgerSource
from loanwright.repayment.data.ledger.transactions import read_transactions
from loanwright.repayment.data.loan_terms import apply_loan_terms
from loanwright.repayment.data.roles import CONTRACT_ROLES, LOAN_ROLES, PAYMENT_ROLES
from loanwright.repayment.options import FitOptions
from loanwright.reporting.formatting import format_amount


@dataclass(frozen=True)
class LedgerSummary:
    """How the files were read."""

    file: str
    transactions: int
    cash: float
    """Net of refunds, with deposits."""
    deposits: float
    refunds: float
    columns: dict[str, str]
    findings: dict[str, LedgerFinding]
    covariates: list[str]
    excluded: dict[str, str]
    treatment: str | None
    cautions: list[str]
    notes: list[str]


@dataclass(frozen=True)
class LedgerFiles:
    payments: RoleTable
    contracts: RoleTable | None
    dropped: Collection[str]
    """The columns of either file that the option `drop` names."""


def open_files(
    payments: Source, terms: Source | None, options: FitOptions, read_options: ReadOptions
) -> LedgerFiles:
    specs = PAYMENT_ROLES | CONTRACT_ROLES | LOAN_ROLES
    if unknown := [role for role in options.roles if role not in specs]:
        raise make_unknown_choice_error("role", unknown[0], specs)
    if terms is None and options.contracts_sheet:
        terms = payments
    if not options.contracts_sheet and set(select_paths(terms)) & set(select_paths(payments)):
        raise LoanwrightError(
            t"The contracts are in the payments file. Name their sheet with "
            t"{OptionRef('contracts_sheet')}."
        )
    if terms is None and (options.treatment or options.keep):
        option = OptionRef("treatment" if options.treatment else "keep")
        raise LoanwrightError(t"{option} needs a contracts file: {OptionRef('contracts', 'FILE')}.")
    required, overrides = ["contract_id", "date"], options.roles
    files = [read_role_table(payments, PAYMENT_ROLES, required, overrides, read_options, False)]
    if terms is not None:
        notation = read_options.extract_notation()
        layout = notation.replace(sheet=options.contracts_sheet, types=read_options.types)
        file = read_role_table(terms, CONTRACT_ROLES, required[:1], overrides, layout, True)
        files.append(contracts.assign_loan_roles(file, overrides))
    names = [name for file in files for name in file.raw.frame.columns]
    for name in filter(None, [*options.roles.values(), *read_options.types]):
        require_column(name, set(names))
    dropped = resolve_columns(options.drop, list(dict.fromkeys(names)))
    return LedgerFiles(files[0], files[1] if terms is not None else None, dropped)


def read_book(
    files: LedgerFiles, options: FitOptions, as_of: dt.date | None
) -> tuple[ContractBook, LedgerSummary]:
    """Build the book from the rows of `files` up to `as_of`."""
    calendar, name = PeriodCalendar(Period(options.period)), files.payments.name
    source = LedgerSource(files.payments, options.roles, options.count, files.dropped)
    ledger = read_transactions(source, as_of, options.drop_duplicates)
    coverage = find_coverage(ledger.rows["date"], calendar, as_of, name)
    ledger.rows = ledger.rows.with_columns(period=calendar.to_indices(pl.col("date")))
    last = coverage.last_period
    description = (
        f"in the incomplete {calendar.period} from {calendar.get_start(last + 1)}, which is "
        "forecast in full. If the ledger covers all of it, pass "
        f"{OptionRef('as_of', calendar.get_end(last + 1))}"
    )
    ledger.exclude_rows("unfinished", pl.col("period") > last, description)
    if ledger.rows.is_empty():
        raise LoanwrightError(f"{name} does not cover one complete {calendar.period}.")
    terms, notes = _match_contracts(ledger, files.contracts, calendar, last)
    terms = _add_observation_periods(terms, ledger.rows, calendar, coverage)
    _filter_by_terms(ledger, terms, calendar)
    book = sum_into_cells(rows := ledger.rows, terms, calendar, last)
    cash, file = float(book.paid.sum()), files.contracts
    warnings = _check_paid_to_date(book, terms, source, options, as_of)
    book, term_notes, term_warnings = apply_loan_terms(
        book, rows, terms, file, options.deposit_in_total
    )
    notes = [*source.build_notes(), *notes, *term_notes]
    warnings += coverage.notes + term_warnings
    if (excess := cash - book.paid.sum()) > 1e-6 * cash:
        notes.append(f"{format_amount(excess)} was received after payoff, and is not modelled.")
    check_size(book, name)
    names, excluded = list[str](), dict[str, str]()
    if file:
        book, names, excluded = choose_covariates(book, file, terms["row"], options, files.dropped)
        notes += file.table.notes
        if options.treatment:
            treated = read_treated_mask(file, terms["row"], options.treatment, options.treated)
            book = replace(book, treated=treated)
    is_refund = (pl.col("amount") < 0) | (pl.col("kind") == "refund")
    return book, LedgerSummary(
        file=name,
        transactions=rows.height,
        cash=round(cash, 6),
        deposits=round(float(rows.filter(kind="deposit")["amount"].sum()), 6),
        refunds=round(abs(float(rows.filter(is_refund)["amount"].sum())), 6),
        columns=(file.roles if file else {}) | source.roles,
        findings=ledger.findings,
        covariates=names,
        excluded=excluded,
        treatment=options.treatment,
        cautions=warnings,
        notes=[*notes, *files.payments.table.notes],
    )


def _check_paid_to_date(
    book: ContractBook,
    terms: pl.DataFrame,
    source: LedgerSource,
    options: FitOptions,
    as_of: dt.date | None,
) -> list[str]:
    """Compare `paid_to_date` with the whole ledger, since both files postdate any `as_of`."""
    if not terms["paid_to_date"].count() or as_of != options.as_of:
        return []
    try:
        rows = read_transactions(source, None, options.drop_duplicates).rows
    except LoanwrightError:
        return [f"paid_to_date was not checked: the rows after {as_of} cannot be classified."]
    rows = rows.with_columns(contracts.match_ids(rows["contract_id"], terms["contract_id"]))
    sums = rows.group_by("contract_id").agg(pl.sum("amount"))
    totals = terms.join(sums, "contract_id", "left", maintain_order="left")["amount"].fill_null(0)
    return check_paid_to_date(book, terms["paid_to_date"].to_numpy(), totals.to_numpy())


def _match_contracts(
    ledger: RowFilter, file: RoleTable | None, calendar: PeriodCalendar, last: int
) -> tuple[pl.DataFrame, list[str]]:
    """Return the started contracts and notes, and exclude the payments of any others."""
    if file is None:
        ids = ledger.rows.select(pl.col("contract_id").unique())
        return pl.concat([pl.DataFrame(schema=contracts.TERMS_SCHEMA), ids], how="diagonal"), []
    terms = contracts.read_terms(file, calendar.period)
    terms, notes = contracts.select_started_contracts(terms, file, calendar.get_end(last))
    payment_ids = contracts.match_ids(ledger.rows["contract_id"], terms["contract_id"])
    ledger.rows = ledger.rows.with_columns(payment_ids)
    if (is_unmatched := ~payment_ids.is_in(terms["contract_id"].implode())).any():
        examples = format_names(payment_ids.filter(is_unmatched).unique().sort(), 3)
        matched_count = payment_ids.filter(~is_unmatched).n_unique()
        if 2 * is_unmatched.sum() > len(is_unmatched) and 2 * matched_count <= terms.height:
            raise LoanwrightError(
                f"Most payments are for contracts that {file.name} does not list as started, "
                f"such as {examples}. Check that both files use the same ids."
            )
        ledger.exclude_rows("no_contract", is_unmatched, f"with no contract, under {examples}")
    return terms, notes


def _add_observation_periods(
    terms: pl.DataFrame, rows: pl.DataFrame, calendar: PeriodCalendar, coverage: LedgerCoverage
) -> pl.DataFrame:
    """Add the `contract` index, and the first (`opened`) and last (`until`) observed periods."""
    first_dates = rows.group_by("contract_id").agg(first_date=pl.min("date"))
    first, start, end = map(
        calendar.to_indices, map(pl.col, ["first_date", "start_date", "observed_until"])
    )
    if not coverage.is_periodic:
        end = calendar.to_indices(pl.col("observed_until") + pl.duration(days=1)) - 1
    terms = terms.join(first_dates, "contract_id", "left")
    terms = terms.with_columns(first=first, opened=pl.coalesce(start, first)).drop_nulls("opened")
    until = pl.max_horizontal(pl.min_horizontal(end, coverage.last_period), "opened")
    return terms.with_columns(until=until).sort("contract_id").with_row_index("contract")


def _filter_by_terms(ledger: RowFilter, terms: pl.DataFrame, calendar: PeriodCalendar) -> None:
    """Add the column `contract`, reclassify deposits and exclude unobserved periods."""
    periods = terms.select("contract_id", "contract", "opened", "until", "first_date")
    ledger.rows = ledger.rows.join(periods, "contract_id", maintain_order="left")
    # After the opening and the first day of payments, a 'bank deposit' is an instalment.
    is_late = (pl.col("period") > pl.col("opened")) & (pl.col("date") > pl.col("first_date"))
    is_late &= pl.col("kind") == "deposit"
    ledger.report_rows("late_deposits", is_late, "marked as later deposits, as instalments")
    if "late_deposits" in ledger.findings:
        kind = pl.when(is_late).then(pl.lit("payment")).otherwise("kind")
        ledger.rows = ledger.rows.with_columns(kind=kind)
    is_early = (pl.col("period") < pl.col("opened")) & (pl.col("kind") != "deposit")
    ledger.report_rows("before_start", is_early, "dated before the contract's start, as deposits")
    check_left_truncation(terms, int(ledger.rows["period"].to_numpy().min()), calendar)
    is_unobserved = pl.col("period") > pl.col("until")
    ledger.exclude_rows("unobserved", is_unobserved, "after the last fully observed period")
