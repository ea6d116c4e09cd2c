"""GitHub Copilot CLI: the folder session-state/ID/, with the conversation in events.jsonl."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path

from acpmux.agents.carriers.carrier import FileCarrier, Files, below, files_at, records, refused
from acpmux.wire.framing import dig

_EVENTS, _WORKSPACE = "events.jsonl", "workspace.yaml"


def _is_lock(name: str) -> bool:
    """A lock names a process of the machine that made it."""
    return "/" not in name and name.endswith(".lock")


class Copilot(FileCarrier):
    """Carries the files of a Copilot session."""

    KIND = "copilot"

    def _own(self) -> Path:
        return self.folder / "session-state" / self.session

    def copies(self) -> list[Path]:
        return [self._own()]

    def find(self) -> Files:
        found = {str(file.relative_to(self._own())): file for file in files_at(self._own())}
        if _EVENTS not in found:
            return {}
        return {name: file for name, file in found.items() if not _is_lock(name)}

    def messages(self, files: Files) -> Iterator[str]:
        for record in records(file for name, file in files.items() if name == _EVENTS):
            if dig(record, "type") in ("user.message", "assistant.message"):
                yield str(record.get("id"))

    def places(self, files: Files) -> dict[Path, Path]:
        if _EVENTS not in files:
            raise refused("it has no transcript")
        if workspace := files.get(_WORKSPACE):
            # Its own terminal resumes in the folder that this line names. A JSON string is also a YAML one.
            line = f"cwd: {json.dumps(self.cwd, ensure_ascii=False)}".encode()
            workspace.write_bytes(re.sub(rb"(?m)^cwd:.*(\n .*)*", lambda _: line, workspace.read_bytes(), count=1))
        return {below(self._own().parent, f"{self.session}/{name}"): file for name, file in files.items()}
