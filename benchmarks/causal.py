"""The estimators of `effect`, beside pyfixest, linearmodels, diff-diff and DoubleML."""

import json
import logging
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from peers import call_peer, run_peer_command
from timing import Comparison, ResourceUsage, measure_call, measure_cli

import loanwright as lw

CONTROLS = ["x1", "x2", "x3"]
DESIGN_OPTIONS = {
    "iv": {"instruments": "z1,z2", "cluster": "unit", "treatment": "dose"},
    "did": {"unit": "unit", "time": "time", "treatment": "on"},
}
FORMULAS = {
    "iv": "y ~ x1 + x2 + x3 + [dose ~ z1 + z2]",
    "did": "y ~ on + x1 + x2 + x3 | unit + time",
}
SCRIPT = """
import sys, pandas, pyfixest
fit = pyfixest.feols(sys.argv[2], pandas.read_csv(sys.argv[1]), vcov={"CRV1": "unit"})
print(fit.coef()[sys.argv[3]])
"""


def _simulate_panel(row_count: int) -> pl.DataFrame:
    """Ten periods of each unit, with one row in twenty missing, in no order."""
    rng = np.random.default_rng(row_count)
    unit, time = np.divmod(rng.permutation(row_count * 21 // 200 * 10)[:row_count], 10)
    names = [*CONTROLS, "z1", "z2"]
    x, confounder = rng.normal(size=(5, row_count)), rng.normal(size=row_count)
    on, dose = 1 * ((unit % 2 == 0) & (time >= 5)), x[3] + 0.5 * x[4] + confounder
    y = on + dose + x[:3].sum(axis=0) + confounder + unit % 7 + time + rng.normal(size=row_count)
    columns = {"unit": unit, "time": time, "on": on, "dose": dose, "y": y}
    return pl.DataFrame(columns | dict(zip(names, x, strict=True)))


def _time_pyfixest(
    frame: pd.DataFrame, design: str, runs: int
) -> tuple[ResourceUsage, tuple[float, float]]:
    parameter_count = 5 if design == "iv" else 14
    regression = FORMULAS[design], DESIGN_OPTIONS[design]["treatment"], parameter_count
    return call_peer("peer_causal:time_regression", frame, *regression, runs)


def _fit_linearmodels(frame: pd.DataFrame, design: str) -> tuple[float, float]:
    from linearmodels import IV2SLS, PanelOLS

    if design == "iv":
        model = IV2SLS(frame.y, frame[CONTROLS].assign(one=1.0), frame.dose, frame[["z1", "z2"]])
        fit = model.fit(cov_type="clustered", clusters=frame.unit, debiased=True)
    else:
        frame = frame.set_index(["unit", "time"])
        model = PanelOLS(frame.y, frame[["on", *CONTROLS]], entity_effects=True, time_effects=True)
        fit = model.fit(cov_type="clustered", cluster_entity=True)
    return fit.params[DESIGN_OPTIONS[design]["treatment"]], fit.std_errors[
        DESIGN_OPTIONS[design]["treatment"]
    ]


def run_comparisons() -> Iterator[Comparison]:
    logging.disable(logging.WARNING)
    for row_count in (10_000, 1_000_000, 10_000_000):
        table = _simulate_panel(row_count)
        frame = pd.DataFrame({column.name: column.to_numpy() for column in table})
        for design, options in DESIGN_OPTIONS.items():
            job = partial(lw.effect, design, table, outcome="y", controls=CONTROLS, **options)
            ours, result = measure_call(job, 5 if row_count < 10**7 else 2)
            timed = {"pyfixest": _time_pyfixest(frame, design, 2 if row_count < 10**7 else 1)}
            if row_count < 10**7:
                timed["linearmodels"] = measure_call(
                    partial(_fit_linearmodels, frame, design), 2 if row_count < 10**6 else 1
                )
            gap = np.abs(np.divide((result.estimate, result.std_error), timed["pyfixest"][1]) - 1)
            peer = min(timed, key=lambda name: timed[name][0])
            remark = f"estimate and error within {gap.max():.0e} of pyfixest's"
            yield Comparison(
                f"`lw.effect`, `{design}`, {row_count:,} rows", ours, peer, timed[peer][0], remark
            )
    yield from map(_time_rollout, (True, False))
    yield from map(_time_group_time, (True, False))
    yield from map(_time_synthetic_control, (20, 50, 100))
    yield from map(_time_doubly_robust, (5_000, 20_000, 100_000))
    for row_count in (10_000, 100_000, 1_000_000):
        yield from _time_commands(row_count)


def _time_rollout(has_never_treated: bool) -> Comparison:
    """Fifty periods and 48 starts."""
    table = _simulate_panel(1_000_000).with_columns(
        unit=pl.col("unit") // 5, time=pl.col("time") + 10 * (pl.col("unit") % 5)
    )
    starts = 2 + pl.col("unit") % (72 if has_never_treated else 48)
    table = table.with_columns(on=(pl.col("time") >= starts).cast(pl.Int64))
    frame = pd.DataFrame({column.name: column.to_numpy() for column in table})
    ours, _ = measure_call(
        partial(lw.effect, "did", table, outcome="y", controls=CONTROLS, **DESIGN_OPTIONS["did"]), 3
    )
    job = "`lw.effect`, `did`, 1,000,000 rows, 48 starts" + ", all treated in the end" * (
        not has_never_treated
    )
    theirs, _ = _time_pyfixest(frame, "did", 3)
    return Comparison(job, ours, "pyfixest", theirs, "ours also fits each cohort in each period")


def _time_group_time(has_never_treated: bool) -> Comparison:
    """The peer is the same estimator on a balanced panel with controls that do not vary in time."""
    rng = np.random.default_rng(48)
    unit, time = np.divmod(rng.permutation(1_000_000), 50)
    start, x = 2 + unit % (72 if has_never_treated else 48), rng.normal(size=(3, 20_000))[:, unit]
    on = 1 * (time >= start)
    y = on * (1 + time / 50) + x.sum(axis=0) * time / 10 + unit % 7 + rng.normal(size=len(unit))
    table = pl.DataFrame(
        {"unit": unit, "time": time, "on": on, "y": y, **dict(zip(CONTROLS, x, strict=True))}
    )
    job = partial(lw.effect, "did", table, outcome="y", controls=CONTROLS, **DESIGN_OPTIONS["did"])
    ours, result = measure_call(job, 3)
    frame = table.to_pandas().assign(start=start * (start < 50))
    theirs, peer = call_peer("peer_causal:time_group_time", frame, CONTROLS, has_never_treated)
    gaps = np.abs(np.divide((result.estimate, result.std_error), peer) - 1)
    name = "Group-time `did`, 1,000,000 rows, 48 starts" + ", all treated in the end" * (
        not has_never_treated
    )
    remark = f"estimate within {gaps[0]:.0e} and error within {gaps[1]:.0e}"
    return Comparison(name, ours, "diff-diff", theirs, remark)


def _time_synthetic_control(
    donor_count: int, period_count: int = 60, start: int = 48
) -> Comparison:
    rng = np.random.default_rng(donor_count)
    loadings = rng.normal(size=(1 + donor_count, 3))
    loadings[0] = loadings[1:5].mean(axis=0)
    y = loadings @ rng.normal(size=(3, period_count)).cumsum(axis=1)
    unit, time = np.divmod(np.arange(y.size), period_count)
    on = 1 * ((unit == 0) & (time >= start))
    y = y.ravel() + 2 * on + 0.3 * rng.normal(size=y.size)
    table = pl.DataFrame({"unit": unit, "time": time, "on": on, "y": y})
    job = partial(lw.effect, "did", table, outcome="y", method="synthetic", **DESIGN_OPTIONS["did"])
    ours, result = measure_call(job)
    theirs, peer = call_peer("peer_causal:time_synthetic_control", table.to_pandas(), start)
    name = f"Synthetic control, {donor_count} donors × {period_count} periods"
    return Comparison(
        name, ours, "diff-diff", theirs, f"effect {result.estimate:.4f} against {peer:.4f}"
    )


def _time_doubly_robust(row_count: int) -> Comparison:
    from peer_doubly_robust import estimate_effect

    rng = np.random.default_rng(row_count)
    x = rng.normal(size=(10, row_count))
    on = 1 * (0.5 * x[0] + 0.5 * np.abs(x[1]) + rng.logistic(size=row_count) > 0.4)
    y = on + x[0] + np.abs(x[1]) + x[2] * x[3] + rng.normal(size=row_count)
    controls = {f"x{index}": values for index, values in enumerate(x)}
    table, options = (
        pl.DataFrame(controls | {"on": on, "y": y}),
        {"outcome": "y", "treatment": "on"},
    )
    job = partial(
        lw.effect, "adjust", table, controls=[*controls], method="doubly-robust", **options
    )
    runs = 2 if row_count < 10**5 else 1
    ours, result = measure_call(job, runs)
    theirs, (estimate, error) = measure_call(partial(estimate_effect, x.T, y, on), runs)
    remark = f"{result.estimate:.3f} ± {result.std_error:.3f} against {estimate:.3f} ± {error:.3f}"
    return Comparison(
        f"Doubly robust estimate, {row_count:,} × 10", ours, "DoubleML", theirs, remark
    )


def _time_commands(row_count: int) -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as directory:
        _simulate_panel(row_count).write_csv(path := Path(directory, "panel.csv"))
        for design, options in DESIGN_OPTIONS.items():
            options = options | {"outcome": "y", "controls": ",".join(CONTROLS)}
            flags = [
                argument for name, value in options.items() for argument in (f"--{name}", value)
            ]
            ours, printed = measure_cli("effect", design, path, *flags, "--json")
            theirs, peer_output = run_peer_command(
                "-c", SCRIPT, path, FORMULAS[design], options["treatment"]
            )
            remark = f"within {abs(json.loads(printed)['estimate'] - float(peer_output)):.0e}"
            job = f"`effect {design}`, {row_count:,} rows"
            yield Comparison(job, ours, "pandas and pyfixest", theirs, remark)
