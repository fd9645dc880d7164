"""The terms of a facility, as its TOML file states them."""

import datetime as dt
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from loanwright._runtime import limits
from loanwright._runtime.options import to_strings
from loanwright._runtime.serialisation import FrozenModel
from loanwright.credit.roles import Role, find_named_columns


def _define_fraction(maximum: float, minimum: float = 0.0) -> BeforeValidator:
    """Return the validator of a fraction, which rejects a percentage such as 8 or "8%"."""

    def validate_fraction(value: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise ValueError(f"{value!r} is not a number. Write 8% as 0.08, without quotes")
        if not minimum <= value <= maximum:
            is_percentage = minimum <= value / 100 <= maximum
            advice = f". Write {value:g}% as {value / 100:g}" if is_percentage else ""
            raise ValueError(f"{value} is not a fraction from {minimum:g} to {maximum:g}{advice}")
        return float(value)

    return BeforeValidator(validate_fraction)


def _parse_labels(value: Any) -> list[str]:
    limits.LEVELS.validate(len(labels := to_strings(value)))
    return labels


def _limit_entries[Entries: tuple[Any, ...]](entries: Entries) -> Entries:
    limits.FACILITY_ENTRIES.validate(len(entries))
    return entries


_Share = Annotated[float, _define_fraction(1)]
_Rate = Annotated[float, _define_fraction(0.75)]
_IndexRate = Annotated[float, _define_fraction(0.75, -0.05)]
_Fee = Annotated[float, _define_fraction(0.1)]
_Months = Annotated[int, Field(strict=True, ge=0, le=limits.TERM.maximum)]
_Amount = Annotated[float, Field(strict=True, ge=0, le=1e18)]
_Name = Annotated[str, Field(min_length=1, max_length=100)]
_Labels = Annotated[tuple[str, ...], BeforeValidator(_parse_labels)]
_ENTRY_LIMIT = AfterValidator(_limit_entries)


def _parse_bound(value: Any) -> Any:
    if type(value) not in (int, float, dt.date):
        raise ValueError(f"{value!r} is not a number, or a date such as 2024-12-31, without quotes")
    return value


_Bound = Annotated[float | dt.date, BeforeValidator(_parse_bound)]


class LoanFilter(FrozenModel):
    """Conditions on one column of the tape, all of which a loan must meet."""

    column: _Name
    min: _Bound | None = None
    max: _Bound | None = None
    include: _Labels | None = None
    exclude: _Labels | None = None

    @property
    def labels(self) -> tuple[str, ...]:
        return *(self.include or ()), *(self.exclude or ())

    @property
    def has_conditions(self) -> bool:
        return any(item is not None for item in (self.min, self.max, self.include, self.exclude))


class ConcentrationLimit(LoanFilter):
    """A cap on the loans that meet the conditions or, with none, on each value of `column`."""

    max_share: _Share


class Fees(FrozenModel):
    annual_amount: _Amount = 0.0
    pool_rate: _Fee = 0.0
    """Annual, on the pool's balance at the start of the month."""


class Reserve(FrozenModel):
    share: Annotated[float, _define_fraction(0.5)] = 0.0
    """Of the notes outstanding."""
    floor: Annotated[float, _define_fraction(0.5)] = 0.0
    """A share of the notes at closing."""


class IndexPoint(FrozenModel):
    month: _Months
    rate: _IndexRate


class Tranche(FrozenModel):
    name: _Name
    advance_rate: _Share
    """This tranche and those above it, as a share of the borrowing base."""
    commitment: _Amount | None = None
    rate: _Rate | None = None
    margin: Annotated[float, _define_fraction(0.3)] | None = None
    floor: _IndexRate | None = None
    """The minimum of the index, before `margin`."""
    upfront_fee: _Fee = 0.0
    commitment_fee: _Fee = 0.0
    deferrable: bool = False
    """Whether its interest ranks after senior principal while a trigger is in effect."""


class Trigger(FrozenModel):
    metric: Literal["collections", "arrears", "overcollateralisation"]
    name: _Name | None = None
    min: Annotated[float, _define_fraction(10)] | None = None
    max: _Share | None = None
    average_months: Annotated[_Months, Field(ge=1)] = 1
    cure_months: _Months = 0
    action: Literal["cash_sweep", "early_amortisation"] = "cash_sweep"

    @property
    def label(self) -> str:
        return self.name or self.metric


class Devaluation(FrozenModel):
    month: Annotated[_Months, Field(ge=1)]
    size: Annotated[float, _define_fraction(0.99)]


class Currency(FrozenModel):
    """The fall in the value of the loans' currency, measured in the facility's."""

    depreciation: Annotated[float, _define_fraction(0.95, -0.5)] = 0.0
    volatility: Annotated[float, _define_fraction(0.99)] = 0.0
    devaluations: Annotated[tuple[Devaluation, ...], _ENTRY_LIMIT] = ()


def _expand_flat_index(value: Any) -> Any:
    return [{"month": 0, "rate": value}] if isinstance(value, int | float) else value


class FacilityTerms(FrozenModel):
    format_version: Literal[1] = 1
    name: _Name = "Facility"
    revolving_months: _Months = 0
    purchase_price: Annotated[float, _define_fraction(1.5, 0.01)] = 1.0
    amortisation: Literal["sequential", "pro_rata"] = "sequential"
    full_turbo: bool = False
    maturity_months: _Months | None = None
    day_count: Literal["30/360", "actual/360", "actual/365"] = "30/360"
    target_loss: Annotated[float, _define_fraction(0.25)] = 0.001
    exclude_arrears: bool = True
    index: Annotated[
        tuple[IndexPoint, ...],
        Field(max_length=limits.TERM.maximum + 1),
        BeforeValidator(_expand_flat_index),
    ] = ()
    eligibility: Annotated[tuple[LoanFilter, ...], _ENTRY_LIMIT] = ()
    concentration: Annotated[tuple[ConcentrationLimit, ...], _ENTRY_LIMIT] = ()
    fees: Fees = Fees()
    reserve: Reserve = Reserve()
    tranches: Annotated[tuple[Tranche, ...], _ENTRY_LIMIT]
    """From the most senior."""
    triggers: Annotated[tuple[Trigger, ...], _ENTRY_LIMIT] = ()
    currency: Currency = Currency()

    def list_rules(self) -> list[tuple[str, LoanFilter]]:
        """Return each eligibility rule and concentration limit, with its key in the file."""
        tables = ("eligibility", self.eligibility), ("concentration", self.concentration)
        return [
            (f"{key}[{number}]", rule)
            for key, rules in tables
            for number, rule in enumerate(rules, 1)
        ]

    @property
    def excludes_closing_arrears(self) -> bool:
        """An eligibility rule on the days past due takes precedence over `exclude_arrears`."""
        columns = [rule.column for rule in self.eligibility if rule.max is not None]
        return self.exclude_arrears and not find_named_columns(Role.DAYS_PAST_DUE, columns)
