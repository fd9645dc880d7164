"""Complete the parts of a tape's tested or shipped model, each from its own rows."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

from loanwright._runtime.arrays import Mask
from loanwright.credit.assembly import FittedParts
from loanwright.credit.book.economy import MacroSeries
from loanwright.credit.lgd_ead.fitting import LossModels
from loanwright.credit.pd.fitting import PdResults, fit_unpriced_model
from loanwright.credit.portfolio.cash_flow_risk import estimate_cash_flow_risk
from loanwright.credit.portfolio.correlation import DefaultDependence
from loanwright.credit.portfolio.dependence import estimate_book_dependence
from loanwright.credit.predictions import LoanPredictions
from loanwright.credit.returns.model import ReturnModel, ReturnNetworks
from loanwright.credit.sample.definition import ModellingSample
from loanwright.credit.settings import StudySettings
from loanwright.credit.survival.macro_fitting import MacroResults
from loanwright.training.data import TrainingData
from loanwright.training.model_selection import FittedTarget
lazy from loanwright.credit.survival.tape_macro import fit_tape_macro


class CompletedParts(NamedTuple):
    parts: FittedParts
    dependence: DefaultDependence | None
    """None unless the model's cash-flow risk needed it."""
    economy: dict[str, MacroResults]


@dataclass(frozen=True)
class PartsFitter:
    """The stages' fits. With `is_tested`, a method uses no outcome of the holdout."""

    sample: ModellingSample
    pd_data: TrainingData
    pd_fit: FittedTarget[PdResults]
    loss_models: LossModels
    predictions: LoanPredictions
    pricing: Collection[str]
    settings: StudySettings

    def fit_parts(
        self, networks: ReturnNetworks | None, macro: MacroSeries | None, is_tested: bool
    ) -> CompletedParts:
        (book, window, split), losses = self.sample, self.loss_models
        estimates = self.predictions.tested if is_tested else self.predictions.final
        rows: Mask | bool = split.train_mask if is_tested and split.holdout_mask.any() else True
        dependence = risk = None
        if projection := estimates.projection:
            if estimates.lgd is not None or self.settings.loss is not None:
                dependence = self.estimate_dependence(is_tested)
            resolved = losses.resolved_mask
            risk = estimate_cash_flow_risk(book, window, projection, dependence, resolved, rows)
        test_pd, signs = self.predictions.out_of_sample.window_pd, self.settings.macro_signs
        economy = macro and fit_tape_macro(book, window, test_pd, macro, signs, rows)
        returns = estimates.returns and self._add_unpriced_models(estimates.returns, is_tested)
        parts = FittedParts(
            default=self.pd_fit.get_model(is_tested),
            exposure=losses.exposure.get_model(is_tested) if losses.exposure else None,
            severity=losses.severity.get_model(is_tested) if losses.severity else None,
            timing=estimates.timing,
            returns=returns and returns.replace(networks=networks),
            cutoff=None,
            cash_flow_risk=risk,
            macro=economy.model if economy else None,
        )
        return CompletedParts(parts, dependence, economy.results if economy else {})

    def estimate_dependence(self, is_tested: bool) -> DefaultDependence:
        book, window, split = self.sample
        rows, data, predictions = window.modelling_mask, self.pd_data, self.predictions
        if is_tested:
            rows, data = rows & ~split.holdout_mask, data.take(~split.holdout_mask[rows], False)
            predictions = replace(predictions, final=predictions.tested)
        ridge, fixed = (
            self.pd_fit.results.models["logit"].settings["ridge"],
            self.settings.correlation,
        )
        return estimate_book_dependence(book, rows, data, predictions, ridge, fixed)

    def _add_unpriced_models(self, returns: ReturnModel, is_tested: bool) -> ReturnModel:
        (_, window, split), severity = self.sample, self.loss_models.severity
        if not self.pricing:
            return returns
        rows = ~split.holdout_mask[window.modelling_mask] if is_tested else None
        results, lgd = self.pd_fit.results, None
        unpriced = fit_unpriced_model(self.pd_data, self.pricing, results, rows)
        if severity and severity.get_model(is_tested).get_input_types().keys() & self.pricing:
            lgd = severity.results.train_mean if is_tested else severity.results.mean
        return returns.replace(unpriced=unpriced, unpriced_lgd=lgd)
