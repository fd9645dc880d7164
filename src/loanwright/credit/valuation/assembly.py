"""Turn the kernels' monthly totals into cash flows."""

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats, Ints
from loanwright.credit.valuation.kernels import (
    ARREARS,
    BALANCE,
    DEFAULTED,
    INTEREST,
    MISSED,
    PREPAID,
    RECOVERABLE,
)
from loanwright.credit.valuation.paths import CashPaths
from loanwright.credit.valuation.timeline import Timeline

_ROUNDING_ERROR = 1e-12


def assemble_paths(
    blocks: list[Floats],
    prior_recoveries: Floats,
    recovery_curve: Floats,
    loans: pl.DataFrame,
    groups: Ints,
    timeline: Timeline,
    servicing_rate: float,
) -> CashPaths:
    """`blocks` split the totals by path. `prior_recoveries` is by group, path and month."""

    def collect(flow: int) -> Floats:
        return np.concatenate([block[:, flow].transpose(0, 2, 1) for block in blocks], axis=1)

    group_count, _, month_count = prior_recoveries.shape
    performing = loans["balance"].to_numpy() * ~loans["is_defaulted"].to_numpy()
    opening = np.bincount(groups, performing, group_count).astype(float)
    is_behind = loans["days_past_due"].fill_null(0).to_numpy() > 0
    arrears, interest, prepayment, defaulted = map(collect, (ARREARS, INTEREST, PREPAID, DEFAULTED))
    balance = collect(BALANCE) + arrears
    first_column = np.broadcast_to(opening[:, None, None], (*balance.shape[:2], 1))
    principal = -np.diff(balance, prepend=first_column) - prepayment - defaulted
    principal[np.abs(principal) < _ROUNDING_ERROR * opening[:, None, None]] = 0
    lag = np.arange(month_count) - np.arange(month_count)[:, None]
    spread = np.r_[recovery_curve, 0].take(lag, mode="clip") * (lag >= 0)
    recoveries = collect(RECOVERABLE) @ spread + prior_recoveries
    return CashPaths(
        as_of=timeline.as_of,
        dates=timeline.cash_dates[:month_count],
        month_ends=timeline.month_ends[:month_count],
        interest=interest.sum(axis=0),
        principal=principal.sum(axis=0),
        prepayment=prepayment.sum(axis=0),
        recoveries=recoveries.sum(axis=0),
        defaulted=defaulted.sum(axis=0),
        balance=balance.sum(axis=0),
        due=(interest + principal + collect(MISSED)).sum(axis=0),
        arrears=arrears.sum(axis=0),
        group_cash=(interest + principal + prepayment + recoveries) * (1 - servicing_rate),
        group_balance=balance,
        group_arrears=arrears,
        opening_group_balance=opening,
        opening_group_arrears=np.bincount(groups, performing * is_behind, group_count).astype(
            float
        ),
        servicing_rate=servicing_rate,
    )
