"""The entries of the method table that make a chat from an earlier conversation, or write one out, with their types."""

from typing import Annotated, Literal, TypedDict

import msgspec

from acpmux.wire.params import Count, Key, OnChat, OnMachine
from acpmux.wire.results import ChatDetail, Empty, Error, Memory, Policy
from acpmux.wire.table import Capability, Repeat

Format = Literal["bundle", "markdown"]


class ListAdoptable(OnMachine):
    agent: str | None = None
    """By default, each agent that has been used on the machine."""
    cwd: str | None = None
    """Only the sessions in this folder or below it."""


class AgentSession(TypedDict):
    agent: str
    agentSessionId: str
    cwd: str
    title: str | None
    """The agent's own text: show it as text."""
    activeAt: float | None


class AgentProblem(TypedDict):
    agent: str
    error: Error


class Adoptable(TypedDict):
    machine: str
    sessions: list[AgentSession]
    """Newest first, without those that are chats already."""
    problems: list[AgentProblem]
    """The agents that could not be asked."""


class Naming(OnMachine, kw_only=True):
    name: str | None = None
    key: Key | None = None
    """A key that made a chat before gives that chat."""
    avoid_names: tuple[str, ...] = ()


class AdoptSession(Naming):
    agent_session_id: Annotated[str, msgspec.Meta(min_length=1)]
    """The session's id, or a unique prefix of it."""
    agent: str | None = None
    cwd: str | None = None
    """With `agent` and a whole id, this finds a session of an agent that lists none."""
    policy: Policy | None = None


class Fork(OnChat):
    name: str | None = None
    agent: str | None = None
    """Another agent, which goes on from a transcript."""
    model: str | None = None
    worktree: bool = False
    """Give the fork a worktree of its own, with the chat's commits and uncommitted work."""
    key: Key | None = None
    avoid_names: tuple[str, ...] = ()


class Export(OnChat):
    format: Format = "bundle"
    memory: bool = True
    """False leaves the agent's memory out of a bundle."""


class Exported(TypedDict):
    sessionId: str
    name: str
    machine: str
    size: int
    turns: int
    memory: Memory
    """Whether a chat imported from this export goes on from the agent's own memory, or from a transcript."""
    notes: list[str]
    """What the export lacks, and which secrets it cannot have hidden, in sentences for the person."""


class ReadExport(OnMachine):
    offset: Count


class Piece(TypedDict):
    data: str
    """Base64 of up to 1 MiB. It is empty at the end, and the daemon then drops the export."""


class WriteImport(OnMachine):
    size: Count
    """The size of the whole bundle."""
    offset: Count
    """Where this piece goes in the bundle. 0 begins a new bundle."""
    data: bytes


class Import(Naming):
    cwd: str | None = None
    """By default, the folder that the chat had."""
    agent: str | None = None
    """Another agent, which goes on from a transcript."""
    memory: bool = True
    """False leaves the agent's memory in the bundle unused."""


_lineage = Capability("lineage-v1").for_person
ADOPTABLE = _lineage(
    "adoptable",
    ListAdoptable,
    Adoptable,
    "List the sessions begun in agents' own terminals.",
    repeat=Repeat.SAFE,
    needs_shell=True,
)
ADOPT = _lineage(
    "adopt",
    AdoptSession,
    ChatDetail,
    "Continue such a session as a chat, with its history.",
    repeat=Repeat.WITH_KEY,
    needs_shell=True,
)
FORK = _lineage(
    "fork",
    Fork,
    ChatDetail,
    "Start a new chat from a chat's history, on its machine, and in its folder or a new worktree.",
    repeat=Repeat.WITH_KEY,
)
EXPORT = _lineage("export", Export, Exported, "Write a chat out, for this connection to read.", repeat=Repeat.SAFE)
EXPORT_READ = _lineage("export_read", ReadExport, Piece, "Read a piece of an export, from the `machine` that it named.")
IMPORT_WRITE = _lineage("import_write", WriteImport, Empty, "Send the next piece of a bundle.")
IMPORT = _lineage(
    "import",
    Import,
    ChatDetail,
    "Make a new chat from the bundle that this connection sent.",
    repeat=Repeat.WITH_KEY,
    needs_shell=True,
)
