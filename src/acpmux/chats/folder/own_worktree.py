"""The worktree that is made for a new chat or a fork, and removed with it."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from msgspec.structs import replace

from acpmux.chats.chat import Chat
from acpmux.chats.host import Host
from acpmux.chats.projects import folder_setup, trust
from acpmux.chats.roster import Roster
from acpmux.folders.worktrees import making, removal
from acpmux.folders.worktrees.making import Worktree
from acpmux.store.chats import Record
from acpmux.wire import params, results
from acpmux.wire.errors import AcpmuxError, invalid

INCOMPLETE = "worktree.incomplete"
"""The reason of a note that says what a new worktree lacks."""


async def for_new_chat(host: Host, record: Record, new: params.New) -> Worktree:
    """Make a worktree from the base that was asked for, or else the project's, or else HEAD."""
    if not record.cwd:
        raise invalid("A worktree needs a checkout. Give its folder with --cwd.")
    file = trust.standing(host, record.cwd, record)
    base = file.settings.base if new.base is None else new.base
    try:
        return await asyncio.to_thread(making.create, record.cwd, record.name, base=base, branch=new.branch)
    except AcpmuxError as error:
        if error.reason == "worktree.no_base" and new.base is None:
            message = f"{error.message} That base is set in {file.path}, and --base names another."
            raise AcpmuxError(error.reason, message) from None
        raise


async def for_fork(original: Record, folder: str, name: str) -> Worktree:
    """Make a worktree with the commits and uncommitted work of `folder`, where the original chat works."""
    tree = await asyncio.to_thread(making.create, folder, name, with_uncommitted=True)
    # The fork's work belongs in the same branch as the original's, and not in the original's own branch.
    return tree._replace(base=original.base) if original.base or original.worktree else tree


@asynccontextmanager
async def given_to(host: Host, roster: Roster, record: Record, tree: Worktree) -> AsyncIterator[Record]:
    """Give the record of a chat that works in the new worktree. Unless the block makes that chat, the worktree goes."""
    try:
        folder_setup.require(host, tree.path)
        yield replace(record, cwd=tree.cwd, worktree=(tree.path, tree.branch), base=tree.base)
    except Exception:
        if record.id not in roster.chats and os.path.lexists(tree.path):
            await asyncio.to_thread(making.discard, record.cwd, tree.path, tree.branch)
        raise


def advice(chat: Chat) -> list[str]:
    """What a chat's worktree lacked when it was made. A fork's log also has the older notes of its original."""
    if not chat.record.worktree:
        return []
    notes = [event for event in chat.rows.log.scan(1, kinds=("note",)) if event.kind == "note"]
    own = [event.data for event in notes if event.at >= chat.record.created_at]
    return [note["message"] for note in own if note.get("reason") == INCOMPLETE]


async def remove(state: str, path: str, branch: str, user_of: Callable[[str], str | None]) -> results.WorktreeFate:
    """Remove a chat's worktree if nothing would be lost, and say what became of it."""
    done = await asyncio.to_thread(removal.remove, state, path, branch, user_of)
    if done.why_kept:
        return {"worktreeKept": f"Its worktree {path} is kept: {done.why_kept.rstrip('.')}."}
    said = f"Its worktree {path} is removed too, since the work of {branch} is saved elsewhere."
    return {"worktreeRemoved": f"{said}\n{done.way_back}".strip()}


def said_of(machine: str, worktree_removed: str) -> str:
    """Another machine's words on a removed worktree, with a command that works from this one."""
    return worktree_removed.replace("`acpmux restore ", f"`acpmux restore --machine {machine} ")
