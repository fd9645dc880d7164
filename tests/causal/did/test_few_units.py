"""Difference-in-differences with two groups, with one treated unit, and with uneven periods."""

import datetime as dt
import json

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize
from scipy.signal import lfilter

import loanwright as lw


def simulate_outcomes(seed, unit_count, periods=30, persistence=0.8):
    rng = np.random.default_rng(seed)
    shocks = lfilter([1], [1, -persistence], rng.normal(size=(unit_count, periods + 20)))[:, 20:]
    return shocks + rng.normal(size=(unit_count, 1)) + np.sin(np.arange(periods))


def estimate_pilot(outcomes, start, effect=0.0, treated_count=1, **options):
    unit, time = np.indices(outcomes.shape).reshape(2, -1)
    treated = (unit < treated_count) & (time >= start)
    table = {"unit": unit, "time": time, "d": treated, "y": outcomes.ravel() + effect * treated}
    return lw.effect("did", table, outcome="y", treatment="d", unit="unit", time="time", **options)


@pytest.mark.accuracy
def test_lasting_shocks_to_two_groups_are_not_an_effect():
    results = [estimate_pilot(simulate_outcomes(seed, 2, 20, 0.95), 10) for seed in range(200)]
    assert np.mean([result.p_value < 0.05 for result in results]) <= 0.07
    assert all((run.interval[0] < 0 < run.interval[1]) == (run.p_value > 0.05) for run in results)


def test_two_groups_show_a_large_effect_given_enough_periods():
    outcomes = simulate_outcomes(0, 2)
    result, gaps = estimate_pilot(outcomes, 15, effect=12), outcomes[0] - outcomes[1]
    assert result.estimate == pytest.approx(12 + gaps[15:].mean() - gaps[:15].mean())
    assert result.errors == "series" and 0 < result.interval[0] < 12 < result.interval[1]
    assert result.drift.estimate == pytest.approx(gaps[14] - gaps[0]) and result.to_html()
    short = estimate_pilot(outcomes[:, :6], 3, effect=12)
    assert np.isnan(short.interval).all() and "no interval" in short.to_html()


def test_shocks_shared_by_all_the_treated_units_widen_the_interval():
    shared = simulate_outcomes(0, 2).repeat(30, axis=0)
    result = estimate_pilot(shared + simulate_outcomes(1, 60), 15, treated_count=30)
    assert result.errors == "series" and result.p_value > 0.05


YEARS = [2010, 2011, 2012, 2015, 2016, 2020]


@pytest.mark.parametrize(
    ("times", "unit"),
    [
        (YEARS, "years"),
        ([dt.date(year, 12, 31) for year in YEARS], "years"),
        ([202311, 202312, 202401, 202404, 202405, 202409], "months"),
        (["Q3 2020", "Q4 2020", "Q1 2021", "Q4 2021", "Q1 2022", "Q1 2023"], "quarters"),
        ([dt.date(2024, 1, 1) + dt.timedelta(weeks=year - 2010) for year in YEARS], "weeks"),
    ],
)
def test_the_event_study_counts_elapsed_time(times, unit):
    branch, period = np.indices((30, 6)).reshape(2, -1)
    elapsed = np.array(YEARS)[period] - np.array([2012, 2015, 9999])[branch % 3]
    table = {"branch": branch, "time": pl.Series(times).gather(period), "d": elapsed >= 0}
    table["y"] = branch + period**2 + (elapsed >= 0) * (1 + elapsed)
    result = lw.effect("did", table, outcome="y", treatment="d", unit="branch", time="time")
    effects = {time: point.estimate for time, point in result.event_study.items() if time >= 0}
    assert effects == pytest.approx({0: 1, 1: 2, 3: 4, 4: 5, 5: 6, 8: 9})
    assert result.time_unit == unit


def test_synthetic_control_recovers_a_known_mixture():
    outcomes = simulate_outcomes(0, 25)
    outcomes[0] = 0.7 * outcomes[3] + 0.3 * outcomes[8]
    result = estimate_pilot(outcomes, 24, effect=5)
    assert result.method == "synthetic" and result.estimate == pytest.approx(5, abs=0.01)
    assert [result.weights["3"], result.weights["8"]] == pytest.approx([0.7, 0.3], abs=0.01)
    assert result.p_value == 1 / 25 and result.interval[0] > 0
    assert json.loads(result.to_json())["weights"] == result.weights
    outcomes[0] += 100
    assert estimate_pilot(outcomes, 24, effect=5).estimate == pytest.approx(5, abs=0.01)


@pytest.mark.accuracy
def test_placebo_inference_keeps_its_level():
    results = [estimate_pilot(simulate_outcomes(seed, 6, 12), 8) for seed in range(200)]
    assert np.mean([result.p_value < 0.05 for result in results]) <= 0.07


def test_a_panel_that_has_no_synthetic_control_is_named():
    assert estimate_pilot(simulate_outcomes(0, 9), 1).method == "fixed-effects"
    with pytest.raises(lw.LoanwrightError, match="2 periods before the start"):
        estimate_pilot(simulate_outcomes(0, 9), 1, method="synthetic")


def test_proposition_99(real_file):
    table = pl.read_csv(real_file("oracles/causal/proposition99.csv.gz"), infer_schema_length=None)
    table = table.with_columns(d=pl.col("california") & (pl.col("year") >= 1989))
    options = {"outcome": "cigsale", "treatment": "d", "unit": "state", "time": "year"}
    result = lw.effect("did", table, **options)
    sales = table.sort("california", "state", "year")["cigsale"].to_numpy().reshape(39, 31)
    expected = minimize(
        lambda weights: np.mean((sales[-1, :19] - weights @ sales[:-1, :19]) ** 2),
        np.full(38, 1 / 38),
        method="SLSQP",
        bounds=[(0, 1)] * 38,
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
        options={"maxiter": 500},
    ).x
    assert list(result.weights.values())[:5] == pytest.approx(np.sort(expected)[:-6:-1], abs=0.005)
    assert result.estimate == pytest.approx(-19.5, abs=0.1) and result.p_value < 0.1
    assert "The synthetic control" in result.to_html()
    fixed = lw.effect("did", table, method="fixed-effects", **options)
    assert fixed.estimate == pytest.approx(-27.35, abs=0.01)
    for run in (result, fixed):
        assert run.drift.estimate == pytest.approx(-27, abs=1) and "drifted by" in run.warnings[0]
