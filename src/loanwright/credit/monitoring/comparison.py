"""Compare the tallies and the outcomes with the baseline, overall and by period."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

from loanwright._runtime.exceptions import format_count, format_names
from loanwright.credit.baseline import MonitoringBaseline
from loanwright.credit.model import CreditModel
from loanwright.credit.monitoring.alerts import list_findings, list_period_findings
from loanwright.credit.monitoring.approvals import (
    ApprovalShift,
    ApprovalSummary,
    ScoreCutoff,
    get_training_outputs,
)
from loanwright.credit.monitoring.attribution import ScoreAttribution, attribute_score_change
from loanwright.credit.monitoring.collection import (
    UNDATED_LABEL,
    FileSummary,
    merge_checks,
    split_into_periods,
)
from loanwright.credit.monitoring.outcomes import (
    ModelPerformance,
    measure_performance,
    measure_period_performance,
    pool_outcomes,
)
from loanwright.credit.monitoring.results import MonitoringSummary, PeriodSummary
from loanwright.credit.monitoring.shifts import DistributionShift, add_audits, measure_shift
from loanwright.credit.monitoring.tallies import Tally
from loanwright.credit.options import MonitorOptions
from loanwright.reporting.formatting import format_list
from loanwright.training.scorecard import Scorecard

_SAME_ROWS_PSI = 1e-7
_MIN_DECIDED_SHARE = 0.8
"""With more referrals, as of applicants who have no rate yet, the score's cutoff is reported."""
_RECENT_PERIODS = 3


@dataclass(frozen=True)
class _Comparer:
    model: CreditModel
    baseline: MonitoringBaseline
    using: str
    cutoffs: tuple[ScoreCutoff, ScoreCutoff]
    decides: bool

    def measure_shifts(
        self, tally: Tally
    ) -> tuple[DistributionShift, dict[str, DistributionShift]]:
        baseline, used = self.baseline, self.model.pd_inputs[self.using]
        features = {}
        for name, weights in tally.features.items():
            # Some files may lack an input that the PD model does not read.
            size = tally.sample_size * weights.sum() / tally.weight
            shift = measure_shift(baseline.features[name], baseline.row_count, weights, size)
            features[name] = replace(shift, is_used=name in used)
        ordered = sorted(features.items(), key=lambda item: (not item[1].is_used, -item[1].psi))
        inputs = baseline.row_count, tally.score, tally.sample_size
        return measure_shift(baseline.scores[self.using], *inputs), dict(ordered)

    def summarise_approvals(self, tally: Tally) -> ApprovalSummary:
        if not self.decides:
            cutoff = self.cutoffs[0]
            return ApprovalSummary(cutoff.score, cutoff.training, tally.compute_mean("reported"))
        outputs = get_training_outputs(self.model, self.using)
        training = outputs.approval_rate if outputs else None
        return ApprovalSummary(None, training, tally.compute_mean("approved"))

    def measure_approval_shifts(self, tally: Tally) -> list[ApprovalShift]:
        """Test the decision, and a cutoff too, as higher prices can hide a fall in the score."""
        shifts, cutoff = [], self.cutoffs[1]
        outputs = get_training_outputs(self.model, self.using)
        if self.decides and outputs and outputs.approval_rate is not None:
            rates = outputs.approval_rate, tally.compute_mean("approved")
            shifts.append(
                ApprovalShift.from_rates(None, *rates, (outputs.row_count, tally.sample_size))
            )
        if cutoff.training is not None:
            rates = cutoff.training, tally.compute_mean("tested")
            sizes = self.baseline.row_count, tally.sample_size
            shifts.append(ApprovalShift.from_rates(cutoff.score, *rates, sizes))
        return shifts

    def attribute_change(self, tally: Tally) -> ScoreAttribution | None:
        card = self.model.default.models.get("scorecard")
        if not isinstance(card, Scorecard):
            return None
        return attribute_score_change(card, self.baseline, tally.card)

    def summarise_period(
        self,
        label: str,
        tally: Tally,
        performance: ModelPerformance | None,
        period_count: int,
        options: MonitorOptions,
    ) -> PeriodSummary:
        (score, features), attribution = self.measure_shifts(tally), self.attribute_change(tally)
        approvals = self.measure_approval_shifts(tally)
        findings = list_period_findings(
            score, features, performance, approvals, period_count, options
        )
        level = performance.validation.level if performance else None
        auc = performance.validation.auc if performance else None
        return PeriodSummary(
            period=label,
            rows=tally.row_count,
            approval_rate=self.summarise_approvals(tally).current,
            cutoff_rate=tally.compute_mean("tested"),
            mean_pd=tally.compute_mean("pd"),
            mean_score=tally.compute_mean("score"),
            psi=score.psi,
            features={name: shift.psi for name, shift in features.items()},
            attribution=attribution,
            tested_rows=level.rows if level else 0,
            auc=auc.estimate if auc else None,
            auc_interval=auc.interval if auc else None,
            predicted=level.predicted if level else None,
            default_rate=level.realised if level else None,
            calibration_p_value=level.two_sided_p if level else None,
            alerts=[finding.text for finding in findings if finding.is_alert],
        )


def compare_files(
    model: CreditModel,
    baseline: MonitoringBaseline,
    files: Sequence[FileSummary],
    cutoffs: tuple[ScoreCutoff, ScoreCutoff],
    options: MonitorOptions,
) -> MonitoringSummary:
    using, rows_by_period = (
        model.resolve_pd_model(options.using),
        split_into_periods(files, options),
    )
    total = reduce(add, (rows.tally for rows in rows_by_period.values()))
    by_file = [reduce(add, file.tallies.values()) for file in files]
    decides = all(tally.compute_mean("decided") >= _MIN_DECIDED_SHARE for tally in by_file)
    comparer = _Comparer(model, baseline, using, cutoffs, decides)
    score, features = comparer.measure_shifts(total)
    for name, shift in features.items():
        audits = {file.label: file.audits[name] for file in files if name in file.audits}
        features[name] = add_audits(shift, audits)
    check, tested = merge_checks(files), [file.outcomes for file in files if file.outcomes]
    notes, outcomes = check.notes, pool_outcomes(tested) if tested else None
    if outcomes:
        performance, test_notes = measure_performance(outcomes, baseline, using)
        check, notes = replace(check, performance=performance), [*notes, *test_notes]
    if len({loans.window for loans in tested}) > 1:
        notes.append("The files' windows differ. Each loan is tested against the PD of its own.")
    computed = {name for item in model.related for name in item.feature_names}
    if absent := [name for name in baseline.features if name not in {*features, *computed}]:
        notes.append(f"The file lacks {format_names(absent)}, which this PD model does not read.")
    is_in_sample = total.row_count >= baseline.row_count and score.psi < _SAME_ROWS_PSI
    if is_overfitted := is_in_sample and model.default.has_trees(using):
        notes.append("The trees were fitted to these loans, so no rating can raise an alert.")
    approvals = comparer.measure_approval_shifts(total)
    findings = [
        *list_findings(score, features, check, approvals, total.row_count, options, is_overfitted)
    ]
    periods = [
        comparer.summarise_period(
            label,
            rows.tally,
            measure_period_performance(outcomes, rows.outcome_mask, baseline, using)
            if outcomes
            else None,
            len(rows_by_period),
            options,
        )
        for label, rows in rows_by_period.items()
    ]
    alerts, watch = _collect_period_alerts(periods, is_in_sample)
    training = get_training_outputs(model, using)
    return MonitoringSummary(
        file=format_list([file.name for file in files], 3),
        rows=total.row_count,
        training_rows=baseline.row_count,
        using=using,
        fingerprint=model.fingerprint,
        max_psi=options.max_psi,
        alerts=[finding.text for finding in findings if finding.is_alert] + alerts,
        watch=[finding.text for finding in findings if not finding.is_alert] + watch,
        score=score,
        features=features,
        performance=check.performance,
        approval=comparer.summarise_approvals(total),
        tested_cutoff=cutoffs[1].score,
        mean_pd=total.compute_mean("pd"),
        training_mean_pd=training.mean_pd if training else None,
        attribution=comparer.attribute_change(total),
        periods=periods,
        notes=notes,
    )


def _collect_period_alerts(
    periods: Sequence[PeriodSummary], is_in_sample: bool
) -> tuple[list[str], list[str]]:
    """Return the alerts of the latest recent period that has any, and a line on the others.

    The training loans' own periods differ from their mean, which is no drift.
    """
    if len(periods) < 2 or is_in_sample:
        return [], []
    dated = [period for period in periods if period.period != UNDATED_LABEL]
    tested = [period for period in dated if period.tested_rows]
    recent = {x.period for x in (*dated[-_RECENT_PERIODS:], *tested[-_RECENT_PERIODS:])}
    failing = [period for period in periods if period.alerts]
    latest = [period for period in failing if period.period in recent][-1:]
    alerts = [f"{period.period}: {text}" for period in latest for text in period.alerts]
    others = [period.period for period in reversed(failing) if period not in latest]
    count = format_count(len(others), "other period" if latest else "earlier period")
    return alerts, [f"{count} had an alert: {format_list(others, 6)}."] * bool(others)
