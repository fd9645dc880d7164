"""Loans in arrears, valued by a model of a closed book, against the cash that they go on to pay."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from valuation_generator import AS_OF, generate_open_book

import loanwright as lw

IS_LATE = pl.col("status") == "Late"
IS_OPEN = pl.col("status").is_in(["Current", "Late"])


@pytest.fixture(scope="module")
def model(quick_study):
    closed = generate_open_book(8000, seed=1).tape.filter(
        pl.col("issue_date") < dt.date(2019, 7, 1)
    )
    return quick_study(closed, as_of=AS_OF, using="logit").model


@pytest.fixture(scope="module")
def value(model):
    return lambda tape, **options: lw.value_portfolio(model, tape, as_of=AS_OF, **options)


@pytest.fixture(scope="module")
def books():
    return {ratio: generate_open_book(30_000, seed=2, cure_ratio=ratio) for ratio in (0, 4)}


def compute_realised_value(book):
    return book.loan_cash[book.missed_months > 0].sum(axis=0) @ 1.1**-book.years


@pytest.mark.parametrize("cure_ratio", [0, 4])
@pytest.mark.parametrize(
    "rows", [pl.lit(True), pytest.param(IS_OPEN, marks=pytest.mark.accuracy)], ids=["whole", "open"]
)
def test_arrears_are_worth_what_they_pay_and_provision_and_score_agree(
    model, value, books, cure_ratio, rows
):
    tape = books[cure_ratio].tape.filter(rows)
    result = value(tape, paths=100)
    late = result.loans.filter(pl.col("days_past_due") > 0, status="performing")
    error = late["present_value"].sum() - compute_realised_value(books[cure_ratio])
    assert abs(error) < 0.05 * late["balance"].sum()
    assert any("from this tape's loans by missed months" in note for note in result.notes)
    late = late.join(lw.compute_provisions(model, tape, as_of=AS_OF).loans, "id")
    np.testing.assert_allclose(late["remaining_pd"], late["pd_lifetime"])
    late = late.join(model.score(tape, as_of=AS_OF, only="remaining_pd"), "id", suffix="_score")
    np.testing.assert_allclose(late["remaining_pd"], late["remaining_pd_score"], rtol=1e-9)


def test_score_agrees_on_batches_with_days_past_due_that_the_study_lacked(
    model, value, books, tmp_path, monkeypatch
):
    monkeypatch.setattr("loanwright.io.batches.BATCH_CELLS", 30_000)
    days = pl.Series((30 * books[4].missed_months - 10).clip(0))
    tape = books[4].tape.with_columns(days_past_due=days).filter(IS_OPEN).drop("last_payment")
    tape.write_parquet(path := tmp_path / "tape.parquet", row_group_size=2000)
    valued = value(path, paths=100)
    assert valued.assumptions["late_roll_rate"] < 0.7
    scores = model.score(path, as_of=AS_OF, only="remaining_pd")
    loans = valued.loans.filter(status="performing").join(scores, "id", suffix="_score")
    np.testing.assert_allclose(loans["remaining_pd"], loans["remaining_pd_score"], rtol=1e-9)


@pytest.mark.parametrize("cure_ratio", [0, 4])
def test_the_interval_covers_arrears_that_the_tape_does_not_date(value, books, cure_ratio):
    result = value(books[cure_ratio].tape.filter(IS_LATE).drop("last_payment"))
    interval = result.present_value
    assert interval["q05"] < compute_realised_value(books[cure_ratio]) < interval["q95"]
    assert result.assumptions["late_roll_rate"] == 0.75
    assert any("75% probability of never curing, an assumption" in x for x in result.cautions)
    assert result.simulated["cash"]["mean"] == pytest.approx(result.totals["cash"], rel=0.01)


def test_deeper_arrears_are_worth_less_where_loans_cure(value, books):
    book = books[4]
    loans = value(book.tape, paths=100).loans
    for months in (1, 3):
        ids = np.flatnonzero(book.missed_months == months)
        late = loans.filter(pl.col("id").is_in(ids))
        realised = book.loan_cash[ids].sum(axis=0) @ 1.1**-book.years
        assert abs(late["present_value"].sum() - realised) < 0.08 * late["balance"].sum()


def test_a_tape_cut_at_two_missed_months_is_not_taken_to_cure(value, books):
    tape = books[0].tape.filter(IS_OPEN, pl.col("last_payment") >= dt.date(2022, 10, 1))
    assert value(tape, paths=100).assumptions["late_roll_rate"] > 0.8


def test_row_order_and_copies_do_not_change_the_estimate(value, books):
    tape = books[4].tape[:5000]
    untidy = pl.concat([tape, tape.filter(IS_LATE)[:20]]).reverse()
    assert_frame_equal(*(value(x, paths=100).loans.sort("id") for x in (tape, untidy)))


def test_an_override_sets_the_rate_and_removes_its_error(model, value, books):
    tape = books[4].tape.filter(IS_LATE).drop("last_payment")
    assumed, fixed = (value(tape, late_roll_rate=x).present_value for x in (None, 0.75))
    assert fixed["mean"] == pytest.approx(assumed["mean"])
    assert fixed["q95"] - fixed["q05"] < 0.6 * (assumed["q95"] - assumed["q05"])
    provisions = lw.compute_provisions(model, tape, as_of=AS_OF, late_roll_rate=1)
    np.testing.assert_allclose(provisions.loans["pd_lifetime"], 1)
    np.testing.assert_allclose(value(tape, late_roll_rate=1).loans["remaining_pd"], 1)
    with pytest.raises(lw.LoanwrightError, match="`late_roll_rate` would have no effect"):
        value(tape, late_roll_rate=1, default_rate=0.1)


def test_a_model_with_no_timing_takes_the_roll_rates_too(flagged, quick_study):
    tape = flagged()[:2].drop("bad").with_columns(balance=100, days_past_due=pl.Series([10, 50]))
    options = {"interest_rate": 0.1, "severity": 0.5, "early_roll_rate": 1, "late_roll_rate": 0}
    loans = lw.value_portfolio(quick_study(flagged()).model, tape, **options).loans
    assert loans["remaining_pd"][0] == pytest.approx(1) and loans["remaining_pd"][1] < 0.75


@pytest.mark.parametrize(
    "cells",
    [{"days_past_due": "30-59"}, {"cured": "no"}, {"exposure": "high"}, {"closed_date": "open"}],
)
def test_score_ignores_a_column_that_is_only_named_like_a_role(model, books, cells):
    tape = books[4].tape[:2000]
    noisy = tape.with_columns(**{name: pl.lit(text) for name, text in cells.items()})
    assert_frame_equal(*(model.score(x, as_of=AS_OF, only="remaining_pd") for x in (tape, noisy)))
