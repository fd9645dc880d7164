"""A learned recipe: columns to variables, and variables to the terms that a learner sees."""

from collections.abc import Collection
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from loanwright._runtime.arrays import Floats
from loanwright._runtime.serialisation import FrozenModel
from loanwright.features.expressions import SavedExpression, evaluate_expression, find_input_types
from loanwright.io.rows import Rows, TypedRows

MatrixView = Literal["linear", "trees"]
"""The kind of design matrix. A linear model needs capped, unskewed and scaled inputs."""
ModelView = Literal[MatrixView, "ensemble"]
"""An ensemble reads the terms of the trees, and then the linear ones."""
LEVEL_RANK_SUFFIX = ": rank among rare levels"


class RecipeTerm(FrozenModel):
    """One column of a design matrix. It is never missing."""

    name: str
    variable: str
    expression: SavedExpression
    step: str = ""
    """A description of an increase of 1."""
    ordered: bool = False
    """Whether the term is continuous, as opposed to a flag or a dummy."""

    @property
    def is_level_rank(self) -> bool:
        """Whether it numbers a category's rare levels by frequency, and is 0 for the others."""
        return self.name == self.variable + LEVEL_RANK_SUFFIX


class Recipe(FrozenModel):
    variables: dict[str, SavedExpression]
    """Expressions over the file's columns. A category becomes the number of its level."""
    terms: dict[MatrixView, tuple[RecipeTerm, ...]]
    """Expressions over the variables."""

    @model_validator(mode="after")
    def _check_terms(self) -> Self:
        for term in (term for terms in self.terms.values() for term in terms):
            reads = find_input_types(term.expression)
            if reads != {term.variable: "number"} or term.variable not in self.variables:
                raise ValueError(f"the term {term.name!r} does not read its variable")
        return self

    def get_terms(self, view: ModelView) -> tuple[RecipeTerm, ...]:
        if view == "ensemble":
            return self.get_terms("trees") + self.get_terms("linear")
        return self.terms.get(view, ())

    def group_terms(self, view: ModelView) -> dict[str, list[int]]:
        """Return the indices of each variable's terms in `view`."""
        groups: dict[str, list[int]] = {}
        for index, term in enumerate(self.get_terms(view)):
            groups.setdefault(term.variable, []).append(index)
        return groups

    def get_input_types(self, view: ModelView, used: Collection[int]) -> dict[str, str]:
        """Return the input columns that the terms `used` read, with their types."""
        terms = self.get_terms(view)
        reads = (find_input_types(self.variables[terms[index].variable]) for index in used)
        return {name: kind for read in reads for name, kind in read.items()}

    def compute_variable(self, typed: TypedRows, name: str) -> Rows:
        """Return the variable `name` as a column for its terms to read."""
        expression = self.variables[name]
        rows = typed
        if not isinstance(rows, Rows):
            rows = Rows.from_frame(typed, find_input_types(expression))
        return Rows(rows.height, {name: evaluate_expression(expression, rows)})

    def build_matrix(
        self, typed: TypedRows, view: ModelView, used: Collection[int] | None = None
    ) -> Floats:
        """Return the design matrix. Terms outside `used` stay zero, and need no input columns."""
        terms = self.get_terms(view)
        x = np.zeros((typed.height, len(terms)), order="F")
        for variable, indices in self.group_terms(view).items():
            if not (term_indices := [index for index in indices if used is None or index in used]):
                continue
            # One variable at a time: a frame's columns are then never all copied at once.
            values = self.compute_variable(typed, variable)
            for index in term_indices:
                x[:, index] = evaluate_expression(terms[index].expression, values)
        return x
