import json
import os
import re
import subprocess
import sys

import polars as pl
import pytest
from typer.testing import CliRunner

import loanwright as lw
from loanwright.cli import app


def invoke_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def run_process(*arguments, **environment):
    command = [sys.executable, "-m", "loanwright", *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, env=os.environ | environment, check=False
    )


def test_demo_writes_the_files_that_score_reads(tmp_path):
    demo = invoke_command("demo", "--out", tmp_path, "--loans", 3000)
    assert demo.exit_code == 0, demo.stderr
    assert "generator's truth" in demo.stdout
    expected_files = {
        "loans.csv",
        "applicants.csv",
        "report.html",
        "results.json",
        "model.json",
        "tested_model.json",
        "samples.csv",
        "study.toml",
        "pinned.toml",
        "scorecard.csv",
        "scorecard.xlsx",
    }
    assert {path.name for path in tmp_path.glob("[!.]*")} == expected_files

    model, applicants = tmp_path / "model.json", tmp_path / "applicants.csv"
    scored = invoke_command("score", model, applicants, "--out", tmp_path / "scores.csv")
    assert "Skipped line 1, above the header" in scored.stderr
    scores = (tmp_path / "scores.csv").read_text()
    assert scores.startswith("id,pd,ead,lgd,expected_loss,pd_12m,return_mean,return_q05,")
    assert ",decision,score,rating,reason_1,reason_2,reason_3,reason_4,warnings," in scores
    assert ",warnings,fingerprint\n00000001," in scores
    assert invoke_command("score", model, applicants).stdout == scores
    with pytest.raises(lw.LoanwrightError, match="is an input"):
        invoke_command("score", model, applicants, "--out", applicants)


def test_json_equals_saved_results_and_model_is_invariant_to_thread_count(tmp_path, generated):
    loans = generated.loans[:2500].drop(
        "debt_to_income", "utilisation", "enquiries", "secured", "gender", "refreshed_score"
    )
    loans.rename({"status": "s", "loan_amount": "a"}).write_csv(tmp_path / "loans.csv")
    options = [
        "--target",
        "s",
        "--bad",
        "Charged off",
        "--role",
        "amount=a",
        "--drop",
        "branch,purpose",
        "--json",
    ]
    runs = [
        run_process(
            "study",
            tmp_path / "loans.csv",
            *options,
            "--out",
            tmp_path / count,
            POLARS_MAX_THREADS=count,
            OMP_NUM_THREADS=count,
            PYTHONHASHSEED=count,
            OMP_WAIT_POLICY="passive",
        )
        for count in "14"
    ]
    assert json.loads(runs[0].stdout) == json.loads((tmp_path / "1" / "results.json").read_text())
    assert json.loads(runs[0].stdout)["data"]["excluded"]["purpose"] == "Dropped on request"
    assert (tmp_path / "1" / "model.json").read_text() == (
        tmp_path / "4" / "model.json"
    ).read_text()


def test_inspect_reports_types_and_writes_the_typed_table(write, tmp_path):
    path = write("Extract / id;taux;début / 01;10,5%;Dec-2011 / 02;n/a;Jan-2012", encoding="cp1252")
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    results = json.loads(
        run_process(
            "inspect", path, "--json", "--out", tmp_path / "a.parquet", **ascii_locale
        ).stdout
    )
    columns = [
        (column["name"], column["type"], column["missing"], column["mean"])
        for column in results["columns"]
    ]
    assert columns == [
        ("id", "text", 0, None),
        ("taux", "number", 1, 0.105),
        ("début", "date", 0, None),
    ]
    assert (results["rows"], results["encoding"]) == (2, "cp1252")
    assert pl.read_parquet(tmp_path / "a.parquet")["id"].to_list() == ["01", "02"]
    assert "Skipped line 1" in run_process("inspect", path, **ascii_locale).stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["inspect", "absent.csv"], "Cannot read absent.csv"),
        (["inspect", "{}", "--decimal", "dot"], "decimal"),
        (["inspect", "{}", "--type", "a"], "equals sign"),
        (["score", "{}", "{}"], "not valid JSON"),
        (["study", "{}", "--out", "{}"], "not a writable directory"),
    ],
)
def test_usage_error_prints_one_line_and_exits_2(write, arguments, cause):
    run = run_process(*(argument.format(write("a,b / 1,2")) for argument in arguments))
    assert (run.returncode, run.stdout) == (2, "")
    assert cause in run.stderr
    assert run.stderr.count("\n") == 1


def test_export_prints_the_query_and_monitor_can_fail_a_job(model_and_files):
    model, stable, shifted = model_and_files
    query = invoke_command(
        "export", model, "--sql", "sqlite", "--using", "logit", "--table", "book"
    )
    assert query.stdout == lw.export(model, "sqlite", using="logit", table="book") + "\n"
    assert invoke_command("monitor", model, stable, "--fail").exit_code == 0
    assert "util has shifted" in (without_fail := invoke_command("monitor", model, shifted)).stdout
    failed = invoke_command("monitor", model, shifted, "--fail", "--json")
    assert (without_fail.exit_code, failed.exit_code) == (0, 1)
    assert json.loads(failed.stdout)["features"]["util"]["psi"] > 0.25


@pytest.fixture
def model_and_files(flagged, tmp_path):
    lw.study(flagged(), learners={"boosting": {"trees": 5}}).save(tmp_path)
    flagged(seed=1).write_csv(tmp_path / "stable.csv")
    flagged(seed=1).with_columns(pl.col("util") / 2).write_csv(tmp_path / "shifted.csv")
    return [tmp_path / name for name in ("model.json", "stable.csv", "shifted.csv")]


def test_help_loads_no_heavy_library():
    run = run_process("study", "--help", PYTHONPROFILEIMPORTTIME="1")
    assert "--holdout" in run.stdout
    assert [name for name in ("polars", "numpy", "sklearn") if name in run.stderr] == []


@pytest.mark.parametrize(
    ("arguments", "keys", "files"),
    [
        (
            [
                "regress",
                "bad ~ util + purpose",
                "--family",
                "logit",
                "--errors",
                "hc1",
                "--predict",
                "{}",
            ],
            {"coefficients", "rows", "r2", "adj_r2", "aic", "bic"},
            {"predictions.csv", "residuals.csv"},
        ),
        (
            ["select", "--target", "bad", "--min-v", "0.05"],
            {"selected", "dropped", "by_size"},
            set(),
        ),
        (["compare", "--target", "util", "--group", "age"], {"chosen", "models"}, set()),
        (["pca", "--components", "2"], {"explained", "loadings"}, {"scores.csv"}),
    ],
)
def test_table_commands_write_their_outputs(flagged, tmp_path, arguments, keys, files):
    flagged().write_csv(table := tmp_path / "table.csv")
    command, *options = (argument.format(table) for argument in arguments)
    run = invoke_command(command, table, *options, "--out", tmp_path / "out")
    assert run.exit_code == 0, run.stderr
    assert "util" in run.stdout
    assert {path.name for path in (tmp_path / "out").glob("[!.]*")} == {
        "report.html",
        "results.json",
    } | files
    assert keys <= json.loads((tmp_path / "out" / "results.json").read_text()).keys()


@pytest.mark.usefixtures("two_chains")
def test_saved_fit_reproduces_the_forecast(tmp_path):
    ledger = lw.generate_ledger(150, months=12, future=0)
    ledger.payments.write_csv(payments := tmp_path / "payments.csv")
    ledger.contracts.write_csv(contracts := tmp_path / "contracts.csv")
    options = "--horizon", 3, "--paths", 200, "--quantiles", "20,80"
    files = payments, "--contracts", contracts
    rejected = run_process("forecast", *files, *options, "--budget", 50, "--out", tmp_path)
    assert "contracts.csv is an input" in rejected.stderr
    assert "Fitting" not in rejected.stderr

    first = invoke_command("forecast", *files, *options, "--budget", 50, "--out", tmp_path / "out")
    assert "Expected collections over the next 3 months" in first.stdout, first.stderr
    assert (
        "cash_mean,cash_q20,cash_q80,p_default,p_repay"
        in (tmp_path / "out/contracts.csv").read_text()
    )
    reloaded = run_process(
        "forecast", tmp_path / "out/fit.json", *options, "--json", POLARS_MAX_THREADS="1"
    )
    assert json.loads(reloaded.stdout) == json.loads((tmp_path / "out/results.json").read_text())


def test_growing_trees_imports_neither_scikit_learn_nor_pandas(flagged, tmp_path):
    flagged(300).write_csv(path := tmp_path / "loans.csv")
    run = run_process("study", path, PYTHONPROFILEIMPORTTIME="1")
    assert "trees.grower" in run.stderr
    assert re.findall(r"(?m)\| +(sklearn|pandas)$", run.stderr) == []
