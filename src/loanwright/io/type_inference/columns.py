"""Infer one column's type and conventions, and convert it."""

from collections.abc import Hashable, Mapping
from functools import cached_property

import polars as pl

from loanwright.io.rules import ColumnRule
from loanwright.io.type_inference.cells import PROBE_SIZE, Cells
from loanwright.io.type_inference.conventions import Conventions, TypedColumn
from loanwright.io.type_inference.date_columns import convert_dates
from loanwright.io.type_inference.inference import infer_type
from loanwright.io.type_inference.label_columns import convert_labels, describe_unknown_amounts
from loanwright.io.type_inference.number_columns import SpecialValuePolicy, convert_numbers
from loanwright.io.type_inference.numbers import AMBIGUOUS_NUMBER


class RawColumn:
    """A raw column and its rule, which is inferred unless it is given."""

    def __init__(
        self,
        series: pl.Series,
        rule: ColumnRule | None,
        missing_codes: Mapping[str, float | None] | None = None,
        keeps_codes: bool = False,
    ) -> None:
        self.name, self.declared, missing_codes = series.name, rule is not None, missing_codes or {}
        # A rule with only the settings' word mappings can still gain special values.
        learns = rule is None or (keeps_codes and bool(rule.words))
        self.policy = SpecialValuePolicy(missing_codes, learns, keeps_codes)
        self.cells = Cells(series, [*missing_codes, *(rule.special_values if rule else ())])
        self.rule = rule or ColumnRule(type=infer_type(self.cells, keeps_codes))
        self._conversions: dict[Hashable, TypedColumn] = {}
        """Shared with copies, so that several passes over a file convert a column once."""

    @cached_property
    def evidence(self) -> Conventions:
        """The number and date conventions that this column proves."""
        if self.cells.values.dtype != pl.String:
            return Conventions()
        if self.rule.type == "date" and self.cells.plain_numbers is None:
            tokens = self.cells.date_tokens
            return Conventions(None, tokens.order, tokens.proves_years)
        if self.rule.type != "number" or self.cells.is_integer:
            return Conventions()
        if self.policy.missing_codes:
            return Conventions("point")  # The reader itself wrote these numbers as text.
        if self.cells.uniform:
            return Conventions(self.cells.uniform.decimal)
        if self.cells.plain_numbers is None:
            return Conventions(self.cells.number_tokens.decimal)
        for cells in (self.cells.values[:PROBE_SIZE], self.cells.values):
            pointed = cells.filter(cells.str.contains(".", literal=True))
            if not pointed.str.contains(AMBIGUOUS_NUMBER).all():
                return Conventions("point")
        return Conventions()

    @property
    def is_ambiguous(self) -> bool:
        """Whether the rest of the file could change how this column is read."""
        if self.cells.values.dtype != pl.String or self.evidence.decimal or self.evidence.dates:
            return False
        if self.rule.type == "date" and self.cells.plain_numbers is None:
            tokens = self.cells.date_tokens
            return bool(tokens.is_ambiguous.any() or tokens.has_short_years)
        is_marked = self.rule.type == "number" and not self.cells.is_integer
        return is_marked and bool(self.cells.values.str.contains(r"[.,]\d{3}").any())

    def convert(self, conventions: Conventions, delimiter: str | None) -> TypedColumn:
        uses_conventions = self.rule.type in ("number", "date")
        key = (conventions, self.evidence, delimiter) if uses_conventions else None
        if key not in self._conversions:
            self._conversions[key] = self._convert_cells(conventions, delimiter)
        return self._conversions[key]

    def _convert_cells(self, conventions: Conventions, delimiter: str | None) -> TypedColumn:
        cells, rule, evidence = self.cells, self.rule, self.evidence
        if rule.type == "number":
            column = convert_numbers(
                cells, rule, evidence.decimal, conventions.decimal, delimiter, self.policy
            )
        elif rule.type == "date":
            column = convert_dates(cells, rule, conventions, evidence.dates, self.declared)
        else:
            column = convert_labels(cells, rule)
            column.notes.extend(() if self.declared else describe_unknown_amounts(cells))
        return TypedColumn(column.values.alias(self.name), column.rule, column.notes)
