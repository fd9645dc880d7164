"""The SQL's decisions, grades and reasons, against `score`."""

import re
from functools import cache

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import loanwright as lw

MODELS = ["logit", "scorecard", "boosting", "ensemble"]
LABELS = ["score", "rating", "reasons", "reason_codes", "warnings", "fingerprint"]
PROJECTED = ["pd", "ead", "lgd", "expected_loss", "pd_12m", "npv", "decision"]
SCALE = pl.DataFrame({"grade": ["A", "B'1", "C", "D"], "pd_max": [0.01, 0.03, 0.1, 1]})


def assert_outputs_match(engine, model, table, only, **options):
    expected = model.score(table, only=only, trust_scale=True, **options).sort("id")
    options.pop("months", None)
    rows = engine.run(lw.export(model, engine.dialect, only=only, **options), table)
    actual = pl.DataFrame(rows, expected.schema, orient="row").sort("id")
    assert_frame_equal(actual, expected, rel_tol=0, abs_tol=1e-9)
    return actual


@pytest.mark.parametrize("using", MODELS)
def test_sql_gives_the_same_reasons_and_codes(
    engine, generate_bureau_loans, bureau_study, generate_edge_cases, using
):
    table = generate_edge_cases(bureau_study.model, generate_bureau_loans(500, seed=1), 600)
    scores = assert_outputs_match(engine, bureau_study.model, table, LABELS, using=using)
    assert scores["reason_code_1"].n_unique() > 5
    assert 0 < scores["reason_4"].null_count() < len(scores)


def test_sql_scores_and_explains_pairs(engine, pair_study, pair_loans, generate_edge_cases):
    assert len(pair_study.model.scorecard.pairs) == 2
    table = generate_edge_cases(pair_study.model, pair_loans, 600)
    assert_outputs_match(engine, pair_study.model, table, ["pd", *LABELS])


@pytest.fixture(params=["open", "closed"])
def timed_model_and_loans(request):
    study, book = (request.getfixturevalue(f"{request.param}_{x}") for x in ("study", "book"))
    return study.model, book.loans[:300]


def test_sql_decides_by_present_value_and_withholds_pricing_reasons(
    engine, timed_model_and_loans, generate_edge_cases
):
    model, loans = timed_model_and_loans
    table = pl.concat([loans, generate_edge_cases(model, loans, 200)], how="vertical_relaxed")
    table = table.with_columns(
        id=np.arange(500),
        term=pl.Series(np.resize([24, 36, 30, 24, 36, 1, 84, 0, np.nan], 500), nan_to_null=True),
    )
    scores = assert_outputs_match(engine, model, table, PROJECTED + LABELS, as_of="2022-03-15")
    assert set(scores["decision"]) == {"approve", "decline", "refer"}


def test_sql_mean_pd_of_a_calibrated_model_is_its_target(engine, timed_model_and_loans):
    source, loans = timed_model_and_loans
    model = lw.calibrate_model(
        source, loans, default_rate=0.031, horizon=9, master_scale=SCALE, floor=0.012, margin=0.2
    ).model
    only = [*PROJECTED, "pd_9m", "conservative_pd", "grade", "grade_pd"]
    assert assert_outputs_match(engine, model, loans, only)["grade"].n_unique() == 3
    _, _, pd_9m, _ = zip(*engine.run(lw.export(model, engine.dialect), loans), strict=True)
    assert np.mean(pd_9m) == pytest.approx(0.031, abs=1e-9)


@pytest.mark.parametrize("using", MODELS)
def test_sql_calibrates_each_pd_model(engine, generate_bureau_loans, bureau_study, using):
    loans = generate_bureau_loans(300, seed=2)
    model = lw.calibrate_model(bureau_study.model, loans, default_rate=0.02).model
    scores = assert_outputs_match(engine, model, loans, ["pd"], using=using)
    assert scores["pd"].mean() == pytest.approx(0.02, abs=1e-9)


SCHEDULES = {
    "weekly": {"term_format": "maturity_date", "schedules": ("flat_rate",)},
    "monthly": {"schedules": ("amortising", "bullet", "balloon", "interest_only")},
}


@cache
def fit_book(generate_book, quick_study, frequency):
    loans = generate_book(loan_count=2000, frequency=frequency, **SCHEDULES[frequency]).export
    return quick_study(loans).model, loans


@pytest.mark.parametrize("frequency", SCHEDULES)
def test_sql_values_each_repayment_method(engine, generate_book, quick_study, frequency):
    model, loans = fit_book(generate_book, quick_study, frequency)
    table = lw.inspect(loans.gather_every(10), model).table.frame
    only = ["ead", "pd_2m", "npv", "decision"]
    assert assert_outputs_match(engine, model, table, only, months=2)["npv"].n_unique() > 100


def test_sql_keeps_loans_with_one_id_apart(engine, closed_study, closed_book):
    loans = closed_book.loans[:20].with_columns(id=pl.lit(7, pl.Int64))
    rows = engine.run(lw.export(closed_study.model, engine.dialect, only="npv"), loans)
    expected = closed_study.model.score(loans, only="npv")["npv"].sort()
    np.testing.assert_allclose(sorted(npv for _, npv in rows), expected, atol=1e-9)


def test_aliases_name_their_variables(bureau_study):
    query = lw.export(bureau_study.model, "postgres", using="scorecard")
    aliases = set(re.findall(r'AS "([^"]+)"', query))
    assert {"input_rate_apr", "points_rate_apr", "points_select"} <= aliases
    assert not [alias for alias in aliases if re.fullmatch(r"[a-z]\d+", alias)]


def test_output_that_the_model_lacks_is_refused(bureau_study):
    for name in ("npv", "pd_12m", "grade"):
        with pytest.raises(lw.LoanwrightError, match=f"no SQL column '{name}'"):
            lw.export(bureau_study.model, "duckdb", only=name)
