import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose
from pydantic import ValidationError

from loanwright.models.trees.ensemble import Tree, TreeEnsemble

LIGHTGBM_KEYS = {"term": "split_feature", "threshold": "threshold", "rows": "leaf_count"}
LIGHTGBM_KEYS |= {"left": "left_child", "right": "right_child", "value": "leaf_value"}


def parse_tree(record):
    fields = dict(line.split("=") for line in record.splitlines() if "=" in line)
    return Tree(**{key: fields[name].split() for key, name in LIGHTGBM_KEYS.items()})


@pytest.mark.parametrize("leaves", [2, 8, 9, 31, 64])
def test_ensemble_matches_lightgbm_at_thresholds(leaves):
    rng = np.random.default_rng(leaves)
    x = rng.normal(size=(3000, 4)).round(1)
    y = np.sin(3 * x[:, 0]) * x[:, 1] + rng.normal(size=3000)
    parameters = {"num_leaves": leaves, "min_data_in_leaf": 5, "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(parameters, lightgbm.Dataset(x, y), 140)
    records = booster.model_to_string().partition("end of trees")[0].split("\nTree=")[1:]
    ensemble = TreeEnsemble(trees=[*map(parse_tree, records)])
    cuts = np.array([cut for tree in ensemble.trees for cut in tree.threshold if abs(cut) > 1e-30])
    probes = rng.choice(np.r_[cuts, np.nextafter(cuts, 9), np.nextafter(cuts, -9)], (1500, 4))
    for rows in (x, probes):
        assert_allclose(ensemble.predict(rows), booster.predict(rows, num_threads=1), atol=1e-12)


@pytest.mark.parametrize(
    "corruption",
    [
        {"left": (0, -2)},
        {"right": (-3, -2)},
        {"left": (7, -2)},
        {"value": (1.0,)},
        {"term": (-1, 0)},
        {"threshold": (float("nan"), 1)},
    ],
)
def test_invalid_tree_is_rejected(corruption):
    valid = {
        "term": (0, 1),
        "threshold": (0.5, 1),
        "left": (1, -2),
        "right": (-1, -3),
        "value": (1, 2, 3),
        "rows": (5, 5, 5),
    }
    assert TreeEnsemble(trees=(Tree(**valid),)).predict(np.array([[0, 2.0], [1, 0]])).tolist() == [
        3,
        1,
    ]
    with pytest.raises(ValidationError):
        Tree(**valid | corruption)
