"""What a chat's environment needs done when its agent starts."""

from __future__ import annotations

from msgspec.structs import replace

from acpmux.chats.chat import Chat
from acpmux.chats.host import Host


async def at_start(chat: Chat, host: Host) -> dict[str, str]:
    """The agent's variables. Those that say where its memory is are kept, so that every later start finds it."""
    found = await host.chat_environment(chat.record)
    saved = host.variables.get(chat.id)
    if saved and saved.memory_places != found.memory_places:
        host.variables.put(chat.id, replace(saved, memory_places=found.memory_places))
    if found.problem:
        way_out = f"Run `direnv allow` there, then `acpmux stop {chat.name}`; its next prompt has them."
        with chat.change(synced=False) as change:
            change.note("environment.not_loaded", f"The agent lacks its project's variables. {found.problem} {way_out}")
    return host.with_identity(found.env, chat.record)
