"""Gathers what a chat's permission request is judged by, and keeps what its agent's start and its `cd`s add to that."""

from __future__ import annotations

from dataclasses import replace

from acpmux.agents.catalog import Spec
from acpmux.agents.offer import AgentCapabilities
from acpmux.chats.change import Change
from acpmux.chats.chat import Chat
from acpmux.chats.requests import policies
from acpmux.chats.requests.edit_checks import Inquiry, Judgement
from acpmux.chats.requests.matching.actions import read_action
from acpmux.chats.requests.matching.patterns import Rule
from acpmux.wire.framing import Json

_OWN_SETTINGS = "ownRulesFile"
_SHELL_FOLDERS = "shellFolders"


def about(chat: Chat, change: Change, spec: Spec | None, tool_call: Json) -> Inquiry:
    """The inquiry for a request, as the chat stands in `change`."""
    record = change.record
    known = (change.offer or chat.offer).data
    action = read_action(tool_call, record.agent)
    rules: list[Rule] = []
    return Inquiry(
        replace(action, earlier_folders=tuple(known.get(_SHELL_FOLDERS, ()))),
        policies.in_force(record, spec),
        (record.cwd, *record.additional_directories),
        tuple(rules),
        own_settings=known.get(_OWN_SETTINGS, ""),
        cd_lasts=_SHELL_FOLDERS in known,
    )


def note_shell_folders(chat: Chat, change: Change, inquiry: Inquiry, judgement: Judgement) -> None:
    """Stores where a command may leave the agent's shell, unless it is denied. The person may yet allow it."""
    if judgement.shell_folders != inquiry.action.earlier_folders and judgement.verdict.effect != "deny":
        known = (change.offer or chat.offer).data
        change.offer = AgentCapabilities(known | {_SHELL_FOLDERS: list(judgement.shell_folders)})
