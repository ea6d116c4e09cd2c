"""Codex: sessions/Y/M/D/rollout-TIME-ID.jsonl. A fork's rollout points into its parent's, by byte offset.

A subagent has a rollout of its own, whose first record names the thread that started it.
"""

from __future__ import annotations

import asyncio
import os
import re
import shutil
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path

from acpmux.agents.carriers.carrier import UUID, FileCarrier, Files, files_at, first_record, foreign, records, refused
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import dig

_ROLLOUT = re.compile(rf"rollout-(\d{{4}})-(\d\d)-(\d\d)T[\d-]+-{UUID}(?:_{UUID})?\.jsonl", re.ASCII)


def _thread_of(name: str) -> str:
    """The id of the thread that a rollout belongs to, which is the first id in its name."""
    found = re.search(UUID, name)
    return found[0] if found else ""


def _started_by(rollout: Path) -> str:
    """The id of the thread that started this subagent. It is empty for any other rollout, and for an unreadable one."""
    with suppress(OSError):
        source = dig(first_record(rollout), "payload", "source")
        return str(dig(source, "subagent", "thread_spawn", "parent_thread_id") or "")
    return ""


def _with_subagents(session: str, rollouts: Files) -> Files:
    """The rollouts of the session, of its subagents, and of theirs."""
    starters = {name: _started_by(file) for name, file in rollouts.items()}
    threads = [session]
    for thread in threads:
        started = {_thread_of(name) for name, starter in starters.items() if starter == thread}
        threads.extend(started - {"", *threads})
    return {name: file for name, file in rollouts.items() if session in name or _thread_of(name) in threads}


def _with_parents(session: str, rollouts: Files) -> tuple[Files, list[str]]:
    """The rollouts that the session needs, and the ids of those that are not among them."""
    needed: Files = {}
    threads = [session]
    lacking = []
    for thread in threads:
        own = {name: file for name, file in rollouts.items() if thread in name}
        if not own:
            lacking.append(thread)
        needed |= own
        for file in own.values():
            parent = dig(first_record(file), "payload", "history_base", "thread_id")
            if isinstance(parent, str) and re.fullmatch(UUID, parent) and parent not in threads:
                threads.append(parent)
    return needed, lacking


def _shared_bytes(one: Path, other: Path) -> int:
    """How many bytes two files have in common at their start, in whole lines."""
    shared = 0
    with one.open("rb") as ones, other.open("rb") as others:
        for line, other_line in zip(ones, others, strict=False):
            if line != other_line:
                break
            shared += len(line)
    return shared


def _bytes_used(parent: str, rollouts: Collection[Path]) -> int:
    """How many bytes at the start of a parent's rollout the forks among `rollouts` refer to."""
    bases = [dig(first_record(file), "payload", "history_base") for file in rollouts]
    offsets = [dig(base, "end_byte_offset") for base in bases if str(dig(base, "thread_id")) in parent]
    return max((offset for offset in offsets if isinstance(offset, int)), default=0)


class Codex(FileCarrier):
    """Carries a Codex session, with its subagents and as much of its parents' rollouts as it needs."""

    KIND = "codex"

    def _rollouts(self) -> Files:
        found = [*self.folder.glob("archived_sessions/rollout-*"), *self.folder.glob("sessions/*/*/*/rollout-*")]
        return {file.name: file for path in found if _ROLLOUT.fullmatch(path.name) for file in files_at(path)}

    def copies(self) -> list[Path]:
        return list(_with_subagents(self.session, self._rollouts()).values())

    def find(self) -> Files:
        rollouts = self._rollouts()
        needed, lacking = _with_parents(self.session, rollouts)
        if needed and lacking:
            message = f"This session of {self.spec.name} is a fork of {lacking[0]}, which is not in {self.folder}."
            raise AcpmuxError("memory.missing", message)
        if not needed:
            return {}
        return needed | _with_subagents(self.session, rollouts)

    async def collect(self, scratch: Path) -> Files:
        return await asyncio.to_thread(self._up_to_the_fork, await super().collect(scratch), scratch)

    def _up_to_the_fork(self, files: Files, scratch: Path) -> Files:
        """The files with each parent's rollout cut at the fork, since its later turns are another conversation."""
        cut = {}
        own = _with_subagents(self.session, files)
        for name, file in files.items():
            if name in own:
                continue
            # The last id in a name is the rollout's own, to which an offset refers.
            used = _bytes_used(re.findall(UUID, name)[-1], files.values())
            if used:
                cut[name] = shutil.copyfile(file, scratch / name)
                os.truncate(cut[name], min(used, cut[name].stat().st_size))
        return files | cut

    def messages(self, files: Files) -> Iterator[str]:
        for record in records(file for name, file in files.items() if self.session in name):
            if dig(record, "type") == "response_item" and dig(record, "payload", "role") in ("user", "assistant"):
                yield str(record.get("timestamp"))

    def renamings(self, files: Files, other: str) -> dict[str, str]:
        """The new id for each old one.

        The session's parents get new ids too. Otherwise a bundle could clash with the sessions that have those ids
        here, or extend one.
        """
        return {old: old[:-8] + other[-8:] for old in (self.session, *re.findall(UUID, " ".join(files)))}

    def _land(self, files: Files, backup: Path) -> None:
        own = _with_subagents(self.session, files)
        links = [(_started_by(file), _thread_of(name)) for name, file in own.items() if self.session not in name]
        super()._land(files, backup)
        if links:
            self._index_subagents(links)

    def _index_subagents(self, links: list[tuple[str, str]]) -> None:
        """Add each pair of a thread and its subagent to Codex's index, the only place where it looks for subagents.

        Codex fills that index from the rollouts only at its first start. If the index cannot be written, as when
        another version has changed its tables, the session still moves.
        """
        folder = Path(self.cwd, self.launch.env.get("CODEX_SQLITE_HOME") or self.folder)
        table = "thread_spawn_edges (parent_thread_id, child_thread_id, status)"
        for index in (file for path in folder.glob("state_*.sqlite") for file in files_at(path)):
            with suppress(sqlite3.Error), closing(sqlite3.connect(index)) as database, database:
                database.executemany(f"INSERT OR IGNORE INTO {table} VALUES (?, ?, 'open')", links)

    def places(self, files: Files) -> dict[Path, Path]:
        needed, lacking = _with_parents(self.session, files)
        here = self._rollouts()
        own = _with_subagents(self.session, files)
        others_here = {_thread_of(name) for name in here.keys() - _with_subagents(self.session, here).keys()}
        places = {}
        for name, file in files.items():
            date = _ROLLOUT.fullmatch(name)
            if not date or (name not in needed and name not in own):
                raise foreign(name)
            # A file that only claims to be a subagent's must not replace another session.
            if name in own and self.session not in name and _thread_of(name) in others_here:
                raise foreign(name)
            if name in own or name not in here:
                places[self.folder.joinpath("sessions", *date.groups(), name)] = file
                continue
            # A parent can be another chat here, so it is never cut back, and only grows if the fork needs more of it.
            shared = _shared_bytes(here[name], file)
            if shared < _bytes_used(name, files.values()):
                if shared < here[name].stat().st_size:
                    raise refused(f"it is a fork of a session that went on differently here, in {here[name]}")
                places[here[name]] = file
        if lacking:
            raise refused(f"it has no rollout of {lacking[0]}")
        return places
