"""The categorical columns of a contracts file, by which cash is reported and seasons differ."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from loanwright.repayment.data.book import ContractBook, Segmentation

MAX_SEGMENTATIONS = 8
MAX_LEVELS = 12
_MIN_CONTRACTS = 10
"""Smaller levels are pooled, so that no label identifies a person."""
_MAX_VINTAGES = 5
_OTHER, _MISSING = "(other)", "(missing)"


def build_segmentations(columns: Iterable[pl.Series]) -> dict[str, Segmentation]:
    """Encode the first text, boolean or two-valued `columns`, with their largest levels."""
    segmentations = {}
    for column in columns:
        if column.dtype != pl.String and column.n_unique() > 2:
            continue
        values = column.cast(pl.String).fill_null(_MISSING).alias("label")
        counts = values.value_counts().sort("count", "label", descending=[True, False])
        largest = counts.filter(pl.col("count") >= _MIN_CONTRACTS, pl.col("label") != _OTHER)
        labels = largest["label"].head(MAX_LEVELS - 1).sort().to_list()
        indices = {label: index for index, label in enumerate(labels)}
        codes = values.replace_strict(indices, default=len(labels), return_dtype=pl.Int64)
        if codes.n_unique() > 1:
            labels += [_OTHER] * (codes.n_unique() - len(labels))
            segmentations[column.name] = Segmentation(labels, codes.to_numpy().copy())
    return dict(list(segmentations.items())[:MAX_SEGMENTATIONS])


def group_vintages(book: ContractBook) -> Segmentation:
    """Group the contracts by opening period, in ranges of about equal size."""
    ends = np.quantile(book.opened, np.linspace(0, 1, _MAX_VINTAGES + 1)[1:], method="lower")
    codes, labels = np.searchsorted(np.unique(ends), book.opened), []
    date_format = "%Y-%m" if book.calendar.period == "month" else "%Y-%m-%d"
    for code in np.unique(codes):
        opened = book.opened[codes == code]
        starts = map(book.calendar.get_start, sorted({opened.min(), opened.max()}))
        labels.append(" to ".join(f"{start:{date_format}}" for start in starts))
    return Segmentation(labels, codes)


def list_segmentations(book: ContractBook) -> list[tuple[str | None, Segmentation]]:
    """Return the vintages, under None, and then each column's segments."""
    return [(None, group_vintages(book)), *book.segments.items()]
