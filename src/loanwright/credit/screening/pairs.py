"""Check the scorecard's pairs in `study.toml` against the settings of their variables."""

from collections.abc import Mapping, Sequence

import numpy as np

from loanwright._runtime.exceptions import LoanwrightError
from loanwright.credit.settings import StudySettings
from loanwright.features.variables import Variable
from loanwright.training.scorecard import PairSettings, compute_smallest_gaps, format_pair_name
from loanwright.training.scorecard_pins import build_pinned_bins


def check_pairs(settings: StudySettings, variables: Sequence[Variable]) -> None:
    """Raise for a pair that cannot be fitted, or whose points break a sign or a protected age."""
    by_name, seen = {variable.name: variable for variable in variables}, set[frozenset[str]]()
    pairs = [x for x in settings.scorecard.pairs or () if by_name.keys() >= {*x.variables}]
    for pair in pairs:
        members, name = frozenset(pair.variables), format_pair_name(pair.variables)
        problem = _find_problem(pair, settings, by_name)
        if len(members) < 2 or members in seen:
            problem = "each pair must name two different variables, and be listed once"
        elif name in by_name:
            problem = "a column has the same name. Rename the column"
        if problem:
            raise LoanwrightError(f"Settings, scorecard.pairs, {name}: {problem}.")
        seen.add(members)
    pinned = [pair for pair in pairs if pair.points]
    for name in dict.fromkeys(name for pair in pinned for name in pair.variables):
        _check_total_points(by_name[name], pinned, settings)


def _find_problem(
    pair: PairSettings, settings: StudySettings, variables: Mapping[str, Variable]
) -> str | None:
    for index, name in enumerate(pair.variables):
        points = settings.bins[name].points if name in settings.bins else None
        if settings.variables and name not in (*settings.variables, *settings.keep):
            return f"variables does not list {name!r}. Add it, or remove the pair"
        if variables[name].missing_rule or variables[name].unseen_rule:
            return f"a pair cannot keep the rule in inputs.{name}. Remove the rule, or the pair"
        if pair.bands and not points:
            return f"bands and points need bins.{name}.points. Set that, or remove them"
        if pair.bands and points and len(pair.bands[index]) != len(points):
            return f"bands needs one number for each of the {len(points)} bins of {name!r}"
    return None


def _check_total_points(
    variable: Variable, pairs: Sequence[PairSettings], settings: StudySettings
) -> None:
    name, tables = variable.name, []
    for pair in pairs:
        if name in pair.variables and pair.bands:
            axis = pair.variables.index(name)
            rows = np.array(pair.points, dtype=float).swapaxes(0, axis)
            tables.append(rows[np.array(pair.bands[axis]) - 1])
    bins = build_pinned_bins(variable, pins := settings.bins[name])
    count = bins.ordinary_count
    gaps = compute_smallest_gaps(pins.points or (), tables)[:count, :count]
    if (sign := settings.signs.get(name)) and (gaps.diagonal(sign) < 0).any():
        raise LoanwrightError(
            f"Settings, signs.{name}: {sign} contradicts the points of its bins plus those in "
            "scorecard.pairs. Change one of them."
        )
    age = variable.protected_age
    if age is not None and (gaps[np.searchsorted(bins.edges, age, "right") :] < 0).any():
        raise LoanwrightError(
            f"Settings, scorecard.pairs: with the pairs of {name!r}, ages from {age:g} can get "
            "fewer points than another age. Give them the most points, or set protected_age = 0."
        )
