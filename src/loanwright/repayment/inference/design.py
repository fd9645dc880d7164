"""The sparse design matrices of the model's three equations."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loanwright._runtime.arrays import Floats, Ints, Mask
from loanwright._runtime.jit import jit_function, jit_inline
from loanwright.repayment.data.book import ContractBook
from loanwright.repayment.model import history
from loanwright.repayment.model.classes import NO_PAYMENT, censor_settlements
from loanwright.repayment.model.settlement import SETTLEMENT
from loanwright.repayment.model.specification import RepaymentModel

ShortInts = NDArray[np.uint16]
type Index = int | np.uint64
"""An unsigned index saves the compiled check for a negative one."""


class SparseRows(NamedTuple):
    offsets: Ints
    """The index of each contract's first row."""
    first: ShortInts
    second: ShortInts
    third: ShortInts
    extra: ShortInts
    """Each row's coefficient indices. Every equation has at least three."""


class ContractTerms(NamedTuple):
    """The terms of an equation that are constant within a contract."""

    matrix: Floats
    vintages: Ints
    """Each contract's coefficient index. Empty if the equation has no vintage term."""


@jit_function
def sum_contract_terms(terms: ContractTerms, values: Floats) -> Floats:
    sums = np.empty(len(terms.matrix))
    for contract in range(len(sums)):
        total = values[terms.vintages[contract]] if len(terms.vintages) else 0.0
        for index in range(terms.matrix.shape[1]):
            total += terms.matrix[contract, index] * values[index]
        sums[contract] = total
    return sums


@jit_inline
def add_contract_gradient(terms: ContractTerms, gradient: Floats, values: Floats) -> None:
    for contract in range(len(values)):
        if len(terms.vintages):
            gradient[terms.vintages[contract]] += values[contract]
        for index in range(terms.matrix.shape[1]):
            gradient[index] += terms.matrix[contract, index] * values[contract]


@jit_inline
def sum_row_terms(rows: SparseRows, values: Floats, row: Index) -> float:
    total: float = values[rows.first[row]] + values[rows.second[row]] + values[rows.third[row]]
    for term in range(len(rows.extra)):
        total += values[rows.extra[term, row]]
    return total


@jit_inline
def add_row_gradient(rows: SparseRows, gradient: Floats, row: Index, value: float) -> None:
    gradient[rows.first[row]] += value
    gradient[rows.second[row]] += value
    gradient[rows.third[row]] += value
    for term in range(len(rows.extra)):
        gradient[rows.extra[term, row]] += value


class ClassCells(NamedTuple):
    """The current inputs of the class equation, which several compiled updates read."""

    rows: SparseRows
    lengths: Ints
    """Each contract's number of cells before it stopped."""
    classes: ShortInts
    lasts: ShortInts
    arms: ShortInts
    values: Floats
    """The coefficients."""
    intercepts: Floats
    """By contract, with its effect."""
    states: Floats
    cuts: Floats


class CensoredPayoffs(NamedTuple):
    """Final payments, which the balance capped, so that each gives only a lower bound."""

    contracts: Ints
    classes: ShortInts
    is_variable: Mask
    min_scores: Floats


@dataclass(frozen=True)
class ModelDesign:
    contract_terms: dict[str, ContractTerms]
    rows: dict[str, SparseRows]
    """Every cell has a class row; one that paid a variable amount has an amount row; and one that
    follows a payment or the opening has a stop row. One that could have settled has a
    settlement row, if the model has that equation."""
    classes: ShortInts
    last: ShortInts
    """Each cell's set of cuts: its last class, with an offset in a peak season."""
    arms: ShortInts
    score_bounds: Floats
    ages: Ints
    unpaid: Ints
    payoffs: CensoredPayoffs
    is_settled: Mask
    may_be_active: Mask
    """False for a contract that is unpaid past `max_unpaid`."""
    latest_pace: Floats
    latest_class: Ints
    common_ages: Floats | None
    """By period and month of age, if all contracts are the same age."""


def build_model_design(model: RepaymentModel, book: ContractBook, units: Floats) -> ModelDesign:
    payments = censor_settlements(book, units, model.classes)
    divisors = model.get_cash_divisors(book, units)
    classes, arms = model.classes.classify(payments), book.treated.astype(np.uint16)
    last = np.where(book.age == 0, model.opening_class, np.roll(classes, 1)).astype(np.uint16)
    _, bands, latest_pace = history.compute_history(
        payments, book.offsets, book.opening_cash / divisors, units / divisors, model.band_scales
    )
    (pace, cash, tariff), cohort = bands.T, model.assign_cohorts(book)[book.contract]
    levels: dict[str, Any] = {
        "ageing": book.age * 12 // model.periods_per_year,
        "shocks": book.period,
        "last": last,
        "class": classes,
        "pace": pace,
        "cash": cash,
        "cash by tariff": cash * history.PACE_BANDS + tariff,
        "cash by cohort": cash * (len(model.cohorts) + 1) + cohort,
    }
    cut_sets = last
    if model.seasons:
        levels["season"] = model.seasons.assign_levels(book)
        is_peak = model.seasons.is_peak[levels["season"]]
        cut_sets = (last + (model.opening_class + 1) * is_peak).astype(np.uint16)
    equations = model.all_equations

    def build_rows(name: str, mask: Mask) -> SparseRows:
        blocks = [item for item in equations[name].slices.items() if item[0] in levels]
        own = levels | {"last": cut_sets} if name == "class" else levels
        indices = np.array([own[term][mask] + block.start for term, block in blocks], np.uint16)
        offsets = np.concatenate([[0], np.cumsum(book.sum_by_contract(mask))]).astype(np.intp)
        return SparseRows(offsets, indices[0], indices[1], indices[2], indices[3:])

    matrix, terms = np.ascontiguousarray(model.build_design(book)), {}
    for name, equation in equations.items():
        block, vintages = equation.slices.get("vintage"), book.opened * 12 // model.periods_per_year
        terms[name] = ContractTerms(matrix, vintages + block.start if block else vintages[:0])
    is_variable = model.classes.is_variable[classes]
    masks = {"class": np.ones(len(last), bool), "amount": is_variable, "stop": last != NO_PAYMENT}
    if model.settlement:
        masks[SETTLEMENT] = (classes >= model.classes.reference) & book.can_settle
    paid_off = np.flatnonzero(book.paid_off & (book.ages > 0))
    final, short_classes = book.offsets[paid_off + 1] - 1, classes.astype(np.uint16)
    min_scores = model.classes.compute_score_bounds(payments[final])[:, 0].copy()
    common_ages = np.zeros((model.period_count, model.month_count))
    common_ages[book.period, levels["ageing"]] = 1
    return ModelDesign(
        common_ages=None if np.ptp(book.opened) else common_ages,
        contract_terms=terms,
        rows={name: build_rows(name, mask) for name, mask in masks.items()},
        classes=short_classes,
        last=cut_sets,
        arms=arms,
        score_bounds=model.classes.compute_score_bounds(payments[is_variable]),
        ages=book.ages,
        unpaid=book.unpaid,
        payoffs=CensoredPayoffs(paid_off, short_classes[final], is_variable[final], min_scores),
        is_settled=book.sum_by_contract(book.is_settlement_cell) > 0,
        may_be_active=book.unpaid <= (model.max_unpaid or book.period_count),
        latest_pace=latest_pace,
        latest_class=book.get_last_values(classes, model.opening_class),
    )
