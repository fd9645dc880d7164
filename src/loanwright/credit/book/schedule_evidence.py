"""Score how well a repayment product explains a book's instalments, dates and totals."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from loanwright._runtime.arrays import Floats, Mask
from loanwright.calendar import DAYS_PER_MONTH
from loanwright.credit.book.book import LoanBook
from loanwright.credit.book.receipts import compute_paid_before_recoveries, compute_total_paid
from loanwright.credit.book.schedule_labels import RepaymentMethod, parse_method
from loanwright.credit.book.schedules import (
    BALLOON_RANGE,
    METHODS,
    RELATIVE_TOLERANCE,
    LoanProduct,
    ScheduleRules,
)
from loanwright.credit.book.statuses import Outcome
from loanwright.credit.roles import Role
from loanwright.features.expressions import Expression, evaluate_expression
from loanwright.io.rows import Rows, as_days

_ROUNDING_STEPS = (100.0, 50.0, 10.0, 5.0, 1.0)
_MAX_RELATIVE_ERROR, _STRICT_TOLERANCE = 0.1, RELATIVE_TOLERANCE / 4
_CONTRADICTION_LOSS, _MATURITY_GAIN, _EARLY_REPAYMENT_LOSS = 3.0, 2.0, 1.0
_MAX_OVERDUE_DAYS, _MAX_LOG_INTERVAL_GAP = 180, 0.35
_MAX_SINGLE_PAYMENT_MONTHS = 1.2
_MIN_LEDGER_LOANS = 5


def find_stated_rules(book: LoanBook) -> dict[str, Any]:
    """Return the fields of `ScheduleRules` that follow from the roles without inference."""
    roles = book.roles
    rules: dict[str, Any] = {"term_column": roles.get(Role.TERM), "typical_months": 1.0}
    rates = book.get_numbers(Role.RATE)
    if len(rates := rates[rates >= 0]):
        span = rates[rates > 0].min(initial=rates.max()), rates.max()
        rules.update(rate_column=roles[Role.RATE], typical_rate=np.median(rates), rate_span=span)
    amount = ("number", roles.get(Role.AMOUNT))
    if book.has_roles(Role.INSTALMENT, Role.AMOUNT):
        instalment = book.get_numbers(Role.INSTALMENT)
        instalment = instalment[instalment > 0]
        min_count = 0.95 * len(instalment)
        steps = (step for step in _ROUNDING_STEPS if (instalment % step == 0).sum() > min_count)
        rules["instalment_share"] = ("div", ("number", roles[Role.INSTALMENT]), amount)
        rules["rounding_share"] = ("div", next(steps, 0.01), amount)
    if (largest := np.nanmax(book.get_numbers(Role.BALLOON), initial=0)) > 0:
        is_percent = largest <= 100 and not np.nanmin(book.amount, initial=np.inf) < 100
        divisor = 1.0 if largest <= 1 else 100.0 if is_percent else amount
        if divisor is not amount or Role.AMOUNT in roles:
            rules["balloon_share"] = ("div", ("number", roles[Role.BALLOON]), divisor)
    for name in filter(None, (roles.get(Role.FREQUENCY), roles.get(Role.SCHEDULE_TYPE))):
        methods = {level: parse_method(level) for level in book.table.rules[name].levels}
        if table := {level: METHODS.index(method) for level, method in methods.items() if method}:
            rules["stated_method"] = ("lookup", name, table, None, None)
    if book.has_roles(Role.MATURITY_DATE, Role.ISSUED) and not book.has_roles(Role.TERM):
        days = ("sub", ("day", roles[Role.MATURITY_DATE]), ("day", roles[Role.ISSUED]))
        rules["months_to_maturity"] = ("div", ("if", ("gt", days, 0.0), days, None), DAYS_PER_MONTH)
    return rules


@dataclass(frozen=True)
class ProductScore:
    loss: Floats
    date_loss: Floats
    """The part of `loss` that comes from the dates."""
    is_match: Mask
    fits_balloon: Mask


class ScheduleEvidence:
    def __init__(self, book: LoanBook) -> None:
        self.book, self._rows = book, Rows.from_frame(book.frame)
        self.has_instalment = book.has_roles(Role.INSTALMENT, Role.AMOUNT)
        self._date_losses: dict[str, Floats] = {}

    def _evaluate(self, expression: Expression) -> Floats:
        return evaluate_expression(expression, self._rows)

    def _compute_date_loss(self, rules: ScheduleRules, product: LoanProduct) -> Floats:
        duration = rules.build_duration(product)
        if (key := repr(duration)) not in self._date_losses:
            self._date_losses[key] = self._score_duration(self._evaluate(duration))
        return self._date_losses[key]

    def compute_loss_bound(self, rules: ScheduleRules) -> float:
        """Return a lower bound on the mean loss under `rules`: only a date loss can be negative."""
        losses = [self._compute_date_loss(rules, product) for product in rules.products]
        return float(np.min(losses, axis=0).mean())

    def score_product(
        self, rules: ScheduleRules, product: LoanProduct, is_strict: bool = False
    ) -> ProductScore:
        """Score `product` on each loan. `is_strict` ignores approximate instalments."""
        date_loss = self._compute_date_loss(rules, product)
        if product.method is not RepaymentMethod.SINGLE_PAYMENT:
            ratio = self._observed_interval / self._evaluate(rules.build_interval(product))
            is_contradicted = np.abs(np.log(ratio)) > _MAX_LOG_INTERVAL_GAP
            date_loss = date_loss + _CONTRADICTION_LOSS * is_contradicted
        error, fits_balloon = self._compute_error(rules, product)
        if is_strict:
            error = np.where(error > _STRICT_TOLERANCE, _MAX_RELATIVE_ERROR, error)
        loss = np.log1p(np.minimum(np.nan_to_num(error), _MAX_RELATIVE_ERROR) / RELATIVE_TOLERANCE)
        is_match = error <= RELATIVE_TOLERANCE
        if rules.stated_method:
            is_stated = self._evaluate(rules.stated_method) == METHODS.index(product.method)
            is_match |= is_stated & (np.isnan(error) | (not self.has_instalment))
            loss = loss + (~is_stated) * (0.1 if self.has_instalment else _CONTRADICTION_LOSS)
        return ProductScore(loss + date_loss, date_loss, is_match, fits_balloon)

    def _compute_error(self, rules: ScheduleRules, product: LoanProduct) -> tuple[Floats, Mask]:
        """Return the relative error of the instalment or, with none, of a repaid loan's total."""
        instalment = self._evaluate(rules.build_instalment(product))
        count = self._evaluate(rules.build_count(product))
        observed = self._evaluate(rules.instalment_share)
        no_balloon = np.zeros(len(count), dtype=bool)
        observed = np.where(observed > 0, observed, np.nan)
        if rules.rate_column is None:
            # With no rate, the instalments need only sum to a plausible multiple of the amount.
            is_plausible = (observed * count > 0.95) & (observed * count < 2)
            methods = RepaymentMethod.AMORTISING, RepaymentMethod.SINGLE_PAYMENT
            is_plausible &= product.method in methods
            return np.where(np.isnan(observed), np.nan, 1.0 * ~is_plausible), no_balloon
        if not self.has_instalment:
            total = instalment * count + (product.method is RepaymentMethod.INTEREST_ONLY)
            return np.abs(self._repaid_total / total - 1), no_balloon
        margin = self._evaluate(rules.build_margin(product))
        error = np.maximum(np.abs(observed - instalment) - margin, 0) / observed
        if product.method is not RepaymentMethod.AMORTISING:
            return error, no_balloon
        interest = self._evaluate(rules.build_rate(product))
        with np.errstate(all="ignore"):
            balloon = (instalment - observed) / (instalment - interest)
        return error, (balloon >= BALLOON_RANGE[0]) & (balloon <= BALLOON_RANGE[1])

    @cached_property
    def _observed_interval(self) -> Floats:
        """The months to the last payment over the instalments paid, for unsettled loans."""
        book = self.book
        paid = compute_paid_before_recoveries(book)
        instalment, days = book.get_numbers(Role.INSTALMENT), self._count_days(Role.LAST_PAYMENT)
        count = paid / np.where(instalment > 0, instalment, np.nan)
        is_unsettled = book.is_active | (book.is_default & ~book.is_cured)
        is_usable = is_unsettled & (count > 1.5) & (days > 0)
        return days / DAYS_PER_MONTH / np.where(is_usable, count, np.nan)

    @cached_property
    def _repaid_total(self) -> Floats:
        total = compute_total_paid(self.book) / self.book.amount
        return np.where(self.book.has_outcome(Outcome.REPAID), total, np.nan)

    def _count_days(self, *roles: Role) -> Floats:
        """Return the days from issue to the first of `roles` that the book has."""
        book = self.book
        role = next((role for role in roles if book.has_roles(role, Role.ISSUED)), None)
        if role is None:
            return np.full(book.loan_count, np.nan)
        return as_days(book.get_column(role)) - as_days(book.get_column(Role.ISSUED))

    def _score_duration(self, months: Floats) -> Floats:
        """Return each loan's loss if its term is `months`, from its dates and its status."""
        book, days = self.book, months * DAYS_PER_MONTH
        is_invalid = np.isnan(months) & (book.get_numbers(Role.TERM) > 0)
        loss = np.where(is_invalid, _CONTRADICTION_LOSS, 0)
        if Role.ISSUED not in book.roles:
            return loss
        is_monthly_dated = (book.get_column(Role.ISSUED).dt.day() == 1).all()
        tolerance = np.maximum(0.03 * days, 31 if is_monthly_dated else 4)
        maturity_gap = np.abs(self._count_days(Role.MATURITY_DATE) - days)
        loss += _CONTRADICTION_LOSS * (maturity_gap > 0.1 * days + tolerance)

        is_repaid = book.has_outcome(Outcome.REPAID)
        closing_days = self._count_days(Role.LAST_PAYMENT, Role.CLOSED_DATE)
        payoff_days = np.where(is_repaid, closing_days, np.nan)
        loss += _CONTRADICTION_LOSS * (payoff_days > 1.25 * days + 45)
        if not is_monthly_dated:
            loss -= _MATURITY_GAIN * (np.abs(payoff_days - days) <= tolerance)
        if book.is_active.any():
            issue_days = as_days(book.get_column(Role.ISSUED))
            age = np.nanmax(issue_days, initial=-np.inf) - issue_days
            loss += _CONTRADICTION_LOSS * (book.is_active & (age > 1.25 * days + _MAX_OVERDUE_DAYS))
            loss += _EARLY_REPAYMENT_LOSS * (is_repaid & (age < days / 4))
        return loss

    def refine_by_principal(self, rules: ScheduleRules) -> ScheduleRules:
        """Resolve ambiguous instalments from the principal that defaults had repaid."""
        book, schedules = self.book, rules.read(self.book.frame)
        principal = book.repaid_share
        is_default = book.is_default & ~book.is_cured & ~np.isnan(principal)

        def has_no_principal_repaid(rows: Mask) -> bool:
            return bool(rows.sum() >= _MIN_LEDGER_LOANS and (principal[rows] <= 0).mean() >= 0.9)

        main = rules.products[0]
        single = main.replace(method=RepaymentMethod.SINGLE_PAYMENT)
        if self.has_instalment:
            if has_no_principal_repaid(is_default & (book.get_numbers(Role.INSTALMENT) == 0)):
                products = [*rules.products, *[single] * (single not in rules.products)]
                rules = rules.replace(products=products, is_zero_single_payment=True)
        elif rules.stated_method is None and rules.balloon_share is None:
            months = np.nanmedian(np.nan_to_num(schedules.months))
            is_short = months <= _MAX_SINGLE_PAYMENT_MONTHS and rules.stated_interval is None
            if has_no_principal_repaid(is_default):
                paid = compute_paid_before_recoveries(book)
                has_paid = (paid > 0) | (self._count_days(Role.LAST_PAYMENT) > 0)
                is_dated = Role.TOTAL_PAID in book.roles or Role.LAST_PAYMENT in book.roles
                pays_interest = has_paid[is_default].mean() > 0.2 if is_dated else months > 3
                interest_only = main.replace(method=RepaymentMethod.INTEREST_ONLY)
                main = interest_only if pays_interest else single
            elif is_short and main.interval_months == 1:
                main = single
            rules = rules.replace(products=[main])

        is_partial = np.asarray(schedules.schedule.is_flat) & (principal > 0) & (principal < 0.99)
        instalments = (principal * schedules.schedule.instalment_count)[is_partial]
        is_whole = np.abs(instalments - np.rint(instalments)) < 0.02
        is_flat = any(product.method is RepaymentMethod.FLAT_RATE for product in rules.products)
        return rules.replace(is_straight_line=is_flat and bool(2 * is_whole.sum() >= len(is_whole)))
