"""A regression tree grower on binned columns, for squared error.

It serves two jobs that the best-first trees of `grower` do not suit:

- Deep trees and forests. A split scans only the bins that its rows fill: few, in a small node.
- Boosting of shallow trees on a weak signal, where most splits separate a few rows from the rest.
  Only the few are summed: the larger child's histograms are its parent's minus its sibling's.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from loanwright._runtime.arrays import Floats, Ints
from loanwright._runtime.jit import jit_compile
from loanwright.models.trees.binning import find_bin_starts

_BIN_COUNT = 1024
_BOOSTING_BIN_COUNT = 64
_MAX_ROWS_FOR_EDGES = 20_000
_INTERLEAVED_ROWS = 32
_BIT_INDEX = np.zeros(67, np.uint64)
"""Maps a power of two, modulo 67, to its exponent: each has a distinct remainder."""
_BIT_INDEX[[2**exponent % 67 for exponent in range(64)]] = range(64)
UNLIMITED = 2**31

BinCodes = NDArray[np.uint8 | np.uint16]
Indices = NDArray[np.uint32]
NodeLabels = NDArray[np.uint8]
BitSet = NDArray[np.uint64]
GrowthLimits = tuple[int, int, int]
"""The minimum rows in a leaf, the columns that a split tries, and the maximum depth."""


@dataclass(frozen=True)
class RegressionTree:
    """Node 0 is the root. A row above a node's threshold goes to the node after its `left`."""

    term: Indices
    left: Indices
    """A leaf is its own left child, and has an infinite threshold."""
    threshold: Floats
    mean: Floats
    row_count: Floats
    gain: Floats
    """The reduction in squared error at each split."""

    def find_nodes(self, x: Floats, depth: int = UNLIMITED) -> Indices:
        """Return the node that each row of `x` reaches after at most `depth` splits."""
        return _traverse_tree(np.ascontiguousarray(x), self.term, self.threshold, self.left, depth)

    def compute_gain_shares(self, term_count: int) -> Floats:
        """Return each term's share of the total gain."""
        gains = np.bincount(self.term, self.gain, term_count)
        return np.asarray(gains / max(self.gain.sum(), 1e-300))


@dataclass(frozen=True)
class BinnedMatrix:
    """A binned design matrix. Binning is lossless for a column with few distinct values."""

    codes: BinCodes
    """By column and row."""
    bounds: Floats
    """By column and bin, the smallest and the largest value."""
    y: Floats

    @classmethod
    def from_arrays(cls, x: Floats, y: Floats) -> Self:
        codes, bounds = np.empty(x.shape[::-1], np.uint16), np.zeros((x.shape[1], _BIN_COUNT, 2))
        for column, column_codes, column_bounds in zip(x.T, codes, bounds, strict=True):
            values, index, counts = np.unique(column, return_inverse=True, return_counts=True)
            first = find_bin_starts(counts, _BIN_COUNT)
            last = np.r_[first[1:], len(values)] - 1
            column_bounds[: len(first)] = np.c_[values[first], values[last]]
            column_codes[:] = np.repeat(np.arange(len(first)), last - first + 1)[index]
        return cls(codes, bounds, y)

    def grow_tree(
        self,
        weight: Floats | Ints,
        min_leaf: int,
        max_features: int,
        depth: int,
        rng: np.random.Generator,
    ) -> RegressionTree:
        """Grow one tree with row weights `weight`. A split tries `max_features` random columns."""
        rows, centre = np.flatnonzero(weight), float(self.y.mean())
        codes, limits = self.codes.take(rows, axis=1), (min_leaf, max_features, depth)
        sampling = weight[rows].astype(float), rng
        links, statistics = _grow_tree(
            codes, self.bounds, self.y[rows] - centre, limits, sampling, None
        )
        threshold, mean, row_count, gain = statistics
        return RegressionTree(links[0], links[1], threshold, mean + centre, row_count, gain)


@dataclass(frozen=True)
class BoostedTrees:
    """A constant plus a sum of shallow trees."""

    intercept: float
    links: Indices
    """By tree: the `term` and the `left` of each node, as in `RegressionTree`."""
    values: Floats
    """By tree: the threshold and the output of each node."""

    @classmethod
    def fit(cls, x: Floats, y: Floats, depth: int, rate: float, rounds: int, min_leaf: int) -> Self:
        """Boost `rounds` trees with learning rate `rate`, splitting at each column's 64-tiles."""
        sample = np.sort(x[:: 1 + len(x) // _MAX_ROWS_FOR_EDGES].T)
        positions = np.arange(1, _BOOSTING_BIN_COUNT) * sample.shape[1] // _BOOSTING_BIN_COUNT
        # With no lower bounds, each threshold is the upper edge of a bin.
        bounds = np.full((x.shape[1], _BOOSTING_BIN_COUNT, 2), -np.inf)
        bounds[:, :-1, 1] = sample[:, positions]
        row_codes, limits = _bin_rows(x, bounds), (min_leaf, x.shape[1], depth)
        codes = np.ascontiguousarray(row_codes.T)
        trees = _boost(codes, row_codes, bounds, y - y.mean(), limits, rate, rounds)
        return cls(float(y.mean()), *trees)

    def predict(self, x: Floats) -> Floats:
        return self.intercept + _sum_trees(np.ascontiguousarray(x.T), self.links, self.values)


@jit_compile
def _bin_rows(x: Floats, bounds: Floats) -> BinCodes:
    codes = np.empty(x.shape, np.uint8)
    for row in range(len(x)):
        for column in range(len(bounds)):
            code, value = 0, x[row, column]
            for stride in (32, 16, 8, 4, 2, 1):
                code += stride * (bounds[column, code + stride - 1, 1] < value)
            codes[row, column] = code
    return codes


@jit_compile
def _boost(
    codes: BinCodes,
    row_codes: BinCodes,
    bounds: Floats,
    residual: Floats,
    limits: GrowthLimits,
    rate: float,
    rounds: int,
) -> tuple[Indices, Floats]:
    """The largest leaf's step is kept as a `shift` of all residuals, so its rows are not read."""
    cache, shift = np.empty((2 ** limits[2], len(codes), _BOOSTING_BIN_COUNT, 2)), 0.0
    labels, buffer = np.zeros(len(residual), np.uint8), np.empty(len(residual) + 1, np.uint32)
    _sum_rows(cache[0], row_codes, _select_rows(labels, 0, True, buffer), residual)
    shape = (rounds, 2, 2 * len(cache))
    all_links, values, root = np.zeros(shape, np.uint32), np.zeros(shape), cache[0]
    for tree in range(rounds):
        labels[:] = 0
        cached = cache, row_codes, labels, buffer
        links, statistics = _grow_tree(codes, bounds, residual, limits, None, cached)
        steps, largest = values[tree, 1], links.shape[1] - 1
        for node in range(links.shape[1]):
            all_links[tree, 0, node], all_links[tree, 1, node] = links[0, node], links[1, node]
            values[tree, 0, node] = statistics[0, node]
            steps[node] = rate * (statistics[1, node] - shift)
            if links[1, node] == node and statistics[2, node] > statistics[2, largest]:
                largest = node
        shift += steps[largest]
        for row in _select_rows(labels, largest, False, buffer):
            change = steps[largest] - steps[labels[row]]
            residual[row] += change
            for column in range(len(codes)):
                root[column, row_codes[row, column], 0] += change
    return all_links, values


@jit_compile
def _grow_tree(
    codes: BinCodes,
    bounds: Floats,
    y: Floats,
    limits: GrowthLimits,
    sampling: tuple[Floats, Any] | None,
    cached: tuple[Floats, BinCodes, NodeLabels, Indices] | None,
) -> tuple[Indices, Floats]:
    """Return the links and the statistics of the nodes, breadth first.

    Exactly one of the last two arguments is given, and Numba compiles the other's branches away.
    With `sampling`, the row weights and a random generator, histograms are summed from each node's
    rows. `cached` has histograms by node with the root's filled in, the codes by row, each row's
    node and a buffer; histograms then come from the parent's.
    """
    min_leaf, max_features, max_depth = limits
    max_nodes = min(2 * (len(y) // min_leaf) + 1, 2 << min(max_depth, 32))
    links, statistics = np.zeros((2, max_nodes), np.uint32), np.zeros((4, max_nodes))
    spans, columns = np.zeros((max_nodes, 3), np.int64), np.arange(len(codes))
    sums, filled = np.zeros((bounds.shape[1], 4)), np.zeros(bounds.shape[1] // 64, np.uint64)
    spans[0, 1], node, node_count = len(y), 0, 1
    if sampling is not None:
        (weight, rng), rows = sampling, np.arange(len(y)).astype(np.uint32)
        weighted, buffer = weight * y, np.empty(len(y), np.uint32)
    if cached is not None:
        cache, row_codes, labels, buffer = cached
        statistics[1, 0] = cache[0, 0, :, 0].sum()
    while node < node_count:
        start, stop, depth = spans[node]
        total, total_weight = statistics[1, node], float(stop - start)
        squares = total * total / total_weight
        if sampling is not None:
            node_rows, total, total_weight, squares = rows[start:stop], 0.0, 0.0, 0.0
            for row in node_rows:
                total, total_weight = total + weighted[row], total_weight + weight[row]
                squares += weighted[row] * y[row]
        links[1, node], statistics[0, node] = node, np.inf
        statistics[1, node], statistics[2, node] = total / total_weight, stop - start
        totals, parent_score = (total, total_weight, stop - start), total * total / total_weight
        best_gain, cut, middle = 1e-12 * squares, np.int64(-1), start
        remaining = max_features if stop - start >= 2 * min_leaf and depth < max_depth else 0
        for index in range(len(columns)):
            if not remaining:
                break
            if sampling is not None:
                if max_features < len(columns):
                    drawn = index + int(rng.random() * (len(columns) - index))
                    columns[index], columns[drawn] = columns[drawn], columns[index]
                _fill_histogram(sums, filled, codes[columns[index]], node_rows, weighted, weight)
            if cached is not None:
                _load_histogram(sums, filled, cache[node, index])
            score, below, above, size, bin_count = _find_best_split(sums, filled, totals, min_leaf)
            remaining -= bin_count > 1
            if score - parent_score > best_gain * (1 + 1e-9):
                best_gain, cut, middle = score - parent_score, below, start + size
                links[0, node] = columns[index]
                low, high = bounds[columns[index], below, 1], bounds[columns[index], above, 0]
                statistics[0, node] = low / 2 + high / 2 if low / 2 + high / 2 < high else low
        if cut >= 0:
            left, right, term = node_count, node_count + 1, links[0, node]
            spans[left, 0], spans[left, 1], spans[left, 2] = start, middle, depth + 1
            spans[right, 0], spans[right, 1], spans[right, 2] = middle, stop, depth + 1
            links[1, node], statistics[3, node], node_count = left, best_gain, node_count + 2
            if sampling is not None:
                _partition_rows(node_rows, codes[term], cut, buffer)
            if cached is not None:
                _relabel_rows(labels, codes[term], np.uint8(cut), node, left)
                statistics[1, left] = cache[node, term, : cut + 1, 0].sum()
                statistics[1, right] = total - statistics[1, left]
                if depth + 1 < max_depth:
                    small = left + (stop - middle < middle - start)
                    _sum_rows(cache[small], row_codes, _select_rows(labels, small, True, buffer), y)
                    large = left + right - small
                    _subtract(cache[large].ravel(), cache[node].ravel(), cache[small].ravel())
        node += 1
    return links[:, :node_count].copy(), statistics[:, :node_count].copy()


@jit_compile
def _fill_histogram(
    sums: Floats, filled: BitSet, codes: BinCodes, rows: Indices, weighted: Floats, weight: Floats
) -> None:
    """Add each bin's weighted total, weight and row count to `sums`, and flag it in `filled`."""
    for row in rows:
        code = np.uint64(codes[row])
        sums[code, 0] += weighted[row]
        sums[code, 1] += weight[row]
        sums[code, 2] += 1
        filled[code >> np.uint64(6)] |= np.uint64(1) << (code & np.uint64(63))


@jit_compile
def _sum_rows(histograms: Floats, row_codes: BinCodes, rows: Indices, y: Floats) -> None:
    """Set `histograms` to the total of `y` and the count of `rows`, by column and bin."""
    histograms[:] = 0
    for row in rows:
        value = y[row]
        for column in range(row_codes.shape[1]):
            histograms[column, row_codes[row, column], 0] += value
            histograms[column, row_codes[row, column], 1] += 1


@jit_compile
def _load_histogram(sums: Floats, filled: BitSet, histogram: Floats) -> None:
    bits = np.uint64(0)
    for code in range(_BOOSTING_BIN_COUNT):
        sums[code, 0] = histogram[code, 0]
        sums[code, 1] = sums[code, 2] = histogram[code, 1]
        bits |= np.uint64(histogram[code, 1] > 0) << np.uint64(code)
    filled[0] = bits


@jit_compile
def _find_best_split(
    sums: Floats, filled: BitSet, totals: tuple[float, float, int], min_leaf: int
) -> tuple[float, np.int64, np.int64, np.int64, int]:
    """Return the best score, its two bins, its left rows and the filled bins; clear `sums`."""
    total, total_weight, row_count = totals
    left_total = left_weight = left_count = best_score = 0.0
    last = below = above = size = np.int64(0)
    bin_count = 0
    for word in range(len(filled)):
        bits, filled[word] = filled[word], 0
        while bits:
            lowest_bit = bits & (~bits + np.uint64(1))
            code = np.uint64(64 * word) + _BIT_INDEX[lowest_bit % np.uint64(67)]
            bits ^= lowest_bit
            if left_count >= min_leaf and row_count - left_count >= min_leaf:
                right_weight = total_weight - left_weight
                score = left_total**2 * right_weight + (total - left_total) ** 2 * left_weight
                score /= left_weight * right_weight
                if score > best_score:
                    best_score, below, above = score * (1 + 1e-12), last, np.int64(code)
                    size = np.int64(left_count)
            left_total, left_weight = left_total + sums[code, 0], left_weight + sums[code, 1]
            left_count += sums[code, 2]
            sums[code, 0] = sums[code, 1] = sums[code, 2] = 0
            last, bin_count = np.int64(code), bin_count + 1
    return best_score, below, above, size, bin_count


@jit_compile
def _partition_rows(rows: Indices, codes: BinCodes, cut: np.int64, buffer: Indices) -> None:
    """Move the `rows` at or below `cut` to the front, keeping their order."""
    left_count = right_count = np.uint64(0)
    for row in rows:
        rows[left_count] = buffer[right_count] = row
        is_above = np.uint64(codes[row] > cut)
        left_count, right_count = left_count + np.uint64(1) - is_above, right_count + is_above
    for index in range(right_count):
        rows[left_count + index] = buffer[index]


@jit_compile
def _relabel_rows(labels: NodeLabels, values: NDArray[Any], cut: Any, node: int, left: int) -> None:
    """Move the rows of `node` to its children. Byte arithmetic lets the loop be vectorised."""
    parent, left_child = np.uint8(node), np.uint8(left)
    for row in range(len(labels)):
        child = np.uint8(left_child + np.uint8(values[row] > cut))
        labels[row] = child if labels[row] == parent else labels[row]


@jit_compile
def _select_rows(labels: NodeLabels, node: int, is_inside: bool, buffer: Indices) -> Indices:
    """Return the rows that are in `node` or, unless `is_inside`, those that are not."""
    count = np.uint64(0)
    for row in range(len(labels)):
        buffer[count] = row
        count += np.uint64((labels[row] == node) == is_inside)
    return buffer[:count]


@jit_compile
def _subtract(out: Floats, minuend: Floats, subtrahend: Floats) -> None:
    for index in range(len(out)):
        out[index] = minuend[index] - subtrahend[index]


@jit_compile
def _traverse_tree(
    x: Floats, term: Indices, threshold: Floats, left: Indices, depth: int
) -> Indices:
    """Return each row's node. Rows are interleaved to hide memory latency."""
    nodes = np.zeros(len(x), np.uint32)
    for start in range(0, len(x), _INTERLEAVED_ROWS):
        block, current = x[start : start + _INTERLEAVED_ROWS], nodes[start:][:_INTERLEAVED_ROWS]
        for _ in range(depth):
            has_moved = False
            for row in range(len(current)):
                node = current[row]
                current[row] = left[node] + (block[row, term[node]] > threshold[node])
                has_moved |= current[row] != node
            if not has_moved:
                break
    return nodes


@jit_compile
def _sum_trees(columns: Floats, links: Indices, values: Floats) -> Floats:
    total, labels = np.zeros(columns.shape[1]), np.empty(columns.shape[1], np.uint8)
    for tree in range(len(links)):
        labels[:] = 0
        for node in range(links.shape[2]):
            term, left = links[tree, 0, node], links[tree, 1, node]
            if left > node:
                _relabel_rows(labels, columns[term], values[tree, 0, node], node, left)
        for row in range(len(total)):
            total[row] += values[tree, 1, labels[row]]
    return total
