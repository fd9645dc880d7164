import itertools

import numpy as np
import pytest
from scipy.optimize import linprog

from loanwright.credit.valuation.selection.problem import SelectionProblem, ShareLimit, TailLimit
from loanwright.credit.valuation.selection.solver import solve_selection


def generate_problem(seed, loan_count, path_count=200):
    rng = np.random.default_rng(seed)
    cost = rng.integers(10, 300, loan_count) * 100.0
    threshold = rng.uniform(-2.6, -1.0, loan_count)
    latent = 0.4 * rng.normal(size=path_count) + 0.92 * rng.normal(size=(loan_count, path_count))
    repaid = 1.24 + 0.08 * threshold + rng.normal(0, 0.03, loan_count)
    values = cost[:, None] * np.where(latent < threshold[:, None], 0.4, repaid[:, None])
    values = values.astype(np.float32)
    return SelectionProblem(
        gain=values.mean(axis=1, dtype=float) - cost,
        cost=cost,
        max_spend=rng.uniform(0.3, 0.9) * cost.sum(),
        share_limits=(ShareLimit(rng.integers(3, size=loan_count), rng.uniform(0.4, 0.9)),),
        tail_limit=TailLimit(values, rng.uniform(0.05, 0.25)),
    )


def check_feasibility(problem, selections):
    spend = selections @ problem.cost
    is_feasible = spend <= problem.max_spend
    for limit in problem.share_limits:
        for level in set(limit.codes):
            level_spend = selections @ (problem.cost * (limit.codes == level))
            is_feasible &= level_spend <= limit.max_share * spend + 1e-6
    losses = np.sort(spend[:, None] - selections @ problem.tail_limit.values.astype(float))
    shortfall = losses[:, -losses.shape[1] // 20 :].mean(axis=1)
    return is_feasible & (shortfall <= problem.tail_limit.max_loss * spend + 1e-6)


@pytest.mark.parametrize("seed", range(25))
def test_equals_brute_force(seed):
    problem = generate_problem(seed, 12)
    selections = np.array(list(itertools.product([0.0, 1.0], repeat=12)))
    gains = np.where(check_feasibility(problem, selections), selections @ problem.gain, -np.inf)
    solution = solve_selection(problem)
    assert solution.is_selected.tolist() == selections[gains.argmax()].astype(bool).tolist()
    assert solution.bound == pytest.approx(gains.max(), abs=0.01)


def test_budget_alone_equals_dynamic_programming():
    rng = np.random.default_rng(0)
    cost = rng.integers(10, 300, 2_000)
    gain = cost * rng.normal(0.02, 0.03, 2_000)
    best = np.zeros(20_001)
    for weight, value in zip(cost, gain, strict=True):
        best[weight:] = np.maximum(best[weight:], best[:-weight] + value)
    solution = solve_selection(SelectionProblem(gain, cost.astype(float), 20_000))
    assert cost @ solution.is_selected <= 20_000
    assert gain @ solution.is_selected == pytest.approx(best[-1], rel=2e-5)
    assert solution.bound >= best[-1] - 1e-6


def test_large_book_is_near_the_rockafellar_uryasev_relaxation():
    loan_count, path_count = 600, 100
    base = generate_problem(1, loan_count, path_count)
    values, cost, limit = base.tail_limit.values, base.cost, base.share_limits[0]
    problem = SelectionProblem(base.gain, cost, base.max_spend, (limit,), TailLimit(values, -0.06))
    # The variables are the loans, the value at risk, and each path's loss beyond it.
    padding = np.zeros(1 + path_count)
    rows = [np.r_[cost, padding], np.r_[0.06 * cost, 1, np.full(path_count, 20 / path_count)]]
    rows += [np.r_[cost * ((limit.codes == k) - limit.max_share), padding] for k in range(3)]
    rows += list(np.c_[(cost[:, None] - values).T, -np.ones(path_count), -np.eye(path_count)])
    bounds = [(0, 1)] * loan_count + [(None, None)] + [(0, None)] * path_count
    right = np.r_[problem.max_spend, np.zeros(len(rows) - 1)]
    relaxed = -linprog(np.r_[-problem.gain, padding], rows, right, bounds=bounds).fun

    solution = solve_selection(problem)
    gain = problem.gain @ solution.is_selected
    assert check_feasibility(problem, solution.is_selected[None].astype(float))[0]
    assert 0.99 * relaxed <= gain <= solution.bound + 1e-6 <= 1.001 * relaxed
    assert relaxed < 0.99 * solve_selection(SelectionProblem(base.gain, cost, base.max_spend)).bound


@pytest.mark.parametrize("spread", [0.03, 0], ids=["distinct", "tied"])
@pytest.mark.parametrize("max_share", [1, 0.3])
@pytest.mark.parametrize("budget_share", [0.3, 0.7])
def test_the_budget_is_spent_if_every_loan_is_profitable(spread, max_share, budget_share):
    rng = np.random.default_rng(0)
    cost, codes = rng.integers(10, 300, 3_000) * 100.0, rng.choice(5, 3_000, p=[0.4, *[0.15] * 4])
    ratio, budget = 0.1 + rng.uniform(-spread, spread, 3_000), budget_share * cost.sum()
    rows = [cost, cost * ((codes == 0) - max_share)]
    relaxed = -linprog(-ratio * cost, rows, [budget, 0], bounds=(0, 1)).fun
    problem = SelectionProblem(ratio * cost, cost, budget, (ShareLimit(codes, max_share),))
    is_selected = solve_selection(problem).is_selected
    assert (np.array(rows) @ is_selected <= [budget + 1e-6, 1e-6]).all()
    assert problem.gain @ is_selected == pytest.approx(relaxed, rel=1e-3)
