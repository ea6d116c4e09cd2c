"""Makes a new chat from another's history.

This copies the log. When the new chat's agent starts, it forks the agent's memory, or else is given a transcript.
"""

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
            dialers=place.host.rules.dialers_of(old),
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
        if is_same_agent and has_whole_memory(old):
            record = replace(record, fork_of=old.real_session, memory=old.memory, notice=old.notice)
        place.host.variables.copy(source.id, new.id)
        return await new.start(record, "chat.forked", f"This is a fork of {source.name}, with its history so far.")
