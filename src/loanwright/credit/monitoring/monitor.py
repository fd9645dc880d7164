"""`monitor`: a model's population and performance over time, or a forecast's actual cash."""

import datetime as dt
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Unpack

from loanwright._runtime import limits
from loanwright._runtime.exceptions import ErrorCollector, LoanwrightError, OptionRef
from loanwright._runtime.files import PathLike
from loanwright._runtime.progress import Progress, ignore_progress
from loanwright._runtime.serialisation import validate_model
from loanwright.credit.monitoring.approvals import choose_cutoffs
from loanwright.credit.monitoring.collection import label_files, sort_files, summarise_file
from loanwright.credit.monitoring.comparison import compare_files
from loanwright.credit.monitoring.reading import MonitoredFile
from loanwright.credit.monitoring.results import MonitoringSummary
from loanwright.credit.options import MonitorOptions, PeriodLength
from loanwright.credit.related.sources import RelatedSources, list_related_paths
from loanwright.credit.scoring.inputs import open_related_tables
from loanwright.credit.scoring.model import ScoringModel
from loanwright.credit.scoring.stored import load_model_or_fit
from loanwright.io.options import ReadKeywords, ReadOptions, parse_options, select_options
from loanwright.io.sources import Source, select_paths
from loanwright.repayment.options import CountKind, FitOptions, TrackingOptions
from loanwright.reporting.blocks import Page
from loanwright.reporting.result import DataclassResult
lazy from loanwright.credit.monitoring.report import build_monitoring_report
lazy from loanwright.repayment.inference.fit import RepaymentFit
lazy from loanwright.repayment.tracking import CashTracking, track_cash

_MAX_POOLED_SAMPLES = 12
"""The most rows that several files keep for the tests of outcomes, in multiples of `max_tested`."""


@dataclass(frozen=True, repr=False, kw_only=True)
class MonitoringResults(MonitoringSummary, DataclassResult):
    command = "monitor"

    sources: list[Path] = field(repr=False)

    def build_report(self) -> Page:
        return build_monitoring_report(self)


def monitor(
    model: PathLike | ScoringModel | RepaymentFit,
    loans: Source | Sequence[Source],
    *,
    related: RelatedSources | None = None,
    using: str | None = None,
    as_of: dt.date | str | None = None,
    period: PeriodLength | None = None,
    date_column: str | None = None,
    cutoff: int | None = None,
    max_psi: float = 0.25,
    max_approval_change: float = 0.05,
    max_tested: int = 250_000,
    rename: Mapping[str, str] | None = None,
    roles: Mapping[str, str] | None = None,
    count: Mapping[str, CountKind] | None = None,
    drop_duplicates: bool = False,
    drop: Sequence[str] | None = None,
    progress: Progress = ignore_progress,
    **reading: Unpack[ReadKeywords],
) -> MonitoringResults | CashTracking:
    """Track a model's population and performance over time, or a forecast's actual cash.

    Parameters
    ----------
    model : path, ScoringModel or RepaymentFit
        A study's model or a forecast's fit, or the file of either.
    loans : path or DataFrame, or a list of them
        New applicants, or loans with outcomes. Each of several files is a period, and one file is
        divided by its dates. For a fit, one payment ledger that goes past its date.
    related : list or dict of path or DataFrame, optional
        The related tables that the model was trained with, in any order. A dict names them.
    using : {"logit", "scorecard", "boosting", "ensemble"}, optional
        The PD model. By default, the one that the study selected.
    as_of : date or str, optional
        The date on which the file was exported, and the issue date of rows with none.
    period : {"month", "quarter", "year"}, optional
        The length of a period. By default, the shortest that gives at most 36.
    date_column : str, optional
        The dates that define the periods. By default, the issue or application date.
    cutoff : int, optional
        The lowest score that is approved. By default, the model's own decision.
    max_psi : float, default 0.25
        The population stability index that raises an alert.
    max_approval_change : float, default 0.05
        The change in the approval rate that raises an alert.
    max_tested : int, default 250000
        The rows of a streamed file that are sampled to test its outcomes.
    rename : dict, optional
        The model's input name for each column that the file names differently.
    roles, count, drop_duplicates, drop : optional
        For a fit, the options of `forecast` that say how to read the ledger.
    progress : callable, optional
        Called with the name of each stage.
    **reading
        The options of `read`.

    Returns
    -------
    MonitoringResults or CashTracking
        The `alerts` and the `periods`. For a model, also the shift of the `score` and of the
        `features`, the `approval` rate, the `attribution` and the `performance`.

    Examples
    --------
    >>> import loanwright as lw
    >>> model = lw.study(lw.generate_loans(1000).loans).model
    >>> months = [lw.generate_loans(500, seed).loans for seed in (1, 2)]
    >>> [period.psi < 0.1 for period in lw.monitor(model, months).periods]
    [True, True]
    """
    arguments = locals()
    options, read_options = parse_options(MonitorOptions, arguments)
    tracking = validate_model(TrackingOptions, select_options(TrackingOptions, arguments))
    files = _list_files(loans)
    sources = [*select_paths(*files), *list_related_paths(related)]
    if isinstance(model, str | os.PathLike):
        sources, model = [Path(model), *sources], load_model_or_fit(model)
    if isinstance(model, ScoringModel):
        _reject_options(tracking, "a forecast's fit")
        summary = _monitor_model(model, files, related, options, read_options, progress)
        return MonitoringResults(**vars(summary), sources=sources)
    if not isinstance(model, RepaymentFit):
        raise LoanwrightError(
            f"model is a {type(model).__name__}. Give a study's `model`, a forecast's `fit`, or "
            "the path of either."
        )
    _reject_options(options.replace(as_of=None), "a study's model")
    if len(files) > 1 or related:
        raise LoanwrightError(
            "A fit is compared with one ledger, so that no payment counts twice. Join the files."
        )
    end = validate_model(FitOptions, {"as_of": as_of}).as_of
    return track_cash(model, files[0], end, tracking, read_options, sources, progress)


def _list_files(loans: Source | Sequence[Source]) -> list[Source]:
    """Return `loans` as a list of tables. A list of dicts is one table."""
    is_list = isinstance(loans, list | tuple) and not any(isinstance(x, Mapping) for x in loans)
    files: Any = loans if is_list else [loans]
    if not files:
        raise LoanwrightError("There is no file to monitor.")
    limits.MONITORED_FILES.check(len(files), f"A list of {len(files):,} files")
    for path, count in Counter(path.resolve() for path in select_paths(*files)).items():
        if count > 1:
            raise LoanwrightError(f"{path.name} is named twice. Name each file once.")
    return list(files)


def _reject_options(options: MonitorOptions | TrackingOptions, purpose: str) -> None:
    errors = ErrorCollector()
    for name in options.model_dump(exclude_defaults=True):
        errors.add(t"{OptionRef(name)} is for {purpose}. Omit it.")
    errors.raise_if_any()


def _monitor_model(
    model: ScoringModel,
    sources: Sequence[Source],
    related: RelatedSources | None,
    options: MonitorOptions,
    reading: ReadOptions,
    progress: Progress,
) -> MonitoringSummary:
    model.check_reads_tapes("monitored on a tape")
    if not (baseline := model.baseline):
        raise LoanwrightError(
            "This model was saved without a monitoring baseline. Rerun its study.toml."
        )
    using, files = model.resolve_pd_model(options.using), []
    progress("Reading the file")
    required = model.get_required_columns(using, None, needs_all_models=True)
    reader = open_related_tables(model, required, related, reading, checks_inputs=False)
    cutoffs = choose_cutoffs(baseline, using, options.cutoff)
    share = min(_MAX_POOLED_SAMPLES / len(sources), 1)
    file_options = options.replace(max_tested=max(round(share * options.max_tested), 1000))
    labels = label_files([next(iter(select_paths(source)), None) for source in sources])
    for source, label in zip(sources, labels, strict=True):
        file = MonitoredFile(model, baseline, source, file_options, reading, reader)
        files.append(summarise_file(model, baseline, file, label, cutoffs, options, progress))
    summary = compare_files(model, baseline, sort_files(files), cutoffs, options)
    return replace(summary, notes=[*(reader.notes if reader else []), *summary.notes])
