"""Exactly what a request asks, in words. The results are not yet safe to print."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from acpmux.cli.output import describe, display
from acpmux.wire.display import choices, tool_text
from acpmux.wire.display.forms import choices_of, fields_of
from acpmux.wire.framing import Json, dig

if TYPE_CHECKING:
    from acpmux.wire.display.rows import Answer
    from acpmux.wire.results import Request

_DETAIL_LINES = 60
_FIELD_KINDS = {"boolean": "yes or no", "array": "a list, with commas"}


def _tool_call(call: Json) -> Iterator[str]:
    title = str(call.get("title") or "").strip()
    has_one_item = len(tool_text.contents(call)) == 1
    for part in tool_text.parts(call):
        label = part["label"]
        text = part["text"]
        if part["kind"] == "diff":
            is_in_heading = has_one_item and label == title
            if label and not is_in_heading:
                yield label
            if text:
                yield text
        elif label:
            yield f"{display.one_line(label)}: {text}".replace("\n", "\n  ")
        elif part["kind"] == "command":
            yield f"$ {text}"
        else:
            yield text


def _takes(spec: Json) -> str:
    """What can be typed for a field."""
    kind = str(spec.get("type", "text"))
    values = [value if value == title else f"{value} ({title})" for value, title in choices_of(spec).items()]
    if values:
        how_many = "any" if kind == "array" else "one"
        return f"{how_many} of {', '.join(values)}"
    return _FIELD_KINDS.get(kind, kind)


def field(name: str, spec: Json, required: Any) -> str:
    """One field of a question's form, such as `count: How many [integer, default 1]`."""
    takes = _takes(spec)
    if spec.get("default") is not None:
        takes += f", default {spec['default']}"
    elif name not in (required or ()):
        takes += ", optional"
    label = spec.get("description") or spec.get("title")
    return f"{name}: {label} [{takes}]" if label else f"{name}: [{takes}]"


def _detail_lines(asked: Request) -> list[str]:
    if "toolCall" in asked:
        return [line for part in _tool_call(asked["toolCall"]) for line in part.split("\n")]
    if "url" in asked:
        return [f"Open this yourself, if you trust it: {asked['url']}"]
    schema = asked.get("schema", {})
    return [field(name, spec, dig(schema, "required")) for name, spec in fields_of(schema).items()]


def _indented(lines: list[str]) -> str:
    return display.indented("\n".join(lines), "    ") if lines else ""


def details(asked: Request, *, whole: bool) -> str:
    """The command and its other input, the paths, the diff, the link or the form. Unless `whole`, it is clipped."""
    lines = _detail_lines(asked)
    if not whole and len(lines) > _DETAIL_LINES:
        more = f"... {len(lines) - _DETAIL_LINES} more lines: `acpmux pending {describe.address(asked)}` shows them"
        lines = [*lines[:_DETAIL_LINES], more]
    return _indented(lines)


def clipped_details(asked: Request) -> str:
    """The lines that `details` leaves out unless it is asked for the whole."""
    return _indented(_detail_lines(asked)[_DETAIL_LINES:])


def needs_listing(answers: list[Answer]) -> bool:
    """Whether the answers must be listed one by one, because yes, always and no do not cover them.

    That is so if two are of one kind, if the only way to allow is for good, or if one denies for good.
    """
    kinds = [answer["kind"] for answer in answers]
    has_twins = len(set(kinds)) < len(kinds)
    only_allows_for_good = "allow_always" in kinds and "allow_once" not in kinds
    return has_twins or only_allows_for_good or "reject_always" in kinds


def label(answer: Answer) -> str:
    """An answer to a permission request with its kind, since the name is only the agent's word for it."""
    how_long = answer["kind"].partition("_")[2]
    return f"{display.one_line(answer['name'])} [{choices.KINDS[answer['kind']].verb} {how_long}]"


def _command(answer: Answer, which: str) -> str:
    """The command that chooses one answer to the permission request that `which` names."""
    words = ["acpmux", choices.KINDS[answer["kind"]].verb, which]
    option_id = answer["params"].get("optionId")
    if option_id is not None:
        joint = "=" if option_id.startswith("-") else " "  # argparse would take a separate word for a flag
        words.append(display.one_line(f"--option{joint}{shlex.quote(option_id)}"))
    if answer["params"].get("always"):
        words.append("--always")
    return " ".join(words)


def commands(asked: Request) -> list[str]:
    """What to run to decide a request."""
    which = f"{describe.address(asked)} {asked['requestId']}"
    answers = choices.offered(asked, asked["sessionId"])
    if needs_listing(answers):
        return [f"{_command(answer, which)}   # {label(answer)}" for answer in answers]
    fields = "".join(f" {name}=..." for name in fields_of(asked.get("schema")))
    yes = f"allow {which}" if asked["kind"] == "permission" else f"answer {which}{fields}"
    return [f"acpmux {display.one_line(yes)}   or   acpmux deny {which}"]
