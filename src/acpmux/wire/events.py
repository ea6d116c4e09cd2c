"""The events in a chat's log: their kinds, and the data of each kind that acpmux writes itself.

`Event` is a union that is tagged by `kind`, so after `if event["kind"] == "note"` mypy knows the keys of
`event["data"]`. If mypy says that `CancelSent` has no such key, the kind has not been tested yet. An agent's own frames
stay untyped JSON, since fields that we do not know must survive.

These types say what this version writes, and nothing checks them at run time. A log that was imported, or that came
from a newer machine, can have other kinds, which readers pass over. Of an imported event's keys, only those that
`chats/lineage/bundle.py` checks are certain.

To add a kind, list it in `OwnKind` and `Event` here, in `store.log.Event`, and in the overloads of `Change.log`.
A test checks that they agree. The docstrings of the data types become the reference's table of events.
"""

from typing import Any, Generic, Literal, NotRequired, TypedDict, TypeVar

from acpmux.wire.acp import UpdateKind
from acpmux.wire.results import Delivery, Error, Memory, Message, Option, PromptStatus, Status, TurnStatus

FrameKind = Literal[UpdateKind, "agent_request", "agent_response", "agent_notification"]
"""The data of these kinds is the agent's whole frame, as it came."""

OwnKind = Literal[
    "agent_started",
    "agent_ended",
    "agent_noise",
    "prompt_queued",
    "prompt_removed",
    "queue_reordered",
    "turn_started",
    "turn_ended",
    "cancel_sent",
    "steer_sent",
    "steered",
    "request_opened",
    "request_closed",
    "message_received",
    "message_sent",
    "message_changed",
    "mail_held",
    "hold_changed",
    "status_changed",
    "setting_changed",
    "renamed",
    "tags_changed",
    "draft_changed",
    "freeze_begun",
    "moved",
    "note",
]

Kind = Literal[FrameKind, OwnKind]


class AgentStarted(TypedDict):
    """The agent is ready for a prompt."""

    agentSessionId: str | None


class AgentEnded(TypedDict):
    """The agent's process has ended."""

    exitStatus: int | None


class AgentNoise(TypedDict):
    """The agent printed a line that was not ACP."""

    text: str


class PromptQueued(TypedDict):
    """A prompt joined the queue. `sender` is the chat that sent it, or null for the person."""

    promptId: str
    sender: str | None


class PromptRemoved(TypedDict):
    """A prompt left the queue without a turn. For mail, `delivery` says what became of the message."""

    promptId: str
    status: Literal["removed"]
    delivery: NotRequired[Delivery]


class QueueReordered(TypedDict):
    """The queue has a new order. `queue` lists the ids of its prompts."""

    queue: list[str]


class TurnStarted(TypedDict):
    """A turn began. It has `messages` if mail began it, and `own` if the agent began it by itself."""

    promptId: str
    sender: str | None
    prompt: list[dict[str, Any]]
    messages: NotRequired[list[Message]]
    own: NotRequired[bool]


class TurnEnded(TypedDict):
    """A turn ended. `void` marks an `own` turn that had no output, which `history` leaves out."""

    promptId: str
    status: TurnStatus
    stopReason: str | None
    error: Error | None
    void: NotRequired[bool]


class CancelSent(TypedDict):
    """The agent was asked to cancel its turn."""


class SteerSent(TypedDict):
    """The agent was asked to take a prompt into the running turn."""

    promptId: str


class Steered(TypedDict):
    """A steering prompt is settled. `turnId` is the turn that it joined, and `error` says why it may be lost."""

    promptId: str
    status: PromptStatus
    prompt: list[dict[str, Any]]
    turnId: str | None
    error: NotRequired[Error]


class Asked(TypedDict):
    """What an agent's request asks."""

    kind: Literal["permission", "question"]
    title: str
    options: list[Option]
    toolCall: NotRequired[dict[str, Any]]
    schema: NotRequired[dict[str, Any]]
    url: NotRequired[str]


class RequestOpened(Asked):
    """The agent asks for a permission, which has `toolCall`, or asks a question, which has `schema` or `url`."""

    requestId: str


class RequestClosed(TypedDict):
    """A request is over. `result` is the answer, or null if there was none. `by` is who or what closed it."""

    requestId: str
    result: dict[str, Any] | None
    by: str
    reason: NotRequired[str]
    """If `by` is `rule`, a sentence that names the rule. If the person denied it, what they told the agent."""


class MessageReceived(TypedDict):
    """A message came to this chat."""

    message: Message


class MessageSent(TypedDict):
    """This chat sent a message."""

    message: Message


class MessageChanged(TypedDict):
    """The delivery of a message has reached a new state."""

    id: str
    state: Delivery
    reason: str | None


# A class cannot declare the key `from`.
_From = TypedDict("_From", {"from": str})


class MailHeld(_From):
    """The guard began to hold the mail of the chat in `from`. `message` says so in words."""

    reason: str
    message: str


class HoldChanged(TypedDict):
    """The person took the chat over, or handed it back."""

    held: bool


class StatusChanged(TypedDict):
    """The chat has a new status, or a new error."""

    status: Status
    error: Error | None


class SettingChanged(TypedDict):
    """A setting has a new value."""

    key: str
    value: str | bool


class Renamed(TypedDict):
    """The chat has a new name."""

    name: str


class TagsChanged(TypedDict):
    """The chat's tags changed. `tags` has all that it has now."""

    tags: dict[str, str]


class DraftChanged(TypedDict):
    """The draft changed. Its text is not logged."""


class FreezeBegun(TypedDict):
    """A move began, so no further turn starts on this machine."""


class Moved(TypedDict):
    """The chat arrived on the machine `host`."""

    host: str
    cwd: str
    epoch: int
    memory: Memory


class Note(TypedDict):
    """acpmux tells the person something. It has `agentSessionId` if the agent went on in a new session."""

    reason: str
    message: str
    agentSessionId: NotRequired[str]


K = TypeVar("K")
D = TypeVar("D")


class EventOf(TypedDict, Generic[K, D]):
    """An event of the kind K with data D, as clients get it."""

    seq: int
    at: float
    kind: K
    data: D


Event = (
    EventOf[FrameKind, dict[str, Any]]
    | EventOf[Literal["agent_started"], AgentStarted]
    | EventOf[Literal["agent_ended"], AgentEnded]
    | EventOf[Literal["agent_noise"], AgentNoise]
    | EventOf[Literal["prompt_queued"], PromptQueued]
    | EventOf[Literal["prompt_removed"], PromptRemoved]
    | EventOf[Literal["queue_reordered"], QueueReordered]
    | EventOf[Literal["turn_started"], TurnStarted]
    | EventOf[Literal["turn_ended"], TurnEnded]
    | EventOf[Literal["cancel_sent"], CancelSent]
    | EventOf[Literal["steer_sent"], SteerSent]
    | EventOf[Literal["steered"], Steered]
    | EventOf[Literal["request_opened"], RequestOpened]
    | EventOf[Literal["request_closed"], RequestClosed]
    | EventOf[Literal["message_received"], MessageReceived]
    | EventOf[Literal["message_sent"], MessageSent]
    | EventOf[Literal["message_changed"], MessageChanged]
    | EventOf[Literal["mail_held"], MailHeld]
    | EventOf[Literal["hold_changed"], HoldChanged]
    | EventOf[Literal["status_changed"], StatusChanged]
    | EventOf[Literal["setting_changed"], SettingChanged]
    | EventOf[Literal["renamed"], Renamed]
    | EventOf[Literal["tags_changed"], TagsChanged]
    | EventOf[Literal["draft_changed"], DraftChanged]
    | EventOf[Literal["freeze_begun"], FreezeBegun]
    | EventOf[Literal["moved"], Moved]
    | EventOf[Literal["note"], Note]
)
