"""Fit a history's hazards on its scores, and the economy's effect on them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit, logit

from loanwright._runtime.arrays import Floats, Mask
from loanwright.credit.behaviour.model import HistoryModel
from loanwright.credit.behaviour.rate_scores import fit_rate_score, predict_by_loan
from loanwright.credit.behaviour.sample import HistorySample
from loanwright.credit.book.economy import MacroSeries
from loanwright.credit.history.loading import LoadedHistory
from loanwright.credit.history.loan_book import join_rows
from loanwright.credit.history.panel import LoanPanel, State
from loanwright.credit.history.snapshots import Cause, Snapshots
from loanwright.credit.lgd_ead.workout_model import WorkoutModel
from loanwright.credit.pd.fitting import PdResults
from loanwright.credit.roles import Role
from loanwright.credit.screening.pd_variables import constrain_pd_variables
from loanwright.credit.settings import ModelSettings, StudySettings
from loanwright.credit.survival.dynamic import MAX_MISSED_PAYMENTS, DynamicHazards
from loanwright.credit.survival.landmarks import LandmarkFit, Landmarks, fit_landmark_hazard
from loanwright.credit.survival.macro import MacroModel
from loanwright.credit.survival.macro_fitting import MacroResults, fit_macro_model
from loanwright.training.data import TrainingData
from loanwright.training.model_selection import (
    FittedTarget,
)
from loanwright.training.predictor import Predictor


@dataclass(frozen=True)
class FittedHazards:
    model: HistoryModel
    macro: MacroModel
    results: dict[str, MacroResults]
    """The calendar effects of default and of prepayment."""
    measure_survivor_offset: Callable[[Predictor], float]
    """Returns the `survivor_offset` that `model` needs beside a given PD model."""


def build_landmarks(panel: LoanPanel, snapshots: Snapshots) -> Landmarks:
    rows, events = snapshots.rows, {}
    # Many snapshots share one event, which a loan and a month identify.
    keys = panel.loan[rows].astype(np.int64) << 20 | panel.month[rows] + snapshots.exit
    for cause in (Cause.DEFAULT, Cause.PREPAYMENT):
        events[cause] = panel.as_of - (np.unique(keys[snapshots.cause == cause]) & (2**20 - 1))
    return Landmarks(snapshots, panel.as_of - panel.month[rows], panel.get_age(rows), events)


def fit_history_hazards(
    history: LoadedHistory,
    sample: HistorySample,
    data: TrainingData,
    pd_fit: FittedTarget[PdResults],
    pd_weight: Floats,
    workouts: WorkoutModel | None,
    macro: MacroSeries | None,
    settings: StudySettings,
) -> FittedHazards:
    """Fit the hazards. `data` has the variables of every snapshot."""
    panel, snapshots = history.panel, sample.snapshots
    landmarks, bucket = (
        build_landmarks(panel, snapshots),
        panel.state[snapshots.rows].astype(np.intp),
    )

    pd_data = constrain_pd_variables(data, settings)
    scores = _compute_default_scores(pd_data, snapshots.is_complete, pd_fit, pd_weight, settings)
    window, horizon = snapshots.window, 3 * snapshots.window

    def fit_prepayment() -> tuple[Predictor, LandmarkFit] | None:
        variables = data.drop_age_variables()
        if not (
            score := fit_rate_score(
                variables, panel, snapshots, Cause.PREPAYMENT, (0, horizon), settings
            )
        ):
            return None
        return score.predictor, fit_landmark_hazard(
            landmarks, Cause.PREPAYMENT, bucket, score.values
        )

    def fit_origination() -> tuple[Predictor, LandmarkFit]:
        variables = _select_origination_data(panel, sample, data)
        score = fit_rate_score(variables, panel, snapshots, Cause.DEFAULT, (0, horizon), settings)
        assert score
        return score.predictor, fit_landmark_hazard(
            landmarks, Cause.DEFAULT, 0 * bucket, score.values
        )

    def fit_default() -> tuple[Predictor | None, LandmarkFit]:
        variables = pd_data if settings.variables or settings.signs else data
        score = fit_rate_score(
            variables, panel, snapshots, Cause.DEFAULT, (window, horizon), settings
        )
        predictor, long_values = score or (None, None)
        return predictor, fit_landmark_hazard(landmarks, Cause.DEFAULT, bucket, scores, long_values)

    default_fit, other_fits = data.run_concurrently(
        fit_default, lambda: (fit_origination(), fit_prepayment())
    )
    long_default, default = default_fit
    (origination_score, origination), prepayment = other_fits
    calendars = default.calendar, prepayment and prepayment[1].calendar
    is_secured = bool(workouts and workouts.collateral)
    fit = fit_macro_model(*calendars, panel.as_of, macro, settings.macro_signs, is_secured)
    # Both default hazards saw one economy, so their long-run levels differ as their effects do.
    gaps = origination.calendar.effect - default.calendar.effect
    origination_level = fit.default_level + np.average(gaps, weights=1 / default.calendar.variance)
    hazards = DynamicHazards(
        default=default.build_hazard(fit.default_level),
        prepayment=prepayment and prepayment[1].build_hazard(fit.prepayment_level),
        origination=origination.build_hazard(origination_level),
        missed_payments=_count_missed_payments(panel),
    )
    model = HistoryModel(
        layout=history.layout,
        hazards=hazards,
        workouts=workouts,
        long_default=long_default,
        prepayment=prepayment and prepayment[0],
        origination=origination_score,
    )
    measure_offset = partial(_measure_survivor_offset, panel, snapshots, data, scores)
    return FittedHazards(model, fit.model, fit.results, measure_offset)


def _count_missed_payments(panel: LoanPanel) -> int:
    """Return the median months for which a balance has not fallen, by the time of a default."""
    rows = np.flatnonzero(panel.is_new_default)
    if (panel.state[rows - 1] == State.DAYS_60).mean() >= 0.5:
        return MAX_MISSED_PAYMENTS
    if Role.BALANCE not in panel.roles:
        return 1
    # A default's own row may show a balance that is already written down.
    has_fallen = (np.diff(panel.get_numbers(Role.BALANCE), prepend=np.inf) < 0) | panel.is_first
    months = np.nan_to_num(panel.count_months_since(has_fallen & panel.is_performing, rows), nan=1)
    return min(round(float(np.median(months)) - (panel.step - 1) / 2), MAX_MISSED_PAYMENTS)


def _compute_default_scores(
    data: TrainingData,
    is_modelled: Mask,
    pd_fit: FittedTarget[PdResults],
    pd_weight: Floats,
    settings: ModelSettings,
) -> Floats:
    """Return the selected PD model's log-odds, from fits that did not see the snapshot's loan."""
    weight = data.weight.copy()
    weight[is_modelled] = pd_weight
    learners = pd_fit.results.chosen_learner
    return predict_by_loan(replace(data, weight=weight), is_modelled, learners, settings.seed)


def _measure_survivor_offset(
    panel: LoanPanel, snapshots: Snapshots, data: TrainingData, scores: Floats, model: Predictor
) -> float:
    """Return how far `model` is below the out-of-fold `scores` on the open loans that it saw."""
    loan = panel.loan[snapshots.rows]
    rows = ~snapshots.is_complete & (snapshots.cause == Cause.CENSORED)
    rows &= panel.month[panel.first_rows[loan]] <= panel.as_of - snapshots.window
    if not rows.any():
        return 0.0
    pds = expit(scores[rows]), model.predict(data.take(rows).frame)
    return max(float(np.subtract(*logit(np.average(pds, axis=1, weights=data.weight[rows])))), 0.0)


def _select_origination_data(
    panel: LoanPanel, sample: HistorySample, data: TrainingData
) -> TrainingData:
    """Return `data` with each loan's first row in place of the snapshot's own."""
    behaviour = {*sample.feature_sources, panel.roles.get(Role.PAYMENT)}
    variables = [item for item in data.variables if behaviour.isdisjoint(item.columns)]
    first_rows = panel.first_rows[panel.loan[sample.snapshots.rows]]
    return replace(data, table=join_rows(panel, first_rows), variables=variables)
