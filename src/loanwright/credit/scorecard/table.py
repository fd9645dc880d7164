"""The saved scorecard as a table that a person can score with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from loanwright._runtime.arrays import Floats, Mask
from loanwright.credit.sample.performance_window import PerformanceWindow
from loanwright.credit.scorecard.ratings import RatingGrade
from loanwright.credit.scorecard.reasons import ReasonModel
from loanwright.features.arithmetic import format_expression
from loanwright.features.binning.bins import RiskShape
from loanwright.features.binning.optimal import compute_information_value
from loanwright.io.rows import Rows
from loanwright.training.scorecard import (
    BinArray,
    Characteristic,
    CharacteristicPair,
    PointScale,
    Scorecard,
)


@dataclass(frozen=True)
class SampleRows:
    """Loans with their outcomes, and the rows of each sample."""

    rows: Rows
    outcome: Floats
    weight: Floats
    masks: Mapping[str, Mask]


@dataclass(frozen=True)
class BinOutcomes:
    loans: float
    defaults: float
    default_rate: float | None

    @classmethod
    def from_counts(cls, goods: float, bads: float) -> BinOutcomes:
        return cls(goods + bads, bads, bads / (goods + bads) if goods + bads else None)


@dataclass(frozen=True)
class ScorecardBin:
    bin: str
    points: int
    loans: float
    defaults: float
    default_rate: float | None
    woe: float
    lower: float | None = None
    upper: float | None = None
    """The exclusive upper bound; `lower` is inclusive."""
    code: float | None = None
    levels: tuple[str, ...] = ()
    members: dict[str, list[str]] = field(default_factory=dict)
    """For a pair's cell, the bins of each of its two variables."""
    samples: dict[str, BinOutcomes] = field(default_factory=dict, compare=False)
    """The weighted outcomes in each sample. A refitted card was fitted on all of them."""


@dataclass(frozen=True)
class ScorecardVariable:
    formula: str | None
    """The formula; None for a raw column."""
    shape: RiskShape | None
    information_value: float
    coefficient: float | None
    average_points: float
    bins: list[ScorecardBin]
    note: str
    bands: dict[str, list[str]] = field(default_factory=dict)
    """For a pair, the labels of its rows and of its columns, by variable."""


@dataclass(frozen=True)
class ScorecardResults:
    """A scorecard, with the counts of the rows that it was fitted on."""

    scale: PointScale
    window: int | None
    """The periods of default that the odds cover; None for the lifetime."""
    horizon: str
    """A description of `window`."""
    base_points: int
    variables: dict[str, ScorecardVariable]
    left_out: dict[str, str]
    ratings: list[RatingGrade]
    reasons: dict[str, list[str]]

    @property
    def single_variables(self) -> dict[str, ScorecardVariable]:
        return {name: item for name, item in self.variables.items() if not item.bands}

    @property
    def pairs(self) -> dict[str, ScorecardVariable]:
        return {name: item for name, item in self.variables.items() if item.bands}


def summarise_scorecard(
    card: Scorecard,
    reasons: ReasonModel | None,
    ratings: list[RatingGrade],
    window: PerformanceWindow,
    samples: SampleRows,
) -> ScorecardResults:
    variables = summarise_variables(card, samples)
    texts = {
        name: list(dict.fromkeys(text for _, text in wording if text))
        for name, wording in (reasons.wording if reasons else {}).items()
        if any(text for _, text in wording)
    }
    horizon = window.describe_window() or window.horizon.describe()
    return ScorecardResults(
        card.scale, window.length, horizon, card.base, variables, card.left_out, ratings, texts
    )


def summarise_variables(
    card: Scorecard, samples: SampleRows | None = None
) -> dict[str, ScorecardVariable]:
    """Summarise each characteristic of `card`, and then each pair."""
    assigned, variables = card.assign_bins(samples.rows) if samples else {}, {}
    for table in card.tables:
        formula, shape, coefficient, bands = None, None, None, {}
        if isinstance(table, CharacteristicPair):
            bands = dict(zip(table.variables, card.format_band_labels(table), strict=True))
            conditions = _describe_cells(card, table)
        else:
            if table.expression not in (None, ("number", table.name)):
                formula = format_expression(table.expression)
            shape, coefficient = table.shape if table.expression else None, table.coefficient
            conditions = _describe_bins(table)
        count = len(table.points)
        counts = _count_by_sample(assigned[table.name], count, samples) if samples else {}
        bins = [
            ScorecardBin(
                bin=label,
                points=table.points[index],
                **vars(BinOutcomes.from_counts(table.goods[index], table.bads[index])),
                woe=table.woe[index],
                **conditions[index],
                samples={name: BinOutcomes.from_counts(*counts[name][index]) for name in counts},
            )
            for index, label in enumerate(card.format_labels(table))
        ]
        variables[table.name] = ScorecardVariable(
            formula=formula,
            shape=shape,
            information_value=compute_information_value(table.goods, table.bads, table.woe),
            coefficient=coefficient,
            average_points=table.compute_mean_points(),
            bins=bins,
            note=table.note,
            bands=bands,
        )
    return variables


def _describe_bins(variable: Characteristic) -> list[dict[str, Any]]:
    """Return the fields of `ScorecardBin` that define each bin."""
    bins = variable.bins
    conditions: list[dict[str, Any]] = [{"levels": group} for group in bins.groups or ()]
    if bins.groups is None:
        conditions = [{"lower": low, "upper": high} for low, high in bins.get_bounds()]
        conditions += [{"code": code} for code in bins.codes]
    return conditions + [{}] * (bins.count - len(conditions))


def _describe_cells(card: Scorecard, pair: CharacteristicPair) -> list[dict[str, Any]]:
    axes = []
    for name, bands, count in zip(pair.variables, pair.bands, pair.shape, strict=True):
        members: list[list[str]] = [[] for _ in range(count)]
        for band, label in zip(
            bands, card.format_labels(card.get_characteristic(name)), strict=True
        ):
            members[band].append(label)
        axes.append([(name, labels) for labels in members])
    return [{"members": dict(cell)} for cell in product(*axes)]


def _count_by_sample(
    bins: BinArray, count: int, samples: SampleRows
) -> dict[str, list[list[float]]]:
    """Return the goods and bads of each of `count` bins, by sample."""
    cell, weight = bins + count * samples.outcome.astype(int), samples.weight
    return {
        name: np.bincount(cell[mask], weight[mask], 2 * count).reshape(2, -1).T.tolist()
        for name, mask in samples.masks.items()
    }
