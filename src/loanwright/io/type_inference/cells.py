"""The cells of one raw column, parsed once for each distinct value and only when needed."""

from collections.abc import Collection, Iterable
from functools import cached_property

import polars as pl

from loanwright._runtime.exceptions import OptionRef, format_count
from loanwright.io.dtypes import format_as_text, simplify_dtype
from loanwright.io.raw import CellError
from loanwright.io.rules import ColumnRule
from loanwright.io.spelling import Spellings, describe_missing, fold_text
from loanwright.io.type_inference.dates import DateTokens
from loanwright.io.type_inference.numbers import BLANK_WORDS, NumberTokens
from loanwright.io.type_inference.uniform_numbers import UniformNumbers, parse_uniform

PROBE_SIZE = 500
_MIN_UNIFORM_LENGTH = 5_000


class Cells:
    def __init__(self, series: pl.Series, special_words: Iterable[str] = ()) -> None:
        """Wrap `series`. Type inference ignores `special_words`, like missing values."""
        self.name = series.name
        self.is_categorical = isinstance(series.dtype, pl.Categorical | pl.Enum)
        self.values = simplify_dtype(series.alias("cell"))
        self._special_words = list(special_words)

    @cached_property
    def plain_numbers(self) -> pl.Series | None:
        """The numbers, if Polars reads every cell as one."""
        if self.values.dtype != pl.String:
            return self.values if self.values.dtype.is_numeric() else None
        for dtype in (pl.Int64, pl.Float64):
            is_possible = _cast_losslessly(self.values[:PROBE_SIZE], dtype) is not None
            if is_possible and (numbers := _cast_losslessly(self.values, dtype)) is not None:
                return numbers
        return None

    @cached_property
    def is_integer(self) -> bool:
        return self.plain_numbers is not None and self.plain_numbers.dtype.is_integer()

    @cached_property
    def uniform(self) -> UniformNumbers | None:
        """The column parsed in one style, if it is long and few values repeat."""
        cells = self.values
        is_long_text = cells.dtype == pl.String and cells.len() >= _MIN_UNIFORM_LENGTH
        if not is_long_text or self.plain_numbers is not None:
            return None
        return parse_uniform(cells, cells.gather_every(cells.len() // PROBE_SIZE).drop_nulls())

    @cached_property
    def spellings(self) -> Spellings:
        return Spellings(format_as_text(self.values))

    @property
    def distinct(self) -> pl.DataFrame:
        return self.spellings.table

    @cached_property
    def filled(self) -> pl.DataFrame:
        return self.distinct.filter(~self.is_blank) if self.is_blank.any() else self.distinct

    @cached_property
    def is_blank(self) -> pl.Series:
        return self.distinct["folded"].is_in(BLANK_WORDS | self._fold_special_words())

    @cached_property
    def number_tokens(self) -> NumberTokens:
        return NumberTokens.from_texts(self.filled["folded"])

    @cached_property
    def date_tokens(self) -> DateTokens:
        return DateTokens.from_texts(self.filled["folded"])

    @cached_property
    def filled_numbers(self) -> pl.Series | None:
        """The numbers, in no order, if every cell is a plain number or a blank such as `NA`."""
        if self.plain_numbers is not None:
            return self.plain_numbers.drop_nulls().drop_nans()
        probe = fold_text(self.values[:PROBE_SIZE].drop_nulls().unique())
        blank_words = BLANK_WORDS | self._fold_special_words()
        if _cast_losslessly(probe.filter(~probe.is_in(blank_words)), pl.Float64) is None:
            return None
        return _cast_losslessly(self.filled["folded"], pl.Float64)

    @cached_property
    def is_zero_padded(self) -> bool:
        return self.values.dtype == pl.String and self.values.str.contains(r"^0\d{5}$").any()

    def check_invalid(
        self, parsed: pl.Series, rule: ColumnRule, handled: Collection[str] = ()
    ) -> list[str]:
        """Reject or report each spelling that became missing. `parsed` follows `filled`.

        The folded texts in `handled` are accounted for by the caller.
        """
        if not parsed.has_nulls() and not self.is_blank.any():
            return []
        is_unhandled = ~pl.col("folded").is_in(list(handled))
        invalid = self.filled.filter(parsed.is_null()).filter(is_unhandled)
        if invalid.height and not rule.coerce_invalid:
            raise CellError(
                invalid["folded"][0],
                t"is not a valid {rule.type} "
                t"({format_count(int(invalid['rows'].sum()), 'such cell')}). Correct it, or pass "
                t"{OptionRef('types', {self.name: rule.type})} to read them as missing",
            )
        blanks = self.distinct.filter(self.is_blank).filter(is_unhandled)
        return describe_missing(pl.concat([blanks, invalid]))

    def _fold_special_words(self) -> set[str]:
        return set(fold_text(pl.Series(self._special_words))) if self._special_words else set()

    def find_row(self, folded: str) -> tuple[int, str]:
        """Return the first row that holds the value `folded`, and its text there."""
        spellings = self.distinct.filter(folded=folded)["cell"]
        texts = format_as_text(self.values)
        row = texts.is_in(spellings.implode()).arg_true()[0]
        return row, texts[row].strip()


def _cast_losslessly(texts: pl.Series, dtype: type[pl.DataType]) -> pl.Series | None:
    """Cast `texts` to `dtype`, or return None if a non-empty text would be lost."""
    values = texts.cast(dtype, strict=False)
    lost_count = values.null_count() - texts.null_count()
    return values if not lost_count or lost_count == (texts == "").sum() else None
