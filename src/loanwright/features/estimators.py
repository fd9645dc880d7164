"""Optimal binning as a scikit-learn transformer."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import ClassifierTags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from loanwright._runtime import limits
from loanwright._runtime.arrays import Floats
from loanwright._runtime.exceptions import LoanwrightError, format_names, make_unknown_choice_error
from loanwright._runtime.parallel import parallel_map
from loanwright._runtime.serialisation import validate_model
from loanwright.features.binning.bins import BinSettings, RiskShape
from loanwright.features.binning.optimal import BinConstraints, Binning, choose_bins
from loanwright.features.binning.prebins import BinaryOutcomes, count_prebins
from loanwright.io.formats.frames import to_polars
from loanwright.io.rows import Labels, Values
from loanwright.io.targets import as_labels, infer_bad_labels, match_labels
from loanwright.models.estimators import validate_labels, validate_sample_weight
from loanwright.models.linear.fitting import check_two_classes

_PREBIN_COUNT = 4096
_CANDIDATE_CUTS = 170


class Binner(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Replace each column by the weight of evidence (WoE) of its optimal bin.

    A bin's WoE is ln(share of goods / share of bads).

    Parameters
    ----------
    min_size : float, default 0.05
        The smallest share of the rows in a bin.
    max_bins : int, default 20
        The most bins for a column, apart from those for special codes and missing values.
    shape : {"rising", "falling", "peak", "valley"}, optional
        The shape of the default rate along every number. By default, chosen for each.
    codes : list of float, optional
        The special codes of every number. By default, detected in each.
    bins : dict, optional
        Maps a column to its own `edges`, `groups`, `codes`, `shape`, `min_size` or `max_bins`.
    bad : object, optional
        The label in `y` that means default. It is needed for text other than a usual flag, such
        as good/bad or yes/no. Of two numbers, the larger means default.

    Attributes
    ----------
    table_ : polars.DataFrame
        A row for each bin that holds a loan.
    binnings_, information_values_ : dict
        Each column's bins, and its information value.

    Examples
    --------
    >>> from loanwright.features import Binner
    >>> binner = Binner().fit([[1.0]] * 4 + [[2.0]] * 4, [0, 0, 0, 1, 0, 1, 1, 1])
    >>> binner.transform([[1.0], [2.0]]).round(2).tolist()
    [[1.1], [-1.1]]
    """

    def __init__(
        self,
        min_size: float = 0.05,
        max_bins: int = 20,
        shape: RiskShape | None = None,
        codes: Sequence[float] | None = None,
        bins: Mapping[str, Mapping[str, Any]] | None = None,
        bad: object = None,
    ) -> None:
        self.min_size = min_size
        self.max_bins = max_bins
        self.shape = shape
        self.codes = codes
        self.bins = bins
        self.bad = bad

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Bin each column of `X` against the binary `y`. `sample_weight` counts repeated rows."""
        columns = self._validate_columns(X, reset=True)
        outcomes = _validate_outcomes(self, y, sample_weight)
        check_consistent_length(columns[0], outcomes.bad)
        names = [str(name) for name in self.get_feature_names_out()]
        if unknown := [name for name in self.bins or () if name not in names]:
            raise make_unknown_choice_error("column", unknown[0], names)
        weight = outcomes.weight
        unit_weight = 1.0 if weight is None else float(weight.min(where=weight > 0, initial=1))

        constraints = BinConstraints(unit_weight=unit_weight, candidate_cuts=_CANDIDATE_CUTS)

        def fit_column(index: int) -> Binning:
            values = _convert_column(columns[index], as_category=_is_category(columns[index]))
            settings = self._resolve_settings(names[index], isinstance(values, Labels))
            prebins = count_prebins(values, outcomes, _PREBIN_COUNT, settings)
            return choose_bins(prebins.prebins, prebins.counts, constraints, settings)

        self.binnings_ = dict(zip(names, parallel_map(fit_column, range(len(names))), strict=True))
        self.information_values_ = {name: self.binnings_[name].information_value for name in names}
        return self

    def transform(self, X: Any) -> Floats:
        """Return the WoE of `X`: 0 for a level or a missing value that training did not have."""
        check_is_fitted(self)
        columns, binnings = self._validate_columns(X, reset=False), list(self.binnings_.values())
        woe = np.empty((len(columns[0]), len(columns)), order="F")

        def fill_column(index: int) -> None:
            bins = binnings[index].bins
            values = _convert_column(columns[index], bins.groups is not None)
            woe[:, index] = binnings[index].woe[bins.assign(values)]

        parallel_map(fill_column, range(len(columns)))
        return woe

    @property
    def table_(self) -> pl.DataFrame:
        check_is_fitted(self)
        tables = []
        for name, binning in self.binnings_.items():
            labels, goods, bads = binning.bins.format_labels(), binning.goods, binning.bads
            table = pl.DataFrame({"variable": name, "bin": labels, "goods": goods, "bads": bads})
            bad_rate = pl.col("bads") / (pl.col("goods") + pl.col("bads"))
            tables.append(table.with_columns(bad_rate=bad_rate, woe=binning.woe))
        return pl.concat(tables).drop_nans()

    def _validate_columns(self, X: Any, reset: bool) -> list[pl.Series] | list[Floats]:
        if hasattr(X, "columns"):
            validate_data(self, X, skip_check_array=True, reset=reset)
            return to_polars(X).get_columns()[-X.shape[1] :]
        if isinstance(X, np.ndarray) and X.dtype.kind in "US":
            return [*map(pl.Series, validate_data(self, X, dtype=str, reset=reset).T)]
        return list(validate_data(self, X, dtype=float, ensure_all_finite=False, reset=reset).T)

    def _resolve_settings(self, name: str, is_category: bool) -> BinSettings:
        overrides = {**(self.bins or {}).get(name, {})}
        shared: dict[str, Any] = {"min_size": self.min_size, "max_bins": self.max_bins}
        if not is_category:
            shared |= {"codes": self.codes, "shape": None if "edges" in overrides else self.shape}
        settings = validate_model(BinSettings, shared | overrides, f"The bins of {name!r}")
        settings.check_kind(name, is_category)
        return settings

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags


def _is_category(column: pl.Series | Floats) -> bool:
    if not isinstance(column, pl.Series) or column.dtype.is_numeric() or column.dtype == pl.Null:
        return False
    if column.dtype.is_temporal():
        raise LoanwrightError(f"{column.name!r} is a date. Bin a number, such as the months since.")
    limits.LEVELS.check(column.n_unique(), f"The category {column.name!r}")
    return True


def _convert_column(column: pl.Series | Floats, as_category: bool) -> Values:
    if as_category:
        series = pl.Series(column).fill_nan(None) if isinstance(column, np.ndarray) else column
        return Labels.from_series(as_labels(series, blanks=("",)))
    if isinstance(column, np.ndarray):
        return np.ascontiguousarray(column)
    try:
        return column.alias("value").cast(pl.Float64).to_numpy()
    except pl.exceptions.InvalidOperationError:
        raise LoanwrightError(f"{column.name!r} was binned as a number, but holds text.") from None


def _validate_outcomes(
    binner: Binner, y: ArrayLike | None, sample_weight: ArrayLike | None
) -> BinaryOutcomes:
    classes = np.unique(labels := validate_labels(binner, y))
    if len(classes) > 2:
        raise LoanwrightError(f"The target must have two values, not {format_names(classes)}.")
    bad_index = _find_bad_class(str(getattr(y, "name", "")), classes.tolist(), binner.bad)
    is_bad = 1.0 * (labels == classes[bad_index])
    weight = validate_sample_weight(sample_weight, labels)
    check_two_classes(is_bad, weight)
    return BinaryOutcomes(is_bad, weight)


def _find_bad_class(target_name: str, classes: list[object], bad: object) -> int:
    """Return the index of the class that means default, among the sorted `classes`."""
    labels = [str(value) for value in classes]
    if bad is not None:
        if (label := match_labels([bad], labels)[str(bad)]) is None:
            raise LoanwrightError(f"bad={bad!r} is not in y, which holds {format_names(labels)}.")
        return labels.index(label)
    if len(classes) == 1 or not isinstance(classes[0], str | bytes):
        return -1
    # The error for a name such as `repaid` advises another function's option, so it is replaced.
    with suppress(LoanwrightError):
        if flagged := infer_bad_labels(target_name, labels):
            return labels.index(flagged[0])
    raise LoanwrightError(
        f"y holds {format_names(labels)}, and nothing says which means default. Pass "
        f"Binner(bad={labels[0]!r}) or Binner(bad={labels[1]!r})."
    )
