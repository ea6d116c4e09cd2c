"""Codex: sessions/Y/M/D/rollout-TIME-ID.jsonl. A fork's rollout points into its parent's, by byte offset."""

from __future__ import annotations

import asyncio
import os
import re
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from acpmux.agents.carriers.carrier import UUID, FileCarrier, Files, files_at, first_record, foreign, records, refused
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import dig

_ROLLOUT = re.compile(rf"rollout-(\d{{4}})-(\d\d)-(\d\d)T[\d-]+-{UUID}(?:_{UUID})?\.jsonl", re.ASCII)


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
    """Carries a Codex session, with as much of its parents' rollouts as it needs."""

    KIND = "codex"

    def _rollouts(self) -> Files:
        found = [*self.folder.glob("archived_sessions/rollout-*"), *self.folder.glob("sessions/*/*/*/rollout-*")]
        return {file.name: file for path in found if _ROLLOUT.fullmatch(path.name) for file in files_at(path)}

    def copies(self) -> list[Path]:
        return [file for name, file in self._rollouts().items() if self.session in name]

    def find(self) -> Files:
        needed, lacking = _with_parents(self.session, self._rollouts())
        if needed and lacking:
            message = f"This session of {self.spec.name} is a fork of {lacking[0]}, which is not in {self.folder}."
            raise AcpmuxError("memory.missing", message)
        return needed

    async def collect(self, scratch: Path) -> Files:
        return await asyncio.to_thread(self._up_to_the_fork, await super().collect(scratch), scratch)

    def _up_to_the_fork(self, files: Files, scratch: Path) -> Files:
        """The files with each parent's rollout cut at the fork, since its later turns are another conversation."""
        cut = {}
        for name, file in files.items():
            if self.session in name:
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

    def places(self, files: Files) -> dict[Path, Path]:
        needed, lacking = _with_parents(self.session, files)
        here = self._rollouts()
        places = {}
        for name, file in files.items():
            date = _ROLLOUT.fullmatch(name)
            if name not in needed or not date:
                raise foreign(name)
            if self.session in name or name not in here:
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
