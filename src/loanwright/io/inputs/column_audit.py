"""Check one column of a new file against what a model learned, a batch at a time."""

from collections import Counter
from enum import StrEnum

import numpy as np

from loanwright._runtime import limits
from loanwright._runtime.arrays import Floats, Mask
from loanwright._runtime.exceptions import LoanwrightError
from loanwright.io.inputs.profiles import MIN_MEDIAN_COUNT, InputProfile, Magnitudes
from loanwright.io.names import split_words
from loanwright.io.rows import Labels, Values
from loanwright.io.type_inference.units import TIME_UNITS

_MAX_RATIO = 30.0
"""About the geometric mean of scale errors of 10 and 100."""
_MAX_TAIL_RATIO = 6.0
"""For a median that is also in a tail of the training values, as a monthly income would be."""
_UNIT_FACTORS = (0.001, 0.01, 100.0, 1000.0)
_MAX_BLANK_SHARE, _MAX_BLANK_P_VALUE = 0.9, 1e-6
_MAX_ZERO_SHARE = 0.2
_MIN_UNANIMOUS_ROWS = 3
_SAMPLE_SIZE = 2_000


class Defect(StrEnum):
    """Why a model cannot use a value. Each follows the column's name in a warning."""

    BLANK = "is blank"
    OUT_OF_RANGE = "is far outside its range in training"
    NEW_LEVEL = "has a level that was not seen in training"


class ColumnAudit:
    def __init__(self, name: str, profile: InputProfile) -> None:
        self.name, self.profile = name, profile
        self.row_count = self.blank_count = self.out_of_range_count = 0
        self.new_levels = Counter[str]()
        self._units: set[str | None] = set()
        self._sample: Floats = np.empty(0)
        self._stride = 1

    def check_values(self, values: Values, unit: str | None) -> tuple[Values, dict[Defect, Mask]]:
        """Return `values` as the model should read them, and the rows with each defect."""
        if isinstance(values, Labels):
            values, defects = self._check_labels(values)
        else:
            self._record_sizes(values, unit)
            values, defects = self._check_numbers(values)
        self.row_count += len(values)
        self.blank_count += int(np.count_nonzero(defects[Defect.BLANK]))
        return values, defects

    def _check_numbers(self, values: Floats) -> tuple[Floats, dict[Defect, Mask]]:
        defects: dict[Defect, Mask] = {Defect.BLANK: np.isnan(values)}
        if bounds := self.profile.limits:
            is_outside = (values < bounds[0]) | (values > bounds[1])
            for code in self.profile.codes:
                is_outside &= values != code
            if is_outside.any():
                defects[Defect.OUT_OF_RANGE] = is_outside
                self.out_of_range_count += int(is_outside.sum())
                values = np.where(is_outside, np.nan, values)
        return values, defects

    def _check_labels(self, labels: Labels) -> tuple[Labels, dict[Defect, Mask]]:
        labels, known_levels = respell_labels(labels, self.profile), self.profile.levels
        defects = {Defect.BLANK: labels.is_missing}
        if not known_levels.issuperset(filter(None, labels.levels)):
            is_new = labels.map_levels(dict.fromkeys(known_levels, False), False, True)
            defects[Defect.NEW_LEVEL] = is_new
            counts = np.bincount(labels.codes[is_new]).tolist()
            for level, count in zip(labels.levels, counts, strict=False):
                is_kept = level in self.new_levels or len(self.new_levels) < limits.LEVELS.maximum
                if level and count and is_kept:
                    self.new_levels[level] += count
        return labels, defects

    def _record_sizes(self, values: Floats, unit: str | None) -> None:
        # An even sample of the whole file: the stride doubles whenever it grows too large.
        while len(self._sample) + len(values) // self._stride > 2 * _SAMPLE_SIZE:
            self._sample, self._stride = self._sample[::2], 2 * self._stride
        self._sample = np.concatenate([self._sample, sampled := values[:: self._stride]])
        if (np.abs(sampled) > 0).any():
            self._units.add(unit)
        if len(self._units) > 1 and ("%" in self._units or len(self._units - {None}) > 1):
            units = " and ".join(sorted(unit or "no unit" for unit in self._units))
            raise LoanwrightError(f"{self.name!r} mixes {units}. Use one unit throughout.")

    @property
    def is_empty(self) -> bool:
        """Whether every row is missing, significantly more often than in training."""
        if not self.blank_count == self.row_count >= MIN_MEDIAN_COUNT:
            return False
        share = self.profile.blank_share or 0.0
        return share < _MAX_BLANK_SHARE and share**self.row_count < _MAX_BLANK_P_VALUE

    def _is_zero_filled(self) -> bool:
        """Whether a quantity that is rarely 0 has 0 throughout, as a failed feed gives."""
        sizes, zero_share = self.profile.sizes, self.profile.zero_share
        if not sizes or sizes.smallest == sizes.largest or zero_share is None:
            return False
        values = self._sample[~np.isnan(self._sample)]
        return zero_share < _MAX_ZERO_SHARE and len(values) >= MIN_MEDIAN_COUNT and not values.any()

    def describe_unit_change(self) -> str | None:
        """Return how the column shows another unit, such as percent for fractions."""
        training_sizes, learned_unit = self.profile.sizes, self.profile.rule.unit
        unit = next(iter(self._units - {None}), None)
        if unit in TIME_UNITS and not learned_unit:
            # Bare numbers were in the unit that the column is named for.
            named_units = list(filter(None, map(TIME_UNITS.get, split_words(self.name))))
            learned_unit = unit if unit in named_units else next(iter(named_units), None)
        if unit and learned_unit and unit != learned_unit:
            return f"is in {unit}, but the model learned it in {learned_unit}"
        if not self.profile.span or not len(sizes := self.profile.select_magnitudes(self._sample)):
            problem = "is 0 on every row, as it seldom was in training"
            return problem if self._is_zero_filled() else None
        largest = max(map(abs, self.profile.span))
        typical = training_sizes.median if training_sizes else largest
        sizes.partition(middle := (len(sizes) - 1) // 2)
        median = float(sizes[middle])
        lost_sign = learned_unit == "%" and unit is None and median > 2 * largest
        gained_sign = learned_unit is None and unit == "%" and typical > 1
        is_rescaled = training_sizes and _is_rescaled(sizes, median, training_sizes)
        if lost_sign or gained_sign or is_rescaled:
            return (
                f"is on another scale: its typical value reads as {median:,.4g}, and the model "
                f"learned {typical:,.4g}"
            )
        return None


def respell_labels(labels: Labels, profile: InputProfile) -> Labels:
    """Return `labels` with each equivalent spelling of a level replaced by the model's own."""
    levels = list(labels.levels)
    for index, level in enumerate(levels):
        if level is not None and level not in profile.levels:
            levels[index] = profile.aliases.get(level.lower(), level)
    return Labels(labels.codes, tuple(levels))


def _is_rescaled(sizes: Floats, median: float, training: Magnitudes) -> bool:
    row_count = len(sizes)
    ratio = max(median / training.median, training.median / median)
    if row_count >= MIN_MEDIAN_COUNT:
        low, high = training.central or (training.median / 8, training.median * 8)
        return ratio > _MAX_RATIO or (ratio > _MAX_TAIL_RATIO and not low <= median <= high)

    def is_in_range(size: float) -> bool:
        return training.smallest <= size <= training.largest

    # A few rows show a change of unit only if undoing one explains them. 9999 is a sentinel.
    is_explained = any(is_in_range(median * factor) for factor in _UNIT_FACTORS)
    is_sentinel = set(f"{median:.15g}") == {"9"}
    nearest_ratio = max(sizes.min() / training.median, training.median / sizes.max())
    is_unanimous = row_count >= _MIN_UNANIMOUS_ROWS and nearest_ratio > _MAX_RATIO
    is_unusual = is_unanimous or not is_in_range(median)
    return bool(ratio > _MAX_RATIO and is_explained and is_unusual and not is_sentinel)
