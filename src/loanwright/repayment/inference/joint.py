"""The class and stop equations as one block, in coordinates where the posterior is near Gaussian.

An unpaid spell is explained by either equation, so each mixes slowly with the other fixed.

The block's vector has both equations' coefficients, and then the *structure*: the gaps, the
widening and the `CLASS_SPREADS`. These coordinates straighten the posterior's ridges:

- A propensity is in the unit of its prior, `compute_propensity_unit`.
- A gap is its cube root, which is near Gaussian even for a class that never occurs.
- The last class's effect is relative to its best identified cut, and not to the mean of its cuts.
- The drift is about the state's standard deviation, which the data identify better.

The likelihood is even in each root and standard deviation, so none needs a boundary at zero.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from loanwright._runtime.arrays import Floats, Ints
from loanwright.repayment.inference.block_metropolis import DensityValue, LogDensity
from loanwright.repayment.inference.class_likelihood import (
    CLASS_SPREADS,
    pack_class_vector,
    unpack_class_vector,
)
from loanwright.repayment.inference.design import ModelDesign
from loanwright.repayment.inference.latent import LatentUpdates
from loanwright.repayment.inference.scales import EquationState
from loanwright.repayment.model.specification import (
    DRIFT,
    SPREAD_PRIOR,
    SURFACE_NAMES,
    WIDENING_PRIOR,
    Parameters,
    RepaymentModel,
)
from loanwright.repayment.model.terms import Equation, make_fixed_term

JOINT = "joint"
_PRIOR_MEANS = np.r_[0, 0, SPREAD_PRIOR[0, CLASS_SPREADS]]
_PRIOR_PRECISIONS = np.r_[WIDENING_PRIOR, WIDENING_PRIOR, SPREAD_PRIOR[1, CLASS_SPREADS]] ** -2
_FLAT_PRIOR = 1e5
_GAPS_END, _EFFECT, _DRIFT, _PERSISTENCE = -5, -3, -2, -1


class _Point(NamedTuple):
    normalised: Floats
    """The class vector, with propensities in `unit`."""
    classes: Floats
    stops: Floats
    unit: float


class JointBlock:
    """Converts between a chain's parameters and the block's vector.

    The stop equation's surfaces are left out, as their size would dominate the cost.
    """

    def __init__(self, model: RepaymentModel, design: ModelDesign) -> None:
        self.model, equations = model, model.equations
        members = [
            (name, term)
            for name in ("class", "stop")[: 1 + model.exits]
            for term in equations[name].terms
            if term.name not in SURFACE_NAMES
        ]
        members.sort(key=lambda member: member[1].spread > 0)
        terms = [replace(term, name=f"{name} {term.name}") for name, term in members]
        # The prior of the last classes is not Gaussian here, so the likelihood has it.
        index = [term.name for term in terms].index("class last")
        terms[index] = make_fixed_term("class last", [_FLAT_PRIOR] * model.cut_set_count)
        self.equation = Equation(JOINT, tuple(terms))
        self._learned = [
            (name, equations[name].learned.index(term)) for name, term in members if term.spread
        ]
        owners = np.repeat([name for name, _ in members], [term.size for _, term in members])
        sources = np.concatenate([np.r_[equations[name].slices[x.name]] for name, x in members])
        self._anchors = _build_anchor_weights(model, design)
        structure = len(owners) + np.arange(self._anchors.size - _GAPS_END)
        self._class_positions: Ints = np.r_[np.flatnonzero(owners == "class"), structure]
        self._stop_positions = np.flatnonzero(owners == "stop")
        self._stop_sources = sources[self._stop_positions]
        self._gaps = slice(equations["class"].size, _GAPS_END)
        self._lasts = equations["class"].slices["last"]
        self._is_propensity = np.r_[np.ones(len(self._class_positions) + _GAPS_END), 0, 0, 1, 0, 0]
        self._decay_floor = model.periods_per_year / 12 / max(design.ages.mean(), 1)

    def pack(self, parameters: Parameters) -> EquationState:
        unit = self.model.compute_propensity_unit(parameters["spreads"][DRIFT])
        classes = pack_class_vector(parameters) / unit**self._is_propensity
        classes[self._lasts] -= self._compute_anchors(classes[self._gaps])
        classes[self._gaps] **= 1 / 3
        classes[_DRIFT] /= self._compute_drift_factor(classes[_PERSISTENCE])[0]
        vector = np.empty(len(classes) + len(self._stop_positions))
        vector[self._class_positions] = classes
        vector[self._stop_positions] = parameters["stop"][self._stop_sources]
        scales = [
            parameters[f"{name}.scales"][index] / (unit if name == "class" else 1)
            for name, index in self._learned
        ]
        shapes = [parameters[f"{name}.shapes"][index] for name, index in self._learned]
        return EquationState(self.equation, vector, np.array(scales), np.array(shapes))

    def unpack(self, state: EquationState, parameters: Parameters) -> None:
        _, classes, parameters["stop"][:], unit = self._convert(state.values, parameters)
        unpack_class_vector(classes, parameters)
        for (name, index), scale, shape in zip(self._learned, *state[2:], strict=True):
            parameters[f"{name}.scales"][index] = scale * (unit if name == "class" else 1)
            parameters[f"{name}.shapes"][index] = shape

    def build_likelihood(self, updates: LatentUpdates) -> LogDensity:
        """Return the log posterior, less the log prior of `equation` at the coefficients."""
        gap_precision = self.model.gap_prior**-2
        drift_weight = self.model.drift * 12 / self.model.periods_per_year

        def compute_likelihood(vector: Floats) -> DensityValue:
            normalised, classes, stops, unit = self._convert(vector, updates.parameters)
            total, slopes, by_stop = updates.differentiate_likelihood(classes, stops)
            by_log_unit = (slopes * self._is_propensity).dot(classes)
            slopes[:_GAPS_END] *= unit
            slopes[_EFFECT] *= unit
            slopes[_DRIFT] += by_log_unit * drift_weight * normalised[_DRIFT] / unit**2

            gaps, lasts = normalised[self._gaps], normalised[self._lasts]
            errors = normalised[_GAPS_END:] - _PRIOR_MEANS
            slopes[_GAPS_END:] -= errors * _PRIOR_PRECISIONS
            slopes[self._lasts] -= lasts
            penalty = gap_precision * gaps.dot(gaps) + (errors * errors).dot(_PRIOR_PRECISIONS)

            own = vector[self._class_positions]
            roots = own[self._gaps]
            by_anchor = (self._anchors * slopes[self._lasts, None]).ravel()
            by_gap = slopes[self._gaps] + by_anchor - gap_precision * gaps
            slopes[self._gaps] = (3 * gaps * by_gap + 2) / roots
            penalty += lasts.dot(lasts) - 4 / 3 * np.log(gaps).sum()
            factor, log_slope = self._compute_drift_factor(own[_PERSISTENCE])
            slopes[_PERSISTENCE] += (slopes[_DRIFT] * normalised[_DRIFT] + 1) * log_slope
            slopes[_DRIFT] *= factor

            gradient = np.empty(len(vector))
            gradient[self._class_positions] = slopes
            gradient[self._stop_positions] = by_stop[self._stop_sources]
            return total + math.log(factor) - penalty / 2, gradient

        return compute_likelihood

    def _convert(self, vector: Floats, parameters: Parameters) -> _Point:
        normalised, stops = vector[self._class_positions], parameters["stop"].copy()
        normalised[self._gaps] = np.abs(normalised[self._gaps]) ** 3
        normalised[self._lasts] += self._compute_anchors(normalised[self._gaps])
        normalised[_DRIFT] *= self._compute_drift_factor(normalised[_PERSISTENCE])[0]
        unit = self.model.compute_propensity_unit(normalised[_DRIFT])
        stops[self._stop_sources] = vector[self._stop_positions]
        return _Point(normalised, normalised * (1 + (unit - 1) * self._is_propensity), stops, unit)

    def _compute_anchors(self, gaps: Floats) -> Floats:
        return np.asarray(np.vecdot(self._anchors, gaps.reshape(self._anchors.shape)))

    def _compute_drift_factor(self, log_odds: float) -> tuple[float, float]:
        """Return the drift over the state's standard deviation, and its log's slope."""
        persistence = (1 + math.tanh(log_odds / 2)) / 2
        decay = 1 - persistence**2 + self._decay_floor
        return math.sqrt(decay), -(persistence**2) * (1 - persistence) / decay


def _build_anchor_weights(model: RepaymentModel, design: ModelDesign) -> Floats:
    """Return, for each set of cuts, the weights of the gaps in the cut nearest its median."""
    class_count = len(model.classes)
    counts = np.zeros((model.cut_set_count, class_count))
    np.add.at(counts, (design.last, design.classes), 1)
    below = counts.cumsum(axis=1)[:, :-1]
    anchors = np.minimum(below, counts.sum(axis=1, keepdims=True) - below).argmax(axis=1)
    gaps = np.arange(class_count - 2)
    return np.asarray((gaps < anchors[:, None]) - (class_count - 2 - gaps) / (class_count - 1))
