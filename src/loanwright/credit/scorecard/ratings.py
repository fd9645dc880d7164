"""Rating grades: bands of the score whose default rates rise from the first to the last."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from loanwright._runtime.arrays import Floats, Ints
from loanwright.features.binning.bins import Bins, BinSettings
from loanwright.training.scorecard import ScorecardSettings
lazy from loanwright.features.binning.optimal import BinConstraints, choose_bins
lazy from loanwright.features.binning.prebins import BinaryOutcomes, count_prebins

_MIN_SHARE = 0.03
_MIN_CHI_SQUARED = 3.84
"""Neighbouring grades must differ by this χ², which is p < 0.05."""


@dataclass(frozen=True)
class RatingGrade:
    rating: int
    lowest: int | None
    highest: int | None
    share: float
    pd: float
    default_rate: float


def assign_ratings(score: Floats, edges: Sequence[int]) -> Ints:
    """Return each score's rating; 1 is the safest. An edge is the lowest score of a grade."""
    return np.asarray(len(edges) + 1 - np.searchsorted(edges, score, "right"))


def fit_rating_edges(
    score: Floats, outcome: Floats, weight: Floats, settings: ScorecardSettings
) -> list[int]:
    """Return the pinned edges, or fit at most `settings.ratings` grades on `score`."""
    if settings.rating_edges is not None:
        return list(settings.rating_edges)
    counts = count_prebins(score, BinaryOutcomes(outcome, weight), 256, BinSettings(codes=()))
    limits = BinConstraints(_MIN_SHARE, settings.ratings, _MIN_CHI_SQUARED)
    binning = choose_bins(counts.prebins, counts.counts, limits, BinSettings(shape="falling"))
    return [int(np.ceil(edge)) for edge in binning.bins.edges]


def summarise_ratings(
    score: Floats, pd: Floats, outcome: Floats, weight: Floats, edges: Sequence[int]
) -> list[RatingGrade]:
    rating = assign_ratings(score, edges)
    return [
        RatingGrade(
            number,
            None if low is None else int(low),
            None if high is None else int(high) - 1,
            float(weight[rows].sum() / weight.sum()),
            *(float(np.average(values[rows], weights=weight[rows])) for values in (pd, outcome)),
        )
        for number, (low, high) in enumerate(reversed(Bins(edges=edges).get_bounds()), 1)
        if (rows := rating == number).any()
    ]
