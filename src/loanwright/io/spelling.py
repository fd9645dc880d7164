"""The distinct texts of a column, and the form in which texts are compared."""

import numpy as np
import polars as pl

from loanwright._runtime.exceptions import format_count, format_names

# One search of the joined texts is several times as fast as a search of each.
_HAS_IRREGULAR_TEXT = (
    pl.col("text").str.join("!").str.contains("[^ -~]|  ")
    | (pl.col("text").str.starts_with(" ") | pl.col("text").str.ends_with(" ")).any()
)


def normalise_whitespace(texts: pl.Series) -> pl.Series:
    """Normalise accents and spaces, and strip control characters from both ends."""
    if is_plain(texts):
        return texts
    spaced = texts.str.normalize("NFC").str.replace_all(r"[^\S\n]+", " ")
    return spaced.str.replace_all(r"^[\s\x00\u200b\ufeff]+|[\s\x00\u200b]+$", "")


def fold_text(texts: pl.Series) -> pl.Series:
    """Return `texts` in the form in which values are compared: NFKC, trimmed and lower case."""
    normalised = texts if is_plain(texts) else normalise_whitespace(texts.str.normalize("NFKC"))
    return normalised.str.to_lowercase()


def strip_full_stop(texts: pl.Series) -> pl.Series:
    """Remove a full stop after a final word, which does not make another label."""
    return texts.str.replace(r"(\p{L})\.$", "${1}")


def is_plain(texts: pl.Series) -> bool:
    """Whether all `texts` are ASCII, with single spaces between words."""
    return not texts.alias("text").to_frame().select_seq(_HAS_IRREGULAR_TEXT).item()


class Spellings:
    """The distinct texts of a column. `table` has each with its folded form and row count."""

    def __init__(self, texts: pl.Series) -> None:
        distinct, self._indices = _index_texts(texts)
        rows = np.bincount(self._indices.drop_nulls().to_numpy(), minlength=distinct.len())
        self.table = pl.DataFrame({"cell": distinct, "rows": rows, "folded": fold_text(distinct)})

    def broadcast(self, texts: pl.Series, values: pl.Series) -> pl.Series:
        """Return the value of each row, given the `values` of some `texts`. Others are null."""
        distinct = self.table["cell"]
        if texts.len() < distinct.len():
            values = distinct.replace_strict(texts, values, default=None, return_dtype=values.dtype)
        return values.gather(self._indices)


def _index_texts(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return the distinct texts in order of appearance, and each row's index among them."""
    coded = texts.alias("cell").cast(pl.Categorical(pl.Categories.random()))
    distinct, indices = coded.unique(maintain_order=True).drop_nulls(), coded.to_physical()
    positions = pl.int_range(distinct.len(), dtype=pl.UInt32, eager=True)
    # Polars does not promise that its codes are in order of appearance.
    if not distinct.to_physical().equals(positions):
        indices = indices.replace_strict(distinct.to_physical(), positions)
    return distinct.cast(pl.String), indices


def describe_missing(spellings: pl.DataFrame) -> list[str]:
    """Return a note that `spellings`, rows of `Spellings.table`, were read as missing."""
    if spellings.is_empty() or (spellings := spellings.filter(pl.col("folded") != "")).is_empty():
        return []
    examples = format_names(spellings["cell"].str.strip_chars().unique(maintain_order=True), 4)
    return [f"{examples} read as missing ({format_count(int(spellings['rows'].sum()), 'cell')})"]
