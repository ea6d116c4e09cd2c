"""Keeps a chat's marks and usage in step with its events, in the same commit.

A mark records that the chat needs the person, and why: it waits, has failed, has held mail, or has an unread reply.
Marks are in the chat's record, so they move with it. A turn that the person watches costs no extra write.
"""

from __future__ import annotations

from typing import Literal

from msgspec.structs import replace

from acpmux.chats import turn
from acpmux.chats.attention import usage
from acpmux.chats.change import Change
from acpmux.store.chats import ChatRows
from acpmux.store.log import Event, StoredEvent
from acpmux.store.marks import Mark
from acpmux.store.prompts import Prompt
from acpmux.wire.events import Kind, TurnEnded
from acpmux.wire.results import Why
from acpmux.wire.text import Reply, mend, update_of

_MESSAGE_CHARS = 200
_TAIL_EVENTS = 200
_KINDS: frozenset[Kind] = frozenset({"usage_update", "agent_response", "prompt_queued", "steered", "turn_ended"})


def brief(text: str) -> str:
    """The text as one short line."""
    line = " ".join(mend(text[: 10 * _MESSAGE_CHARS]).split())
    return line if len(line) <= _MESSAGE_CHARS else f"{line[: _MESSAGE_CHARS - 1]}…"


def put(change: Change, why: Why, mark: Mark) -> None:
    """Set the chat's mark for this reason, in place of any earlier one."""
    change.update(marks=change.record.marks | {why: mark})


def drop(change: Change, why: Why) -> None:
    """Clear the chat's mark for this reason, if it has one."""
    if why in change.record.marks:
        change.update(marks={key: mark for key, mark in change.record.marks.items() if key != why})


def mark_held(change: Change, seq: int, cause: str) -> None:
    """Mark that the guard began to hold a sender's mail, at the event `seq`. An earlier hold keeps its time."""
    earlier = change.record.marks.get("held")
    put(change, "held", Mark(seq, earlier.since if earlier else change.now, brief(cause)))


def follow(change: Change, rows: ChatRows, before: turn.State, *, watched: bool) -> None:
    """Update the marks and the usage from a change that is about to be committed.

    `before` is the state that the change began with, and `watched` says whether the person follows the chat.
    """
    for event in change.events:
        if event.kind in _KINDS:
            _see(change, rows, event, watched)
    state = change.state
    if state.requests[:1] != before.requests[:1]:
        _mark_request(change, rows)
    if not change.record.holds:
        drop(change, "held")
    elif "held" not in change.record.marks:  # then a take-over holds it, and the person needs no alert for that
        put(change, "held", Mark(change.progress.last_seq, change.now, "", alert="none"))
    if not state.failure:
        drop(change, "failed")
    elif state.failure != before.failure:
        put(change, "failed", Mark(change.progress.last_seq, change.now, brief(state.failure["message"])))


def _see(change: Change, rows: ChatRows, event: Event, watched: bool) -> None:
    record = change.record
    spent = record.spent
    match event.kind:
        case "usage_update":
            spent = usage.after_update(spent, update_of(event.data), record.real_session)
        case "agent_response" if str(event.data.get("id")).startswith("turn-"):
            spent = usage.after_turn(spent, event.data)
        case "prompt_queued" | "steered" if event.data.get("sender") is None:
            drop(change, "finished")
        case "turn_ended" if event.data.get("void"):
            pass
        case "turn_ended" if watched:
            drop(change, "finished")
        case "turn_ended":
            mark_ending(change, rows, event)
    if spent != record.spent:
        change.update(spent=spent)


def _mark_request(change: Change, rows: ChatRows) -> None:
    """Mark the first open request. The others get no mark, so several at once make one alert."""
    if not change.state.requests:
        drop(change, "waiting")
        return
    seq = change.state.requests[0].seq
    opened = next((event for event in change.events if event.seq == seq), None) or rows.log.get(seq)
    assert opened.kind == "request_opened"
    put(change, "waiting", Mark(seq, opened.at, brief(opened.data["title"])))


def _was_asked_to_cancel(change: Change, rows: ChatRows, first: int) -> bool:
    """Whether acpmux sent the agent a cancel after the event `first`."""
    return any(event.kind == "cancel_sent" for event in (*rows.log.scan(first, None, ["cancel_sent"]), *change.events))


def _begun_in(change: Change, prompt_id: str) -> Prompt | None:
    """A prompt's row, for an own turn that began in this very change and so is not in the store yet."""
    for event in change.events:
        if event.kind == "turn_started" and event.data["promptId"] == prompt_id:
            return Prompt(prompt_id, "running", event.data["sender"], event.seq, event.seq)
    return None


def mark_ending(change: Change, rows: ChatRows, ended: StoredEvent[Literal["turn_ended"], TurnEnded]) -> None:
    """Mark a turn that nobody watched as unread, with the last line of its reply.

    A failed turn is left out, since it has a mark of its own. So is a turn that was cancelled on request, since whoever
    asked knows of it.
    """
    prompt_id = ended.data["promptId"]
    status = ended.data["status"]
    prompt = rows.prompts.get(prompt_id) or _begun_in(change, prompt_id)
    begun = prompt and prompt.first_seq
    agent_gave_up = status == "cancelled" and begun and not _was_asked_to_cancel(change, rows, begun)
    if status != "completed" and not agent_gave_up:
        return
    first = max(begun or ended.seq, ended.seq - _TAIL_EVENTS)
    reply = Reply()
    for event in (*rows.log.scan(first, ended.seq, Reply.KINDS), *change.events):
        if first <= event.seq < ended.seq and event.kind in Reply.KINDS:
            reply.add(event.kind, event.data)
    # A reply's last line is usually the one that sums up, or asks.
    text = reply.text.rstrip().rpartition("\n")[2]
    if ended.data["stopReason"] != "end_turn":
        text = f"[ended early: {ended.data['stopReason']}] {text}"
    mark = Mark(ended.seq, ended.at, brief(text))
    # A child's reply to an agent is reported to that agent. Twenty children must not alert the person twenty times.
    for_an_agent = prompt and prompt.sender and (change.record.started_by or change.record.spawned_by)
    put(change, "finished", replace(mark, alert="none") if for_an_agent else mark)
