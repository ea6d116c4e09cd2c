"""Looks after the store while the daemon runs: its daily backup, its health, and its part of `acpmux gc`."""

from __future__ import annotations

import asyncio
import logging
import os
import shlex
import time
from contextlib import suppress

from acpmux.chats.attention.indexer import Indexer
from acpmux.chats.host import Host
from acpmux.chats.roster import Roster
from acpmux.machines.checkup import finding
from acpmux.store import space
from acpmux.store.database import StoreDamaged
from acpmux.store.recovery import backups, damage
from acpmux.store.recovery.backups import Backup
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods.doctor import Finding
from acpmux.wire.methods.gc import Item

log = logging.getLogger(__name__)

_DAY = 86400
_FIRST_BACKUP_SECONDS = 60
_LONGEST_SLEEP = 3600
"""The event loop's clock stands still while a laptop sleeps, so a long wait looks at the time of day now and then."""


class Upkeep:
    """Makes the backups, and sees that a backup and a compaction never run at the same time."""

    def __init__(self, host: Host, roster: Roster, indexer: Indexer) -> None:
        self._home = host.home
        self._db = host.db
        self._roster = roster
        self._indexer = indexer
        self._busy = asyncio.Lock()
        self._changed = asyncio.Event()
        self._trouble: AcpmuxError | None = None

    def on_write(self) -> None:
        self._changed.set()

    def _seconds_until_due(self) -> float:
        ages = (time.time() - backup.at for backup in backups.listed(self._home))
        # A backup from the future was made while the clock was wrong, and does not count.
        return _DAY - min((age for age in ages if age >= 0), default=_DAY)

    def _changed_before_start(self) -> bool:
        """Whether an earlier daemon stored something that no backup has."""
        made = backups.listed(self._home)
        if not made:
            return bool(self._roster.chats)
        with suppress(OSError):
            return os.path.getmtime(self._home.last_write) > made[0].at
        return False

    async def run(self) -> None:
        """Back up once a day, on days when something has changed. On other days no timer runs."""
        if self._changed_before_start():
            self._changed.set()
        elif not backups.listed(self._home):
            await self._changed.wait()
            await asyncio.sleep(_FIRST_BACKUP_SECONDS)  # so that the first backup has the first chat in it
        while True:
            await self._changed.wait()
            seconds = self._seconds_until_due()
            if seconds > 0:
                await asyncio.sleep(min(seconds, _LONGEST_SLEEP))
                continue
            try:
                await self.back_up()
            except AcpmuxError as error:
                log.warning("The store was not backed up: %s", error.message)
                await asyncio.sleep(_LONGEST_SLEEP)

    async def back_up(self) -> Backup:
        async with self._busy:
            self._changed.clear()
            try:
                made = await asyncio.to_thread(backups.make, self._home)
            except AcpmuxError as error:
                self._changed.set()
                self._trouble = self._db.note_damage(error.cause) if isinstance(error, StoreDamaged) else error
                raise
            self._trouble = None
            return made

    async def examine(self) -> Finding:
        """What `acpmux doctor` says about the store and its backups."""
        if problem := await asyncio.to_thread(damage.find, self._home.store):
            self._db.note_damage(problem)
            detail = f"{self._home.store} is damaged: {problem}"
            return finding("store", "problem", detail, "Run `acpmux daemon restore`.")
        if self._trouble:
            fix = "Free some disk space, and run `acpmux daemon backup`."
            return finding("store", "warning", f"its last backup failed: {self._trouble.message}", fix)
        if made := backups.listed(self._home):
            return finding("store", "ok", f"sound, and backed up {time.strftime('%F %R', time.localtime(made[0].at))}")
        return finding("store", "ok", "sound, and too new to have a backup")

    async def collect(self, *, dry_run: bool) -> list[tuple[bool, Item]]:
        """Do the part of `acpmux gc` that concerns the store. Returns each item, after whether it is deleted."""
        await self._roster.purged()
        if not dry_run:
            with suppress(AcpmuxError):  # the next search reports what is wrong with the index
                await self._indexer.compact()
        verdicts = await self._compact(dry_run) + await self._renew_backups(dry_run)
        for folder in backups.damaged_stores(self._home):
            why = f"It is the store as it was before a restore. `rm -r {shlex.quote(str(folder))}` deletes it."
            verdicts.append((False, {"kind": "backup", "path": str(folder), "reason": why}))
        return verdicts

    async def _compact(self, dry_run: bool) -> list[tuple[bool, Item]]:
        """Give the store's unused space back to the disk."""
        async with self._busy:
            unused = space.unused_bytes(self._db)
            if not unused:
                return []
            goes = dry_run or await space.give_back(self._db)
        why = f"{unused >> 10:,} KiB of it were left by what has been deleted."
        if not goes:
            why += " Giving them back takes one quiet moment: run `acpmux gc` again when no chat is working."
        return [(goes, {"kind": "space", "path": self._home.store, "reason": why})]

    async def _renew_backups(self, dry_run: bool) -> list[tuple[bool, Item]]:
        """Replace the backups that contain a removed chat by a new one."""
        stale = []
        for backup in backups.listed(self._home):
            chat_ids = await asyncio.to_thread(backups.chat_ids, backup)
            if any(chat_id in self._roster.tombstones for chat_id in chat_ids):
                stale.append(backup)
        goes = True
        why = "It holds a chat that was removed. A new backup takes its place."
        if stale and not dry_run:
            try:
                await self.back_up()
            except AcpmuxError as error:
                goes = False
                why = f"It holds a removed chat, but no new backup could be made. {error.message}"
            else:
                for backup in stale:
                    backup.path.unlink(missing_ok=True)
        return [(goes, {"kind": "backup", "path": str(backup.path), "reason": why}) for backup in stale]
