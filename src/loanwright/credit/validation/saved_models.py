"""Score the file with each saved model."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from loanwright._runtime.arrays import Floats, Mask
from loanwright._runtime.exceptions import LoanwrightError
from loanwright._runtime.files import PathLike
from loanwright.credit.monitoring.windows import (
    is_comparable,
    predict_window_pd,
    select_tested_model,
)
from loanwright.credit.options import ScoreOptions
from loanwright.credit.related.sources import RelatedSources
from loanwright.credit.row_sketch import TrainingOverlap, hash_rows
from loanwright.credit.validation.options import ValidationOptions
from loanwright.credit.validation.sample import ValidationSample
from loanwright.io.names import find_column
from loanwright.io.options import ReadOptions
from loanwright.io.rows import Rows
from loanwright.io.sources import Source
lazy from loanwright.credit.scoring.applicants import ApplicantReader
lazy from loanwright.credit.scoring.model import ScoringModel
lazy from loanwright.credit.scoring.stored import resolve_model

type ModelSource = PathLike | ScoringModel
type _DeferredModel = ScoringModel
"""A dataclass evaluates its annotations, which would import a model's modules for every score."""
type ModelSources = ModelSource | Sequence[ModelSource] | Mapping[str, ModelSource]


@dataclass(frozen=True)
class ModelScores:
    model: _DeferredModel
    using: str
    rows: Rows
    pd: Floats
    """Over the span of the tested outcomes, if `is_comparable`."""
    points: Floats
    is_comparable: bool
    notes: list[str]

    def estimate_overlap(self, is_tested: Mask) -> TrainingOverlap | str:
        """Return the overlap of the tested rows with the training rows, or why it is unknown."""
        sketch = self.model.baseline and self.model.baseline.sketch
        if not sketch:
            return "the model has no sketch of them. Rerun its study.toml"
        if not all(name in self.rows for name in sketch.columns):
            return "the sketch is of the inputs of the PD model that the study selected"
        types = {name: self.model.inputs[name].rule.type for name in sketch.columns}
        overlap = sketch.estimate_overlap(hash_rows(self.rows, types)[is_tested])
        return overlap or "the rows are too few, or the inputs too coarse to tell rows apart"


def name_models(sources: ModelSources | None, taken: Sequence[str]) -> dict[str, ModelSource]:
    """Name each model by its file or, where files share a name, by its directory."""
    if sources is None:
        return {}  # The test for a model, below, would import every module of one.
    if isinstance(sources, Mapping):
        if shared := [name for name in sources if name in taken]:
            raise LoanwrightError(
                f"{shared[0]!r} names both a score and a model. Rename the model."
            )
        return dict(sources)
    items = [sources] if isinstance(sources, str | os.PathLike | ScoringModel) else sources
    paths = [Path("model.json") if isinstance(item, ScoringModel) else Path(item) for item in items]
    counts, named = Counter([*taken, *(path.stem for path in paths)]), dict[str, ModelSource]()
    for item, path in zip(items, paths, strict=True):
        name = stem = path.stem if counts[path.stem] == 1 else path.parent.name or path.stem
        number = 1
        while name in named or name in taken:
            name = f"{stem} {(number := number + 1)}"
        named[name] = item
    return named


def load_tape_model(source: ModelSource) -> ScoringModel:
    model = resolve_model(source)
    model.check_reads_tapes("validated on a tape")
    return model


def score_model(
    model: ScoringModel,
    loans: Source,
    related: RelatedSources | None,
    sample: ValidationSample,
    options: ValidationOptions,
    reading: ReadOptions,
) -> ModelScores:
    using, window = model.resolve_pd_model(options.using), sample.window
    # A projection needs the prepayment model's inputs too.
    outputs = ("pd", "pd_12m") if window and window.is_extended and model.timing else ("pd",)
    renames = {
        old: new for old, new in options.rename.items() if find_column(new, model.column_names)
    }
    scoring = ScoreOptions(using=using, as_of=options.as_of, rename=renames, only=outputs)
    reader = ApplicantReader(model, scoring, reading, related if model.related else None)
    (batch,) = reader.read_batches(loans, is_single_batch=True)
    log_odds = model.default.predict_raw(batch.rows, using)
    tested, notes = select_tested_model(model)
    is_matched = window is None or is_comparable(tested, window)
    pd = predict_window_pd(tested, batch.rows, log_odds, using, window if is_matched else None)
    notes += reader.audit.describe_warnings("scored with imputed inputs")
    points = model.scale.to_score(log_odds)
    return ModelScores(model, using, batch.rows, pd, points, is_matched, notes)
