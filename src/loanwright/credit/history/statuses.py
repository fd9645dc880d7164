"""Read a history's statuses and days past due as states."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright._runtime.exceptions import LoanwrightError, OptionRef, format_names
from loanwright._runtime.serialisation import FrozenModel
from loanwright.credit.book.outcomes import match_explicit_labels
from loanwright.credit.book.statuses import DEFAULT_DAYS, Outcome, parse_status
from loanwright.credit.history.panel import State, classify_arrears
from loanwright.credit.options import BookOptions
from loanwright.io.names import split_words
from loanwright.io.rows import Labels
from loanwright.io.targets import infer_bad_labels, match_labels

_DAYS_PER_CYCLE = 30
_MAX_CYCLE_INCREASE = 3
_MAX_REOPENED_SHARE = 0.02
_NUMBER = re.compile(r"-?\d+(\.\d*)?")
_ARREARS_WORDS = {
    *("days", "day", "d", "dpd", "past", "due", "late", "overdue", "delinquent", "delinquency"),
    *("arrears", "in", "to", "or", "and", "more", "plus", "over", "above", "than", "behind"),
}
_UPPER_BOUND_WORDS = {"under", "less", "below", "up", "upto"}
_CYCLE_WORDS = {"month", "months", "m", "payment", "payments", "missed", "cycle", "cycles", "mia"}
_FORBORNE = re.compile("forb[eo].*|restructur.*|modified|reschedul.*|paymentholiday|deferred")
_CURRENT = re.compile(
    "(no|zero|nil)(balance|loan|arrears|activity)|inactive|dormant|uptodate|ontime|paidontime"
    "|paidduly|standard|normal|regular|ok|new|cured|reperforming|notpastdue|notdelinquent"
)
_CLOSED = re.compile("closed?|settled|prepaid|prepayment|payoff|refinanced|terminated")
_DEFAULT = re.compile("npl|npa|reo(acquisition)?|(in)?(foreclosure|workout|recovery|litigation)")
_WRITTEN_OFF = re.compile(".*(charged?off|writt?en?off|writeoff).*|wo|loss|baddebt|liquidated")
_NEGATIONS = ("", "0", "0.0", "n", "no", "none", "false", "f", "na", "not forborne")


class Status(FrozenModel):
    """The meaning of a status label."""

    state: State
    days: float = 0.0
    """The least number of days past due that the label allows."""


def _build_status(days: float) -> Status:
    state = State(int(classify_arrears(days)))
    return Status(state=state, days=max(days, 0))


def parse_history_status(label: str, days_per_unit: float) -> Status | None:
    """Return the usual meaning of `label`. A bare number counts `days_per_unit`."""
    if _NUMBER.fullmatch(label):
        return _build_status(float(label) * days_per_unit)
    if re.fullmatch(r"\d\+", label):
        return _build_status(int(label[0]) * _DAYS_PER_CYCLE)
    # An ordinal prefix, as in '2. 30-59', only sorts the labels.
    text = re.sub(r"^\w{1,2}\s*[.):]\s+|^bucket \d\W+(?=\w)", "", label.lower())
    words, numbers = set(re.findall(r"[^\W\d_]+", text)), re.findall(r"\d+", text)
    if 0 < len(numbers) <= 2 and words <= _ARREARS_WORDS | _UPPER_BOUND_WORDS | _CYCLE_WORDS:
        scale = _DAYS_PER_CYCLE if words & _CYCLE_WORDS else 1
        is_upper_bound = len(numbers) == 1 and ("<" in text or words & _UPPER_BOUND_WORDS)
        return _build_status(1 if is_upper_bound else int(numbers[0]) * scale)
    letters, outcome = "".join(split_words(text)), parse_status(text)
    if _CURRENT.fullmatch(letters) or _FORBORNE.fullmatch(letters):
        return _build_status(0)
    if _WRITTEN_OFF.fullmatch(letters):
        return Status(state=State.WRITTEN_OFF, days=DEFAULT_DAYS)
    if outcome is Outcome.DEFAULT or _DEFAULT.fullmatch(letters):
        return _build_status(DEFAULT_DAYS)
    if outcome is Outcome.REPAID or _CLOSED.fullmatch(letters):
        return Status(state=State.CLOSED)
    if outcome is not Outcome.ACTIVE:
        return None
    if numbers:
        return _build_status(int(numbers[0]))
    return _build_status(1 if "grace" in letters else 30 if words & _ARREARS_WORDS - {"in"} else 0)


def infer_days_per_unit(statuses: Labels, loan: Ints) -> float:
    """Return 30 if numeric statuses count missed payments, which rise by one at a time."""
    numeric = {
        label: float(label) for label in statuses.levels if label and _NUMBER.fullmatch(label)
    }
    values = statuses.map_levels(numeric, np.nan, np.nan)
    increases = np.diff(values)[np.diff(loan) == 0]
    increases = increases[increases > 0]
    is_cycles = len(increases) and np.quantile(increases, 0.9) <= _MAX_CYCLE_INCREASE
    return _DAYS_PER_CYCLE if is_cycles else 1


def is_absorbing(row_mask: Mask, is_open: Mask, loan: Ints) -> bool:
    """Whether almost no loan has a row of `is_open` after one of `row_mask`."""
    reopened = loan[1:][row_mask[:-1] & is_open[1:] & ~row_mask[1:] & (np.diff(loan) == 0)]
    return len(np.unique(reopened)) <= _MAX_REOPENED_SHARE * len(np.unique(loan[row_mask]))


def build_history_status_map(
    column: str,
    statuses: Labels,
    loan: Ints,
    days_per_unit: float,
    is_term_loan: bool,
    options: BookOptions,
) -> dict[str, Status | None]:
    """Return the meaning of each label that is not a count; None if its rows are ignored."""
    labels = [*filter(None, statuses.levels)]
    usual = {label: parse_history_status(label, days_per_unit) for label in labels}
    is_flag = not options.bad and (flagged := infer_bad_labels(column, labels)) is not None
    if is_flag:
        usual = {
            label: _build_status(DEFAULT_DAYS * (label in (flagged or ()))) for label in labels
        }
    performing = {label: bool(item and item.state < State.DEFAULT) for label, item in usual.items()}
    is_open = statuses.map_levels(performing, False, False)
    for label in [label for label, item in usual.items() if item and item.state is State.CLOSED]:
        is_label = statuses.map_levels({label: True}, False, False)
        # On a card that is still reported, 'paid off' describes one month's balance.
        is_reported = is_label.sum() > 2 * len(np.unique(loan[is_label]))
        is_monthly = not is_term_loan and is_reported and "paid" in label.lower()
        if is_monthly or not is_absorbing(is_label, is_open, loan):
            usual[label] = _build_status(0)
    explicit = match_explicit_labels(column, labels, options)
    unknown = [label for label in labels if not usual[label] and label not in explicit]
    _check_known(column, unknown)
    return {
        label: _override_status(usual[label], explicit.get(label))
        for label in labels
        if is_flag or label in explicit or not _NUMBER.fullmatch(label)
    }


def _override_status(usual: Status | None, outcome: Outcome | None) -> Status | None:
    if outcome is None or (usual and get_outcome(usual) is outcome):
        return usual
    if outcome is Outcome.ACTIVE:
        return _build_status(min(usual.days, DEFAULT_DAYS - 1) if usual else 0)
    overrides = {
        Outcome.DEFAULT: _build_status(DEFAULT_DAYS),
        Outcome.REPAID: Status(state=State.CLOSED),
    }
    return overrides.get(outcome)


def get_outcome(status: Status | None) -> Outcome:
    if status is None:
        return Outcome.EXCLUDED
    if status.state is State.CLOSED:
        return Outcome.REPAID
    return Outcome.ACTIVE if status.state < State.DEFAULT else Outcome.DEFAULT


def resolve_history_statuses(
    column: str, labels: Sequence[str], known: dict[str, Status | None], days_per_unit: float
) -> dict[str, Status | None]:
    """Return each label's meaning in `known` or, if it is new, its usual one."""
    matches = match_labels(labels, list(known))
    new = {
        label: parse_history_status(label, days_per_unit) for label in labels if not matches[label]
    }
    _check_known(column, [label for label, status in new.items() if status is None])
    return {label: known[match] for label, match in matches.items() if match} | new


def _check_known(column: str, unknown: Sequence[str]) -> None:
    if unknown:
        raise LoanwrightError(
            t"The status {column!r} holds {format_names(unknown, 12)}, which could be a default, a "
            t"closed loan, a performing one, or a row to leave out. Tell the study which with "
            t"{OptionRef('bad')}, {OptionRef('good')}, {OptionRef('running')} or "
            t"{OptionRef('ignore')}, once for each value."
        )


def is_forborne_status(label: str) -> bool:
    return bool(_FORBORNE.fullmatch("".join(split_words(label))))


def read_flags(column: pl.Series) -> Mask:
    texts = column.cast(pl.String).str.to_lowercase()
    return (~texts.is_in(_NEGATIONS)).fill_null(False).to_numpy()


def assign_states(stated: NDArray[np.int8], days: Floats, loan: Ints) -> NDArray[np.int8]:
    """Combine the `stated` states with `days`, and keep a default until it is under 30 days."""
    state = np.maximum(stated, classify_arrears(days)).astype(np.int8)
    is_undecided = (state == State.DAYS_30) | (state == State.DAYS_60)
    is_undecided &= np.diff(loan, prepend=-1) == 0
    deciding_rows = np.maximum.accumulate(np.where(is_undecided, 0, np.arange(len(state))))
    state[is_undecided & (state[deciding_rows] == State.DEFAULT)] = State.DEFAULT
    return state
