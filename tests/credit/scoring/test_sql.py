from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlglot import exp

import loanwright as lw
from loanwright.features.arithmetic import parse_expression
from loanwright.features.expressions import evaluate_to_frame
from loanwright.features.sql import SqlBuilder
from loanwright.models.trees.ensemble import Tree, TreeEnsemble

MODELS = ["logit", "scorecard", "boosting", "ensemble"]


def assert_sql_matches_python(engine, model, table, using, **options):
    query = lw.export(model, engine.dialect, using=using, **options)
    assert model.fingerprint in query.partition("*/")[0]
    ids, pd, score = zip(*sorted(engine.run(query, table)), strict=True)
    expected = model.score(table, using=using, only=["pd", "score"], trust_scale=True, **options)
    expected = expected.sort("id")
    assert (list(ids), list(score)) == (expected["id"].to_list(), expected["score"].to_list())
    np.testing.assert_allclose(pd, expected["pd"], rtol=0, atol=1e-9)
    return expected


@pytest.mark.parametrize("using", MODELS)
def test_sql_agrees_on_edges_codes_nulls_infinities_and_new_levels(
    engine, generate_bureau_loans, bureau_study, generate_edge_cases, using
):
    table = generate_edge_cases(bureau_study.model, generate_bureau_loans(500, seed=1), 4000)
    assert (
        assert_sql_matches_python(engine, bureau_study.model, table, using)["score"].n_unique()
        > 100
    )


@cache
def fit_timing_model(simulate_book, quick_study, elapsed_months):
    """Fit once for all engines: pytest sets a parametrised fixture up again for each."""
    loans = simulate_book(5000, seed=3, elapsed_months=elapsed_months, drift=0.5).loans
    loans = loans.with_columns(first_credit=pl.col("issue_date") - pl.duration(days="savings"))
    return quick_study(loans, keep=["score"]).model, loans


@pytest.fixture(params=[0, 60], ids=["open", "closed"])
def timing_model_and_loans(request, simulate_book, quick_study):
    return fit_timing_model(simulate_book, quick_study, request.param)


@pytest.mark.parametrize("using", MODELS)
def test_sql_gives_the_lifetime_pd_for_any_term_and_issue_date(
    engine, timing_model_and_loans, generate_edge_cases, using
):
    model, loans = timing_model_and_loans
    terms = np.resize([24, 36, 30, 6, 0.2, 2.5, 3.5, 84, 0, -1, 601, np.nan], 1500)
    table = generate_edge_cases(model, loans, 1500).with_columns(
        term=pl.Series(terms, nan_to_null=True)
    )
    assert_sql_matches_python(engine, model, table, using, as_of="2022-03-15")
    if using == "logit":
        assert_sql_matches_python(engine, model, table[:100], using)


TRAITS_BY_FREQUENCY = {
    "weekly": {"term_format": "maturity_date", "schedules": ("flat_rate",)},
    "fortnightly": {"frequency_column": True, "term_format": "days"},
    "daily": {"schedules": ("amortising", "bullet"), "term_format": "days"},
}


@cache
def fit_open_book(generate_book, quick_study, frequency):
    traits = TRAITS_BY_FREQUENCY[frequency]
    loans = generate_book(observation="open", loan_count=2500, frequency=frequency, **traits).export
    return quick_study(loans), loans


@pytest.mark.parametrize("frequency", TRAITS_BY_FREQUENCY)
def test_sql_gives_each_loan_its_term_in_the_books_period(
    engine, generate_book, quick_study, frequency
):
    study, loans = fit_open_book(generate_book, quick_study, frequency)
    assert study.timing.period != "month"
    table = lw.inspect(loans.gather_every(10), study.model).table.frame
    assert assert_sql_matches_python(engine, study.model, table, "logit")["pd"].n_unique() > 100


def test_inspect_writes_a_table_that_the_sql_can_score(engine, timing_model_and_loans, tmp_path):
    model, loans = timing_model_and_loans
    applicants = loans[:50].drop("id", "issue_date", "status").rename({"amount": "AMOUNT"})
    applicants.with_columns(pl.col("grade").str.to_lowercase()).write_csv(tmp_path / "new.csv")
    lw.inspect(tmp_path / "new.csv", model).save(tmp_path / "typed.parquet")
    scores = assert_sql_matches_python(
        engine, model, pl.read_parquet(tmp_path / "typed.parquet"), "logit"
    )
    assert scores.equals(model.score(tmp_path / "new.csv", using="logit", only=["pd", "score"]))


def test_sql_bin_edges_are_exact_doubles(engine, quick_study):
    rng = np.random.default_rng(0)
    x = rng.choice([0.05, 5.0, 2e7], 900)
    loans = pl.DataFrame(
        {"x": x, "bad": 1 * (rng.random(900) < 0.1 + 0.3 * (x > 1) + 0.3 * (x > 9))}
    )
    model = quick_study(loans, bins={"x": {"edges": [0.1, 16777217]}}).model
    table = pl.DataFrame(
        {"x": [np.nextafter(0.1, 0), 0.1, 0.10000000149011612, 16777216, 16777217]}
    )
    low, *middle, high = assert_sql_matches_python(
        engine, model, table.with_row_index("id").cast({"id": int}), "scorecard"
    )["score"]
    assert low > middle[0] == middle[1] == middle[2] > high


def run_expressions(engine, expressions, table):
    sql, names = SqlBuilder(engine.dialect), {name: name for name in table.columns}
    read = sql.build_select(
        {column: sql.read_column(column, "number") for column in names}, exp.to_table("loans")
    )
    columns = {name: sql.translate(expression, names) for name, expression in expressions.items()}
    return np.array(
        engine.run(sql.build_select(columns, read).sql(engine.dialect), table), dtype=float
    )


@settings(max_examples=3)
@given(
    st.lists(st.floats(-1e300, 1e300, allow_subnormal=False), min_size=100, max_size=100),
    st.integers(0, 99),
)
def test_every_literal_reads_back_exactly(engine, values, seed):
    values = values + np.random.default_rng(seed).lognormal(0, 8, 300).tolist()
    actual = run_expressions(
        engine,
        {f"n{index}": value for index, value in enumerate(values)},
        pl.DataFrame({"a": [1.0]}),
    )
    assert actual[0].tolist() == values


def test_every_operator_agrees_on_edge_cases(engine):
    points = [None, np.inf, -2.5, -2.0, -1.0, 0.0, 0.5, 1.0, 1.5, 2.5, 3.0]
    table = pl.DataFrame([(a, b) for a in points for b in points], ["a", "b"], orient="row")
    formulas = ["a + b", "a - b", "a * b", "a / b", "a ^ b", "log(a)", "exp(400 * a)", "abs(-a)"]
    formulas += ["sqrt(a)", "a < b", "a >= b", "a != b", "a == 0 and b > 0", "blank_if(a > b, a)"]
    a, b = ("number", "a"), ("number", "b")
    others = [(name, a) for name in ("round", "signed_log", "missing")]
    others += [("fill", a, b), ("clip", a, -1.0, 2.0), ("if", a, b, 7.0)]
    expressions = {
        f"e{index}": expression
        for index, expression in enumerate(
            [*(parse_expression(expression, str) for expression in formulas), *others]
        )
    }
    finite = table.select(pl.when(pl.all().is_finite()).then(pl.all()))
    actual = run_expressions(engine, expressions, table)
    np.testing.assert_allclose(
        actual, evaluate_to_frame(expressions, finite).to_numpy(), rtol=1e-13, atol=1e-300
    )


def test_thousand_trees_and_the_deepest_one_run(engine, generate_bureau_loans, bureau_study):
    stored = bureau_study.model.model_dump() | {"reasons": None}
    term = [tree_term.name for tree_term in bureau_study.model.default.recipe.terms["trees"]].index(
        "age"
    )
    chain = Tree(
        term=[term] * 63,
        threshold=np.arange(80.5, 18, -1),
        left=[*range(1, 63), -64],
        right=range(-1, -64, -1),
        value=np.linspace(-1, 1, 64),
        rows=[1] * 64,
    )
    stump = Tree(
        term=[term], threshold=[40], left=[-1], right=[-2], value=[1e-3, -1e-3], rows=[1, 1]
    )
    stored["default"]["models"]["boosting"] = TreeEnsemble(
        trees=[chain, *[stump] * 1000]
    ).model_dump()
    model = type(bureau_study.model).model_validate(stored)
    assert (
        assert_sql_matches_python(engine, model, generate_bureau_loans(300), "boosting")[
            "pd"
        ].n_unique()
        > 50
    )


def test_model_of_the_first_format_exports(engine):
    directory = Path(__file__).parents[1] / "formats" / "1"
    model = lw.load(directory / "model.json")
    assert_sql_matches_python(
        engine, model, lw.inspect(directory / "scored.csv", model).table.frame, "boosting"
    )


def test_missing_column_is_an_error_and_not_a_text(engine, generate_bureau_loans, bureau_study):
    query = lw.export(bureau_study.model, engine.dialect, using="scorecard")
    with pytest.raises(Exception, match="select"):
        engine.run(query, generate_bureau_loans(10).drop("select"))


def test_identifiers_are_quoted_and_invalid_options_are_reported(bureau_study):
    query = lw.export(bureau_study.model, "postgres", table='risk.new "loans"', id_column="key")
    assert 'FROM "risk"."new ""loans""" AS t' in query and 't."key" AS "id"' in query
    with pytest.raises(lw.LoanwrightError, match="Did you mean 'postgres'"):
        lw.export(bureau_study.model, "postgresql")
    with pytest.raises(lw.LoanwrightError, match="no PD model 'forest'"):
        lw.export(bureau_study.model, "duckdb", using="forest")
