"""The rows that one event makes: prompts, plans, images, notes, endings and mail."""

from __future__ import annotations

from typing import Any, Literal, cast

from acpmux.chats.transcript.clip import Clip, is_picture
from acpmux.chats.transcript.entry import Common, Entry
from acpmux.store.log import Event, StoredEvent
from acpmux.wire.display.rows import EndRow, ImageRow, MailRow, NoteRow, PlanEntry, PlanRow, PromptRow, Row
from acpmux.wire.display.showing import visible_json
from acpmux.wire.events import Kind, MessageChanged, MessageReceived, MessageSent, Steered, TurnEnded, TurnStarted
from acpmux.wire.framing import dig
from acpmux.wire.results import Message
from acpmux.wire.text import prompt_text, update_of

_STOPS = {
    "cancelled": "Cancelled.",
    "max_tokens": "The reply was cut off at the model's limit.",
    "max_turn_requests": "The turn reached the agent's limit of steps.",
    "refusal": "The model refused.",
}
_STEPS = ("in_progress", "completed")


class Prompt(Entry):
    """A prompt that started a turn, or was steered into one."""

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
    """The agent's plan. Updates that follow each other directly share one row, which shows the latest."""

    def __init__(self, event: Event) -> None:
        super().__init__(event)
        self._latest = event

    def replace(self, event: Event) -> None:
        self._latest = event
        self.changed = event.seq

    def _make(self, chat_id: str, clip: Clip, common: Common) -> Row:
        listed = update_of(self._latest.data).get("entries")
        entries: list[PlanEntry] = []
        for step in listed if isinstance(listed, list) else ():
            if clip.has_room():
                text = clip.text(str(dig(step, "content") or ""))
                status = dig(step, "status")
                entries.append({"text": text, "status": status if status in _STEPS else "pending"})
        return PlanRow(entries=entries, **common)


class Image(Entry):
    """A picture in a reply or a thought."""

    def _make(self, chat_id: str, clip: Clip, common: Common) -> Row:
        return ImageRow(image=clip.picture(update_of(self.event.data)["content"]), **common)


class Note(Entry):
    """A remark by acpmux, or a notice from the agent."""

    KINDS: tuple[Kind, ...] = ("note", "notice", "setting_changed", "hold_changed")

    def said(self) -> tuple[str, str] | None:
        """The note's reason and text, or None if the event is not worth a row."""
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
    """The end of a turn, with a sentence on why if it did not simply complete."""

    event: StoredEvent[Any, TurnEnded]

    def _make(self, chat_id: str, clip: Clip, common: Common) -> Row:
        data = self.event.data
        error = data["error"]
        stop = data["stopReason"] and clip.line(data["stopReason"])
        if error:
            error = error | {"message": clip.text(error["message"])}
            text = error["message"]
        elif data["status"] == "cancelled":
            text = _STOPS["cancelled"]
        elif stop is None or stop == "end_turn":
            text = ""
        else:
            text = _STOPS.get(stop, f"The turn ended: {stop}.")
        status = data["status"]
        return EndRow(prompt_id=data["promptId"], status=status, stop_reason=stop, error=error, text=text, **common)


class Mail(Entry):
    """A message that the chat sent or received, in its latest state."""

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
        message = cast(Message, visible_json(self.message))
        incoming = self.event.kind == "message_received"
        # A fork or an import shows the original chat's mail. It must offer no reply, which could not be sent, and no
        # unsend, which would take back the original's message.
        is_own = self.message["to" if incoming else "from"] == chat_id
        if not is_own and message["state"] in ("queued", "held"):
            message.update({"state": "failed" if incoming else "queued", "reason": "left_with_the_original"})
        is_live = is_own and message["kind"] == "message" and message["state"] in ("queued", "held", "delivered")
        reply = None
        sender = message["from"]
        if incoming and is_live and sender:
            reply = {"sessionId": chat_id, "to": sender, "replyTo": message["id"], "threadId": message["threadId"]}
        can_unsend = is_live and message["state"] != "delivered"
        return MailRow(incoming=incoming, message=message, reply=reply, can_unsend=can_unsend, **common)
