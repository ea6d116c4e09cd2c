"""Freezing a chat for a move, and thawing it. These functions store the events of `whereabouts`, with their effects."""

from __future__ import annotations

import time
from functools import partial

from acpmux.chats import turn_events as on
from acpmux.chats import whereabouts
from acpmux.chats.change import Change
from acpmux.chats.chat import Chat
from acpmux.chats.prompts import prefaces
from acpmux.store.prompts import Prompt
from acpmux.wire.framing import Json

_CONTINUES = "continue-"


def _step(change: Change, event: whereabouts.Event) -> None:
    change.record = whereabouts.step(change.record, event)


def freeze(chat: Chat, move_id: str, destination: str, root: str) -> None:
    """Let no further turn begin. The one that runs can still be answered and cancelled."""
    chat.state.check_undoubted()
    with chat.change() as change:
        _step(change, whereabouts.Froze(move_id, destination, root, time.time()))
        change.log("freeze_begun", {})
        change.apply(on.Frozen())


def interrupt(chat: Chat) -> None:
    """Cancel the running turn, and put a prompt at the head of the queue that has the agent finish its work."""
    turn = chat.state.turn
    if not turn or turn.cancelling:
        return
    running = chat.rows.prompts.get(turn.prompt_id)
    assert running and running.first_seq
    content = chat.rows.log.turn_started(running.first_seq)["prompt"]
    if content[0].get("text") != prefaces.INTERRUPTED:
        content = [{"type": "text", "text": prefaces.INTERRUPTED}, *content]
    continuation = f"{_CONTINUES}{running.first_seq}"
    with chat.change() as change:
        change.apply(on.CancelAsked())
        change.accept(continuation, running.sender, content)
        change.apply(on.Reordered(continuation, 0))


def seal(chat: Chat) -> None:
    """Close the log of a frozen chat whose agent has ended, so that the move can copy all of it."""
    assert chat.state.phase == "off"
    with chat.change() as change:
        _step(change, whereabouts.Sealed(time.time()))


def keep_for_later(chat: Chat, prompt_id: str, sender: str | None, content: list[Json]) -> Prompt:
    """Store a prompt for a sealed chat, outside its log. It is queued and logged wherever the chat goes on."""
    seq = chat.progress.last_seq + 1
    with chat.change(of_move=True) as change:
        _step(change, whereabouts.PromptKept(prompt_id))
        change.writes.append(lambda: chat.rows.prompts.add(prompt_id, sender, content, seq))
    return Prompt(prompt_id, "queued", sender, seq)


def waiting_prompts(chat: Chat) -> list[tuple[str, str | None, list[Json]]]:
    """The id, sender and content of each prompt that `keep_for_later` has stored."""
    waiting = chat.whereabouts.waiting_prompts
    return [(prompt_id, *chat.rows.prompts.waiting(prompt_id)) for prompt_id in waiting]


def thaw(chat: Chat, change: Change) -> None:
    """As part of `change`, let a frozen chat go on here, and queue the prompts that waited."""
    for prompt_id, sender, content in waiting_prompts(chat):
        change.writes.append(partial(chat.rows.prompts.forget, prompt_id))
        change.accept(prompt_id, sender, content)
    _step(change, whereabouts.Thawed())
    change.note("move.stopped", "The move did not finish, and the chat goes on here.")
    change.apply(on.Thawed())


def forget_waiting(kept: Chat) -> None:
    """Stop keeping the prompts that were to follow a chat that has left."""
    if kept.whereabouts.state == "forwarding":
        with kept.change(of_move=True) as change:
            _step(change, whereabouts.Forwarded())
