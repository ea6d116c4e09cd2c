"""Prints the method table as TypeScript: `make lint-web` checks the app against it."""

import json
from typing import Any

from acpmux.wire import methods
from acpmux.wire.display import choices

_SIMPLE = {"integer": "number", "number": "number", "string": "string", "boolean": "boolean", "null": "null"}


def _type(schema: dict[str, Any]) -> str:
    if "$ref" in schema:
        return str(schema["$ref"].rpartition("/")[2])
    if "anyOf" in schema:
        return " | ".join(map(_type, schema["anyOf"]))
    if "enum" in schema:
        return " | ".join(map(json.dumps, schema["enum"]))
    if "prefixItems" in schema:
        return f"[{', '.join(map(_type, schema['prefixItems']))}]"
    if schema.get("type") == "array":
        return f"({_type(schema.get('items', {}))})[]"
    if schema.get("properties"):
        required = schema.get("required", ())
        listed = schema["properties"].items()
        fields = (f"  {json.dumps(name)}{'' if name in required else '?'}: {_type(each)};\n" for name, each in listed)
        return f"{{\n{''.join(fields)}}}"
    if schema.get("type") == "object":
        values = "never" if "properties" in schema else _type(schema.get("additionalProperties") or {})
        return f"{{ [key: string]: {values} }}"
    return _SIMPLE.get(schema.get("type", ""), "unknown")


def main() -> None:
    schema = methods.schema()
    for name, each in sorted(schema["$defs"].items()):
        print(f"export type {name} = {_type(each)};")
    print("export interface Methods {")
    for name, each in schema["methods"].items():
        if name.startswith("_acpmux/"):
            shape = f"{{ params: {_type(each['params'])}; result: {_type(each['result'])} }}"
            print(f"  {json.dumps(name.removeprefix('_acpmux/'))}: {shape};")
    print("}")
    kinds = {name: kind._asdict() for name, kind in choices.KINDS.items()}
    print(f"export type AnswerKinds = {json.dumps(kinds)};")
    print(f"export type PassedOn = {json.dumps(choices.PASSED_ON)};")


if __name__ == "__main__":
    main()
