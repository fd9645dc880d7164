"""Find the sign that each term of a logit may take: that of its variable's univariate trend."""

from collections.abc import Sequence

import numpy as np

from loanwright._runtime.arrays import Floats
from loanwright.evaluation.clusters import estimate_design_effect
from loanwright.features.recipe import Recipe, RecipeTerm
from loanwright.features.variables import Variable
from loanwright.io.aliases import FALSE_LABELS, TRUE_LABELS
from loanwright.models.learner import DesignMatrix

_MIN_Z_SCORE = 1.96
_LEVEL_DIRECTIONS = dict.fromkeys(TRUE_LABELS, 1) | dict.fromkeys(FALSE_LABELS, -1)


def find_term_signs(
    matrix: DesignMatrix, recipe: Recipe, variables: Sequence[Variable]
) -> dict[int, int]:
    """Return a sign by column: the pinned one, else a clear trend's, else an adverse event's."""
    terms, by_name = recipe.terms["linear"], {variable.name: variable for variable in variables}
    signs = {}
    for index, z_score in enumerate(_compute_z_scores(matrix, recipe)):
        variable = by_name[terms[index].variable]
        direction = get_term_direction(terms[index])
        if variable.sign == 0:
            continue
        if variable.sign and direction:
            signs[index] = variable.sign * direction
        elif abs(z_score) > _MIN_Z_SCORE:
            signs[index] = int(np.sign(z_score))
        elif variable.is_adverse_event and direction:
            signs[index] = direction
    return signs


def get_term_direction(term: RecipeTerm) -> int:
    """Return 1 if `term` rises with its variable, -1 if it falls, and 0 if it has no order."""
    suffix = term.name.removeprefix(term.variable)
    if term.ordered or suffix in (": some", ": never"):
        return 1
    return _LEVEL_DIRECTIONS.get(suffix.removeprefix(" = ").lower(), 0)


def _compute_z_scores(matrix: DesignMatrix, recipe: Recipe) -> Floats:
    """Test a quantity over all rows, and a flag or a level against its variable's reference."""
    x, weight, row_count = matrix.x, matrix.weight / matrix.weight.mean(), len(matrix.y)
    residual = weight * (matrix.y - np.average(matrix.y, weights=weight))
    variance = np.mean(residual**2) * estimate_design_effect(matrix.y, weight, matrix.groups)
    sums = np.array([np.ones(row_count), weight, residual]) @ x
    totals, z_scores = np.array([row_count, row_count, 0.0]), np.zeros(x.shape[1])
    with np.errstate(all="ignore"):
        for indices in recipe.group_terms("linear").values():
            if ordered := [index for index in indices if index in matrix.continuous]:
                spread = row_count * x[:, ordered[0]].var()
                z_scores[ordered] = sums[2, ordered[0]] / np.sqrt(variance * spread)
            flags = [index for index in indices if index not in ordered]
            count, size, excess = sums[:, flags]
            base_count, base_size, base_excess = totals - sums[:, flags].sum(axis=1)
            error = np.sqrt(variance * (1 / count + 1 / base_count))
            z_scores[flags] = (excess / size - base_excess / base_size) / error
    return np.nan_to_num(z_scores)
