"""The values of a tape's column, as the levels that a concentration limit caps."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats, Ints
from loanwright.io.names import is_identifier_name
from loanwright.io.personal_data import find_personal_data_type
from loanwright.io.spelling import fold_text

_MIN_NAMED_LOANS = 10
"""A value that fewer loans have might identify a borrower, so reports give only its rank."""


@dataclass(frozen=True)
class Levels:
    column: pl.Series
    codes: Ints
    """Each loan's level, from 0 for the level with the greatest weight. Blanks are one level."""
    is_private: bool

    def describe(self, level: int) -> str:
        rows = np.flatnonzero(self.codes == level)
        label = format_labels(self.column[rows[:1]])[0]
        if label is not None and (self.is_private or len(rows) < _MIN_NAMED_LOANS):
            return f"{self.column.name}: value ranked {level + 1}"
        return f"{self.column.name}: {'blank' if label is None else label}"


def format_labels(column: pl.Series) -> pl.Series:
    """Return `column` as text, with 36.0 as 36."""
    texts = column.cast(pl.String)
    return texts.str.strip_suffix(".0") if column.dtype.is_float() else texts


def encode_levels(column: pl.Series, weights: Floats) -> Levels:
    """Number the values of `column`, ignoring case and spacing, by descending total `weights`."""
    distinct = column.unique()
    levels = fold_text(format_labels(distinct)).rank("dense").fill_null(0)
    codes = column.replace_strict(distinct, levels).to_numpy().astype(np.intp)
    codes -= codes.min()
    ranks = np.argsort(np.argsort(-np.bincount(codes, weights), kind="stable"))
    is_private = is_identifier_name(column.name) or bool(find_personal_data_type(column))
    return Levels(column, ranks[codes], is_private)
