"""Turn a rounded relaxation into a feasible selection, by changing one or two loans at a time."""

import numpy as np

from loanwright._runtime.arrays import Floats, Ints
from loanwright.credit.valuation.selection.problem import Constraints

_PENALTIES = 4.0 ** np.arange(-2, 9)
"""The cost of violating a constraint by 1, in units of gain. It rises until none is violated."""
_MAX_MOVES = 60
"""At each penalty."""


def improve_selection(constraints: Constraints, start: Floats, core: Ints) -> Floats:
    """Return the best feasible selection visited, which is empty if there is none."""
    gain, x = constraints.problem.gain, start.copy()
    best = x.copy() if constraints.add_violated(x)[0] else np.zeros(len(x))
    for penalty in _PENALTIES:
        for _ in range(_MAX_MOVES):
            if not len(changed := _find_move(constraints, x, core, penalty)):
                break
            x[changed] = 1 - x[changed]
            if constraints.add_violated(x)[0] and gain @ x > gain @ best:
                best = x.copy()
    return best


def _find_move(constraints: Constraints, x: Floats, core: Ints, penalty: float) -> Ints:
    """Return the loans whose change most raises the penalised gain, among the known rows."""
    problem, shares = constraints.problem, constraints.spend_shares
    spend, cost, signs = problem.cost @ x, problem.cost[core], 1 - 2 * x[core]
    excess = np.append(constraints.matrix @ x - shares * spend, spend - problem.max_spend)
    columns = np.vstack([constraints.matrix[:, core].toarray() - np.outer(shares, cost), cost])
    # The extra column changes nothing, so a pair with it is a change of one loan.
    changes = np.pad(columns * signs, ((0, 0), (0, 1)))
    gains = np.append(problem.gain[core] * signs, 0)
    violation = np.zeros((len(gains), len(gains)))
    for row in np.flatnonzero(excess + 2 * changes.max(axis=1) > 0):
        violation += np.add.outer(excess[row] + changes[row], changes[row]).clip(0)
    merit = np.add.outer(gains, gains) - penalty * violation
    current = merit[-1, -1]
    np.fill_diagonal(merit, -np.inf)
    pair = np.array(np.unravel_index(merit.argmax(), merit.shape))
    is_better = merit.max() > current + 1e-9 * cost.mean()
    return core[pair[pair < len(core)]] if is_better else core[:0]
