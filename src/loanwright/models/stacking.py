"""Weights for a mean of models, from their out-of-fold outputs."""

from collections.abc import Iterator, Mapping
from itertools import product

import numpy as np

from loanwright._runtime.arrays import Floats
from loanwright.models.learner import DesignMatrix

_PRIOR_STD_DEV = 0.15
"""On a small file, unpenalised weights would mostly be noise."""
_MIN_WEIGHT = 0.05
"""A member with less weight would add to the saved model's size, and not to its accuracy."""
_NEWTON_STEPS = 6


def fit_stacking_weights(
    outputs: Mapping[str, Floats], priors: Mapping[str, float], target: DesignMatrix
) -> dict[str, float]:
    """Return positive weights that sum to 1 and minimise the loss, shrunk towards `priors`."""
    x, prior = np.column_stack([outputs[name] for name in priors]), np.array([*priors.values()])
    row_weight, weights = target.compute_effective_weights(), prior
    for _ in range(_NEWTON_STEPS):
        mean = target.link(raw := x @ weights)
        if target.link.binary:
            residual, curvature = target.y - mean, mean * (1 - mean)
        else:
            precision = 1 / max(np.average((target.y - raw) ** 2, weights=row_weight), 1e-300)
            residual, curvature = precision * (target.y - raw), np.full(len(raw), precision)
        # As the weights sum to 1, only each member's difference from the mean output matters.
        differences = x - raw[:, None]
        hessian = differences.T * (row_weight * curvature) @ differences
        # The prior widens as the weights leave it, so that clear evidence can overrule it.
        variance = _PRIOR_STD_DEV**2 + np.mean((weights - prior) ** 2)
        hessian += np.eye(len(prior)) / variance
        linear = row_weight * residual @ differences + prior / variance
        weights = min(_solve_on_faces(hessian, linear), key=lambda pair: pair[0])[1]
    return {name: float(weight) for name, weight in zip(priors, weights, strict=True) if weight}


def _solve_on_faces(hessian: Floats, linear: Floats) -> Iterator[tuple[float, Floats]]:
    """Yield the quadratic's minimum on each subset of members whose weights are all admissible."""
    for is_used in map(np.array, product((True, False), repeat=len(linear))):
        if not is_used.any():
            continue
        sides = np.c_[linear[is_used], np.ones(is_used.sum())]
        free, shift = np.linalg.lstsq(hessian[np.ix_(is_used, is_used)], sides)[0].T
        weights = np.zeros(len(linear))
        weights[is_used] = free + shift * (1 - free.sum()) / shift.sum()
        if weights[is_used].min() >= _MIN_WEIGHT:
            yield float(weights @ hessian @ weights / 2 - linear @ weights), weights
