"""Find the rows of a table that are not independent: one borrower's loans, and exact copies."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Ints, Mask
from loanwright.io.names import split_name
from loanwright.io.personal_data import PEOPLES_NAMES, find_personal_data_type, is_birth_name
from loanwright.io.roles import rank_candidates
from loanwright.screening.loan_roles import BORROWER, FILLER_WORDS

_MIN_BORROWERS = 50
_MAX_ROWS_PER_BORROWER = 30
_MIN_FILLED_SHARE = 0.9
_MIN_REPEATED_SHARE = 0.02
_SAMPLED_BORROWERS = 300
_CONSTANT_SHARE = 0.95
_MAX_CHANCE_COPIES = 0.05
"""A row counts as copied only if fewer matches than this are expected by chance."""
_PLACEHOLDER_SHARE, _PLACEHOLDER_RATIO = 0.02, 20
_THIRD_PARTY_WORDS = {
    *("guarantor", "officer", "agent", "kin", "employer", "dealer", "broker", "referrer"),
    *("merchant", "branch", "underwriter", "investor"),
}


def find_borrower_column(frame: pl.DataFrame, columns: Collection[str]) -> str | None:
    """Return the column in `columns` that identifies a borrower, by its name or else its values."""
    for name in rank_candidates(BORROWER, columns, FILLER_WORDS):
        values = frame[name].alias("value").drop_nulls()
        if values.len() and BORROWER.is_plausible(values):
            return name
    columns = _drop_third_parties(columns)
    # Keys with more values merge fewer people, and a name is the likeliest to be shared.
    level_counts = {name: _count_repeating_keys(frame[name].alias("key")) for name in columns}
    for name in sorted(filter(level_counts.get, columns), key=lambda n: (-level_counts[n], n)):
        column = frame[name]
        is_code = column.dtype == pl.String and column.str.contains(r"\d{3}").all()
        if is_code or find_personal_data_type(column) or find_borrower_labels(frame, name, 0.2):
            return name
    return None


def build_person_keys(frame: pl.DataFrame) -> list[pl.Series]:
    """Return a hash of the name with the date of birth, if `frame` has both."""
    columns = _drop_third_parties(frame.columns)
    births = [name for name in columns if is_birth_name(name) and frame[name].dtype.is_temporal()]
    if not births:
        return []
    names = [name for name in columns if find_personal_data_type(frame[name]) == PEOPLES_NAMES]
    if not names:
        return []
    return [frame[[births[0], *names]].hash_rows().set(frame[births[0]].is_null(), None)]


def _drop_third_parties(columns: Iterable[str]) -> list[str]:
    return [name for name in columns if _THIRD_PARTY_WORDS.isdisjoint(split_name(name))]


def _count_repeating_keys(values: pl.Series) -> int:
    """Return the number of distinct `values`, or 0 if they cannot be keys of repeat borrowers."""
    row_count = values.count()
    if row_count < max(_MIN_FILLED_SHARE * values.len(), _MIN_BORROWERS):
        return 0
    span = None
    if values.dtype.is_integer():
        span = float(values.max()) - float(values.min()) + 1  # type: ignore[arg-type]
        is_dense = row_count / _MAX_ROWS_PER_BORROWER <= span <= 2 * row_count
        if not is_dense and not (span > 1e6 and values.min() > 1e7):  # type: ignore[operator]
            return 0
    elif values.dtype != pl.String:
        return 0
    level_count = values.n_unique()
    if span is not None and not (0.8 * span <= level_count or span > 1e6):
        return 0
    min_count = max(_MIN_BORROWERS, row_count / _MAX_ROWS_PER_BORROWER)
    return level_count if min_count < level_count <= (1 - _MIN_REPEATED_SHARE) * row_count else 0


def find_borrower_labels(frame: pl.DataFrame, borrower: str, min_share: float) -> list[str]:
    """Return the columns that are constant for each `borrower` and have many distinct values.

    They need `min_share` as many values as there are borrowers.
    """
    keys = frame[borrower].alias("key")
    repeated = keys.filter(keys.is_duplicated()).drop_nulls().unique().sort()
    if repeated.len() < _MIN_BORROWERS / 2:
        return []
    repeated = repeated.gather_every(1 + repeated.len() // _SAMPLED_BORROWERS)
    sample = frame.filter(keys.is_in(repeated.implode()))
    sample_keys, labels = sample[borrower].alias("key"), []
    for column in sample:
        pairs = pl.DataFrame([sample_keys, column.alias("value")]).unique()
        is_constant = repeated.len() >= _CONSTANT_SHARE * pairs.height
        if is_constant and pairs["value"].n_unique() >= min_share * repeated.len():
            # A number that rises with the key restates it, as the two ends of a range do.
            is_numeric = column.dtype.is_numeric() and keys.dtype.is_numeric()
            restates = is_numeric and _is_monotone(pairs)
            labels += [column.name] * (column.name != borrower and not restates)
    return labels


def _is_monotone(pairs: pl.DataFrame) -> bool:
    return abs(pairs.select(pl.corr("key", "value", method="spearman")).item() or 0) > 0.9


def find_copies(frame: pl.DataFrame, columns: Sequence[str]) -> Ints:
    """Return for each row the index of the first row that it copies in `columns`, or its own.

    In a table of a few coarse columns, equal rows are different people and are not copies.
    """
    row_count, indices = frame.height, np.arange(frame.height)
    if not columns:
        return indices
    table = pl.DataFrame([frame[name].alias(str(index)) for index, name in enumerate(columns)])
    hashes = table.hash_rows()
    if np.diff(np.sort(hashes.to_numpy())).all():
        return indices
    is_repeated = hashes.is_duplicated()
    log_share = pl.sum_horizontal((pl.len().over(name) / row_count).log() for name in table.columns)
    is_distinctive = table.select(log_share).to_series() < np.log(_MAX_CHANCE_COPIES / row_count)
    return _find_first_rows(hashes.set(~(is_repeated & is_distinctive), None))


def find_repeated_rows(frame: pl.DataFrame) -> Mask:
    """Return the rows that equal an earlier row in every column."""
    table = pl.DataFrame([column.alias(str(index)) for index, column in enumerate(frame)])
    return ~table.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()


def _find_first_rows(keys: pl.Series) -> Ints:
    """Return for each row the index of the first with its key. A missing key matches no other."""
    key, index = pl.col("key"), pl.col("index")
    size = pl.len().over("key")
    # A value such as 'unknown', on far more rows than any other, is a placeholder and not a key.
    is_outlier = size > _PLACEHOLDER_RATIO * key.count() / key.n_unique()
    is_placeholder = is_outlier & (size > _PLACEHOLDER_SHARE * pl.len())
    first = pl.when(key.is_null() | is_placeholder).then(index).otherwise(index.min().over("key"))
    table = keys.alias("key").to_frame().with_row_index()
    return table.select(first).to_series().to_numpy().astype(np.intp)


def link_rows(copies: Ints, keys: Iterable[pl.Series]) -> Ints:
    """Return each row's group: the lowest index that it reaches through `copies` or `keys`."""
    links = [copies, *(_find_first_rows(key) for key in keys if key.n_unique() < key.len())]
    groups, previous = np.arange(len(copies)), copies[:0]
    while not np.array_equal(groups, previous):
        previous = groups.copy()
        for first_rows in links:
            np.minimum.at(groups, first_rows, groups.copy())
            groups = groups[first_rows]
    return groups


def get_repeated_groups(groups: Ints) -> Ints | None:
    """Return `groups`, or None if every row is in a group of its own."""
    return groups if np.bincount(groups).max(initial=0) > 1 else None
