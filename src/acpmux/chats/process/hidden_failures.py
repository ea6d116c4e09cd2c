"""Finds the failure of a turn that its agent reports as a success, by reading the agent's own session file."""

from __future__ import annotations

import time
from contextlib import suppress
from pathlib import Path

import psutil

from acpmux.agents import catalog
from acpmux.agents.reports.endings import TurnEnding
from acpmux.chats.change import rpc_id
from acpmux.chats.chat import Chat
from acpmux.store.config import ConfigFile
from acpmux.wire import framing
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json, dig

RETRY_SECONDS = 0.02
_WRITE_SECONDS = 3
"""How long an agent may take to write a turn's ending. A turn that runs one of its slash commands has none."""


def reports_success(lines: list[bytes], prompt_id: str) -> bool:
    """Whether one of the agent's lines answers this prompt with `end_turn`."""
    for line in lines:
        if b'"end_turn"' not in line:
            continue
        with suppress(AcpmuxError):
            message = framing.parse(line)
            if message.get("id") == rpc_id(prompt_id) and dig(message, "result", "stopReason") == "end_turn":
                return True
    return False


class HiddenFailures:
    """Looks up how each turn of one agent process really ended, before the daemon stores the agent's answer."""

    def __init__(self, chat: Chat, config: ConfigFile) -> None:
        self._chat = chat
        self._config = config
        self._give_up_at: float | None = None
        self.error: Json | None = None
        """The agent's own account of a failure, if the lines that were last given to `must_wait` end a failed turn."""

    def must_wait(self, lines: list[bytes], keeper: psutil.Process | None) -> bool:
        """Look up how the turn ended, if these lines end it. True if the agent has yet to write that."""
        self.error = None
        turn = self._chat.state.turn
        if not (turn and keeper and self._chat.offer.data.get("hidesFailures")):
            return False
        if not reports_success(lines, turn.prompt_id):
            return False
        self._give_up_at = self._give_up_at or time.monotonic() + _WRITE_SECONDS
        ending = self._ending(turn.prompt_id, keeper)
        if not ending and time.monotonic() < self._give_up_at:
            return True
        self._give_up_at = None
        self.error = ending.error if ending else None
        return False

    def _ending(self, prompt_id: str, keeper: psutil.Process) -> TurnEnding | None:
        """How the turn ended, or None if the agent has yet to write that. What cannot be looked up is a success."""
        record = self._chat.record
        rows = self._chat.rows
        spec = catalog.specs(self._config.last_good()).get(record.agent)
        prompt = rows.prompts.get(prompt_id)
        if not (spec and spec.endings and prompt and prompt.first_seq and record.agent_session):
            return TurnEnding()
        try:
            # The keeper has the variables that the agent was started with, whichever daemon did that.
            folder = Path(record.cwd, spec.own_folder(keeper.environ()))
        except psutil.Error:
            return TurnEnding()
        return spec.endings.since(rows.log.get(prompt.first_seq).at, folder, record.agent_session)
