"""Rules about chats' summaries that the daemon and its front ends share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from acpmux.wire.results import Chat


def parent_of(chat: Chat) -> str | None:
    return chat["startedBy"] or chat["spawnedBy"]


def age_key(chat: Chat) -> str:
    """A key that sorts chats oldest first, and serves as a page's cursor."""
    return f"{chat['createdAt']:020.7f} {chat['sessionId']}"


def for_outsiders(chat: Chat) -> Chat:
    """The summary for someone who may list the chat but not read it, without all that can quote the person or the
    agent."""
    shown: Chat = {**chat, "draft": "", "title": None, "error": None, "needs": None}
    shown.pop("alertError", None)
    shown.pop("awake", None)
    shown.pop("workingIn", None)
    return shown


def working_folder(chat: Chat) -> str:
    """Where the agent works: the worktree that it has gone into, or else the chat's folder."""
    return chat.get("workingIn", chat["cwd"])


def as_tree(chats: Sequence[Chat]) -> Iterator[tuple[Chat, int]]:
    """Each chat once, below its parent, with its depth. Siblings keep their order, and a loop is cut at its first
    chat."""
    left = {chat["sessionId"] for chat in chats}
    children: dict[str | None, list[Chat]] = {}
    for chat in chats:
        children.setdefault(parent if (parent := parent_of(chat)) in left else None, []).append(chat)
    stack = [(chat, 0) for chat in reversed([*children.get(None, ()), *chats])]
    while stack:
        chat, depth = stack.pop()
        if (chat_id := chat["sessionId"]) in left:
            left.remove(chat_id)
            yield chat, depth
            stack += [(child, depth + 1) for child in reversed(children.get(chat_id, ()))]
