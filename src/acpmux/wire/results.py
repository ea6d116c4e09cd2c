"""What methods return. These are plain dictionaries, so the client needs no decoder."""

from typing import Any, Literal, NotRequired, TypedDict

Policy = Literal["deny-all", "ask", "approve-reads", "approve-edits", "approve-all"]
"""The policies, from narrow to wide."""
Status = Literal["idle", "running", "waiting", "asleep", "moving", "failed", "closed", "unreachable"]
TurnStatus = Literal["running", "completed", "cancelled", "failed", "outcome_unknown"]
PromptStatus = Literal["queued", "held", "removed", "running", "completed", "cancelled", "failed", "outcome_unknown"]
MachineKind = Literal["personal", "team", "unverified"]
Memory = Literal["native", "transcript"]


class Empty(TypedDict):
    pass


class Error(TypedDict):
    reason: str
    message: str
    retryable: bool
    resetsAt: NotRequired[float]
    """With `agent.rate_limited`, if the agent says: when it can go on, in seconds since the epoch."""


Why = Literal["waiting", "failed", "move", "held", "stopped", "finished"]
"""Why a chat needs the person. `move`: its move did not finish. `held`: mail is held. `stopped`: it was stopped with
prompts queued. `finished`: a reply is unread."""


class Need(TypedDict):
    why: Why
    since: float
    message: str
    """One line. It can quote the agent: show it as text."""
    command: str
    """What to do next is `acpmux COMMAND CHAT`."""


class Alert(TypedDict):
    why: Why
    seq: int
    """The event that it is about."""
    message: str


class Tokens(TypedDict):
    """Counts of tokens, summed over turns. A count that no turn reported is None."""

    total: int | None
    input: int | None
    output: int | None
    thought: int | None
    cachedRead: int | None
    cachedWrite: int | None


class ContextWindow(TypedDict):
    used: int
    size: int


class Usage(TypedDict):
    """A chat's usage, as its agent reports it. None is unknown, not zero."""

    tokens: Tokens | None
    context: ContextWindow | None
    cost: dict[str, float] | None
    """An amount for each currency."""


class Chat(TypedDict):
    sessionId: str
    name: str
    machine: str
    cwd: str
    agent: str
    status: Status
    policy: Policy
    mode: str | None
    model: str | None
    title: str | None
    spawnedBy: str | None
    startedBy: str | None
    held: bool
    queued: int
    pending: int
    draft: str
    memory: Memory
    tags: dict[str, str]
    lastSeq: int
    createdAt: float
    activeAt: float
    error: Error | None
    remoteOrigin: bool
    scratch: bool
    unread: NotRequired[bool]
    """A turn finished that the person has not seen."""
    needs: NotRequired[Need | None]
    """The most pressing thing that it needs of the person."""
    usage: NotRequired[Usage]
    awake: NotRequired[list[str]]
    """Why an idle chat is not put to sleep: its timers, subagents and background jobs, in words."""
    subagents: NotRequired[int]
    """How many of the agent's own subagents work on while the chat is idle. `cancel` stops them."""
    project: NotRequired[str]
    """The root folder of its project: on this machine if the project is here too, and otherwise on the chat's."""
    elders: NotRequired[list[str]]
    """The ids of the chats whose deny and ask rules it inherits: those that it descends from or is a fork of."""
    settingUp: NotRequired[bool]
    """The chat is `running` because its folder's set-up is, which ends before its next prompt."""
    untrustedFile: NotRequired[str]
    """The path of its project's `.acpmux.toml`, while that is not trusted."""
    base: NotRequired[str]
    """The branch that its worktree began from, such as `main` or `origin/main`."""
    workingIn: NotRequired[str]
    """The worktree that the agent has gone into, while it works there and not in `cwd`."""
    ended: NotRequired[list[str]]
    """From `stop`: the timers, subagents and commands that ended with the agent."""
    alertError: NotRequired[str]
    """Why the command for its last alert failed."""
    sandboxed: NotRequired[bool]
    """Missing only for a chat on a machine with an older acpmux."""
    moveError: NotRequired[Error]
    transferredTo: NotRequired[str]
    lastStatus: NotRequired[Status]
    resumeCommand: NotRequired[str | None]
    """From `info`: the shell command that opens its session in the agent's own terminal, on its machine."""
    managers: NotRequired[list[str]]
    """The chats whose mail a take-over holds. `held` says whether the person has taken it over."""
    heldMail: NotRequired[int]
    """How many messages for it wait for the person."""
    heldFrom: NotRequired[list[str]]
    """The senders whose mail the guard holds, which `resume` releases."""


class Setting(TypedDict):
    key: str
    value: str | bool
    choices: list[str]


class ChatDetail(Chat):
    settings: list[Setting]
    agentSessionId: str | None
    agentPid: int | None
    advice: NotRequired[str]
    """For a new chat, what its agent does unasked, and what its worktree lacks. After a change of policy, which
    descendants cannot take the policy."""


class Outage(TypedDict):
    machine: str
    error: Error


class Chats(TypedDict):
    sessions: list[Chat]
    unreachable: list[Outage]


class Waited(Chats):
    needsPerson: list[str]


class Accepted(TypedDict):
    sessionId: str
    promptId: str
    status: PromptStatus
    ahead: int
    seq: int
    unwatched: NotRequired[str]
    """Why an agent's prompt, which is mail, cannot be followed to its reply."""


class Steer(TypedDict):
    promptId: str
    prompt: str
    at: int
    """How many characters of the reply came before it."""


class Turn(TypedDict):
    promptId: str
    prompt: str
    reply: str
    later: str
    status: TurnStatus
    stopReason: str | None
    error: Error | None
    sender: str | None
    startedAt: float
    steered: NotRequired[list[Steer]]
    own: NotRequired[bool]
    """Whether the agent began the turn by itself. `prompt` then only says so."""
    notes: NotRequired[list[str]]
    """What acpmux told the person during and after it, such as that some output was lost."""


class History(TypedDict):
    sessionId: str
    turns: list[Turn]


class QueuedPrompt(TypedDict):
    promptId: str
    prompt: str
    sender: str | None
    hasAttachment: NotRequired[bool]
    """Whether it has more than text, which `prompt` shows only as a label. A machine with 0.1.0 does not say."""


class Queue(TypedDict):
    sessionId: str
    paused: bool
    queue: list[QueuedPrompt]


class Draft(TypedDict):
    sessionId: str
    draft: str


class Option(TypedDict):
    optionId: str
    name: str
    kind: str


class Request(TypedDict):
    sessionId: str
    name: str
    machine: str
    requestId: str
    kind: Literal["permission", "question"]
    title: str
    options: list[Option]
    toolCall: NotRequired[dict[str, Any]]
    schema: NotRequired[dict[str, Any]]
    url: NotRequired[str]


class Requests(TypedDict):
    requests: list[Request]
    unreachable: list[Outage]


class Decision(TypedDict):
    sessionId: str
    requestId: str
    title: str
    outcome: str
    advice: NotRequired[str]
    """Which rules were added, and what the person should know about them."""


class Attached(TypedDict):
    session: Chat
    since: int


class WorktreeFate(TypedDict):
    worktreeKept: NotRequired[str]
    """Why the worktree that was made for the chat is kept."""
    worktreeRemoved: NotRequired[str]
    """Names the worktree that went with the chat, and the way to get back any commits that were rewritten."""


class Removed(WorktreeFate):
    sessionId: str
    name: str
    stillOn: NotRequired[list[str]]
    """The machines that may still have its history. Each drops it when it is next reachable, and up to date."""
    advice: NotRequired[str]
    """What `stillOn` means, in words."""


class Agent(TypedDict):
    name: str
    title: str
    ready: bool
    default: bool
    command: list[str]
    problem: Error | None
    narrowestPolicy: NotRequired[Policy]
    """The narrowest policy that holds for it, by your own settings. A project's may widen that."""


class Agents(TypedDict):
    agents: list[Agent]
    config: str


class Login(TypedDict):
    command: list[str] | None
    env: dict[str, str]


class Environment(TypedDict):
    env: dict[str, str]
    loginShell: bool


class Daemon(TypedDict):
    pid: int
    version: str
    build: str
    socket: str
    home: str
    daemonId: str
    capabilities: list[str]
    caller: str | None
    damage: NotRequired[Error]
    """Present once the daemon has met damage in its store."""


class Ownership(TypedDict):
    kind: MachineKind
    why: str | None


class Linked(TypedDict):
    daemonId: str
    build: str
    capabilities: list[str]
    ownership: Ownership


class Reported(TypedDict):
    chat: Chat
    requests: list[Request]
    key: str | None
    alerts: NotRequired[list[Alert]]


class Machine(TypedDict):
    name: str
    status: Literal["connected", "connecting", "unreachable"]
    error: Error | None
    kind: MachineKind | None
    kindReason: str | None
    link: str
    provider: str | None
    daemonId: str | None
    build: str | None
    sameBuild: bool
    chats: int


class Machines(TypedDict):
    machines: list[Machine]


class Survey(TypedDict):
    lacks: list[str]
    agents: list[Agent]
    service: Literal["installed", "available", "unavailable"]


class Added(Machine, Survey):
    pass


class UnsavedWork(TypedDict):
    path: str
    reason: str


class Holdings(TypedDict):
    chats: list[str]
    work: list[UnsavedWork]


class Exited(TypedDict):
    status: int


class Progress(TypedDict):
    text: str
    done: int
    total: int


Delivery = Literal["queued", "held", "delivered", "failed", "unsent", "retracted"]
GuardReason = Literal["alternating", "repeating", "cap"]

# The sender and the recipient of a message. None stands for the person.
_Ends = TypedDict("_Ends", {"from": str | None, "fromName": str | None, "to": str | None, "toName": str | None})


class MessageText(_Ends):
    id: str
    threadId: str
    replyTo: str | None
    kind: Literal["message", "notice"]
    """A notice is acpmux's own word about the chat in `from`. It takes no reply."""
    body: str
    byPerson: bool
    """The person typed it, as themselves or in place of the chat in `from`."""
    createdAt: float
    reason: str | None
    """Why it is held (`alternating`, `repeating`, `cap`, `taken_over`), has failed, or has not left yet."""


class Message(MessageText):
    state: Delivery
    advice: NotRequired[str]
    """What to tell the sender, when the message does not go straight to the agent."""
