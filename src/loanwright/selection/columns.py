"""Candidate variables as plain arrays."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats, Ints
from loanwright.io.rows import Labels


@dataclass(frozen=True)
class CandidateColumn:
    name: str
    values: Floats
    """Numbers with NaN for missing or, for a category, the number of each row's level."""
    levels: tuple[str, ...] | None = None

    @classmethod
    def from_series(cls, series: pl.Series) -> CandidateColumn:
        """Convert `series`. Anything non-numeric is a category, with missing as one more level."""
        values = series.alias("value")
        if values.dtype.is_numeric():
            numbers = values.cast(pl.Float64)
            is_finite = numbers.is_finite()
            values = numbers if is_finite.all() else numbers.set(~is_finite, None)
            # A number with one value and missing values is a flag, so it is a category.
            if not values.has_nulls() or values.min() != values.max():
                return cls(series.name, values.to_numpy())
        labels = Labels.from_series(values)
        levels = (*map(str, labels.levels[:-1]), *["(blank)"] * values.has_nulls())
        return cls(series.name, labels.codes.astype(float), levels)

    @property
    def codes(self) -> Ints:
        return self.values.astype(np.intp)

    def take(self, rows: Ints | slice) -> CandidateColumn:
        return CandidateColumn(self.name, self.values[rows], self.levels)


def sort_by_name(columns: Iterable[CandidateColumn]) -> list[CandidateColumn]:
    """Sort `columns` by name, so that no tie depends on the order of the table."""
    return sorted(columns, key=lambda column: column.name)
