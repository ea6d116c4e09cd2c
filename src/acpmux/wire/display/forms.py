"""Reading the form in an agent's question: a flat JSON Schema."""

from __future__ import annotations

from acpmux.wire.framing import Json, dig


def fields_of(schema: Json | None) -> dict[str, Json]:
    return dig(schema, "properties") or {}


def choices_of(field: Json) -> dict[str, str]:
    """Each value that a select or multi-select field takes, with its title. Empty for a free field."""
    source = field.get("items") if field.get("type") == "array" else field
    listed = dig(source, "oneOf") or dig(source, "anyOf") or dig(source, "enum")
    choices = {}
    for item in listed if isinstance(listed, list) else []:
        if isinstance(value := dig(item, "const") or item, str):
            choices[value] = str(dig(item, "title") or value)
    return choices
