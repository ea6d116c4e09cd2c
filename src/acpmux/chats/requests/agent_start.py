"""Notes, when a chat's agent starts, what its requests are later judged by.

The notes are stored with the agent's capabilities, so that a new daemon has them for an agent that is still running.
"""

from __future__ import annotations

from acpmux.agents.catalog import Spec
from acpmux.agents.offer import AgentCapabilities
from acpmux.chats.chat import Chat
from acpmux.wire.framing import Json

OWN_SETTINGS = "ownRulesFile"
"""The path of the person's Claude Code settings, which depends on the agent's environment."""
SHELL_FOLDERS = "shellFolders"
"""The folders that the agent's shell may be in. Only an agent whose `cd` lasts into later calls has this key."""


def note(chat: Chat, spec: Spec, env: dict[str, str]) -> None:
    """Only Claude Code needs either note. Its new shell begins in the chat's folder."""
    notes: Json = {}
    if "claudeCode" in spec.asking_meta:
        notes = {OWN_SETTINGS: str(spec.own_folder(env) / "settings.json"), SHELL_FOLDERS: []}
    others = {key: value for key, value in chat.offer.data.items() if key not in (OWN_SETTINGS, SHELL_FOLDERS)}
    if others | notes != chat.offer.data:
        with chat.change(synced=False) as change:
            change.offer = AgentCapabilities(others | notes)
