"""Two-variable characteristics, on loans with known interactions and with none."""

import itertools
import json
import tomllib

import numpy as np
import polars as pl
import pytest
import tomli_w
from fastapi.testclient import TestClient
from interaction_generator import generate_interacting_loans
from sklearn.metrics import roc_auc_score

import loanwright as lw
from loanwright.features.variables import Variable
from loanwright.io.rows import Rows
from loanwright.models.link import InverseLink
from loanwright.training.data import TrainingData
from loanwright.training.scorecard import ScorecardSettings, compute_smallest_gaps
from loanwright.training.scorecard_fitting import ScorecardLearner

NUMBERS = [Variable(name, "number", ("number", name)) for name in ("burden", "age", "late")]


def fit_card(loans, groups=None, **settings):
    outcome, variables = loans["bad"].to_numpy() * 1.0, [*NUMBERS, Variable("home", "category")]
    link = InverseLink(binary=True)
    data = TrainingData(loans, outcome, np.ones(len(loans)), link, variables, groups=groups)
    return ScorecardLearner(ScorecardSettings(**settings)).fit(data)


def list_pairs(card):
    return sorted(sorted(pair.variables) for pair in card.pairs)


@pytest.fixture(scope="module")
def output_directory(pair_study, tmp_path_factory):
    pair_study.save(path := tmp_path_factory.mktemp("pairs"))
    return path


@pytest.fixture(scope="module")
def grid():
    """Every combination of the inputs. The last axis is the fastest."""
    burdens = [None, *np.arange(0, 101, 4) / 100]
    rows = itertools.product(burdens, ["own", "rent", None, "new"], [0, 1, 2, None], range(20, 80))
    return pl.DataFrame(
        list(rows), ["burden", "home", "late", "age"], orient="row", infer_schema_length=None
    )


def test_true_interactions_are_found_and_close_part_of_the_gap(pair_loans):
    card, additive = fit_card(pair_loans), fit_card(pair_loans, max_pairs=0)
    assert list_pairs(card) == [["age", "late"], ["burden", "home"]] and not additive.pairs
    new, truth = generate_interacting_loans(20_000, seed=1)
    paired, plain = (x.predict(x.build_matrix(Rows.from_frame(new))) for x in (card, additive))
    aucs = [roc_auc_score(new["bad"], log_odds) for log_odds in (plain, paired, truth)]
    # The card stays monotone in age, which the true risk is not.
    assert aucs[1] - aucs[0] > 0.4 * (aucs[2] - aucs[0]) > 0.02
    assert np.mean(1 / (1 + np.exp(-paired))) == pytest.approx(new["bad"].mean(), abs=0.012)


@pytest.mark.parametrize("row_count", [500, 5000, 50_000])
def test_no_pair_is_found_where_nothing_interacts(row_count):
    for seed in range(4):
        card = fit_card(generate_interacting_loans(row_count, seed, strength=0)[0])
        assert card.characteristics and not card.pairs


def test_copies_of_a_borrower_are_not_evidence_of_an_interaction():
    loans, groups = generate_interacting_loans(800, strength=0)[0], np.arange(16_000) % 800
    assert not fit_card(loans[groups], groups).pairs


def test_signs_and_the_protected_age_hold_in_every_cell(pair_study, grid):
    assert list_pairs(pair_study.model.scorecard) == [["age", "late"], ["burden", "home"]]
    scores = pair_study.model.score(grid, only="score", trust_scale=True)["score"]
    scores = scores.to_numpy().reshape(-1, 4, 4, 60)
    assert (np.diff(scores[1:], axis=0) <= 0).all()
    assert (scores[..., 62 - 20 :].min(axis=-1) >= scores.max(axis=-1)).all()


def test_printed_table_gives_every_score(pair_study, output_directory, grid):
    table, applicants = pl.read_csv(output_directory / "scorecard.csv"), grid.sample(300, seed=0)

    def contains(row, value):
        if value is None or row["bin"] == "missing":
            return value is None and row["bin"] == "missing"
        if isinstance(value, str):
            return value in json.loads(row["levels"] or '["new"]')
        return (row["lower"] or -np.inf) <= value < (row["upper"] or np.inf)

    expected = []
    for applicant in applicants.to_dicts():
        total, labels = table["points"][0], {}
        for row in table[1:].to_dicts():
            if row["members"]:
                members = json.loads(row["members"])
                total += row["points"] * all(labels[name] in members[name] for name in members)
            elif contains(row, applicant[row["variable"]]):
                total, labels[row["variable"]] = total + row["points"], row["bin"]
        expected.append(total)
    model = lw.load(output_directory / "model.json")
    assert model.score(applicants, trust_scale=True)["score"].to_list() == expected


def test_reasons_name_both_variables_of_an_adverse_cell(pair_study):
    applicant = {"burden": 0.9, "home": "rent", "age": 45, "late": 0}
    scores = pair_study.model.score(applicant, reason_codes=True).row(0, named=True)
    assert {scores["reason_1"], scores["reason_2"]} == {"High burden", "Home: rent"}
    assert {scores["reason_code_1"], scores["reason_code_2"]} == {"burden:high", "home:level=rent"}
    scores = pair_study.model.score(applicant | {"burden": 0.0, "home": "own"})
    assert "High burden" not in scores.select("^reason_.$").row(0)


def test_service_gives_the_same_scores(pair_study, pair_loans):
    applicants = pair_loans[:50].drop("bad")
    with TestClient(lw.create_app(pair_study.model)) as client:
        actual = [client.post("/score", json=row).json() for row in applicants.to_dicts()]
    expected = pair_study.model.score(applicants)
    for name in ("score", "reason_1"):
        assert [row[name] for row in actual] == expected[name].to_list()


def test_monitoring_attributes_a_joint_shift_to_the_pair(pair_study, pair_loans):
    """Pairing high burdens with renting leaves each variable's own distribution as it was."""
    model, home = pair_study.model, pair_loans["home"]
    shifted = pair_loans.sort("burden").with_columns(home.sort()).drop("bad")
    attribution = lw.monitor(model, shifted).attribution
    expected = model.score(shifted)["score"].mean() - model.score(pair_loans)["score"].mean()
    name, variable = next(iter(attribution.variables.items()))
    assert set(name.split(" × ")) == {"burden", "home"} and expected < -3
    assert attribution.change == pytest.approx(expected) == variable.change


def test_pinned_pairs_keep_their_points_on_other_loans(pair_study, output_directory):
    other = generate_interacting_loans(1000, seed=2, strength=0)[0]
    rerun = lw.study(other, settings=output_directory / "pinned.toml")
    assert rerun.model.score(other)["score"].equals(pair_study.model.score(other)["score"])
    assert len(rerun.scorecard.pairs) == 2


def test_listed_pairs_are_exactly_the_pairs(pair_loans, quick_study):
    card = {"pairs": [{"variables": ["Home", "late"]}]}
    assert list(quick_study(pair_loans[:2000], scorecard=card).scorecard.pairs) == ["home × late"]


def reward_band(settings, name, band):
    pair = next(x for x in settings["scorecard"]["pairs"] if name in x["variables"])
    points = np.array(pair["points"])
    points.swapaxes(0, pair["variables"].index(name))[band, 0] += 500
    pair["points"] = points.tolist()


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda x: reward_band(x, "age", 0), "ages from 62 can get fewer points"),
        (lambda x: reward_band(x, "burden", 1), "signs.burden: 1 contradicts"),
        (lambda x: x["bins"]["age"].pop("points"), "need bins.age.points"),
        (lambda x: x["variables"].remove("home"), "variables does not list 'home'"),
        (lambda x: x["scorecard"].update(max_pairs=0), "max_pairs allows"),
        (lambda x: x["scorecard"]["pairs"][0]["points"].pop(), "points must have"),
        (lambda x: x["scorecard"]["pairs"][0]["bands"][0].append(1), "one number for each"),
        (lambda x: x["scorecard"]["pairs"].append({"variables": ["age", "age"]}), "different"),
        (lambda x: x["scorecard"]["pairs"].append({"variables": ["age", "hom"]}), "mean 'home'"),
        (lambda x: x.update(inputs={"home": {"unseen": "worst"}}), "the rule in inputs.home"),
    ],
)
def test_invalid_pairs_are_reported(output_directory, pair_loans, tmp_path, edit, cause):
    edit(settings := tomllib.loads((output_directory / "pinned.toml").read_text()))
    (path := tmp_path / "edited.toml").write_text(tomli_w.dumps(settings))
    with pytest.raises(lw.LoanwrightError, match=cause):
        lw.study(pair_loans[:500], settings=path)


def test_a_pair_that_does_not_fit_its_characteristics_is_rejected(pair_study):
    card = pair_study.model.scorecard
    with pytest.raises(ValueError, match="do not fit two of the characteristics"):
        card.replace(characteristics=card.characteristics[1:])


@pytest.mark.parametrize("seed", [55, 73])
def test_a_direction_that_appears_in_the_refit_holds_in_total(seed):
    rng = np.random.default_rng(seed)
    (a, b, c), home = rng.normal(size=(3, 3000)), rng.choice(["own", "rent", "other"], 3000)
    age, k = rng.integers(20, 85, 3000) * 1.0, rng.normal(size=9)
    log_odds = -1.3 + 0.6 * k[0] * a + 0.2 * k[7] * a * a + 0.6 * k[1] * b + 0.5 * (home == "own")
    log_odds += 1.5 * k[2] * (a > 0.7 * k[8]) * (b > 0) + 1.5 * k[3] * (age > 55) * (home == "rent")
    log_odds += 0.015 * k[4] * (age - 50) + k[5] * (age > 62) * a + 0.5 * k[6] * a * b
    outcome = 1.0 * (rng.random(3000) < 1 / (1 + np.exp(-log_odds)))
    loans = pl.DataFrame({"xa": a, "xb": b, "xc": c, "home": home, "age": age})
    variables = [Variable(name, "number", ("number", name)) for name in ("xa", "xb", "xc")]
    variables += [
        Variable("home", "category"),
        Variable("age", "number", ("number", "age"), protected_age=62.0),
    ]
    data = TrainingData(loans, outcome, np.ones(3000), InverseLink(binary=True), variables)
    card = ScorecardLearner().fit(data)
    ordered = [x for x in card.characteristics if x.expression and x.shape in ("rising", "falling")]
    assert card.pairs and ordered
    for item in ordered:
        tables = [x.get_points_by_bin(item.name) for x in card.pairs if item.name in x.variables]
        count = item.bins.ordinary_count
        gaps = compute_smallest_gaps(item.points, tables)[:count, :count]
        assert (gaps.diagonal(1 if item.shape == "rising" else -1) >= 0).all()
