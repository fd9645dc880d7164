"""Read the cash that follows a default, from whichever columns the history has."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright.credit.history.panel import LoanPanel, State
from loanwright.credit.roles import Role
from loanwright.io.roles import RoleSpec, rank_candidates
from loanwright.io.rows import get_numbers_or_nan
from loanwright.screening.loan_roles import FILLER_WORDS

type CashSource = Literal["recoveries", "payments", "balances", "totals"]

_NEARLY_ALL = 0.95
_MAX_GROWTH = 1.03
"""Bounds a recurring amount over the previous one, as a fee may follow an accruing balance."""
_WRITE_OFF = RoleSpec(
    "write off, write offs, written off, charge off, charge offs, charged off, wo, w off"
)


@dataclass(frozen=True)
class WorkoutRows:
    """The rows from each default until the loan cures or its history ends, in the panel's order."""

    rows: Ints
    episode: Ints
    is_default_row: Mask
    is_in_workout: Mask
    """The rows after the default's, up to the one that ends the workout."""
    opening: Floats
    balance: Floats
    """The reported balance, which is carried forward where it is missing."""
    interest: Floats
    """The interest on `opening` since the previous row."""


def has_total_recoveries(panel: LoanPanel, workouts: WorkoutRows) -> bool:
    """Whether each workout's recoveries are one figure, on its default's row or in the tape."""
    if Role.RECOVERIES not in panel.roles:
        return False
    values = np.nan_to_num(panel.get_numbers(Role.RECOVERIES, workouts.rows))
    initial = values[workouts.is_default_row]
    is_later = (values != initial[workouts.episode]) & (values != 0)
    is_static = panel.roles[Role.RECOVERIES] in panel.tape.columns
    return is_static or bool(np.abs(values[is_later]).sum() < 0.1 * np.abs(initial).sum())


def read_write_offs(panel: LoanPanel, workouts: WorkoutRows) -> Floats:
    """Return the amounts written off, from a column that is named so and is not a flag."""
    for name in rank_candidates(_WRITE_OFF, panel.frame.columns, FILLER_WORDS):
        if panel.frame[name].dtype.is_numeric() and (panel.frame[name] > 1).any():
            return read_flows(panel, name, workouts)
    return np.zeros(len(workouts.rows))


def read_flows(panel: LoanPanel, name: str | None, workouts: WorkoutRows) -> Floats:
    """Return the amount of column `name` in each row's period, differencing a cumulative one."""
    rows = workouts.rows
    if name in panel.tape.columns:
        # One total for the loan, which is dated at its last row.
        totals = np.nan_to_num(get_numbers_or_nan(panel.tape, name))[panel.loan[rows]]
        return np.asarray(totals * (np.diff(panel.loan[rows], append=-1) != 0))
    column = get_numbers_or_nan(panel.frame, name)
    # A ledger may sign costs or receipts as negative.
    if not (sign := np.sign(np.nansum(column[rows]))):
        return np.zeros(len(rows))
    stated = panel.find_previous(np.isfinite(column), rows - 1)
    values, previous = sign * column[rows], np.where(stated >= 0, sign * column[stated], 0)
    is_cure = panel.is_performing[rows] & (values > 0) & (rows < panel.last_rows[panel.loan[rows]])
    is_kept = 2 * (column[rows[is_cure] + 1] == column[rows[is_cure]]).sum() > is_cure.sum()
    if not _is_cumulative(values, previous, workouts, bool(is_kept)):
        return np.asarray(np.nan_to_num(values))
    # A running total may restart with each default.
    return np.asarray(np.nan_to_num(np.where(values < previous / 2, values, values - previous)))


def _is_cumulative(values: Floats, previous: Floats, workouts: WorkoutRows, is_kept: bool) -> bool:
    """Whether `values` is a running total. `is_kept` says that it outlasts a cure."""
    is_pair = (previous > 0) & ~workouts.is_default_row & np.isfinite(values)
    if not is_pair.any() or np.mean((values >= previous)[is_pair]) < _NEARLY_ALL:
        return False
    # A workout's last row has the sale or the settlement, so any column may rise there.
    is_interior = np.diff(workouts.episode, append=-1) == 0
    is_pair &= is_interior
    if not is_pair.any() or np.mean((values < _MAX_GROWTH * previous)[is_pair]) < _NEARLY_ALL:
        return True

    def is_repayment(mask: Mask) -> bool:
        mask = mask & workouts.is_in_workout
        return bool((workouts.opening - workouts.balance)[mask].sum() > 0.5 * values[mask].sum())

    # The figure repeats: it is an instalment or a monthly fee, or else one amount carried forward.
    if is_repayment(is_pair):
        return False
    totals = np.bincount(workouts.episode, np.nan_to_num(values))
    exceeds_debt = np.mean((totals > workouts.opening[workouts.is_default_row])[totals > 0]) > 0.1
    is_first = (previous <= 0) & (values > 0) & is_interior
    return is_kept or bool(exceeds_debt) or is_repayment(is_first)


def read_recoveries(panel: LoanPanel, workouts: WorkoutRows) -> tuple[Floats, CashSource] | None:
    """Return each row's gross cash, and its source; None if the history does not show any."""
    recoveries = read_flows(panel, panel.roles.get(Role.RECOVERIES), workouts)
    payments = read_flows(panel, panel.roles.get(Role.PAYMENT), workouts)
    # The default row's balance is already net of that period's cash, unless it is written off.
    recoveries *= ~workouts.is_default_row | (workouts.balance <= 0)
    is_cure = panel.is_performing[workouts.rows]
    # A column that is positive whenever a loan rolls into default is the payment due.
    is_received = np.mean(payments[workouts.is_default_row] > 0) < _NEARLY_ALL
    payments *= is_received & ~workouts.is_default_row & ~is_cure
    if payments.any():
        includes_recoveries = recoveries.any() and (
            np.mean((payments >= recoveries)[recoveries > 0]) > _NEARLY_ALL
        )
        cash = payments if includes_recoveries else payments + recoveries
        return cash, "recoveries" if recoveries.any() else "payments"
    falls = _read_balance_falls(panel, workouts) * ~is_cure
    if recoveries.any():
        is_active = (panel.state[workouts.rows] == State.DEFAULT) & (workouts.balance > 0)
        # Some lenders call only what follows a write-off a recovery, or only a sale's proceeds.
        is_unrecorded = np.where(
            is_active,
            not recoveries[is_active].any(),
            np.bincount(workouts.episode, np.abs(recoveries))[workouts.episode] == 0,
        )
        return recoveries + np.maximum(falls, 0) * is_unrecorded, "recoveries"
    if Role.RECOVERIES in panel.roles and np.isfinite(panel.get_numbers(Role.RECOVERIES)).any():
        return np.maximum(falls, 0), "recoveries"
    return (falls, "balances") if falls.sum() > 0 else None


def _read_balance_falls(panel: LoanPanel, workouts: WorkoutRows) -> Floats:
    """Return the cash that the balances imply: each fall that is not a write-off."""
    state, write_offs = panel.state[workouts.rows], read_write_offs(panel, workouts)
    falls = workouts.opening - np.where(state == State.CLOSED, 0, workouts.balance)
    is_active = workouts.is_in_workout & (state == State.DEFAULT) & (workouts.balance > 0)
    if is_active.any() and np.mean(falls[is_active] < 0) > 0.25:
        falls = falls + workouts.interest * (is_active | (state == State.CLOSED))
    if write_offs.any():
        # A written-off balance may stay in the file, and is then no negative recovery.
        is_explained = is_active | (workouts.balance <= 0) & (write_offs > 0)
        is_repaid = (state == State.CLOSED) & (write_offs == 0)
        falls = np.where(is_explained, falls - write_offs, falls * is_repaid)
    else:
        is_written_off = state == State.WRITTEN_OFF
        is_repaid = (state == State.CLOSED) & is_written_off.any()
        falls = falls * (is_active | is_repaid | is_written_off & (workouts.balance > 0))
    return np.asarray(np.maximum(falls, 0) * workouts.is_in_workout)
