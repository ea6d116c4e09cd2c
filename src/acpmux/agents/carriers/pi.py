"""Pi: sessions/--PATH--/TIME_ID.jsonl. It works in the folder that line 1 names, whatever a load says.

Its adapter notes where it last saw each session's file, and if that is gone, silently begins an empty session there.
So the note is dropped whenever the file is replaced, put back or gone. The adapter then searches for the file.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from acpmux.agents.carriers import replacing
from acpmux.agents.carriers.carrier import (
    FileCarrier,
    Files,
    below,
    files_at,
    first_record,
    foreign,
    newest,
    records,
    refused,
    to_the_end,
)
from acpmux.agents.carriers.editing import edit_records
from acpmux.agents.catalog import expanded
from acpmux.wire.framing import dig

_NOTES = "~/.pi/pi-acp/session-map.json"
_JOURNAL = "pi.json"


def _drop_note(file: Path, session: str) -> None:
    # The adapter too takes a damaged file for an empty one.
    with suppress(FileNotFoundError, ValueError):
        notes = json.loads(file.read_bytes())
        if dig(notes, "sessions", session):
            del notes["sessions"][session]
            replacing.write_journal(file, notes)


class Pi(FileCarrier):
    """Carries the files of a Pi session."""

    KIND = "pi"

    @staticmethod
    def restore(backup: Path) -> None:
        if journal := replacing.read_journal(backup / _JOURNAL):
            replacing.restore(backup)
            _drop_note(Path(journal["notes"]), journal["session"])
            (backup / _JOURNAL).unlink()

    def before_load(self) -> None:
        notes = Path(expanded(_NOTES, self.launch.env))
        if notes.is_file() and not self.copies():
            with suppress(ValueError):
                noted = dig(json.loads(notes.read_bytes()), "sessions", self.session, "sessionFile")
                if not os.path.isfile(str(noted)):
                    _drop_note(notes, self.session)

    def project_folder(self) -> Path | None:
        project = self._project()
        return project if project.parent == self.folder / "sessions" else None

    def _project(self) -> Path:
        """Where Pi files the sessions of the chat's folder. Its setting `sessionDir` puts all in one place."""
        with suppress(FileNotFoundError, ValueError):
            chosen = dig(json.loads((self.folder / "settings.json").read_bytes()), "sessionDir")
            if chosen and isinstance(chosen, str):
                return self.folder / expanded(chosen, self.launch.env)
        slug = re.sub(r"[/\\:]", "-", self.cwd.removeprefix("/"))
        return self.folder / "sessions" / f"--{slug}--"

    def copies(self) -> list[Path]:
        name = f"*_{self.session}.jsonl"
        found = {*self.folder.glob(f"sessions/*/{name}"), *self._project().glob(name)}
        return [file for path in sorted(found) for file in files_at(path)]

    def find(self) -> Files:
        copies = self.copies()
        own = [file for file in copies if file.parent == self._project()]
        transcript = newest(own or copies)
        return {transcript.name: transcript} if transcript else {}

    def messages(self, files: Files) -> Iterator[str]:
        for record in records(files.values()):
            if dig(record, "message", "role") in ("user", "assistant"):
                yield str(record.get("id"))

    def places(self, files: Files) -> dict[Path, Path]:
        (name, transcript), *others = files.items()
        if others or not re.fullmatch(rf"[\dTZ-]+_{self.session}\.jsonl", name, re.ASCII):
            raise foreign(max(files))
        if dig(first_record(transcript), "id") != self.session:
            raise refused("it is the transcript of another session")
        edit_records(transcript, lambda record: {"cwd": self.cwd} if record.get("type") == "session" else {})
        project = self._project()
        return {below(project.parent, f"{project.name}/{name}"): transcript}

    async def land(self, files: Files, backup: Path) -> None:
        notes = Path(expanded(_NOTES, self.launch.env))

        def forget() -> None:
            replacing.write_journal(backup / _JOURNAL, {"notes": str(notes), "session": self.session})
            _drop_note(notes, self.session)

        await to_the_end(forget)
        await super().land(files, backup)
