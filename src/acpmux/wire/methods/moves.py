"""The methods that move chats and sync folders, with their types. The steps of a move pass between daemons."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

from msgspec import Meta

from acpmux.wire.params import ChatRef, Count, Key, Params
from acpmux.wire.results import Chat, Empty, Error, Memory, Policy
from acpmux.wire.table import Capability, Repeat, StartupWait
from acpmux.wire.way_out import WayOut

Id = Annotated[str, Meta(pattern=r"^[0-9a-f-]{16,36}$(?!\n)")]
When = Literal["refuse", "interrupt", "after_turn"]
"""What to do about a running turn."""


class Move(Params):
    session_ids: list[ChatRef] = []
    all: bool = False
    with_children: bool = False
    back: bool = False
    """Bring the chats to this machine. `target` then names where from, and `path` where to."""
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
    advice: NotRequired[str]
    """The end of the error's message, which says what to do."""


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
    setupFailed: NotRequired[bool]
    """The folder was copied, but its set-up failed. One of `warnings` has the output."""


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
    worktreeOf: NotRequired[str | None]
    """If the folder landed in a new worktree, the original folder beside it."""
    setupFailed: NotRequired[bool]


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


SYNC_FORMAT = "sync-v3"
"""A capability with no method of its own: two daemons copy a folder only if both have it."""

_moves = Capability("moves-v1").for_person
MOVE = _moves(
    "move",
    Move,
    Moves,
    "Move chats, or bring them back. A repeat joins or goes on.",
    repeat=Repeat.SAFE,
    startup_wait=StartupWait.ALWAYS,
)
ABANDON = _moves("move_abandon", Abandon, Abandoned, "Go on here, as a new chat, after a lost move.")
SYNC = _moves("sync", Sync, Synced, "Push or pull a folder, or undo the last sync.")

STREAM = _moves("stream", Stream, Empty, "Turn this lane into plain bytes, for one later step.")
FOLDER_SEND = _moves("folder_send", SendFolder, SentFolder, "Step: send a folder.")
FOLDER_RECEIVE = _moves("folder_receive", ReceiveFolder, ReceivedFolder, "Step: receive a folder.")
FOLDER_UNDO = _moves("folder_undo", UndoFolder, UndoneFolder, "Step: take a sync back.")
OFFER = _moves("move_offer", Offer, Offered, "Step: describe a chat that is to leave.")
CHECK = _moves("move_check", Check, Checked, "Step: check that chats can come, and reserve their names.")
FREEZE = _moves("move_freeze", Freeze, Stopped, "Step: end the chats' agents, and seal their logs.")
INTERRUPT = _moves("move_interrupt", OnChats, Empty, "Step: cancel the turns that a freeze waits for.")
SEND_CHATS = _moves("move_send", SendChats, Empty, "Step: send the chats' logs, and after sealing, all else.")
TAKE_CHATS = _moves("move_take", TakeChats, Have, "Step: stage what `move_send` sends.")
LOAD = _moves("move_load", Load, Loaded, "Step: have the agents load their memory.")
ADOPT = _moves("move_adopt", Adopt, Empty, "Step: own the chats. This alone decides a move.")
VERDICT = _moves("move_verdict", OnMove, Verdict, "Step: say that this daemon adopted the chats, or never will.")
THAW = _moves("move_thaw", OnChats, Empty, "Step: go on at the source.")
RELEASE = _moves("move_release", Release, WaitingPrompts, "Step: give the chats up, and hand over what waited.")
DELIVER = _moves("move_deliver", Waiting, Empty, "Step: queue a prompt that waited.")
DELIVERED = _moves("move_delivered", OnChats, Empty, "Step: forget what waited.")
