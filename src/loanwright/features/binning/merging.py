"""Merge fine bins whose jointly fitted log-odds are alike."""

import numpy as np

from loanwright._runtime.arrays import Floats, Ints
from loanwright._runtime.jit import jit_compile

_MIN_CHI_SQUARE = 0.03
"""The loss of fit under which two bins are merged."""


@jit_compile
def find_merged_cuts(
    sums: Floats, blocks: Ints, min_size: float, max_bins: int, min_gap: float, smoothing: float
) -> Ints:
    """Return the first fine bin of each merged bin but the first, by merging the closest pair.

    The rows of `sums`, which is overwritten, are each fine bin's shares of the goods, the bads and
    all loans, its precision, and that times its log-odds of default. Neighbours in the result
    differ by `min_gap` in log-odds, in the same direction as their default rates and their WoE,
    unless they are in different `blocks`, which are never merged.
    """
    count = sums.shape[1]
    starts = np.arange(count)
    while count > 1:
        # A merge for size or closeness comes before one for the bin count, or for a reversal.
        best, best_priority, best_loss = -1, 3, np.inf
        for index in range(count - 1):
            if blocks[starts[index]] != blocks[starts[index + 1]]:
                continue
            left, right = sums[:, starts[index]], sums[:, starts[index + 1]]
            gap = right[4] / right[3] - left[4] / left[3]
            loss = gap**2 * left[3] * right[3] / (left[3] + right[3])
            rate_gap = right[1] * left[0] - left[1] * right[0]
            woe_gap = rate_gap + smoothing * (right[1] + left[0] - left[1] - right[0])
            if min(left[2], right[2]) < min_size or loss < _MIN_CHI_SQUARE or abs(gap) < min_gap:
                priority = 0
            elif count > max_bins:
                priority = 1
            elif min(gap * rate_gap, gap * woe_gap) <= 0:
                priority = 2
            else:
                continue
            if priority < best_priority or (priority == best_priority and loss < best_loss):
                best, best_priority, best_loss = index, priority, loss
        if best < 0:
            break
        for row in range(len(sums)):
            sums[row, starts[best]] += sums[row, starts[best + 1]]
        count -= 1
        for index in range(best + 1, count):
            starts[index] = starts[index + 1]
    return starts[1:count]
