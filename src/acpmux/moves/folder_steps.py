"""One machine's half of a folder sync."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct

from acpmux.chats.host import Host
from acpmux.chats.roster import Roster
from acpmux.folders import places, setup_command
from acpmux.folders.worker import job, running
from acpmux.folders.worker.pool import Spare
from acpmux.moves.endings import MoveEnding, endings
from acpmux.moves.step_context import StepContext
from acpmux.store.record_table import RecordTable
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.methods import moves as methods

_AFTER_LINK_SECONDS = 3
# Two Pythons that start at once would hold up the answer, and the exit of the command that waits for it.
_AFTER_JOB_SECONDS = 0.05


def _left(listed: list[job.Left]) -> list[methods.Left]:
    return [{"path": each.path, "reason": each.reason} for each in listed]


def _progress(context: StepContext) -> Callable[[job.Progress], None]:
    """A worker repeats itself even when it is stuck, which must not pass for progress."""
    last = None

    def report(progress: job.Progress) -> None:
        nonlocal last
        if progress != last:
            context.say(progress.doing.capitalize(), progress.done, progress.total)
        last = progress

    return report


class UnfinishedSetup(Struct, frozen=True):
    """A new folder whose set-up has not run to its end."""

    path: str


class FolderSteps:
    def __init__(self, host: Host, roster: Roster) -> None:
        self._host = host
        self._roster = roster
        self.state = host.home.folders
        self._unprepared = RecordTable(host.db.connection, "landings", UnfinishedSetup)
        self._spare = Spare()
        self._readying: asyncio.Task[None] | None = None

    def get_ready(self, delay: float = _AFTER_LINK_SECONDS) -> None:
        """Have a worker wait for the next job. A daemon that has never had a link keeps none."""

        async def ready() -> None:
            await asyncio.sleep(delay)
            with suppress(AcpmuxError):
                await self._spare.keep_ready(await self._host.environment.get())

        if not self._readying or self._readying.done():
            self._readying = asyncio.create_task(ready())

    async def send(self, p: methods.SendFolder, context: StepContext) -> methods.SentFolder:
        if not (root := places.root_of(p.path) if p.path else places.locate(self.state, p.folder_id or "")):
            raise AcpmuxError("resource.not_found", "It has no copy of this folder. `acpmux sync push` makes one.")
        asked = job.Send(self.state, root, p.includes, p.to, self._host.db.meta("daemon_id"))
        sent = await running.send(
            asked, context.stream, await self._host.environment.get(), _progress(context), self._spare
        )
        self.get_ready(_AFTER_JOB_SECONDS)
        return {
            "folderId": sent.folder_id,
            "bytesSent": sent.bytes_sent,
            "left": _left(sent.left),
            "warnings": [],
        }

    async def receive(self, p: methods.ReceiveFolder, context: StepContext) -> methods.ReceivedFolder:
        if (p.into or p.worktree) and not context.own_person:
            raise invalid("A folder from another machine lands only under ~/work.")
        asked = job.Receive(
            self.state,
            p.mode,
            p.token,
            context.own_person,
            p.into,
            p.worktree,
            folder_id=p.folder_id,
            alone=not p.for_move,
            chat_folders=[chat.record.cwd for chat in self._roster.chats.values()] if p.for_chat else None,
        )
        got = await running.receive(
            asked, context.stream, await self._host.environment.get(), _progress(context), self._spare
        )
        self.get_ready(_AFTER_JOB_SECONDS)
        if got.first and p.mode == "apply":
            with self._host.db.transaction(synced=True):
                self._unprepared.put(os.fsencode(got.path).hex(), UnfinishedSetup(got.path))
        warnings = list(got.warnings)
        if p.mode == "apply" and not p.for_move:
            warnings += await self.set_up(got.path, p.setup_command, context)
        return {
            "path": got.path,
            "changed": got.changed or int(got.first),
            "digest": got.digest,
            "left": _left(got.left),
            "lacksGitIdentity": got.lacks_git_identity,
            "warnings": warnings,
            "removed": _left(got.removed),
            "kept": got.kept,
            "merged": got.merged,
        }

    async def set_up(self, folder: str, command: list[str] | None, context: StepContext) -> list[str]:
        """In a new landing, run the command of the person who drives, or else this machine's. Gives what went wrong."""
        if not self._unprepared.get(key := os.fsencode(folder).hex()):
            return []
        command, env = command or self._host.config.last_good().setup_command, await self._host.environment.get()
        problem = command and await setup_command.run(command, folder, env, lambda line: context.say(line, 0, 0))
        with self._host.db.transaction(synced=False):
            self._unprepared.remove(key)
        return [problem] if problem else []

    async def undo(self, p: methods.UndoFolder, context: StepContext) -> methods.UndoneFolder:
        aborted = endings(self._host.db).get(p.token) == MoveEnding("refused")
        chats = {chat.name: chat.record.cwd for chat in self._roster.chats.values()}
        asked = job.Undo(self.state, p.token, p.dry_run, aborted, chats)
        undone = await running.undo(asked, await self._host.environment.get())
        return {
            "path": undone.path,
            "changed": undone.changed,
            "removed": _left(undone.removed),
            "kept": undone.kept,
            "rescued": undone.rescued,
        }
