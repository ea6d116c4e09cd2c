"""The methods for mail, families and take-over, with their types."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

from msgspec import Meta, Struct

from acpmux.wire.params import ChatRef, Count, Key, OnChat, Params
from acpmux.wire.results import Chat, Delivery, Empty, Message, MessageText, Outage
from acpmux.wire.table import Access, Capability, Repeat, Route, StartupWait, add

LONGEST_PAGE = 1000

MessageId = Annotated[str, Meta(pattern=r"^msg_[0-9a-f]{24}$(?!\n)")]
ThreadId = Annotated[str, Meta(pattern=r"^thr_[0-9a-f]{24}$(?!\n)")]
ChatId = Annotated[str, Meta(pattern=r"^[0-9a-f-]{36}$(?!\n)")]


class Write(Params):
    """Give `to` or `replyTo`. The sender is the caller."""

    text: str
    to: ChatRef | None = None
    reply_to: Key | None = None
    thread_id: Key | None = None
    key: Key | None = None


class ReplyInPlace(Params):
    """`to` and `threadId` choose nothing: they must match the message that is answered."""

    session_id: str
    to: str
    reply_to: Key
    thread_id: str
    text: str
    reply_id: Key


class OnMessage(Params):
    id: Key


class Inbox(Params):
    """With no chat: an agent's own mail, and for the person all mail."""

    chat: ChatRef | None = None
    sent: bool = False
    """Also what the chat sent."""
    held: bool = False
    thread_id: Key | None = None
    id: Key | None = None
    limit: Annotated[int, Meta(ge=1, le=LONGEST_PAGE)] = 100
    before: float | None = None
    """A `createdAt`, to page back from."""


class Hold(OnChat):
    held: bool


class ListChildren(OnChat):
    cursor: str | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class Letter(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """A message as it is stored, and as it passes between daemons. None stands for the person.

    A field that a newer daemon adds is ignored.
    """

    id: MessageId
    thread: ThreadId
    sender: ChatId | None
    sender_name: str | None
    to: ChatId | None
    to_name: str | None
    body: str
    at: Annotated[float, Meta(ge=0, lt=1e11)]
    kind: Literal["message", "notice"] = "message"
    parent: MessageId | None = None
    by_person: bool = False
    alone: bool = False
    """Whether the message gets a turn of its own, because its sender may be waiting for that turn's reply."""
    chief: str | None = None
    """Its sender's `cmux.chief` tag."""
    confined: bool = False
    """Its sender is sandboxed, and its recipient is no relative and may do more."""
    hops: Count = 0
    """The message's place in its chain of messages, counted from the last progress that a chat made."""
    length: Count = 0
    """The message's place in its chain of messages, counted from the person's last prompt."""
    worked: Count = 0
    """The number of the event at which its sender last made progress."""
    tally: Count = 0
    """How many messages between these two chats its sender has counted since the person last prompted it."""
    news: Count = 0
    """For a notice about a child, the event that it tells of."""
    receipts: tuple[tuple[MessageId, Delivery, str | None], ...] = ()
    """For a notice, what became of its recipient's own messages. With no body it says nothing to the agent."""


class Hand(Params):
    letter: Letter
    withdraw: bool = False
    """Unsend the message, whether or not it has arrived."""
    if_known: bool = False
    """Deliver the message only if its recipient already has mail to or from its sender."""


class Release(OnChat):
    sender: ChatId


class Kin(Params):
    host: str
    changed: list[dict[str, Any]]
    removed: list[str]
    chiefs: dict[str, str]
    held_homes: list[str]


class Unsent(MessageText):
    state: Literal["unsent", "retracted", "too_late"]


class Messages(TypedDict):
    messages: list[Message]
    more: bool
    """Whether there are older messages."""
    unreachable: list[Outage]


class MessageRef(TypedDict):
    id: str
    threadId: str


class Replied(TypedDict):
    agentMessage: MessageRef


class Children(TypedDict):
    sessions: list[Chat]
    nextCursor: NotRequired[str]


class Handed(TypedDict):
    """What became of a message at its recipient."""

    state: Delivery
    reason: str | None
    seq: int
    session: Chat | None
    """The recipient's summary, if the sender's machine may know of that chat."""


ANYONE, FAMILY, PERSON, LINKED = Access.ANYONE, Access.FAMILY, Access.PERSON, Access.LINK


_mail = Capability("mail-v1").add
MESSAGE = _mail(
    "message",
    Write,
    Message,
    ANYONE,
    "Send or answer a message. A `key` sends once.",
    repeat=Repeat.WITH_KEY,
    startup_wait=StartupWait.UNKNOWN_CHAT | StartupWait.REMOTE_CHAT | StartupWait.NO_CHAT,
    chat_param="to",
)
APP_REPLY = _mail(
    "app_reply",
    ReplyInPlace,
    Replied,
    PERSON,
    "Answer in an attached chat's place.",
    refusal=("reply.origin_refused", "Only the person may reply in a chat's place."),
)
UNSEND = _mail(
    "unsend",
    OnMessage,
    Unsent,
    ANYONE,
    "Take a message back, as its sender or the person.",
    repeat=Repeat.SAFE,
    startup_wait=StartupWait.NO_CHAT,
)
INBOX = _mail(
    "inbox",
    Inbox,
    Messages,
    FAMILY,
    "List the latest messages, oldest first.",
    repeat=Repeat.SAFE,
    startup_wait=StartupWait.NO_CHAT,
)

HAND = _mail("mail_hand", Hand, Handed, LINKED, "Pass a message to its recipient's machine.")
RELEASE = _mail("mail_release", Release, Empty, PERSON, "Release what the guard holds from one sender.")
KIN = _mail("kin", Kin, Empty, LINKED, "Tell a dialed machine of its chats' relatives elsewhere.")

CHILDREN = add(
    "_acpmux/children",
    ListChildren,
    Children,
    FAMILY,
    "List descendants, in pages.",
    "children-v1",
    scoped=True,
    repeat=Repeat.SAFE,
    route=Route.HERE,
    startup_wait=StartupWait.UNKNOWN_CHAT | StartupWait.REMOTE_CHAT,
)
AGENT_HOLD = add(
    "_acpmux/agent_hold", Hold, Chat, PERSON, "Take a chat over, or hand it back.", "agent-hold-v1", repeat=Repeat.SAFE
)
