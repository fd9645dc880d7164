"""With no true effect, few seeds claim one, however the rows depend on each other."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from scipy.signal import lfilter

import loanwright as lw


def simulate_customers(seed, customers=250, months=12, key="customer_id"):
    rng = np.random.default_rng(seed)
    customer, month = np.indices((customers, months)).reshape(2, -1)
    treated = rng.permutation(customers) % 2
    y = rng.normal(size=customers)[customer] + rng.normal(size=len(customer))
    return pl.DataFrame({key: customer, "month": month, "d": treated[customer], "y": y})


def estimate_effect(design, table, **options):
    return lw.effect(design, table, outcome="y", treatment="d", **options)


@pytest.mark.parametrize("key", ["customer_id", "Kunde", "village"])
def test_errors_are_clustered_by_the_level_of_assignment(key, tmp_path):
    (table := simulate_customers(0, key=key)).write_csv(path := tmp_path / "trial.csv")
    frame = pd.DataFrame(table.to_dict(as_series=False))
    expected = smf.ols("y ~ d", frame).fit(cov_type="cluster", cov_kwds={"groups": frame[key]})
    result = estimate_effect("experiment", path)
    assert result.std_error == pytest.approx(expected.bse["d"])
    assert (result.clusters, result.split.of) == (250, "clusters") and key in result.notes[0]
    assert estimate_effect("experiment", path, errors="hc1").clusters is None


def test_the_coarsest_level_of_assignment_is_used():
    branch = pl.col("customer_id") // 10
    table = simulate_customers(0).with_columns(branch=branch, d=branch % 2)
    assert estimate_effect("experiment", table).clusters == 25


def test_columns_derived_from_the_treatment_are_not_clusters():
    rng = np.random.default_rng(0)
    treated = rng.integers(2, size=2000)
    discount = treated * rng.choice([5, 10, 15], 2000)
    columns = {"d": treated, "y": discount / 10 + rng.normal(size=2000), "discount": discount}
    columns |= {
        "variant_id": treated + 1,
        "pilot_branch": treated,
        "region": rng.integers(8, size=2000),
    }
    assert estimate_effect("experiment", columns | {"id": np.arange(2000)}).errors == "hc1"


def test_amounts_with_a_missing_label_are_not_clusters():
    rng = np.random.default_rng(0)
    treated = np.arange(2000) % 2
    is_pending = rng.random(2000) < 0.1 + 0.2 * treated
    amounts = np.where(is_pending, "pending", rng.normal(50, 1, 2000).round(2).astype(str))
    columns = {"d": treated, "y": rng.normal(size=2000) - is_pending, "amount": amounts}
    assert estimate_effect("experiment", columns).errors == "hc1"


def test_two_clusters_give_no_interval():
    result = estimate_effect(
        "experiment", simulate_customers(0, 2, 200, "branch").with_columns(pl.col("branch") + 1)
    )
    assert np.isnan(result.interval).all() and "no interval" in repr(result)
    assert "--errors hc1" in result.warnings[0] and result.to_html()


def run_assigned(seed, design, customers):
    table = simulate_customers(seed, customers, 6)
    if design != "iv":
        return estimate_effect(design, table)
    noise = np.random.default_rng([1, seed]).normal(size=table.height)
    table = table.with_columns(z="d", d=2 * pl.col("d") + 0.5 * pl.col("y") + noise)
    return estimate_effect("iv", table, instruments="z")


def run_persistent_dose(seed, series_count, length):
    dose, y = lfilter(
        [1], [1, -0.8], np.random.default_rng(seed).normal(size=(2, series_count, length))
    )
    account, month = np.indices(y.shape).reshape(2, -1)
    columns = {"account_no": account, "month": month, "d": dose.ravel(), "y": y.ravel()}
    return estimate_effect("adjust", columns)


@pytest.mark.parametrize(
    ("run", "arguments"),
    [(run_assigned, ("adjust", 60)), (run_assigned, ("iv", 10)), (run_persistent_dose, (60, 12))],
)
@pytest.mark.accuracy
def test_few_null_datasets_claim_an_effect(run, arguments):
    assert np.mean([run(seed, *arguments).p_value < 0.05 for seed in range(200)]) <= 0.07


def test_a_single_persistent_series_is_clustered_by_spans_of_time():
    assert "8 spans of month" in run_persistent_dose(0, 1, 400).notes[0]


def test_a_rollout_by_region_is_clustered_by_region():
    region = pl.col("customer_id") // 5
    table = simulate_customers(0).with_columns(
        region=region, d=(region % 2 == 0) & (pl.col("month") > 5)
    )
    result = estimate_effect("did", table, unit="customer_id", time="month")
    expected = estimate_effect("did", table, unit="customer_id", time="month", cluster="region")
    assert result.clusters == 50 and result.interval == pytest.approx(expected.interval)


@pytest.mark.accuracy
def test_a_small_treated_cluster_is_not_taken_to_be_as_precise_as_large_ones():
    cluster = np.repeat(np.arange(12), [10] + [100] * 11)
    generators = map(np.random.default_rng, range(100))
    tables = (
        {"branch": cluster, "d": cluster == 0, "y": rng.normal(size=1110)} for rng in generators
    )
    assert np.mean([estimate_effect("adjust", table).p_value < 0.05 for table in tables]) <= 0.08


@pytest.mark.parametrize("design", ["experiment", "adjust", "did", "iv"])
def test_equivalent_models_give_the_same_statistics(design):
    table, rng = simulate_customers(1, 60, 4), np.random.default_rng(2)
    level, x = rng.integers(4, size=240), rng.normal(size=240)
    options = {"did": {"unit": "customer_id", "time": "month"}, "iv": {"instruments": "z"}}
    table = table.with_columns(z="d", x=x, level=level, reverse=3 - level, shifted=1000 * x + 5e4)
    table = table.with_columns(
        **{f"is_{code}": 1 * (level == code) for code in range(4)}, square=x**2
    )
    if design == "did":
        table = table.with_columns(d=pl.col("d") * (pl.col("month") > 1))
    elif design == "iv":
        table = table.with_columns(d=pl.col("d") + rng.normal(0, 0.5, 240))
    models = [
        {"controls": "x,x^2,C(level)"},
        {"controls": "C(reverse),square,shifted"},
        {"controls": "x,shifted,square,is_0,is_1,is_2,is_3"},
        {"controls": "x,square,is_1,is_2,is_3", "cluster": "customer_id"},
    ]
    first, *others = (
        estimate_effect(design, table, **options.get(design, {}), **model) for model in models
    )
    for result in others:
        assert (
            result.estimate,
            result.std_error,
            result.p_value,
            *result.interval,
        ) == pytest.approx(
            (first.estimate, first.std_error, first.p_value, *first.interval), rel=1e-6
        )


def test_reference_level_is_irrelevant_if_an_arm_lacks_a_level():
    rng = np.random.default_rng(0)
    treated = np.arange(400) % 2
    level = rng.integers(3 + treated)
    columns = {"d": treated, "y": level * (1 + treated) + rng.normal(size=400)}
    first, second = (
        estimate_effect("experiment", columns | {"level": codes}, controls="C(level)")
        for codes in (level, 3 - level)
    )
    assert first.interval == pytest.approx(second.interval)


def test_two_rays_are_reported_as_the_result():
    datasets = (lw.generate_world("weak-instrument", 600, seed) for seed in range(40))
    results = (lw.effect("iv", dataset.table, **dataset.options) for dataset in datasets)
    result = next(candidate for candidate in results if len(candidate.confidence_set) == 2)
    (low, gap_start), (gap_end, high) = result.confidence_set
    assert (low, high) == (-np.inf, np.inf) and gap_start < gap_end
    assert ", and " in result.build_report().opening[1].items[0].detail
