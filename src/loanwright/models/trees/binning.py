"""A design matrix as small integer codes: a bin of each quantity, and a level of each category."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from loanwright._runtime.arrays import Floats, Ints
from loanwright._runtime.jit import jit_function
from loanwright.models.learner import DesignMatrix

Codes = NDArray[np.uint16]
_MAX_ROWS_FOR_EDGES = 50_000
_INNER_RANGE, _MIN_GAP_SHARE = np.array([0.02, 0.98]), 0.1


@dataclass(frozen=True)
class CodedColumn:
    """One term cut at `edges` or, with no edges, dummies that are numbered from 1."""

    terms: tuple[int, ...]
    edges: Floats | None = None
    is_ordered: bool = False

    @property
    def code_count(self) -> int:
        return 1 + len(self.terms if self.edges is None else self.edges)


@dataclass(frozen=True)
class CodedMatrix:
    columns: list[CodedColumn]
    codes: Codes
    """By column and row."""

    @classmethod
    def from_matrices(cls, matrices: Sequence[DesignMatrix], bin_count: int) -> Self:
        """Code the rows of all `matrices` in turn, with the bins of the first."""
        train = matrices[0]
        sample = train.x[:: 1 + len(train.x) // _MAX_ROWS_FOR_EDGES]
        dummies = {*terms for terms in train.dummy_groups}
        columns = [
            CodedColumn((term,), np.arange(train.x[:, term].max()) + 0.5)
            if term in train.nominal
            else CodedColumn((term,), _find_edges(sample[:, term], bin_count), is_ordered=True)
            for term in range(sample.shape[1])
            if term not in dummies
        ]
        columns += map(CodedColumn, train.dummy_groups)
        ends = np.cumsum([len(matrix.x) for matrix in matrices])
        codes = np.zeros((len(columns), ends[-1]), np.uint16)
        for column, column_codes in zip(columns, codes, strict=True):
            for matrix, end in zip(matrices, ends, strict=True):
                _write_codes(column, matrix.x, column_codes[end - len(matrix.x) : end])
        return cls(columns, codes)


def find_bin_starts(counts: Ints, bin_count: int) -> Ints:
    """Return the index of each bin's first distinct value. Bins are narrower in the tails."""
    if len(counts) <= bin_count:
        return np.arange(len(counts))
    # A frequent value needs no more than a bin to itself.
    sizes = np.minimum(counts, 4 * len(counts) / bin_count * np.median(counts))
    middle = (sizes.cumsum() - sizes / 2) / sizes.sum()
    bins = (bin_count / np.pi * np.arccos(1 - 2 * middle)).astype(int)
    return np.flatnonzero(np.diff(bins, prepend=-1))


def _find_edges(sample: Floats, bin_count: int) -> Floats:
    values, counts = np.unique(sample, return_counts=True)
    # No bin spans a wide gap between two clusters of values.
    inner = values.clip(*values[np.searchsorted(counts.cumsum(), len(sample) * _INNER_RANGE)]) / 2
    gaps = np.flatnonzero(np.diff(inner) > _MIN_GAP_SHARE * np.ptp(inner))
    starts = np.union1d(find_bin_starts(counts, bin_count)[1:], gaps + 1)
    low, high = values[starts - 1], values[starts]
    # The midpoint of adjacent floats can round up to the higher one.
    return np.where((middle := low / 2 + high / 2) < high, middle, low)


def _write_codes(column: CodedColumn, x: Floats, codes: Codes) -> None:
    if column.edges is None:
        for code, term in enumerate(column.terms, 1):
            codes += (x[:, term] > 0.5) * np.uint16(code)
    else:
        padded = np.full(1 << len(column.edges).bit_length(), np.inf)
        padded[: len(column.edges)] = column.edges
        _search_edges(padded, np.ascontiguousarray(x[:, column.terms[0]], float), codes)


@jit_function
def _search_edges(edges: Floats, values: Floats, codes: Codes) -> None:
    """Add the number of `edges`, a power of two in all, that are below each of `values`."""
    for start in range(0, len(values), 1024):
        block, block_codes = values[start : start + 1024], codes[start : start + 1024]
        stride = len(edges) // 2
        # One step for all rows at a time: the rows' comparisons are then independent.
        while stride:
            for row in range(len(block)):
                edge = edges[np.uint64(block_codes[row] + stride - 1)]
                block_codes[row] += stride * (edge < block[row])
            stride //= 2
