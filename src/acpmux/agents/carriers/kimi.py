"""Kimi Code: the folder sessions/WORKSPACE/ID/. It works in the folder that state.json names, whatever a load says."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from acpmux.agents.carriers.carrier import UUID, FileCarrier, Files, below, files_at, newest, records, refused
from acpmux.agents.carriers.editing import edit_records
from acpmux.wire.framing import dig

_STATE, _TRANSCRIPT = "state.json", "agents/main/wire.jsonl"


class Kimi(FileCarrier):
    """Carries the files of a Kimi Code session."""

    KIND = "kimi"
    SESSION = f"session_{UUID}"

    def _workspace(self) -> str:
        """Kimi's id for the chat's folder."""
        name = re.sub(r"[^a-z0-9._-]+", "-", Path(self.cwd).name.lower()).strip("-")[:40].strip("-")
        digest = hashlib.sha256(os.fsencode(self.cwd.rstrip("/"))).hexdigest()
        return f"wd_{name or 'workspace'}_{digest[:12]}"

    def project_folder(self) -> Path:
        return self.folder / "sessions" / self._workspace()

    def _own(self) -> Path:
        return self.folder / "sessions" / self._workspace() / self.session

    def copies(self) -> list[Path]:
        return list(self.folder.glob(f"sessions/*/{self.session}"))

    def find(self) -> Files:
        states = [file for copy in self.copies() for file in files_at(copy / _STATE)]
        own = [file for file in states if file.parent == self._own()]
        if not (state := newest(own or states)):
            return {}
        found = {str(file.relative_to(state.parent)): file for file in files_at(state.parent)}
        return {name: file for name, file in found.items() if not name.startswith("logs/")}

    def messages(self, files: Files) -> Iterator[str]:
        for record in records(file for name, file in files.items() if name == _TRANSCRIPT):
            if dig(record, "type") == "turn.prompt":
                yield str(record.get("time"))

    def _point_here(self, file: Path) -> None:
        try:
            state = json.loads(file.read_bytes())
            state["cwd"] = self.cwd
            for name, agent in state["agents"].items():
                if not re.fullmatch(r"[\w-]+", name):
                    raise refused(f"{name[:100]!r} is not the name of one of its agents")
                agent["homedir"] = str(self._own() / "agents" / name)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise refused("it is not a session of Kimi Code") from None
        file.write_text(json.dumps(state))

    def places(self, files: Files) -> dict[Path, Path]:
        if _STATE not in files or _TRANSCRIPT not in files:
            raise refused("it has no transcript")
        self._point_here(files[_STATE])
        workspace = self._workspace()
        for name, file in files.items():
            if re.fullmatch(r"agents/[^/]+/wire\.jsonl", name):
                edit_records(file, lambda record: {"workspaceId": workspace} if "workspaceId" in record else {})
        sessions = self.folder / "sessions"
        return {below(sessions, f"{workspace}/{self.session}/{name}"): file for name, file in files.items()}
