"""Parse a model formula, such as `log(y) ~ a * b + bs(age) + x^2`. Nothing is executed."""

import ast
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal

from loanwright._runtime import limits
from loanwright._runtime.exceptions import LoanwrightError, make_unknown_choice_error
from loanwright.features import arithmetic
from loanwright.features.expressions import Expression, find_input_types
from loanwright.io.names import require_column

_BASES = {"bs": ("df", "degree", "knots"), "poly": ("degree", "raw")}
_BASELINE = re.compile(
    r"""(.+?),\s*(?:base\s*=|Treatment\((?:reference\s*=)?)\s*['"]?(.+?)['"]?\)?"""
)
_TOKEN = re.compile(r"\s*(`[^`]*`|\*\*|[-+*:^()~]|[\w.]+|\S)")


@dataclass(frozen=True)
class Factor:
    label: str
    kind: Literal["number", "category", "bs", "poly"]
    value: Expression
    """For a category, the name of its column as a `number` expression."""
    options: tuple[tuple[str, Any], ...] = ()

    @property
    def columns(self) -> list[str]:
        return list(find_input_types(self.value))


FormulaTerm = tuple[Factor, ...]
"""The product of some factors; with none, the intercept."""


@dataclass(frozen=True)
class Formula:
    response: Factor
    terms: tuple[FormulaTerm, ...]
    intercept: bool

    @property
    def factors(self) -> list[Factor]:
        return list(dict.fromkeys(factor for term in self.terms for factor in term))

    @property
    def has_constant(self) -> bool:
        """Whether the formula has an intercept, or a full set of dummies that spans one."""
        kinds = {term[0].kind for term in self.terms if len(term) == 1}
        return self.intercept or "category" in kinds

    def __str__(self) -> str:
        terms = ["0"] * (not self.intercept) + [format_term(term) for term in self.terms]
        return f"{self.response.label} ~ {' + '.join(terms) or '1'}"


def format_term(term: FormulaTerm) -> str:
    return ":".join(factor.label for factor in term)


def parse_formula(text: str, types: Mapping[str, str], dot_columns: Collection[str]) -> Formula:
    """Parse `text`. `types` gives each column's type; a dot stands for `dot_columns`."""
    limits.FORMULA_TERMS.check(text.count("+"), "The formula")
    return _FormulaParser(text, types, dot_columns).parse_formula()


def find_formula_columns(text: str, columns: Collection[str]) -> set[str]:
    """Return the `columns` that the formula `text` uses, before their types are known."""
    parser = _FormulaParser(text, dict.fromkeys(columns, "number"), columns)
    parser.parse_formula()
    return parser.mentioned


class _FormulaParser:
    """Recursive descent. From loosest to tightest: + and -, then *, then :, then ^."""

    def __init__(self, text: str, types: Mapping[str, str], dot_columns: Collection[str]) -> None:
        self.source, self.types, self.dot_columns = text, types, list(dot_columns)
        self.text, self.position = _quote_column_names(text, types), 0
        self.intercept, self.depth = True, 0
        self.mentioned: set[str] = set()

    def parse_formula(self) -> Formula:
        response = self.parse_power()
        if len(response) != 1 or len(response[0]) != 1 or not self.accept("~"):
            raise self.make_error("it needs one outcome and then ~, as in y ~ x + log(z)")
        (outcome,) = response[0]
        self.dot_columns = [name for name in self.dot_columns if name not in outcome.columns]
        terms = self.parse_sum()
        if self.peek_token():
            raise self.make_token_error(self.peek_token())
        if outcome.kind not in ("number", "category") or any(outcome in term for term in terms):
            raise self.make_error("the outcome must be one expression, and not a predictor too")
        return Formula(outcome, tuple(sorted(terms, key=len)), self.intercept)

    def parse_sum(self) -> list[FormulaTerm]:
        terms: dict[frozenset[Factor], FormulaTerm] = {}
        sign = self.accept("-") or "+"
        while sign:
            if constant := self.accept("0", "1"):
                self.intercept = (constant == "1") == (sign == "+")
            elif sign == "+":
                _add_new_terms(terms, self.parse_crossing())
            else:
                for term in self.parse_crossing():
                    terms.pop(frozenset(term), None)
            sign = self.accept("+", "-")
        return list(terms.values())

    def parse_crossing(self) -> list[FormulaTerm]:
        terms = self.parse_interaction()
        while self.accept("*"):
            others = self.parse_interaction()
            terms = _drop_duplicates(terms + others + _multiply_terms(terms, others))
        return terms

    def parse_interaction(self) -> list[FormulaTerm]:
        terms = self.parse_power()
        while self.accept(":"):
            terms = _multiply_terms(terms, self.parse_power())
        return terms

    def parse_power(self) -> list[FormulaTerm]:
        terms = self.parse_atom()
        self.mentioned.update(name for term in terms for factor in term for name in factor.columns)
        if not self.accept("^", "**"):
            return terms
        exponent = self.accept("-") + self.read_token()
        if not re.fullmatch(r"-?\d*\.?\d+", exponent):
            raise self.make_error("^ must be followed by a number")
        if len(terms) == 1 and len(terms[0]) == 1:
            (factor,) = terms[0]
            if factor.kind != "number":
                raise self.make_error(f"{factor.label!r} is not a number, so it has no power")
            raised = ("pow", factor.value, float(exponent))
            return [(replace(factor, label=f"{factor.label}^{exponent}", value=raised),)]
        if not exponent.isdigit():
            raise self.make_error("the power of a sum of terms must be a whole number")
        crossed = terms
        for _ in range(min(int(exponent), len(terms)) - 1):
            crossed = _drop_duplicates(crossed + _multiply_terms(crossed, terms))
        return crossed

    def parse_atom(self) -> list[FormulaTerm]:
        token = self.read_token()
        if token == "(":
            self.depth += 1
            terms = self.parse_sum() if self.depth < 50 else []
            if not self.accept(")"):
                raise self.make_error("a bracket is not closed")
            self.depth -= 1
            return terms
        if token == ".":
            return [(self.build_factor(name),) for name in self.dot_columns]
        if not re.match(r"[`\w]", token):
            raise self.make_token_error(token)
        if self.peek_token() == "(" and not token.startswith("`"):
            return [(self.parse_call(token + self.read_brackets()),)]
        return [(self.build_factor(require_column(token.strip("`"), self.types)),)]

    def build_factor(self, name: str) -> Factor:
        if self.types[name] == "date":
            raise self.make_error(f"{name!r} is a date. Use C({name}) for an effect of each date")
        label = f"`{name}`" if name == "Intercept" else name
        is_number = self.types[name] == "number"
        return Factor(label, "number" if is_number else "category", ("number", name))

    def parse_call(self, text: str) -> Factor:
        label, function = text.replace("`", ""), text.partition("(")[0]
        if function == "C":
            baseline = _BASELINE.fullmatch(text[2:-1].strip())
            argument = baseline[1] if baseline else text[2:-1]
            name = require_column(argument.strip().strip("`"), self.types)
            base = (("base", baseline[2]),) if baseline else ()
            return Factor(f"C({name})", "category", ("number", name), base)
        if function not in _BASES:
            return Factor(label, "number", self.parse_number(text))
        try:
            call = arithmetic.parse_syntax_tree(text)
            assert isinstance(call, ast.Call)
            first, *others = call.args
            options = dict(zip(_BASES[function], map(_parse_literal, others), strict=False))
            options |= {str(item.arg): _parse_literal(item.value) for item in call.keywords}
        except SyntaxError, ValueError:
            raise self.make_error(f"{label} is not of the form bs(x, df=5) or poly(x, 2)") from None
        for key in options.keys() - set(_BASES[function]):
            raise make_unknown_choice_error(f"option of {function} called", key, _BASES[function])
        kind: Literal["bs", "poly"] = "bs" if function == "bs" else "poly"
        return Factor(label, kind, self.parse_number(ast.unparse(first)), tuple(options.items()))

    def parse_number(self, text: str) -> Expression:
        value = arithmetic.parse_expression(text, lambda name: require_column(name, self.types))
        for name, kind in find_input_types(value).items():
            if self.types[name] != kind and self.types[name] != "number":
                actual = self.types[name]
                raise self.make_error(f"{text} needs {name!r} to be a {kind}, not a {actual}")
        return value

    def read_brackets(self) -> str:
        start, depth = self.position, 0
        while token := self.read_token():
            depth += (token == "(") - (token == ")")
            if not depth:
                return self.text[start : self.position].strip()
        raise self.make_error("a bracket is not closed")

    def peek_token(self) -> str:
        token = _TOKEN.match(self.text, self.position)
        return token[1] if token else ""

    def read_token(self) -> str:
        token = self.peek_token()
        self.position = self.text.index(token, self.position) + len(token)
        return token

    def accept(self, *tokens: str) -> str:
        return self.read_token() if self.peek_token() in tokens else ""

    def make_token_error(self, token: str) -> LoanwrightError:
        hint = ". Write arithmetic inside I()" * (token == "/")
        return self.make_error(f"{token!r} is out of place{hint}" if token else "it ends too soon")

    def make_error(self, cause: str) -> LoanwrightError:
        return LoanwrightError(f"Cannot read the formula {self.source[:200]!r}: {cause}.")


def _quote_column_names(text: str, columns: Collection[str]) -> str:
    """Put backticks around the `columns` with spaces or dots that `text` writes without them."""
    is_unambiguous = re.compile(r"[^\W\d][^-+*:^~`,=]*").fullmatch
    unquoted = [name for name in columns if not name.isidentifier() and is_unambiguous(name)]
    if not unquoted:
        return text
    names = "|".join(map(re.escape, sorted(unquoted, key=len, reverse=True)))
    pattern = rf"(?i)`[^`]*`|(?<![\w.])({names})(?![\w.])"
    return re.sub(pattern, lambda token: f"`{token[1]}`" if token[1] else token[0], text)


def _parse_literal(node: ast.expr) -> Any:
    if isinstance(node, ast.Name) and node.id.upper() in ("TRUE", "FALSE"):
        return node.id.upper() == "TRUE"
    value = ast.literal_eval(node)
    numbers = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(number, int | float) for number in numbers):
        raise ValueError(value)
    return tuple(value) if isinstance(value, list) else value


def _multiply_terms(terms: list[FormulaTerm], others: list[FormulaTerm]) -> list[FormulaTerm]:
    limits.FORMULA_TERMS.check(len(terms) * len(others) // 3, "The formula")
    return _drop_duplicates([tuple(dict.fromkeys(a + b)) for a, b in product(terms, others)])


def _drop_duplicates(terms: list[FormulaTerm]) -> list[FormulaTerm]:
    first: dict[frozenset[Factor], FormulaTerm] = {}
    _add_new_terms(first, terms)
    return list(first.values())


def _add_new_terms(known: dict[frozenset[Factor], FormulaTerm], terms: list[FormulaTerm]) -> None:
    for term in terms:
        known.setdefault(frozenset(term), term)
    limits.FORMULA_TERMS.check(len(known), "The formula")
