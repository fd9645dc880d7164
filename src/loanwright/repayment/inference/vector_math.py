"""Single-precision functions with no branch or library call, so that their loops use SIMD.

Each is accurate to about six digits. The polynomials are fitted on import.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import erfcx, ndtri_exp

from loanwright._runtime.arrays import Floats
from loanwright._runtime.jit import jit_inline

type Single = np.float32

MAX_DEVIATE = np.float32(12)
"""Bounds the arguments, so that every density and tail probability is a normal float32."""
ONE, HALF = np.float32(1), np.float32(0.5)
_LOG_2, _LOG2_E = np.float32(math.log(2)), np.float32(1 / math.log(2))
_LOG_PEAK_DENSITY = np.float32(-math.log(math.tau) / 2)
_MANTISSA_BITS, _EXPONENT_BIAS, _SQRT_HALF_BITS = 23, 127, 0x3F3504F3
_MILLS_OFFSET, _RADIUS_OFFSET = np.float32(3), np.float32(1)


def _fit_polynomial(
    function: Callable[[Floats], Floats], low: float, high: float, degree: int
) -> tuple[Single, ...]:
    """Return the coefficients of a Chebyshev interpolant, from the highest power down."""
    series = np.polynomial.Chebyshev.interpolate(function, degree, (low, high))
    return tuple(series.convert(kind=np.polynomial.Polynomial).coef[::-1].astype(np.float32))


def _compute_scaled_mills_ratio(t: Floats) -> Floats:
    deviate = _MILLS_OFFSET * (1 / t - 1)
    return np.asarray(math.sqrt(math.pi / 2) * erfcx(deviate / math.sqrt(2)) / t)


def _compute_quantile_excess(t: Floats) -> Floats:
    radius = 1 / t - _RADIUS_OFFSET
    return np.asarray(ndtri_exp(-(radius**2) / 2) + radius)


_EXP2 = _fit_polynomial(np.exp2, 0, 1, 5)
_LOG1P = _fit_polynomial(lambda x: np.log1p(x) / x, -0.3, 0.42, 7)
_MILLS = _fit_polynomial(_compute_scaled_mills_ratio, 0.2, 1, 7)
_QUANTILE = _fit_polynomial(_compute_quantile_excess, 0.07, 0.46, 7)


@jit_inline
def _evaluate_polynomial(coefficients: tuple[Single, ...], x: Single) -> Single:
    total = np.float32(0)
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@jit_inline
def compute_log(x: Single) -> Single:
    bits = np.float32(x).view(np.int32)
    exponent = np.int32(bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    excess = np.int32(bits - (exponent << _MANTISSA_BITS)).view(np.float32) - ONE
    return np.float32(np.int32(exponent)) * _LOG_2 + excess * _evaluate_polynomial(_LOG1P, excess)


@jit_inline
def compute_normal_density(x: Single) -> Single:
    power = (_LOG_PEAK_DENSITY - HALF * x * x) * _LOG2_E
    whole = np.floor(power)
    scale = np.int32((np.int32(whole) + _EXPONENT_BIAS) << _MANTISSA_BITS).view(np.float32)
    return _evaluate_polynomial(_EXP2, power - whole) * scale


@jit_inline
def compute_mills_ratio(x: Single) -> Single:
    """Return the normal probability beyond `x`, on its side of 0, over the density at `x`."""
    t = _MILLS_OFFSET / (_MILLS_OFFSET + abs(x))
    return t * _evaluate_polynomial(_MILLS, t)


@jit_inline
def compute_lower_quantile(probability: Single) -> Single:
    """Return the normal quantile of a `probability` of at most 0.5."""
    radius: Single = np.sqrt(np.float32(-2) * compute_log(probability))
    return _evaluate_polynomial(_QUANTILE, ONE / (radius + _RADIUS_OFFSET)) - radius
