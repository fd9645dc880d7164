"""Record the monitoring baseline: the binned distribution of each input and each score."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice

import numpy as np

from loanwright._runtime.arrays import Floats, Mask
from loanwright.credit.baseline import (
    BaselineAuc,
    BaselineOutputs,
    BinnedDistribution,
    MonitoringBaseline,
    compute_bin_shares,
)
from loanwright.credit.book.book import LoanBook
from loanwright.credit.model import CreditModel
from loanwright.credit.monitoring.approvals import APPROVE, compute_decisions, list_decision_inputs
from loanwright.credit.monitoring.reading import check_inputs
from loanwright.credit.roles import Role
from loanwright.credit.row_sketch import RowSketch, hash_rows
from loanwright.credit.sample.performance_window import PerformanceWindow
from loanwright.credit.scoring.inputs import create_audit
from loanwright.evaluation.clusters import compute_kish_size
from loanwright.features.arithmetic import build_months_between
from loanwright.features.binning.bins import Bins
from loanwright.features.binning.prebins import SortedValues
from loanwright.features.expressions import Expression, evaluate_variable
from loanwright.io.inputs.profiles import InputProfile
from loanwright.io.rows import Labels, Rows, Values
from loanwright.training.validation import ValidationResult

_BIN_COUNT = 10
_MAX_LEVELS = 20
_MAX_CURVE_POINTS = 1_000
_MAX_DECIDED_LOANS = 20_000
_UNMONITORED_ROLES = (Role.ID, Role.GRADE, Role.RECOVERY_COST)


def record_baseline(
    book: LoanBook,
    window: PerformanceWindow,
    inputs: Mapping[str, InputProfile],
    scores: Mapping[str, Floats],
    validation: ValidationResult,
) -> MonitoringBaseline:
    """Record the distributions of `inputs` and of each PD model's `scores`."""
    rows, issued, features = Rows.from_frame(book.frame), book.roles.get(Role.ISSUED), {}
    for name in sorted(name for name in inputs if name != issued):
        rule, expression = inputs[name].rule, None
        if rule.type == "date" and issued:
            # A date advances with every file, so it is monitored as an age.
            expression = build_months_between(name, issued)
        elif rule.type != "category":
            expression = ("month" if rule.type == "date" else "number", name)
        values = evaluate_variable(name, expression, rows)
        feature = _bin_values(name, expression, values, inputs[name].codes, book.weight)
        bins = feature.bins.replace(special_values=rule.special_codes)
        features[name] = feature.replace(bins=bins)
    aucs = {
        name: BaselineAuc(auc=auc.estimate, std_error=auc.std_error)
        for name, result in validation.models.items()
        if (auc := result.auc)
    }
    return MonitoringBaseline(
        row_count=book.loan_count,
        features=features,
        scores={
            name: _bin_values("score", ("number", "score"), score, (), book.weight)
            for name, score in scores.items()
        },
        aucs=aucs,
        roles={role: name for role, name in book.roles.items() if role not in _UNMONITORED_ROLES},
        status_map=book.status_map,
        window=window.length,
        lag=window.lag or None,
        approval_curves={
            name: _compute_approval_curve(score, book.weight) for name, score in scores.items()
        },
    )


def record_outputs[ModelT: CreditModel](model: ModelT, book: LoanBook, fitted_mask: Mask) -> ModelT:
    """Add to the baseline what needs the whole model. `fitted_mask` is its training rows."""
    assert model.baseline
    rows, weight = Rows.from_frame(book.frame), book.weight
    bins, shares = model.scorecard.assign_bins(rows), weight / weight.sum()
    card_shares = {
        item.name: np.bincount(bins[item.name], shares, len(item.points)).clip(0, 1).tolist()
        for item in model.scorecard.tables
    }
    types = {name: model.inputs[name].rule.type for name in model.default.get_input_types()}
    types.pop(model.issued_column or "", None)
    hashes = hash_rows(rows, types)[fitted_mask]
    baseline = model.baseline.replace(
        card_shares=card_shares,
        outputs=_record_decisions(model, book),
        sketch=RowSketch.from_hashes(hashes, types) if types else None,
    )
    return model.replace(baseline=baseline)


def _record_decisions(model: CreditModel, book: LoanBook) -> BaselineOutputs:
    """Score an even sample, as a decision needs each loan's cash flows."""
    rows = slice(None, None, -(-book.loan_count // _MAX_DECIDED_LOANS))
    table, weight = replace(book.table, frame=book.frame[rows]), book.weight[rows]
    audit = create_audit(model, list_decision_inputs(model, None), None)
    checked, _, warnings = check_inputs(model, table, audit, None)
    pd, decisions = compute_decisions(model, None, checked, warnings, model.cutoff is not None)
    return BaselineOutputs(
        row_count=round(compute_kish_size(weight)),
        mean_pd=np.average(pd, weights=weight),
        approval_rate=None
        if decisions is None
        else np.average(decisions == APPROVE, weights=weight),
    )


def _compute_approval_curve(score: Floats, weight: Floats) -> dict[int, float]:
    values, index = np.unique(score, return_inverse=True)
    shares = np.bincount(index, weight)[::-1].cumsum()[::-1] / weight.sum()
    stride = -(-len(values) // _MAX_CURVE_POINTS)
    points = zip(values.astype(int).tolist(), shares.round(6).tolist(), strict=True)
    return dict(islice(points, 0, None, stride))


def _bin_values(
    name: str, expression: Expression, values: Values, codes: tuple[float, ...], weight: Floats
) -> BinnedDistribution:
    if isinstance(values, Labels):
        counts = np.bincount(values.codes, minlength=len(values.levels))
        order = np.argsort(-counts, kind="stable")
        levels = filter(None, (values.levels[index] for index in order))
        bins = Bins(groups=[[level] for level in sorted(islice(levels, _MAX_LEVELS))])
    else:
        bins = Bins(edges=_compute_decile_edges(SortedValues(values, None), codes), codes=codes)
    shares = compute_bin_shares(bins, values, weight).tolist()
    return BinnedDistribution(name=name, expression=expression, bins=bins, shares=shares)


def _compute_decile_edges(column: SortedValues, codes: tuple[float, ...]) -> list[float]:
    """Return round edges near the deciles of non-code values, and a bin for a common value."""
    fine = Bins(edges=column.find_edges(10 * _BIN_COUNT, codes).tolist(), codes=codes)
    if not fine.edges:
        return []
    cumulative_counts = column.count_bins(fine)[: fine.ordinary_count].cumsum()
    deciles = cumulative_counts[-1] * np.arange(1, _BIN_COUNT) / _BIN_COUNT
    nearest = np.abs(cumulative_counts[:-1] - deciles[:, None]).argmin(axis=1)
    return [fine.edges[index] for index in np.unique(nearest)]
