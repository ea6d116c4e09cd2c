"""Text that no daemon had taken when the terminal UI ended. It waits in a file until its chat is opened again."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from acpmux.wire.home import Home
from acpmux.wire.text import mend


class UnsentDrafts:
    """One file for each chat that has such text."""

    def __init__(self, home: Home) -> None:
        self._folder = Path(home.state, "leftovers")

    def _path(self, chat_id: str) -> Path:
        return self._folder / f"{quote(chat_id, safe='')}.txt"

    def keep(self, chat_id: str, text: str) -> None:
        """Store text for a chat, after any that another terminal has left."""
        with suppress(OSError):  # the text is also printed when the terminal UI ends
            self._folder.mkdir(0o700, exist_ok=True)
            with open(self._path(chat_id), "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(f"{mend(text)}\n".encode())

    def take(self, chat_id: str) -> str:
        """The text that is stored for a chat, which is then stored no longer."""
        try:
            text = self._path(chat_id).read_text("utf-8", "replace")
            self._path(chat_id).unlink()
        except OSError:
            return ""
        return text.removesuffix("\n")
