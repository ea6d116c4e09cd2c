"""Permission requests and questions, with the ways to decide them and what was decided."""

from __future__ import annotations

from typing import Any, Literal

from acpmux.chats.transcript.clip import Clip
from acpmux.chats.transcript.entry import Common, Entry
from acpmux.store.log import StoredEvent
from acpmux.wire import methods, tool_text
from acpmux.wire.events import RequestClosed, RequestOpened
from acpmux.wire.forms import choices_of, fields_of
from acpmux.wire.framing import Json, dig
from acpmux.wire.rows import Answer, Field, Part, RequestRow

_KINDS = ("allow_once", "allow_always", "reject_once", "reject_always")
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
    def answer(kind: Any, name: str, **more: object) -> Answer:
        method = methods.ANSWER if kind == "submit" else methods.ALLOW if kind.startswith("allow") else methods.DENY
        params = {"sessionId": chat_id, "requestId": asked["requestId"], **more}
        return {"kind": kind, "name": clip.line(name), "method": method.name, "params": params}

    if asked["kind"] == "question":
        return [answer("submit", "Done" if "url" in asked else "Answer"), answer("decline", "Decline")]
    options = [each for each in asked["options"] if each["kind"] in _KINDS]
    answers, kinds = (
        [answer(o["kind"], o["name"], optionId=o["optionId"]) for o in options],
        {o["kind"] for o in options},
    )
    if "allow_once" in kinds and "allow_always" not in kinds:  # the daemon then remembers it
        answers.append(answer("allow_always", "Always allow", always=True))
    if kinds.isdisjoint(("reject_once", "reject_always")):
        answers.append(answer("reject_once", "Deny"))
    return sorted(answers, key=lambda each: _KINDS.index(each["kind"]))


def _field(name: str, spec: Json, required: Any, clip: Clip) -> Field:
    choices, kind, default = choices_of(spec), str(spec.get("type")), spec.get("default")
    is_list = isinstance(default, list) and all(isinstance(each, str) for each in default)
    return {
        "name": name,
        "label": clip.line(spec.get("title") or name),
        "description": clip.text(str(spec.get("description") or "")),
        "kind": ("many" if kind == "array" else "one") if choices else _FIELD_KINDS.get(kind, "text"),
        "required": name in (required or ()),
        "default": default if is_list or isinstance(default, str | int | float) else None,
        "choices": [{"value": value, "label": clip.line(label)} for value, label in choices.items()],
    }


class Asking(Entry):
    event: StoredEvent[Any, RequestOpened]
    closing: RequestClosed | None = None

    def close(self, event: StoredEvent[Any, RequestClosed]) -> None:
        self.closing, self.changed = event.data, event.seq

    @property
    def outcome(self) -> Any:
        if not self.closing:
            return "open"
        chosen = dig(self.closing, "result", "outcome", "optionId")
        kinds = (each["kind"] for each in self.event.data["options"] if each["optionId"] == chosen)
        return _OUTCOMES.get(str(next(kinds, dig(self.closing, "result", "action"))), "cancelled")

    @property
    def was_waved_through(self) -> bool:
        """The policy allowed it at once, so its tool call's row says all."""
        return self.changed == self.id + 1 and dig(self.closing, "by") == "policy" and "allowed" in self.outcome

    def _make(self, chat_id: str, clip: Clip, common: Common) -> RequestRow:
        asked, content = self.event.data, dig(self.closing, "result", "content")
        call, schema = asked.get("toolCall"), asked.get("schema")
        given: list[Part] = [
            {"kind": "input", "label": name, "text": tool_text.as_text(value)}
            for name, value in (content.items() if isinstance(content, dict) else ())
        ]
        return RequestRow(
            request_id=asked["requestId"],
            asks=asked["kind"],
            # Not cut to a line's length, since the title may be all that the agent gives of a command.
            title=clip.text(asked["title"] if call is None else tool_text.title_of(call)),
            url=clip.text(asked["url"]) if "url" in asked else None,
            parts=clip.parts(tool_text.parts(call or {})),
            fields=[_field(name, spec, dig(schema, "required"), clip) for name, spec in fields_of(schema).items()],
            answers=[] if self.closing else _answers(asked, chat_id, clip),
            outcome=self.outcome,
            by=dig(self.closing, "by"),
            given=clip.parts(given),
            **common,
        )
