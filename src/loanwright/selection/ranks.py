"""Ranks on every fold's training rows from one sort of each column."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from loanwright._runtime.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class RankedColumn:
    order: Ints
    """Indices of the non-missing rows, sorted by value."""
    ends: Ints | None
    """Where each run of equal values ends in that order; None if there are no ties."""
    row_count: int

    @classmethod
    def from_values(cls, values: Floats) -> RankedColumn:
        values = np.ascontiguousarray(values)
        is_missing = np.isnan(values)
        if is_missing.any():
            filled = np.flatnonzero(~is_missing)
            order = filled[np.argsort(values[filled])]
        else:
            order = np.argsort(values)
        ordered = values[order]
        differs = ordered[1:] != ordered[:-1]
        ends = None if differs.all() else np.append(np.flatnonzero(differs), len(order) - 1)
        return cls(order, ends, len(values))

    def compute_ranks(self, row_mask: Mask) -> NDArray[np.int32]:
        """Return twice each centred rank among the rows of `row_mask`, and 0 for the rest.

        Both `row_mask` and the result are in sorted order. Ties share their mean rank.
        """
        cumulative = np.cumsum(row_mask, dtype=np.int32)
        total = cumulative[-1] if len(cumulative) else 0
        if self.ends is None:
            doubled = 2 * cumulative - (total + 1)
        else:
            last = cumulative[self.ends]
            runs = last + np.append(np.int32(0), last[:-1]) - total
            doubled = np.repeat(runs, np.diff(self.ends, prepend=-1))
        return np.asarray(doubled * row_mask)

    def compute_row_ranks(self, row_mask: Mask) -> Floats:
        """Return the same as `compute_ranks`, with `row_mask` and the result in table order."""
        ranks = np.zeros(self.row_count)
        ranks[self.order] = self.compute_ranks(row_mask[self.order])
        return ranks

    @property
    def is_observed(self) -> Mask:
        is_observed = np.zeros(self.row_count, dtype=bool)
        is_observed[self.order] = True
        return is_observed


def compute_spearman(
    first: RankedColumn, second: RankedColumn, row_mask: Mask
) -> tuple[float, int]:
    """Return the correlation on the complete rows of `row_mask`, and the count of those rows."""
    both = row_mask & first.is_observed & second.is_observed
    a, b = first.compute_row_ranks(both), second.compute_row_ranks(both)
    norm = float(np.sqrt((a @ a) * (b @ b)))
    return float(a @ b) / norm if norm else 0.0, int(both.sum())


def compute_kruskal_wallis(ranks: Floats, group: Ints, row_mask: Mask) -> tuple[float, int]:
    """Return the tie-corrected H and its degrees of freedom. `ranks` are centred, or else 0."""
    sizes, sums = np.bincount(group, row_mask), np.bincount(group, ranks)
    present, sum_of_squares = sizes > 0, float(ranks @ ranks)
    if present.sum() < 2 or not sum_of_squares:
        return 0.0, 1
    between = float((sums[present] ** 2 / sizes[present]).sum())
    return (float(sizes.sum()) - 1) * between / sum_of_squares, int(present.sum()) - 1


def compute_cramers_v(tables: Floats) -> Floats:
    """Return Cramér's V of each contingency table, with no continuity or bias correction."""
    rows, columns = tables.sum(axis=-1, keepdims=True), tables.sum(axis=-2, keepdims=True)
    shares = tables / np.where(rows > 0, rows, 1) * tables / np.where(columns > 0, columns, 1)
    level_count = np.minimum((rows > 0).sum(axis=(-2, -1)), (columns > 0).sum(axis=(-2, -1)))
    inertia = (shares.sum(axis=(-2, -1)) - 1).clip(0) * (level_count > 1)
    return np.asarray(np.sqrt(inertia / np.maximum(level_count - 1, 1)))


def compute_two_group_h(ranks: NDArray[np.int32], is_one: Mask, row_mask: Mask) -> float:
    """Return the Kruskal-Wallis H of two groups, from the sum of one group's centred `ranks`."""
    count, ones = int(np.count_nonzero(row_mask)), int(np.count_nonzero(row_mask & is_one))
    values = ranks.astype(float)
    total, sum_of_squares = float(np.dot(values, is_one)), float(np.dot(values, values))
    if not sum_of_squares or not 0 < ones < count:
        return 0.0
    return (count - 1) * total**2 * count / (ones * (count - ones)) / sum_of_squares
