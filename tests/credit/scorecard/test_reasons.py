import numpy as np
import polars as pl
import pytest

from loanwright.io.rows import Rows

COLUMNS = ["reason_1", "reason_2", "reason_3", "reason_4"]


@pytest.fixture(scope="module")
def model_and_loans(flagged, quick_study):
    rng = np.random.default_rng(3)
    loans = flagged(6000)
    for name in ("a", "b", "c"):
        loans = loans.with_columns(pl.Series(name, rng.normal(size=6000) + 0.4 * loans["bad"]))
    trees = {"boosting": {"trees": 60, "monotone": False}}
    wording = {"util": {"high": "Your cards are near their limits"}}
    return quick_study(loans, trees, reasons=wording, holdout="none").model, loans


def test_scorecard_reasons_are_the_largest_shortfalls_from_the_mean(model_and_loans):
    model, loans = model_and_loans
    rows, keywords = Rows.from_frame(loans), {"util": "Your", "purpose": "Purpose"}
    bins = model.scorecard.assign_bins(rows)
    points = {
        characteristic.name: np.take(characteristic.points, bins[characteristic.name])
        for characteristic in model.scorecard.characteristics
    }
    shortfalls = pl.DataFrame({name: values.mean() - values for name, values in points.items()})
    assert shortfalls.width == 6
    reasons = model.score(loans, using="scorecard")[COLUMNS]
    for losses, actual in zip(shortfalls[:500].to_dicts(), reasons[:500].rows(), strict=True):
        expected = [
            variable
            for variable in sorted(losses, key=losses.get, reverse=True)
            if losses[variable] > 0
        ][:4]
        assert actual[len(expected) :] == (None,) * (4 - len(expected))
        for name, text in zip(expected, actual, strict=False):
            assert keywords.get(name, name) in text.replace(":", "").split()


@pytest.mark.parametrize("using", ["logit", "scorecard", "boosting"])
def test_first_reason_is_the_single_adverse_input(model_and_loans, using):
    model, _ = model_and_loans
    good = {"age": 60, "util": 0.1, "purpose": "home", "a": -1.0, "b": -1.0, "c": -1.0}
    for change, reason in [
        ({"util": 0.99}, "Your cards are near their limits"),
        ({"age": 21}, "Low age"),
        ({"purpose": "car"}, "Purpose: car"),
        ({"b": 2.5}, "High b"),
    ]:
        assert model.score(good | change, using=using)["reason_1"].item() == reason


@pytest.mark.parametrize("using", ["logit", "scorecard", "boosting"])
def test_contributions_add_up_to_the_prediction(
    generate_bureau_loans, bureau_study, generate_edge_cases, using
):
    default = bureau_study.model.default
    rows = Rows.from_frame(
        generate_edge_cases(bureau_study.model, generate_bureau_loans(200, 4), 600)
    )
    contributions = default.compute_contributions(default.build_matrix(rows, using), using)
    assert np.ptp(default.predict_raw(rows, using) - sum(contributions.values())) < 1e-5


def test_missing_values_codes_and_both_tails_have_distinct_reasons(bureau_study):
    typical = {'rate "apr"': 0.1, "age": 45, "order": 0, "bureau `months`": 100, "收入": 60_000}
    typical |= {"select": "owner's flat", "noise": 0}
    for change, reason in [
        ({"age": 18}, "Low age"),
        ({"age": 79}, "High age"),
        ({"order": 98}, "Special code for order"),
        ({"收入": None}, "No 收入 given"),
    ]:
        assert reason in bureau_study.model.score(typical | change, using="scorecard").row(0)


@pytest.mark.parametrize("using", ["logit", "boosting"])
def test_column_is_one_reason_however_many_terms_it_has(generate_bureau_loans, bureau_study, using):
    scores = bureau_study.model.score(generate_bureau_loans(2000, 5), using=using)
    for row in scores[COLUMNS].rows():
        assert sum("收入" in text for text in row if text) <= 1
    assert scores["reason_4"].count() > 100


@pytest.mark.parametrize("using", ["logit", "boosting"])
def test_special_code_affects_neither_other_values_nor_the_range(coded_model, using):
    new = pl.DataFrame({"age": 40, "purpose": "car", "util": [0.05, 0.95, -9]})
    scores = coded_model.score_with_notes(new, using=using)
    assert scores.frame["pd"].to_list() == pytest.approx([0.14, 0.70, 0.39], abs=0.11)
    assert "High utilisation" not in scores.frame.row(0) and "outside" not in str(scores.notes)
    assert "outside" in str(coded_model.score_with_notes(new.with_columns(util=-0.5)).notes)


@pytest.fixture(scope="module")
def coded_model(flagged, quick_study):
    loans = flagged(5000)
    loans = loans.with_columns(loans["util"].scatter(range(400), -9))
    return quick_study(loans, {"boosting": {"trees": 80}}).model
