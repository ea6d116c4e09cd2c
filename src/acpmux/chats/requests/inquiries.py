"""Gathers what a chat's permission request is judged by, and keeps track of its agent's `cd`s."""

from __future__ import annotations

from dataclasses import replace

from acpmux.agents.catalog import Spec
from acpmux.agents.offer import AgentCapabilities
from acpmux.chats.change import Change
from acpmux.chats.chat import Chat
from acpmux.chats.requests import chat_rules, policies
from acpmux.chats.requests.agent_start import OWN_SETTINGS, SHELL_FOLDERS
from acpmux.chats.requests.judgements import Inquiry, Judgement
from acpmux.chats.requests.matching.actions import Action, read_action
from acpmux.store.chats import Record
from acpmux.store.database import Database
from acpmux.wire.framing import Json


def about(chat: Chat, change: Change, spec: Spec | None, tool_call: Json) -> Inquiry:
    """The inquiry for a request, as the chat stands in `change`."""
    action = read_action(tool_call, change.record.agent)
    return about_action(chat.db, change.record, (change.offer or chat.offer).data, spec, action)


def about_action(db: Database, record: Record, known: Json, spec: Spec | None, action: Action) -> Inquiry:
    """The inquiry for something that a chat's agent does or might do. `known` is the data of the chat's offer."""
    rules = chat_rules.of(db, record)
    return Inquiry(
        replace(action, earlier_folders=tuple(known.get(SHELL_FOLDERS, ()))),
        policies.in_force(record, spec),
        (record.cwd, *record.additional_directories),
        tuple(rules),
        own_settings=known.get(OWN_SETTINGS, ""),
        cd_lasts=SHELL_FOLDERS in known,
    )


def note_shell_folders(chat: Chat, change: Change, inquiry: Inquiry, judgement: Judgement) -> None:
    """Stores where a command may leave the agent's shell, unless it is denied. The person may yet allow it."""
    if judgement.shell_folders != inquiry.action.earlier_folders and judgement.verdict.effect != "deny":
        known = (change.offer or chat.offer).data
        change.offer = AgentCapabilities(known | {SHELL_FOLDERS: list(judgement.shell_folders)})
