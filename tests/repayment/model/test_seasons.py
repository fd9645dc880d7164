import datetime as dt

import polars as pl
from ledger_builders import load_book

import loanwright as lw
from loanwright.repayment.model.seasons import SINGLE_SEASON, detect_seasons


def detect_in_ledger(months, seed=0, dropped=(), **behaviour):
    ledger = lw.generate_ledger(500, months, 0, seed, **behaviour)
    return detect_seasons(load_book(ledger.payments, ledger.contracts.drop(dropped))[0])


def test_season_is_assigned_to_the_column_by_which_it_differs():
    assert detect_in_ledger(36, season=1.0).column == "livelihood"
    common = detect_in_ledger(36, season=1.5, dropped=["livelihood"])
    assert common.groups == SINGLE_SEASON.groups


def test_large_shocks_are_seldom_taken_for_a_season():
    assert sum(detect_in_ledger(36, seed, shock=0.25) is not None for seed in range(12)) <= 1


def test_a_peak_seen_once_is_not_a_season():
    assert detect_in_ledger(12, season=2.0) is None
    ledger = lw.generate_ledger(500, 36, 0)
    is_boosted = pl.col("date").is_between(dt.date(2023, 1, 1), dt.date(2023, 3, 31))
    payments = ledger.payments.with_columns(amount=pl.col("amount") * (1 + is_boosted))
    assert detect_seasons(load_book(payments, ledger.contracts)[0]) is None
