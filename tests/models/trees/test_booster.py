"""The tree grower, against LightGBM and against its own exported trees."""

import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose

from loanwright.models.learner import DesignMatrix
from loanwright.models.link import InverseLink
from loanwright.models.trees.booster import Booster, BoostingData
from loanwright.models.trees.ensemble import TreeEnsemble

SETTINGS = {"leaves": 12, "learning_rate": 0.2, "min_leaf": 0, "l2": 3.0}
SETTINGS |= {"feature_fraction": 1.0, "row_fraction": 1.0}


def generate_matrix(seed, is_binary, row_count=2000):
    """Three quantities with few distinct values, and the dummies of four levels."""
    rng = np.random.default_rng(seed)
    x = np.c_[rng.integers(-8, 9, (row_count, 3)) / 4, np.eye(4)[rng.integers(4, size=row_count)]]
    y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 4] - x[:, 6] + rng.logistic(size=row_count)
    link, weight = InverseLink(binary=is_binary), rng.uniform(0.2, 3, row_count)
    return DesignMatrix(
        x, (y > 0) * 1.0 if is_binary else y, weight, link, dummy_groups=((3, 4, 5, 6),)
    )


def grow_booster(matrices, settings, signs=None, tree_count=15, **options):
    booster = Booster(BoostingData.from_matrices(matrices), settings, signs or {}, 0, **options)
    booster.add_trees(tree_count)
    return booster, TreeEnsemble(trees=[tree.model_dump() for tree in booster.export_trees()])


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize(("depth", "l2"), [(2, 3), (12, 0)])
def test_with_no_sampling_the_trees_are_those_of_lightgbm(is_binary, depth, l2):
    """With a penalty, LightGBM skips a column below a node at which it had no gain."""
    train = generate_matrix(depth, is_binary)
    _, model = grow_booster([train], SETTINGS | {"depth": depth, "l2": l2})
    parameters = {"num_leaves": 12, "learning_rate": 0.2, "min_data_in_leaf": 0, "lambda_l2": l2}
    parameters |= {"objective": "binary" if is_binary else "regression", "max_depth": depth}
    dataset = lightgbm.Dataset(train.x, train.y, weight=train.weight)
    expected = lightgbm.train(parameters | {"verbose": -1, "num_threads": 1}, dataset, 15)
    assert_allclose(model.predict(train.x), expected.predict(train.x, raw_score=True), atol=1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_exported_trees_give_the_test_output_and_obey_their_signs(seed):
    rng = np.random.default_rng(seed)
    train, test = (
        generate_matrix(seed + size, seed % 2 == 0, size) for size in (rng.integers(9, 900), 200)
    )
    settings = {"leaves": rng.integers(2, 65), "min_leaf": rng.integers(1, 30), "l2": seed % 3}
    settings |= {key: rng.uniform(0.2, 1) for key in ("feature_fraction", "row_fraction")}
    booster, model = grow_booster([train, test], SETTINGS | settings, {0: -1, 1: 1})
    assert_allclose(model.predict(test.x), booster.predict_test(), atol=1e-9)
    for term, step in ((0, -0.25), (1, 0.25)):
        assert (
            model.predict(test.x + step * np.eye(7)[term]) >= model.predict(test.x) - 1e-12
        ).all()


@pytest.mark.parametrize("scale", [1e-9, 1e12])
def test_the_unit_of_the_target_changes_no_split(scale):
    train = generate_matrix(0, False)
    scaled = DesignMatrix(**vars(train) | {"y": scale * train.y})
    expected, actual = (grow_booster([x], SETTINGS)[1].predict(train.x) for x in (train, scaled))
    assert_allclose(actual / scale, expected, atol=1e-4)


def test_a_forest_averages_its_trees():
    train = generate_matrix(0, False)
    step = DesignMatrix(**vars(train) | {"y": 3.0 + (train.x[:, 0] > 0)})
    _, model = grow_booster([step], SETTINGS, is_forest=True)
    assert_allclose(model.predict(step.x), step.y, atol=1e-4)


def test_a_constant_target_gives_its_value():
    train = generate_matrix(0, False)
    _, model = grow_booster([DesignMatrix(**vars(train) | {"y": np.full(2000, 0.4)})], SETTINGS)
    assert_allclose(model.predict(train.x), 0.4)


def test_no_bin_spans_the_gap_between_two_clusters():
    x = np.random.default_rng(0).random((5000, 1)) + (np.arange(5000)[:, None] > 2222) * 2
    train = DesignMatrix(x, 1.0 * (x[:, 0] > 1), np.ones(5000), InverseLink(binary=True))
    assert ((grow_booster([train], SETTINGS)[1].predict(x) > 0) == train.y).all()
