"""`monitor` tests every outcome that is known, and passes only what it tested."""

import numpy as np
import polars as pl
import pytest
from monitoring_generator import double_rating, generate_loans, oversample

import loanwright as lw
from loanwright.evaluation.validation import run_hosmer_lemeshow_test, run_jeffreys_test


@pytest.fixture(scope="module")
def model(quick_study):
    loans = generate_loans(10_000, seed=100)[0]
    noise = np.random.default_rng(0).normal(size=loans.height)
    return quick_study(
        loans.with_columns(noise=noise), using="scorecard", scorecard={"max_variables": 3}
    ).model


@pytest.fixture(scope="module")
def loans():
    return generate_loans(3000, seed=1)[0]


def replace_labels(loans, label, step):
    is_relabelled = pl.int_range(pl.len()) % step == 0
    return loans.with_columns(bad=pl.when(is_relabelled).then(pl.lit(label)).otherwise("bad"))


@pytest.mark.parametrize(
    ("label", "step"), [("pending", 3000), ("under review", 3000), ("pending", 3), (None, 3)]
)
def test_known_outcomes_are_tested_beside_unknown_ones(model, loans, label, step):
    random_outcomes = loans.with_columns(pl.col("bad").shuffle(0))
    alerts = lw.monitor(model, replace_labels(random_outcomes, label, step)).alerts
    assert alerts[0].startswith("AUC has fallen")
    assert not lw.monitor(model, replace_labels(loans, label, step)).alerts


def test_outcomes_may_be_spelled_another_way(model, loans):
    respelled = loans.with_columns(pl.col("bad").replace_strict({0: "No", 1: "Yes"}))
    assert lw.monitor(model, respelled).performance == lw.monitor(model, loans).performance


def test_outcomes_that_cannot_be_read_raise_an_alert(model, loans):
    recoded = loans.with_columns(pl.col("bad").replace_strict({0: "K", 1: "X"}))
    assert "100.0% of outcomes were not tested" in lw.monitor(model, recoded).alerts[0]


def test_early_defaults_among_pending_loans_raise_no_alert(model, loans):
    is_pending = (pl.col("bad") == 0) & (pl.int_range(pl.len()) % 2 == 0)
    early = loans.with_columns(bad=pl.when(~is_pending).then("bad"))
    assert not lw.monitor(model, early).alerts


def test_report_says_when_outcomes_were_not_tested(model, loans):
    page = lw.monitor(model, loans.drop("bad")).to_html()
    assert "Neither the score nor an input has shifted" in page
    assert "The outcomes were not tested" in page


def test_rating_raises_an_alert_and_an_unused_input_does_not(model):
    miscalibrated = double_rating(model, rating=4, seed=2)
    noise = np.random.default_rng(0).normal(1.5, size=miscalibrated.height)
    monitoring = lw.monitor(model, miscalibrated.with_columns(noise=noise))
    assert monitoring.alerts[-1].startswith("Rating 4 defaulted at")
    assert not any("noise" in alert for alert in monitoring.alerts)
    assert any(finding.startswith("noise has shifted") for finding in monitoring.watch)


def test_sentinel_on_a_tenth_of_the_rows_raises_an_alert(model, loans):
    score = pl.when(pl.int_range(pl.len()) % 10 == 0).then(9999).otherwise("bureau_score")
    alerts = lw.monitor(model, loans.with_columns(bureau_score=score)).alerts
    assert "bureau_score is far outside its range in training on 10.0% of rows." in alerts


def test_false_alert_rate_is_low_with_and_without_weights(model):
    files = [generate_loans(3000, seed)[0] for seed in range(20)]
    files += [oversample(file, seed) for seed, file in enumerate(files)]
    results = [lw.monitor(model, file) for file in files]
    assert sum(bool(result.alerts) for result in results) <= 1
    level = results[-1].performance.validation.level
    assert level.weighted_rows == files[-1]["sample_weight"].sum() > level.rows
    assert "Weighted defaults" in results[-1].to_html()


def test_calibration_tests_have_their_size_and_power_on_oversampled_defaults():
    p_values = []
    for seed in range(300):
        loans, true_pd = generate_loans(6000, seed)
        sample = oversample(loans.with_columns(pd=true_pd), seed)
        outcome, pd, weight = sample["bad", "pd", "sample_weight"].to_numpy().T
        tests = [
            run_hosmer_lemeshow_test(outcome, pd * factor, weight).p_value for factor in (1, 0.8)
        ]
        p_values.append([*tests, run_jeffreys_test(outcome, pd, weight).two_sided_p])
    size, power, level_size = (np.array(p_values) < 0.05).mean(axis=0)
    assert 0.02 < size < 0.08
    assert 0.015 < level_size < 0.08
    assert power > 0.8


@pytest.mark.parametrize("using", ["boosting", "ensemble"])
def test_trees_raise_no_alert_on_their_own_training_loans(quick_study, loans, using):
    overfitted = {"boosting": {"trees": 100, "leaves": 60, "min_leaf": 5, "monotone": False}}
    monitoring = lw.monitor(quick_study(loans, overfitted, using=using).model, loans)
    p_values = [test.p_value for test in monitoring.performance.validation.ratings.values()]
    assert using == "ensemble" or min(p_values) < 1e-4
    assert not monitoring.alerts
    assert "fitted to these loans" in monitoring.notes[-1]
