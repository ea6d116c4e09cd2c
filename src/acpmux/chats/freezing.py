"""Holding a chat still for a move, and letting it go on. Its log is sealed while it is frozen."""

from __future__ import annotations

import time
from functools import partial

from acpmux.chats import turn_events as on
from acpmux.chats import whereabouts
from acpmux.chats.change import Change
from acpmux.chats.chat import Chat
from acpmux.store.prompts import Prompt
from acpmux.wire.framing import Json

_CONTINUES = "continue-"
_INTERRUPTED = (
    "[acpmux interrupted your turn to move this chat. Check how far the work had got, do not repeat what is done, and"
    " finish it. The interrupted prompt was:]"
)


def _step(change: Change, event: whereabouts.Event) -> None:
    change.record = whereabouts.step(change.record, event)


def freeze(chat: Chat, move_id: str, destination: str, root: str) -> None:
    """No further turn begins. The one that runs can still be answered and cancelled."""
    chat.state.check_undoubted()
    with chat.change() as change:
        _step(change, whereabouts.Froze(move_id, destination, root, time.time()))
        change.log("freeze_begun", {})
        change.apply(on.Frozen())


def interrupt(chat: Chat) -> None:
    if not (turn := chat.state.turn) or turn.cancelling:
        return
    running = chat.rows.prompts.get(turn.prompt_id)
    assert running and running.first_seq
    content = chat.rows.log.turn_started(running.first_seq)["prompt"]
    if content[0].get("text") != _INTERRUPTED:
        content = [{"type": "text", "text": _INTERRUPTED}, *content]
    with chat.change() as change:
        change.apply(on.CancelAsked())
        change.accept(continuation := f"{_CONTINUES}{running.first_seq}", running.sender, content)
        change.apply(on.Reordered(continuation, 0))


def seal(chat: Chat) -> None:
    assert chat.state.phase == "off"
    with chat.change() as change:
        _step(change, whereabouts.Sealed(time.time()))


def keep_for_later(chat: Chat, prompt_id: str, sender: str | None, content: list[Json]) -> Prompt:
    """Put a prompt in a frozen chat's outbox. Its events begin wherever the chat goes on."""
    seq = chat.progress.last_seq + 1
    with chat.change(of_move=True) as change:
        _step(change, whereabouts.PromptKept(prompt_id))
        change.writes.append(lambda: chat.rows.prompts.add(prompt_id, sender, content, seq))
    return Prompt(prompt_id, "queued", sender, seq)


def outbox(chat: Chat) -> list[tuple[str, str | None, list[Json]]]:
    waiting = chat.whereabouts.waiting_prompts
    return [(prompt_id, *chat.rows.prompts.waiting(prompt_id)) for prompt_id in waiting]


def thaw(chat: Chat, change: Change) -> None:
    for prompt_id, sender, content in outbox(chat):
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
