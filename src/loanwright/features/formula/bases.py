"""Basis expansions of a factor. Levels, knots and polynomials are fitted once and then reused."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
lazy from scipy.interpolate import BSpline

from loanwright._runtime import limits
from loanwright._runtime.arrays import Floats
from loanwright._runtime.exceptions import (
    LoanwrightError,
    format_count,
    format_names,
    make_unknown_choice_error,
)
from loanwright.features.expressions import evaluate_to_frame
from loanwright.features.formula.parser import Factor
from loanwright.io.targets import as_labels

_MAX_DEGREE = 20


def evaluate_factor(factor: Factor, frame: pl.DataFrame) -> Floats:
    """Evaluate `factor` on `frame`, whose columns are complete. Raise if any value is undefined."""
    inputs = pl.DataFrame([frame[name] for name in factor.columns]) if factor.columns else frame
    values = evaluate_to_frame({"value": factor.value}, inputs).to_series()
    if values.has_nulls():
        row = frame.row(values.is_null().arg_true()[0], named=True)
        example = " and ".join(f"{name} is {row[name]}" for name in factor.columns)
        raise LoanwrightError(
            f"{factor.label} is undefined on {format_count(values.null_count(), 'row')}, as where "
            f"{example}. Remove those rows, or use a form such as log(x + 1)."
        )
    return values.to_numpy()


@dataclass(frozen=True)
class IdentityBasis:
    factor: Factor

    def expand(self, frame: pl.DataFrame) -> dict[str, Floats]:
        return {"": evaluate_factor(self.factor, frame)}


@dataclass(frozen=True)
class DummyBasis:
    """Dummies for `levels`: the baseline, then the rest in sorted order."""

    factor: Factor
    levels: list[str]

    def expand(self, frame: pl.DataFrame) -> dict[str, Floats]:
        labels = as_labels(frame[self.factor.columns[0]], blanks=())
        if (unknown := labels.filter(~labels.is_in(self.levels))).len():
            raise LoanwrightError(
                f"{self.factor.label} has {format_names(unknown.unique().sort())} on "
                f"{format_count(unknown.len(), 'row')}, with no estimate from the training data."
            )
        codes = labels.cast(pl.Enum(self.levels)).to_physical().to_numpy()
        return {f"[{level}]": codes == code for code, level in enumerate(self.levels)}


@dataclass(frozen=True)
class SplineBasis:
    """A B-spline basis without its first column, extrapolated linearly."""

    factor: Factor
    knots: Floats
    degree: int

    def expand(self, frame: pl.DataFrame) -> dict[str, Floats]:
        values = evaluate_factor(self.factor, frame)
        inside = values.clip(self.knots[0], self.knots[-1])
        spline = BSpline(self.knots, np.eye(len(self.knots) - self.degree - 1), self.degree)
        basis, beyond = spline(inside), values != inside
        basis[beyond] += spline(inside[beyond], nu=1) * (values - inside)[beyond, None]
        return {f"[{index}]": basis[:, index] for index in range(1, basis.shape[1])}


@dataclass(frozen=True)
class PolynomialBasis:
    """Polynomials orthonormal on the training rows, or raw powers if `recurrence` is empty."""

    factor: Factor
    degree: int
    recurrence: list[tuple[float, float]]

    def expand(self, frame: pl.DataFrame) -> dict[str, Floats]:
        values = evaluate_factor(self.factor, frame)
        if not self.recurrence:
            return {f"[{power}]": values**power for power in range(1, self.degree + 1)}
        last_norm = self.recurrence[0][1]
        previous, current, columns = np.zeros(len(values)), np.full(len(values), 1 / last_norm), {}
        for power, (centre, norm) in enumerate(self.recurrence[1:], 1):
            following = ((values - centre) * current - last_norm * previous) / norm
            previous, current, last_norm = current, following, norm
            columns[f"[{power}]"] = current
        return columns


Basis = IdentityBasis | DummyBasis | SplineBasis | PolynomialBasis


def fit_basis(factor: Factor, frame: pl.DataFrame) -> Basis:
    if factor.kind == "number":
        return IdentityBasis(factor)
    if factor.kind == "category":
        levels = frame[factor.columns[0]].alias("level").unique().sort()
        limits.LEVELS.check(levels.len(), f"The category {factor.label!r}")
        labels = as_labels(levels, blanks=()).to_list()
        if (base := dict(factor.options).get("base", labels[0])) not in labels:
            raise make_unknown_choice_error(f"level of {factor.label} called", base, labels)
        return DummyBasis(factor, sorted(labels, key=lambda label: label != base))
    values, options = evaluate_factor(factor, frame), dict(factor.options)
    degree = options.get("degree", 3 if factor.kind == "bs" else 2)
    degree = _require_integer(factor, degree, 1, _MAX_DEGREE)
    if len(np.unique(values)) <= (1 if factor.kind == "bs" else degree):
        raise LoanwrightError(f"{factor.label} needs more distinct values than its column has.")
    if factor.kind == "poly":
        recurrence = [] if options.get("raw") else _fit_recurrence(values, degree)
        return PolynomialBasis(factor, degree, recurrence)
    low, high = values.min(), values.max()
    if "knots" in options:
        inner = np.unique(options["knots"])
        if ((inner <= low) | (inner >= high)).any():
            raise LoanwrightError(f"The knots of {factor.label} must be in ({low:g}, {high:g}).")
    else:
        df = _require_integer(factor, options.get("df", degree + 1), degree, 100)
        inner = np.unique(np.quantile(values, np.linspace(0, 1, df - degree + 2)[1:-1]))
        inner = inner[(inner > low) & (inner < high)]
    return SplineBasis(factor, np.r_[[low] * (degree + 1), inner, [high] * (degree + 1)], degree)


def _require_integer(factor: Factor, value: Any, minimum: int, maximum: int) -> int:
    if not isinstance(value, int) or not minimum <= value <= maximum:
        expected = f"a whole number from {minimum} to {maximum}"
        raise LoanwrightError(f"In {factor.label}, {value} must be {expected}.")
    return value


def _fit_recurrence(values: Floats, degree: int) -> list[tuple[float, float]]:
    steps = [(0.0, len(values) ** 0.5)]
    previous, current = np.zeros(len(values)), np.full(len(values), 1 / steps[0][1])
    for _ in range(degree):
        centre = float(values @ current**2)
        following = (values - centre) * current - steps[-1][1] * previous
        steps.append((centre, float(np.linalg.norm(following))))
        previous, current = current, following / steps[-1][1]
    return steps
