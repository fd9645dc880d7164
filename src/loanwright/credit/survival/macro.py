"""The economy's effect on the hazards, as a shift of their log-odds in each calendar month."""

from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from loanwright._runtime.arrays import Floats, Ints
from loanwright._runtime.serialisation import FrozenModel
from loanwright.credit.book.economy import MacroSeries
from loanwright.credit.survival.monthly_series import MonthlySeries

REVERSION_MONTHS = 24
type Transform = Literal["level", "change", "growth"]


def transform_series(
    known_months: Ints, values: Floats, transform: Transform, months: Ints
) -> Floats:
    """Interpolate a series at `months`, as its level or its change or growth over 12 months."""
    level, earlier = (np.interp(months - lag, known_months, values) for lag in (0, 12))
    if transform == "growth":
        return np.asarray(np.log(level.clip(1e-300) / earlier.clip(1e-300)))
    return np.asarray(level - earlier if transform == "change" else level)


class ObservedSeries(MonthlySeries[int]):
    """The latest values of a series, from which a scenario's lags and changes start."""

    def extend(self, name: str, scenario: MacroSeries | None, as_of: int) -> tuple[Ints, Floats]:
        """Return the months and values known by `as_of`, with `scenario` from its first month."""
        count = max(sum(month <= as_of for month in self.months), 1)
        months, values = np.array(self.months[:count]), np.array(self.values[:count])
        if scenario is None or not (is_known := ~np.isnan(scenario.values[name])).any():
            return months, values
        is_earlier = months < scenario.months[is_known][0]
        return (
            np.r_[months[is_earlier], scenario.months[is_known]],
            np.r_[values[is_earlier], scenario.values[name][is_known]],
        )


class MacroTerm(FrozenModel):
    series: str
    transform: Transform
    lag: int = Field(ge=0)
    coefficient: float
    mean: float
    """The long-run mean of the transformed series, at which the term has no effect."""


class CalendarEffect(FrozenModel):
    """One cause's macro terms, and the latest part of its calendar effect that they leave."""

    terms: tuple[MacroTerm, ...] = ()
    residual: float = 0.0
    persistence: float = Field(0.0, ge=0, le=1)
    """The share of `residual` that remains after a month."""
    offset: float = 0.0
    """The long-run shift, for a tape's hazard, which is not fitted at the long-run level."""


class MacroShifts(NamedTuple):
    default: Floats
    prepayment: Floats
    collateral: Floats
    """The log of collateral values over those at the reporting date."""


class CollateralIndex(FrozenModel):
    series: str
    growth: float
    """The long-run mean of the log growth in a month, which follows a scenario's end."""


class MacroModel(FrozenModel):
    as_of: int
    """The last month of the study, as `to_month_index` counts it."""
    observed: dict[str, ObservedSeries] = {}
    default: CalendarEffect = CalendarEffect()
    prepayment: CalendarEffect = CalendarEffect()
    collateral: CollateralIndex | None = None

    @model_validator(mode="after")
    def _check_series(self) -> Self:
        terms = (*self.default.terms, *self.prepayment.terms)
        if {item.series for item in (*terms, self.collateral) if item} != self.observed.keys():
            raise ValueError("the macro terms and the observed series differ")
        return self

    @property
    def series_names(self) -> list[str]:
        """The series that a scenario must have. There are none if no effect was identified."""
        return list(self.observed)

    @property
    def index_names(self) -> set[str]:
        """The series that act through their growth, so that their base is arbitrary."""
        terms = (*self.default.terms, *self.prepayment.terms)
        items = (self.collateral, *(term for term in terms if term.transform == "growth"))
        return {item.series for item in items if item}

    def compute_shifts(
        self,
        series: MacroSeries | None,
        as_of_month: int,
        month_count: int,
        reversion_months: int = REVERSION_MONTHS,
    ) -> MacroShifts:
        """Return the shifts in the `month_count` months after `as_of_month`, under `series`.

        Past its last value, each term goes linearly to its long-run mean in `reversion_months`.
        """
        months = as_of_month + 1 + np.arange(month_count)
        paths = {
            name: observed.extend(name, series, as_of_month)
            for name, observed in self.observed.items()
        }

        def compute_shift(effect: CalendarEffect) -> Floats:
            shift = effect.offset + effect.residual * effect.persistence ** np.abs(
                months - self.as_of
            )
            for term in effect.terms:
                known_months, values = paths[term.series]
                lagged, end = months - term.lag, known_months[-1]
                value = transform_series(known_months, values, term.transform, lagged.clip(max=end))
                weight = (1 - (lagged - end) / max(reversion_months, 1)).clip(0, 1)
                shift = shift + term.coefficient * (value - term.mean) * weight
            return np.asarray(shift)

        collateral = np.zeros(month_count)
        if self.collateral:
            known_months, values = paths[self.collateral.series]
            span = np.r_[as_of_month, months]
            log_prices = np.interp(span, known_months, np.log(values.clip(1e-300)))
            log_prices += self.collateral.growth * (span - known_months[-1]).clip(0)
            collateral = log_prices[1:] - log_prices[0]
        return MacroShifts(compute_shift(self.default), compute_shift(self.prepayment), collateral)
