"""Normalise the period notations of statistical offices and forecasters."""

import datetime as dt

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Ints
from loanwright.io.dtypes import format_as_text
from loanwright.io.names import find_column
from loanwright.io.spelling import fold_text

_REPLACEMENTS = {
    r"^(\d{4}.*?) ?\(?[aefp]\)?$": "${1}",  # Actual, estimate, forecast or provisional.
    r"^(\d{4})[ :/.-]?q([1-4])$": "${1}q${2}",
    r"^(?:q([1-4])[ :/.'-]?|([1-4])q[ '-]?)(\d{4})$": "${3}q${1}${2}",
    r"^(?:q([1-4])[ :/.'-]?|([1-4])q[ '-]?)([0-5]\d)$": "20${3}q${1}${2}",
    r"^(?:q([1-4])[ :/.'-]?|([1-4])q[ '-]?)([6-9]\d)$": "19${3}q${1}${2}",
    r"^(\d{4})[ :-]?m(\d\d?)$": "${1}-${2}",
}
_SUBPERIOD = r"^(q[1-4]|m?\d\d?|\p{L}{3,10})$"
AMBIGUOUS_PERIOD = r"^(\d\d?|(19|20)\d\d\.\d*[1-9]\d*)$"
"""An offset such as 1, or 2024.1, which is a quarter, a month or a fraction of a year."""


def normalise_periods(frame: pl.DataFrame, date_column: str) -> pl.Series:
    """Return `date_column` in a notation that the date parser reads, with any column `year`."""
    cells = frame[date_column]
    if cells.dtype.is_temporal():
        return cells
    original = texts = fold_text(format_as_text(cells))
    year_column = find_column("year", frame.columns)
    if year_column and texts.replace("", None).str.contains(_SUBPERIOD).all():
        if find_column("quarter", [date_column]):
            texts = texts.str.replace(r"^0?(\d)$", "q${1}")
        elif not find_column("month", [date_column]) and _could_be_quarters(texts):
            return cells
        years = fold_text(format_as_text(frame[year_column])).replace("", None)
        texts = years + " " + texts
    normalised = texts
    for pattern, replacement in _REPLACEMENTS.items():
        normalised = normalised.str.replace(pattern, replacement)
    is_unchanged = normalised.eq_missing(original)
    if is_unchanged.all():
        return cells
    return format_as_text(cells).zip_with(is_unchanged, normalised).alias(date_column)


def _could_be_quarters(texts: pl.Series) -> bool:
    return texts.str.contains(r"^0?[0-4]?$").all()


def resolve_centuries(months: Ints, cells: pl.Series, max_future_years: int) -> Ints:
    """Move two-digit years up to `max_future_years` ahead: the date parser reads them as past."""
    if cells.dtype != pl.String:
        return months
    is_short = ~cells.str.contains(r"\d{4}").to_numpy()
    is_future = months // 12 + 100 <= dt.date.today().year + max_future_years
    return np.where(is_short & is_future, months + 1200, months)
