"""The amount equation: its latent scores, and its likelihood with the effects marginalised.

`shared` has the mean and variance of each contract's standardised effect, given its classes.
"""

import math

import numpy as np

from loanwright._runtime.arrays import Floats, Ints
from loanwright._runtime.jit import jit_function
from loanwright.repayment.inference.design import (
    ContractTerms,
    SparseRows,
    add_contract_gradient,
    add_row_gradient,
    sum_contract_terms,
    sum_row_terms,
)
from loanwright.repayment.model.random import draw_uniform, sample_truncated_normal
from loanwright.repayment.model.specification import (
    LOADING,
    MIN_NOISE,
    NOISE,
    SPECIFIC,
    SPREAD_PRIOR,
)

AMOUNT_SPREADS = slice(LOADING, NOISE + 1)


@jit_function
def draw_scores(
    rows: SparseRows,
    values: Floats,
    intercepts: Floats,
    noise: float,
    key: int,
    bounds: Floats,
    scores: Floats,
) -> None:
    """Sample each score within its `bounds`, which differ where the amount is a point mass."""
    for contract in range(len(intercepts)):
        for row in range(rows.offsets[contract], rows.offsets[contract + 1]):
            low, high = bounds[row, 0], bounds[row, 1]
            scores[row] = low
            if high > low:
                mean = intercepts[contract] + sum_row_terms(rows, values, np.uint64(row))
                low, high = (low - mean) / noise, (high - mean) / noise
                scores[row] = mean + noise * sample_truncated_normal(
                    low, high, draw_uniform(key, row)
                )


@jit_function
def sum_residuals(
    rows: SparseRows, terms: ContractTerms, scores: Floats, values: Floats
) -> tuple[Floats, float]:
    """Return each contract's sum of residuals, and the sum of squares of all."""
    sums, squares = sum_contract_terms(terms, values), 0.0
    for contract in range(len(sums)):
        total = 0.0
        for row in range(np.uint64(rows.offsets[contract]), np.uint64(rows.offsets[contract + 1])):
            residual = scores[row] - sums[contract] - sum_row_terms(rows, values, row)
            total += residual
            squares += residual * residual
        sums[contract] = total
    return sums, squares


@jit_function
def compute_effect_evidence(offsets: Ints, sums: Floats, spreads: Floats) -> Floats:
    """Return the precision for each standardised effect, and that precision times a mean."""
    loading, evidence = spreads[LOADING], np.empty((2, len(sums)))
    for contract in range(len(sums)):
        count = offsets[contract + 1] - offsets[contract]
        weight = loading / (spreads[NOISE] ** 2 + count * spreads[SPECIFIC] ** 2)
        evidence[0, contract] = weight * loading * count
        evidence[1, contract] = weight * sums[contract]
    return evidence


@jit_function
def compute_amount_likelihood(
    rows: SparseRows,
    terms: ContractTerms,
    scores: Floats,
    shared: Floats,
    spreads: Floats,
    values: Floats,
) -> tuple[float, Floats]:
    """Return the log-likelihood of the coefficients `values`, and its gradient."""
    loading, specific, weight = spreads[LOADING], spreads[SPECIFIC], spreads[NOISE] ** -2
    intercepts, total, gradient = sum_contract_terms(terms, values), 0.0, np.zeros(len(values))
    residuals = np.empty(len(scores))
    for contract in range(len(intercepts)):
        start, end = np.uint64(rows.offsets[contract]), np.uint64(rows.offsets[contract + 1])
        level, summed = intercepts[contract] + loading * shared[0, contract], 0.0
        for row in range(start, end):
            residuals[row] = residual = scores[row] - level - sum_row_terms(rows, values, row)
            summed += residual
            total += residual * residual
        ratio = weight * (loading**2 * shared[1, contract] + specific**2)
        effect = ratio * summed / (1 + ratio * (end - start))
        total -= effect * summed
        for row in range(start, end):
            add_row_gradient(rows, gradient, row, weight * (residuals[row] - effect))
        intercepts[contract] = weight * (summed - effect * (end - start))
    add_contract_gradient(terms, gradient, intercepts)
    return -weight * total / 2, gradient


@jit_function
def compute_spread_density(
    offsets: Ints, sums: Floats, squares: float, shared: Floats, point: Floats
) -> tuple[float, Floats]:
    """Return the log posterior of the `AMOUNT_SPREADS` at `point`, and its gradient."""
    loading, specific, noise = point[0], point[1], point[2]
    weight, gradient, log_determinant = noise**-2, np.zeros(3), 0.0
    total, product, by_noise = weight * squares, 1.0, 0.0
    for contract in range(len(sums)):
        count, mean = offsets[contract + 1] - offsets[contract], loading * shared[0, contract]
        variance, summed = loading**2 * shared[1, contract] + specific**2, sums[contract]
        inflation, excess = 1 + count * variance * weight, summed - count * mean
        slope = weight * excess / inflation
        total += weight * (mean * (count * mean - 2 * summed) - variance * slope * excess)
        by_variance = slope * slope - count * weight / inflation
        gradient[0] += slope * shared[0, contract] + by_variance * loading * shared[1, contract]
        gradient[1] += by_variance * specific
        by_noise -= by_variance * variance
        # One logarithm for many contracts.
        product *= inflation
        if product > 1e200:
            log_determinant, product = log_determinant + math.log(product), 1.0
    gradient[2] = (by_noise + total - offsets[-1]) / noise
    total += log_determinant + math.log(product) - offsets[-1] * math.log(weight)
    for index in range(3):
        mean, sd = SPREAD_PRIOR[0, LOADING + index], SPREAD_PRIOR[1, LOADING + index]
        total += ((point[index] - mean) / sd) ** 2
        gradient[index] -= (point[index] - mean) / sd**2
    return -total / 2 if noise > MIN_NOISE else -np.inf, gradient
