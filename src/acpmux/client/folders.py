"""The client's methods for what chats leave in folders."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from acpmux.client.calls import Calls, Path, absolute

if TYPE_CHECKING:
    from acpmux.wire.methods.diff import Diff
    from acpmux.wire.methods.gc import Collected, Restored


class FolderCalls(Calls):
    def diff(self, chat: str, paths: Sequence[str] = (), *, patches: bool = True) -> Diff:
        """What changed in the chat's folder since the chat began, file by file."""
        return cast("Diff", self._repeat("diff", sessionId=chat, paths=paths, patches=patches))

    def gc(self, machine: str | None = None, *, dry_run: bool = False, undo_days: int = 7) -> Collected:
        """Remove the copies, worktrees, undo snapshots and builds that nothing needs, and say what stays."""
        return cast("Collected", self._once("gc", target=machine, dryRun=dry_run, undoDays=undo_days))

    def restore(self, kept_id: str, machine: str | None = None, *, to: Path | None = None) -> Restored:
        """Put back what a sync or an undo kept, as `gc` lists it. It overwrites no file, and moves no ref."""
        return cast("Restored", self._once("restore", id=kept_id, target=machine, to=to and absolute(to)))

    def discard(self, *kept_ids: str, machine: str | None = None, dry_run: bool = False) -> Collected:
        """Delete what syncs and undos kept under these ids, or under "all", for good."""
        return cast("Collected", self._once("discard", ids=kept_ids, target=machine, dryRun=dry_run))
