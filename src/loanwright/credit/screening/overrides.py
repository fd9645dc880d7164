"""Resolve the variables, signs, bins, reasons and segments in `study.toml` against a book."""

from collections.abc import Mapping, Sequence

import numpy as np

from loanwright._runtime.exceptions import (
    ErrorCollector,
    LoanwrightError,
    OptionRef,
    format_names,
    make_unknown_choice_error,
)
from loanwright._runtime.serialisation import validate_model
from loanwright.credit.book.book import LoanBook
from loanwright.credit.screening.pd_variables import find_variables
from loanwright.credit.settings import StudySettings
from loanwright.features.variables import Variable
from loanwright.io.names import find_column, require_column
from loanwright.io.targets import match_labels
from loanwright.training.scorecard import CharacteristicSettings
from loanwright.training.scorecard_pins import SIGN_SHAPES, build_pinned_bins

STATE_REASON = "It is a state, or constant"
"""The exclusion of a history's columns that `keep` cannot restore."""


def resolve_overrides(
    settings: StudySettings,
    book: LoanBook,
    variables: Sequence[Variable],
    excluded: Mapping[str, str],
) -> StudySettings:
    """Respell names and levels as in the file. Those of a dropped column are kept but unused."""
    by_name = {variable.name: variable for variable in variables}

    def resolve_name(table: str, name: str) -> str:
        if resolved := find_column(name, [*by_name, *settings.drop]):
            return resolved
        if column := find_column(name, excluded):
            raise LoanwrightError(
                f"Settings, {table}.{name}: the column is excluded. {excluded[column]}. "
                "Add it to keep, or remove the table."
            )
        error = make_unknown_choice_error("variable", name, by_name)
        raise LoanwrightError(f"Settings, {table}: {error}")

    listed = _resolve_variables(settings, variables, excluded)
    bins = {resolve_name("bins", name): table for name, table in settings.bins.items()}
    signs = {resolve_name("signs", name): sign for name, sign in settings.signs.items()}
    for name in bins.keys() & by_name:
        bins[name].check_kind(name, by_name[name].kind == "category", bool(by_name[name].order))
        bins[name] = _resolve_levels(name, bins[name], book)
        _check_points(by_name[name], bins[name])
    for name in signs.keys() & by_name:
        _check_sign(by_name[name], signs[name], bins.get(name, CharacteristicSettings()))
    reasons = {resolve_name("reasons", name): wording for name, wording in settings.reasons.items()}
    segments = tuple(require_column(name, book.frame.columns) for name in settings.segments)
    card = settings.scorecard
    if card.pairs:
        pairs = [
            pair.replace(variables=[resolve_name("scorecard.pairs", x) for x in pair.variables])
            for pair in card.pairs
        ]
        card = card.replace(pairs=pairs)
    resolved = {"scorecard": card, "bins": bins, "reasons": reasons, "segments": segments}
    return settings.model_copy(update=resolved | {"variables": listed, "signs": signs})


def _resolve_variables(
    settings: StudySettings, variables: Sequence[Variable], excluded: Mapping[str, str]
) -> tuple[str, ...]:
    """Return the variables that `settings.variables` names, directly or by their columns."""
    names, errors = [variable.name for variable in variables], ErrorCollector()
    columns = sorted({name for variable in variables for name in variable.columns} - {*excluded})
    listed: list[str] = []
    for text in settings.variables:
        if name := find_column(text, names) or find_column(text, columns):
            listed += [variable.name for variable in find_variables(name, variables)]
        elif name := find_column(text, excluded):
            is_fixed = name in (settings.sample, *settings.drop) or excluded[name] == STATE_REASON
            advice = t"" if is_fixed else t", or add {OptionRef('keep', name)} if it is usable"
            errors.add(
                t"{OptionRef('variables')} names {name!r}, which is excluded. {excluded[name]}. "
                t"Choose from {format_names(names, 30)}{advice}."
            )
        else:
            error = make_unknown_choice_error("variable", text, names)
            errors.add(t"{OptionRef('variables')}: {str(error)}")
    errors.raise_if_any()
    return tuple(dict.fromkeys(listed))


def _resolve_levels(
    name: str, bin_settings: CharacteristicSettings, book: LoanBook
) -> CharacteristicSettings:
    if bin_settings.groups is None:
        return bin_settings
    levels = book.table.rules[name].levels
    matches = match_labels((level for group in bin_settings.groups for level in group), levels)
    # A pinned scorecard keeps the points of a level that this file lacks.
    if not bin_settings.points and (unknown := [text for text in matches if not matches[text]]):
        error = make_unknown_choice_error("level", unknown[0], levels)
        raise LoanwrightError(f"Settings, bins.{name}: {error}")
    groups = [[matches[level] or level for level in group] for group in bin_settings.groups]
    fields = bin_settings.model_dump() | {"groups": groups}
    return validate_model(CharacteristicSettings, fields, f"Settings, bins.{name}")


def _check_points(variable: Variable, settings: CharacteristicSettings) -> None:
    if not (points := settings.points):
        return
    bins = build_pinned_bins(variable, settings)
    if len(points) != bins.count:
        raise LoanwrightError(
            f"Settings, bins.{variable.name}: points has {len(points)} values, and needs one for "
            f"each of these {bins.count} bins: {format_names(bins.format_labels(), 30)}."
        )
    if (age := variable.protected_age) is not None:
        ranges = points[: bins.ordinary_count]
        if min(ranges[np.searchsorted(bins.edges, age, "right") :]) < max(ranges):
            raise LoanwrightError(
                f"Settings, bins.{variable.name}: ages from {age:g} get fewer points than another "
                "age. Give them the most points, or set protected_age = 0."
            )


def _check_sign(variable: Variable, sign: int, bins: CharacteristicSettings) -> None:
    problem, range_count = None, len(bins.edges or ()) + 1
    if not sign:
        return
    if variable.kind == "category":
        problem = "a category has no direction. Set its groups and points in [bins], or use 0"
    elif variable.protected_age is not None and sign > 0:
        problem = "risk may not rise with a protected age. Use -1, or set protected_age = 0"
    elif bins.shape not in (None, SIGN_SHAPES[sign]):
        problem = f"{sign} contradicts the shape {bins.shape!r} of its bins. Remove one of them"
    elif bins.points and (sign * np.diff(bins.points[:range_count]) > 0).any():
        problem = f"{sign} contradicts the points of its bins. Change one of them"
    if problem:
        raise LoanwrightError(f"Settings, signs.{variable.name}: {problem}.")
