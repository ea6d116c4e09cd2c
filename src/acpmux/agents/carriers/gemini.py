"""Gemini CLI: tmp/SLUG/chats/session-TIME-ID8.jsonl, where a .project_root file says whose each SLUG is."""

from __future__ import annotations

import itertools
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from acpmux.agents.carriers.carrier import (
    FileCarrier,
    Files,
    append_record,
    below,
    files_at,
    first_record,
    foreign,
    newest,
    records,
    refused,
)
from acpmux.agents.catalog import Spec
from acpmux.wire.framing import Json, dig

_MARKER = ".project_root"
_OPENING_LINES = 50


def _prompt(record: Any, not_prompts: tuple[str, ...]) -> str | None:
    parts = dig(record, "content") if dig(record, "type") == "user" else None
    text = dig(parts[0], "text") if isinstance(parts, list) and parts else parts
    return text if isinstance(text, str) and not text.startswith(not_prompts) else None


def _first_prompt(transcript: Path, not_prompts: tuple[str, ...]) -> str | None:
    with transcript.open("rb") as lines:
        for record in map(json.loads, itertools.islice(lines, _OPENING_LINES)):
            text = _prompt(record, not_prompts)
            if text:
                return text
    return None


class Gemini(FileCarrier):
    """Carries a Gemini CLI session: its transcripts, and the files that belong to them."""

    KIND = "gemini"

    @staticmethod
    def sessions(spec: Spec, folder: Path) -> list[Json]:
        """The stored sessions that have a prompt. Every start of Gemini also leaves one with none."""
        found = []
        for file in folder.glob("tmp/*/chats/session-*.jsonl"):
            with suppress(OSError, ValueError, RecursionError):
                title = _first_prompt(file, tuple(spec.not_prompts))
                if title:
                    cwd = os.fsdecode((file.parents[1] / _MARKER).read_bytes()).strip()
                    updated = datetime.fromtimestamp(file.stat().st_mtime, UTC).isoformat()
                    session = dig(first_record(file), "sessionId")
                    found.append({"sessionId": session, "cwd": cwd, "title": title, "updatedAt": updated})
        return sorted(found, key=lambda entry: entry["updatedAt"])

    def _extras(self) -> tuple[str, ...]:
        """Subagents' transcripts, plans, and long tool output."""
        return f"chats/{self.session}/", f"{self.session}/", f"tool-outputs/session-{self.session}/"

    def _is_transcript(self, name: str, file: Path) -> bool:
        # The name has only the id's start, which another session can share.
        named = re.fullmatch(rf"chats/session-[\dT-]+-{self.session[:8]}\.jsonl", name, re.ASCII)
        return bool(named) and dig(first_record(file), "sessionId") == self.session

    def _transcripts(self) -> list[Path]:
        found = self.folder.glob(f"tmp/*/chats/session-*-{self.session[:8]}.jsonl")
        return [file for path in found for file in files_at(path) if self._is_transcript(f"chats/{file.name}", file)]

    def _registry(self) -> dict[str, str]:
        with suppress(FileNotFoundError, ValueError):
            projects = dig(json.loads((self.folder / "projects.json").read_bytes()), "projects")
            if isinstance(projects, dict):
                return projects
        return {}

    def _project(self) -> Path | None:
        """The project folder that Gemini would use for the chat's folder, if there is one yet."""
        cwd = os.path.normpath(self.cwd)
        markers = sorted(self.folder.glob(f"tmp/*/{_MARKER}"))
        owners = {marker.parent.name: os.fsdecode(marker.read_bytes()).strip() for marker in markers}
        slugs = [slug for slug in (self._registry().get(cwd), *owners) if slug and owners.get(slug, cwd) == cwd]
        return self.folder / "tmp" / slugs[0] if slugs else None

    def _claim_project(self) -> Path:
        """Make and mark a new project folder.

        Gemini adds a marked folder to projects.json by itself. That file is left alone here, since a lock guards it.
        """
        stem = re.sub(r"[^a-z0-9]+", "-", Path(self.cwd).name.lower()).strip("-") or "project"
        taken = set(self._registry().values())
        for number in itertools.count():
            slug = f"{stem}-{number}" if number else stem
            if slug not in taken and not (self.folder / "history" / slug).exists():
                project = self.folder / "tmp" / slug
                with suppress(FileExistsError):
                    project.mkdir(parents=True)
                    break
        (project / _MARKER).write_bytes(os.fsencode(os.path.normpath(self.cwd)))
        return project

    def another_id(self, token: str) -> str:
        return token + self.session[len(token) :]  # a file's name has only the start

    def relabel(self, files: Files, other: str) -> Files:
        old, new = (f"-{session[:8]}.jsonl" for session in (self.session, other))
        return {name.replace(old, new): file for name, file in super().relabel(files, other).items()}

    def messages(self, files: Files) -> Iterator[str]:
        for record in records(file for name, file in files.items() if self._is_transcript(name, file)):
            if _prompt(record, tuple(self.spec.not_prompts)):
                yield str(record.get("id"))

    def mark_used(self, files: Files) -> None:
        """Append the present time to each transcript, since Gemini goes by that and not by the file's time."""
        for name, file in files.items():
            if self._is_transcript(name, file):
                now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
                append_record(file, {"$set": {"lastUpdated": now}})

    def copies(self) -> list[Path]:
        return self._transcripts() + [path for extra in self._extras() for path in self.folder.glob(f"tmp/*/{extra}")]

    def find(self) -> Files:
        transcripts = self._transcripts()
        own = self._project()
        latest = newest([file for file in transcripts if file.parents[1] == own] or transcripts)
        if not latest:
            return {}
        project = latest.parents[1]
        found = [file for file in transcripts if file.parents[1] == project]
        found += [file for extra in self._extras() for file in files_at(project / extra)]
        return {str(file.relative_to(project)): file for file in found}

    def places(self, files: Files) -> dict[Path, Path]:
        transcripts = [name for name, file in files.items() if self._is_transcript(name, file)]
        for name in files:
            if name not in transcripts and not name.startswith(self._extras()):
                raise foreign(name)
        if not transcripts:
            raise refused("it has no transcript")
        (self.folder / "tmp").mkdir(parents=True, exist_ok=True)
        project = self._project() or self._claim_project()
        for name in transcripts:
            if (project / name).exists() and not self._is_transcript(name, project / name):
                raise refused(f"it would replace another session, in {project / name}")
        return {below(project, name): file for name, file in files.items()}
