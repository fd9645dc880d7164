"""A book's simulated monthly cash flows, in the form that tapes, histories and ledgers share."""

import datetime as dt
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from loanwright._runtime.arrays import Floats

DAYS_PER_YEAR = 365
DAY_COUNT = "Actual/365 Fixed, compounded annually"


def count_years(as_of: dt.date, dates: Iterable[dt.date]) -> Floats:
    return np.array([(day - as_of).days / DAYS_PER_YEAR for day in dates])


@dataclass(frozen=True)
class CashPaths:
    """Amounts with a row for each path, and a column for each month after `as_of`.

    On every path, `balance` is the previous balance less `principal`, `prepayment` and
    `defaulted`. It ends at 0, but for a ledger's slowest payers.
    """

    as_of: dt.date
    dates: tuple[dt.date, ...]
    """The date of each month's cash: the mean of its due dates."""
    month_ends: tuple[dt.date, ...]
    """The last day of each month, on which balances are measured and a facility pays."""
    interest: Floats
    principal: Floats
    """Scheduled principal that is paid."""
    prepayment: Floats
    recoveries: Floats
    """Net of collection costs. This includes the loans that are in default at `as_of`."""
    defaulted: Floats
    """The principal that enters default, before recoveries."""
    balance: Floats
    """The closing balance of the loans that are not in default."""
    due: Floats
    """The scheduled interest and principal of those loans, paid or not."""
    arrears: Floats
    """The part of `balance` whose loans have missed an instalment."""
    group_cash: Floats
    """`cash` by group, path and month. The caller of the simulation assigns the groups."""
    group_balance: Floats
    """`balance` by group, path and month."""
    group_arrears: Floats
    """`arrears` by group, path and month."""
    opening_group_balance: Floats
    """Each group's balance at `as_of`, less the loans in default."""
    opening_group_arrears: Floats
    servicing_rate: float = 0.0
    """The servicer's share of `collections`."""

    @property
    def opening_balance(self) -> float:
        return float(self.opening_group_balance.sum())

    @property
    def collections(self) -> Floats:
        return self.interest + self.principal + self.prepayment + self.recoveries

    @property
    def cash(self) -> Floats:
        """The collections, net of servicing."""
        return self.collections * (1 - self.servicing_rate)

    @property
    def years(self) -> Floats:
        """The time from `as_of` to each of `dates`."""
        return count_years(self.as_of, self.dates)
