"""Count a variable's goods and bads in fine pre-bins, by sorting."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright.features.binning.bins import Bins, BinSettings
from loanwright.features.binning.special_codes import find_codes
from loanwright.io.rows import Labels, Values

_COMMON_VALUE_SHARE = 0.03
_TAIL_VALUE_COUNT = 40
"""Special codes are sought among this many distinct values in each tail."""


@dataclass(frozen=True)
class BinaryOutcomes:
    bad: Floats
    weight: Floats | None = None
    """Frequency weights."""

    @cached_property
    def stratum(self) -> Ints:
        return self.bad.astype(np.intp)

    @cached_property
    def stratum_rows(self) -> list[Ints]:
        return [np.flatnonzero(self.stratum == stratum) for stratum in range(2)]

    def count(self, row_mask: Mask) -> Floats:
        """Return the goods and bads in `row_mask`."""
        weight = row_mask if self.weight is None else row_mask * self.weight
        return np.bincount(self.stratum, weight, 2).astype(float)


@dataclass(frozen=True)
class PrebinCounts:
    prebins: Bins
    counts: Floats
    """The goods, then the bads, of each pre-bin."""


class SortedValues:
    """A column's finite values in ascending order, with their cumulative weight."""

    def __init__(self, values: Floats, weight: Floats | None) -> None:
        if weight is None:
            ordered = np.sort(values)
        else:
            order = np.argsort(values)
            order = order[weight[order] > 0]
            ordered, weight = values[order], weight[order]
        finite = slice(ordered.searchsorted(-np.inf, "right"), ordered.searchsorted(np.inf))
        self.values = ordered[finite]
        self._cumulative = None if weight is None else np.r_[0, weight[finite].cumsum()]
        self.finite_weight = len(self.values) if self._cumulative is None else self._cumulative[-1]
        self.missing_weight: float = len(values) - self.finite_weight
        if weight is not None:
            self.missing_weight = weight[: finite.start].sum() + weight[finite.stop :].sum()

    def weigh_below(self, values: Floats, inclusive: bool = False) -> Floats:
        indices = self.values.searchsorted(values, "right" if inclusive else "left")
        return indices.astype(float) if self._cumulative is None else self._cumulative[indices]

    def weigh_equal(self, values: Floats) -> Floats:
        return self.weigh_below(values, inclusive=True) - self.weigh_below(values)

    def list_codes(
        self, codes: Sequence[float] | None, special: Collection[float]
    ) -> tuple[float, ...]:
        """Return the `special` codes, and `codes` or else those detected among the other values."""
        return tuple(sorted({*special, *(self.detect_codes(special) if codes is None else codes)}))

    def detect_codes(self, ignored: Collection[float] = ()) -> list[float]:
        tail_values, low, high = set[float](), 0, len(self.values)
        while low < high and len(tail_values) < 2 * _TAIL_VALUE_COUNT:
            tail_values |= {self.values[low], self.values[high - 1]}
            low = int(self.values.searchsorted(self.values[low], "right"))
            high = int(self.values.searchsorted(self.values[high - 1]))
        distinct = np.array(sorted(tail_values.difference(ignored)))
        return find_codes(distinct, self.weigh_equal(distinct))

    def find_edges(self, count: int, codes: Sequence[float]) -> Floats:
        """Return round numbers that split the ordinary values into about `count` equal shares."""
        if not len(self.values):
            return np.empty(0)
        shares = np.arange(count + 1) / count * self.finite_weight * (1 - 1e-12)
        cumulative = self._cumulative
        indices = shares.astype(np.intp)
        if cumulative is not None:
            indices = cumulative.searchsorted(shares, "right") - 1
        quantiles, repeats = np.unique(self.values[indices], return_counts=True)
        # A frequent value, such as zero, gets a pre-bin to itself.
        common = quantiles[repeats > max(1, _COMMON_VALUE_SHARE * count)]
        locate = self.values.searchsorted
        neighbours = np.r_[locate(common) - 1, locate(common, "right")]
        quantiles = np.setdiff1d(np.r_[quantiles, self.values.take(neighbours, mode="clip")], codes)
        return _find_roundest(quantiles[:-1], quantiles[1:])

    def count_bins(self, bins: Bins) -> Floats:
        codes, edges = np.array(bins.codes), np.array(bins.edges)
        coded = self.weigh_equal(codes)
        ranges = np.diff(self.weigh_below(edges), prepend=0, append=self.finite_weight)
        np.subtract.at(ranges, edges.searchsorted(codes, "right"), coded)
        ranges *= ranges > 1e-12 * self.finite_weight
        return np.concatenate([ranges, coded, [self.missing_weight]])


def _find_roundest(low: Floats, high: Floats) -> Floats:
    """Return the number with the fewest digits that is above `low` and not above `high`."""
    with np.errstate(all="ignore"):
        finest = np.floor(np.log10(high - low))
        powers = np.clip(finest + np.arange(4, -1, -1)[:, None], -22, 22)
        up, down = 10 ** np.maximum(powers, 0), 10 ** np.maximum(-powers, 0)
        candidates = np.vstack([np.floor(high * down / up + 1e-9) * up / down, high])
    is_inside = (candidates > low) & (candidates <= high)
    return np.asarray(candidates[is_inside.argmax(axis=0), np.arange(len(low))] + 0.0)


def count_prebins(
    values: Values,
    outcomes: BinaryOutcomes,
    prebin_count: int,
    settings: BinSettings,
    special_values: Mapping[str, float] | None = None,
) -> PrebinCounts:
    """Count outcomes in about `prebin_count` ranges, in the edges of `settings`, or by level."""
    weight, edges, codes = outcomes.weight, settings.edges, settings.codes
    if isinstance(values, Labels):
        levels = sorted(level for level in values.levels if level is not None)
        bins = Bins(groups=[[level] for level in levels])
        cell = outcomes.stratum * bins.count + bins.assign(values)
        counts = np.bincount(cell, weight, 2 * bins.count).astype(float)
    else:
        sorted_values = SortedValues(values, weight)
        special_values = special_values or {}
        codes = sorted_values.list_codes(codes, special_values.values())
        edges = sorted_values.find_edges(prebin_count, codes).tolist() if edges is None else edges
        bins = Bins(edges=edges, codes=codes, special_values=special_values)
        subsets = (
            SortedValues(values[rows], None if weight is None else weight[rows])
            for rows in outcomes.stratum_rows
        )
        counts = np.array([subset.count_bins(bins) for subset in subsets])
    return PrebinCounts(bins, counts.reshape(2, bins.count))
