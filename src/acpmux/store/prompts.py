"""Every prompt that a chat accepted, and what became of it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing
from sqlite3 import Connection
from typing import NamedTuple

from msgspec import Struct

from acpmux.wire import framing
from acpmux.wire.framing import Json
from acpmux.wire.results import PromptStatus

_COLUMNS = "id, status, sender, queued_seq, first_seq, last_seq"

OWN_PREFIX = "own_"


def is_own(prompt_id: str) -> bool:
    """Whether this is the id of a turn that the agent began by itself, which has a row but had no prompt."""
    return bool(re.fullmatch(OWN_PREFIX + "[0-9a-f]{24}", prompt_id))


class Prompt(Struct):
    """A prompt's status, and where its events are in the chat's log."""

    id: str
    status: PromptStatus
    sender: str | None
    """The chat that sent it, or None for the person."""
    queued_seq: int
    first_seq: int | None = None
    """Its `turn_started` event."""
    last_seq: int | None = None
    """Its `turn_ended` or `prompt_removed` event."""


class WholePrompt(NamedTuple):
    """A `Prompt` with its content. A move sends it as a JSON array, so the order of the fields is fixed."""

    id: str
    status: PromptStatus
    sender: str | None
    queued_seq: int
    first_seq: int | None
    last_seq: int | None
    content: list[Json] | None
    """Only a prompt that still waits has it here. After that, it is in the log."""


class WaitingPrompt(NamedTuple):
    """What is needed to run a queued prompt."""

    sender: str | None
    content: list[Json]


class Prompts:
    """One chat's rows in the table of prompts."""

    def __init__(self, db: Connection, chat: int) -> None:
        self._db = db
        self._chat = chat

    def get(self, prompt_id: str) -> Prompt | None:
        query = f"SELECT {_COLUMNS} FROM prompts WHERE chat = ? AND id = ?"
        row = self._db.execute(query, (self._chat, prompt_id)).fetchone()
        return Prompt(*row) if row else None

    def is_empty(self) -> bool:
        return not self._db.execute("SELECT 1 FROM prompts WHERE chat = ? LIMIT 1", (self._chat,)).fetchone()

    def waiting(self, prompt_id: str) -> WaitingPrompt:
        query = "SELECT sender, content FROM prompts WHERE chat = ? AND id = ?"
        sender, content = self._db.execute(query, (self._chat, prompt_id)).fetchone()
        return WaitingPrompt(sender, framing.load(content))

    def turns(self) -> Iterator[Prompt]:
        """Prompts that ran, newest first."""
        query = f"SELECT {_COLUMNS} FROM prompts WHERE chat = ? AND first_seq IS NOT NULL ORDER BY first_seq DESC"
        with closing(self._db.execute(query, (self._chat,))) as rows:
            for row in rows:
                yield Prompt(*row)

    def add(self, prompt_id: str, sender: str | None, content: list[Json], seq: int) -> None:
        self._db.execute(
            "INSERT INTO prompts (chat, id, status, sender, queued_seq, content) VALUES (?, ?, 'queued', ?, ?, ?)",
            (self._chat, prompt_id, sender, seq, framing.dump(content)),
        )

    def start(self, prompt_id: str, seq: int) -> None:
        query = "UPDATE prompts SET status = 'running', first_seq = ?, content = NULL WHERE chat = ? AND id = ?"
        self._db.execute(query, (seq, self._chat, prompt_id))

    def finish(self, prompt_id: str, status: PromptStatus, seq: int) -> None:
        query = "UPDATE prompts SET status = ?, last_seq = ?, content = NULL WHERE chat = ? AND id = ?"
        self._db.execute(query, (status, seq, self._chat, prompt_id))

    def forget(self, prompt_id: str) -> None:
        self._db.execute("DELETE FROM prompts WHERE chat = ? AND id = ?", (self._chat, prompt_id))

    def export(self) -> list[WholePrompt]:
        rows = self._db.execute(f"SELECT {_COLUMNS}, content FROM prompts WHERE chat = ?", (self._chat,))
        return [WholePrompt._make([*columns, content and framing.load(content)]) for *columns, content in rows]

    def replace_all(self, rows: list[WholePrompt]) -> None:
        self._db.execute("DELETE FROM prompts WHERE chat = ?", (self._chat,))
        query = f"INSERT INTO prompts (chat, {_COLUMNS}, content) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        values = [(self._chat, *columns, content and framing.dump(content)) for *columns, content in rows]
        self._db.executemany(query, values)
