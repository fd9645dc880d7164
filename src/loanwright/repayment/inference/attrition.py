"""Inference on whether a non-paying contract has stopped permanently."""

import math

import numpy as np

from loanwright._runtime.arrays import Floats, Ints
from loanwright._runtime.jit import jit_function, jit_inline
from loanwright.repayment.inference.design import (
    ContractTerms,
    Index,
    SparseRows,
    add_contract_gradient,
    add_row_gradient,
    sum_contract_terms,
    sum_row_terms,
)
from loanwright.repayment.model.specification import STOP_BASE


@jit_inline
def _exponentiate(logs: Floats, base: float) -> Floats:
    factors = np.empty(len(logs))
    for index in range(len(logs)):
        factors[index] = math.exp(base + logs[index])
    return factors


@jit_inline
def _compute_hazard(rows: SparseRows, factors: Floats, row: Index) -> float:
    product: float = factors[rows.first[row]] * factors[rows.second[row]] * factors[rows.third[row]]
    for term in range(len(rows.extra)):
        product *= factors[rows.extra[term, row]]
    return product


@jit_function
def compute_stop_likelihood(
    rows: SparseRows, terms: ContractTerms, unpaid: Ints, nonpayment: Floats, values: Floats
) -> tuple[float, Floats]:
    """Return the log-likelihood and its gradient, marginalising which contracts have stopped."""
    factors = _exponentiate(values, 0.0)
    base = _exponentiate(sum_contract_terms(terms, values), STOP_BASE)
    total, gradient, contract_gradient = 0.0, np.zeros(len(factors)), np.zeros(len(base))
    for contract in range(len(base)):
        end, summed = rows.offsets[contract + 1], 0.0
        uncertain = end - 1 if unpaid[contract] else end
        for row in range(np.uint64(rows.offsets[contract]), np.uint64(uncertain)):
            hazard = base[contract] * _compute_hazard(rows, factors, row)
            add_row_gradient(rows, gradient, row, -hazard)
            summed -= hazard
        total += summed
        if uncertain < end:
            hazard = base[contract] * _compute_hazard(rows, factors, np.uint64(uncertain))
            stopped = -math.expm1(-hazard)
            likelihood = stopped + (1 - stopped) * nonpayment[contract]
            slope = hazard * (1 - stopped) * (1 - nonpayment[contract]) / likelihood
            add_row_gradient(rows, gradient, np.uint64(uncertain), slope)
            total, summed = total + math.log(likelihood), summed + slope
        contract_gradient[contract] = summed
    add_contract_gradient(terms, gradient, contract_gradient)
    return total, gradient


@jit_function
def compute_stop_probabilities(
    rows: SparseRows, terms: ContractTerms, unpaid: Ints, values: Floats
) -> Floats:
    """Return the prior probability that each contract stopped before its current unpaid spell."""
    probabilities = sum_contract_terms(terms, values)
    for contract in range(len(unpaid)):
        log_hazard, probabilities[contract] = STOP_BASE + probabilities[contract], 0.0
        if unpaid[contract]:
            log_hazard += sum_row_terms(rows, values, np.uint64(rows.offsets[contract + 1] - 1))
            probabilities[contract] = -math.expm1(-math.exp(log_hazard))
    return probabilities
