"""PD, EAD and LGD for each loan, out of sample and from the final model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from loanwright._runtime.arrays import Floats, Mask
from loanwright.credit.book.book import LoanBook
from loanwright.credit.book.history import LoanHistory
from loanwright.credit.book.loan_state import LoanState
from loanwright.credit.lgd_ead.fitting import LossModels
from loanwright.credit.options import ProfitOptions
from loanwright.credit.pd.fitting import PdResults
from loanwright.credit.returns.fitting import RealisedCashFlows, fit_payouts, follows_schedule
from loanwright.credit.returns.model import ReturnModel
from loanwright.credit.returns.payouts import DiscountTerms, ExpectedReturns
from loanwright.credit.roles import Role
from loanwright.credit.sample.holdout import SampleSplit
from loanwright.credit.sample.performance_window import PerformanceWindow
from loanwright.credit.survival.competing_risks import cloglog, inverse_cloglog
from loanwright.credit.survival.fitting import TimingFit, fit_timing
from loanwright.credit.survival.hazards import estimate_lifetime_error
from loanwright.credit.survival.model import TimingModel
from loanwright.credit.survival.projection import LoanProjection, RemainingRisk, TermBatch
from loanwright.evaluation.clusters import compute_clustered_norm
from loanwright.training.data import TrainingData
from loanwright.training.model_selection import FittedTarget
from loanwright.training.predictor import Predictor

_MIN_SURVIVAL = 0.1

type _TimingParts = tuple[TimingFit, ReturnModel | None]


@dataclass(frozen=True)
class RiskEstimates:
    window_pd: Floats
    """The selected PD model's prediction, which covers the performance window if there is one."""
    modelled_ead: Floats | None
    lgd: Floats | None
    timing: TimingModel | None = None
    projection: LoanProjection | None = None
    returns: ReturnModel | None = None
    state: LoanState | None = None
    pd_error: float = 0.0
    """The standard error of the book's lifetime default rate, if the hazards extend a window."""
    population_weight: Floats | float = 1.0
    """The originated loans that each loan represents, where the file has only some of them."""

    @property
    def pd(self) -> Floats:
        return self.projection.pd if self.projection else self.window_pd

    @cached_property
    def remaining(self) -> RemainingRisk | None:
        projection, state = self.projection, self.state
        return projection.project_remaining(state) if projection and state else None

    @cached_property
    def expected_returns(self) -> ExpectedReturns | None:
        projection, model = self.projection, self.returns
        return projection.project(model.payouts.compute_moments) if projection and model else None

    @cached_property
    def ead(self) -> Floats | None:
        if self.projection and self.timing and self.timing.gives_exposure:
            return self.projection.project(TermBatch.compute_ead)
        return self.modelled_ead

    def compute_window_ead(self, window: PerformanceWindow) -> Floats | None:
        """Return the EAD of the defaults that the PD models predict."""
        if window.is_extended and self.projection and self.modelled_ead is None:
            return self.projection.project_between(*window.compute_age_range()).ead
        return self.ead


@dataclass(frozen=True)
class LoanPredictions:
    out_of_sample: RiskEstimates
    """The out-of-fold and holdout predictions, for evaluation."""
    final: RiskEstimates
    """The predictions of the shipped models."""
    cash_flows: RealisedCashFlows
    tested: RiskEstimates
    """The predictions of the models fitted on training rows; `final` if nothing is refitted."""


def predict_loan_risk(
    book: LoanBook,
    window: PerformanceWindow,
    split: SampleSplit,
    data: TrainingData,
    pd_fit: FittedTarget[PdResults],
    loss_models: LossModels,
    options: ProfitOptions,
    refit: bool = True,
) -> LoanPredictions:
    """Predict PD, EAD and LGD for every loan, fitting the hazards and payouts if it is timed.

    Unless `refit`, the final estimates use the hazards and payouts of the training rows.
    """
    frame, is_modelled, history = book.frame, window.modelling_mask, window.history
    fits = loss_models.exposure, loss_models.severity

    def predict_all(get_model: Callable[[FittedTarget[Any]], Predictor]) -> RiskEstimates:
        ead, lgd = (get_model(fit).predict(frame) if fit else None for fit in fits)
        pd = get_model(pd_fit).predict(frame)
        return RiskEstimates(pd, ead, lgd, population_weight=window.term_weight)

    tested, refitted = data.run_concurrently(
        lambda: predict_all(lambda fit: fit.train_model),
        lambda: predict_all(lambda fit: fit.final_model) if refit else None,
    )
    final = refitted or tested
    final_pd, test_pd = final.window_pd, tested.window_pd.copy()
    # The null model's out-of-fold means are noise, negatively correlated with the outcomes.
    if not (is_constant := pd_fit.final_model.chosen == "constant"):
        test_pd[is_modelled] = pd_fit.out_of_sample
    ead, lgd = (fit.out_of_sample if fit else None for fit in fits)
    out_of_sample = RiskEstimates(test_pd, ead, lgd)
    cash_flows = RealisedCashFlows.from_book(book, with_recoveries=lgd is not None)
    if not history:
        return LoanPredictions(out_of_sample, final, cash_flows, tested)
    has_returns = book.has_roles(Role.AMOUNT, Role.TOTAL_PAID, Role.RATE)
    has_returns = has_returns and follows_schedule(cash_flows, history, window.observed_age > 0)
    valuation = DiscountTerms(hurdle=options.hurdle, servicing=options.servicing)

    def fit_hazards(estimates: RiskEstimates, rows: Mask, pd: Floats) -> _TimingParts:
        lgd = _get_lgd(estimates)
        returns, fit = None, fit_timing(book, window, data, rows, pd, lgd, options.seed)
        if has_returns:
            payouts = fit_payouts(cash_flows, history, lgd, rows, loss_models.resolved_mask)
            returns = ReturnModel(payouts=payouts, valuation=valuation)
        return fit, returns

    def add_timing(estimates: RiskEstimates, parts: _TimingParts) -> RiskEstimates:
        (timing, projection, hazard), returns = parts
        if estimates is not out_of_sample:
            if window.is_extended:
                inflation = _compute_error_inflation(data.take(is_modelled))
                error = estimate_lifetime_error(hazard, projection) * inflation
                estimates = replace(estimates, pd_error=error)
            projection = timing.build_projection(frame, estimates.window_pd, _get_lgd(estimates))
        if window.has_late_entry:
            weight = estimates.population_weight * _compute_entry_weight(history, projection)
            estimates = replace(estimates, population_weight=weight)
        return replace(
            estimates, timing=timing, projection=projection, returns=returns, state=window.state
        )

    def fit_on_training_rows() -> tuple[RiskEstimates, RiskEstimates]:
        parts = fit_hazards(out_of_sample, split.train_mask, test_pd)
        return add_timing(out_of_sample, parts), add_timing(tested, parts)

    if not refit:
        out_of_sample, tested = fit_on_training_rows()
        return LoanPredictions(out_of_sample, tested, cash_flows, tested)
    # The final hazards are fitted on out-of-sample PDs, recentred on the final model's level.
    log_hazard = cloglog(np.where(is_modelled, test_pd, final_pd))
    for rows in (is_modelled & ~split.holdout_mask, split.holdout_mask):
        log_hazard[rows] += (cloglog(final_pd[rows]) - log_hazard[rows]).sum() / (rows.sum() or 1)
    recentred_pd = final_pd if is_constant else inverse_cloglog(log_hazard)
    (out_of_sample, tested), final = data.run_concurrently(
        fit_on_training_rows,
        lambda: add_timing(final, fit_hazards(final, np.ones_like(is_modelled), recentred_pd)),
    )
    return LoanPredictions(out_of_sample, final, cash_flows, tested)


def _get_lgd(estimates: RiskEstimates) -> Floats:
    return np.ones(len(estimates.window_pd)) if estimates.lgd is None else estimates.lgd


def _compute_entry_weight(history: LoanHistory, projection: LoanProjection) -> Floats:
    """Return inverse survival weights, which correct for left truncation."""
    term = history.schedules.term
    survival = projection.project_between(np.minimum(history.entry_age, term - 1), term).survival
    weight = 1 / np.maximum(survival, _MIN_SURVIVAL)
    return weight / weight.mean()


def _compute_error_inflation(data: TrainingData) -> float:
    """Return the factor by which clustering and weights inflate the hazard's standard error."""
    if data.groups is None and not np.ptp(data.weight):
        return 1.0
    residuals = data.outcome - np.average(data.outcome, weights=data.weight)
    clustered_error = compute_clustered_norm(data.weight * residuals, data.groups)
    return float(clustered_error / np.sqrt(data.weight @ residuals**2))
