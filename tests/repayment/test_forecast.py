import datetime as dt

import numpy as np
import polars as pl
import pytest
from ledger_builders import load_book

import loanwright as lw
from loanwright._runtime.executors import map_locally
from loanwright._runtime.progress import ignore_progress
from loanwright.evaluation.metrics import compute_crps
from loanwright.repayment.fitting import fit_book
from loanwright.repayment.options import QUANTILES, FitOptions, SimulationOptions
from loanwright.repayment.simulation.engine import simulate_book
from loanwright.repayment.simulation.scenarios import BASE_SCENARIO, CashScenario
from loanwright.repayment.simulation.summaries import summarise_portfolio


def simulate_portfolio(payments, contracts=None, *, horizon, period="month"):
    """Fit a ledger and simulate `horizon` periods, with no run-off and no stress scenarios."""
    book, summary = load_book(payments, contracts, period=period)
    fit = fit_book(
        book, summary, {}, FitOptions(period=period, budget=50), 0, map_locally, ignore_progress
    )
    options, scenarios = (
        SimulationOptions(horizon=horizon, paths=200),
        {BASE_SCENARIO: CashScenario()},
    )
    simulation = simulate_book(
        fit, options, horizon, scenarios, [0.5], map_locally, ignore_progress
    )
    return summarise_portfolio(book, simulation.scenarios[BASE_SCENARIO], QUANTILES)


def test_all_outputs_are_consistent_with_the_same_paths(result):
    portfolio, rows = result.portfolio, result.contracts
    active = rows.filter(pl.col("status") != "paid off")
    assert rows["cash_mean"].sum() == pytest.approx(portfolio.cash["mean"])
    assert result.by_period[5].cumulative["q10"] == pytest.approx(portfolio.cash["q10"])
    assert rows["p_default"].sum() == pytest.approx(portfolio.defaults["mean"])
    assert active["p_repay"].sum() == pytest.approx(portfolio.repay_in_full["mean"])
    assert portfolio.share_collected["mean"] * rows["balance"].sum() == pytest.approx(
        portfolio.lifetime_cash["mean"]
    )
    discounted = sum(
        period.cash["mean"] * 1.12 ** (-index / 12)
        for index, period in enumerate(result.by_period, 1)
    )
    assert portfolio.present_value["mean"] == pytest.approx(discounted)
    assert result.by_period[0].start == result.as_of + dt.timedelta(1)


def test_contract_forecasts_respect_their_bounds(result):
    cash = pl.col("cash_q95", "lifetime_cash_mean")
    checks = result.contracts.select(
        (pl.col("cash_q05") >= 0) & (pl.col("cash_q05") <= pl.col("cash_q50")),
        cash <= pl.col("balance") + 1e-6,
        pl.col("p_default") <= pl.col("p_default_lifetime"),
        pl.col("p_repay") + pl.col("p_default_lifetime") <= 1 + 1e-6,
        pl.col("status").ne("in default") | pl.col("p_default").eq(1),
    )
    assert checks.to_numpy().all()


def test_stresses_and_low_cash_paths_have_more_defaults(result):
    base, stressed = result.portfolio, result.stresses
    assert stressed["currency"].cash["q05"] == pytest.approx(0.75 * base.cash["q05"])
    assert stressed["payments"].cash["mean"] / base.cash["mean"] == pytest.approx(0.81, abs=0.02)
    assert stressed["stops"].lifetime_defaults["mean"] > 1.1 * base.lifetime_defaults["mean"]
    assert stressed["all"].advance_rate < min(
        stressed[name].advance_rate for name in ("payments", "stops")
    )
    assert result.given(10)["defaults"]["mean"] > result.given(90)["defaults"]["mean"]
    assert result.given(10)["cash"]["mean"] == pytest.approx(base.cash["q10"], rel=0.02)


def test_advance_rate_is_fifth_percentile_over_eligible_balance(result):
    paying = np.flatnonzero(result.contracts["status"].to_numpy() == "paying")
    whole, subset = (lw.forecast(fit) for fit in (result.fit, result.fit.take(paying)))
    assert subset.portfolio.advance_rate == pytest.approx(
        subset.portfolio.present_value["q05"] / subset.book.balance
    )
    assert whole.portfolio.advance_rate == pytest.approx(subset.portfolio.advance_rate, abs=0.02)


@pytest.mark.usefixtures("two_chains")
def test_common_shocks_widen_the_interval():
    def measure_width(shock):
        ledger = lw.generate_ledger(600, 24, 0, seed=2, shock=shock)
        portfolio = simulate_portfolio(ledger.payments, ledger.contracts, horizon=6)
        cash = portfolio.cash
        return (cash["q95"] - cash["q05"]) / cash["mean"], portfolio.cash_correlation

    (base_width, base_correlation) = measure_width(0)
    (shocked_width, shocked_correlation) = measure_width(0.25)
    assert shocked_width > 2 * base_width
    assert shocked_correlation > 4 * base_correlation


def test_default_requires_default_days_unpaid(result):
    """Within five months, no contract that has just paid can reach 180 days unpaid."""
    for days, possible in ((180, False), (150, True)):
        rows = lw.forecast(result.fit, horizon=5, paths=200, default_days=days).contracts
        assert (rows.filter(status="paying")["p_default"].sum() > 0) == possible


@pytest.mark.usefixtures("two_chains")
def test_forecast_without_contracts_file(ledger, fast_options):
    forecast = lw.forecast(
        ledger.payments.drop("type").filter(ledger.payments["type"] != "refund"), **fast_options
    )
    assert forecast.portfolio.cash["mean"] == pytest.approx(ledger.future.sum(), rel=0.25)
    assert (
        forecast.portfolio.share_collected
        is forecast.book.at_risk_30
        is forecast.portfolio.advance_rate
        is None
    )
    assert forecast.contracts["p_repay"].is_null().all()
    assert "needs contract terms" in forecast.to_html()


@pytest.mark.usefixtures("two_chains")
def test_fully_paying_book_is_forecast_to_pay_in_full():
    days = pl.date_range(dt.date(2023, 1, 2), dt.date(2023, 9, 25), "1w", eager=True)
    rows = (
        pl.DataFrame({"id": range(60)})
        .join(days.to_frame("date"), how="cross")
        .with_columns(amount=5)
    )
    portfolio = simulate_portfolio(rows, period="week", horizon=4)
    assert portfolio.cash["mean"] == pytest.approx(60 * 4 * 5, rel=0.03)


@pytest.mark.usefixtures("two_chains")
def test_unobserved_periods_are_simulated(ledger, fast_options):
    contracts = ledger.contracts.with_columns(
        observed_until=pl.when(reminders=1).then(dt.date(2022, 2, 28))
    )
    forecast = lw.forecast(
        ledger.payments,
        contracts.filter(pl.col("start_date") < dt.date(2022, 2, 1)),
        **fast_options,
    )
    rows = forecast.contracts
    actual = ledger.future[
        ledger.contracts["contract_id"].is_in(rows["contract_id"].implode())
    ].sum()
    assert rows["cash_mean"].sum() == pytest.approx(actual, rel=0.2)
    owed = forecast.portfolio.lifetime_cash["mean"] / forecast.portfolio.share_collected["mean"]
    assert owed < 0.95 * forecast.book.balance


def test_headline_warns_of_unconverged_fit(result):
    assert not result.convergence.passed
    assert "provisional" in result.build_report().opening[0].text


@pytest.mark.usefixtures("two_chains")
def test_subsampled_fit_forecasts_every_contract(ledger, fast_options, result):
    forecast = lw.forecast(ledger.payments, ledger.contracts, **fast_options, sample=1500)
    assert forecast.model.learned_from < 200 < forecast.contracts.height
    assert forecast.portfolio.cash["mean"] == pytest.approx(result.portfolio.cash["mean"], rel=0.1)


@pytest.mark.usefixtures("two_chains")
def test_backtest_scores_against_realised_cash(ledger, fast_options):
    options = fast_options | {"as_of": None}
    window = lw.forecast(
        ledger.payments, ledger.contracts, **options, backtest=1, default_days=1500
    ).backtest.dates[0]
    assert (window.as_of, window.actual) == (ledger.as_of, pytest.approx(ledger.future.sum()))
    assert window.models["joint"].crps < window.models["roll_rates"].crps


@pytest.mark.usefixtures("two_chains")
def test_lagged_driver_lowers_the_forecast():
    """Half of the payments are missed in the month after a drought. The last month had one."""
    rng, ledger = np.random.default_rng(4), lw.generate_ledger(300, 36, 0, seed=4, shock=0)
    months = pl.date_range(dt.date(2021, 1, 1), dt.date(2023, 12, 1), "1mo", eager=True)
    drought = np.append(rng.random(33) < 0.4, [False, False, True])
    after = months.filter(drought).dt.offset_by("1mo").implode()
    hit = pl.col("date").dt.month_start().is_in(after) & (pl.col("type") != "deposit")
    payments = ledger.payments.filter(~(hit & pl.Series(rng.random(ledger.payments.height) < 0.5)))
    drivers = pl.DataFrame({"month": months, "drought": drought})
    options = {"horizon": 1, "budget": 50, "paths": 200}
    baseline, driven = (
        lw.forecast(payments, ledger.contracts, drivers=table, **options)
        for table in (None, drivers)
    )
    assert (
        driven.drivers.series["drought"].next_period[1]
        < driven.drivers.series["drought"].next_period[2]
        < 0
    )
    assert driven.portfolio.cash["mean"] < 0.92 * baseline.portfolio.cash["mean"]


def test_a_cluster_gives_the_same_result(ledger, fast_options, result):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1"
    ) as cluster:
        options = fast_options | {"treatment": "reminders", "scheduler": cluster.scheduler_address}
        forecast = lw.forecast(ledger.payments, ledger.contracts, **options)
        assert cluster.scheduler.n_tasks > 10
    assert forecast.to_json() == result.to_json()
    assert forecast.contracts.equals(result.contracts)


@pytest.mark.usefixtures("two_chains")
def test_ids_and_column_names_are_escaped(tmp_path):
    ledger = lw.generate_ledger(60, 8)
    formula_ids = pl.col("contract_id").replace("C000000", "=cmd()")
    contracts = ledger.contracts.with_columns(formula_ids).rename({"reminders": "<script>"})
    lw.forecast(
        ledger.payments.with_columns(formula_ids),
        contracts,
        budget=50,
        paths=200,
        treatment="<script>",
    ).save(tmp_path)
    assert "\n'=cmd()," in (tmp_path / "contracts.csv").read_text()
    assert "<script>" not in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 0}, "horizon"),
        ({"horizon": 10**6}, "period limit"),
        ({"quantiles": [0.5]}, "whole percentages"),
        ({"period": "day"}, "'month' or 'week'"),
        ({"horizn": 3}, "Did you mean 'horizon'"),
        ({"backtest": 9}, "too short to test"),
        ({"discount_rate": 12}, "discount_rate"),
        ({"drivers": {"x": [1, 2]}}, "needs a date column"),
        ({"drivers": {"date": ["2021-05-01", "2021-06-01"], "x": [1, 2]}}, "'x' has 2 values"),
    ],
)
def test_invalid_option_is_rejected_before_fitting(ledger, options, message):
    stages = []
    with pytest.raises(lw.LoanwrightError, match=message):
        lw.forecast(ledger.payments, ledger.contracts, progress=stages.append, **options)
    assert not any("Fitting" in stage for stage in stages)


@pytest.mark.accuracy
def test_real_solar_contracts(real_file):
    ledger, day = lw.read(real_file("paygo/payments.csv.xz")), dt.date(2019, 6, 30)
    observed = ledger.filter(pl.col("date") <= day).filter(pl.len().over("contract_id") >= 5)
    forecast = lw.forecast(observed, horizon=6, quantiles=range(5, 100, 5), budget=50, paths=400)

    def sum_payments(start, end):
        rows = (
            ledger.filter(pl.col("date").is_between(start, end))
            .group_by("contract_id")
            .agg(pl.sum("amount"))
        )
        return (
            forecast.contracts.join(rows, "contract_id", "left", maintain_order="left")["amount"]
            .fill_null(0)
            .to_numpy()
        )

    actual = sum_payments(day, dt.date(2019, 12, 31))
    scored = sum_payments(dt.date(2019, 1, 1), day) > 0
    assert (
        compute_crps(actual, forecast.contracts.select("^cash_q.*$").to_numpy())[scored].mean()
        < 800
    )
    assert forecast.portfolio.cash["q05"] < actual.sum() < forecast.portfolio.cash["q95"]


@pytest.mark.usefixtures("two_chains")
def test_unpaid_spells_that_never_end_are_attrition():
    counts = np.minimum(np.random.default_rng(0).geometric(0.03, 300), 14)
    dates = [dt.date(2020 + x // 12, x % 12 + 1, 1) for count in counts for x in range(count)]
    payments = pl.DataFrame(
        {"contract_id": np.arange(300).repeat(counts), "date": dates, "amount": 100.0}
    )
    contracts = pl.DataFrame({"contract_id": range(300), "total_due": 2600, "due_per_period": 100})
    result = lw.forecast(payments, contracts, budget=50, paths=400)
    assert result.fit.model.max_unpaid == 1
    past, active = (counts < 14).sum(), (counts == 14).sum()
    for portfolio, hazard in ((result.portfolio, 0.03), (result.stresses["stops"], 0.06)):
        future = portfolio.lifetime_defaults["mean"] - past
        assert future == pytest.approx(active * (1 - (1 - hazard) ** 12), rel=0.3)
