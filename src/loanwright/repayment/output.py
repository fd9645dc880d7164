"""Simulate a fit, and assemble the public result with its files and report."""

from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path

from loanwright._runtime.exceptions import LoanwrightError, make_unknown_choice_error
from loanwright._runtime.executors import Executor
from loanwright._runtime.files import is_same_file
from loanwright._runtime.progress import Progress, prefix_progress
from loanwright.io.writer import escape_formulas
from loanwright.repayment.evaluation.backtest import (
    ForecastBacktest,
)
from loanwright.repayment.evaluation.indicators import compute_indicators
from loanwright.repayment.evaluation.posterior_summary import summarise_posterior
from loanwright.repayment.inference.fit import RepaymentFit
from loanwright.repayment.inference.storage import dump_fit
from loanwright.repayment.options import (
    SimulationOptions,
)
from loanwright.repayment.results import ForecastAssumptions, ForecastData
from loanwright.repayment.simulation import summaries
from loanwright.repayment.simulation.breakdown import build_segment_table, summarise_segments
from loanwright.repayment.simulation.engine import simulate_book
from loanwright.repayment.simulation.scenarios import (
    BASE_SCENARIO,
    build_scenarios,
    compute_runoff_periods,
    resolve_horizon,
)
from loanwright.reporting.blocks import Page
from loanwright.reporting.result import DataclassResult
lazy from loanwright.repayment.report.pages import build_forecast_report, build_forecast_summary


@dataclass(frozen=True, repr=False)
class Forecast(ForecastData, DataclassResult):
    """The result of `forecast`. Its fields are the keys of `results.json`."""

    command = "forecast"

    def given(self, percentile: float, of: str = "cash") -> dict[str, summaries.Distribution]:
        """Summarise the paths that are near one percentile of an outcome.

        Parameters
        ----------
        percentile : float
            From 1 to 99. Paths within five percentiles of it are used.
        of : str, default "cash"
            The column of `paths` to condition on.

        Returns
        -------
        dict
            The mean and quantiles of each column of `paths`.

        Examples
        --------
        >>> result.given(10)["defaults"]["mean"]  # doctest: +SKIP
        """
        if of not in self.paths.columns:
            raise make_unknown_choice_error("column of the paths", of, self.paths.columns)
        if not 1 <= percentile <= 99:
            raise LoanwrightError(f"`percentile` must be from 1 to 99; got {percentile}.")
        return summaries.summarise_near_percentile(self.paths, percentile, of)

    def render_files(self, directory: Path) -> dict[str, str | bytes]:
        files = super().render_files(directory)
        files["contracts.csv"] = escape_formulas(self.contracts).write_csv()
        segments = build_segment_table(self.fit.book, self.by_vintage, self.by_segment)
        files["segments.csv"] = escape_formulas(segments).write_csv()
        files["paths.csv"] = self.paths.write_csv()
        is_input = any(is_same_file(source, directory / "fit.json") for source in self.sources)
        return files if is_input else files | {"fit.json": dump_fit(self.fit)}

    def build_report(self) -> Page:
        return build_forecast_report(self)

    def build_summary(self) -> Page:
        return build_forecast_summary(self)


def simulate_forecast(
    fit: RepaymentFit,
    backtest: ForecastBacktest | None,
    options: SimulationOptions,
    sources: list[Path],
    executor: Executor,
    progress: Progress,
) -> Forecast:
    book, runoff = fit.book, compute_runoff_periods(fit.book, options)
    levels = [level / 100 for level in options.quantiles]
    scenarios, stage = build_scenarios(fit, options), prefix_progress(progress, "Simulating")
    simulation = simulate_book(fit, options, runoff, scenarios, levels, executor, stage)
    base = simulation.scenarios[BASE_SCENARIO]
    paths = summaries.build_path_table(book, base)
    settings = options.model_dump(include={field.name for field in fields(ForecastAssumptions)})
    by_vintage, by_segment = summarise_segments(book, simulation, options.quantiles)
    near = partial(summaries.summarise_near_percentile, paths, by="cash")
    return Forecast(
        as_of=book.as_of,
        period=book.calendar.period.value,
        horizon=resolve_horizon(book, options),
        portfolio=summaries.summarise_portfolio(book, base, options.quantiles),
        conditional={f"q{level:02}": near(level) for level in options.given},
        stresses=summaries.summarise_stresses(book, simulation, options),
        treatment=summaries.compute_treatment_effects(book, simulation),
        backtest=backtest,
        drivers=simulation.drivers,
        convergence=fit.convergence,
        model=summarise_posterior(fit),
        book=compute_indicators(book, book.calendar.count_periods(options.default_days)),
        ledger=fit.summary,
        assumptions=ForecastAssumptions(**settings | {"paths": paths.height, "run_off": runoff}),
        by_period=summaries.summarise_periods(book, simulation.flows, options.quantiles),
        by_vintage=by_vintage,
        by_segment=by_segment,
        contracts=summaries.build_contract_table(book, simulation, options),
        paths=paths,
        fit=fit,
        sources=sources,
    )
