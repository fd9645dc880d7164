"""Find the key between a tape and a related table, from names and from shared values."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import polars as pl

from loanwright._runtime.exceptions import LoanwrightError, format_names
from loanwright.credit.roles import Role, find_named_columns
from loanwright.features.aggregation.keys import find_zero_collision, read_keys, strip_leading_zeros
from loanwright.io.names import (
    find_column,
    is_identifier_name,
    is_key_name,
    is_measure_name,
    split_name,
)
from loanwright.io.reader import TypedTable

_MIN_OVERLAP = 0.5
"""The share of one column's distinct values that the other needs, if their names differ."""
_MIN_UNNAMED_KEYS = 20
_MIN_DISTINCT_SHARE = 0.2
_MIN_LOOKUP_SHARE = 0.9
"""A label such as a region is a key only if nearly every row of the table has its own."""
_ROLES = (Role.BORROWER, Role.ID)


@dataclass(frozen=True)
class KeyMatch:
    loan_key: str
    key: str
    rank: tuple[int, int]
    """Lower is better: the evidence of the names, then the role of `loan_key`."""
    loan_share: float
    """The share of the tape's distinct values that the table has."""
    table_share: float

    def describe_match(self) -> str:
        return f"{self.key!r} with the loans' {self.loan_key!r} ({self.loan_share:.0%} found)"


def list_key_matches(
    tape: TypedTable,
    roles: Mapping[Role, str],
    table: TypedTable,
    cells: pl.DataFrame,
    table_name: str,
    stated: tuple[str | None, str | None],
) -> list[KeyMatch]:
    """Return the pairs of columns that could be the key, best first.

    `cells` is `table` before typing, and `stated` has the user's `loan_key` and `key`.
    """

    @cache
    def list_values(is_tape: bool, name: str) -> pl.Series:
        column = (tape.frame if is_tape else cells)[name].alias("key").unique()
        return strip_leading_zeros(read_keys(column)).drop_nulls().unique()

    role_ranks = {roles[role]: rank for rank, role in enumerate(_ROLES) if role in roles}
    other_roles = {name for role, name in roles.items() if role not in _ROLES}
    loan_keys = [name for name in _list_candidates(tape) if name not in other_roles]
    keys, matches = [stated[1]] if stated[1] else _list_candidates(table), []
    for loan_key in [stated[0]] if stated[0] else dict.fromkeys([*role_ranks, *loan_keys]):
        left = list_values(True, loan_key)
        is_distinctive = left.len() >= max(
            _MIN_UNNAMED_KEYS, _MIN_DISTINCT_SHARE * tape.frame.height
        )
        is_key = loan_key in role_ranks or bool(stated[0]) or is_distinctive
        for key in keys:
            evidence = _compare_names(loan_key, key, table_name, roles)
            if not (is_key or evidence < 2):
                continue
            right = list_values(False, key)
            is_lookup = right.len() >= _MIN_LOOKUP_SHARE * cells.height
            if not (is_key or is_lookup or is_key_name(key) or stated[1]):
                continue
            if not (shared_count := int(left.is_in(right.implode()).sum())):
                continue
            shares = shared_count / left.len(), shared_count / right.len()
            if evidence < 2 or all(stated) or _is_evident(*shares, right):
                rank = evidence, role_ranks.get(loan_key, len(_ROLES))
                matches.append(KeyMatch(loan_key, key, rank, *shares))
    if not any(stated) and any(
        find_column(name, keys) for name in role_ranks if split_name(name) != ["id"]
    ):
        # If the id that both files name has no shared value, no other column replaces it.
        matches = [match for match in matches if match.rank[0] < 2]
    return sorted(matches, key=lambda match: (match.rank, match.loan_key, match.key))


def _is_evident(loan_share: float, table_share: float, keys: pl.Series) -> bool:
    """Whether shared values alone show a key. Any run of small integers contains a shorter one."""
    is_subset = table_share >= _MIN_OVERLAP and keys.len() >= _MIN_UNNAMED_KEYS
    if keys.str.contains(r"^\d{0,7}$").all():
        return loan_share >= _MIN_OVERLAP and is_subset
    return loan_share >= _MIN_OVERLAP or is_subset


def _list_candidates(table: TypedTable) -> list[str]:
    """Return the columns that could hold ids: labels and whole numbers that measure nothing."""
    names = []
    for column in table.frame:
        name, kind = column.name, table.rules[column.name].type
        is_whole = kind == "number" and (column.alias("value") % 1 == 0).all()
        is_quantity = is_measure_name(" ".join(split_name(name))) and not is_identifier_name(name)
        if kind in ("text", "category") or (is_whole and not is_quantity):
            names.append(name)
    return names


def _compare_names(loan_key: str, key: str, table_name: str, roles: Mapping[Role, str]) -> int:
    """Return 0 for equal names, 1 for names of one role, and 2 if they are no evidence."""
    if split_name(key) == ["id"]:
        # A bare `id` is the table's own row number, unless the table is named for the entity.
        entities = [f"{word.removesuffix('s')} id" for word in split_name(table_name)]
        return min((_compare_names(loan_key, name, "", roles) for name in entities), default=2)
    if find_column(loan_key, [key]):
        return 0
    is_synonym = any(
        roles.get(role) == loan_key and find_named_columns(role, [key]) for role in _ROLES
    )
    return 1 if is_synonym else 2


def select_key(
    matches: list[KeyMatch], table: pl.DataFrame, table_name: str, roles: Mapping[Role, str]
) -> KeyMatch:
    """Return the best of `matches`, or raise if there is none or it is ambiguous."""
    advice = (
        f'In the settings, under [related.{table_name!r}], add key = "COL" and loan_key = "COL".'
    )
    if not matches:
        ids = [roles[role] for role in _ROLES if role in roles]
        raise LoanwrightError(
            f"No column of the related table {table_name!r} shares its values with "
            f"{format_names(ids) or 'an id'} in the loans. Its columns are "
            f"{format_names(table.columns, 20)}. Check that both files write ids alike. {advice}"
        )
    best = matches[0]
    rivals = [match for match in matches if match.rank == best.rank]
    if best.rank[0] == 2:
        # Serial numbers overlap by chance, so no role can decide between them.
        rivals = matches
    if len(rivals) > 1:
        options = "; ".join(match.describe_match() for match in rivals[:5])
        raise LoanwrightError(
            f"The key of the related table {table_name!r} is ambiguous: {options}. {advice}"
        )
    return best


def can_ignore_leading_zeros(loan_keys: pl.Series, keys: pl.Series) -> bool:
    return not (find_zero_collision(read_keys(loan_keys)) or find_zero_collision(keys))


def find_own_id(
    tape: pl.DataFrame, loan_id: str, match: KeyMatch, table: TypedTable, cells: pl.DataFrame
) -> str | None:
    """Return the column that holds loan ids: by its name, or as it has the tape's own loans."""
    candidates = [name for name in _list_candidates(table) if name != match.key]
    specific = [name for name in candidates if split_name(name) != ["id"]]
    if named := find_column(loan_id, specific):
        return named

    def pair_ids(ids: pl.Series, keys: pl.Series) -> pl.DataFrame:
        pairs = {"id": read_keys(ids), "key": read_keys(keys)}
        return pl.DataFrame({name: strip_leading_zeros(pairs[name]) for name in pairs})

    loans, named_ids = (
        pair_ids(tape[loan_id], tape[match.loan_key]),
        find_named_columns(Role.ID, specific),
    )
    for name in candidates:
        if name in named_ids or is_identifier_name(name) or table.rules[name].type == "text":
            shared = pair_ids(cells[name], cells[match.key]).join(loans, "id")
            if 2 * (shared["key"] == shared["key_right"]).sum() > shared.height:
                return name
    return next(iter(named_ids), None)
