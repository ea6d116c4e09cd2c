"""The methods that remove a chat, here and wherever else it has been."""

from __future__ import annotations

from acpmux.daemon.context import Context, Handlers
from acpmux.daemon.handlers.recovery import dialer_of
from acpmux.store.tombstones import EVERYWHERE
from acpmux.wire import methods, params, results
from acpmux.wire.methods import recovery as recovery_methods

handlers = Handlers()


@handlers.add(methods.REMOVE)
async def remove(ctx: Context, p: params.OnChat) -> results.Removed:
    return await ctx.services.remover.remove(ctx.any_chat(p.session_id))


@handlers.add(recovery_methods.FORGET)
async def forget(ctx: Context, p: recovery_methods.OnChats) -> results.Empty:
    """Drop this machine's records of chats that the dialer knows to be removed."""
    dialer_of(ctx)
    await ctx.services.remover.forget(p.chat_ids)
    return {}


@handlers.add(recovery_methods.ERASED)
def erased(ctx: Context, p: recovery_methods.OnChats) -> recovery_methods.ChatIds:
    """Tell the dialer which of these chats have been removed, and have not merely left this machine."""
    dialer_of(ctx)
    return {"chatIds": [chat_id for chat_id in p.chat_ids if ctx.roster.tombstones.has(chat_id, EVERYWHERE)]}
