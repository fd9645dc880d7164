"""Fit a scorecard: the joint effects of fine bins, merged into whole points, and then any pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from loanwright._runtime.arrays import Floats, Ints
from loanwright._runtime.parallel import parallel_map
from loanwright.features.binning.optimal import BinConstraints
from loanwright.io.rows import Rows
from loanwright.models.learner import Learner
from loanwright.training.data import TrainingData
from loanwright.training.scorecard import (
    CharacteristicPair,
    CharacteristicSettings,
    Scorecard,
    ScorecardSettings,
)
from loanwright.training.scorecard_candidates import (
    PINNED_NOTE,
    WOE_SMOOTHING,
    CandidateBuilder,
    narrow_indices,
)
from loanwright.training.scorecard_effects import AdditiveLogit, Effect, fit_effects, refit_effects
from loanwright.training.scorecard_pair_search import PairFitter, compute_cell_step
from loanwright.training.scorecard_points import FittedVariable, convert_to_points

_MIN_CHI_SQUARE = 6.63
_MIN_LOANS_PER_BIN = 25
_MIN_SIZE_RANGE = (0.01, 0.05)


@dataclass(frozen=True)
class ScorecardLearner(Learner[Scorecard]):
    """Fits on the raw variables, since imputation would hide the risk of a missing value."""

    view = "variables"

    card: ScorecardSettings = field(default_factory=ScorecardSettings)
    bins: Mapping[str, CharacteristicSettings] = field(default_factory=dict)
    seed: int = 0

    def fit_predict(self, train: TrainingData, test: TrainingData) -> Floats:
        card = self.fit(train)
        frame = test.select_columns(card.get_input_types())
        return card.predict(card.build_matrix(Rows.from_frame(frame)))

    def fit(self, train: TrainingData) -> Scorecard:
        size = float(np.clip(_MIN_LOANS_PER_BIN / len(train.outcome), *_MIN_SIZE_RANGE))
        size = size if self.card.min_size is None else self.card.min_size
        constraints = BinConstraints(size, self.card.max_bins, WOE_SMOOTHING, _MIN_CHI_SQUARE)
        builder, scale = CandidateBuilder(train, constraints), self.card.scale
        candidates = parallel_map(
            lambda variable: builder.build_candidate(variable, self.bins.get(variable.name)),
            train.variables,
        )
        fit = fit_effects(candidates, train, self.card.max_variables, scale.factor)
        fitted = [convert_to_points(effect, scale.factor) for effect in fit.effects]
        fitter = self._select_pairs(fitted, train)
        if fitter.pairs:
            fitted, fitter = self._refit_with_pairs(fit.effects, fitted, fitter.pairs, train)
        paired = {name for pair in fitter.pairs for name in pair.variables}
        characteristics, left_out = [], dict(fit.left_out)
        for item in _sort_by_strength(fitted):
            name = item.characteristic.name
            if (
                any(item.characteristic.points)
                or item.candidate.variable.is_required
                or name in paired
            ):
                characteristics.append(item.characteristic)
            else:
                left_out[name] = "Its bins would not differ by a point"
        left_out = {x.name: left_out[x.name] for x in train.variables if x.name in left_out}
        # At these base points, the rounded scorecard predicts the observed default count.
        base = round(scale.even_odds_score - scale.factor * fitter.logit.intercept)
        return Scorecard(
            scale=scale,
            base=base if self.card.base_points is None else self.card.base_points,
            characteristics=characteristics,
            pairs=fitter.pairs,
            left_out={**left_out, **train.left_out},
        )

    def _create_pair_fitter(
        self, fitted: Sequence[FittedVariable], train: TrainingData
    ) -> PairFitter:
        factor = self.card.scale.factor
        effects = ((item.indices, item.characteristic.point_array / -factor) for item in fitted)
        return PairFitter(train, AdditiveLogit(train, effects), factor, self.seed)

    def _select_pairs(self, fitted: Sequence[FittedVariable], train: TrainingData) -> PairFitter:
        fitter = self._create_pair_fitter(fitted, train)
        axes = {item.characteristic.name: item.build_axis() for item in fitted}
        if self.card.pairs is None:
            usable = [item.build_axis() for item in _sort_by_strength(fitted) if item.can_pair]
            fitter.search_pairs(usable, self.card.max_pairs, [x.name for x in train.variables])
        for pins in self.card.pairs or ():
            # A model that is fitted without the lender's pricing lacks some variables.
            if axes.keys() >= {*pins.variables}:
                first, second = pins.variables
                bands = [np.array(numbers) - 1 for numbers in pins.bands or ()]
                points = np.array(pins.points, dtype=float) if pins.points else None
                fitter.add_pair((axes[first], axes[second]), bands, points)
        return fitter

    def _refit_with_pairs(
        self,
        effects: Sequence[Effect],
        fitted: Sequence[FittedVariable],
        pairs: Sequence[CharacteristicPair],
        train: TrainingData,
    ) -> tuple[list[FittedVariable], PairFitter]:
        """Refit all the points and bins beside `pairs`, which keep the limits of their bands."""
        factor, old = self.card.scale.factor, {x.characteristic.name: x for x in fitted}
        indices = {name: item.indices for name, item in old.items()}
        terms = [
            (
                narrow_indices(pair.assign_cells(indices), len(pair.points)),
                pair.point_array / -factor,
            )
            for pair in pairs
        ]
        logit = AdditiveLogit(train, [*((x.candidate.indices, x.values) for x in effects), *terms])

        def update_pairs() -> None:
            for pair, (cells, log_odds) in zip(pairs, terms, strict=True):
                if pair.note != PINNED_NOTE:
                    step, _ = compute_cell_step(logit, cells, log_odds)
                    logit.add_effect(cells, step)
                    log_odds += step

        refit_effects(effects, logit, update_pairs)
        fine_bands: dict[str, dict[str, Ints]] = {name: {} for name in old}
        for pair in pairs:
            for name, bands in zip(pair.variables, pair.bands, strict=True):
                fine_bands[name][pair.name] = np.take(bands, old[name].parents)
        new = {
            name: convert_to_points(effect, factor, [*fine_bands[name].values()])
            for name, effect in zip(old, effects, strict=True)
        }
        fitter = self._create_pair_fitter([*new.values()], train)
        for term in terms:
            fitter.logit.add_effect(*term)
        fitter.logit.fit_intercept()
        # Pinned pairs come first, so that the others allow for them in keeping a direction.
        for pair, (cells, log_odds) in sorted(
            zip(pairs, terms, strict=True), key=lambda item: item[0].note != PINNED_NOTE
        ):
            fitter.logit.add_effect(cells, -log_odds)
            # The refit can give a variable a direction that it did not have.
            axes = [(old[name].build_axis(), new[name].build_axis()) for name in pair.variables]
            first, second = (
                replace(axis, direction=earlier.direction or axis.direction)
                for earlier, axis in axes
            )
            new_bands = [
                fine_bands[name][pair.name][np.unique(new[name].parents, return_index=True)[1]]
                for name in pair.variables
            ]
            points = pair.point_array.reshape(pair.shape) if pair.note == PINNED_NOTE else None
            fitter.add_pair((first, second), new_bands, points)
        return [*new.values()], fitter


def _sort_by_strength(fitted: Sequence[FittedVariable]) -> list[FittedVariable]:
    return sorted(
        fitted, key=lambda x: (-x.characteristic.compute_points_sd(), x.characteristic.name)
    )
