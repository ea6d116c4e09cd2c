"""Who manages a chat, and whether the person has taken it over. Both are read from tags and parent links.

A Chief is a chat with the tag `cmux.chief=GROUP`, where GROUP is any name for some chats. It manages every
chat that has the tag `mux.parent=optchat-chief:GROUP`. A chat whose tag names no group is managed by all Chiefs.
"""

from __future__ import annotations

from collections.abc import Mapping

from acpmux.chats.chat import Chat

TAKE_OVER_TAG = "acpmux.agentHold"
CHIEF_TAG = "cmux.chief"
UNDER_TAG = "mux.parent"
ANY_GROUP = ""


def group_of(tags: Mapping[str, str]) -> str | None:
    """The group whose Chiefs manage a chat with these tags, or None if no Chief does."""
    kind, _, group = tags.get(UNDER_TAG, "").partition(":")
    return group if kind == "optchat-chief" else None


def presides(chief: str | None, group: str | None) -> bool:
    """Whether a chat whose Chief tag has the value `chief` manages the chats of `group`. None stands for no tag."""
    return chief is not None and group in (ANY_GROUP, chief)


def is_taken_over(chat: Chat) -> bool:
    """Whether the person has taken the chat over, which holds its managers' mail."""
    return TAKE_OVER_TAG in chat.record.tags


def managers(chat: Chat) -> list[str]:
    """The ids of the chats that may direct this one: its parent, the chat that delegated to it, and its Chiefs."""
    group = group_of(chat.record.tags)
    candidates = [chat.parent, chat.record.delegator]
    if group is not None:
        candidates += [chief_id for chief_id, chief_group in chat.chiefs.items() if presides(chief_group, group)]
    return [manager for manager in dict.fromkeys(candidates) if manager and manager != chat.id]
