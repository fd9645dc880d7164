"""Read a file or a frame as a typed table, with notes on every conversion."""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import Unpack

import polars as pl

from loanwright._runtime.exceptions import ErrorCollector, Message, format_names
from loanwright._runtime.parallel import parallel_map
from loanwright.io.names import find_column, require_column
from loanwright.io.options import EPOCHS, ColumnType, ReadKeywords, ReadOptions, parse_read_options
from loanwright.io.raw import CellError, RawTable, TableOrigin
from loanwright.io.rules import ColumnRule
from loanwright.io.sources import Source, open_source
from loanwright.io.type_inference.columns import RawColumn
from loanwright.io.type_inference.conventions import Conventions, TypedColumn

NamePredicate = Callable[[str], bool]
ColumnCache = dict[tuple[str, ColumnType | None], RawColumn]
"""Analysed columns, by name and the type that their rule gave."""


@dataclass(frozen=True)
class TypedTable:
    frame: pl.DataFrame
    rules: dict[str, ColumnRule]
    origin: TableOrigin
    layout_notes: tuple[str, ...]
    """Notes on skipped lines."""
    column_notes: dict[str, str]
    """Notes on lossy or guessed conversions, by column."""

    @property
    def notes(self) -> list[str]:
        column_notes = (f"{name}: {note}." for name, note in self.column_notes.items())
        return [*self.layout_notes, *column_notes]


def read(source: Source, **reading: Unpack[ReadKeywords]) -> pl.DataFrame:
    """Read a table from a file or a frame, and infer each column's type.

    Skipped lines and conversions are logged as warnings on the `loanwright` logger. Every
    function that reads a table takes these options.

    Parameters
    ----------
    source : path, DataFrame, dict or list of dicts
        A delimited, Parquet, workbook, SAS, Stata or SPSS file, which may be compressed, or a
        Polars or pandas frame.
    encoding : str, optional
        Text encoding, such as "cp1251".
    sheet : str, optional
        Workbook sheet. By default, the largest visible one.
    header_line : int, optional
        Line number of the column names, from 1.
    columns : list of str, optional
        Column names, for a file with no header.
    delimiter : str, optional
        A symbol, "tab" or "space". By default, detected.
    decimal : {"point", "comma"}, optional
        Decimal mark, for ambiguous values such as 1,200.
    dates : {"day-first", "month-first", "year-first"}, optional
        Order of ambiguous dates such as 03/04/2020.
    epoch : date or str, optional
        Day 0 of dates stored as counts: "excel", "sas", "unix" or a date.
    types : dict, optional
        "number", "category", "date" or "text" for each named column. Invalid cells in these
        columns become missing.

    Returns
    -------
    polars.DataFrame
        The typed table.

    Raises
    ------
    LoanwrightError
        If the file is invalid or ambiguous. The message names the line and column.

    Examples
    --------
    >>> import loanwright as lw
    >>> lw.read({"rate": ["10.65%", "7.9%"]})["rate"].to_list()
    [0.1065, 0.079]
    """
    table = read_table(source, parse_read_options(reading), keeps_codes=lambda name: True)
    log_notes(table.notes)
    return table.frame


def log_notes(notes: Iterable[str]) -> None:
    for note in notes:
        logging.getLogger("loanwright").warning("%s", note)


def read_table(
    source: Source, options: ReadOptions, keeps_codes: NamePredicate | None = None
) -> TypedTable:
    return convert_table(open_source(source, options), options, keeps_codes=keeps_codes)


def align_names(raw: RawTable, names: Collection[str]) -> RawTable:
    """Return `raw` with `names` in place of the file's own spelling of them."""
    columns = raw.frame.columns
    unmatched = [name for name in columns if name not in names]
    absent = [name for name in names if unmatched and name not in columns]
    return raw.rename({old: name for name in absent if (old := find_column(name, unmatched))})


def convert_table(
    raw: RawTable,
    options: ReadOptions,
    rules: Mapping[str, ColumnRule] | None = None,
    only: Collection[str] | None = None,
    get_file_evidence: Callable[[], Mapping[str, Conventions]] | None = None,
    errors: ErrorCollector | None = None,
    keeps_codes: NamePredicate | None = None,
    cache: ColumnCache | None = None,
) -> TypedTable:
    """Type the columns, by `rules` where given. Columns outside `only` serve as evidence.

    For one batch of a long file, `get_file_evidence` gives each column's evidence in all of it.
    With `errors`, unreadable cells are reported there, and the table has them as missing.
    Special values that `rules` lack become codes in the columns for which `keeps_codes` is true,
    and missing in the others: a caller that asks for codes must not take them for quantities.
    `cache` holds the columns that earlier calls on the same rows analysed, and gains this call's.
    """
    rules = _apply_user_types(rules or {}, options, raw.frame.columns)

    def convert(column: RawColumn) -> tuple[TypedColumn, Message | None]:
        try:
            return column.convert(conventions, raw.origin.delimiter), None
        except CellError as error:
            row, value = column.cells.find_row(error.value)
            location = f"{raw.origin.name}, {raw.format_location(row)}, column {column.name!r}"
            return _convert_leniently(column), t"{location}: {format_names([value])} {error}."

    columns = _analyse_columns(
        raw, lambda name: only is None or name in only, rules, keeps_codes, cache
    )
    evidence = {column.name: column.evidence for column in columns}
    if only is not None and (ambiguous := [column for column in columns if column.is_ambiguous]):
        if get_file_evidence:
            evidence |= get_file_evidence()
        else:
            others = _analyse_columns(raw, lambda name: name not in only, rules)
            evidence |= {column.name: column.evidence for column in others}
        for column in ambiguous:
            column.evidence = evidence[column.name]
    conventions = _merge_evidence(evidence.values())
    conventions = replace(
        conventions,
        decimal=options.decimal or conventions.decimal,
        dates=options.dates or conventions.dates,
        user_order=options.dates,
        user_epoch=options.epoch,
        file_epoch=raw.origin.epoch,
    )
    typed, collector = {}, errors or ErrorCollector()
    for converted, message in parallel_map(convert, columns):
        typed[converted.values.name] = converted
        if message:
            collector.add(message)
    if errors is None:
        collector.raise_if_any()
    return TypedTable(
        pl.DataFrame([column.values for column in typed.values()] or None, height=raw.frame.height),
        {name: column.rule for name, column in typed.items()},
        raw.origin,
        raw.notes,
        {name: "; ".join(column.notes) for name, column in typed.items() if column.notes},
    )


def _convert_leniently(column: RawColumn) -> TypedColumn:
    """Convert an invalid column with coercion, so that the file's other errors are found too."""
    rule = column.rule.model_copy(update={"coerce_invalid": True})
    cells = column.cells.values.alias(column.name)
    try:
        guesses = Conventions("point", "day-first", True, "year-first", EPOCHS["sas"])
        return RawColumn(cells, rule).convert(guesses, None)
    except CellError:
        return RawColumn(cells, ColumnRule(type="text")).convert(Conventions(), None)


def collect_evidence(
    batches: Iterable[RawTable], rules: Mapping[str, ColumnRule]
) -> dict[str, Conventions]:
    """Return the number and date conventions that each column proves over all `batches`."""
    by_column: dict[str, set[Conventions]] = {}
    for batch in batches:
        for column in _analyse_columns(batch, lambda name: True, rules):
            by_column.setdefault(column.name, set()).add(column.evidence)
    return {name: _merge_evidence(evidence) for name, evidence in by_column.items()}


def _apply_user_types(
    rules: Mapping[str, ColumnRule], options: ReadOptions, columns: Collection[str]
) -> dict[str, ColumnRule]:
    rules = dict(rules)
    for name, kind in options.types.items():
        name = require_column(name, columns)
        rule = rules[name] if name in rules and rules[name].type == kind else ColumnRule(type=kind)
        rules[name] = rule.model_copy(update={"coerce_invalid": True})
    return rules


def _analyse_columns(
    raw: RawTable,
    is_selected: NamePredicate,
    rules: Mapping[str, ColumnRule],
    keeps_codes: NamePredicate | None = None,
    cache: ColumnCache | None = None,
) -> list[RawColumn]:
    known = {} if cache is None else cache

    def analyse_column(series: pl.Series) -> tuple[RawColumn, Conventions]:
        name, rule = series.name, rules.get(series.name)
        is_coded = keeps_codes is not None and keeps_codes(name)
        if (key := (name, rule.type if rule else None)) not in known:
            known[key] = RawColumn(series, rule, raw.missing_codes.get(name), is_coded)
        return known[key], known[key].evidence

    columns = [series for series in raw.frame if is_selected(series.name)]
    # Copied, as a caller may replace the evidence.
    return [copy(column) for column, _ in parallel_map(analyse_column, columns)]


def _merge_evidence(evidence: Collection[Conventions]) -> Conventions:
    return Conventions(
        _get_unanimous(item.decimal for item in evidence),
        _get_unanimous(item.dates for item in evidence),
        any(item.short_years for item in evidence),
    )


def _get_unanimous[T](votes: Iterable[T | None]) -> T | None:
    distinct = {vote for vote in votes if vote is not None}
    return distinct.pop() if len(distinct) == 1 else None
