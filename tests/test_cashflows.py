import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loanwright.cashflows import (
    BalanceWeights,
    RepaymentSchedule,
    compute_implied_rate,
    compute_present_value,
)

RATES = st.sampled_from([0.0, 1e-9]) | st.floats(0.0005, 0.1)


def test_a_published_instalment():
    # LendingClub's loan 192239: 20,000 at 11.22% over 36 months.
    assert 20_000 * RepaymentSchedule(np.array(0.1122 / 12), 36).instalment == pytest.approx(
        656.86, abs=0.005
    )


@given(RATES, st.integers(1, 120))
def test_the_schedule_is_that_of_paying_month_by_month(rate, term):
    schedule, owed, interest = RepaymentSchedule(np.array([rate]), term), 1.0, 0.0
    for month in range(1, term + 1):
        interest += owed * rate
        owed = owed * (1 + rate) - schedule.instalment[0]
        assert (
            schedule.compute_balance(month)[0],
            schedule.compute_interest(month)[0],
        ) == pytest.approx((owed, interest), abs=1e-9)
    assert owed == pytest.approx(0, abs=1e-9)


@given(RATES, st.integers(1, 360))
def test_the_yield_of_an_instalment_is_its_rate(rate, term):
    terms = np.array([term])
    assert compute_implied_rate(
        RepaymentSchedule(np.array([rate]), terms).instalment, terms
    ) == pytest.approx([rate], abs=1e-8)


@given(RATES, st.integers(1, 120), st.floats(0, 1))
def test_a_loan_repaid_at_any_time_is_worth_par_at_its_own_rate(rate, term, share):
    schedule, month = RepaymentSchedule(np.array([rate]), term), max(1, round(share * term))
    paid = 1 + schedule.compute_interest(month)
    assert compute_present_value(paid, schedule.instalment, month, rate) == pytest.approx([1])
    assert schedule.find_period(
        lambda k: 1 - schedule.compute_balance(k), 1 - schedule.compute_balance(month)
    ) == [month]


@given(RATES, st.integers(1, 120), st.floats(0, 1))
def test_a_balloon_is_the_balance_after_the_last_instalment(rate, term, balloon):
    schedule, balance = RepaymentSchedule(np.array([rate]), term, balloon=balloon), 1.0
    for period in range(1, term + 1):
        balance = balance * (1 + rate) - schedule.instalment[0]
        assert schedule.compute_balance(period)[0] == pytest.approx(balance, abs=1e-8)
    assert balance == pytest.approx(balloon, abs=1e-8)


def test_a_flat_rate_charges_interest_on_the_original_principal():
    schedule = RepaymentSchedule(np.array([0.02]), 10, is_flat=True, is_straight_line=True)
    assert schedule.instalment == pytest.approx([0.12])
    assert schedule.compute_balance(4) == pytest.approx([0.6])
    assert schedule.compute_interest(10) == pytest.approx([0.2])


def test_a_single_payment_loan_pays_nothing_until_maturity():
    schedule = RepaymentSchedule(np.array([0.15]), 30, 1 / 30, balloon=1.0, is_single_payment=True)
    assert (schedule.payment, schedule.compute_balance(29)) == (0, pytest.approx([1]))
    assert schedule.compute_interest(30) == pytest.approx([0.15])


@pytest.mark.parametrize("term", [1, 2, 3, 32, 33, 360])
def test_the_weighted_sum_of_balances_is_that_of_their_table(term):
    rng = np.random.default_rng(term)
    rate, per_period, balloon, is_flat = (
        rng.choice(values, (200, 1))
        for values in ([0, 1e-9, 0.01, 0.2], [1, 0.5, 4.35], [0, 0.3, 1], [False, True])
    )
    schedule = RepaymentSchedule(rate, term, per_period, balloon, is_flat)
    weights = rng.random((200, term + 1))
    expected = (weights * schedule.compute_balance(np.arange(term + 1))).sum(axis=1)
    assert schedule.sum_balances(BalanceWeights(weights)) == pytest.approx(expected, rel=1e-10)
