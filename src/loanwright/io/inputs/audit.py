"""The check of a new file's inputs, for `score`, `monitor` and a regression's predictions.

A row that a model cannot use gets a warning, and a file that it cannot use is rejected.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Mask
from loanwright._runtime.exceptions import ErrorCollector, OptionRef, format_count, format_names
from loanwright.io.inputs.column_audit import ColumnAudit, Defect
from loanwright.io.inputs.fast_path import ParsedValues
from loanwright.io.inputs.profiles import InputProfile
from loanwright.io.rows import Values

ALL_BLANK = "every input is blank"
WARNING_SEPARATOR = "; "

_MAX_LISTED_WARNINGS = 5
_MAX_PYTHON_ROWS = 200
"""For fewer rows, a Polars query takes longer to start than Python takes to finish."""
_NO_WARNINGS = pl.Series("warnings", dtype=pl.String)


def list_defects(profile: InputProfile) -> list[Defect]:
    """Return the defects that make a value of this input unusable, in the order reported."""
    is_category = profile.rule.type == "category"
    applies = {
        Defect.BLANK: not profile.accepts_blanks,
        Defect.OUT_OF_RANGE: profile.limits is not None and not is_category,
        Defect.NEW_LEVEL: is_category and not profile.accepts_new_levels,
    }
    return [defect for defect, is_applicable in applies.items() if is_applicable]


def create_blank_warnings(height: int) -> pl.Series:
    return _NO_WARNINGS.clear(height)


@dataclass
class InputAudit:
    inputs: Mapping[str, InputProfile]
    """The columns to check. One that a batch lacks counts as missing."""
    needs_one_of: Collection[str] = ()
    """A row is unusable if all of these are missing, even if each alone is accepted."""
    columns: dict[str, ColumnAudit] = field(default_factory=dict)
    warning_counts: Counter[str] = field(default_factory=Counter)
    unusable_count: int = 0

    def check_batch(
        self, height: int, parsed: Mapping[str, ParsedValues], clean_names: Collection[str] = ()
    ) -> tuple[dict[str, Values], pl.Series | None]:
        """Return the columns as the model should read them, and each row's warnings if any has one.

        The `clean_names` columns are known to have no defect.
        """
        columns = {name: values for name, (values, _) in parsed.items()}
        warnings, blank_masks = dict[str, Mask](), dict[str, Mask]()
        for name, profile in self.inputs.items():
            if name in clean_names:
                continue
            if name in parsed:
                if name not in self.columns:
                    self.columns[name] = ColumnAudit(name, profile)
                columns[name], defects = self.columns[name].check_values(*parsed[name])
            else:
                defects = {Defect.BLANK: np.ones(height, dtype=bool)}
            blank_masks[name] = defects[Defect.BLANK]
            for defect in list_defects(profile):
                if defect in defects and defects[defect].any():
                    warnings[f"{name} {defect}"] = defects[defect]
        if self.needs_one_of and all(name in blank_masks for name in self.needs_one_of):
            is_empty = np.logical_and.reduce([blank_masks[name] for name in self.needs_one_of])
            if is_empty.any():
                warnings = {text: rows & ~is_empty for text, rows in warnings.items()}
                warnings[ALL_BLANK] = is_empty
        return columns, self._join_warnings(warnings) if warnings else None

    def _join_warnings(self, warnings: Mapping[str, Mask]) -> pl.Series:
        self.warning_counts.update({text: int(rows.sum()) for text, rows in warnings.items()})
        unusable = np.flatnonzero(np.logical_or.reduce(list(warnings.values())))
        self.unusable_count += len(unusable)
        if len(first_mask := next(iter(warnings.values()))) <= _MAX_PYTHON_ROWS:
            flags = zip(*(mask.tolist() for mask in warnings.values()), strict=True)
            lines = [WARNING_SEPARATOR.join(compress(warnings, row)) or None for row in flags]
            return pl.Series(_NO_WARNINGS.name, lines, pl.String)
        texts = [
            pl.when(pl.Series(rows[unusable])).then(pl.lit(text)) for text, rows in warnings.items()
        ]
        joined = pl.select(pl.concat_str(texts, separator=WARNING_SEPARATOR, ignore_nulls=True))
        indices = np.zeros(len(first_mask), dtype=np.intp)
        indices[unusable] = np.arange(1, len(unusable) + 1)
        return create_blank_warnings(1).append(joined.to_series()).gather(indices)

    def check_file(self, may_be_empty: Collection[str | None] = ()) -> None:
        """Reject a column that is in another unit, or is entirely missing."""
        errors = ErrorCollector()
        for name, column in self.columns.items():
            if change := column.describe_unit_change():
                errors.add(
                    t"{name!r} {change}. Give it in the same unit as in training (10.65% reads as "
                    t"0.1065), or pass {OptionRef('trust_scale')} if the values are right."
                )
            elif column.is_empty and name not in may_be_empty:
                errors.add(
                    t"{name!r} is blank on all {column.row_count:,} rows. Fill it in, or pass "
                    t"{OptionRef('trust_scale')} if no row has a value."
                )
        errors.raise_if_any()

    def describe_warnings(self, action: str) -> list[str]:
        """Return one note with the commonest warnings, or none if no row has one."""
        examples = {
            f"{name} {Defect.NEW_LEVEL}": f": {format_names(sorted(column.new_levels), 4)}"
            for name, column in self.columns.items()
        }
        causes = "; ".join(
            f"{text} ({format_count(count, 'row')}{examples.get(text, '')})"
            for text, count in (+self.warning_counts).most_common(_MAX_LISTED_WARNINGS)
        )
        return [f"{format_count(self.unusable_count, 'row')} {action}: {causes}."] if causes else []
