"""Choose the level at which errors are clustered, where the user names none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats, Ints
from loanwright._runtime.exceptions import OptionRef
from loanwright.causal.groupings import MANY_GROUPS, RowGrouping
from loanwright.evaluation.clusters import compute_clustered_norm
from loanwright.regression.rows import factorise

_MAX_LOG_PROBABILITY = np.log(1e-4)
_WEAK_EVIDENCE, _STRONG_EVIDENCE = 0.5, 3.0
"""In standard deviations. Weak evidence is enough where the assignment itself is clustered."""
_MIN_TESTED_GROUPS = 4


@dataclass(frozen=True, eq=False)
class ClusterLevel:
    grouping: RowGrouping
    is_assigned: bool
    """Whether the assignment is constant within each group."""

    def describe(self, assigned: str) -> str:
        reason = "the rows within each are correlated"
        if self.is_assigned:
            reason = f"{assigned} is constant within each"
        advice = f"{OptionRef('cluster')} names another column"
        return f"Errors are clustered by {self.grouping.label}, because {reason}. {advice}."


def find_dependence(
    groupings: Sequence[RowGrouping],
    assignment: Floats,
    compute_residuals: Callable[[], tuple[Floats, Floats]],
    base: Ints | None = None,
) -> ClusterLevel | None:
    """Return the coarsest level of assignment, or one at which the errors are clearly larger.

    `compute_residuals` returns the assignment's residuals on the controls, and the model's
    weighted residuals. Their product is each row's score. `base` is the default clustering.
    """
    if not groupings:
        return None
    compute_residuals = cache(compute_residuals)
    arms = _encode_rows(assignment)
    ordered = sorted(groupings, key=lambda grouping: (-grouping.count, grouping.kind == "unit"))
    candidates = [ClusterLevel(item, _is_assignment_level(item, arms)) for item in ordered]
    required = [level for level in candidates if level.is_assigned and _is_required(level.grouping)]
    chosen = required[-1] if required else None
    for candidate in candidates:
        grouping, current = candidate.grouping, chosen.grouping.groups if chosen else base
        is_eligible = candidate.is_assigned or grouping.kind != "other"
        if not is_eligible or candidate in required or grouping.count < _MIN_TESTED_GROUPS:
            continue
        variation, residuals = compute_residuals()
        scores, groups = variation * residuals, grouping.groups
        is_clustered = candidate.is_assigned or _is_clustered(variation, groups, current)
        # If both factors of the score are clustered, a low score variance is sampling error.
        if is_clustered and current is None and _is_clustered(residuals, groups, None):
            chosen = candidate
        elif compute_clustered_norm(scores, groups) > compute_clustered_norm(scores, current):
            threshold = _WEAK_EVIDENCE if is_clustered else _STRONG_EVIDENCE
            chosen = candidate if _is_clustered(scores, groups, current, threshold) else chosen
    return chosen


def _encode_rows(values: Floats) -> Ints:
    """Number the distinct rows of a matrix, in sorted order."""
    numbers = np.zeros(len(values), dtype=np.intp)
    for column in values.T:
        codes = factorise(pl.Series(column))[0]
        combined = numbers * (codes.max() + 1) + codes
        numbers = np.unique(combined, return_inverse=True)[1] if numbers.any() else codes
    return numbers


def _is_assignment_level(grouping: RowGrouping, arms: Ints) -> bool:
    """Return whether `arms` is constant within groups, and the groups are not derived from it."""
    if not grouping.is_constant(arms):
        return False
    if grouping.kind == "unit":
        return True
    # The name of an arm, or a discount that is 0 for all the untreated, has one value among them.
    if np.ptp(grouping.groups[arms == 0]) == 0:
        return False
    shares = np.bincount(arms) / len(arms)
    return bool((len(arms) - grouping.count) * np.log(shares @ shares) < _MAX_LOG_PROBABILITY)


def _is_required(grouping: RowGrouping) -> bool:
    """Return whether to cluster without evidence. A few groups may be variants of an arm."""
    return grouping.kind == "unit" or grouping.count >= MANY_GROUPS


def _is_clustered(
    scores: Floats, coarse: Ints, fine: Ints | None, min_z: float = _STRONG_EVIDENCE
) -> bool:
    """Return whether the scores of `fine` groups are correlated within `coarse` groups."""
    if fine is not None:
        width = fine.max() + 1
        cells, cell_index = np.unique(coarse * width + fine, return_inverse=True)
        scores, coarse = np.bincount(cell_index, scores), cells // width
    scores = scores / (np.abs(scores).max() or 1)
    powers = scores, scores**2, np.square(scores**2)
    sums, squares, fourths = (np.bincount(coarse, values) for values in powers)
    variance = 2 * float((squares**2 - fourths).sum())
    return bool(variance > 1e-12 and (sums**2 - squares).sum() / variance**0.5 > min_z)
