"""Waiting for the set-up of a chat on any machine, for a caller who is to learn how it ended."""

from __future__ import annotations

from acpmux.daemon.context import Context
from acpmux.machines import directory
from acpmux.wire import link, results
from acpmux.wire.errors import SETUP_FAILED, AcpmuxError


def _shown(ctx: Context, chat_id: str) -> results.Chat | None:
    chat = ctx.directory.get(chat_id)
    return directory.shown(chat) if chat else None


async def failure_of(ctx: Context, chat_id: str) -> AcpmuxError | None:
    """Wait until a chat's set-up is over, or the caller has left. Returns its error if it has failed."""

    def is_over() -> bool:
        chat = _shown(ctx, chat_id)
        return ctx.call.done or not chat or chat["status"] != "running" or not chat.get("settingUp")

    if not is_over():
        ctx.say("Setting up the folder")
        ctx.call.on_done(ctx.roster.watchers.notify)
        await ctx.roster.watchers.until(is_over)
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
