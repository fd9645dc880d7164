"""Simulation-based calibration of the repayment sampler, and the coverage of its forecasts.

The model is implemented again here in NumPy, so that the sampler is not checked against itself.
"""

import numpy as np
from ledger_builders import load_book
from scipy import stats
from threadpoolctl import threadpool_limits

import loanwright as lw
from loanwright._runtime.executors import open_executor
from loanwright._runtime.progress import ignore_progress
from loanwright.calendar import Period, PeriodCalendar
from loanwright.repayment.data.book import ContractBook
from loanwright.repayment.fitting import fit_book
from loanwright.repayment.inference.design import build_model_design
from loanwright.repayment.inference.posterior import PosteriorSampler
from loanwright.repayment.model.classes import SCORES, PaymentClasses
from loanwright.repayment.model.history import PACE_BANDS, BandScales
from loanwright.repayment.model.specification import (
    MIN_NOISE,
    SPREAD_NAMES,
    SPREAD_PRIOR,
    STOP_BASE,
    RepaymentModel,
)
from loanwright.repayment.options import FitOptions, SimulationOptions
from loanwright.repayment.simulation.engine import simulate_book
from loanwright.repayment.simulation.scenarios import CashScenario

CONTRACTS, PERIODS, DRAW_COUNT, THINNING = 80, 12, 30, 6

# Twice the amount due is a common amount, and so stands for a range of scores.
OVERPAYMENT = np.interp(SCORES, [-4, 0, 1, 4], [1.02, 2, 2, 5])
QUANTILES = np.array([0 * SCORES, 0.5 + SCORES / 10, 1 + 0 * SCORES, OVERPAYMENT])
MODEL = RepaymentModel(
    classes=PaymentClasses("due", np.array([0, 0.99, 1.01]), QUANTILES, 2),
    band_scales=BandScales(2.0, 1.0, 10, 1 / 3),
    by_share=True,
    cohorts=(),
    periods_per_year=12,
    period_count=PERIODS,
    month_count=PERIODS - 1,
    covariate_count=1,
    treatment=True,
)


def sample_prior(rng):
    draw = {}
    for name, equation in MODEL.equations.items():
        scales = {term.name: abs(rng.normal(0, term.spread)) for term in equation.learned}
        shapes = {term.name: rng.integers(len(term.precisions)) for term in equation.learned}
        draw[f"{name}.scales"] = np.array(list(scales.values()))
        draw[f"{name}.shapes"] = np.array(list(shapes.values()), float)
        roots = [
            scales.get(term.name, 1) * term.compute_roots(term.size)[shapes.get(term.name, 0)]
            for term in equation.terms
        ]
        draw[name] = np.concatenate([term @ rng.normal(size=len(term)) for term in roots])
    lower_bounds = (
        np.array([0, -np.inf, 0, MIN_NOISE, 0, -np.inf]) - SPREAD_PRIOR[0]
    ) / SPREAD_PRIOR[1]
    draw["spreads"] = stats.truncnorm.rvs(lower_bounds, np.inf, *SPREAD_PRIOR, random_state=rng)
    draw["gaps"] = abs(rng.normal(0, MODEL.gap_prior, (5, 2)))
    draw["widening"] = rng.normal(0, 0.5, 2)
    unit = np.hypot(1, draw["spreads"][4])
    for name in ("class", "class.scales", "gaps"):
        draw[name] *= unit
    draw["spreads"][0] *= unit
    return draw


def generate_book(truth, rng, contracts=CONTRACTS):
    """Simulate a book from `truth`, with every amount due equal to 1."""
    opened, treated = rng.integers(4, size=contracts), rng.random(contracts) < 0.5
    design = np.column_stack([np.ones(contracts), rng.normal(size=contracts), treated])
    total, (shared, independent) = rng.uniform(6, 20, contracts), rng.normal(size=(2, contracts))
    effect, loading, amount_sd, noise, drift, odds = truth["spreads"]
    paid, last = np.ones(contracts), np.full(contracts, 4)
    (pace, state), stopped = np.zeros((2, contracts)), np.zeros(contracts, bool)
    cash = np.full((contracts, PERIODS), np.nan)

    def sum_terms(name, **levels):
        slices = MODEL.equations[name].slices
        effects = (truth[name][slices[key]][levels[key]] for key in slices if key != "covariates")
        return design @ truth[name][slices["covariates"]] + sum(effects)

    for period in range(1, PERIODS):
        age, live = (period - opened - 1).clip(0), (opened < period) & (paid < total * 0.9999)
        levels = {
            "ageing": age,
            "shocks": period,
            "vintage": opened,
            "last": last,
            "pace": np.minimum(pace / 2 * PACE_BANDS, PACE_BANDS - 1).astype(int),
            "cash": np.minimum(np.sqrt(paid / total) * 10, 9).astype(int),
        }
        hazard = np.exp(STOP_BASE + sum_terms("stop", **levels))
        stopped |= live & (last > 0) & (rng.exponential(size=contracts) < hazard)
        state = live * (state / (1 + np.exp(-odds)) + drift * rng.normal(size=contracts))
        propensity = (
            sum_terms("class", **levels) + effect * shared + state + rng.normal(size=contracts)
        )
        low, high = truth["gaps"][last].T
        wider = np.exp(np.outer(truth["widening"], treated))
        cuts = (low - high) / 3 + np.array([-low * wider[0], 0 * low, high * wider[1]])
        kind = (propensity > cuts).sum(axis=0) * ~stopped
        score = (
            sum_terms("amount", **levels, **{"class": kind})
            + loading * shared
            + amount_sd * independent
        )
        score += noise * rng.normal(size=contracts)
        amount = np.choose(kind, [np.interp(score, SCORES, quantiles) for quantiles in QUANTILES])
        cash[live, period] = np.minimum(amount, total - paid)[live]
        paid += np.nan_to_num(cash[:, period])
        pace += live * (amount - pace) * np.maximum(1 / 3, 1 / (age + 1))
        last = np.where(live, kind, last)
    is_observed, ones = ~np.isnan(cash), np.ones(contracts)
    return ContractBook(
        PeriodCalendar(Period.MONTH, 24_000),
        PERIODS,
        [str(index) for index in range(contracts)],
        opened,
        ones,
        is_observed.sum(axis=1),
        cash[is_observed],
        total,
        ones,
        design[:, 1:2],
        treated,
        *np.full((2, contracts), np.nan),
        *np.zeros((2, contracts), bool),
    )


def extract_statistics(parameters):
    statistics = {
        name: parameters["spreads"][..., index] for index, name in enumerate(SPREAD_NAMES)
    }
    statistics["gap"], statistics["widening"] = (
        parameters["gaps"][..., 2, 1],
        parameters["widening"][..., 0],
    )
    for name, equation in MODEL.equations.items():
        shocks = parameters[name][..., equation.slices["shocks"]]
        statistics[f"{name} intercept"] = parameters[name][..., 0]
        statistics[f"{name} treatment"] = parameters[name][..., 2]
        statistics[f"{name} last shock"] = shocks[..., -1] - shocks.mean(axis=-1)
        for index, term in enumerate(equation.learned[:2]):
            statistics[f"{name} {term.name} scale"] = parameters[f"{name}.scales"][..., index]
    return statistics


def compute_ranks(seed):
    """Return the rank of the truth among the draws, which is uniform on [0, 1] if calibrated."""
    rng = np.random.default_rng([seed, 77])
    book = generate_book(truth := sample_prior(rng), rng)
    design = build_model_design(MODEL, book, book.due)
    with threadpool_limits(1):
        draws = PosteriorSampler(MODEL, design, seed, chain_count=1).extend(DRAW_COUNT * THINNING)
    thinned = extract_statistics({name: values[0, ::THINNING] for name, values in draws.items()})
    return {
        name: ((thinned[name] < true_value).sum() + rng.random()) / (DRAW_COUNT + 1)
        for name, true_value in extract_statistics(truth).items()
    }


def compute_uniformity(all_ranks):
    """Return a Kolmogorov-Smirnov p-value for each parameter."""
    return {
        name: stats.kstest([book_ranks[name] for book_ranks in all_ranks], "uniform").pvalue
        for name in all_ranks[0]
    }


def simulate_forecast(seed, contract_count=400):
    """Return the realised six-month cash of a generated book, and its simulated values."""
    ledger = lw.generate_ledger(contract_count, months=18, future=6, seed=seed)
    book, summary = load_book(
        ledger.payments, ledger.contracts, as_of=ledger.as_of, treatment="reminders"
    )
    options, base = SimulationOptions(horizon=6, paths=400, seed=seed), {"base": CashScenario()}
    with open_executor(None) as executor:
        fit_options = FitOptions(treatment="reminders", budget=50)
        fit = fit_book(book, summary, {}, fit_options, seed, executor, ignore_progress)
        simulation = simulate_book(fit, options, 6, base, [0.5], executor, ignore_progress)
    return ledger.future.sum(), simulation.flows.sum(axis=1)
