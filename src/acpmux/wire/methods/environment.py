"""The entries of the method table by which a chat gets a shell's variables."""

from typing import TypedDict

from acpmux.wire.params import OnChat, Params
from acpmux.wire.results import Empty
from acpmux.wire.table import Capability, Repeat


class FromShell(Params):
    env: dict[str, str]
    cwd: str
    has_terminal: bool = True
    """With no terminal, PATH may be only that of cron or an ssh command, and the daemon's order of folders wins."""


class Given(TypedDict):
    sessionId: str
    name: str
    pending: bool
    """Whether the chat's agent is at work, and so keeps its old variables until its next start."""
    kept: list[str]
    """The variables that stay as they were, since they say where the agent's memory is."""
    advice: str
    """What `pending` and `kept` mean, in words."""


_add = Capability("environments-v1").for_person
SHELL = _add("shell", FromShell, Empty, "Name this connection's variables, for chats that it makes on this machine.")
GIVE_VARIABLES = _add(
    "give_variables",
    OnChat,
    Given,
    "Give a chat of this machine this connection's variables.",
    repeat=Repeat.SAFE,
    needs_shell=True,
)
