"""What the methods that move chats and sync folders return."""

from typing import Any, Literal, NotRequired, TypedDict

from acpmux.wire.results import Chat, Error, Memory, Policy
from acpmux.wire.way_out import WayOut


class Left(TypedDict):
    path: str
    reason: str


class Receipt(TypedDict):
    ok: bool
    outcome: Literal["moved", "already_there", "planned", "started"]
    sessionId: str
    name: str
    machine: str
    cwd: str | None
    memory: Memory
    bytesSent: int
    digest: str | None
    left: list[Left]
    removed: list[Left]
    merged: list[str]
    stopped: list[str]
    sharing: list[str]
    mayGoOffline: bool
    stillHere: list[str]
    waitsForThisMachine: list[str]
    warnings: list[str]
    undo: NotRequired[str]
    """The command that takes back what it did to the folder."""
    restore: NotRequired[str]
    """The command that brings back the only copies of what it deleted or replaced, if there were any."""


class Stop(TypedDict):
    ok: bool
    sessionId: str
    name: str
    error: Error
    paths: NotRequired[list[str]]
    wayOut: NotRequired[WayOut]


class Moves(TypedDict):
    ok: bool
    moves: list[Receipt]
    stops: list[Stop]


class Abandoned(TypedDict):
    ok: bool
    session: Chat
    dropped: list[str]


class Synced(TypedDict):
    ok: bool
    machine: str
    path: str | None
    subfolder: str
    bytesSent: int
    changed: int
    digest: str | None
    left: list[Left]
    removed: list[Left]
    merged: list[str]
    warnings: list[str]
    rescued: NotRequired[list[str]]
    undo: NotRequired[str]
    """The command that takes it back."""
    restore: NotRequired[str]


class SentFolder(TypedDict):
    folderId: str
    bytesSent: int
    left: list[Left]
    warnings: list[str]


class ReceivedFolder(TypedDict):
    path: str
    changed: int
    digest: str
    left: list[Left]
    lacksGitIdentity: bool
    warnings: list[str]
    # Not required, since a move that 0.1.0 stored holds one of these without them.
    removed: NotRequired[list[Left]]
    merged: NotRequired[list[str]]
    kept: NotRequired[str | None]


class UndoneFolder(TypedDict):
    path: str | None
    changed: int
    removed: list[Left]
    kept: NotRequired[list[str]]
    rescued: NotRequired[list[str]]


class Frozen(TypedDict):
    moveId: str
    destination: str
    idleSeconds: float


class Offered(TypedDict):
    name: str
    agent: str
    epoch: int
    origin: str | None
    policy: Policy
    root: str
    subfolder: str
    busy: bool
    paused: bool
    memory: Memory
    background: list[str]
    sharing: dict[str, str]
    settingsLeft: list[str]
    frozen: Frozen | None
    sandboxed: NotRequired[bool]
    ownFolder: NotRequired[str]
    """The chat's own working copy, when `root` is another worktree that its agent went into."""


class Checked(TypedDict):
    host: str
    have: dict[str, int]
    carriers: list[str]


class Have(TypedDict):
    have: dict[str, int]
    size: int


class Stopped(TypedDict):
    stopped: dict[str, list[str]]


class Loaded(TypedDict):
    memory: dict[str, Memory]
    warnings: list[str]


class Verdict(TypedDict):
    adopted: bool


class WaitingPrompt(TypedDict):
    chatId: str
    promptId: str
    sender: str | None
    prompt: list[dict[str, Any]]


class WaitingPrompts(TypedDict):
    prompts: list[WaitingPrompt]
