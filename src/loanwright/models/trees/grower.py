"""The compiled loops of gradient boosting: best-first trees on histograms of coded columns.

A row's gradient and curvature are scaled to integers and packed in one 64-bit word. A histogram
then takes one addition for each cell, and a sibling's is its parent's minus its own, exactly.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright._runtime.jit import jit_function, jit_inline
from loanwright.models.trees.binning import Codes

Indices = NDArray[np.uint32]
Bytes = NDArray[np.uint8]

COLUMN, CODE, LEFT, RIGHT, ROW_COUNT = range(5)
"""The rows of a tree's `links`. A row goes right from `CODE` up or, for dummies, at `CODE`."""
VALUE, SIGNED_GAIN = range(2)
"""The rows of a tree's `outputs`. A gain is positive if the prediction rises to the right."""

_PACKED_TOTAL = 2.0**30
_LOW_WORD = 2**32 - 1
_MIN_CURVATURE = 1e-3
_MIN_GAIN = 1e-12
_MAX_LOG_ODDS_STEP = 10.0
"""With no penalty, a leaf whose rows are predicted with near certainty has no other bound."""


class Problem(NamedTuple):
    column_codes: Codes
    """By column and row: the training rows, and then the test rows."""
    row_codes: Codes
    """By training row and column."""
    offsets: Indices
    """Where each column starts in a histogram, and where the last one ends."""
    has_dummies: Mask
    signs: Ints
    y: Floats
    weight: Floats
    is_binary: bool


class Growth(NamedTuple):
    max_depth: int
    min_leaf: float
    l2: float
    learning_rate: float
    row_threshold: int
    """A tree samples the rows whose byte of noise is below this."""
    split_threshold: int
    """The same for the columns that one split tries."""
    is_boosted: bool
    """If not, every tree fits the same residuals, as in a forest."""


@jit_function
def grow_trees(
    problem: Problem,
    growth: Growth,
    state: Floats,
    noise: Bytes,
    noise_starts: Ints,
    tree_columns: Indices,
    links: Ints,
    outputs: Floats,
) -> None:
    """Fill `links` and `outputs` by tree, and update `state`: each row's prediction.

    For a binary target `state` holds the odds, so that no row needs an exponential.
    """
    row_count, leaf_count = len(problem.y), links.shape[2]
    packed, rows = np.empty(row_count, np.int64), np.empty(row_count, np.uint32)
    buffer, labels = np.empty(row_count, np.uint32), np.empty(len(state), np.uint8)
    histograms = np.empty((leaf_count, problem.offsets[-1]), np.int64)
    scales, steps = (1.0, 1.0), np.empty(leaf_count)
    gradients = np.empty((2, row_count))
    for tree in range(len(links)):
        if growth.is_boosted or not tree:
            scales = _pack_gradients(problem, state, gradients, packed)
        tree_noise, sample_size = noise[noise_starts[tree] :], np.uint64(0)
        for row in range(row_count):
            rows[sample_size] = row
            sample_size += np.uint64(tree_noise[row] < growth.row_threshold)
        labels[:] = 0
        _grow_tree(
            *(problem, growth, packed, scales, rows[:sample_size], tree_columns[tree]),
            *(tree_noise[row_count:], histograms, buffer, labels, links[tree], outputs[tree]),
        )
        if not growth.is_boosted:
            continue
        for leaf in range(leaf_count):
            value = outputs[tree, VALUE, leaf]
            steps[leaf] = np.exp(value) if problem.is_binary else value
        for row in range(len(state)):
            step = steps[labels[row]]
            state[row] = state[row] * step if problem.is_binary else state[row] + step


@jit_inline
def _pack_gradients(
    problem: Problem, state: Floats, gradients: Floats, packed: Ints
) -> tuple[float, float]:
    """Fill `packed`, and return the gradient and the curvature that one unit stands for."""
    y, weight, first, second = problem.y, problem.weight, gradients[0], gradients[1]
    first_total = second_total = 1e-290
    for row in range(len(y)):
        prediction, curvature = state[row], 1.0
        if problem.is_binary:
            complement = 1 / (1 + prediction)
            prediction = 1 - complement
            curvature = prediction * complement
        first[row], second[row] = weight[row] * (y[row] - prediction), weight[row] * curvature
        first_total += abs(first[row])
        second_total += second[row]
    first_scale, second_scale = _PACKED_TOTAL / first_total, _PACKED_TOTAL / second_total
    for row in range(len(y)):
        high = np.int64(np.int32(np.rint(first[row] * first_scale)))
        packed[row] = (high << 32) + np.int32(second[row] * second_scale) + 1
    return 1 / first_scale, 1 / second_scale


@jit_inline
def _grow_tree(
    problem: Problem,
    growth: Growth,
    packed: Ints,
    scales: tuple[float, float],
    rows: Indices,
    columns: Indices,
    noise: Bytes,
    histograms: Ints,
    buffer: Indices,
    labels: Bytes,
    links: Ints,
    outputs: Floats,
) -> None:
    """Split the leaf with the highest gain until `links` is full. A left child keeps its index."""
    leaf_count, offsets = links.shape[1], problem.offsets
    starts, depths, parents = np.zeros((3, leaf_count), np.int64)
    counts, values = links[ROW_COUNT], outputs[VALUE]
    # By leaf: the bounds on its value; the gain, column, code and two values of its best split.
    bounds, best = np.empty((leaf_count, 2)), np.zeros((leaf_count, 5))
    limit = _MAX_LOG_ODDS_STEP if problem.is_binary else np.inf
    bounds[0, 0], bounds[0, 1], counts[0] = -limit, limit, len(rows)
    _fill_histogram(histograms[0], problem, packed, rows, columns)
    leaf = 0
    for new_leaf in range(leaf_count - 1):
        for side in range(2 if new_leaf else 1):
            child = new_leaf if side else leaf
            best[child, 0] = 0
            if depths[child] < growth.max_depth:
                node = histograms[child], counts[child], bounds[child], best[child]
                _find_split(problem, growth, scales, columns, noise, *node)
                noise = noise[len(columns) :]
        for candidate in range(new_leaf + 1):
            leaf = candidate if best[candidate, 0] > best[leaf, 0] else leaf
        if best[leaf, 0] <= 0:
            break
        split, right = new_leaf, new_leaf + 1
        column, code = int(best[leaf, 1]), np.uint16(best[leaf, 2])
        values[leaf], values[right] = best[leaf, 3], best[leaf, 4]
        outputs[SIGNED_GAIN, split] = best[leaf, 0] * np.sign(values[right] - values[leaf])
        if split:
            parent = parents[leaf]
            links[LEFT if links[LEFT, parent] == ~leaf else RIGHT, parent] = split
        links[COLUMN, split], links[CODE, split] = column, code
        links[LEFT, split], links[RIGHT, split] = ~leaf, ~right
        parents[leaf] = parents[right] = split
        depths[leaf] = depths[right] = depths[leaf] + 1
        bounds[right, 0], bounds[right, 1] = bounds[leaf, 0], bounds[leaf, 1]
        sign = problem.signs[column]
        if sign:
            middle = (values[leaf] + values[right]) / 2
            bounds[leaf, int(sign > 0)] = bounds[right, int(sign < 0)] = middle
        span = np.uint16(0 if problem.has_dummies[column] else 2**15)
        codes, node_rows = problem.column_codes[column], rows[starts[leaf] :][: counts[leaf]]
        _relabel_rows(labels, codes, code, span, np.uint8(leaf), np.uint8(right))
        counts[leaf] = _partition_rows(node_rows, labels, np.uint8(leaf), buffer)
        starts[right], counts[right] = starts[leaf] + counts[leaf], len(node_rows) - counts[leaf]
        if depths[leaf] >= growth.max_depth or right + 1 == leaf_count:
            continue
        small = leaf if counts[leaf] < counts[right] else right
        small_rows = rows[starts[small] :][: counts[small]]
        _fill_histogram(histograms[right], problem, packed, small_rows, columns)
        for used in columns:
            first, second = (
                histograms[leaf, offsets[used] : offsets[used + 1]],
                histograms[right, offsets[used] : offsets[used + 1]],
            )
            for cell in range(len(first)):
                summed, rest = second[cell], first[cell] - second[cell]
                first[cell], second[cell] = (summed, rest) if small == leaf else (rest, summed)
    for leaf in range(leaf_count):
        values[leaf] *= growth.learning_rate


@jit_inline
def _fill_histogram(
    histogram: Ints, problem: Problem, packed: Ints, rows: Indices, columns: Indices
) -> None:
    offsets, row_codes = problem.offsets, problem.row_codes
    for column in columns:
        histogram[offsets[column] : offsets[column + 1]] = 0
    paired_count = len(rows) - len(rows) % 4
    # Four rows at a time share the look-up of each column's offset.
    for index in range(0, paired_count, 4):
        a, b, c, d = rows[index], rows[index + 1], rows[index + 2], rows[index + 3]
        words = packed[a], packed[b], packed[c], packed[d]
        for position in range(len(columns)):
            column = columns[position]
            offset = offsets[column]
            histogram[offset + row_codes[a, column]] += words[0]
            histogram[offset + row_codes[b, column]] += words[1]
            histogram[offset + row_codes[c, column]] += words[2]
            histogram[offset + row_codes[d, column]] += words[3]
    for row in rows[paired_count:]:
        for column in columns:
            histogram[offsets[column] + row_codes[row, column]] += packed[row]


@jit_inline
def _find_split(
    problem: Problem,
    growth: Growth,
    scales: tuple[float, float],
    columns: Indices,
    noise: Bytes,
    histogram: Ints,
    row_count: int,
    bounds: Floats,
    best: Floats,
) -> None:
    """Write the best split to `best`. A side's share of the curvature estimates its rows."""
    if row_count < 2 * growth.min_leaf:
        return
    offsets, (first_unit, second_unit), total = problem.offsets, scales, 0
    for cell in range(offsets[columns[0]], offsets[columns[0] + 1]):
        total += histogram[cell]
    gradient, curvature = (total >> 32) * first_unit, (total & _LOW_WORD) * second_unit
    min_curvature = max(curvature * (growth.min_leaf - 0.5) / row_count, _MIN_CURVATURE)
    low, high, l2 = bounds[0], bounds[1], growth.l2
    parent_score = _compute_step(gradient, curvature + l2, low, high)[1]
    best_score = parent_score * (1 + _MIN_GAIN) + _MIN_GAIN * curvature * first_unit**2
    for position in range(len(columns)):
        if noise[position] >= growth.split_threshold:
            continue
        column, word = columns[position], 0
        cells = histogram[offsets[column] : offsets[column + 1]]
        has_dummies, sign = problem.has_dummies[column], problem.signs[column]
        for code in range(len(cells) - 1, 0, -1):
            if not cells[np.uint64(code)]:
                continue
            word = cells[np.uint64(code)] + (0 if has_dummies else word)
            right_g, right_h = (word >> 32) * first_unit, (word & _LOW_WORD) * second_unit
            left_g, left_h = gradient - right_g, curvature - right_h
            a, b = left_h + l2, right_h + l2
            # The unbounded score needs no division, and is never below the bounded one.
            if left_g**2 * b + right_g**2 * a <= best_score * a * b:
                continue
            if min(left_h, right_h) < min_curvature:
                continue
            left, left_score = _compute_step(left_g, a, low, high)
            right, right_score = _compute_step(right_g, b, low, high)
            if left_score + right_score > best_score and sign * (right - left) >= 0:
                best_score = (left_score + right_score) * (1 + _MIN_GAIN)
                best[0], best[1], best[2] = best_score - parent_score, column, code
                best[3], best[4] = left, right


@jit_inline
def _compute_step(
    gradient: float, curvature: float, low: float, high: float
) -> tuple[float, float]:
    """Return the Newton step within its bounds, and twice the loss that it removes."""
    step = min(max(gradient / curvature, low), high)
    return step, step * (2 * gradient - curvature * step)


@jit_inline
def _relabel_rows(
    labels: Bytes, codes: Codes, code: np.uint16, span: np.uint16, leaf: np.uint8, right: np.uint8
) -> None:
    for row in range(len(labels)):
        is_right = (labels[row] == leaf) & (np.uint16(codes[row] - code) <= span)
        labels[row] = right if is_right else labels[row]


@jit_inline
def _partition_rows(rows: Indices, labels: Bytes, leaf: np.uint8, buffer: Indices) -> int:
    """Move the rows of `leaf` to the front, keeping their order, and return their number."""
    left_count = right_count = np.uint64(0)
    for row in rows:
        rows[left_count] = buffer[right_count] = row
        left_count += np.uint64(labels[row] == leaf)
        right_count += np.uint64(labels[row] != leaf)
    remainder = rows[left_count:]
    for index in range(len(remainder)):
        remainder[index] = buffer[index]
    return int(left_count)
