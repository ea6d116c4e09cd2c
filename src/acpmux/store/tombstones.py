"""The ids of removed chats. They are the names of empty files beside the store, so that no restore takes them back."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

from acpmux.store.flushing import flush
from acpmux.wire.home import Home

EVERYWHERE = "everywhere"
"""The chat is removed, and every machine is to drop what it has of it."""
HERE = "here"
"""Only this machine's copy is removed. The chat may live on elsewhere."""


class Tombstones:
    """Each id has one or more marks: the two above, or the id of a daemon that still has to remove the chat itself."""

    def __init__(self, home: Home) -> None:
        self._folder = Path(home.state, "removed")
        self._marks: dict[str, set[str]] = {}
        for path in self._folder.glob("*+*"):
            chat_id, _, mark = path.name.partition("+")
            self._marks.setdefault(unquote(chat_id), set()).add(unquote(mark))

    def __contains__(self, chat_id: str) -> bool:
        return chat_id in self._marks

    def has(self, chat_id: str, mark: str) -> bool:
        return mark in self._marks.get(chat_id, ())

    def _path(self, chat_id: str, mark: str) -> Path:
        return self._folder / f"{quote(chat_id, safe='')}+{quote(mark, safe='')}"

    def add(self, chat_id: str, mark: str) -> None:
        """On a disk with no room even for a name it lasts only as long as this daemon: removing a chat makes room."""
        self._marks.setdefault(chat_id, set()).add(mark)
        with suppress(OSError):
            self._folder.mkdir(0o700, exist_ok=True)
            os.close(os.open(self._path(chat_id, mark), os.O_CREAT | os.O_WRONLY, 0o600))
            flush(self._folder)

    def discard(self, chat_id: str) -> None:
        for mark in self._marks.pop(chat_id, ()):
            self._path(chat_id, mark).unlink(missing_ok=True)
