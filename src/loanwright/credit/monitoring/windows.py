"""Match a model's PD to the span of default that a new file's outcomes cover."""

import datetime as dt

from loanwright._runtime.arrays import Floats
from loanwright._runtime.exceptions import LoanwrightError
from loanwright.credit.baseline import MonitoringBaseline
from loanwright.credit.book.book import LoanBook
from loanwright.credit.sample.performance_window import PerformanceWindow, define_performance_window
from loanwright.io.rows import Rows
lazy from loanwright.credit.model import CreditModel


def select_window(
    book: LoanBook,
    baseline: MonitoringBaseline | None,
    as_of: dt.date | None,
    length: int | None = None,
) -> PerformanceWindow | None:
    """Return loans whose default rate is unbiased over some span; None if there are none."""
    lag, study_length = (baseline.lag, baseline.window) if baseline else (None, None)
    try:
        window = define_performance_window(book, as_of, length, lag)
        if not length and window.length and study_length and window.length != study_length:
            # The study's own window is used if half as many loans have been observed through it.
            study_window = define_performance_window(book, as_of, study_length, lag)
            if 2 * study_window.modelling_mask.sum() >= window.modelling_mask.sum():
                window = study_window
    except LoanwrightError:
        return None
    return window if window.modelling_mask.any() else None


def select_tested_model(model: CreditModel) -> tuple[CreditModel, list[str]]:
    """Return the model whose PD a file's outcomes can test, and notes on it."""
    notes = model.describe_calibration()
    if model.calibration and (horizon := model.calibration.fitted_horizon):
        model = model.replace(calibration=None, horizon=horizon)
        notes = [
            f"The outcomes are of default {horizon.describe()}, so they are tested against the PD "
            "before its calibration to another horizon."
        ]
    if model.booked_calibration:
        notes.append("The outcomes are tested against a booked loan's PD, without the rejects.")
    return model, notes


def is_comparable(model: CreditModel, window: PerformanceWindow) -> bool:
    """Whether `model` can give a PD over the span of `window`."""
    is_other_horizon = window.horizon.is_partial and window.horizon != model.horizon
    return not (is_other_horizon or (window.is_extended and not model.timing))


def predict_window_pd(
    model: CreditModel, rows: Rows, log_odds: Floats, using: str, window: PerformanceWindow | None
) -> Floats:
    """Return booked loans' PD over `window`, or over the lifetime if no hazard extends it."""
    is_booked = using in model.booked_calibration
    pd = model.predict_booked_pd(rows, using) if is_booked else model.default.scale(log_odds)
    if not (model.timing and window and window.is_extended):
        return model.compute_pd(rows, pd, using)
    is_study_window = window.length and model.baseline and window.length == model.baseline.window
    if is_study_window and not model.get_pd_shift(using):
        return pd
    projection = model.build_projection(rows, pd, None, using)
    return projection.project_between(*window.compute_age_range()).pd
