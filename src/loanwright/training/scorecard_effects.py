"""Select a scorecard's variables, and fit the log-odds of all their fine bins jointly.

The model is an additive logit, fitted by backfitting. Each variable's effect has a Gaussian prior,
chosen by marginal likelihood, and is projected onto the variable's univariate shape.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from loanwright._runtime.arrays import Floats, Ints
from loanwright._runtime.jit import jit_compile
from loanwright.evaluation.clusters import estimate_design_effect
from loanwright.models.isotonic import fit_isotonic
from loanwright.training.data import TrainingData
from loanwright.training.scorecard_candidates import BinIndices, Candidate
from loanwright.training.scorecard_priors import build_priors, compute_posterior, screen_effects

MAX_STEP = 2.0
"""The largest Newton step of a bin's log-odds."""
_STEP_SIZES = (0.25, 0.5, *[1.0] * 10)
"""One for each sweep. Short first steps keep one variable from taking what several share."""
_PRIOR_SWEEPS = (0, 4)
_ELIMINATION_SWEEPS = {4: 0.5, 5: 0.5, 6: 1.0}
"""The share of the variables over `max_variables` that is dropped before each of these sweeps."""
_REFIT_SWEEP_COUNT = 4
_MIN_CHI_SQUARE = 1.0
_MIN_REQUIRED_COEFFICIENT = 0.2
_UNIVARIATE_PRIOR_COUNT = 80
"""The number of the rarer outcome at which the univariate and joint effects weigh the same."""


@jit_compile
def _sum_derivatives(
    indices: BinIndices, count: int, odds: Floats, outcome: Floats, weight: Floats
) -> tuple[Floats, Floats]:
    gradient, hessian = np.zeros(count), np.zeros(count)
    for row in range(len(indices)):
        survival = 1 / (1 + odds[row])
        gradient[indices[row]] += weight[row] * (outcome[row] - 1 + survival)
        hessian[indices[row]] += weight[row] * survival * (1 - survival)
    return gradient, hessian


def _estimate_dispersion(data: TrainingData) -> float:
    """Return the variance of the weighted default count, over what the likelihood assumes.

    It is under 1 where defaults were oversampled, and over 1 where a borrower has several rows.
    """
    squares = data.weight * (data.outcome - np.average(data.outcome, weights=data.weight)) ** 2
    ratio = float(data.weight @ squares / squares.sum()) if squares.any() else 1.0
    return ratio * estimate_design_effect(data.outcome, data.weight, data.groups)


class AdditiveLogit:
    """Each row's odds of default under the effects added so far."""

    def __init__(
        self, data: TrainingData, effects: Iterable[tuple[BinIndices, Floats]] = ()
    ) -> None:
        self.outcome = np.array(data.outcome, dtype=float)
        self.weight = data.weight / _estimate_dispersion(data)
        self.bads, self.goods = self.weight @ self.outcome, self.weight @ (1 - self.outcome)
        self.intercept = float(np.log(max(self.bads, 1e-9) / max(self.goods, 1e-9)))
        self.odds = np.full(len(self.outcome), np.exp(self.intercept))
        for indices, log_odds in effects:
            self.add_effect(indices, log_odds)
        self.fit_intercept()

    def sum_derivatives(
        self, indices: BinIndices, count: int, rows: Ints | slice = slice(None)
    ) -> tuple[Floats, Floats]:
        """Return the gradient and the negated Hessian of the log-likelihood, for `count` bins."""
        gradient, hessian = _sum_derivatives(
            indices[rows], count, self.odds[rows], self.outcome[rows], self.weight[rows]
        )
        return gradient, hessian + 1e-9

    def add_effect(self, indices: BinIndices, log_odds: Floats) -> None:
        self.odds *= np.exp(log_odds.clip(-50, 50)).take(indices)

    def fit_intercept(self) -> None:
        """Shift the odds to match the observed default count."""
        indices = np.zeros(len(self.odds), np.uint16)
        for _ in range(200):
            step = float(np.divide(*self.sum_derivatives(indices, 1))[0].clip(-MAX_STEP, MAX_STEP))
            self.odds *= np.exp(step)
            self.intercept += step
            if abs(step) < 1e-6:
                break


class Effect:
    """The log-odds of default of each of a candidate's bins, and last of its uncollected rows."""

    def __init__(self, candidate: Candidate) -> None:
        self.candidate, binning = candidate, candidate.binning
        self.univariate = np.r_[-binning.woe, 0]
        self.sizes = np.r_[binning.goods + binning.bads, 0]
        self.values, self.hessian = np.zeros(len(self.sizes)), self.sizes
        self.is_neutral = self.univariate == 0
        if binning.bins.groups is None or not candidate.has_manual_bins:
            self.is_neutral[: binning.bins.ordinary_count] = False
        self.chi_square, self.is_reversed = 0.0, False
        self._covariances, self._log_weights = build_priors(candidate, self.is_neutral)
        self._prior = 0

    def compute_evidence(self, logit: AdditiveLogit) -> float:
        """Return the log Bayes factor for adding this effect to `logit`."""
        derivatives = logit.sum_derivatives(self.candidate.indices, len(self.values))
        return float(
            logsumexp(compute_posterior(self._covariances, *derivatives)[1] + self._log_weights)
        )

    def update(self, logit: AdditiveLogit, chooses_prior: bool, step_size: float) -> None:
        """Take one Newton step of this effect and of the intercept."""
        gradient, hessian = logit.sum_derivatives(self.candidate.indices, len(self.values))
        target = gradient + hessian * self.values
        if chooses_prior:
            means, evidence = compute_posterior(self._covariances, target, hessian)
            self._prior = int((evidence + self._log_weights).argmax())
            mean = means[self._prior]
        else:
            (mean,), _ = compute_posterior(
                self._covariances[self._prior][None], target, hessian, False
            )
        self.is_reversed = self._compute_slope(mean) < 0
        step = (step_size * (mean - self.values)).clip(-MAX_STEP, MAX_STEP)
        values = self._project(self.values + step, hessian)
        if self.candidate.variable.is_required:
            shortfall = max(_MIN_REQUIRED_COEFFICIENT - self._compute_slope(values), 0)
            values += shortfall * self.univariate
        centred = values - hessian @ values / hessian.sum()
        self.chi_square, self.hessian = float(centred @ (2 * target - hessian * centred)), hessian
        step, self.values = values - self.values, values
        intercept = np.clip((gradient.sum() - hessian @ step) / hessian.sum(), -MAX_STEP, MAX_STEP)
        logit.add_effect(self.candidate.indices, step + intercept)

    def _compute_slope(self, values: Floats) -> float:
        """Return the slope of `values` on the univariate effect."""
        weighted = self.sizes * (self.univariate - self.sizes @ self.univariate / self.sizes.sum())
        return float(weighted @ values / max(weighted @ self.univariate, 1e-9))

    def _project(self, values: Floats, weight: Floats) -> Floats:
        """Return the nearest `values` that have the candidate's shape."""
        candidate, count = self.candidate, self.candidate.binning.bins.ordinary_count
        ordinary, weight, shape = values[:count], weight[:count], candidate.binning.shape
        univariate = self.univariate[:count]
        if candidate.follows_woe and count:
            rank = np.unique(univariate, return_inverse=True)[1]
            total = np.bincount(rank, weight)
            means = np.bincount(rank, weight * ordinary) / total
            ordinary[:] = fit_isotonic(means, total)[rank]
        elif candidate.is_ordered and count:
            sign, turn = 1 if shape in ("rising", "peak") else -1, count
            if shape in ("peak", "valley"):
                is_extreme = sign * univariate == (sign * univariate).max()
                turn = int(np.where(is_extreme, sign * ordinary, -np.inf).argmax())
            for part, part_sign in ((slice(turn), sign), (slice(turn, count), -sign)):
                ordinary[part] = fit_isotonic(ordinary[part], weight[part], part_sign)
        return values


@dataclass(frozen=True)
class FittedEffects:
    effects: list[Effect]
    left_out: dict[str, str]


def fit_effects(
    candidates: Sequence[Candidate], data: TrainingData, max_variables: int, factor: float
) -> FittedEffects:
    """Fit `candidates`. Pinned points, at `factor` to a unit of log-odds, are an offset."""
    logit, left_out = AdditiveLogit(data), dict[str, str]()
    pinned = [Effect(item) for item in candidates if item.settings.points]
    effects = [Effect(item) for item in candidates if not item.settings.points]

    def drop_effect(effect: Effect, reason: str) -> None:
        left_out[effect.candidate.variable.name] = reason
        effects.remove(effect)
        if effect.values.any():
            logit.add_effect(effect.candidate.indices, -effect.values)

    evidence = {effect: effect.compute_evidence(logit) for effect in effects}
    passed = screen_effects(np.array([*evidence.values()])) if effects else ()
    for effect, is_predictive in zip(evidence, passed, strict=True):
        if not (effect.univariate.any() or effect.candidate.variable.is_required):
            drop_effect(effect, "It has no two bins that differ in risk and reach the minimum size")
        elif not (is_predictive or effect.candidate.is_forced):
            drop_effect(effect, "Its bins differ in risk by no more than chance")
    effects.sort(key=lambda effect: (-round(evidence[effect], 6), effect.candidate.variable.name))
    for effect in pinned:
        effect.values[:-1] = -np.array(effect.candidate.settings.points) / factor
        logit.add_effect(effect.candidate.indices, effect.values)
    logit.fit_intercept()
    for sweep, step_size in enumerate(_STEP_SIZES):
        if share := _ELIMINATION_SWEEPS.get(sweep):
            for effect, reason in _find_weak_effects(effects, max_variables, len(pinned), share):
                drop_effect(effect, reason)
        for effect in effects:
            effect.update(logit, sweep in _PRIOR_SWEEPS, step_size)
    _shrink_to_univariate(effects, logit)
    return FittedEffects([*effects, *pinned], left_out)


def refit_effects(
    effects: Sequence[Effect], logit: AdditiveLogit, update_pairs: Callable[[], None]
) -> None:
    """Refit `effects`, which `logit` holds, in turn with the pairs that it also holds."""
    free = [effect for effect in effects if not effect.candidate.settings.points]
    for sweep in range(_REFIT_SWEEP_COUNT):
        update_pairs()
        for effect in free:
            effect.update(logit, sweep == _REFIT_SWEEP_COUNT // 2, 1)
    _shrink_to_univariate(free, logit)


def _find_weak_effects(
    effects: Sequence[Effect], max_variables: int, pinned_count: int, share: float
) -> list[tuple[Effect, str]]:
    """Return the effects to drop, with the reasons. `share` of those over the limit are dropped."""
    weak, optional = [], []
    for effect in sorted(effects, key=lambda effect: effect.chi_square):
        candidate, is_weak = effect.candidate, effect.chi_square < _MIN_CHI_SQUARE
        is_reversed = effect.is_reversed and (is_weak or not candidate.is_ordered)
        if is_reversed and not candidate.variable.is_required:
            weak.append((effect, "Its sign is wrong given the others"))
        elif is_weak and not candidate.is_forced:
            weak.append((effect, "It adds little to the others"))
        elif not candidate.is_forced:
            optional.append(effect)
    excess = max(len(effects) + pinned_count - len(weak) - max_variables, 0)
    reason = f"It is weaker than the {max_variables} that max_variables allows"
    return weak + [(effect, reason) for effect in optional[: int(np.ceil(share * excess))]]


def _shrink_to_univariate(effects: Sequence[Effect], logit: AdditiveLogit) -> None:
    """Shrink towards a common multiple of the WoE, which has less variance in a small sample."""
    if not effects:
        return
    share = _UNIVARIATE_PRIOR_COUNT / (_UNIVARIATE_PRIOR_COUNT + min(logit.goods, logit.bads))
    joint = sum(effect.values.take(effect.candidate.indices) for effect in effects)
    univariate = sum(effect.univariate.take(effect.candidate.indices) for effect in effects)
    weighted = logit.weight * (univariate - np.average(univariate, weights=logit.weight))
    slope = max(weighted @ joint / max(weighted @ univariate, 1e-9), 0)
    for effect in effects:
        values = (1 - share) * effect.values + share * slope * effect.univariate
        # As for a WoE, 0 stands for the odds of the whole portfolio.
        goods = effect.candidate.binning.goods + 1e-12
        values -= np.log(goods @ np.exp(values[:-1]) / goods.sum())
        effect.values = np.where(effect.is_neutral, 0, values)
