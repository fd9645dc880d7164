"""Fit a recipe on training rows. No step uses the target."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats, Mask
from loanwright.features.ages import encode_age
from loanwright.features.categories import encode_category
from loanwright.features.encoding import VariableEncoding
from loanwright.features.expressions import Expression, evaluate_expression, evaluate_to_frame
from loanwright.features.missing_periods import find_missing_period
from loanwright.features.numbers import (
    encode_coded_number,
    encode_elapsed_time,
    encode_number,
    find_special_codes,
)
from loanwright.features.recipe import MatrixView, Recipe
from loanwright.features.variables import Variable, fit_component
from loanwright.io.rows import Rows


@dataclass(frozen=True)
class FittedRecipe:
    recipe: Recipe
    notes: dict[str, list[str]]
    """A description of each variable's encoding."""
    levels: dict[str, tuple[str, ...]]
    """The label of each code of each unranked category."""
    uncollected: dict[str, Expression]
    """For a variable with a missing period, an expression that flags its rows in that period."""
    signs: dict[str, int]
    """The required direction of some terms, by name."""

    def impute_missing_periods(
        self, x: Floats, view: MatrixView, frame: pl.DataFrame
    ) -> dict[int, Mask]:
        """Impute each missing period's rows in `x`, so that no model can identify the vintage.

        Return the imputed rows by column.
        """
        groups, imputed = self.recipe.group_terms(view), {}
        for flags in evaluate_to_frame(self.uncollected, frame):
            is_uncollected = flags.to_numpy() == 1
            if not len(collected := np.flatnonzero(~is_uncollected)):
                continue
            rng = np.random.default_rng(len(is_uncollected))
            donors = rng.choice(collected, int(is_uncollected.sum()))
            for index in groups.get(flags.name, []):
                # A tree could isolate a run of identical values; a linear model cannot.
                fill = x[donors, index] if view == "trees" else x[collected, index].mean()
                x[is_uncollected, index], imputed[index] = fill, is_uncollected
        return imputed


def fit_recipe(
    variables: Sequence[Variable],
    frame: pl.DataFrame,
    vintage: Expression = None,
    reshape: bool = True,
) -> FittedRecipe:
    """Fit a recipe. `vintage` is the issue month; `reshape` allows caps and logarithms."""
    variables = [fit_component(variable, frame) for variable in variables]
    months = evaluate_expression(vintage, Rows.from_frame(frame))
    min_rows = _compute_min_rows(frame.height)
    encodings, uncollected = {}, dict[str, Expression]()
    for variable in variables:
        if variable.kind == "category":
            is_missing = (labels := frame[variable.name].alias("value")).is_null().to_numpy()
        else:
            rows = Rows.from_frame(frame, variable.columns)
            values = evaluate_expression(variable.expression, rows)
            is_missing = np.isnan(values)
        missing_period = find_missing_period(is_missing, months)
        if missing_period:
            missing_label = ("lookup", variable.name, {"": 0.0}, 1.0, 0.0)
            is_category = variable.kind == "category"
            missing_test = missing_label if is_category else ("missing", variable.expression)
            uncollected[variable.name] = ("mul", missing_test, missing_period.build_test(vintage))
        if variable.kind == "category":
            encoding = encode_category(variable, labels, missing_period, min_rows)
        elif (~is_missing).sum() < min_rows:
            encoding = VariableEncoding(None)
        elif variable.protected_age is not None:
            encoding = encode_age(variable, values, variable.protected_age, min_rows)
        elif codes := find_special_codes(variable, values, reshape):
            encoding = encode_coded_number(
                variable, values, codes, missing_period, min_rows, reshape
            )
        elif variable.kind == "elapsed":
            encoding = encode_elapsed_time(
                variable, values, missing_period, vintage, months, min_rows
            )
        else:
            encoding = encode_number(variable, values, missing_period, min_rows, reshape)
        if not encoding.trees:
            encoding.notes = ["excluded: almost constant"]
        encodings[variable.name] = encoding
    used = {name: encoding for name, encoding in encodings.items() if encoding.trees}
    linear = tuple(*encoding.linear for encoding in used.values())
    trees = tuple(*encoding.trees for encoding in used.values())
    expressions = {name: encoding.value for name, encoding in used.items()}
    recipe = Recipe(variables=expressions, terms={"linear": linear, "trees": trees})
    notes = {name: encoding.notes for name, encoding in encodings.items()}
    levels = {name: encoding.levels for name, encoding in used.items() if encoding.levels}
    signs = {**encoding.signs for encoding in used.values()}
    return FittedRecipe(recipe, notes, levels, uncollected, signs)


def _compute_min_rows(row_count: int) -> int:
    """Return the number of rows that a level or a flag needs for a term of its own."""
    return max(min(20, row_count // 20), row_count // 500, 2)
