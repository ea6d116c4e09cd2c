"""What the turn state machine hears, in the past tense, and what it orders, in the imperative."""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct

from acpmux.agents.reports.activity import Background
from acpmux.wire.results import Error, TurnStatus


class Queued(Struct, frozen=True, array_like=True):
    prompt_id: str
    by_person: bool = True
    joins: bool = False
    """Mail, which shares a turn with the mail that waits beside it."""
    wakes: bool = True
    """It ends a stop, as all but acpmux's own notices do."""


class Request(Struct, frozen=True):
    seq: int
    """Its `request_opened` event."""
    kind: Literal["permission", "question"]
    agent_id: int | str
    """The id of the agent's JSON-RPC request."""
    method: str = ""
    """Its method, which decides the shape of the response."""

    @property
    def id(self) -> str:
        return f"r{self.seq}"


class Prompted(Struct, frozen=True):
    prompt: Queued
    at_once: bool = True
    """False when more follow in the same change, which should share its turn."""


class Dequeued(Struct, frozen=True):
    prompt_id: str


class Reordered(Struct, frozen=True):
    prompt_id: str
    index: int


class Resumed(Struct, frozen=True):
    """The person lifted a failure or a stop."""


class Doubted(Struct, frozen=True):
    """The store is older than it was, so the chat may have moved, and its queue may have run."""

    error: Error


class DoubtLifted(Struct, frozen=True):
    """Neither is so."""


class WakeAsked(Struct, frozen=True):
    """Start the agent with no prompt."""


class CancelAsked(Struct, frozen=True):
    """Cancel open requests and the turn. With no turn, cancel the prompt that is due, or else the subagents."""


class StopAsked(Struct, frozen=True):
    """Cancel, end the agent, and pause the queue."""


class Frozen(Struct, frozen=True):
    """A move began. No further turn does."""


class Vacated(Struct, frozen=True):
    """End the agent of a chat that is frozen and has no turn."""


class Thawed(Struct, frozen=True):
    """The move is over, at whichever end."""


class FolderChosen(Struct, frozen=True):
    """End the agent, if there is one, so that the chat's folder can be changed."""


class GraceExpired(Struct, frozen=True):
    """The agent did not heed a cancel."""


class IdleExpired(Struct, frozen=True):
    """The agent has had nothing to do for long enough."""


class AgentReady(Struct, frozen=True):
    """Its session is open and its settings are made."""

    remembers: bool = True
    """It has loaded its memory, and so the timers that return with that."""


class StartFailed(Struct, frozen=True):
    error: Error
    may_retry: bool


class StartAbandoned(Struct, frozen=True):
    """The daemon died while the agent was starting."""


class RestartAsked(Struct, frozen=True):
    """The agent's process must end, since only a new one takes the chat's policy. The queue goes on."""


class AgentExited(Struct, frozen=True):
    """The process is dead, but its last output may not be read yet."""


class AgentGone(Struct, frozen=True):
    """Its whole tree has ended and its output is read. `error` is what to say if that cut a turn short."""

    error: Error


class ErrorFlagged(Struct, frozen=True):
    """See `Turn.flagged`."""


class TurnAnswered(Struct, frozen=True):
    stop_reason: str | None
    error: Error | None = None
    at: float = 0.0


class TurnSpoiled(Struct, frozen=True):
    """See `Turn.spoiled`."""

    error: Error


class TurnGivenUp(Struct, frozen=True):
    """The agent would go on waiting for a model that does not answer. See `Turn.given_up`."""

    error: Error


class WorkReported(Struct, frozen=True):
    """The agent says that it works. If that begins a turn of its own, the turn gets this id."""

    turn_id: str


class RestReported(Struct, frozen=True):
    """The agent says that it has stopped working."""

    at: float


class OutputSeen(Struct, frozen=True):
    """The model said or began something. If that begins a turn of its own, the turn gets this id."""

    turn_id: str
    at: float


class SilenceExpired(Struct, frozen=True):
    """A turn of the agent's own has been silent for so long that it is taken to be over."""

    at: float


class BackgroundBegun(Struct, frozen=True):
    background: Background


class BackgroundEnded(Struct, frozen=True):
    key: str


class BackgroundChecked(Struct, frozen=True):
    """These are all the jobs that run now. A timer or subagent whose time has passed is over."""

    jobs: tuple[Background, ...]
    at: float


class RequestOpened(Struct, frozen=True):
    request: Request


class RequestDecided(Struct, frozen=True):
    """A `result` of None means that the agent withdrew it."""

    request: Request
    result: dict[str, Any] | None
    by: str


Event = (
    Prompted
    | Dequeued
    | Reordered
    | Resumed
    | Doubted
    | DoubtLifted
    | WakeAsked
    | CancelAsked
    | StopAsked
    | Frozen
    | Vacated
    | Thawed
    | FolderChosen
    | GraceExpired
    | IdleExpired
    | AgentReady
    | StartFailed
    | StartAbandoned
    | RestartAsked
    | AgentExited
    | AgentGone
    | ErrorFlagged
    | TurnAnswered
    | TurnSpoiled
    | TurnGivenUp
    | WorkReported
    | RestReported
    | OutputSeen
    | SilenceExpired
    | BackgroundBegun
    | BackgroundEnded
    | BackgroundChecked
    | RequestOpened
    | RequestDecided
)


class BeginTurn(Struct, frozen=True):
    prompt_id: str
    send: bool = True
    """False for one that was cancelled before the agent was there. It is history, and never reaches the agent."""
    joined: tuple[str, ...] = ()


class BeginOwnTurn(Struct, frozen=True):
    """Record a turn that the agent began. Nothing is sent."""

    turn_id: str


class EndTurn(Struct, frozen=True):
    prompt_id: str
    status: TurnStatus
    stop_reason: str | None
    error: Error | None
    void: bool = False
    """An own turn with no output, which was only housekeeping. It is left out of the history."""


class DropPrompt(Struct, frozen=True):
    prompt_id: str


class SendCancel(Struct, frozen=True):
    """Send `session/cancel` to the agent."""


class CloseRequest(Struct, frozen=True):
    request: Request
    result: dict[str, Any] | None
    by: str


Effect = BeginTurn | BeginOwnTurn | EndTurn | DropPrompt | SendCancel | CloseRequest
