"""Valuation of a history's loans agrees with their provision."""

import numpy as np
import polars as pl
import pytest

import loanwright as lw


@pytest.fixture(
    scope="module",
    params=[
        "unsecured",
        *(pytest.param(name, marks=pytest.mark.accuracy) for name in ("secured", "revolving")),
    ],
)
def case(request, quick_study):
    book = lw.generate_history(1200, seed=4, month_count=48, product=request.param)
    model = quick_study(book.tape, history=book.history, macro=book.macro).model
    arguments = {"model": model, "loans": book.tape, "history": book.history}
    return arguments, lw.value_portfolio(**arguments, paths=500)


def test_pds_and_balances_are_those_of_the_provision(case):
    arguments, result = case
    provisions = lw.compute_provisions(**arguments).loans
    assert result.loans["id"].equals(provisions["id"])
    np.testing.assert_allclose(result.loans["remaining_pd"], provisions["pd_lifetime"], rtol=1e-9)
    np.testing.assert_allclose(result.loans["balance"], provisions["exposure"])
    totals = result.totals
    assert totals["principal"] + totals["prepayment"] + totals["loss"] == pytest.approx(
        result.balance
    )
    assert result.simulated["cash"]["mean"] == pytest.approx(totals["cash"], rel=0.005)
    assert result.loans["present_value"].sum() == pytest.approx(result.present_value["mean"])


def test_at_a_loans_own_rate_it_is_worth_its_balance_less_its_ecl(case):
    """The value is a little lower, as it also lacks the interest that is missed before default."""
    arguments, _ = case
    rate = next(name for name in arguments["loans"].columns if "rate" in name)
    annual_rate = arguments["loans"][rate].median()
    arguments = arguments | {
        "loans": arguments["loans"].with_columns(pl.lit(annual_rate).alias(rate)),
        "trust_scale": True,
    }
    provisions = lw.compute_provisions(**arguments, standard="cecl")
    result = lw.value_portfolio(**arguments, discount_rate=(1 + annual_rate / 12) ** 12 - 1)
    shortfall = result.balance - result.present_value["mean"]
    assert 0.97 < shortfall / provisions.total.ecl < 1.2
