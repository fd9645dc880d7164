"""The latent price, on ledgers whose products have known prices."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from ledger_builders import load_book

import loanwright as lw
from loanwright.repayment.model.prices import CONSTANT_PRICE, infer_prices

MONTH_COUNT, NEW_PRODUCT_MONTH = 20, 13


def generate_payments(price_ratio, deposit_ratio, price=12_000, count=900, seed=0):
    """Return the ledger so far, and the next six months' cash. The newest product may differ."""
    rng = np.random.default_rng(seed)
    opened = rng.integers(MONTH_COUNT - 3, size=count)
    is_new, ages = opened >= NEW_PRODUCT_MONTH, np.arange(MONTH_COUNT + 6)
    cash = rng.uniform(700, 1300, (count, len(ages))) * (rng.random((count, len(ages))) < 0.92)
    cash[:, 0] = rng.normal(2000, 100, count) * np.where(is_new, deposit_ratio, 1)
    cash *= ages <= rng.geometric(0.01, count)[:, None]
    totals = np.minimum(cash.cumsum(axis=1), price * np.where(is_new, price_ratio, 1)[:, None])
    cash, months = np.diff(totals, prepend=0), opened[:, None] + ages
    contract, age = np.nonzero((cash > 0) & (months < MONTH_COUNT))
    dates = [dt.date(2020 + month // 12, month % 12 + 1, 1) for month in months[contract, age]]
    payments = pl.DataFrame({"contract_id": contract, "date": dates, "amount": cash[contract, age]})
    return payments, cash[(months >= MONTH_COUNT) & (months < MONTH_COUNT + 6)].sum()


def infer_newest_ratios(payments):
    book, _ = load_book(payments, None)
    posterior = infer_prices(book, np.ones(len(book)), 1000, 0)
    return np.exp(posterior.prices.logs[-1] + posterior.log_ratios[:, -1])


def test_an_unchanged_product_keeps_its_price():
    ratios = infer_newest_ratios(generate_payments(1, 1)[0])
    assert np.quantile(ratios, [0.1, 0.9]) == pytest.approx([1, 1], abs=0.05)


def test_a_larger_deposit_raises_and_widens_the_price():
    low, median, high = np.quantile(
        infer_newest_ratios(generate_payments(2, 2)[0]), [0.05, 0.5, 0.95]
    )
    assert low < 2 < high
    assert median > 1.4


def test_contracts_that_never_pay_off_have_no_price():
    book, _ = load_book(generate_payments(1, 2, price=1e9)[0], None)
    assert infer_prices(book, np.ones(len(book)), 10, 0).prices == CONSTANT_PRICE


@pytest.mark.usefixtures("two_chains")
def test_the_forecast_of_a_dearer_product_holds_its_cash(tmp_path):
    payments, actual = generate_payments(2, 2)
    result = lw.forecast(payments, horizon=6, budget=50, paths=200)
    cash = result.portfolio.cash
    assert cash["q05"] < actual < cash["q95"]
    assert cash["mean"] == pytest.approx(actual, rel=0.15)
    result.save(tmp_path)
    assert lw.forecast(tmp_path / "fit.json", horizon=6, paths=200).portfolio.cash == cash
