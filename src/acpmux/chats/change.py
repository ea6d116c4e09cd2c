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
from acpmux.chats.prompts import prefaces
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
"""The stand-in for the prompt of a turn that the agent began, since clients expect every turn to have one."""


def rpc_id(prompt_id: str) -> str:
    """The JSON-RPC id of a turn's `session/prompt`. It is derived, so that any daemon knows the response."""
    return f"turn-{prompt_id}"


class Change:
    """The new record and state of a chat, with the events, rows and frames that go with them.

    Nothing is stored or sent until `write`. So `_rows` still shows the chat as it was before, and what a later step of
    the same change must see is also kept in `_accepted` and `_received`.
    """

    def __init__(self, rows: ChatRows, record: Record, state: turn.State, progress: ChatProgress, synced: bool) -> None:
        self._rows = rows
        self.record = self._record_before = record
        self.state = self._state_before = state
        self.progress = replace(progress)
        self.synced = synced
        self.offer: AgentCapabilities | None = None
        """The agent's new capabilities and settings, or None if they are unchanged."""
        self.now = time.time()
        self.events: list[Event] = []
        self.frames: list[tuple[int, bytes]] = []
        self.writes: list[Callable[[], None]] = []
        """Further writes to the store, which run in the same transaction."""
        self._accepted: dict[str, WaitingPrompt] = {}
        self._sends_mail = False
        self._received: dict[str, MailEntry] = {}

    def write(self, *, everything: bool = False) -> None:
        """Store the change. Call this inside a transaction.

        The record and state are written only if they changed. Pass `everything` if those that the change began with are
        not stored yet.
        """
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
        """Log a message for the person that does not fail the chat. `reason` names it for programs."""
        self.log("note", {"reason": reason, "message": message})

    def log_status(self) -> None:
        self.log("status_changed", {"status": self.state.status, "error": self.state.failure})

    def touch(self) -> None:
        """Count this change as activity, which puts off the agent's sleep."""
        self.progress.active_at = self.now

    def update(self, **fields: Any) -> None:
        """Set fields of the chat's record."""
        self.record = replace(self.record, **fields)

    def tell_agent(self, frame: bytes) -> None:
        """Put a frame in the outbox. After the commit it reaches the agent exactly once, even across a restart."""
        self.progress.last_frame += 1
        self.frames.append((self.progress.last_frame, frame))

    def accept(self, prompt_id: str, sender: str | None, content: list[Json]) -> None:
        """Queue a prompt. One from the person also resets the counts of the mail guard."""
        self._add(prompt_id, sender, content)
        if not sender:
            self.writes.append(self._rows.mail.reset_counts)
        self.apply(on.Prompted(on.Queued(prompt_id, by_person=sender is None)))

    def queue_mail(self, letter: Letter, envelope: str, *, at_once: bool = True) -> None:
        """Queue a message as a prompt. Pass `at_once=False` if more follow that should share its turn."""
        self._add(letter.id, letter.sender, [{"type": "text", "text": envelope}])
        queued = on.Queued(letter.id, by_person=False, joins=not letter.alone, wakes=letter.kind == "message")
        self.apply(on.Prompted(queued, at_once))

    def _add(self, prompt_id: str, sender: str | None, content: list[Json]) -> None:
        seq = self.log("prompt_queued", {"promptId": prompt_id, "sender": sender})
        self._accepted[prompt_id] = WaitingPrompt(sender, content)
        self.writes.append(lambda: self._rows.prompts.add(prompt_id, sender, content, seq))
        self.touch()

    @property
    def owes_mail(self) -> bool:
        """Whether the change gives the courier work: a message to send, or a delivery to report."""
        return self._sends_mail or any(entry.due for entry in self._received.values())

    def know(self, entries: Iterable[MailEntry]) -> None:
        """Let `message` find received messages that are not in the store yet, because this change stores them."""
        self._received |= {entry.letter.id: entry for entry in entries if not entry.sent}

    def file(self, entry: MailEntry) -> None:
        """Put a message in the chat's mailbox, or update it there."""
        self.know([entry])
        self._sends_mail |= entry.sent and bool(entry.due)
        self.writes.append(partial(self._rows.mail.update, entry))

    def settle(self, entry: MailEntry, state: Delivery, reason: str | None = None) -> MailEntry:
        """Give a message a new state of delivery, and return its new entry."""
        seq = self.log("message_changed", {"id": entry.letter.id, "state": state, "reason": reason})
        read_at = seq if state == "delivered" and not entry.sent else entry.read_at
        settled = replace(entry.settled(state, reason), read_at=read_at)
        self.file(settled)
        return settled

    def message(self, prompt_id: str) -> MailEntry | None:
        """The received message that a queued prompt stands for, or None for an ordinary prompt."""
        if not prompt_id.startswith("msg_"):
            return None
        return self._received.get(prompt_id) or self._rows.mail.get(prompt_id, sent=False)

    def apply(self, event: on.Event) -> None:
        """Give the turn machine an event, and turn its effects into events, rows and frames."""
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
        """Record that a prompt or a message has left the queue without a turn."""
        message = self.message(prompt_id)
        if not message:
            self.mark_removed(prompt_id)
            return
        if message.state == "queued":
            message = self.settle(message, "unsent")
        self.log("prompt_removed", {"promptId": prompt_id, "status": "removed", "delivery": message.state})
        # Delete the row, since a held message is queued again later under the same id.
        self.writes.append(partial(self._rows.prompts.forget, prompt_id))

    def mark_removed(self, prompt_id: str) -> None:
        """Record that a prompt will never run. Its row stays, so that its id cannot be used again."""
        seq = self.log("prompt_removed", {"promptId": prompt_id, "status": "removed"})
        self.writes.append(partial(self._rows.prompts.finish, prompt_id, "removed", seq))

    def _waiting(self, prompt_id: str) -> WaitingPrompt:
        return self._accepted.get(prompt_id) or self._rows.prompts.waiting(prompt_id)

    def _begin_turn(self, prompt_id: str, send: bool, joined: tuple[str, ...]) -> None:
        """Start a prompt's turn. `joined` are the further messages that share it."""
        # Sync this commit. Otherwise a power cut could leave a prompt in the queue that the agent already has, and it
        # would run twice.
        self.synced = True
        sender, content = self._waiting(prompt_id)
        if joined:
            envelopes = (self._waiting(mail_id).content[0]["text"] for mail_id in (prompt_id, *joined))
            content = [{"type": "text", "text": "\n\n".join(envelopes)}]
        messages = list(filter(None, map(self.message, (prompt_id, *joined))))
        state: Delivery = "delivered" if send else "failed"
        started: events.TurnStarted = {"promptId": prompt_id, "sender": sender, "prompt": content}
        if messages:
            started["messages"] = [{**message.shown(), "state": state} for message in messages]
        seq = self.log("turn_started", started)
        self.writes.append(lambda: self._rows.prompts.start(prompt_id, seq))
        self.writes += [partial(self._rows.prompts.forget, mail_id) for mail_id in joined]
        for message in messages:
            self.settle(message, state, None if send else "cancelled")
        if send:
            self._send_prompt(prompt_id, content)

    def _begin_own_turn(self, turn_id: str) -> None:
        # Such a turn goes on from the one before, so its result is for whoever asked for that one.
        before = next(self._rows.prompts.turns(), None)
        sender = before.sender if before else None
        label = [{"type": "text", "text": _OWN_TURN}]
        seq = self.log("turn_started", {"promptId": turn_id, "sender": sender, "prompt": label, "own": True})
        self.writes.append(partial(self._rows.prompts.add, turn_id, sender, label, seq))
        self.writes.append(partial(self._rows.prompts.start, turn_id, seq))

    def _send_prompt(self, prompt_id: str, content: list[Json]) -> None:
        """Send `session/prompt`, with any recap and notice that wait for the agent in front of the content."""
        is_first = not self.record.agent_has_memory
        if is_first and not mcp_server.takes_system_prompt(AgentCapabilities(self._rows.offer())):
            self.update(notice="\n".join(filter(None, [prefaces.INTRODUCTION, self.record.notice])))
        # A notice before a slash command would turn the command into plain text, so it waits for the next prompt.
        notice = None if str(content[0].get("text")).startswith("/") else self.record.notice
        blocks = [{"type": "text", "text": text} for text in (self.record.recap, notice) if text] + content
        params = {"sessionId": self.record.agent_session, "prompt": blocks}
        self.tell_agent(framing.request(rpc_id(prompt_id), "session/prompt", params))
        if notice:
            self.update(agent_has_memory=True, notice=None)
        elif is_first:
            self.update(agent_has_memory=True)

    def continue_turn(self, text: str) -> None:
        """Send a further prompt in the running turn, whose own prompt the agent has just answered."""
        assert self.state.turn
        self.synced = True  # as for any prompt, so that a power cut cannot make it run twice
        params = {"sessionId": self.record.agent_session, "prompt": [{"type": "text", "text": text}]}
        self.tell_agent(framing.request(rpc_id(self.state.turn.prompt_id), "session/prompt", params))
        self.apply(on.TurnContinued())
        self.touch()

    def add_notice(self, text: str) -> None:
        """Have a text go before the next prompt."""
        self.update(notice="\n".join(filter(None, [self.record.notice, text])))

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
        closed: events.RequestClosed = {"requestId": request.id, "result": effect.result, "by": effect.by}
        if effect.reason:
            closed["reason"] = effect.reason
        self.log("request_closed", closed)
        if effect.result is None:
            self.tell_agent(framing.refusal(request.agent_id, cancelled()))
        else:
            result = cursor_requests.result_for(request.method, effect.result)
            self.tell_agent(framing.response(request.agent_id, result))
