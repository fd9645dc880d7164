"""Attribute a change in the scorecard's mean score to its variables and their bins."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from loanwright._runtime.arrays import Floats
from loanwright.credit.baseline import MonitoringBaseline
from loanwright.training.scorecard import Characteristic, CharacteristicPair, Scorecard


@dataclass(frozen=True)
class BinAttribution:
    label: str
    points: int
    training: float
    current: float
    change: float
    """The change in the bin's share, times its points less the variable's training mean."""


@dataclass(frozen=True)
class VariableAttribution:
    change: float
    bins: list[BinAttribution]


@dataclass(frozen=True)
class ScoreAttribution:
    """The changes of the bins sum to their variable's, and those of the variables to `change`."""

    training: float
    current: float
    change: float
    variables: dict[str, VariableAttribution]
    """The largest change first."""


def attribute_score_change(
    card: Scorecard, baseline: MonitoringBaseline, bin_weights: Mapping[str, Floats]
) -> ScoreAttribution | None:
    """Return None unless `bin_weights` has every variable of `card`."""
    variables, training_mean = {}, float(card.base)
    for item in card.tables:
        if item.name not in bin_weights:
            return None
        training, points = _get_training_shares(item, baseline), np.array(item.points)
        current = bin_weights[item.name] / bin_weights[item.name].sum()
        changes = (current - training) * (points - training @ points)
        columns = (
            card.format_labels(item),
            item.points,
            *(x.tolist() for x in (training, current, changes)),
        )
        bins = [BinAttribution(*row) for row in zip(*columns, strict=True)]
        filled = [row for row in bins if row.training or row.current]
        variables[item.name] = VariableAttribution(float(changes.sum()), filled)
        training_mean += float(training @ points)
    change = sum(variable.change for variable in variables.values())
    ordered = dict(sorted(variables.items(), key=lambda item: -round(abs(item[1].change), 9)))
    return ScoreAttribution(training_mean, training_mean + change, change, ordered)


def _get_training_shares(
    item: Characteristic | CharacteristicPair, baseline: MonitoringBaseline
) -> Floats:
    """Formats 1 to 5 have only the card's own counts, which are of the modelling sample."""
    stored = baseline.card_shares.get(item.name, ())
    weights = np.array(stored) if len(stored) == len(item.points) else item.loans
    return np.asarray(weights / (weights.sum() or 1))
