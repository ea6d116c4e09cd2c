"""The entries of the method table that the web app and the terminal UI stand on, with their types.

`transcript` and `chat_list` are long polls. Call one with no cursor, show the answer, and call it again at once with
the answer's cursor; that call answers when there is news. `$/cancel_request` withdraws it. The daemon sends nothing
unasked, so a slow client only gets larger steps.

A cursor outlasts the connection, a daemon's restart, a cut link and a move. After any error, call again with the same
cursor a second later, for as long as the list has the chat, but not while the list shows it `unreachable`.
"""

from typing import Annotated, Literal, TypedDict

from msgspec import Meta

from acpmux.wire.display.actions import Action, ActionId
from acpmux.wire.display.rows import RequestRow, Row
from acpmux.wire.methods.moves import When
from acpmux.wire.params import ChatRef, Count, Key, OnChat, Params
from acpmux.wire.results import Chat, Empty, Error, QueuedPrompt
from acpmux.wire.table import Access, Capability, Repeat

PageSize = Annotated[int, Meta(ge=1, le=500)]


class ReadTranscript(OnChat):
    cursor: Annotated[str, Meta(pattern=r"^[0-9]{1,12}\.[0-9a-f]{1,32}$(?!\n)")] | None = None
    limit: PageSize = 50
    """The most rows to give when the answer starts afresh from the chat's end."""


class ReadRows(OnChat):
    before: Count
    limit: PageSize = 50


class ReadRow(OnChat):
    id: Count


class ReadChatList(Params):
    cursor: Key | None = None


class AboutChat(Params):
    """Names a chat for a call that this daemon answers, whichever machine has the chat."""

    chat: ChatRef


class StartMove(AboutChat):
    target: str | None = None
    back: bool = False
    when: When = "refuse"
    worktree: bool = False
    create: bool = False
    path: str | None = None
    includes: list[str] = []
    together_with: list[ChatRef] = []
    """Other chats of the same folder, which move with it."""


class SettingChoice(TypedDict):
    value: str | bool
    label: str
    description: str


class Picker(TypedDict):
    """One setting of a chat, with its choices. Change it by `_acpmux/set`, with `values: {key: value}`."""

    key: str
    """policy, mode, model, or an option of the agent's."""
    label: str
    value: str | bool
    choices: list[SettingChoice]


class Pickers(TypedDict):
    settings: list[Picker]


class SlashCommand(TypedDict):
    name: str
    """Without the slash."""
    description: str
    hint: str


class Page(TypedDict):
    """What a chat's page shows besides its rows."""

    session: Chat
    """With the whole `draft`, as it was typed. A change of only `lastSeq` or `activeAt` is no news.

    Reading rows marks nothing as read. Call `_acpmux/mark_read` when it is `unread` and the person can see it.
    """
    queue: list[QueuedPrompt]
    """The prompts that wait, as typed but cut at 2,000 characters. Waiting mail is not here: it has its cards."""
    paused: bool
    requests: list[RequestRow]
    """The open requests, oldest first. Each is also a row."""
    settings: list[Picker]
    commands: list[SlashCommand]
    takesImages: bool
    beingRead: list[str]
    """The ids of the messages that began the running turn. Until it ends they can be unsent, though delivered."""


class Rows(TypedDict):
    sessionId: str
    rows: list[Row]
    """The rows, in the order of their `id`."""
    before: int | None
    """Give this to `_acpmux/rows` for the earlier rows. None at the chat's beginning."""


class Transcript(Rows):
    """With `reset`, a chat's last rows, which replace all that are shown. Otherwise the new or changed rows, each
    whole.

    Without `reset`, `before` means nothing. A changed row from before the client's first is not shown yet, but wins
    over the copy in a page that is on its way.
    """

    reset: bool
    """True with no cursor, and for a client that has fallen far behind."""
    cursor: str
    seq: int
    """The last event that the rows account for."""
    page: Page | None
    """None when it has not changed."""


class WholeRow(TypedDict):
    sessionId: str
    row: Row


class ListedChat(TypedDict):
    session: Chat
    """Its `draft` is cut at 200 characters."""
    depth: int
    """How many of its ancestors are listed above it."""
    needsPerson: bool
    """True when it needs more than to have a reply read. The session's `needs` says why."""
    actions: list[ActionId]
    """The actions that apply, except `option`. `_acpmux/actions` says how to run them."""


class ListedMachine(TypedDict):
    name: str
    status: Literal["connected", "connecting", "unreachable"]
    error: Error | None


class MoveBulletin(TypedDict):
    """A move's progress or outcome, for a toast. A chat has at most one.

    It lasts until `move_dismiss`, or for a minute if it `fades`.
    """

    id: str
    """Each attempt at a move has a new id."""
    sessionId: str
    name: str
    machine: str
    """The destination. For Bring Back it is `local`."""
    state: Literal["moving", "stopped", "done"]
    text: str
    """The present step, or what is true now."""
    done: int
    total: int
    """`done` and `total` measure the present step. `total` is 0 when it is not known."""
    error: Error | None
    details: list[str]
    """Warnings, what was left behind, or a conflict's paths."""
    removed: list[str]
    """What the move deleted or reverted in the folder. Never fold these away, nor `notes`."""
    undo: str | None
    """The command that takes back all that the move did to the folder."""
    restore: Action | None
    """The action that puts back the only copies among `removed`. It only adds, so it is safe to repeat."""
    notes: list[str]
    """Which commits were joined, what is left for the person to do, and whatever else is out of the ordinary."""
    fades: bool
    """True for a move that is done, with nothing in `removed` or `notes`."""
    wayOut: Action | None
    """After a conflict: brings the chat back to somewhere that nothing can conflict."""
    retry: Action | None
    """The action that tries again, if the move stopped with a retryable error."""
    shell: Action | None
    """For a move that is done: opens a terminal in the synced folder."""


class ChatList(TypedDict):
    cursor: str
    order: list[str] | None
    """Every chat's id, as a tree: children follow their parent. Drop any other chat. None when it has not changed."""
    changed: list[ListedChat]
    """The chats that changed. With no cursor, or another connection's, this is all of them."""
    machines: list[ListedMachine]
    """The machines that this one dials."""
    moves: list[MoveBulletin]
    """Every bulletin, in each answer."""


class Actions(TypedDict):
    sessionId: str
    actions: list[Action]
    """The actions, in a menu's order."""


FAMILY, PERSON = Access.FAMILY, Access.PERSON

_views = Capability("views-v1", for_display=True).add
TRANSCRIPT = _views(
    "transcript",
    ReadTranscript,
    Transcript,
    FAMILY,
    "Read a chat's last rows, or wait for changes.",
    scoped=True,
    repeat=Repeat.SAFE,
)
ROWS = _views("rows", ReadRows, Rows, FAMILY, "Read earlier rows.", scoped=True, repeat=Repeat.SAFE)
ROW = _views("row", ReadRow, WholeRow, FAMILY, "Read all of a row that was clipped.", scoped=True, repeat=Repeat.SAFE)
PICKERS = _views("pickers", OnChat, Pickers, FAMILY, "List a chat's settings, with their choices.", repeat=Repeat.SAFE)
CHAT_LIST = _views(
    "chat_list",
    ReadChatList,
    ChatList,
    FAMILY,
    "Read the tree of chats, or wait for changes.",
    scoped=True,
    repeat=Repeat.SAFE,
)
ACTIONS = _views(
    "actions", AboutChat, Actions, FAMILY, "List what the caller can do to a chat now.", scoped=True, repeat=Repeat.SAFE
)
MOVE_START = _views("move_start", StartMove, MoveBulletin, PERSON, "Start a move, which `chat_list` then reports.")
MOVE_DISMISS = _views(
    "move_dismiss", AboutChat, Empty, PERSON, "Drop the bulletin of a move that is over.", repeat=Repeat.SAFE
)
