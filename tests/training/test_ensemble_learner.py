"""The ensemble's weights, its saved form and its choice, on generated loans."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit

from loanwright.features.variables import Variable
from loanwright.models.learner import DesignMatrix
from loanwright.models.link import InverseLink
from loanwright.models.stacking import fit_stacking_weights
from loanwright.training.data import TrainingData
from loanwright.training.ensemble import choose_model
from loanwright.training.model_selection import fit_predictor, select_model
from loanwright.training.predictor import Predictor
from loanwright.training.registry import LearnerConfig, create_learners

LEVEL_EFFECTS = np.random.default_rng(0).normal(0, 0.8, 200)
PRIORS = {"a": 0.3, "b": 0.3, "c": 0.4}


def generate_data(seed, row_count=4000, signal=1.0):
    """Return loans with a curve, a pair and 200 dealers, and their true log-odds."""
    rng = np.random.default_rng(seed)
    (a, b, c), dealer = rng.normal(size=(3, row_count)), rng.integers(200, size=row_count)
    truth = signal * (a + np.abs(b) + (b > 0) * (c > 0) + LEVEL_EFFECTS[dealer]) - 2
    frame = pl.DataFrame({"a": a, "b": b, "c": c, "dealer": [f"D{x}" for x in dealer]})
    variables = [Variable(name, "number", ("number", name)) for name in "abc"]
    variables.append(Variable("dealer", "category"))
    outcome, link = 1.0 * (rng.random(row_count) < expit(truth)), InverseLink(binary=True)
    return TrainingData(frame, outcome, np.ones(row_count), link, variables), truth


def select_pd_model(data):
    learners = create_learners("pd", LearnerConfig())
    del learners["scorecard"]
    return select_model(data, learners, 0)


@pytest.fixture(scope="module")
def selection():
    return select_pd_model(generate_data(1)[0])


@pytest.fixture(scope="module")
def predictor(selection):
    learners = selection.learners | selection.learners["ensemble"].members
    fitted = fit_predictor(generate_data(1)[0], learners, selection.chosen)
    return Predictor.model_validate_json(fitted.model_dump_json())


def test_the_ensemble_is_chosen_and_is_closest_to_the_truth(predictor):
    test, truth = generate_data(2)
    errors = {x: np.std(predictor.predict_raw(test.frame, x) - truth) for x in predictor.models}
    assert predictor.chosen == "ensemble"
    assert errors["ensemble"] < 0.9 * min(errors["logit"], errors["boosting"])


def test_levels_with_no_dummy_get_their_own_effects(predictor):
    dealers = pl.DataFrame({"dealer": [f"D{index}" for index in range(200)]})
    raw = predictor.predict_raw(dealers.with_columns(a=0.0, b=0.0, c=0.0))
    names = {term.name for term in predictor.recipe.terms["linear"]}
    is_rare = [f"dealer = {name}" not in names for name in dealers["dealer"]]
    assert sum(is_rare) > 130
    assert np.corrcoef(raw[is_rare], LEVEL_EFFECTS[is_rare])[0, 1] > 0.6


def test_the_saved_model_is_the_weighted_mean_and_its_contributions_add_up(selection, predictor):
    frame, ensemble = generate_data(3, 300)[0].frame, selection.learners["ensemble"]
    raw = predictor.predict_raw(frame)
    assert sum(ensemble.weights.values()) == pytest.approx(1)
    mean = sum(x * predictor.predict_raw(frame, name) for name, x in ensemble.weights.items())
    assert_allclose(raw, mean + ensemble.intercept)
    total = sum(predictor.compute_contributions(predictor.build_matrix(frame)).values())
    assert np.ptp(raw - total) < 1e-4


def test_the_mean_out_of_fold_pd_is_the_default_rate(selection):
    expected = generate_data(1)[0].outcome.mean()
    assert selection.out_of_fold["ensemble"].mean() == pytest.approx(expected, abs=1e-8)


def test_risk_is_monotone_along_each_reported_direction(selection, predictor):
    directions = selection.learners["ensemble"].list_directions(predictor.recipe)
    assert directions["a"] == 1 and "b" not in directions
    frame = generate_data(4, 500)[0].frame
    for name, sign in directions.items():
        moved = frame.with_columns(pl.col(name) + 0.1 * sign)
        assert (predictor.predict_raw(moved) >= predictor.predict_raw(frame) - 1e-12).all()


def test_a_required_sign_holds_in_every_member(selection):
    data = generate_data(5, 1500)[0]
    variables = [replace(x, sign=-1) if x.name == "b" else x for x in data.variables]
    data, ensemble = (
        replace(data, variables=variables, constrains_signs=True),
        selection.learners["ensemble"],
    )
    model = fit_predictor(data, {"ensemble": ensemble}, "ensemble")
    moved = data.frame.with_columns(pl.col("b") + 0.3)
    assert (model.predict_raw(moved) <= model.predict_raw(data.frame) + 1e-12).all()


@pytest.mark.accuracy
def test_the_null_model_is_usually_chosen_where_nothing_predicts():
    chosen = [select_pd_model(generate_data(seed, 1500, 0)[0]).chosen for seed in range(30)]
    assert chosen.count("ensemble") <= 2 and chosen.count("constant") >= 24


@pytest.mark.parametrize(
    ("name", "single_gain", "ensemble_gain", "expected"),
    [
        ("logit", 0.5, 0.8, "constant"),
        ("logit", 1.5, 0.8, "constant"),
        ("logit", 2.5, 0.8, "logit"),
        ("logit", 0.5, 1.2, "ensemble"),
        ("logit", 5.1, 5.0, "logit"),
        ("boosting", 5.1, 5.0, "ensemble"),
        ("boosting", 7.0, 5.0, "boosting"),
    ],
)
def test_the_choice_at_gains_in_standard_errors(name, single_gain, ensemble_gain, expected):
    # Over 900 rows, each pattern has a standard error of 1, and the two are orthogonal.
    single_noise, ensemble_noise = np.resize([30, -30], 900), np.resize([30, 30, -30, -30], 900)
    losses = {
        "constant": np.zeros(900),
        name: single_noise - single_gain,
        "ensemble": ensemble_noise - ensemble_gain,
    }
    assert choose_model(losses, np.ones(900), None, ["boosting"])[1] == expected


@pytest.mark.parametrize("is_binary", [False, True])
def test_on_many_rows_the_weights_minimise_the_loss(is_binary):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100_000, 3))
    y = x @ [0.8, 0.4, -0.3] + rng.logistic(size=len(x))
    link = InverseLink(binary=is_binary, low=-1e9, high=1e9)
    target = DesignMatrix(x, 1.0 * (y > 0) if is_binary else y, np.ones(len(x)), link)
    expected = minimize(
        lambda weights: 100 * target.compute_losses(x @ weights).mean(),
        [*PRIORS.values()],
        bounds=[(0, 1)] * 3,
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
    ).x
    weights = fit_stacking_weights(dict(zip(PRIORS, x.T, strict=True)), PRIORS, target)
    assert weights == pytest.approx({"a": expected[0], "b": expected[1]}, abs=0.005)


def test_identical_members_keep_their_prior_weights():
    raw, y = np.random.default_rng(0).random((2, 50))
    target = DesignMatrix(raw[:, None], y, np.ones(50), InverseLink(binary=False))
    assert fit_stacking_weights(dict.fromkeys(PRIORS, raw), PRIORS, target) == pytest.approx(PRIORS)


def test_a_category_whose_levels_are_all_rare_is_still_used():
    data = generate_data(6, 2000)[0]
    dealers = pl.Series("dealer", [f"D{index % 200}" for index in range(2000)])
    terms = replace(data, table=data.table.with_columns(dealers)).fit_recipe().recipe.terms
    assert [term.variable for term in terms["trees"] if term.is_level_rank] == ["dealer"]


def test_the_choice_does_not_depend_on_the_unit_of_the_loss():
    losses = {"constant": np.full(9, 3e-20), "linear": np.full(9, 2e-20)}
    assert choose_model(losses | {"ensemble": np.full(9, 1e-20)}, np.ones(9), None)[1] == "ensemble"
