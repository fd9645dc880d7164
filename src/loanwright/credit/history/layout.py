"""The serialised rules that turn a history's rows into a `LoanPanel`."""

from collections.abc import Collection
from dataclasses import replace
from typing import Self

import numpy as np
import polars as pl
from pydantic import Field, PositiveFloat, model_validator

from loanwright._runtime.exceptions import LoanwrightError
from loanwright._runtime.serialisation import FrozenModel
from loanwright.credit.book.schedules import ScheduleRules
from loanwright.credit.history.panel import LoanPanel, State
from loanwright.credit.history.roles import KeyColumns
from loanwright.credit.history.rows import SortedRows
from loanwright.credit.history.statuses import (
    Status,
    assign_states,
    is_forborne_status,
    read_flags,
    resolve_history_statuses,
)
from loanwright.credit.roles import Role
from loanwright.io.reader import TypedTable
from loanwright.io.rows import Labels, get_numbers_or_nan
from loanwright.io.rules import ColumnRule
from loanwright.io.targets import as_labels

_MAX_BLANK_SHARE = 0.2


def read_statuses(frame: pl.DataFrame, name: str) -> Labels:
    return Labels.from_series(as_labels(frame[name]))


def join_tape(ids: pl.Series, tape_ids: pl.Series, tape: TypedTable | None) -> pl.DataFrame:
    """Return the row of `tape` for each of `ids`, which is null if there is none."""
    if not (tape and tape.frame.width):
        return pl.DataFrame()
    rows = ids.replace_strict(tape_ids, pl.int_range(len(tape_ids), eager=True), default=None)
    return tape.frame.select(pl.all().gather(rows))


class HistoryLayout(FrozenModel):
    roles: dict[Role, str]
    rules: dict[str, ColumnRule]
    """The rule of each column that is read, from the history or else from the tape."""
    varying: tuple[str, ...] = ()
    """The columns that change within a loan, and so must come from the history."""
    statuses: dict[str, Status | None] = {}
    days_per_unit: PositiveFloat = 1.0
    """The days past due for each unit of a numeric status."""
    is_blank_current: bool = False
    """Whether blank days past due mean 0, as the column has no zero."""
    zero_balance_closes: bool = False
    schedule_rules: ScheduleRules | None = None
    step: int = Field(1, ge=1)
    min_span: int = 0
    """The months that a new file must cover, for its features to be like those of the study."""
    rate_scale: PositiveFloat = 1.0
    records_closures: bool = True
    follows_defaults: bool = True
    """If false, a default is a loan's last row, and the loan has left the book by the next date."""

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        names = {*self.roles.values(), *self.varying} - {self.roles.get(Role.ID)}
        if not ({Role.ID, Role.PERIOD} <= self.roles.keys() and names <= self.rules.keys()):
            raise ValueError("a column of the history has no rule")
        return self

    @property
    def keys(self) -> KeyColumns:
        return KeyColumns(self.roles[Role.ID], self.roles[Role.PERIOD])

    def select_columns(self, names: Collection[str]) -> HistoryLayout:
        """Return the layout that reads only `names`, and so stores no other column's levels."""
        return self.replace(
            roles={role: name for role, name in self.roles.items() if name in names},
            rules={name: rule for name, rule in self.rules.items() if name in names},
            varying=[name for name in self.varying if name in names],
        )

    def clean_rows(self, rows: SortedRows) -> SortedRows:
        """Make balances positive, and remove the rows that are ignored or have no status."""
        balance = get_numbers_or_nan(rows.table.frame, self.roles.get(Role.BALANCE))
        if (balance < 0).sum() > (balance > 0).sum():
            # A core banking system may show a loan from the customer's side.
            frame = rows.table.frame.with_columns(-rows.table.frame[self.roles[Role.BALANCE]])
            rows = replace(rows, table=replace(rows.table, frame=frame))
        rows = self._fill_days_past_due(rows)
        frame, name = rows.table.frame, self.roles.get(Role.TARGET)
        is_stated = ~np.isnan(get_numbers_or_nan(frame, self.roles.get(Role.DAYS_PAST_DUE)))
        is_stated |= self.is_blank_current
        if name:
            statuses = read_statuses(frame, name)
            is_used = {
                label: status is not None
                for label, status in self._resolve_statuses(statuses).items()
            }
            is_stated = np.where(
                statuses.is_missing, is_stated, statuses.map_levels(is_used, 0, 0) > 0
            )
        if not is_stated.any():
            raise LoanwrightError(f"No row of {rows.table.origin.name} has a status.")
        return rows.take(is_stated, "with a blank or ignored status")

    def _fill_days_past_due(self, rows: SortedRows) -> SortedRows:
        """Carry arrears over a blank, in a column whose blanks are too rare to mean 0."""
        frame, name = rows.table.frame, self.roles.get(Role.DAYS_PAST_DUE)
        if not name or self.is_blank_current or not frame[name].has_nulls():
            return rows
        is_blank, is_latest = frame[name].is_null().to_numpy(), rows.month == rows.month.max()
        usual_share = is_blank[~is_latest].sum() / max((~is_latest).sum(), 1)
        if (latest_share := is_blank[is_latest].mean()) > usual_share + _MAX_BLANK_SHARE:
            raise LoanwrightError(
                f"{rows.table.origin.name}: {name!r} is blank on {latest_share:.0%} of the rows of "
                f"its last month, and on {usual_share:.0%} of the others. Fill it in."
            )
        if usual_share > _MAX_BLANK_SHARE or Role.TARGET not in self.roles:
            return rows
        filled = pl.col(name).forward_fill().over(pl.Series(rows.loan))
        return replace(rows, table=replace(rows.table, frame=frame.with_columns(filled)))

    def _resolve_statuses(self, statuses: Labels) -> dict[str, Status | None]:
        labels = [*filter(None, statuses.levels)]
        name = self.roles[Role.TARGET]
        return resolve_history_statuses(name, labels, self.statuses, self.days_per_unit)

    def build_panel(self, rows: SortedRows, tape: pl.DataFrame) -> LoanPanel:
        """Build the panel of `rows` from `clean_rows`. `tape` is from `join_tape`."""
        frame, roles = rows.table.frame, self.roles
        days = get_numbers_or_nan(frame, roles.get(Role.DAYS_PAST_DUE))
        stated, is_forborne = np.zeros(frame.height, np.int8), np.zeros(frame.height, dtype=bool)
        if Role.TARGET in roles:
            statuses = read_statuses(frame, roles[Role.TARGET])
            meanings = {
                label: item for label, item in self._resolve_statuses(statuses).items() if item
            }
            states = {label: int(status.state) for label, status in meanings.items()}
            stated = statuses.map_levels(states, 0, 0).astype(np.int8)
            least_days = {label: status.days for label, status in meanings.items()}
            # Stated days are exact, where a label such as 'late' is not.
            stated[~np.isnan(days) & (days > 0) & (stated < State.DEFAULT)] = State.CURRENT
            days = np.where(days > 0, days, statuses.map_levels(least_days, 0.0, 0.0))
            forborne = {label: is_forborne_status(label) for label in meanings}
            is_forborne = statuses.map_levels(forborne, False, False)
        days = np.nan_to_num(days).clip(0)
        if Role.FORBEARANCE in roles:
            is_forborne = is_forborne | read_flags(frame[roles[Role.FORBEARANCE]])
        state = assign_states(stated, days, rows.loan)
        if self.zero_balance_closes:
            is_repaid = get_numbers_or_nan(frame, roles.get(Role.BALANCE)) == 0
            state[is_repaid & (state < State.DEFAULT)] = State.CLOSED
        return LoanPanel(
            *(frame, tape, rows.ids, dict(roles), rows.loan, rows.month, state, days, is_forborne),
            step=self.step,
            as_of=int(rows.month.max()),
            rate_scale=self.rate_scale,
            records_closures=self.records_closures,
        )
