"""Check scenarios against a model, and turn them into shifts of its hazards."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from loanwright._runtime.arrays import Floats
from loanwright._runtime.exceptions import ErrorCollector, LoanwrightError, OptionRef, format_names
from loanwright.credit.book.economy import DEFAULT_SCENARIO, MacroSeries, Scenario
from loanwright.credit.provisions.options import ProvisionOptions
from loanwright.credit.survival.dynamic_projection import MAX_MONTH_COUNT
from loanwright.credit.survival.macro import MacroModel, MacroShifts, ObservedSeries
from loanwright.io.names import find_column
from loanwright.io.rows import to_month_index

_MAX_SCALE_RATIO = 30
"""A series in percent is 100 times the same one as a fraction."""

_SCALE_ADVICE = (
    t"Give it in the same unit (5% reads as 0.05), or pass {OptionRef('trust_scale')} if the "
    t"values are right."
)
_MAX_START_MONTHS = 12
_MAX_ANNUAL_RATIO = 1.6
"""Bounds the move of an index in a year, above the 35% fall of a severe house price stress."""


@dataclass(frozen=True)
class WeightedShifts:
    names: list[str]
    weights: Floats
    shifts: MacroShifts
    """By scenario and month."""
    notes: list[str]


def match_series(
    scenarios: Sequence[Scenario], macro: MacroModel | None, trust_scale: bool
) -> list[Scenario]:
    """Return `scenarios` with exactly the series of `macro`, under its names."""
    if macro is None:
        raise LoanwrightError(
            t"This model has no link to the economy, so {OptionRef('scenarios')} would change "
            t"nothing. Omit it, or rerun the study with {OptionRef('macro')}."
        )
    errors, matched = ErrorCollector(), []
    for scenario in scenarios:
        given = {key: x for key, x in scenario.series.values.items() if not np.isnan(x).all()}
        columns = {name: find_column(name, given) for name in macro.series_names}
        if absent := [name for name, column in columns.items() if column is None]:
            errors.add(
                f"Scenario {scenario.name!r} lacks the series {format_names(absent)}, which the "
                "model needs. Add its values to the scenarios file."
            )
        values = {name: given[column] for name, column in columns.items() if column}
        matched.append(replace(scenario, series=MacroSeries(scenario.series.months, values)))
    errors.raise_if_any()
    for name, observed in () if trust_scale else macro.observed.items():
        expected = max(map(abs, observed.values))
        actual = max(np.nanmax(np.abs(item.series.values[name])) for item in matched)
        if expected and actual and not 1 / _MAX_SCALE_RATIO < actual / expected < _MAX_SCALE_RATIO:
            errors.add(
                t"The series {name!r} reaches {actual:g} in the scenarios, and {expected:g} in the "
                t"study. {_SCALE_ADVICE}"
            )
            continue
        for scenario in matched:
            with errors.collect():
                _check_median_scale(scenario, name, observed.values)
                if name in macro.index_names:
                    _check_index_base(scenario, name, observed)
    errors.raise_if_any()
    return matched


def _check_median_scale(scenario: Scenario, name: str, observed: Sequence[float]) -> None:
    """Detect a unit that the maxima miss, due to an observed outlier or to another scenario."""
    values = np.abs(scenario.series.values[name])
    actual, expected = np.nanmedian(values), np.median(np.abs(observed))
    # A policy rate can move to or from zero, so the latest value must be out of scale too.
    low, high = sorted((expected, abs(observed[-1])))
    if 0 < np.nanmax(values) * _MAX_SCALE_RATIO < low or 0 < high * _MAX_SCALE_RATIO < actual:
        raise LoanwrightError(
            t"The series {name!r} has a median magnitude of {actual:g} in scenario "
            t"{scenario.name!r}, and {expected:g} in the study. {_SCALE_ADVICE}"
        )


def _check_index_base(scenario: Scenario, name: str, observed: ObservedSeries) -> None:
    """Detect an index on another base, which would read as a crash or a boom in one step."""
    first = np.flatnonzero(~np.isnan(values := scenario.series.values[name]))[0]
    month = scenario.series.months[first]
    expected = np.interp(month, observed.months, observed.values)
    limit = _MAX_ANNUAL_RATIO ** max(np.abs(month - observed.months).min() / 12, 1)
    if not expected / limit < values[first] < expected * limit:
        raise LoanwrightError(
            t"The index {name!r} starts at {values[first]:g} in scenario {scenario.name!r}, and "
            t"ended at {expected:g} in the study. Give it on the same base, or pass "
            t"{OptionRef('trust_scale')} if the values are right."
        )


def build_shifts(
    scenarios: Sequence[Scenario],
    macro: MacroModel | None,
    as_of: dt.date,
    options: ProvisionOptions,
) -> WeightedShifts:
    """With no `scenarios`, there is one in which the economy reverts to its long-run mean."""
    month, notes = to_month_index(as_of), []
    if macro is None:
        no_shift = np.zeros((1, MAX_MONTH_COUNT))
        return WeightedShifts(
            [DEFAULT_SCENARIO], np.ones(1), MacroShifts(no_shift, no_shift, no_shift), []
        )
    for scenario in scenarios:
        _check_dates(scenario, as_of)
    if scenarios and not macro.series_names:
        notes.append("The study found no effect of the economy, so every scenario has one ECL.")
    elif macro.series_names and not scenarios:
        notes.append(
            f"With no {OptionRef('scenarios')}, the economy goes from its last known values to "
            f"its long-run mean in {options.reversion} months."
        )
    series: list[MacroSeries | None] = [scenario.series for scenario in scenarios]
    paths = [
        macro.compute_shifts(item, month, MAX_MONTH_COUNT, options.reversion)
        for item in series or [None]
    ]
    return WeightedShifts(
        [scenario.name for scenario in scenarios] or [DEFAULT_SCENARIO],
        np.array([scenario.weight for scenario in scenarios] or [1.0]),
        MacroShifts(*np.stack(paths, axis=1)),
        notes,
    )


def _check_dates(scenario: Scenario, as_of: dt.date) -> None:
    months = scenario.series.months
    # A row may be dated at the start of the quarter or the year that it stands for.
    if months[-1] + np.diff(months).min(initial=12) <= to_month_index(as_of):
        year, month = divmod(months[-1], 12)
        raise LoanwrightError(
            t"Scenario {scenario.name!r} ends in {year}-{month + 1:02}, before the reporting date "
            t"{as_of}. Give a forecast of later months, or pass the right {OptionRef('as_of')}."
        )
    if months[0] > to_month_index(as_of) + _MAX_START_MONTHS:
        year, month = divmod(months[0], 12)
        raise LoanwrightError(
            t"Scenario {scenario.name!r} starts in {year}-{month + 1:02}, over {_MAX_START_MONTHS} "
            t"months after the reporting date {as_of}. Add the earlier months, or pass the right "
            t"{OptionRef('as_of')}."
        )
