import csv
import itertools
import json
import os
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import loanwright as lw


@pytest.fixture(scope="module")
def output_directory(bureau_study, tmp_path_factory):
    bureau_study.save(path := tmp_path_factory.mktemp("card"))
    return path


def score_from_table(table, applicant):
    """Return `applicant`'s score, computed from the exported `table` alone."""
    total = table[0]["points"]
    for name, group in itertools.groupby(table[1:], lambda row: row["variable"]):
        bins, value = list(group), applicant[name]
        low, high = bins[0]["usable_min"], bins[0]["usable_max"]
        is_code = value in [row["code"] for row in bins]
        if value is None or (isinstance(value, float) and not (low <= value <= high or is_code)):
            matches = [row for row in bins if row["bin"] == "missing"]
        elif isinstance(value, str):
            matches = [row for row in bins if value in json.loads(row["levels"] or "[]")]
            matches = matches or [row for row in bins if row["bin"] == "any other"]
        else:
            ranges = (
                (row, *ends.groups())
                for row in bins
                if (
                    ends := re.fullmatch(
                        r"(?=[fu])(?:from (\S+?))?(?:, )?(?:under (\S+))?", row["bin"]
                    )
                )
            )
            matches = [row for row in bins if row["bin"] == f"code {value:.17g}"] or [
                row
                for row, low, high in ranges
                if float(low or "-inf") <= value < float(high or "inf")
            ]
        (only,) = matches
        total += only["points"]
    return total


@pytest.fixture(scope="module")
def fixed_edges_study(generate_bureau_loans, quick_study):
    bins = {'rate "apr"': {"edges": [0.1, 0.30000000000000004]}}
    return quick_study(generate_bureau_loans(4000), bins=bins)


@pytest.mark.parametrize("file", ["scorecard.csv", "scorecard.xlsx"])
def test_printed_table_gives_every_score(
    generate_bureau_loans, fixed_edges_study, generate_edge_cases, tmp_path, file
):
    study = fixed_edges_study
    study.save(tmp_path)
    read = pl.read_csv if file.endswith("csv") else pl.read_excel
    table, applicants = (
        read(tmp_path / file).to_dicts(),
        generate_edge_cases(study.model, generate_bureau_loans(300, 1), 1500),
    )
    for model in (study.model, lw.load(tmp_path / "model.json")):
        scores = model.score(applicants, using="scorecard", trust_scale=True)["score"]
        assert scores.to_list() == [
            score_from_table(table, applicant) for applicant in applicants.to_dicts()
        ]


def test_levels_stay_text_in_the_spreadsheets(flagged, quick_study, tmp_path):
    loans = flagged(2000).with_columns(pl.col("purpose").replace("home", "=1+1"))
    quick_study(loans).save(tmp_path)
    with (tmp_path / "scorecard.csv").open() as file:
        assert "'=1+1" in [row["bin"] for row in csv.DictReader(file)]
    assert "=1+1" in pl.read_excel(tmp_path / "scorecard.xlsx")["bin"]


def test_reloaded_scorecard_keeps_its_scale(
    generate_bureau_loans, bureau_study, output_directory, tmp_path
):
    generate_bureau_loans(2000, seed=2).write_parquet(new := tmp_path / "new.parquet")
    arguments = [
        "score",
        output_directory / "model.json",
        new,
        "--using",
        "scorecard",
        "--out",
        out := tmp_path / "s.csv",
    ]
    subprocess.run([sys.executable, "-m", "loanwright", *arguments], check=True)
    scores = pl.read_csv(out)
    assert scores.equals(bureau_study.model.score(new, using="scorecard"))
    assert scores.filter(score=500)["pd"].unique().to_list() == [pytest.approx(0.1, abs=1e-12)]
    np.testing.assert_allclose(scores["pd"], 1 / (1 + 9 * 2 ** ((scores["score"] - 500) / 35)))


def test_points_fall_wherever_the_observed_default_rate_rises(bureau_study):
    for item in bureau_study.model.scorecard.characteristics:
        count = item.bins.ordinary_count
        rates = np.divide(item.bads[:count], item.loans[:count])
        assert (np.diff(item.points[:count]) * np.diff(rates) < 0).all()
        slope = np.polyfit(item.woe, item.points, 1, w=item.loans**0.5)[0]
        assert 35 / np.log(2) * item.coefficient == pytest.approx(slope, rel=0.1)


def test_binning_detects_shapes_codes_and_informative_missingness(bureau_study):
    matches = {
        characteristic.name: characteristic
        for characteristic in bureau_study.model.scorecard.characteristics
    }
    assert (matches["age"].shape, matches['rate "apr"'].shape) == ("valley", "rising")
    assert (matches["order"].bins.codes, matches["bureau `months`"].bins.codes) == ((96, 98), (-9,))
    assert matches["收入"].points[-1] < np.median(matches["收入"].points)
    assert "sex" not in matches


def test_variable_with_only_informative_missingness_is_selected(flagged, quick_study):
    loans, rng = flagged(3000), np.random.default_rng(1)
    missing = rng.random(3000) < np.where(loans["bad"], 0.35, 0.15)
    loans = loans.with_columns(
        income=pl.Series(rng.normal(50, 9, 3000)).set(pl.Series(missing), None)
    )
    points = {
        card_bin.bin: card_bin.points
        for card_bin in quick_study(loans).scorecard.variables["income"].bins
    }
    assert points.pop("missing") < -10 < min(points.values())


def test_sparse_missing_bin_has_zero_points(flagged, quick_study):
    loans = flagged(3000).sort("bad")
    loans = loans.with_columns(loans["util"].scatter(range(5), None))
    missing = quick_study(loans).scorecard.variables["util"].bins[-1]
    assert (missing.bin, missing.loans, missing.defaults, missing.points) == ("missing", 5, 0, 0)


def test_variable_with_a_reversed_sign_is_excluded(quick_study):
    rng = np.random.default_rng(0)
    a = rng.normal(size=6000)
    b = 0.8 * a + 0.6 * rng.normal(size=6000)
    bad = 1 * (-1.5 + 1.6 * a - 0.7 * b + rng.logistic(size=6000) > 0)
    card = quick_study(pl.DataFrame({"a": a, "b": b, "bad": bad})).scorecard
    assert list(card.variables) == ["a"] and "sign is wrong" in card.left_out["b"]


def test_few_noise_columns_are_selected(flagged, quick_study):
    noise = pl.DataFrame(np.random.default_rng(0).normal(size=(3000, 30)))
    selected = set(quick_study(flagged(3000).hstack(noise)).scorecard.variables)
    assert selected >= {"age", "util", "purpose"} and len(selected) <= 3 + 6


def test_noise_gives_no_points(quick_study):
    rng = np.random.default_rng(5)
    loans = pl.DataFrame(rng.normal(size=(1500, 8))).with_columns(bad=rng.binomial(1, 0.2, 1500))
    study = quick_study(loans)
    scores = study.model.score(loans, using="scorecard")
    assert study.scorecard.variables == {} and scores["reason_1"].is_null().all()
    assert scores["pd"].unique().to_list() == [pytest.approx(loans["bad"].mean(), abs=0.004)]


def test_empty_and_constant_columns_are_listed_and_one_applicant_is_scored(quick_study):
    rows = {"joint_income": None, "policy": 1, "age": [25, 25, 50, 50, 50] * 200}
    loans = pl.DataFrame(rows | {"bad": [1, 0, 0, 0, 1] * 200})
    study = quick_study(loans)
    assert set(study.data.excluded) == {"joint_income", "policy"}
    assert list(study.scorecard.variables) == ["age"]
    single_score = study.model.score({"age": 50}, using="scorecard")["score"].item()
    assert study.model.score(loans, using="scorecard")["score"][2] == single_score


def test_scorecard_is_calibrated_and_matches_the_logit_on_new_loans(
    generate_bureau_loans, bureau_study
):
    new = generate_bureau_loans(30_000, seed=9)
    card, logit = (
        bureau_study.model.score(new, using=model_name)["pd"]
        for model_name in ("scorecard", "logit")
    )
    assert card.mean() == pytest.approx(new["bad"].mean(), abs=0.012)
    assert roc_auc_score(new["bad"], card) > roc_auc_score(new["bad"], logit) - 0.005


def test_ratings_cover_every_score_and_their_default_rates_rise(
    generate_bureau_loans, bureau_study
):
    loans, ratings = generate_bureau_loans(8000), bureau_study.scorecard.ratings
    scored = bureau_study.model.score(loans, using="scorecard").with_columns(loans["bad"])
    rates = [rating.default_rate for rating in ratings]
    assert 5 <= len(rates) <= 8 and (np.diff(rates) > 0).all()
    for rating in ratings:
        rated = scored.filter(rating=rating.rating)
        assert rated["bad"].mean() == pytest.approx(rating.default_rate)
        assert rated["score"].is_between(rating.lowest or -1e9, rating.highest or 1e9).all()


def test_scorecard_is_invariant_to_thread_count_and_column_order(generate_bureau_loans, tmp_path):
    loans = generate_bureau_loans(2000).with_columns(sample_weight=10 - 9 * pl.col("bad"))
    script = (
        "import sys, loanwright as lw; few = {'trees': 2};"
        "study = lw.study(sys.argv[1], learners={'boosting': few, 'forest': few}, holdout='none');"
        "print(study.model.scorecard.model_dump_json())"
    )
    cards = []
    for threads, columns in (("1", loans.columns), ("4", loans.columns[::-1])):
        loans[columns].write_parquet(path := tmp_path / "loans.parquet")
        settings = os.environ | {"POLARS_MAX_THREADS": threads, "PYTHONHASHSEED": threads}
        text = subprocess.check_output([sys.executable, "-c", script, path], env=settings)
        cards.append(json.loads(text, parse_float=lambda number: round(float(number), 8)))
    assert cards[0] == cards[1] and len(cards[0]["characteristics"]) > 3
    goods = sum(cards[0]["characteristics"][0]["goods"]) / sum(
        cards[0]["characteristics"][0]["bads"]
    )
    assert goods == pytest.approx(10 * (1 / loans["bad"].mean() - 1))


def test_uncommenting_the_suggestions_gives_the_same_bins(
    generate_bureau_loans, quick_study, tmp_path
):
    first = quick_study(loans := generate_bureau_loans(3000), protected_age=0)
    first.save(tmp_path)
    head, tail = (tmp_path / "study.toml").read_text().split("# The scorecard's bins.")
    tail = re.sub(r"(?m)^# (?=\[|\w+ = )", "", tail).replace("High age", "Too old for this product")
    (tmp_path / "study.toml").write_text(f"{head}#{tail}")
    second = lw.study(loans, settings=tmp_path / "study.toml").model
    bins = {
        characteristic.name: characteristic.bins
        for characteristic in second.scorecard.characteristics
    }
    assert bins == {
        characteristic.name: characteristic.bins
        for characteristic in first.train_scorecard.characteristics
    }
    oldest = second.score(loans.with_columns(age=79), using="scorecard")
    assert "Too old for this product" in oldest["reason_1"]


def test_users_edges_groups_and_shapes_are_kept(flagged, quick_study):
    bins = {
        "UTIL": {"edges": [0.25, 0.5]},
        "purpose": {"groups": [["Car", "study"], ["home"]]},
        "age": {"shape": "falling", "max_bins": 2},
    }
    card = quick_study(flagged(3000), bins=bins).scorecard.variables
    assert [card_bin.bin for card_bin in card["util"].bins][:3] == [
        "under 0.25",
        "from 0.25, under 0.5",
        "from 0.5",
    ]
    assert [card_bin.levels for card_bin in card["purpose"].bins][:2] == [
        ("car", "study"),
        ("home",),
    ]
    assert (card["age"].shape, len(card["age"].bins)) == ("falling", 3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bins": {"utl": {"edges": [1]}}}, "Did you mean 'util'"),
        ({"bins": {"util": {"edges": [2, 1]}}}, "must rise"),
        ({"bins": {"purpose": {"edges": [1]}}}, "is a category"),
        ({"bins": {"purpose": {"groups": [["boat"]]}}}, "no level 'boat'"),
        ({"reasons": {"utl": {"high": "x"}}}, "no variable 'utl'"),
        ({"scorecard": {"double": 0}}, "double"),
        ({"using": "forest"}, "using"),
    ],
)
def test_invalid_scorecard_settings_are_reported(flagged, options, cause):
    with pytest.raises(lw.LoanwrightError, match=cause):
        lw.study(flagged(), **options)
