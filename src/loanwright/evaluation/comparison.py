"""Choose between models from their out-of-fold losses on the same rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from loanwright._runtime.arrays import Floats, Ints
from loanwright.evaluation.clusters import compute_clustered_norm


@dataclass(frozen=True)
class CrossValidationScore:
    """A model's cross-validated loss, and its gap to the best model."""

    loss: float
    gap: float
    gap_std_error: float


def compute_cv_scores[Name](
    losses: Mapping[Name, Floats], weight: Floats, groups: Ints | None = None
) -> dict[Name, CrossValidationScore]:
    """Score each model's per-row `losses`. Pairing the rows removes the noise that all share."""
    share = weight / weight.sum()
    best = min(losses.values(), key=lambda loss: float(share @ loss))
    scores = {}
    for name, loss in losses.items():
        gaps = loss - best
        gap = float(share @ gaps)
        std_error = compute_clustered_norm(share * (gaps - gap), groups)
        scores[name] = CrossValidationScore(float(share @ loss), gap, std_error)
    return scores


def select_by_one_se_rule[Name](scores: Mapping[Name, CrossValidationScore]) -> Name:
    """Return the first model in `scores`, listed simplest first, within one SE of the best."""
    tolerance = compute_tolerance(scores)
    return next(name for name, x in scores.items() if x.gap <= x.gap_std_error + tolerance)


def compute_tolerance(scores: Mapping[Any, CrossValidationScore]) -> float:
    """Return the gap that is only rounding error, in any unit of the target."""
    return 1e-12 * max(abs(score.loss) for score in scores.values())
