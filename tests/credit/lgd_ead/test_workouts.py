"""Workout LGD, against sums by hand, known distributions and the generator's truth."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from panel_builder import build_panel, get_month_start, parse_histories

import loanwright as lw
from loanwright.credit.lgd_ead.workout_model import WorkoutModel
from loanwright.credit.lgd_ead.workouts import fit_workouts
from loanwright.credit.report.workouts import list_workout_warnings

RATE = 0.12


@pytest.fixture(scope="module")
def book():
    return lw.generate_history(6000, seed=3)


def repeat_loan(path, copy_count=10, **columns):
    series = {
        name: pl.Series(values * copy_count, dtype=pl.Float64) for name, values in columns.items()
    }
    return parse_histories(*[path] * copy_count).with_columns(interest_rate=RATE, **series)


def estimate_lgd(history, tape=None, **fields):
    return fit_workouts(build_panel(history, tape, **fields))[1].lgd


@pytest.mark.parametrize(
    "columns",
    [
        {"balance": [100, 100, 70, 50, 0], "recoveries": [0, 0, 30, 20, 10]},
        {"balance": [100, 100, 100, 100, 100], "recoveries": [None, None, 30, 20, 10]},
        {"balance": [100, 100, 100, 100, 0], "recoveries": [0, 0, 30, 50, 60]},
        {"balance": [100, 0, 0, 0, 0], "recoveries": [0, 0, 30, 20, 10]},
        {"balance": [100, 100, None, None, None], "recoveries": [0, 0, -30, -20, -10]},
        {"balance": [100, 100, 70, 50, 0], "payment": [5, 0, 30, 20, 10]},
        {
            "balance": [100, 100, 70, 50, 0],
            "payment": [5, 0, 30, 20, 10],
            "recoveries": [0, 0, 30, 20, 10],
        },
        {
            "balance": [100, 100, 70, 50, 0],
            "payment": [5, 0, 30, 20, 0],
            "recoveries": [0, 0, 0, 0, 10],
        },
        {
            "balance": [100, 100, 70, 50, 0],
            "payment": [5, 5, 5, 5, 5],
            "recoveries": [0, 0, 30, 20, 10],
        },
        {"balance": [100, 100, 70, 50, 0], "recoveries": [0, 0, 0, 0, 10]},
        {"balance": [100, 100, 70, 50, 0], "write_off_amount": [0, 0, 0, 0, 40]},
        {"balance": [100, 100, 70, 50, 40]},
        {
            "balance": [100, 100, 65, 40, 0],
            "recoveries": [0, 0, 35, 25, 12],
            "recovery_costs": [0, 0, 5, 5, 2],
        },
    ],
)
def test_each_shape_gives_the_present_value_by_hand(columns):
    expected = 1 - (30 / 1.01 + 20 / 1.01**2 + 10 / 1.01**3) / 100
    assert estimate_lgd(repeat_loan("04446", **columns)) == pytest.approx(expected)


def test_equal_instalments_are_not_read_as_a_running_total():
    history = repeat_loan("04446", balance=[100] * 5, recoveries=[0, 0, 20, 20, 20])
    assert estimate_lgd(history) == pytest.approx(1 - 0.2 * sum(1.01**-k for k in (1, 2, 3)))
    history = repeat_loan("04446", balance=[100] * 5, recoveries=[0, 0, 60, 60, 60])
    assert estimate_lgd(history) == pytest.approx(1 - 0.6 / 1.01)


def test_a_defaulted_loan_loses_a_share_of_its_remaining_balance():
    panel = build_panel(
        repeat_loan("04446", balance=[100, 100, 70, 50, 0], recoveries=[0, 0, 30, 20, 10])
    )
    model = WorkoutModel.model_validate_json(fit_workouts(panel)[0].model_dump_json())
    expected = [1 - (20 / 1.01 + 10 / 1.01**2) / 70, 1 - 10 / 1.01 / 50]
    assert model.predict(panel, np.array([2, 3])) == pytest.approx(expected)
    entered_in_default = build_panel(repeat_loan("4", 1, balance=[50]))
    entered_in_default = replace(entered_in_default, days_past_due=np.array([155.0]))
    assert model.predict(entered_in_default, np.array([0])) == pytest.approx(expected[1:])


def test_a_cure_carries_the_loss_of_its_next_default():
    # Three of these five loans end in a total loss, one of them after a cure.
    paths = ["046", "046", "04046", "0405", "0405"] * 5
    history = parse_histories(*paths).with_columns(balance=100.0, recoveries=0.0)
    assert estimate_lgd(history) == pytest.approx(3 / 5)


def test_recoveries_after_a_recent_write_off_follow_those_of_older_ones():
    old = repeat_loan("06666", balance=[100, 0, 0, 0, 0], recoveries=[0, 0, 0, 10, 30])
    recent = repeat_loan("   06", balance=[100, 0], recoveries=[0, 0]).with_columns(
        pl.col("loan_id") + 10
    )
    assert estimate_lgd(pl.concat([old, recent])) == pytest.approx(estimate_lgd(old))


def test_totals_are_unknown_until_resolved_and_slow_workouts_are_not_lost():
    rng, count, as_of = np.random.default_rng(0), 3000, 48
    starts, durations = rng.integers(1, as_of, count), rng.integers(1, 31, count)
    history = parse_histories(*(" " * (start - 1) + "04" for start in starts)).with_columns(
        balance=100.0,
        interest_rate=RATE,
        resolution_date=pl.Series(map(get_month_start, (starts + durations).repeat(2).tolist())),
        recoveries=(90.0 - 2.5 * durations).repeat(2),
    )
    months = np.arange(1, 31)
    expected = 1 - np.mean((0.9 - 0.025 * months) / 1.01**months)
    results = fit_workouts(build_panel(history))[1]
    assert results.lgd == pytest.approx(expected, abs=0.012)
    assert results.closed_lgd < expected - 0.04
    is_known = pl.col("resolution_date") <= pl.col("report_date").max()
    provisional = history.with_columns(
        pl.when(is_known).then("resolution_date"),
        pl.when(is_known).then("recoveries").otherwise(100),
    )
    assert estimate_lgd(provisional) == results.lgd


def test_a_workout_with_no_rows_until_its_end_is_open_until_then():
    closed = repeat_loan("04  6", balance=[100, 100, 0], recoveries=[0, 0, 60])
    silent = repeat_loan("  04", balance=[100, 100], recoveries=[0, 0])
    history = pl.concat([closed, silent.with_columns(pl.col("loan_id") + 10)])
    results = fit_workouts(build_panel(history))[1]
    assert (results.unfinished, results.lgd) == (10, pytest.approx(1 - 0.6 / 1.01**3))


def test_generated_workouts_give_the_same_lgd_in_every_shape(book):
    history = book.history
    cumulative = history.with_columns(
        pl.col("recoveries", "recovery_costs").cum_sum().over("loan_id")
    )
    balances_only = history.drop("payment", "recoveries")
    quarterly = cumulative.drop("payment", "write_off").filter(
        (pl.col("report_date").dt.month() % 3 == 0)
        | pl.col("status").is_in(["Repaid", "Written off"])
    )
    expected = estimate_lgd(history, book.tape)
    assert estimate_lgd(cumulative, book.tape) == pytest.approx(expected)
    assert estimate_lgd(balances_only, book.tape) == pytest.approx(expected, abs=0.002)
    assert estimate_lgd(quarterly, book.tape, step=3) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    ("columns", "cash"),
    [
        ({"recovery_costs": [0, 0, 1, 1, 1, 6]}, [-1, -1, -1, 54]),
        ({"recovery_costs": [0, 0, 1, 1.01, 1.02, 6]}, [-1, -1.01, -1.02, 54]),
        ({"recovery_costs": [0, 0, 1, 2, 3, 9]}, [-1, -1, -1, 54]),
        (
            {"recoveries": [0, 0, 5, 5, 5, 60], "balance": [100, 100, 95, 90, 85, 0]},
            [5, 5, 5, 60],
        ),
        (
            {"recoveries": [0, 0, 5, 5, 5, 60], "balance": [100, 100, 95, 95, 95, 0]},
            [5, 0, 0, 55],
        ),
    ],
)
def test_a_recurring_amount_before_a_sale_is_no_running_total(columns, cash):
    sale = {"balance": [100] * 5 + [0], "recoveries": [0] * 5 + [60]}
    expected = 1 - np.dot(cash, 1.01 ** -np.arange(1, 5)) / 100
    assert estimate_lgd(repeat_loan("044446", **sale | columns)) == pytest.approx(expected)


def test_a_single_fee_that_outlasts_a_cure_is_a_running_total():
    def estimate(fees):
        balances = [100] * 5 + [0]
        sold = repeat_loan(
            "044446", balance=balances, recoveries=[0] * 5 + [60], recovery_costs=fees
        )
        cured = repeat_loan("044400", balance=[100] * 6, recoveries=[0] * 6, recovery_costs=fees)
        return estimate_lgd(pl.concat([sold, cured.with_columns(pl.col("loan_id") + 10)]))

    assert estimate([0, 0, 3, 3, 3, 3]) == pytest.approx(estimate([0, 0, 3, 0, 0, 0]))


def test_generated_sale_costs_are_all_counted():
    secured = lw.generate_history(3000, product="secured")
    totals = secured.history.with_columns(pl.col("recovery_costs").cum_sum().over("loan_id"))
    assert estimate_lgd(secured.history, secured.tape) == pytest.approx(
        estimate_lgd(totals, secured.tape)
    )


def test_collateral_is_used_only_where_it_predicts(book):
    noise = np.random.default_rng(0).uniform(1, 2, book.history.height)
    history = book.history.with_columns(collateral_value=pl.col("balance") * noise)
    assert fit_workouts(build_panel(history, book.tape))[0].collateral is None
    secured = lw.generate_history(6000, product="secured")
    bands = fit_workouts(build_panel(secured.history, secured.tape))[1].by_ltv
    assert bands[-1].lgd > bands[0].lgd + 0.15


def test_the_report_warns_of_undated_totals_and_of_few_workouts():
    history = parse_histories(*["04"] * 12, "000").with_columns(
        balance=100.0, recoveries=pl.Series([0.0, 10, 0, 70] * 6 + [0] * 3)
    )
    results = fit_workouts(build_panel(history))[1]
    assert results.lgd == pytest.approx(0.6)
    # The standard error of a mean of 12 values that are each 0.3 from it.
    assert results.standard_error == pytest.approx(0.3 / np.sqrt(11))
    uncertain, undated = list_workout_warnings(results)
    assert "12 closed workouts" in uncertain
    assert "resolution_date" in undated


def test_no_model_is_fitted_without_evidence():
    few = repeat_loan("046", 9, balance=[100, 100, 0], recoveries=[0, 0, 30])
    no_cash = repeat_loan("046", balance=[100, 100, 0])
    no_balance = repeat_loan("046", recoveries=[0, 0, 30])
    assert [fit_workouts(build_panel(history)) for history in (few, no_cash, no_balance)] == [
        None
    ] * 3


@pytest.mark.accuracy
@pytest.mark.parametrize("product", ["unsecured", "revolving"])
def test_the_lgd_matches_the_truth(product):
    book, sample = (lw.generate_history(count, product=product) for count in (100_000, 4000))
    model, results = fit_workouts(build_panel(book.history, book.tape))
    panel, truth = build_panel(sample.history, sample.tape), sample.truth
    truth = truth.with_columns(fitted=model.predict(panel, panel.last_rows[truth["loan_id"] - 1]))
    for _, loans in truth.filter(pl.col("ecl_lifetime") > 0).group_by("is_in_default"):
        loss = loans["ecl_lifetime"]
        assert (loss * loans["fitted"] / loans["lgd"]).sum() == pytest.approx(loss.sum(), rel=0.03)
    assert results.closed_lgd > sample.lgd + 0.1
