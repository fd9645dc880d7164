"""Read a facility's TOML file, and report all of its problems at once."""

import tomllib
from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from loanwright._runtime import limits
from loanwright._runtime.exceptions import (
    ErrorCollector,
    LoanwrightError,
    make_unknown_choice_error,
)
from loanwright._runtime.files import decode_text, open_binary
from loanwright.credit.valuation.facility.consistency import find_contradictions
from loanwright.credit.valuation.facility.terms import FacilityTerms

type _Location = Sequence[int | str]


def read_example() -> str:
    """Return the text of the commented example that the package ships."""
    return (files(__package__) / "example.toml").read_text("utf-8")


def write_example(path: Path) -> None:
    try:
        with path.open("x", encoding="utf-8") as stream:
            stream.write(read_example())
    except OSError as error:
        raise LoanwrightError(f"Cannot write {path}: {error.strerror}. Name a new file.") from None


def read_facility(path: Path) -> FacilityTerms:
    with open_binary(path) as stream:
        data = stream.read(limits.FACILITY_SIZE.maximum + 1)
    limits.FACILITY_SIZE.check(len(data), path.name)
    text = decode_text(data, path.name)[0]
    try:
        content = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise LoanwrightError(f"{path} is not valid TOML: {error}.") from None
    return parse_terms(content, path.name)


def parse_terms(content: dict[str, Any], source: str) -> FacilityTerms:
    """Validate `content`. `source` names its file in the error."""
    problems, terms = ErrorCollector(), None
    try:
        terms = FacilityTerms.model_validate(content)
    except ValidationError as error:
        for details in error.errors():
            problems.add(f"{source}: {_describe_error(details)}")
        terms = _parse_valid_keys(content, {details["loc"][0] for details in error.errors()})
    for text in find_contradictions(terms) if terms else ():
        problems.add(f"{source}: {text}")
    problems.raise_if_any()
    assert terms
    return terms


def _parse_valid_keys(content: dict[str, Any], invalid: set[int | str]) -> FacilityTerms | None:
    """Return the terms without the `invalid` keys, to find contradictions among the others."""
    placeholders = {
        "tranches": [{"name": "notes", "advance_rate": 1e-9, "rate": 0}],
        "index": [{"month": 0, "rate": 0}],
    }
    valid = {key: value for key, value in content.items() if key not in invalid}
    valid |= {key: value for key, value in placeholders.items() if key in invalid}
    with suppress(ValidationError):
        return FacilityTerms.model_validate(valid)
    return None


def _describe_error(details: ErrorDetails) -> str:
    location = details["loc"]
    match details["type"]:
        case "extra_forbidden":
            error = make_unknown_choice_error("key", str(location[-1]), _list_keys(location[:-1]))
            return ": ".join(filter(None, [_format_location(location[:-1]), str(error)]))
        case "missing":
            problem = "this key is required"
        case "tuple_type":
            problem = f"this is a list of tables. Start each with [[{_format_location(location)}]]"
        case "model_type":
            problem = f"this is one table, with keys from {', '.join(_list_keys(location))}"
        case "value_error":
            problem = details["msg"].removeprefix("Value error, ").rstrip(".")
        case _:
            problem = f"{details['msg']}, and is {details['input']!r:.60}"
    return f"{_format_location(location)}: {problem}."


def _format_location(location: _Location) -> str:
    """Return a path such as `tranches[2].rate`, which counts tables from 1."""
    parts = (f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in location)
    return "".join(parts).removeprefix(".")


def _list_keys(location: _Location) -> list[str]:
    model: Any = FacilityTerms
    for key in location:
        model = get_args(model)[0] if isinstance(key, int) else model.model_fields[key].annotation
    return list(model.model_fields)
