"""One machine's half of copying a folder, for a move or a sync. A worker process does the work on the files."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress

from acpmux.chats.host import Host
from acpmux.chats.projects import folder_setup
from acpmux.chats.roster import Roster
from acpmux.folders import places
from acpmux.folders.worker import job, running
from acpmux.folders.worker.pool import Spare
from acpmux.moves.endings import MoveEnding, endings
from acpmux.moves.step_context import StepContext
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.methods import moves as methods

_AFTER_LINK_SECONDS = 3
# The next spare worker starts a moment after a job. Starting it at once would slow down the answer to that job.
_AFTER_JOB_SECONDS = 0.05


def _left(listed: list[job.Left]) -> list[methods.Left]:
    return [{"path": file.path, "reason": file.reason} for file in listed]


def _progress(context: StepContext) -> Callable[[job.Progress], None]:
    """A callback for a worker's reports. It drops repeats, since a worker that is stuck still repeats itself."""
    last = None

    def report(progress: job.Progress) -> None:
        nonlocal last
        if progress != last:
            context.say(progress.doing.capitalize(), progress.done, progress.total)
        last = progress

    return report


class FolderSteps:
    """The steps that send, receive and undo a folder on this machine."""

    def __init__(self, host: Host, roster: Roster) -> None:
        self._host = host
        self._roster = roster
        self.state = host.home.folders
        self._spare = Spare()
        self._readying: asyncio.Task[None] | None = None

    def get_ready(self, delay: float = _AFTER_LINK_SECONDS) -> None:
        """Start a spare worker after `delay` seconds, so that the next job need not wait for one to start."""

        async def ready() -> None:
            await asyncio.sleep(delay)
            with suppress(AcpmuxError):
                await self._spare.keep_ready(await self._host.environment.get())

        if not self._readying or self._readying.done():
            self._readying = asyncio.create_task(ready())

    async def send(self, p: methods.SendFolder, context: StepContext) -> methods.SentFolder:
        """Stream a folder, which is named by its path or its id, to the other end's `receive`."""
        root = places.root_of(p.path) if p.path else places.locate(self.state, p.folder_id or "")
        if not root:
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
        """Take a folder from the other end's `send`. The mode says whether to plan, to stage or to apply it."""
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
            folder_setup.require(self._host, got.path)
        setup_failures: list[str] = []
        if p.mode == "apply" and not p.for_move:
            if not context.own_person:
                folder_setup.give(self._host, got.path, p.setup_command)
            if not p.for_chat:
                setup_failures = await self._set_up(got.path, context)
        return {
            "path": got.path,
            "changed": got.changed or int(got.first),
            "digest": got.digest,
            "left": _left(got.left),
            "lacksGitIdentity": got.lacks_git_identity,
            "warnings": [*got.warnings, *setup_failures],
            "removed": _left(got.removed),
            "kept": got.kept,
            "merged": got.merged,
            "worktreeOf": got.worktree_of,
            "setupFailed": bool(setup_failures),
        }

    async def _set_up(self, folder: str, context: StepContext) -> list[str]:
        """Set up a folder that came without a chat. If that fails, the first chat to start there tries again."""
        try:
            await folder_setup.finish(folder, folder_setup.Occasion(self._host, lambda line: context.say(line, 0, 0)))
        except asyncio.CancelledError:
            folder_setup.kill(self._host, folder)
            raise
        except AcpmuxError as error:
            return [f"{error.message}\nIt runs again at the next sync, or before the first chat there."]
        return []

    async def undo(self, p: methods.UndoFolder, context: StepContext) -> methods.UndoneFolder:
        """Take back what the sync or move with this token did to a folder here."""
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
