"""Group-time effects, and their averages: overall, by cohort, and by time since the start."""

from dataclasses import dataclass

import numpy as np

from loanwright._runtime.arrays import Floats, Ints
from loanwright._runtime.exceptions import LoanwrightError
from loanwright.causal.clusters import ClusterStructure
from loanwright.causal.did.averages import InfluenceEstimator, WeightedEffects
from loanwright.causal.did.comparisons import CohortComparison, PeriodComparer
from loanwright.causal.did.grid import CohortGrid
from loanwright.causal.wild_bootstrap import ClusterScores
from loanwright.evaluation.validation import IntervalEstimate
from loanwright.regression.inference import HypothesisTest

_NO_CONTROL_GROUP = (
    "There is no control group: whenever a unit is treated, so is every other that is seen before "
    "and after. Add units that start later, or never."
)


@dataclass(frozen=True)
class GroupTimeEffects:
    overall: IntervalEstimate
    clusters: ClusterStructure
    effects: dict[str, dict[str, IntervalEstimate]]
    cohorts: dict[str, IntervalEstimate]
    events: dict[int, IntervalEstimate]
    averages: dict[str, float]
    pre_trends: HypothesisTest | None
    drift: IntervalEstimate | None
    """With one start: the change in the gap from the first period to the last before it."""
    unidentified: list[str]
    """Periods in which some treated units had no comparison unit."""


class _BootstrapAccumulator:
    """Accumulates the cluster scores of the wild bootstrap, one comparison at a time."""

    def __init__(self, grid: CohortGrid, pool: Ints) -> None:
        self.grid, self.pool, self.count = grid, pool, int(pool.max()) + 1
        self.direct = np.zeros((2, self.count))
        self.indirect = np.zeros((2, self.count, self.count))

    def add(self, comparison: CohortComparison) -> None:
        grid, period = self.grid, comparison.period
        sides = comparison.treated, grid.select_untreated(period)
        pool = np.concatenate([self.pool[units] for units in sides])
        arms = [grid.compute_changes_since(units, period, comparison.base) for units in sides]
        changes, root_weight = map(np.hstack, zip(*arms, strict=True))
        weight, residuals = root_weight**2, comparison.contrast @ changes
        basis = comparison.root.T @ changes[:-1]
        treated = 1.0 * (np.arange(len(pool)) < sides[0].stop - sides[0].start)
        influence = weight * np.where(treated, 1, -(basis @ (weight * treated)) @ basis)

        def sum_by_pool(values: Floats) -> Floats:
            return np.array([np.bincount(pool, values * column, self.count) for column in basis])

        for index, component in enumerate((residuals, treated)):
            residual = component - np.average(component, weights=weight)
            self.direct[index] += np.bincount(pool, influence * residual, self.count)
            refitted = sum_by_pool(weight * (1 - treated) * residual)
            self.indirect[index] += sum_by_pool(influence).T @ refitted

    def build_scores(self, overall: WeightedEffects) -> ClusterScores:
        transform = np.array([[1, -overall.effects[0]], [0, 1]]) / overall.weight
        weight = np.bincount(self.pool[self.grid.treated], overall.treated_weight[0], self.count)
        direct, share = transform @ self.direct, weight / overall.weight
        indirect = np.tensordot(transform, self.indirect, 1) + share[:, None] * direct[:, None]
        return ClusterScores(direct, indirect)


def fit_group_time(grid: CohortGrid, cluster: Ints | None, seed: int) -> GroupTimeEffects:
    """Estimate and aggregate the effects. `cluster` is by unit; None makes each unit a cluster."""
    estimator, names, starts = InfluenceEstimator(grid, cluster), grid.periods, grid.cohorts
    clusters = estimator.clusters
    if not clusters.count:
        raise LoanwrightError(_NO_CONTROL_GROUP)
    pools = clusters.pools if estimator.cluster is None else clusters.pools[estimator.cluster]
    bootstrap = None if clusters.method == "clustered" else _BootstrapAccumulator(grid, pools)
    event_times, event_rows = np.unique_inverse(grid.times[:, None] - grid.times[starts])
    events = WeightedEffects.from_zeros(grid, event_rows)
    by_cohort = WeightedEffects.from_zeros(grid, np.arange(len(starts))[None])
    estimates: list[dict[str, IntervalEstimate]] = [{} for _ in starts]
    totals, weights = np.zeros((2, len(names), len(starts)))
    is_started, comparer = np.arange(len(names))[:, None] >= starts, PeriodComparer(grid)
    for period in range(1, len(names)):
        sums, comparisons = comparer.compare_cohorts(period)
        events.add(sums, period, len(starts))
        by_cohort.add(sums, 0, int(is_started[period].sum()))
        totals[period], weights[period] = is_started[period] * (sums.total, sums.weight)
        for index, estimate in estimator.estimate_within_cohort(sums).items():
            estimates[index][names[period]] = estimate
        if bootstrap:
            for comparison in comparisons:
                bootstrap.add(comparison)
    effects = {names[start]: row for start, row in zip(starts, estimates, strict=True) if row}
    cohort_estimates = estimator.estimate_within_cohort(by_cohort)
    cohorts = {names[starts[index]]: estimate for index, estimate in cohort_estimates.items()}
    sizes = [weights[:, index].mean(where=weights[:, index] > 0) for index in cohort_estimates]
    by_period = np.array([totals.sum(axis=1), weights.sum(axis=1)])
    is_seen = [
        grid.is_observed[:, units].any(axis=1) for units in map(grid.select_cohort, starts.tolist())
    ]
    unidentified = (is_started & (weights == 0) & np.transpose(is_seen)).any(axis=1)
    if not cohorts:
        raise LoanwrightError(_NO_CONTROL_GROUP)
    pooled = by_cohort.pool_rows()
    overall = estimator.estimate_overall(pooled)
    if bootstrap and clusters.count > 2:
        overall = clusters.correct_estimate(overall, bootstrap.build_scores(pooled), seed)
    by_row = estimator.list_components(events, estimator.compute_influence(events))
    components = {int(event_times[row]): component for row, component in by_row.items()}
    post_effects = [value for time, (value, *_) in components.items() if time >= 0]
    averages = {
        "unit_periods": overall.estimate,
        "event_times": float(np.mean(post_effects)),
        "cohorts": float(np.average([item.estimate for item in cohorts.values()], weights=sizes)),
        "periods": float(np.mean(np.divide(*by_period[:, by_period[1] > 0]))),
    }
    rounding = 1e-10 * np.abs(grid.means[-1, 0]).max()
    earlier = [item for time, item in components.items() if time < 0 and abs(item[0]) > rounding]
    drift = None
    if earlier and len(starts) == 1:
        changes, influences, counts = zip(*earlier, strict=True)
        drift = clusters.estimate_component(sum(changes), np.sum(influences, axis=0), min(counts))
    pre_trends = clusters.test_jointly(earlier)
    if drift and clusters.method == "borrowed":
        # With one treated unit, a joint test of the changes has little power against a drift.
        pre_trends = build_drift_test(drift)
    event_study = {time: clusters.estimate_component(*components[time]) for time in components}
    skipped = [names[period] for period in np.flatnonzero(unidentified)]
    return GroupTimeEffects(
        overall, clusters, effects, cohorts, event_study, averages, pre_trends, drift, skipped
    )


def build_drift_test(drift: IntervalEstimate | None) -> HypothesisTest | None:
    if drift is None or not drift.std_error > 0:
        return None
    return HypothesisTest("Drift", drift.estimate / drift.std_error, drift.p_value)
