"""Labels and numeric codes that stand for a missing outcome, treatment or instrument."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats, Mask
from loanwright._runtime.exceptions import LoanwrightError, OptionRef, format_count, format_names
from loanwright.causal.options import EffectOptions, make_option_value_error
from loanwright.features.binning.special_codes import find_codes
from loanwright.io.raw import RawTable
from loanwright.io.targets import as_labels, normalize_labels

MISSING_CODE = re.compile(r"-?9+[789]?|77+|88+|-[178]")

_MISSING_LABEL = r"^(na|n/a|n\.a\.|nan|null|missing|unknown|not available|\.)$"
_UNOBSERVED_LABEL = (
    r"^(lost (to )?follow ?up|ltfu|attrit(ed|ion)|(don ?t|do not|not) know[n]?|dk|not sure|unsure"
    r"|pending|tbd|awaiting (outcome|result)|(refused|declined) to (answer|say)|prefer not to say"
    r"|no (answer given|data|outcome)|not (recorded|observed|reported|stated|applicable|surveyed))$"
)
_NEGATIVE_CODE = r"^-(9{2,}|9+[78]|7{2,}|8{2,})$"
_SENTINEL = re.compile(r"-?(9+[5-9]|7{3,}|8{3,})(\.99?)?|-(77|88|[1789])")
_UNMISTAKABLE_SENTINEL = re.compile(r"-?9{3,}(\.99?)?|-99")
_MAX_LEVELS = 20
_MAX_CODES = 3
_MAX_RARE_SHARE = 0.05
_MIN_CODE_ROWS = 3
_MIN_SENTINEL_GAP = 0.25
"""As a share of the range of the other values. A cap such as 999 lies closer to them."""


class MissingLabels:
    """Sets the missing labels of `coded` columns to null, unless an option names them as values.

    `mask_missing` runs before type inference, so that numeric columns stay numeric, and after it.
    """

    def __init__(
        self, coded: Collection[str], outcomes: Collection[str], options: EffectOptions
    ) -> None:
        self._coded, self._outcomes, self._ignored = coded, outcomes, options.ignore
        named = [*options.event, *options.non_event]
        if conflicts := set(normalize_labels(named)) & set(normalize_labels(options.ignore)):
            raise LoanwrightError(
                t"{OptionRef('ignore')} names {format_names(sorted(conflicts))}, and so does "
                t"{OptionRef('event')} or {OptionRef('non_event')}."
            )
        self._exempt = normalize_labels([*named, str(options.baseline)]).to_list()
        self._has_events = bool(options.event)
        self.labels: dict[str, list[str]] = {}
        """By outcome column, the labels that were set to null."""

    def mask_missing(self, frame: pl.DataFrame) -> pl.DataFrame:
        for name in sorted({*self._coded, *self._outcomes}):
            column, is_outcome = frame[name], name in self._outcomes
            is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
            has_labels = is_outcome and (self._ignored or self._has_events)
            if not is_text and not (has_labels and column.dtype.is_numeric()):
                continue
            candidates = column
            if column.dtype == pl.String and not has_labels:
                # No standard label has a digit, and a column of numbers may have millions of texts.
                candidates = column.filter(~column.str.contains("[0-9]"))
            distinct = as_labels(candidates, blanks=()).drop_nulls().unique().sort()
            if missing := distinct.filter(self._mark_missing(distinct, is_outcome)).to_list():
                is_kept = ~as_labels(column, blanks=()).is_in(missing)
                frame = frame.with_columns(pl.when(is_kept).then(column).alias(name))
                if is_outcome:
                    self.labels.setdefault(name, []).extend(missing)
        return frame

    def _mark_missing(self, labels: pl.Series, is_outcome: bool) -> pl.Series:
        keys = normalize_labels(labels)
        is_missing = keys.str.contains(_MISSING_LABEL)
        if is_outcome:
            words = keys.str.replace_all(r"[\W_]+", " ").str.strip_chars()
            is_missing |= words.str.contains(_UNOBSERVED_LABEL)
            is_missing |= keys.is_in(normalize_labels(self._ignored).to_list())
            if self._has_events:
                is_missing |= keys.str.contains(_NEGATIVE_CODE)
        return is_missing & ~keys.is_in(self._exempt)

    def check_ignored(self, raw: RawTable) -> None:
        """Reject a value of `ignore` that no row has."""
        masked = normalize_labels([label for labels in self.labels.values() for label in labels])
        for value, key in zip(self._ignored, normalize_labels(self._ignored), strict=True):
            if key not in masked:
                levels = as_labels(raw.frame[min(self._outcomes)], ()).drop_nulls().unique().sort()
                raise make_option_value_error("ignore", value, levels)

    def describe(self) -> list[str]:
        return [
            f"In {name}, {format_names(labels)} counts as missing."
            for name, labels in self.labels.items()
        ]


def check_missing_codes(column: pl.Series, is_treatment: bool) -> None:
    """Reject a code such as 99 or -999, which would be fitted as a quantity."""
    has_few_values = column.head(1000).n_unique() <= _MAX_LEVELS + _MAX_CODES
    if not has_few_values and not (column.dtype.is_numeric() and _has_extreme_sentinel(column)):
        return
    counts = column.alias("value").value_counts().cast(pl.Float64, strict=False).sort("value")
    values, rows = counts.to_numpy().T
    if len(values) < 3 or np.isnan(values).any():
        return
    is_code = _mark_discrete_codes(values, rows, is_treatment)
    if not is_code.any() and not (is_code := _mark_sentinels(values, rows)).any():
        return
    ordinary, codes = values[~is_code], [f"{value:.15g}" for value in values[is_code]]
    ignore = t"Pass {OptionRef('ignore', codes)} to exclude those rows"
    advice = "Leave those cells empty" if is_treatment else ignore
    raise LoanwrightError(
        t"{column.name!r} is from {ordinary.min():g} to {ordinary.max():g}, but "
        t"{format_names(codes)} on {format_count(int(rows[is_code].sum()), 'row')}, which looks "
        t"like a code for missing. {advice}. If they are real values, pass "
        t"{OptionRef('types', {column.name: 'number'})}."
    )


def _has_extreme_sentinel(column: pl.Series) -> bool:
    values = column.cast(pl.Float64).to_numpy()
    return any(_SENTINEL.fullmatch(f"{value:.15g}") for value in (values.min(), values.max()))


def _match_values(pattern: re.Pattern[str], values: Floats) -> Mask:
    return np.array([bool(pattern.fullmatch(f"{value:.15g}")) for value in values], dtype=bool)


def _mark_sentinels(values: Floats, rows: Floats) -> Mask:
    """Flag the codes that have a sentinel's digits, and that no cap or tail explains."""
    # One row of -999 is enough to move a mean.
    is_unmistakable = _match_values(_UNMISTAKABLE_SENTINEL, values)
    codes = find_codes(values, np.where(is_unmistakable, rows.clip(_MIN_CODE_ROWS), rows))
    is_code = np.isin(values, codes) & _match_values(_SENTINEL, values)
    is_code |= is_unmistakable & (values < 0) & (values % 1 != 0)
    if len(ordinary := values[~is_code]) < 3:
        return np.zeros_like(is_code)
    gaps = np.maximum(ordinary[0] - values, values - ordinary[-1])
    is_distant = gaps > _MIN_SENTINEL_GAP * np.ptp(ordinary)
    is_impossible = (values <= -9) & (ordinary[0] >= 0)
    is_spike = (values < 0) & is_unmistakable & (rows >= _MIN_CODE_ROWS)
    # Among returns, -1 is a total loss.
    is_total_loss = (values == -1) & (ordinary[0] < 1)
    return np.asarray(is_code & (is_distant | is_impossible | is_spike) & ~is_total_loss)


def _mark_discrete_codes(values: Floats, rows: Floats, is_treatment: bool) -> Mask:
    """Flag the codes among a few whole numbers."""
    no_codes = np.zeros(len(values), dtype=bool)
    if len(values) > _MAX_LEVELS + _MAX_CODES or (values != values.round()).any():
        return no_codes
    is_binary, is_code = np.isin(values, (0, 1)), _match_values(MISSING_CODE, values)
    if is_binary.sum() == 2 and rows[~is_binary].sum() < _MAX_RARE_SHARE * rows.sum():
        is_code |= ~is_binary & is_treatment
    ordinary = values[~is_code]
    if len(ordinary) < 2 or (len(ordinary) > 2 and not is_treatment):
        return no_codes
    margin = 3 * np.ptp(ordinary)
    is_rare = rows < _MAX_RARE_SHARE * rows.sum()
    is_low = values < ordinary.min() - margin * ~(is_rare & is_treatment & (ordinary.min() >= 0))
    is_code &= is_low | (values > ordinary.max() + margin)
    is_code &= is_rare | (np.ptp(ordinary) == 1)
    # A count has small values between its usual ones and its extremes.
    return is_code if len(values) - len(ordinary) == is_code.sum() <= _MAX_CODES else no_codes
