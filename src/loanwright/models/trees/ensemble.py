"""A sum of trees as plain node arrays, scored with NumPy alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched, chain
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from loanwright._runtime import limits
from loanwright._runtime.arrays import Floats, Ints
from loanwright._runtime.serialisation import FrozenModel

_TREES_PER_SCORER = 128
_CELLS_PER_BLOCK = 2**17
_MAX_LINEAR_SEARCH = 64
_MAX_MERGED_ROWS = 256
_ROWS_IN_CACHE = 32


class Tree(FrozenModel):
    """Split 0 is the root. A row goes left when its term is at or below the threshold.

    A child of 0 or more is another split; a negative child `c` is leaf `-c - 1`.
    """

    term: tuple[int, ...]
    threshold: tuple[float, ...]
    left: tuple[int, ...]
    right: tuple[int, ...]
    value: tuple[float, ...]
    rows: tuple[int, ...]
    """The number of training rows in each leaf."""

    @model_validator(mode="after")
    def _check_structure(self) -> Self:
        splits = len(self.term)
        limits.LEAVES.check(splits + 1, "A tree")
        lengths = {len(self.threshold), len(self.left), len(self.right)}
        if lengths | {len(self.value) - 1, len(self.rows) - 1} != {splits}:
            raise ValueError("a tree's arrays differ in length")
        nodes = [*range(-splits - 1, 0), *range(1, splits)] if splits else []
        children = chain(enumerate(self.left), enumerate(self.right))
        descends = all(child < 0 or child > split for split, child in children)
        if sorted(self.left + self.right) != nodes or not descends or min(self.term, default=0) < 0:
            raise ValueError("a tree's nodes do not form a tree")
        return self

    def transform_values(self, scale: float, shift: float = 0.0) -> Self:
        return self.model_copy(update={"value": tuple(scale * x + shift for x in self.value)})

    def order_leaves(self) -> tuple[list[int], list[int]]:
        """Return the leaves from left to right, and a bit mask of those left of each split."""
        leaves: list[int] = []
        left_masks = [0] * len(self.term)

        def visit(node: int) -> int:
            if node < 0:
                leaves.append(~node)
                return 1 << (len(leaves) - 1)
            left_masks[node] = visit(self.left[node])
            return left_masks[node] | visit(self.right[node])

        visit(0 if self.term else -1)
        return leaves, left_masks

    def compute_leaf_contributions(self) -> list[dict[int, float]]:
        """Return, by leaf and term, how much that term's splits change the mean training value."""
        counts = [max(row_count, 1) for row_count in self.rows]
        sums = {~leaf: (count, count * self.value[leaf]) for leaf, count in enumerate(counts)}
        for split in reversed(range(len(self.term))):
            left, right = sums[self.left[split]], sums[self.right[split]]
            sums[split] = left[0] + right[0], left[1] + right[1]
        mean = {node: total / row_count for node, (row_count, total) in sums.items()}
        changes: dict[int, dict[int, float]] = {0 if self.term else -1: {}}
        for split, term in enumerate(self.term):
            for child in (self.left[split], self.right[split]):
                change = changes[split].get(term, 0) + mean[child] - mean[split]
                changes[child] = changes[split] | {term: change}
        return [changes[~leaf] for leaf in range(len(self.value))]


@dataclass(frozen=True)
class _MaskTable:
    """The leaves that remain possible, by combination of some terms' intervals and by tree."""

    cuts: dict[int, Floats]
    table: NDArray[Any]

    def merge(self, other: _MaskTable) -> _MaskTable:
        table = self.table[:, None] & other.table
        return _MaskTable(self.cuts | other.cuts, table.reshape(-1, table.shape[-1]))

    def find_rows(self, x: Floats) -> NDArray[Any]:
        (term, cuts), *others = self.cuts.items()
        rows = _find_intervals(cuts, x[:, term])
        for term, cuts in others:
            rows = rows * (len(cuts) + 1) + _find_intervals(cuts, x[:, term])
        return rows


@dataclass(frozen=True)
class _BitmaskScorer:
    """Scores a group of trees without traversing them, as in the QuickScorer algorithm.

    Each split at which a row goes right excludes the leaves on its left, and the row's leaf is
    the leftmost that remains. One look-up per term gives that bit mask for every tree.
    """

    masks: list[_MaskTable]
    values: Floats
    trees: Sequence[Tree]

    @classmethod
    def from_trees(cls, trees: Sequence[Tree]) -> _BitmaskScorer:
        max_leaves = max(len(tree.value) for tree in trees)
        bits = np.min_scalar_type(2**max_leaves - 1)
        values, excluded = np.zeros((len(trees), max_leaves)), list[int]()
        for index, tree in enumerate(trees):
            leaves, left_masks = tree.order_leaves()
            values[index, : len(leaves)] = [tree.value[leaf] for leaf in leaves]
            excluded += left_masks
        tree_index = np.repeat(np.arange(len(trees)), [len(tree.term) for tree in trees])
        terms = np.array([term for tree in trees for term in tree.term], dtype=int)
        thresholds = np.array([threshold for tree in trees for threshold in tree.threshold])
        remaining = ~np.array(excluded, dtype=bits)
        masks = []
        for term in np.unique(terms):
            is_term = terms == term
            cuts, cut_index = np.unique(thresholds[is_term], return_inverse=True)
            table = ~np.zeros((len(cuts) + 1, len(trees)), dtype=bits)
            np.bitwise_and.at(table, (cut_index + 1, tree_index[is_term]), remaining[is_term])
            masks.append(_MaskTable({int(term): cuts}, np.bitwise_and.accumulate(table)))
        # Terms with few thresholds, such as dummies, share one look-up.
        merged = list[_MaskTable]()
        for mask in sorted(masks, key=lambda mask: len(mask.table)):
            can_merge = merged and len(merged[-1].table) * len(mask.table) <= _MAX_MERGED_ROWS
            merged.append(merged.pop().merge(mask) if can_merge else mask)
        return cls(merged, values, trees)

    def tabulate_contributions(self, groups: Sequence[Sequence[int]]) -> NDArray[np.float32]:
        """Return the contributions by leaf, in the order of `values`, and by each of `groups`."""
        group_index = {term: index for index, terms in enumerate(groups) for term in terms}
        table = np.zeros((*self.values.shape, len(groups)), dtype=np.float32)
        for tree_table, tree in zip(table, self.trees, strict=True):
            changes = tree.compute_leaf_contributions()
            for position, leaf in enumerate(tree.order_leaves()[0]):
                for term, contribution in changes[leaf].items():
                    tree_table[position, group_index[term]] += contribution
        return table.reshape(self.values.size, -1)

    def find_leaves(self, x: Floats) -> Iterator[tuple[slice, Ints]]:
        """Yield each block's row slice, and by row and tree the leaf's index in `values`."""
        first_leaf = np.arange(0, self.values.size, self.values.shape[1])
        size = 1 + _CELLS_PER_BLOCK // len(first_leaf)
        intervals = [mask.find_rows(x) for mask in self.masks]
        for rows in (slice(start, start + size) for start in range(0, len(x), size)):
            if not self.masks:
                yield rows, np.tile(first_leaf, (len(x[rows]), 1))
                continue
            possible = self.masks[0].table.take(intervals[0][rows], axis=0)
            for mask, interval in zip(self.masks[1:], intervals[1:], strict=True):
                possible &= mask.table.take(interval[rows], axis=0)
            yield rows, first_leaf + np.bitwise_count(~possible & (possible - 1))


def _find_intervals(cuts: Floats, values: Floats) -> NDArray[Any]:
    """Count the `cuts` below each of `values`. For few cuts, comparison beats binary search."""
    if len(cuts) > _MAX_LINEAR_SEARCH or len(values) < _MAX_LINEAR_SEARCH:
        return cuts.searchsorted(values).astype(np.int32)
    return np.asarray(len(cuts) - (values <= cuts[:, None]).sum(axis=0, dtype=np.uint8))


class TreeEnsemble(FrozenModel):
    kind: Literal["trees"] = "trees"
    trees: tuple[Tree, ...]

    @cached_property
    def terms_used(self) -> set[int]:
        return {term for tree in self.trees for term in tree.term}

    @cached_property
    def _scorers(self) -> list[_BitmaskScorer]:
        """A scorer's masks are as wide as its largest tree needs, so like trees go together."""
        by_width: dict[int, list[Tree]] = {}
        for tree in self.trees:
            by_width.setdefault(max(len(tree.term), 7).bit_length(), []).append(tree)
        batches = (batched(trees, _TREES_PER_SCORER, strict=False) for trees in by_width.values())
        return [*map(_BitmaskScorer.from_trees, chain.from_iterable(batches))]

    def predict(self, x: Floats) -> Floats:
        total = np.zeros(len(x))
        for scorer in self._scorers:
            for rows, leaves in scorer.find_leaves(x):
                total[rows] += scorer.values.take(leaves).sum(axis=1)
        return total

    @cached_property
    def _contribution_tables(self) -> dict[str, list[NDArray[np.float32]]]:
        return {}

    def compute_contributions(self, x: Floats, groups: Sequence[Sequence[int]]) -> Floats:
        """Return, one row per group of terms, what its splits added along each row's paths."""
        if (key := repr(groups)) not in self._contribution_tables:
            tables = [scorer.tabulate_contributions(groups) for scorer in self._scorers]
            self._contribution_tables[key] = tables
        contributions = np.zeros((len(x), len(groups)))
        for scorer, table in zip(self._scorers, self._contribution_tables[key], strict=True):
            for rows, leaves in scorer.find_leaves(x):
                for index in range(0, len(leaves), _ROWS_IN_CACHE):
                    batch = slice(index, index + _ROWS_IN_CACHE)
                    contributions[rows][batch] += table.take(leaves[batch].T, axis=0).sum(axis=0)
        return contributions.T
