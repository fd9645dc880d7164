"""A fitted book, which holds all that a simulation needs."""

from dataclasses import dataclass, field, replace

import numpy as np

from loanwright._runtime.arrays import Floats, Ints
from loanwright.evaluation.convergence import Convergence
from loanwright.repayment.data.book import ContractBook
from loanwright.repayment.data.loading import LedgerSummary
from loanwright.repayment.model.specification import Parameters, RepaymentModel

MAX_DRAW_COUNT = 1000
MAX_R_HAT, MIN_EFFECTIVE_SAMPLES = 1.01, 400
"""The limits for the simulated outcomes."""


@dataclass(frozen=True)
class ForecastConvergence(Convergence):
    """The diagnostics of the simulated outcomes, which are the columns of `paths.csv`."""

    of_parameters: Convergence | None = None
    """None in a fit of format 1, whose other fields describe its parameters."""


@dataclass(frozen=True)
class RepaymentFit:
    book: ContractBook = field(repr=False)
    units: Floats = field(repr=False)
    model: RepaymentModel = field(repr=False)
    draws: Parameters = field(repr=False)
    drivers: dict[str, Floats] = field(repr=False)
    summary: LedgerSummary = field(repr=False)
    convergence: ForecastConvergence
    sample_size: int
    """The number of contracts that the parameters were estimated from."""

    @property
    def draw_count(self) -> int:
        return len(self.draws["spreads"])

    def take_draws(self, count: int) -> RepaymentFit:
        """Return the same fit with `count` evenly spaced draws."""
        indices = np.arange(count) * self.draw_count // count
        return replace(self, draws={name: values[indices] for name, values in self.draws.items()})

    def take(self, rows: Ints) -> RepaymentFit:
        """Return the same fit for the contracts at `rows`."""
        return replace(self, book=self.book.take(rows), units=self.units[rows])
