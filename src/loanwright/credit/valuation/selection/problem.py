"""The selection problem, whose constraints are generated as a solution violates them."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from loanwright._runtime.arrays import Floats, Ints

type LoanValues = NDArray[np.float32]
"""Present values by loan and path."""

TAIL_SHARE = 0.05
_TOLERANCE = 1e-9
"""The violation of a constraint that counts as rounding, as a share of the spend."""
_BLOCK_ROWS = 4_096


def find_tail(losses: Floats) -> Ints:
    """Return the paths with the highest `TAIL_SHARE` of `losses`."""
    count = max(1, round(TAIL_SHARE * len(losses)))
    return np.sort(np.argpartition(losses, -count)[-count:])


def compute_shortfall(losses: Floats) -> float:
    return float(losses[find_tail(losses)].mean())


def sum_values(values: LoanValues, weights: Floats) -> Floats:
    """Return `weights @ values` in double precision, with no copy of all `values`."""
    held, total = np.flatnonzero(weights), np.zeros(values.shape[1])
    for start in range(0, len(held), _BLOCK_ROWS):
        rows = held[start : start + _BLOCK_ROWS]
        total += np.einsum("i,ij->j", weights[rows], values[rows])
    return total


@dataclass(frozen=True)
class ShareLimit:
    """No level may take more than `max_share` of the spend."""

    codes: Ints
    max_share: float


@dataclass(frozen=True)
class TailLimit:
    """The expected shortfall of cost less value, plus `charge`, is at most `max_loss` × spend."""

    values: LoanValues
    max_loss: float
    charge: Floats | float = 0.0
    """Each loan's addition to the shortfall, for risk that `values` lacks."""


@dataclass(frozen=True)
class SelectionProblem:
    """Maximise `gain @ x` over binary `x`."""

    gain: Floats
    cost: Floats
    max_spend: float = math.inf
    share_limits: tuple[ShareLimit, ...] = ()
    tail_limit: TailLimit | None = None


class Constraints:
    """The rows generated so far: `matrix @ x <= spend_shares * spend`."""

    def __init__(self, problem: SelectionProblem) -> None:
        self.problem = problem
        self.matrix = sparse.csr_array((0, len(problem.cost)))
        self.spend_shares = np.zeros(0)
        self._keys: set[object] = set()

    @property
    def cut_count(self) -> int:
        """The number of rows of the tail limit."""
        return sum(isinstance(key, bytes) for key in self._keys)

    def add_violated(self, x: Floats) -> tuple[bool, bool]:
        """Add the rows that `x` violates. Return whether it is feasible, and whether any is new."""
        problem, row_count = self.problem, len(self.spend_shares)
        amounts = problem.cost * x
        spend = float(amounts.sum())
        is_feasible = spend <= problem.max_spend * (1 + 1e-12)
        for index, limit in enumerate(problem.share_limits):
            exceeds = np.bincount(limit.codes, amounts) > (limit.max_share + _TOLERANCE) * spend
            is_feasible &= not exceeds.any()
            levels = [x for x in np.flatnonzero(exceeds).tolist() if (index, x) not in self._keys]
            if levels:
                self._keys.update((index, level) for level in levels)
                rows = sparse.csr_array((problem.cost, (limit.codes, np.arange(len(x)))))
                self._append_rows(rows[levels], limit.max_share)
        if (tail_limit := problem.tail_limit) and spend > 0:
            tail = find_tail(-sum_values(tail_limit.values, x))
            tail_value = tail_limit.values.take(tail, axis=1).mean(axis=1, dtype=float)
            row = (1 - tail_limit.max_loss) * problem.cost - tail_value + tail_limit.charge
            if row @ x > _TOLERANCE * spend:
                is_feasible = False
                if tail.tobytes() not in self._keys:
                    self._keys.add(tail.tobytes())
                    self._append_rows(sparse.csr_array(row[None]), 0.0)
        return is_feasible, len(self.spend_shares) > row_count

    def _append_rows(self, rows: sparse.csr_array, spend_share: float) -> None:
        self.matrix = sparse.vstack([self.matrix, rows], format="csr")
        self.spend_shares = np.append(self.spend_shares, np.full(rows.shape[0], spend_share))

    def aggregate_columns(self, members: sparse.csr_array, unit: float) -> sparse.csr_array:
        """Return the rows over sets of loans, with a last column for the spend, in `unit`s.

        `members` is by loan and set. The last row, an equality, defines the spend.
        """
        cost = sparse.csr_array((self.problem.cost @ members)[None])
        spend = sparse.csr_array(-np.append(self.spend_shares, 1.0)[:, None])
        rows = sparse.vstack([self.matrix @ members, cost]) / unit
        return sparse.hstack([rows, spend], format="csr")
