"""The tables of the cards' coefficients, information values and bins."""

import numpy as np
import polars as pl

from loanwright._runtime.arrays import Floats
from loanwright.credit.pack.identity import get_cards, list_held_out_samples
from loanwright.credit.results import StudySections
from loanwright.credit.sample.named_samples import SAMPLE_LABELS
from loanwright.credit.scorecard.table import ScorecardVariable
from loanwright.credit.scorecard.workbook import build_limits_table
from loanwright.evaluation.drift import compute_psi
from loanwright.features.binning.optimal import compute_information_value
from loanwright.reporting.data_tables import ColumnKind, DataTable

INFORMATION_VALUE_NOTE = (
    "A held-out sample's information value (IV) applies the training weights of evidence to its "
    "own defaults, so it is negative if the trend reverses. The population stability index (PSI) "
    "compares its shares of the bins with those in training."
)


def build_card_limits(study: StudySections) -> pl.DataFrame:
    names = study.model.pd_inputs["scorecard"]
    return build_limits_table({name: study.model.checked_inputs[name] for name in names})


def tabulate_coefficients(study: StudySections) -> DataTable:
    columns: dict[str, ColumnKind] = {
        "Card": "text",
        "Variable": "text",
        "Risk": "text",
        "Coefficient": "decimal",
        "Points for each WoE": "decimal",
        "Lowest points": "integer",
        "Highest points": "integer",
        "IV": "decimal",
    }
    rows = []
    for label, card in get_cards(study).items():
        for name, variable in card.variables.items():
            points = [card_bin.points for card_bin in variable.bins]
            slope = variable.coefficient
            slopes = slope, slope and slope * card.scale.factor
            figures = *slopes, min(points), max(points), variable.information_value
            rows.append((label, name, variable.shape, *figures))
    return DataTable(columns, rows)


def tabulate_logit(study: StudySections) -> DataTable:
    columns: dict[str, ColumnKind] = {"Term": "text", "Step": "text"}
    columns |= dict.fromkeys(["Estimate", "Std. error", "Odds ratio", "p"], "decimal")
    rows = [
        (term.term, term.step, term.estimate, term.std_error, term.odds_ratio, term.p_value)
        for term in study.default.logit.coefficients
    ]
    return DataTable(columns, rows)


def _count_outcomes(variable: ScorecardVariable, sample: str) -> Floats:
    """Return the goods, then the bads, of each bin."""
    outcomes = (card_bin.samples[sample] for card_bin in variable.bins)
    return np.array([(item.loans - item.defaults, item.defaults) for item in outcomes]).T


def compute_sample_iv(variable: ScorecardVariable, sample: str) -> float:
    goods, bads = _count_outcomes(variable, sample)
    return compute_information_value(goods, bads, [card_bin.woe for card_bin in variable.bins])


def compute_sample_psi(variable: ScorecardVariable, sample: str) -> float:
    return compute_psi(*(_count_outcomes(variable, name).sum(axis=0) for name in ("train", sample)))


def tabulate_information_values(study: StudySections) -> DataTable:
    """Return the tested card's information values and stability, on each sample."""
    samples = list_held_out_samples(study)
    columns: dict[str, ColumnKind] = {"Variable": "text", "Training IV": "decimal"}
    for measure in ("IV", "PSI"):
        columns |= {f"{SAMPLE_LABELS[sample]} {measure}": "decimal" for sample in samples}
    rows: list[tuple[str | float, ...]] = [
        (
            name,
            variable.information_value,
            *(compute_sample_iv(variable, sample) for sample in samples),
            *(compute_sample_psi(variable, sample) for sample in samples),
        )
        for name, variable in study.tested_scorecard.variables.items()
    ]
    return DataTable(columns, rows)


def tabulate_bin_rates(study: StudySections) -> DataTable:
    """Return the tested card's bins, with their weighted loans and default rate in each sample."""
    samples = ["train", *list_held_out_samples(study)]
    columns: dict[str, ColumnKind] = {"Variable": "text", "Bin": "text"}
    columns |= {"Points": "integer", "WoE": "decimal"}
    for label in map(SAMPLE_LABELS.get, samples):
        columns |= {f"{label} loans": "count", f"{label} default rate": "percent"}
    rows = []
    for name, variable in study.tested_scorecard.variables.items():
        for card_bin in variable.bins:
            outcomes = (card_bin.samples[sample] for sample in samples)
            figures = [value for item in outcomes for value in (item.loans, item.default_rate)]
            rows.append((name, card_bin.bin, card_bin.points, card_bin.woe, *figures))
    return DataTable(columns, rows)
