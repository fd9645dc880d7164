"""The likelihood of the payment classes, given one uniform variate for each cell.

It marginalises the contract effects, the states and whether each contract has stopped. The latent
propensities move with the parameters, which therefore mix far faster than with those fixed.
"""

import math
from typing import NamedTuple

import numpy as np

from loanwright._runtime.arrays import Floats
from loanwright._runtime.jit import jit_function, jit_inline
from loanwright.repayment.inference.blocks import CellBlocks
from loanwright.repayment.inference.design import add_row_gradient, sum_row_terms
from loanwright.repayment.inference.kalman import DECAY, EFFECT_SD, EFFECT_VARIANCE
from loanwright.repayment.inference.propensity_filter import (
    EFFECT_ADJOINT,
    EFFECT_MEAN,
    HIGH,
    LANES,
    LOG_WEIGHT,
    LOW,
    ROW,
    STATE_MEAN,
    UNIFORM,
    WEIGHT_ADJOINT,
    Singles,
    differentiate_block,
    filter_block,
)
from loanwright.repayment.model.random import derive_key, draw_uniform

LOGLIK, PAID_LOGLIK, NONPAYMENT = range(3)
STOPPED_EFFECT, ACTIVE_EFFECT, LAST_STATE, LAST_PREDICTION = range(3, 7)
"""The rows of a summary by contract.

`PAID_LOGLIK` omits the current unpaid spell of a contract that may have stopped, and `NONPAYMENT`
is that spell's likelihood if it has not. The effects and the state are filtered means, and the
prediction is that of the last cell's residual.
"""
SUMMARY_ROWS = 7
_UNIFORM_BITS = 23


class PropensityInputs(NamedTuple):
    values: Floats
    intercepts: Floats
    cuts: Floats
    gains: Floats
    amount_evidence: Floats
    """By contract, the amounts' precision for its standardised effect, and that times a mean."""
    stop_probabilities: Floats
    """That each contract stopped just before its current unpaid spell."""


@jit_inline
def _weigh_amounts(
    precision: float, score: float, mean: float, variance: float
) -> tuple[float, float, float]:
    """Return the amounts' log-likelihood, and its slopes in the effect's `mean` and `variance`."""
    if precision == 0:
        return 0.0, 0.0, 0.0
    damping = 1 / (1 + precision * variance)
    slope = (score - precision * mean) * damping
    quadratic = damping * (score * score * variance + mean * (2 * score - precision * mean))
    return (math.log(damping) + quadratic) / 2, slope, (slope * slope - precision * damping) / 2


@jit_function
def evaluate_propensity(
    blocks: CellBlocks,
    uniforms: Singles,
    inputs: PropensityInputs,
    gradient: tuple[Floats, ...],
) -> Floats:
    """Return the summary. A non-empty `gradient` receives the slopes in the first four inputs."""
    rows, bounds, values, cuts = blocks.rows, blocks.bounds, inputs.values, inputs.cuts.ravel()
    by_value, by_intercept, by_cut, by_gain = (
        gradient[0],
        gradient[1],
        gradient[2].ravel(),
        gradient[3],
    )
    summary = np.empty((SUMMARY_ROWS, len(blocks.ages)))
    work, intercepts = np.zeros(len(inputs.gains) * ROW, np.float32), np.zeros(LANES)
    for block in range(len(blocks.contracts)):
        start, contracts = rows.offsets[block], blocks.contracts[block]
        age_count = blocks.ages[contracts[0]]
        lane_count = min(LANES, len(blocks.ages) - block * LANES)
        for lane in range(lane_count):
            intercepts[lane] = inputs.intercepts[contracts[lane]]
        for age in range(age_count):
            row = work[age * ROW :]
            for lane in range(LANES):
                slot = np.uint64(start + age * LANES + lane)
                mean, bound = intercepts[lane] + sum_row_terms(rows, values, slot), bounds[slot]
                row[LOW + lane], row[UNIFORM + lane] = cuts[bound] - mean, uniforms[slot]
                row[HIGH + lane] = cuts[bound + np.uint16(1)] - mean
        filter_block(work, inputs.gains, age_count)
        for lane in range(lane_count):
            contract = contracts[lane]
            ages = blocks.ages[contract], blocks.paid_ages[contract]
            _summarise_contract(work, lane, contract, ages, inputs, summary, by_gain)
        if len(by_value):
            differentiate_block(work, inputs.gains, age_count, by_gain)
            for lane in range(lane_count):
                total = 0.0
                for age in range(blocks.ages[contracts[lane]]):
                    slot, index = np.uint64(start + age * LANES + lane), np.uint64(age * ROW + lane)
                    low, high = work[index + np.uint64(LOW)], work[index + np.uint64(HIGH)]
                    by_cut[bounds[slot]] += low
                    by_cut[bounds[slot] + np.uint16(1)] += high
                    add_row_gradient(rows, by_value, slot, -(low + high))
                    total -= low + high
                by_intercept[contracts[lane]] = total
    return summary


@jit_inline
def _summarise_contract(
    work: Singles,
    lane: int,
    contract: int,
    ages: tuple[int, int],
    inputs: PropensityInputs,
    summary: Floats,
    by_gain: Floats,
) -> None:
    """Mix the likelihoods with and without a stop, and seed the adjoints in `work`."""
    gains, stop = inputs.gains, inputs.stop_probabilities[contract]
    precision, score = inputs.amount_evidence[0, contract], inputs.amount_evidence[1, contract]
    age, paid_age = ages[0], ages[1] if stop > 0 else ages[0]
    end, paid = age * ROW + lane, paid_age * ROW + lane
    active = _weigh_amounts(precision, score, work[end + EFFECT_MEAN], gains[age, EFFECT_VARIANCE])
    loglik, stopped_share, nonpayment = active[0] + work[end + LOG_WEIGHT], 0.0, 1.0
    paid_loglik = loglik
    if paid_age < age:
        variance = gains[paid_age, EFFECT_VARIANCE]
        stopped = _weigh_amounts(precision, score, work[paid + EFFECT_MEAN], variance)
        paid_loglik = stopped[0] + work[paid + LOG_WEIGHT]
        nonpayment = math.exp(loglik - paid_loglik)
        mixture = stop + (1 - stop) * nonpayment
        loglik, stopped_share = paid_loglik + math.log(mixture), stop / mixture
        work[paid + EFFECT_ADJOINT] = stopped_share * stopped[1]
        work[paid + WEIGHT_ADJOINT] = stopped_share
        by_gain[paid_age, EFFECT_VARIANCE] += stopped_share * stopped[2]
    work[end + EFFECT_ADJOINT] = (1 - stopped_share) * active[1]
    work[end + WEIGHT_ADJOINT] = 1 - stopped_share
    by_gain[age, EFFECT_VARIANCE] += (1 - stopped_share) * active[2]
    summary[LOGLIK, contract], summary[NONPAYMENT, contract] = loglik, nonpayment
    summary[PAID_LOGLIK, contract] = paid_loglik
    summary[STOPPED_EFFECT, contract] = work[paid + EFFECT_MEAN]
    summary[ACTIVE_EFFECT, contract] = work[end + EFFECT_MEAN]
    summary[LAST_STATE, contract], last = work[end + STATE_MEAN], max(end - ROW, lane)
    summary[LAST_PREDICTION, contract] = (
        gains[0, EFFECT_SD] * work[last + EFFECT_MEAN] + gains[0, DECAY] * work[last + STATE_MEAN]
    )


@jit_inline
def _draw_single(key: int, counter: int) -> float:
    """Return a uniform variate that stays inside (0, 1) as a float32."""
    return ((derive_key(key, counter) >> 52 - _UNIFORM_BITS) + 0.5) * 2.0**-_UNIFORM_BITS


@jit_function
def propose_uniforms(
    blocks: CellBlocks, uniforms: Singles, cell_count: int, phase: int, key: int
) -> Singles:
    """Return `uniforms` with at most `cell_count` evenly spaced ages of each contract redrawn."""
    proposal, starts = uniforms.copy(), blocks.rows.offsets
    for block in range(len(blocks.contracts)):
        age_count = (starts[block + 1] - starts[block]) // LANES
        stride = max((age_count + cell_count - 1) // cell_count, 1)
        for age in range(phase % stride, age_count, stride):
            for lane in range(LANES):
                slot = starts[block] + age * LANES + lane
                proposal[np.uint64(slot)] = _draw_single(key, slot)
    return proposal


@jit_function
def accept_uniforms(
    blocks: CellBlocks,
    uniforms: Singles,
    summary: Floats,
    proposal: Singles,
    proposed: Floats,
    key: int,
) -> None:
    """Copy each contract's `proposal` and `proposed` summary if it passes a Metropolis test."""
    for contract in range(len(blocks.ages)):
        log_ratio = proposed[LOGLIK, contract] - summary[LOGLIK, contract]
        if log_ratio > 0 or draw_uniform(key, contract) < math.exp(log_ratio):
            for index in range(SUMMARY_ROWS):
                summary[index, contract] = proposed[index, contract]
            for age in range(blocks.ages[contract]):
                slot = np.uint64(blocks.last_slots[contract] - age * LANES)
                uniforms[slot] = proposal[slot]
