"""Typed parameters of the `_acpmux/*` methods. Unknown ones are refused."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from acpmux.wire.results import Policy

Count = Annotated[int, Meta(ge=0, lt=1 << 40)]
# The pattern ends in a lookahead because JavaScript reads it too, and has no \Z.
Key = Annotated[str, Meta(pattern=r"^[!-~]{1,255}$(?!\n)")]
ChatRef = Annotated[str, Meta(description="A name, MACHINE/NAME, an id or its prefix, or @ for the caller's own chat.")]


class Params(Struct, rename="camel", forbid_unknown_fields=True):
    pass


class Hello(Params):
    chat_key: str | None = None
    default_agent: str | None = None


class OnChat(Params):
    session_id: ChatRef


class OnMachine(Params, kw_only=True):
    machine: str | None = None


class New(OnMachine):
    cwd: str | None = None
    agent: str | None = None
    model: str | None = None
    name: str | None = None
    policy: Policy | None = None
    tags: dict[str, str] = {}
    key: Key | None = None
    worktree: bool = False
    base: str | None = None
    """The branch, tag or commit that the worktree begins at. The default is the project's `base`, or else HEAD."""
    branch: str | None = None
    """The name of the worktree's new branch. The default is `acpmux/NAME`."""
    mode: str | None = None
    """The agent's mode. Only the person may choose it."""
    sandbox: bool = False
    avoid_names: list[str] = []
    by_tool: bool = False
    """The caller becomes `startedBy`, not `spawnedBy`."""


class List(Params):
    tags: dict[str, str] = {}


class Send(OnChat):
    prompt: Annotated[list[dict[str, Any]], Meta(min_length=1)]
    prompt_id: Key | None = None


class Attach(OnChat):
    since: Count | None = None
    tail: Count = 0
    rejoin: bool = False


class ReadHistory(OnChat):
    limit: Annotated[int, Meta(ge=1, lt=1 << 40)] | None = None


class Wait(Params):
    session_ids: list[ChatRef] = []
    tags: dict[str, str] = {}
    timeout: Annotated[float, Meta(ge=0)] | None = None


class Pending(Params):
    session_id: ChatRef | None = None


class OnRequest(OnChat):
    request_id: str | None = None
    option_id: str | None = None


class Allow(OnRequest):
    always: bool = False
    """Add the rules that `rule_propose` gives."""
    rules: list[str] = []
    """Add an allow rule with each of these patterns for the chat's project."""


class Deny(OnRequest):
    message: Annotated[str, Meta(max_length=10_000)] | None = None
    """The reason, which the agent is told."""


class Answer(OnChat):
    request_id: str | None = None
    content: dict[str, Any] = {}


class OnPrompt(OnChat):
    prompt_id: Key


class Reorder(OnPrompt):
    position: Annotated[int, Meta(ge=1)]


class SetDraft(OnChat):
    text: str


class Rename(OnChat):
    name: str


class Set(OnChat):
    values: dict[str, str | bool]
    or_stop: bool = False
    """Take even a policy that does not hold for the chat's agent, and stop that agent."""


class Tag(OnChat):
    tags: dict[str, str] = {}
    remove: list[str] = []


class LogIn(OnMachine):
    agent: str | None = None
    method: str | None = None


class Shutdown(Params):
    keep_agents: bool = False


class SetEnvironment(Params):
    env: dict[str, str]
    login_shell: bool = False


Cells = Annotated[int, Meta(ge=0, le=10_000)]


class Terminal(OnMachine):
    cwd: str = "~"
    command: list[str] = []
    env: dict[str, str] = {}
    rows: Cells = 24
    columns: Cells = 80


class TerminalInput(OnMachine):
    data: bytes = b""
    size: tuple[Cells, Cells] | None = None


class Named(Params):
    name: str


class AddMachine(Named):
    destination: str | None = None
    command: list[Annotated[str, Meta(pattern=r"^[^\x00]*$")]] = []
    install: bool = False


class CreateMachine(Named):
    provider: str | None = None


class RemoveMachine(Named):
    force: bool = False


class MachineDaemon(Named):
    action: Literal["start", "status", "restart", "stop", "install", "uninstall", "restore"]


class ReadHoldings(Params):
    whole_home: bool = False
    saved: list[str] = []
    """The same as `saved` of `_acpmux/gc`."""


class OpenLink(Params, forbid_unknown_fields=False):
    """The greeting of a link. Only here are unknown fields ignored, since neither end knows the other's version yet."""

    daemon_id: Key
    version: str
    capabilities: list[str]
    timeout: Annotated[float, Meta(gt=0, le=1e9)]
    asked: bool = True


class ActFor(Params):
    """Who makes a lane's later calls: that chat's agent, or with no chat the person, or a browser that is `scoped`."""

    chat_id: Key | None = None
    policy: Policy = "deny-all"
    depth: Annotated[int, Meta(ge=1, lt=1 << 20)] = 1
    descendants: list[str] = []
    sandboxed: bool = False
    scoped: bool = False


class Report(Params):
    changed: dict[str, Any] | None = None
    removed: str | None = None
    moved_to: Key | None = None
    """With `removed`: the daemon that has the chat now, at the epoch in `epoch`."""
    epoch: Count = 0
    complete: bool = False
