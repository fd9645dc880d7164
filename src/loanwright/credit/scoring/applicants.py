"""Read applicants in batches, with the column rules of a model."""

import datetime as dt
from collections.abc import Callable, Collection, Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import polars as pl

from loanwright._runtime.arrays import Floats
from loanwright._runtime.exceptions import LoanwrightError, OptionRef, format_count
from loanwright._runtime.parallel import parallel_map
from loanwright._runtime.serialisation import validate_model
from loanwright.credit.book.event_dates import EventDates
from loanwright.credit.book.loan_state import LoanState, RollRates
from loanwright.credit.model import CreditModel
from loanwright.credit.options import ScoreOptions
from loanwright.credit.related.sources import RelatedSources
from loanwright.credit.roles import Role
from loanwright.credit.scoring.applicant_file import ApplicantFile
from loanwright.credit.scoring.ids import find_id_column, normalise_ids, read_ids
from loanwright.credit.scoring.inputs import (
    check_present,
    create_audit,
    fill_issue_dates,
    open_related_tables,
    read_day_columns,
)
from loanwright.io.batches import Batches, open_batches
from loanwright.io.inputs.fast_path import (
    ParsedValues,
    convert_plain_cell,
    convert_plain_column,
    get_single_row,
)
from loanwright.io.inputs.matching import find_similar_names, read_input
from loanwright.io.names import find_column
from loanwright.io.options import ReadOptions, parse_read_options, select_options
from loanwright.io.raw import RawTable
from loanwright.io.reader import ColumnCache
from loanwright.io.rows import Labels, Rows
from loanwright.io.sources import Source, open_source

_DEFAULT_READING = ReadOptions()
_MAX_LAYOUT_NOTES = 20
_MIN_PARALLEL_ROWS = 50_000


@dataclass(frozen=True)
class ApplicantBatch:
    ids: pl.Series
    rows: Rows
    warnings: pl.Series | None
    """The warnings of each row; None if every row is usable."""
    state: LoanState | None = None
    raw: RawTable | None = None
    as_of: dt.date | None = None
    """The date at which `state` was read."""
    roll_rates: RollRates | None = None
    """The rates that the whole file shows, in place of the study's."""
    columns: ColumnCache | None = None
    """The columns of `raw` that have been analysed."""


class ApplicantReader:
    """Reads one file, and accumulates its notes over all batches."""

    def __init__(
        self,
        model: CreditModel,
        options: ScoreOptions,
        reading: ReadOptions,
        related: RelatedSources | None = None,
    ) -> None:
        if (options.returns or "quantiles" in options.model_fields_set) and not model.returns:
            raise LoanwrightError(
                "This model has no returns. Its study needed an amount, a term, a rate and a "
                "total paid."
            )
        if options.months and not model.timing:
            raise LoanwrightError("This model has no PD curve: its study could not time defaults.")
        self.model, self.options, self.reading = model, options, reading
        needs_all = options.needs_all_models
        self.required = model.get_required_columns(options.using, options.returns, needs_all)
        self.optional = model.list_optional_columns(self.required)
        self.names = list(dict.fromkeys([*self.required, *self.optional]))
        checked = {*self.required, *model.decision_inputs} if needs_all else self.required
        self.audit = create_audit(model, checked, options.using)
        self.timing = model.timing if options.has_output("remaining") else None
        """The timing model, if the state of active loans is to be read."""
        self.related = (
            open_related_tables(model, self.names, related, reading, not options.trust_scale)
            if not model.history
            else None
        )
        """None for a history's model, whose reader adds the features of the related tables."""
        self.layout_notes: list[str] = []
        self.row_counts: dict[str, int] = {}
        self._file: ApplicantFile | None = None

    @classmethod
    def from_keywords(cls, model: CreditModel, keywords: Mapping[str, Any]) -> Self:
        """Validate `keywords`, which mix the scoring and the reading options."""
        names = [*ScoreOptions.model_fields, "related"]
        reading = {key: value for key, value in keywords.items() if key not in names}
        options = validate_model(ScoreOptions, select_options(ScoreOptions, keywords))
        read_options = parse_read_options(reading, names) if reading else _DEFAULT_READING
        return cls(model, options, read_options, keywords.get("related"))

    def read_batches(
        self, source: Source, is_single_batch: bool = False, keeps_cells: bool = False
    ) -> Iterator[ApplicantBatch]:
        """Yield batches. A change of unit raises after the last batch, or before a single one."""
        # The fast path for one applicant keeps no raw cells.
        cells = None if self.related or keeps_cells else get_single_row(source)
        if cells and (batch := self._read_cells(cells)):
            self._check_scales()
            yield batch
            return
        if is_single_batch:
            batches = Batches(open_source(source, self.reading))
        else:
            batches = open_batches(source, self.reading)
        self._file = file = ApplicantFile(
            batches, self.model, self.reading, self.options.rename, self.timing is not None
        )
        day = self._infer_as_of(file)
        for raw in file:
            self.layout_notes += raw.notes[: max(0, _MAX_LAYOUT_NOTES - len(self.layout_notes))]
            if raw.frame.height:
                batch = self._read_table(raw, file, day)
                if not batches.path:
                    self._check_scales()
                yield batch
        if batches.path:
            self._check_scales()

    def map_batches[Result](
        self, function: Callable[[ApplicantBatch], Result], names: Collection[str]
    ) -> list[Result]:
        """Apply `function` to the file's batches, with only the inputs `names` and no notes."""
        file = self._file
        assert file

        def reread_batch(raw: RawTable) -> Result:
            reader = copy(self)
            reader.names = [name for name in self.names if name in names]
            reader.required = {name: x for name, x in self.required.items() if name in names}
            checked = self.audit.inputs.keys() & names
            reader.audit = create_audit(self.model, checked, self.options.using)
            reader.related, reader.layout_notes, reader.row_counts = None, [], {}
            return function(reader._read_table(raw, file, None))

        return file.map_batches(reread_batch)

    @property
    def notes(self) -> list[str]:
        horizon, counts = self.model.horizon, self.row_counts.items()
        scope = f"pd is for loans that default {horizon.describe()}, and not at any time."
        notes = [*[scope] * horizon.is_partial, *self.model.describe_calibration()]
        notes += self.layout_notes
        notes += [f"{format_count(count, 'row')} {note}." for note, count in counts if count]
        notes += self.related.notes if self.related else []
        action = "given warnings" + " and referred" * (self.model.cutoff is not None)
        return [*notes, *self.audit.describe_warnings(action)]

    def _read_cells(self, cells: Mapping[str, Any]) -> ApplicantBatch | None:
        """Read one applicant without building a table; None if a cell needs the full reader."""
        model, inputs = self.model, dict[str, ParsedValues]()
        has_text_names = all(isinstance(name, str) for name in cells)
        if self.reading.types or self.options.rename or not has_text_names:
            return None
        if self.timing and find_column(self.timing.roles[Role.TARGET], cells):
            return None
        for name in self.names:
            is_required = name in self.required and name != model.issued_column
            if name in cells and (parsed := convert_plain_cell(cells[name], model.inputs[name])):
                inputs[name] = parsed
            elif is_required or find_column(name, cells):
                return None
        if _has_similar_names(tuple(cells)):
            return None
        id_name = find_id_column(model.id_column, tuple(cells))
        if not isinstance(id_value := cells[id_name] if id_name else 1, str | int) or not inputs:
            return None
        typical = {name for name, parsed in inputs.items() if self._is_typical(name, parsed)}
        ids = normalise_ids(pl.Series("id", [id_value]))
        return ApplicantBatch(ids, *self._check_rows(1, inputs, typical, {}))

    def _is_typical(self, name: str, parsed: ParsedValues) -> bool:
        values, unit = parsed
        if isinstance(values, Labels):
            return not unit and values.levels[0] is not None
        return not unit and self.model.inputs[name].is_typical(values.item())

    def _read_table(
        self, raw: RawTable, file: ApplicantFile, day: dt.date | None
    ) -> ApplicantBatch:
        if self.related:
            raw = self.related.add_features(raw, file.convert_types, self.options.as_of)
        model, cells, profiles = self.model, raw.frame.to_dict(), self.model.inputs
        check_present(model, self.required, cells, raw.origin)
        names = [name for name in self.names if name in cells]
        threads = None if raw.frame.height > _MIN_PARALLEL_ROWS else 1
        plain = parallel_map(
            lambda name: convert_plain_column(cells[name], profiles[name]), names, threads
        )
        pairs = () if self.reading.types else zip(names, plain, strict=True)
        inputs = {name: parsed for name, parsed in pairs if parsed}
        unparsed = [name for name in names if name not in inputs]
        roles, state, day_columns = file.roles if day else {}, None, {}
        if roles or unparsed:
            table = file.convert_types(raw, {*roles.values(), *unparsed})
            inputs |= {name: read_input(table, name, profiles[name]) for name in unparsed}
            day_columns = read_day_columns(table, model)
            # A forced type turns unreadable cells into missing values, which the audit may accept.
            for name, note in table.column_notes.items():
                if table.rules[name].coerce_invalid and len(self.layout_notes) < _MAX_LAYOUT_NOTES:
                    self.layout_notes.append(f"{name}: {note}.")
            if day and self.timing:
                state = self.timing.read_state(table.frame, roles, day)
                note = "of a status that is not known get no remaining loss"
                self._count_rows(note, int(state.unknown_mask.sum()))
        rows, warnings = self._check_rows(raw.frame.height, inputs, (), day_columns)
        if not raw.rows_before and not find_id_column(model.id_column, tuple(cells)):
            self.layout_notes.append("The file has no id column, so `id` counts its rows from 1.")
        ids, columns = read_ids(raw, model.id_column), file.get_columns(raw)
        return ApplicantBatch(ids, rows, warnings, state, raw, day, columns=columns)

    def _check_rows(
        self,
        height: int,
        inputs: Mapping[str, ParsedValues],
        typical: Collection[str],
        day_columns: Mapping[str, Floats],
    ) -> tuple[Rows, pl.Series | None]:
        model, as_of = self.model, self.options.as_of
        columns, warnings = self.audit.check_batch(height, inputs, typical)
        rows = Rows(height, {**columns, **day_columns})
        if model.issued_column in self.optional:
            rows, undated_count = fill_issue_dates(rows, model.issued_column, as_of)
            day = as_of or dt.date.today()
            note = f"with no issue date scored as of {day} ({OptionRef('as_of')})"
            self._count_rows(note, undated_count)
        if model.timing:
            needs_rate = model.returns is not None and self.options.needs_all_models
            for note, count in model.timing.schedule_rules.count_gaps(rows, needs_rate).items():
                self._count_rows(note, count)
        return rows, warnings

    def _count_rows(self, note: str, row_count: int) -> None:
        self.row_counts[note] = self.row_counts.get(note, 0) + row_count

    def _check_scales(self) -> None:
        if not self.options.trust_scale:
            if self.related:
                self.related.check_matches()
            # Applicants who are not priced yet have no rate.
            baseline = self.model.baseline
            self.audit.check_file([baseline.roles.get(Role.RATE) if baseline else None])

    def _infer_as_of(self, file: ApplicantFile) -> dt.date | None:
        """Return the as-of date; None unless the file has a dated status and an active loan."""
        timing, roles, as_of = self.timing, file.roles, self.options.as_of
        if not (timing and file.has_state):
            return None

        def read_events(raw: RawTable) -> tuple[EventDates, int]:
            frame = file.convert_types(raw, roles.values()).frame
            is_active = timing.read_state(frame, roles, dt.date.today()).is_active
            return EventDates.from_frame(frame, roles, is_active), int(is_active.sum())

        summaries = file.map_batches(read_events)
        if not (count := sum(active_count for _, active_count in summaries)):
            return None
        events = sum((dates for dates, _ in summaries), EventDates())
        # Unless its own dates say otherwise, the file is as old as the one that was studied.
        if (day := events.infer_as_of(as_of or timing.as_of) or dt.date.today()) != as_of:
            note = f"{format_count(count, 'active loan')} taken as of {day}"
            flag = OptionRef("as_of")
            note += f", as the file's own dates rule out {as_of}." if as_of else f" ({flag})."
            self.layout_notes.append(note)
        return day


@lru_cache(maxsize=64)
def _has_similar_names(columns: tuple[str, ...]) -> bool:
    return any(find_similar_names(name, columns) for name in columns)
