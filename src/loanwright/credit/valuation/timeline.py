"""The months of a projection, the schedule periods that end in each, and the date of its cash."""

import datetime as dt
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats, Ints
from loanwright.calendar import Period
from loanwright.credit.valuation.paths import count_years


@dataclass(frozen=True)
class Timeline:
    as_of: dt.date
    month_ends: tuple[dt.date, ...]
    """Monthly anniversaries of `as_of`, which are calendar month ends if it is one."""
    cash_dates: tuple[dt.date, ...]
    """The date from which each month's cash is discounted."""

    @classmethod
    def from_month_count(cls, as_of: dt.date, month_count: int) -> Self:
        offsets = pl.format("{}mo", pl.int_range(1, month_count + 1))
        dates = pl.lit(as_of).dt.offset_by(offsets)
        is_month_end = (as_of + dt.timedelta(1)).day == 1
        ends = tuple(pl.select(dates.dt.month_end() if is_month_end else dates).to_series())
        return cls(as_of, ends, ends)

    @property
    def end_days(self) -> Floats:
        """The days from `as_of` to the end of each month."""
        return np.array([(day - self.as_of).days for day in self.month_ends], float)

    def take_months(self, month_count: int) -> Self:
        return type(self)(self.as_of, self.month_ends[:month_count], self.cash_dates[:month_count])

    def compute_discount(self, annual_rate: float) -> Floats:
        return np.asarray((1 + annual_rate) ** -count_years(self.as_of, self.cash_dates))

    def find_months(self, days: Floats) -> Ints:
        """Return the index of the month that holds each of `days` after `as_of`."""
        return np.searchsorted(self.end_days, days)

    def compute_period_ends(self, period: Period) -> Floats:
        """Return the days from `as_of` to the end of each period within the timeline."""
        if period is Period.MONTH:
            return self.end_days
        return np.arange(period.days, self.end_days[-1], period.days, dtype=float)

    def date_cash(self, months: Ints, days: Floats, cash: Floats) -> Self:
        """Date each month at the mean of its `days`, weighted by `cash`; with none, at its end."""
        ends, cash = self.end_days, cash.clip(0)
        totals, moments = (np.bincount(months, x, len(ends)) for x in (cash, cash * days))
        means = np.divide(moments, totals, out=ends.copy(), where=totals > 0)
        offsets = np.rint(means).clip(np.r_[0, ends[:-1]] + 1, ends).tolist()
        return replace(self, cash_dates=tuple(self.as_of + dt.timedelta(x) for x in offsets))
