"""The repayment sampler beside NUTS, and forecasts beside roll rates. Run it to time one sweep."""

import datetime as dt
import json
import tempfile
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import peer_roll_rates
import polars as pl
from arviz_stats.base import array_stats
from timing import Comparison, measure_call, measure_cli, measure_python, run_in_subprocess

import loanwright as lw
from loanwright._runtime.executors import open_executor
from loanwright.io.options import ReadOptions
from loanwright.repayment.data.loading import open_files, read_book
from loanwright.repayment.inference.design import build_model_design
from loanwright.repayment.inference.posterior import PosteriorSampler, group_by_term
from loanwright.repayment.model.classes import learn_classes
from loanwright.repayment.model.specification import RepaymentModel, specify_model
from loanwright.repayment.options import FitOptions

SIZES = (1000, 10_000, 100_000)


class SingleShapeModel(RepaymentModel):
    """NUTS cannot choose among shapes, so both samplers get the same one."""

    @cached_property
    def equations(self):
        def fix_shape(term):
            shape = term.covariances(term.size)[len(term.precisions) // 3][None]
            return replace(term, covariances=lambda size: shape)

        equations = RepaymentModel.equations.func(self)
        return {
            name: replace(equation, terms=tuple(map(fix_shape, equation.terms)))
            for name, equation in equations.items()
        }


def build_simple_model(contracts):
    """Return the model and design of a book with no drift, stops or payoffs."""
    generated = lw.generate_ledger(contracts, 24, 0, seed=5, drift=0, stop_hazard=0)
    ended = (
        generated.payments.filter(type="payment")
        .group_by("contract_id")
        .agg(observed_until=pl.max("date"))
    )
    terms = generated.contracts.join(ended, "contract_id").drop("total_due", "region")
    fit = lw.forecast(generated.payments, terms, drift=False, exits=False, budget=50, paths=200).fit
    model = SingleShapeModel(
        **{name: getattr(fit.model, name) for name in RepaymentModel.__dataclass_fields__}
    )
    return model, build_model_design(model, fit.book, fit.units)


def compare_with_nuts(contracts):
    from peer_nuts import run_nuts

    model, design = build_simple_model(contracts)
    total, (peer_seconds, theirs) = measure_call(partial(run_nuts, model, design), 1)
    peer = replace(total, seconds=peer_seconds)
    with open_executor(None) as executor:
        cost, draws = measure_call(
            lambda: PosteriorSampler(model, design, 0, executor).extend(400), 1
        )
    ours = {name: values for name, values in group_by_term(model, draws).items() if name in theirs}

    def summarise_draws(samples):
        flat = np.concatenate(
            [samples[key].reshape(*samples[key].shape[:2], -1) for key in ours], axis=2
        )
        sizes = array_stats.ess(flat, chain_axis=0, draw_axis=1)
        return flat.mean(axis=(0, 1)), flat.std(axis=(0, 1)), sizes

    (mean, spread, sizes), (peer_mean, peer_spread, peer_sizes) = (
        summarise_draws(ours),
        summarise_draws(theirs),
    )
    gaps = np.abs(mean - peer_mean) / peer_spread
    ratios = spread / peer_spread
    remark = (
        f"{len(mean)} means within {gaps.max():.2f} sd; sd ratios {ratios.min():.2f} to "
        f"{ratios.max():.2f}"
    )
    job = f"100 effective samples of the slowest parameter, {contracts:,} contracts"
    return Comparison(
        job,
        cost.divide_time(sizes.min() / 100),
        "NumPyro NUTS",
        peer.divide_time(peer_sizes.min() / 100),
        remark,
    )


def run_comparisons():
    yield from (run_in_subprocess(compare_with_nuts, contracts) for contracts in (20, 100, 1000))
    yield from run_forecasts()


def _write_ledger(contracts, directory):
    """Write a ledger of one vintage, and return each contract's cash in months 37 to 42."""
    generated = lw.generate_ledger(contracts, 1, 42, seed=contracts)
    cut = pl.select(pl.lit(generated.as_of + dt.timedelta(1)).dt.offset_by("36mo")).item()
    generated.payments.filter(pl.col("date") < cut).write_csv(directory / "payments.csv")
    generated.contracts.write_csv(directory / "contracts.csv")
    return generated.future[:, -6:].sum(axis=1)


def _compute_pinball_loss(path, paid):
    forecast = pd.read_csv(path, index_col="contract_id").sort_index()
    assert len(forecast) == len(paid)
    errors = paid[:, None] - forecast[["cash_q10", "cash_q50", "cash_q90"]].to_numpy()
    return (errors * (np.array([0.1, 0.5, 0.9]) - (errors < 0))).mean()


def run_forecasts():
    for contracts in SIZES:
        with tempfile.TemporaryDirectory() as name:
            paid = run_in_subprocess(_write_ledger, contracts, directory := Path(name))
            yield from _time_forecast(directory, paid, f"{contracts:,} contracts × 36 months")


def _time_forecast(directory, paid, size):
    payments, terms, out = (
        directory / "payments.csv",
        directory / "contracts.csv",
        directory / "out",
    )
    arguments = "--contracts", terms, "--horizon", 6, "--out", out, "--json"
    ours, printed = measure_cli("forecast", payments, *arguments)
    theirs, _ = measure_python(peer_roll_rates.__file__, payments, terms, directory / "peer.csv")
    losses = (
        _compute_pinball_loss(path, paid)
        for path in (out / "contracts.csv", directory / "peer.csv")
    )
    remark = "pinball loss {:.1f} against {:.1f}".format(*losses)
    remark += ", unconverged" * (not json.loads(printed)["convergence"]["passed"])
    yield Comparison(f"`forecast`, {size}", ours, "Roll rates", theirs, remark)
    frames = pd.read_csv(payments, parse_dates=["date"]), pd.read_csv(terms)
    ours, _ = measure_call(partial(lw.forecast, *frames, horizon=6), 1)
    theirs, _ = measure_call(partial(peer_roll_rates.run, *frames), 1)
    yield Comparison(f"`lw.forecast`, {size}", ours, "Roll rates", theirs)


def print_iteration_times():
    """One chain on the whole ledger, with no sample taken."""
    for contracts in SIZES:
        generated, options = lw.generate_ledger(contracts, 1, 36, seed=contracts), FitOptions()
        book, _ = read_book(
            open_files(generated.payments, generated.contracts, options, ReadOptions()),
            options,
            None,
        )
        model = specify_model(book, learn_classes(book, "due", book.due), book.due, options)
        design = build_model_design(model, book, book.due)
        with open_executor(None):
            sampler = PosteriorSampler(model, design, 0, chain_count=1)
            cost = measure_call(partial(sampler.extend, 20), 1)[0].divide_time(20)
        print(f"{len(book.cash):,} contract-months: {cost.seconds:.3f} s a sweep", flush=True)


if __name__ == "__main__":
    print_iteration_times()
