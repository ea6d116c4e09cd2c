"""Claude Code: projects/SLUG/ID.jsonl, and beside it ID/ with subagents' transcripts and long tool output."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from acpmux.agents.carriers.carrier import (
    FileCarrier,
    Files,
    append_record,
    below,
    files_at,
    foreign,
    newest,
    records,
    refused,
)
from acpmux.wire.framing import dig

_LONGEST_SLUG = 200
_WORKTREE = "worktree-state"
# How Claude begins the notes that it files as the user's, such as that of `/exit`.
_NOT_SAID = ("<command-name>", "<local-command-")


class Claude(FileCarrier):
    """Carries a Claude Code session: its transcript, and the folder beside that."""

    KIND = "claude"

    def _project(self) -> Path:
        cwd = unicodedata.normalize("NFC", os.path.realpath(self.cwd))
        # JavaScript counts a letter beyond 16 bits as two.
        slug = re.sub(r"[^A-Za-z0-9]", lambda letter: "--" if ord(letter[0]) > 0xFFFF else "-", cwd)
        # Claude adds a hash to a slug that it cuts, but it finds a session's only copy in any project.
        return self.folder / "projects" / slug[:_LONGEST_SLUG]

    def project_folder(self) -> Path | None:
        project = self._project()
        if len(project.name) < _LONGEST_SLUG:
            return project
        return next(project.parent.glob(f"{project.name}-*"), None)  # Only Claude knows the hash that it adds.

    def copies(self) -> list[Path]:
        # Given two copies of a session, Claude replays one and gives the model the other.
        return [path for end in ("", ".jsonl") for path in self.folder.glob(f"projects/*/{self.session}{end}")]

    def find(self) -> Files:
        name = f"{self.session}.jsonl"
        found = [file for copy in self.folder.glob(f"projects/*/{name}") for file in files_at(copy)]
        own = self._project() / name
        transcript = own if own in found else newest(found)
        if not transcript:
            return {}
        extras = files_at(transcript.with_suffix(""))
        return {str(file.relative_to(transcript.parent)): file for file in (transcript, *extras)}

    def messages(self, files: Files) -> Iterator[str]:
        for record in records(file for name, file in files.items() if name == f"{self.session}.jsonl"):
            is_note = str(dig(record, "message", "content")).startswith(_NOT_SAID)
            is_made_up = dig(record, "isMeta") or dig(record, "message", "model") == "<synthetic>"
            if dig(record, "type") in ("user", "assistant") and not is_note and not is_made_up:
                yield str(record.get("uuid"))

    def _land(self, files: Files, backup: Path) -> None:
        transcript = files.get(f"{self.session}.jsonl")
        if transcript:
            self._match_worktree(transcript)
        super()._land(files, backup)

    def _match_worktree(self, transcript: Path) -> None:
        """Claude goes back into the worktree that its transcript last names, whatever folder it is given.

        So the transcript must name none when it lands elsewhere. When it returns to a worktree, it must name that one
        again, or Claude could not leave it.
        """
        states = [record.get("worktreeSession") for record in records([transcript]) if dig(record, "type") == _WORKTREE]
        cwd = os.path.realpath(self.cwd)
        wanted = next((state for state in reversed(states) if dig(state, "worktreePath") == cwd), None)
        if states and states[-1] != wanted:
            append_record(transcript, {"type": _WORKTREE, "worktreeSession": wanted, "sessionId": self.session})

    def places(self, files: Files) -> dict[Path, Path]:
        transcript = f"{self.session}.jsonl"
        project = self._project()
        for name in files:
            if name != transcript and not name.startswith(f"{self.session}/"):
                raise foreign(name)
        if transcript not in files:
            raise refused("it has no transcript")
        return {below(project, name): file for name, file in files.items()}
