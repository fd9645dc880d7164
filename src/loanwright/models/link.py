"""The inverse link of a fitted model."""

from typing import Self

import numpy as np

from loanwright._runtime.arrays import Floats
from loanwright._runtime.serialisation import FrozenModel

_UNBOUNDED = 1e300


class InverseLink(FrozenModel):
    """Maps a model's raw output to a prediction: the logistic function, or clipping."""

    binary: bool
    """The output is log-odds, and the prediction a probability."""
    low: float = 0.0
    high: float = 1.0

    @classmethod
    def create_unbounded(cls, binary: bool) -> Self:
        return cls(binary=binary, low=-_UNBOUNDED, high=_UNBOUNDED)

    def __call__(self, raw: Floats) -> Floats:
        if self.binary:
            return np.asarray(1 / (1 + np.exp(np.minimum(-raw, 700))))
        return raw.clip(self.low, self.high)

    def to_raw(self, predicted: Floats) -> Floats:
        if self.binary:
            return np.asarray(np.log(predicted.clip(1e-300) / (1 - predicted).clip(1e-17)))
        return predicted
