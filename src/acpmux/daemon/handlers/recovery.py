"""The methods for backups, and those by which linked daemons settle their chats after a restore."""

from __future__ import annotations

from acpmux.chats import doubt
from acpmux.chats.chat import Chat, not_found
from acpmux.daemon import callers
from acpmux.daemon.context import Context, Handlers
from acpmux.machines.link.lanes import Lane
from acpmux.wire.errors import invalid
from acpmux.wire.methods import recovery as methods
from acpmux.wire.params import OnMachine, Params
from acpmux.wire.results import Empty

handlers = Handlers()


def dialer_of(ctx: Context) -> str:
    """The id of the daemon that dialed this one and makes this call. Any other caller is refused."""
    if not ctx.connection.origin:
        raise invalid("This is a call between daemons, and works only over a link.")
    return ctx.connection.origin


def _replica(ctx: Context, chat_id: str) -> Chat:
    """This machine's replica of a chat, which only a daemon that dialed this one may ask about."""
    dialer_of(ctx)
    chat = ctx.roster.replica_of(chat_id)
    if not chat:
        raise not_found(chat_id)
    return chat


@handlers.add(methods.BACKUP)
async def back_up(ctx: Context, _: OnMachine) -> methods.BackedUp:
    made = await ctx.services.upkeep.back_up()
    return {"path": str(made.path), "at": made.at}


@handlers.add(methods.WITNESS)
def witness(ctx: Context, p: methods.Stamp) -> methods.Witnessed:
    """Exchange stamps with the dialer, and say whether this store was restored since the two last settled."""
    services = ctx.services
    dialer = dialer_of(ctx)
    lane = ctx.connection.peer.transport
    assert isinstance(lane, Lane)
    services.recovery.hear(dialer, p.stamp)
    witnesses = services.witnesses
    witnesses.add(lane.link)
    return {"stamp": witnesses.heard_from(dialer), "restored": dialer in services.recovery.rollback.unasked}


@handlers.add(methods.STAMP)
def stamp(ctx: Context, p: methods.Stamp) -> Empty:
    """Keep a linked daemon's latest stamp, by which it can later tell that its store has gone back in time."""
    caller = ctx.connection.caller
    if isinstance(caller, callers.DialedMachine):
        sender = caller.machine.daemon_id
    elif ctx.by_person:
        sender = dialer_of(ctx)
    else:
        raise callers.refused("Only a daemon itself tells of its store.")
    if sender and p.stamp:
        ctx.services.witnesses.hear(sender, p.stamp)
    return {}


@handlers.add(methods.REPLICAS)
def replicas(ctx: Context, _: Params) -> methods.Replicas:
    return ctx.services.recovery.replicas(dialer_of(ctx))


@handlers.add(methods.LANDMARKS)
def landmarks(ctx: Context, p: methods.OnReplica) -> methods.Landmarks:
    return {"events": doubt.landmarks(_replica(ctx, p.chat_id))}


@handlers.add(methods.FORK)
def fork(ctx: Context, p: methods.FindFork) -> methods.Fork:
    """Say how far this machine's log of a chat is the same as another replica's."""
    return {"shared": doubt.shared_until(_replica(ctx, p.chat_id), p.events)}


@handlers.add(methods.VERDICT)
async def verdict(ctx: Context, p: methods.Verdict) -> Empty:
    dialer_of(ctx)
    await ctx.services.recovery.obey(p)
    return {}


@handlers.add(methods.SETTLED)
def settled(ctx: Context, _: Params) -> Empty:
    """Note that the dialer has compared every chat with this machine's replica."""
    ctx.services.recovery.answered(dialer_of(ctx))
    return {}
