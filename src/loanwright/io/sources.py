"""Open a file of any supported format, or a frame, as a raw table."""

import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from loanwright._runtime.exceptions import LoanwrightError
from loanwright._runtime.files import PathLike
from loanwright.io.formats.archives import ARCHIVE_SUFFIXES, read_decompressed
from loanwright.io.formats.frames import read_frame, to_polars
from loanwright.io.formats.parquet import (
    PARQUET_SUFFIXES,
    check_decompressed_size,
    restore_categories,
    translate_parquet_errors,
)
from loanwright.io.formats.stats_files import STATS_FILES, read_stats_file
from loanwright.io.formats.text_files import TextFileReader
from loanwright.io.formats.workbooks import WORKBOOK_SUFFIXES, read_workbook
from loanwright.io.identifiers import check_identifiers
from loanwright.io.options import ReadOptions
from loanwright.io.raw import RawTable, TableOrigin


class PandasFrame(Protocol):
    def reset_index(self) -> Any: ...


Source = (
    PathLike
    | pl.DataFrame
    | pl.LazyFrame
    | PandasFrame
    | Mapping[str, Any]
    | Sequence[Mapping[str, Any]]
)
"""A path, a frame, or dicts: one row, a row each, or one of columns."""


def open_source(source: Source, options: ReadOptions) -> RawTable:
    raw = _read_by_format(source, options)
    check_identifiers(raw, options)
    return raw


def _read_by_format(source: Source, options: ReadOptions) -> RawTable:
    if not isinstance(source, str | os.PathLike):
        return read_frame(to_polars(source), TableOrigin(None, "frame"), options)
    path = Path(source)
    data, suffix = read_decompressed(path)
    if not data:
        raise LoanwrightError(f"{path.name} is empty.")
    if suffix in PARQUET_SUFFIXES:
        check_decompressed_size(io.BytesIO(data), path)
        with translate_parquet_errors(path):
            metadata = pl.read_parquet_metadata(io.BytesIO(data))
            frame = restore_categories(pl.read_parquet(data), metadata)
            return read_frame(frame, TableOrigin(path, "Parquet"), options)
    if suffix in WORKBOOK_SUFFIXES:
        return read_workbook(data, path, options)
    if suffix in STATS_FILES:
        return read_stats_file(data, path, suffix, options)
    # Passed with no other reference, so that the reader can free the bytes if it transcodes them.
    content = [data]
    del data
    return TextFileReader(path, options).read_first_batch(content.pop())


def is_plain_text(path: Path) -> bool:
    other_suffixes = {*PARQUET_SUFFIXES, *WORKBOOK_SUFFIXES, *STATS_FILES, *ARCHIVE_SUFFIXES}
    return path.suffix.lower() not in other_suffixes


def select_paths(*sources: Source | None) -> list[Path]:
    return [Path(source) for source in sources if isinstance(source, str | os.PathLike)]
