"""The parts of ACP v1 that we read. Fields that we do not know are ignored, since ACP adds them within a version."""

from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct, field

PROTOCOL_VERSION = 1

UpdateKind = Literal[
    "user_message_chunk",
    "agent_message_chunk",
    "agent_thought_chunk",
    "tool_call",
    "tool_call_update",
    "plan",
    "current_mode_update",
    "config_option_update",
    "available_commands_update",
    "session_info_update",
    "usage_update",
    "plan_update",
    "plan_removed",
    "notice",
    "compaction_update",
    "compaction_summary_chunk",
    "subagent_update",
    "session_message",
    "session_message_chunk",
]
"""An agent's `session/update` is logged under the name that ACP gives the update."""

UPDATES: frozenset[UpdateKind] = frozenset(get_args(UpdateKind))
HISTORY_UPDATES: frozenset[UpdateKind] = frozenset(
    {"user_message_chunk", "agent_message_chunk", "agent_thought_chunk", "tool_call", "tool_call_update", "plan"}
)
SETTING_UPDATES: frozenset[UpdateKind] = frozenset({"current_mode_update", "config_option_update"})
STATE_UPDATES = SETTING_UPDATES | {"available_commands_update", "session_info_update", "usage_update"}
OPT_IN_UPDATES: dict[UpdateKind, tuple[str, ...]] = {
    "plan_update": ("plan",),
    "plan_removed": ("plan",),
    "notice": ("session", "notices"),
    "compaction_update": ("session", "compaction"),
    "compaction_summary_chunk": ("session", "compaction"),
    "subagent_update": ("subagents",),
    "session_message": ("subagents",),
    "session_message_chunk": ("subagents",),
}
"""The updates that only some clients take, each with the path of the client capability that it needs."""
STOP_REASONS = frozenset({"end_turn", "max_tokens", "max_turn_requests", "refusal", "cancelled"})

_REQUIRED: dict[str, dict[str, type]] = {
    **{f"{source}_chunk": {"content": dict} for source in ("user_message", "agent_message", "agent_thought")},
    "tool_call": {"toolCallId": str, "title": str},
    "tool_call_update": {"toolCallId": str},
    "plan": {"entries": list},
    "available_commands_update": {"availableCommands": list},
    "usage_update": {"used": int, "size": int},
    "notice": {"severity": str, "title": str},
}


def is_whole(update: dict[str, Any]) -> bool:
    """Whether an update has the fields that its kind requires. What is inside them is not checked."""
    return all(isinstance(update.get(key), kind) for key, kind in _REQUIRED.get(update["sessionUpdate"], {}).items())


class Acp(Struct, rename="camel", kw_only=True):
    meta: dict[str, Any] | None = field(default=None, name="_meta")


class Initialize(Acp):
    protocol_version: int
    client_capabilities: dict[str, Any] | None = None


class OnSession(Acp):
    session_id: str


class NewSession(Acp):
    cwd: str
    mcp_servers: list[dict[str, Any]]
    additional_directories: list[str] | None = None


class LoadSession(NewSession, kw_only=True):
    session_id: str


class ResumeSession(OnSession):
    cwd: str
    mcp_servers: list[dict[str, Any]] | None = None
    additional_directories: list[str] | None = None


class ListSessions(Acp):
    cwd: str | None = None
    cursor: str | None = None


class Prompt(OnSession):
    prompt: Annotated[list[dict[str, Any]], Meta(min_length=1)]


class SetMode(OnSession):
    mode_id: str


class SetConfigOption(OnSession):
    config_id: str
    value: str | bool


class Text(Acp, tag_field="type", tag="text"):
    text: str


class Image(Acp, tag_field="type", tag="image"):
    data: str
    mime_type: str


class Audio(Image, tag="audio"):
    pass


class ResourceLink(Acp, tag_field="type", tag="resource_link"):
    name: str
    uri: str


class ResourceContents(Acp):
    uri: str
    text: str | None = None
    blob: str | None = None

    def __post_init__(self) -> None:
        if self.text is None and self.blob is None:
            raise ValueError("a resource needs text or a blob")


class Resource(Acp, tag_field="type", tag="resource"):
    resource: ResourceContents


ContentBlock = Text | Image | Audio | ResourceLink | Resource


class PermissionOption(Acp):
    option_id: str
    name: str
    kind: str


class RequestPermission(Acp):
    tool_call: dict[str, Any]
    options: list[PermissionOption]


class FormSchema(Acp):
    properties: dict[str, dict[str, Any]] = {}
    required: list[str] | None = None


class CreateElicitation(Acp):
    message: str
    mode: Literal["form", "url"] = "form"
    requested_schema: FormSchema | None = None
    url: str | None = None
