"""Updates of the scale and shape of each learned term.

Conditional on its term, a scale mixes slowly, because the prior dominates most of the term. The
term is therefore rescaled with it: in turn in full, which suits a weakly identified term, and
with its well-identified directions fixed.
"""

import math
from collections.abc import Iterable
from itertools import batched
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.linalg.lapack import dpotrs

from loanwright._runtime.arrays import Floats
from loanwright._runtime.jit import jit_function
from loanwright.repayment.inference.block_metropolis import (
    DensityValue,
    LogDensity,
    MetropolisStep,
    compute_cholesky,
)
from loanwright.repayment.model.random import draw_key, draw_uniform
from loanwright.repayment.model.specification import Parameters
from loanwright.repayment.model.terms import Equation, PriorTerm

_EXCHANGE_COUNT = 2
_MIN_INFORMATION_RATIO = 2
"""A direction is identified if its likelihood precision exceeds its prior's by this factor."""


class EquationState(NamedTuple):
    """An equation, and its arrays in a chain's parameters, which the updates change in place."""

    equation: Equation
    values: Floats
    scales: Floats
    shapes: Floats

    @classmethod
    def from_parameters(cls, equation: Equation, parameters: Parameters) -> EquationState:
        return cls(
            equation, *(parameters[equation.name + key] for key in ("", ".scales", ".shapes"))
        )


class EquationCurvature:
    """A measurement of the likelihood's curvature, which every chain's proposals share."""

    def __init__(self, state: EquationState, matrix: Floats) -> None:
        equation, self.matrix = state.equation, matrix
        self.blocks = [equation.slices[term.name] for term in equation.learned]
        count = equation.fixed_count
        precision = matrix[:count, :count] + equation.fixed_precision
        self.compensation = -np.linalg.solve(precision, matrix[:count]).T
        self.identified = [
            _find_identified_directions(term, matrix[block, block], scale)
            for term, block, scale in zip(equation.learned, self.blocks, state.scales, strict=True)
        ]


class ScaleSampler:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.is_partial = rng, False
        self.steps = (MetropolisStep(rng), MetropolisStep(rng))

    def update(
        self,
        state: EquationState,
        likelihood: LogDensity,
        current: DensityValue,
        curvature: EquationCurvature,
        adaptation_rate: float,
    ) -> None:
        """Update the scales and shapes. `current` is `likelihood` at the coefficients."""
        (equation, values, scales, _), self.is_partial = state, not self.is_partial
        priors = equation.scale_precisions, equation.fixed_precision
        plane, fixed = _split_terms(state, curvature, self.is_partial)
        rest = values - scales.dot(plane)

        def compute_density(point: Floats) -> DensityValue:
            proposed = rest + point.dot(plane)
            latest = current if point is scales else likelihood(proposed)
            return _compute_scale_posterior(latest, plane, fixed, priors, point, proposed)

        precision, free = plane.dot(curvature.matrix).dot(plane.T), plane[:, : len(priors[1])]
        precision += free.dot(priors[1]).dot(free.T)
        precision.flat[:: len(scales) + 1] += priors[0] + 2 * fixed[0] ** 2 / (fixed[1] + 1e-300)
        point, _ = self.steps[self.is_partial].sample(
            compute_density, scales, compute_cholesky(precision), adaptation_rate
        )
        values[:], scales[:] = rest + point.dot(plane), np.abs(point)
        _update_shapes(state, range(len(scales)), self.rng)


def _split_terms(
    state: EquationState, curvature: EquationCurvature, is_partial: bool
) -> tuple[Floats, Floats]:
    """Return the direction that each scale multiplies, and the size and norm of the rest."""
    _, values, scales, shapes = state
    plane, fixed = np.zeros((len(scales), len(values))), np.zeros((2, len(scales)))
    for index, block in enumerate(curvature.blocks):
        plane[index, block] = values[block]
        if is_partial:
            directions, projection = curvature.identified[index][int(shapes[index])]
            weights = projection.dot(values[block])
            plane[index, block] -= weights.dot(directions)
            fixed[:, index] = len(weights), weights.dot(weights)
    plane /= scales[:, None]
    # The coefficients with fixed priors compensate for the change, as far as they can.
    plane[:, : state.equation.fixed_count] = plane.dot(curvature.compensation)
    return plane, fixed


def _update_shapes(state: EquationState, indices: Iterable[int], rng: np.random.Generator) -> None:
    equation, values, scales, shapes = state
    for index in indices:
        term = equation.learned[index]
        prior = term.precisions, term.log_determinants, term.spread
        current = values[equation.slices[term.name]], shapes[index], scales[index]
        chi_square = rng.chisquare(term.size)
        shapes[index], scales[index] = _sample_shape(prior, current, chi_square, draw_key(rng))


def resample_ageing_split(state: EquationState, ages: Floats, rng: np.random.Generator) -> None:
    """Resample the split between ageing and shocks from their priors.

    If all contracts opened together, only their sum is identified. `ages` marks each period's age.
    """
    (equation, values, scales, shapes), terms = state, state.equation.learned
    indices = [i for i, term in enumerate(terms) if term.name.endswith(("ageing", "shocks"))]
    for pair in batched(indices * _EXCHANGE_COUNT, 2, strict=True):
        ageing, shocks = (values[equation.slices[terms[index].name]] for index in pair)
        priors = [terms[i].precisions[int(shapes[i])] / scales[i] ** 2 for i in pair]
        cross = ages.T.dot(priors[1])
        root = compute_cholesky(priors[0] + cross.dot(ages))
        rhs = cross.dot(shocks) - priors[0].dot(ageing) + root.dot(rng.standard_normal(len(root)))
        shift = dpotrs(root, rhs, lower=True)[0]
        ageing += shift
        shocks -= ages.dot(shift)
        _update_shapes(state, pair, rng)


def _find_identified_directions(
    term: PriorTerm, curvature: Floats, scale: float
) -> list[tuple[Floats, Floats]]:
    """Return, for each shape, the identified directions and the projection onto them."""
    result = []
    for precision in term.precisions:
        gains, directions = eigh(curvature, precision)
        identified = np.ascontiguousarray(directions.T[gains * scale**2 > _MIN_INFORMATION_RATIO])
        result.append((identified, identified @ precision))
    return result


@jit_function
def _compute_scale_posterior(
    likelihood: DensityValue,
    plane: Floats,
    fixed: Floats,
    priors: tuple[Floats, Floats],
    scales: Floats,
    values: Floats,
) -> DensityValue:
    """Return the log posterior of `scales` and its gradient, from those of the `likelihood`."""
    (log_density, gradient), (precisions, fixed_precision) = likelihood, priors
    scale_gradient, prior_slopes = np.empty(len(scales)), np.zeros(len(values))
    for row in range(len(fixed_precision)):
        for column in range(len(fixed_precision)):
            prior_slopes[row] += fixed_precision[row, column] * values[column]
        log_density -= prior_slopes[row] * values[row] / 2
    for index in range(len(scales)):
        penalty = precisions[index] * scales[index] ** 2
        squares = fixed[1, index] / scales[index] ** 2
        log_density -= (penalty + squares + fixed[0, index] * math.log(scales[index] ** 2)) / 2
        slope = (squares - penalty - fixed[0, index]) / scales[index]
        for column in range(len(gradient)):
            slope += plane[index, column] * (gradient[column] - prior_slopes[column])
        scale_gradient[index] = slope
    return log_density, scale_gradient


@jit_function
def _sample_shape(
    prior: tuple[Floats, Floats, float],
    current: tuple[Floats, float, float],
    chi_square: float,
    key: int,
) -> tuple[float, float]:
    """Propose a shape and scale as if the scale's prior were 1/scale, and correct for that."""
    (precisions, log_determinants, spread), (values, shape, scale) = prior, current
    best, chosen, proposed = -np.inf, 0, 0.0
    for index in range(len(precisions)):
        squares = 0.0
        for row in range(len(values)):
            for column in range(len(values)):
                squares += values[row] * precisions[index, row, column] * values[column]
        odds = (log_determinants[index] - len(values) * math.log(squares)) / 2
        odds -= math.log(-math.log(draw_uniform(key, index + 1)))
        if odds > best:
            best, chosen, proposed = odds, index, math.sqrt(squares / chi_square)
    log_ratio = math.log(proposed / scale) - (proposed**2 - scale**2) / 2 / spread**2
    is_accepted = math.log(draw_uniform(key, 0)) < log_ratio
    return (float(chosen), proposed) if is_accepted else (shape, scale)
