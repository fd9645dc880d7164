from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import loanwright as lw
from loanwright.credit.settings import read_settings

*VERSIONS, HISTORY_VERSION, CALIBRATED_VERSION, ENSEMBLE_VERSION = sorted(
    Path(__file__).with_name("formats").iterdir()
)
"""Formats 1 to 4 are models of tapes. Format 5 is one of a history, with a related table, and
format 6 a calibrated one with inferred rejects, whose settings pin its card. Format 7 has an
ensemble, and a card with pairs."""


@pytest.mark.parametrize("directory", VERSIONS, ids=lambda path: path.name)
@pytest.mark.parametrize("using", ["logit", "boosting"])
def test_stored_model_reproduces_its_scores(directory, using):
    stored = lw.read(directory / "scored.csv")
    scores = lw.score(directory / "model.json", directory / "scored.csv", using=using)
    expected = stored.select(f"^{using}_.*$").rename(lambda name: name.removeprefix(f"{using}_"))
    assert {"pd", "expected_loss"} <= set(expected.columns)
    assert_frame_equal(
        scores[expected.columns], expected, rel_tol=1e-10, abs_tol=1e-10, check_dtypes=False
    )


@pytest.mark.parametrize("directory", VERSIONS[2:], ids=lambda path: path.name)
def test_stored_scorecard_reproduces_points_reasons_and_psi(directory):
    stored = lw.read(directory / "scored.csv")
    scores = lw.score(directory / "model.json", directory / "scored.csv", using="scorecard")
    for name in ("score", "rating", "reason_1", "reason_2"):
        assert scores[name].to_list() == stored[f"scorecard_{name}"].to_list()
    drift = lw.monitor(directory / "model.json", directory / "scored.csv").score.psi
    assert drift == pytest.approx(stored["score_psi"][0])


def test_stored_neural_network_reproduces_its_scores():
    directory = VERSIONS[1]
    scores = lw.score(directory / "model.json", directory / "scored.csv", returns="sinh-arcsinh")
    assert scores["return_q10"].to_list() == pytest.approx(
        lw.read(directory / "scored.csv")["net_q10"].to_list()
    )


@pytest.mark.parametrize("directory", VERSIONS, ids=lambda path: path.name)
def test_stored_settings_still_run_a_study(directory, generated, generate_book):
    loans = generated.loans[:1500]
    if directory.name == "4":
        traits = {"term_format": "maturity_date", "personal_data": "obvious", "loan_count": 1500}
        loans = generate_book(**traits).export.with_columns(loans["branch"])
    study = lw.study(loans, settings=directory / "study.toml")
    assert study.data.excluded["branch"] == "Dropped on request"
    assert "burden" in study.default.treatments
    assert len(study.model.default.models["boosting"].trees) == 12


def test_stored_history_model_reproduces_its_scores_and_provisions():
    files = {path.stem: path for path in HISTORY_VERSION.iterdir()}
    inputs = {"history": files["history"], "related": [files["enquiries"]]}
    scores = lw.score(files["model"], files["loans"], **inputs)
    loans = lw.compute_provisions(
        files["model"], files["loans"], scenarios=files["scenarios"], **inputs
    ).loans
    actual = scores.join(loans.select("id", "stage", "ecl"), on="id", maintain_order="left")
    expected = lw.read(files["scored"])
    assert {"pd", "remaining_pd", "lgd", "score", "reason_1", "ecl"} <= set(expected.columns)
    assert_frame_equal(actual[expected.columns], expected, rel_tol=1e-9, check_dtypes=False)


def test_stored_history_settings_name_their_files():
    settings = read_settings(HISTORY_VERSION / "study.toml")
    paths = settings.file, settings.history, settings.related["enquiries"].file
    assert [Path(path).is_file() for path in paths] == [True] * 3
    assert settings.macro_signs == {"unemployment_rate": 1}


def test_stored_calibrated_model_reproduces_its_scores_and_fingerprint():
    expected = pl.read_csv(CALIBRATED_VERSION / "scored.csv", schema_overrides={"fingerprint": str})
    scores = lw.score(CALIBRATED_VERSION / "model.json", CALIBRATED_VERSION / "loans.csv")
    assert {"pd", "score", "grade", "reason_1", "fingerprint"} <= set(expected.columns)
    assert_frame_equal(scores[:40][expected.columns], expected, rel_tol=1e-9, check_dtypes=False)


def test_stored_pinned_settings_reproduce_the_card():
    stored = lw.load(CALIBRATED_VERSION / "model.json")
    model = lw.study(CALIBRATED_VERSION / "study.toml").model
    cards = [x.scorecard for x in (stored, model)]
    points = [{item.name: item.points for item in card.characteristics} for card in cards]
    assert (cards[0].base, points[0]) == (cards[1].base, points[1])
    assert model.parent == stored.parent


@pytest.mark.parametrize("using", ["ensemble", "scorecard"])
def test_stored_ensemble_and_pairs_reproduce_their_scores(using):
    stored = pl.read_csv(ENSEMBLE_VERSION / "scored.csv", schema_overrides={"fingerprint": str})
    expected = stored.filter(using=using).drop("using")
    scores = lw.score(ENSEMBLE_VERSION / "model.json", ENSEMBLE_VERSION / "loans.csv", using=using)
    assert_frame_equal(scores[:40][expected.columns], expected, rel_tol=1e-9, check_dtypes=False)
    assert read_settings(ENSEMBLE_VERSION / "study.toml").using == "ensemble"
