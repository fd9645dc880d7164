"""A recipe with the models fitted on it: all that is needed to predict one outcome."""

from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from loanwright._runtime.arrays import Floats
from loanwright._runtime.parallel import parallel_map
from loanwright._runtime.serialisation import FrozenModel
from loanwright.features.recipe import Recipe
from loanwright.io.rows import Rows, TypedRows
from loanwright.models.fitted import EnsembleModel, LinearModel
from loanwright.models.link import InverseLink
from loanwright.models.trees.ensemble import TreeEnsemble
from loanwright.training.scorecard import Scorecard

SavedModel = LinearModel | TreeEnsemble | EnsembleModel | Scorecard
_ROWS_PER_BLOCK = 2**16


class Predictor(FrozenModel):
    chosen: str
    scale: InverseLink
    recipe: Recipe
    models: dict[str, Annotated[SavedModel, Field(discriminator="kind")]]

    @model_validator(mode="after")
    def _check_models(self) -> Self:
        if self.chosen not in self.models:
            raise ValueError(f"the chosen model, {self.chosen!r}, is not among the models")
        for name, model in self.models.items():
            if not isinstance(model, Scorecard):
                terms = self.recipe.get_terms(model.kind)
                if max(model.terms_used, default=-1) >= len(terms):
                    raise ValueError(f"the model {name!r} uses a term that the recipe lacks")
        return self

    def get_model(self, model_name: str | None = None) -> SavedModel:
        return self.models[model_name or self.chosen]

    def has_trees(self, model_name: str | None = None) -> bool:
        return isinstance(self.get_model(model_name), TreeEnsemble | EnsembleModel)

    def select_model(self, model_name: str | None = None) -> Self:
        """Return this predictor with only one of its models."""
        name = model_name or self.chosen
        return self.replace(chosen=name, models={name: self.models[name]})

    def get_input_types(self, model_name: str | None = None) -> dict[str, str]:
        if isinstance(model := self.get_model(model_name), Scorecard):
            return model.get_input_types()
        return self.recipe.get_input_types(model.kind, model.terms_used)

    def build_matrix(self, typed: TypedRows, model_name: str | None = None) -> Floats:
        """Return the matrix that the model's own `predict` takes."""
        if isinstance(model := self.get_model(model_name), Scorecard):
            return model.build_matrix(Rows.from_frame(typed))
        return self.recipe.build_matrix(typed, model.kind, model.terms_used)

    @cached_property
    def _term_groups(self) -> dict[str, dict[str, list[int]]]:
        return {name: self._group_terms(model) for name, model in self.models.items()}

    def _group_terms(self, model: SavedModel) -> dict[str, list[int]]:
        if isinstance(model, Scorecard):
            return {item.name: [index] for index, item in enumerate(model.characteristics)}
        groups, used = self.recipe.group_terms(model.kind).items(), model.terms_used
        return {name: sorted(used & {*terms}) for name, terms in groups if used & {*terms}}

    def get_term_groups(self, model_name: str | None = None) -> dict[str, list[int]]:
        """Return each variable that the model uses, with its columns of the design matrix."""
        return self._term_groups[model_name or self.chosen]

    def compute_contributions(self, x: Floats, model_name: str | None = None) -> dict[str, Floats]:
        """Return each variable's contribution. With a constant, they sum to the raw output."""
        groups = self.get_term_groups(model_name)
        model = self.get_model(model_name)
        contributions = model.compute_contributions(x, list(groups.values())) if groups else ()
        return dict(zip(groups, contributions, strict=True))

    def predict_raw(self, typed: TypedRows, model_name: str | None = None) -> Floats:
        """Return the log-odds or, for a continuous target, the prediction before clipping."""
        model = self.get_model(model_name)
        if typed.height <= _ROWS_PER_BLOCK:
            return model.predict(self.build_matrix(typed, model_name))
        rows, starts = Rows.from_frame(typed), range(0, typed.height, _ROWS_PER_BLOCK)
        blocks = (rows.take(slice(start, start + _ROWS_PER_BLOCK)) for start in starts)
        outputs = parallel_map(
            lambda block: model.predict(self.build_matrix(block, model_name)), blocks
        )
        return np.concatenate(outputs)

    def predict(self, typed: TypedRows, model_name: str | None = None) -> Floats:
        return self.scale(self.predict_raw(typed, model_name))
