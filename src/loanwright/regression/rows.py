"""Complete rows, sampling weights and group codes of a frame."""

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright._runtime.exceptions import LoanwrightError, format_count
from loanwright.io.rows import Labels


def find_complete_rows(frame: pl.DataFrame) -> Mask:
    row_mask = np.ones(frame.height, dtype=bool)
    for column in frame:
        if column.has_nulls():
            row_mask &= column.is_not_null().to_numpy()
    return row_mask


def find_usable_rows(frame: pl.DataFrame, weights: str | None) -> Mask:
    """Mask the complete rows with a positive weight. Raise if there are none."""
    row_mask = find_complete_rows(frame)
    if weights:
        row_mask &= _read_weights(frame[weights]) > 0
    if not row_mask.any():
        raise LoanwrightError(
            "No row is complete with a positive weight. Missing values: "
            f"{describe_missing(frame) or 'none'}."
        )
    return row_mask


def describe_missing(frame: pl.DataFrame) -> str:
    return ", ".join(
        f"{column.name!r} on {column.null_count():,}" for column in frame if column.has_nulls()
    )


def read_sampling_weights(frame: pl.DataFrame, column: str | None) -> Floats:
    """Return the weights in `column`, rescaled to a mean of 1."""
    if not column:
        return np.ones(frame.height)
    weight = _read_weights(frame[column])
    return np.asarray(weight / weight.mean())


def _read_weights(column: pl.Series) -> Floats:
    if not column.dtype.is_numeric():
        raise LoanwrightError(f"The weights in {column.name!r} must be numbers.")
    weight = column.alias("weight").cast(pl.Float64).to_numpy()
    if negative := int((weight < 0).sum()):
        raise LoanwrightError(
            f"The weights in {column.name!r} are negative on {format_count(negative, 'row')}."
        )
    return weight


def factorise(column: pl.Series) -> tuple[Ints, pl.Series]:
    """Return each row's index among the distinct values of `column`, and those values in order."""
    if column.dtype == pl.String:
        labels = Labels.from_series(column)
        return labels.codes.astype(np.intp), pl.Series(labels.levels[:-1], dtype=pl.String)
    values = column.alias("value").to_physical().to_numpy()
    low = values.min()
    if values.max().item() - low.item() < 4 * len(values):
        # Integers in a modest range need no sort.
        offset = (values - low).astype(np.intp)
        if values.dtype.kind != "f" or (offset == values - low).all():
            present = np.bincount(offset) > 0
            distinct = pl.Series(np.flatnonzero(present) + low).cast(column.dtype)
            return offset if present.all() else (present.cumsum() - 1)[offset], distinct
    if column.dtype.is_float():
        numbers, indices = np.unique(values, return_inverse=True)
        return indices, pl.Series("value", numbers)
    codes = column.alias("value").rank("dense").to_numpy().astype(np.intp) - 1
    return codes, column.alias("value").unique().sort()
