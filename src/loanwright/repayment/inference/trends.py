"""A joint update of the propensity's ageing, shocks and vintages, with their scales and shapes.

Age plus vintage is the period, so only the priors decide which term holds a trend, and the
forecast depends on that. The scales and shapes are sampled with the terms marginalised under a
quadratic approximation of the likelihood, and a Metropolis test corrects for the approximation.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtrsv

from loanwright._runtime.arrays import Floats
from loanwright.repayment.inference.block_metropolis import (
    DensityValue,
    LogDensity,
    compute_cholesky,
)
from loanwright.repayment.inference.scales import EquationState

_TERM_NAMES = "class ageing", "class shocks", "class vintage"
_STEP_COUNT, _LOG_SCALE_STEPS = 12, (0.6, 0.2, 0.3)


class _Marginal(NamedTuple):
    log_density: float
    root: Floats
    """The Cholesky factor of the terms' conditional precision."""
    whitened_mean: Floats


class TrendSampler:
    def __init__(self, state: EquationState, curvature: Floats) -> None:
        """Expand the likelihood around `state`, where `curvature` was measured."""
        equation, names = state.equation, [term.name for term in state.equation.learned]
        self.indices = [names.index(name) for name in _TERM_NAMES]
        self.terms = [equation.learned[index] for index in self.indices]
        self.rows = np.r_[0, *(equation.slices[name] for name in _TERM_NAMES)]
        ends = np.cumsum([1, *(term.size for term in self.terms)])
        self.blocks = [
            slice(end - term.size, end) for term, end in zip(self.terms, ends[1:], strict=True)
        ]
        self.curvature = curvature[np.ix_(self.rows, self.rows)]
        self.intercept_precision, self.center = equation.fixed_precision[0, 0], state.values.copy()
        precision = self._add_priors(state.scales[self.indices], state.shapes[self.indices])
        self.regression = -np.linalg.solve(precision, curvature[self.rows])
        self.regression[:, self.rows] = 0

    def update(
        self,
        state: EquationState,
        likelihood: LogDensity,
        current: DensityValue,
        rng: np.random.Generator,
    ) -> DensityValue:
        """Update `state`, and return `likelihood` at its values, which was `current`."""
        values, rows = state.values, self.rows
        # The anchor must not depend on the terms that are updated.
        anchor = values.copy()
        anchor[rows] = self.center[rows] + self.regression.dot(values - self.center)
        linear = likelihood(anchor)[1][rows] + self.curvature.dot(anchor[rows])
        scales, shapes = state.scales[self.indices], state.shapes[self.indices]
        marginal = self._marginalise(linear, scales, shapes)
        for index in rng.integers(len(self.terms), size=_STEP_COUNT).tolist():
            new_scales, new_shapes = scales.copy(), shapes.copy()
            new_scales[index] *= math.exp(_LOG_SCALE_STEPS[index] * rng.standard_normal())
            new_shapes[index] = rng.integers(len(self.terms[index].precisions))
            candidate = self._marginalise(linear, new_scales, new_shapes)
            if rng.exponential() > marginal.log_density - candidate.log_density:
                marginal, scales, shapes = candidate, new_scales, new_shapes
        point, whitened = values.copy(), marginal.whitened_mean + rng.standard_normal(len(rows))
        point[rows] = dtrsv(marginal.root.T, whitened)
        proposed = likelihood(point)
        before, after = (
            x.dot(linear - self.curvature.dot(x) / 2) for x in (values[rows], point[rows])
        )
        if not rng.exponential() > (current[0] - before) - (proposed[0] - after):
            return current
        values[:], state.scales[self.indices], state.shapes[self.indices] = point, scales, shapes
        return proposed

    def _add_priors(self, scales: Floats, shapes: Floats) -> Floats:
        precision = self.curvature.copy()
        precision[0, 0] += self.intercept_precision
        for term, block, scale, shape in zip(self.terms, self.blocks, scales, shapes, strict=True):
            precision[block, block] += term.precisions[int(shape)] / scale**2
        return precision

    def _marginalise(self, linear: Floats, scales: Floats, shapes: Floats) -> _Marginal:
        """Return the approximate density of the shapes and the logs of the scales."""
        root = compute_cholesky(self._add_priors(scales, shapes))
        mean = dtrsv(root.T, linear, trans=1)
        total = mean.dot(mean) / 2 - np.log(root.diagonal()).sum()
        for term, scale, shape in zip(self.terms, scales.tolist(), shapes.tolist(), strict=True):
            total += (term.log_determinants[int(shape)] - (scale / term.spread) ** 2) / 2
            total -= (term.size - 1) * math.log(scale)
        return _Marginal(total, root, mean)
