"""Show how a file is read, before anything is fitted to it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import polars as pl

from loanwright._runtime.exceptions import format_count, format_names
from loanwright._runtime.files import PathLike
from loanwright._runtime.parallel import parallel_map
from loanwright.io.options import (
    DELIMITERS,
    ColumnType,
    ReadKeywords,
    ReadOptions,
    parse_read_options,
)
from loanwright.io.reader import TypedTable, align_names, convert_table, read_table
from loanwright.io.sources import Source, open_source, select_paths
from loanwright.reporting.blocks import Bullets, Page, Table
from loanwright.reporting.formatting import format_significant
from loanwright.reporting.result import Result
lazy from loanwright.credit.related.matching import find_tables
lazy from loanwright.credit.scoring.ids import normalise_ids, read_ids
lazy from loanwright.credit.scoring.inputs import match_columns
lazy from loanwright.credit.scoring.model import ScoringModel
lazy from loanwright.credit.scoring.stored import resolve_model
lazy from loanwright.features.aggregation.keys import read_keys
lazy from loanwright.io.inputs.matching import respell_columns
lazy from loanwright.io.writer import write_table

_DELIMITERS = {symbol: f"{name}s" for name, symbol in DELIMITERS.items()}


@dataclass(frozen=True)
class ColumnSummary:
    name: str
    type: ColumnType
    missing: int
    mean: float | None
    distinct: int
    unit: str | None
    min: str | float | None
    max: str | float | None
    special_values: dict[str, float]
    """The code of each special value. `mean`, `min` and `max` exclude these."""


@dataclass(frozen=True, repr=False)
class Inspection(Result):
    command = "inspect"

    table: TypedTable
    columns: list[ColumnSummary]

    @property
    def rows(self) -> int:
        return self.table.frame.height

    def to_dict(self) -> dict[str, object]:
        origin = self.table.origin
        layout = {key: getattr(origin, key) for key in ("format", "encoding", "delimiter", "sheet")}
        return {"rows": self.rows, "columns": self.columns, **layout, "notes": self.table.notes}

    def build_report(self) -> Page:
        origin, notes = self.table.origin, self.table.notes
        delimiter = _DELIMITERS.get(origin.delimiter or "")
        layout = ", ".join(filter(None, [origin.format, origin.encoding, delimiter, origin.sheet]))
        size = f"{format_count(self.rows, 'row')} and {format_count(len(self.columns), 'column')}"
        header = ["Column", "Type", "Missing", "Mean", "Min", "Max"]
        table = Table("", header, [_format_summary(column) for column in self.columns], 2)
        return Page(origin.name, f"{size}; {layout}", [table, *[Bullets(notes)] * bool(notes)])

    def save(self, path: PathLike) -> None:
        """Write the typed table to the file `path`, as Parquet or CSV."""
        write_table(self.table.frame, path, select_paths(self.table.origin.path))


def inspect(
    source: Source, model: PathLike | ScoringModel | None = None, **reading: Unpack[ReadKeywords]
) -> Inspection:
    """Read a table, and summarise its layout and each column.

    Parameters
    ----------
    source : path or DataFrame
        The table.
    model : path or ScoringModel, optional
        A model whose rules type the table, as its exported SQL expects.
    **reading
        The options of `read`.

    Returns
    -------
    Inspection
        The count of `rows` and a summary of the `columns`. `save` writes the typed table.

    Examples
    --------
    >>> import loanwright as lw
    >>> column = lw.inspect(lw.generate_loans(100).loans).columns[1]
    >>> column.name, column.type
    ('issue_date', 'date')
    """
    options = parse_read_options(reading)
    if model is None:
        table = read_table(source, options, keeps_codes=lambda name: True)
    else:
        table = _read_with_model_rules(source, resolve_model(model), options)
    return Inspection(table, parallel_map(partial(_summarise_column, table), table.frame))


def _read_with_model_rules(source: Source, model: ScoringModel, options: ReadOptions) -> TypedTable:
    """Type `source` by the rules of `model`, adding the optional columns that its SQL reads."""
    raw = open_source(source, options)
    # Earlier loans may have the tape's own columns, so the rules of both tables apply.
    related = find_tables(model.related, raw.frame.columns)
    raw = align_names(raw, [name for item in related for name in item.column_names])
    raw = match_columns(raw, model, model.column_names, {})
    computed = {name for item in model.related for name in item.feature_names}
    frame, required = raw.frame, model.default.get_input_types().keys() - computed
    is_related = any({*item.column_names} <= {*frame.columns} for item in related)
    if not is_related and all(name in frame or name == model.issued_column for name in required):
        dates = filter(
            None,
            (item.loan_date for item in model.related if item.loan_date == model.issued_column),
        )
        optional = dict.fromkeys([*model.list_optional_columns(model.inputs), *dates])
        absent = [name for name in optional if name not in frame]
        added = [pl.Series(name, [None] * frame.height) for name in absent]
        if (id_name := model.id_column or "id") not in frame:
            added.append(read_ids(raw, model.id_column).alias(id_name))
        added_names = format_names(series.name for series in added)
        note = f"Added {added_names}, which the model's SQL reads."
        raw = replace(raw, frame=frame.hstack(added), notes=raw.notes + (note,) * bool(added))
    sources = {name: item.inputs[name].reading_rule for item in related for name in item.inputs}
    table = convert_table(raw, options, sources | model.rules)
    keys = {name for item in related for name in item.id_columns}
    keys |= {name for item in model.related for name in (item.loan_key, item.loan_id) if name}
    ids = [
        normalise_ids(read_keys(raw.frame[name])).alias(name) for name in keys if name in raw.frame
    ]
    frame = respell_columns(table.frame.with_columns(ids), model.inputs)
    rules = {model.sql_names.get(name, name): table.rules[name] for name in frame.columns}
    frame.columns = list(rules)
    return replace(table, frame=frame, rules=rules)


def _summarise_column(table: TypedTable, column: pl.Series) -> ColumnSummary:
    rule, values = table.rules[column.name], column.alias("value").drop_nulls()
    missing, distinct, codes = column.null_count(), _count_distinct(values), rule.special_codes
    if codes:
        values = values.filter(~values.cast(pl.Float64).is_in(list(codes.values())))
    mean: Any = values.mean() if rule.type == "number" else None
    extremes: list[Any] = [values.min(), values.max()]
    low, high = (value if rule.type == "number" else value and str(value) for value in extremes)
    return ColumnSummary(
        column.name, rule.type, missing, mean, distinct, rule.unit, low, high, codes
    )


def _count_distinct(values: pl.Series) -> int:
    if values.dtype != pl.Float64 or values.is_empty():
        return values.n_unique()
    # NumPy's vectorised sort is several times as fast.
    ordered = np.sort(values.to_numpy())
    return 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))


def _format_summary(column: ColumnSummary) -> list[str]:
    kind = column.type + f" ({column.unit})" * bool(column.unit)
    values = column.mean, column.min, column.max
    texts = (item[:16] if isinstance(item, str) else format_significant(item) for item in values)
    return [column.name, kind, f"{column.missing:,}", *texts]
