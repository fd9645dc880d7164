"""A study's settings, and their file, `study.toml`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Final, Literal

from pydantic import BeforeValidator, Field

from loanwright._runtime import limits
from loanwright._runtime.exceptions import LoanwrightError, OptionRef
from loanwright._runtime.options import to_strings
from loanwright._runtime.serialisation import FrozenModel, read_stored_file, validate_model
from loanwright.credit.options import (
    DerivedFeature,
    ModelOptions,
    Names,
    ReasonWording,
    ScreeningOptions,
    StudyOptions,
)
from loanwright.credit.roles import Role
from loanwright.distributions import Head
from loanwright.features.treatments import InputTreatment
from loanwright.io.names import find_column
from loanwright.io.options import ReadOptions, parse_read_options
from loanwright.selection.options import FilterThresholds
from loanwright.training.registry import LearnerConfig, LearnerSettings
from loanwright.training.scorecard import CharacteristicSettings, ScorecardSettings

FORMAT_VERSION: Final = 7
"""The version of `study.toml` and `model.json`. Earlier ones lack some keys, and still open."""
FILE_KEYS = ("file", "history", "macro", "rejected")
_OUTCOME_KEYS = ("bad", "good", "running", "ignore")


def _parse_wording(value: Any) -> Any:
    """Expand a single string to every field of the wording."""
    return dict.fromkeys(ReasonWording.model_fields, value) if isinstance(value, str) else value


class ComponentStep(FrozenModel):
    """Replace some numeric columns by their first principal components."""

    columns: tuple[str, ...] = Field(min_length=2)
    count: int = Field(1, ge=1)


class RelatedSettings(FrozenModel):
    """How one related table links to the tape. A value that is None is inferred."""

    file: str | None = None
    kind: Literal["join", "aggregate"] | None = None
    key: str | None = None
    loan_key: str | None = None
    date: str | None = None
    """The date from which a row existed. Empty if every row was known at application."""
    loan_date: str | None = None
    closed: str | None = None
    """The date after which a row no longer changes. Empty if there is none."""
    same_day: bool | None = None
    """Whether rows of the application's own day are known. By default, only in a join."""
    known: Names = ()
    """Columns that never change after their row's date."""
    drop: Names = ()
    reading: ReadOptions | None = None

    def merge_reading(self, tape_reading: ReadOptions) -> ReadOptions:
        own = self.reading.model_dump(exclude_none=True) if self.reading else {}
        return tape_reading.extract_notation().replace(**own)


class FeatureSettings(ScreeningOptions):
    protected_age: int = Field(62, ge=0, le=120)
    segments: Names = ()
    derived: dict[str, DerivedFeature] | None = None
    """None selects the derived features of the lender's profile."""
    components: dict[str, ComponentStep] = {}
    inputs: dict[str, InputTreatment] = {}


class ModelSettings(ModelOptions):
    net: Annotated[tuple[Head, ...], BeforeValidator(to_strings)] = ()
    collection: int | None = Field(None, ge=0, le=limits.TERM.maximum)
    """The workout period in months."""
    macro_signs: dict[str, Literal[-1, 0, 1]] = {}
    """The plausible sign of a series' effect on default, where its name does not give it."""
    selection: FilterThresholds = FilterThresholds()
    scorecard: ScorecardSettings = ScorecardSettings()
    signs: dict[str, Literal[-1, 0, 1]] = {}
    """1 if risk must rise with a variable, -1 if it must fall, and 0 if it may oppose its trend."""
    bins: dict[str, CharacteristicSettings] = {}
    reasons: dict[str, Annotated[ReasonWording, BeforeValidator(_parse_wording)]] = {}
    learners: LearnerSettings = LearnerSettings()

    @property
    def learner_config(self) -> LearnerConfig:
        return LearnerConfig(self.seed, self.learners, self.scorecard, self.bins)


class StudySettings(ModelSettings, FeatureSettings, StudyOptions):
    """The content of `study.toml`. A stage is typed by the one base class that it reads."""

    format_version: Literal[1, 2, 3, 4, 5, 6, 7] = FORMAT_VERSION
    file: str | None = None
    history: str | None = None
    macro: str | None = None
    rejected: str | None = None
    parent: Annotated[str, Field(pattern="^[0-9a-f]{16}$")] | None = None
    """The fingerprint of the model whose scorecard these settings pin."""
    parent_was_refitted: bool | None = None
    """Whether the pinned points were fitted on the parent's holdout too."""
    reading: ReadOptions = ReadOptions()
    words: dict[str, dict[str, float]] | None = None
    """None selects the value maps of the lender's profile."""
    related: dict[str, RelatedSettings] = {}

    def with_overrides(self, options: Mapping[str, Any]) -> StudySettings:
        """Return these settings overridden by `options`, which may include the reading options."""
        overrides = {key: item for key, item in options.items() if item not in (None, [], (), {})}
        merged, roles = self.model_dump(), {**overrides.pop("roles", {})}
        if "target" in overrides:
            roles[Role.TARGET] = overrides.pop("target")
        stored = {role: name for role, name in self.roles.items() if name not in roles.values()}
        merged["roles"] = stored | roles
        if "bad" in overrides or roles.get(Role.TARGET) not in (None, self.roles.get(Role.TARGET)):
            merged |= dict.fromkeys(_OUTCOME_KEYS, ())
        # An option moves a value from the outcome that the stored settings gave it.
        named = {text for key in _OUTCOME_KEYS for text in to_strings(overrides.get(key, ()))}
        for key in _OUTCOME_KEYS:
            merged[key] = [text for text in merged[key] if text not in named]
        # Lists of columns add to the stored ones, and move a column from the opposite list.
        keep, drop = (to_strings(overrides.pop(key, ())) for key in ("keep", "drop"))
        for key, names in (("keep", keep), ("drop", drop)):
            unchanged = [name for name in merged[key] if not find_column(name, keep + drop)]
            merged[key] = unchanged + names
        if "variables" not in overrides:
            merged["variables"] = [name for name in self.variables if not find_column(name, drop)]
        if "sample" in overrides and (clash := overrides.keys() & {"holdout", "out_of_time"}):
            raise LoanwrightError(
                t"{OptionRef('sample')} defines the holdout, so omit {OptionRef(min(clash))}."
            )
        keywords = StudySettings.model_fields
        reading = {key: overrides.pop(key) for key in overrides.keys() - keywords.keys()}
        types = self.reading.types | parse_read_options(reading, keywords).types
        merged["reading"] |= reading | {"types": types}
        return validate_model(StudySettings, merged | overrides)


def read_settings(path: Path) -> StudySettings:
    """Read a `study.toml`, resolving a relative `file` against the directory of `path`."""
    settings = read_stored_file(StudySettings, path, "TOML")

    def resolve_path(file: str | None) -> str | None:
        return file and str(path.parent / Path(file).expanduser())

    files = {key: resolve_path(getattr(settings, key)) for key in FILE_KEYS}
    related = {
        name: table.replace(file=resolve_path(table.file))
        for name, table in settings.related.items()
    }
    return settings.model_copy(update={**files, "related": related})
