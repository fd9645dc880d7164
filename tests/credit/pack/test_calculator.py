"""The workbook's formulas, recalculated by a spreadsheet program, give the scores of `score`."""

import ironcalc
import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from spreadsheets import needs_libreoffice, recalculate_with_libreoffice

import loanwright as lw
from loanwright.credit.pack.workbook import build_layouts, build_sheets
from loanwright.reporting.formula_sheets import Entry, render_formula_sheets

RESULTS = {"score": pl.Int64, "pd": pl.Float64, "rating": pl.Int64, "warnings": pl.String}


def write_workbook(path, study, header, rows, row_count=None, form=None):
    """Write the workbook with `rows` pasted into Applicants, and `form` typed into Calculator."""
    sheets = build_sheets(study, row_count or len(rows))
    layouts = build_layouts(study, sheets)
    sheets["Applicants"] = dict.fromkeys(header, "General"), rows
    columns, cells = sheets["Calculator"]
    cells = [
        [(form or {}).get(row[0]) if isinstance(cell, Entry) else cell for cell in row]
        for row in cells
    ]
    path.write_bytes(render_formula_sheets(sheets | {"Calculator": (columns, cells)}, layouts))
    return path


def calculate_scores(tmp_path, study, applicants, rows=None):
    path = write_workbook(tmp_path / "a.xlsx", study, applicants.columns, rows or applicants.rows())
    output = recalculate_with_libreoffice(path)
    scores = pl.read_excel(output, sheet_name="Scores", infer_schema_length=0)[: applicants.height]
    return scores.with_columns(
        pl.col(name).replace("", None).cast(RESULTS[name]) for name in RESULTS
    )


def check_scores(actual, study, applicants):
    model = study.model
    expected = model.score(applicants, using="scorecard", trust_scale=True)
    for name in ("score", "rating"):
        assert actual[name].to_list() == expected[name].to_list()
    card_pd = expit(model.scale.to_log_odds(expected["score"].to_numpy()))
    np.testing.assert_allclose(actual["pd"], card_pd if model.timing else expected["pd"], atol=1e-8)
    points = actual.select(pl.col("^.*: points$").cast(pl.Int64)).sum_horizontal()
    assert (points + model.scorecard.base).to_list() == expected["score"].to_list()
    # `score` also warns of the inputs of its other models.
    prefixes = ("every input", *(f"{name} " for name in model.pd_inputs["scorecard"]))
    assert actual["warnings"].to_list() == [
        "; ".join(part for part in (text or "").split("; ") if part.startswith(prefixes)) or None
        for text in expected["warnings"]
    ]


def round_near_codes(applicants, model):
    """A spreadsheet tests equality to 15 digits, and has no subnormal numbers."""
    for name in model.pd_inputs["scorecard"]:
        for code in (0, *model.inputs[name].codes) * applicants[name].dtype.is_float():
            is_near = (applicants[name] - code).abs() < 1e-12
            applicants = applicants.with_columns(applicants[name].set(is_near, code))
    return applicants


@pytest.fixture(scope="module")
def messy_loans():
    """Loans with units, words among numbers, dates, a flag, bands of age and odd levels."""
    rng, row_count = np.random.default_rng(0), 6000
    level = rng.integers(6, size=row_count)
    years, share = rng.integers(0, 9, row_count), rng.integers(0, 100, row_count)
    is_new, flag = rng.random(row_count) < 0.1, rng.integers(2, size=row_count)
    band, opened = rng.integers(4, size=row_count), rng.integers(30, 4000, row_count)
    bureau, debt = rng.integers(500, 800, row_count), rng.integers(0, 30, row_count) * 100
    income = rng.integers(0, 12, row_count) * 1000
    issued = np.datetime64("2020-01-01") + rng.integers(700, size=row_count)
    log_odds = 0.3 * level - 0.15 * years + share / 80 + flag - 0.4 * band - opened / 2500
    log_odds += np.where(is_new, 1, (650 - bureau) / 120) + 2 * np.minimum(debt / (income + 1), 1)
    return pl.DataFrame(
        {
            "id": np.arange(row_count),
            "issue_date": issued,
            "first_account": issued - opened,
            "home": np.array(["a*", "ab", "Rent", "=1+1", "<r>x</r>", "Own outright"])[level],
            "tenure": [f"{count} years" for count in years],
            "utilisation": [f"{percent}%" for percent in share],
            "bureau": np.where(is_new, "New", bureau.astype(str)),
            "has_guarantor": flag,
            "age": np.array(["18-24", "25-44", "45-64", "65+"])[band],
            "debt": debt,
            "income": income,
            "bad": (log_odds - 2 + rng.logistic(size=row_count) > 0).astype(int),
        }
    )


@pytest.fixture(scope="module")
def messy_study(messy_loans, quick_study):
    derived = {"burden": {"formula": "debt / income * 3"}}
    bins = {"burden": {"edges": [0.3, 0.6, 0.9, 1.2]}}
    inputs = {
        "income": {"range": [0, 9000], "out_of_range": "clip", "missing": 4000},
        "home": {"unseen": "worst"},
    }
    return quick_study(messy_loans, derived=derived, bins=bins, inputs=inputs, using="scorecard")


def test_the_saved_form_scores_typed_values_and_detects_edited_points(
    messy_study, messy_loans, tmp_path
):
    messy_study.save(tmp_path)
    workbook = ironcalc.load_from_xlsx(str(tmp_path / "scorecard.xlsx"), "en", "UTC")
    sheet = [item["name"] for item in workbook.get_worksheets_properties()].index("Calculator")
    rows = {workbook.get_cell_value(sheet, row, 1): row for row in range(40, 0, -1)}
    applicant = messy_loans.filter(home="Rent").row(0, named=True)
    for name in messy_study.model.pd_inputs["scorecard"]:
        workbook.set_user_input(sheet, rows[name], 2, str(applicant[name]))
    workbook.evaluate()
    expected = messy_study.model.score(applicant).row(0, named=True)
    for label in ("Score", "PD", "Rating"):
        actual = workbook.get_cell_value(sheet, rows[label], 2)
        assert actual == pytest.approx(expected[label.lower()])
    assert not workbook.get_cell_value(sheet, rows["Score"] - 1, 1)
    workbook.set_user_input(0, 4, 3, "99")
    workbook.evaluate()
    assert "points were edited" in workbook.get_cell_value(sheet, rows["Score"] - 1, 1)


def test_pasted_rows_get_the_points_of_their_pairs(pair_study, pair_loans, tmp_path):
    applicants = pair_loans[:60].with_columns(pair_loans["home"][:60].scatter([0, 1], [None, "x"]))
    path = write_workbook(tmp_path / "a.xlsx", pair_study, applicants.columns, applicants.rows())
    workbook = ironcalc.load_from_xlsx(str(path), "en", "UTC")
    workbook.evaluate()
    sheet = [item["name"] for item in workbook.get_worksheets_properties()].index("Scores")
    actual = [workbook.get_cell_value(sheet, row, 2) for row in range(2, 62)]
    assert pair_study.scorecard.pairs
    assert actual == pair_study.model.score(applicants)["score"].to_list()


@pytest.mark.accuracy
@needs_libreoffice
@pytest.mark.parametrize("name", ["bureau", "book"])
def test_edges_codes_blanks_and_unseen_levels(
    request, name, generate_bureau_loans, generated, generate_edge_cases, tmp_path
):
    study = request.getfixturevalue(f"{name}_study")
    loans = generate_bureau_loans(300, 1) if name == "bureau" else lw.read(generated.loans[:300])
    applicants = round_near_codes(generate_edge_cases(study.model, loans, 600), study.model)
    applicants = pl.concat([applicants, applicants.clear(1).with_columns(applicants[:1, 0])])
    check_scores(calculate_scores(tmp_path, study, applicants), study, applicants)


@pytest.mark.accuracy
@needs_libreoffice
def test_raw_texts_are_read_as_score_reads_them(messy_study, messy_loans, tmp_path):
    assert len(messy_study.scorecard.variables) >= 8
    rng, applicants = np.random.default_rng(1), messy_loans[:600]
    replacements = {
        "home": [" RENT ", "rent.", "own_outright", "a?", "*", "A*", "N/A", "NA", None],
        "tenure": ["1 year", "90 years", "n/a", "-", None],
        "utilisation": ["900%", "12.5%", "unknown"],
        "bureau": ["NEW", " new ", "#N/A", "7e2", "5"],
        "has_guarantor": ["Yes", "no", "TRUE", "7"],
        "age": ["unknown", None],
        "income": ["-5", "1e9", None],
        "first_account": ["9999-12-31", "1950-02-28", None],
    }
    for name, texts in replacements.items():
        sampled = pl.Series(texts).gather(rng.integers(len(texts), size=applicants.height))
        is_kept = pl.Series(rng.random(applicants.height) < 0.7)
        applicants = applicants.with_columns(
            applicants[name].cast(pl.String).zip_with(is_kept, sampled)
        )
    check_scores(calculate_scores(tmp_path, messy_study, applicants), messy_study, applicants)


@pytest.mark.accuracy
@needs_libreoffice
def test_car_loans(real_file, quick_study, tmp_path):
    study = quick_study(path := real_file("auto/accepts.csv.xz"), target="bad")
    applicants = lw.read(path).gather_every(6)
    check_scores(calculate_scores(tmp_path, study, applicants), study, applicants)


@pytest.mark.accuracy
@needs_libreoffice
def test_the_form_and_invalid_cells(messy_study, messy_loans, tmp_path):
    applicant = messy_loans.row(0, named=True)
    changes = [{}, {"bureau": "7oo"}, {"bureau": "1-2"}, {"first_account": "03/04/2019"}, {}]
    rows = [[*(applicant | change).values()] for change in changes]
    path = write_workbook(tmp_path / "a.xlsx", messy_study, applicant, rows, 4, applicant)
    output = recalculate_with_libreoffice(path)
    form = pl.read_excel(output, sheet_name="Calculator", infer_schema_length=0)
    expected = messy_study.model.score(applicant)["score"].item()
    assert dict(form[:, :2].rows())["Score"] == str(expected)
    scores = pl.read_excel(output, sheet_name="Scores", infer_schema_length=0).fill_null("")
    assert scores["score"][:4].to_list() == [str(expected), "", "", ""]
    assert scores["warnings"][1:4].to_list() == [
        *["bureau is not a valid number"] * 2,
        "first_account is not a valid date",
    ]
    assert "has more rows" in scores["id"][4]


@pytest.mark.accuracy
@needs_libreoffice
def test_an_absent_column_gives_no_score(messy_study, messy_loans, tmp_path):
    scores = calculate_scores(tmp_path, messy_study, messy_loans[:2].drop("home"))
    assert scores["score"].to_list() == [None, None]
    assert scores["warnings"][0] == "Applicants must have exactly one column named home"
