"""Summaries of a contract's payment history, shared by fitting and simulation."""

import math
from typing import NamedTuple

import numpy as np

from loanwright._runtime.arrays import Floats, Ints
from loanwright._runtime.jit import jit_function, jit_inline

PACE_BANDS = 10
PACE_MONTHS = 3
"""The pace is an exponential moving average of payments over about this many months."""


class BandScales(NamedTuple):
    """The scales that discretise pace and cumulative cash into bands."""

    top_pace: float
    top_cash: float
    cash_bands: int
    weight: float
    """The latest period's weight in the pace."""


@jit_inline
def update_pace(pace: float, payment: float, age: int, scales: BandScales) -> float:
    """Add `payment` to the moving average. While `age` is small, periods have equal weight."""
    return pace + (payment - pace) * max(scales.weight, 1 / (age + 1))


@jit_inline
def compute_pace_band(pace: float, scales: BandScales) -> int:
    return int(min(pace * (PACE_BANDS / scales.top_pace), PACE_BANDS - 1))


@jit_inline
def compute_cash_bands(cash: float, age: int, scales: BandScales) -> tuple[int, int]:
    """Return the bands of cumulative `cash`, and of the implied tariff.

    The tariff is the lifetime mean payment, with one more period for the deposit.
    """
    by_cash = math.sqrt(cash * (1 / scales.top_cash)) * scales.cash_bands
    return int(min(by_cash, scales.cash_bands - 1)), compute_pace_band(cash / (age + 2), scales)


@jit_function
def compute_history(
    payments: Floats, offsets: Ints, opening: Floats, multipliers: Floats, scales: BandScales
) -> tuple[Floats, Ints, Floats]:
    """Return the pace and cash at the start of each cell, their bands, and each final pace.

    Cumulative cash starts at `opening`, and grows by each payment times `multipliers`.
    """
    values, banded = np.empty((len(payments), 2)), np.empty((len(payments), 3), np.intp)
    latest = np.empty(len(opening))
    for contract in range(len(opening)):
        pace, cash = 0.0, opening[contract]
        for cell in range(offsets[contract], offsets[contract + 1]):
            values[cell, 0], values[cell, 1] = pace, cash
            age = cell - offsets[contract]
            banded[cell, 0] = compute_pace_band(pace, scales)
            banded[cell, 1], banded[cell, 2] = compute_cash_bands(cash, age, scales)
            pace = update_pace(pace, payments[cell], age, scales)
            cash += payments[cell] * multipliers[contract]
        latest[contract] = pace
    return values, banded, latest
