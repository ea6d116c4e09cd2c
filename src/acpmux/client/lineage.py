"""The client's methods for adopting, forking, steering, exporting and importing."""

from __future__ import annotations

import os
from typing import IO, TYPE_CHECKING, cast

from acpmux.client.calls import Calls, Path, Progress, Prompt, where

if TYPE_CHECKING:
    from acpmux.wire import results
    from acpmux.wire.methods import lineage as lineage_methods
    from acpmux.wire.methods import steer as steer_methods

_PIECE = 1 << 20


class LineageCalls(Calls):
    def _make(self, method: str, /, **params: object) -> results.ChatDetail:
        return cast("results.ChatDetail", self._repeat(method, key=os.urandom(12).hex(), **params))

    def adoptable(
        self, *, agent: str | None = None, cwd: Path | None = None, machine: str | None = None
    ) -> lineage_methods.Adoptable:
        """The sessions that were begun in agents' own terminals and are no chats yet, newest first."""
        return cast("lineage_methods.Adoptable", self._repeat("adoptable", agent=agent, **where(machine, cwd)))

    def adopt(
        self,
        session: str,
        *,
        agent: str | None = None,
        name: str | None = None,
        cwd: Path | None = None,
        machine: str | None = None,
        policy: results.Policy | None = None,
    ) -> results.ChatDetail:
        """Continue one of those as a chat, with its history. `session` is its id, or a unique prefix."""
        return self._make("adopt", agentSessionId=session, agent=agent, name=name, policy=policy, **where(machine, cwd))

    def fork(
        self, chat: str, *, name: str | None = None, agent: str | None = None, model: str | None = None
    ) -> results.ChatDetail:
        """Start a new chat with this one's history, in its folder. It has an empty queue and the default policy."""
        return self._make("fork", sessionId=chat, name=name, agent=agent, model=model)

    def steer(
        self, chat: str, prompt: Prompt, *, prompt_id: str | None = None, timeout: float | None = None
    ) -> steer_methods.Steered:
        """Put a prompt into the running turn. If that cannot be, it is queued, and `why` says so."""
        return cast("steer_methods.Steered", self._prompt("steer", chat, prompt, prompt_id, timeout))

    def export(
        self,
        chat: str,
        file: IO[bytes],
        *,
        format: lineage_methods.Format = "bundle",
        memory: bool = True,
        on_progress: Progress = None,
    ) -> lineage_methods.Exported:
        """Write a chat to an open file, as a bundle for `import_bundle` or as Markdown."""
        import binascii  # off the common path

        exported: lineage_methods.Exported = self._repeat("export", sessionId=chat, format=format, memory=memory)
        done = 0
        while data := self._once("export_read", machine=exported["machine"], offset=done)["data"]:
            done += file.write(binascii.a2b_base64(data))
            if on_progress:
                on_progress({"text": "Exporting", "done": done, "total": exported["size"]})
        return exported

    def import_bundle(
        self,
        file: IO[bytes],
        *,
        name: str | None = None,
        agent: str | None = None,
        cwd: Path | None = None,
        machine: str | None = None,
        memory: bool = True,
        on_progress: Progress = None,
    ) -> results.ChatDetail:
        """Make a new chat from a bundle, in an open file that can seek. `cwd` defaults to the folder that it had."""
        import binascii  # off the common path

        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        for offset in range(0, size or 1, _PIECE):
            data = binascii.b2a_base64(file.read(_PIECE), newline=False).decode()
            self._once("import_write", machine=machine, size=size, offset=offset, data=data)
            if on_progress:
                on_progress({"text": "Importing", "done": offset, "total": size})
        return self._make("import", name=name, agent=agent, memory=memory, **where(machine, cwd))
