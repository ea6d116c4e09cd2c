"""One change to a chat, gathered in memory so that it is stored whole or not at all.

This is where the state machine's effects become events, rows and frames for the agent.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Literal, overload

from msgspec.structs import replace

from acpmux.agents.offer import AgentCapabilities
from acpmux.chats import turn
from acpmux.chats import turn_events as on
from acpmux.chats.process import mcp_server
from acpmux.chats.requests import cursor_requests
from acpmux.store.chats import ChatProgress, ChatRows, Record, pack
from acpmux.store.log import Event, StoredEvent
from acpmux.store.mail import MailEntry
from acpmux.store.prompts import WaitingPrompt
from acpmux.wire import events, framing
from acpmux.wire.errors import cancelled
from acpmux.wire.framing import Json
from acpmux.wire.methods.mail import Letter
from acpmux.wire.results import Delivery

_OWN_TURN = "[The agent went on by itself.]"
"""It stands where a prompt would, for readers that know only turns with prompts."""


def rpc_id(prompt_id: str) -> str:
    """The id of a turn's `session/prompt`. Derived, so that any later daemon knows the response."""
    return f"turn-{prompt_id}"


class Change:
    def __init__(self, rows: ChatRows, record: Record, state: turn.State, progress: ChatProgress, synced: bool) -> None:
        self._rows = rows
        self.record = self._record_before = record
        self.state = self._state_before = state
        self.progress = replace(progress)
        self.synced = synced
        self.offer: AgentCapabilities | None = None
        self.now = time.time()
        self.events: list[Event] = []
        self.frames: list[tuple[int, bytes]] = []
        self.writes: list[Callable[[], None]] = []
        self._accepted: dict[str, WaitingPrompt] = {}
        self._sends_mail = False
        self._received: dict[str, MailEntry] = {}

    def write(self, *, everything: bool = False) -> None:
        """Inside a transaction. With `everything`, the record and state that it began from are not stored yet."""
        rows = self._rows
        if everything or self.state is not self._state_before:
            self.progress.state = pack(self.state)
        rows.log.append(self.events)
        if self.frames:
            rows.outbox.add(self.frames)
        for write in self.writes:
            write()
        if everything or self.record is not self._record_before:
            rows.save_record(self.record)
        if self.offer:
            rows.save_offer(self.offer.data)
        rows.save_progress(self.progress)

    @overload
    def log(self, kind: events.FrameKind, data: Json | None, raw: bytes) -> int: ...
    @overload
    def log(self, kind: Literal["agent_started"], data: events.AgentStarted) -> int: ...
    @overload
    def log(self, kind: Literal["agent_ended"], data: events.AgentEnded) -> int: ...
    @overload
    def log(self, kind: Literal["agent_noise"], data: events.AgentNoise) -> int: ...
    @overload
    def log(self, kind: Literal["prompt_queued"], data: events.PromptQueued) -> int: ...
    @overload
    def log(self, kind: Literal["prompt_removed"], data: events.PromptRemoved) -> int: ...
    @overload
    def log(self, kind: Literal["queue_reordered"], data: events.QueueReordered) -> int: ...
    @overload
    def log(self, kind: Literal["turn_started"], data: events.TurnStarted) -> int: ...
    @overload
    def log(self, kind: Literal["turn_ended"], data: events.TurnEnded) -> int: ...
    @overload
    def log(self, kind: Literal["cancel_sent"], data: events.CancelSent) -> int: ...
    @overload
    def log(self, kind: Literal["steer_sent"], data: events.SteerSent) -> int: ...
    @overload
    def log(self, kind: Literal["steered"], data: events.Steered) -> int: ...
    @overload
    def log(self, kind: Literal["request_opened"], data: events.RequestOpened) -> int: ...
    @overload
    def log(self, kind: Literal["request_closed"], data: events.RequestClosed) -> int: ...
    @overload
    def log(self, kind: Literal["message_received"], data: events.MessageReceived) -> int: ...
    @overload
    def log(self, kind: Literal["message_sent"], data: events.MessageSent) -> int: ...
    @overload
    def log(self, kind: Literal["message_changed"], data: events.MessageChanged) -> int: ...
    @overload
    def log(self, kind: Literal["mail_held"], data: events.MailHeld) -> int: ...
    @overload
    def log(self, kind: Literal["hold_changed"], data: events.HoldChanged) -> int: ...
    @overload
    def log(self, kind: Literal["status_changed"], data: events.StatusChanged) -> int: ...
    @overload
    def log(self, kind: Literal["setting_changed"], data: events.SettingChanged) -> int: ...
    @overload
    def log(self, kind: Literal["renamed"], data: events.Renamed) -> int: ...
    @overload
    def log(self, kind: Literal["tags_changed"], data: events.TagsChanged) -> int: ...
    @overload
    def log(self, kind: Literal["draft_changed"], data: events.DraftChanged) -> int: ...
    @overload
    def log(self, kind: Literal["freeze_begun"], data: events.FreezeBegun) -> int: ...
    @overload
    def log(self, kind: Literal["moved"], data: events.Moved) -> int: ...
    @overload
    def log(self, kind: Literal["note"], data: events.Note) -> int: ...

    def log(self, kind: events.Kind, data: Mapping[str, object] | None, raw: bytes | None = None) -> int:
        """Add an event to the log, and return its number. An agent's frame is stored as its `raw` bytes."""
        seq = self.progress.last_seq = self.progress.last_seq + 1
        event: StoredEvent[Any, Any] = StoredEvent(seq, self.now, kind, raw or framing.dump(data), data)
        self.events.append(event)
        return seq

    def note(self, reason: str, message: str) -> None:
        """Tell the person something that is no failure."""
        self.log("note", {"reason": reason, "message": message})

    def log_status(self) -> None:
        self.log("status_changed", {"status": self.state.status, "error": self.state.failure})

    def touch(self) -> None:
        self.progress.active_at = self.now

    def update(self, **fields: Any) -> None:
        self.record = replace(self.record, **fields)

    def tell_agent(self, frame: bytes) -> None:
        """Send a frame exactly once, after the commit, whichever daemon gets to do it."""
        self.progress.last_frame += 1
        self.frames.append((self.progress.last_frame, frame))

    def accept(self, prompt_id: str, sender: str | None, content: list[Json]) -> None:
        self._add(prompt_id, sender, content)
        if not sender:
            self.writes.append(self._rows.mail.reset_counts)
        self.apply(on.Prompted(on.Queued(prompt_id, by_person=sender is None)))

    def queue_mail(self, letter: Letter, envelope: str, *, at_once: bool = True) -> None:
        self._add(letter.id, letter.sender, [{"type": "text", "text": envelope}])
        self.apply(on.Prompted(on.Queued(letter.id, False, not letter.alone, letter.kind == "message"), at_once))

    def _add(self, prompt_id: str, sender: str | None, content: list[Json]) -> None:
        seq = self.log("prompt_queued", {"promptId": prompt_id, "sender": sender})
        self._accepted[prompt_id] = WaitingPrompt(sender, content)
        self.writes.append(lambda: self._rows.prompts.add(prompt_id, sender, content, seq))
        self.touch()

    @property
    def owes_mail(self) -> bool:
        return self._sends_mail or any(entry.due for entry in self._received.values())

    def know(self, entries: Iterable[MailEntry]) -> None:
        """Of messages that are stored only with this change."""
        self._received |= {entry.letter.id: entry for entry in entries if not entry.sent}

    def file(self, entry: MailEntry) -> None:
        """Put a message in the chat's mailbox."""
        self.know([entry])
        self._sends_mail |= entry.sent and bool(entry.due)
        self.writes.append(partial(self._rows.mail.update, entry))

    def settle(self, entry: MailEntry, state: Delivery, reason: str | None = None) -> MailEntry:
        seq = self.log("message_changed", {"id": entry.letter.id, "state": state, "reason": reason})
        read_at = seq if state == "delivered" and not entry.sent else entry.read_at
        self.file(after := replace(entry.settled(state, reason), read_at=read_at))
        return after

    def message(self, prompt_id: str) -> MailEntry | None:
        if not prompt_id.startswith("msg_"):
            return None
        return self._received.get(prompt_id) or self._rows.mail.get(prompt_id, sent=False)

    def apply(self, event: on.Event) -> None:
        self.state, effects = turn.step(self.state, event)
        for effect in effects:
            self.touch()
            match effect:
                case on.BeginTurn(prompt_id, send, joined):
                    self._begin_turn(prompt_id, send, joined)
                case on.BeginOwnTurn(turn_id):
                    self._begin_own_turn(turn_id)
                case on.EndTurn():
                    self._end_turn(effect)
                case on.DropPrompt(prompt_id):
                    self.drop(prompt_id)
                case on.SendCancel():
                    self.log("cancel_sent", {})
                    self.tell_agent(framing.notification("session/cancel", {"sessionId": self.record.agent_session}))
                case on.CloseRequest():
                    self._close_request(effect)

    def drop(self, prompt_id: str) -> None:
        """For a prompt that has left the queue without a turn."""
        if not (message := self.message(prompt_id)):
            self.mark_removed(prompt_id)
            return
        message = self.settle(message, "unsent") if message.state == "queued" else message
        self.log("prompt_removed", {"promptId": prompt_id, "status": "removed", "delivery": message.state})
        self.writes.append(partial(self._rows.prompts.forget, prompt_id))  # one that is held is queued again later

    def mark_removed(self, prompt_id: str) -> None:
        """Record that a prompt will never run. Its row stays, so that its id cannot be used again."""
        seq = self.log("prompt_removed", {"promptId": prompt_id, "status": "removed"})
        self.writes.append(partial(self._rows.prompts.finish, prompt_id, "removed", seq))

    def _waiting(self, prompt_id: str) -> WaitingPrompt:
        return self._accepted.get(prompt_id) or self._rows.prompts.waiting(prompt_id)

    def _begin_turn(self, prompt_id: str, send: bool, joined: tuple[str, ...]) -> None:
        # Or after a power cut the queue would still hold a prompt that the agent had got.
        self.synced = True
        sender, content = self._waiting(prompt_id)
        if joined:
            envelopes = (self._waiting(each).content[0]["text"] for each in (prompt_id, *joined))
            content = [{"type": "text", "text": "\n\n".join(envelopes)}]
        messages = list(filter(None, map(self.message, (prompt_id, *joined))))
        state: Delivery = "delivered" if send else "failed"
        started: events.TurnStarted = {"promptId": prompt_id, "sender": sender, "prompt": content}
        if messages:
            started["messages"] = [{**message.shown(), "state": state} for message in messages]
        seq = self.log("turn_started", started)
        self.writes.append(lambda: self._rows.prompts.start(prompt_id, seq))
        self.writes += [partial(self._rows.prompts.forget, each) for each in joined]
        for message in messages:
            self.settle(message, state, None if send else "cancelled")
        if send:
            self._send_prompt(prompt_id, content)

    def _begin_own_turn(self, turn_id: str) -> None:
        # It goes on from the turn before, so its result is for whoever asked for that one.
        before = next(self._rows.prompts.turns(), None)
        sender = before.sender if before else None
        label = [{"type": "text", "text": _OWN_TURN}]
        seq = self.log("turn_started", {"promptId": turn_id, "sender": sender, "prompt": label, "own": True})
        self.writes.append(partial(self._rows.prompts.add, turn_id, sender, label, seq))
        self.writes.append(partial(self._rows.prompts.start, turn_id, seq))

    def _send_prompt(self, prompt_id: str, content: list[Json]) -> None:
        if not self.record.agent_has_memory and not mcp_server.takes_system_prompt(
            AgentCapabilities(self._rows.offer())
        ):
            self.update(notice="\n".join(filter(None, [mcp_server.INTRODUCTION, self.record.notice])))
        # A notice before a slash command would make plain text of it, so that waits for the next prompt.
        notice = None if str(content[0].get("text")).startswith("/") else self.record.notice
        blocks = [{"type": "text", "text": text} for text in (self.record.recap, notice) if text] + content
        params = {"sessionId": self.record.agent_session, "prompt": blocks}
        self.tell_agent(framing.request(rpc_id(prompt_id), "session/prompt", params))
        if notice or not self.record.agent_has_memory:
            self.update(agent_has_memory=True, notice=None if notice else self.record.notice)

    def _end_turn(self, effect: on.EndTurn) -> None:
        ended: events.TurnEnded = {
            "promptId": effect.prompt_id,
            "status": effect.status,
            "stopReason": effect.stop_reason,
            "error": effect.error,
        }
        if effect.void:
            self.log("turn_ended", {**ended, "void": True})
            self.writes.append(partial(self._rows.prompts.forget, effect.prompt_id))
            return
        seq = self.log("turn_ended", ended)
        self.writes.append(partial(self._rows.prompts.finish, effect.prompt_id, effect.status, seq))
        if effect.status == "completed" and self.record.recap:
            self.update(recap=None)

    def end_steering(self, steered: events.Steered) -> None:
        """Record what became of a steering prompt that gets no turn of its own."""
        seq = self.log("steered", steered)
        self.writes.append(partial(self._rows.prompts.finish, steered["promptId"], steered["status"], seq))

    def _close_request(self, effect: on.CloseRequest) -> None:
        request = effect.request
        self.log("request_closed", {"requestId": request.id, "result": effect.result, "by": effect.by})
        if effect.result is None:
            self.tell_agent(framing.refusal(request.agent_id, cancelled()))
        else:
            result = cursor_requests.result_for(request.method, effect.result)
            self.tell_agent(framing.response(request.agent_id, result))
