"""Answers to an agent's question. They are typed as text, and checked against the form that the agent sent."""

from __future__ import annotations

import math
from typing import Any

import msgspec

from acpmux.agents.offer import BOOLEANS
from acpmux.wire.display.forms import choices_of, fields_of
from acpmux.wire.errors import AcpmuxError, did_you_mean, invalid
from acpmux.wire.framing import Json


def _choose(name: str, field: Json, value: Any) -> Any:
    """The choice that the person means by its value or its title, in any letter case."""
    choices = choices_of(field)
    if not choices or value in list(choices):
        return value
    for choice, title in choices.items():
        if str(value).strip().lower() in (choice.lower(), title.lower()):
            return choice
    raise invalid(f"{value} is not a choice for {name}. {did_you_mean(str(value), list(choices))}")


def _typed(name: str, field: Json, value: Any) -> Any:
    """Converts a value to its field's type. Raises msgspec.ValidationError."""
    kind = field.get("type")
    if kind == "array":
        items = [item for item in value.split(",") if item.strip()] if isinstance(value, str) else value
        return [_choose(name, field, item) for item in msgspec.convert(items, list[str])]
    if kind == "boolean":
        return msgspec.convert(BOOLEANS.get(str(value).strip().lower(), value), bool)
    if kind in ("integer", "number"):
        number = msgspec.convert(value, int if kind == "integer" else int | float, strict=False)
        if not math.isfinite(number):
            raise invalid(f"{name} must be a finite number.")
        return number
    return _choose(name, field, msgspec.convert(value, str))


def _check(name: str, field: Json, value: Any) -> Any:
    """Returns the value in its field's type, or refuses one of another type or outside the field's bounds."""
    try:
        value = _typed(name, field, value)
    except msgspec.ValidationError:
        raise invalid(f"{name} must be of type {field.get('type', 'string')}, not {value!r}.") from None
    size = len(value) if isinstance(value, str | list) else value
    for bound in ("minimum", "minLength", "minItems", "maximum", "maxLength", "maxItems"):
        limit = field.get(bound)
        if not isinstance(limit, int | float):
            continue
        is_outside = size < limit if bound.startswith("min") else size > limit
        if is_outside:
            raise invalid(f"{name} is outside the form's {bound} of {limit}.")
    return value


def complete(schema: Json | None, given: Json) -> Json:
    """The content to send: the given values, converted, over the form's defaults. An error names its `field`."""
    fields = fields_of(schema)
    for name in given.keys() - fields.keys():
        raise invalid(f"The question has no field named {name}. {did_you_mean(name, list(fields))}")
    content = {name: field["default"] for name, field in fields.items() if field.get("default") is not None}
    for name, value in given.items():
        try:
            content[name] = _check(name, fields[name], value)
        except AcpmuxError as error:
            raise AcpmuxError(error.reason, error.message, field=name) from None
    required = (schema or {}).get("required") or []
    missing = [name for name in required if name not in content]
    if missing:
        message = f"The answer lacks {', '.join(missing)}. Give it as {missing[0]}=VALUE."
        raise AcpmuxError("validation.invalid", message, field=missing[0])
    return content
