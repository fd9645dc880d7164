"""Apply pinned points, signs and rules for missing values to a scorecard's variable."""

from dataclasses import replace
from itertools import groupby

import numpy as np

from loanwright._runtime.arrays import Floats
from loanwright.features.binning.bins import Bins, RiskShape
from loanwright.features.binning.optimal import BinConstraints, Binning, compute_information_value
from loanwright.features.variables import Variable
from loanwright.io.aliases import TRUE_LABELS
from loanwright.models.isotonic import fit_isotonic
from loanwright.training.scorecard import CharacteristicSettings

SIGN_SHAPES: dict[int | None, RiskShape] = {1: "rising", -1: "falling"}
_SHAPES: dict[tuple[int, ...], RiskShape] = {
    (1,): "rising",
    (-1,): "falling",
    (1, -1): "peak",
    (-1, 1): "valley",
}
_MIN_COEFFICIENT = 1e-6
_MIN_CHI_SQUARE = 3.84


def build_pinned_bins(variable: Variable, settings: CharacteristicSettings) -> Bins:
    """Return the bins that `settings.points` refer to. No code is detected."""
    if settings.groups is not None:
        return Bins(groups=settings.groups)
    codes = dict.fromkeys([*(settings.codes or ()), *sorted(variable.special_values.values())])
    return Bins(edges=settings.edges, codes=[*codes], special_values=variable.special_values)


def find_shape(points: Floats) -> RiskShape | None:
    """Return the shape of the risk over ranges with these `points`, if it has at most one turn."""
    steps = np.sign(-np.diff(points))
    return _SHAPES.get(tuple(int(step) for step, _ in groupby(steps[steps != 0])))


def estimate_coefficient(binning: Binning, log_odds: Floats) -> float:
    """Return the slope of the bins' `log_odds` of repaying on their WoE."""
    weighted_woe = (binning.goods + binning.bads) * binning.woe
    return max(float(weighted_woe @ log_odds / (weighted_woe @ binning.woe or 1)), _MIN_COEFFICIENT)


def pool_adjacent_violators(binning: Binning, sign: int) -> Binning:
    """Pool the WoE of ranges whose risk opposes `sign`, as manual edges can leave them."""
    count, woe = binning.bins.ordinary_count, binning.woe.copy()
    weight = (binning.goods + binning.bads)[:count] + 1e-9
    woe[:count] = fit_isotonic(woe[:count], weight, -sign)
    return replace(binning, woe=woe)


def remove_unsupported_reward(binning: Binning, constraints: BinConstraints) -> Binning:
    """Merge the bins of an adverse event if they favour it, unless the evidence is significant."""
    bins, count = binning.bins, binning.bins.ordinary_count
    is_rewarded = binning.shape == "falling"
    if bins.groups is not None:
        safest = bins.groups[binning.woe[:count].argmax()] if count else ()
        is_rewarded = any(level.lower() in TRUE_LABELS for level in safest)
    goods, bads = binning.goods[:count], binning.bads[:count]
    value = compute_information_value(goods, bads, binning.woe[:count])
    if not is_rewarded or value * goods.sum() * bads.sum() > _MIN_CHI_SQUARE * (goods + bads).sum():
        return binning
    return binning.merge_equal_points(np.zeros(count), constraints)


def apply_point_rules(points: Floats, bins: Bins, variable: Variable) -> Floats:
    """Set the points of the missing and unseen bins by the rules of `variable`."""
    points, listed_count = points.copy(), bins.count - 1 - (bins.groups is not None)
    for index, rule in ((-1, variable.missing_rule), (-2, variable.unseen_rule)):
        if rule == "worst":
            points[index] = points[:listed_count].min(initial=points[index])
        elif rule is not None:
            matches = (i for i, group in enumerate(bins.groups or ()) if rule in group)
            points[index] = next((points[i] for i in matches), 0)
    return points
