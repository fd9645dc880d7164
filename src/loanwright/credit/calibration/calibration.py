"""`calibrate_model`, and its result."""

import datetime as dt
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Unpack

import numpy as np
import polars as pl

from loanwright._runtime.exceptions import LoanwrightError, OptionRef
from loanwright._runtime.files import PathLike
from loanwright._runtime.progress import Progress, ignore_progress
from loanwright.credit.book.horizon import Horizon
from loanwright.credit.calibration.derivation import ModelDerivation
from loanwright.credit.calibration.master_scale import read_master_scale
from loanwright.credit.calibration.options import CalibrationOptions
from loanwright.credit.calibration.portfolio import Portfolio
from loanwright.credit.calibration.results import (
    CalibrationSummary,
    compute_mean,
    list_alerts,
    measure_concentration,
    summarise_grades,
    summarise_means,
)
from loanwright.credit.related.sources import RelatedSources, list_related_paths
from loanwright.credit.scoring.model import ScoringModel
from loanwright.credit.scoring.stored import resolve_model
from loanwright.io.options import ReadKeywords, parse_options
from loanwright.io.rows import as_floats
from loanwright.io.sources import Source, select_paths
from loanwright.io.writer import escape_formulas
from loanwright.reporting.blocks import Page
from loanwright.reporting.result import DataclassResult
lazy from loanwright.credit.calibration.report import build_calibration_report


@dataclass(frozen=True, repr=False)
class CalibrationResults(CalibrationSummary, DataclassResult):
    """A calibration. Each key of `results.json` is an attribute, and `model` scores."""

    command = "calibrate"

    model: ScoringModel = field(repr=False)
    sources: list[Path] = field(repr=False)

    def build_report(self) -> Page:
        return build_calibration_report(self)

    def render_files(self, directory: Path) -> dict[str, str | bytes]:
        files = super().render_files(directory) | {"model.json": self.model.model_dump_json()}
        if self.grades:
            grades = pl.DataFrame(map(asdict, self.grades), infer_schema_length=None)
            files["grades.csv"] = escape_formulas(grades).write_csv()
        return files


def calibrate_model(
    model: PathLike | ScoringModel,
    loans: Source,
    *,
    default_rate: float | None = None,
    horizon: int | None = None,
    master_scale: Source | None = None,
    floor: float | None = None,
    margin: float | None = None,
    max_share: float = 0.3,
    weights: bool = True,
    using: str | None = None,
    related: RelatedSources | None = None,
    history: Source | None = None,
    as_of: dt.date | str | None = None,
    rename: Mapping[str, str] | None = None,
    trust_scale: bool = False,
    progress: Progress = ignore_progress,
    **reading: Unpack[ReadKeywords],
) -> CalibrationResults:
    """Move a model's PD to a long-run default rate, and map it to a master scale.

    Parameters
    ----------
    model : path or ScoringModel
        The source model, or its `model.json`. It is not changed.
    loans : path or DataFrame
        The loans or applicants that the default rate describes. They need no outcomes.
    default_rate : float, optional
        The long-run default rate, which becomes the mean PD of `loans`.
    horizon : int, optional
        The months that the rate and the master scale cover. By default, the span of `pd`.
    master_scale : path or DataFrame, optional
        A row for each grade: `grade`, `pd_min`, `pd_max` and, optionally, `pd`.
    floor : float, optional
        The lowest conservative PD and grade PD.
    margin : float, optional
        The margin of conservatism: 0.1 grades each loan on 1.1 times its PD.
    max_share : float, default 0.3
        The share of the loans in one grade that raises an alert.
    weights : bool, default True
        Whether to use the study's column of sampling weights, if `loans` has it.
    using : {"logit", "scorecard", "boosting", "ensemble"}, optional
        The PD model that the new model selects. By default, the one that the study selected.
    related : list or dict of path or DataFrame, optional
        The related tables that the model was trained with.
    history : path or DataFrame, optional
        For a model of histories: the history, if `loans` is its tape.
    as_of : date or str, optional
        The date on which the file was exported, and the issue date of rows with none.
    rename : dict, optional
        The model's input name for each column that the file names differently.
    trust_scale : bool, default False
        Whether to accept a column that is empty or of an unusual magnitude.
    progress : callable, optional
        Called with the name of each stage.
    **reading
        The options of `read`.

    Returns
    -------
    CalibrationResults
        The new `model`, its `grades`, their `concentration` and any `alerts`. `save` writes the
        new `model.json` and the report.

    Examples
    --------
    >>> import loanwright as lw
    >>> loans = lw.generate_loans(1000).loans
    >>> calibrated = lw.calibrate_model(lw.study(loans).model, loans, default_rate=0.04).model
    >>> round(calibrated.score(loans, only="pd")["pd"].mean(), 9)
    0.04
    """
    options, read_options = parse_options(CalibrationOptions, locals())
    if default_rate is None and master_scale is None and floor is None and margin is None:
        raise LoanwrightError(
            t"There is nothing to calibrate to. Pass {OptionRef('default_rate')}, "
            t"{OptionRef('master_scale')} or both."
        )
    stored = None if isinstance(model, ScoringModel) else model
    sources = select_paths(loans, stored, master_scale, history) + list_related_paths(related)
    derivation = ModelDerivation(source := resolve_model(model), options)
    using, months, notes = derivation.using, derivation.calibration.months, derivation.notes
    scale = []
    if master_scale is not None:
        notation = read_options.extract_notation()
        scale = read_master_scale(master_scale, notation, derivation.calibration.floor)

    progress("Scoring the file")
    keywords = options.model_dump(include={"as_of", "rename", "trust_scale"})
    portfolio = Portfolio(loans, {"related": related, "history": history, **keywords, **reading})
    outputs, before = _score_source(portfolio, source, using, months, notes)
    weighting = portfolio.read_weights(source, read_options) if options.weights else None
    weight_column, weight = weighting or (None, np.ones(before.height))
    if weight_column:
        notes.append(
            f"Every mean and share is weighted by {weight_column!r}. For the plain mean of the "
            f"file, pass {OptionRef('weights', False)}."
        )

    progress("Calibrating")
    model = derivation.derive_model(portfolio, before, weight, scale)
    calibration = model.calibration
    assert calibration
    scored = portfolio.score_loans(model, using, months, [*outputs, *calibration.output_names])
    after = scored.frame
    grades = summarise_grades(model, before, after, weight)
    means = summarise_means(model, after, weight)
    is_floored = as_floats(after["horizon_pd"]) * (1 + calibration.margin) < calibration.floor
    return CalibrationResults(
        fingerprint=model.fingerprint,
        parent=source.fingerprint,
        using=using,
        rows=after.height,
        weight_column=weight_column,
        default_rate=calibration.default_rate,
        horizon=(Horizon(kind="months", months=months) if months else model.horizon).describe(),
        pd_column=calibration.pd_column,
        mean_pd=means.mean_pd,
        shifts=calibration.shifts,
        floor=calibration.floor,
        margin=calibration.margin,
        mean_conservative_pd=compute_mean(after, "conservative_pd", weight),
        mean_grade_pd=compute_mean(after, "grade_pd", weight),
        floored_share=float(np.average(is_floored, weights=weight)),
        before=summarise_means(source, before, weight),
        after=means,
        grades=grades,
        concentration=measure_concentration(grades, options.max_share),
        alerts=list_alerts(grades, options.max_share),
        notes=[*notes, *scored.notes],
        model=model,
        sources=sources,
    )


def _score_source(
    portfolio: Portfolio, model: ScoringModel, using: str, months: int | None, notes: list[str]
) -> tuple[list[str], pl.DataFrame]:
    """Return the outputs that the file supports besides the PD, and the scores with them."""
    outputs = ["rating"] * (model.ratings is not None)
    has_exposure = model.exposure or (model.timing and model.timing.gives_exposure)
    effects = ["expected_loss"] * bool(model.severity and has_exposure)
    effects += ["decision"] * (model.cutoff is not None)
    if effects and not model.history:
        with suppress(LoanwrightError):
            outputs_with_effects = [*outputs, *effects]
            scores = portfolio.score_loans(model, using, months, outputs_with_effects)
            return outputs_with_effects, scores.frame
        notes.append("The file lacks usable inputs for losses and decisions, which are not shown.")
    return outputs, portfolio.score_loans(model, using, months, outputs).frame
