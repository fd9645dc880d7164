"""Counter-based random numbers and normal distribution functions, for compiled loops.

A draw depends only on a key and a counter. Results therefore do not depend on how work is
partitioned, and scenarios can use common random numbers.
"""

import math

import numpy as np
from scipy.special import ndtri

from loanwright._runtime.jit import jit_inline

UNBOUNDED = 1e9
"""A finite substitute for the open end of an interval."""

_KNOTS_PER_UNIT = 64
_MAX_DEVIATE = 36
_GRID = -np.arange(_KNOTS_PER_UNIT * _MAX_DEVIATE + 1) / _KNOTS_PER_UNIT
_CDF_AND_PDF = np.column_stack(
    [[math.erfc(-x / math.sqrt(2)) / 2 for x in _GRID], np.exp(-(_GRID**2) / 2) / math.tau**0.5]
)
_COARSE_BITS = 13
_QUANTILES = ndtri((np.arange(2**_COARSE_BITS) + 0.5) / 2**_COARSE_BITS).astype(np.float32)


def draw_key(rng: np.random.Generator) -> int:
    return int(rng.random() * 2**53)


@jit_inline
def derive_key(key: int, counter: int) -> int:
    """Hash `key` and `counter` with SplitMix64."""
    bits = np.uint64(key) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits >> np.uint64(12))  # type: ignore[return-value]


@jit_inline
def draw_uniform(key: int, counter: int) -> float:
    return (derive_key(key, counter) + 0.5) * 2.0**-52


@jit_inline
def draw_normal(key: int, counter: int) -> float:
    return normal_quantile(draw_uniform(key, counter))


@jit_inline
def draw_coarse_variates(key: int, counter: int) -> tuple[float, float, float, float]:
    """Return three normal variates and a uniform one, each with 13 bits, from one hash."""
    bits, mask = derive_key(key, counter), 2**_COARSE_BITS - 1
    first, second, third = bits & mask, bits >> _COARSE_BITS & mask, bits >> 2 * _COARSE_BITS & mask
    uniform = (bits >> 3 * _COARSE_BITS) / (mask + 1)
    return _QUANTILES[first], _QUANTILES[second], _QUANTILES[third], uniform


@jit_inline
def normal_cdf(x: float) -> float:
    """Interpolate the standard normal CDF from a table, with three terms of its Taylor series."""
    distance = min(abs(x), _MAX_DEVIATE)
    index = np.uint64(distance * _KNOTS_PER_UNIT + 0.5)
    knot = index / _KNOTS_PER_UNIT
    step = knot - distance
    series = 1 + step * (0.5 * knot + step * (knot * knot - 1) * (1 / 6))
    tail: float = _CDF_AND_PDF[index, 0] + _CDF_AND_PDF[index, 1] * step * series
    return tail if x < 0 else 1 - tail


@jit_inline
def normal_quantile(p: float) -> float:
    """Return Acklam's approximation to the standard normal quantile, accurate to nine digits."""
    if 0.02425 < p < 0.97575:
        q = p - 0.5
        r = q * q
        dividend = (-39.69683028665376 * r + 220.9460984245205) * r - 275.9285104469687
        dividend = (
            (dividend * r + 138.3577518672690) * r - 30.66479806614716
        ) * r + 2.506628277459239
        divisor = (-54.47609879822406 * r + 161.5858368580409) * r - 155.6989798598866
        return q * dividend / (((divisor * r + 66.80131188771972) * r - 13.28068155288572) * r + 1)
    q = math.sqrt(-2 * math.log(max(min(p, 1 - p), 1e-300)))
    dividend = (-0.007784894002430293 * q - 0.3223964580411365) * q - 2.400758277161838
    dividend = ((dividend * q - 2.549732539343734) * q + 4.374664141464968) * q + 2.938163982698783
    divisor = (0.007784695709041462 * q + 0.3224671290700398) * q + 2.445134137142996
    x = dividend / ((divisor * q + 3.754408661907416) * q + 1)
    return x if p < 0.5 else -x


@jit_inline
def sample_truncated_normal(low: float, high: float, uniform: float) -> float:
    """Transform `uniform` into a standard normal variate truncated to [`low`, `high`]."""
    # The lower tail keeps its digits, so an interval above zero is mirrored.
    sign = -1.0 if low + high > 0 else 1.0
    low, high = min(sign * low, sign * high), max(sign * low, sign * high)
    lower_tail = normal_cdf(low)
    variate = normal_quantile(lower_tail + uniform * (normal_cdf(high) - lower_tail))
    return sign * min(max(variate, low), high)
