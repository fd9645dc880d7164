"""The stored form of values by month, which trends and macro series share."""

from typing import Self

from pydantic import Field, model_validator

from loanwright._runtime.serialisation import FrozenModel


class MonthlySeries[MonthT: (int, float)](FrozenModel):
    months: tuple[MonthT, ...] = Field(min_length=1)
    values: tuple[float, ...]

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if len(self.months) != len(self.values):
            raise ValueError("months and values differ in number")
        return self
