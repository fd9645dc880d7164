"""Test whether a book's payments have a yearly pattern, and by which segments it differs.

The model has a season term only if this test passes, so other books do not pay for it.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import fdtrc

from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright.calendar import PeriodCalendar, to_epoch_months
from loanwright.repayment.data.book import ContractBook

_MAX_P_VALUE = 0.005
_MIN_EFFECT = 0.02
"""The least root mean square of a season, on the square root of relative cash."""
_MIN_PEAK_RATIO, _MIN_PEAK_PAYMENTS = 1.4, 20
"""In a peak, the mean payment is this multiple of that of the lower-quartile month."""
_MAX_GROUPS = 6
_MIN_CELLS = 5
_MAX_CELL_WEIGHT = 200
"""Beyond this many cells, a month's mean varies by its shock and not by sampling."""
_MIN_DEGREES_OF_FREEDOM = 3


@dataclass(frozen=True)
class Seasons:
    """The levels of the season term: the twelve months for each group of segments."""

    column: str | None
    """A key of `ContractBook.segments`. If None, all contracts share one season."""
    groups: tuple[int, ...]
    """The group of each level of `column`."""
    peaks: tuple[int, ...] = ()
    """The levels, as 12 × group + month, in which payments are much larger.

    They have their own cut points: no shift in propensity raises the size of payments but not
    their frequency.
    """

    @property
    def group_count(self) -> int:
        return max(self.groups) + 1

    @property
    def is_peak(self) -> Mask:
        """By level."""
        return np.isin(np.arange(12 * self.group_count), self.peaks)

    def assign_levels(self, book: ContractBook) -> Ints:
        """Return the level of each cell."""
        months = compute_epoch_months(book.calendar, book.period_count) % 12
        return 12 * self.assign_groups(book)[book.contract] + months[book.period]

    def assign_groups(self, book: ContractBook) -> Ints:
        if self.column is None:
            return np.zeros(len(book), np.intp)
        return np.array(self.groups)[book.segments[self.column].codes]


SINGLE_SEASON = Seasons(None, (0,))


def compute_epoch_months(calendar: PeriodCalendar, period_count: int) -> Ints:
    """Return the month, since January 1970, of each period. A week is in that of its Thursday."""
    starts = np.array([calendar.get_start(index) for index in range(period_count)], "datetime64[D]")
    return to_epoch_months(starts + np.timedelta64(3, "D"))


def detect_seasons(book: ContractBook) -> Seasons | None:
    """Return the segmentation whose seasons differ most clearly, or one season, or None."""
    if not book.cash[is_active := _find_active_cells(book)].any():
        return None
    contract, period = book.contract[is_active], book.period[is_active]
    values = np.sqrt(book.cash[is_active])
    values /= _compute_group_means(values, contract).clip(1e-9)
    for _ in range(3):
        values -= _compute_group_means(values, contract)
        values -= _compute_group_means(values, book.age[is_active] * 12 // book.calendar.per_year)
    months = compute_epoch_months(book.calendar, book.period_count)[period]
    months -= months.min() // 12 * 12
    contrasts, p_values = values - _compute_group_means(values, period), {}
    for name, segmentation in book.segments.items():
        sizes = np.bincount(segmentation.codes, minlength=len(segmentation.labels))
        ranks = np.argsort(np.argsort(-sizes, kind="stable"))
        seasons = Seasons(name, tuple(ranks.clip(max=_MAX_GROUPS - 1).tolist()))
        groups = seasons.assign_groups(book)[contract]
        p_values[seasons] = _test_recurrence(contrasts, months, groups)
    if p_values and min(p_values.values()) * len(p_values) < _MAX_P_VALUE:
        return _add_peaks(book, min(p_values, key=p_values.__getitem__))
    is_seasonal = _test_recurrence(values, months, np.zeros_like(months)) < _MAX_P_VALUE
    return _add_peaks(book, SINGLE_SEASON) if is_seasonal else None


def compute_seasonal_indices(book: ContractBook, seasons: Seasons) -> Floats:
    """Return the observed cash by group and month, relative to the same contracts' mean."""
    is_active = _find_active_cells(book)
    cash, levels = book.cash[is_active], seasons.assign_levels(book)[is_active]
    means = _compute_group_means(cash, book.contract[is_active])
    sums = [np.bincount(levels, x, 12 * seasons.group_count).reshape(-1, 12) for x in (cash, means)]
    return np.asarray(sums[0] / np.where(sums[1] > 0, sums[1], np.nan))


def _find_active_cells(book: ContractBook) -> Mask:
    """Return the cells up to each contract's latest payment, except a payoff."""
    return np.asarray((book.age < (book.ages - book.unpaid)[book.contract]) & ~book.is_payoff_cell)


def _add_peaks(book: ContractBook, seasons: Seasons) -> Seasons:
    is_paid = (book.cash > 0) & ~book.is_payoff_cell
    sizes = book.cash[is_paid] / _compute_group_means(book.cash[is_paid], book.contract[is_paid])
    levels, level_count = seasons.assign_levels(book)[is_paid], 12 * seasons.group_count
    sums, counts = (np.bincount(levels, x, level_count).reshape(-1, 12) for x in (sizes, None))
    means = np.where(counts >= _MIN_PEAK_PAYMENTS, sums / counts.clip(1), 1.0)
    is_peak = means > _MIN_PEAK_RATIO * np.quantile(means, 0.25, axis=1, keepdims=True)
    is_peak &= counts >= _MIN_PEAK_PAYMENTS
    return replace(seasons, peaks=tuple(np.flatnonzero(is_peak).tolist()))


def _compute_group_means(values: Floats, groups: Ints) -> Floats:
    return np.asarray((np.bincount(groups, values) / np.bincount(groups).clip(1))[groups])


def _test_recurrence(values: Floats, months: Ints, groups: Ints) -> float:
    """Return the p-value of an F test that a calendar month's mean recurs between years.

    Only months seen in two years or more count, so a single shock is no evidence.
    """
    shape = int(groups.max()) + 1, int(months.max()) // 12 + 1, 12
    index = groups * shape[1] * 12 + months
    sums, counts = (np.bincount(index, x, math.prod(shape)).reshape(shape) for x in (values, None))
    is_used = counts >= _MIN_CELLS
    is_used &= is_used.sum(axis=1, keepdims=True) >= 2
    means, weights = sums / counts.clip(1), is_used * counts / (counts + _MAX_CELL_WEIGHT)
    month_weights = weights.sum(axis=1)
    between = ((weights * means).sum(axis=1) ** 2 / month_weights.clip(1e-9)).sum(axis=1)
    within = (weights * means**2).sum(axis=(1, 2)) - between
    month_counts = np.count_nonzero(month_weights, axis=1)
    degrees = is_used.sum(axis=(1, 2)) - month_counts
    is_tested = degrees >= _MIN_DEGREES_OF_FREEDOM
    is_tested &= between > _MIN_EFFECT**2 * month_weights.sum(axis=1)
    # Each group is tested against its own variation between years.
    ratios = between / month_counts.clip(1) / (within.clip(1e-12) / degrees.clip(1))
    p_values = fdtrc(month_counts[is_tested], degrees[is_tested], ratios[is_tested])
    return float(p_values.min(initial=1) * shape[0])
