"""The joint fit of a scorecard keeps its constraints on any table."""

import itertools

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from loanwright.features.variables import Variable
from loanwright.io.rows import Rows
from loanwright.models.link import InverseLink
from loanwright.training.data import TrainingData
from loanwright.training.scorecard import ScorecardSettings
from loanwright.training.scorecard_fitting import ScorecardLearner


def define_number(name, **fields):
    return Variable(name, "number", ("number", name), **fields)


def fit_card(frame, bad, variables, weight=None, **settings):
    weight = np.ones(len(bad)) if weight is None else weight / weight.mean()
    data = TrainingData(frame, bad * 1.0, weight, InverseLink(binary=True), variables)
    return ScorecardLearner(ScorecardSettings(**settings)).fit(data)


def predict(card, frame):
    return card.predict(card.build_matrix(Rows.from_frame(frame)))


def test_points_follow_the_conditional_effect_and_not_the_univariate_one():
    """`proxy` predicts over its whole range, but given `cause` only its top matters."""
    rng = np.random.default_rng(0)
    cause = rng.normal(size=40_000)
    proxy = 0.7 * cause + 0.7 * rng.normal(size=40_000)
    bad = -2 + cause + (proxy > 1) + rng.logistic(size=40_000) > 0
    frame = pl.DataFrame({"cause": cause, "proxy": proxy})
    card = fit_card(frame, bad, [*map(define_number, frame.columns)])
    low, middle, high = predict(card, pl.DataFrame({"cause": 0.0, "proxy": [-1.5, 0.7, 1.4]}))
    assert middle - low < 0.2 and high - middle == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("seed", range(24))
def test_constraints_hold_on_random_tables(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.choice([30, 300, 6000, 6000]))
    x, age = rng.normal(size=count).round(1), rng.integers(18, 90, count) * 1.0
    level = rng.integers(rng.choice([1, 4, 60]), size=count)
    terms = [x, (age - 50) / 20, np.abs(age - 50) / 10, level % 2]
    terms += [first * second for first, second in itertools.combinations(terms, 2)]
    log_odds = rng.normal(0, rng.choice([1, 20]), len(terms)) @ terms
    bad = log_odds - np.median(log_odds) + rng.logistic(size=count) > 0
    x[rng.random(count) < rng.choice([0, 0.2])] = np.nan
    frame = pl.DataFrame({"x": x, "age": age, "level": level.astype(str), "blank": np.nan})
    sign, is_listed = int(rng.choice([-1, 1])), seed % 3 == 0
    variables = [
        define_number("x", sign=sign, is_required=is_listed),
        define_number("age", protected_age=62.0, is_required=is_listed),
        define_number("blank", is_required=is_listed),
        Variable("level", "category", is_required=is_listed),
    ]
    listed = [("x", "age"), ("level", "x"), ("age", "level"), ("blank", "x")]
    pairs = [{"variables": names} for names in listed] if is_listed else None
    weight, max_bins = rng.choice([1.0, 5.0], count), int(rng.choice([2, 5, 12]))
    card = fit_card(frame, bad, variables, weight, max_bins=max_bins, pairs=pairs)

    mean_pd = np.average(expit(predict(card, frame)), weights=weight)
    assert mean_pd == pytest.approx(np.average(bad, weights=weight), abs=0.005)
    assert all(x.bins.ordinary_count <= max_bins + (x.name == "age") for x in card.characteristics)
    axes = [*np.arange(-30, 31, 2) / 10, np.nan], [*np.arange(18.0, 90), np.nan], [*"0123x"], [0.0]
    grid = pl.DataFrame([*itertools.product(*axes)], frame.columns, orient="row")
    risk = predict(card, grid).reshape([*map(len, axes)])
    assert (sign * np.diff(risk[:-1], axis=0) >= 0).all()
    assert (risk[:, 62 - 18 : -1].max(axis=1) <= risk[:, :-1].min(axis=1)).all()
