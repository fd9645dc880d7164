"""Fit a `DynamicHazard` by landmarking: one logit over every snapshot and each month after it.

Each table of the hazard is a linear function of the coefficients, so the likelihood's derivatives
are summed by table cell and no design matrix is built.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright._runtime.parallel import parallel_map
from loanwright.credit.history.snapshots import Cause, Snapshots
from loanwright.credit.survival.competing_risks import build_ramps
from loanwright.credit.survival.dynamic import BUCKET_COUNT, DynamicHazard, to_age_index
from loanwright.credit.survival.landmark_likelihood import (
    AGE_COUNT,
    AGE_OFFSET,
    BAND_EDGES,
    CALENDAR_STEP,
    CELL_COUNT,
    TABLE_COUNT,
    list_records,
    sum_derivatives,
)

_HORIZON_KNOTS = np.array([1.0, 2, 3, 4, 5.5, 8, 11, 15.5, 24, 36, 60])
_BUCKET_STEP_SDS = np.array([4, 4, 4, 1, 0.5, 0.3, 0.2, 0.15, 0.1, 0.1])
"""A current loan cannot be 90 days past due in a month, so the first steps may be very large."""
_SLOPE_KNOTS = np.array([1.0, 3, 6, 12, 24, 36, 60])
_LOADING_KNOTS = np.array([1.0, 6, 12, 36])
_AGE_KNOTS = np.array([0.0, 3, 6, 12, 18, 24, 36, 48, 60, 84, 120])
_MIN_TAIL_EVENTS = 100
_MIN_CURVE_MONTHS = 6
_INITIAL_TABLES = np.array([0, 0.5, 0, 1])
_MAX_ITERATIONS, _MAX_STEP = 40, 2.0
_TOLERANCE, _MAX_REUSE_DECREMENT = 0.1, 100.0
"""Newton decrements: at which to stop, and below which the Hessian hardly changes."""
_ROWS_PER_BLOCK = 15_000

type _Terms = list[tuple[Floats, Floats | float]]
"""Columns of a table's basis, with the prior standard deviation of their coefficients."""


@dataclass(frozen=True)
class Landmarks:
    snapshots: Snapshots
    months_before: Ints
    """The months from each snapshot to the as-of date."""
    age: Floats
    event_months_before: dict[Cause, Ints]
    """The same for each distinct event, which many snapshots share."""


@dataclass(frozen=True)
class CalendarEstimates:
    """The calendar effect on the log-odds by quarter, the latest first, without shrinkage."""

    effect: Floats
    variance: Floats


@dataclass(frozen=True)
class LandmarkFit:
    tables: Floats
    """The baseline, both slopes and the loading by bucket and month."""
    age_effect: Floats
    calendar: CalendarEstimates

    def build_hazard(self, level: float) -> DynamicHazard:
        """Return the hazard whose shift is 0 at a calendar effect of `level`."""
        baseline, slope, long_slope, loading = self.tables
        return DynamicHazard(
            baseline=(baseline + loading * level).tolist(),
            slope=slope.tolist(),
            long_slope=long_slope.tolist() if long_slope.any() else None,
            loading=loading.tolist(),
            age_effect=self.age_effect.tolist(),
        )


def _find_supported_spans(
    snapshots: Snapshots, ages: Ints, is_event: Mask, min_weight: float
) -> tuple[int, int]:
    """Return the horizon and the age past which too few events remain to change a curve."""
    exit_, weight = snapshots.exit[is_event], snapshots.weight[is_event]
    later_counts = (
        np.bincount(x, weight)[::-1].cumsum()[::-1] for x in (exit_, ages[is_event] + exit_)
    )
    horizon, age = (
        np.flatnonzero(x >= min_weight).max(initial=_MIN_CURVE_MONTHS) for x in later_counts
    )
    return int(horizon), int(age)


def _build_basis(
    horizons: Floats, period_count: int, repeat_count: float, max_age: int
) -> tuple[Floats, Floats]:
    """Return the map from coefficients to tables, and each coefficient's prior precision."""
    months = np.tile(horizons, BUCKET_COUNT)
    buckets = np.repeat(np.eye(BUCKET_COUNT), len(horizons), axis=0)
    constant, late = np.ones((len(months), 1)), buckets[:, 1:]
    # These fall to 0, so the constant is the far end of the curve, where data are fewest.
    steps, slope_steps, loading_steps = (
        1 - build_ramps(months, knots) for knots in (_HORIZON_KNOTS, _SLOPE_KNOTS, _LOADING_KNOTS)
    )
    own_steps = (buckets[:, :, None] * steps[:, None, :]).reshape(len(months), -1)
    own_sds, late_step = np.tile(_BUCKET_STEP_SDS, BUCKET_COUNT), late * loading_steps[:, :1]
    age_steps = build_ramps(np.arange(AGE_COUNT, dtype=float).clip(max=max_age), _AGE_KNOTS)
    # One event is in `repeat_count` records of an age or a quarter, but in one of a horizon.
    shared = repeat_count**-0.5
    slopes: _Terms = [(constant, 1), (slope_steps, 0.2), (late, 0.3 * shared), (late_step, 0.3)]
    parts: list[_Terms] = [
        [(constant, 20), (late, 1), (steps, 0.3), (own_steps, own_sds)],
        slopes,
        slopes,
        [(loading_steps, 0.2), (late_step, 0.5)],
        [(age_steps, 0.3 * shared)],
        [(np.eye(period_count), shared)],
    ]
    basis = block_diag(*(np.hstack([columns for columns, _ in part]) for part in parts))
    sds = [np.broadcast_to(sd, columns.shape[1]) for part in parts for columns, sd in part]
    return basis, np.concatenate(sds) ** -2.0


def _maximise_posterior(
    blocks: list[tuple[Ints, Floats]], basis: Floats, precision: Floats
) -> tuple[Floats, Floats]:
    """Return the coefficients by Newton's method, and the information on each table cell."""
    offset = np.zeros(len(basis))
    offset[:AGE_OFFSET] = np.repeat(_INITIAL_TABLES, CELL_COUNT)
    at_risk, events = (
        sum(np.bincount(cells[:, 0], values[:, column], CELL_COUNT) for cells, values in blocks)
        for column in (2, 3)
    )
    # Start from each cell's own rate, as Newton's method approaches a rate of 0 slowly.
    design, weight = basis[:CELL_COUNT], np.minimum(events + 1, at_risk)
    log_odds = np.log((events + 0.05) / (at_risk - events + 1))
    beta = np.linalg.solve(
        design.T * weight @ design + np.diag(precision), weight * log_odds @ design
    )
    sparse_basis, decrement = csr_array(basis.T), np.inf
    for iteration in range(_MAX_ITERATIONS):
        tables = offset + basis @ beta
        needs_hessian = bool(decrement > _MAX_REUSE_DECREMENT or iteration % 3 == 0)
        sums = parallel_map(lambda block: sum_derivatives(tables, *block, needs_hessian), blocks)  # noqa: B023
        if needs_hessian:
            upper = np.sum([hessian for _, hessian in sums], axis=0)
            information = np.diag(upper).copy()
            np.fill_diagonal(upper, information / 2)
            half = sparse_basis @ (sparse_basis @ upper).T
            hessian = half + half.T + np.diag(precision)
        gradient = sparse_basis @ sum(gradient for gradient, _ in sums) - precision * beta
        step = np.linalg.solve(hessian, gradient)
        beta += step * min(1, _MAX_STEP / np.abs(basis @ step).max())
        if (decrement := step @ gradient) < _TOLERANCE:
            break
    return beta, information


def fit_landmark_hazard(
    landmarks: Landmarks,
    cause: Cause,
    bucket: Ints,
    score: Floats,
    long_score: Floats | None = None,
) -> LandmarkFit:
    """Fit the hazard of `cause`. Each score is a log-odds for each snapshot, out of sample."""
    snapshots, months_before = landmarks.snapshots, landmarks.months_before
    weight, is_event = snapshots.weight, snapshots.cause == cause
    scores = np.array([score, np.zeros_like(score) if long_score is None else long_score])
    bucket_weight = np.bincount(bucket, weight, BUCKET_COUNT)
    centres = np.array([np.bincount(bucket, weight * x, BUCKET_COUNT) for x in scores])
    centres[:, bucket_weight > 0] /= bucket_weight[bucket_weight > 0]
    centres[:, bucket_weight == 0] = np.average(scores, axis=1, weights=weight)[:, None]
    # Default comes first in a month, so a loan that defaults is not at risk of prepaying then.
    is_competing = (snapshots.cause == Cause.DEFAULT) & ~is_event
    ages = to_age_index(landmarks.age)
    integers = np.column_stack([bucket, ages, months_before, snapshots.survived, snapshots.exit])
    floats = np.column_stack([*(scores - centres[:, bucket]), weight, is_event, is_competing])

    period_count = (int(months_before.max()) - 1) // CALENDAR_STEP + 1
    event_periods = landmarks.event_months_before[cause] // CALENDAR_STEP
    event_counts = np.bincount(event_periods, minlength=period_count)[:period_count]
    repeat_count = max(weight @ is_event / event_counts.sum(), 1)
    max_horizon, max_age = _find_supported_spans(
        snapshots, ages, is_event, _MIN_TAIL_EVENTS * repeat_count
    )
    band_centres, months = (
        (BAND_EDGES[:-1] + 1 + BAND_EDGES[1:]) / 2,
        np.arange(_HORIZON_KNOTS[-1]) + 1,
    )
    (basis, precision), (monthly_basis, _) = (
        _build_basis(horizons.clip(max=max_horizon), period_count, repeat_count, max_age)
        for horizons in (band_centres, months)
    )
    blocks = parallel_map(
        lambda rows: list_records(integers[rows], floats[rows]),
        np.array_split(np.arange(len(weight)), 2 if len(weight) > _ROWS_PER_BLOCK else 1),
    )
    beta, information = _maximise_posterior(blocks, basis, precision)

    offsets = [-AGE_COUNT - period_count, -period_count]
    tables, age_effect, calendar = np.split(monthly_basis @ beta, offsets)
    tables = tables.reshape(TABLE_COUNT, BUCKET_COUNT, -1) + _INITIAL_TABLES[:, None, None]
    tables[0] -= (tables[1:3] * centres[:, :, None]).sum(axis=0)
    # One more Newton step, without the prior, is each quarter's own estimate.
    effect = calendar + (precision[-1] * calendar / information[-period_count:].clip(1e-9)).clip(
        -2, 2
    )
    return LandmarkFit(tables, age_effect, CalendarEstimates(effect, 1 / (event_counts + 0.5)))
