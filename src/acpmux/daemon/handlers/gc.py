"""The methods that remove what a machine no longer needs, and restore what it kept."""

from __future__ import annotations

import asyncio
from functools import partial

import psutil

from acpmux.chats import creation
from acpmux.chats.roster import Roster
from acpmux.daemon.context import Context, Handlers
from acpmux.folders.cleanup import copies, garbage
from acpmux.folders.kept import kept_record
from acpmux.folders.worker import job, running
from acpmux.machines.install import old_builds
from acpmux.store.chats import ChatRows
from acpmux.wire import kept_commands, link
from acpmux.wire.errors import invalid
from acpmux.wire.methods import gc as gc_methods

handlers = Handlers()


def _user_of(roster: Roster, folder: str) -> str | None:
    """Says which chat or process works in a folder, which must then stay. None means that nothing does."""
    if user := creation.chat_in(roster, folder):
        return user
    for process in psutil.process_iter(["cwd", "name"]):
        if creation.is_inside(folder, process.info["cwd"]):
            return f"process {process.pid} ({process.info['name']}) works there"
    return None


def _with_commands(found: gc_methods.Collected, machine: str) -> gc_methods.Collected:
    """Add the commands that restore and discard each kept item.

    The machine that asks does this, since only it knows what the person calls the other one.
    """
    for item in found["kept"]:
        if "id" in item:
            item["restore"] = kept_commands.restore(item["id"], machine)
            item["discard"] = kept_commands.discard(item["id"], machine)
    return {**found, "machine": machine}


@handlers.add(gc_methods.GC)
async def collect(ctx: Context, p: gc_methods.Collect) -> gc_methods.Collected:
    """Remove what this or the named machine no longer needs. That one is told what this one has saved."""
    state = ctx.host.home.folders
    if p.target and not link.is_local(p.target):
        machine = ctx.directory.machine(p.target)
        saved = await asyncio.to_thread(copies.saved_here, state)
        there = await machine.ask(gc_methods.GC, {"dryRun": p.dry_run, "undoDays": p.undo_days, "saved": saved})
        return _with_commands(there, machine.name)
    sweep = garbage.Sweep(state, set(p.saved), partial(_user_of, ctx.roster), p.undo_days, p.dry_run)
    past = ChatRows.past_folders(ctx.host.db.connection)
    verdicts = await asyncio.to_thread(
        lambda: [
            *sweep.synced_folders(),
            *sweep.kept_work(),
            *sweep.worktrees(past),
            *old_builds.sweep(dry_run=p.dry_run),
        ]
    )
    verdicts += await ctx.services.upkeep.collect(dry_run=p.dry_run)
    found: gc_methods.Collected = {
        "machine": link.LOCAL,
        "dryRun": p.dry_run,
        "removed": [item for goes, item in verdicts if goes],
        "kept": [item for goes, item in verdicts if not goes],
    }
    return _with_commands(found, link.LOCAL)


@handlers.add(gc_methods.RESTORE)
async def restore(ctx: Context, p: gc_methods.Restore) -> gc_methods.Restored:
    """Bring back work that a sync or a move deleted or replaced, and that was kept."""
    is_elsewhere = p.target and not link.is_local(p.target)
    if p.to and (is_elsewhere or ctx.connection.over_link):
        raise invalid("--to names a folder of this machine. Restore without it, or run this on the other machine.")
    if p.target and is_elsewhere:
        machine = ctx.directory.machine(p.target)
        return {**await machine.ask(gc_methods.RESTORE, {"id": p.id}), "machine": machine.name}
    done = await running.restore(job.Restore(ctx.host.home.folders, p.id, p.to), await ctx.host.environment.get())
    restored: list[gc_methods.PutBack] = [
        {"name": item.name, "path": item.path, "ref": item.ref or None} for item in done.restored
    ]
    return {"machine": link.LOCAL, "path": done.path, "restored": restored}


def _discard(state: str, ids: list[str], *, dry_run: bool) -> list[gc_methods.Item]:
    """Delete the kept work with these ids for good, or all of it for the single id "all"."""
    if ids == ["all"]:
        entries = list(filter(None, (kept_record.load(*place) for place in sorted(kept_record.folders(state).items()))))
    else:  # all are found first, so that a mistyped id deletes nothing
        entries = list({entry.id: entry for entry in (kept_record.find(state, typed) for typed in ids)}.values())
    if not dry_run:
        for entry in entries:
            garbage.discard(state, entry)
    return [
        {**garbage.item_of(entry), "reason": f"you asked to discard it; it is from {entry.root}"} for entry in entries
    ]


@handlers.add(gc_methods.DISCARD)
async def discard(ctx: Context, p: gc_methods.Discard) -> gc_methods.Collected:
    if p.target and not link.is_local(p.target):
        machine = ctx.directory.machine(p.target)
        return {**await machine.ask(gc_methods.DISCARD, {"ids": p.ids, "dryRun": p.dry_run}), "machine": machine.name}
    removed = await asyncio.to_thread(_discard, ctx.host.home.folders, p.ids, dry_run=p.dry_run)
    return {"machine": link.LOCAL, "dryRun": p.dry_run, "removed": removed, "kept": []}
