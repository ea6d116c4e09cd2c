"""The entries of the method table for what needs the person, search and usage, with their types."""

from typing import Annotated, Literal, TypedDict

from msgspec import Meta

from acpmux.wire.params import ChatRef, Count, List, OnChat, Params
from acpmux.wire.results import Chat, Chats, Outage, Tokens
from acpmux.wire.table import Access, Repeat, add

QUERY_CHARS = 1000
MOST_HITS = 1000


class MarkRead(OnChat):
    seq: Count | None = None
    """The last event that the person saw. A later reply stays unread. The default is all."""


class Search(Params):
    words: str
    """All must be in one prompt, message or passage of a reply. Nothing in them is syntax."""
    chats: tuple[ChatRef, ...] = ()
    """The default is every chat that the caller may read."""
    limit: Annotated[int, Meta(ge=1, le=MOST_HITS)] = 20


class Hit(TypedDict):
    sessionId: str
    name: str
    machine: str
    kind: Literal["prompt", "reply", "message"]
    seq: int
    """The event at which that prompt, message or passage begins."""
    at: float
    messageId: str | None
    sent: bool
    """Whether it is the sender's copy of a message. That is listed only when the recipient's is not."""
    snippet: list[str]
    """One line in pieces. The second, fourth and so on are the words that matched. Show them all as text."""


class Found(TypedDict):
    hits: list[Hit]
    """Newest first."""
    more: bool
    """Whether the limit left some hits out."""
    unreachable: list[Outage]
    """Each machine that did not answer, or that has not indexed all of its chats."""


class OnFamily(Params):
    chat: ChatRef


class FamilyUsage(TypedDict):
    chats: int
    """The chat and its descendants, on every machine. An unreachable one counts as it was last seen."""
    tokens: Tokens | None
    cost: dict[str, float] | None
    withoutTokens: int
    withoutCost: int
    """`withoutTokens` and `withoutCost` count the chats that reported none, and so are missing from that sum."""


_V1 = "attention-v1"

NEEDS_ME = add(
    "_acpmux/needs_me",
    List,
    Chats,
    Access.FAMILY,
    "List the chats with `needs`, longest wait first.",
    _V1,
    repeat=Repeat.SAFE,
)
MARK_READ = add(
    "_acpmux/mark_read", MarkRead, Chat, Access.PERSON, "Say that the person has seen a chat.", _V1, repeat=Repeat.SAFE
)
SEARCH = add(
    "_acpmux/search",
    Search,
    Found,
    Access.FAMILY,
    "Find words in prompts, replies and mail.",
    _V1,
    scoped=True,
    repeat=Repeat.SAFE,
)
USAGE = add(
    "_acpmux/usage",
    OnFamily,
    FamilyUsage,
    Access.FAMILY,
    "Sum the usage of a chat and its descendants.",
    _V1,
    scoped=True,
    repeat=Repeat.SAFE,
)
