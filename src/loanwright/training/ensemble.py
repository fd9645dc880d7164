"""The ensemble: a weighted mean of several learners' raw outputs, with out-of-fold weights.

It fits nothing itself. A member that is also a candidate, such as the logit, is fitted only once.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from loanwright._runtime.arrays import Floats, Ints
from loanwright.evaluation.comparison import (
    CrossValidationScore,
    compute_cv_scores,
    compute_tolerance,
    select_by_one_se_rule,
)
from loanwright.features.recipe import Recipe
from loanwright.models.additive.learner import AdditiveLearner
from loanwright.models.fitted import EnsembleModel, LinearModel
from loanwright.models.learner import DesignMatrix, Learner
from loanwright.models.settings import BoostingSettings
from loanwright.models.stacking import fit_stacking_weights
from loanwright.models.trees.boosting import BoostingLearner, TreeLearner
from loanwright.models.trees.ensemble import Tree, TreeEnsemble
from loanwright.training.trends import get_term_direction
from loanwright.training.validation import estimate_intercept

ENSEMBLE = "ensemble"


@dataclass(frozen=True)
class Ensemble(Learner[EnsembleModel]):
    view = "none"

    weights: Mapping[str, float]
    """By member: the prior weights or, after `fit_weights`, those that are positive."""
    members: Mapping[str, Learner]
    """Before `fit_weights`, only the members that are not candidates themselves."""
    directions: Mapping[str, int] = field(default_factory=dict)
    """The monotone constraints of the tree members, beyond the required ones."""
    intercept: float = 0.0
    """Restores the default rate: a mean of log-odds gives a lower mean PD than its members do."""

    @property
    def settings(self) -> dict[str, float]:
        return dict(self.weights)

    def fit(self, train: Any) -> EnsembleModel:
        raise TypeError("An ensemble's members need different matrices: call `combine_models`.")

    def fit_weights(
        self, tuned: Mapping[str, Learner], outputs: Mapping[str, Floats], target: DesignMatrix
    ) -> Self:
        """`outputs` has each learner's raw out-of-fold output on the rows of `target`."""
        weights = fit_stacking_weights(outputs, self.weights, target)
        directions = _get_directions(tuned["additive"])
        members = {name: tuned[name] for name in weights}
        fitted = replace(self, weights=weights, members=members, directions=directions)
        if not target.link.binary:
            return fitted
        shift = estimate_intercept(target.y, fitted.blend_outputs(outputs), target.weight, None)
        return replace(fitted, intercept=shift.estimate)

    def list_directions(self, recipe: Recipe) -> dict[str, int]:
        """Return the `directions` that a linear member obeys too, unlike a grade's dummies."""
        names = {term.variable for term in recipe.get_terms("linear") if get_term_direction(term)}
        return {name: sign for name, sign in self.directions.items() if name in names}

    def blend_outputs(self, outputs: Mapping[str, Floats]) -> Floats:
        first, *others = (weight * outputs[name] for name, weight in self.weights.items())
        return sum(others, first + self.intercept)

    def combine_models(self, models: Mapping[str, Any], recipe: Recipe) -> EnsembleModel:
        terms, offset = recipe.get_terms("linear"), len(recipe.get_terms("trees"))
        intercept, coefficients, trees = self.intercept, dict[int, float](), list[Tree]()
        for name, weight in self.weights.items():
            if isinstance(model := models[name], TreeEnsemble):
                trees += (tree.transform_values(weight) for tree in model.trees)
                continue
            intercept += weight * model.intercept
            for index, coefficient in zip(model.terms, model.coefficients, strict=True):
                sign = self.directions.get(terms[index].variable, 0)
                # Such a term has no clear trend, or the logit would have dropped it itself.
                if sign * get_term_direction(terms[index]) * coefficient >= 0:
                    coefficients[offset + index] = weight * coefficient
        linear = LinearModel(
            intercept=intercept, terms=[*coefficients], coefficients=[*coefficients.values()]
        )
        return EnsembleModel(linear=linear, trees=TreeEnsemble.model_construct(trees=tuple(trees)))


def create_ensemble(priors: Mapping[str, float], settings: BoostingSettings, seed: int) -> Ensemble:
    """What `settings` fixes for boosting also holds for the boosted members."""
    deep = replace(BoostingLearner.from_settings(settings, seed + 1, False), monotone=False)
    members = {"additive": AdditiveLearner(deep.settings, seed), "deep_boosting": deep}
    return Ensemble(priors, {name: members[name] for name in members if name in priors})


def list_base_learners(learners: Mapping[str, Learner]) -> dict[str, Learner]:
    """Return `learners` with an ensemble replaced by its members."""
    base = dict(learners)
    ensemble = base.pop(ENSEMBLE, None)
    return base | dict(ensemble.members) if isinstance(ensemble, Ensemble) else base


def adapt_member(member: Learner, tuned: Mapping[str, Learner]) -> Learner:
    """Pass on what tuning has found: the monotone constraints, and the kind of signal."""
    assert isinstance(member, TreeLearner)
    boosting = tuned["boosting"]
    if isinstance(member, BoostingLearner) and isinstance(boosting, BoostingLearner):
        member = replace(member, presets=(boosting.get_deep_preset(),))
    return replace(member, directions=_get_directions(tuned.get("additive", boosting)))


def choose_model(
    losses: Mapping[str, Floats],
    weight: Floats,
    groups: Ints | None,
    optimistic: Collection[str] = (),
) -> tuple[dict[str, CrossValidationScore], str]:
    """Apply the one-SE rule to the single models, and take the ensemble if it beats that one.

    The `optimistic` models were tuned on these rows, so they must beat the ensemble by one SE.
    """
    scores = compute_cv_scores(losses, weight, groups)
    singles = {name: loss for name, loss in losses.items() if name != ENSEMBLE}
    single = select_by_one_se_rule(compute_cv_scores(singles, weight, groups))
    if ENSEMBLE not in losses:
        return scores, single

    def is_better(name: str, other: str, z_score: float) -> bool:
        score = compute_cv_scores({x: losses[x] for x in (name, other)}, weight, groups)[other]
        return score.gap > z_score * score.gap_std_error + compute_tolerance(scores)

    # The best of several models beats the null model by chance more often than their mean does.
    if not (is_better(ENSEMBLE, "constant", 1) or is_better(single, "constant", 2)):
        return scores, "constant"
    if single in optimistic:
        return scores, single if is_better(single, ENSEMBLE, 1) else ENSEMBLE
    return scores, ENSEMBLE if is_better(ENSEMBLE, single, 0) else single


def _get_directions(learner: Learner) -> Mapping[str, int]:
    return learner.directions if isinstance(learner, TreeLearner) else {}
