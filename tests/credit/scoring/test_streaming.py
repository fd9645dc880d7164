"""A file read in many small batches, and one applicant alone, score as the whole frame does."""

from functools import partial

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import loanwright as lw
from loanwright.credit.scoring import applicant_file
from loanwright.io import batches

read_csv = partial(pl.read_csv, infer_schema_length=None)


@pytest.fixture
def score_in_batches(monkeypatch, tmp_path):
    def score_file(model, path, out="scores.parquet", **options):
        stages = []
        with monkeypatch.context() as patch:
            patch.setattr(batches, "BATCH_BYTES", 9000)
            patch.setattr(batches, "BATCH_CELLS", 2000)
            written = model.score_to(tmp_path / out, path, stages.append, **options)
        assert len(stages) > 2
        scores = (read_csv if out.endswith("csv") else pl.read_parquet)(tmp_path / out)
        assert scores.height == written.rows
        return scores, written.notes

    return score_file


@pytest.fixture(scope="module")
def model(bureau_study):
    return bureau_study.model


@pytest.fixture(scope="module")
def applicants(generate_bureau_loans):
    return generate_bureau_loans(1000, seed=6)


STYLES = {
    "plain": lambda frame: frame.write_csv(),
    "windows": lambda frame: (
        "\ufeff" + frame.write_csv(line_terminator="\r\n", quote_style="always")
    ),
    "european": lambda frame: frame.write_csv(separator=";", decimal_comma=True),
    "titled": lambda frame: f"Applicants\n\n{frame.write_csv()}\nTotal: 1000\n",
    "breaks in cells": lambda frame: frame.with_columns(remark=pl.lit('a\n"b",\nc')).write_csv(),
    "no last break": lambda frame: frame.write_csv(separator="\t").rstrip("\n"),
}


def test_unlabelled_total_row_in_the_last_batch_is_skipped(
    model, applicants, score_in_batches, tmp_path
):
    name = next(
        column.name for column in applicants if column.dtype == pl.Float64 and column.min() >= 0
    )
    pl.concat([applicants, applicants.select(pl.sum(name))], how="diagonal").write_csv(
        path := tmp_path / "new.csv"
    )
    scores, notes = score_in_batches(model, path)
    assert_frame_equal(scores, model.score(applicants))
    assert any("a total" in note for note in notes)


@pytest.mark.parametrize("style", STYLES)
def test_batched_csv_scores_match_the_frame(model, applicants, score_in_batches, tmp_path, style):
    (path := tmp_path / "new.csv").write_bytes(STYLES[style](applicants).encode())
    assert_frame_equal(score_in_batches(model, path)[0], model.score(applicants))


@pytest.mark.parametrize("out", ["scores.csv", "scores.parquet"])
def test_batched_parquet_scores_and_notes_match_the_frame(
    model, applicants, score_in_batches, tmp_path, out
):
    applicants = applicants.drop("id").with_columns(pl.col("select").replace("租房", "boat"))
    applicants.write_parquet(path := tmp_path / "new.parquet")
    scores, notes = score_in_batches(model, path, out)
    expected = model.score_with_notes(applicants)
    assert_frame_equal(scores, expected.frame)
    assert notes == expected.notes and scores["id"].to_list() == list(range(1, 1001))


@pytest.mark.parametrize("out", ["scores.csv", "scores.parquet"])
@pytest.mark.parametrize("last_id", ["007", "X1"])
def test_id_that_is_not_a_number_may_come_last(
    model, applicants, score_in_batches, tmp_path, out, last_id
):
    applicants = applicants.with_columns(pl.col("id").cast(pl.String).replace("1999", last_id))
    applicants.write_csv(path := tmp_path / "new.csv")
    score_in_batches(model, path, out)
    assert lw.read(tmp_path / out, types={"id": "text"})["id"].equals(applicants["id"])


def test_last_row_can_resolve_an_ambiguous_comma(model, applicants, score_in_batches, tmp_path):
    applicants = applicants.with_columns(
        applicants["收入"].clip(1000, 999_999).scatter(999, 1_234_567)
    )
    texts = [value and f"{value:,.0f}" for value in applicants["收入"]]
    applicants.with_columns(pl.Series("收入", texts)).write_csv(path := tmp_path / "new.csv")
    assert_frame_equal(score_in_batches(model, path)[0], model.score(applicants))


def test_error_in_a_late_batch_names_its_line_and_keeps_old_output(
    model, applicants, score_in_batches, tmp_path
):
    (tmp_path / "scores.csv").write_text("earlier")
    ages = applicants["age"].cast(pl.String).scatter(900, "forty")
    applicants.with_columns(ages).write_csv(path := tmp_path / "new.csv")
    with pytest.raises(lw.LoanwrightError, match=r"line 902.*forty"):
        score_in_batches(model, path, "scores.csv")
    applicants.with_columns(pl.col("收入") * 100).write_csv(path)
    with pytest.raises(lw.LoanwrightError, match="another scale"):
        score_in_batches(model, path, "scores.csv")
    assert (tmp_path / "scores.csv").read_text() == "earlier"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new.csv", "scores.csv"]


@pytest.mark.parametrize("max_cached_cells", [0, 10**6])
def test_as_of_date_is_inferred_from_every_batch(
    open_book, open_study, score_in_batches, tmp_path, monkeypatch, max_cached_cells
):
    monkeypatch.setattr(applicant_file, "MAX_CACHED_CELLS", max_cached_cells)
    loans = open_book.loans[:600].sort("issue_date")
    loans.write_csv(path := tmp_path / "tape.csv")
    expected = open_study.model.score(loans)
    assert_frame_equal(score_in_batches(open_study.model, path)[0], expected)
    assert expected["remaining_loss"].sum() > 0


@pytest.mark.parametrize("using", ["logit", "scorecard", "boosting"])
def test_dict_scores_as_its_row_does(model, applicants, generate_edge_cases, using):
    table = generate_edge_cases(model, applicants, 120)
    single_rows = [model.score(row, using=using, trust_scale=True) for row in table.to_dicts()]
    assert_frame_equal(pl.concat(single_rows), model.score(table, using=using, trust_scale=True))


def test_dict_of_texts_scores_as_the_file_does(book_study, generated):
    loans = generated.loans[:25][
        ["loan_id", "issue_date", *{*book_study.model.columns()} - {"issue_date"}]
    ]
    single_rows = [book_study.model.score(row) for row in loans.cast(pl.String).to_dicts()]
    assert_frame_equal(pl.concat(single_rows), book_study.model.score(loans))
