"""Filter the latent propensities of a block of contracts, and differentiate the filter.

Each cell has a uniform variate, which picks its propensity from the Kalman prediction truncated to
its class (the GHK transformation). The likelihood given the uniforms is the product of the
classes' predicted probabilities.

`work` has a row for each age, with one run of `LANES` values for each field. Constant offsets into
one array let the compiler vectorise the loops over contracts.
"""

import numpy as np
from numpy.typing import NDArray

from loanwright._runtime.arrays import Floats
from loanwright._runtime.jit import jit_function
from loanwright.repayment.inference.kalman import (
    DECAY,
    EFFECT_GAIN,
    EFFECT_SD,
    INVERSE_SD,
    STATE_GAIN,
)
from loanwright.repayment.inference.vector_math import (
    MAX_DEVIATE,
    ONE,
    compute_log,
    compute_lower_quantile,
    compute_mills_ratio,
    compute_normal_density,
)

type Singles = NDArray[np.float32]

LANES = 32
_FIELDS = range(0, 17 * LANES, LANES)
LOW, HIGH, UNIFORM = _FIELDS[:3]
"""Inputs. The class's bounds are net of the linear predictor, and become their adjoints."""
EFFECT_MEAN, STATE_MEAN, LOG_WEIGHT = _FIELDS[3:6]
"""The filter's results over all earlier ages."""
EFFECT_ADJOINT, STATE_ADJOINT, WEIGHT_ADJOINT = _FIELDS[6:9]
_LOW_DEVIATE, _HIGH_DEVIATE, _INNOVATION, _LOW_DENSITY, _HIGH_DENSITY = _FIELDS[9:14]
_PROBABILITY, _BELOW, _ABOVE = _FIELDS[14:]
ROW = _FIELDS.stop
_TINY = np.float32(1e-34)


@jit_function
def filter_block(work: Singles, gains: Floats, age_count: int) -> None:
    """Clear the adjoints, and filter. Short loops let the processor overlap their iterations."""
    for age in range(age_count + 1):
        row = work[age * ROW :]
        for lane in range(LANES):
            row[EFFECT_ADJOINT + lane] = row[STATE_ADJOINT + lane] = row[WEIGHT_ADJOINT + lane] = 0
    for age in range(age_count):
        row = work[age * ROW :]
        effect_sd, decay = np.float32(gains[age, EFFECT_SD]), np.float32(gains[age, DECAY])
        inverse_sd = np.float32(gains[age, INVERSE_SD])
        for lane in range(LANES):
            mean = effect_sd * row[EFFECT_MEAN + lane] + decay * row[STATE_MEAN + lane]
            low, high = row[LOW + lane] - mean, row[HIGH + lane] - mean
            low = min(max(low * inverse_sd, -MAX_DEVIATE), MAX_DEVIATE - ONE)
            high = max(min(high * inverse_sd, MAX_DEVIATE), ONE - MAX_DEVIATE)
            row[_LOW_DEVIATE + lane], row[_HIGH_DEVIATE + lane] = low, high
            row[_LOW_DENSITY + lane] = compute_normal_density(low)
            row[_HIGH_DENSITY + lane] = compute_normal_density(high)
        for lane in range(LANES):
            low, high = row[_LOW_DEVIATE + lane], row[_HIGH_DEVIATE + lane]
            low_tail = row[_LOW_DENSITY + lane] * compute_mills_ratio(low)
            high_tail = row[_HIGH_DENSITY + lane] * compute_mills_ratio(high)
            below = low_tail if low < np.float32(0) else ONE - low_tail
            above = high_tail if high > np.float32(0) else ONE - high_tail
            # Subtracting within the nearer tail keeps the digits of a small probability.
            inside = (ONE - below if low < np.float32(0) else low_tail) - above
            inside = inside if high > np.float32(0) else high_tail - below
            row[_PROBABILITY + lane] = inside = max(inside, _TINY)
            row[_BELOW + lane] = below + inside * row[UNIFORM + lane]
            row[_ABOVE + lane] = above + inside * (ONE - row[UNIFORM + lane])
        for lane in range(LANES):
            below, above = row[_BELOW + lane], row[_ABOVE + lane]
            quantile = compute_lower_quantile(max(min(below, above), _TINY))
            row[_INNOVATION + lane] = quantile if below < above else -quantile
        effect_gain = np.float32(gains[age, EFFECT_GAIN])
        state_gain = np.float32(gains[age, STATE_GAIN])
        for lane in range(LANES):
            innovation, log_probability = row[_INNOVATION + lane], row[_PROBABILITY + lane]
            row[ROW + EFFECT_MEAN + lane] = row[EFFECT_MEAN + lane] + effect_gain * innovation
            row[ROW + STATE_MEAN + lane] = decay * row[STATE_MEAN + lane] + state_gain * innovation
            row[ROW + LOG_WEIGHT + lane] = row[LOG_WEIGHT + lane] + compute_log(log_probability)


@jit_function
def differentiate_block(work: Singles, gains: Floats, age_count: int, adjoints: Floats) -> None:
    """Propagate the rows' adjoints back to `LOW` and `HIGH`, and add the gains' to `adjoints`."""
    for age in range(age_count - 1, -1, -1):
        row = work[age * ROW :]
        effect_sd, decay = np.float32(gains[age, EFFECT_SD]), np.float32(gains[age, DECAY])
        effect_gain = np.float32(gains[age, EFFECT_GAIN])
        state_gain = np.float32(gains[age, STATE_GAIN])
        inverse_sd = np.float32(gains[age, INVERSE_SD])
        by_effect_gain = by_state_gain = by_scale = by_effect_sd = by_decay = np.float32(0)
        for lane in range(LANES):
            effect, state = row[ROW + EFFECT_ADJOINT + lane], row[ROW + STATE_ADJOINT + lane]
            weight, innovation = row[ROW + WEIGHT_ADJOINT + lane], row[_INNOVATION + lane]
            shift = (effect_gain * effect + state_gain * state) / compute_normal_density(innovation)
            slope, uniform = weight / row[_PROBABILITY + lane], row[UNIFORM + lane]
            low = row[_LOW_DENSITY + lane] * (shift * (ONE - uniform) - slope)
            high = row[_HIGH_DENSITY + lane] * (shift * uniform + slope)
            row[LOW + lane], row[HIGH + lane] = low * inverse_sd, high * inverse_sd
            mean = -(low + high) * inverse_sd
            row[EFFECT_ADJOINT + lane] += effect + effect_sd * mean
            row[STATE_ADJOINT + lane] = decay * (state + mean)
            row[WEIGHT_ADJOINT + lane] += weight
            by_effect_gain += effect * innovation
            by_state_gain += state * innovation
            by_scale += low * row[_LOW_DEVIATE + lane] + high * row[_HIGH_DEVIATE + lane]
            by_effect_sd += mean * row[EFFECT_MEAN + lane]
            by_decay += (state + mean) * row[STATE_MEAN + lane]
        adjoints[age, EFFECT_GAIN] += by_effect_gain
        adjoints[age, STATE_GAIN] += by_state_gain
        adjoints[age, INVERSE_SD] += by_scale / inverse_sd
        adjoints[age, EFFECT_SD] += by_effect_sd
        adjoints[age, DECAY] += by_decay
