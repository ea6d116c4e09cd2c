"""Exactly what a tool call does, for every front end. The results are not yet safe to show."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from acpmux.wire.framing import Json, dig
from acpmux.wire.text import block_text

if TYPE_CHECKING:
    from acpmux.wire.display.rows import Part

_FILE_KINDS = ("read", "edit", "delete", "move")
_PASSAGES = ("old_string", "new_string", "oldString", "newString")
_PATCHES = ("diff", "patch", "unified_diff")


def paths(call: Json) -> list[str]:
    lists = [each for each in (call.get("locations"), call.get("content")) if isinstance(each, list)]
    return list(dict.fromkeys(path for items in lists for item in items if isinstance(path := dig(item, "path"), str)))


def title_of(call: Json) -> str:
    """One line that says what is done to which file. Some agents' titles give only one of the two."""
    title, kind = str(call.get("title") or "tool call"), call.get("kind")
    if kind in _FILE_KINDS:
        names = list(dict.fromkeys(map(os.path.basename, paths(call))))
        if any(f"/{path}".endswith(f"/{title}") for path in paths(call)):
            title = f"{kind.capitalize()} {title}"
        elif names and not any(name in title for name in names):
            title = f"{title}: {', '.join(names)}"
    return " ".join(title.split())


def contents(call: Json) -> list[Json]:
    content = call.get("content")
    return [item for item in content if isinstance(item, dict)] if isinstance(content, list) else []


def _diff(item: Json) -> str:
    import difflib  # imported late, since `acpmux ls` imports this module

    old, new = (str(item.get(key) or "").replace("\r\n", "\n").removesuffix("\n") for key in ("oldText", "newText"))
    lines = difflib.unified_diff(old.split("\n") if old else [], new.split("\n") if new else [], lineterm="", n=2)
    return "\n".join(list(lines)[2:])


def _is_in_diffs(key: str, value: str, diffs: list[Json]) -> bool:
    texts = [str(item.get(side) or "") for item in diffs for side in ("oldText", "newText")]
    if key in _PATCHES:
        changes = [line for line in value.splitlines() if line[:1] in ("+", "-") and line[:4] not in ("+++ ", "--- ")]
        known = {line.strip() for text in texts for line in text.splitlines()} | {""}
        return bool(diffs and changes) and all(line[1:].strip() in known for line in changes)
    return any(value in text if key in _PASSAGES else value.strip() == text.strip() for text in texts)


def _unshown(key: str, value: Any, shown: set[str], diffs: list[Json]) -> Any:
    """An input's value without what is on the screen anyway, or None if nothing is left.

    Only a whole text counts as shown, since "rm" is also in "format".
    """
    if isinstance(value, dict):
        rest = {name: _unshown(name, each, shown, diffs) for name, each in value.items()}
        return {name: each for name, each in rest.items() if each is not None} or None
    if isinstance(value, str) and (not value or value.strip() in shown or _is_in_diffs(key, value, diffs)):
        return None
    return None if value == [] or (key, value) == ("replace_all", False) else value


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _is_words(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(word, str) for word in value)


def _command(given: Json) -> str:
    """Remove the command and its arguments from the input `given`, and return them as one command line."""
    if not (command := given.get("command")):
        return ""
    del given["command"]
    arguments = given.pop("args") if _is_words(given.get("args")) else []
    return " ".join([shlex.join(command) if _is_words(command) else as_text(command), *map(shlex.quote, arguments)])


def parts(call: Json) -> Iterator[Part]:
    """The parts of a call: its command, other input, paths and content. The content is last, since it may be cut
    short."""
    raw, title, items = call.get("rawInput"), str(call.get("title") or "").strip(), contents(call)
    given = dict(raw) if isinstance(raw, dict) else {"input": raw}
    diffs = [item for item in items if item.get("type") == "diff"]
    texts = [block_text(item.get("content")) for item in items if item.get("type") == "content"]
    named = paths(call)
    if command := _command(given):
        yield {"kind": "command", "label": "", "text": command}
    elif "\n" in title:
        # Gemini CLI gives a command only as the title, and on one line a second command would pass for arguments.
        yield {"kind": "input", "label": "", "text": title}
    # A single path is shown once. Two are shown as input too, since only the input says which is moved onto which.
    shown = {title, command, str(call.get("toolCallId")), *map(str.strip, texts), *(named if len(named) == 1 else ())}
    for key, value in (_unshown("", given, shown, diffs) or {}).items():
        yield {"kind": "input", "label": " ".join(key.split()), "text": as_text(value)}
    for path in named:
        if path != title and all(path != item.get("path") for item in diffs):
            yield {"kind": "path", "label": "", "text": path}
    for item in items:
        if item.get("type") == "diff":
            yield {"kind": "diff", "label": str(item.get("path")), "text": _diff(item)}
        elif item.get("type") == "content":
            yield {"kind": "output", "label": "", "text": block_text(item.get("content"))}
