"""Read macroeconomic series, and weighted scenarios of them."""

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from loanwright._runtime import limits
from loanwright._runtime.arrays import Floats, Ints
from loanwright._runtime.exceptions import ErrorCollector, LoanwrightError, format_names
from loanwright.credit.book.macro_dates import (
    AMBIGUOUS_PERIOD,
    normalise_periods,
    resolve_centuries,
)
from loanwright.io.dtypes import format_as_text, simplify_dtype
from loanwright.io.options import ReadOptions
from loanwright.io.raw import RawTable
from loanwright.io.reader import convert_table
from loanwright.io.roles import RoleSpec, match_roles, rank_candidates
from loanwright.io.rows import as_floats
from loanwright.io.rules import ColumnRule
from loanwright.io.sources import Source, open_source
from loanwright.io.spelling import fold_text
from loanwright.io.type_inference.numbers import BLANK_WORDS

DEFAULT_SCENARIO = "base"
_WEIGHT_TOLERANCE = 1e-6
_NUMBER = r"^\W*\d[\d\W]*([eE][+-]?\d+)? ?(pct|pp|per ?cent|bps?|[efpr])?$"
_MISSING_VALUES = [*BLANK_WORDS, "..", "...", ":", "nd"]
"""With those of the World Bank, the OECD, Eurostat and the Federal Reserve."""
_ROW_INDEX_NAME = r"column_1|unnamed: 0|index"
_FUTURE_YEARS = {"macro": 15, "scenarios": 50}
"""The latest two-digit year, in years from today. A macro file may start in the 1940s."""
_PROBLEMS = {
    "date": "is not a valid date. Write it as 2024-03-31, 2024-03, 2024Q1 or 2024",
    "number": "is not a valid number. Correct it, or leave it blank",
}
_ROLES = {
    "date": RoleSpec(
        "date, observation date, time period, period, month, quarter, year, time", "date"
    ),
    "scenario": RoleSpec("scenario, scenario name, case", "category"),
    "weight": RoleSpec(
        "weight, scenario weight, probability, probability weight, weighting, prob", "number"
    ),
}


@dataclass(frozen=True)
class MacroSeries:
    months: Ints
    """Sorted, distinct month indices: one for each monthly, quarterly or annual row."""
    values: dict[str, Floats]
    """Each series by name; NaN where blank."""


@dataclass(frozen=True)
class Scenario:
    name: str
    weight: float
    series: MacroSeries


@dataclass(frozen=True)
class _MacroTable:
    raw: RawTable
    months: Ints
    values: dict[str, Floats]
    names: pl.Series | None
    weights: Floats | None

    def build_series(self, rows: Ints) -> MacroSeries:
        """Return the series in `rows`. Exact copies are counted once."""
        months, first, inverse = np.unique(
            self.months[rows], return_index=True, return_inverse=True
        )
        references = rows[first][inverse]
        for name, values in self.values.items():
            is_equal = np.isclose(values[rows], values[references], 0, 0, equal_nan=True)
            for index in np.flatnonzero(~is_equal)[:1]:
                year, month = divmod(self.months[rows[index]], 12)
                cells = " and ".join(
                    f"{values[row]:g} in {self.raw.format_location(int(row))}"
                    for row in (references[index], rows[index])
                )
                raise LoanwrightError(
                    f"{self.raw.origin.name} has conflicting rows for {year}-{month + 1:02}: "
                    f"{name!r} is {cells}. Keep one row for each month, quarter or year, and one "
                    "column for each series."
                )
        return MacroSeries(months, {name: x[rows[first]] for name, x in self.values.items()})


def read_macro(source: Source, reading: ReadOptions) -> MacroSeries:
    """Read a table of `date` and one column for each series."""
    table = _read_table(source, reading, _FUTURE_YEARS["macro"])
    if table.names is not None and table.names.n_unique() > 1:
        raise LoanwrightError(
            f"{table.raw.origin.name} has the scenarios "
            f"{format_names(table.names.unique(maintain_order=True))}, but a macro file must have "
            "one observed path. Give the historical values."
        )
    return table.build_series(np.arange(len(table.months)))


def read_scenarios(source: Source, reading: ReadOptions) -> list[Scenario]:
    """Read a macro table with `scenario` and `weight`. Without them it is one scenario."""
    table = _read_table(source, reading, _FUTURE_YEARS["scenarios"])
    file_name, errors, scenarios = table.raw.origin.name, ErrorCollector(), []
    names = table.names
    if names is None:
        if table.weights is not None and len(np.unique(table.weights[table.weights >= 0])) > 1:
            raise LoanwrightError(
                f"{file_name} has several weights but no column 'scenario'. Its columns are "
                f"{format_names(table.raw.frame.columns)}."
            )
        names = pl.repeat(DEFAULT_SCENARIO, len(table.months), eager=True)
    distinct = names.unique(maintain_order=True).to_list()
    limits.MACRO_SCENARIOS.check(len(distinct), file_name)
    if table.weights is None and len(distinct) > 1:
        raise LoanwrightError(
            f"{file_name} has the scenarios {format_names(distinct)} but no column 'weight'. "
            "Add one, with weights that sum to 1."
        )
    for name in distinct:
        rows = (names == name).arg_true().to_numpy().astype(np.intp)
        with errors.collect():
            weight = 1.0 if table.weights is None else _get_weight(table.weights[rows], name, table)
            scenarios.append(Scenario(name, weight, table.build_series(rows)))
    errors.raise_if_any()
    total = sum(scenario.weight for scenario in scenarios)
    if all(abs(total / expected - 1) > _WEIGHT_TOLERANCE for expected in (1, 100)):
        weights = ", ".join(f"{item.name!r} has {item.weight:g}" for item in scenarios)
        raise LoanwrightError(
            f"The scenario weights in {file_name} sum to {total:.7g}, and must sum to 1 or 100: "
            f"{weights}."
        )
    return [Scenario(item.name, item.weight / total, item.series) for item in scenarios]


def _get_weight(weights: Floats, name: str, table: _MacroTable) -> float:
    """Return the weight of scenario `name`, which may be written in only some of its rows."""
    distinct = np.unique(weights[~np.isnan(weights)])
    if len(distinct) == 1 and distinct[0] >= 0:
        return float(distinct[0])
    found = format_names(f"{weight:g}" for weight in distinct) or "blank"
    raise LoanwrightError(
        f"{table.raw.origin.name}: the weight of scenario {name!r} is {found}. Give each scenario "
        "one weight from 0 to 1."
    )


def _is_text(cells: pl.Series) -> bool:
    """Whether a column has words and no number, as one of remarks does."""
    if cells.dtype != pl.String:
        return False
    return cells.str.contains(r"\p{L}").any() and not cells.str.contains(_NUMBER).any()


def _find_series(frame: pl.DataFrame, roles: dict[str, str]) -> list[str]:
    """Return the columns of numbers, except calendar fields and a saved row index."""
    excluded = {*roles.values(), *rank_candidates(_ROLES["date"], frame.columns, ())}
    if re.fullmatch(_ROW_INDEX_NAME, frame.columns[0], re.IGNORECASE):
        excluded.add(frame.columns[0])
    return [cells.name for cells in frame if cells.name not in excluded and not _is_text(cells)]


def _reject_cells(raw: RawTable, column: str, is_invalid: pl.Series, problem: str) -> None:
    for row in is_invalid.arg_true()[:1]:
        text = format_as_text(raw.frame[column])[row]
        value = f": {format_names([text])}" if text else ""
        raise LoanwrightError(
            f"{raw.origin.name}, {raw.format_location(row)}, column {column!r}{value} {problem}."
        )


def _read_table(source: Source, reading: ReadOptions, max_future_years: int) -> _MacroTable:
    raw = open_source(source, reading)
    raw = replace(raw, frame=raw.frame.with_columns(map(simplify_dtype, raw.frame)))
    file_name, columns = raw.origin.name, raw.frame.columns
    roles = match_roles(_ROLES, columns, ())
    if "date" not in roles:
        raise LoanwrightError(
            f"{file_name} has no column 'date'. Its columns are {format_names(columns)}. Give it "
            "one row for each date, and one column for each series."
        )
    series_names = _find_series(raw.frame, roles)
    if not series_names or not raw.frame.height:
        raise LoanwrightError(f"{file_name} has no series: it needs a column of numbers.")
    limits.MACRO_SERIES.check(len(series_names), file_name)
    periods = normalise_periods(raw.frame, roles["date"])
    is_ambiguous = format_as_text(periods).str.contains(AMBIGUOUS_PERIOD)
    _reject_cells(raw, periods.name, is_ambiguous, _PROBLEMS["date"])
    # Invalid cells are rejected below: the converter suggests `types`, which this file ignores.
    rules = {name: ColumnRule(type="number", coerce_invalid=True) for name in series_names}
    for role, name in roles.items():
        rules[name] = ColumnRule(type=_ROLES[role].type or "text", coerce_invalid=True)
    normalised = replace(raw, frame=raw.frame.with_columns(periods))
    frame = convert_table(normalised, reading, rules, rules).frame
    for name, rule in rules.items():
        missing_values = [*_MISSING_VALUES, *raw.missing_codes.get(name, ())]
        is_filled = ~fold_text(format_as_text(raw.frame[name])).is_in(missing_values)
        if rule.type in _PROBLEMS:
            _reject_cells(raw, name, frame[name].is_null() & is_filled, _PROBLEMS[rule.type])
    by_role = {role: frame[name] for role, name in roles.items()}
    for role in sorted(by_role.keys() - {"weight"}):
        problem = f"is blank. Give every row a {role}"
        _reject_cells(raw, roles[role], by_role[role].is_null(), problem)
    return _MacroTable(
        raw,
        resolve_centuries(as_floats(by_role["date"]).astype(np.intp), periods, max_future_years),
        {name: as_floats(frame[name]) for name in series_names},
        by_role.get("scenario"),
        as_floats(by_role["weight"]) if "weight" in by_role else None,
    )
