"""Simulate the paths on which a selection is optimised, and those on which it is validated."""

from collections.abc import Iterator

import numpy as np

from loanwright._runtime.arrays import Floats, Mask
from loanwright.credit.valuation.book import ValuedBook
from loanwright.credit.valuation.ledger_book import LedgerBook
from loanwright.credit.valuation.options import PricingOptions
from loanwright.credit.valuation.selection.problem import LoanValues, sum_values
from loanwright.credit.valuation.selection.tail_search import RiskModel

_MAX_DRAWN_LOANS = 100
"""With more loans, the optimiser would choose those that happened to survive the worst paths."""
_MAX_CELLS = 50_000_000
_LEDGER_CELLS = 1_000_000
"""A contract's path takes about a hundred times as long to simulate as a loan's."""
_DRAWN_PATHS = 10_000
_CONDITIONAL_PATHS = (200, 1_000)
_VALIDATION_PATHS = (4_000, 20_000)
_SAMPLE_COUNT = 10
"""Stratified paths are not independent, so the standard error comes from separate samples."""
_SELECTION_STREAM = 22


def build_risk_model(book: ValuedBook, options: PricingOptions) -> RiskModel:
    rng = np.random.default_rng([options.seed, _SELECTION_STREAM])
    training_seed, *validation_seeds = rng.integers(2**31, size=1 + _SAMPLE_COUNT).tolist()
    loan_count = book.loans.height
    if loan_count <= _MAX_DRAWN_LOANS:
        values = book.redraw(training_seed, _DRAWN_PATHS).simulate_loan_values()
        variance = np.zeros(loan_count)
    else:
        path_count = int(np.clip(_MAX_CELLS // loan_count, *_CONDITIONAL_PATHS))
        values, variance = _split_risk(book.redraw(training_seed, path_count))
    cell_count = _LEDGER_CELLS if isinstance(book, LedgerBook) else _MAX_CELLS
    path_count = int(np.clip(cell_count // loan_count, *_VALIDATION_PATHS)) // _SAMPLE_COUNT

    def list_samples(loans: ValuedBook) -> Iterator[ValuedBook]:
        yield loans
        yield from (loans.redraw(seed, path_count) for seed in validation_seeds)

    drawn = None
    if loan_count * max(path_count * _SAMPLE_COUNT, options.paths) <= _MAX_CELLS:
        drawn = [sample.simulate_loan_values() for sample in list_samples(book)]

    def simulate_totals(is_selected: Mask) -> list[Floats]:
        if drawn:
            return [sum_values(sample, is_selected.astype(float)) for sample in drawn]
        samples = list_samples(book.take(np.flatnonzero(is_selected)))
        all_paths = (sample.simulate_paths() for sample in samples)
        return [paths.cash @ (1 + options.discount_rate) ** -paths.years for paths in all_paths]

    return RiskModel(values, variance, simulate_totals)


def _split_risk(book: ValuedBook) -> tuple[LoanValues, Floats]:
    """Return each loan's value given the common factors, and its variance around that."""
    residuals = book.simulate_loan_values()
    if isinstance(book, LedgerBook):
        # A ledger has only draws. Its common factor is estimated as the book's total value.
        factor = residuals.sum(axis=0, dtype=float)
        factor = ((factor - factor.mean()) / (factor.std() or 1)).astype(np.float32)
        values = np.outer(residuals @ factor / len(factor), factor)
        values += residuals.mean(axis=1, keepdims=True)
    else:
        values = book.simulate_loan_values(is_conditional=True)
    residuals -= values
    return values, np.einsum("ij,ij->i", residuals, residuals, dtype=float) / values.shape[1]
