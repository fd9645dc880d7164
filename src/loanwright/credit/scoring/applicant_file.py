"""The batches of a file of applicants, which `score` may pass over several times."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache

from loanwright._runtime.parallel import parallel_map
from loanwright.credit.model import CreditModel
from loanwright.credit.roles import Role
from loanwright.credit.scoring.inputs import match_columns
from loanwright.credit.tape.positions import find_readable_roles, find_tape_roles
from loanwright.io.batches import Batches
from loanwright.io.options import ReadOptions
from loanwright.io.raw import RawTable
from loanwright.io.reader import ColumnCache, TypedTable, collect_evidence, convert_table
from loanwright.io.rules import ColumnRule

MAX_CACHED_CELLS = 20_000_000
"""A file of up to so many cells, at about 25 bytes each, is parsed once for all passes."""


class ApplicantFile:
    """A file's batches, with the model's spelling of the column names."""

    def __init__(
        self,
        batches: Batches,
        model: CreditModel,
        options: ReadOptions,
        renames: Mapping[str, str],
        reads_state: bool,
    ) -> None:
        self.batches, self.model, self.options, self.renames = batches, model, options, renames
        evidence = cache(lambda: collect_evidence(self, model.rules))
        self._evidence = evidence if batches.path else None
        self._cached_batches: list[RawTable] = []
        self._cached_columns: dict[int, ColumnCache] = {}
        first, roles = next(iter(self)), model.timing.roles if model.timing else {}
        columns, self._rules = first.frame.columns, model.rules
        self.roles = {role: name for role, name in roles.items() if name in columns}
        self.has_state = reads_state and {Role.TARGET, Role.ISSUED} <= self.roles.keys()
        """Whether to read active loans, whose as-of date and roll rates each take a pass."""
        if self.has_state and Role.DAYS_PAST_DUE not in self.roles:
            self._add_days_past_due(first)
        if self.has_state and batches.estimate_row_count() * len(columns) <= MAX_CACHED_CELLS:
            self._cached_batches = list(self)
            self._cached_columns = {raw.rows_before: {} for raw in self._cached_batches}

    def _add_days_past_due(self, first: RawTable) -> None:
        """A study of closed loans may have had no such column."""
        role = Role.DAYS_PAST_DUE
        name = find_tape_roles(self.model, first.frame.columns, {}).get(role)
        if name and role in find_readable_roles(first, self.model, self.options):
            self.roles[role] = name
            self._rules = {name: ColumnRule(type="number", coerce_invalid=True), **self._rules}

    def __iter__(self) -> Iterator[RawTable]:
        model, renames = self.model, self.renames
        renamed = (match_columns(raw, model, model.column_names, renames) for raw in self.batches)
        return iter(self._cached_batches or renamed)

    def map_batches[Result](self, function: Callable[[RawTable], Result]) -> list[Result]:
        """Apply `function` to each batch that has rows, on several threads if they are cached."""
        batches = (raw for raw in self if raw.frame.height)
        if self._cached_batches:
            return parallel_map(function, batches)
        return list(map(function, batches))

    def get_columns(self, raw: RawTable) -> ColumnCache | None:
        """Return the analysed columns of the batch `raw`, or None if the file is not cached."""
        return self._cached_columns.get(raw.rows_before)

    def convert_types(self, raw: RawTable, only: Collection[str]) -> TypedTable:
        rules, columns = self._rules, self.get_columns(raw)
        return convert_table(raw, self.options, rules, only, self._evidence, cache=columns)
