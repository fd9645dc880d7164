import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import logit
from typer.testing import CliRunner

import loanwright as lw
from loanwright.cli import app

FORMATS = Path(__file__).parents[1] / "formats"
SCALE = pl.DataFrame({"grade": list("ABCD"), "pd_max": [0.005, 0.02, 0.05, 1]})
UNCHANGED = ["score", "rating", "reasons"]


@pytest.fixture(scope="module")
def flag_loans(flagged):
    return flagged(3000, weight=np.resize([1.0, 1.0, 4.0], 3000))


@pytest.fixture(scope="module")
def flag_model(flag_loans, quick_study):
    return quick_study(flag_loans, gain=0.2, loss=0.6).model


@pytest.fixture(scope="module")
def open_loans(open_book):
    return open_book.loans[:2000]


@pytest.mark.parametrize("using", ["logit", "scorecard", "ensemble"])
@pytest.mark.parametrize("rate", [0.0004, 0.6])
def test_mean_is_the_target_and_order_and_points_are_kept(open_study, open_loans, using, rate):
    source = open_study.model
    model = lw.calibrate_model(source, open_loans[:300], default_rate=rate).model
    before, after = (
        item.score(open_loans[:300], using=using, only=["pd", *UNCHANGED])
        for item in (source, model)
    )
    assert after["pd"].mean() == pytest.approx(rate, abs=1e-12)
    assert np.ptp(logit(after["pd"].to_numpy()) - logit(before["pd"].to_numpy())) < 1e-9
    assert_frame_equal(after.drop("pd"), before.drop("pd"))
    assert (model.parent, model.data_hash) == (source.fingerprint, source.data_hash)


def test_oversampled_model_recovers_the_populations_pd(quick_study):
    rng = np.random.default_rng(0)
    x = rng.normal(size=60_000)
    true_pd = 1 / (1 + np.exp(4 - x))
    population = pl.DataFrame({"x": x, "bad": 1 * (rng.random(len(x)) < true_pd)})
    sample = population.filter((pl.col("bad") == 1) | (rng.random(len(x)) < 0.05))
    source = quick_study(sample, using="logit").model
    result = lw.calibrate_model(source, population, default_rate=true_pd.mean())
    assert result.shifts["logit"] == pytest.approx(np.log(0.05), abs=0.1)
    assert np.abs(result.model.score(population)["pd"].to_numpy() / true_pd - 1).mean() < 0.1


def test_losses_prices_and_decisions_follow_the_pd_at_a_horizon(open_study, open_loans):
    source = open_study.model
    result = lw.calibrate_model(source, open_loans, default_rate=0.2, horizon=18)
    before, after = source.score(open_loans, months=18), result.model.score(open_loans)
    assert after["pd_18m"].mean() == pytest.approx(0.2, abs=1e-12)
    np.testing.assert_allclose(after["pd_18m"] / after["pd"], before["pd_18m"] / before["pd"])
    np.testing.assert_allclose(after["expected_loss"], after["pd"] * after["ead"] * after["lgd"])
    assert (after["npv"] < before["npv"]).all()
    assert (after["break_even_rate"] > before["break_even_rate"]).all()
    assert (after["remaining_pd"] >= before["remaining_pd"]).all()
    assert ((after["decision"] == "approve") == (after["npv"] > 0)).all()
    assert result.after.approval_rate < result.before.approval_rate
    mean_return = result.model.return_distribution(open_loans[:20]).mean()
    np.testing.assert_allclose(mean_return, after["return_mean"][:20])


def test_provisions_values_and_monitoring_use_the_pd_without_margin(open_study, open_loans):
    source = open_study.model
    model = lw.calibrate_model(source, open_loans, default_rate=0.4).model
    prudent = lw.calibrate_model(model, open_loans, floor=0.1, margin=0.5).model
    before, after, with_margin = (
        lw.compute_provisions(item, open_loans) for item in (source, model, prudent)
    )
    assert with_margin.total.ecl == after.total.ecl > 1.5 * before.total.ecl
    assert any("calibrated to a default rate of 40%" in note for note in after.notes)
    values = [lw.value_portfolio(x, open_loans, paths=100).present_value for x in (source, model)]
    assert values[1]["mean"] < values[0]["mean"]
    before, after = (lw.monitor(item, open_loans) for item in (source, model))
    levels = [item.performance.validation.level for item in (before, after)]
    assert levels[1].predicted > 1.5 * levels[0].predicted
    assert after.score.psi == before.score.psi


def test_sampling_weights_are_used_unless_disabled(flag_model, flag_loans):
    for weights, column in ((True, flag_loans["weight"]), (False, None)):
        result = lw.calibrate_model(flag_model, flag_loans, default_rate=0.05, weights=weights)
        pd = result.model.score(flag_loans)["pd"]
        assert np.average(pd, weights=column) == pytest.approx(0.05, abs=1e-12)
        assert result.weight_column == ("weight" if weights else None)


def test_grades_follow_the_margin_and_the_floor(flag_model, flag_loans):
    loans, options = flag_loans.drop("weight"), {"floor": 0.004, "margin": 0.25, "max_share": 0.35}
    result = lw.calibrate_model(flag_model, loans, default_rate=0.02, master_scale=SCALE, **options)
    scores = result.model.score(loans)
    conservative = np.maximum(scores["pd"].to_numpy() * 1.25, 0.004)
    expected = np.select([conservative < x for x in SCALE["pd_max"]], SCALE["grade"].to_list(), "")
    assert scores["grade"].to_list() == expected.tolist()
    assert scores["pd"].mean() == pytest.approx(0.02) and 0 < result.floored_share < 1
    means = scores.with_columns(pl.col("conservative_pd").mean().over("grade"))
    np.testing.assert_allclose(scores["grade_pd"], means["conservative_pd"])
    shares = np.unique(expected, return_counts=True)[1] / len(expected)
    assert result.concentration.herfindahl == pytest.approx((shares**2).sum())
    assert len(result.alerts) == (shares > 0.35).sum() > 0


def test_recalibration_keeps_the_scale_and_does_not_compound(flag_model, flag_loans):
    first = lw.calibrate_model(flag_model, flag_loans, default_rate=0.3, master_scale=SCALE).model
    second, direct = (
        lw.calibrate_model(item, flag_loans, default_rate=0.03) for item in (first, flag_model)
    )
    assert second.shifts == pytest.approx(direct.shifts)
    assert second.parent == first.fingerprint
    assert second.model.calibration.grades == first.calibration.grades


def test_cutoff_is_kept_unless_pd_changes_its_span(flag_model, flag_loans):
    kept = lw.calibrate_model(flag_model, flag_loans, default_rate=0.05, horizon=12)
    assert kept.model.cutoff == flag_model.cutoff and kept.model.horizon.months == 12
    assert kept.after.approval_rate > kept.before.approval_rate
    source = flag_model.replace(horizon={"kind": "lifetime"})
    model = lw.calibrate_model(source, flag_loans, default_rate=0.05, horizon=12).model
    assert_frame_equal(*(item.score(flag_loans, only="decision") for item in (source, model)))
    assert lw.monitor(model, flag_loans).alerts == lw.monitor(source, flag_loans).alerts


def test_provision_of_an_untimed_model_follows_the_pd(flag_model, flag_loans):
    loans = flag_loans.drop("weight", "bad")
    # After reject inference, booked loans have a PD of their own.
    source = flag_model.replace(booked_calibration={flag_model.default.chosen: (-0.5, 0.9)})
    model = lw.calibrate_model(source, loans, default_rate=0.05, horizon=12).model
    provisions = lw.compute_provisions(model, loans, lgd=0.5, exposure=100)
    assert provisions.loans["pd_12m"].mean() == pytest.approx(0.05, abs=1e-9)


def test_behavioural_pd_moves_and_its_provision_stays_point_in_time():
    directory = FORMATS / "5"
    source, tape = lw.load(directory / "model.json"), directory / "loans.csv"
    files = {"history": directory / "history.csv", "related": [directory / "enquiries.csv"]}
    model = lw.calibrate_model(source, tape, default_rate=0.07, master_scale=SCALE, **files).model
    before, after = (item.score(tape, **files) for item in (source, model))
    assert after.drop_nulls("grade")["pd"].mean() == pytest.approx(0.07, abs=1e-12)
    assert_frame_equal(after.select("remaining_pd"), before.select("remaining_pd"), rel_tol=1e-9)
    with pytest.raises(lw.LoanwrightError, match="horizon=5 does not apply"):
        lw.calibrate_model(source, tape, default_rate=0.07, horizon=5, **files)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "nothing to calibrate to"),
        ({"default_rate": 4}, "such as 0.04 for 4%"),
        ({"default_rate": 0.9, "horizon": 1}, "cannot be reached"),
    ],
)
def test_impossible_targets_are_refused(open_study, open_loans, options, message):
    with pytest.raises(lw.LoanwrightError, match=message):
        lw.calibrate_model(open_study.model, open_loans[:100], **options)


@pytest.mark.parametrize("version", "14")
def test_command_saves_a_model_that_loads(version, tmp_path):
    source, loans = FORMATS / version / "model.json", FORMATS / version / "scored.csv"
    arguments = ["calibrate", source, loans, "--default-rate=0.04", "--out", tmp_path, "--json"]
    output = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    results, model = json.loads(output.stdout), lw.load(tmp_path / "model.json")
    assert results["parent"] == model.parent == lw.load(source).fingerprint
    assert results["fingerprint"] == model.fingerprint
    assert model.fingerprint in (tmp_path / "report.html").read_text()
    assert model.score(loans)["pd"].mean() == pytest.approx(0.04, abs=1e-9)
