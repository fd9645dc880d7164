"""The registry of learners. To add one, write its class and list it here."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

from loanwright._runtime.serialisation import FrozenModel
from loanwright.models.settings import (
    BoostingSettings,
    LinearSettings,
    NetworkSettings,
    TreeSettings,
)
lazy from loanwright.models.learner import Learner
lazy from loanwright.models.linear.learners import (
    ConstantLearner,
    LassoLearner,
    LinearLearner,
    RidgeLearner,
)
lazy from loanwright.models.trees.boosting import BoostingLearner, ForestLearner
lazy from loanwright.models.trees.learners import (
    DecisionTreeLearner,
    DeepForestLearner,
    ShallowBoostingLearner,
)
lazy from loanwright.training.ensemble import create_ensemble
lazy from loanwright.training.scorecard import CharacteristicSettings, ScorecardSettings
lazy from loanwright.training.scorecard_fitting import ScorecardLearner

Task = Literal["pd", "loss", "compare", "rank"]
PdModelName = Literal["logit", "scorecard", "boosting", "ensemble"]
"""The PD models that a user may choose."""

MODEL_NAMES = {
    "constant": "Null model",
    "linear": "Linear model",
    "logit": "Logistic regression",
    "scorecard": "Scorecard",
    "least_squares": "Least squares",
    "lasso": "Lasso",
    "tree": "Decision tree",
    "forest": "Random forest",
    "boosting": "Boosting",
    "additive": "Additive model",
    "deep_boosting": "Deep boosting",
    "ensemble": "Ensemble",
}


class LearnerSettings(FrozenModel):
    """The `learners` section of a study's settings."""

    logit: LinearSettings = LinearSettings()
    boosting: BoostingSettings = BoostingSettings()
    least_squares: LinearSettings = LinearSettings()
    forest: TreeSettings = TreeSettings()
    loss_boosting: BoostingSettings = BoostingSettings()
    net: NetworkSettings = NetworkSettings()


class LearnerConfig:
    """The settings from which the registry creates learners.

    `grid_point` is one combination of hyperparameters, for a task that searches a grid. This is
    not a dataclass, which would evaluate the annotations and so trigger the lazy imports.
    """

    def __init__(
        self,
        seed: int = 0,
        learners: LearnerSettings | None = None,
        scorecard: ScorecardSettings | None = None,
        bins: Mapping[str, CharacteristicSettings] | None = None,
        grid_point: Mapping[str, Any] | None = None,
    ) -> None:
        self.seed, self.learners, self.scorecard = seed, learners or LearnerSettings(), scorecard
        self.bins, self.grid_point = bins or {}, grid_point or {}


LEARNERS: dict[Task, dict[str, Callable[[LearnerConfig], Learner]]] = {
    "pd": {
        "constant": lambda _: ConstantLearner(),
        "logit": lambda config: LinearLearner(**config.learners.logit.model_dump()),
        "scorecard": lambda config: ScorecardLearner(
            config.scorecard or ScorecardSettings(), config.bins, config.seed
        ),
        "boosting": lambda config: BoostingLearner.from_settings(
            config.learners.boosting, config.seed, monotone=True
        ),
        "ensemble": lambda config: create_ensemble(
            {"logit": 0.1, "boosting": 0.15, "additive": 0.4, "deep_boosting": 0.35},
            config.learners.boosting,
            config.seed,
        ),
    },
    "loss": {
        "constant": lambda _: ConstantLearner(),
        "least_squares": lambda config: LinearLearner(**config.learners.least_squares.model_dump()),
        "forest": lambda config: ForestLearner(
            config.learners.forest.model_dump(exclude_none=True), config.seed
        ),
        "boosting": lambda config: BoostingLearner.from_settings(
            config.learners.loss_boosting, config.seed, monotone=False
        ),
        "ensemble": lambda config: create_ensemble(
            {"least_squares": 0.1, "forest": 0.3, "boosting": 0.2, "additive": 0.4},
            config.learners.loss_boosting,
            config.seed,
        ),
    },
    "compare": {
        "constant": lambda _: ConstantLearner(),
        "linear": lambda _: LinearLearner(ridge=0.0, select=False, min_tolerance=1e-9),
        "lasso": lambda config: LassoLearner(config.seed),
        "tree": lambda _: DecisionTreeLearner(),
        "forest": lambda config: DeepForestLearner(config.seed),
        "boosting": lambda config: BoostingLearner({}, config.seed),
        "ensemble": lambda config: create_ensemble(
            {"linear": 0.1, "boosting": 0.15, "additive": 0.4, "deep_boosting": 0.35},
            BoostingSettings(),
            config.seed,
        ),
    },
    "rank": {
        "linear": lambda _: RidgeLearner(),
        "boosting": lambda config: ShallowBoostingLearner(**config.grid_point),
    },
}
"""Each task's learners, simplest first, as the one-standard-error rule needs.

An ensemble lists the prior weight of each member.
"""


def create_learners(task: Task, config: LearnerConfig) -> dict[str, Learner]:
    return {name: create(config) for name, create in LEARNERS[task].items()}
