"""Stream batches through measurement, and check the whole book for repeated loans."""

import datetime as dt
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched, chain

import polars as pl

from loanwright._runtime.exceptions import LoanwrightError, OptionRef, format_names
from loanwright._runtime.executors import open_executor
from loanwright._runtime.progress import Progress
from loanwright.credit.book.economy import Scenario
from loanwright.credit.positions.batch import LoanBatch
from loanwright.credit.positions.reading import remove_copies
from loanwright.credit.provisions.measurement import MeasuredBatch, measure_batch, select_samples
from loanwright.credit.provisions.options import ProvisionOptions
from loanwright.credit.provisions.previous import PreviousRun
from loanwright.credit.provisions.scenarios import WeightedShifts, build_shifts
from loanwright.credit.provisions.workbook import AuditSample
from loanwright.credit.survival.macro import MacroModel, MacroShifts
from loanwright.features.aggregation.keys import read_keys

LOANS_PER_TASK = 25_000
_LOCAL_TASKS, _CLUSTER_TASKS = 8, 32
"""The tasks that are in memory at once."""


@dataclass(frozen=True)
class MeasuredBook:
    as_of: dt.date
    scenarios: WeightedShifts
    loans: pl.DataFrame
    excluded: pl.DataFrame
    sample: AuditSample


def measure_book(
    batches: Iterator[LoanBatch],
    scenarios: Sequence[Scenario],
    macro: MacroModel | None,
    previous: PreviousRun | None,
    options: ProvisionOptions,
    progress: Progress,
) -> MeasuredBook:
    if (first := next(batches, None)) is None:
        raise LoanwrightError("The file has no loans.")
    as_of, measured = first.as_of, list[MeasuredBatch]()
    if previous and previous.as_of > as_of:
        raise LoanwrightError(
            t"{OptionRef('previous')} is a run at {previous.as_of}, which is after the reporting "
            t"date {as_of}. Give an earlier run."
        )
    shifts = build_shifts(scenarios, macro, as_of, options)
    tasks = _split_tasks(chain([first], batches), previous)
    del first
    with open_executor(options.scheduler) as execute:
        group_size = _CLUSTER_TASKS if options.scheduler else _LOCAL_TASKS
        for group in batched(tasks, group_size, strict=False):
            measured += execute(measure_batch, (options, shifts), group)
            progress(f"Projecting the loans: {group[-1].loans['row'][-1] + 1:,} done")
    loans, excluded = remove_copies(
        pl.concat([batch.loans for batch in measured], how="vertical_relaxed", rechunk=True),
        pl.concat([batch.excluded for batch in measured], how="vertical_relaxed"),
        "ecl",
    )
    sample = _select_sample(loans, measured, shifts.shifts, options)
    return MeasuredBook(as_of, shifts, loans, excluded, sample)


def _split_tasks(batches: Iterator[LoanBatch], previous: PreviousRun | None) -> Iterator[LoanBatch]:
    row_count = 0
    for batch in batches:
        loans = batch.loans.with_row_index("row", row_count)
        row_count += loans.height
        loans = previous.carry_probation(loans, batch.as_of) if previous else loans
        yield from replace(batch, loans=loans).split(LOANS_PER_TASK)


def _select_sample(
    loans: pl.DataFrame,
    measured: Sequence[MeasuredBatch],
    shifts: MacroShifts,
    options: ProvisionOptions,
) -> AuditSample:
    projections = {row: item for batch in measured for row, item in batch.projections.items()}
    candidates = loans.filter(pl.col("row").is_in(list(projections)) | (pl.col("stage") == 3))
    sample = select_samples(candidates, options).sort("stage", "row")
    if absent := set(options.audit).difference(read_keys(sample["id"])):
        raise LoanwrightError(
            t"{OptionRef('audit')} names {format_names(sorted(absent))}, which is not the id of a "
            t"loan with a provision."
        )
    return AuditSample(sample, [projections.get(row) for row in sample["row"]], shifts)
