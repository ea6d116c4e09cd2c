"""What every chat on this machine shares."""

from __future__ import annotations

import hmac
import os
from dataclasses import dataclass, field, replace

from acpmux.agents import catalog
from acpmux.agents.environment import chat_environment
from acpmux.agents.environment.chat_environment import ChatEnvironment
from acpmux.agents.environment.daemon_environment import Environment
from acpmux.agents.sandbox import variables as sandbox_variables
from acpmux.store.chats import Record
from acpmux.store.config import ConfigFile
from acpmux.store.database import Database
from acpmux.store.rules import RuleBook
from acpmux.store.variables import Shell, VariableFiles, Variables
from acpmux.wire.home import Home
from acpmux.wire.methods.environment import FromShell
from acpmux.wire.signals import Signal


@dataclass(frozen=True)
class Host:
    """This machine's paths, store, config and environment, and the variables that a chat gets from them."""

    home: Home
    db: Database
    config: ConfigFile
    environment: Environment
    """The daemon's own environment. A chat's comes from `chat_environment`."""
    project_renamed: Signal[str, str] = field(default_factory=Signal)
    """A project's root folder has been found under another path. The arguments are the old path and the new one."""

    @property
    def variables(self) -> VariableFiles:
        """The files that keep each chat's variables, outside the store."""
        return VariableFiles(self.home.state)

    @property
    def rules(self) -> RuleBook:
        return RuleBook(self.db)

    def chat_key(self, chat_id: str) -> str:
        """The secret by which a process proves its chat, when it no longer descends from the keeper."""
        return f"{chat_id}.{hmac.digest(self.db.meta('secret').encode(), chat_id.encode(), 'sha256').hex()}"

    def is_remote(self, origin: str | None) -> bool:
        """Whether a chat was started from another machine. One that is back on that machine does not count."""
        return origin not in (None, self.db.meta("daemon_id"))

    def _login_keys(self) -> set[str]:
        """The names of the variables that log in any known agent."""
        return {name for spec in catalog.specs(self.config.last_good()).values() for name in spec.login_env}

    async def shell_of(self, told: FromShell | None) -> Shell | None:
        """What a chat keeps of the environment of the shell that asked for it, if the client sent one."""
        if not told:
            return None
        daemon = await self.environment.get()
        keys = self._login_keys()
        return chat_environment.from_shell(told.env, told.cwd, daemon, keys, bare=not told.has_terminal)

    async def listing_environment(self, shell: Shell | None) -> dict[str, str]:
        """The environment in which to look for agents and their sessions, when there is no chat yet."""
        return chat_environment.for_listing(shell, await self.environment.get(), self._login_keys())

    async def environment_for(
        self, saved: Variables | None, agent: str, cwd: str, sandbox: str | None
    ) -> ChatEnvironment:
        """The environment for an agent in a folder. `sandbox` is the folder that a sandboxed chat may write."""
        # The agent may be unknown: a chat can still be exported after its agent was removed from config.toml.
        spec = catalog.specs(self.config.last_good()).get(agent) or catalog.Spec(agent, agent, [])
        daemon = await self.environment.get()
        found = await chat_environment.for_chat(saved, daemon, spec, self._login_keys(), cwd, sandbox)
        if not sandbox:
            return found
        login = spec.login_env or self._login_keys()
        own = [*login, *chat_environment.memory_names(spec), *self.config.last_good().sandbox.env]
        return replace(found, env=sandbox_variables.allowed(found.env, spec, own))

    async def chat_environment(self, record: Record) -> ChatEnvironment:
        """The environment for a chat's agent, and for whatever else must see the same programs, login and memory."""
        sandbox = (record.sandbox_folder or record.cwd) if record.sandboxed else None
        return await self.environment_for(self.variables.get(record.id), record.agent, record.cwd, sandbox)

    def with_identity(self, env: dict[str, str], record: Record) -> dict[str, str]:
        """Add the variables by which an `acpmux` command inside the chat finds this daemon and names its chat."""
        return env | {
            "PATH": os.pathsep.join([self.home.bin, env["PATH"]]),
            "PWD": record.cwd,
            "ACPMUX_SESSION_ID": record.id,
            "ACPMUX_SESSION_NAME": record.name,
            "ACPMUX_SOCKET": self.home.socket,
            "ACPMUX_CHAT_KEY": self.chat_key(record.id),  # not ..._TOKEN, which some agents hide from commands
        }
