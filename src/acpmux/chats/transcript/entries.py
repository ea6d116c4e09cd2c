"""The rows that one event makes: prompts, plans, images, notes, endings and mail."""

from __future__ import annotations

from typing import Any, Literal, cast

from acpmux.chats.transcript.clip import Clip, is_picture
from acpmux.chats.transcript.entry import Common, Entry
from acpmux.store.log import Event, StoredEvent
from acpmux.wire.events import Kind, MessageChanged, MessageReceived, MessageSent, Steered, TurnEnded, TurnStarted
from acpmux.wire.framing import dig
from acpmux.wire.results import Message
from acpmux.wire.rows import EndRow, ImageRow, MailRow, NoteRow, PlanEntry, PlanRow, PromptRow, Row
from acpmux.wire.showing import visible_json
from acpmux.wire.text import prompt_text, update_of

_STOPS = {
    "cancelled": "Cancelled.",
    "max_tokens": "The reply was cut off at the model's limit.",
    "max_turn_requests": "The turn reached the agent's limit of steps.",
    "refusal": "The model refused.",
}
_STEPS = ("in_progress", "completed")


class Prompt(Entry):
    event: StoredEvent[Literal["turn_started"], TurnStarted] | StoredEvent[Literal["steered"], Steered]

    def _make(self, chat_id: str, clip: Clip, common: Common) -> Row:
        data = self.event.data
        return PromptRow(
            prompt_id=data["promptId"],
            text=clip.text(prompt_text(block for block in data["prompt"] if not is_picture(block))),
            images=[clip.picture(block) for block in data["prompt"] if is_picture(block)],
            sender=self.event.data["sender"] if self.event.kind == "turn_started" else None,
            steered=self.event.kind == "steered",
            **common,
        )


class PlanUpdate(Entry):
    def __init__(self, event: Event) -> None:
        super().__init__(event)
        self._latest = event

    def replace(self, event: Event) -> None:
        self._latest, self.changed = event, event.seq

    def _make(self, chat_id: str, clip: Clip, common: Common) -> Row:
        listed = update_of(self._latest.data).get("entries")
        entries: list[PlanEntry] = [
            {
                "text": clip.text(str(dig(each, "content") or "")),
                "status": each["status"] if dig(each, "status") in _STEPS else "pending",
            }
            for each in (listed if isinstance(listed, list) else ())
            if clip.has_room()
        ]
        return PlanRow(entries=entries, **common)


class Image(Entry):
    def _make(self, chat_id: str, clip: Clip, common: Common) -> Row:
        return ImageRow(image=clip.picture(update_of(self.event.data)["content"]), **common)


class Note(Entry):
    KINDS: tuple[Kind, ...] = ("note", "notice", "setting_changed", "hold_changed")

    def said(self) -> tuple[str, str] | None:
        """Its reason and its text."""
        event = self.event
        if event.kind == "note":
            return event.data["reason"], event.data["message"]
        if event.kind == "turn_started":
            return "turn.own", "The agent went on by itself."
        if event.kind == "notice":
            notice = update_of(event.data)
            return "agent.notice", f"{notice.get('title')} {notice.get('description') or ''}".strip()
        # The mode and the model are set again at every wake, which is no news.
        if event.kind == "setting_changed" and event.data.get("key") in ("policy", "memory") and "value" in event.data:
            return "setting.changed", f"The {event.data['key']} is now {event.data['value']}."
        if event.kind == "hold_changed" and "held" in event.data:
            return "hold.changed", "You took this chat over." if event.data["held"] else "You handed this chat back."
        return None

    def _make(self, chat_id: str, clip: Clip, common: Common) -> Row:
        reason, text = self.said() or ("", "")
        return NoteRow(reason=clip.line(reason), text=clip.text(text), **common)


class TurnEnd(Entry):
    event: StoredEvent[Any, TurnEnded]

    def _make(self, chat_id: str, clip: Clip, common: Common) -> Row:
        data = self.event.data
        error, stop = data["error"], data["stopReason"] and clip.line(data["stopReason"])
        if error:
            error = error | {"message": clip.text(error["message"])}
            text = error["message"]
        else:
            cause = "cancelled" if data["status"] == "cancelled" else stop
            text = "" if cause is None or cause == "end_turn" else _STOPS.get(cause, f"The turn ended: {cause}.")
        status = data["status"]
        return EndRow(prompt_id=data["promptId"], status=status, stop_reason=stop, error=error, text=text, **common)


class Mail(Entry):
    KINDS: tuple[Kind, ...] = ("message_received", "message_sent")
    event: StoredEvent[Any, MessageReceived] | StoredEvent[Any, MessageSent]

    def __init__(self, event: Event) -> None:
        super().__init__(event)
        self.message: dict[str, Any] = dict(self.event.data["message"])

    def change(self, event: StoredEvent[Any, MessageChanged]) -> None:
        self.message.update(state=event.data["state"], reason=event.data.get("reason"))
        self.message.pop("advice", None)
        self.changed = event.seq

    def _make(self, chat_id: str, clip: Clip, common: Common) -> Row:
        message, incoming = cast(Message, visible_json(self.message)), self.event.kind == "message_received"
        # In a fork or an import it is another chat's mail, which a reply cannot reach and an unsend would.
        is_own = self.message["to" if incoming else "from"] == chat_id
        if not is_own and message["state"] in ("queued", "held"):
            message.update({"state": "failed" if incoming else "queued", "reason": "left_with_the_original"})
        stands = is_own and message["kind"] == "message" and message["state"] in ("queued", "held", "delivered")
        reply = None
        if incoming and stands and (sender := message["from"]):
            reply = {"sessionId": chat_id, "to": sender, "replyTo": message["id"], "threadId": message["threadId"]}
        can_unsend = stands and message["state"] != "delivered"
        return MailRow(incoming=incoming, message=message, reply=reply, can_unsend=can_unsend, **common)
