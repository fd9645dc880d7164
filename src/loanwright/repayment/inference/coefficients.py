"""A joint update of all the coefficients of one equation."""

import numpy as np
from scipy.linalg import solve_triangular

from loanwright._runtime.arrays import Floats
from loanwright.repayment.inference.block_metropolis import (
    DensityValue,
    LogDensity,
    MetropolisStep,
    compute_cholesky,
    take_newton_step,
)
from loanwright.repayment.inference.scales import EquationCurvature, EquationState, ScaleSampler
from loanwright.repayment.inference.trends import TrendSampler

_TURN = 2.1
"""Past a quarter turn, which offsets the autocorrelation that rejections cause."""


class CoefficientSampler:
    """The adapted proposal for one equation.

    The state's values may run past the equation's size. The likelihood has the prior of those.
    """

    def __init__(self, rng: np.random.Generator) -> None:
        self.step, self.scales = MetropolisStep(rng, _TURN), ScaleSampler(rng)

    def update(
        self,
        state: EquationState,
        likelihood: LogDensity,
        curvature: EquationCurvature,
        trends: TrendSampler | None,
        adaptation_rate: float,
    ) -> None:
        values, prior = state.values, _build_precision(state)
        root = compute_cholesky(curvature.matrix + prior)
        density = _build_posterior(prior, likelihood)
        values[:], (log_p, gradient) = self.step.sample(density, values, root, adaptation_rate)
        prior_gradient = prior.dot(values)
        current = log_p + values.dot(prior_gradient) / 2, gradient + prior_gradient
        if trends and self.scales.is_partial:
            current = trends.update(state, likelihood, current, self.step.rng)
        self.scales.update(state, likelihood, current, curvature, adaptation_rate)


def approach_mode(state: EquationState, likelihood: LogDensity, curvature: Floats) -> None:
    """Take a Newton step from the values of `state`."""
    prior = _build_precision(state)
    posterior = _build_posterior(prior, likelihood)
    state.values[:] = take_newton_step(posterior, state.values, curvature + prior)


def disperse_state(state: EquationState, curvature: Floats, rng: np.random.Generator) -> None:
    """Add a draw of the posterior's Gaussian approximation to the values, and jitter the scales."""
    root, values = compute_cholesky(curvature + _build_precision(state)), state.values
    values += solve_triangular(root.T, rng.standard_normal(len(values)))
    state.scales[:] *= rng.lognormal(0, 0.4, len(state.scales))


def _build_precision(state: EquationState) -> Floats:
    """Return the prior precision of the coefficients, at the current scales and shapes."""
    equation, values, scales, shapes = state
    prior = np.zeros((len(values), len(values)))
    prior[: equation.fixed_count, : equation.fixed_count] = equation.fixed_precision
    for term, scale, shape in zip(equation.learned, scales.tolist(), shapes.tolist(), strict=True):
        block = equation.slices[term.name]
        np.multiply(term.precisions[int(shape)], scale**-2, prior[block, block])
    return prior


def _build_posterior(prior: Floats, likelihood: LogDensity) -> LogDensity:
    def compute_density(values: Floats) -> DensityValue:
        (log_density, gradient), prior_gradient = likelihood(values), prior.dot(values)
        return log_density - values.dot(prior_gradient) / 2, gradient - prior_gradient

    return compute_density
