"""The stored files: their schema, validation and JSON form."""

import json
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, Final, Self, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import to_json

from loanwright._runtime.exceptions import LoanwrightError, OptionRef
from loanwright._runtime.files import decode_text, read_bytes

RESULTS_VERSION: Final = 1


class FrozenModel(BaseModel):
    """An immutable, finite pydantic model with no unknown keys.

    A field's stored key is its name, unless it is annotated with `store_as`.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,
    )

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with `changes`. Unlike `model_copy`, it keeps no cached value."""
        values = {name: getattr(self, name) for name in type(self).model_fields}
        return type(self)(**values | changes)

    def __eq__(self, other: object) -> bool:
        # Only the fields: pydantic would also compare cached arrays, and fail on them.
        names = type(self).model_fields
        return type(other) is type(self) and all(
            getattr(self, name) == getattr(other, name) for name in names
        )


def store_as(key: str) -> Any:
    """Return the annotation that keeps a field under `key` in stored files, whatever its name."""
    return Field(validation_alias=key, serialization_alias=key)


def get_stored_fields(model_type: type[BaseModel]) -> dict[str, FieldInfo]:
    """Return the fields of `model_type` by their stored keys."""
    model_fields = model_type.model_fields
    return {field.serialization_alias or name: field for name, field in model_fields.items()}


def validate_model[ModelT: FrozenModel](
    model_type: type[ModelT], content: Mapping[str, Any], source: str | None = None
) -> ModelT:
    """Build `model_type` from its stored keys, or raise for the first invalid one.

    `source` names the file in the error. Without it, `content` holds a caller's options.
    """
    try:
        return model_type.model_validate(content, by_name=False)
    except ValidationError as error:
        first = error.errors()[0]
    path, problem = first["loc"], first["msg"].removeprefix("Value error, ").rstrip(".")
    if first["type"] == "extra_forbidden":
        problem = f"there is no such key. Choose from {_format_keys(model_type, path[:-1])}"
    elif first["type"] == "model_type":
        problem = f"this should be a table, with keys from {_format_keys(model_type, path)}"
    if source or not path:
        location = [source, ".".join(map(str, path))]
        raise LoanwrightError(": ".join([*filter(None, location), f"{problem}."]))
    keyword, *keys = (segment for segment in path if isinstance(segment, str))
    location = ["", *keys, problem]
    raise LoanwrightError(t"{OptionRef(keyword)}{': '.join(map(str, location))}.")


def _format_keys(annotation: Any, path: Iterable[int | str]) -> str:
    """Return the keys that are allowed at `path` in nested settings."""

    def get_fields() -> dict[Any, FieldInfo]:
        return get_stored_fields(annotation) if hasattr(annotation, "model_fields") else {}

    for key in path:
        if key in get_fields():
            annotation = get_fields()[key].annotation
        elif get_origin(annotation) is dict:
            annotation = get_args(annotation)[1]
        if get_origin(annotation) is Union:
            annotation = get_args(annotation)[0]
    return ", ".join(get_fields()) or "those in the manual"


def read_stored_file[SavedT: FrozenModel](
    model_type: type[SavedT], path: Path, syntax: str
) -> SavedT:
    """Open a JSON or TOML file that carries a format version."""
    return parse_stored_file(model_type, read_bytes(path), path, syntax)


def parse_stored_file[SavedT: FrozenModel](
    model_type: type[SavedT], data: bytes, path: Path, syntax: str
) -> SavedT:
    try:
        content = (
            json.loads(data) if syntax == "JSON" else tomllib.loads(decode_text(data, path.name)[0])
        )
    except (ValueError, RecursionError) as error:
        raise LoanwrightError(f"{path} is not valid {syntax}: {error}.") from None
    if not isinstance(content, dict):
        raise LoanwrightError(f"{path} was not written by loanwright.")
    version = content.get("format_version")
    newest = max(get_args(model_type.model_fields["format_version"].annotation))
    if isinstance(version, int) and version > newest:
        raise LoanwrightError(
            f"{path} has format_version {version}, and this release reads up to "
            f"{newest}. Upgrade loanwright."
        )
    if syntax == "JSON" and 2 * len(content.keys() & get_stored_fields(model_type)) <= len(content):
        raise LoanwrightError(
            f"{path} holds something else, such as a run's results. Name the model.json that a "
            "study saved, or the fit.json of a forecast."
        )
    return validate_model(model_type, content, str(path))


def serialise_results(results: Mapping[str, object]) -> str:
    """Return `results` as versioned JSON, with null for NaN and infinity."""
    content = _to_plain_data({"format_version": RESULTS_VERSION, **results})
    return to_json(content, indent=2, inf_nan_mode="null").decode() + "\n"


def _to_plain_data(value: Any) -> Any:
    """Convert dataclasses to dicts of their public fields: those without `repr=False`."""
    if isinstance(value, float | int | str):
        return value
    if is_dataclass(value):
        return {
            field.name: _to_plain_data(getattr(value, field.name))
            for field in fields(value)
            if field.repr
        }
    if isinstance(value, Mapping):
        return {key: _to_plain_data(item) for key, item in value.items()}
    return [_to_plain_data(item) for item in value] if isinstance(value, list | tuple) else value
