"""A chat's turns, read from its log. These can be long queries, so they run in a thread."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from sqlite3 import Connection
from typing import TypeVar

from acpmux.chats.chat import Chat
from acpmux.chats.process import real_session
from acpmux.chats.prompts import prefaces
from acpmux.store.chats import ChatRows
from acpmux.wire.results import Steer, Turn
from acpmux.wire.text import Reply, prompt_text

T = TypeVar("T")

_ABOUT_THE_AGENT = ("agent.", "limit.", "frame.", "memory.lost", "setting.", "environment.", "policy.standing_answers")
"""A note whose reason starts so is shown with a turn even after its end. That includes what went wrong as the agent
woke for the next turn. Other notes, as of a move, are about the chat."""
_RECAP_CHARS = 40_000
_PASSAGE_CHARS = 4_000


def _newest_first(rows: ChatRows) -> Generator[Turn, None, None]:
    """Build each turn from its events. Output after a turn's end, and before the next turn, is its `later`."""
    next_start = None
    for prompt in rows.prompts.turns():
        assert prompt.first_seq
        started = rows.log.get(prompt.first_seq)
        assert started.kind == "turn_started"
        last = rows.log.get(prompt.last_seq) if prompt.last_seq else None
        ended = last.data if last and last.kind == "turn_ended" else None
        reply = Reply()
        later = Reply()
        steered: list[Steer] = []
        notes: list[str] = []
        for event in rows.log.scan(prompt.first_seq, next_start, (*Reply.KINDS, "note")):
            is_later = bool(prompt.last_seq and event.seq > prompt.last_seq)
            if event.kind == "note" and (not is_later or event.data["reason"].startswith(_ABOUT_THE_AGENT)):
                notes.append(event.data["message"])
            part = later if is_later else reply
            part.add(event.kind, event.data)
            if event.kind == "steered":
                text = prompt_text(event.data["prompt"])
                steered.append({"promptId": event.data["promptId"], "prompt": text, "at": len(reply.text)})
        next_start = prompt.first_seq
        yield {
            "promptId": prompt.id,
            "prompt": prompt_text(started.data["prompt"]),
            "reply": reply.text,
            "later": later.text,
            "status": ended["status"] if ended else "running",
            "stopReason": ended["stopReason"] if ended else None,
            "error": ended["error"] if ended else None,
            "sender": prompt.sender,
            "startedAt": started.at,
            "steered": steered,
            "own": bool(started.data.get("own")),
            "notes": notes,
        }


async def _read(chat: Chat, take: Callable[[Iterator[Turn]], T]) -> T:
    """Give `take` the chat's turns, newest first, in a thread. Only those that it takes are built."""

    def run(store: Connection) -> T:
        with closing(_newest_first(ChatRows(store, chat.rows.key))) as newest_first:
            return take(newest_first)

    return await chat.read(run)


async def turns(chat: Chat, limit: int | None) -> list[Turn]:
    """The last `limit` turns, or all of them, oldest first."""
    return await _read(chat, lambda newest_first: list(itertools.islice(newest_first, limit))[::-1])


def _shortened(text: str) -> str:
    """The text, with its middle cut out if it is too long for a recap."""
    half = _PASSAGE_CHARS // 2
    return text if len(text) <= _PASSAGE_CHARS else f"{text[:half]}\n[...]\n{text[-half:]}"


def _recap(cleared_at: float, newest_first: Iterator[Turn]) -> str:
    """The text of a recap. It goes back until it is full, or to the turn that ran at the time `cleared_at`."""
    passages = []
    size = 0
    for turn in newest_first:
        ending = "" if turn["status"] == "completed" else f" (this turn ended: {turn['status']})"
        added = [steer["prompt"] for steer in turn["steered"]]
        prompt = "\n\n[Added during the turn:]\n".join([turn["prompt"], *added])
        passages.append(f"## Prompt\n{_shortened(prompt)}\n\n## Your reply{ending}\n{_shortened(turn['reply'])}")
        size += len(passages[-1])
        if size > _RECAP_CHARS:
            passages[-1] = "[Earlier turns are left out.]"
            break
        if turn["startedAt"] <= cleared_at:
            break
    return "\n\n".join([prefaces.RECAP, *reversed(passages), "[End of the transcript. The new prompt follows.]"])


async def recap(chat: Chat) -> str:
    """A bounded transcript for an agent that lost its memory.

    If the agent's memory was ever cleared on purpose, as by `/clear`, the turns before that one are left out.
    """

    def cleared_at(store: Connection) -> float:
        notes = ChatRows(store, chat.rows.key).log.scan(1, None, ("note",))
        times = [note.at for note in notes if note.kind == "note" and note.data["reason"] == real_session.CLEARED]
        return max(times, default=0.0)

    return await _read(chat, partial(_recap, await chat.read(cleared_at)))
