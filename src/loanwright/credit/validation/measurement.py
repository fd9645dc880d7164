"""Run every test on one score."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright._runtime.parallel import parallel_map
from loanwright.credit.book.segments import Segments
from loanwright.credit.row_sketch import TrainingOverlap
from loanwright.credit.scorecard.ratings import assign_ratings
from loanwright.credit.validation.columns import ScoreReading
from loanwright.credit.validation.fairness import compare_approval_rates
from loanwright.credit.validation.ranked_sample import RankedSample
from loanwright.credit.validation.results import (
    MissingScores,
    ProtectedGroup,
    ScoreStability,
    ScoreValidation,
    SubsetResult,
)
from loanwright.credit.validation.saved_models import ModelScores
from loanwright.credit.validation.swap_sets import ApprovalCutoff, find_cutoff
from loanwright.evaluation.calibration import split_into_bands
from loanwright.evaluation.clusters import take_groups
from loanwright.evaluation.metrics import resample_roc_curve
from loanwright.evaluation.ranking import AucPlacements, Ranking, sort_rows
from loanwright.evaluation.validation import IntervalEstimate, compute_gains, estimate_auc
from loanwright.training.registry import MODEL_NAMES

_MAX_POOLED_PDS = 25
"""A PD with no more distinct values is that of a rating scale."""


@dataclass(frozen=True)
class CommonSample:
    """The rows on which every score is tested."""

    rows: Mask | slice
    """Their selection from the file."""
    outcome: Floats
    weight: Floats
    groups: Ints | None
    periods: dict[str, Mask]
    segments: Segments
    protected: Segments


@dataclass(frozen=True)
class ScoreInput:
    reading: ScoreReading
    risk: Floats
    """On the common sample."""
    missing: MissingScores
    is_comparable: bool
    stability: ScoreStability | None
    saved: ModelScores | None = None
    overlap: TrainingOverlap | None = None


@dataclass(frozen=True)
class MeasuredScore:
    validation: ScoreValidation
    placements: AucPlacements
    """In the common sample's order, for the paired tests."""
    cutoffs: dict[float, ApprovalCutoff]


def measure_score(
    score: ScoreInput, sample: CommonSample, approval_rates: Sequence[float]
) -> MeasuredScore:
    """Test `score`. Fairness is tested at the first of `approval_rates`."""
    order, reading = sort_rows(score.risk), score.reading
    # As bytes, the outcomes stay in the cache while they are gathered.
    outcome = sample.outcome.astype(np.int8).take(order).astype(float)
    risk, groups = score.risk.take(order), take_groups(sample.groups, order)
    weight = sample.weight[order] if np.ptp(sample.weight) else sample.weight
    ranked, cumulative = RankedSample(outcome, risk, weight, groups, reading.is_pd), weight.cumsum()
    cutoffs = {}
    for rate in approval_rates:
        worst, tied_share = find_cutoff(risk, cumulative, rate)
        cutoffs[rate] = ApprovalCutoff(worst, tied_share, reading.format_risk(worst))

    def summarise(masks: dict[str, Mask]) -> dict[str, SubsetResult]:
        return ranked.summarise_groups((label, rows[order]) for label, rows in masks.items())

    def compare_groups(masks: dict[str, Mask]) -> dict[str, ProtectedGroup]:
        approved = cutoffs[approval_rates[0]].approve_rows(score.risk)
        impacts = compare_approval_rates(approved, sample.weight, sample.groups, masks)
        subsets = summarise(masks).items()
        return {label: ProtectedGroup(**vars(x), impact=impacts[label]) for label, x in subsets}

    def measure_discrimination() -> MeasuredScore:
        ranking = Ranking(outcome, risk, weight)
        placements, influence = ranking.compute_placements(groups), np.empty(len(order))
        influence[order], auc = placements.influence, estimate_auc(placements)
        is_pooled = reading.is_pd and len(ranking.bads) <= _MAX_POOLED_PDS
        has_grades = reading.kind == "grade" or is_pooled
        if score.saved and score.saved.model.ratings:
            bands, has_grades = dict(_split_by_rating(score.saved, sample.rows, order)), True
        else:
            bands = dict(_split_by_risk(ranked, reading, has_grades))
        validation = ScoreValidation(
            source="model" if score.saved else "column",
            kind=reading.kind,
            higher=reading.higher,
            description=_describe_score(score),
            fingerprint=score.saved.model.fingerprint if score.saved else None,
            auc=auc.estimate,
            gini=2 * auc.estimate - 1,
            ks=ranking.ks,
            auc_std_error=auc.std_error,
            auc_interval=auc.interval,
            auc_p_value=auc.p_value,
            auc_drop=_estimate_drop(score.saved, auc),
            missing=score.missing,
            roc=resample_roc_curve(*ranking.roc_curve),
            gains=compute_gains(ranking),
            bands={label: ranked.summarise_subset(rows, False) for label, rows in bands.items()},
            has_grades=has_grades,
            calibration=None,
            stability=score.stability,
            overlap=score.overlap,
            periods=summarise(sample.periods),
            segments={name: summarise(masks) for name, masks in sample.segments.items()},
            fairness={name: compare_groups(masks) for name, masks in sample.protected.items()},
        )
        return MeasuredScore(
            validation, AucPlacements(auc.estimate, influence, sample.groups), cutoffs
        )

    if not reading.is_pd:
        return measure_discrimination()
    tasks: list[Callable[[], Any]] = [
        lambda: ranked.run_calibration_tests(score.is_comparable),
        measure_discrimination,
    ]
    calibration, measured = parallel_map(lambda task: task(), tasks)
    validation = replace(measured.validation, calibration=calibration)
    return MeasuredScore(validation, measured.placements, cutoffs)


def _split_by_rating(
    saved: ModelScores, rows: Mask | slice, order: Ints
) -> Iterator[tuple[str, Mask | slice]]:
    ratings = assign_ratings(saved.points[rows], saved.model.ratings or ())[order]
    for rating in np.flatnonzero(np.bincount(ratings)):
        yield str(rating), ratings == rating


def _split_by_risk(
    ranked: RankedSample, reading: ScoreReading, has_grades: bool
) -> Iterator[tuple[str, Mask | slice]]:
    risk, labels = ranked.risk, set[str]()
    bands: Sequence[Mask | slice]
    if has_grades:
        bounds = [0, *np.flatnonzero(risk[1:] != risk[:-1]) + 1, len(risk)]
        bands = [slice(*ends) for ends in pairwise(bounds)]
    else:
        bands = split_into_bands(risk, ranked.weight, 10)
    for number, rows in enumerate(bands, 1):
        label = " to ".join(dict.fromkeys(map(reading.format_risk, risk[rows][[0, -1]])))
        # Rounding can give two bands one label.
        labels.add(label := f"{label} ({number})" if label in labels else label)
        yield label, rows


def _estimate_drop(saved: ModelScores | None, auc: IntervalEstimate) -> IntervalEstimate | None:
    if not (
        saved and saved.model.baseline and (study := saved.model.baseline.aucs.get(saved.using))
    ):
        return None
    return study.estimate_drop(auc)


def _describe_score(score: ScoreInput) -> str:
    reading = score.reading
    if saved := score.saved:
        name = MODEL_NAMES.get(saved.using, saved.using).lower()
        return f"The PD of model {saved.model.fingerprint} ({name}); higher is riskier"
    probability = "A PD" if reading.higher == "riskier" else "A probability of repayment"
    kinds = {"pd": f"{probability}, as a fraction", "percent": f"{probability}, in percent"}
    kind = (kinds | {"points": "Points", "grade": "Grades"})[reading.kind]
    direction = f"higher is {reading.higher}"
    if reading.grades:
        safest, riskiest = (reading.format_risk(x) for x in (score.risk.min(), score.risk.max()))
        direction = f"{safest} is the safest and {riskiest} the riskiest"
    return f"{kind}; {direction}" + ("" if reading.is_declared else ", as the outcomes show")
