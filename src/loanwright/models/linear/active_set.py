"""An active-set solver of the elastic net, from a Gram matrix.

Given the signs of the coefficients, they solve a linear system, so the search is over signs.
Unlike coordinate descent, it is not slowed by correlated columns.
"""

import numpy as np

from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright.models.linear.homotopy import trace_lasso_path

_MIN_RIDGE = 1e-12
"""Keeps the system solvable where columns are exactly collinear."""
_TOLERANCE = 1e-9
_GRADIENT_MIN_COLUMNS = 200
_GRADIENT_MAX_EIGENVALUE = 6.0
"""A bound on the largest eigenvalue, under which gradient steps are long enough."""
_MAX_ITERATIONS = 300


def solve_elastic_net(
    gram: Floats, covariance: Floats, lassos: Floats, ridges: Floats, start: Floats | None = None
) -> Floats:
    """Return, for each of `lassos` and `ridges`, the coefficients b that minimise the objective.

    That is b' gram b / 2 - covariance' b + lasso × |b| + ridge × b² / 2, on standardised
    columns.
    """
    path, is_solved = np.zeros((len(lassos), len(covariance))), np.zeros(len(lassos), dtype=bool)
    slopes, tolerance = path[0] if start is None else start, _TOLERANCE * np.abs(covariance).max()
    if len(covariance) > _GRADIENT_MIN_COLUMNS and len(lassos) > 1:
        path, is_solved = _solve_by_gradient(gram, covariance, lassos, ridges, tolerance)
    if len(lassos) > 1 and not ridges.any() and not is_solved.any():
        is_free = np.zeros(len(gram), dtype=bool)
        is_free[_drop_duplicate_columns(gram, np.flatnonzero(gram.diagonal() > _TOLERANCE))] = True
        path, is_solved = trace_lasso_path(gram, covariance, lassos, is_free, tolerance)
    for index in np.flatnonzero(~is_solved):
        slopes = path[index - 1] if index else slopes
        penalties = lassos[index], ridges[index]
        path[index] = _solve_by_active_set(gram, covariance, *penalties, slopes, tolerance)
    return path


def _solve_by_gradient(
    gram: Floats, covariance: Floats, lassos: Floats, ridges: Floats, tolerance: float
) -> tuple[Floats, Mask]:
    """Run accelerated proximal gradient descent for all penalties; return the path and solved mask.

    With many weakly correlated columns, this costs far less than the linear solves.
    """
    path, is_solved = np.zeros((len(lassos), len(covariance))), np.zeros(len(lassos), dtype=bool)
    vector = np.random.default_rng(0).normal(size=len(covariance))
    for _ in range(20):
        vector = gram @ vector / (np.linalg.norm(vector) or 1)
    lipschitz = 1.1 * float(np.linalg.norm(vector))
    if not 0 < lipschitz < _GRADIENT_MAX_EIGENVALUE or np.abs(np.triu(gram, 1)).max() > 0.9:
        return path, is_solved
    pending, momentum = np.arange(len(lassos)), np.zeros((len(lassos), 1))
    current = lookahead = path
    for _ in range(_MAX_ITERATIONS):
        target, lasso = lipschitz * lookahead + covariance - lookahead @ gram, lassos[pending, None]
        updated = (target - target.clip(-lasso, lasso)) / (lipschitz + ridges[pending, None])
        step, change = updated - lookahead, updated - current
        # The momentum is dropped whenever it carries against the gradient.
        momentum = (momentum + 1) * (np.vecdot(step, change)[:, None] > 0)
        is_converged = lipschitz * np.abs(step).max(axis=1) <= tolerance
        path[pending[is_converged]], is_solved[pending[is_converged]] = updated[is_converged], True
        lookahead = updated + momentum / (momentum + 3) * change
        pending, current = pending[~is_converged], updated[~is_converged]
        lookahead, momentum = lookahead[~is_converged], momentum[~is_converged]
        if not len(pending):
            break
    return path, is_solved


def _solve_by_active_set(
    gram: Floats, covariance: Floats, lasso: float, ridge: float, start: Floats, tolerance: float
) -> Floats:
    slopes, is_converged = start.copy(), False
    for _ in range(100 + 20 * len(covariance)):
        signs = np.sign(slopes)
        if is_converged:
            gradient = covariance - gram @ slopes
            is_violating = (signs == 0) & (np.abs(gradient) > lasso + tolerance)
            entering = _drop_duplicate_columns(gram, np.flatnonzero(is_violating))
            if not len(entering):
                break
            signs[entering] = np.sign(gradient[entering])
        while True:
            active = np.flatnonzero(signs)
            system = gram.take(active, axis=0).take(active, axis=1)
            system.flat[:: len(active) + 1] += max(ridge, _MIN_RIDGE)
            target = np.linalg.solve(system, covariance[active] - lasso * signs[active])
            crosses, current = target * signs[active] <= 0, slopes[active]
            if not (stuck := crosses & (current == 0)).any():
                break
            signs[active[stuck]] = 0
        if is_converged := not crosses.any():
            slopes[active] = target
        else:
            fractions = current[crosses] / (current - target)[crosses]
            slopes[active] = current + fractions.min() * (target - current)
            slopes[active[crosses][fractions == fractions.min()]] = 0
    return slopes


def _drop_duplicate_columns(gram: Floats, candidates: Ints) -> Ints:
    """Return `candidates` with only the first of each set of perfectly correlated columns."""
    if len(candidates) < 2:
        return candidates
    submatrix = gram[np.ix_(candidates, candidates)]
    variances = np.diag(submatrix)
    is_duplicate = submatrix**2 > (1 - _TOLERANCE) * np.outer(variances, variances)
    return candidates[~np.tril(is_duplicate, -1).any(axis=1)]
