"""Isotonic regression. SciPy's would add the import of `scipy.optimize` to every study."""

import numpy as np

from loanwright._runtime.arrays import Floats
from loanwright._runtime.jit import jit_function


def fit_isotonic(values: Floats, weight: Floats, sign: int = 1) -> Floats:
    """Return the nearest values that rise if `sign` is 1, and fall if it is -1."""
    return sign * _pool_violators(np.array(sign * values, float), np.maximum(weight, 1e-100))


@jit_function
def _pool_violators(means: Floats, sizes: Floats) -> Floats:
    """Both arguments are overwritten: their first entries become the stack of pooled blocks."""
    starts, top = np.zeros(len(means), np.int64), -1
    for index in range(len(means)):
        top += 1
        means[top], sizes[top], starts[top] = means[index], sizes[index], index
        while top and means[top - 1] > means[top]:
            top -= 1
            sizes[top] += sizes[top + 1]
            means[top] += (means[top + 1] - means[top]) * sizes[top + 1] / sizes[top]
    for index in range(len(means) - 1, -1, -1):
        top -= starts[top] > index
        means[index] = means[top]
    return means
