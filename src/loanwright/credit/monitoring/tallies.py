"""Weighted sums by month, which add up over batches and files and do not grow with their rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from loanwright._runtime.arrays import Floats, Mask
from loanwright._runtime.parallel import parallel_map
from loanwright.credit.baseline import MonitoringBaseline
from loanwright.credit.model import CreditModel
from loanwright.credit.monitoring.approvals import (
    APPROVE,
    REFER,
    ScoreCutoff,
    compute_decisions,
    list_decision_inputs,
)
from loanwright.credit.monitoring.reading import MonitoredBatch
from loanwright.features.binning.bins import Bins
from loanwright.io.rows import Rows, Values
from loanwright.training.scorecard import BinArray, BinnedVariable, Scorecard


def _add_by_name[T: (float, Floats)](left: Mapping[str, T], right: Mapping[str, T]) -> dict[str, T]:
    return {**left, **right, **{name: left[name] + right[name] for name in left if name in right}}


@dataclass(frozen=True)
class Tally:
    row_count: int
    weight: float
    squared_weight: float
    sums: dict[str, float]
    """Weighted sums of the outputs."""
    score: Floats
    """The weight in each of the baseline's bins. `features` has the same for each input."""
    features: dict[str, Floats] = field(default_factory=dict)
    card: dict[str, Floats] = field(default_factory=dict)

    def __add__(self, other: Tally) -> Tally:
        return Tally(
            self.row_count + other.row_count,
            self.weight + other.weight,
            self.squared_weight + other.squared_weight,
            _add_by_name(self.sums, other.sums),
            self.score + other.score,
            _add_by_name(self.features, other.features),
            _add_by_name(self.card, other.card),
        )

    @property
    def sample_size(self) -> float:
        """Kish's effective number of rows."""
        return self.weight**2 / self.squared_weight

    def compute_mean(self, name: str) -> float:
        return self.sums.get(name, 0.0) / self.weight


def tally_batch(
    model: CreditModel,
    baseline: MonitoringBaseline,
    using: str,
    batch: MonitoredBatch,
    cutoffs: tuple[ScoreCutoff, ScoreCutoff],
    decides: bool,
) -> dict[int, Tally]:
    """Return the tally of each month of `batch`. `cutoffs` are the reported and the tested one."""
    row_counts = np.bincount(batch.months)
    months, weight, frame = np.flatnonzero(row_counts), batch.weight, batch.table.frame
    index, score = (
        (np.cumsum(row_counts > 0) - 1)[batch.months],
        model.scale.to_score(batch.log_odds),
    )

    def sum_indices(bin_indices: BinArray, count: int) -> Floats:
        cells = index * count + bin_indices
        return np.bincount(cells, weight, len(months) * count).reshape(len(months), -1)

    def sum_bins(bins: Bins, values: Values) -> Floats:
        return sum_indices(bins.assign(values), bins.count)

    def sum_variables(variables: Iterable[BinnedVariable], rows: Rows) -> dict[str, Floats]:
        present = [x for x in variables if all(name in rows for name in x.get_input_types())]
        tables = parallel_map(lambda item: sum_bins(item.bins, item.evaluate(rows)), present)
        return {item.name: table for item, table in zip(present, tables, strict=True)}

    outputs: dict[str, Floats | Mask] = {
        "score": score,
        "reported": score >= cutoffs[0].score,
        "tested": score >= cutoffs[1].score,
    }
    decides = decides and list_decision_inputs(model, using) <= set(frame.columns)
    if decides or model.timing:
        outputs["pd"], decisions = compute_decisions(
            model, using, batch.rows, batch.warnings, decides
        )
        if decisions is not None:
            outputs |= {"approved": decisions == APPROVE, "decided": decisions != REFER}
    else:
        outputs["pd"] = model.compute_pd(batch.rows, model.default.scale(batch.log_odds), using)
    sums = {name: np.bincount(index, weight * values) for name, values in outputs.items()}
    card_bins = {}
    if isinstance(card := model.default.models.get("scorecard"), Scorecard):
        assigned = card.assign_bins(batch.rows)
        present = [item for item in card.tables if item.name in assigned]
        tables = parallel_map(lambda x: sum_indices(assigned[x.name], len(x.points)), present)
        card_bins = dict(zip(assigned, tables, strict=True))
    features = sum_variables(baseline.features.values(), batch.raw_rows)
    scores, squares = sum_bins(baseline.scores[using].bins, score), np.bincount(index, weight**2)
    return {
        int(month): Tally(
            int(row_counts[month]),
            float(scores[row].sum()),
            float(squares[row]),
            {name: float(values[row]) for name, values in sums.items()},
            scores[row],
            {name: table[row] for name, table in features.items()},
            {name: table[row] for name, table in card_bins.items()},
        )
        for row, month in enumerate(months)
    }
