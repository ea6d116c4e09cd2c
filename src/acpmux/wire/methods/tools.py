"""The tools that `acpmux mcp` offers. Each is an entry of the method table, and its summary is what a model reads."""

from typing import Annotated, Any, NotRequired, TypedDict, TypeVar

import msgspec
from msgspec import Meta

from acpmux.wire.framing import Json
from acpmux.wire.params import Key, Params
from acpmux.wire.results import Message, Status
from acpmux.wire.table import Access, Method, Route, add

P = TypeVar("P", bound=msgspec.Struct)
R = TypeVar("R")

LONGEST_WAIT = 45
"""The longest wait of a tool, in seconds. Agents give up on a tool after a minute."""

Ref = Annotated[str, Meta(description="A chat's name or id.")]
Body = Annotated[str, Meta(description="Up to 32 KiB. For more, write a file and name its path.")]


class Repeatable(Params, kw_only=True):
    key: Key | None = None
    """The relay sets this key, so that a repeated call takes effect once. The model never sees it."""


class StartSession(Repeatable):
    prompt: Annotated[str, Meta(description="Its first work. It knows nothing of your conversation.")] = ""
    agent: Annotated[str, Meta(description="Such as claude, codex, gemini or opencode. Default: the same as you.")] = ""
    model: str = ""
    folder: Annotated[str, Meta(description="Where it works. Default: your own folder.")] = ""
    worktree: Annotated[bool, Meta(description="Give it a git worktree and a branch of its own.")] = False
    name: str = ""
    machine: Annotated[str, Meta(description="Another machine, on which `folder` is then a path.")] = ""


class ListSessions(Params):
    mine: Annotated[bool, Meta(description="Only your descendants.")] = False


class OnSession(Params):
    session: Ref


class WaitForSessions(Params):
    sessions: Annotated[list[Ref], Meta(description="Default: all your descendants.")] = msgspec.field(
        default_factory=list
    )
    timeout: Annotated[float, Meta(ge=0, description=f"Seconds, at most {LONGEST_WAIT}.")] = LONGEST_WAIT


class SendMessage(Repeatable):
    to: Ref
    text: Body


class SendReply(Repeatable):
    reply_to: Annotated[str, Meta(description="The id of the message that you answer.")]
    text: Body


class ReadInbox(Params):
    limit: Annotated[int, Meta(ge=1, le=100)] = 20


class Relayed(Params):
    message: dict[str, Any]
    key: Key
    cwd: str = ""
    elapsed: float = 0
    """The seconds that the relay has already spent on it."""


class Session(TypedDict):
    sessionId: str
    name: str
    machine: str
    agent: str
    cwd: str
    status: Status
    parent: str | None
    takenOver: bool
    error: NotRequired[str]
    reply: NotRequired[str]
    message: NotRequired[Message]


class Sessions(TypedDict):
    you: str | None
    sessions: list[Session]


class Awaited(TypedDict):
    timedOut: bool
    sessions: list[Session]
    mailWaiting: int


class Mail(TypedDict):
    new: list[Message]
    earlier: list[Message]
    caution: str


TOOLS: dict[str, Method[Any, Any]] = {}


def _tool(name: str, takes: type[P], gives: type[R], summary: str) -> Method[P, R]:
    """Add a tool. It is answered here, by ordinary calls that are each checked and routed."""
    TOOLS[name] = add(f"_acpmux/tool/{name}", takes, gives, Access.ANYONE, summary, "tools-v1", route=Route.HERE)
    return TOOLS[name]


START = _tool(
    "start_session",
    StartSession,
    Session,
    "Start another coding agent as your child, in a chat of its own. You are told when it finishes, fails or needs the"
    " person, so you may end your turn meanwhile.",
)
LIST = _tool("list_sessions", ListSessions, Sessions, "List the chats, with their status.")
GET = _tool("get_session", OnSession, Session, "Read the status and the latest reply of a descendant.")
WAIT = _tool(
    "wait_for_sessions",
    WaitForSessions,
    Awaited,
    "Wait until descendants are done or one needs the person, and read their replies. After `timedOut`, call it again"
    " or end your turn.",
)
SEND = _tool(
    "send_message",
    SendMessage,
    Message,
    "Mail another chat. It reads the message when it is free, and its answer starts a turn of yours.",
)
REPLY = _tool("reply", SendReply, Message, "Answer a message that you got. Do not answer only to acknowledge.")
INBOX = _tool("inbox", ReadInbox, Mail, "Read your mail now. Otherwise new mail comes as your next turn.")
STOP = _tool("stop_session", OnSession, Session, "End a descendant's agent. Its chat stays, and mail wakes it.")

READ_ONLY = (LIST, GET, WAIT)

MCP = add("_acpmux/mcp", Relayed, Json, Access.ANYONE, "Answer one MCP request, for `acpmux mcp`.", "tools-v1")
