"""Valuation of a tape, against hand-worked cash flows and books whose future is known."""

import datetime as dt
import json
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from lendingclub_truth import build_snapshot, select_in_policy
from scipy.stats import norm
from valuation_generator import AS_OF, generate_open_book

import loanwright as lw
from loanwright.credit.survival.loan_flows import to_probabilities
from loanwright.credit.valuation.draws import compute_thresholds
from loanwright.credit.valuation.options import ValuationOptions
from loanwright.credit.valuation.sources import read_book
from loanwright.io.options import ReadOptions

RISKLESS = {"default_rate": 0, "prepayment_rate": 0}
OUTCOME_COLUMNS = "status", "principal_repaid", "recoveries", "total_paid", "last_payment"


@pytest.fixture(scope="module")
def book():
    return generate_open_book(5000, seed=7)


@pytest.fixture(scope="module")
def model(book, quick_study):
    return quick_study(book.tape, as_of=AS_OF, using="logit").model


@pytest.fixture(scope="module")
def value(model):
    return lambda tape, **options: lw.value_portfolio(model, tape, **{"as_of": AS_OF} | options)


@pytest.fixture(scope="module")
def valuation(book, value):
    return value(book.tape, price=0.97, servicing=0.01)


@pytest.fixture(scope="module")
def current(book):
    return book.tape.filter(status="Current")


def build_loan(age=0, **columns):
    """Return one performing loan of 12,000 over 24 months at 12%, with no status."""
    issued = (np.datetime64(AS_OF, "M") - np.timedelta64(age, "M")).astype("datetime64[D]").item()
    terms = {"id": 1, "issue_date": issued, "amount": 12_000.0, "term": 24, "rate": 0.12}
    return pl.DataFrame(terms | {"score": 650.0} | columns)


def compute_level_schedule(age=0):
    payment = 12_000 * 0.01 / (1 - 1.01**-24)
    return payment, payment * (1 - 1.01 ** -(24.0 - np.arange(age, 25))) / 0.01


def check_roll_forward(paths):
    opening = np.full((len(paths.balance), 1), paths.opening_balance)
    outflow = paths.principal + paths.prepayment + paths.defaulted
    np.testing.assert_allclose(opening - outflow.cumsum(axis=1), paths.balance, atol=1e-4)
    assert not paths.balance[:, -1].any() and (paths.arrears <= paths.balance + 1e-6).all()


def test_a_riskless_loan_pays_its_schedule(value):
    payment, balance = compute_level_schedule(age=10)
    result = value(build_loan(age=10), discount_rate=0.08, **RISKLESS)
    flows = result.cash_flows[:14]
    assert result.balance == pytest.approx(balance[0])
    assert flows["date"][:2].to_list() == [dt.date(2023, 1, 31), dt.date(2023, 2, 28)]
    np.testing.assert_allclose(flows["cash"], payment)
    np.testing.assert_allclose(flows["interest"], 0.01 * balance[:-1])
    years = (flows["date"] - AS_OF).dt.total_days().to_numpy() / 365
    assert result.present_value == pytest.approx(
        dict.fromkeys(result.present_value, (payment * 1.08**-years).sum())
    )
    assert result.weighted_average_life == pytest.approx(-np.diff(balance) @ years / balance[0])
    assert result.irr == pytest.approx(0.08) and result.probability_of_loss == 0


def test_overrides_give_the_hand_worked_flows(value):
    options = {"default_rate": 0.1, "prepayment_rate": 0.2, "severity": 0.6, "recovery_lag": 5}
    result = value(build_loan(), servicing=0.02, **options)
    (payment, balance), survival = compute_level_schedule(), 1.0
    cash, loss = np.zeros((2, result.cash_flows.height))
    for month in range(24):
        stopped = survival * (1 - 0.9 ** (1 / 12))
        prepaid = (survival - stopped) * (1 - 0.8 ** (1 / 12))
        cash[month] += (survival - stopped) * payment + prepaid * balance[month + 1]
        loss[month + 3] += stopped * balance[month]
        cash[month + 3 + 5] += 0.4 * stopped * balance[month]
        survival -= stopped + prepaid
    np.testing.assert_allclose(result.cash_flows["cash"], 0.98 * cash, atol=1e-7)
    np.testing.assert_allclose(result.cash_flows["loss"], loss, atol=1e-7)


def test_the_clean_price_leaves_out_interest_since_the_last_due_date(value):
    result = value(build_loan(issue_date=dt.date(2022, 10, 10), balance=11_000), price=1.0)
    assert result.accrued_interest == pytest.approx(11_000 * 0.01 * 20 / 30)
    assert result.dirty_price - result.clean_price == pytest.approx(0.01 * 20 / 30)


@pytest.mark.parametrize(
    ("issue_day", "as_of", "due_date"),
    [
        (5, AS_OF, dt.date(2023, 1, 5)),
        (20, dt.date(2022, 12, 10), dt.date(2022, 12, 20)),
        (30, dt.date(2023, 2, 28), dt.date(2023, 3, 31)),
        (1, AS_OF, dt.date(2023, 1, 31)),
    ],
    ids=["month_end", "mid_month", "february", "month_only"],
)
def test_a_riskless_loan_at_its_coupon_has_a_clean_price_of_par(value, issue_day, as_of, due_date):
    loan = build_loan(issue_date=dt.date(2022, 6, issue_day))
    result = value(loan, as_of=as_of, discount_rate=1.01**12 - 1, **RISKLESS)
    assert result.cash_flows["date"][0] == due_date
    assert result.cash_flows["cash"][0] == pytest.approx(compute_level_schedule()[0])
    assert result.clean_price == pytest.approx(1, abs=5e-4)


def test_weekly_instalments_are_discounted_from_their_due_dates(generate_book, quick_study):
    book = generate_book(observation="open", loan_count=4000, frequency="weekly")
    model = quick_study(book.export, using="logit").model
    result = lw.value_portfolio(model, book.export, as_of="2024-12-31", paths=100, **RISKLESS)
    assert all(10 <= date.day <= 20 for date in result.cash_flows["date"][:3])


@pytest.mark.parametrize(
    ("column", "name"),
    [("status", "Loan Status"), ("issue_date", "originated")],
)
def test_a_column_under_another_name_is_refused_with_its_rename(book, value, column, name):
    tape = book.tape[:300].with_columns(balance=pl.col("amount") - pl.col("principal_repaid"))
    with pytest.raises(lw.LoanwrightError, match=name) as error:
        value(tape.rename({column: name}))
    advice = {option.keyword: option.value for option in error.value.options}
    assert value(tape.rename({column: name}), **advice).present_value == value(tape).present_value


@pytest.mark.parametrize("name", ["UPB", "Curr Bal", "current_principal_balance", "Outstanding"])
def test_a_balance_is_found_by_its_usual_names(value, name):
    assert value(build_loan(age=10, **{name: 5000.0})).balance == 5000


@pytest.mark.parametrize(
    ("column", "factor", "message"),
    [
        ("rate", 100, "unit"),
        ("term", 1 / 12, "'term'.*the study's unit"),
        ("term", 1 / 4, "past maturity"),
        ("balance", 100, "same unit"),
        ("balance", 0.001, "same unit"),
    ],
)
def test_a_column_in_another_unit_is_refused(value, column, factor, message):
    tape = pl.concat(build_loan(age=10, id=index, balance=7000.0) for index in range(10))
    with pytest.raises(lw.LoanwrightError, match=message):
        value(tape := tape.with_columns(pl.col(column) * factor))
    assert value(tape, trust_scale=True).loan_count == 10


def test_a_date_before_the_loans_were_issued_is_refused(value):
    with pytest.raises(lw.LoanwrightError, match="1 loan issued later, up to 2022-12-01"):
        value(build_loan(balance=9000.0), as_of="2022-06-30")


@pytest.mark.parametrize(
    ("columns", "caution"),
    [
        ({"status": "Xfer"}, "unknown status ('Xfer')"),
        ({"term": None}, "with no term"),
        ({"age": 30}, "past maturity"),
    ],
)
def test_a_loan_that_is_valued_on_an_assumption_has_a_caution(value, columns, caution):
    loans = [build_loan(balance=900.0), build_loan(id=2, balance=900.0, **columns)]
    cautions = value(pl.concat(loans, how="diagonal_relaxed")).cautions
    assert any(text.startswith("1 loan") and caution in text for text in cautions)


def test_expected_cash_is_near_the_cash_that_was_collected(book, value):
    result, realised = value(book.tape), book.cash @ 1.1**-book.years
    assert result.present_value["mean"] == pytest.approx(realised, rel=0.025)
    assert result.present_value["q05"] < result.present_value["mean"] < result.present_value["q95"]


def test_pds_and_losses_are_those_of_score_and_provision(book, model, valuation):
    scores = model.score(book.tape, as_of=AS_OF).join(book.tape["id", "amount"], "id")
    provisions = lw.compute_provisions(model, book.tape, as_of=AS_OF).loans
    performing = valuation.loans.filter(status="performing")
    assert (performing["days_past_due"] > 0).any()
    loans = performing.join(scores, "id", suffix="_score")
    np.testing.assert_allclose(loans["remaining_pd"], loans["remaining_pd_score"], rtol=1e-9)
    for name, expected in {
        "expected_loss": loans["remaining_loss"] * loans["amount"],
        "balance": loans["remaining_balance"] * loans["amount"],
        "prepayment_probability": loans["remaining_prepayment"],
    }.items():
        np.testing.assert_allclose(loans[name], expected, rtol=1e-8, atol=1e-9)
    loans = performing.join(provisions, "id")
    np.testing.assert_allclose(loans["remaining_pd"], loans["pd_lifetime"])
    assert valuation.balance == pytest.approx(provisions["exposure"].sum())


def test_every_row_is_valued_or_listed_and_the_balance_reconciles(book, valuation):
    ids = pl.concat([valuation.loans["id"], valuation.excluded_loans["id"]])
    assert ids.sort().to_list() == book.tape["id"].to_list()
    is_open = pl.col("status").is_in(["Current", "Late"])
    owed = book.tape.filter(is_open).select((pl.col("amount") - pl.col("principal_repaid")).sum())
    flows = valuation.cash_flows
    runoff = (flows["principal"] + flows["prepayment"] + flows["loss"]).cum_sum()
    np.testing.assert_allclose(owed.item() - runoff, flows["balance"], atol=1e-4)
    opening, *movements = list(vars(valuation.roll_forward).values())[2:]
    assert opening == pytest.approx(owed.item()) == sum(movements)
    assert valuation.loans["present_value"].sum() == pytest.approx(valuation.present_value["mean"])
    assert valuation.loans["expected_cash"].sum() == pytest.approx(flows["cash"].sum())
    check_roll_forward(valuation.paths)


def test_the_mean_over_paths_is_the_expected_flow(current, value):
    result = value(current[:200], paths=10_000, correlation=0.2)
    for name in ("interest", "principal", "prepayment", "recoveries", "balance", "arrears"):
        draws, expected = getattr(result.paths, name), result.cash_flows[name].to_numpy()
        error = draws.std(axis=0) / len(draws) ** 0.5
        assert (np.abs(draws.mean(axis=0) - expected) <= 4.5 * error + 1e-3 * expected.max()).all()
    assert result.simulated["cash"]["mean"] == pytest.approx(result.totals["cash"], rel=1e-3)


def test_defaults_on_the_paths_follow_the_vasicek_distribution(value):
    loans = pl.concat([build_loan(age=23)] * 4000).with_columns(id=pl.int_range(4000))
    result = value(loans, default_rate=0.7, correlation=0.15, paths=2000)
    rates, levels = result.paths.defaulted.sum(axis=1) / result.balance, [0.05, 0.5, 0.95]
    threshold = norm.ppf(1 - 0.3 ** (1 / 12))
    expected = norm.cdf((threshold + 0.15**0.5 * norm.ppf(levels)) / 0.85**0.5)
    np.testing.assert_allclose(np.quantile(rates, levels), expected, atol=0.004)


def test_thresholds_are_the_normal_quantiles_of_the_cumulative_exits():
    default = np.array([[0, 1e-9, 0.02, 0.7, 0.9], [0.1, 1, 0.5, 0.5, 0.5], [0.0] * 5])
    prepayment = np.tile([0, 0.3, 0.5, 0.99, 1], (3, 1))
    cumulative = np.cumsum(to_probabilities(default, prepayment), axis=2)
    cumulative[1, 1] = 1  # This loan is certain to default, so it has no payoff to condition on.
    cumulative[1] /= cumulative[1, :, -1:]
    thresholds = compute_thresholds(default, prepayment, np.full(3, 5))
    np.testing.assert_allclose(norm.cdf(thresholds[:, :, :5]), cumulative, rtol=1e-4)
    assert (thresholds[:, :, 5:] == thresholds[:, :, 4:5]).all()


def test_groups_and_loan_values_add_up_to_the_same_paths(book, model):
    options = ValuationOptions(as_of=AS_OF, servicing=0.02, paths=300)
    loans = read_book(model, book.tape, None, None, options, ReadOptions(), print).book
    groups = np.arange(loans.loans.height) % 3
    whole, grouped = loans.simulate_paths(), loans.simulate_paths(groups)
    np.testing.assert_allclose(grouped.group_cash.sum(axis=0), whole.cash, atol=1e-5)
    part = loans.take(np.flatnonzero(groups == 1)).simulate_paths()
    np.testing.assert_allclose(grouped.group_cash[1].sum(axis=1), part.cash.sum(axis=1))
    drawn, values = loans.simulate_loan_values(), whole.cash @ 1.1**-whole.years
    np.testing.assert_allclose(drawn.sum(axis=0, dtype=float), values, rtol=1e-6)
    conditional = loans.simulate_loan_values(is_conditional=True)
    np.testing.assert_allclose(conditional.mean(axis=1), loans.loans["present_value"], rtol=1e-3)
    residuals = values - conditional.sum(axis=0)
    assert abs(np.corrcoef(residuals, conditional.sum(axis=0))[0, 1]) < 0.2
    redrawn = loans.redraw(1, 300).simulate_paths().cash.sum(axis=1)
    assert abs(np.corrcoef(redrawn, values)[0, 1]) < 0.2


def test_the_break_even_multiples_break_even(book, value, valuation):
    options = {"price": 0.97, "servicing": 0.01, "paths": 100}
    at_cost, at_rate = (
        value(book.tape, default_multiple=multiple, **options)
        for multiple in vars(valuation.break_even).values()
    )
    assert at_cost.multiple == pytest.approx(1, abs=1e-4)
    assert at_rate.irr == pytest.approx(0.1, abs=1e-4)


def test_the_grids_are_those_of_reruns(book, value, valuation):
    price, rate = valuation.price_grid[0], valuation.yield_grid[-1]
    rerun = value(book.tape, price=price.price, discount_rate=rate.discount_rate, servicing=0.01)
    assert (rerun.irr, rerun.probability_of_loss) == (price.irr, price.probability_of_loss)
    assert rerun.model_price == pytest.approx(rate.price)


def test_a_tape_with_no_status_or_outcome_has_the_same_value(current, value):
    expected = value(current).present_value["mean"]
    balance = pl.col("amount") - pl.col("principal_repaid")
    with_balance = current.with_columns(balance=balance).drop(OUTCOME_COLUMNS)
    assert value(with_balance).present_value["mean"] == pytest.approx(expected)
    derived = value(current.drop(OUTCOME_COLUMNS))
    assert derived.present_value["mean"] == pytest.approx(expected, rel=1e-5)
    assert "taken to owe the scheduled balance" in derived.cautions[0]


@pytest.mark.parametrize("column", ["amount", "issue_date", "term"])
def test_a_tape_with_neither_balances_nor_terms_is_refused(current, value, column):
    with pytest.raises(lw.LoanwrightError, match=column):
        value(current.drop(*OUTCOME_COLUMNS, column))


def test_a_loan_with_no_balance_and_a_copy_are_listed(current, value):
    blank = pl.when(pl.col("id") != current["id"][0]).then("issue_date")
    tape = current.drop(OUTCOME_COLUMNS).with_columns(issue_date=blank)
    result = value(pl.concat([tape, tape[1]]))
    assert result.excluded == {"copy of another row": 1, "no balance or amount": 1}
    assert result.roll_forward.not_valued == pytest.approx(result.loans["balance"][0])
    assert result.loans["present_value"].sum() == pytest.approx(result.present_value["mean"])


def test_a_closed_book_is_refused(book, value):
    with pytest.raises(lw.LoanwrightError, match=r"nothing to value.*repaid or closed"):
        value(book.tape.filter(status="Repaid"))


def test_defaulted_loans_are_worth_their_remaining_recoveries(book, value):
    months = [dt.date(2022, 8, 1), dt.date(2022, 2, 1), dt.date(2019, 1, 1)]
    loans = pl.concat(
        build_loan(60, id=index, status="Default", principal_repaid=2000.0, last_payment=month)
        for index, month in enumerate(months)
    )
    result = value(loans, severity=0.7, discount_rate=0)
    # The generator collects evenly, from 5 to 16 months after the last payment.
    np.testing.assert_allclose(result.loans["present_value"], [3000, 1500, 0], atol=500)
    assert result.cash_flows["loss"][0] == result.balance == 30_000


def test_a_tape_of_written_off_loans_has_a_value_and_no_price(book, value):
    result = value(book.tape.filter(status="Charged off"))
    assert result.present_value["q95"] > result.present_value["q05"] > 0
    assert result.price is None and "Valuation" in result.to_html()


@pytest.mark.parametrize(
    "traits",
    [
        {"frequency": "weekly"},
        pytest.param(
            {"frequency": "daily", "term_format": "days", "schedules": ("bullet",)},
            marks=pytest.mark.accuracy,
        ),
        {"schedules": ("balloon", "interest_only", "flat_rate", "bullet"), "balloon_column": True},
    ],
    ids=["weekly", "daily_bullets", "mixed"],
)
def test_other_schedules_collect_their_true_cash(generate_book, quick_study, traits):
    book = generate_book(observation="open", loan_count=4000, **traits)
    model = quick_study(book.export, using="logit").model
    result = lw.value_portfolio(model, book.export, as_of="2024-12-31", paths=200)
    total = (book.loans["return"] * book.loans["amount"]).sum()
    remaining = total - book.export[book.columns["total_paid"]].sum()
    assert result.totals["cash"] == pytest.approx(remaining, rel=0.04)
    assert result.simulated["cash"]["mean"] == pytest.approx(result.totals["cash"], rel=0.005)
    assert result.loans["expected_cash"].sum() == pytest.approx(result.totals["cash"])
    check_roll_forward(result.paths)


def test_a_model_with_no_rate_or_severity_asks_for_them(flagged, quick_study):
    model, tape = quick_study(flagged()).model, flagged().with_columns(balance=100).drop("bad")
    with pytest.raises(lw.LoanwrightError, match="interest_rate"):
        lw.value_portfolio(model, tape)
    with pytest.raises(lw.LoanwrightError, match="severity"):
        lw.value_portfolio(model, tape, interest_rate=0.12)
    result = lw.value_portfolio(model, tape, interest_rate=0.12, severity=0.5, life=6, **RISKLESS)
    assert result.totals["cash"] == pytest.approx(600 * 106)


@pytest.mark.parametrize(
    ("option", "number"),
    [
        ("price", 97),
        ("price", 3),
        ("discount_rate", 10),
        ("default_rate", 5),
        ("severity", 60),
        ("paths", 1),
    ],
)
def test_a_value_out_of_range_is_refused(current, value, option, number):
    with pytest.raises(lw.LoanwrightError, match=option):
        value(current, **{option: number})


@pytest.mark.accuracy
def test_the_thread_count_changes_nothing(book, quick_study, tmp_path):
    quick_study(book.tape).save(tmp_path)
    book.tape.write_csv(tmp_path / "tape.csv")
    command = sys.executable, "-m", "loanwright", "value", "model.json", "tape.csv", "--json"
    one, four = (
        subprocess.check_output(
            command, cwd=tmp_path, env=os.environ | {"POLARS_MAX_THREADS": count}
        )
        for count in "14"
    )
    assert json.loads(one)["present_value"] == pytest.approx(
        json.loads(four)["present_value"], rel=1e-12
    )


@pytest.mark.accuracy
@pytest.mark.parametrize("year", [2012, 2013, 2014])
def test_lendingclub_remaining_cash_is_within_two_percent(real_file, year):
    loans = select_in_policy(lw.read(real_file("lendingclub/lc_2007_2011.csv.xz")))
    # These columns were written after the cut, and `build_snapshot` does not restate them.
    later = "^(total_pymnt_inv|total_rec_int|total_rec_late_fee|last_(pymnt_amnt|credit|fico).*)$"
    tape = build_snapshot(loans, as_of := dt.date(year, 6, 30)).drop(later)
    result = lw.value_portfolio(lw.study(tape, as_of=as_of).model, tape, as_of=as_of)
    net_cash = (pl.col("total_pymnt") - pl.col("collection_recovery_fee")).sum()
    collected = loans.select(net_cash).item() - tape.select(net_cash).item()
    print(year, result.totals["cash"] / collected - 1, result.simulated["cash"], collected)
    assert result.totals["cash"] == pytest.approx(collected, rel=0.02)
