import datetime as dt

import numpy as np
import polars as pl
import pytest
from scipy import special
from statsmodels.tsa.api import VAR

import loanwright as lw

COEFFICIENTS = np.array([[0.6, 0.2, 0.0], [0.0, 0.5, 0.0], [0.3, -0.3, 0.6]])
CORRELATIONS = np.array([[1, 0.5, -0.4], [0.5, 1, 0], [-0.4, 0, 1]])


def simulate_var(row_count, seed=0):
    errors = np.random.default_rng(seed).multivariate_normal(np.zeros(3), CORRELATIONS, row_count)
    for index in range(1, row_count):
        errors[index] += errors[index - 1] @ COEFFICIENTS
    return errors


def test_matches_least_squares_on_a_long_series():
    series = simulate_var(1500)
    fit = lw.autoregression(pl.DataFrame(series, list("abc")), lags=2)
    peer = VAR((series - series.mean(axis=0)) / series.std(axis=0)).fit(2)
    assert fit.coefficients.mean(axis=0) == pytest.approx(peer.coefs.transpose(0, 2, 1), abs=0.02)
    assert fit.correlations.mean(axis=0) == pytest.approx(peer.resid_corr, abs=0.01)
    future = fit.simulate(4, paths=20_000)["b"] - series[:, 1].mean()
    mean, low, _ = peer.forecast_interval(peer.endog, 4, alpha=0.1)
    assert future.mean(axis=0) / series[:, 1].std() == pytest.approx(mean[:, 1], abs=0.04)
    assert np.quantile(future, 0.05, axis=0) / series[:, 1].std() == pytest.approx(
        low[:, 1], abs=0.06
    )


def test_bounded_binary_and_missing_series_are_recovered():
    series = simulate_var(800, seed=1)
    price = np.where(np.arange(800) % 7 == 6, np.nan, np.exp(series[:, 1]))
    fit = lw.autoregression(
        {"rate": special.expit(series[:, 0]), "price": price, "drought": series[:, 2] > 0}
    )
    assert [transform.kind for transform in fit.transforms.values()] == ["logit", "log", "binary"]
    sizes = np.array([transform.spread for transform in fit.transforms.values()])
    assert fit.coefficients.mean(axis=0)[0] * sizes / sizes[:, None] == pytest.approx(
        COEFFICIENTS, abs=0.12
    )
    assert fit.correlations.mean(axis=0) == pytest.approx(CORRELATIONS, abs=0.12)
    assert fit.scales[:, 2] == pytest.approx(1)
    future = fit.simulate(30)
    assert 0 < future["rate"].min() < future["rate"].max() < 1
    assert future["price"].min() > 0
    assert future["drought"][:, -1].mean() == pytest.approx((series[:, 2] > 0).mean(), abs=0.1)


def test_two_binary_series_keep_unit_scale_and_their_correlation():
    series = simulate_var(600, seed=2)
    fit = lw.autoregression({"c": series[:, 2], "a": series[:, 0] > 0, "b": series[:, 1] > 0})
    assert fit.scales[:, 1:] == pytest.approx(1)
    assert fit.correlations[:, 1, 2].mean() == pytest.approx(0.5, abs=0.15)


def test_box_cox_finds_its_power():
    squares = (6 + simulate_var(600)[:, 1]) ** 2
    fit = lw.autoregression({"x": squares}, transforms={"x": "box-cox"})
    assert fit.transforms["x"].power == pytest.approx(0.5, abs=0.2)
    assert np.median(fit.simulate(20)["x"][:, -1]) == pytest.approx(np.median(squares), rel=0.05)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"x": range(-5, 20)}, {"transforms": {"x": "log"}}, "values above 0"),
        ({"x": range(20)}, {"transforms": {"x": "lg"}}, "Did you mean 'log'"),
        ({"x": [1] * 20}, {}, "not all the same"),
        ({"x": list("abcab")}, {}, "not a series"),
        (
            {"x": range(4), "date": [dt.date(2020, transform, 1) for transform in (1, 2, 3, 7)]},
            {},
            "evenly",
        ),
    ],
)
def test_invalid_series_are_rejected(table, options, message):
    with pytest.raises(lw.LoanwrightError, match=message):
        lw.autoregression(table, **options)


def test_months_saved_as_spreadsheet_serials_are_dates_not_a_series():
    months = pl.date_range(dt.date(2015, 1, 1), dt.date(2019, 12, 1), "1mo", eager=True)
    plain = pl.DataFrame(simulate_var(60), list("abc")).with_columns(month=months)
    serials = plain.with_columns(pl.col("month").cast(pl.Int32) + 25_569).reverse()
    assert (lw.autoregression(serials).coefficients == lw.autoregression(plain).coefficients).all()


def test_known_values_give_the_conditional_normal():
    series = simulate_var(1500)
    fit = lw.autoregression(pl.DataFrame(series, list("abc")))
    future, mean = fit.simulate(2, 20_000, known={"b": [3.0]}), series[-1] @ COEFFICIENTS
    assert future["b"][:, 0] == pytest.approx(3)
    assert future["b"][:, 1].std() > 0.9
    assert future["a"][:, 0].mean() == pytest.approx(mean[0] + 0.5 * (3 - mean[1]), abs=0.2)
    assert future["a"][:, 0].std() == pytest.approx(0.75**0.5, rel=0.05)
