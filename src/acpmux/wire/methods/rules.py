"""The entries of the method table that keep and explain rules, and that send them to other machines."""

from typing import Literal, NotRequired, TypedDict

from msgspec import Struct

from acpmux.wire.methods.projects import TrustedFile
from acpmux.wire.params import ChatRef, OnRequest, Params
from acpmux.wire.results import Empty, Policy
from acpmux.wire.table import Access, Capability, Repeat, Route

Effect = Literal["allow", "ask", "deny"]
IN_FILE = "file"
"""The id of every rule that is written in a file, and so cannot be removed by a call."""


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
    trusted: list[TrustedFile] = []
    """The project files that the person has trusted, with their projects named like those of `rules`."""


class Copies(TypedDict):
    copies: list[tuple[str, str]]
    """For each synced folder, a key that only its other copies can make, and the root of its project."""
    former: list[tuple[str, str]]
    """The same for the roots that those projects had before they were renamed."""


class Rule(TypedDict):
    id: str
    """`file` for a rule of a trusted `.acpmux.toml` or of an agent's settings."""
    effect: Effect
    pattern: str
    project: str | None
    """The root folder of its project."""
    chat: str | None
    """The id of its chat."""
    scope: str
    """Where it holds, in words."""
    sharedBy: str | None
    """The machine that dials this one and gave it the rule. It can be removed only there."""


class Rules(TypedDict):
    rules: list[Rule]
    advice: NotRequired[str]
    """Which machines do not have the change yet."""


class AddRule(Params):
    """Give at most one of `project`, `projectOf` and `chat`. With none, the rule holds everywhere."""

    effect: Effect
    pattern: str
    project: str | None = None
    """Any folder of the project on this machine."""
    project_of: ChatRef | None = None
    """A chat of the project, on any machine."""
    chat: ChatRef | None = None


class ListRules(Params):
    """With `project` or `chat`, only the rules that hold there."""

    project: str | None = None
    chat: ChatRef | None = None


class RemoveRule(Params):
    rule: str
    """Its id, or its pattern if no other rule has that."""


class TestRule(Params):
    """Give `sessionId`, or `project` for a chat that would be started in that folder."""

    request: str
    """A shell line, an address, `edit:PATH`, `mcp:SERVER/TOOL` or `host:NAME`."""
    session_id: ChatRef | None = None
    project: str | None = None


class Tested(TypedDict):
    effect: Effect
    reason: str
    policy: Policy
    """The policy that it was judged under."""


class ProposeRule(Params):
    chat: ChatRef
    request_id: str | None = None


class Proposal(TypedDict):
    sessionId: str
    patterns: list[str]
    """Empty if no rule would suit. `always` then holds for only this very call, in this chat."""
    scope: str
    """Where the rules would hold, in words."""


class Draft(TypedDict):
    requestId: str
    title: str
    patterns: list[str]
    isCallers: bool
    """Whether the caller's rules for projects count for the chat."""


_rules = Capability("rules-v1")
ADD = _rules.for_person(
    "rule_add", AddRule, Rules, "Add a rule, and settle the open requests that it matches.", repeat=Repeat.SAFE
)
LIST = _rules.for_person("rule_list", ListRules, Rules, "List the rules, oldest first.", repeat=Repeat.SAFE)
REMOVE = _rules.for_person("rule_remove", RemoveRule, Rules, "Remove a rule.")
TEST = _rules.for_person("rule_test", TestRule, Tested, "Say what a request would get, and why.", repeat=Repeat.SAFE)
PROPOSE = _rules.for_person(
    "rule_propose",
    ProposeRule,
    Proposal,
    "Say which rules `allow` with `always` would add. Give them, edited, as its `rules`.",
    scoped=True,
    repeat=Repeat.SAFE,
    for_display=True,
)
DRAFT = _rules.add(
    "rule_draft", OnRequest, Draft, Access.LINK, "Work out the patterns that would allow a request.", route=Route.HERE
)
COPIES = _rules.add("rule_copies", Params, Copies, Access.LINK, "Say which projects have synced folders here.")
SHARE = _rules.add("rule_share", Share, Empty, Access.LINK, "Take the rules of the machine that dialed.")
