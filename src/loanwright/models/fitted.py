"""Fitted models in the form that is saved. Each predicts with NumPy alone."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import NonNegativeInt, model_validator

from loanwright._runtime.arrays import Floats
from loanwright._runtime.serialisation import FrozenModel
from loanwright.models.trees.ensemble import TreeEnsemble


class LinearModel(FrozenModel):
    """An intercept, and a coefficient for each of some terms. With none it is a constant."""

    kind: Literal["linear"] = "linear"
    intercept: float
    terms: tuple[NonNegativeInt, ...] = ()
    coefficients: tuple[float, ...] = ()

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if len(self.terms) != len(self.coefficients):
            raise ValueError("terms and coefficients differ in number")
        return self

    @property
    def terms_used(self) -> set[int]:
        return set(self.terms)

    def predict(self, x: Floats) -> Floats:
        # Term by term, so that a row's sum does not depend on the size of its batch.
        total = np.full(len(x), self.intercept)
        for term, coefficient in zip(self.terms, self.coefficients, strict=True):
            total += coefficient * x[:, term]
        return total

    def compute_contributions(self, x: Floats, groups: Sequence[Sequence[int]]) -> Floats:
        """Return the contribution of each of `groups` of terms to the raw output, as a row."""
        contributions = np.zeros((len(groups), len(x)))
        coefficient = dict(zip(self.terms, self.coefficients, strict=True))
        for contribution, terms in zip(contributions, groups, strict=True):
            for term in filter(coefficient.__contains__, terms):
                contribution += coefficient[term] * x[:, term]
        return contributions


class EnsembleModel(FrozenModel):
    """A weighted mean of models, with the weights multiplied into the coefficients and leaves."""

    kind: Literal["ensemble"] = "ensemble"
    linear: LinearModel
    trees: TreeEnsemble

    @cached_property
    def terms_used(self) -> set[int]:
        return self.linear.terms_used | self.trees.terms_used

    def predict(self, x: Floats) -> Floats:
        return self.linear.predict(x) + self.trees.predict(x)

    def compute_contributions(self, x: Floats, groups: Sequence[Sequence[int]]) -> Floats:
        contributions = self.linear.compute_contributions(x, groups)
        contributions += self.trees.compute_contributions(x, groups)
        return contributions
