"""Discrimination from one ranking of the rows: ROC curve, AUC, KS and DeLong's variance."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from loanwright._runtime.arrays import Floats, Ints
from loanwright.evaluation.clusters import compute_clustered_norm


def sort_rows(values: Floats) -> Ints:
    """Return the indices that sort finite `values`, several times as fast as `np.argsort`."""
    if not (values[:100] % 1).any() and max(-values.min(), values.max()) < 2**15:
        # NumPy sorts 16-bit integers, such as points, by radix.
        points = values.astype(np.int16)
        if (points == values).all():
            return np.argsort(points, kind="stable")
    # Sorting integers is vectorised, so each index replaces the low bits of its value.
    index_mask = (1 << len(values).bit_length()) - 1
    keys = (values - values.min()).view(np.int64)
    keys &= ~index_mask
    keys |= np.arange(len(values))
    keys.sort()
    keys &= index_mask
    ordered = values[keys]
    is_sorted = not (ordered[1:] < ordered[:-1]).any()
    return keys if is_sorted else keys[np.argsort(ordered, kind="stable")]


def rank_values(values: Floats) -> Ints:
    """Return the dense rank of each of `values`, from 0. Sorted values need no second sort."""
    if (values[1:] < values[:-1]).any():
        return np.unique(values, return_inverse=True)[1]
    rank = np.zeros(len(values), dtype=np.intp)
    np.cumsum(values[1:] != values[:-1], out=rank[1:])
    return rank


@dataclass(frozen=True)
class AucPlacements:
    """An AUC, and each row's influence on it through its DeLong placement."""

    auc: float
    influence: Floats
    groups: Ints | None = None

    @classmethod
    def from_predictions(
        cls, outcome: Floats, predicted: Floats, weight: Floats, groups: Ints | None = None
    ) -> AucPlacements:
        return Ranking(outcome, predicted, weight).compute_placements(groups)

    def __sub__(self, other: AucPlacements) -> AucPlacements:
        return replace(self, auc=self.auc - other.auc, influence=self.influence - other.influence)

    def estimate_mean(self) -> tuple[float, float]:
        """Return the mean placement, which is the AUC, and its standard error."""
        return self.auc, compute_clustered_norm(self.influence, self.groups)


class Ranking:
    """The weight of the defaults and of the other rows at each distinct prediction, ascending."""

    def __init__(self, outcome: Floats, predicted: Floats, weight: Floats) -> None:
        self._weight, self._default_rows = weight, np.flatnonzero(outcome == 1)
        self._rank, default_weight = rank_values(predicted), weight * outcome
        self.goods = np.bincount(self._rank, weight - default_weight)
        ranks = self._rank[self._default_rows]
        self.bads = np.bincount(ranks, weight[self._default_rows], len(self.goods))

    @cached_property
    def roc_curve(self) -> tuple[Floats, Floats]:
        """The shares of goods and of bads at or above each distinct prediction, from (0, 0)."""
        curves = np.zeros((2, len(self.bads) + 1))
        for curve, weights in zip(curves, (self.goods, self.bads), strict=True):
            np.cumsum(weights[::-1], out=curve[1:])
            curve /= curve[-1]
        return curves[0], curves[1]

    @cached_property
    def auc(self) -> float:
        _, bads = self.roc_curve
        return float(self.goods[::-1] @ (bads[1:] + bads[:-1]) / (2 * self.goods.sum()))

    @property
    def ks(self) -> float:
        goods, bads = self.roc_curve
        return float(np.abs(bads - goods).max())

    def compute_placements(self, groups: Ints | None = None, ddof: int = 1) -> AucPlacements:
        """A placement is the share of the other class that a row is ordered correctly with.

        `ddof` is the degrees of freedom that each class's variance loses.
        """
        goods, bads = (curve[::-1] for curve in self.roc_curve)

        def compute_scale(weights: Floats, row_count: int) -> float:
            return float((row_count / max(row_count - ddof, 1)) ** 0.5 / weights.sum())

        default_rows = self._default_rows
        good_scale = compute_scale(self.goods, len(self._rank) - len(default_rows))
        influence = (((bads[1:] + bads[:-1]) / 2 - self.auc) * good_scale)[self._rank]
        rank = self._rank[default_rows]
        deviations = 1 - (goods[rank] + goods[rank + 1]) / 2 - self.auc
        influence[default_rows] = deviations * compute_scale(self.bads, len(default_rows))
        return AucPlacements(self.auc, influence * self._weight, groups)
