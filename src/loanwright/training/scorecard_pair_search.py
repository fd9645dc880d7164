"""Find pairs of a scorecard's variables that interact, and fit their tables of extra points.

A pair must pass a score test of interaction, and then lower the loss in cross-validation.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from loanwright._runtime.arrays import Floats, Ints
from loanwright.evaluation.clusters import compute_clustered_norm
from loanwright.evaluation.splits import assign_stratified_folds
from loanwright.features.binning.optimal import BinConstraints, compute_bin_woe
from loanwright.models.isotonic import fit_isotonic
from loanwright.training.data import TrainingData
from loanwright.training.scorecard import (
    Characteristic,
    CharacteristicPair,
    build_cell_table,
    compute_smallest_gaps,
    format_pair_name,
)
from loanwright.training.scorecard_candidates import (
    PINNED_NOTE,
    WOE_SMOOTHING,
    BinIndices,
    count_outcomes,
    narrow_indices,
)
from loanwright.training.scorecard_effects import MAX_STEP, AdditiveLogit

_MAX_VARIABLES = 10
"""Pairs are sought among this many of the strongest variables."""
_MIN_INTERACTION_CHI_SQUARE = 20.0
_MIN_BAND_CHI_SQUARE = 8.0
_MAX_BANDS = 4
_MAX_FAILURES = 3
_FOLD_COUNT = 3
_MIN_Z_SCORE = 2.0
_MIN_LOSS_SHARE = 0.002
"""The share of the log loss that a pair must remove in cross-validation."""
_RIDGE = 2.0
_NEWTON_STEPS = 4


@dataclass(frozen=True)
class PairAxis:
    characteristic: Characteristic
    indices: BinIndices
    is_ordered: bool
    direction: int
    """1 if the score may not fall as the variable rises, -1 if it may not rise, or else 0."""

    @cached_property
    def splits(self) -> Floats:
        """A row of 0s and 1s for each split of the ordinary bins in two."""
        count = self.characteristic.bins.ordinary_count
        return np.tri(count)[:-1] if self.is_ordered else np.r_[np.tri(count)[:-1], np.eye(count)]


type Axes = tuple[PairAxis, PairAxis]


class PairFitter:
    """Adds pairs to `logit`, which holds the points of the single variables."""

    def __init__(self, data: TrainingData, logit: AdditiveLogit, factor: float, seed: int) -> None:
        self.data, self.logit, self.factor, self.seed = data, logit, factor, seed
        self.pairs: list[CharacteristicPair] = []

    def search_pairs(self, axes: Sequence[PairAxis], count: int, names: Collection[str]) -> None:
        """Add up to `count` pairs of `axes`, strongest first. `names` are taken by variables."""
        splittable = [axis for axis in axes if axis.characteristic.bins.ordinary_count > 1]
        pending = [
            pair
            for pair in combinations(splittable[:_MAX_VARIABLES], 2)
            if format_pair_name([axis.characteristic.name for axis in pair]) not in names
        ]
        failure_count = 0
        while len(self.pairs) < count and failure_count < _MAX_FAILURES:
            scored = sorted(((self._test_interaction(x), x) for x in pending), key=lambda x: -x[0])
            pending = [pair for value, pair in scored if value >= _MIN_INTERACTION_CHI_SQUARE]
            if not pending:
                break
            if self._cross_validate(pair := pending.pop(0)):
                self.add_pair(pair)
            else:
                failure_count += 1

    def add_pair(
        self, axes: Axes, bands: Sequence[Ints] | None = None, pinned_points: Floats | None = None
    ) -> None:
        """Add the pair of `axes`, fitting its `bands` and its points unless they are given."""
        bands = bands or _merge_bands(axes, *self._sum_cells(axes))
        shape = int(bands[0].max()) + 1, int(bands[1].max()) + 1
        cells = narrow_indices(build_cell_table(bands), math.prod(shape)).take(_index_cells(axes))
        if (points := pinned_points) is not None:
            self.logit.add_effect(cells, points.ravel() / -self.factor)
        else:
            points = np.zeros(shape)
            for _ in range(_NEWTON_STEPS):
                step, weight = compute_cell_step(self.logit, cells, points / -self.factor)
                updated = self._constrain(axes, bands, points - self.factor * step, weight)
                self.logit.add_effect(cells, (points - updated).ravel() / self.factor)
                points = updated
        self.logit.fit_intercept()
        goods, bads = counts = count_outcomes(cells, points.size, self.data)
        pair = CharacteristicPair(
            variables=[axis.characteristic.name for axis in axes],
            bands=[band.tolist() for band in bands],
            points=points.ravel().astype(int).tolist(),
            woe=compute_bin_woe(counts, BinConstraints(smoothing=WOE_SMOOTHING)),
            goods=goods.tolist(),
            bads=bads.tolist(),
            note="" if pinned_points is None else PINNED_NOTE,
        )
        self.pairs.append(pair)

    def _sum_cells(self, axes: Axes) -> tuple[Floats, Floats]:
        shape = [axis.characteristic.bins.count for axis in axes]
        gradient, hessian = self.logit.sum_derivatives(_index_cells(axes), shape[0] * shape[1])
        return gradient.reshape(shape), hessian.reshape(shape)

    def _test_interaction(self, axes: Axes) -> float:
        """Return the largest χ² of the interaction contrast of any 2 × 2 split."""
        first, second = (np.array([axis.splits, 1 - axis.splits]) for axis in axes)
        gradient, hessian = (
            first[:, None] @ sums[: first.shape[2], : second.shape[2]] @ second.mT
            for sums in self._sum_cells(axes)
        )
        means, variances = gradient / (hessian + _RIDGE), 1 / (hessian + _RIDGE)
        contrast = means[0, 0] + means[1, 1] - means[0, 1] - means[1, 0]
        return float((contrast**2 / variances.sum(axis=(0, 1))).max())

    @cached_property
    def _fold_rows(self) -> list[Ints]:
        fold = assign_stratified_folds(self.data.outcome, _FOLD_COUNT, self.seed, self.data.groups)
        return [np.flatnonzero(fold == index) for index in range(_FOLD_COUNT)]

    def _cross_validate(self, axes: Axes) -> bool:
        """Return whether bands and points that are fitted out of fold lower the log loss enough."""
        logit, cells, totals = self.logit, _index_cells(axes), self._sum_cells(axes)
        change = np.zeros(len(cells))
        for rows in self._fold_rows:
            held_out = logit.sum_derivatives(cells, totals[0].size, rows)
            gradient, hessian = (
                x - y.reshape(x.shape) for x, y in zip(totals, held_out, strict=True)
            )
            bands = _merge_bands(axes, gradient, hessian)
            table, shape = build_cell_table(bands), (bands[0].max() + 1, bands[1].max() + 1)
            gradient, hessian = (
                np.bincount(table.ravel(), sums.ravel(), np.prod(shape)).reshape(shape)
                for sums in (gradient, hessian)
            )
            points = -self.factor * _compute_step(gradient, hessian)
            points = self._constrain(axes, bands, points, hessian + _RIDGE)
            change[rows] = points.take(table).take(cells[rows]) / -self.factor
        normaliser = np.log1p(logit.odds)
        gain = logit.outcome * change + normaliser - np.log1p(logit.odds * np.exp(change))
        loss = logit.weight @ (normaliser - logit.outcome * np.log(logit.odds))
        influence = logit.weight * (gain - np.average(gain, weights=logit.weight))
        std_error = compute_clustered_norm(influence, self.data.groups)
        return bool(logit.weight @ gain > max(_MIN_Z_SCORE * std_error, _MIN_LOSS_SHARE * loss))

    def _constrain(
        self, axes: Axes, bands: Sequence[Ints], points: Floats, weight: Floats
    ) -> Floats:
        """Return whole `points` with which the total score keeps each axis's direction."""
        offsets = np.zeros(points.shape)
        constraints: dict[int, tuple[int, int]] = {}
        for dimension, (axis, band) in enumerate(zip(axes, bands, strict=True)):
            if axis.direction:
                item = axis.characteristic
                cuts = np.flatnonzero(np.diff(band[: item.bins.ordinary_count]))
                allowance = axis.direction * self._compute_slack(axis)[cuts].cumsum()
                offsets.swapaxes(0, dimension)[1 : len(cuts) + 1] += allowance[:, None]
                constraints[dimension] = axis.direction, len(cuts) + 1
        return _make_monotone(points + offsets, weight, constraints) - offsets

    def _compute_slack(self, axis: PairAxis) -> Floats:
        """Return how far a new pair may oppose `axis.direction`, from each bin to the next."""
        item, count = axis.characteristic, axis.characteristic.bins.ordinary_count
        tables = (x.get_points_by_bin(item.name) for x in self.pairs if item.name in x.variables)
        steps = compute_smallest_gaps(item.points, tables)[:count, :count].diagonal(-axis.direction)
        # An age need not be monotone. Its oldest bin stays the best if each of its pairs is.
        return steps * (steps >= 0).all()


def _make_monotone(
    table: Floats, weight: Floats, constraints: Mapping[int, tuple[int, int]]
) -> Floats:
    """Round `table`, making it monotone. A dimension's constraint is a direction and a length."""
    for dimension, (direction, length) in constraints.items():
        lines, weights = (x.swapaxes(0, dimension)[:length].T for x in (table, weight))
        for line, line_weight in zip(lines, weights, strict=True):
            line[:] = fit_isotonic(line, line_weight, 1 if direction > 0 else -1)
    table = np.rint(table)
    # One projection can undo the other. A running maximum leaves the other dimension monotone.
    for dimension, (direction, length) in constraints.items():
        view = table.swapaxes(0, dimension)[:length][::direction]
        view[:] = np.maximum.accumulate(view)
    return table


def compute_cell_step(
    logit: AdditiveLogit, cells: BinIndices, log_odds: Floats
) -> tuple[Floats, Floats]:
    """Return the Newton step of the `log_odds` of a pair's cells, and their precision."""
    derivatives = logit.sum_derivatives(cells, log_odds.size)
    gradient, hessian = (sums.reshape(log_odds.shape) for sums in derivatives)
    return _compute_step(gradient - _RIDGE * log_odds, hessian), hessian + _RIDGE


def _compute_step(gradient: Floats, hessian: Floats) -> Floats:
    return np.asarray(gradient / (hessian + _RIDGE)).clip(-MAX_STEP, MAX_STEP)


def _index_cells(axes: Axes) -> BinIndices:
    rows, columns = (axis.characteristic.bins.count for axis in axes)
    return narrow_indices(axes[0].indices, rows * columns) * columns + axes[1].indices


def _merge_bands(axes: Axes, gradient: Floats, hessian: Floats) -> list[Ints]:
    """Return each bin's band on each axis. Codes, unseen levels and missing values share one."""
    counts = [axis.characteristic.bins.ordinary_count for axis in axes]
    bands = [np.minimum(np.arange(gradient.shape[i]), counts[i]) for i in range(2)]
    sums = np.array([gradient, hessian])[:, : counts[0], : counts[1]]
    while True:
        merges = []
        for dimension, axis in enumerate(axes):
            lines = sums.swapaxes(1, 1 + dimension)
            if (count := lines.shape[1]) > 2:
                first, second = np.triu_indices(count, 1)
                if axis.is_ordered:
                    first, second = np.arange(count - 1), np.arange(1, count)
                fit = _compute_fit(lines)
                losses = fit[first] + fit[second] - _compute_fit(lines[:, first] + lines[:, second])
                if losses[best := losses.argmin()] < _MIN_BAND_CHI_SQUARE or count > _MAX_BANDS:
                    merges.append((losses[best], dimension, first[best], second[best]))
        if not merges:
            return bands
        _, dimension, kept, removed = min(merges)
        lines = sums.swapaxes(1, 1 + dimension)
        lines[:, kept] += lines[:, removed]
        sums, band = np.delete(sums, removed, 1 + dimension), bands[dimension]
        bands[dimension] = np.where(band == removed, kept, band - (band > removed))


def _compute_fit(lines: Floats) -> Floats:
    """Return the χ² of the cells in each of `lines`, whose first axis is gradient and Hessian."""
    return np.asarray((lines[0] ** 2 / (lines[1] + _RIDGE)).sum(axis=1))
