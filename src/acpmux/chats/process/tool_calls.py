"""The tool calls that an agent has open. They keep it awake, and fill in its permission requests."""

from __future__ import annotations

from acpmux.store.log import Event
from acpmux.wire.events import Kind
from acpmux.wire.framing import Json
from acpmux.wire.text import update_of


class OpenToolCalls(dict[str, Json]):
    KINDS: tuple[Kind, ...] = ("tool_call", "tool_call_update", "turn_ended")

    def see(self, event: Event) -> None:
        if event.kind == "turn_ended":
            # v1 has no status for a cancelled call, so agents leave those open. One that was still pending,
            # or denied, never ran.
            running = event.data["status"] == "completed"
            for call_id in [key for key, call in self.items() if not running or call.get("status") != "in_progress"]:
                del self[call_id]
            return
        update = update_of(event.data)
        call_id = str(update.get("toolCallId"))
        if update.get("status") in ("completed", "failed"):
            self.pop(call_id, None)
        elif event.kind == "tool_call" or call_id in self or update.get("status"):
            fields = {key: value for key, value in update.items() if value is not None and key != "sessionUpdate"}
            self[call_id] = self.get(call_id, {}) | fields


def _items(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _subject(item: Json) -> object:
    """Two diffs of one file, or two mentions of one place, say the same, and the later one is right."""
    return item.get("path") or item


def with_earlier(earlier: Json, asked: Json) -> Json:
    """All that an agent said about a call: in its request, and in the updates before it.

    A request need hold only an id. Codex gives the diff earlier, OpenCode a command's folder, and Kimi the whole
    command, of which its request has the first 50 characters.
    """
    asked = {key: value for key, value in asked.items() if value is not None}
    call = earlier | asked
    if isinstance(earlier.get("rawInput"), dict) and isinstance(asked.get("rawInput"), dict):
        call["rawInput"] = earlier["rawInput"] | asked["rawInput"]
    for key in ("content", "locations"):
        later = _items(asked.get(key))
        subjects = list(map(_subject, later))
        kept = [item for item in _items(earlier.get(key)) if _subject(item) not in subjects]
        if kept:
            call[key] = kept + later
    return call
