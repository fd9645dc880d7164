"""`provision`: the stage and the expected credit loss of every loan, and their totals."""

import datetime as dt
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Unpack

import polars as pl

from loanwright._runtime.exceptions import LoanwrightError, OptionRef
from loanwright._runtime.files import PathLike
from loanwright._runtime.progress import Progress, ignore_progress
from loanwright.credit.book.economy import read_scenarios
from loanwright.credit.positions.assumptions import Assumptions
from loanwright.credit.positions.reading import open_positions
from loanwright.credit.provisions.options import ProvisionOptions
from loanwright.credit.provisions.pipeline import measure_book
from loanwright.credit.provisions.previous import PREVIOUS_FILES, read_previous
from loanwright.credit.provisions.results import ProvisionSummary
from loanwright.credit.provisions.scenarios import match_series
from loanwright.credit.provisions.summary import summarise_book
from loanwright.credit.provisions.workbook import AuditSample, render_workbook
from loanwright.credit.related.sources import RelatedSources, list_related_paths
from loanwright.credit.scoring.model import ScoringModel
from loanwright.credit.scoring.stored import resolve_model
from loanwright.io.options import ReadKeywords, parse_options
from loanwright.io.sources import Source, select_paths
from loanwright.io.writer import escape_formulas
from loanwright.reporting.blocks import Page
from loanwright.reporting.result import DataclassResult
lazy from loanwright.credit.provisions.report import build_provision_report

_LEADING_COLUMNS = (
    *("id", "stage", "stage_reason", "exposure", "pd_12m", "pd_lifetime", "lgd", "ecl_12m"),
    *("ecl_lifetime", "ecl", "pd_origination"),
)


@dataclass(frozen=True, repr=False)
class ProvisionResults(ProvisionSummary, DataclassResult):
    command = "provision"

    loans: pl.DataFrame = field(repr=False)
    excluded_loans: pl.DataFrame = field(repr=False)
    sample: AuditSample = field(repr=False)
    sources: list[Path] = field(repr=False)

    def build_report(self) -> Page:
        return build_provision_report(self)

    def render_files(self, directory: Path) -> dict[str, str | bytes]:
        files = super().render_files(directory)
        for name, frame in (("loans.csv", self.loans), ("excluded.csv", self.excluded_loans)):
            escape_formulas(frame).write_csv(stream := io.BytesIO())
            files[name] = stream.getvalue()
        return files | {"provisions.xlsx": render_workbook(self, self.sample)}


def compute_provisions(
    model: PathLike | ScoringModel,
    loans: Source,
    *,
    history: Source | None = None,
    related: RelatedSources | None = None,
    scenarios: Source | None = None,
    previous: PathLike | None = None,
    standard: Literal["ifrs9", "cecl"] = "ifrs9",
    as_of: dt.date | str | None = None,
    pd_ratio: float = 2.0,
    min_pd_increase: float = 0.01,
    max_pd_increase: float = 0.25,
    stage2_days: int = 30,
    stage3_days: int = 90,
    probation: int = 6,
    lgd: float | None = None,
    exposure: float | None = None,
    ccf: float | None = None,
    discount_rate: float | None = None,
    life: int | None = None,
    reversion: int = 24,
    overlay: Mapping[str, float | str] | None = None,
    by: Sequence[str] | str | None = None,
    audit: Sequence[object] | None = None,
    refreshed: Mapping[str, str] | None = None,
    roles: Mapping[str, str] | None = None,
    running: Sequence[str] | str | None = None,
    written_off: Sequence[str] | str | None = None,
    early_roll_rate: float | None = None,
    late_roll_rate: float | None = None,
    using: str | None = None,
    rename: Mapping[str, str] | None = None,
    trust_scale: bool = False,
    scheduler: str | None = None,
    progress: Progress = ignore_progress,
    **reading: Unpack[ReadKeywords],
) -> ProvisionResults:
    """Stage every open loan, and compute its expected credit loss (ECL).

    Parameters
    ----------
    model : path or ScoringModel
        The model, or its `model.json`.
    loans : path or DataFrame
        A tape, or a history if the model was fitted on one.
    history : path or DataFrame, optional
        The history of the tape's loans, for a model that was fitted on one.
    related : list or dict of path or DataFrame, optional
        The related tables that the model was fitted with.
    scenarios : path or DataFrame, optional
        `scenario`, `weight`, `date` and each macro series. By default, the one scenario
        of `score`.
    previous : path, optional
        The output directory of an earlier run, for the stage migration and the roll-forward.
    standard : {"ifrs9", "cecl"}, default "ifrs9"
        CECL takes the lifetime loss of every loan.
    as_of : date or str, optional
        The reporting date. By default, the file's latest.
    pd_ratio : float, default 2
        Stage 2 from this multiple of the lifetime PD that was expected at origination.
    min_pd_increase : float, default 0.01
        The least increase in lifetime PD to which `pd_ratio` applies.
    max_pd_increase : float, default 0.25
        Stage 2 from this increase in lifetime PD, whatever the multiple.
    stage2_days : int, default 30
        Stage 2 from this many days past due.
    stage3_days : int, default 90
        Stage 3 from this many days past due.
    probation : int, default 6
        The months in stage 2 after a cure.
    lgd : float, optional
        The loss given default of every loan, in place of the model's.
    exposure : float, optional
        The exposure of each loan that has no balance.
    ccf : float, optional
        The share of an undrawn limit that a default draws, in place of the model's.
    discount_rate : float, optional
        The effective annual rate of loans that have no rate.
    life : int, optional
        The remaining months of loans that have no maturity.
    reversion : int, default 24
        The months in which the economy returns to its long-run mean after a scenario.
    overlay : dict, optional
        Management overlays by name: each an amount, or a share of the modelled ECL such as "5%".
    by : str or list of str, optional
        Columns by which to report the coverage, besides arrears, vintage, term and grade.
    audit : list, optional
        The ids of the loans to recompute in `provisions.xlsx`. By default, those with the largest
        ECL for each reason.
    refreshed : dict, optional
        On a tape, the model's input for each column that has today's value of it.
    roles : dict, optional
        On a tape, the column of each role that its name does not show.
    running : str or list of str, optional
        On a tape, statuses that mean performing.
    written_off : str or list of str, optional
        On a tape, statuses that mean written off.
    early_roll_rate : float, optional
        On a tape, the share of loans up to 30 days past due that never cure.
    late_roll_rate : float, optional
        On a tape, the share of loans over 30 days past due that never cure.
    using : {"logit", "scorecard", "boosting", "ensemble"}, optional
        The PD model. By default, the one that the study selected.
    rename : dict, optional
        The model's input name for each column that the file names differently.
    trust_scale : bool, default False
        Whether to accept a column or a series that is empty or of an unusual magnitude.
    scheduler : str, optional
        The address of a Dask scheduler. The result is the same as without it.
    progress : callable, optional
        Called with the name of each stage.
    **reading
        The options of `read`.

    Returns
    -------
    ProvisionResults
        The `total`, its split by `stages`, `scenarios` and `segments`, the `sensitivity` and any
        `roll_forward`. `loans` has each loan's figures, and `excluded_loans` the other rows.

    Examples
    --------
    >>> import loanwright as lw
    >>> loans = lw.generate_loans(1000).loans
    >>> provisions = lw.compute_provisions(lw.study(loans).model, loans)
    >>> provisions.total.count + provisions.excluded_loans.height, list(provisions.stages)
    (1000, ['1', '2', '3'])
    """
    options, read_options = parse_options(ProvisionOptions, locals())
    if options.stage2_days >= options.stage3_days:
        raise LoanwrightError(
            t"{OptionRef('stage2_days')} must be less than {OptionRef('stage3_days')}; got "
            t"{options.stage2_days} and {options.stage3_days}."
        )
    model_path = None if isinstance(model, ScoringModel) else model
    sources = select_paths(loans, history, scenarios, model_path) + list_related_paths(related)
    sources += [Path(previous, name) for name in PREVIOUS_FILES] if previous else []
    model, paths = resolve_model(model), []
    if scenarios is not None:
        paths = read_scenarios(scenarios, read_options.extract_notation())
        paths = match_series(paths, model.macro, options.trust_scale)
    previous_run = read_previous(Path(previous)) if previous else None
    progress("Projecting the loans")
    assumptions = Assumptions(options.lgd, options.exposure, options.ccf, options.discount_rate)
    reader, batches = open_positions(
        model, loans, history, related, options, read_options, assumptions, progress
    )
    # With no scenario, a tape keeps the hazards that `score` uses.
    macro = model.macro if paths or model.history else None
    book = measure_book(batches, paths, macro, previous_run, options, progress)
    summary = summarise_book(book, reader, previous_run, options)
    others = [name for name in book.loans.columns if name not in (*_LEADING_COLUMNS, "row")]
    others.sort(key=lambda name: name == "warnings")
    return ProvisionResults(
        **vars(summary),
        loans=book.loans[[*_LEADING_COLUMNS, *others]].cast({"stage_reason": pl.String}),
        excluded_loans=book.excluded.drop("row"),
        sample=book.sample,
        sources=sources,
    )
