"""Read a Polars or pandas frame, or dicts, as a raw table."""

from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from loanwright._runtime import limits
from loanwright._runtime.exceptions import LoanwrightError, OptionRef, format_count
from loanwright.io.dtypes import convert_extension, format_as_text
from loanwright.io.names import deduplicate_names
from loanwright.io.options import ReadOptions
from loanwright.io.raw import RawTable, TableOrigin
from loanwright.io.type_inference.numbers import AMBIGUOUS_NUMBER, remove_decimal_points


def to_polars(source: Any) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source.collect() if isinstance(source, pl.LazyFrame) else source
    if hasattr(source, "columns") and hasattr(source, "reset_index"):
        return _convert_pandas(source)
    if hasattr(source, "items"):
        source = dict(source.items())
    if isinstance(source, dict):
        lengths = {len(column) for column in source.values() if isinstance(column, list | tuple)}
        if len(lengths) > 1:
            raise LoanwrightError(f"The dict's columns differ in length: {sorted(lengths)}.")
    if isinstance(source, dict | list):
        with suppress(TypeError, ValueError, pl.exceptions.PolarsError):
            return pl.DataFrame(source, strict=False, infer_schema_length=None)
    raise LoanwrightError(
        f"Cannot read this {type(source).__name__} as a table. Give a path, a Polars or pandas "
        "frame, a dict or a list of dicts."
    )


def _convert_pandas(frame: Any) -> pl.DataFrame:
    """Convert each column through NumPy, so that pandas users need no PyArrow."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    names = deduplicate_names(str(name) for name in frame.columns.tolist())
    pairs = zip(names, frame.items(), strict=True)
    return pl.DataFrame([pl.Series(name, _convert_pandas_column(x)) for name, (_, x) in pairs])


def _convert_pandas_column(column: Any) -> Any:
    """Return the values of `column` in a form that `pl.Series` takes."""
    dtype = column.dtype
    if dtype.kind == "f":
        if dtype == np.float64:
            return column.values
        return column.to_numpy("float64", na_value=float("nan"))
    if dtype.kind in "iu":
        return (
            column.to_numpy(object, na_value=None).tolist() if column.hasnans else column.to_numpy()
        )
    if dtype.kind == "M":
        return column.dt.tz_localize(None).to_numpy("datetime64[us]")
    is_object = isinstance(dtype, np.dtype) and dtype.kind == "O"
    if is_object and len(column) and isinstance(column.values[0], str):
        # Polars reads a list of text and None directly, and rejects any other cell.
        with suppress(TypeError, ValueError):
            return pl.Series(values=column.values.tolist(), dtype=pl.String)
    if dtype.name.startswith("period"):
        return column.dt.start_time.to_numpy("datetime64[us]")
    is_category = dtype.name == "category"
    if is_category and column.cat.categories.dtype.kind in "iuf":
        levels = format_as_text(pl.Series([*column.cat.categories.tolist(), None]))
        return levels.gather(column.cat.codes.to_numpy("int64")).cast(pl.Categorical)
    codes, levels = (column.astype("string") if is_object else column).factorize()
    texts = pl.Series([*levels.astype("string").tolist(), None], dtype=pl.String)
    values = texts[codes % len(texts)] if len(levels) else pl.Series([None] * len(codes))
    if is_category:
        return values.cast(pl.Categorical)
    if is_object and texts.str.contains(AMBIGUOUS_NUMBER).any():
        is_numeric = pl.Series([not isinstance(cell, str) for cell in column])
        return remove_decimal_points(values, is_numeric)
    return values


def read_frame(frame: pl.DataFrame, origin: TableOrigin, options: ReadOptions) -> RawTable:
    limits.COLUMNS.check(frame.width, origin.name)
    if frame.is_empty():
        raise LoanwrightError(f"{origin.name} is empty: it has no rows of data.")
    if options.columns and len(options.columns) != frame.width:
        raise LoanwrightError(
            t"{OptionRef('columns')} gives {format_count(len(options.columns), 'name')}, but "
            t"{origin.name} has {format_count(frame.width, 'column')}."
        )
    frame = pl.DataFrame([convert_extension(column) for column in frame])
    frame.columns = deduplicate_names(options.columns or frame.columns)
    return RawTable(frame, origin)
