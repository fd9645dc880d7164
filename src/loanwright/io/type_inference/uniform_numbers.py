"""Fast path for long columns of numbers that are all written in one style."""

import re
from dataclasses import dataclass

import polars as pl

from loanwright.io.options import DecimalMark
from loanwright.io.spelling import fold_text
from loanwright.io.type_inference.numbers import BLANK_WORDS, NumberTokens

_PARTS = re.compile(r"-?([a-zA-Z $€£¥₹]*)-?[0-9][0-9.,]*([a-zA-Z $€£¥₹%]*)")
_MAX_REPEATS = 16
"""Where values repeat more often, it is quicker to parse each distinct one."""


@dataclass(frozen=True)
class UniformNumbers:
    numbers: pl.Series
    """Null where the cell is blank."""
    unit: str | None
    decimal: DecimalMark


def parse_uniform(cells: pl.Series, probe: pl.Series) -> UniformNumbers | None:
    """Parse `cells` if `probe` proves the decimal mark and every cell is in its style or blank."""
    if not probe.str.contains(f"^{_PARTS.pattern}$").any():
        return None
    if cells.to_frame().select(pl.all().approx_n_unique()).item() < cells.len() / _MAX_REPEATS:
        return None
    folded = fold_text(probe)
    is_filled = ~folded.is_in(BLANK_WORDS)
    probe = probe.filter(is_filled)
    if probe.is_empty() or not (affixes := _PARTS.fullmatch(probe[0])):
        return None
    (before, after), sample = affixes.groups(), NumberTokens.from_texts(folded.filter(is_filled))
    decimal, unit = sample.decimal, sample.tokens["unit"][0]
    if not (decimal and sample.is_valid.all()) or unit in ("months", "years"):
        return None
    if (sample.tokens["multiplier"] > 0).any():
        return None
    mark, group = ".," if decimal == "point" else ",."
    digits = rf"(0|[1-9][0-9]{{0,14}}|[1-9][0-9]{{0,2}}([{group}][0-9]{{3}})+)([{mark}][0-9]+)?"
    lead, tail = pl.escape_regex(before), pl.escape_regex(after)
    fits = cells.str.contains(f"^(-{lead}|{lead}-?){digits}{tail}$")
    if not fits.all() and not fold_text(cells.filter(~fits).unique()).is_in(BLANK_WORDS).all():
        return None
    # Moving the exponent gives the very same double as `NumberTokens` does.
    edits = [(after, "e-2" * (unit == "%")), (before, ""), (group, ""), (mark, ".")]
    for old, new in sorted(edits, key=lambda edit: -len(edit[0])):
        if old and old != new:
            cells = cells.str.replace_all(old, new, literal=True)
    numbers = cells.cast(pl.Float64, strict=False).set(~fits, None) + 0.0
    return UniformNumbers(numbers, unit, decimal) if numbers.count() == fits.sum() else None
