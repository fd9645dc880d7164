"""A Bayesian vector autoregression (VAR), with simulation of future paths."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Unpack

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, ndtri_exp

from loanwright._runtime import limits
from loanwright._runtime.arrays import Floats
from loanwright._runtime.exceptions import LoanwrightError, format_count
from loanwright.evaluation.convergence import Convergence, diagnose_convergence
from loanwright.io.names import require_column
from loanwright.io.options import ReadKeywords, parse_read_options
from loanwright.io.reader import log_notes, read_table
from loanwright.io.series import read_series
from loanwright.io.sources import Source
from loanwright.models.autoregression.sampler import AutoregressionSampler
from loanwright.models.autoregression.transforms import SeriesTransform, fit_transform

_CHAIN_COUNT, _WARM_UP_ITERATIONS, _DRAW_COUNT = 2, 200, 1000
_MAX_LAGS = 12
_MIN_ROWS = 8


@dataclass(frozen=True)
class Autoregression:
    """Posterior draws, on the scale of the transformed and standardised series."""

    transforms: dict[str, SeriesTransform]
    """By series, in the order of the arrays' last axes."""
    convergence: Convergence
    intercepts: Floats = field(repr=False)
    coefficients: Floats = field(repr=False)
    """By draw, lag, the series that is lagged, and the series that it moves."""
    scales: Floats = field(repr=False)
    correlations: Floats = field(repr=False)
    latest: Floats = field(repr=False)
    """Each draw's last rows, the newest first."""

    def __repr__(self) -> str:
        draw_count, lag_count, *_ = self.coefficients.shape
        return f"<Autoregression of {self.names}: order {lag_count}, {draw_count:,} draws>"

    @property
    def names(self) -> list[str]:
        return list(self.transforms)

    def simulate(
        self,
        horizon: int,
        paths: int | None = None,
        seed: int = 0,
        known: Mapping[str, ArrayLike] | None = None,
    ) -> dict[str, Floats]:
        """Simulate the future of every series. Each path follows one posterior draw.

        Parameters
        ----------
        horizon : int
            Number of periods.
        paths : int, optional
            Number of paths. By default, one for each draw.
        seed : int, default 0
            Random seed.
        known : dict, optional
            Future values by series, from the first period on, with NaN where unknown. The other
            series are conditioned on them in that period, and so in later ones.

        Returns
        -------
        dict of ndarray
            Each series by path and period, in its own units.
        """
        rng, paths = np.random.default_rng(seed), paths or len(self.scales)
        draws = np.arange(paths) * len(self.scales) // paths
        roots = self.scales[draws, :, None] * np.linalg.cholesky(self.correlations[draws])
        recent, future = self.latest[draws], np.empty((len(self.transforms), paths, horizon))
        targets = self._transform_known(known or {}, horizon)
        for step in range(horizon):
            errors = np.einsum("pij,pj->pi", roots, rng.standard_normal(roots.shape[:2]))
            lagged = np.einsum("pli,plij->pj", recent, self.coefficients[draws])
            row = (mean := self.intercepts[draws] + lagged) + errors
            if np.isfinite(targets[step]).any():
                self._condition_row(row, mean, roots, targets[step], rng)
            future[:, :, step] = row.T
            recent = np.concatenate([row[:, None], recent[:, :-1]], axis=1)
        return {name: self.transforms[name].invert(future[i]) for i, name in enumerate(self.names)}

    def _transform_known(self, known: Mapping[str, ArrayLike], horizon: int) -> Floats:
        """Return the `known` values by period and series, transformed, with NaN elsewhere."""
        targets = np.full((horizon, len(self.names)), np.nan)
        for name, given in known.items():
            name, values = (
                require_column(name, self.names),
                np.array(given, float, ndmin=1)[:horizon],
            )
            transform = self.transforms[name]
            transformed = transform.apply(values)
            is_valid = (
                np.isin(values, (0, 1)) if transform.kind == "binary" else np.isfinite(transformed)
            )
            if not (is_valid | np.isnan(values)).all():
                raise LoanwrightError(
                    f"A known value of {name!r} is invalid for its {transform.kind} transform."
                )
            targets[: len(values), self.names.index(name)] = transformed
        return targets

    def _condition_row(
        self, row: Floats, mean: Floats, roots: Floats, targets: Floats, rng: np.random.Generator
    ) -> None:
        """Condition `row`, a normal draw for each path, on each finite value of `targets`."""
        covariance = roots @ roots.transpose(0, 2, 1)
        is_binary = [transform.kind == "binary" for transform in self.transforms.values()]
        for index in sorted(np.flatnonzero(np.isfinite(targets)), key=is_binary.__getitem__):
            target, variance = targets[index], covariance[:, index, index]
            if is_binary[index]:
                # The latent series is truncated at zero, on the side that the flag shows.
                scale = np.sqrt(variance) * (1 if target else -1)
                log_tail = log_ndtr(mean[:, index] / scale) - rng.exponential(size=len(row))
                target = mean[:, index] - scale * ndtri_exp(log_tail)
            gains = covariance[:, index] / variance[:, None]
            for values in (row, mean):
                values += gains * (target - values[:, index])[:, None]
            covariance = covariance - gains[:, :, None] * covariance[:, None, index]


def autoregression(
    table: Source,
    lags: int = 1,
    transforms: Mapping[str, str] | None = None,
    seed: int = 0,
    **reading: Unpack[ReadKeywords],
) -> Autoregression:
    """Fit a Bayesian vector autoregression to every series of a table.

    Parameters
    ----------
    table : path or DataFrame
        One row for each period. Missing values are estimated with the parameters.
    lags : int, default 1
        Number of lags, up to 12.
    transforms : dict, optional
        Maps a column to "none", "log", "box-cox", "logit" or "binary". By default, the first of
        binary, logit, log and none that its values allow.
    seed : int, default 0
        Random seed.
    **reading
        The options of `read`.

    Returns
    -------
    Autoregression
        The posterior draws, with a `simulate` method.

    Examples
    --------
    >>> import loanwright as lw
    >>> import numpy as np
    >>> fit = lw.autoregression({"rate": np.random.default_rng(0).normal(size=30)})
    >>> fit.simulate(12, paths=100)["rate"].shape
    (100, 12)
    """
    typed = read_table(table, parse_read_options(reading))
    log_notes(typed.notes)
    dates, series = read_series(typed)
    if dates is not None and dates.len() > 2:
        steps = dates.cast(pl.Datetime("us")).diff().drop_nulls().dt.total_seconds().to_numpy()
        if steps.max() > 1.5 * steps.min() or not steps.min():
            raise LoanwrightError(
                f"The dates in {typed.origin.name} are not evenly spaced. Give one row to each "
                "period, with an empty cell where a value is missing."
            )
    requested = {require_column(name, series): kind for name, kind in (transforms or {}).items()}
    return fit_autoregression(series, lags, requested, seed)


def check_series(series: Mapping[str, Floats], lags: int) -> None:
    limits.SERIES.check(len(series), "The table of series")
    if not 1 <= lags <= _MAX_LAGS:
        raise LoanwrightError(f"lags must be from 1 to {_MAX_LAGS}.")
    for name, values in series.items():
        observed = values[~np.isnan(values)]
        if len(observed) < lags + _MIN_ROWS or observed.min() == observed.max():
            raise LoanwrightError(
                f"The series {name!r} has {format_count(len(observed), 'value')} in the periods "
                f"used. It needs {lags + _MIN_ROWS} or more, and not all the same."
            )


def fit_autoregression(
    series: Mapping[str, Floats], lags: int, requested: Mapping[str, str], seed: int
) -> Autoregression:
    check_series(series, lags)
    transforms = {name: fit_transform(name, series[name], requested.get(name)) for name in series}
    binary = np.array([transform.kind == "binary" for transform in transforms.values()])
    order = np.argsort(~binary, kind="stable")
    observed = np.column_stack([transforms[name].apply(series[name]) for name in series])[:, order]

    draws = []
    for rng in np.random.default_rng(seed).spawn(_CHAIN_COUNT):
        sampler = AutoregressionSampler(observed, int(binary.sum()), lags, rng)
        for iteration in range(-_WARM_UP_ITERATIONS, _DRAW_COUNT):
            sampler.run_iteration()
            if iteration >= 0:
                last_rows = sampler.series[::-1][:lags].copy()
                draws.append((sampler.coefficients, sampler.covariance, last_rows))
    inverse_order = np.argsort(order)
    stacked, covariances, latest = (
        np.array(parameter)[..., inverse_order] for parameter in zip(*draws, strict=True)
    )
    covariances = covariances[:, inverse_order]
    scales = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
    by_chain = {"coefficients": stacked, "covariance": covariances}
    by_chain = {name: by_chain[name].reshape(_CHAIN_COUNT, _DRAW_COUNT, -1) for name in by_chain}
    coefficients = stacked[:, 1:].reshape(len(stacked), lags, len(series), -1)[:, :, inverse_order]
    correlations = covariances / (scales[:, :, None] * scales[:, None])
    posterior = stacked[:, 0], coefficients, scales, correlations, latest
    return Autoregression(transforms, diagnose_convergence(by_chain), *posterior)
