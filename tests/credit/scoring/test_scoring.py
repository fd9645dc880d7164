import datetime as dt
import json
import subprocess
import sys

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import loanwright as lw
from loanwright.credit.generator import APPLICATION_COLUMNS, render_untidy_csv


@pytest.fixture(scope="module")
def model_path(book_study, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.json"
    path.write_text(book_study.model.model_dump_json())
    return path


@pytest.fixture(scope="module")
def model(model_path):
    return lw.load(model_path)


@pytest.fixture(scope="module")
def applicants():
    return lw.generate_loans(300, seed=5).loans.select(APPLICATION_COLUMNS)


@pytest.mark.parametrize("using", ["logit", "scorecard", "boosting"])
def test_reloaded_model_and_untidy_file_give_the_same_scores(
    book_study, model, applicants, write, using
):
    untidy = write(render_untidy_csv(applicants).upper())
    assert_frame_equal(
        model.score(untidy, using=using),
        book_study.model.score(applicants, using=using),
        rel_tol=1e-12,
    )


@given(
    rows=st.lists(st.integers(0, 299), min_size=1, max_size=4),
    columns=st.permutations(APPLICATION_COLUMNS),
    using=st.sampled_from(["logit", "scorecard", "boosting"]),
)
def test_score_depends_on_the_row_and_the_model_only(model, applicants, rows, columns, using):
    subset = model.score(applicants[rows].select(columns), using=using)
    assert_frame_equal(subset, model.score(applicants, using=using)[rows], check_exact=True)


def test_missing_column_is_rejected_and_an_unused_one_is_not_read(model, applicants):
    with pytest.raises(lw.LoanwrightError, match="lacks 'bureau_score'"):
        model.score(applicants.drop("bureau_score"))
    scores = model.score(
        applicants.drop("loan_id", "gender").with_columns(seen=pl.lit("03/04/2020"))
    )
    assert scores["id"].to_list() == list(range(1, 301))


@pytest.mark.parametrize(
    ("name", "factor", "rows"),
    [
        ("interest_rate", 100, 300),
        ("interest_rate", 100, 1),
        ("income", 100, 300),
        ("income", 0.01, 1),
        ("utilisation", 100, 1),
    ],
)
def test_column_on_another_scale_is_rejected(model, applicants, name, factor, rows):
    rescaled = applicants[:rows].with_columns(pl.col(name) * factor)
    with pytest.raises(lw.LoanwrightError, match=f"'{name}' is on another scale"):
        model.score(rescaled)
    assert model.score(rescaled, trust_scale=True).height == rows


def test_term_in_years_is_scored_in_months(flagged):
    loans = flagged(term=["36", "60"] * 300)
    model = lw.study(loans).model
    in_years = loans.with_columns(pl.col("term").replace({"36": "3 years", "60": "5 years"}))
    assert_frame_equal(model.score(in_years, using="logit"), model.score(loans, using="logit"))

    with pytest.raises(lw.LoanwrightError, match="'term' is on another scale"):
        model.score(loans.with_columns(term=3), using="logit")


def test_ids_are_preserved_verbatim(model, applicants):
    ids = ["1e5", "ABC", "abc", "007"]
    renamed = applicants[:4].drop("loan_id").with_columns(application_id=pl.Series(ids))
    assert model.score(renamed)["id"].to_list() == ids


def test_one_applicant_may_be_a_dict(model, applicants):
    assert_frame_equal(model.score(applicants.row(0, named=True)), model.score(applicants[:1]))
    with pytest.raises(lw.LoanwrightError, match="Cannot read this int"):
        model.score(5)


def test_applicant_with_no_issue_date_is_scored_as_of_a_date(narrow_loans, quick_study):
    loans = (
        narrow_loans[:2500]
        .drop("total_paid", "recoveries")
        .with_columns(
            first_credit=pl.col("issue_date").dt.offset_by(
                pl.format("-{}mo", pl.col("bureau_score") - 400)
            )
        )
    )
    model = quick_study(loans, drop=["bureau_score", "grade", "interest_rate"]).model
    applicants = loans[:5].with_columns(issue_date=dt.date(2020, 5, 1))
    undated = model.score_with_notes(
        applicants.drop("issue_date"), as_of="2020-05-17", using="logit"
    )
    assert_frame_equal(undated.frame, model.score(applicants, using="logit"))
    assert "5 rows with no issue date" in " ".join(undated.notes)
    assert (
        model.score(applicants.drop("issue_date"), as_of="2016-01-01", using="logit")["pd"]
        != undated.frame["pd"]
    ).any()


def test_special_characters_in_names_round_trip(flagged, tmp_path):
    loans = flagged(800).with_columns(
        pl.col("purpose").replace("home", "owner's flat"),
        a=pl.col("age") % 7,
        b=pl.col("age") % 5,
        c=pl.col("age") % 3,
        d=pl.col("age") % 11,
    )
    renamed = loans.clone()
    renamed.columns = [
        "loan amount",
        "loan_amount",
        "收入",
        "bad",
        'rate "apr"',
        "^.*$",
        "*",
        "âge",
    ]
    options = {"learners": {"logit": {"ridge": 0}, "boosting": {"trees": 5}}, "protected_age": 0}
    lw.study(renamed, roles={"amount": ""}, **options).save(tmp_path)
    expected = lw.study(loans, **options).model.score(loans, using="logit")
    assert_frame_equal(
        lw.score(tmp_path / "model.json", renamed, using="logit")["id", "pd"],
        expected["id", "pd"],
        rel_tol=1e-7,
    )


def test_inspect_types_a_file_by_the_models_rules(model, write):
    frame = lw.inspect(write("Purpose,branch,income / CAR,007,"), model).table.frame
    assert (frame.columns, frame.row(0)) == (["purpose", "branch", "income"], ("car", "007", None))


def test_scoring_imports_no_fitting_library(model_path, applicants, tmp_path):
    applicants.write_csv(tmp_path / "a.csv")
    script = "import sys, loanwright as lw; lw.score(*sys.argv[1:], using='boosting')"
    script += "; print(*sys.modules)"
    run = subprocess.run(
        [sys.executable, "-c", script, model_path, tmp_path / "a.csv"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert {"scipy", "sklearn", "lightgbm", "matplotlib", "numba", "pandas"}.isdisjoint(
        run.stdout.split()
    )


def test_newer_or_truncated_model_is_rejected(model_path, write):
    text = model_path.read_text()
    for corrupted, cause in (
        (text.replace('"format_version":7', '"format_version":9'), "format_version 9"),
        (text[:900], "not valid JSON"),
        ("[]", "not written by"),
    ):
        with pytest.raises(lw.LoanwrightError, match=cause):
            lw.load(write(corrupted, "model.json"))


@given(
    st.randoms(use_true_random=False),
    st.sampled_from([None, -7, 10**9, "x", [], {}, ["exec", "1"]]),
)
def test_corrupt_model_is_rejected_or_scores_validly(model_path, applicants, random, invalid_value):
    node = stored = json.loads(model_path.read_text())
    while True:
        key = random.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not isinstance(node[key], dict | list) or not node[key] or random.random() < 0.1:
            break
        node = node[key]
    node[key] = invalid_value
    path = model_path.with_name("damaged.json")
    path.write_text(json.dumps(stored))
    try:
        scores = lw.score(path, applicants[:5])
    except lw.LoanwrightError as error:
        assert ".json" in str(error) or "'" in str(error)
    else:
        assert scores["pd"].is_between(0, 1).all()


def test_only_selects_any_single_output(model, generated):
    loans = generated.loans[-50:]
    all_scores = model.score(loans)
    for name in all_scores.columns[1:]:
        assert_frame_equal(model.score(loans, only=name), all_scores["id", name], check_exact=True)
    with pytest.raises(lw.LoanwrightError, match="Did you mean 'npv'"):
        model.score(loans, only=["pd", "npvv"])
