"""The inputs and outputs of the turn machine in `turn.py`.

An `Event` has happened, and is named in the past tense. An `Effect` is an order, which `Change.apply` carries out.
Neither is an event of the chat's log; those are in `wire/events.py`.
"""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct

from acpmux.agents.reports.activity import Background
from acpmux.wire.results import Error, TurnStatus


class Queued(Struct, frozen=True, array_like=True):
    """A prompt's place in the queue. Its content is in the store."""

    prompt_id: str
    by_person: bool = True
    joins: bool = False
    """This is mail that may share a turn with the mail that waits beside it."""
    wakes: bool = True
    """The prompt wakes a stopped chat. All do but acpmux's own notices."""


class Request(Struct, frozen=True):
    """A permission request or a question that waits for an answer."""

    seq: int
    """The number of its `request_opened` event."""
    kind: Literal["permission", "question"]
    agent_id: int | str
    """The id of the agent's JSON-RPC request."""
    method: str = ""
    """The method of that request, which decides the shape of the response."""

    @property
    def id(self) -> str:
        return f"r{self.seq}"


class Denial(Struct, frozen=True):
    """A denied request whose reason the agent has not been told."""

    seq: int
    """The last event before the denial."""
    text: str
    by_person: bool


class Prompted(Struct, frozen=True):
    """A prompt or a message was accepted."""

    prompt: Queued
    at_once: bool = True
    """False when more messages follow in the same change, and should share this one's turn."""


class Dequeued(Struct, frozen=True):
    """A queued prompt was taken back."""

    prompt_id: str


class Reordered(Struct, frozen=True):
    """A queued prompt was given another place, counted from 0."""

    prompt_id: str
    index: int


class Resumed(Struct, frozen=True):
    """The person lifted a failure or a stop."""


class Doubted(Struct, frozen=True):
    """The store was restored from a backup, so the chat may have moved since, and its queue may have run."""

    error: Error


class DoubtLifted(Struct, frozen=True):
    """A chat in doubt turned out neither to have moved nor to have run its queue."""


class WakeAsked(Struct, frozen=True):
    """Start the agent with no prompt."""


class SetupDue(Struct, frozen=True):
    """Start the agent anew, because its folder's set-up must run first."""


class CancelAsked(Struct, frozen=True):
    """Cancel open requests and the turn. With no turn, cancel the prompt that is due, or else the subagents."""


class StopAsked(Struct, frozen=True):
    """Cancel, end the agent, and pause the queue."""


class Frozen(Struct, frozen=True):
    """A move began, so no further turn may begin."""


class Vacated(Struct, frozen=True):
    """End the agent of a chat that is frozen and has no turn."""


class Thawed(Struct, frozen=True):
    """The move is over, and the chat goes on here: it has arrived, or the move was called off."""


class FolderChosen(Struct, frozen=True):
    """End the agent, if there is one, so that the chat's folder can be changed."""


class GraceExpired(Struct, frozen=True):
    """The agent did not heed a cancel."""


class IdleExpired(Struct, frozen=True):
    """The agent has had nothing to do for long enough."""


class AgentReady(Struct, frozen=True):
    """The agent's session is open, and its settings are made."""

    remembers: bool = True
    """The agent has loaded its memory, and with it the timers that were set there."""


class StartFailed(Struct, frozen=True):
    """The agent did not become ready. With `may_retry`, it is started again, a few times at most."""

    error: Error
    may_retry: bool


class StartAbandoned(Struct, frozen=True):
    """The daemon died while the agent was starting."""


class RestartAsked(Struct, frozen=True):
    """The agent's process must end, since only a new one takes the chat's policy. The queue goes on."""


class AgentExited(Struct, frozen=True):
    """The process is dead, but its last output may not be read yet."""


class AgentGone(Struct, frozen=True):
    """The agent's whole process tree has ended, and its output is read. If that cut a turn short, `error` says so."""

    error: Error


class ErrorFlagged(Struct, frozen=True):
    """The agent signalled a model error in the running turn. See `Turn.flagged`."""


class TurnAnswered(Struct, frozen=True):
    """The agent responded to the turn's `session/prompt`, at the time `at`."""

    stop_reason: str | None
    error: Error | None = None
    at: float = 0.0


class TurnSpoiled(Struct, frozen=True):
    """Part of the turn's reply was lost, so the turn must end as failed. See `Turn.spoiled`."""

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
    """The agent set a timer, or started a subagent or a job."""

    background: Background


class BackgroundEnded(Struct, frozen=True):
    """The timer, subagent or job with this key is over."""

    key: str


class BackgroundChecked(Struct, frozen=True):
    """The daemon looked, and `jobs` are all that run now. A timer or subagent whose time has passed is over."""

    jobs: tuple[Background, ...]
    at: float


class RequestOpened(Struct, frozen=True):
    """The agent asked for a permission, or asked a question."""

    request: Request


class RequestDecided(Struct, frozen=True):
    """A request was answered with `result`, or withdrawn by the agent if that is None."""

    request: Request
    result: dict[str, Any] | None
    by: str
    reason: str | None = None
    """Which rule decided, or why the person denied it."""


class DenialKept(Struct, frozen=True):
    """The agent is to be told the reason for a denial when it next stops."""

    denial: Denial


class TurnContinued(Struct, frozen=True):
    """The agent answered the turn's prompt, and was sent another about the turn's denials."""


Event = (
    Prompted
    | Dequeued
    | Reordered
    | Resumed
    | Doubted
    | DoubtLifted
    | WakeAsked
    | SetupDue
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
    | DenialKept
    | TurnContinued
)


class BeginTurn(Struct, frozen=True):
    """Record the start of a prompt's turn, and send the prompt. `joined` are the messages that share the turn."""

    prompt_id: str
    send: bool = True
    """False for a prompt that was cancelled while the agent started. It is in the history, but is never sent."""
    joined: tuple[str, ...] = ()


class BeginOwnTurn(Struct, frozen=True):
    """Record a turn that the agent began. Nothing is sent."""

    turn_id: str


class EndTurn(Struct, frozen=True):
    """Record how a turn ended."""

    prompt_id: str
    status: TurnStatus
    stop_reason: str | None
    error: Error | None
    void: bool = False
    """The agent began the turn by itself and had no output, so the history leaves the turn out."""


class DropPrompt(Struct, frozen=True):
    """Record that a prompt left the queue without a turn."""

    prompt_id: str


class SendCancel(Struct, frozen=True):
    """Send `session/cancel` to the agent."""


class CloseRequest(Struct, frozen=True):
    """Record a request's result, and respond to the agent. `by` is who or what decided it."""

    request: Request
    result: dict[str, Any] | None
    by: str
    reason: str | None = None


Effect = BeginTurn | BeginOwnTurn | EndTurn | DropPrompt | SendCancel | CloseRequest
