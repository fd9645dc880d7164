"""Behavioural features. Each reads only a loan's rows at or before its date, for 24 months."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright.credit.book.schedules import ScheduleRules
from loanwright.credit.history.layout import HistoryLayout, read_statuses
from loanwright.credit.history.loan_book import join_rows
from loanwright.credit.history.panel import BUCKET_DAYS, LoanPanel, State
from loanwright.credit.history.statuses import is_forborne_status
from loanwright.credit.roles import WORKOUT_ROLES, Role
from loanwright.io.rows import as_floats
from loanwright.io.targets import match_labels

LOOKBACK_MONTHS = 24
ARREARS = "arrears in days"
MONTHS_ON_BOOK = "months on book"
MONTHS_TO_MATURITY = "months to maturity"
_TREND_MONTHS = (3, 12)
_DECIMALS = 6
"""Features are rounded, as a running sum's last digits depend on the other loans in the file."""


class _Windows:
    """Trailing windows that end at some rows of a panel."""

    def __init__(self, panel: LoanPanel, rows: Ints) -> None:
        self.panel, self.rows = panel, rows
        self._keys = panel.loan.astype(np.int64) << 20 | panel.month

    def find_start(self, months: int) -> Ints:
        """Return the earliest row that is at most `months` before each of the rows."""
        return np.searchsorted(self._keys, self._keys[self.rows] - months)

    def compute_mean(self, values: Floats | Mask, months: int) -> Floats:
        start, is_known = self.find_start(months - 1), np.isfinite(values)
        totals = np.r_[0, np.where(is_known, values, 0).cumsum()]
        counts = np.r_[0, is_known.cumsum()]
        end = self.rows + 1
        return _compute_ratio(totals[end] - totals[start], counts[end] - counts[start])

    def get_earlier(self, values: Floats, months: int) -> Floats:
        """Return the earliest value in the last `months`; NaN if there is only the present row."""
        start = self.find_start(max(months, self.panel.step))
        return np.where(start < self.rows, values[start], np.nan)

    def count_months_since(self, row_mask: Mask) -> Floats:
        months = self.panel.count_months_since(row_mask, self.rows)
        return np.where(months < LOOKBACK_MONTHS, months, np.nan)


def _compute_ratio(numerator: Floats, denominator: Floats) -> Floats:
    return numerator / np.where(denominator > 0, denominator, np.nan)


def compute_maturity_months(panel: LoanPanel, rules: ScheduleRules | None, rows: Ints) -> Floats:
    """Return the month of maturity as it stood at each of `rows`; NaN if there is none."""
    maturity = panel.get_numbers(Role.MATURITY_DATE, rows)
    stated = panel.month[rows] + panel.get_numbers(Role.REMAINING_TERM, rows)
    maturity = np.where(np.isnan(maturity), stated, maturity)
    if rules is None or not np.isnan(maturity).any():
        return maturity
    term = np.ceil(rules.read(join_rows(panel, rows, rules.columns)).months - 1e-6)
    return np.where(np.isnan(maturity), panel.issue_month[panel.loan[rows]] + term, maturity)


def build_feature_frame(
    panel: LoanPanel, layout: HistoryLayout, rows: Ints
) -> tuple[pl.DataFrame, dict[str, tuple[str, ...]]]:
    """Return the columns and features at `rows`, and the columns that each feature reads."""
    frame, windows, sources, features = join_rows(panel, rows), _Windows(panel, rows), {}, []
    for name, columns, values in _iterate_features(windows, layout):
        # The file's own column of that name has priority.
        if name not in frame and name not in sources:
            sources[name] = columns
            features.append(pl.Series(name, values.round(_DECIMALS), pl.Float64, nan_to_null=True))
    return frame.with_columns(features), sources


type _Features = Iterator[tuple[str, tuple[str, ...], Floats]]


def _iterate_features(windows: _Windows, layout: HistoryLayout) -> _Features:
    panel, rows = windows.panel, windows.rows
    for name, values in _iterate_arrears_features(windows, layout):
        yield name, (), values
    yield MONTHS_ON_BOOK, _get_columns(panel, Role.ISSUED), panel.get_age(rows)
    maturity = compute_maturity_months(panel, layout.schedule_rules, rows)
    yield MONTHS_TO_MATURITY, (), maturity - panel.month[rows]
    if Role.FORBEARANCE in panel.roles or _has_forborne_status(layout):
        sources = _get_columns(panel, Role.FORBEARANCE)
        yield "in forbearance", sources, panel.is_forborne[rows].astype(float)
        yield "months since forbearance", sources, windows.count_months_since(panel.is_forborne)
    yield from _iterate_ratio_features(windows)
    skipped = _get_columns(panel, Role.PERIOD, Role.TARGET, Role.DAYS_PAST_DUE, Role.BALANCE)
    skipped += _get_columns(panel, Role.FORBEARANCE, Role.PAYMENT, Role.MATURITY_DATE, Role.ISSUED)
    skipped += _get_columns(panel, Role.REMAINING_TERM, *WORKOUT_ROLES)
    for name in (name for name in layout.varying if name not in skipped):
        if (kind := layout.rules[name].type) == "date":
            yield (
                f"months since {name}",
                (name,),
                panel.month[rows] - as_floats(panel.frame[name])[rows],
            )
        elif kind == "number":
            yield from _iterate_changes(windows, name, (name,), as_floats(panel.frame[name]))


def _has_forborne_status(layout: HistoryLayout) -> bool:
    return any(map(is_forborne_status, layout.statuses))


def _get_columns(panel: LoanPanel, *roles: Role) -> tuple[str, ...]:
    return tuple(panel.roles[role] for role in roles if role in panel.roles)


def _iterate_arrears_features(
    windows: _Windows, layout: HistoryLayout
) -> Iterator[tuple[str, Floats]]:
    panel, rows = windows.panel, windows.rows
    state = np.where(panel.state == State.CLOSED, 0, panel.state)
    days = panel.days_past_due
    yield ARREARS, days[rows]
    yield f"{ARREARS}: change over 3 months", days[rows] - windows.get_earlier(days, 3)
    elapsed = {bucket: windows.count_months_since(state >= bucket) for bucket in range(1, 5)}
    for months in (3, 12, LOOKBACK_MONTHS):
        worst = sum(elapsed[bucket] < months for bucket in elapsed)
        yield f"worst arrears in {months} months", np.take(BUCKET_DAYS, worst).astype(float)
    for bucket, label in ((1, "in arrears"), (2, "30 days past due"), (4, "in default")):
        yield f"months since last {label}", elapsed[bucket]
    for bucket, label in ((1, "in arrears"), (2, "30 days past due")):
        for months in (6, LOOKBACK_MONTHS):
            yield f"share of {months} months {label}", windows.compute_mean(state >= bucket, months)
    labels = [
        label for label, item in layout.statuses.items() if item and item.state == State.CURRENT
    ]
    if len(labels) > 1:
        statuses = read_statuses(panel.frame, panel.roles[Role.TARGET])
        matches = match_labels(labels, [*filter(None, statuses.levels)])
        for label in labels:
            is_label = statuses.map_levels({matches[label] or label: 1.0}, 0.0, 0.0)
            yield f"share of 6 months {label}", windows.compute_mean(is_label, 6)


def _iterate_ratio_features(windows: _Windows) -> _Features:
    panel, rows, roles = windows.panel, windows.rows, windows.panel.roles.keys()
    balance, balance_column = panel.get_numbers(Role.BALANCE), _get_columns(panel, Role.BALANCE)
    if balance_column:
        for months in _TREND_MONTHS:
            ratio = _compute_ratio(balance[rows], windows.get_earlier(balance, months))
            yield f"balance over that of {months} months earlier", balance_column, ratio
    previous_balance = np.where(panel.is_first, np.nan, np.roll(balance, 1))
    payment = np.abs(panel.get_numbers(Role.PAYMENT))
    ratios = {
        "utilisation": (Role.BALANCE, Role.CREDIT_LIMIT),
        "balance over the amount lent": (Role.BALANCE, Role.AMOUNT),
        "loan to current value": (Role.BALANCE, Role.COLLATERAL),
        "payment over the instalment": (Role.PAYMENT, Role.INSTALMENT),
        "payment over the balance": (Role.PAYMENT, Role.BALANCE),
    }
    for name, (first, second) in ratios.items():
        if not {first, second} <= roles:
            continue
        columns = _get_columns(panel, first, second)
        denominator = previous_balance if second is Role.BALANCE else panel.get_numbers(second)
        ratio = _compute_ratio(balance if first is Role.BALANCE else payment, denominator)
        yield name, columns, ratio[rows]
        if second is not Role.AMOUNT:
            yield f"{name}: mean of 6 months", columns, windows.compute_mean(ratio.clip(-10, 10), 6)
        if second in (Role.CREDIT_LIMIT, Role.COLLATERAL):
            yield from _iterate_changes(windows, name, columns, ratio)


def _iterate_changes(
    windows: _Windows, name: str, columns: tuple[str, ...], values: Floats
) -> _Features:
    for months in _TREND_MONTHS:
        change = values[windows.rows] - windows.get_earlier(values, months)
        yield f"{name}: change over {months} months", columns, change
