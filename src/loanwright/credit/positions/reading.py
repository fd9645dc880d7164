"""Choose the reader of a book, and check the whole book for repeated loans."""

from collections.abc import Iterator

import polars as pl

from loanwright._runtime.exceptions import LoanwrightError, format_names
from loanwright._runtime.progress import Progress
from loanwright.credit.model import CreditModel
from loanwright.credit.positions.assumptions import Assumptions
from loanwright.credit.positions.batch import LoanBatch
from loanwright.credit.positions.options import PositionOptions
from loanwright.credit.positions.panels import PanelReader
from loanwright.credit.positions.tapes import TapeReader
from loanwright.credit.related.sources import RelatedSources
from loanwright.credit.tape.exclusions import Exclusion
from loanwright.io.options import ReadOptions
from loanwright.io.sources import Source


def open_positions(
    model: CreditModel,
    loans: Source,
    history: Source | None,
    related: RelatedSources | None,
    options: PositionOptions,
    reading: ReadOptions,
    assumptions: Assumptions,
    progress: Progress,
) -> tuple[TapeReader | PanelReader, Iterator[LoanBatch]]:
    if model.history or history is not None:
        panel_reader = PanelReader(model, options, reading, related, assumptions)
        return panel_reader, panel_reader.read_batches(loans, history, progress)
    reader = TapeReader(model, options, reading, related, assumptions)
    return reader, reader.read_batches(loans)


def list_reading_notes(reader: TapeReader | PanelReader) -> list[str]:
    """Return the notes, less that on the horizon of `score`'s PD, which does not apply."""
    return [note for note in reader.notes if not note.startswith("pd is for")]


def remove_copies(
    loans: pl.DataFrame, excluded: pl.DataFrame, loss_column: str
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """List copies as excluded, and refuse an open loan whose rows conflict.

    Of rows that differ only in the model's inputs, that with the highest `loss_column` is kept.
    """
    if loans["id"].dtype != excluded["id"].dtype:
        loans, excluded = (frame.cast({"id": pl.String}) for frame in (loans, excluded))
    if pl.concat([loans["id"], excluded["id"]]).n_unique() == loans.height + excluded.height:
        return loans.drop("row_hash"), excluded.drop("row_hash")
    is_repeated = pl.col("id").is_not_null() & pl.col("id").is_duplicated()
    loss, key = pl.col(loss_column), ("id", "row_hash")
    reason = pl.when(loss < loss.max().over(key)).then(pl.lit(Exclusion.VARIANT.value))
    copies = (
        loans.filter(is_repeated)
        .with_columns(reason=reason.otherwise(pl.lit(Exclusion.COPY.value)))
        .filter(pl.col("row") != pl.col("row").get(loss.arg_max()).over(key))
        .select("row", "id", "reason")
    )
    loans = loans.join(copies, "row", "anti", maintain_order="left") if copies.height else loans
    closed = excluded.filter(pl.col("reason") != Exclusion.NOT_BOOKED.value)["id"].unique()
    ids = pl.concat([loans["id"], closed]).drop_nulls()
    if len(repeated := ids.filter(ids.is_duplicated()).unique(maintain_order=True)):
        raise LoanwrightError(
            t"The file has conflicting rows for the id {format_names(repeated)}. Keep one row for "
            t"each loan. A file with a row for each loan and period needs a model that was fitted "
            t"on such a history."
        )
    return loans.drop("row_hash"), pl.concat([excluded.drop("row_hash"), copies]).sort("row")
