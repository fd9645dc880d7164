"""Choose a variable's bins from its pre-bin counts: their shape, edges or groups, and WoE."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright.features.binning.bins import Bins, BinSettings, RiskShape
from loanwright.features.binning.cuts import compute_woe, find_best_cuts

_REFINEMENT_CUTS = 128
"""The cuts that are found are refined among this many nearby candidates."""
_TURN_CHI_SQUARE = 12.0
"""The χ² by which a peak or a valley must beat the best monotone bins."""
_PURE_BIN_SMOOTHING = 0.5
_SHAPES: dict[int, tuple[RiskShape, RiskShape]] = {1: ("rising", "peak"), -1: ("falling", "valley")}


@dataclass(frozen=True)
class BinConstraints:
    min_size: float = 0.05
    max_bins: int = 20
    smoothing: float = 0.0
    """Pseudo-count of the rarer outcome added to every bin, with the other in proportion."""
    min_chi_square: float = 0.0
    """The χ² that a bin under `min_size` needs for a non-zero WoE."""
    unit_weight: float = 1.0
    """The weight of one loan."""
    candidate_cuts: int = 48
    """The number of candidate cuts in the first search."""

    def apply_settings(self, settings: BinSettings) -> BinConstraints:
        overrides = settings.model_dump(include={"min_size", "max_bins"}, exclude_none=True)
        return replace(self, **overrides)


@dataclass(frozen=True)
class Binning:
    bins: Bins
    goods: Floats
    bads: Floats
    woe: Floats
    shape: RiskShape | None = None

    @classmethod
    def from_counts(
        cls, bins: Bins, counts: Floats, constraints: BinConstraints, shape: RiskShape | None = None
    ) -> Binning:
        totals = _CutSearch(counts, constraints)
        weights = np.where(totals.is_insignificant, 0, compute_bin_woe(counts, constraints))
        is_neutral = totals.is_insignificant | ~counts.any(axis=0)
        # A WoE of 0 could reward the worst values, so a neutral range copies the nearest one.
        informative = np.flatnonzero(~is_neutral[: bins.ordinary_count])
        if bins.groups is None and len(informative):
            for index in np.flatnonzero(is_neutral[: bins.ordinary_count]):
                weights[index] = weights[informative[np.abs(informative - index).argmin()]]
        return cls(bins, counts[0], counts[1], weights, shape)

    @property
    def information_value(self) -> float:
        return compute_information_value(self.goods, self.bads, self.woe)

    def merge_equal_points(self, points: Floats, constraints: BinConstraints) -> Binning:
        """Merge adjacent bins that have the same `points`."""
        bins, ordinary = self.bins, self.bins.ordinary_count
        cuts = 1 + np.flatnonzero(np.diff(points[:ordinary]))
        counts = np.array([self.goods, self.bads])
        return apply_cuts(bins, np.arange(ordinary), cuts, counts, constraints, self.shape)


def compute_bin_woe(counts: Floats, constraints: BinConstraints) -> list[float]:
    totals = _CutSearch(counts, constraints)
    smoothing = totals.smoothing
    return [compute_woe(good, bad, *smoothing) for good, bad in totals.shares.T.tolist()]


def compute_information_value(goods: ArrayLike, bads: ArrayLike, woe: ArrayLike) -> float:
    return float(np.subtract(*_compute_shares(np.array([goods, bads]))) @ woe)


def _compute_shares(counts: Floats) -> Floats:
    return np.asarray(counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-300))


@dataclass(frozen=True)
class _CutSearch:
    """The search for cuts, given the goods and bads of every pre-bin."""

    counts: Floats
    constraints: BinConstraints

    @cached_property
    def shares(self) -> Floats:
        return _compute_shares(self.counts)

    @cached_property
    def totals(self) -> list[float]:
        return [max(total, 1e-100) for total in self.counts.sum(axis=1).tolist()]

    @property
    def smoothing(self) -> tuple[float, float]:
        """The share added to every bin, and the minimum added to a bin with a single outcome."""
        unit_share = self.constraints.unit_weight / min(self.totals)
        return self.constraints.smoothing * unit_share, _PURE_BIN_SMOOTHING * unit_share

    @property
    def chi_square(self) -> float:
        """The information value that corresponds to a χ² of 1."""
        return sum(1 / total for total in self.totals)

    @property
    def is_insignificant(self) -> Mask:
        size, gap = self.counts.sum(axis=0) / sum(self.totals), np.subtract(*self.shares)
        is_small = size < self.constraints.min_size * (1 - 1e-9)
        threshold = self.constraints.min_chi_square * self.chi_square * size
        return np.asarray(is_small & (gap**2 < threshold))

    def find_cuts(self, prebins: Ints, shape: RiskShape | None) -> tuple[Ints, RiskShape]:
        """Return the cuts and shape for `prebins`, which are in order and not empty."""
        size = self.counts[:, prebins].sum(axis=0) / sum(self.totals)
        sums = np.zeros((3, len(prebins) + 1))
        np.cumsum([*self.shares[:, prebins], size], axis=1, out=sums[:, 1:])
        nodes = find_quantile_cuts(sums[2], self.constraints.candidate_cuts)
        directions = [sign for sign, shapes in _SHAPES.items() if shape is None or shape in shapes]
        solutions = {**self._search(sums, nodes, sign) for sign in directions}
        if shape is None:
            penalty = dict.fromkeys(("peak", "valley"), _TURN_CHI_SQUARE * self.chi_square)
            shape = max(solutions, key=lambda name: solutions[name][0] - penalty.get(name, 0))
        direction = next(direction for direction, shapes in _SHAPES.items() if shape in shapes)
        if shape in ("peak", "valley") and len(directions) == 1:
            # The turn may lie beyond either end.
            solutions |= self._search(sums, nodes, -direction)
            shape = max((shape, "rising", "falling"), key=lambda name: solutions[name][0])
            direction = next(direction for direction, shapes in _SHAPES.items() if shape in shapes)
        cuts = solutions[shape][1]
        if len(nodes) <= len(prebins) and len(cuts):
            cuts = self._search(sums, _add_neighbouring_cuts(cuts, nodes), direction)[shape][1]
        return cuts, shape

    def _search(
        self, sums: Floats, nodes: Ints, direction: int
    ) -> dict[RiskShape, tuple[float, Ints]]:
        constraints, (goods, bads, size) = self.constraints, np.ascontiguousarray(sums[:, nodes])
        min_size = constraints.min_size * (1 - 1e-9)
        # Counting the bins multiplies the work, and is seldom needed.
        for max_bins in (0, constraints.max_bins):
            limits = min_size, max_bins, direction, *self.smoothing
            values, cuts = find_best_cuts(goods, bads, size, *limits)
            if not cuts[:, constraints.max_bins - 1 :].any():
                break
        solutions = zip(_SHAPES[direction], values, cuts, strict=True)
        return {shape: (value, nodes[row[row > 0][::-1]]) for shape, value, row in solutions}


def find_quantile_cuts(size: Floats, count: int) -> Ints:
    """Return the cuts nearest to `count` equal shares of the rows, or all if there are few."""
    if len(size) <= count + 1:
        return np.arange(len(size))
    targets = np.linspace(0, size[-1], count + 1) * (1 - 1e-9)
    return np.unique(np.r_[0, np.searchsorted((size[1:] + size[:-1]) / 2, targets), len(size) - 1])


def _add_neighbouring_cuts(cuts: Ints, nodes: Ints) -> Ints:
    """Return `cuts`, and candidates between each and its adjacent `nodes`."""
    indices = np.searchsorted(nodes, cuts)
    fractions = np.linspace(0, 1, 2 + _REFINEMENT_CUTS // (2 * len(cuts)))
    near = [cuts + np.outer(fractions, nodes[indices + side] - cuts) for side in (-1, 1)]
    return np.unique(np.r_[0, np.ravel(near).round().astype(np.intp), nodes[-1]])


def choose_bins(
    prebins: Bins,
    counts: Floats,
    constraints: BinConstraints,
    settings: BinSettings,
    order: Sequence[str] = (),
) -> Binning:
    """Bin from the goods and bads of each pre-bin. Levels in `order` keep that order."""
    if settings.groups is not None:
        return _apply_groups(prebins, counts, constraints, settings.groups)
    if settings.edges is not None:
        return Binning.from_counts(prebins, counts, constraints)
    constraints = constraints.apply_settings(settings)
    search, shape = _CutSearch(counts, constraints), settings.shape
    filled = np.flatnonzero(counts[:, : prebins.ordinary_count].any(axis=0))
    if prebins.groups is not None:
        rank = {level: index for index, level in enumerate(order)}
        if all(prebins.groups[index][0] in rank for index in filled):
            keys = np.array([rank[prebins.groups[index][0]] for index in filled])
        else:
            goods, bads = search.shares[:, filled] + search.smoothing[0]
            keys, shape = (bads / (goods + bads)).round(12), "rising"
        filled = filled[np.argsort(keys, kind="stable")]
    cuts, shape = search.find_cuts(filled, shape) if len(filled) > 1 else (filled[:0], None)
    return apply_cuts(prebins, filled, cuts, counts, constraints, shape)


def apply_cuts(
    prebins: Bins,
    filled: Ints,
    cuts: Ints,
    counts: Floats,
    constraints: BinConstraints,
    shape: RiskShape | None,
) -> Binning:
    """Merge the `filled` pre-bins, in that order, between `cuts`."""
    partition = [filled[start:stop] for start, stop in pairwise([0, *cuts.tolist(), None])]
    if prebins.groups is None:
        edges = [prebins.edges[members[0] - 1] for members in partition[1:]]
        bins = Bins(edges=edges, codes=prebins.codes, special_values=prebins.special_values)
    else:
        partition = [members for members in partition if len(members)]
        bins = Bins(groups=[[*prebins.groups[index] for index in members] for members in partition])
    shape = shape if len(cuts) else None
    return _merge_prebins(bins, partition, counts, prebins.ordinary_count, constraints, shape)


def _apply_groups(
    prebins: Bins, counts: Floats, constraints: BinConstraints, groups: Sequence[Sequence[str]]
) -> Binning:
    """Bin by the user's `groups`. Levels that no group lists share the bin for any other level."""
    bins = Bins(groups=groups)
    indices = {group[0]: index for index, group in enumerate(prebins.groups or ())}
    partition = [[indices.pop(level) for level in group if level in indices] for group in groups]
    partition.append(list(indices.values()))
    return _merge_prebins(bins, partition, counts, prebins.count - 1, constraints, None)


def _merge_prebins(
    bins: Bins,
    partition: Sequence[Ints | list[int]],
    counts: Floats,
    rest: int,
    constraints: BinConstraints,
    shape: RiskShape | None,
) -> Binning:
    """Merge each member list of `partition` into a bin, and keep the pre-bins from `rest` on."""
    sums = (counts[:, members].sum(axis=1) for members in partition)
    merged = np.column_stack([*sums, counts[:, rest:]])
    return Binning.from_counts(bins, merged, constraints, shape)
