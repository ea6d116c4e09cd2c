"""Typed parameters of the methods that move chats and sync folders."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from acpmux.wire.params import ChatRef, Count, Key, Params
from acpmux.wire.results import Policy

Id = Annotated[str, Meta(pattern=r"^[0-9a-f-]{16,36}$(?!\n)")]
When = Literal["refuse", "interrupt", "after_turn"]
"""What to do about a running turn."""


class Move(Params):
    session_ids: list[ChatRef] = []
    all: bool = False
    with_children: bool = False
    back: bool = False
    """Bring Back. `target` then names where from, and `path` where to."""
    target: str | None = None
    path: str | None = None
    when: When = "refuse"
    includes: list[str] = []
    worktree: bool = False
    dry_run: bool = False
    wait: bool = True
    create: bool = False
    """With no machine, have the default provider make one."""


class Abandon(Params):
    chat: ChatRef


class Sync(Params):
    action: Literal["push", "pull", "undo"]
    path: str
    target: str | None = None
    includes: list[str] = []
    worktree: str | None = None
    dry_run: bool = False
    for_chat: bool = False
    """With push: a new chat is to work there, so the folder may land in a copy of its own."""
    copy: str | None = None
    """With pull: the path of the copy to take, when that machine has several."""
    into: str | None = None
    """With pull: another folder to land in, which leaves the one at `path` alone."""


class Stream(Params):
    stream_id: Id


class Streaming(Params, kw_only=True):
    stream_id: Id | None = None
    """Over a link, the lane that `_acpmux/stream` made for its bytes."""


class SendFolder(Streaming):
    path: str | None = None
    folder_id: str | None = None
    includes: list[str] = []
    to: str = ""
    """The id of the daemon that receives."""


class ReceiveFolder(Streaming):
    mode: Literal["dry", "prepare", "apply"]
    token: Id
    for_move: bool = False
    for_chat: bool = False
    """A chat is to work there, so the folder may land in a copy of its own."""
    folder_id: str | None = None
    into: str | None = None
    worktree: str | None = None
    setup_command: list[str] | None = None


class UndoFolder(Params):
    token: Id
    dry_run: bool = False


class Offer(Params):
    chat_id: Id
    path: str | None = None


class OnMove(Params):
    move_id: Id


class Traveller(Params):
    chat_id: Id
    name: str
    agent: str
    epoch: Count
    origin: str | None
    subfolder: str
    sandboxed: bool = False
    policy: Policy | None = None


class Check(OnMove):
    chats: list[Traveller]
    dry_run: bool = False


class OnChats(OnMove):
    epochs: dict[Id, Count]
    """Each chat, with the epoch that it has at the source."""


class Freeze(OnChats):
    destination: str
    root: str
    when: When


class SendChats(Streaming):
    move_id: Id
    since: dict[Id, Count]
    sealed: bool


class TakeChats(Streaming):
    move_id: Id


class Load(OnMove):
    setup_command: list[str] | None = None


class Adopt(OnMove):
    host: str
    """What the person calls the destination."""


class Release(OnChats):
    host: str


class Waiting(Params):
    chat_id: Id
    prompt_id: Key
    sender: str | None
    prompt: list[dict[str, Any]]
