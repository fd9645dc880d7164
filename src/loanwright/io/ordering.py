"""Order rows by their content, so that no sample depends on the order of a file."""

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Ints
from loanwright.io.names import split_words
from loanwright.io.rows import Labels

_MAX_PACKED_COLUMNS = 4


def sort_canonically(frame: pl.DataFrame) -> pl.DataFrame:
    return frame[find_canonical_order(frame)]


def find_canonical_order(frame: pl.DataFrame, id_column: str | None = None) -> pl.Series:
    is_key = id_column is not None and frame[id_column].alias("id").n_unique() == frame.height
    names = [id_column] if id_column and is_key else sorted(frame.columns, key=split_words)
    keys = pl.DataFrame([frame[name].alias(str(index)) for index, name in enumerate(names)])
    # One sort of integers orders most rows, and only its ties are compared column by column.
    packed = _pack_leading_ranks(keys)
    packed = packed[order := packed.argsort()]
    is_repeat = np.diff(packed, prepend=-1, append=-1) == 0
    if len(tied := np.flatnonzero(is_repeat[:-1] | is_repeat[1:])):
        ties = keys[rows := np.sort(order[tied])]
        order[tied] = rows[ties.select(pl.arg_sort_by(ties.columns)).to_series().to_numpy()]
    return pl.Series(order, dtype=pl.get_index_type())


def _pack_leading_ranks(keys: pl.DataFrame) -> Ints:
    """Return integers that order the rows as the first few columns do, with missing first."""
    packed, size = np.zeros(keys.height, dtype=np.intp), 1
    for column in keys[:, :_MAX_PACKED_COLUMNS]:
        if column.dtype == pl.String:
            labels = Labels.from_series(column)
            ranks = (labels.codes + 1) % len(labels.levels)
        elif column.dtype.is_numeric() or column.dtype.is_temporal():
            ranks = column.rank("dense").fill_null(0).to_numpy()
        else:
            break
        size *= (radix := int(ranks.max(initial=0)) + 1)
        if size > np.iinfo(np.intp).max:
            break
        packed = packed * radix + ranks
        if radix > keys.height:
            break
    return packed
