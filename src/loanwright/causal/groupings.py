"""List the columns of a table that may group its rows: customers, branches, dates and the like."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright.causal.source import SourceTable
from loanwright.io.names import is_identifier_name, split_name
from loanwright.io.targets import UNTREATED, as_labels
from loanwright.regression.rows import factorise

MANY_GROUPS = 20

_UNIT_NOUNS = {
    *("customer", "cust", "client", "borrower", "member", "user", "person", "subject", "applicant"),
    *("participant", "household", "hh", "family", "account", "acct", "loan", "contract", "firm"),
    *("branch", "store", "shop", "outlet", "office", "dealer", "merchant", "agent", "officer"),
    *("village", "town", "city", "district", "county", "region", "province", "state", "country"),
    *("area", "zone", "site", "market", "school", "centre", "center", "team", "cluster", "unit"),
}
_KEY_WORDS = {"id", "no", "nr", "num", "number", "code", "name", "key", "ref", "uuid"}
_TIME_NOUNS = {"date", "time", "timestamp", "day", "week", "month", "quarter", "year", "period"}
_TIME_ABBREVIATIONS = {"t", "dt", "wk", "qtr", "yr", "datetime", "yyyymm", "wave"}
_DATE_PATTERN = (
    r"^\s*(\d{4}[-/ ]?[QWM]\d|Q\d[-/ ]\d{4}|\d{4}[-/]\d\d?\b|\d\d?[-/. ]\w{1,9}[-/. ]\d{2,4}\b)"
)
_FLAGS = {*UNTREATED, "0", "n"}
_TIME_BLOCKS = 8
_MIN_PERIODS_PER_BLOCK = 3
_PROBE_ROWS = 5000
_MIN_FILLED_SHARE = 0.5

type GroupingKind = Literal["unit", "key", "other"]


@dataclass(frozen=True)
class RowGrouping:
    label: str
    groups: Ints
    """Each usable row's group, from 0 with no gaps."""
    kind: GroupingKind
    """A unit is named as something that can be assigned, and a key is any other id or time."""
    keys: pl.Series | None = None
    """The column on every row of the table, usable or not."""

    @cached_property
    def count(self) -> int:
        return int(self.groups.max()) + 1

    def is_constant(self, values: Floats | Ints) -> bool:
        """Return whether `values` are the same on all the rows of each group."""
        by_group = np.empty((self.count, *values.shape[1:]), values.dtype)
        by_group[self.groups] = values
        return bool((by_group[self.groups] == values).all())


def list_groupings(
    source: SourceTable,
    usable: Mask,
    excluded: Collection[str],
    controls: Collection[str],
    assignment: Floats,
) -> Iterator[RowGrouping]:
    """Yield the keys that repeat, and other columns within which `assignment` may be constant.

    One of `controls` counts only if it is a key.
    """
    rows = np.flatnonzero(usable)
    # A random sample of this size holds about 50 pairs of rows that share a group, if groups exist.
    probe_size = min(max(_PROBE_ROWS, int(10 * len(rows) ** 0.5)), len(rows))
    probed = np.random.default_rng(0).choice(len(rows), probe_size, replace=False)
    for name in sorted(set(source.columns) - set(excluded)):
        column = source.raw.frame[name].alias("key")
        if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Null, pl.Binary, pl.Duration):
            continue
        probe = _clean_keys(column.gather(rows[probed]))
        kind = _classify_column(name, column, probe)
        is_time = column.dtype.is_temporal() or not _TIME_NOUNS.isdisjoint(split_name(name)[-1:])
        if is_time and (blocks := _split_time(source.try_read_column(name), rows)) is not None:
            yield RowGrouping(f"{_TIME_BLOCKS} spans of {name}", blocks, "key")
        kind = "key" if is_time else kind
        if kind == "other":
            if name in controls:
                continue
            sample = RowGrouping(name, encode_keys(probe), kind)
            if sample.count == probe_size or not sample.is_constant(assignment[probed]):
                continue
        column = _clean_keys(column)
        keys = column if len(rows) == len(column) else column.gather(rows)
        if keys.count() >= _MIN_FILLED_SHARE * len(rows):
            grouping = RowGrouping(name, encode_keys(keys), kind, column)
            if keys.null_count() + 1 < grouping.count < len(rows):
                yield grouping


def is_time_column(column: pl.Series) -> bool:
    """Return whether the type, the name or the first values of an untyped column suggest times."""
    if column.dtype in (pl.Date, pl.Datetime):
        return True
    is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
    if not is_text and not column.dtype.is_numeric():
        return False
    if not (_TIME_NOUNS | _TIME_ABBREVIATIONS).isdisjoint(split_name(column.name)):
        return True
    if not is_text:
        return False
    head = _clean_keys(column.head(100)).drop_nulls()
    return 2 * head.str.contains(_DATE_PATTERN).sum() > len(head)


def _classify_column(name: str, column: pl.Series, probe: pl.Series) -> GroupingKind:
    tokens = split_name(name)
    nouns = [token for token in tokens if token not in _KEY_WORDS]
    if tokens == ["id"] or not _UNIT_NOUNS.isdisjoint(nouns[-1:]):
        if probe.n_unique() > 2 or len(levels := _clean_keys(column.unique()).drop_nulls()) > 2:
            return "unit"
        # A flag such as `pilot_branch` describes units, and does not identify them.
        is_flag = len(nouns) > 1 or not _FLAGS.isdisjoint(map(str.lower, as_labels(levels, ())))
        return "other" if is_flag else "unit"
    # Amounts with a label such as `pending` among them are not keys.
    text_count = probe.unique().str.contains(r"\p{L}").sum() if probe.dtype == pl.String else 0
    is_text = 2 * text_count > probe.n_unique() >= MANY_GROUPS
    return "key" if is_identifier_name(name) or is_text else "other"


def _clean_keys(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        return column.fill_nan(None) if math.isnan(column.sum()) else column
    if column.dtype.is_integer() or column.dtype.is_temporal():
        return column
    labels = column.cast(pl.String).str.strip_chars()
    return labels.set(is_blank, None) if (is_blank := labels == "").any() else labels


def encode_keys(keys: pl.Series) -> Ints:
    """Number the distinct `keys`. A row with no key is a group of its own."""
    if not keys.has_nulls():
        return factorise(keys)[0]
    is_known, groups = keys.is_not_null().to_numpy(), np.full(len(keys), -1)
    if is_known.any():
        groups[is_known] = factorise(keys.drop_nulls())[0]
    groups[~is_known] = groups.max() + 1 + np.arange((~is_known).sum())
    return groups


def _split_time(times: pl.Series | None, rows: Ints) -> Ints | None:
    """Cut the periods into consecutive spans, which are nearly independent of each other."""
    if times is None or not (times.dtype.is_temporal() or times.dtype.is_numeric()):
        return None
    if (times := times.gather(rows)).has_nulls():
        return None
    periods, distinct = factorise(times)
    if len(distinct) < _TIME_BLOCKS * _MIN_PERIODS_PER_BLOCK:
        return None
    return periods * _TIME_BLOCKS // len(distinct)
