"""The small language in which every feature is written, and its NumPy interpreter.

An expression is a number, None for missing, or a tuple of an operator and its operands, so it is
saved as plain JSON. Every operator gives a number or missing; a comparison gives 1 or 0.
"""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import AfterValidator

from loanwright._runtime.arrays import Floats
from loanwright._runtime.serialisation import FrozenModel
from loanwright.io.rows import Rows, TypedRows, Values

Expression = float | tuple[Any, ...] | None

COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")

_MAX_DEPTH = 100


def _replace_infinite(value: Floats) -> Floats:
    is_infinite = np.isinf(value)
    return np.where(is_infinite, np.nan, value) if np.count_nonzero(is_infinite) else value


def _make_comparison(test: Callable[[Floats, Floats], Any]) -> Callable[..., Floats]:
    return lambda left, right: np.where(np.isnan(left - right), np.nan, test(left, right))


_OPERATORS: dict[str, tuple[int, Callable[..., Any]]] = {
    "add": (2, np.add),
    "sub": (2, np.subtract),
    "mul": (2, lambda left, right: _replace_infinite(left * right)),
    "div": (2, lambda left, right: _replace_infinite(np.divide(left, right))),
    "pow": (2, lambda value, power: _replace_infinite(np.power(value, power)) + 0 * value * power),
    "log": (1, lambda value: _replace_infinite(np.log(value))),
    "exp": (1, lambda value: _replace_infinite(np.exp(value))),
    "abs": (1, np.abs),
    "round": (1, np.rint),
    "signed_log": (1, lambda value: np.copysign(np.log1p(np.abs(value)), value)),
    "clip": (3, lambda value, low, high: np.minimum(np.maximum(value, low), high)),
    "fill": (2, lambda value, fallback: np.where(np.isnan(value), fallback, value)),
    "missing": (1, lambda value: 1.0 * np.isnan(value)),
    "if": (3, lambda test, yes, no: np.where(np.abs(test) > 0, yes, no)),
    **{name: (2, _make_comparison(getattr(operator, name))) for name in COMPARISONS},
}

COLUMN_TYPES = {"number": "number", "month": "date", "day": "date", "lookup": "category"}
"""The operators that read a column, and the type that each needs.

`month` counts months from year 0, and `day` days from 1970. `lookup` takes a table of labels and
the values for a blank and for any other label.
"""


def _interpret(expression: Expression, rows: Rows) -> Any:
    if not isinstance(expression, tuple):
        return math.nan if expression is None else expression
    name, *operands = expression
    if name == "lookup":
        return rows.get_labels(operands[0]).map_levels(*operands[1:]).astype(float, copy=False)
    if name == "day":
        return rows.get_days(operands[0])
    if name in COLUMN_TYPES:
        return rows.get_numbers(operands[0])
    return _OPERATORS[name][1](*[_interpret(operand, rows) for operand in operands])


def evaluate_expression(expression: Expression, rows: Rows) -> Floats:
    """Return the value of `expression` for each of `rows`, with NaN for missing."""
    if isinstance(expression, tuple) and expression[0] == "number":
        return rows.get_numbers(expression[1])
    with np.errstate(all="ignore"):
        values = np.asarray(_interpret(expression, rows))
    return values if values.ndim else np.full(rows.height, values)


def evaluate_to_frame(expressions: Mapping[str, Expression], typed: TypedRows) -> pl.DataFrame:
    rows = Rows.from_frame(typed)
    values = {name: evaluate_expression(expressions[name], rows) for name in expressions}
    return pl.DataFrame(values, nan_to_null=True)


def sum_expressions(terms: Sequence[Expression]) -> Expression:
    """Return the sum of `terms` as a balanced tree, so that a long sum stays shallow."""
    half = len(terms) // 2
    if not half:
        return terms[0]
    return ("add", sum_expressions(terms[:half]), sum_expressions(terms[half:]))


def build_interpolation(value: Expression, xs: Sequence[float], ys: Sequence[float]) -> Expression:
    """Return a piecewise linear function of `value` through `xs` and `ys`, constant beyond them."""
    ramps = [
        ("mul", ("sub", ("clip", value, low, high), low), (end - start) / (high - low))
        for (low, start), (high, end) in pairwise(zip(xs, ys, strict=True))
        if high > low
    ]
    return sum_expressions([ys[0], *ramps])


def find_input_types(expression: Expression) -> dict[str, str]:
    """Return each column that `expression` reads, with the type that it must have."""
    if not isinstance(expression, tuple):
        return {}
    if expression[0] in COLUMN_TYPES:
        return {expression[1]: COLUMN_TYPES[expression[0]]}
    return {**find_input_types(operand) for operand in expression[1:]}


def find_day_columns(expression: Expression) -> set[str]:
    """Return the date columns that `expression` reads to the day."""
    if not isinstance(expression, tuple):
        return set()
    if expression[0] == "day":
        return {expression[1]}
    return set().union(*map(find_day_columns, expression[1:]))


def _validate_expression(raw: Any, depth: int = 0) -> Expression:
    match raw:
        case None:
            return None
        case int() | float() if math.isfinite(raw):
            return float(raw)
        case ["number" | "month" | "day" as name, str(column)]:
            return (name, column)
        case ["lookup", str(column), dict(table), blank, fallback]:
            blank, fallback, *values = map(_validate_expression, (blank, fallback, *table.values()))
            if all(isinstance(entry, float | None) for entry in (blank, fallback, *values)):
                return ("lookup", column, dict(zip(table, values, strict=True)), blank, fallback)
        case [str(name), *operands] if name in _OPERATORS and depth < _MAX_DEPTH:
            if len(operands) == _OPERATORS[name][0]:
                return (name, *(_validate_expression(operand, depth + 1) for operand in operands))
    raise ValueError("not a valid expression")


SavedExpression = Annotated[Any, AfterValidator(lambda value: _validate_expression(value))]


def evaluate_variable(name: str, expression: Expression, rows: Rows) -> Values:
    """Evaluate `expression` or, if it is None, return the labels of the category `name`."""
    return rows.get_labels(name) if expression is None else evaluate_expression(expression, rows)


class SavedVariable(FrozenModel):
    name: str
    expression: SavedExpression = None
    """None for a category, which is the column of this name."""

    def get_input_types(self) -> dict[str, str]:
        is_category = self.expression is None
        return {self.name: "category"} if is_category else find_input_types(self.expression)

    def evaluate(self, rows: Rows) -> Values:
        return evaluate_variable(self.name, self.expression, rows)
