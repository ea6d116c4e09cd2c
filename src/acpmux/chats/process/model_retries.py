"""Fails a turn whose agent waits long to call its model again. Left alone, the chat would show `running` for hours."""

from __future__ import annotations

import asyncio
import time
from functools import partial

from acpmux.agents import catalog
from acpmux.agents.keeper_link import KeeperLink
from acpmux.agents.reports import faults, retries
from acpmux.agents.reports.retries import Retry
from acpmux.chats import turn_events as on
from acpmux.chats.change import Change
from acpmux.chats.chat import Chat
from acpmux.chats.process import real_session
from acpmux.store.config import ConfigFile
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json

_LONGEST_WAIT_SECONDS = 60
_ASK_SECONDS = 3


def see_update(chat: Chat, change: Change, update: Json) -> None:
    """Fail the turn if the update announces a retry that is not worth waiting for."""
    retry = retries.in_update(update, change.now)
    if not retry:
        return
    # In a chat that has worked before, an unreachable server is a passing outage, which the retries may outlast.
    if retry.wants_free_model and not any(turn.status == "completed" for turn in chat.rows.prompts.turns()):
        agent = change.record.agent
        message = (
            f"{agent} cannot reach its maker's server, whose free models it uses when it has no login. "
            f"Run `acpmux login {agent}` to choose a provider, or check the network."
        )
        change.apply(on.TurnGivenUp(AcpmuxError("agent.login_required", message).summary()))
    elif _is_long(retry):
        _give_up(retry, change)


def _is_long(retry: Retry) -> bool:
    return retry.due - time.time() > _LONGEST_WAIT_SECONDS


def _give_up(retry: Retry, change: Change) -> None:
    error = faults.after_long_wait(change.record.agent, retry.message, change.record.mcp_servers, retry.due)
    change.apply(on.TurnGivenUp(error.summary()))


async def ask_when_silent(chat: Chat, keeper: KeeperLink, config: ConfigFile) -> None:
    """While a turn is silent, ask an agent that announces no retries whether it waits for one.

    This runs for as long as the agent is ready.
    """
    spec = catalog.specs(config.last_good()).get(chat.record.agent)
    if not spec or not spec.serves_retries:
        return
    while True:
        await chat.watchers.until(lambda: chat.state.turn and not chat.state.requests)
        before = (chat.state.turn, chat.progress.active_at)
        await asyncio.sleep(_ASK_SECONDS)
        if not keeper.agent or (chat.state.turn, chat.progress.active_at) != before:
            continue
        folder = real_session.session_folder(chat.record)
        retry = await asyncio.to_thread(retries.from_server, keeper.agent, str(chat.record.agent_session), folder)
        if retry and _is_long(retry) and chat.state.turn == before[0]:
            await chat.change_until_stored(partial(_give_up, retry))
