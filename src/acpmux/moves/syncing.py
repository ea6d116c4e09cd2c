"""`acpmux sync`: copying a folder, with no chat, to or from another machine, and undoing that."""

from __future__ import annotations

import asyncio
import os

from acpmux.chats.host import Host
from acpmux.folders import places
from acpmux.folders.git.repository import is_work_tree
from acpmux.machines.fleet import Fleet
from acpmux.moves import advice, endpoints, steps
from acpmux.moves.endpoints import End, LocalEnd
from acpmux.moves.step_context import Say
from acpmux.moves.undoable import Undoable, UndoableSync
from acpmux.moves.watchdog import Watchdog
from acpmux.wire import kept_commands
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.methods import moves as methods
from acpmux.wire.methods.moves import Synced


class Syncer:
    """Runs the syncs that this daemon drives. A sync is not stored, so one that is cut short is simply run again."""

    def __init__(self, host: Host, fleet: Fleet, here: LocalEnd) -> None:
        self._host = host
        self._fleet = fleet
        self._here = here
        self._undoable = Undoable(host.db)
        self._running: dict[tuple[object, ...], tuple[asyncio.Task[Synced], set[Say]]] = {}

    async def sync(self, p: methods.Sync, say: Say) -> Synced:
        """Push, pull or undo. A command that is the same as one that is still running joins that one."""
        if p.worktree and p.action != "pull":
            raise invalid("--worktree goes with pull.")
        if p.copy and p.action != "pull":
            raise invalid("--copy goes with pull.")
        if p.into and (p.action != "pull" or p.worktree):
            raise invalid("--path goes with pull, and without --worktree.")
        root = places.root_of(p.path)
        there = self._end_to_undo(root, p.target) if p.action == "undo" else endpoints.choose(self._fleet, p.target)
        key = (root, there.daemon_id, p.action, p.dry_run, p.worktree, p.for_chat, p.copy, p.into, *p.includes)
        if key not in self._running:
            listeners: set[Say] = set()
            task = asyncio.create_task(self._watched(p, root, there, listeners))
            self._running[key] = task, listeners
            task.add_done_callback(lambda _: self._running.pop(key))
        task, listeners = self._running[key]
        listeners.add(say)
        return {**await task, "subfolder": os.path.relpath(os.path.realpath(p.path), os.path.realpath(root))}

    async def _watched(self, p: methods.Sync, root: str, there: End, listeners: set[Say]) -> Synced:
        """Run one sync for as long as it makes progress, and tell the listeners of that progress."""
        async with Watchdog(self._host) as watchdog:

            def say(doing: str, done: int, total: int) -> None:
                watchdog.feed()
                for listener in listeners:
                    listener(doing, done, total)

            if p.action == "undo":
                return await self._undo(p, root, there)
            await there.check_ownership()
            try:
                return await self._copy(p, root, there, say)
            except AcpmuxError as error:
                if error.reason == "sync_conflict":
                    way = advice.way_out(root, there.name, as_worktree=is_work_tree(root) and not p.worktree)
                    command = advice.for_pull(way, root, there.name, p.copy)
                    error.message += f"\n{command}"
                    error.details.update(wayOut=way, advice=command)
                raise

    async def _copy(self, p: methods.Sync, root: str, there: End, say: Say) -> Synced:
        pushed = p.action == "push"
        token = os.urandom(12).hex()
        sender, receiver = (self._here, there) if pushed else (there, self._here)
        folder_id = places.identify(self._here.folders.state, root)
        if not pushed and not folder_id:
            raise AcpmuxError("resource.not_found", f"{root} has never been synced. `acpmux sync push` comes first.")
        send = methods.SendFolder(includes=p.includes, to=receiver.daemon_id)
        receive = methods.ReceiveFolder("dry" if p.dry_run else "apply", token)
        receive.setup_command = self._host.config.last_good().setup_command
        if pushed:
            send.path = root
            receive.for_chat = p.for_chat
        else:
            send.path = p.copy
            send.folder_id = receive.folder_id = folder_id
            receive.into = p.into or root
            receive.worktree = p.worktree
        sent, got = await endpoints.copy_folder(sender, send, receiver, receive, say)
        can_be_undone = got["changed"] and not p.worktree and not p.into
        if can_be_undone and not p.dry_run:
            self._undoable.add(root, UndoableSync(token, there.daemon_id, pushed))
        synced: Synced = {
            "ok": True,
            "machine": receiver.name,
            "path": got["path"],
            "subfolder": ".",
            "bytesSent": sent["bytesSent"],
            "changed": got["changed"],
            "digest": None if p.dry_run else got["digest"],
            "left": endpoints.left_behind(sent, got),
            "removed": got.get("removed", []),
            "merged": got.get("merged", []),
            "warnings": sent["warnings"] + got["warnings"],
        }
        if got.get("setupFailed"):
            synced["setupFailed"] = True
        if can_be_undone:
            synced["undo"] = advice.undo_command(root, there.name)
        if kept_id := got.get("kept"):
            synced["restore"] = kept_commands.restore(kept_id, receiver.name)
        return synced

    def _last(self, root: str, target: str | None) -> UndoableSync:
        """The sync of this folder that `undo` would take back."""
        machines = [self._fleet.find(target)] if target else self._fleet.machines.values()
        others = [machine.daemon_id for machine in machines if machine.daemon_id]
        done = self._undoable.last(root, others, or_pulled_from_any=not target)
        if not done:
            which = f" with {target}" if target else ""
            way_out = "`acpmux gc --dry-run` lists what earlier ones have kept."
            raise AcpmuxError("resource.not_found", f"There is no sync of this folder{which} to undo. {way_out}")
        return done

    def _end_to_undo(self, root: str, target: str | None) -> End:
        """The end that the last sync wrote to. An undo asks nothing of the other end, which may be off."""
        done = self._last(root, target)
        machine = self._fleet.with_id(done.other)
        return endpoints.RemoteEnd(machine) if done.pushed and machine else self._here

    async def _undo(self, p: methods.Sync, root: str, receiver: End) -> Synced:
        done = self._last(root, p.target)
        await receiver.check_ownership()
        try:
            undone = await receiver.call(steps.FOLDER_UNDO, methods.UndoFolder(done.token, p.dry_run))
        except AcpmuxError as error:
            if kept_id := error.details.pop("kept", None):
                error.details["restore"] = command = kept_commands.restore(str(kept_id), receiver.name)
                error.message += f"\n`{command}` brings back what that sync took out, and leaves the rest as it is."
            raise
        if not p.dry_run:
            self._undoable.remove(root, done)
        synced: Synced = {
            "ok": True,
            "machine": receiver.name,
            "path": undone["path"],
            "subfolder": ".",
            "bytesSent": 0,
            "changed": undone["changed"],
            "digest": None,
            "left": [],
            "removed": undone["removed"],
            "merged": [],
            "warnings": [],
            "rescued": undone.get("rescued", []),
        }
        if undone["path"]:
            side = "This machine's folder" if done.pushed else "The other machine's copy"
            synced["warnings"].append(f"{side} still has those changes, so a later sync from it brings them again.")
        if kept_ids := undone.get("kept"):
            synced["restore"] = " && ".join(kept_commands.restore(kept, receiver.name) for kept in kept_ids)
        return synced
