"""config.toml: its keys, whose docstrings are the reference page, and errors that name the key or line."""

from __future__ import annotations

import re
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from acpmux.store import toml_files
from acpmux.wire.errors import AcpmuxError, did_you_mean
from acpmux.wire.results import Policy

POLICIES: list[Policy] = list(get_args(Policy))
Seconds = Annotated[float, Meta(gt=0, le=1e9)]
Several = Annotated[int, Meta(ge=2)]
Word = Annotated[str, Meta(pattern=r"^[^\x00]*\Z")]
Command = Annotated[list[Word], Meta(min_length=1)]
Text = Annotated[str, Meta(min_length=1, pattern=r"^[^\x00]*\Z")]
Amount = Annotated[int, Meta(gt=0)] | Annotated[float, Meta(gt=0, le=1e9)] | Text


class AgentConfig(Struct, frozen=True):
    command: Command | None = None
    """The program and its arguments. No shell runs it; `~` is expanded. A relative path is in each chat's folder."""
    env: dict[Annotated[str, Meta(pattern=r"^[^=\x00]+\Z")], Word] = {}
    """Variables to add to its environment."""
    login: Command | None = None
    """The command that `acpmux login NAME` runs."""
    asking_modes: list[str] | None = None
    """Its modes that ask before acting. A chat starts in the first."""
    default_policy: Policy | None = None
    """The policy of its new chats and forks, in place of the `default_policy` of all agents."""
    memory: list[Text] | None = None
    """Globs for the files of a session, such as `["~/.mine/{session}.json"]`, which a move carries in place of a
    built-in agent's [own](agents.md#how-memory-travels). With `[]`, a moved chat goes on from its transcript."""


class AlertsConfig(Struct, frozen=True):
    desktop: bool = True
    """Show [alerts](attention.md#alerts) as desktop notifications, for the chats of every machine."""
    command: Command | None = None
    """Run for each alert about a chat on this machine, with the text on stdin. A list of words; no shell runs it."""
    delay_seconds: Annotated[float, Meta(ge=0, le=1e9)] = 2
    """What you deal with within this time raises no alert."""
    timeout_seconds: Seconds = 30
    """An alert's command that runs this long is ended."""


class GuardConfig(Struct, frozen=True):
    enabled: bool = True
    """Whether [the guard](mail.md#the-guard) holds loops. A recipient's machine decides."""
    alternating: Several = 10
    """The message of a chain without progress that is held."""
    repeating: Several = 3
    """The near-copy in a row that is held."""
    likeness: Annotated[float, Meta(gt=0, le=1)] = 0.9
    """How alike near-copies are, from 0 to 1."""
    cap_messages: Annotated[int, Meta(ge=1, le=10_000)] = 20
    """How many messages a pair may write in `cap_seconds`."""
    cap_seconds: Seconds = 600
    """The time over which those are counted."""
    cap_chain: Several = 200
    """The message of any chain that is held."""


class MachineConfig(Struct, frozen=True):
    kind: Literal["team"] | None = None
    """`"team"` marks this machine as shared; see [Ownership](#ownership)."""


class WebConfig(Struct, frozen=True):
    host: Text = "127.0.0.1"
    """Where the [web app](web.md) listens. The `web` keys take effect at the next `acpmux web`."""
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    """Its port. Unset, it takes a free one and keeps that."""
    public_url: Text | None = None
    """The address that a tunnel gives it, such as `"https://box.example.com"`."""


class SandboxConfig(Struct, frozen=True):
    read: list[Text] = []
    """More paths that every [sandbox](sandbox.md) may read, such as `["~/data"]`."""
    write: list[Text] = []
    """More that it may write."""
    env: list[Text] = []
    """More of your variables that it gets, by name, such as `["DATABASE_URL", "PIP_*"]`."""
    stores: dict[str, list[Text]] = {}
    """By agent: the folders of its memory and login, which its sandbox may write. Unset, these are its built-in
    store, or the folders of its `memory`."""


class ProviderConfig(Struct, frozen=True):
    """A table under [providers]. Its name decides which of the three below it is."""


class KubernetesConfig(ProviderConfig, frozen=True):
    context: Text | None = None
    namespace: Text | None = None
    image: Text | None = None
    storage: Text = "20Gi"
    storage_class: Text | None = None
    cpus: Amount = 1
    memory: Text = "2Gi"


class SkyPilotConfig(ProviderConfig, frozen=True):
    infra: Text | None = None
    cpus: Amount | None = None
    memory: Amount | None = None
    disk_size: Annotated[int, Meta(gt=0)] = 64
    instance_type: Text | None = None
    gpus: Text | None = None


class CustomProviderConfig(ProviderConfig, frozen=True):
    create: Command
    connect: Command
    destroy: Command


BUILT_IN_PROVIDERS: dict[str, ProviderConfig] = {"kubernetes": KubernetesConfig(), "skypilot": SkyPilotConfig()}


class Config(Struct, frozen=True):
    default_agent: str | None = None
    """The agent of a chat made without `-m`. Unset, it is the first that is ready."""
    default_policy: Policy = "ask"
    """`deny-all`, `ask`, `approve-reads`, `approve-edits` or `approve-all`; see [Agents](agents.md)."""
    default_provider: str | None = None
    """The [provider](providers.md) of a machine made without `--provider`."""
    idle_sleep_seconds: Seconds = 600
    """An agent with nothing to do for this long is put to sleep."""
    cancel_grace_seconds: Seconds = 10
    """An agent that ignores a cancel for this long is restarted."""
    start_timeout_seconds: Seconds = 120
    """How long an agent may take to start. Through npx it gets at least 900."""
    link_timeout_seconds: Seconds = 15
    """A link to another machine that is silent for this long is dialed again."""
    setup_command: Command | None = None
    """[Sets up](projects.md#set-up) every new worktree, and a folder where a move or a sync first lands it, such as
    `["npm", "ci"]`. A list of words; no shell runs it. The project's own `setup` runs after it."""
    move_timeout_seconds: Seconds = 600
    """A move or a sync that makes no progress for this long is given up."""
    agents: dict[str, AgentConfig] = {}
    providers: dict[str, ProviderConfig] = {}
    """A built-in [provider](providers.md)'s options, or your own `create`, `connect` and `destroy`."""
    alerts: AlertsConfig = AlertsConfig()
    guard: GuardConfig = GuardConfig()
    machine: MachineConfig = MachineConfig()
    web: WebConfig = WebConfig()
    sandbox: SandboxConfig = SandboxConfig()


def _fold(table: Any, where: str, known: type[Struct] | None = None) -> dict[str, Any]:
    misplaced = dict.fromkeys(Config.__struct_fields__, toml_files.MOVE_UP) | {"public_url": "Put it under [web]."}
    return toml_files.fold(table, where, known, misplaced)


_LISTS = {"setup_command": 'words, such as ["npm", "ci"]', "memory": 'globs, such as ["~/.mine/{session}.json"]'}


def _convert(table: dict[str, Any], kind: type[Any], where: str) -> Any:
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at ")
        key = re.sub(r"^.*`\$\.|\[\.\.\.\]|`", "", path)
        listed = _LISTS.get(key, 'words, such as ["python3", "agent.py"]')
        example = f" Write it as a list of {listed}." if "`array" in problem else ""
        if re.match(r"Expected `(int|float|bool)\b.*got `str`", problem):
            example = (
                " Write true or false, with no quotes." if "`bool" in problem else " Write a number, with no quotes."
            )
        raise ValueError(f"{where}{key}: {problem}.{example}") from None


def _tidy_policy(table: dict[str, Any], prefix: str) -> None:
    typed = table.get("default_policy")
    if isinstance(typed, str):
        policy = table["default_policy"] = typed.strip().lower()
        if policy not in POLICIES:
            raise ValueError(f"{prefix}default_policy: {typed!r} is not a policy. {did_you_mean(policy, [*POLICIES])}")


def _named_tables(table: Any, where: str) -> dict[str, Any]:
    tables = _fold(table, where)
    for name in tables:
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise ValueError(f"{where}{name}: a name is letters, digits, dots, dashes and underscores.")
    return tables


def _provider(name: str, table: Any) -> Any:
    where = f"providers.{name}."
    given = _fold(table, where).keys()
    commands = CustomProviderConfig.__struct_fields__
    if name in BUILT_IN_PROVIDERS:
        if given & commands:
            raise ValueError(f"providers.{name} is built in. Give a provider with its own commands another name.")
        kind = type(BUILT_IN_PROVIDERS[name])
        table = _fold(table, where, kind)
        for key in sorted(table.keys() & {"storage", "memory"}) if kind is KubernetesConfig else ():
            # Kubernetes would take 20 as bytes, and "512m" as half of one.
            if not re.fullmatch(r"\d+(\.\d+)?[MGT]i?", size := str(table[key])):
                raise ValueError(f'{where}{key}: {size!r} is not a size. Write it like "512Mi" or "20Gi".')
        return _convert(table, kind, where)
    if not given & commands:
        raise ValueError(
            f"providers.{name} is not built in, so it needs create, connect and destroy commands. "
            + did_you_mean(name, list(BUILT_IN_PROVIDERS), heading="Built in")
        )
    table = _fold(table, where, CustomProviderConfig)
    if missing := [key for key in commands if key not in table]:
        raise ValueError(f"{where}{missing[0]} is missing. A provider needs create, connect and destroy commands.")
    return _convert(table, CustomProviderConfig, where)


def _check_memory(globs: list[str], key: str) -> None:
    for glob in globs:
        if odd := re.search(r"\$\{?\w*\}?|\{(?!session\}|folder\})[^/]*?\}|^~(?!/)[^/]*|(?<![^/])\.\.(?![^/])", glob):
            raise ValueError(f"{key}: {odd[0]} is not understood in {glob!r}. Use ~/, *, {{session}} and {{folder}}.")


def _machine(table: Any) -> dict[str, Any]:
    machine = _fold(table, "machine.", MachineConfig)
    if "kind" in machine:
        if str(machine["kind"]).strip().lower() != "team":
            raise ValueError(
                f'machine.kind: only "team" can be set here, not {machine["kind"]!r}. '
                "Leave it out on a personal machine."
            )
        machine["kind"] = "team"
    return machine


def _sandbox(table: Any) -> dict[str, Any]:
    sandbox = _fold(table, "sandbox.", SandboxConfig)
    stores = sandbox["stores"] = _fold(sandbox.get("stores", {}), "sandbox.stores.")
    lists = {key: sandbox.get(key, []) for key in ("read", "write")} | {f"stores.{key}": stores[key] for key in stores}
    for key, paths in lists.items():
        if not isinstance(paths, list) or not all(str(path).startswith(("/", "~/")) for path in paths):
            raise ValueError(f'sandbox.{key}: write it as a list of paths that start with / or ~/, such as ["~/data"].')
    if not isinstance(sandbox.get("env", []), list):
        raise ValueError('sandbox.env: write it as a list of variables\' names, such as ["DATABASE_URL"].')
    return sandbox


@lru_cache(maxsize=1)  # it is read for each message
def parse(data: bytes) -> Config:
    """Raises ValueError."""
    table = _fold(toml_files.load(toml_files.decode(data)), "", Config)
    for key in ("default_agent", "default_provider"):
        if isinstance(table.get(key), str):
            table[key] = table[key].strip()
    _tidy_policy(table, "")
    agents = {}
    for name, agent in _named_tables(table.pop("agents", {}), "agents.").items():
        keys = _fold(agent, f"agents.{name}.", AgentConfig)
        _tidy_policy(keys, f"agents.{name}.")
        agents[name] = _convert(keys, AgentConfig, f"agents.{name}.")
        _check_memory(agents[name].memory or [], f"agents.{name}.memory")
    tables = _named_tables(table.pop("providers", {}), "providers.")
    providers = {name: _provider(name, provider) for name, provider in tables.items()}
    if isinstance(provider := table.get("default_provider"), str):
        table["default_provider"] = provider.lower()
        if provider.lower() not in (known := list(BUILT_IN_PROVIDERS | providers)):
            raise ValueError(f"default_provider: {provider!r} is not a provider. {did_you_mean(provider, known)}")
    table["sandbox"] = _sandbox(table.get("sandbox", {}))
    table["machine"] = _machine(table.get("machine", {}))
    table["alerts"] = _fold(table.get("alerts", {}), "alerts.", AlertsConfig)
    table["guard"] = _fold(table.get("guard", {}), "guard.", GuardConfig)
    table["web"] = _fold(table.get("web", {}), "web.", WebConfig)
    config: Config = _convert(table, Config, "")
    return msgspec.structs.replace(config, agents=agents, providers=providers)


class ConfigFile:
    """Read at each use, so that an edit needs no restart."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._last_good = Config()

    def read(self) -> Config:
        try:
            self._last_good = parse(Path(self.path).read_bytes())
        except FileNotFoundError:
            self._last_good = Config()
        except (ValueError, OSError, RecursionError) as error:
            raise AcpmuxError("config.invalid", f"{self.path}: {error}") from None
        return self._last_good

    def last_good(self) -> Config:
        """For work in the background, which a typing mistake must not stop."""
        try:
            return self.read()
        except AcpmuxError:
            return self._last_good
