"""The class equation's cells, arranged in blocks of contracts of similar age for SIMD."""

from typing import NamedTuple

import numpy as np

from loanwright._runtime.arrays import Ints
from loanwright.repayment.inference.design import ModelDesign, ShortInts, SparseRows
from loanwright.repayment.inference.propensity_filter import LANES


class CellBlocks(NamedTuple):
    """A cell's *slot* is its block's start, plus `LANES` times its age, plus its lane."""

    contracts: Ints
    """By block and lane, oldest first. -1 fills the last block."""
    ages: Ints
    paid_ages: Ints
    """By contract, the cells before its current unpaid spell."""
    rows: SparseRows
    """By slot. Its offsets are the blocks' starts."""
    bounds: ShortInts
    """By slot, the flat index of the cut below its class. That of an empty slot is 0."""
    last_slots: Ints


def arrange_blocks(design: ModelDesign, class_count: int) -> CellBlocks:
    """Arrange the cells, without the unpaid spell of a contract that has certainly stopped."""
    paid_ages, source = design.ages - design.unpaid, design.rows["class"]
    ages = np.where(design.may_be_active, design.ages, paid_ages)
    order = np.argsort(-ages, stable=True)
    contracts = np.pad(order, (0, -len(order) % LANES), constant_values=-1).reshape(-1, LANES)
    starts = np.concatenate([[0], np.cumsum(ages[contracts[:, 0]]) * LANES])
    block, lane = np.divmod(np.argsort(order), LANES)
    first_slots = starts[block] + lane
    cell_ages = np.arange(ages.sum()) - np.repeat(ages.cumsum() - ages, ages)
    slots = np.repeat(first_slots, ages) + LANES * cell_ages
    cells = np.repeat(source.offsets[:-1], ages) + cell_ages

    def arrange(values: ShortInts) -> ShortInts:
        arranged = np.zeros((*values.shape[:-1], starts[-1]), np.uint16)
        arranged[..., slots] = values[..., cells]
        return arranged

    bounds = (2 * design.last + np.repeat(design.arms, design.ages)) * (
        class_count + 1
    ) + design.classes
    rows = SparseRows(starts, *map(arrange, source[1:]))
    last_slots = first_slots + LANES * (ages - 1)
    return CellBlocks(contracts, ages, paid_ages, rows, arrange(bounds), last_slots)
