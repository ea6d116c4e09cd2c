"""Works out the environment variables with which a chat's agent starts."""

from __future__ import annotations

from msgspec.structs import replace

from acpmux.chats.chat import Chat
from acpmux.chats.host import Host


async def at_start(chat: Chat, host: Host) -> dict[str, str]:
    """The agent's variables for this start.

    The variables that say where its memory is are stored, so that every later start finds that memory. If the project's
    direnv did not load, a note in the chat says so.
    """
    found = await host.chat_environment(chat.record)
    saved = host.variables.get(chat.id)
    if saved and saved.memory_places != found.memory_places:
        host.variables.put(chat.id, replace(saved, memory_places=found.memory_places))
    if found.problem:
        way_out = f"Run `direnv allow` there, then `acpmux stop {chat.name}`; its next prompt has them."
        with chat.change(synced=False) as change:
            change.note("environment.not_loaded", f"The agent lacks its project's variables. {found.problem} {way_out}")
    return host.with_identity(found.env, chat.record)
