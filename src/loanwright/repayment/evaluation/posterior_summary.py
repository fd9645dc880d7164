"""Interpretable summaries of the fitted parameters."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from loanwright.repayment.inference.fit import RepaymentFit
from loanwright.repayment.model.classes import ClassBasis, normalise_payments
from loanwright.repayment.model.seasons import compute_seasonal_indices
from loanwright.repayment.model.specification import (
    DRIFT,
    EFFECT,
    LOADING,
    NOISE,
    PERSISTENCE,
    SPECIFIC,
)
from loanwright.repayment.simulation.summaries import Distribution, summarise_draws


@dataclass(frozen=True)
class PaymentClassSummary:
    least: float
    most: float
    """In the contracts' units."""
    share: float
    """The share of non-zero payments."""


@dataclass(frozen=True)
class PosteriorSummary:
    basis: ClassBasis
    classes: list[PaymentClassSummary]
    learned_from: int
    oldest: int
    """The age, in periods, of the oldest contract. Later ages are extrapolated."""
    parameters: dict[str, Distribution]
    covariates: dict[str, dict[str, Distribution]]
    """By covariate and equation."""
    shocks: list[Distribution]
    """The centred shock to payment propensity in each period."""
    ageing: list[Distribution]
    """Payment propensity in each month of age, relative to the first."""
    season_column: str | None
    seasons: dict[str, list[float]] | None
    """By segment, the observed cash in each month from January, relative to its mean. None if the
    model has no season."""
    rebate_share: float | None
    """The share of unearned interest that an early settlement saves, if settlement is modelled."""


def summarise_posterior(fit: RepaymentFit) -> PosteriorSummary:
    model, draws, spreads = fit.model, fit.draws, fit.draws["spreads"].T
    amount_effect = np.hypot(spreads[LOADING], spreads[SPECIFIC])
    parameters = {
        "class_effect": spreads[EFFECT],
        "amount_effect": amount_effect / spreads[NOISE],
        "correlation": spreads[LOADING] / np.maximum(amount_effect, 1e-9),
    }
    if model.drift:
        parameters |= {"drift": spreads[DRIFT], "persistence": expit(spreads[PERSISTENCE])}
    slices = model.equations["class"].slices
    shocks, ageing = draws["class"][:, slices["shocks"]], draws["class"][:, slices["ageing"]]
    kinds = model.classes.classify(normalise_payments(fit.book, fit.units))
    kinds = kinds[~fit.book.is_settlement_cell]
    counts = np.bincount(kinds, minlength=len(model.classes))[1:]
    classes = np.c_[model.classes.quantiles[1:, [0, -1]], counts / counts.sum()].tolist()
    names = [*fit.summary.covariates, *filter(None, [fit.summary.treatment])]
    equations = [name for name in model.all_equations if name != "stop" or model.exits]
    return PosteriorSummary(
        basis=model.classes.basis,
        classes=[PaymentClassSummary(*row) for row in classes],
        learned_from=fit.sample_size,
        oldest=int(fit.book.ages.max()),
        parameters={name: summarise_draws(values) for name, values in parameters.items()},
        covariates={
            name: {equation: summarise_draws(draws[equation][:, index]) for equation in equations}
            for index, name in enumerate(names, 1)
        },
        shocks=list(map(summarise_draws, (shocks - shocks.mean(axis=1, keepdims=True)).T)),
        ageing=list(map(summarise_draws, (ageing - ageing[:, :1]).T)),
        season_column=model.seasons.column if model.seasons else None,
        seasons=_summarise_seasons(fit),
        rebate_share=model.settlement.rebate_share if model.settlement else None,
    )


def _summarise_seasons(fit: RepaymentFit) -> dict[str, list[float]] | None:
    if not (seasons := fit.model.seasons):
        return None
    indices = compute_seasonal_indices(fit.book, seasons).tolist()
    labels = ["All"] if seasons.column is None else fit.book.segments[seasons.column].labels
    return {label: indices[group] for label, group in zip(labels, seasons.groups, strict=True)}
