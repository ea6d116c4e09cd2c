"""Makes a new chat from another's history.

This copies the log. When the new chat's agent starts, it forks the agent's memory, or else is given a transcript.
A fork in a worktree of its own gets a copy of the memory instead, filed under that folder.
"""

from __future__ import annotations

import asyncio
import time

from msgspec.structs import replace

from acpmux.agents import catalog, launch, memory
from acpmux.chats.chat import Chat, not_found
from acpmux.chats.folder import own_worktree
from acpmux.chats.host import Host
from acpmux.chats.lineage import staging
from acpmux.chats.lineage.staging import NewChatPlace, Staged
from acpmux.chats.process import real_session, spare_memory
from acpmux.chats.prompts import prefaces
from acpmux.chats.requests import inheritance, policy_limit
from acpmux.store.chats import Record
from acpmux.store.own_sessions import OwnSessions
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods.lineage import Fork


def has_whole_memory(record: Record) -> bool:
    """Whether the agent's session has all of the chat's history. It has not while a transcript waits to be given."""
    return bool(record.agent_has_memory and record.agent_session and not record.recap)


async def fork(place: NewChatPlace, source: Chat, asked: Fork) -> Chat:
    """Copy a chat as it stands, and return the copy when its agent is ready."""
    source.check_accepts("work")
    config = place.host.config.read()
    agent = catalog.find(config, asked.agent or source.record.agent).name
    name = place.roster.free_name(source.name, place.avoid_names) if asked.name is None else asked.name
    async with staging.staged(place, name) as new:
        while new.last_seq < source.progress.last_seq:
            new.append(source.rows.log.page(new.last_seq))
            # Let other tasks run only while there is more to copy. A pause after the last page would let a chat that
            # streams get ahead again, and the copy would never end.
            if new.last_seq < source.progress.last_seq:
                await asyncio.sleep(0)
            if source.removed:
                raise not_found(source.name)
        old = source.record
        is_same_agent = agent == old.agent
        # The mode is not copied, since it can allow more than the new chat's policy.
        settings = {key: value for key, value in old.settings.items() if is_same_agent and key != "mode"}
        record = Record(
            id=new.id,
            name=name,
            agent=agent,
            cwd=old.cwd,
            project=old.project,
            base=old.base,
            entered=old.entered,
            bound_to=old.bound_to if is_same_agent else None,
            policy=policy_limit.default_policy(config, agent),
            created_at=time.time(),
            creation_key=asked.key,
            origin=old.origin or place.origin,
            title=old.title,
            settings=settings | ({"model": asked.model} if asked.model else {}),
            mcp_servers=old.mcp_servers,
            additional_directories=old.additional_directories,
            agent_has_memory=new.outline.turns > 0,
            sandboxed=old.sandboxed,
            sandbox_folder=old.sandbox_folder,
            secrets=old.secrets,
            knows_all_secrets=old.knows_all_secrets,
        )
        record = inheritance.passed_on(place.host.db, old, record)
        place.host.variables.copy(source.id, new.id)
        if asked.worktree:
            return await _start_in_worktree(place, new, old, record)
        if is_same_agent and has_whole_memory(old):
            record = replace(record, fork_of=old.real_session, memory=old.memory, notice=old.notice)
        return await new.start(record, "chat.forked", f"This is a fork of {source.name}, with its history so far.")


async def _start_in_worktree(place: NewChatPlace, new: Staged, old: Record, record: Record) -> Chat:
    """Start a fork in a new worktree, which has the commits and uncommitted work of the original's folder."""
    host = place.host
    folder = real_session.folder(old)
    tree = await own_worktree.for_fork(old, folder, record.name)
    record = replace(record, entered=None, bound_to=None, sandbox_folder=None)
    async with own_worktree.given_to(host, place.roster, record, tree) as placed:
        notice = prefaces.COPIED.format(new=tree.cwd) if placed.agent_has_memory else None
        record = replace(placed, notice=notice)
        if record.agent == old.agent and has_whole_memory(old):
            session = await _copy_memory(host, new, old, record)
            if session:
                notice = "\n".join(filter(None, [old.notice, notice]))
                record = replace(record, agent_session=session, memory=old.memory, notice=notice)
        new.add([("note", {"reason": own_worktree.INCOMPLETE, "message": note}) for note in tree.notes], time.time())
        message = f"This is a fork of {old.name}, with its history so far, and a copy of its work in {tree.path}."
        return await new.start(record, "chat.forked", message)


async def _copy_memory(host: Host, new: Staged, old: Record, record: Record) -> str | None:
    """File a copy of the original's memory under the fork's folder. Returns its session, or None if that cannot be.

    The agent is not asked to fork its session, since some would then go on working in the original's folder.
    """
    spec = catalog.find(host.config.last_good(), old.agent)
    session = str(old.real_session)
    archive = new.folder / "memory"
    try:
        how = await launch.resolve(spec, (await host.chat_environment(old)).env, old.cwd)
        await spare_memory.revive(host, old, spec, how)
        if not await memory.pack(spec, how, session, real_session.folder(old), archive):
            return None
        how = await launch.resolve(spec, (await host.chat_environment(record)).env, record.cwd)
        copy = await memory.unpack_copy(spec, how, session, record.cwd, archive, new.backup)
    except AcpmuxError as error:
        if not error.reason.startswith("memory."):
            raise
        new.add([("note", {"reason": error.reason, "message": error.message})], time.time())
        return None
    if copy:
        with host.db.transaction(synced=False):
            OwnSessions(host.db.connection).add(copy)
    return copy
