"""The options of the credit commands, in sections: each stage of a study reads one.

This module imports no numerical library, because a command's help imports it.
"""

import datetime as dt
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from loanwright._runtime import limits
from loanwright._runtime.options import (
    CellValues,
    ColumnName,
    Day,
    RoleColumns,
    Seed,
    Syntax,
    parse_day,
    to_strings,
)
from loanwright._runtime.serialisation import FrozenModel
from loanwright.training.registry import PdModelName
lazy from loanwright.distributions import parse_percentiles

RETURN_QUANTILES = (5, 10, 50, 90, 95)
REASON_COUNT = 4
_PD_MODEL_OUTPUTS = re.compile(r"pd|score|rating|reason_(code_)?\d|fingerprint")


def expand_outputs(names: Iterable[str]) -> list[str]:
    """Return `names` without `id`, and with `reasons` and `reason_codes` as their columns."""
    groups = {
        f"{stem}s": [f"{stem}_{rank}" for rank in range(1, REASON_COUNT + 1)]
        for stem in ("reason", "reason_code")
    }
    return [column for name in names if name != "id" for column in groups.get(name, [name])]


def _parse_holdout(value: Any) -> Any:
    if (text := str(value).strip().lower()) in ("none", "0", "0.0"):
        return "none"
    if re.fullmatch(r"0?\.\d*[1-9]\d*", text):
        return float(value)
    with suppress(ValueError):
        return parse_day(value)
    raise ValueError("give a fraction such as 0.25, a date such as 2011-07-01, or none")


def _check_fraction(value: float) -> float:
    if not 0 <= value < 1:
        raise ValueError(f"give a fraction in [0, 1), such as 0.06 for 6%; got {value:g}")
    return value


def _parse_months(value: Any) -> list[int]:
    texts = [str(month) for month in ([value] if isinstance(value, int) else value)]
    if not all(text.isdecimal() and 1 <= int(text) <= limits.TERM.maximum for text in texts):
        raise ValueError(f"give whole numbers from 1 to {limits.TERM.maximum}")
    return [int(text) for text in texts]


Fraction = Annotated[float, AfterValidator(_check_fraction)]
Months = Annotated[int, Field(ge=1), AfterValidator(limits.TERM.validate), Syntax("MONTHS")]
Names = Annotated[tuple[str, ...], BeforeValidator(to_strings), Syntax("COLS", "commas")]
HoldoutRule = Annotated[float | dt.date | Literal["none"], BeforeValidator(_parse_holdout)]
PeriodLength = Literal["month", "quarter", "year"]
RejectMethod = Literal["fuzzy", "parcelling", "reweighting"]
SampleName = Literal["train", "test", "out_of_time", "excluded"]
Percentiles = Annotated[tuple[int, ...], BeforeValidator(lambda value: parse_percentiles(value))]
MonthList = Annotated[tuple[int, ...], BeforeValidator(_parse_months), Syntax("6,24", "commas")]


class DerivedFeature(FrozenModel):
    formula: str
    replaces: tuple[str, ...] = ()
    """Columns that the feature makes redundant. One of the same name is always replaced."""


class ReasonWording(FrozenModel):
    """The texts of a reason code.

    A number uses `low`, `high`, `code` and `missing`; a category uses `level`, `other` and
    `missing`. In `level`, `{level}` is replaced by the applicant's value.
    """

    low: str | None = None
    high: str | None = None
    code: str | None = None
    level: str | None = None
    other: str | None = None
    missing: str | None = None


class SeedOptions(FrozenModel):
    seed: Seed = 0
    """Random seed."""


class BookOptions(FrozenModel):
    bad: CellValues = ()
    """A value of the target that means default."""
    good: CellValues = ()
    """A value of the target that means repaid."""
    running: CellValues = ()
    """A value of the target that means active."""
    ignore: CellValues = ()
    """A value of the target whose rows are excluded."""
    roles: RoleColumns = {}
    """Assign a role to a column."""


class ScreeningOptions(SeedOptions):
    keep: Names = ()
    """Require these columns in the PD models, even if they would be excluded."""
    drop: Names = ()
    """Exclude these columns."""
    variables: Names = ()
    """Exactly the variables of the scorecard and the other PD models. By default, selected."""


class SampleOptions(SeedOptions):
    as_of: Day | None = None
    """Date on which the file was exported. By default, inferred."""
    holdout: Annotated[HoldoutRule, Syntax("FRACTION|DATE|none")] = 0.25
    """Share of the loans to hold out, or the first issue date of the holdout."""
    out_of_time: Annotated[HoldoutRule, Syntax("FRACTION|DATE")] | None = None
    """Also hold out the latest loans. The holdout is then a random share of the earlier ones."""
    sample: ColumnName | None = None
    """Column that marks the training, test and out-of-time rows, in place of the holdout."""
    sample_values: Annotated[dict[str, SampleName], Syntax("VALUE=SAMPLE", "pairs")] = {}
    """Meaning of a value of that column: train, test, out_of_time or excluded."""
    where: Annotated[str, Syntax("CONDITION")] | None = None
    """Study only the rows that meet this condition, such as "amount >= 500"."""
    window: Months | None = None
    """Performance window of an open book. By default, estimated."""
    lag: Months | None = None
    """Booking lag from the last payment to charge-off. By default, estimated."""


class ModelOptions(SeedOptions):
    using: PdModelName | None = None
    """PD model to build on. By default, selected by cross-validation."""
    refit: bool = True
    """Refit the tested model on all rows, holdout included, before saving it."""
    net: Annotated[Names, Syntax("HEADS", "commas")] = ()
    """Also fit neural networks of return: sinh-arcsinh, normal or student-t."""


class ProfitOptions(SeedOptions):
    hurdle: Annotated[Fraction, Syntax("RATE")] = 0.06
    """Annual discount rate."""
    servicing: Annotated[Fraction, Syntax("SHARE")] = 0.0
    """Servicing cost, as a share of receipts."""
    gain: Annotated[float, Field(gt=0, le=5), Syntax("SHARE")] | None = None
    """Lifetime gain on a repaid loan, if the file lacks it."""
    loss: Annotated[float, Field(gt=0, le=1), Syntax("SHARE")] | None = None
    """Loss on a default, if the file lacks it."""


class RiskOptions(SeedOptions):
    correlation: Fraction | None = None
    """Asset correlation. By default, estimated from the vintages."""
    confidence: float = Field(0.99, ge=0.5, le=0.9999)
    scenarios: Annotated[int, Field(ge=1000), AfterValidator(limits.SCENARIOS.validate)] = 10_000
    stress: float = Field(2.0, ge=1, le=100)


class RejectOptions(FrozenModel):
    reject_method: RejectMethod = "fuzzy"
    """Method of reject inference."""
    reject_multiplier: float = Field(1.5, ge=0.1, le=20)
    """Default rate of the rejects, as a multiple of what the booked loans predict for them."""
    reject_share: Annotated[float, Field(gt=0, lt=1), Syntax("SHARE")] | None = None
    """Share of all applicants who were rejected. By default, from the rows and weights."""
    reject_rename: Annotated[dict[str, str], Syntax("REJECT_COL=LOAN_COL", "pairs")] = {}
    """Read a column of the rejected applicants as this column of the loans."""


class StudyOptions(
    RejectOptions,
    RiskOptions,
    ProfitOptions,
    ModelOptions,
    SampleOptions,
    ScreeningOptions,
    BookOptions,
):
    """The sections of `study.toml` that are also options of the command."""


class DemoOptions(SeedOptions):
    loans: int = Field(20_000, ge=1)
    """Number of loans to generate."""
    history: bool = False
    """Generate a monthly history with scenarios, and compute its provision too."""


class _PredictionOptions(FrozenModel):
    using: Annotated[str, Syntax("logit|scorecard|boosting|ensemble")] | None = None
    """PD model. By default, the one that the study selected."""
    as_of: Day | None = None
    """Date on which the file was exported, and the issue date of rows with none."""


class NewFileOptions(_PredictionOptions):
    rename: Annotated[dict[str, str], Syntax("FILE_COL=MODEL_COL", "pairs")] = {}
    """Read a column as this input of the model."""


class ScoreOptions(NewFileOptions):
    returns: str | None = None
    """Return model: mixture, or the head of a neural network."""
    quantiles: Annotated[Percentiles, Syntax("10,50,90", "commas")] = RETURN_QUANTILES
    """Percentiles of the return distribution."""
    months: MonthList = ()
    """Horizons of the PD curve, besides 12 months."""
    only: Names = ()
    """Compute only these outputs, which is faster."""
    reason_codes: bool = False
    """Add a stable code for each reason."""
    trust_scale: bool = False
    """Accept a column that is empty or of an unusual magnitude."""

    @cached_property
    def outputs(self) -> list[str]:
        """The requested outputs besides `id`, which is always given; empty for all."""
        names = expand_outputs(self.only)
        return names + expand_outputs(["reason_codes"] * (self.reason_codes and bool(names)))

    @cached_property
    def has_reason_codes(self) -> bool:
        if self.outputs:
            return self.has_output("reason_code")
        return self.reason_codes

    @cached_property
    def needs_all_models(self) -> bool:
        """Whether more than the PD model is needed."""
        return not self.outputs or not all(map(_PD_MODEL_OUTPUTS.fullmatch, self.outputs))

    def has_output(self, *prefixes: str) -> bool:
        return not self.outputs or any(name.startswith(prefixes) for name in self.outputs)


class PeriodOptions(FrozenModel):
    period: PeriodLength | None = None
    """Length of a period. By default, the shortest that gives at most 36."""


class MonitorOptions(PeriodOptions, NewFileOptions):
    date_column: ColumnName | None = None
    """Dates that define the periods. By default, the issue or application date."""
    cutoff: Annotated[int, Syntax("SCORE")] | None = None
    """Lowest score that is approved. By default, the model's own decision."""
    max_approval_change: Annotated[float, Syntax("SHARE")] = Field(0.05, gt=0, le=1)
    """Change in the approval rate that raises an alert."""
    max_tested: int = Field(250_000, ge=1000)
    """Rows of a streamed file that are sampled to test its outcomes."""
    max_psi: float = Field(0.25, gt=0, allow_inf_nan=True)
    """Population stability index that raises an alert."""


class ExportOptions(_PredictionOptions):
    as_of: Day | None = None
    """Issue date of rows with none. By default, the day on which the query runs."""
    table: str = "loans"
    """Name of the typed table."""
    related: Annotated[dict[str, str], Syntax("NAME=TABLE", "pairs")] = {}
    """Typed table for a related table of the model. By default, it has the same name."""
    id_column: ColumnName | None = None
    """Column to return as id. By default, that of the study."""
    only: Names = ()
    """Outputs, such as rating, decision, reason_codes and fingerprint. By default, pd and score."""
