"""Seeded splits of rows into training and test sets."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loanwright._runtime.arrays import Floats, Ints, Mask

_HASH_BLOCK_ROWS = 2**14


def _shuffle_within_strata(strata: NDArray[Any], seed: int) -> Ints:
    """Return row indices ordered by `strata`, and randomly within each stratum."""
    shuffled = np.random.default_rng(seed).permutation(len(strata))
    if (strata == strata[:1]).all():
        return shuffled
    return shuffled[np.argsort(strata[shuffled], kind="stable")]


def _rank_groups(strata: NDArray[Any], groups: Ints, seed: int) -> Ints:
    """Return the rank of each row's group by its sum of `strata`, then its size, ties at random."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    order = shuffled[np.lexsort((-sizes[shuffled], -np.bincount(codes, strata)[shuffled]))]
    return np.argsort(order)[codes]


def assign_stratified_folds(
    strata: NDArray[Any], fold_count: int, seed: int, groups: Ints | None = None
) -> Ints:
    """Return each row's fold. Strata are spread evenly, and no group is split."""
    if groups is not None:
        # Alternating the direction balances the folds, as the groups are ranked largest first.
        position = _rank_groups(strata, groups, seed) % (2 * fold_count)
        return np.minimum(position, 2 * fold_count - 1 - position)
    fold = np.empty(len(strata), dtype=np.intp)
    cycles = np.tile(np.arange(fold_count), len(strata) // fold_count + 1)
    fold[_shuffle_within_strata(strata, seed)] = cycles[: len(strata)]
    return fold


def draw_stratified_sample(
    strata: NDArray[Any], share: float, seed: int, groups: Ints | None = None
) -> Mask:
    """Return a random `share` of every stratum. No group is split."""
    taken = np.floor(np.arange(len(strata) + 1) * min(share, 1.0) + 0.5)
    if groups is not None:
        return np.asarray(np.diff(taken)[_rank_groups(strata, groups, seed)] > 0)
    sample = np.empty(len(strata), dtype=bool)
    sample[_shuffle_within_strata(strata, seed)] = np.diff(taken) > 0
    return sample


def subsample_rows(max_rows: int, strata: NDArray[Any], seed: int) -> Ints:
    """Return the indices of a stratified sample of at most `max_rows` rows."""
    return np.flatnonzero(draw_stratified_sample(strata, max_rows / len(strata), seed))


def draw_bootstrap_counts(
    row_count: int, count: int, seed: int, groups: Ints | None = None
) -> Iterator[Ints]:
    """Yield how often each row is drawn, in `count` bootstrap samples of whole `groups`."""
    if groups is not None:
        distinct, codes = np.unique(groups, return_inverse=True)
        return (draws[codes] for draws in draw_bootstrap_counts(len(distinct), count, seed))
    rng = np.random.default_rng(seed)
    samples = (rng.integers(row_count, size=row_count) for _ in range(count))
    return (np.bincount(sample, minlength=row_count) for sample in samples)


def find_time_cutoff(times: NDArray[Any], share: float) -> Any | None:
    """Return the time from which about `share` of the rows remain; None if all are equal."""
    distinct, counts = np.unique(times, return_counts=True)
    if len(distinct) < 2:
        return None
    later = 1 - np.cumsum(counts)[:-1] / len(times)
    return distinct[1 + np.argmin(np.abs(later - share))]


Split = tuple[Ints, Ints]
"""The training row indices and the test row indices."""


def to_splits(fold: Ints) -> list[Split]:
    return [(np.flatnonzero(fold != i), np.flatnonzero(fold == i)) for i in range(fold.max() + 1)]


def assign_folds_by_content(
    columns: Iterable[Floats],
    strata: NDArray[Any],
    fold_count: int,
    seed: int,
    groups: Ints | None = None,
) -> Ints:
    """Return stratified folds that do not depend on the row order, if `groups` do not."""
    if groups is not None:
        return assign_stratified_folds(strata, fold_count, seed, groups)
    return assign_folds_in_order(np.argsort(hash_rows(columns)), strata, fold_count, seed)


def hash_rows(columns: Iterable[Floats]) -> NDArray[np.uint64]:
    """Return a hash of each row, which does not depend on the order of `columns`."""
    columns, mixer = list(columns), np.uint64(0x9E3779B97F4A7C15)
    key = np.zeros(len(columns[0]), dtype=np.uint64)
    for start in range(0, len(key), _HASH_BLOCK_ROWS):
        rows = slice(start, start + _HASH_BLOCK_ROWS)
        for column in columns:
            bits = (column[rows] + 0.0).view(np.uint64)
            bits ^= bits >> np.uint64(32)
            bits *= mixer
            bits ^= bits >> np.uint64(29)
            bits *= mixer
            key[rows] += bits
    return key


def assign_folds_in_order(order: Ints, strata: NDArray[Any], fold_count: int, seed: int) -> Ints:
    """Return the stratified folds of the rows when they are sorted into `order`."""
    # Dealt out in that order without a shuffle, equal rows would be spread evenly over the folds,
    # and a test fold would then mirror its training rows.
    fold = np.empty(len(strata), dtype=np.intp)
    fold[order] = assign_stratified_folds(strata[order], fold_count, seed)
    return fold


def assign_grouped_folds(groups: Ints, fold_count: int, seed: int) -> Ints:
    """Return each row's fold. No group is split, and the folds are of about equal size."""
    return assign_stratified_folds(np.zeros(len(groups)), fold_count, seed, groups)


def split_expanding_windows(period: Ints, fold_count: int, gap: int) -> list[Split]:
    """Test each later block of periods after training on all earlier ones but the last `gap`.

    `period` numbers the distinct times from 0. There are fewer folds if the periods run out.
    """
    ends = np.cumsum(np.bincount(period))
    if gap + 1 >= len(ends):
        return []
    # The first training window is as large as a test block, whatever the gap takes.
    first = min(int(np.searchsorted(ends, len(period) / (fold_count + 1))) + 1 + gap, len(ends) - 1)
    targets = np.linspace(ends[first - 1], len(period), fold_count + 1)
    edges = np.unique(np.searchsorted(ends, targets - 1e-9) + 1)
    return [_split_at_window(period, start, stop, gap) for start, stop in pairwise(edges)]


def split_walk_forward(period: Ints, start: int, block_length: int, gap: int = 0) -> list[Split]:
    """Split into expanding windows with test blocks of fixed length, unaffected by later rows."""
    starts = range(start, period.max() + 1, block_length)
    return [_split_at_window(period, first, first + block_length, gap) for first in starts]


def _split_at_window(period: Ints, start: int, stop: int, gap: int) -> Split:
    return np.flatnonzero(period < start - gap), np.flatnonzero((period >= start) & (period < stop))
