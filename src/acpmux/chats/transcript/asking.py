"""Permission requests and questions, with the ways to decide them and what was decided."""

from __future__ import annotations

from typing import Any, Literal

from acpmux.chats.transcript.clip import Clip
from acpmux.chats.transcript.entry import Common, Entry
from acpmux.store.log import StoredEvent
from acpmux.wire.display import choices, tool_text
from acpmux.wire.display.forms import choices_of, fields_of
from acpmux.wire.display.rows import Answer, Field, Part, RequestRow
from acpmux.wire.events import RequestClosed, RequestOpened
from acpmux.wire.framing import Json, dig

_OUTCOMES: dict[str, Any] = {
    "allow_once": "allowed",
    "allow_always": "allowed_always",
    "reject_once": "denied",
    "reject_always": "denied",
    "accept": "answered",
    "decline": "declined",
}
_FIELD_KINDS: dict[str, Literal["number", "boolean"]] = {"integer": "number", "number": "number", "boolean": "boolean"}


def _answers(asked: RequestOpened, chat_id: str, clip: Clip) -> list[Answer]:
    return [{**answer, "name": clip.line(answer["name"])} for answer in choices.offered(asked, chat_id)]


def _field_kind(spec: Json) -> Literal["text", "number", "boolean", "one", "many"]:
    schema_type = str(spec.get("type"))
    if choices_of(spec):
        return "many" if schema_type == "array" else "one"
    return _FIELD_KINDS.get(schema_type, "text")


def _field(name: str, spec: Json, required: Any, clip: Clip) -> Field:
    """One field of a question's form, from its JSON Schema."""
    default = spec.get("default")
    is_list = isinstance(default, list) and all(isinstance(value, str) for value in default)
    return {
        "name": name,
        "label": clip.line(spec.get("title") or name),
        "description": clip.text(str(spec.get("description") or "")),
        "kind": _field_kind(spec),
        "required": name in (required or ()),
        "default": default if is_list or isinstance(default, str | int | float) else None,
        "choices": [{"value": value, "label": clip.line(label)} for value, label in choices_of(spec).items()],
    }


class RequestEntry(Entry):
    """A permission request or a question, and once it is closed, how it was decided."""

    event: StoredEvent[Any, RequestOpened]
    closing: RequestClosed | None = None

    def close(self, event: StoredEvent[Any, RequestClosed]) -> None:
        self.closing = event.data
        self.changed = event.seq

    @property
    def outcome(self) -> Any:
        if not self.closing:
            return "open"
        chosen = dig(self.closing, "result", "outcome", "optionId")
        for option in self.event.data["options"]:
            if option["optionId"] == chosen:
                return _OUTCOMES.get(option["kind"], "cancelled")
        # A question has no options, and is closed with an action.
        return _OUTCOMES.get(str(dig(self.closing, "result", "action")), "cancelled")

    @property
    def was_allowed_at_once(self) -> bool:
        """Whether the policy allowed it as it came. It then needs no row, since its tool call's row says all."""
        return self.changed == self.id + 1 and dig(self.closing, "by") == "policy" and "allowed" in self.outcome

    def _make(self, chat_id: str, clip: Clip, common: Common) -> RequestRow:
        asked = self.event.data
        call = asked.get("toolCall")
        schema = asked.get("schema")
        content = dig(self.closing, "result", "content")
        reason = dig(self.closing, "reason")
        given: list[Part] = [
            {"kind": "input", "label": name, "text": tool_text.as_text(value)}
            for name, value in (content.items() if isinstance(content, dict) else ())
        ]
        return RequestRow(
            request_id=asked["requestId"],
            asks=asked["kind"],
            # The title is not cut to a line's length, since it may be all that the agent gives of a command.
            title=clip.text(asked["title"] if call is None else tool_text.title_of(call)),
            url=clip.text(asked["url"]) if "url" in asked else None,
            parts=clip.parts(tool_text.parts(call or {})),
            fields=[_field(name, spec, dig(schema, "required"), clip) for name, spec in fields_of(schema).items()],
            answers=[] if self.closing else _answers(asked, chat_id, clip),
            outcome=self.outcome,
            by=dig(self.closing, "by"),
            given=clip.parts(given),
            reason=clip.text(str(reason)) if reason else None,
            **common,
        )
