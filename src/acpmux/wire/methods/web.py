"""The entries of the method table that sign browsers in, with their types."""

from typing import Annotated, TypedDict

import msgspec

from acpmux.wire.params import ChatRef, OnMachine, Params
from acpmux.wire.results import Empty
from acpmux.wire.table import Access, Capability, Repeat


class MakeLink(OnMachine):
    chat: ChatRef | None = None
    """Sign in for only this chat and its descendants. Unlike `sessionId`, it does not choose the machine."""


class Revoke(OnMachine):
    id: Annotated[str, msgspec.Meta(min_length=1)]
    """A sign-in's id, or `all`, which ends unused links too."""


class SignInLink(TypedDict):
    url: str
    localUrl: str
    """The same link, for a browser on that machine."""
    port: int
    public: bool
    """Whether `url` is meant to work from another device."""
    expiresAt: float


class SignIn(TypedDict):
    id: str
    browser: str
    chat: str | None
    """The id of the chat that a scoped sign-in is for."""
    createdAt: float
    seenAt: float
    connected: bool


class SignIns(TypedDict):
    signIns: list[SignIn]


_WEB = Capability("web-v1")
_web = _WEB.for_person
WEB_LINK = _web(
    "web_link",
    MakeLink,
    SignInLink,
    "Serve the web app, and make a link that signs one browser in.",
    repeat=Repeat.SAFE,
)
SIGN_INS = _web("sign_ins", OnMachine, SignIns, "List the browsers that are signed in.", repeat=Repeat.SAFE)
REVOKE = _web("sign_in_revoke", Revoke, SignIns, "Sign browsers out at once, and list those.")
PING = _WEB.add(
    "ping",
    Params,
    Empty,
    Access.ANYONE,
    "Do nothing. A page cannot see WebSocket pings.",
    scoped=True,
    repeat=Repeat.SAFE,
)
