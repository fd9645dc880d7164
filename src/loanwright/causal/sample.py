"""The rows that an effect is estimated on."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats, Ints
from loanwright._runtime.exceptions import LoanwrightError, OptionRef, format_count, format_names
from loanwright.causal.coding import TreatmentColumn, read_outcome, read_treatment
from loanwright.causal.dependence import ClusterLevel
from loanwright.causal.groupings import RowGrouping, list_groupings
from loanwright.causal.missing_values import MissingLabels, check_missing_codes
from loanwright.causal.options import EffectOptions
from loanwright.causal.source import SourceTable
from loanwright.causal.time_assignment import TimeAxis, find_time_axis
from loanwright.features.formula.bases import evaluate_factor
from loanwright.features.formula.design import FormulaDesign, FormulaMatrix
from loanwright.features.formula.parser import Formula, find_formula_columns, parse_formula
from loanwright.features.special_values import add_special_value_flags
from loanwright.io.names import find_column, require_column
from loanwright.io.reader import TypedTable, convert_table
from loanwright.regression.rows import (
    describe_missing,
    factorise,
    find_usable_rows,
    read_sampling_weights,
)

_OUTSIDE_BRACKETS = re.compile(r",(?![^()]*\))")
_MAX_EXCLUDED_SHARE = 0.2


@dataclass(frozen=True)
class EffectSample:
    table: TypedTable
    """Every row, complete or not."""
    frame: pl.DataFrame
    outcome: str
    outcome_columns: list[str]
    y: Floats
    treatment: TreatmentColumn
    controls: FormulaMatrix
    instruments: FormulaMatrix
    weight: Floats
    """Sampling weights, with a mean of 1."""
    clustering: RowGrouping | None
    groupings: list[RowGrouping]
    """The candidate clustering levels. Empty if the user chose the errors."""
    time_axis: TimeAxis | None
    """The periods, if the assignment follows from them and the user did not choose the errors."""
    warnings: list[str]
    notes: list[str]

    @property
    def cluster(self) -> Ints | None:
        return self.clustering.groups if self.clustering else None

    def apply_dependence(self, dependence: ClusterLevel | None, assigned: str) -> EffectSample:
        source = self.time_axis or dependence
        notes = [source.describe(assigned), *self.notes] if source else self.notes
        clustering = dependence.grouping if dependence else self.clustering
        return replace(self, clustering=clustering, notes=notes)


def split_terms(texts: Sequence[str], columns: Collection[str]) -> list[str]:
    """Split comma-separated `texts` into formula terms, quoting the column names."""
    terms: list[str] = []
    for text in texts:
        terms += [text] if find_column(text, columns) == text else _OUTSIDE_BRACKETS.split(text)
    return [_as_term(term, columns) for term in map(str.strip, terms) if term]


def _as_term(text: str, columns: Collection[str]) -> str:
    if text in columns or not re.search(r"[(^*:+]", text):
        return f"`{require_column(text, columns)}`"
    return text


def find_term_columns(term: str, columns: Collection[str]) -> set[str]:
    return find_formula_columns(f"I(0) ~ {term}", columns)


@dataclass(frozen=True)
class _TermRole:
    """The formula terms in one role, and the columns that they read."""

    label: str
    terms: list[str]
    columns: set[str]

    @classmethod
    def from_terms(cls, label: str, terms: list[str], names: Collection[str]) -> _TermRole:
        return cls(label, terms, set().union(*(find_term_columns(term, names) for term in terms)))


def read_sample(
    source: SourceTable,
    options: EffectOptions,
    instruments: Sequence[str] = (),
    keys: Sequence[str] = (),
    as_arms: bool = False,
) -> EffectSample:
    """Read the complete rows. `keys` are the unit and time columns of a panel."""
    raw, names = source.raw, source.columns
    if "," in options.treatment and not find_column(options.treatment, names):
        raise LoanwrightError(t"{OptionRef('treatment')} takes one treatment at a time.")
    treatment = require_column(options.treatment, names)
    weights = options.weights and require_column(options.weights, names)
    cluster = options.cluster and require_column(options.cluster, names)
    outcome = _TermRole.from_terms("the outcome", [_as_term(options.outcome.strip(), names)], names)
    control = _TermRole.from_terms("a control", split_terms(options.controls, names), names)
    instrument = _TermRole.from_terms("an instrument", split_terms(instruments, names), names)
    _check_roles(treatment, outcome, control, instrument)

    coded = {treatment, *outcome.columns, *instrument.columns}
    structural = {*keys, *filter(None, [weights, cluster])}
    used, outcomes = coded | control.columns | structural, outcome.columns - control.columns
    controls_only = control.columns - coded - structural
    missing = MissingLabels(coded - control.columns, outcomes, options)
    masked = replace(raw, frame=missing.mask_missing(raw.frame))
    table = convert_table(masked, source.options, only=used, keeps_codes=controls_only.__contains__)
    table = replace(table, frame=missing.mask_missing(table.frame))
    missing.check_ignored(raw)
    is_usable = find_usable_rows(table.frame, weights)
    frame = table.frame if is_usable.all() else table.frame.filter(is_usable)

    types = {name: rule.type for name, rule in table.rules.items()}
    formulas = [
        parse_formula(f"{outcome.terms[0]} ~ {' + '.join(role.terms) or 1}", types, ())
        for role in (control, instrument)
    ]
    typed = {require_column(name, names) for name in source.options.types}
    if not options.event:
        for name in sorted(outcomes - typed):
            check_missing_codes(frame[name], is_treatment=False)
    label, y, notes = _read_response(formulas[0], frame, options, missing)
    warnings, notes = list[str](), [*table.notes, *missing.describe(), *notes]
    if excluded_count := len(is_usable) - frame.height:
        rows, reasons = format_count(excluded_count, "row"), describe_missing(table.frame)
        text = f"Excluded {rows} with a missing value or no weight: {reasons or 'no weight'}."
        (warnings if is_usable.mean() < 1 - _MAX_EXCLUDED_SHARE else notes).append(text)
    flagged = (add_special_value_flags(formula, table.rules, frame) for formula in formulas)
    x, z = (FormulaDesign.fit(formula, frame).build_matrix(frame) for formula in flagged)
    treated = read_treatment(frame[treatment], options.baseline, as_arms)
    if treatment not in typed:
        check_missing_codes(frame[treatment], is_treatment=True)

    groupings, time_axis, weight = [], None, read_sampling_weights(frame, weights)
    clustering = None
    if cluster:
        clustering = RowGrouping(cluster, factorise(frame[cluster])[0], "key", table.frame[cluster])
    elif not options.errors:
        assignment = z.x if instruments else treated.values[:, None]
        # A unit's start is constant within its region, although its treatment is not.
        assignment = _compute_unit_maximum(treated.values, frame[keys[0]]) if keys else assignment
        groupings = [
            *list_groupings(source, is_usable, coded | structural, controls_only, assignment)
        ]
        if not keys:
            time_axis = find_time_axis(source, is_usable, coded, assignment, weight)
    return EffectSample(
        table=table,
        frame=frame,
        outcome=label,
        outcome_columns=sorted(outcome.columns),
        y=y,
        treatment=treated,
        controls=x,
        instruments=z,
        weight=weight,
        clustering=clustering,
        groupings=groupings,
        time_axis=time_axis,
        warnings=warnings,
        notes=notes,
    )


def _compute_unit_maximum(values: Floats, unit: pl.Series) -> Floats:
    """Return a column with the maximum of `values` in each row's `unit`."""
    groups = factorise(unit)[0]
    maxima = np.zeros(groups.max() + 1)
    np.maximum.at(maxima, groups, values)
    return maxima[groups, None]


def _check_roles(
    treatment: str, outcome: _TermRole, control: _TermRole, instrument: _TermRole
) -> None:
    """Reject a column in conflicting roles. A change outcome or an instrument may use a control."""
    for role in (outcome, control, instrument):
        if treatment in role.columns:
            raise LoanwrightError(f"{treatment!r} cannot be both the treatment and {role.label}.")
    for role in (control, instrument):
        if outcome.columns <= role.columns:
            names = format_names(sorted(outcome.columns))
            raise LoanwrightError(f"{names} cannot be both the outcome and {role.label}.")
    if shared := [term.strip("`") for term in instrument.terms if term in control.terms]:
        raise LoanwrightError(f"{format_names(shared)} cannot be both a control and an instrument.")


def _read_response(
    formula: Formula, frame: pl.DataFrame, options: EffectOptions, missing: MissingLabels
) -> tuple[str, Floats, list[str]]:
    response = formula.response
    if response.value == ("number", response.columns[0]):
        y, notes = read_outcome(frame[response.columns[0]], options)
    else:
        y, notes = evaluate_factor(response, frame), []
    if y.min() == y.max():
        message = t"The outcome {response.label!r} is the same on every usable row."
        if options.event and (labels := missing.labels.get(response.columns[0])):
            option = OptionRef("non_event", labels[0])
            message += t" {format_names(labels)} counts as missing."
            message += t" If it is a non-event, pass {option}."
        raise LoanwrightError(message)
    return response.label, y, notes
