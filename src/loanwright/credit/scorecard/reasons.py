"""Adverse-action reasons: the variables that lose most points against the average applicant."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright._runtime.serialisation import FrozenModel, store_as
from loanwright.credit.options import REASON_COUNT, ReasonWording
from loanwright.features.expressions import SavedVariable, evaluate_expression
from loanwright.io.rows import Labels, Rows

_INDEX_BITS = 13
STEPS_PER_LOG_ODDS = 10_000
"""Losses are ranked to this fraction of a unit of log-odds."""
MAX_KEY = 2 ** (31 - _INDEX_BITS) - 1


class ReasonCode(SavedVariable):
    """A column, or a feature of several columns, as one PD model reads it."""

    variables: tuple[str, ...] = Field(min_length=1)
    average: float
    """The mean contribution to the log-odds of default."""
    pivot: float = 0.0
    """The safest value. One below it is too low, and any other too high."""
    codes: tuple[float, ...] = ()
    levels: tuple[str, ...] = ()
    withheld: tuple[NonNegativeInt, ...] = ()
    """The indices of the texts that are never given, as they would mislead an applicant."""
    withheld_from: float | None = None
    """The value from which no reason is given."""
    best: float | None = None
    """A low contribution, to measure from if no other reason applies. None if all are withheld."""

    def find_withheld(self, rows: Rows, text: Ints) -> Mask:
        withheld_mask = np.zeros(rows.height, dtype=bool)
        for index in self.withheld:
            withheld_mask |= text == index
        if self.withheld_from is not None:
            withheld_mask |= evaluate_expression(self.expression, rows) >= self.withheld_from
        return withheld_mask

    def list_texts(self, wording: ReasonWording) -> list[str | None]:
        if self.expression is not None:
            return [wording.missing, wording.code, wording.low, wording.high]
        labels = (level.replace("_", " ") for level in self.levels)
        levels = [(wording.level or "").replace("{level}", label) for label in labels]
        return [wording.missing, wording.other, *levels]

    def list_keys(self) -> list[str]:
        """Return a code for each of `list_texts`, which no rewording or refit changes."""
        if self.expression is not None:
            return [f"{self.name}:{key}" for key in ("missing", "code", "low", "high")]
        keys = ["missing", "other", *(f"level={level}" for level in self.levels)]
        return [f"{self.name}:{key}" for key in keys]

    @cached_property
    def _text_indices(self) -> dict[str, int]:
        return {level: index for index, level in enumerate(self.levels, 2)}

    def select_texts(self, rows: Rows) -> Ints:
        """Return the index in `list_texts` that describes each row."""
        if isinstance(values := self.evaluate(rows), Labels):
            return values.map_levels(self._text_indices, 0, 1)
        indices = (values >= self.pivot).view(np.uint8) + np.uint8(2)
        for code in self.codes:
            indices[values == code] = 1
        indices[np.isnan(values)] = 0
        return indices  # type: ignore[return-value]


class ReasonModel(FrozenModel):
    wording: dict[str, ReasonWording]
    codes: Annotated[dict[str, tuple[ReasonCode, ...]], store_as("causes")] = Field(min_length=1)
    """The reason codes of each PD model."""

    @model_validator(mode="after")
    def _check_wording(self) -> Self:
        if any(code.name not in self.wording for codes in self.codes.values() for code in codes):
            raise ValueError("a reason has no wording")
        return self

    @cached_property
    def texts(self) -> dict[str, tuple[list[str | None], Ints]]:
        """For each PD model: None followed by every text, and the offset of each code's texts."""
        table = {}
        for model_name, codes in self.codes.items():
            texts, starts = list[str | None]([None]), []
            for code in codes:
                starts.append(len(texts))
                texts += [text or code.name for text in code.list_texts(self.wording[code.name])]
            table[model_name] = texts, np.array(starts or [0])
        return table

    @cached_property
    def keys(self) -> dict[str, list[str | None]]:
        """For each PD model: the stable code of each of its `texts`."""
        return {
            model_name: [None, *(key for code in codes for key in code.list_keys())]
            for model_name, codes in self.codes.items()
        }

    def rank_reasons(self, model_name: str, rows: Rows, risks: Mapping[str, Floats]) -> Ints:
        """Return the indices in `texts` of each row's reasons. `risks` are log-odds by variable."""
        codes, (texts, starts) = self.codes[model_name], self.texts[model_name]
        shape = max(len(codes), REASON_COUNT), rows.height
        keys, text = np.zeros(shape, np.int32), np.zeros(shape, np.min_scalar_type(len(texts)))
        has_withheld_loss, withheld_masks = np.zeros(rows.height, dtype=bool), {}
        for index, code in enumerate(codes):
            shortfall = sum_contributions(code.variables, risks) - code.average
            keys[index], text[index] = shortfall * STEPS_PER_LOG_ODDS, code.select_texts(rows)
            if code.withheld or code.withheld_from is not None:
                withheld_masks[index] = code.find_withheld(rows, text[index])
                # With the lender's pricing in the model, even a high score can be declined.
                has_loss = (keys[index] > 0) | (code.best is None)
                has_withheld_loss |= withheld_masks[index] & has_loss
                keys[index] *= ~withheld_masks[index]
        if has_withheld_loss.any():
            unexplained = np.flatnonzero(has_withheld_loss & (keys.max(axis=0) <= 0))
            for index, code in enumerate(codes):
                if code.best is not None:
                    shortfall = sum_contributions(code.variables, risks)[unexplained] - code.best
                    if index in withheld_masks:
                        shortfall[withheld_masks[index][unexplained]] = 0
                    keys[index, unexplained] = shortfall * STEPS_PER_LOG_ODDS
        # Each key holds the index of its code in its low bits, so that one maximum gives both.
        keys.clip(0, MAX_KEY, out=keys)
        keys <<= _INDEX_BITS
        keys -= np.arange(shape[0], dtype=np.int32)[:, None]
        largest = np.empty((REASON_COUNT, rows.height), np.int32)
        largest[0] = gap = keys.max(axis=0)
        for rank in range(1, REASON_COUNT):
            # Less the previous key, the next one is the largest as an unsigned number.
            keys -= gap
            gap = keys.view(np.uint32).max(axis=0).view(np.int32)
            largest[rank] = largest[rank - 1] + gap
        code_index = (-largest & (2**_INDEX_BITS - 1)).astype(np.intp)
        text_index = text.take(code_index * rows.height + np.arange(rows.height))
        return np.asarray((text_index + starts.take(code_index, mode="clip")) * (largest > 0))


def sum_contributions(variables: Sequence[str], risks: Mapping[str, Floats]) -> Floats:
    return sum((risks[name] for name in variables[1:]), risks[variables[0]])
