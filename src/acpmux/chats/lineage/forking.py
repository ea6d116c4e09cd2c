"""A new chat from another's history. The handshake forks the agent's memory, or falls back on a transcript."""

from __future__ import annotations

import asyncio
import time

from msgspec.structs import replace

from acpmux.agents import catalog
from acpmux.chats.chat import Chat, not_found
from acpmux.chats.lineage import staging
from acpmux.chats.lineage.staging import NewChatPlace
from acpmux.chats.requests import policy_limit
from acpmux.store.chats import Record
from acpmux.wire.methods.lineage import Fork


def has_whole_memory(record: Record) -> bool:
    """While a transcript still waits to be given, the agent's session lacks the history."""
    return bool(record.agent_has_memory and record.agent_session and not record.recap)


async def fork(site: NewChatPlace, source: Chat, asked: Fork) -> Chat:
    source.check_accepts("work")
    config = site.host.config.read()
    agent = catalog.find(config, asked.agent or source.record.agent).name
    name = site.roster.free_name(source.name, site.avoid_names) if asked.name is None else asked.name
    async with staging.staged(site, name) as new:
        while new.last_seq < source.progress.last_seq:
            new.append(source.rows.log.page(new.last_seq))
            if new.last_seq < source.progress.last_seq:  # or a chat that streams would never be caught up with
                await asyncio.sleep(0)
            if source.removed:
                raise not_found(source.name)
        old, same = source.record, agent == source.record.agent
        # Not the mode, which can allow more than the policy.
        settings = {key: value for key, value in old.settings.items() if same and key != "mode"}
        record = Record(
            id=new.id,
            name=name,
            agent=agent,
            cwd=old.cwd,
            entered=old.entered,
            bound_to=old.bound_to if same else None,
            policy=policy_limit.default_policy(config, agent),
            created_at=time.time(),
            creation_key=asked.key,
            origin=old.origin or site.origin,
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
        if same and has_whole_memory(old):
            record = replace(record, fork_of=old.real_session, memory=old.memory, notice=old.notice)
        site.host.variables.copy(source.id, new.id)
        return await new.start(record, "chat.forked", f"This is a fork of {source.name}, with its history so far.")
