"""The serialised timing model: schedule rules, hazards and the prepayment multiplier."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Self

import numpy as np
import polars as pl
from pydantic import model_validator

from loanwright._runtime.arrays import Floats
from loanwright._runtime.serialisation import FrozenModel, store_as
from loanwright.credit.book.loan_state import STATE_ROLES, LoanState, read_loan_state
from loanwright.credit.book.schedules import ScheduleRules
from loanwright.credit.book.statuses import Outcome
from loanwright.credit.roles import Role
from loanwright.credit.survival.competing_risks import CompetingRisksModel
from loanwright.credit.survival.projection import LoanProjection
from loanwright.io.rows import TypedRows, get_numbers_or_nan
from loanwright.training.predictor import Predictor

MIN_MULTIPLIER = 1e-3


class TimingModel(FrozenModel):
    schedule_rules: Annotated[ScheduleRules, store_as("terms")]
    hazards: Annotated[CompetingRisksModel, store_as("lives")]
    prepayment_multiplier: Annotated[Predictor | None, store_as("leaning")] = None
    gives_exposure: bool = False
    """Whether exposure at default comes from the hazards and the schedule."""
    roles: dict[Role, str]
    status_map: Annotated[dict[str, Outcome], store_as("meanings")] = {}
    as_of: dt.date | None = None
    marks_arrears: bool = False
    """This, `roles`, `status_map` and `as_of` are for reading the state of active loans."""

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        if Role.TARGET not in self.roles or not self.roles.keys() <= STATE_ROLES.keys():
            raise ValueError("the roles are not those of an active loan")
        return self

    def list_columns(self) -> dict[str, str | None]:
        """Return the columns that are read if a file has them, with their types."""
        types = {name: STATE_ROLES[role] for role, name in self.roles.items()}
        return types | self.schedule_rules.columns

    def read_state(
        self, frame: pl.DataFrame, roles: Mapping[Role, str], as_of: dt.date
    ) -> LoanState:
        """Read the state of the active loans in `frame`, which has the columns of `roles`."""
        period = self.schedule_rules.period
        return read_loan_state(frame, roles, self.status_map, as_of, period, self.marks_arrears)

    def predict_lifetime_pd(self, frame: TypedRows, window_pd: Floats) -> Floats:
        issued = get_numbers_or_nan(frame, self.roles.get(Role.ISSUED))
        term = self.schedule_rules.read_term(frame)
        return self.hazards.predict_lifetime_pd(window_pd, term, issued)

    def build_projection(
        self, frame: TypedRows, window_pd: Floats, lgd: Floats | None
    ) -> LoanProjection:
        """Build the projection. With no `lgd`, nothing is recovered after a default."""
        projection = self.build_baseline_projection(frame, window_pd)
        if predictor := self.prepayment_multiplier:
            multiplier = predictor.predict(frame).clip(MIN_MULTIPLIER)
            projection = replace(projection, prepayment_multiplier=multiplier)
        return projection if lgd is None else replace(projection, lgd=lgd)

    def build_baseline_projection(self, frame: TypedRows, window_pd: Floats) -> LoanProjection:
        """Build the projection at the average prepayment rate, from `list_columns` alone."""
        ones, schedules = np.ones(frame.height), self.schedule_rules.read(frame)
        issued = get_numbers_or_nan(frame, self.roles.get(Role.ISSUED))
        return LoanProjection(self.hazards, schedules, issued, window_pd, ones, ones)
