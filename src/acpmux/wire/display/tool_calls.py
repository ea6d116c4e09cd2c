"""Folds what an agent says about a tool call into the call as it stands. The agents' quirks in that are all here.

A call is ACP's JSON object. A `tool_call` event announces it, `tool_call_update` events change it, and a permission
request may say more about it. Each function that takes `kind` and `data` takes those of one event in a chat's log.
wire/display/tool_text.py puts a call into words.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from acpmux.wire.display import tool_text
from acpmux.wire.framing import Json, dig

if TYPE_CHECKING:
    from acpmux.wire.display.rows import Part
    from acpmux.wire.events import Kind

UPDATES: tuple[Kind, ...] = ("tool_call", "tool_call_update")
ABOUT: tuple[Kind, ...] = (*UPDATES, "request_opened")
"""The kinds of event that can name a call."""
ENDINGS: tuple[Kind, ...] = ("turn_ended", "agent_ended")
"""The kinds of event that can cut a call off."""

_STATUSES = ("pending", "in_progress", "completed", "failed", "cancelled")
_FENCED = re.compile(r"(`{3,})\w*\n(.*)\n\1\s*", re.DOTALL)
_OUTPUT_KEYS = ("output", "formatted_output", "aggregated_output", "stdout", "error")


def _fields(kind: str, data: Mapping[str, Any]) -> Json:
    """What one event says about a call. A null says nothing, and neither does an empty list of locations."""
    if kind == "request_opened":
        # Agents put any status into a request, but the call cannot have moved on before the answer.
        given = data.get("toolCall", {})
        ignored = "status"
    else:
        given = data["params"]["update"]
        ignored = "sessionUpdate"
    fields = {key: value for key, value in given.items() if value is not None and key != ignored}
    if fields.get("locations") == []:
        del fields["locations"]
    return fields


def id_in(kind: str, data: Mapping[str, Any]) -> str | None:
    """The id of the call that an event is about. None for a question, which is about no call."""
    call_id = _fields(kind, data).get("toolCallId")
    return None if call_id is None else str(call_id)


def _diffs(call: Json) -> list[Json]:
    return [item for item in tool_text.contents(call) if item.get("type") == "diff"]


def folded(call: Json, kind: str, data: Mapping[str, Any]) -> Json:
    """The call after one more event about it. An announcement starts afresh, since an id may be used again."""
    fields = _fields(kind, data)
    if kind == "tool_call":
        return fields
    # OpenCode ends an edit with a remark in place of its diff.
    if "content" in fields and _diffs(call) and not _diffs(fields):
        fields["content"] = _diffs(call) + tool_text.contents(fields)
    return call | fields


def _items(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _subject(item: Json) -> object:
    """What a piece of content or a location is about. Of two about the same file, only the later one is kept."""
    return item.get("path") or item


def _is_quoted_copy(later: object, earlier: object) -> bool:
    """Codex's request has the whole command in quotes again, if it holds a `'` or a `$`."""
    try:
        return isinstance(later, str) and shlex.split(later) == [earlier]
    except ValueError:
        return False


def with_earlier(earlier: Json, asked: Json) -> Json:
    """All that an agent said about a call: in its permission request, and in the updates before that.

    A request need have only an id. Codex gives the diff earlier, OpenCode a command's folder, and Kimi the whole
    command, of which its request has the first 50 characters.
    """
    asked = {key: value for key, value in asked.items() if value is not None}
    call = earlier | asked
    if isinstance(earlier.get("rawInput"), dict) and isinstance(asked.get("rawInput"), dict):
        call["rawInput"] = earlier["rawInput"] | asked["rawInput"]
        if _is_quoted_copy(asked["rawInput"].get("command"), earlier["rawInput"].get("command")):
            call["rawInput"]["command"] = earlier["rawInput"]["command"]
    for key in ("content", "locations"):
        later = _items(asked.get(key))
        subjects = list(map(_subject, later))
        kept = [item for item in _items(earlier.get(key)) if _subject(item) not in subjects]
        if kept:
            call[key] = kept + later
    return call


def status_of(call: Json) -> Any:
    """One of ACP's statuses, or "cancelled". A status that we do not know counts as "in_progress"."""
    status = call.get("status", "pending")
    return status if status in _STATUSES else "in_progress"


def is_over(call: Json) -> bool:
    return status_of(call) not in ("pending", "in_progress")


def after_ending(call: Json, ending: Mapping[str, Any]) -> Json | None:
    """The call as cancelled, if this end of its turn or of its agent cuts it off.

    ACP has no status for a cancelled call, so agents leave those open. One that is still pending, perhaps because it
    was denied, never ran. Only one that runs can outlast its turn, and only if the turn completed.
    """
    goes_on = call.get("status") == "in_progress" and ending.get("status") == "completed"
    if goes_on or is_over(call):
        return None
    return call | {"status": "cancelled"}


def has_input(call: Json) -> bool:
    """Whether a call has its input yet. Agents first announce a call under a title such as "Terminal" or "bash"."""
    given = call.get("rawInput")
    return not isinstance(given, dict) or bool(given.keys() - {"cwd"})


def printed_in(kind: str, data: Mapping[str, Any]) -> str:
    """The next piece of a command's output, which Codex streams in updates that replace one another."""
    printed = dig(_fields(kind, data), "_meta", "terminal_output_delta", "data")
    return printed if isinstance(printed, str) else ""


def _raw_output(call: Json) -> str:
    raw = call.get("rawOutput")
    if not raw:
        return ""
    values = [dig(raw, key) for key in _OUTPUT_KEYS]
    texts = [value for value in values if isinstance(value, str)]
    if not texts:
        return tool_text.as_text(raw)
    return next(filter(None, texts), "")


def _unfenced(part: Part) -> Part:
    """A part without the Markdown code block in which Claude Code wraps output, since a part is plain text."""
    fenced = _FENCED.fullmatch(part["text"]) if part["kind"] == "output" else None
    return {**part, "text": fenced[2]} if fenced else part


def parts_with_result(call: Json, printed: str, *, has_pictures: bool) -> list[Part]:
    """What a call does, and what came of it. `printed` joins the pieces that `printed_in` gave."""
    parts = [_unfenced(part) for part in tool_text.parts(call)]
    # Some agents put no result into the content, or only the id of a terminal.
    has_content = has_pictures or any(item.get("type") != "terminal" for item in tool_text.contents(call))
    output = "" if has_content else printed or _raw_output(call)
    if output:
        parts.append({"kind": "output", "label": "", "text": output})
    return parts


class OpenToolCalls(dict[str, Json]):
    """The calls that are not over, by id, for someone who reads a chat's events in order."""

    def fold(self, kind: str, data: Mapping[str, Any]) -> dict[str, Json]:
        """Take in an event of any kind. Returns the calls that it changed, also those that are now over."""
        if kind in ENDINGS:
            cut_off = {call_id: after_ending(call, data) for call_id, call in self.items()}
            changed = {call_id: call for call_id, call in cut_off.items() if call}
        elif kind in ABOUT:
            changed = self._named_in(kind, data)
        else:
            return {}
        for call_id, call in changed.items():
            if is_over(call):
                self.pop(call_id, None)
            else:
                self[call_id] = call
        return changed

    def _named_in(self, kind: str, data: Mapping[str, Any]) -> dict[str, Json]:
        call_id = id_in(kind, data)
        if call_id is None:
            return {}
        call = folded(self.get(call_id, {}), kind, data)
        if call_id in self or kind == "tool_call" or "status" in call:
            return {call_id: call}
        if kind == "request_opened":
            # Gemini CLI names a call in its request first. The call is news once an update follows.
            self[call_id] = call
        # An update with no status is otherwise an afterthought about a call that is over, and must not reopen it.
        return {}
