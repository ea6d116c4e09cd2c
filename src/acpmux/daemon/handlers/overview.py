"""The methods that list or wait for the chats of every machine.

They read what the other machines have pushed, so a machine that is slow or down does not delay them.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Container
from contextlib import closing, suppress

from acpmux.chats.chat import Chat
from acpmux.daemon.changes import Selection
from acpmux.daemon.context import Context, Handlers
from acpmux.daemon.views.listing import listed
from acpmux.machines import directory
from acpmux.machines.directory import AnyChat
from acpmux.wire import link, methods, params, results
from acpmux.wire.display import summaries
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods import attention as attention_methods

handlers = Handlers()

_FIRST_DIAL_SECONDS = 4


def _has_tags(chat: AnyChat, tags: dict[str, str]) -> bool:
    return tags.items() <= (chat.record.tags if isinstance(chat, Chat) else chat.last_seen["tags"]).items()


def _shown(ctx: Context, chat: AnyChat) -> results.Chat:
    return listed(ctx.services.mover, chat)


def _outages(ctx: Context) -> list[results.Outage]:
    machines = ctx.directory.fleet.machines.values() if ctx.directory.fleet else ()
    return [
        {"machine": machine.name, "error": machine.unreachable().summary()} for machine in machines if not machine.link
    ]


@handlers.add(methods.LIST)
def list_chats(ctx: Context, p: params.List) -> results.Chats:
    tagged = ((chat, _shown(ctx, chat)) for chat in ctx.directory if _has_tags(chat, p.tags))
    chats = [shown if ctx.reaches(chat) else summaries.for_outsiders(shown) for chat, shown in tagged]
    chats.sort(key=lambda chat: (chat["machine"] != link.LOCAL, chat["machine"], chat["createdAt"]))
    return {"sessions": chats, "unreachable": _outages(ctx)}


@handlers.add(attention_methods.NEEDS_ME)
async def needs_me(ctx: Context, p: params.List) -> results.Chats:
    if ctx.directory.fleet:
        # This command may have started the daemon, whose reports from the other machines are then stale.
        await ctx.directory.fleet.first_dials(_FIRST_DIAL_SECONDS)
    needy = filter(None, map(ctx.directory.get, sorted(ctx.services.needing_person.now())))
    chats = [_shown(ctx, chat) for chat in needy if ctx.reaches(chat) and _has_tags(chat, p.tags)]
    waits = [(need["since"], chat) for chat in chats if (need := chat.get("needs"))]
    return {"sessions": [chat for _, chat in sorted(waits, key=lambda pair: pair[0])], "unreachable": _outages(ctx)}


@handlers.add(methods.PENDING)
def pending(ctx: Context, p: params.Pending) -> results.Requests:
    if p.session_id is not None:
        return {"requests": directory.pending(ctx.chat(p.session_id)), "unreachable": []}
    requests = [request for chat in filter(ctx.reaches, ctx.directory) for request in directory.pending(chat)]
    return {"requests": requests, "unreachable": _outages(ctx)}


def _needs_person(chat: AnyChat) -> bool:
    """Whether a wait has to end because this chat cannot go on without the person."""
    if isinstance(chat, Chat):
        queued = bool(chat.state.queue) and chat.whereabouts.is_owned
        failed = chat.status == "failed"
    else:
        queued = bool(chat.last_seen["queued"])
        # A failure lasts until the person acts, so it counts even while its machine is unreachable.
        # A request does not, since it may have been answered meanwhile.
        failed = chat.last_seen["status"] == "failed"
    return failed or chat.status == "waiting" or (chat.status == "closed" and queued)


def _is_busy(chat: AnyChat, *, named: bool) -> bool:
    """Whether a wait goes on for this chat. `named` says that the caller named the chats to wait for."""
    if isinstance(chat, Chat) or chat.status != "unreachable":
        return chat.status in ("running", "moving")
    # An unreachable chat may be busy, so a wait that names it goes on. A wait for everything goes by its last
    # report, or a machine that is switched off would never let it end.
    return named or chat.last_seen["status"] in ("running", "waiting", "moving")


@handlers.add(methods.WAIT)
async def wait(ctx: Context, p: params.Wait) -> results.Waited:
    """Wait until none of the chats is busy, or one of them needs the person."""
    # An agent that waits for everything does not mean its own turn.
    own = ctx.agent and ctx.agent.id
    services = ctx.services
    everything = (chat for chat in ctx.directory if ctx.reaches(chat) and chat.id != own)
    named = dict.fromkeys(map(ctx.any_chat, p.session_ids))
    # Only the ids are kept, since a chat that moves becomes another object.
    ids = dict.fromkeys(chat.id for chat in named or everything if _has_tags(chat, p.tags))

    def select(test: Callable[[AnyChat], object]) -> closing[Selection]:
        def passes(chat_id: str) -> bool:
            chat = ctx.directory.get(chat_id) if chat_id in ids else None
            return bool(chat and test(chat))

        return closing(Selection(services.changes.track(ids), passes))

    def chats(among: Container[str]) -> list[AnyChat]:
        return [chat for chat_id in ids if chat_id in among and (chat := ctx.directory.get(chat_id))]

    def outcome() -> results.Waited | None:
        if not needy.now() and busy.now() and not ctx.call.done:
            return None
        return {
            "sessions": [_shown(ctx, chat) for chat in chats(ids)],
            "needsPerson": [chat.id for chat in chats(needy.now())],
            "unreachable": _outages(ctx),
        }

    ctx.call.on_done(ctx.roster.watchers.notify)  # so that a caller who leaves is not waited for
    with (
        select(lambda chat: _needs_person(chat) or services.mover.unheard_stop(chat.id)) as needy,
        select(lambda chat: _is_busy(chat, named=bool(named)) or services.mover.is_moving(chat.id)) as busy,
    ):
        with suppress(TimeoutError):
            async with asyncio.timeout(p.timeout):
                return await ctx.roster.watchers.until(outcome)
        left = [f"{link.address(directory.machine_of(chat), chat.name)} is {chat.status}" for chat in chats(busy.now())]
    raise AcpmuxError("timeout", f"Timed out: {', '.join(left)}.", retryable=True)
