"""The entries of the method table about a project's file and the set-up of a chat's folder, with their types."""

from typing import Annotated, Literal, NotRequired, TypedDict

from msgspec import Meta

from acpmux.wire import results
from acpmux.wire.params import ChatRef, Params
from acpmux.wire.table import Capability, Repeat

TrustState = Literal["trusted", "untrusted", "changed", "missing"]
"""`changed` is a file that is not trusted, in a project that has another content trusted."""
Word = Annotated[str, Meta(pattern=r"^[^\x00]*\Z")]


class TrustedFile(Params):
    """One trusted content of a project's file."""

    project: str
    """The project's root folder."""
    path: str
    """Where the person was shown it. A worktree may have another content than its main checkout."""
    text: str
    daemon_id: str | None = None
    """The machine that has the project, if it is not the one that stores this."""
    only_restricts: bool = False
    """It is the file of a project around this one, so only its deny and ask rules count."""


class OnProject(Params):
    folder: str | None = None
    """An absolute path on this machine. Give this or `chat`."""
    chat: ChatRef | None = None
    """A chat on any machine, which stands for its folder."""


class Trust(OnProject, kw_only=True):
    text: str
    """The content that the person was shown. If the file has another by now, nothing is trusted."""


class ProjectFile(TypedDict):
    machine: str
    project: str
    """The project's root folder on that machine."""
    path: str
    text: str | None
    """The file's own text: show it as text. None if there is no file, or it cannot be read."""
    state: TrustState
    problem: str | None
    """What is wrong with the file, which then cannot be trusted."""
    keeps: list[str]
    """The deny and ask rules that were trusted, which hold whatever the file says now."""
    advice: NotRequired[str]
    """From `trust` and `untrust`: the machines that the change has not reached."""


class SetUp(Params):
    chat: ChatRef
    skip: bool = False
    """Go on without the set-up, and end it if it runs."""
    wait: bool = False
    """Answer when the set-up is over, and with `setup.failed` if it has failed."""
    setup_command: list[Word] | None = None
    """A daemon that passes the call on adds this from its config."""


_projects = Capability("projects-v1")

PROJECT_FILE = _projects.for_person(
    "project_file", OnProject, ProjectFile, "Read a project's file, and say whether it is trusted.", repeat=Repeat.SAFE
)
TRUST = _projects.for_person("trust", Trust, ProjectFile, "Trust one content of a project's file.", repeat=Repeat.SAFE)
UNTRUST = _projects.for_person(
    "untrust", OnProject, ProjectFile, "Take back all trust in a project's file.", repeat=Repeat.SAFE
)
SET_UP = _projects.for_person(
    "set_up", SetUp, results.Chat, "Start a chat's unfinished set-up again, or go on without it.", chat_param="chat"
)
