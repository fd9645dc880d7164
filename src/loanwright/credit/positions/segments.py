"""Group open loans by each of their segments, for a report."""

import polars as pl

from loanwright._runtime.arrays import Mask
from loanwright.credit.book.segments import group_rows
from loanwright.credit.history.panel import State
from loanwright.credit.positions.batch import SEGMENT_PREFIX

_MAX_LABELS, _MIN_LOANS = 20, 10


def group_segments(loans: pl.DataFrame) -> dict[str, dict[str, Mask]]:
    """Return the rows of each label of each segment."""
    order = [state.label for state in State]
    return {
        column.name.removeprefix(SEGMENT_PREFIX): group_rows(_pool_rare_labels(column), order=order)
        for column in loans
        if column.name.startswith(SEGMENT_PREFIX) and column.count()
    }


def _pool_rare_labels(column: pl.Series) -> pl.Series:
    """Keep only the common labels of a long list, whose rare ones could identify a person."""
    if column.dtype != pl.String or column.n_unique() <= _MAX_LABELS:
        return column
    counts = column.alias("label").drop_nulls().value_counts().filter(pl.col("count") >= _MIN_LOANS)
    common = counts.sort("count", "label", descending=[True, False])["label"][: _MAX_LABELS - 1]
    return column.set(~column.is_in(common.to_list()).fill_null(True), "(other)")
