"""Find the rows that total other rows. A label makes a row a candidate; its values decide."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats, Mask
from loanwright.io.layout.headers import is_numeric_text
from loanwright.io.raw import Grid
from loanwright.io.spelling import fold_text
from loanwright.io.type_inference.numbers import NumberTokens

_TOTAL = r"(?:(?:grand|sub|sous|zwischen)[ -]?)?(?:totals?|totaa?le?|summ?[ae]?|gesamt(?:summe)?)"
_SUM = rf"(?:{_TOTAL}|(?:balance )?(?:carried|brought) (?:forward|down))"
_STATISTIC = "average|mean|max|min"
_LABEL = rf"(?i)^\W*(?:{_SUM}|average|mean)\b|^\s*(?:max|min)\s*$|\S (?:sub)?total\W*$"
_LABEL_FRAGMENTS = ["tota", "sum", "gesamt", "carried", "brought", *_STATISTIC.split("|")]
_BARE_LABEL = re.compile(rf"\W*(?:{_SUM}|(?P<statistic>{_STATISTIC}))\W*", re.IGNORECASE)
_MAX_LABEL_COLUMNS = 2
_MAX_SUMMED_COLUMNS = 12
_FOOTER_ROWS = 10
_MIN_ROWS_FOR_PARTIAL_SUM = 10
_MIN_ROWS_FOR_UNLABELLED_SUM = 3
_MIN_ROWS_FOR_OUTLIER = 20
_MAX_INNER_CANDIDATES = 10
"""A range of summed rows may hold so many others that only look like totals."""
_MAX_NESTED_CANDIDATES = 1_000


@dataclass(frozen=True)
class _TotalCandidate:
    index: int
    """The row's index in the table's body."""
    label: str
    """Empty for a row whose first cell is blank."""
    cells: list[str]

    @cached_property
    def is_bare(self) -> bool:
        """Whether the label is only a word such as `Subtotal`, and so unlikely to be a name."""
        return _BARE_LABEL.fullmatch(self.label) is not None

    @cached_property
    def statistic(self) -> str | None:
        match = _BARE_LABEL.fullmatch(self.label)
        return match["statistic"].lower() if match and match["statistic"] else None

    @property
    def has_only_numbers(self) -> bool:
        """Whether the label opens the row, and no other word follows."""
        first, *others = filter(None, self.cells)
        return first == self.label and all(map(is_numeric_text, others))


def find_total_rows(
    grid: Grid, is_body: pl.Series, lead: int, numeric: Sequence[int], continues: bool
) -> dict[int, str]:
    """Return the grid rows that are totals, each with its description.

    `lead` is the first named column. If `continues`, a total may cover rows before the grid.
    """
    rows = is_body.arg_true()
    labelled, unlabelled = _find_candidates(grid, is_body, rows, lead, numeric)
    totals = [row for row in labelled if _is_footer(row, rows.len(), numeric)]
    for candidates in (labelled, unlabelled):
        decided = {row.index for row in totals}
        if pending := [row for row in candidates if row.index not in decided]:
            columns = [column for column in numeric if any(row.cells[column] for row in pending)]
            values = np.full((rows.len(), len(columns[:_MAX_SUMMED_COLUMNS])), np.nan)
            for position, column in enumerate(columns[:_MAX_SUMMED_COLUMNS]):
                values[:, position] = _parse_numbers(grid.cells.to_series(column).gather(rows))
            values[list(decided)] = np.nan
            totals += _select_totals(pending, values, continues)
    return {
        rows[row.index]: "a subtotal"
        if row.index < rows.len() - 1 and (not row.is_bare or "sub" in row.label.lower())
        else "a total"
        for row in totals
    }


def _find_candidates(
    grid: Grid, is_body: pl.Series, rows: pl.Series, lead: int, numeric: Sequence[int]
) -> tuple[list[_TotalCandidate], list[_TotalCandidate]]:
    """Return the rows with a total's label, and those with only numbers after an empty cell."""
    text_columns = [column for column in range(lead, grid.cells.width) if column not in numeric]
    labels: dict[int, str] = {}

    def add_labels(column: int, indices: pl.Series | None) -> None:
        cells = grid.cells.to_series(column)
        cells = cells.filter(is_body) if indices is None else cells.gather(rows.gather(indices))
        matches = cells.str.contains_any(_LABEL_FRAGMENTS, ascii_case_insensitive=True).arg_true()
        if matches.len():
            matches = matches.filter(cells.gather(matches).str.contains(_LABEL))
            body_indices = matches if indices is None else indices.gather(matches)
            for index, label in zip(body_indices, cells.gather(matches), strict=True):
                labels.setdefault(index, label.strip())

    for column in list(dict.fromkeys([lead, *text_columns]))[:_MAX_LABEL_COLUMNS]:
        add_labels(column, None)
    blank_lead = (grid.cells.to_series(lead) == "").filter(is_body).arg_true()
    for column in range(lead + 1, grid.cells.width) if blank_lead.len() else ():
        add_labels(column, blank_lead)
    unlabelled = blank_lead
    for column in text_columns if blank_lead.len() else ():
        texts = grid.cells.to_series(column).gather(rows.gather(unlabelled))
        unlabelled = unlabelled.filter(texts == "")
    # Where the first column is often blank, only the last row is tested.
    indices = unlabelled.to_list() if 2 * unlabelled.len() <= rows.len() else []
    if rows.len() > _MIN_ROWS_FOR_UNLABELLED_SUM and rows.len() - 1 not in (*indices[-1:], *labels):
        cells = grid.get_row(rows[-1])
        if not all(cells) and not any(cells[column] for column in text_columns):
            indices.append(rows.len() - 1)

    def build_candidates(selected: list[int]) -> list[_TotalCandidate]:
        records = grid.cells[rows.gather(selected)].iter_rows() if selected else ()
        return [
            _TotalCandidate(index, labels.get(index, ""), [cell.strip() for cell in record])
            for index, record in zip(selected, records, strict=True)
        ]

    unlabelled_indices = [index for index in indices if index not in labels]
    return build_candidates(sorted(labels)), build_candidates(unlabelled_indices)


def _is_footer(candidate: _TotalCandidate, row_count: int, numeric: Sequence[int]) -> bool:
    """Whether a row at the table's end is too empty to be data, so that no sum is needed."""
    cells = [cell for cell in candidate.cells if cell]
    if candidate.index < row_count - _FOOTER_ROWS or not candidate.has_only_numbers:
        return False
    if candidate.is_bare and not candidate.statistic:
        return len(cells) < len(candidate.cells)
    is_caption = ":" in candidate.label or candidate.cells.index(candidate.label) in numeric
    return is_caption and 2 * len(cells) <= len(candidate.cells) + 1


def _parse_numbers(cells: pl.Series) -> Floats:
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() > (cells == "").sum():
        numerals = NumberTokens.from_texts(fold_text(cells))
        numbers = numerals.parse(numerals.decimal or "point")
    return np.asarray(numbers.to_numpy())


def _select_totals(
    candidates: list[_TotalCandidate], values: Floats, continues: bool
) -> list[_TotalCandidate]:
    """Return the `candidates` that are totals of `values`, the numbers of every row."""
    is_data = np.ones(len(values), dtype=bool)
    is_data[[candidate.index for candidate in candidates]] = False
    data, summed = values[is_data], _find_sums(candidates, values)
    largest = np.fmax.reduce(np.abs(data), initial=0)

    def is_sum(candidate: _TotalCandidate) -> bool:
        index = candidate.index
        if candidate.statistic:
            return _is_statistic(values[index], data, candidate.statistic)
        is_open = index == len(values) - 1 or (candidate.label and candidate is candidates[0])
        if continues and is_open and index not in summed:
            return _is_partial_sum(values[index], values[:index][is_data[:index]])
        return index in summed

    def is_above_data(candidate: _TotalCandidate) -> bool:
        """Whether it exceeds every row, as the inexact total of a filtered export does."""
        is_total_like = candidate.has_only_numbers and not candidate.statistic
        if not candidate.is_bare:
            is_total_like &= not all(candidate.cells) and len(data) >= _MIN_ROWS_FOR_OUTLIER
        ratio = 1 if candidate.is_bare else 10
        return is_total_like and bool((np.abs(values[candidate.index]) / ratio > largest).any())

    by_label, totals = defaultdict(list), []
    for candidate in candidates:
        by_label[re.sub(r"\d+", "0", candidate.label.lower())].append(candidate)
    for label, group in by_label.items():
        confirmed = [row for row in group if is_sum(row) or (label and is_above_data(row))]
        # One of many rows with the same label may add up, or fail to, by chance.
        if 2 * len(confirmed) > len(group):
            totals += group if label else confirmed
        elif not label:
            totals += [candidate for candidate in confirmed if candidate.index == len(values) - 1]
    return totals


def _find_sums(candidates: list[_TotalCandidate], values: Floats) -> set[int]:
    """Return the indices of the candidates that are the sum of a range of rows, or bound one."""
    # The last column counts rows.
    addends = np.c_[np.nan_to_num(values, posinf=0, neginf=0), ~np.isnan(values).all(axis=1)]
    cumulative = np.vstack([np.zeros(addends.shape[1]), addends.cumsum(axis=0)])
    removed = np.zeros(addends.shape[1])
    # The running sum of the data after each candidate, from the start of the table.
    running_sums, row_counts = np.zeros((len(candidates) + 1, len(removed))), dict[int, int]()
    bounds = set[int]()
    ends = [*(row.index for row in candidates[1:]), len(values)]
    for position, (candidate, end) in enumerate(zip(candidates, ends, strict=True)):
        index = candidate.index
        reach = _MAX_NESTED_CANDIDATES if index - 1 in row_counts else _MAX_INNER_CANDIDATES
        starts = np.r_[0, np.arange(position, max(0, position - reach), -1)]
        sums_above = cumulative[index] - removed - running_sums[starts]
        sums = np.vstack([sums_above, cumulative[end] - cumulative[index + 1]])
        if len(matching := np.flatnonzero(_match_sums(values[index], sums, candidate))):
            row_counts[index], removed = int(sums[matching[0], -1]), removed + addends[index]
            if 0 < matching[0] < len(starts) and row_counts[index] > 1:
                bounds.add(candidates[starts[matching[0]] - 1].index)
        running_sums[position + 1] = cumulative[index + 1] - removed
    # A row that equals its neighbour proves little, unless other totals are certain.
    if max(row_counts.values(), default=0) > 1:
        return {*row_counts, *bounds}
    return {row.index for row in candidates if row.is_bare and row.index in row_counts}


def _match_sums(numbers: Floats, sums: Floats, candidate: _TotalCandidate) -> Mask:
    """Return which `sums` match `numbers`. Each has a range's totals, then its row count."""
    totals, row_counts = sums[:, :-1], sums[:, -1:]
    # A total may be rounded to whole units when its rows are not.
    tolerance = np.where(candidate.is_bare & (numbers == np.round(numbers)), 0.5, 0.011)
    is_sum = (np.abs(totals - numbers) <= tolerance + 1e-6 * np.abs(numbers)) & (numbers != 0)
    is_mean = np.abs(totals / np.maximum(row_counts, 1) - numbers) <= 0.01 * np.abs(numbers)
    # A total may also hold a date, a mean rate or a count.
    summary_counts = (is_sum | is_mean | (numbers == row_counts)).sum(axis=1)
    share = summary_counts / max(1, (~np.isnan(numbers)).sum())
    # A flag's sum of 1 or 2 can be chance.
    has_sum = (is_sum & (np.abs(numbers) > 2)).any(axis=1)
    if candidate.is_bare:
        return np.asarray(has_sum | (is_sum.any(axis=1) & (share == 1)))
    # Among several numbers, one often equals its neighbour's by coincidence.
    min_share = np.where(row_counts[:, 0] > 1, 0.5, 1) if candidate.label else 1
    return np.asarray(has_sum & (share >= min_share))


def _is_statistic(numbers: Floats, data: Floats, statistic: str) -> bool:
    columns = pl.DataFrame(data, nan_to_null=True) if data.size else pl.DataFrame()
    summary = getattr(columns, "mean" if statistic == "average" else statistic)().to_numpy()
    is_close = summary.size and np.isclose(summary[0], numbers, rtol=0.01, atol=0.005).sum()
    return bool(2 * is_close > (~np.isnan(numbers)).sum())


def _is_partial_sum(numbers: Floats, above: Floats) -> bool:
    """Whether `numbers` could total the many rows `above` and more in an earlier batch."""
    is_filled = ~np.isnan(numbers)
    above = np.nan_to_num(above[:, is_filled])
    has_rows = ((above > 0).sum(axis=0) > _MIN_ROWS_FOR_PARTIAL_SUM) & (above >= 0).all(axis=0)
    return bool(is_filled.any() and (has_rows & (numbers[is_filled] >= above.sum(axis=0))).all())
