"""The content of `model.json`, the columns that it reads, and a check of its consistency."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, computed_field, model_validator

from loanwright._runtime.arrays import Floats
from loanwright._runtime.exceptions import LoanwrightError, format_count, make_unknown_choice_error
from loanwright._runtime.fingerprints import FINGERPRINT_KEY, compute_fingerprint
from loanwright._runtime.serialisation import FrozenModel
from loanwright.credit.baseline import MonitoringBaseline
from loanwright.credit.behaviour.model import HistoryModel
from loanwright.credit.book.horizon import Horizon
from loanwright.credit.pd.calibration import Calibration
from loanwright.credit.returns.cash_flow_risk import CashFlowRisk
from loanwright.credit.returns.model import ReturnModel
from loanwright.credit.scorecard.reasons import ReasonModel
from loanwright.credit.survival.competing_risks import shift_log_odds
from loanwright.credit.survival.macro import MacroModel
from loanwright.credit.survival.model import TimingModel
from loanwright.credit.survival.projection import LoanProjection
from loanwright.features.aggregation.table import RelatedTable
from loanwright.io.inputs.profiles import InputProfile, Share, compute_limits
from loanwright.io.rows import TypedRows
from loanwright.io.rules import ColumnRule
from loanwright.training.predictor import Predictor
from loanwright.training.scorecard import Points, PointScale, Scorecard

_MAX_TERM_RATIO = 6
_Hash = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]


class CreditModel(FrozenModel):
    """The serialised parts of a study's model. `ScoringModel` adds the methods that apply them."""

    format_version: Literal[1, 2, 3, 4, 5, 6, 7]
    id_column: str | None
    issued_column: str | None
    inputs: dict[str, InputProfile]
    default: Predictor
    exposure: Predictor | None = None
    severity: Predictor | None = None
    timing: TimingModel | None = None
    returns: ReturnModel | None = None
    cash_flow_risk: CashFlowRisk | None = Field(None, exclude_if=lambda risk: risk is None)
    cutoff: Share | None = None
    """The highest PD to approve, where a loan's cash flows are not known."""
    scale: PointScale = PointScale()
    ratings: tuple[Points, ...] | None = None
    """The lowest score of each rating but the worst, rising."""
    reasons: ReasonModel | None = None
    baseline: MonitoringBaseline | None = None
    horizon: Horizon = Horizon()
    """The span of default that `pd` covers."""
    decision_inputs: tuple[str, ...] = ()
    """The term and the rate, which a decision needs even if no predictor reads them."""
    accepts_empty_rows: bool = False
    """Whether rows with every predictor missing were common in training."""
    macro: MacroModel | None = None
    """The economy's effect. A history model always has one, if only the latest residual."""
    history: HistoryModel | None = None
    """The other parts of a history's model, whose PD models are then behavioural."""
    related: tuple[RelatedTable, ...] = ()
    """The related tables, each with the inputs that are computed from it."""
    booked_calibration: dict[str, tuple[float, float]] = {}
    """After reject inference, each PD model's intercept and slope for a booked loan's log-odds."""
    data_hash: _Hash | None = None
    """Identifies the inputs, outcomes and weights that the model was fitted on."""
    parent: _Hash | None = None
    """The fingerprint of the model that this one was derived from."""
    calibration: Calibration | None = Field(None, exclude_if=lambda value: value is None)
    """Moves `pd`, and not the score. `compute_pd` and `build_projection` apply it."""

    @computed_field  # type: ignore[prop-decorator]
    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything else in `model.json`."""
        return compute_fingerprint(self.model_dump_json(exclude={FINGERPRINT_KEY}))[0]

    @model_validator(mode="before")
    @classmethod
    def _drop_fingerprint(cls, stored: Any) -> Any:
        """Leave the stored fingerprint to `load`, which has the file's text."""
        return {key: value for key, value in stored.items() if key != FINGERPRINT_KEY}

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        """Reject a corrupt file on loading, and not when a row is scored."""
        if self.returns and not self.timing:
            raise ValueError("returns need timing")
        if self.history and not self.macro:
            raise ValueError("a history's hazards need their calendar effects")
        if any(low >= high for low, high in pairwise(self.ratings or ())):
            raise ValueError("the ratings' scores must rise")
        if self.calibration and self.calibration.shifts.keys() != self.default.models.keys():
            raise ValueError("the calibration's shifts are not those of the PD models")
        if self.calibration and self.calibration.months and not self.timing:
            raise ValueError("a calibration of the PD curve needs timing")
        for model_name in self.default.models:
            self._check_pd_model(model_name)
        for table in self.related:
            if not self.list_read_columns() >= {*table.feature_names}:
                raise ValueError(f"a feature of the related table {table.name!r} is not an input")
        for types in self._iterate_input_types():
            for name, kind in types.items():
                if name not in self.inputs or kind not in (None, self.inputs[name].rule.type):
                    raise ValueError(f"a recipe reads {name!r}, which is not an input of that type")
        return self

    def _check_pd_model(self, name: str) -> None:
        if isinstance(card := self.default.models[name], Scorecard):
            if card.scale != self.scale:
                raise ValueError("the scorecard is on another scale than the model")
            if len({item.name for item in card.tables}) < len(card.tables):
                raise ValueError("the scorecard has a variable twice")
        if self.baseline and name not in self.baseline.scores:
            raise ValueError(f"the baseline lacks the scores of {name!r}")
        if self.reasons:
            codes, columns = self.reasons.codes.get(name), self.default.get_input_types(name).keys()
            variables = sorted(variable for code in codes or () for variable in code.variables)
            if codes is None or variables != sorted(self.default.get_term_groups(name)):
                raise ValueError(f"the reasons are not those of {name!r}")
            if not all(code.get_input_types().keys() <= columns for code in codes):
                raise ValueError(f"a reason reads a column that {name!r} does not")

    def _iterate_input_types(self) -> Iterator[Mapping[str, str | None]]:
        heads = self.returns.networks.heads if self.returns and self.returns.networks else {}
        for model_name in self.default.models:
            yield (required := self.get_required_columns(model_name, next(iter(heads), None), True))
            yield dict.fromkeys(self.list_optional_columns(required))
        yield dict.fromkeys(self.decision_inputs)
        if self.timing:
            yield self.timing.list_columns()
        for codes in self.reasons.codes.values() if self.reasons else ():
            yield from (code.get_input_types() for code in codes)
        if self.baseline:
            yield from (feature.get_input_types() for feature in self.baseline.features.values())

    def predict_booked_pd(self, rows: TypedRows, using: str | None) -> Floats:
        """Return the PD of loans that were booked, which is an applicant's unless rejects count."""
        intercept, slope = self.booked_calibration.get(using or self.default.chosen, (0.0, 1.0))
        return self.default.scale(intercept + slope * self.default.predict_raw(rows, using))

    def list_read_columns(self) -> set[str]:
        """Return the inputs, and the columns that a history's other scores read."""
        return {*self.inputs, *(self.history.list_score_inputs() if self.history else ())}

    def check_reads_tapes(self, purpose: str) -> None:
        if self.history:
            raise LoanwrightError(
                f"This model's features come from loan histories, so it cannot be {purpose}. Use "
                "it to score and to provision, or study the tape alone for an application model."
            )

    def __repr__(self) -> str:
        inputs = format_count(len(self.inputs), "input")
        return f"<{type(self).__name__}: {self.default.chosen} PD model, {inputs}>"

    @cached_property
    def rules(self) -> dict[str, ColumnRule]:
        dates = {table.loan_date: table.loan_date_rule for table in self.related}
        rules = {name: rule for name, rule in dates.items() if name and rule}
        return rules | {name: profile.reading_rule for name, profile in self.inputs.items()}

    @cached_property
    def checked_inputs(self) -> dict[str, InputProfile]:
        """The inputs, with the limits and missing shares that formats 1 to 3 did not store."""
        inputs = {}
        for name, profile in sorted(self.inputs.items()):
            if profile.blank_share is None:
                limits = profile.span and compute_limits(profile.span)
                missing_share = self._infer_missing_share(name)
                profile = profile.replace(blank_share=missing_share, limits=limits)
            is_term = self.timing and name == self.timing.schedule_rules.term_column
            if is_term and profile.span and not profile.has_pinned_limits:
                # The hazards extend to terms outside the training range.
                low, high = profile.span
                profile = profile.replace(limits=(low / _MAX_TERM_RATIO, high * _MAX_TERM_RATIO))
            inputs[name] = profile
        return inputs

    def _infer_missing_share(self, name: str) -> float:
        if self.baseline and name in self.baseline.features:
            return min(self.baseline.features[name].shares[-1], 1.0)
        flags = (f"{name}: missing", f"{name}: never", f"{name} = (blank)")
        terms = (term for terms in self.default.recipe.terms.values() for term in terms)
        return float(any(term.name in flags for term in terms))

    @cached_property
    def sql_names(self) -> dict[str, str]:
        """New names for inputs that differ from another column only by case, which SQL ignores."""
        renames = {}
        for number, (name, profile) in enumerate(sorted(self.inputs.items()), 1):
            if name.casefold() in map(str.casefold, {*self.inputs, *profile.namesakes} - {name}):
                renames[name] = f"{name} ({number})"
        return renames

    @cached_property
    def pd_inputs(self) -> dict[str, list[str]]:
        """The sorted input columns of each PD model."""
        return {name: sorted(self.default.get_input_types(name)) for name in self.default.models}

    @cached_property
    def column_names(self) -> list[str]:
        """The columns that the model reads if a file has them."""
        links = (name for table in self.related for name in (table.loan_key, table.loan_date))
        return [*dict.fromkeys([*self.inputs, *filter(None, [self.id_column, *links])])]

    @property
    def scorecard(self) -> Scorecard:
        if not isinstance(card := self.default.models.get("scorecard"), Scorecard):
            raise make_unknown_choice_error("PD model", "scorecard", self.default.models)
        return card

    def resolve_pd_model(self, using: str | None) -> str:
        """Return the name of the PD model `using`, or of the selected one if that is None."""
        if using is not None and using not in self.default.models:
            raise make_unknown_choice_error("PD model", using, self.default.models)
        return using or self.default.chosen

    def get_pd_shift(self, using: str | None) -> float:
        """Return what calibration adds to the log-odds of the `pd` of the PD model `using`."""
        return self.calibration.shifts[using or self.default.chosen] if self.calibration else 0.0

    def describe_calibration(self) -> list[str]:
        """Return a note for the results of a model whose PD was moved to a default rate."""
        if not self.calibration or (rate := self.calibration.default_rate) is None:
            return []
        note = f"{self.calibration.pd_column} is calibrated to a default rate of {100 * rate:.4g}%."
        if self.history:
            return [f"{note} Remaining PDs, provisions and values stay point-in-time."]
        return [f"{note} Losses, provisions and values follow it, with no floor or margin."]

    def compute_pd(self, rows: TypedRows, window_pd: Floats, using: str | None) -> Floats:
        """Return the `pd` of `score`, given the prediction `window_pd` of the PD model `using`."""
        pd = self.timing.predict_lifetime_pd(rows, window_pd) if self.timing else window_pd
        return shift_log_odds(pd, self.get_pd_shift(using))

    def build_projection(
        self, rows: TypedRows, window_pd: Floats, lgd: Floats | None, using: str | None
    ) -> LoanProjection:
        """Return the calibrated projection of a model with timing."""
        assert self.timing
        projection = self.timing.build_projection(rows, window_pd, lgd)
        return replace(projection, pd_shift=self.get_pd_shift(using))

    def columns(self, using: str | None = None, returns: str | None = None) -> dict[str, str]:
        """List the columns that a file of applicants must have.

        Parameters
        ----------
        using : {"logit", "scorecard", "boosting", "ensemble"}, optional
            The PD model. By default, the one that the study selected.
        returns : str, optional
            The return model. By default, the mixture.

        Returns
        -------
        dict
            The type of each column, in order of name. A related table is represented by its key.

        Examples
        --------
        >>> import loanwright as lw
        >>> model = lw.study(lw.generate_loans(1000).loans).model
        >>> model.columns(using="logit")["bureau_score"]
        'number'
        """
        types = dict(self.get_required_columns(using, returns, needs_all_models=True))
        if self.history:
            types = {name: rule.type for name, rule in self.history.layout.rules.items()}
        for table in self.related:
            if [types.pop(name) for name in table.feature_names if name in types]:
                types.setdefault(table.loan_key, "text")
        return dict(sorted(types.items()))

    @cached_property
    def _required_columns(self) -> dict[tuple[str | None, str | None, bool], dict[str, str]]:
        return {}

    def get_required_columns(
        self, using: str | None, returns: str | None, needs_all_models: bool
    ) -> Mapping[str, str]:
        """Return the required columns, which are cached because a service repeats its requests."""
        if (key := (using, returns, needs_all_models)) not in self._required_columns:
            types = self.default.get_input_types(self.resolve_pd_model(using))
            if needs_all_models:
                prepayment = self.timing.prepayment_multiplier if self.timing else None
                for predictor in filter(None, (self.exposure, self.severity, prepayment)):
                    types = types | predictor.get_input_types()
                types = types | (self.returns.list_columns(returns) if self.returns else {})
                types = dict(sorted(types.items()))
            self._required_columns[key] = types
        return self._required_columns[key]

    def list_optional_columns(self, required: Collection[str]) -> list[str]:
        """Return the columns that are read beside `required`, and imputed if a file lacks them."""
        timing, issued = self.timing, self.issued_column
        names = [*timing.schedule_rules.columns] if timing else []
        is_dated = (timing and timing.hazards.extension) or issued in required
        return [*names, issued] if issued and issued not in names and is_dated else names
