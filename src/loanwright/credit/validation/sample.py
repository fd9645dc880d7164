"""Read the file to validate on, and select the rows whose outcome is known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats, Mask
from loanwright._runtime.exceptions import ErrorCollector, LoanwrightError, OptionRef, format_count
from loanwright.credit.baseline import MonitoringBaseline
from loanwright.credit.book.active_loans import is_rarer_when_new
from loanwright.credit.book.book import LoanBook
from loanwright.credit.book.loading import build_book
from loanwright.credit.book.outcomes import assign_outcomes, build_status_map, is_status
from loanwright.credit.book.profile import find_profile
from loanwright.credit.book.role_resolution import complete_roles, resolve_explicit_roles
from loanwright.credit.book.statuses import Outcome, read_status_labels, resolve_statuses
from loanwright.credit.monitoring.windows import select_window
from loanwright.credit.roles import ROLE_SPECS, Role
from loanwright.credit.sample.performance_window import PerformanceWindow
from loanwright.credit.sample.vintages import NEGLIGIBLE_SHARE
from loanwright.credit.validation.options import ValidationOptions
from loanwright.io.names import find_column
from loanwright.io.options import ReadOptions
from loanwright.io.raw import RawTable
from loanwright.io.reader import convert_table
from loanwright.io.rules import ColumnRule
from loanwright.screening.borrowers import link_rows
from loanwright.screening.weights import read_weights
lazy from loanwright.credit.model import CreditModel

_EXCLUSIONS = {
    "ignored or declined": Outcome.EXCLUDED,
    "repeated": Outcome.DUPLICATE,
    "no outcome": Outcome.MISSING,
}


@dataclass(frozen=True)
class ValidationSample:
    """Every array has one entry for each row of the file."""

    book: LoanBook
    outcome: Floats
    has_outcome: Mask
    window: PerformanceWindow | None
    is_censored: bool
    """Whether many loans are active, and only the closed ones can be tested."""
    cautions: list[str]

    def count_exclusions(self) -> dict[str, int]:
        counts = {
            reason: int(np.count_nonzero(self.book.has_outcome(outcome) & ~self.has_outcome))
            for reason, outcome in _EXCLUSIONS.items()
        }
        other_count = int(np.count_nonzero(~self.has_outcome)) - sum(counts.values())
        return counts | {"active or immature": other_count}


def read_sample(
    raw: RawTable, models: Sequence[CreditModel], options: ValidationOptions, reading: ReadOptions
) -> ValidationSample:
    """Read `raw`. The first model's study supplies the roles and statuses that `options` omit."""
    baseline = next((model.baseline for model in models if model.baseline), None)
    book = _read_book(raw, baseline, options, reading)
    window, cautions = None, []
    if book.is_active.any() or options.window:
        rules = models[0].timing.schedule_rules if models and models[0].timing else None
        rules = rules if rules and rules.term_column in book.table.rules else None
        inputs = book.table, book.profile, book.roles, book.status_map, options.as_of
        book = build_book(*inputs, ErrorCollector(), rules).replace(borrower=book.borrower)
        window = _define_window(book, baseline, options)
    has_outcome = window.modelling_mask if window else book.is_closed
    if not has_outcome.any():
        raise LoanwrightError(f"No row of {raw.origin.name} has a known outcome yet.")
    is_default = (window or book).is_default
    if is_censored := bool(not window and book.is_active.mean() > NEGLIGIBLE_SHARE):
        cautions.append(
            f"{format_count(int(book.is_active.sum()), 'loan')} had not closed. Those that close "
            "first are a biased sample, so calibration has no light. With issue dates and terms, "
            "loans of the same age are compared."
        )
    elif not window and Role.ISSUED in book.roles:
        stride = 1 + book.loan_count // 100_000
        rows = np.flatnonzero(has_outcome)[::stride]
        if is_rarer_when_new(is_default[rows], -book.issue_months[rows]):
            cautions.append(
                "The newest loans have under half the default rate of the others. If their "
                "outcomes are not complete, remove them, or mark them as active."
            )
    outcome = is_default.astype(float)
    return ValidationSample(book, outcome, has_outcome, window, is_censored, cautions)


def _define_window(
    book: LoanBook, baseline: MonitoringBaseline | None, options: ValidationOptions
) -> PerformanceWindow | None:
    length = options.window and book.period.count_periods(options.window)
    is_datable = book.has_roles(Role.ISSUED, Role.TERM)
    window = select_window(book, baseline, options.as_of, length) if is_datable else None
    if length and not (window and window.length):
        raise LoanwrightError(
            t"{OptionRef('window')} needs a book with active loans, issue dates, terms and the "
            t"timing of defaults, in which some loans are {options.window} months old. Omit it, "
            t"and give a target that flags default within that window."
        )
    return window


def _read_book(
    raw: RawTable,
    baseline: MonitoringBaseline | None,
    options: ValidationOptions,
    reading: ReadOptions,
) -> LoanBook:
    columns, errors = raw.frame.columns, ErrorCollector()
    named = {Role.TARGET.value: options.target, Role.WEIGHT.value: options.weight}
    named_roles = options.roles | {role: name for role, name in named.items() if name is not None}
    explicit = resolve_explicit_roles(named_roles, columns, errors)
    for role, name in baseline.roles.items() if baseline else ():
        if (column := find_column(name, columns)) and column not in explicit.values():
            explicit.setdefault(role, column)
    if (target := explicit.get(Role.TARGET)) in options.score:
        errors.add(f"{target!r} cannot be both the target and a score.")
    errors.raise_if_any()
    types = {name: ROLE_SPECS[role].type for role, name in explicit.items() if name in columns}
    rules = {name: ColumnRule(type=kind) for name, kind in types.items() if kind}
    table = convert_table(raw, reading, rules, errors=errors)
    # A score must not be mistaken for an id, a weight or the outcome.
    scores = [table.frame[name] for name in options.score if name not in explicit.values()]
    hidden = {score.name for score in scores}
    others = replace(
        table,
        frame=pl.DataFrame([column for column in table.frame if column.name not in hidden]),
        rules={name: rule for name, rule in table.rules.items() if name not in hidden},
    )
    others, roles = complete_roles(others, profile := find_profile(columns), explicit, errors)
    errors.raise_if_any()
    table = replace(table, frame=others.frame.hstack(scores), rules=table.rules | others.rules)
    statuses = read_status_labels(table.frame[roles[Role.TARGET]].unique())
    labels = statuses.drop_nulls().unique().sort().to_list()
    status_map = _map_statuses(roles[Role.TARGET], labels, baseline, options)
    for role in () if is_status(labels) else (Role.DAYS_PAST_DUE, Role.DEFAULT_DATE):
        # A flag already says which loans defaulted, perhaps within a window.
        if role not in named_roles and roles.get(role) != roles[Role.TARGET]:
            roles.pop(role, None)
    book = assign_outcomes(LoanBook.from_table(table, profile, roles), status_map)
    if Role.WEIGHT in roles and book.is_booked.any():
        read_weights(table.frame[roles[Role.WEIGHT]].filter(book.is_booked))
    keys = [book.get_column(role) for role in (Role.BORROWER, Role.ID) if role in roles]
    return book.replace(borrower=link_rows(book.borrower, keys)) if keys else book


def _map_statuses(
    target: str, labels: list[str], baseline: MonitoringBaseline | None, options: ValidationOptions
) -> dict[str, Outcome]:
    is_explicit = options.bad or options.good or options.running or options.ignore
    if baseline and not is_explicit and find_column(baseline.roles[Role.TARGET], [target]):
        outcomes = resolve_statuses(labels, baseline.status_map)
        if all(outcomes.values()):
            return {label: outcome for label, outcome in outcomes.items() if outcome}
    return build_status_map(target, labels, options)
