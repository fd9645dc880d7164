"""Find the id column of a new file, and read the ids to write beside its scores."""

import re
from functools import lru_cache

import numpy as np
import polars as pl

from loanwright.credit.roles import Role, find_named_columns
from loanwright.io.names import find_column
from loanwright.io.raw import RawTable

_CLEAN_TEXT_ID = re.compile(r"([A-Za-z]|0[0-9])[!-~]*|[0-9]+[A-Za-z_-][!-~]*")


@lru_cache(maxsize=64)
def find_id_column(model_id_column: str | None, columns: tuple[str, ...]) -> str | None:
    name = model_id_column and find_column(model_id_column, columns)
    return name or next(iter(find_named_columns(Role.ID, columns)), None)


def read_ids(raw: RawTable, id_column: str | None) -> pl.Series:
    """Return the file's ids as they are written, or else row numbers."""
    if name := find_id_column(id_column, tuple(raw.frame.columns)):
        return normalise_ids(raw.frame[name].alias("id"))
    return pl.Series("id", raw.rows_before + np.arange(1, raw.frame.height + 1, dtype=np.int64))


def normalise_ids(ids: pl.Series) -> pl.Series:
    if ids.dtype != pl.String:
        return ids
    if ids.len() == 1 and _CLEAN_TEXT_ID.fullmatch(ids[0] or ""):
        # The calls below would take a quarter of the time to score one applicant.
        return ids
    ids = ids.str.strip_chars().replace("", None)
    integers = ids.cast(pl.Int64, strict=False)
    is_lossless = integers.null_count() == ids.null_count() and integers.cast(pl.String).equals(ids)
    return integers if is_lossless else ids
