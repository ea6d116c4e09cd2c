"""Notes, when a chat's agent starts, what its requests are later judged by.

The notes are stored with the agent's capabilities, so that a new daemon has them for an agent that is still running.
"""

from __future__ import annotations

import os

from acpmux.agents.catalog import Spec, expanded
from acpmux.agents.offer import AgentCapabilities
from acpmux.chats.chat import Chat
from acpmux.wire.framing import Json

OWN_SETTINGS = "ownRulesFile"
"""The path of the person's Claude Code settings, which depends on the agent's environment."""
SHELL_FOLDERS = "shellFolders"
"""The folders that the agent's shell may be in. Only an agent whose `cd` lasts into later calls has this key."""


def note(chat: Chat, spec: Spec, env: dict[str, str]) -> None:
    """Replaces the notes of the last start. A new agent's shell begins in the chat's folder."""
    notes: Json = {}
    if spec.own_rules_file:
        notes[OWN_SETTINGS] = os.path.join(chat.record.cwd, expanded(spec.own_rules_file, env))
    if spec.cd_lasts:
        notes[SHELL_FOLDERS] = []
    others = {key: value for key, value in chat.offer.data.items() if key not in (OWN_SETTINGS, SHELL_FOLDERS)}
    if others | notes != chat.offer.data:
        with chat.change(synced=False) as change:
            change.offer = AgentCapabilities(others | notes)
