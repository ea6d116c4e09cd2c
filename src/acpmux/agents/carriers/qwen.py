"""Qwen Code: projects/SLUG/chats/ID.jsonl. It loads a session only in the folder that its records name."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from acpmux.agents.carriers.carrier import FileCarrier, Files, below, files_at, first_record, foreign, newest, records
from acpmux.agents.carriers.editing import edit_records
from acpmux.agents.catalog import Spec, expanded
from acpmux.wire.framing import Json, dig


class Qwen(FileCarrier):
    """Carries the files of a Qwen Code session."""

    KIND = "qwen"

    @staticmethod
    def sessions(spec: Spec, folder: Path) -> list[Json]:
        """Its own `session/list` has only those of one folder."""
        found = []
        for file in folder.glob("projects/*/chats/*.jsonl"):
            with suppress(OSError):
                first = first_record(file)
                parts = dig(first, "message", "parts")
                title = dig(parts[-1], "text") if isinstance(parts, list) and parts else None
                updated = datetime.fromtimestamp(file.stat().st_mtime, UTC).isoformat()
                found.append(
                    {
                        "sessionId": dig(first, "sessionId"),
                        "cwd": dig(first, "cwd"),
                        "title": title,
                        "updatedAt": updated,
                    }
                )
        return sorted(found, key=lambda each: each["updatedAt"])

    def _projects(self) -> Path:
        store = self.launch.env.get("QWEN_RUNTIME_DIR") or str(self.folder)
        return Path(self.cwd, expanded(store, self.launch.env), "projects")

    def project_folder(self) -> Path:
        return self._projects() / self._name_here().partition("/")[0]

    def _name_here(self) -> str:
        # JavaScript counts a letter beyond 16 bits as two.
        slug = re.sub(r"[^A-Za-z0-9]", lambda letter: "--" if ord(letter[0]) > 0xFFFF else "-", self.cwd)
        return f"{slug}/chats/{self.session}.jsonl"

    def where(self) -> str:
        return str(self._projects())

    def copies(self) -> list[Path]:
        return [file for path in self._projects().glob(f"*/chats/{self.session}.jsonl") for file in files_at(path)]

    def find(self) -> Files:
        copies = self.copies()
        own = [file for file in copies if file == self._projects() / self._name_here()]
        transcript = newest(own or copies)
        return {transcript.name: transcript} if transcript else {}

    def messages(self, files: Files) -> Iterator[str]:
        for record in records(files.values()):
            if dig(record, "type") in ("user", "assistant"):
                yield str(record.get("uuid"))

    def places(self, files: Files) -> dict[Path, Path]:
        for name in files.keys() - {f"{self.session}.jsonl"}:
            raise foreign(name)
        [transcript] = files.values()
        edit_records(transcript, lambda record: {"cwd": self.cwd} if "cwd" in record else {})
        return {below(self._projects(), self._name_here()): transcript}
