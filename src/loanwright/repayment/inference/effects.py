"""Draws of each contract's effects and last state, and of a censored final payment's class."""

import math

import numpy as np

from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright._runtime.jit import jit_function
from loanwright.repayment.inference.blocks import CellBlocks
from loanwright.repayment.inference.design import CensoredPayoffs, SparseRows, sum_row_terms
from loanwright.repayment.inference.kalman import (
    COVARIANCE,
    EFFECT_VARIANCE,
    INVERSE_SD,
    STATE_VARIANCE,
)
from loanwright.repayment.inference.propensity import (
    ACTIVE_EFFECT,
    LAST_PREDICTION,
    LAST_STATE,
    NONPAYMENT,
    STOPPED_EFFECT,
)
from loanwright.repayment.inference.propensity_filter import Singles
from loanwright.repayment.model.random import (
    UNBOUNDED,
    draw_normal,
    draw_uniform,
    normal_cdf,
    sample_truncated_normal,
)
from loanwright.repayment.model.specification import EFFECT, LOADING, NOISE, SPECIFIC

CLASS_EFFECT, AMOUNT_EFFECT, STATE = range(3)
_MIN_UNIFORM = 2.0**-24


@jit_function
def draw_stops(
    blocks: CellBlocks, summary: Floats, gains: Floats, stop_probabilities: Floats, key: int
) -> tuple[Mask, Floats]:
    """Sample which contracts have stopped, and return their standardised effects' moments."""
    is_stopped, shared = np.empty(len(blocks.ages), np.bool_), np.empty((2, len(blocks.ages)))
    for contract in range(len(is_stopped)):
        stop = stop_probabilities[contract]
        mixture = stop + (1 - stop) * summary[NONPAYMENT, contract]
        is_stopped[contract] = stopped = draw_uniform(key, contract) * mixture < stop
        age = blocks.paid_ages[contract] if stopped else blocks.ages[contract]
        shared[0, contract] = summary[STOPPED_EFFECT if stopped else ACTIVE_EFFECT, contract]
        shared[1, contract] = gains[age, EFFECT_VARIANCE]
    return is_stopped, shared


@jit_function
def draw_effects(
    ages: Ints,
    summary: Floats,
    gains: Floats,
    shared: Floats,
    amounts: tuple[Ints, Floats, Floats],
    spreads: Floats,
    key: int,
) -> Floats:
    """Sample the effects and the last state. `amounts` has the offsets, residuals and evidence."""
    (offsets, sums, evidence), effects = amounts, np.empty((3, len(ages)))
    loading, specific, noise = spreads[LOADING], spreads[SPECIFIC], spreads[NOISE]
    for contract in range(len(ages)):
        mean, age = shared[0, contract], ages[contract]
        variance = shared[1, contract] / (1 + shared[1, contract] * evidence[0, contract])
        error = variance * (evidence[1, contract] - evidence[0, contract] * mean)
        error += math.sqrt(variance) * draw_normal(key, 3 * contract)
        count, tied = offsets[contract + 1] - offsets[contract], loading * (mean + error)
        damping = specific**2 / (noise**2 + count * specific**2)
        own = damping * (sums[contract] - count * tied)
        own += noise * math.sqrt(damping) * draw_normal(key, 3 * contract + 1)
        slope = gains[age, COVARIANCE] / gains[age, EFFECT_VARIANCE]
        sd = math.sqrt(max(gains[age, STATE_VARIANCE] - slope * gains[age, COVARIANCE], 0.0))
        state = slope * error + sd * draw_normal(key, 3 * contract + 2)
        effects[CLASS_EFFECT, contract] = spreads[EFFECT] * (mean + error)
        effects[AMOUNT_EFFECT, contract] = tied + own
        effects[STATE, contract] = summary[LAST_STATE, contract] + state
    return effects


@jit_function
def draw_censored_classes(
    payoffs: CensoredPayoffs,
    blocks: CellBlocks,
    classes: tuple[Floats, Floats, Floats, Floats, Floats],
    amounts: tuple[SparseRows, Floats, Floats, float],
    effects: Floats,
    key: int,
    uniforms: Singles,
    score_bounds: Floats,
) -> None:
    """Sample the class that each final payment would have had without the cap at the balance.

    `classes` has that equation's coefficients, intercepts, cuts, gains and summary, and `amounts`
    its rows, coefficients, intercepts and noise. `blocks.bounds` is updated.
    """
    values, intercepts, cuts, gains, summary = classes
    amount_rows, amount_values, amount_intercepts, noise = amounts
    width, flat_cuts = cuts.shape[2], cuts.ravel()
    for index in range(len(payoffs.contracts)):
        contract = payoffs.contracts[index]
        slot, row = np.uint64(blocks.last_slots[contract]), amount_rows.offsets[contract + 1] - 1
        linear = intercepts[contract] + sum_row_terms(blocks.rows, values, slot)
        mean = linear + effects[CLASS_EFFECT, contract] + effects[STATE, contract]
        first = np.intp(blocks.bounds[slot]) // width * width
        bound = observed = first + np.intp(payoffs.classes[index])
        above = normal_cdf(mean - flat_cuts[bound + 1]) if bound < first + width - 2 else 0.0
        within = normal_cdf(mean - flat_cuts[bound]) - above
        if payoffs.is_variable[index]:
            score = amount_intercepts[contract] + effects[AMOUNT_EFFECT, contract]
            score += sum_row_terms(amount_rows, amount_values, np.uint64(row))
            within *= normal_cdf((score - payoffs.min_scores[index]) / noise)
        threshold = draw_uniform(key, 2 * index) * (within + above)
        while bound < first + width - 2 and threshold < normal_cdf(mean - flat_cuts[bound + 1]):
            bound += 1
        blocks.bounds[slot] = bound
        if payoffs.is_variable[index]:
            low = payoffs.min_scores[index] if bound == observed else -UNBOUNDED
            score_bounds[row, 0], score_bounds[row, 1] = low, UNBOUNDED

        # The cell's uniform is the position of a new propensity in its truncated prediction.
        low, high = flat_cuts[bound], flat_cuts[bound + 1]
        uniform = draw_uniform(key, 2 * index + 1)
        propensity = mean + sample_truncated_normal(low - mean, high - mean, uniform)
        predicted = linear + summary[LAST_PREDICTION, contract]
        scale = gains[blocks.ages[contract] - 1, INVERSE_SD] * (-1 if low > predicted else 1)
        start = normal_cdf((low - predicted) * scale)
        uniform = normal_cdf((propensity - predicted) * scale) - start
        uniform /= normal_cdf((high - predicted) * scale) - start
        uniforms[slot] = min(uniform, 1 - _MIN_UNIFORM) if uniform > _MIN_UNIFORM else _MIN_UNIFORM
