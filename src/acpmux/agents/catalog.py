"""Which agents there are: the built-in ones in catalog.toml, with config.toml laid over them."""

from __future__ import annotations

import functools
import os
import re
import tomllib
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from acpmux.agents.reports.endings import Endings
from acpmux.agents.reports.session_reports import SessionReport
from acpmux.store.config import AgentConfig, Config
from acpmux.wire.errors import AcpmuxError, advised, did_you_mean
from acpmux.wire.results import Policy


def expanded(path: str, env: dict[str, str]) -> str:
    """With `${NAME:-default}` and a leading `~` read from the agent's environment, not the daemon's."""
    path = re.sub(r"\$\{(\w+):-(.*?)\}", lambda found: env.get(found[1]) or found[2], path)
    return re.sub(r"^~(?=/|$)", lambda _: env.get("HOME") or str(Path.home()), path)


def _without_version(package: str) -> str:
    return re.sub(r"(?<=[^/])@[^/]*$", "", package)


class MemoryCheck(Struct, frozen=True, forbid_unknown_fields=True):
    """Setting `option` to the value that it has gives `error` if a resumed session has no memory."""

    option: str
    error: str


class AgentPlaces(Struct, frozen=True, forbid_unknown_fields=True):
    """What a sandbox shows of an agent's own files."""

    store: str
    """Where it keeps its memory and its login. It may write there."""
    settings: list[str] = []
    """What in the store it may only read, since an agent outside the sandbox would obey it. A folder ends in /."""
    placeholders: dict[str, str] = {}
    """The text with which a missing one of those is made, where the agent would refuse an empty file or object."""
    private: list[str] = []
    """Folders in the store that hold other chats' variables, scripts or sockets. It gets empty ones."""
    copies: list[str] = []
    """Settings that it insists on writing. It gets a copy."""
    reads: list[str] = []
    """Its settings outside the store. With a last `/*`, it can add private files beside them."""
    variables: list[str] = []
    """The variables besides `login_env` that set it up or belong to its login. `*` stands for any text."""
    variables_with: dict[str, list[str]] = {}
    """More of them, for each variable that switches it to a cloud's login."""


class CodeFiles(Struct, frozen=True, forbid_unknown_fields=True):
    """The files and folders of a project whose editing runs code, or loosens an agent. `*` stands for any name."""

    names: list[str]
    but_not: list[str]
    """Folders that match a name, and hold ordinary work."""


class Spec(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    title: str
    command: list[str]
    env: dict[str, str] = {}
    memory: list[str] = []
    """Globs for the files of a session, which a move carries."""
    carrier: str | None = None
    """The class in carriers/, as `module.Class`, that moves a session, when there are no globs."""
    memory_check: MemoryCheck | None = None
    deletes_old_memory: bool = False
    """It cleans up the sessions that have not been used for a while, so a spare is kept."""
    reports: list[SessionReport] = []
    """How it says that it has gone on in another session or folder."""
    folder_commands: list[str] = []
    """Slash commands that take it to another folder with no such report. They are refused."""

    resume: list[str] = []
    """With a session's id after it, the command that opens that session in the agent's own terminal."""
    busy_session_advice: str = ""
    """What to add when a session does not load, perhaps because the agent's own terminal has it open."""
    not_prompts: list[str] = []
    """How the texts begin that it replays as the user's, though it wrote them itself."""
    replay_marks: str | None = None
    """A pattern for what it puts into a replayed reply, which the model never said."""

    folder: str = "~"
    """Its per-user folder."""
    settings_files: list[str] = []
    """The person's instructions and settings in that folder, which a move leaves behind."""
    sandbox: AgentPlaces | None = None

    nesting_env: list[str] = []
    """Variables that it sets for its own commands. A second agent that sees them may refuse to start."""
    nesting_values: dict[str, str] = {}
    """Variables that it also sets for them, and that are the person's own when they have another value."""

    package: str | None = None
    """The pinned npm package that npx starts when the program is not on PATH."""
    node: int = 0
    """The oldest Node that runs it."""
    other_names: list[str] = []
    """Other programs and npm packages that are this agent."""
    unique_program: str | None = None
    """A second name for its program, when the first is one that any program may have. It is looked for first."""
    install: str | None = None
    """The command that installs an agent that is not on npm."""
    needs: dict[str, str] = {}
    """Other programs that it runs, each with the command that installs it."""

    takes_stdio_mcp: bool = True
    """Whether it starts the stdio MCP servers that a session names, as ACP says that every agent must."""
    mcp_argument: str | None = None
    """If it does not: the option that takes such servers as JSON, by which it gets acpmux's tools."""

    login: list[str] | None = None
    login_args: list[str] | None = None
    """Arguments with which its own program logs in. With neither, the agent's ACP auth methods are used."""
    login_env: list[str] = []
    login_files: dict[str, str] = {}
    """Signs of a login: a variable that is set, or a file that matches a pattern."""
    key_login_method: str | None = None
    """It ignores a key in those variables until this auth method has stored it, so such a key is no sign."""
    tells_login: bool = False
    """It answers `auth/status`, so when it is installed the list of agents asks it, and heeds no signs."""
    needs_login_for_session: bool = False
    """It refuses a new session when it has no login. A key may be meant for another program, so when it is installed
    and has none of `login_files`, the list of agents asks it for a session."""

    endings: Endings | None = None
    """For an agent that reports a failed turn as a success: where to find how the turn really ended."""
    serves_retries: bool = False
    """Only its own HTTP server tells that it waits to call its model again. See reports/retries.py."""
    password_variable: str | None = None
    """It serves HTTP on loopback, to anyone unless this variable holds a password. Each launch gets a random one."""
    running_token_totals: bool = False
    """The tokens that it reports for a turn are those of all turns since its process began."""

    asking_modes: list[str] = []
    """Modes in which it asks before acting. A chat starts in the first."""
    approve_all_mode: str | None = None
    """The mode for `approve-all`, when the asking one would make commands fail instead of ask."""
    asking_env: dict[str, str] = {}
    """Variables that make it ask. Each is a JSON object, merged over the person's own value."""
    asking_meta: dict[str, Any] = {}
    """The `_meta` of its session, which makes it ask."""
    deny_all_meta: dict[str, Any] = {}
    """What is added to `asking_meta` under `deny-all`, to switch off its hooks."""
    asking_options: dict[str, str] = {}
    """Its options besides the mode that decide whether it asks, each with the value at which it does."""
    asking_overrides: str | None = None
    """The class in asking/, as `module.Class`, that gives it settings which beat the person's own."""
    mode_policies: dict[str, Policy] = {}
    """What the person approves by choosing a mode."""
    mode_lasts_turn: bool = False
    """A running turn keeps the mode that it began in, and so does a subagent for as long as the agent runs."""
    keeps_allowances: bool = False
    """It never asks again for an edit or a command that was always allowed, so the daemon remembers those instead."""
    loses_steer_on_denial: bool = False
    """It forgets a steering prompt that it took while a request was open, if that request is denied."""

    own_rules_file: str | None = None
    """The person's settings file, in Claude Code's format, whose rules count as acpmux's rules for its chats."""
    cd_lasts: bool = False
    """A `cd` inside the chat's folders lasts into its later commands, whose requests do not say where they run."""

    narrowest_policy: Policy = "deny-all"
    """For an agent that cannot be made to ask about everything. A chat does not start under a narrower one."""
    unasked: str = ""
    """What such an agent does without asking, as a clause."""
    allow_rules: dict[str, str] = {}
    """Globs for files whose rules nothing overrides, each with a pattern for a rule that allows. One such rule means
    that `deny-all` does not hold. A relative glob is in the project."""
    hooks: dict[str, str] = {}
    """Globs and patterns, as in `allow_rules`, for hooks that cannot be switched off, and so rule out `deny-all`."""
    standing_answers: dict[str, str] = {}
    """Globs and patterns, as in `allow_rules`, for what can approve a call unless the policy is `deny-all`."""
    default_policy: Policy | None = None

    scrub_variable: str | None = None
    """Set to 1 in a remote-origin chat, so that its commands never see its key. It then drops placeholder files."""

    @property
    def scrubs(self) -> bool:
        """The person turns it off by giving the variable another value in the agent's `env`."""
        return bool(self.scrub_variable) and self.env.get(str(self.scrub_variable), "1").lower() in ("1", "true")

    @property
    def has_overrides(self) -> bool:
        """Whether it is given overrides when it starts, which may differ under `deny-all`."""
        return bool(self.asking_overrides or self.deny_all_meta)

    def is_run_by(self, command: list[str]) -> bool:
        """Whether a command from config.toml starts this built-in agent, perhaps through a wrapper or npx."""
        words = {_without_version(word) for word in command}
        words |= {os.path.basename(word) for word in words}
        names = {self.unique_program or self.command[0], *self.other_names}
        if self.package:
            names.add(os.path.basename(_without_version(self.package)))
        return bool(words & names) or [os.path.basename(command[0]), *command[1:]] == self.command

    def own_folder(self, env: dict[str, str]) -> Path:
        return Path(expanded(self.folder, env))

    def settings_paths(self, env: dict[str, str]) -> list[Path]:
        return [self.own_folder(env) / name for name in self.settings_files]

    def stops_asking(self, key: str, value: object) -> bool:
        """Whether it acts unasked with this setting."""
        if key == "mode":
            return bool(self.asking_modes) and value not in self.asking_modes
        return self.asking_options.get(key, value) != value

    def mode_for(self, policy: Policy, current: str | None) -> str | None:
        """The mode that a chat gets with `policy`, given the mode that it has."""
        if not self.asking_modes:
            return current
        first = self.asking_modes[0]
        if policy == "approve-all":
            return (self.approve_all_mode or first) if current in (None, first) else current
        return current if current in self.asking_modes else first


_ASKING = (
    *("asking_modes", "approve_all_mode", "asking_env", "asking_meta", "asking_options", "asking_overrides"),
    *("mode_policies", "mode_lasts_turn", "keeps_allowances", "loses_steer_on_denial", "password_variable"),
    *("own_rules_file", "cd_lasts"),
    *("narrowest_policy", "unasked", "allow_rules", "hooks", "standing_answers", "deny_all_meta"),
)
_MEMORY = (
    "carrier",
    "memory_check",
    "deletes_old_memory",
    "reports",
    "folder_commands",
    "resume",
    "busy_session_advice",
    "not_prompts",
    "replay_marks",
)
_TOOLS = ("takes_stdio_mcp", "mcp_argument")
_REPORTS = ("reports", "tells_login", "needs_login_for_session", "endings", "serves_retries", "running_token_totals")
_PLACES = ("folder", "settings_files", "sandbox", "deletes_old_memory")


@functools.cache
def _tables() -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath("catalog.toml").read_text())


@functools.cache
def _built_in() -> dict[str, Spec]:
    agents = {name: table for name, table in _tables().items() if name != "code_files"}
    return {name: msgspec.convert({"name": name, **table}, Spec) for name, table in agents.items()}


@functools.cache
def code_files() -> CodeFiles:
    return msgspec.convert(_tables()["code_files"], CodeFiles)


def nesting_variables(env: Mapping[str, str]) -> set[str]:
    """The variables in `env` that a built-in agent has set for its own commands."""
    found: set[str] = set()
    for spec in _built_in().values():
        marks = env.keys() & spec.nesting_env
        if marks:
            found |= marks
            found |= {name for name, value in spec.nesting_values.items() if env.get(name) == value}
    return found


def carriers() -> set[str]:
    return {spec.carrier for spec in _built_in().values() if spec.carrier}


def _configured(name: str, given: AgentConfig) -> Spec:
    keys = {key: value for key, value in asdict(given).items() if value is not None}
    if given.memory is not None:
        keys["carrier"] = None
    if built_in := _built_in().get(name):
        if given.command:  # a wrapper may bring its own login
            keys |= {
                "package": None,
                "install": None,
                "needs": {},
                "unique_program": None,
            }
        return replace(built_in, **keys)
    if not given.command:
        advice = 'Add one, such as command = ["python3", "agent.py"].'
        raise advised("config.invalid", f"config.toml: agents.{name}.command is missing.", advice)
    # A known agent under another name, for a second account say, must still ask, and keeps its memory the same way.
    for known in _built_in().values():
        if known.is_run_by(given.command):
            keys = {
                key: getattr(known, key) for key in (*_ASKING, *_MEMORY, *_PLACES, *_TOOLS, *_REPORTS, "scrub_variable")
            } | keys
    return Spec(name=name, title=name, **keys)


def specs(config: Config) -> dict[str, Spec]:
    """The person's own agents come first."""
    own = {name: _configured(name, given) for name, given in config.agents.items()}
    return own | {name: spec for name, spec in _built_in().items() if name not in own}


def find(config: Config, name: str) -> Spec:
    known = specs(config)
    if spec := known.get(name.lower()):
        return spec
    hint = did_you_mean(name, list(known))
    raise AcpmuxError("agent.unknown", f"No agent is named {name}. {hint} Others go under [agents] in config.toml.")
