from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from loanwright.models.additive.learner import AdditiveLearner
from loanwright.models.learner import DesignMatrix, Fold
from loanwright.models.link import InverseLink

LEVEL_EFFECTS = np.array([0.0, 0.8, -0.8])
NAMES = "line", "valley", "noise", "b", "c"


def compute_truth(x, interaction=0.0):
    effects = 0.7 * x[:, 0] + np.abs(x[:, 1] + 0.5) + x[:, 3:] @ LEVEL_EFFECTS[1:]
    return effects - 2 + interaction * (x[:, 0] > 0) * x[:, 3]


def generate_matrix(seed, is_binary=True, interaction=0.0, row_count=6000):
    rng = np.random.default_rng(seed)
    x = np.c_[rng.uniform(-2, 2, (row_count, 3)), np.eye(3)[rng.integers(3, size=row_count), 1:]]
    y = compute_truth(x, interaction) + rng.logistic(size=row_count)
    link = InverseLink(binary=is_binary, low=-1e9, high=1e9)
    y = (y > 0) * 1.0 if is_binary else y
    return DesignMatrix(x, y, np.ones(row_count), link, NAMES, (0, 1, 2), dummy_groups=((3, 4),))


@pytest.mark.parametrize("is_binary", [False, True])
def test_known_curves_are_recovered_and_noise_is_shrunk(is_binary):
    train = generate_matrix(0, is_binary)
    model = AdditiveLearner({"trees": 0}, 0).fit(train)
    assert np.mean((model.predict(train.x) - compute_truth(train.x)) ** 2) ** 0.5 < 0.12
    assert model.compute_contributions(train.x, [[0], [1], [2], [3, 4]])[2].std() < 0.05


@pytest.mark.parametrize("interaction", [0, 3])
def test_pairs_are_added_only_where_variables_interact(interaction):
    """With no pairs, the interaction alone would leave an error of 0.7."""
    fold = Fold(*(generate_matrix(seed, interaction=interaction) for seed in (1, 2)))
    tuned, (output,) = AdditiveLearner({}, 0).tune([fold])
    assert (tuned.settings["trees"] > 0) == bool(interaction)
    for raw in (output, tuned.fit_predict(*fold)):
        assert np.mean((raw - compute_truth(fold.test.x, interaction)) ** 2) ** 0.5 < 0.4


def test_only_the_directions_that_the_curves_confirm_are_kept():
    fold = Fold(generate_matrix(3), generate_matrix(4))
    tuned, _ = AdditiveLearner({}, 0, directions={"line": 1, "valley": 1}).tune([fold])
    assert tuned.directions == {"line": 1}


def test_a_required_sign_holds_against_the_data():
    train = DesignMatrix(**vars(generate_matrix(5)) | {"signs": {1: -1}})
    grid = np.linspace(-3, 3, 200)[:, None] * np.eye(5)[1]
    assert (np.diff(AdditiveLearner({"trees": 20}, 0).fit(train).predict(grid)) <= 1e-9).all()


def test_a_strong_effect_on_a_rare_event_does_not_overshoot():
    rng = np.random.default_rng(0)
    x = np.c_[np.arange(20_000) < 200, rng.normal(size=20_000)]
    y = 1.0 * (rng.random(20_000) < np.where(x[:, 0], 0.6, 0.003))
    train = DesignMatrix(x, y, np.ones(20_000), InverseLink(binary=True))
    pd = train.link(AdditiveLearner({"trees": 0}, 0).fit(train).predict(x))
    assert_allclose([pd[:200].mean(), pd[200:].mean()], [y[:200].mean(), y[200:].mean()], rtol=0.1)


def test_values_drawn_for_a_missing_period_do_not_dilute_a_curve():
    train, is_imputed = generate_matrix(6), np.arange(6000) < 3600
    train.x[is_imputed, 0] = np.random.default_rng(0).choice(train.x[~is_imputed, 0], 3600)
    model = AdditiveLearner({"trees": 0}, 0).fit(replace(train, imputed={0: is_imputed}))
    low, high = model.predict(np.outer([-1, 1], np.eye(5)[0]))
    assert high - low == pytest.approx(2 * 0.7, abs=0.25)
