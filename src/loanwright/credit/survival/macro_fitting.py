"""Fit the macro model: the terms and the residual of each cause, and the collateral index."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from loanwright.credit.book.economy import MacroSeries
from loanwright.credit.survival.landmark_likelihood import CALENDAR_STEP
from loanwright.credit.survival.landmarks import CalendarEstimates
from loanwright.credit.survival.macro import (
    CalendarEffect,
    MacroModel,
    ObservedSeries,
    Transform,
)
from loanwright.credit.survival.macro_classification import find_collateral_index, get_expected_sign
from loanwright.credit.survival.macro_selection import (
    Candidate,
    ResidualGrid,
    list_candidates,
    select_terms,
)
from loanwright.io.names import require_column

MIN_QUARTERS = 12
_STORED_VALUES = 240


@dataclass(frozen=True)
class MacroEstimate:
    transform: Transform
    lag: int
    coefficient: float
    std_error: float


@dataclass(frozen=True)
class MacroResults:
    effects: dict[str, MacroEstimate]
    left_out: dict[str, str]
    """The reason for each series that has no effect in the model."""
    years: list[float]
    """The middle of each quarter."""
    observed: list[float]
    explained: list[float]
    """This and `observed` are calendar effects on the log-odds, against the long-run level."""


@dataclass(frozen=True)
class _CalendarFit:
    effect: CalendarEffect
    level: float
    """The calendar effect in the long run."""
    results: MacroResults


@dataclass(frozen=True)
class MacroFit:
    model: MacroModel
    default_level: float
    prepayment_level: float
    """This and `default_level` are the calendar effects in the long run."""
    results: dict[str, MacroResults]


def _select_observed(macro: MacroSeries | None, as_of: int) -> dict[str, ObservedSeries]:
    """Return the values of each series that were known by the month `as_of`."""
    observed = {}
    for name, values in macro.values.items() if macro else ():
        assert macro
        if (is_known := (macro.months <= as_of) & np.isfinite(values)).any():
            months, known = macro.months[is_known].tolist(), values[is_known].tolist()
            observed[name] = ObservedSeries(months=months, values=known)
    return observed


def _fit_calendar_effect(
    calendar: CalendarEstimates,
    as_of: int,
    observed: Mapping[str, ObservedSeries],
    signs: Mapping[str, int],
) -> _CalendarFit:
    """Fit the macro terms of `calendar`, and its residual. `signs` are the plausible ones."""
    months = as_of - np.arange(len(calendar.effect) * CALENDAR_STEP).reshape(-1, CALENDAR_STEP)
    event_months = months[calendar.variance < 1, 0]
    candidates, left_out = list[Candidate](), {}
    for name, sign in signs.items():
        known = observed[name].months if name in observed else (as_of + 1,)
        is_covered = (event_months >= known[0]) & (event_months < known[-1] + 12)
        if is_covered.sum() < max(MIN_QUARTERS, 0.8 * len(event_months)):
            left_out[name] = (
                f"Too short to identify: it covers {is_covered.sum()} of the {len(event_months)} "
                f"quarters with events, and must cover four fifths and at least {MIN_QUARTERS}"
            )
        else:
            left_out[name] = "It is constant"
            candidates += list_candidates(name, observed[name], months, sign)
    selected, reasons = select_terms(grid := ResidualGrid(calendar), candidates)
    posterior, terms, effects = grid.fit(selected), [], {}
    explained = np.zeros(len(months))
    for index, (term, x, _) in enumerate(selected, 1):
        coefficient, error = float(posterior.beta[index]), float(posterior.std_error[index])
        # The most significant of several forms overstates its effect, so it is shrunk.
        coefficient *= max(1 - (error / coefficient) ** 2, 0)
        terms.append(term.replace(coefficient=coefficient))
        effects[term.series] = MacroEstimate(term.transform, term.lag, coefficient, error)
        explained += coefficient * x
    posterior = grid.fit([], explained)
    # A provision needs the mean of the hazard over future residuals, and not its median.
    convexity = float(np.average(posterior.residuals**2, weights=1 / calendar.variance)) / 2
    level = float(posterior.beta[0]) + convexity
    effect = CalendarEffect(
        terms=terms,
        residual=posterior.residuals[0] - convexity,
        persistence=posterior.persistence ** (1 / CALENDAR_STEP),
    )
    left_out = {name: text for name, text in (left_out | reasons).items() if name not in effects}
    series = (months[::-1, 1] + 0.5) / 12, calendar.effect[::-1] - level, explained[::-1]
    return _CalendarFit(
        effect, level, MacroResults(effects, left_out, *(x.tolist() for x in series))
    )


def fit_macro_model(
    default: CalendarEstimates,
    prepayment: CalendarEstimates | None,
    as_of: int,
    macro: MacroSeries | None,
    stated_signs: Mapping[str, int],
    is_secured: bool = False,
) -> MacroFit:
    """Fit both causes. What makes default more likely is expected to make prepayment less so."""
    names, observed = list(macro.values if macro else ()), _select_observed(macro, as_of)
    signs = {name: get_expected_sign(name) for name in names}
    signs |= {require_column(name, names, "series"): sign for name, sign in stated_signs.items()}
    fits = {"default": _fit_calendar_effect(default, as_of, observed, signs)}
    if prepayment:
        opposite_signs = {name: -sign for name, sign in signs.items()}
        fits["prepayment"] = _fit_calendar_effect(prepayment, as_of, observed, opposite_signs)
    collateral = find_collateral_index(observed) if is_secured else None
    latest = slice(-_STORED_VALUES, None)
    used = {
        name: ObservedSeries(months=series.months[latest], values=series.values[latest])
        for name, series in observed.items()
        if any(name in fit.results.effects for fit in fits.values())
        or (collateral and name == collateral.series)
    }
    effects = {cause: fit.effect for cause, fit in fits.items()}
    model = MacroModel(as_of=as_of, observed=used, collateral=collateral, **effects)
    prepayment_level = fits["prepayment"].level if prepayment else 0.0
    results = {cause: fit.results for cause, fit in fits.items()}
    return MacroFit(model, fits["default"].level, prepayment_level, results)
