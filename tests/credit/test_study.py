import json
import tomllib

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import loanwright as lw


def test_study_recovers_the_generators_truth(generated, book_study):
    truth, scores = generated.truth, book_study.model.score(generated.loans)
    assert book_study.portfolio.default_rate == pytest.approx(generated.default_rate, abs=0.01)
    assert book_study.portfolio.loss_rate == pytest.approx(generated.loss_rate, rel=0.07)
    for using, min_correlation in (("logit", 0.96), ("scorecard", 0.95)):
        pd = book_study.model.score(generated.loans, using=using, only="pd")["pd"]
        assert np.corrcoef(pd, truth["pd"])[0, 1] > min_correlation
    assert (scores["lgd"] - truth["lgd"]).abs().mean() < 0.04
    assert book_study.default.chosen in ("logit", "scorecard", "ensemble")


def test_expected_loss_is_loan_by_loan_and_by_amount(generated, book_study):
    scores, amount = book_study.model.score(generated.loans), generated.loans["loan_amount"]
    loss = (scores["pd"] * scores["ead"] * scores["lgd"] * amount).sum()
    assert book_study.portfolio.expected_loss == pytest.approx(loss)
    assert book_study.portfolio.loss_rate == pytest.approx(loss / amount.sum())


def test_results_have_their_fixed_keys(book_study):
    results = json.loads(book_study.to_json(), parse_constant=pytest.fail)
    assert (results["format_version"], results["data"]["rows"]) == (1, 12_000)
    assert "status" not in results["data"]["excluded"]
    assert 0.7 < results["default"]["models"]["boosting"]["holdout"]["auc"] < 0.8
    assert (results["exposure"]["chosen"], results["severity"]["chosen"]) != (
        "constant",
        "constant",
    )
    assert results["severity"]["mean"] == pytest.approx(0.8, abs=0.03)
    assert results["data"]["holdout"]["kind"] == "latest"


def test_holdout_outcomes_do_not_affect_model_selection(narrow_loans):
    loans = narrow_loans[:3000].drop("total_paid", "recoveries")
    late = pl.col("issue_date") >= pl.date(2016, 1, 1)
    shuffled = loans.with_columns(
        status=pl.when(late).then(pl.col("status").shuffle(0).over(late)).otherwise("status")
    )
    first, second = (
        lw.study(frame, holdout="2016-01-01", as_of="2025-01-01", roles={"principal_repaid": ""})
        for frame in (loans, shuffled)
    )
    assert first.data.excluded == second.data.excluded
    for name in ("logit", "boosting"):
        actual, expected = first.default.models[name], second.default.models[name]
        assert (actual.train, actual.cross_validated, actual.settings) == (
            expected.train,
            expected.cross_validated,
            expected.settings,
        )
        assert actual.holdout.auc > expected.holdout.auc + 0.1


def test_model_is_invariant_to_row_order_column_order_and_frame_library(flagged):
    loans = flagged()
    shuffled = loans.sample(fraction=1, shuffle=True, seed=1).select(reversed(loans.columns))
    second = pd.DataFrame(shuffled.to_dict(as_series=False), index=range(600, 0, -1))
    assert lw.study(loans).model.model_dump() == lw.study(second).model.model_dump()


def test_null_model_is_selected_on_noise(flagged):
    studies = [
        lw.study(flagged(1000, seed).with_columns(pl.col("bad").shuffle(seed))) for seed in range(5)
    ]
    null_studies = [study for study in studies if study.default.chosen == "constant"]
    assert len(null_studies) >= 4
    assert "beats the null model" in repr(null_studies[0])


def test_target_alone_gives_a_pd_model_and_lists_missing_roles(flagged):
    study = lw.study(flagged())
    assert study.model.score(flagged(5)).columns[:4] == ["id", "pd", "score", "rating"]
    assert study.data.unlocks["exposure at default"] == ["amount", "principal_repaid"]
    assert "exposure" not in json.loads(study.to_json())


def test_empty_and_constant_columns_are_listed_and_age_keeps_its_coefficient(write):
    rows = ",1,25,1 / ,1,25,0 / ,1,50,0 / ,1,50,0 / ,1,50,1 / " * 40
    study = lw.study(
        write(f"joint_income,policy,age,bad / {rows}"), learners={"logit": {"ridge": 0}}
    )
    assert list(study.data.excluded) == ["joint_income", "policy"]
    age = study.default.logit.coefficients[1]
    assert (age.term, age.odds_ratio) == ("age", pytest.approx(0.5))


def test_loss_rates_of_zero_one_and_beyond_are_kept():
    secured, lgd = [1, 1, 1, 0, 0, 0] * 30 + [0], [0, 0, 0.6, 0.4, 1, 1] * 30 + [1.1]
    defaults = pl.DataFrame(
        {
            "secured": secured,
            "bad": 1,
            "principal_repaid": 0,
            "recoveries": 100 * (1 - np.array(lgd)),
        }
    )
    repaid = defaults.with_columns(bad=0, principal_repaid=100, recoveries=0.0)
    study = lw.study(pl.concat([defaults, repaid]).with_columns(amount=100))
    assert study.model.score(pl.DataFrame({"secured": [1, 0]}))["lgd"].to_list() == pytest.approx(
        [0.2, 0.8], abs=0.01
    )
    assert study.severity.above_one == 1


def test_unknown_losses_do_not_lower_the_realised_loss(narrow_loans, fit_portfolio):
    loans = narrow_loans[:3000].drop("income", "branch", "grade", "instalment", "total_paid")
    is_unknown = (pl.col("status") == "Charged off") & (pl.col("enquiries") == 0)
    incomplete = loans.with_columns(pl.when(~is_unknown).then("recoveries").alias("recoveries"))
    complete, partial = (
        fit_portfolio(frame).portfolio.finished.realised_loss_rate for frame in (loans, incomplete)
    )
    assert partial == pytest.approx(complete, rel=0.08)


def test_sampling_weights_restore_the_population(flagged):
    population = flagged(20_000)
    sample = population.filter((pl.col("bad") == 1) | (pl.int_range(pl.len()) % 4 == 0))[:4000]
    study = lw.study(sample.with_columns(w=4 - 3 * pl.col("bad")), roles={"weight": "w"})
    assert study.portfolio.default_rate == pytest.approx(population["bad"].mean(), abs=0.015)
    assert study.model.score(population, using="boosting")["pd"].mean() == pytest.approx(
        population["bad"].mean(), abs=0.02
    )


@pytest.mark.parametrize(
    ("bad", "options", "cause"),
    [
        ([0] * 600, {}, "only one class"),
        ([0] * 600, {"bad": 1}, "only one class"),
        ([1] * 5 + [0] * 595, {}, "Too few defaults"),
        (None, {"target": "badd"}, "Did you mean 'bad'"),
        (None, {"drop": ["utl"]}, "Did you mean 'util'"),
        (None, {"holdout": "2020-01-01"}, "needs an issue date"),
        (None, {"holdout": 1.5}, "give a fraction"),
        (None, {"holdout": 0.999}, "too few"),
        (None, {"learners": {"boosting": {"leafs": 4}}}, "leafs: there is no such key"),
    ],
)
def test_invalid_input_is_reported_with_its_cause(flagged, bad, options, cause):
    with pytest.raises(lw.LoanwrightError, match=cause):
        lw.study(flagged(**{"bad": bad} if bad else {}), **options)


def test_with_no_holdout_cross_validation_is_reported(narrow_loans, quick_study):
    study = quick_study(narrow_loans[:1500], holdout="none")
    assert study.default.models["logit"].holdout is None
    assert study.default.without_pricing.models["logit"].rows == 1500
    assert "Cross-validated AUC" in study.to_html()


def test_model_without_pricing_is_the_one_that_drop_saves(generated, narrow_loans, quick_study):
    loans, fixed = narrow_loans[:3000].drop("recoveries"), {"logit": {"ridge": 3}}
    unpriced = quick_study(loans, fixed).default.without_pricing
    assert unpriced.columns == ["interest_rate", "grade", "instalment"]
    dropped = quick_study(loans, fixed, drop=["grade", "interest_rate"])
    assert dropped.default.models["logit"].holdout == unpriced.models["logit"]
    later = generated.loans[3000:].drop(unpriced.columns)
    assert (
        roc_auc_score(generated.truth["defaults"][3000:], dropped.model.score(later)["pd"]) > 0.65
    )


@pytest.fixture(scope="module")
def file_study(tmp_path_factory, narrow_loans):
    narrow_loans[:1200].write_csv(path := tmp_path_factory.mktemp("input") / "loans.csv")
    learners = {"forest": {"trees": 5}, "loss_boosting": {"trees": 5}}
    return lw.study(path, learners=learners, scenarios=2000, seed=3, drop=["branch"], holdout=0.3)


class TestSettingsFile:
    @pytest.fixture
    def saved_study(self, tmp_path, file_study):
        file_study.save(tmp_path)
        return file_study, tmp_path / "study.toml"

    def test_rerun_reproduces_the_study(self, saved_study):
        study, path = saved_study
        rerun = lw.study(path)
        assert (rerun.to_json(), rerun.model.model_dump()) == (
            study.to_json(),
            study.model.model_dump(),
        )
        assert tomllib.loads(path.read_text())["roles"]["issued"] == "issue_date"

    def test_edits_take_effect_and_the_edited_file_is_not_overwritten(self, saved_study):
        _, path = saved_study
        text = path.read_text().replace(
            "[learners.boosting]", "[learners.boosting]\ntrees = 7\nleaves = 3"
        )
        text = text.replace('recoveries = "recoveries"', 'recoveries = ""')
        text = text.replace("[derived]", '[derived.burden]\nformula = "instalment / income"')
        path.write_text(text, encoding="utf-16")
        edited = lw.study(path)
        trees = edited.model.default.models["boosting"].trees
        assert (len(trees), max(len(tree.value) for tree in trees), edited.severity) == (7, 3, None)
        assert "burden" in edited.default.treatments
        edited.save(path.parent)
        assert path.read_text(encoding="utf-16") == text
        with pytest.raises(lw.LoanwrightError, match="is an input"):
            lw.study(path, seed=4).save(path.parent)

    @pytest.mark.parametrize(
        ("text", "cause"),
        [
            ("format_version = 99", "format_version 99"),
            ("seeed = 1", "seeed"),
            ("seed = ", "not valid TOML"),
            ("seed = 1", "names no file"),
        ],
    )
    def test_invalid_file_is_rejected(self, write, text, cause):
        with pytest.raises(lw.LoanwrightError, match=cause):
            lw.study(write(text, "study.toml"))


def test_selection_is_used_only_where_it_predicts_better(quick_study):
    rng = np.random.default_rng(0)

    def run_study(rows, columns, log_odds):
        return quick_study(pl.DataFrame(columns | {"bad": log_odds + rng.logistic(size=rows) > 0}))

    x = rng.normal(size=(800, 40))
    sparse = run_study(
        800, {f"x{index}": column for index, column in enumerate(x.T)}, 1.2 * x[:, 0] - 1
    )
    assert sparse.default.selection.used
    assert "x0" in sparse.model.columns("logit")
    assert len(sparse.model.columns("logit")) <= 4

    grade = rng.integers(0, 4, 20_000)
    rare = run_study(20_000, {"tier": np.array(list("ABCD"))[grade]}, -4.7 + 0.45 * grade)
    assert not rare.default.selection.trail["tier"].kept
    assert (rare.default.selection.used, rare.default.chosen) == (False, "logit")


def test_components_are_a_recipe_step(flagged, quick_study, tmp_path):
    rng = np.random.default_rng(0)
    loans = (
        flagged(1500)
        .with_columns(**{name: pl.col("util") + rng.normal(0, 0.1, 1500) for name in "pqr"})
        .drop("util")
    )
    quick_study(loans, components={"usage": {"columns": list("pqr")}}).save(tmp_path)
    study = lw.study(loans, settings=tmp_path / "study.toml")
    assert next(iter(study.default.importance)) == "usage 1"
    assert {"p", "q", "r"} <= lw.load(tmp_path / "model.json").columns().keys()


def test_trees_cannot_read_the_date_from_a_column_that_was_not_yet_collected():
    rng = np.random.default_rng(0)
    early = np.arange(4000) < 2000
    columns = {
        "issued": np.where(early, "2008-06-15", "2012-06-15"),
        "noise": rng.normal(size=4000),
    }
    loans = pl.DataFrame(
        columns
        | {
            "late_arrival": np.where(early, np.nan, rng.normal(size=4000)),
            "bad": rng.random(4000) < np.where(early, 0.4, 0.1),
        }
    )
    models = lw.study(loans, holdout="none").default.models
    # Knowing the era would cut the log-loss by 0.06.
    assert max(model.standing.gap for model in models.values()) < 0.005


def test_options_add_to_the_stored_lists_of_columns(flagged, quick_study, write):
    loans = flagged().with_columns(region_code=pl.col("age") % 4, housing=pl.col("age") % 3)
    settings = write('drop = ["region_code", "purpose"]', "study.toml")
    study = quick_study(loans, settings=settings, drop=["housing"], keep=["purpose"])
    assert study.settings.drop == ("region_code", "housing")
    assert {"region_code", "housing"} <= study.data.excluded.keys()


def test_suggested_bins_do_not_raise_the_holdout_auc(real_file, quick_study, tmp_path):
    study = quick_study(path := real_file("auto/accepts.csv.xz"))
    study.save(tmp_path)
    lines = (tmp_path / "study.toml").read_text().splitlines()
    prefixes = ("# [bins.", "# edges", "# codes", "# groups")
    edited = tmp_path / "edited.toml"
    edited.write_text("\n".join(line[2:] if line.startswith(prefixes) else line for line in lines))
    pinned = lw.study(path, settings=edited)
    before, after = (result.default.models["scorecard"].holdout.auc for result in (study, pinned))
    assert pinned.settings.bins
    assert after == pytest.approx(before, abs=0.003)
