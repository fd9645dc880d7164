"""`monitor` over time: periods, approvals, attribution and streaming."""

import gc
import json
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from monitoring_generator import generate_loans
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import loanwright as lw
from loanwright.cli import app

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.fixture(scope="module")
def model(quick_study):
    return quick_study(generate_loans(10_000, seed=100)[0], using="scorecard").model


def generate_months(shifts, row_count=2000):
    """Return a table for each month of 2024, with its bureau scores lowered by its shift."""
    return [
        generate_loans(row_count, month)[0].with_columns(
            pl.col("bureau_score") - shift, application_date=pl.date(2024, month, 15)
        )
        for month, shift in enumerate(shifts, 1)
    ]


def remove_new_fields(model):
    fields = {"approval_curves": {}, "card_shares": {}, "outputs": None, "sketch": None}
    return model.replace(baseline=model.baseline.replace(**fields))


@pytest.mark.parametrize("convert_model", [lambda model: model, remove_new_fields])
def test_bureau_shift_under_the_psi_threshold_raises_an_alert(model, convert_model):
    (applicants,) = generate_months([12], 3000)
    result = lw.monitor(convert_model(model), applicants.drop("bad"))
    assert (
        result.score.psi < 0.1 and 0.05 < result.approval.training - result.approval.current < 0.1
    )
    assert "approval rate" in result.alerts[0] and "fallen" in result.alerts[0]
    assert next(iter(result.attribution.variables)) == "bureau_score"


def test_approvals_and_mean_pd_are_those_of_score(book_study, generated):
    model, new = book_study.model, lw.generate_loans(3000, seed=2).loans
    result, training = lw.monitor(model, new), lw.monitor(model, generated.loans)
    scores = model.score(new, only=["pd", "decision", "score"])
    assert result.approval.current == pytest.approx((scores["decision"] == "approve").mean())
    assert result.mean_pd == pytest.approx(scores["pd"].mean())
    assert training.approval.current == pytest.approx(training.approval.training)
    assert training.mean_pd == pytest.approx(training.training_mean_pd)
    at_cutoff = lw.monitor(model, new, cutoff=540).approval
    assert at_cutoff.current == pytest.approx((scores["score"] >= 540).mean())
    old_scores = model.score(generated.loans, only="score")["score"]
    assert at_cutoff.training == pytest.approx((old_scores >= 540).mean(), abs=1e-6)


def test_unpriced_applicants_are_not_a_fall_in_approvals(book_study):
    unpriced = lw.generate_loans(3000, seed=2).loans.with_columns(interest_rate=None)
    result = lw.monitor(book_study.model, unpriced.drop("status"))
    assert result.approval.cutoff and result.approval.current > result.approval.training - 0.02


def test_attribution_sums_to_the_change_in_mean_score(model):
    (shifted,), old = generate_months([20]), generate_loans(10_000, seed=100)[0]
    attribution = lw.monitor(model, shifted).attribution
    expected = model.score(shifted)["score"].mean() - model.score(old)["score"].mean()
    bins = [row for variable in attribution.variables.values() for row in variable.bins]
    assert attribution.change == pytest.approx(expected) == sum(row.change for row in bins)
    assert attribution.variables["bureau_score"].change == pytest.approx(expected, abs=0.7)


def test_files_and_dates_give_the_same_periods_as_each_month_alone(model):
    months = generate_months([0, 0, 0, 0, 0, 20])
    by_date, by_file = lw.monitor(model, pl.concat(months)), lw.monitor(model, months)
    assert [period.period for period in by_date.periods] == [f"2024-0{x}" for x in range(1, 7)]
    for month, *periods in zip(months, by_date.periods, by_file.periods, strict=True):
        pd, psi = model.score(month)["pd"], lw.monitor(model, month).score.psi
        expected = psi, pd.mean(), roc_auc_score(month["bad"], pd), month["bad"].mean()
        for period in periods:
            assert (period.psi, period.mean_pd, period.auc, period.default_rate) == pytest.approx(
                expected
            )
    assert [bool(period.alerts) for period in by_date.periods] == [False] * 5 + [True]
    assert all(alert.startswith("2024-06: ") for alert in by_date.alerts) and by_date.alerts
    assert by_date.periods[-1].attribution.change == pytest.approx(
        lw.monitor(model, months[-1]).attribution.change
    )
    assert len(lw.monitor(model, months, period="quarter").periods) == 2


def test_shift_that_has_passed_is_only_watched(model):
    result = lw.monitor(model, pl.concat(generate_months([20, 0, 0, 0, 0, 0])))
    assert not result.alerts and "1 earlier period had an alert: 2024-01." in result.watch


def test_command_orders_files_by_their_dates(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.json").write_text(model.model_dump_json())
    for name, month in zip(("jan", "feb", "mar"), generate_months([0, 0, 20]), strict=True):
        month.drop(*["bad"] * (name == "mar")).write_csv(f"{name}.csv")
    arguments = ["monitor", "model.json", "feb.csv", "jan.csv", "mar.csv", "--out", "out", "--fail"]
    assert CliRunner().invoke(app, arguments).exit_code == 1
    stored = json.loads(Path("out/results.json").read_text())
    tested = [(period["period"], period["tested_rows"]) for period in stored["periods"]]
    assert tested == [("jan", 2000), ("feb", 2000), ("mar", 0)]
    assert stored["fingerprint"] == model.fingerprint
    assert Path("out/report.html").read_text().count("<figcaption>Calibration</") == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"period": "month"}, "no dates"),
        ({"date_column": "income"}, "not a date"),
        ({"drop_duplicates": True}, "for a forecast's fit"),
    ],
)
def test_mistakes_are_named(model, options, message):
    with pytest.raises(lw.LoanwrightError, match=message):
        lw.monitor(model, generate_loans(100, 0)[0], **options)


def test_streamed_file_gives_the_figures_of_a_whole_one(model, tmp_path, monkeypatch):
    loans = pl.concat(generate_months([0, 0, 20])).with_columns(sample_weight=1 + pl.col("bad"))
    loans.write_csv(path := tmp_path / "loans.csv")
    whole = lw.monitor(model, path)
    monkeypatch.setattr("loanwright.io.batches.BATCH_BYTES", 30_000)
    streamed, sampled = lw.monitor(model, path), lw.monitor(model, path, max_tested=3000)
    assert streamed.performance == whole.performance and streamed.alerts == whole.alerts
    assert sampled.score == whole.score and sampled.mean_pd == pytest.approx(whole.mean_pd)
    assert sum(period.tested_rows for period in sampled.periods) == 3000
    assert min(period.tested_rows for period in sampled.periods) > 900
    assert any("a random 3,000 of the 6,000" in note for note in sampled.notes)


def test_no_batch_waits_for_the_garbage_collector(book_study, generated):
    lw.monitor(book_study.model, generated.loans)
    gc.disable()
    tracemalloc.start()
    try:
        lw.monitor(book_study.model, generated.loans)
        retained_bytes = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert retained_bytes < 20 * generated.loans.height


def test_memory_does_not_grow_with_the_file(model, tmp_path, monkeypatch):
    monkeypatch.setattr("loanwright.io.batches.BATCH_BYTES", 200_000)
    peaks = []
    for row_count in (30_000, 30_000, 240_000):
        generate_loans(row_count, 0)[0].write_csv(path := tmp_path / "loans.csv")
        tracemalloc.start()
        lw.monitor(model, path, max_tested=5000)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


@pytest.mark.parametrize("version", ["3", "4"])
def test_models_of_earlier_formats_have_periods(version):
    model = lw.load((directory := FORMATS / version) / "model.json")
    result = lw.monitor(model, directory / "scored.csv")
    assert sum(period.rows for period in result.periods) == result.rows and result.to_html()
    assert np.isfinite(result.attribution.change)
