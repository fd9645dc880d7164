import numpy as np
import pytest
from sklearn.linear_model import lars_path

from loanwright.models.linear.homotopy import trace_lasso_path


@pytest.mark.parametrize("seed", range(10))
def test_whole_path_is_solved_and_matches_lars(seed):
    """The columns are so correlated that some leave the path again."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(28, 25)) + 2 * rng.normal(size=(28, 1))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    y = x @ rng.normal(size=25) + 3 * rng.normal(size=28)
    knots, _, expected = lars_path(x, y, method="lasso")
    penalties, expected = (knots[1:] + knots[:-1]) / 2, (expected[:, 1:] + expected[:, :-1]).T / 2
    assert len(knots) > 26
    path, is_solved = trace_lasso_path(
        x.T @ x / 28, x.T @ y / 28, penalties, np.ones(25, bool), 1e-9
    )
    assert is_solved.all()
    assert path == pytest.approx(expected, abs=1e-7)
