"""The rows of the method table that keep and explain rules, and that send them to other machines."""

from typing import Literal

from msgspec import Struct

from acpmux.wire.params import Params

Effect = Literal["allow", "ask", "deny"]


class StoredRule(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """A rule that the person added. With neither `project` nor `chat`, it holds everywhere."""

    id: str
    effect: Effect
    pattern: str
    project: str | None = None
    """The root folder of its project."""
    daemon_id: str | None = None
    """The machine that has that folder, if it is not the one that stores the rule."""
    chat: str | None = None
    """The id of its chat."""


class Share(Params):
    """All the rules that a machine gives one that it dials. Each share replaces the one before."""

    rules: list[StoredRule] = []
    """A project is named by its root on the machine that takes the share."""
    chats: list[str] = []
    """The ids of the chats that the sender has moved there, or is moving there."""
