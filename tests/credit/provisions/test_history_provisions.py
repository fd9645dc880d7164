"""Provisions from a history."""

import numpy as np
import polars as pl
import pytest
from spreadsheets import check_workbook

import loanwright as lw


@pytest.fixture(scope="module")
def book():
    return lw.generate_history(1500, seed=4, month_count=60)


@pytest.fixture(scope="module")
def model(book, quick_study):
    return quick_study(book.tape, history=book.history, macro=book.macro).model


@pytest.fixture(scope="module")
def results(book, model):
    return lw.compute_provisions(model, book.tape, history=book.history, scenarios=book.scenarios)


def test_open_loans_have_their_true_exposure_and_backstops(book, results):
    latest = book.history.filter(report_date=book.as_of)
    loans = results.loans.join(book.truth, left_on="id", right_on="loan_id", suffix="_true")
    loans = loans.join(latest["loan_id", "days_past_due"], left_on="id", right_on="loan_id")
    assert loans.height == book.truth.height == results.total.count
    assert results.total.count + sum(results.excluded.values()) == book.tape.height
    np.testing.assert_allclose(loans["exposure"], loans["exposure_true"])
    assert (loans["stage"] == 3).equals(loans["is_in_default"])
    assert loans.filter(stage=1)["days_past_due_right"].max() < 30
    assert all(item.count for item in results.stages["2"].reasons.values())
    ratio = loans["ecl_lifetime"].sum() / loans["ecl_lifetime_true"].sum()
    assert ratio == pytest.approx(1, abs=0.2)


def test_pds_with_no_scenario_are_those_of_score(book, model):
    loans = lw.compute_provisions(model, book.tape, history=book.history).loans
    scores = model.score(book.tape, history=book.history).drop_nulls("remaining_pd")
    expected = scores["remaining_pd_12m", "remaining_pd"]
    np.testing.assert_allclose(loans["pd_12m", "pd_lifetime"], expected, rtol=1e-10)


def test_a_carried_loan_is_reported_once(book, model):
    loan_id = book.truth.filter(~pl.col("is_in_default"))["loan_id"][0]
    history = book.history.remove(loan_id=loan_id, report_date=book.as_of)
    results = lw.compute_provisions(model, book.tape, history=history)
    scores = model.score_with_notes(book.tape, history=history)
    expected = "1 loan with no row at the last date, and no closure, taken as last reported."
    assert results.cautions.count(expected) == scores.notes.count(expected) == 1
    assert not any("last reported" in note for note in results.notes)


@pytest.mark.accuracy
def test_a_cluster_changes_nothing(book, model, results, scheduler_address):
    options = {"history": book.history, "scenarios": book.scenarios, "scheduler": scheduler_address}
    remote = lw.compute_provisions(model, book.tape, **options)
    assert remote.to_json() == results.to_json() and remote.loans.equals(results.loans)


def test_the_workbook_recomputes_the_sample(results, tmp_path):
    check_workbook(results, tmp_path)


def test_an_earlier_date_reads_no_later_row_and_rolls_forward(book, model, results, tmp_path):
    earlier = lw.compute_provisions(model, book.tape, history=book.history, as_of="2025-09-30")
    cut = book.history.filter(pl.col("report_date") <= earlier.as_of)
    assert lw.compute_provisions(model, book.tape, history=cut).loans.equals(earlier.loans)
    earlier.save(tmp_path)
    options = {"history": book.history, "scenarios": book.scenarios, "previous": tmp_path}
    later = lw.compute_provisions(model, book.tape, **options)
    movements = later.roll_forward
    assert later.loans.equals(results.loans)
    assert movements.new_loans > 0 > max(movements.repayments, movements.write_offs)
    assert movements.unmeasured == 0


def test_options_for_the_other_kind_of_model_are_refused(book, model, tape_model, tape):
    with pytest.raises(lw.LoanwrightError, match="fitted on a tape"):
        lw.compute_provisions(tape_model, tape, history=book.history)
    with pytest.raises(lw.LoanwrightError, match="is for a model of a tape"):
        lw.compute_provisions(model, book.tape, history=book.history, written_off="WO")
