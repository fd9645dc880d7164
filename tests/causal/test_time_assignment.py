"""An assignment that follows from time takes its interval from the time series."""

import numpy as np
import polars as pl
import pytest

import loanwright as lw


def simulate_walk(seed, period_count=60, effect=0.0):
    rng = np.random.default_rng(seed)
    week = np.arange(period_count)
    d, y = 1 * (week >= period_count // 2), rng.normal(size=period_count).cumsum()
    return pl.DataFrame({"week": week, "d": d, "y": y + effect * d})


def estimate_effect(design, table, **options):
    if design == "iv":
        table, options = table.with_columns(z="d"), options | {"instruments": "z"}
    return lw.effect(design, table, outcome="y", treatment="d", **options)


@pytest.mark.accuracy
def test_few_random_walks_claim_an_effect_and_a_large_step_is_found():
    null = [estimate_effect("adjust", simulate_walk(seed)).p_value for seed in range(200)]
    real = [estimate_effect("adjust", simulate_walk(seed, effect=20)).p_value for seed in range(20)]
    assert np.mean(np.less(null, 0.05)) <= 0.07 and np.mean(np.less(real, 0.05)) >= 0.8


@pytest.mark.parametrize("design", ["adjust", "experiment", "iv"])
def test_the_p_value_is_that_of_did_against_a_constant_group(design):
    table = simulate_walk(0, effect=3)
    constant = table.with_columns(d=0 * pl.col("d"), y=0.0, unit=0)
    panel = pl.concat([table.with_columns(unit=1), constant])
    expected = estimate_effect("did", panel, unit="unit", time="week")
    result = estimate_effect(design, table)
    assert result.p_value == pytest.approx(expected.p_value) and result.errors == "time series"
    assert "follows from week" in result.notes[0] and result.to_html()
    assert estimate_effect(design, table, errors="hc1").errors == "hc1"


WEEK = pl.col("week")
DATE = pl.date(2020, 1, 6) + pl.duration(weeks=WEEK)


@pytest.mark.parametrize(
    "columns",
    [
        {"week_no": WEEK},
        {"semana": DATE.dt.strftime("%d/%m/%Y")},
        {"reported": DATE},
        {"label": pl.format("{}-Q{}", 2000 + WEEK // 4, WEEK % 4 + 1)},
        {"year": 2000 + WEEK // 12, "month": WEEK % 12 + 1},
    ],
)
def test_the_format_of_time_and_the_row_order_do_not_matter(columns):
    table = simulate_walk(1)
    result = estimate_effect("adjust", table.select("d", "y", **columns).sample(60, shuffle=True))
    assert result.interval == pytest.approx(estimate_effect("adjust", table).interval)


@pytest.mark.parametrize("design", ["adjust", "experiment", "iv"])
def test_too_few_periods_give_no_interval(design):
    table = pl.concat([simulate_walk(seed, 6) for seed in range(20)])
    result = estimate_effect(design, table)
    assert np.isnan(result.interval).all() and "--errors hc1" in result.warnings[0]
    assert result.to_html()


def test_a_long_series_with_missing_times_is_used_by_the_doubly_robust_estimate():
    table = simulate_walk(2, 1000).with_columns(
        week=pl.when(WEEK % 50 > 0).then(WEEK), x=np.random.default_rng(0).normal(size=1000)
    )
    regression, robust = (
        estimate_effect("adjust", table, controls="x", method=method)
        for method in ("regression", "doubly-robust")
    )
    assert robust.errors == "time series"
    assert np.ptp(robust.interval) == pytest.approx(np.ptp(regression.interval), rel=0.2)


def test_random_assignment_and_durations_are_not_time_series():
    rng = np.random.default_rng(0)
    arm = rng.integers(4, size=400)
    columns = {"day": np.arange(400), "grace_period": 15 * arm, "d": arm, "y": rng.normal(size=400)}
    assert estimate_effect("experiment", columns).errors == "hc1"
