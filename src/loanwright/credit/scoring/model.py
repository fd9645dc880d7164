"""A study's model, with the methods that score applicants."""

import datetime as dt
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import polars as pl

from loanwright._runtime.exceptions import LoanwrightError
from loanwright._runtime.files import PathLike
from loanwright._runtime.progress import Progress, ignore_progress
from loanwright.credit.model import CreditModel
from loanwright.credit.options import ScoreOptions
from loanwright.credit.related.sources import RelatedSources, list_related_paths
from loanwright.credit.returns.model import MIXTURE
from loanwright.credit.scoring.applicants import ApplicantReader
from loanwright.credit.scoring.scores import score_batches
from loanwright.distributions import Distribution
from loanwright.io.options import ReadKeywords, select_options
from loanwright.io.reader import log_notes
from loanwright.io.sources import Source, select_paths
from loanwright.io.writer import write_batches
lazy from loanwright.credit.scoring.histories import HistoryReader
lazy from loanwright.credit.scoring.history_scores import score_current_loans


class ScoreKeywords(ReadKeywords, total=False):
    """The scoring options as keyword arguments. `ScoringModel.score` documents them."""

    related: RelatedSources | None
    history: Source | None
    using: str | None
    returns: str | None
    quantiles: Sequence[int] | None
    months: Sequence[int] | int | None
    only: Sequence[str] | str | None
    reason_codes: bool
    as_of: dt.date | str | None
    rename: Mapping[str, str] | None
    trust_scale: bool


@dataclass(frozen=True)
class ScoreResults:
    frame: pl.DataFrame
    notes: list[str]
    """Notes that need action: skipped lines, assumed dates, and rows with warnings."""


@dataclass(frozen=True)
class WrittenScores:
    rows: int
    notes: list[str]


class ScoringModel(CreditModel):
    """A study's model, as `load` and `StudyResults.model` return it."""

    def score(
        self,
        applicants: Source,
        *,
        related: RelatedSources | None = None,
        history: Source | None = None,
        using: str | None = None,
        returns: str | None = None,
        quantiles: Sequence[int] | None = None,
        months: Sequence[int] | int | None = None,
        only: Sequence[str] | str | None = None,
        reason_codes: bool = False,
        as_of: dt.date | str | None = None,
        rename: Mapping[str, str] | None = None,
        trust_scale: bool = False,
        **reading: Unpack[ReadKeywords],
    ) -> pl.DataFrame:
        """Score applicants.

        Parameters
        ----------
        applicants : path, DataFrame or dict
            The applicants. One applicant may be a dict of values.
        related : list or dict of path or DataFrame, optional
            The related tables that the model was trained with, in any order. A dict names them.
        history : path or DataFrame, optional
            For a model of histories: the history, if `applicants` is its tape and not the history.
        using : {"logit", "scorecard", "boosting", "ensemble"}, optional
            The PD model. By default, the one that the study selected.
        returns : str, optional
            The return model: "mixture", the default, or the head of a fitted neural network.
        quantiles : list of int, optional
            Percentiles of the return distribution. By default, 5, 10, 50, 90 and 95.
        months : list of int, optional
            Horizons of the PD curve, besides 12 months.
        only : str or list of str, optional
            The outputs to compute. By default, all.
        reason_codes : bool, default False
            Whether to add a stable code for each reason, as `reason_code_1` to `reason_code_4`.
        as_of : date or str, optional
            The date on which the file was exported, and the issue date of rows with none.
        rename : dict, optional
            The model's input name for each column that the file names differently.
        trust_scale : bool, default False
            Whether to accept a column that is empty or of an unusual magnitude.
        **reading
            The options of `read`.

        Returns
        -------
        polars.DataFrame
            One row for each applicant, in order: `id`, `pd`, `score` and the other outputs that the
            model supports. Notes on the file are logged as warnings.

        Examples
        --------
        >>> import loanwright as lw
        >>> loans = lw.generate_loans(1000).loans
        >>> lw.study(loans).model.score(loans.row(0, named=True), only="pd").columns
        ['id', 'pd']
        """
        options: Any = select_options(ScoreOptions, locals()) | reading
        options |= {"related": related, "history": history}
        scores = self.score_with_notes(applicants, **options)
        log_notes(scores.notes)
        return scores.frame

    def score_with_notes(
        self, applicants: Source, **options: Unpack[ScoreKeywords]
    ) -> ScoreResults:
        """Score `applicants` as `score` does, but return the notes in place of logging them."""
        batches, reader = self._score_batches(applicants, options)
        frames = list(batches)
        frame = pl.concat(frames, how="vertical_relaxed") if len(frames) > 1 else frames[0]
        return ScoreResults(frame, reader.notes)

    def score_to(
        self,
        out: PathLike,
        applicants: Source,
        progress: Progress = ignore_progress,
        **options: Unpack[ScoreKeywords],
    ) -> WrittenScores:
        """Score applicants into a file, in memory that does not grow with their number.

        Parameters
        ----------
        out : path
            The .csv, .parquet or .xlsx file to write.
        applicants : path or DataFrame
            The applicants.
        progress : callable, optional
            Called with a message for each batch of a long file.
        **options
            The options of `score`.

        Returns
        -------
        WrittenScores
            The number of `rows` written, and the `notes` on the file.

        Examples
        --------
        >>> import tempfile, loanwright as lw
        >>> loans = lw.generate_loans(1000).loans
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     lw.study(loans).model.score_to(f"{directory}/scores.parquet", loans).rows
        1000
        """
        frames, reader = self._score_batches(applicants, options, progress)
        paths = select_paths(applicants, options.get("history"))
        paths += list_related_paths(options.get("related"))
        return WrittenScores(write_batches(frames, out, paths), reader.notes)

    def _score_batches(
        self, applicants: Source, options: ScoreKeywords, progress: Progress = ignore_progress
    ) -> tuple[Iterator[pl.DataFrame], ApplicantReader | HistoryReader]:
        keywords = dict(options)
        history: Any = keywords.pop("history", None)
        reader = ApplicantReader.from_keywords(self, keywords)
        if not self.history and history is None:
            return score_batches(reader, applicants, progress), reader
        history_reader = HistoryReader(self, reader.options, reader.reading, options.get("related"))
        loans = history_reader.read_loans(applicants, history, progress)
        return (score_current_loans(self, batch, reader.options) for batch in loans), history_reader

    def return_distribution(
        self, applicants: Source, **options: Unpack[ScoreKeywords]
    ) -> Distribution:
        """Predict the distribution of each applicant's return: total paid over the amount lent.

        Parameters
        ----------
        applicants : path, DataFrame or dict
            The applicants.
        **options
            The options of `score`. `returns` selects the return model.

        Returns
        -------
        Distribution
            The distributions, with `cdf`, `quantile`, `mean`, `sample` and `at_least`.

        Examples
        --------
        >>> import loanwright as lw
        >>> loans = lw.generate_loans(1000).loans
        >>> lw.study(loans).model.return_distribution(loans[:3]).quantile([0.1, 0.9]).shape
        (3, 2)
        """
        name = options.get("returns") or MIXTURE
        reader = ApplicantReader.from_keywords(self, {**options, "returns": name})
        (batch,) = reader.read_batches(applicants, is_single_batch=True)
        assert self.returns and self.timing
        log_notes(reader.notes)
        if (distribution := self.returns.predict_network(name, batch.rows)) is not None:
            return distribution
        lgd = self.severity.predict(batch.rows) if self.severity else None
        window_pd = self.default.predict(batch.rows, reader.options.using)
        projection = self.build_projection(batch.rows, window_pd, lgd, reader.options.using)
        if not projection.schedules.is_priced.all():
            rate_column = self.timing.schedule_rules.rate_column
            raise LoanwrightError(f"Every applicant needs a {rate_column!r}.")
        return self.returns.predict_mixture(projection)
