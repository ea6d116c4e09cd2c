"""Parents and children. A child's record has its parent's id, so the link survives restarts and a parent's removal."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from acpmux.chats.chat import Chat
from acpmux.wire import limits
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.results import Policy


class Member(Protocol):
    """A chat on any machine, as far as its place in a family goes."""

    id: str

    @property
    def parent(self) -> str | None: ...


class Parent(NamedTuple):
    """What a child takes from its parent, which may be on another machine."""

    id: str
    policy: Policy
    depth: int
    origin: str | None
    sandboxed: bool = False
    sandbox_folder: str | None = None
    """The folder that the parent's sandbox may write, if the parent is on this machine."""

    @classmethod
    def of(cls, chat: Chat) -> Parent:
        record = chat.record
        return cls(chat.id, record.policy, record.depth, record.origin, record.sandboxed, record.sandbox_folder)


def ancestors(find: Callable[[str], Member | None], chat: Member) -> list[str]:
    """The ids of a chat's ancestors, nearest first.

    The last may be of a chat that `find` does not know, because it was removed or is elsewhere. If the links form a
    loop, the list ends before it repeats.
    """
    line = [chat.id]
    parent = chat.parent
    while parent and parent not in line:
        line.append(parent)
        found = find(parent)
        parent = found.parent if found else None
    return line[1:]


def check_depth(parent: Parent) -> None:
    """Refuse a child that would make the family too deep."""
    if parent.depth >= limits.FAMILY_DEPTH:
        message = f"A family is at most {limits.FAMILY_DEPTH} chats deep, so this chat can have no child."
        raise AcpmuxError("limit.family_depth", message)


def check_room(chats: Mapping[str, Chat], member_id: str) -> None:
    """Refuse to start one more agent if the chat's family already runs as many as it may on this machine."""

    def root(chat: Chat) -> str:
        return [chat.id, *ancestors(chats.get, chat)][-1]

    family_root = root(chats[member_id]) if member_id in chats else member_id
    running = sum(chat.state.phase != "off" and root(chat) == family_root for chat in chats.values())
    if running >= limits.FAMILY_AGENTS:
        message = f"A family has at most {limits.FAMILY_AGENTS} running agents. Stop one first."
        raise AcpmuxError("limit.family_agents", message, retryable=True)
