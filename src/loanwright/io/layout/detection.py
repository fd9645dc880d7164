"""Find the table in a grid: its header, its rows, and the lines around them."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from loanwright._runtime.exceptions import LoanwrightError, OptionRef, format_count, format_names
from loanwright.io.layout.field_counts import check_field_counts
from loanwright.io.layout.headers import (
    UNIT,
    Row,
    combine_header_rows,
    count_leading_rows,
    find_header_position,
    find_numeric_columns,
    insert_header,
    is_numeric_text,
)
from loanwright.io.layout.totals import find_total_rows
from loanwright.io.names import deduplicate_names
from loanwright.io.raw import Grid, RawTable, TableOrigin
from loanwright.io.type_inference.numbers import BLANK_WORDS

_SAMPLE_ROWS = 200
_MAX_LISTED = 10
_FOOTER_LINES = 10


def find_table(
    grid: Grid,
    origin: TableOrigin,
    header_line: int | None,
    continues: bool = False,
    column_names: Sequence[str] | None = None,
) -> RawTable:
    """Extract the header and the data rows of `grid`, with a note on every skipped line.

    `continues` says that the grid is a later part of a long file, under a copy of its header.
    `column_names` replace the header, or supply one that the file lacks.
    """
    counts = _count_filled(grid.cells)
    filled_rows = (counts > 0).arg_true()
    if filled_rows.is_empty():
        raise LoanwrightError(f"{origin.name} is empty.")
    sample = [
        [cell.strip() for cell in row] for row in grid.cells[filled_rows[:_SAMPLE_ROWS]].rows()
    ]
    numeric, notes = find_numeric_columns(sample), list[str]()
    header_index = grid.lines.index_of(header_line) if header_line else -1
    if header_index is None:
        raise LoanwrightError(
            t"{origin.name} has no line {header_line}. Check {OptionRef('header_line')}."
        )
    top: int = header_index
    if column_names:
        top = (
            top + 1
            if header_line
            else filled_rows[count_leading_rows(sample, numeric, column_names)]
        )
        grid = insert_header(grid, column_names, top, sample, origin.name)
        counts = _count_filled(grid.cells)
    elif header_line is None:
        top = filled_rows[find_header_position(sample, numeric, filled_rows, origin.name)]
    header_rows, header = range(top, top + 1), grid.get_row(top)
    if not (header_line or column_names):
        header_rows, header = combine_header_rows(grid, top, sample, numeric)
    if (top := header_rows[-1]) > header_rows[0]:
        notes.append(f"Lines {grid.lines[header_rows[0]]} to {grid.lines[top]} make the header.")

    skipped = dict.fromkeys(filled_rows.filter(filled_rows < header_rows[0]), "above the header")
    skipped |= _find_non_data_lines(grid, counts, top, header, numeric)
    is_body = (counts > 0) & (pl.int_range(counts.len(), eager=True) > top)
    blank_count = counts.len() - top - 1 - int(is_body.sum())
    keep = is_body.scatter(sorted(skipped), False) if skipped else is_body
    lead = next((index for index, name in enumerate(header) if name), 0)
    if totals := find_total_rows(grid, keep, lead, numeric, continues):
        skipped |= totals
        keep.scatter(sorted(totals), False)
    if not keep.any() and not continues:
        raise LoanwrightError(f"{origin.name} has a header and no rows of data.")

    unnamed = _mark_filled(grid.cells[:, [index for index, name in enumerate(header) if not name]])
    nonempty = {column.name for column in unnamed if (column & keep).any()}
    keys = grid.cells.columns
    used = [index for index, name in enumerate(header) if name or keys[index] in nonempty]
    notes += check_field_counts(grid, keep, top, used, header, origin.name, continues)
    header_names = [header[index] for index in used]
    names = deduplicate_names(header_names)
    rows = keep.arg_true()
    is_one_run = rows.len() and rows[-1] - rows[0] < rows.len()
    frame = grid.cells.slice(rows[0], rows.len()) if is_one_run else grid.cells.filter(keep)
    frame = frame[:, used]
    frame.columns = names

    notes += _describe_skipped(grid, skipped)
    if blank_count:
        notes.append(f"Skipped {format_count(blank_count, 'blank line')}.")
    repeats = [new for old, new in zip(header_names, names, strict=True) if not new.endswith(old)]
    if repeats and not continues:
        notes.append(f"Some column names were tidied or numbered: {format_names(repeats)}.")
    header_cells = tuple(header[: max(grid.fields[index] for index in header_rows)])
    lines = grid.lines.filter(keep)
    return RawTable(frame, origin, lines, tuple(notes), header_cells, grid_columns=tuple(used))


def _mark_filled(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.select(pl.all().str.strip_chars_start() != "")


def _count_filled(cells: pl.DataFrame) -> pl.Series:
    """Count each line's filled cells.

    Before the last lines, a line with two of its first three cells filled counts as full.
    """
    tail = _SAMPLE_ROWS
    row_count, width = cells.shape
    while tail < row_count and 2 * max(_mark_filled(cells[-tail:]).sum_horizontal()) <= width:
        tail *= 8
    # A cell that starts with a printable ASCII character is filled, which needs no stripping.
    printable = [((column >= "!") & (column < "~")).to_numpy() for column in cells[:, :3]]
    is_sparse = np.sum(printable, axis=0, dtype=np.uint8) < 2
    if len(rows := is_sparse.nonzero()[0]):
        is_sparse[rows] = _mark_filled(cells[:, :3][rows]).sum_horizontal() < 2
    is_sparse[-tail:] = True
    rows = is_sparse.nonzero()[0]
    counts = pl.repeat(width, row_count, dtype=pl.UInt32, eager=True)
    return counts.scatter(rows, _mark_filled(cells[rows]).sum_horizontal())


def _find_non_data_lines(
    grid: Grid, counts: pl.Series, top: int, header: Row, numeric: list[int]
) -> dict[int, str]:
    """Return a description of each line under the header that is not data."""
    width = sum(map(bool, header))
    lead = next((index for index, name in enumerate(header) if name), 0)
    first_cells = grid.cells.to_series(lead)
    last = (counts > 0).arg_true()[-_FOOTER_LINES:]
    is_candidate = ((counts == 1) & (width > 1)) | (first_cells == grid.cells[top, lead])
    is_candidate.scatter([*last, min(top + 1, counts.len() - 1)], True)
    full = (2 * counts > width).arg_true()
    end = full[-1] if full.len() else top

    trailing_rows = _find_trailing_rows(grid.cells, counts, top, end, lead)
    # Looser than `is_numeric_text`, as a line that might be data must be kept.
    starts_with_digit = pl.any_horizontal(pl.all().str.contains(r"^\W*\d"))
    has_number = grid.cells[trailing_rows].select(starts_with_digit)
    remarks = dict.fromkeys(trailing_rows.filter(~has_number.to_series()), "a remark")
    below = set(trailing_rows)
    rows = is_candidate.arg_true()
    rows = rows.filter((rows > top) & (counts[rows] > 0))
    for index, cells in zip(rows, grid.cells[rows].iter_rows(), strict=True):
        row = [cell.strip() for cell in cells]
        texts = [cell for cell in row if cell]
        is_text = not is_numeric_text(texts[0]) and texts[0].casefold() not in BLANK_WORDS
        misplaced = is_text and row.index(texts[0]) in numeric
        is_single = len(texts) == 1 and width > 1 and bool(row[lead] or row[0])
        is_separated = index in below and (is_single or len(below) <= _FOOTER_LINES)
        if row == header:
            remarks[index] = "a repeat of the header"
        elif index == top + 1 and numeric and _is_unit_row(row, numeric):
            remarks[index] = "a row of units"
        elif is_text and (is_separated or (is_single and (misplaced or grid.fields[index] == 1))):
            remarks[index] = "a remark"
    return remarks


def _find_trailing_rows(
    cells: pl.DataFrame, counts: pl.Series, top: int, end: int, lead: int
) -> pl.Series:
    """Return the rows, after a blank line under the table, that do not begin as its rows do."""
    gap = (counts[end + 1 :] == 0).index_of(True)
    start = counts.len() if gap is None else end + 1 + gap
    rows, first_cells = (counts[start:] > 0).arg_true() + start, cells.to_series(lead)
    if rows.is_empty():
        return rows
    body_shapes, shapes = (
        texts.str.strip_chars().str.replace_all(r"\d+", "0")
        for texts in (first_cells[max(top + 1, end - _SAMPLE_ROWS) : end + 1], first_cells[rows])
    )
    return rows.filter((shapes == "") | ~shapes.is_in(body_shapes.implode()))


def _is_unit_row(row: Row, numeric: list[int]) -> bool:
    has_unit = any(UNIT.fullmatch(row[index]) for index in numeric)
    return set(row) <= {"", "-"} or (has_unit and not any(map(is_numeric_text, row)))


def _describe_skipped(grid: Grid, skipped: dict[int, str]) -> list[str]:
    notes = []
    for index in sorted(skipped)[:_MAX_LISTED]:
        text = format_names([" ".join(filter(None, grid.get_row(index)))])
        notes.append(f"Skipped line {grid.lines[index]:,}, {skipped[index]}: {text}.")
    if len(skipped) > _MAX_LISTED:
        notes.append(f"Skipped {format_count(len(skipped) - _MAX_LISTED, 'more such line')}.")
    return notes
