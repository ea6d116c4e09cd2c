"""What the rest of the daemon may do with a chat's agent process.

The chat's `Runner` owns the process and the `AgentLink` to it. It lends the link to the chat as a `RunningAgent`, so
that `Chat` does not depend on the code that starts agents and reads their output.
"""

from __future__ import annotations

from typing import Protocol

from acpmux.agents.offer import Value
from acpmux.wire.framing import Json


class RunningAgent(Protocol):
    """A chat's agent, from the launch of its keeper until its whole process tree has ended."""

    @property
    def pid(self) -> int | None:
        """The agent's process id, or None if the keeper has not reported one."""

    @property
    def keeper_pid(self) -> int | None:
        """The keeper's process id, or None if it was gone when this daemon started."""

    @property
    def has_open_tool_calls(self) -> bool:
        """Whether the agent has announced a tool call and not yet its end."""

    @property
    def pushed_settings(self) -> dict[str, Value]:
        """The settings that the daemon is now asking for, so that the agent's report of one is known to be an echo."""

    def background_commands(self) -> list[str]:
        """The command lines of the jobs that the agent has left running."""

    def send(self, frame: bytes, number: int) -> None:
        """Send a frame from the chat's outbox. The keeper passes on each number only once."""

    async def ask(self, method: str, params: Json) -> Json:
        """Call a method of the agent, and return its result or raise its error."""
