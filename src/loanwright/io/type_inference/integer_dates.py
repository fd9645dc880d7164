"""Dates stored as numbers: packed digits such as 20190301, or a count from an epoch."""

import datetime as dt
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from loanwright._runtime.arrays import Floats
from loanwright._runtime.exceptions import LoanwrightError, OptionRef, join_messages
from loanwright.io.dtypes import add_to_epoch
from loanwright.io.names import is_measure_name, split_name
from loanwright.io.options import EPOCHS, DateOrder
from loanwright.io.personal_data import is_birth_name
from loanwright.io.type_inference.dates import compute_latest_date, is_future_name

_ORDERS: dict[str, DateOrder] = {"Y": "year-first", "D": "day-first", "M": "month-first"}
_LAYOUTS = (
    *(["YYYYMMDDhhmmss"], ["YYYYMMDDhhmm"], ["YYYYMMDD"], ["DDMMYYYY", "MMDDYYYY"]),
    *(["YYYYJJJ"], ["CYYMMDD"], ["YYYYMM"], ["MMYYYY"], ["YYMMDD", "DDMMYY", "MMDDYY"], ["YYYY"]),
)
"""In order of preference; those in one list are equally likely. J is the day of the year, and C
is IBM's century digit."""
_UNMISTAKABLE_FORMATS = ("YYYYMMDDhhmmss", "YYYYMMDD", "seconds")
_PLACEHOLDERS = [
    *(0, -1, 99_999, 999_999, 9_999_999, 99_999_999, 999_912, 99_991_231, 31_129_999, 12_319_999),
    *(10_000_101, 99_991_231_000_000, 99_991_231_235_959, 2**31 - 1),
    # 9999-12-31 as days from each epoch, and as Unix time.
    *((dt.date.max - epoch).days for epoch in EPOCHS.values()),
    *(
        seconds * 1000**power
        for seconds in (253_402_214_400, 253_402_300_799)
        for power in (0, 1, 2)
    ),
]
_MAX_DAY_COUNT = 200_000
_MIN_DAY_COUNT = 3_000
"""Smaller numbers under a date's name may be years, or days of the month."""
_MIN_SECOND_COUNT = 1e8
_MAX_SECOND_COUNT = 2e10
_SPREADSHEET_EPOCHS = (EPOCHS["excel"], EPOCHS["excel-1904"])
_PROBE_SIZE = 200

_DATE_WORDS = {"date", "dt", "dob", "datetime", "timestamp", "fecha", "datum"}
_DATE_NAMES = {
    *("start", "issued", "originated", "opened", "vintage"),
    *("issue month", "origination month"),
}
_EVENT_WORDS = {
    *("at", "on", "ts", "time", "epoch", "unix", "utc", "day", "when", "created", "updated"),
    *("issue", "issued", "origination", "originated", "disbursed", "disbursement", "approved"),
    *("funded", "booked", "opened", "closed", "defaulted", "maturity", "start", "end", "due"),
}
_DURATION_WORDS = {"to", "diff", "gap", "delta", "lag", "elapsed", "duration"}
_DISTANT_WORDS = {"dob", "earliest", "oldest", "since", "first", "founded", "opened", "built"}


class IntegerDateError(LoanwrightError):
    """The numbers of a column are not dates in any one format."""


@dataclass(frozen=True)
class IntegerFormat:
    name: str
    """A layout of digits, `days`, or `seconds`, which includes their fractions down to ns."""
    epoch: dt.date | None = None

    def describe(self) -> str:
        unit = "a time" if self.name == "seconds" else self.name
        return f"{unit} since {self.epoch}" if self.epoch else self.name

    def parse(self, numbers: pl.Series, column_name: str) -> pl.Series:
        """Return datetimes, null where a number is a placeholder or does not fit."""
        values = numbers.cast(pl.Float64).to_numpy()
        values = np.where(find_placeholder_numbers(values), np.nan, values)
        if self.epoch is None:
            return pl.Series(_unpack_digits(values, self.name, column_name))
        if self.name == "days":
            # A serial's fraction is a time of day.
            days = np.where(np.abs(values) < _MAX_DAY_COUNT, values, np.nan)
            return add_to_epoch(self.epoch, pl.Series(days, nan_to_null=True), "D")
        return add_to_epoch(self.epoch, pl.Series(_scale_to_seconds(values), nan_to_null=True), "s")


@dataclass(frozen=True)
class IntegerHints:
    """Evidence of a column's date format besides its numbers."""

    order: DateOrder | None = None
    epoch: dt.date | None = None
    """Both from the user's options."""
    file_epoch: dt.date | None = None
    learned: IntegerFormat | None = None
    """The format of the training file."""
    is_zero_padded: bool = False


def find_placeholder_numbers(values: Floats) -> NDArray[np.bool_]:
    return np.isin(values, np.array(_PLACEHOLDERS, dtype=float))


def is_date_name(name: str) -> bool:
    """Whether a column of this name might hold dates as numbers."""
    name_words = set(split_name(name))
    is_duration = not _DURATION_WORDS.isdisjoint(name_words)
    date_words = {*_DATE_WORDS, *_EVENT_WORDS, "d", "vintage"}
    return not is_duration and not name_words.isdisjoint(date_words)


def has_integer_dates(numbers: pl.Series, name: str, is_zero_padded: bool) -> bool:
    """Whether a column that `is_date_name` must be read as dates, or rejected."""
    values, name_words = _select_values(numbers), split_name(name)
    is_participle = name_words[-1] in ("at", "on") and "".join(name_words[:-1]).endswith("ed")
    is_explicit = is_participle or not _DATE_WORDS.isdisjoint(name_words)
    is_likely = is_explicit or "d" in name_words or " ".join(name_words) in _DATE_NAMES
    if not len(values):
        return is_explicit and bool((numbers > _MIN_DAY_COUNT).any())
    if np.abs(values).max() < _MIN_DAY_COUNT:
        return False
    is_likely &= not is_measure_name(name)
    if is_likely and (is_explicit or (values.min() >= 10_000 and values.max() <= 60_000)):
        return True
    try:
        integer_format = infer_format(numbers, name, IntegerHints(is_zero_padded=is_zero_padded))
    except IntegerDateError:
        return False
    dates = integer_format.parse(pl.Series(values), name)
    # An amount such as 900,000,000 is round, and a time only if it is a midnight.
    is_round = (values % 1000 == 0) & (values % 86_400 != 0) & (values < _MAX_SECOND_COUNT)
    is_amount = integer_format.name == "seconds" and is_round.mean() > 0.5
    if dates.has_nulls() or integer_format.name == "days" or is_amount:
        return False
    is_unmistakable = integer_format.name in _UNMISTAKABLE_FORMATS and not is_measure_name(name)
    return is_likely or (is_unmistakable and bool((dates.dt.year() >= 1990).all()))


def infer_format(numbers: pl.Series, name: str, hints: IntegerHints) -> IntegerFormat:
    """Return the format that `numbers` are in, or raise if none fits or two do."""
    values = _select_values(numbers)
    if not len(values):
        return hints.learned or IntegerFormat("YYYYMMDD")
    learned = None if hints.order else hints.learned
    if learned and not learned.epoch and _compute_fit(values, learned.name, name) == 1:
        return learned
    for min_share in (1, 0.75):
        for layouts in _list_layouts(values, hints):
            shares = {layout: _compute_fit(values, layout, name) for layout in layouts}
            best = max(min_share, *shares.values())
            if fitting := [layout for layout in layouts if shares[layout] >= best]:
                return IntegerFormat(_choose_layout(fitting, values, name, hints.order))
        if np.abs(values).max() < _MAX_DAY_COUNT // 2:
            break
    return _infer_count(values, name, hints)


def _select_values(numbers: pl.Series) -> Floats:
    """Return the distinct numbers but placeholders; of many, a sample with the extremes."""
    values = np.unique(numbers.cast(pl.Float64).drop_nulls().to_numpy())
    values = values[np.isfinite(values) & ~find_placeholder_numbers(values)]
    if len(values) > 10 * _PROBE_SIZE:
        values = values[np.linspace(0, len(values) - 1, 10 * _PROBE_SIZE).astype(int)]
    return np.asarray(values)


def _list_layouts(values: Floats, hints: IntegerHints) -> Iterator[list[str]]:
    largest = values.max()
    # Many serials, spread over months, are never all valid as YYMMDD by chance.
    is_spread = len(values) >= 20 and np.ptp(values) > 500 and not _has_serial_digits(values)
    is_packed = hints.is_zero_padded or (is_spread and not hints.epoch)
    for layouts in _LAYOUTS:
        digit_count = len(layouts[0])
        may_lose_zero = layouts[0] in ("DDMMYYYY", "YYMMDD", "MMYYYY")
        is_short = may_lose_zero and (is_packed or digit_count == 8)
        if not 10 ** (digit_count - 1 - is_short) <= largest < 10**digit_count:
            continue
        # 190301 is 2019-03-01, and not January 1903.
        if (layouts == ["YYYYMM"] and largest < 195_000) or (digit_count == 4 and hints.epoch):
            continue
        yield layouts


def _has_serial_digits(values: Floats) -> bool:
    """Whether only a count explains the digits. Serials of 2010 to 2017 are all valid as MMDDYY.

    They would then share one month or day, and have years from all over a century. As YYMMDD, the
    last two digits are days, which leave a gap of over 50.
    """
    endings = np.unique(values % 100)
    largest_gap = np.diff(endings, append=endings[0] + 100).max()
    return bool(np.ptp(values // 10_000) == 0 and largest_gap < 50)


def _compute_fit(values: Floats, layout: str, name: str) -> float:
    return float((~np.isnat(_unpack_digits(values, layout, name))).mean())


def _choose_layout(layouts: list[str], values: Floats, name: str, order: DateOrder | None) -> str:
    layouts = [layout for layout in layouts if _ORDERS.get(layout[0]) == order] or layouts
    first, *others = (_unpack_digits(values, layout, name) for layout in layouts)
    if not all(np.array_equal(first, dates, equal_nan=True) for dates in others):
        options = (OptionRef("dates", _ORDERS[layout[0]]) for layout in layouts)
        advice = join_messages(" or ", options)
        raise IntegerDateError(t"could be {' or '.join(layouts)}. Pass {advice}")
    return layouts[0]


def _infer_count(values: Floats, name: str, hints: IntegerHints) -> IntegerFormat:
    size, learned = np.abs(values).max(), hints.learned
    unit = "days" if size < _MAX_DAY_COUNT else "seconds"
    fallback = t"{OptionRef('types', {name: 'number'})} if it is not a date"
    if unit == "seconds" and size < _MIN_SECOND_COUNT:
        raise IntegerDateError(t"is not a date in any known format. Correct it, or pass {fallback}")
    if hints.epoch and (unit == "days" or hints.epoch not in _SPREADSHEET_EPOCHS):
        return IntegerFormat(unit, hints.epoch)
    learned_epoch = learned.epoch if learned and learned.name == unit else None
    if unit == "days":
        default_epoch = hints.file_epoch or EPOCHS["excel"]
    else:
        is_spss = values.min() > 1e10 and size < _MAX_SECOND_COUNT
        default_epoch = EPOCHS["spss" if is_spss else "unix"]
    is_birth = is_birth_name(name) or "dob" in split_name(name)
    is_distant = is_birth or not _DISTANT_WORDS.isdisjoint(split_name(name))
    next_year = dt.date.today().year + 1
    last_year = 2100 if is_future_name(name) else next_year
    attempts = [(default_epoch, 1970 if is_birth else 1980, 2100 if unit == "days" else last_year)]
    if learned_epoch in _SPREADSHEET_EPOCHS and is_distant:
        attempts.append((default_epoch, 1900, next_year))
    elif learned_epoch and learned_epoch not in _SPREADSHEET_EPOCHS:
        attempts.insert(0, (learned_epoch, 1900 if is_distant else 1980, last_year))
    for epoch, low, high in attempts:
        years = IntegerFormat(unit, epoch).parse(pl.Series(values), name).dt.year().to_numpy()
        if years.min() >= 1900 and low <= years.max() <= high:
            return IntegerFormat(unit, epoch)
    years = IntegerFormat(unit, default_epoch).parse(pl.Series(values), name).dt.year().to_numpy()
    raise IntegerDateError(
        t"is no plausible date: as {unit} since {default_epoch}, the column runs from "
        t"{years.min()} to {years.max()}. Name day 0 with {OptionRef('epoch', 'sas')} (1960, as "
        t"in Stata too), {OptionRef('epoch', 'unix')} (1970) or {OptionRef('epoch', 'excel')} "
        t"(1899), or pass {fallback}"
    )


def _scale_to_seconds(values: Floats) -> Floats:
    """Take each count in the unit, from s to ns, that its size implies."""
    sizes = np.abs(np.nan_to_num(values, posinf=0, neginf=0))
    powers = np.searchsorted(_MAX_SECOND_COUNT * 1000.0 ** np.arange(3), sizes)
    # Near the epoch a size says nothing, so there the largest count decides.
    is_distinctive = sizes / 1000.0**powers > 6 * _MIN_SECOND_COUNT
    is_mixed = is_distinctive[sizes > 0].all()
    return np.asarray(values / 1000.0 ** (powers if is_mixed else powers.max(initial=0)))


def _unpack_digits(values: Floats, layout: str, name: str) -> NDArray[Any]:
    """Return `values` as datetime64 under `layout`, with NaT for those that it does not fit."""
    is_valid = (values > 0) & (values < 10.0 ** len(layout)) & (values == np.floor(values))
    numbers, fields = np.where(is_valid, values, 0).astype(np.int64), {}
    for run in re.finditer(r"(.)\1*", layout):
        fields[run[1]] = numbers // 10 ** (len(layout) - run.end()) % 10 ** len(run[0])
    year, month, day = fields["Y"], fields.get("M", 1), fields.get("D", fields.get("J", 1))
    if "C" in fields:
        year = year + 1900 + 100 * fields["C"]
    elif "YYYY" not in layout:
        is_past = (2000 + year) * 10_000 + month * 100 + day <= compute_latest_date(name)
        year = year + np.where(is_past, 2000, 1900)
    start = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    end = start + np.timedelta64(12 if "J" in fields else 1, "M")
    dates = start.astype("datetime64[D]") + np.asarray(day - 1).astype("timedelta64[D]")
    hour, minute, second = (fields.get(letter, 0) for letter in "hms")
    is_valid &= (year >= 1900) & (year <= 2100) & (month >= 1) & (month <= 12)
    is_valid &= (day >= 1) & (dates < end) & (hour < 24) & (minute < 60) & (second < 60)
    times = np.asarray(3600 * hour + 60 * minute + second).astype("timedelta64[s]")
    return np.where(is_valid, (dates + times).astype("datetime64[us]"), np.datetime64("NaT", "us"))
