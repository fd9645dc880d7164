"""Find a file's columns by their usual names, and type each as its role needs."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import polars as pl

from loanwright._runtime.exceptions import LoanwrightError, OptionRef, format_names
from loanwright.io.identifiers import check_identifiers
from loanwright.io.names import find_column
from loanwright.io.options import ReadOptions
from loanwright.io.raw import RawTable
from loanwright.io.reader import TypedTable, convert_table
from loanwright.io.roles import RoleSpec, match_roles
from loanwright.io.rules import ColumnRule
from loanwright.io.sources import Source, open_source

NAME_FILLERS = ("the", "of", "local", "lcy", "usd", "eur", "kes", "ksh", "ugx", "tzs", "ngn", "xof")


@dataclass(frozen=True)
class RoleTable:
    raw: RawTable
    table: TypedTable
    roles: dict[str, str]

    @property
    def name(self) -> str:
        return self.raw.origin.name

    @property
    def by_role(self) -> pl.DataFrame:
        """The columns that have roles, under those names, and each row's number."""
        frame = pl.DataFrame({role: self.table.frame[name] for role, name in self.roles.items()})
        return frame.with_row_index("row")


def read_role_table(
    source: Source,
    specs: Mapping[str, RoleSpec],
    required: Collection[str],
    overrides: Mapping[str, str],
    options: ReadOptions,
    include_all: bool,
) -> RoleTable:
    """Read `source` and match its columns. `overrides` and types for other files are ignored."""
    raw = open_source(source, options)
    names = raw.frame.columns
    roles = find_roles(raw, specs, required, overrides)
    rules = {column: ColumnRule(type=specs[role].type) for role, column in roles.items()}
    check_identifiers(raw, options, [name for name in rules if rules[name].type == "text"])
    types = {name: kind for name, kind in options.types.items() if find_column(name, names)}
    options = options.model_copy(update={"types": types})
    return RoleTable(raw, convert_table(raw, options, rules, None if include_all else rules), roles)


def find_roles(
    raw: RawTable,
    specs: Mapping[str, RoleSpec],
    required: Collection[str],
    overrides: Mapping[str, str],
) -> dict[str, str]:
    names = raw.frame.columns
    roles = {
        role: column
        for role, name in overrides.items()
        if role in specs and (column := find_column(name, names))
    }
    decided = {*roles, *(role for role, name in overrides.items() if name == "")}
    open_specs = {role: spec for role, spec in specs.items() if role not in decided}
    roles |= match_roles(open_specs, set(names) - set(roles.values()), NAME_FILLERS)
    if absent := [role for role in required if role not in roles]:
        raise LoanwrightError(
            t"{raw.origin.name} has no column for {absent[0]}. Its columns are "
            t"{format_names(names, 12)}. Name it with {OptionRef('roles', {absent[0]: 'COL'})}."
        )
    return roles
