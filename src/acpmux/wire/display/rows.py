"""The rows of a transcript. In every text, terminal and bidi controls are already signs, and emoji are whole.

Only a reply's and a thought's `text` is Markdown. All other text is shown as typed.
"""

from typing import Any, Literal, TypedDict

from msgspec import Struct

from acpmux.wire.results import Error, Message, TurnStatus


class Picture(TypedDict):
    mimeType: str
    """One of image/png, image/jpeg, image/gif and image/webp."""
    data: str | None
    """Base64. None when the row is `clipped`."""


class Part(TypedDict):
    """A piece of a tool call. Together they say exactly what it does."""

    kind: Literal["command", "input", "path", "diff", "output"]
    label: str
    """An input's name, or a diff's file. Otherwise empty."""
    text: str
    """For a diff, unified hunks from the first `@@`."""


class PlanEntry(TypedDict):
    text: str
    status: Literal["pending", "in_progress", "completed"]


class FieldChoice(TypedDict):
    value: str
    label: str


class Field(TypedDict):
    """One input of a question's form. The daemon checks the answer, and its refusal's `field` says which to mend."""

    name: str
    label: str
    description: str
    kind: Literal["text", "number", "boolean", "one", "many"]
    """A number may be sent as it was typed. `many` takes a list of values."""
    required: bool
    default: str | int | float | bool | list[str] | None
    choices: list[FieldChoice]


class Answer(TypedDict):
    """One way to decide a request. For `submit`, add the form's values to `params` as `content`.

    Offer one that allows or submits only once the row is not `clipped`.
    """

    kind: Literal["allow_once", "allow_always", "reject_once", "reject_always", "submit", "decline"]
    """Show the kind, since `name` is only the agent's word."""
    name: str
    method: str
    """The method for this kind. Another machine's row could name any, so go by `kind`: allow, answer or deny."""
    params: dict[str, Any]
    """Pass on `optionId` and `always`, and name the chat and the request yourself."""


class BaseRow(Struct, rename="camel", tag_field="kind", kw_only=True):
    id: int
    """The sequence number of the row's first event. Rows are shown in this order, and a row replaces one with its
    id."""
    at: float
    clipped: bool
    """Whether some of the row is left out for its size. `_acpmux/row` gives it whole."""


class PromptRow(BaseRow, tag="prompt"):
    prompt_id: str
    text: str
    """An attachment that is no image is a line such as `[resource: URI]`."""
    images: list[Picture]
    sender: str | None
    """The chat whose agent sent it, or None for the person."""
    steered: bool
    """Whether the prompt was put into a running turn."""


class ReplyRow(BaseRow, tag="reply"):
    """The agent's reply. A long one goes on in a further row, which is Markdown of its own."""

    text: str


class ThoughtRow(BaseRow, tag="thought"):
    text: str


class ToolRow(BaseRow, tag="tool"):
    title: str
    """One line."""
    tool: str
    """ACP's kind: read, edit, delete, move, search, execute, think, fetch, switch_mode or other."""
    status: Literal["pending", "in_progress", "completed", "failed", "cancelled"]
    parts: list[Part]
    images: list[Picture]
    added: int
    removed: int
    """`added` and `removed` count the lines in the call's diffs."""


class PlanRow(BaseRow, tag="plan"):
    entries: list[PlanEntry]


class ImageRow(BaseRow, tag="image"):
    image: Picture


class RequestRow(BaseRow, tag="request"):
    """A permission request or a question. One that the policy allowed at once has no row."""

    request_id: str
    asks: Literal["permission", "question"]
    title: str
    parts: list[Part]
    """A permission's command, input and diffs."""
    fields: list[Field]
    url: str | None
    """A link that the agent asks the person to open. Show it, and never load it."""
    answers: list[Answer]
    """The ways to decide the request. There are none once it is closed."""
    outcome: Literal["open", "allowed", "allowed_always", "denied", "answered", "declined", "cancelled"]
    by: str | None
    """Who closed it, such as person, rule, policy or agent."""
    given: list[Part]
    """What a question was answered with."""
    reason: str | None = None
    """Which rule decided it, or what the person told the agent with a denial."""


class NoteRow(BaseRow, tag="note"):
    """acpmux's own word, such as that the chat moved or a setting changed."""

    reason: str
    text: str


class EndRow(BaseRow, tag="end"):
    """A turn's end. One that is `completed` with no `text` needs no more than a gap."""

    prompt_id: str
    status: TurnStatus
    stop_reason: str | None
    error: Error | None
    text: str
    """What to tell the person, if anything."""


class MailRow(BaseRow, tag="mail"):
    incoming: bool
    message: Message
    """The message, with its present `state` and `reason`."""
    reply: dict[str, str] | None
    """The parameters of `_acpmux/app_reply`, less `text` and `replyId`, if it takes a reply in place.

    Around that call, `_acpmux/attach` to the chat and `_acpmux/detach` again, on the same connection.
    """
    can_unsend: bool
    """Whether `_acpmux/unsend` can take the message back. It also can while the page lists it as `beingRead`."""


Row = PromptRow | ReplyRow | ThoughtRow | ToolRow | PlanRow | ImageRow | RequestRow | NoteRow | EndRow | MailRow
