"""Pools and deals for the tests of facilities."""

import datetime as dt

import numpy as np

from loanwright.credit.valuation.facility.grouping import Bucket
from loanwright.credit.valuation.facility.reading import parse_terms
from loanwright.credit.valuation.facility.waterfall import Waterfall
from loanwright.credit.valuation.paths import CashPaths


def build_paths(opening, cash, balance, arrears=None):
    """Return paths from amounts by month, by group and month, or by group, path and month.

    One `opening` balance is one eligible group. In a list, the first group is the ineligible one.
    """

    def expand_axes(values):
        values = np.array(values, dtype=float, ndmin=2)
        values = values[:, None] if values.ndim == 2 else values
        return values if np.ndim(opening) else np.concatenate([0 * values, values])

    cash, balance = expand_axes(cash), expand_axes(balance)
    arrears = 0 * balance if arrears is None else expand_axes(arrears)
    opening = np.array(opening if np.ndim(opening) else [0, opening], dtype=float)
    months = np.datetime64("2025-02") + np.arange(cash.shape[2]).astype("timedelta64[M]")
    dates = tuple((months.astype("datetime64[D]") - np.timedelta64(1, "D")).tolist())
    total = cash.sum(axis=0)
    return CashPaths(
        as_of=dt.date(2024, 12, 31),
        dates=dates,
        month_ends=dates,
        principal=total,
        **dict.fromkeys(["interest", "prepayment", "recoveries", "defaulted"], 0 * total),
        balance=balance.sum(axis=0),
        due=total.copy(),
        arrears=arrears.sum(axis=0),
        group_cash=cash,
        group_balance=balance,
        group_arrears=arrears,
        opening_group_balance=opening,
        opening_group_arrears=0 * opening,
    )


def build_waterfall(paths, buckets=(), **terms):
    return Waterfall(parse_terms(terms, "test.toml"), paths, list(buckets))


def generate_deal(seed):
    """Return the paths and the waterfall of a random deal, with losses from none to nearly all."""
    rng = np.random.default_rng(seed)
    opening, shape = rng.uniform(50, 500, 4), (4, 40, 18)
    runoff = rng.uniform(0, 0.2, shape)
    runoff[..., -1] = 1
    balance = opening[:, None, None] * np.cumprod(1 - runoff, axis=2)
    previous = np.concatenate([np.tile(opening[:, None, None], (1, 40, 1)), balance[..., :-1]], 2)
    cash = previous * (0.02 + runoff) * rng.uniform(size=(40, 1)) ** 0.3 * rng.binomial(1, 0.9, 18)
    paths = build_paths(opening, cash, balance, balance * rng.uniform(0, 0.15, shape))
    paths.due[:] *= rng.uniform(1, 1.3, shape[1:])

    def choose_item(*items):
        return items[rng.integers(len(items))]

    tranches = [
        {"name": str(rate), "advance_rate": rate, "deferrable": choose_item(False, True)}
        | choose_item({"rate": 0.1}, {"margin": 0.03, "floor": 0.02}, {"rate": 0})
        | choose_item({}, {}, {"commitment": 100})
        for rate in np.sort(rng.uniform(0.2, 0.9, rng.integers(1, 4))).tolist()
    ]
    tests = [
        {"metric": "collections", "min": 0.85},
        {"metric": "arrears", "max": 0.1},
        {"metric": "overcollateralisation", "min": 1.1},
    ]
    triggers = [
        test
        | {"cure_months": choose_item(0, 2), "average_months": choose_item(1, 3)}
        | {"action": choose_item("cash_sweep", "early_amortisation")}
        for test in tests
        if rng.random() < 0.6
    ]
    return paths, build_waterfall(
        paths,
        [Bucket("first", 0.3, np.array([1])), Bucket("second", 0.6, np.array([1, 2]))],
        revolving_months=choose_item(0, 3, 24),
        purchase_price=choose_item(0.9, 1, 1.05),
        amortisation=choose_item("sequential", "pro_rata"),
        full_turbo=choose_item(False, False, True),
        maturity_months=choose_item(None, 26),
        day_count=choose_item("30/360", "actual/360"),
        index=[{"month": 0, "rate": 0.0}, {"month": 12, "rate": 0.08}],
        fees={"annual_amount": choose_item(0, 50), "pool_rate": 0.01},
        reserve={"share": choose_item(0, 0.03), "floor": choose_item(0, 0.01)},
        currency=choose_item({}, {"depreciation": 0.1, "volatility": 0.2}),
        tranches=tranches,
        triggers=triggers,
    )
