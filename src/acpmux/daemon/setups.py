"""Waiting for the set-up of a chat on any machine, for a caller who is to learn how it ended."""

from __future__ import annotations

import asyncio

from acpmux.daemon.context import Context
from acpmux.machines import directory
from acpmux.wire import link, results
from acpmux.wire.errors import SETUP_FAILED, AcpmuxError

_OUTAGE_SECONDS = 30


def _shown(ctx: Context, chat_id: str) -> results.Chat | None:
    chat = ctx.directory.get(chat_id)
    return directory.shown(chat) if chat else None


async def failure_of(ctx: Context, chat_id: str) -> AcpmuxError | None:
    """Wait until a chat's set-up is over, or the caller has left. Returns an error if it failed, or may have."""

    def status_in_setup() -> results.Status | None:
        chat = _shown(ctx, chat_id)
        return chat["status"] if chat and chat.get("settingUp") and not ctx.call.done else None

    watchers = ctx.roster.watchers
    ctx.call.on_done(watchers.notify)
    while status_in_setup() in ("running", "unreachable"):
        ctx.say("Setting up the folder")
        await watchers.until(lambda: status_in_setup() != "running")
        try:
            # The set-up outlasts a cut link and a restart of its daemon, so its machine gets time to come back.
            async with asyncio.timeout(_OUTAGE_SECONDS):
                await watchers.until(lambda: status_in_setup() != "unreachable")
        except TimeoutError:
            message = "Its machine stopped answering during the set-up. `acpmux ls` shows later how that ended."
            return AcpmuxError("machine.disconnected", message, retryable=True, sessionId=chat_id)
    chat = _shown(ctx, chat_id)
    if not chat or not chat["error"] or chat["error"]["reason"] != SETUP_FAILED:
        return None
    return AcpmuxError(SETUP_FAILED, chat["error"]["message"], sessionId=chat_id)


async def after_move(ctx: Context, chat_id: str) -> AcpmuxError | None:
    """Like `failure_of`, with a message that says that the move itself is done."""
    failure = await failure_of(ctx, chat_id)
    chat = _shown(ctx, chat_id)
    if failure and chat:
        failure.message = f"{chat['name']} is now on {link.in_words(chat['machine'])}. {failure.message}"
    return failure
