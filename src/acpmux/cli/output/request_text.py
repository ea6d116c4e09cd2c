"""Exactly what a request asks, in words. The results are not yet safe to print."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from acpmux.cli.output import describe, display
from acpmux.wire import tool_text
from acpmux.wire.forms import choices_of, fields_of
from acpmux.wire.framing import Json, dig

if TYPE_CHECKING:
    from acpmux.wire.results import Option, Request

_DETAIL_LINES = 60


def _tool_call(call: Json) -> Iterator[str]:
    title, is_alone = str(call.get("title") or "").strip(), len(tool_text.contents(call)) == 1
    for part in tool_text.parts(call):
        kind, label, text = part["kind"], part["label"], part["text"]
        if kind == "diff":
            yield from filter(None, ("" if is_alone and label == title else label, text))
        elif label:
            yield f"{display.one_line(label)}: {text}".replace("\n", "\n  ")
        else:
            yield f"$ {text}" if kind == "command" else text


def field(name: str, spec: Json, required: Any) -> str:
    choices = [value if value == title else f"{value} ({title})" for value, title in choices_of(spec).items()]
    kind = {"boolean": "yes or no", "array": "a list, with commas"}.get(str(spec.get("type")), spec.get("type", "text"))
    takes = f"{'any' if spec.get('type') == 'array' else 'one'} of {', '.join(choices)}" if choices else kind
    default = "" if name in (required or ()) else ", optional"
    default = default if spec.get("default") is None else f", default {spec['default']}"
    label = spec.get("description") or spec.get("title")
    return f"{name}: {f'{label} ' if label else ''}[{takes}{default}]"


def details(asked: Request, *, whole: bool) -> str:
    """The command and its other input, the paths, the diff, the link or the form."""
    if "toolCall" in asked:
        lines = [line for part in _tool_call(asked["toolCall"]) for line in part.split("\n")]
    elif "url" in asked:
        lines = [f"Open this yourself, if you trust it: {asked['url']}"]
    else:
        schema = asked.get("schema", {})
        lines = [field(name, spec, dig(schema, "required")) for name, spec in fields_of(schema).items()]
    if not whole and len(lines) > _DETAIL_LINES:
        more = f"... {len(lines) - _DETAIL_LINES} more lines: `acpmux pending {describe.address(asked)}` shows them"
        lines = [*lines[:_DETAIL_LINES], more]
    return display.indented("\n".join(lines), "    ") if lines else ""


def real_choices(asked: Request) -> list[Option]:
    """The agent's options, if yes, always and no do not say it all: two are of one kind, or the only one lasts."""
    kinds = [option["kind"] for option in asked["options"]]
    only_lasting = any(f"{verb}_always" in kinds and f"{verb}_once" not in kinds for verb in ("allow", "reject"))
    return asked["options"] if only_lasting or len(set(kinds)) < len(kinds) else []


def verb(option: Option) -> str:
    return "allow" if option["kind"].startswith("allow") else "deny"


def label(option: Option) -> str:
    """With the kind, since the name is only the agent's word for it."""
    return f"{display.one_line(option['name'])} [{verb(option)} {display.one_line(option['kind'].partition('_')[2])}]"


def commands(asked: Request) -> list[str]:
    """What to run to decide it."""
    which = f"{describe.address(asked)} {asked['requestId']}"
    if options := real_choices(asked):
        flags = [
            f"--option{'=' if each['optionId'][:1] == '-' else ' '}{shlex.quote(each['optionId'])}" for each in options
        ]
        return [
            f"acpmux {verb(each)} {which} {display.one_line(flag)}   # {label(each)}"
            for each, flag in zip(options, flags, strict=True)
        ]
    fields = "".join(f" {name}=..." for name in fields_of(asked.get("schema")))
    yes = f"allow {which}" if asked["kind"] == "permission" else f"answer {which}{fields}"
    return [f"acpmux {display.one_line(yes)}   or   acpmux deny {which}"]
