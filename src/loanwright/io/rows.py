"""Typed columns as NumPy arrays, which is how every model reads them."""

import datetime as dt
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from loanwright._runtime.arrays import Floats, Mask


@dataclass(frozen=True)
class Labels:
    """A categorical column. Each code is an index into `levels`, where None is missing."""

    codes: NDArray[np.integer[Any]]
    levels: tuple[str | None, ...]

    @classmethod
    def from_series(cls, texts: pl.Series) -> Labels:
        texts = texts.alias("label").cast(pl.String)
        # A query costs more than a short column does, so Python sorts the levels.
        levels = sorted(level for level in texts.unique().to_list() if level is not None)
        codes = texts.cast(pl.Enum(levels)).to_physical().cast(pl.UInt32)
        codes = codes.fill_null(len(levels)) if codes.has_nulls() else codes
        return cls(codes.to_numpy(), (*levels, None))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Labels:
        return Labels(self.codes[rows], self.levels)

    @property
    def is_missing(self) -> Mask:
        return self.map_levels({}, True, False)

    def map_levels(self, table: Mapping[str, Any], missing: Any, default: Any) -> NDArray[Any]:
        values = [missing if level is None else table.get(level, default) for level in self.levels]
        return np.array(values).take(self.codes)


Values = Floats | Labels
"""Numbers are NaN where missing. A date is a count of months from year 0."""


class Rows:
    """Typed columns, each converted to NumPy when it is first read."""

    def __init__(self, height: int, columns: Mapping[str, Values | pl.Series]) -> None:
        self.height, self._columns = height, dict(columns)

    @classmethod
    def from_frame(cls, typed: TypedRows, only: Iterable[str] | None = None) -> Rows:
        if isinstance(typed, Rows):
            return typed
        columns = typed.to_dict() if only is None else {name: typed[name] for name in only}
        return cls(typed.height, columns)

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def with_column(self, name: str, values: Values) -> Rows:
        return Rows(self.height, self._columns | {name: values})

    def take(self, rows: slice) -> Rows:
        height = len(range(self.height)[rows])
        if height == self.height:
            return self
        return Rows(height, {name: values[rows] for name, values in self._columns.items()})

    def get_numbers(self, name: str) -> Floats:
        column = self._columns[name]
        if not isinstance(column, np.ndarray):
            assert isinstance(column, pl.Series)
            if column.dtype.is_temporal():
                self._columns[get_day_key(name)] = column.cast(pl.Date).to_physical()
            column = self._columns[name] = as_floats(column)
        return column

    def get_days(self, name: str) -> Floats:
        """Return a date column as days from 1970; NaN if only its months are known."""
        if name in self:
            self.get_numbers(name)
        return get_numbers_or_nan(self, get_day_key(name))

    def get_labels(self, name: str) -> Labels:
        column = self._columns[name]
        if not isinstance(column, Labels):
            assert isinstance(column, pl.Series)
            column = self._columns[name] = Labels.from_series(column)
        return column


TypedRows = pl.DataFrame | Rows


def as_floats(column: pl.Series) -> Floats:
    if column.dtype.is_temporal():
        dates = column.alias("date").dt
        column = 12 * dates.year() + dates.month() - 1
    elif not column.has_nulls():
        return column.to_numpy().astype(float, copy=False)
    return column.alias("value").cast(pl.Float64).to_numpy()


def as_days(dates: pl.Series) -> Floats:
    return as_floats(dates.cast(pl.Date).to_physical())


def get_day_key(name: str) -> str:
    """Return the key under which `Rows` keeps the days of the date column `name`."""
    return f"{name}\0days"


def get_numbers_or_nan(typed: TypedRows, name: str | None) -> Floats:
    """Return column `name` as floats, all NaN if it is absent. A date counts months."""
    if name is None or name not in typed:
        return np.full(typed.height, np.nan)
    return typed.get_numbers(name) if isinstance(typed, Rows) else as_floats(typed[name])


def to_month_index(day: dt.date) -> int:
    """Return the months from year 0 to `day`, as `as_floats` counts them."""
    return 12 * day.year + day.month - 1
