"""Facilities and loan selection, through `value_portfolio` and the command."""

import itertools
import json
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from pytest import approx
from typer.testing import CliRunner

import loanwright as lw
from loanwright.cli import app

STRESS = {"default_multiple": 2, "correlation": 0.15, "paths": 400}
TRANCHE = {"name": "A", "advance_rate": 0.9, "rate": 0.1}


@pytest.fixture(scope="module")
def loans():
    return lw.generate_loans(2000, seed=3).loans


@pytest.fixture(scope="module")
def study(loans):
    return lw.study(loans)


@pytest.fixture(scope="module")
def model(study):
    return study.model


@pytest.fixture(scope="module")
def tape(loans):
    return loans.filter(status="Current")


@pytest.fixture
def files(study, tape, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study.save(".")
    tape.write_csv("tape.csv")
    return ["value", "model.json", "tape.csv"]


def test_example_runs_and_its_files_agree(files, tmp_path):
    assert CliRunner().invoke(app, ["value", "--example-facility", "deal.toml"]).exit_code == 0
    result = CliRunner().invoke(app, [*files, "--facility=deal.toml", "--out=out", "--json"])
    facility = json.loads(result.stdout)["facility"]
    paths, months = pl.read_parquet("out/facility_paths.parquet"), pl.read_csv("out/facility.csv")
    senior = facility["tranches"]["Senior"]
    assert senior["amount"] == approx(0.7 * facility["borrowing_base"]["amount"])
    assert months["principal: Senior"].sum() == approx(senior["amount"])
    assert paths["residual"].sum() / 1000 == approx(facility["residual"]["cash"]["mean"])
    assert len(facility["breach"]["by_month"]) == len(facility["dates"]) == months.height


def test_example_never_replaces_a_file(tmp_path):
    (path := tmp_path / "deal.toml").write_text("mine")
    result = CliRunner().invoke(app, ["value", "--example-facility", str(path)])
    assert "Name a new file" in str(result.exception) and path.read_text() == "mine"


def test_facility_changes_no_value_and_reports_no_rule_column(model, tape):
    terms = {
        "tranches": [TRANCHE],
        "eligibility": [{"column": "Income", "min": 30_000}, {"column": "balance", "min": 500}],
        "concentration": [{"column": "purpose", "max_share": 0.3}],
    }
    plain, funded = (lw.value_portfolio(model, tape, facility=x, **STRESS) for x in (None, terms))
    assert funded.present_value == approx(plain.present_value)
    assert funded.loans.equals(plain.loans)
    rows = tape.join(plain.loans, left_on="loan_id", right_on="id")
    eligible = rows.filter(pl.col("income") >= 30_000, pl.col("balance") >= 500)
    amounts = eligible.group_by("purpose").agg(pl.sum("balance"))["balance"].to_numpy()
    expected = np.minimum(amounts, 0.3 * amounts.sum()).sum()
    assert funded.facility.borrowing_base.amount == approx(expected)


def test_target_advance_rate_gives_the_target_loss(model, tape):
    def run_tranche(advance_rate):
        terms = {"tranches": [TRANCHE | {"advance_rate": advance_rate}], "revolving_months": 6}
        valuation = lw.value_portfolio(model, tape, facility=terms, **STRESS)
        return valuation.facility.tranches["A"]

    safe = run_tranche(0.3)
    assert safe.irr["mean"] == approx((1 + 0.1 / 12) ** 12 - 1, abs=5e-4)
    rate = safe.target_advance_rate
    assert run_tranche(rate).expected_loss <= 0.001 < run_tranche(rate + 0.002).expected_loss


def test_commitment_does_not_hide_a_breach_at_closing(model, tape):
    trigger = {"metric": "overcollateralisation", "min": 1.5}
    terms = {"tranches": [TRANCHE | {"commitment": 1e12}], "triggers": [trigger]}
    with pytest.raises(lw.LoanwrightError, match=r"triggers\[1\]: min = 1.5 fails at closing"):
        lw.value_portfolio(model, tape, facility=terms, paths=100)


def test_choice_equals_brute_force_on_the_reported_values(model, tape):
    limits = {"price": 0.97, "max_spend": 50_000, "max_share": {"grade": 0.5}}
    valuation = lw.value_portfolio(model, tape.tail(12), **limits)
    loans, grades = valuation.loans, tape.tail(12)["grade"].to_numpy()
    cost, choices = 0.97 * loans["balance"].to_numpy(), list(itertools.product([0, 1], repeat=12))
    spend = choices @ cost
    largest = np.max([choices @ (cost * (grades == grade)) for grade in set(grades)], axis=0)
    gains = choices @ (loans["present_value"].to_numpy() - cost)
    best = np.where((spend <= 50_000) & (largest <= 0.5 * spend), gains, 0).argmax()
    assert loans["selected"].to_list() == list(map(bool, choices[best]))
    assert valuation.cost == approx(spend[best])
    assert valuation.present_value["mean"] - valuation.cost == approx(gains[best])


@pytest.mark.parametrize("loan_count", [25, 400])
def test_tail_limit_holds_on_other_paths(model, tape, loan_count):
    tape, options = tape.head(loan_count), STRESS | {"price": 0.99, "as_of": "2025-01-01"}
    loose = lw.value_portfolio(model, tape, max_loss=0.9, **options).selection
    limit = round(0.7 * loose.tail_loss.expected_shortfall, 4)
    valuation = lw.value_portfolio(model, tape, max_loss=limit, **options)
    assert valuation.selection.binding == ["max_loss"]
    chosen = tape.filter(
        pl.col("loan_id").is_in(valuation.loans.filter("selected")["id"].implode())
    )
    paths = lw.value_portfolio(model, chosen, **options | {"seed": 5, "paths": 10_000}).paths
    losses = np.sort(1 - paths.cash @ 1.1**-paths.years / valuation.cost)
    assert 0.4 * limit < losses[-500:].mean() < limit


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"max_spend": 0.5}, "`max_spend` binds"),
        ({"max_share": {"secured": 0.4}}, "'secured': 0.4} binds: the column has 2 values"),
        ({"max_spend": 1e6, "price": 2}, "No loan is worth its cost at price=2"),
        ({"max_spend": 25_000, "max_share": {"branch": 0.12}}, "was found: max_share=.* binds"),
    ],
)
def test_infeasible_limit_is_named(model, tape, limits, expected):
    with pytest.raises(lw.LoanwrightError, match=expected):
        lw.value_portfolio(model, tape.tail(28), **{"price": 0.9} | limits)


def test_advised_tail_limit_can_be_met(model, tape):
    tape = tape.tail(15)
    with pytest.raises(lw.LoanwrightError, match="lowest tail loss") as error:
        lw.value_portfolio(model, tape, max_loss=0, **STRESS)
    advised = float(re.search(r"Pass max_loss=([\d.]+)", str(error.value))[1])
    selection = lw.value_portfolio(model, tape, max_loss=advised, **STRESS).selection
    assert selection.tail_loss.expected_shortfall <= advised


@pytest.mark.accuracy
def test_chosen_contracts_of_a_ledger_are_funded():
    ledger = lw.generate_ledger(150, months=14, seed=3)
    fit = lw.forecast(ledger.payments, ledger.contracts, budget=50, paths=200).fit
    terms = {"tranches": [TRANCHE | {"advance_rate": 0.5}]}
    limits = {"price": 0.6, "max_spend": 20_000, "max_loss": 0.2}
    valuation = lw.value_portfolio(fit, paths=200, facility=terms, **limits)
    assert valuation.cost == approx(valuation.selection.spend) and valuation.cost <= 20_000
    assert valuation.selection.tail_loss.expected_shortfall <= 0.2
    assert valuation.facility.borrowing_base.balance == approx(valuation.balance)
    collections = valuation.deal.facility.months["collections"].sum()
    assert collections == approx(valuation.totals["cash"], rel=1e-6)


def test_native_output_is_discarded():
    script = """
import ctypes
from loanwright._runtime.native_output import discard_native_stdout
print("before")
with discard_native_stdout():
    ctypes.CDLL(None).puts(b"noise")
print("after")
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert output.split() == ["before", "after"]
