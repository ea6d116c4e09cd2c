"""The columns of the method table: who may call a method, where it is answered, and whether it may be repeated.

The entries are in `wire/methods/`. `daemon/callers.py` enforces the columns about callers, and `daemon/remote/` follows
those about other machines. `make docs` copies `repeat` and `needs_shell` to the clients, which do not import this
table.
"""

from dataclasses import dataclass
from enum import Enum, Flag, auto
from typing import Any, Generic, TypedDict, TypeVar, Unpack

import msgspec

P = TypeVar("P", bound=msgspec.Struct)
R = TypeVar("R")


class Access(Enum):
    """Who may call a method. The person may call all but those of a link."""

    ANYONE = "anyone"
    FAMILY = "family"
    """An agent may call it too, for its own chat and its descendants."""
    DESCENDANTS = "descendants"
    """An agent may call it too, for its descendants."""
    PERSON = "person"
    LINK = "link"
    """Only the daemon at the other end of a link may call it."""


class Repeat(Enum):
    """Whether a client may send a call again when it cannot know that the first one took effect."""

    NEVER = "no"
    SAFE = "yes"
    WITH_KEY = "with key"
    WITH_PROMPT_ID = "with promptId"

    @property
    def needs(self) -> str | None:
        """The parameter by which the daemon recognizes a repeat. A call that lacks it is not repeated."""
        return {Repeat.WITH_KEY: "key", Repeat.WITH_PROMPT_ID: "promptId"}.get(self)


class Route(Enum):
    """Which daemon answers a call."""

    HERE = "here"
    """The daemon that was called answers. Its handler may ask other machines itself."""
    MACHINE = "machine"
    """The machine in the parameter `machine` answers."""
    CHAT = "chat"
    """The machine that has the chat in `sessionId` answers."""
    CHAT_IF_KNOWN = "chat, if known"
    """Like CHAT, but only a whole id finds a remote chat, and an unknown chat is left to the handler here."""
    CHAT_UNLESS_MAIL = "chat, or here for an agent"
    """Like CHAT, but an agent's call is mail, which is sent from the agent's own machine."""
    CHAT_UNLESS_RULE = "chat, or here to add a rule"
    """Like CHAT, but a rule is kept by the machine that the person is at."""


class Remote(Enum):
    """What this daemon does with a call that is routed to another machine."""

    FORWARD = auto()
    """The call is passed on. It fails if that machine cannot be reached."""
    FORWARD_OR_KEEP = auto()
    """The call ends something that the client began, so a link that is down does not make it fail."""
    FORWARD_OR_MIRROR = auto()
    """While the link is down, the answer is the chat as it was last seen."""
    REMOVE_EVERYWHERE = auto()
    """This daemon removes the chat from that machine, and from each other that has a record of it."""


class StartupWait(Flag):
    """When a call waits for the first dials of a daemon that has just started, whose mirrors may be out of date."""

    UNKNOWN_CHAT = auto()
    """The call waits briefly if it names a chat that this daemon does not know."""
    REMOTE_CHAT = auto()
    """The call waits briefly if it names a chat on another machine."""
    NO_CHAT = auto()
    """The call waits briefly if it names no chat, since it is then about every machine."""
    ALWAYS = auto()
    """The call waits for as long as a dial may take."""
    UNLESS_ALL_LOCAL = auto()
    """The call waits up to its own `timeout`, unless all of its `sessionIds` are on this machine."""


class Stream(Enum):
    """What a call has to do with the notifications that another machine may send to the client."""

    STARTS_EVENTS = auto()
    ENDS_EVENTS = auto()
    TURN = auto()
    """An editor gets a turn's updates until the call is answered."""
    TERMINAL = auto()
    """The client gets a terminal's output until the call is answered."""


@dataclass(frozen=True, eq=False)
class Method(Generic[P, R]):
    """One entry of the table. The defaults let no further caller in, and let no client repeat a call."""

    name: str
    params: type[P]
    result: type[R]
    access: Access
    summary: str
    capability: str

    scoped: bool = False
    """A browser that is signed in for one chat may call it. Such a method must take no `machine`, and must find its
    chats through the connection's directory."""
    dialed: bool = False
    """A machine that this one dialed may call it for one of its chats, about that chat's descendants."""
    dialed_only: bool = False
    """With `Access.LINK`: the machine that dialed this one may not call it."""
    no_browser: str = ""
    """If not empty, a browser may not call it, and this is the refusal's message."""
    no_sandbox: str = ""
    """If not empty, a sandboxed agent may not call it, and this is the refusal's message."""
    refusal: tuple[str, str] | None = None
    """With `Access.PERSON`: the reason and message that all other callers get, in place of the usual ones."""
    greeting: bool = False
    """A connection may begin with it."""

    repeat: Repeat = Repeat.NEVER
    needs_shell: bool = False
    """A client tells the daemon its own variables first, since an agent that the call starts should have them."""

    route: Route = Route.HERE
    """`add` chooses MACHINE for a method that takes `machine`, and CHAT for one that takes `sessionId`."""
    remote: Remote = Remote.FORWARD
    startup_wait: StartupWait = StartupWait.UNKNOWN_CHAT
    chat_param: str = "session_id"
    """The field of `params` that names the chat for `startup_wait`."""
    stream: Stream | None = None
    for_display: bool = False
    """Front ends show the result as it is, so another machine's has its control characters made visible."""

    @property
    def is_standard(self) -> bool:
        """Whether ACP defines this method, and not acpmux."""
        return not self.name.startswith("_")


class Columns(TypedDict, total=False):
    """The fields of `Method` that an entry may leave out."""

    scoped: bool
    dialed: bool
    dialed_only: bool
    no_browser: str
    no_sandbox: str
    refusal: tuple[str, str]
    greeting: bool
    repeat: Repeat
    needs_shell: bool
    route: Route
    remote: Remote
    startup_wait: StartupWait
    chat_param: str
    stream: Stream
    for_display: bool


METHODS: dict[str, Method[Any, Any]] = {}


def add(
    name: str, takes: type[P], gives: type[R], access: Access, summary: str, capability: str, **columns: Unpack[Columns]
) -> Method[P, R]:
    """Add an entry to the table."""
    if "machine" in takes.__struct_fields__:
        columns.setdefault("route", Route.MACHINE)
    elif "session_id" in takes.__struct_fields__:
        columns.setdefault("route", Route.CHAT)
    METHODS[name] = Method(name, takes, gives, access, summary, capability, **columns)
    return METHODS[name]


@dataclass(frozen=True)
class Capability:
    """Adds the `_acpmux/*` entries that a daemon has all of, or none."""

    name: str
    for_display: bool = False

    def add(
        self, name: str, takes: type[P], gives: type[R], access: Access, summary: str, **columns: Unpack[Columns]
    ) -> Method[P, R]:
        columns.setdefault("for_display", self.for_display)
        return add(f"_acpmux/{name}", takes, gives, access, summary, self.name, **columns)

    def for_person(
        self, name: str, takes: type[P], gives: type[R], summary: str, **columns: Unpack[Columns]
    ) -> Method[P, R]:
        return self.add(name, takes, gives, Access.PERSON, summary, **columns)
