"""The Kalman filter of a contract's propensity, whose gains depend on its age alone.

The filtered vector is the standardised contract effect, and the AR(1) state.
"""

import math

import numpy as np

from loanwright._runtime.arrays import Floats
from loanwright._runtime.jit import jit_function

EFFECT_VARIANCE, COVARIANCE, STATE_VARIANCE = range(3)
"""Columns of the gains: the filtered covariance after as many cells as the row's index."""
INVERSE_SD, EFFECT_GAIN, STATE_GAIN, EFFECT_SD, DECAY = range(3, 8)
"""Columns for the cell of that age. The gains multiply its standardised innovation."""


@jit_function
def compute_gains(effect: float, persistence: float, drift: float, age_count: int) -> Floats:
    gains = np.zeros((age_count + 1, 8))
    effect_variance, covariance, state_variance = 1.0, 0.0, 0.0
    for age in range(age_count + 1):
        gains[age, EFFECT_VARIANCE], gains[age, COVARIANCE] = effect_variance, covariance
        gains[age, STATE_VARIANCE] = state_variance
        covariance *= persistence
        state_variance = persistence * persistence * state_variance + drift * drift
        with_effect = effect * effect_variance + covariance
        with_state = effect * covariance + state_variance
        inverse_sd = 1 / math.sqrt(effect * with_effect + with_state + 1)
        effect_gain, state_gain = with_effect * inverse_sd, with_state * inverse_sd
        gains[age, INVERSE_SD], gains[age, EFFECT_GAIN] = inverse_sd, effect_gain
        gains[age, STATE_GAIN], gains[age, EFFECT_SD] = state_gain, effect
        gains[age, DECAY] = persistence
        effect_variance -= effect_gain * effect_gain
        covariance -= effect_gain * state_gain
        state_variance -= state_gain * state_gain
    return gains
