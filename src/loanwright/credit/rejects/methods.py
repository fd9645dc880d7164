"""The three methods of reject inference. Each gives a weighted sample of all applicants."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit
lazy from scipy.optimize import brentq

from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright.credit.options import RejectMethod
from loanwright.models.linear.learners import LinearLearner
from loanwright.training.data import TrainingData
from loanwright.training.model_selection import fit_predictor

_MAX_DEFAULT_RATE = 0.95
_MAX_WEIGHT_RATIO = 20
_BAND_COUNT, _MIN_BAND_DEFAULTS = 10, 10
_APPROVAL_RIDGE = 1.0


class InferredSample(NamedTuple):
    """The booked loans, followed by any rows with inferred outcomes."""

    data: TrainingData
    applicant_indices: Ints
    """The rejected applicant behind each inferred row."""


@dataclass(frozen=True)
class Population:
    """The booked loans with known outcomes, and the rejected applicants."""

    loans: TrainingData
    is_train: Mask
    rejected: pl.DataFrame
    """With the columns of `loans`."""
    rejected_weight: Floats
    loan_log_odds: Floats
    rejected_log_odds: Floats
    """Both are from a model of the training loans alone."""
    seed: int

    def infer_sample(self, method: RejectMethod, multiplier: float) -> InferredSample:
        loans, weight, indices = self.loans, self.rejected_weight, np.arange(self.rejected.height)
        if method == "reweighting":
            weight = loans.weight * self._inverse_approval_rates
            return InferredSample(replace(loans, weight=weight / weight.mean()), indices[:0])
        if method == "parcelling":
            return self._append(indices, self._draw_parcels(multiplier), weight)
        pd = self._scale_pd(multiplier)
        outcome = np.repeat([1.0, 0.0], len(indices))
        return self._append(np.tile(indices, 2), outcome, np.r_[weight * pd, weight * (1 - pd)])

    def _append(self, indices: Ints, outcome: Floats, weight: Floats) -> InferredSample:
        loans = self.loans
        groups = np.arange(len(loans.outcome)) if loans.groups is None else loans.groups
        weight = np.append(loans.weight, weight)
        frames = loans.select_columns(self.rejected.columns), self.rejected[indices]
        data = replace(
            loans,
            table=pl.concat(frames, how="vertical_relaxed", rechunk=True),
            row_mask=None,
            outcome=np.append(loans.outcome, outcome),
            weight=weight / weight.mean(),
            groups=np.append(groups, groups.max() + 1 + indices),
        )
        return InferredSample(data, indices)

    def _scale_pd(self, multiplier: float) -> Floats:
        """Shift the rejects' log-odds, so that their mean PD is `multiplier` times as high."""

        def compute_rate(shift: float) -> float:
            pd = expit(self.rejected_log_odds + shift)
            return float(np.average(pd, weights=self.rejected_weight))

        target = min(multiplier * compute_rate(0), _MAX_DEFAULT_RATE)
        shift = brentq(lambda value: compute_rate(value) - target, -50, 50)
        return np.asarray(expit(self.rejected_log_odds + shift))

    def _draw_parcels(self, multiplier: float) -> Floats:
        """Assign defaults at random, at `multiplier` times the loans' rate in each score band."""
        loans, log_odds = self.loans.take(self.is_train), self.loan_log_odds[self.is_train]
        # Bands of equally many defaults are narrow where the rejects are.
        count = int(np.clip(loans.outcome.sum() // _MIN_BAND_DEFAULTS, 1, _BAND_COUNT))
        levels = np.arange(1, count) / count
        edges = np.unique(np.quantile(log_odds[loans.outcome > 0], levels, method="lower"))
        bands = np.searchsorted(edges, log_odds)
        rates = np.bincount(bands, loans.weight * loans.outcome) / np.bincount(bands, loans.weight)
        rejected_bands = np.searchsorted(edges, self.rejected_log_odds).clip(max=len(rates) - 1)
        pd = np.minimum(multiplier * rates[rejected_bands], _MAX_DEFAULT_RATE)
        # Systematic sampling gives each band its share of defaults to within one.
        rng, outcome = np.random.default_rng(self.seed), np.empty(len(pd))
        order = np.lexsort([rng.random(len(pd)), rejected_bands])
        outcome[order] = np.diff(np.floor(rng.random() + pd[order].cumsum()), prepend=0)
        return outcome

    @cached_property
    def _inverse_approval_rates(self) -> Floats:
        indices = np.arange(self.rejected.height)
        data = self._append(indices, np.zeros(len(indices)), self.rejected_weight).data
        is_rejected = np.arange(len(data.outcome)) >= len(self.loans.outcome)
        learners = {"logit": LinearLearner(ridge=_APPROVAL_RIDGE, select=False)}
        model = fit_predictor(replace(data, outcome=is_rejected.astype(float)), learners, "logit")
        odds = np.exp(model.predict_raw(data.frame)[~is_rejected].clip(max=50))
        return np.asarray(np.minimum(1 + odds, _MAX_WEIGHT_RATIO))
