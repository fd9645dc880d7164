"""`market direction`: predict the sign of today's return from data up to yesterday's close."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit

from loanwright._runtime.arrays import Floats, Ints, take_rows
from loanwright._runtime.exceptions import LoanwrightError, OptionRef, format_count, format_names
from loanwright._runtime.progress import Progress
from loanwright.calendar import from_epoch_day
from loanwright.evaluation.cross_validation import cross_validate
from loanwright.evaluation.ranking import Ranking
from loanwright.evaluation.serial import estimate_serial_auc
from loanwright.evaluation.splits import split_walk_forward
from loanwright.io.names import find_column, require_column
from loanwright.io.options import ReadOptions
from loanwright.io.sources import Source, select_paths
from loanwright.markets.frequency import TRADING_YEAR
from loanwright.markets.grids import fill_forward, shift_rows
from loanwright.markets.history import PossibleSplit, PriceHistory, build_history, describe_splits
from loanwright.markets.leaks import check_daily_features, warn_if_implausible
from loanwright.markets.options import DirectionOptions
from loanwright.markets.price_checks import check_prices
from loanwright.markets.reading import read_quotes
from loanwright.markets.results import MarketData
from loanwright.markets.threshold_strategy import ThresholdStrategy, choose_lag_count
from loanwright.models.learner import DesignMatrix
from loanwright.models.linear.fitting import fit_logit
from loanwright.models.link import InverseLink
from loanwright.models.trees.boosting import BoostingLearner
from loanwright.reporting.formatting import format_decimal, format_percent

_WARMUP_DAYS = 21
_MIN_TEST_DAYS = 21
_MAX_PLAUSIBLE_AUC = 0.6
_VALIDATION_SHARE = 0.2
_BOOSTING_SETTINGS = {"leaves": 4, "learning_rate": 0.03, "min_leaf": 50, "l2": 10.0}
_BOOSTING_SETTINGS |= {"feature_fraction": 0.8, "row_fraction": 0.8}
MODEL_NAMES = ("logit", "boosting", "blend")


@dataclass(frozen=True)
class DirectionMetrics:
    auc: float
    std_error: float
    interval: tuple[float, float]
    accuracy: float


@dataclass(frozen=True)
class DirectionFold:
    first: str
    last: str
    training_days: int
    trees: int
    train_auc: dict[str, float]
    test_auc: dict[str, float]


@dataclass(frozen=True, repr=False, kw_only=True)
class DirectionData(MarketData):
    holdout: DirectionMetrics
    """The metrics of the two models' mean, which is the prespecified primary model."""
    models: dict[str, DirectionMetrics]
    folds: list[DirectionFold]
    confident: ThresholdStrategy
    days: int
    up_share: float
    features: list[str]
    jumps: list[PossibleSplit]


def predict_direction(
    prices: Source, options: DirectionOptions, read_options: ReadOptions, progress: Progress
) -> DirectionData:
    quotes = read_quotes(prices, read_options, options, progress)
    history, unchanged_count = _select_series(build_history(quotes), options.ticker)
    close = history.values["close"][:, 0]
    start = _find_test_start(history, options)
    check_prices(history, quotes.roles["close"], options.keep)
    features = _build_features(history, options)
    x = np.array(list(features.values())).T[_WARMUP_DAYS:]
    returns, days = (close[1:] / close[:-1] - 1)[_WARMUP_DAYS - 1 :], history.days[_WARMUP_DAYS:]
    up = (returns > 0).astype(float)

    progress("Fitting")
    splits = split_walk_forward(np.arange(len(up)), start, TRADING_YEAR)
    fold_results = cross_validate(partial(_fit_fold, x, up, days, options.seed), splits)
    outputs, folds = zip(*fold_results, strict=True)
    probabilities = {name: np.concatenate([fold[name] for fold in outputs]) for name in MODEL_NAMES}
    up, returns = up[start:], returns[start:]
    models = {name: _compute_metrics(up, values) for name, values in probabilities.items()}
    blend = probabilities["blend"]
    position = 1.0 * (blend >= options.confidence) - (blend <= 1 - options.confidence)
    net = position * returns - options.cost * np.abs(np.diff(position, prepend=0))
    strategy = ThresholdStrategy.from_positions(position, returns, net, options)
    jumps = history.find_possible_splits()
    edge, verdict = _build_verdict(models["blend"], strategy, len(up))
    warnings, notes = describe_splits(jumps, quotes)
    if unchanged_count:
        notes.append(f"Excluded {format_count(unchanged_count, 'day')} with an unchanged close.")
    implausible = warn_if_implausible(models["blend"].auc > _MAX_PLAUSIBLE_AUC, quotes.extras)
    columns = {"date": pl.Series(days[start:]).cast(pl.Date), "p_up": blend}
    columns |= {f"p_up_{name}": probabilities[name] for name in MODEL_NAMES[:2]}
    return DirectionData(
        verdict=verdict,
        edge=edge,
        file=quotes.file,
        price=quotes.roles["close"],
        warnings=[*implausible, *warnings],
        notes=[*notes, *quotes.notes],
        holdout=models.pop("blend"),
        models=models,
        folds=list(folds),
        confident=strategy,
        days=len(up),
        up_share=float(up.mean()),
        features=list(features),
        jumps=jumps,
        predictions=pl.DataFrame(columns | {"position": position, "return": returns, "net": net}),
        sources=select_paths(prices),
    )


def _select_series(history: PriceHistory, ticker: str | None) -> tuple[PriceHistory, int]:
    """Return the history of `ticker`, and the number of days dropped for an unchanged close."""
    names = history.tickers
    history.require_close()
    if ticker is None and len(names) > 1:
        raise LoanwrightError(
            t"{history.file} holds {len(names):,} tickers, such as {format_names(names, 3)}. "
            t"Choose one with {OptionRef('ticker')}, or use market rank."
        )
    name = names[0] if ticker is None else require_column(ticker, names, "ticker")
    # A repeated close is a filled holiday or a stale quote, and trivially predictable.
    close = history.values["close"][:, (index := names.index(name))]
    rows = history.is_observed[:, index] & (np.diff(close, prepend=np.nan) != 0) & ~np.isnan(close)
    values = {role: grid[rows, index : index + 1] for role, grid in history.values.items()}
    is_observed = history.is_observed[rows, index : index + 1]
    series = PriceHistory(history.file, history.days[rows], [name], is_observed, values, {})
    return series, int(history.is_observed[:, index].sum() - rows.sum())


def _find_test_start(history: PriceHistory, options: DirectionOptions) -> int:
    """Return the first test day's index, counted from the first day that has every feature."""
    days, start = history.days[_WARMUP_DAYS:], 2 * TRADING_YEAR
    if not history.is_daily and len(days) > 0:
        raise LoanwrightError(f"{history.file} has no price on most days. Give daily closes.")
    if options.start:
        start = int(days.searchsorted(np.datetime64(options.start).astype(int)))
    if start < TRADING_YEAR or len(days) < start + _MIN_TEST_DAYS:
        raise LoanwrightError(
            t"The history is too short: {history.file} has "
            t"{format_count(len(history.days), 'day')}, to {from_epoch_day(history.days[-1])}. It "
            t"needs {_WARMUP_DAYS + TRADING_YEAR} before {OptionRef('start')} (by default "
            t"{_WARMUP_DAYS + 2 * TRADING_YEAR}), and {_MIN_TEST_DAYS} from then on."
        )
    return start


def _build_features(history: PriceHistory, options: DirectionOptions) -> dict[str, Floats]:
    """Return the features. Each day's row uses only data up to the previous close."""
    close = history.values["close"][:, 0]

    returns = close / shift_rows(close, 1) - 1
    features = {f"return_{days}": shift_rows(returns, days) for days in range(1, 6)}
    volatility = sliding_window_view(np.r_[np.full(9, np.nan), returns], 10).std(axis=1, ddof=1)
    features["volatility_10"] = shift_rows(volatility, 1)
    features["momentum_20"] = shift_rows(close / shift_rows(close, 20) - 1, 1)
    extras = {key[1:]: values for key, values in history.values.items() if key.startswith("+")}
    screened = {name: extras[name] for name in extras if not find_column(name, options.keep)}
    check_daily_features(screened, history.values["close"])
    for name, values in extras.items():
        features[f"{name}, lagged"] = shift_rows(fill_forward(values)[:, 0], 1)
    return features


def _fit_fold(
    x: Floats, up: Floats, days: Ints, seed: int, train: Ints, test: Ints
) -> tuple[dict[str, Floats], DirectionFold]:
    fit_count = int(len(train) * (1 - _VALIDATION_SHARE))
    if np.ptp(up[:fit_count]) == 0:
        last_day = from_epoch_day(days[fit_count])
        raise LoanwrightError(f"Up to {last_day} the price never rises, or always does.")
    # Imputation, clipping and scaling are all fitted on the training window.
    low, median, high = np.transpose([_compute_quantiles(column[train]) for column in x.T])
    x = np.where(np.isnan(x[: test[-1] + 1]), median, x[: test[-1] + 1]).clip(low, high)
    x = (x - median) / np.where(high > low, high - low, 1)
    sample = DesignMatrix(
        take_rows(x, train), up[train], np.ones(len(train)), InverseLink(binary=True)
    )
    validation = sample.make_folds([(train[:fit_count], train[fit_count:])])
    learner, _ = BoostingLearner(_BOOSTING_SETTINGS, seed).tune(validation)
    logit = fit_logit(sample.x, sample.y, ridge=np.ones(x.shape[1])).solution
    scores = {"logit": logit.predict(x), "boosting": learner.fit(sample).predict(x)}
    probabilities = {name: expit(values) for name, values in scores.items()}
    probabilities["blend"] = (probabilities["logit"] + probabilities["boosting"]) / 2
    train_auc, test_auc = {}, {}
    for name, values in probabilities.items():
        train_auc[name] = _compute_auc(up[train], values[train])
        test_auc[name] = _compute_auc(up[test], values[test])
    first, last = (str(from_epoch_day(days[index])) for index in test[[0, -1]])
    tree_count = int(learner.settings["trees"])
    fold = DirectionFold(first, last, len(train), tree_count, train_auc, test_auc)
    return {name: values[test] for name, values in probabilities.items()}, fold


def _compute_quantiles(values: Floats) -> Floats:
    """Return the clipping bounds around the median of the known `values`; 0 if none is known."""
    # A vectorised sort is faster than the partitions of np.quantile.
    known = np.sort(values[~np.isnan(values)])
    if not len(known):
        return np.zeros(3)
    positions = np.array([0.005, 0.5, 0.995]) * (len(known) - 1)
    return np.asarray(np.interp(positions, np.arange(len(known)), known))


def _compute_auc(up: Floats, probability: Floats) -> float:
    return Ranking(up, probability, np.ones(len(up))).auc if np.ptp(up) else np.nan


def _compute_metrics(up: Floats, probability: Floats) -> DirectionMetrics:
    auc = estimate_serial_auc(up, probability, choose_lag_count(len(up)))
    accuracy = float(((probability > 0.5) == up).mean())
    return DirectionMetrics(auc.estimate, auc.std_error, auc.interval, accuracy)


def _build_verdict(
    metrics: DirectionMetrics, strategy: ThresholdStrategy, day_count: int
) -> tuple[bool, str]:
    low, high = map(format_decimal, metrics.interval)
    estimate = f"{format_decimal(metrics.auc)} ({low} to {high})"
    auc = f"AUC is {estimate} on {day_count:,} test days, where 0.5 is no skill"
    if not metrics.interval[0] > 0.5:
        return False, f"No edge. The {auc}."
    untradable = f"No edge to trade on. The {auc}"
    if np.isnan(strategy.net):
        return False, f"{untradable}, but no day reaches the confidence threshold."
    is_profitable = strategy.gain.interval[0] > 0
    net, benchmark = (format_percent(value, 3) for value in (strategy.net, abs(strategy.all_days)))
    side = " short" if strategy.all_days < 0 else ""
    earned = f"confident days earn {net} each after costs, against {benchmark}{side} on all days"
    if is_profitable and not strategy.without_best_fold.interval[0] > 0:
        return False, f"No dependable edge. The {auc}, and {earned}, but that depends on one year."
    if is_profitable:
        return True, f"There is an edge. The {auc}, and {earned}."
    return False, f"{untradable}, but {earned}, which is not significantly more."
