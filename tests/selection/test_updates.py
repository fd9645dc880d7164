"""The paths that updated factors and warm starts give are those of refitting every move."""

import numpy as np
import pytest
import statsmodels.api as sm

from loanwright.models.linear.solver import compute_moments
from loanwright.selection.factor import InverseFactor
from loanwright.selection.fits import SubsetFitter
from loanwright.selection.searches import search_subsets

GROUPS = dict(zip("abcdef", np.split(np.arange(10), [1, 4, 5, 7, 8]), strict=True))


@pytest.mark.parametrize("seed", range(6))
def test_factor_inverts_each_subset_of_a_random_walk(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(12, 40)) + rng.normal(size=40)
    x[1] = x[0] + (1e-4 if seed % 2 else 1) * x[1]
    gram = np.corrcoef(x)
    factor = InverseFactor.from_columns(gram, np.arange(0))
    for _ in range(60):
        moved = rng.choice(12, rng.integers(1, 3), replace=False)
        is_kept = ~np.isin(factor.columns, moved)
        columns = np.r_[factor.columns, moved] if is_kept.all() else factor.columns[is_kept]
        factor = factor.move_to(columns)
        expected = np.linalg.inv(gram[np.ix_(columns, columns)])
        tolerance = 1e-6 * np.abs(expected).max(initial=0)
        assert factor.root.T @ factor.root == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("method", ["forward", "backward", "stepwise"])
@pytest.mark.parametrize("seed", range(3))
def test_path_equals_refitting(seed, method, is_binary):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(400, 10)) + rng.normal(size=(400, 1))
    y = x @ rng.normal(scale=0.25, size=10) + rng.logistic(size=400)
    y, weight = (y > 0) * 1.0 if is_binary else y, np.ones(400)

    def compute_aic(subset):
        design = np.column_stack([weight, *(x[:, GROUPS[name]] for name in subset)])
        return (sm.Logit(y, design).fit(disp=False) if is_binary else sm.OLS(y, design).fit()).aic

    expected = [set(GROUPS) if method == "backward" else set()]
    while True:
        last = expected[-1]
        names = {"forward": GROUPS.keys() - last, "backward": last, "stepwise": GROUPS}[method]
        best = min((last ^ {name} for name in names), key=compute_aic, default=None)
        if best is None or (method == "stepwise" and compute_aic(best) >= compute_aic(last)):
            break
        expected.append(best)

    rows = (x, y, weight) if is_binary else None
    fitter = SubsetFitter(GROUPS, compute_moments(x, y, weight), rows)
    path = search_subsets(fitter, method, "aic").subsets[:: -1 if method == "backward" else 1]
    assert list(map(set, path)) == expected
    scores = [fitter.score(subset, "aic") for subset in path]
    assert scores == pytest.approx(list(map(compute_aic, path)), abs=1e-4)
