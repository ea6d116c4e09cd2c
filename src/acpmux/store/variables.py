"""Each chat's own variables, in a private file beside the store.

They are kept out of the store and of the chat's record, so that no backup, bundle or move can contain them. A chat that
moves away leaves its file here, and has it again when it comes back.
"""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Container
from pathlib import Path
from urllib.parse import quote, unquote

import msgspec
from msgspec import Struct

from acpmux.store.database import StoreUnavailable
from acpmux.store.flushing import flush
from acpmux.wire.errors import AcpmuxError


class Shell(Struct, frozen=True):
    """The shell, or other program of the person's, that a chat takes its variables from."""

    env: dict[str, str]
    folder: str
    """The shell's current folder."""
    bare_path: bool
    """The shell had no terminal, so its PATH may be only that of cron or of an ssh command."""
    daemon_keys: dict[str, str]
    """A digest of each login key that the daemon had then, by which a key that it is given later is known."""


class Variables(Struct, frozen=True):
    """What is stored for one chat."""

    shell: Shell | None = None
    """The source of the variables. None for a chat that follows the daemon's environment."""
    memory_places: dict[str, str | None] = {}
    """The variables that say where its agent keeps its memory, as they were at its first start. None is unset."""


class VariableFiles:
    """The folder with one file of variables for each chat."""

    def __init__(self, state: str) -> None:
        self._folder = Path(state, "variables")

    def _path(self, chat_id: str) -> Path:
        return self._folder / f"{quote(chat_id, safe='')}.json"

    def get(self, chat_id: str) -> Variables | None:
        """A chat's variables. None for a chat that began on another machine or under 0.1.0."""
        try:
            # msgspec's own parser refuses the lone surrogates that stand for bytes that are not UTF-8.
            return msgspec.convert(json.loads(self._path(chat_id).read_bytes()), Variables)
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            way_out = f"Delete the file, and run `acpmux env CHAT`: {self._path(chat_id)}"
            message = f"The chat's variables cannot be read ({type(error).__name__}). {way_out}"
            raise AcpmuxError("home.unusable", message) from None

    def put(self, chat_id: str, variables: Variables) -> None:
        """Replace a chat's variables, and flush them to disk."""
        try:
            self._folder.mkdir(0o700, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=self._folder, delete=False) as draft:
                json.dump(msgspec.to_builtins(variables), draft)
            flush(draft.name, is_last=False)
            os.replace(draft.name, self._path(chat_id))
            flush(self._folder)
        except OSError as error:
            raise StoreUnavailable(str(self._folder), error) from None

    def copy(self, source_id: str, chat_id: str) -> None:
        if variables := self.get(source_id):
            self.put(chat_id, variables)

    def forget(self, chat_id: str) -> None:
        self._path(chat_id).unlink(missing_ok=True)

    def forget_others(self, chat_ids: Container[str]) -> None:
        """Delete what a crash left of a chat that was being made or removed."""
        for path in self._folder.glob("*"):
            if unquote(path.stem) not in chat_ids:
                path.unlink()
