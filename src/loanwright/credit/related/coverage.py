"""Find the rows and cells of a related table that at least one loan can see."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats, Mask
from loanwright.features.aggregation.index import LoanLookup, RowIndex
from loanwright.features.aggregation.visibility import convert_to_days, convert_to_seconds


@dataclass(frozen=True)
class Coverage:
    """Every mask has one entry for each row of the index."""

    visible: pl.DataFrame
    """The used rows, with each cell that no loan can see as missing."""
    is_used: Mask
    is_matched: Mask
    is_later: Mask
    is_undated: Mask
    same_day_count: int
    """The later rows that are dated on the day of their key's last cutoff."""
    loan_count: int
    """The loans that see a row."""


def measure_coverage(index: RowIndex, lookup: LoanLookup) -> Coverage:
    height, date, loan_count = index.frame.height, index.link.date, 0
    row_limits, is_used = np.full(height, -np.inf), np.zeros(height, dtype=bool)
    for chunk in lookup.split_chunks():
        loans, rows = index.list_pairs(lookup, chunk)
        is_used[rows] = True
        np.fmax.at(row_limits, rows, lookup.limits[chunk][loans])
        loan_count += int(np.count_nonzero(np.bincount(loans)))
    is_matched, key_limits = _compute_row_limits(height, lookup)
    is_later = is_undated = np.zeros(height, dtype=bool)
    same_day_count = 0
    if date:
        is_undated = is_matched & np.isnan(times := index.known_times[date])
        is_later = is_matched & (times >= key_limits)
        days = convert_to_days(convert_to_seconds(index.frame[date]))
        same_day_count = int(np.count_nonzero(is_later & (days == convert_to_days(key_limits))))
    rows, columns = np.flatnonzero(is_used), []
    for column in index.frame[rows]:
        cells = index.find_visible_cells(column.name, rows, row_limits[rows])
        columns.append(column if cells is None else column.clone().set(pl.Series(~cells), None))
    visible = pl.DataFrame(columns)
    return Coverage(visible, is_used, is_matched, is_later, is_undated, same_day_count, loan_count)


def _compute_row_limits(height: int, lookup: LoanLookup) -> tuple[Mask, Floats]:
    """Return whether a loan has each row's key, and the highest limit among those loans."""
    has_rows = lookup.row_counts > 0
    starts, counts = lookup.starts[has_rows], lookup.row_counts[has_rows]
    highest, ends = np.full(height, -np.inf), np.zeros(height, dtype=np.intp)
    np.fmax.at(highest, starts, lookup.limits[has_rows])
    ends[starts] = starts + counts
    rows = np.arange(height)
    first_rows = np.maximum.accumulate(np.where(ends > 0, rows, 0))
    return rows < ends[first_rows], highest[first_rows]
