"""Infer a book's schedule rules from its instalments, rates, terms and dates together.

Each candidate reads the term and the rate in some unit. It is scored by how well its products
explain a sample of loans, plus a penalty for each unusual choice, so that the usual reading wins
unless the file is evidence against it.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from loanwright._runtime.arrays import Floats
from loanwright._runtime.exceptions import LoanwrightError, format_count
from loanwright.calendar import Period
from loanwright.credit.book.book import LoanBook
from loanwright.credit.book.schedule_evidence import ScheduleEvidence, find_stated_rules
from loanwright.credit.book.schedule_labels import RepaymentMethod, parse_interval
from loanwright.credit.book.schedules import METHODS, LoanProduct, LoanSchedules, ScheduleRules
from loanwright.credit.roles import Role
from loanwright.io.names import split_name

MONTHS_PER_UNIT = {
    "months": 1.0,
    "years": 12.0,
    "weeks": Period.WEEK.months,
    "days": Period.DAY.months,
}

_SAMPLE_SIZE = 1_000
_MIN_LOANS = 20
"""The loan count below which the candidate with the lowest penalty is used without a fit."""
_COUNT_WORDS = {"instalments", "installments", "repayments", "payments", "count"}
_RATES_PER_YEAR = {"annual": 1.0, "monthly": 12.0, "weekly": 52.0, "daily": 365.0}
_PLAUSIBLE_ANNUAL_RATES = (0.002, 20.0)
_INTERVALS = tuple(period.months for period in reversed(Period))
_ROUND_INTERVALS = (1.0, 0.5, 0.25, 1 / 30)
"""Some lenders count two fortnights, four weeks or thirty days to the month."""
_UNUSUAL_PENALTY, _TIE_PENALTY = 0.3, 0.02
_OTHER_INTERVAL_PENALTY = 0.5
_BALLOON_LOSS = 2.5
"""A lower instalment can always be explained by a balloon, so that is weak evidence."""
_MIN_PRODUCT_SHARE, _MIN_INTERVAL_SHARE, _MIN_BALLOON_SHARE = 0.003, 0.02, 0.05
_MIN_UNSTATED_MATCH_SHARE = 0.05
"""Without an instalment, the share of matching totals below which the loans are amortising."""
_MAX_INVALID_TERM_SHARE = 0.05
_MIN_PERIOD_SHARE, _MAX_PERIODS, _MAX_DAILY_MONTHS = 0.25, 750, 3.1
_MIN_RATE_GAP, _PERCENT_RATIOS = 8, (30, 300)


@dataclass(frozen=True)
class _RulesCandidate:
    rules: ScheduleRules
    """Rules that list every product under consideration."""
    penalty: float


def get_term_unit(book: LoanBook) -> str | None:
    """Return the unit that the term's values or its name state, such as 'days'."""
    name = book.roles[Role.TERM]
    stated = [book.table.rules[name].unit or "", *split_name(name)]
    return next((word for word in stated if word in MONTHS_PER_UNIT), None)


def infer_schedule_rules(book: LoanBook) -> ScheduleRules | None:
    """Return None if the file has no usable term."""
    if not book.has_roles(Role.TERM) and not book.has_roles(Role.MATURITY_DATE, Role.ISSUED):
        return None
    is_sampled = np.zeros(book.loan_count, dtype=bool)
    is_sampled[np.linspace(0, book.loan_count - 1, _SAMPLE_SIZE).astype(np.intp)] = True
    evidence = ScheduleEvidence(book.take(is_sampled))
    base_rules = ScheduleRules(**find_stated_rules(book))
    candidates = list(_list_candidates(book, base_rules))
    if book.loan_count < _MIN_LOANS:
        candidates = [min(candidates, key=lambda candidate: candidate.penalty)]
    rules = evidence.refine_by_principal(_select_rules(candidates, evidence))

    schedules = rules.read(book.frame)
    months = schedules.months[~np.isnan(schedules.months)]
    has_term = book.get_numbers(Role.TERM if Role.TERM in book.roles else Role.MATURITY_DATE) > 0
    if not len(months) or len(months) < (1 - _MAX_INVALID_TERM_SHARE) * has_term.sum():
        return None

    update: dict[str, Any] = {
        "typical_months": float(np.quantile(months, 0.5, method="lower")),
        "period": _select_period(book, schedules, months.max()),
    }
    _check_rate_units(book, rules)
    is_monthly = all(product.interval_months == 1 for product in rules.products)
    if is_monthly and not (rules.months_per_unit or rules.stated_interval):
        update["months_per_unit"] = 1.0
    if rules.rate_column and len(rules.products) == 1 and not rules.infers_balloon:
        # Scoring then need not read the instalment.
        update |= {"instalment_share": None, "rounding_share": 0.0}
    return rules.replace(**update)


def _list_candidates(book: LoanBook, base_rules: ScheduleRules) -> Iterator[_RulesCandidate]:
    for unit, unit_penalty in _list_term_units(book).items():
        interval_sets = [(_INTERVALS, 0.0)] + [(_ROUND_INTERVALS, _UNUSUAL_PENALTY)] * (unit == 1)
        for intervals, interval_penalty in interval_sets:
            update: dict[str, Any] = {"months_per_unit": unit}
            if Role.FREQUENCY in book.roles:
                name = book.roles[Role.FREQUENCY]
                converted = dict(zip(_INTERVALS, intervals, strict=True))
                stated = {level: parse_interval(level) for level in book.table.rules[name].levels}
                table = {key: converted.get(gap, gap) for key, gap in stated.items() if gap}
                update["stated_interval"], intervals = ("lookup", name, table, None, None), (1.0,)
            update["products"] = [
                LoanProduct(method=method, interval_months=interval)
                for interval in intervals
                for method in RepaymentMethod
            ]
            for rate_update, rate_penalty in list_rate_units(book):
                penalty = unit_penalty + interval_penalty + rate_penalty
                yield _RulesCandidate(base_rules.replace(**update, **rate_update), penalty)


def _list_term_units(book: LoanBook) -> dict[float | None, float]:
    """Return each possible `months_per_unit` with its penalty."""
    if Role.TERM not in book.roles:
        return {1.0: 0.0}
    if unit := get_term_unit(book):
        return {MONTHS_PER_UNIT[unit]: 0.0}
    if _COUNT_WORDS.intersection(split_name(book.roles[Role.TERM])):
        return {None: 0.0}
    count_penalty = _TIE_PENALTY / 4 * (-1 if Role.FREQUENCY in book.roles else 1)
    units: dict[float | None, float] = dict.fromkeys(MONTHS_PER_UNIT.values(), _UNUSUAL_PENALTY)
    return units | {1.0: 0.0, None: count_penalty}


def list_rate_units(book: LoanBook) -> list[tuple[dict[str, Any], float]]:
    """Return each possible reading of the rate with its penalty, the usual one first."""
    rates = book.get_numbers(Role.RATE)
    if not (rates > 0).any():
        return [({}, 0.0)]
    name, typical = book.roles[Role.RATE], float(np.median(rates[rates > 0]))
    is_percent = typical > 1 and book.table.rules[name].unit != "%"
    stated = [_RATES_PER_YEAR[word] for word in split_name(name) if word in _RATES_PER_YEAR]
    usual_scale = (stated or [1.0])[0] * (0.01 if is_percent else 1.0)
    readings: list[tuple[dict[str, Any], float]] = [({"rate_scale": usual_scale}, 0.0)]
    if not book.has_roles(Role.INSTALMENT) and not book.has_roles(Role.TOTAL_PAID):
        return readings
    low, high = _PLAUSIBLE_ANNUAL_RATES
    for fraction in (1.0, 0.01):
        for scale in (fraction * count for count in _RATES_PER_YEAR.values()):
            if scale != usual_scale and low < scale * typical < high:
                penalty = _UNUSUAL_PENALTY + _TIE_PENALTY * (scale / fraction > 12)
                readings.append(({"rate_scale": scale}, penalty))
        if 0.01 <= fraction * typical <= 1:
            penalty = _UNUSUAL_PENALTY + _TIE_PENALTY
            readings.append(({"rate_scale": fraction, "is_rate_per_term": True}, penalty))
    return readings


def _select_rules(candidates: list[_RulesCandidate], evidence: ScheduleEvidence) -> ScheduleRules:
    """Return the fit with the lowest loss, skipping candidates whose lower bound exceeds it."""
    best = _fit_products(candidates[0], evidence)
    for candidate in candidates[1:]:
        if evidence.compute_loss_bound(candidate.rules) + candidate.penalty <= best[0]:
            best = min(best, _fit_products(candidate, evidence), key=lambda fit: fit[0])
    return best[1]


def _fit_products(
    candidate: _RulesCandidate, evidence: ScheduleEvidence
) -> tuple[float, ScheduleRules]:
    """Return the candidate's loss, and its rules with only the products that the loans have."""
    rules, products = candidate.rules, candidate.rules.products
    # There are many unusual candidates, so an approximate match could be by chance.
    is_strict = candidate.penalty > _UNUSUAL_PENALTY + _TIE_PENALTY / 2
    scores = [evidence.score_product(rules, product, is_strict) for product in products]
    method_ranks = np.array([METHODS.index(product.method) for product in products])
    losses = np.array([score.loss for score in scores]) + _TIE_PENALTY * method_ranks[:, None]
    intervals = np.array([product.interval_months for product in products])

    def compute_losses(main_interval: float) -> tuple[float, Floats, Floats]:
        penalised = losses + _OTHER_INTERVAL_PENALTY * (intervals != main_interval)[:, None]
        level = scores[products.index(LoanProduct(interval_months=main_interval))]
        as_balloon = np.where(level.fits_balloon, level.date_loss + _BALLOON_LOSS, np.inf)
        # A term in weeks suggests weekly instalments.
        unit = rules.months_per_unit
        is_usual = main_interval == (unit if unit in intervals[intervals > 0.2] else 1)
        loss = np.minimum(penalised.min(axis=0), as_balloon).mean()
        return float(loss + (0 if is_usual else _UNUSUAL_PENALTY / 3)), penalised, as_balloon

    fits = {interval: compute_losses(interval) for interval in dict.fromkeys(intervals.tolist())}
    main_interval = min(fits, key=lambda interval: fits[interval][0])
    loss, penalised, as_balloon = fits[main_interval]
    best = penalised.argmin(axis=0)
    is_match = np.array([score.is_match for score in scores])[best, np.arange(len(best))]
    min_shares = np.where(intervals == main_interval, _MIN_PRODUCT_SHARE, _MIN_INTERVAL_SHARE)
    product_indices = [
        index
        for index, count in Counter(best[is_match].tolist()).most_common()
        if count >= max(2, len(best) * min_shares[index])
    ]
    infers_balloon = bool((as_balloon < penalised.min(axis=0)).mean() >= _MIN_BALLOON_SHARE)
    is_unstated = not evidence.has_instalment and rules.stated_method is None
    # The first product is that of the loans that match none.
    if infers_balloon or (is_unstated and is_match.mean() < _MIN_UNSTATED_MATCH_SHARE):
        product_indices.insert(0, products.index(LoanProduct(interval_months=main_interval)))
    elif is_match.mean() < 0.5 or not product_indices:
        mean_losses = np.where(intervals == main_interval, penalised.mean(axis=1), np.inf)
        product_indices.insert(0, int(mean_losses.argmin()))
    indices = dict.fromkeys(product_indices[:1] if is_unstated else product_indices)
    selected = [products[index] for index in indices]
    return loss + candidate.penalty, rules.replace(products=selected, infers_balloon=infers_balloon)


def _select_period(book: LoanBook, schedules: LoanSchedules, max_months: float) -> Period:
    """Return the shortest period in which many loans are repaid, and that the dates resolve."""
    if Role.ISSUED in book.roles and (book.get_column(Role.ISSUED).dt.day() == 1).all():
        return Period.MONTH
    interval = 12 / schedules.instalments_per_year
    interval = np.where(schedules.is_single_payment & (interval <= _MAX_DAILY_MONTHS), 0, interval)
    for period in Period:
        is_common = (interval < 1.2 * period.months).mean() >= _MIN_PERIOD_SHARE
        if is_common and max_months / period.months <= _MAX_PERIODS:
            return period
    return Period.MONTH


def _check_rate_units(book: LoanBook, rules: ScheduleRules) -> None:
    """Reject rates that mix fractions and percentages, unless instalments confirm both."""
    all_rates = book.get_numbers(Role.RATE)
    rates = np.sort(all_rates[all_rates > 0])
    if len(rates) < 2 or (jumps := rates[1:] / rates[:-1]).max() < _MIN_RATE_GAP:
        return
    low, high = np.split(rates, [jumps.argmax() + 1])
    is_percent_ratio = _PERCENT_RATIOS[0] < np.median(high) / np.median(low) < _PERCENT_RATIOS[1]
    if not (is_percent_ratio and high[0] > 1 > low[-1] > 0.02):
        return
    evidence = ScheduleEvidence(book)
    scores = [evidence.score_product(rules, product) for product in rules.products]
    is_match = np.any([score.is_match for score in scores], axis=0)
    is_high, is_low = all_rates >= high[0], (all_rates > 0) & (all_rates < high[0])
    if not all(is_match[rows].mean() > 0.5 for rows in (is_high, is_low)):
        raise LoanwrightError(
            f"{book.roles[Role.RATE]!r} is about {np.median(low):.3g} on "
            f"{format_count(len(low), 'row')} and about {np.median(high):.3g} on {len(high):,}, "
            "so it seems to mix fractions with percentages. Write it one way. If both are right, "
            "add the instalment as a column."
        )
