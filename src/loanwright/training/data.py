"""A target with its candidate variables, and the design matrices that a recipe makes of them."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright._runtime.parallel import parallel_map
from loanwright.evaluation.clusters import take_groups
from loanwright.evaluation.splits import draw_stratified_sample
from loanwright.features.expressions import Expression
from loanwright.features.recipe import MatrixView
from loanwright.features.recipe_fitting import FittedRecipe, fit_recipe
from loanwright.features.variables import Variable
from loanwright.models.learner import DesignMatrix, Fold, LearnerView
from loanwright.models.link import InverseLink
from loanwright.training.trends import find_term_signs

_MAX_CONCURRENT_CELLS = 80_000_000
_MAX_COPIED_CELLS = 25_000_000
_SELECTION_CELLS = 25_000_000
_SELECTION_ROWS = 100_000


@dataclass(frozen=True)
class TrainingData:
    """A target for some rows, and the variables allowed to predict it."""

    table: pl.DataFrame
    outcome: Floats
    weight: Floats
    link: InverseLink
    variables: Sequence[Variable]
    vintage: Expression = None
    reshape: bool = True
    """Whether a linear model's inputs may be capped and logged."""
    selector: Callable[[TrainingData, FittedRecipe], Collection[str]] | None = None
    """Returns the names of the variables that selection on these rows keeps."""
    row_mask: Mask | None = None
    """The rows of `table` in use, where it is too large to copy."""
    groups: Ints | None = None
    """Each row's borrower. No split separates the rows of one group."""
    constrains_signs: bool = False
    """Whether a linear model's coefficients must follow their variables' univariate trends."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The reason why each other usable column or variable is not among `variables`."""

    @property
    def frame(self) -> pl.DataFrame:
        return self.table if self.row_mask is None else self.table.filter(self.row_mask)

    def select_columns(self, names: Collection[str]) -> pl.DataFrame:
        """Return only the columns `names` of `frame`."""
        if not names:
            return pl.DataFrame(height=len(self.outcome))
        frame = pl.DataFrame([self.table[name] for name in names])
        return frame if self.row_mask is None else frame.filter(self.row_mask)

    @property
    def strata(self) -> Floats:
        return self.outcome if self.link.binary else np.zeros(len(self.outcome))

    def subsample_for_selection(self, seed: int) -> Mask:
        """Mask the rows on which to select models and variables: all, or a large sample."""
        share = max(_SELECTION_CELLS / max(self.cell_count, 1), _SELECTION_ROWS / len(self.outcome))
        if share >= 1:
            return np.ones(len(self.outcome), dtype=bool)
        return draw_stratified_sample(self.strata, share, seed, self.groups)

    @property
    def cell_count(self) -> int:
        return len(self.outcome) * len(self.variables)

    @property
    def max_threads(self) -> int:
        """The number of concurrent fits that memory allows."""
        return max(1, _MAX_CONCURRENT_CELLS // max(self.cell_count, 1))

    def take(self, row_mask: Mask, may_copy: bool = True) -> TrainingData:
        """Return the rows of `row_mask`. They share `table` if large, or unless `may_copy`."""
        weight, table_mask = self.weight[row_mask] / self.weight[row_mask].mean(), row_mask
        if self.row_mask is not None:
            table_mask = self.row_mask.copy()
            table_mask[self.row_mask] = row_mask
        outcome, groups = self.outcome[row_mask], take_groups(self.groups, row_mask)
        subset = replace(self, row_mask=table_mask, outcome=outcome, weight=weight, groups=groups)
        if not may_copy or subset.cell_count > _MAX_COPIED_CELLS:
            return subset
        return replace(subset, table=subset.frame, row_mask=None)

    def drop_age_variables(self) -> TrainingData:
        """Drop protected ages, for a target such as prepayment with no favourable direction."""
        variables = [variable for variable in self.variables if variable.protected_age is None]
        return replace(self, variables=variables)

    def run_parallel[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Result]:
        """Map `function` over `items` on as many threads as memory allows."""
        return parallel_map(function, items, self.max_threads)

    def run_concurrently[Item, Result](
        self, first_job: Callable[[], Item], second_job: Callable[[], Result]
    ) -> tuple[Item, Result]:
        jobs: list[Callable[[], Any]] = [first_job, second_job]
        first, second = self.run_parallel(lambda job: job(), jobs)
        return first, second

    def fit_recipe(self) -> FittedRecipe:
        return fit_recipe(self.variables, self.frame, self.vintage, self.reshape)

    def build_training_matrix(self, fitted: FittedRecipe, view: MatrixView) -> DesignMatrix:
        """Return the design matrix of the rows that gave `fitted`, with their selection."""
        terms, by_name = fitted.recipe.terms[view], {item.name: item for item in self.variables}
        variables = [by_name[term.variable] for term in terms]
        if view != "linear":
            matrix = self.build_matrix(fitted, view)
            pinned = {i: sign for i in matrix.continuous if (sign := variables[i].sign)}
            return replace(matrix, signs={**pinned, **matrix.signs})
        required, selected = tuple(i for i, item in enumerate(variables) if item.is_required), None
        if self.selector:
            names = self.selector(self, fitted)
            selected = tuple(i for i, x in enumerate(variables) if x.name in names or x.is_required)
        matrix = replace(self.build_matrix(fitted, view), selected=selected, required=required)
        if not self.constrains_signs:
            return matrix
        return replace(matrix, trends=find_term_signs(matrix, fitted.recipe, self.variables))

    def build_matrix(self, fitted: FittedRecipe, view: MatrixView) -> DesignMatrix:
        terms = fitted.recipe.terms[view]
        names = tuple(term.name for term in terms)
        continuous = tuple(index for index, term in enumerate(terms) if term.ordered)
        x = fitted.recipe.build_matrix(frame := self.frame, view)
        imputed = fitted.impute_missing_periods(x, view, frame)
        signs = {i: fitted.signs[name] for i, name in enumerate(names) if name in fitted.signs}
        matrix = replace(self.empty_matrix, x=x, names=names, continuous=continuous, signs=signs)
        if view == "linear":
            return matrix
        groups = fitted.recipe.group_terms(view).values()
        nominal = tuple(index for index, term in enumerate(terms) if term.is_level_rank)
        others = {*continuous, *nominal}
        dummies = (tuple(index for index in indices if index not in others) for indices in groups)
        return replace(
            matrix, dummy_groups=tuple(filter(None, dummies)), nominal=nominal, imputed=imputed
        )

    def build_folds(
        self, train_mask: Mask, test_mask: Mask, views: Iterable[LearnerView]
    ) -> tuple[FittedRecipe, dict[LearnerView, Fold[Any]]]:
        """Fit a recipe on `train_mask`, and return it with the fold in each of `views`."""
        train, test = self.take(train_mask), self.take(test_mask)
        fitted, folds = train.fit_recipe(), dict[LearnerView, Fold[Any]]()
        for view in set(views):
            if view == "none":
                folds[view] = Fold(train.empty_matrix, test.empty_matrix)
            elif view == "variables":
                folds[view] = Fold(self.take(train_mask, False), self.take(test_mask, False))
            else:
                matrix = train.build_training_matrix(fitted, view)
                folds[view] = Fold(matrix, test.build_matrix(fitted, view))
        return fitted, folds

    @property
    def empty_matrix(self) -> DesignMatrix:
        """The design matrix with no columns."""
        x = np.empty((len(self.outcome), 0))
        return DesignMatrix(x, self.outcome, self.weight, self.link, groups=self.groups)
