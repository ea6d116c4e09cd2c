"""The methods from which the web app and the terminal UI draw their screens."""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar, cast

import msgspec

from acpmux.chats.chat import Chat, not_found
from acpmux.chats.transcript import page
from acpmux.chats.transcript.reading import Reading, read
from acpmux.daemon.connection import Connection
from acpmux.daemon.context import Context, Handlers
from acpmux.daemon.handlers.moves import run_move
from acpmux.daemon.views import actions, chat_list
from acpmux.daemon.views.listing import listed
from acpmux.machines import directory
from acpmux.machines.directory import AnyChat
from acpmux.wire import params, results
from acpmux.wire.display.showing import visible_json
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods import views

T = TypeVar("T")

handlers = Handlers()

_GATHER_SECONDS = 0.03
_LIST_GATHER_SECONDS = 0.1
"""How long a transcript and the list wait before they answer, so that changes in quick succession go together."""
_PROGRESS_SECONDS = 0.25
_PICKERS_SECONDS = 3

_listers: weakref.WeakKeyDictionary[Connection, chat_list.Lister] = weakref.WeakKeyDictionary()


def _plain(result: T) -> T:
    return cast(T, msgspec.to_builtins(result))


async def _until(ctx: Context, condition: Callable[[], object]) -> None:
    await ctx.roster.watchers.until(lambda: ctx.call.done or condition())


def _check_is_here(ctx: Context, chat: Chat) -> None:
    if chat.removed:
        raise not_found(chat.name)
    if ctx.directory.get(chat.id) is not chat:
        raise AcpmuxError("chat.transferred", f"{chat.name} has just moved. Ask again.", retryable=True)


def _look(chat: Chat, p: views.ReadTranscript, since: int | None, known: str) -> Callable[[Reading], views.Transcript]:
    """Take what the page shows beside its rows now, and return a function that reads the rows in a thread.

    `known` is the fingerprint of the page that the client has. If that is still right, the page is left out.
    """
    summary = directory.shown(chat)
    mark = page.fingerprint(chat, summary)
    shown = None if mark == known else page.page(chat, summary)
    requests = chat.state.requests

    def finish(reading: Reading) -> views.Transcript:
        if since is None or reading.is_far_behind(since):
            rows, before = reading.page(reading.last + 1, p.limit)
            seq = reading.last
            reset = True
        else:
            rows, seq = reading.patch(since)
            before = None
            reset = False
        return {
            "sessionId": chat.id,
            "rows": rows,
            "before": before,
            "reset": reset,
            "cursor": f"{seq}.{mark}",
            "seq": seq,
            "page": shown and {**shown, "requests": [reading.request(request.seq) for request in requests]},
        }

    return finish


def _has_changed(ctx: Context, chat: Chat, seen: object) -> bool:
    return ctx.directory.get(chat.id) is not chat or (chat.record, directory.shown(chat)) != seen


@handlers.add(views.TRANSCRIPT)
async def transcript(ctx: Context, p: views.ReadTranscript) -> views.Transcript | None:
    """Return the latest rows or, with a cursor, wait until something has changed and return that."""
    chat = ctx.chat(p.session_id)
    seq, _, known = (p.cursor or "").partition(".")
    since = int(seq) if seq else None
    ctx.call.on_done(ctx.roster.watchers.notify)  # so that a caller who leaves is not waited for
    while not ctx.call.done:
        if since is not None:
            await asyncio.sleep(_GATHER_SECONDS)
        _check_is_here(ctx, chat)
        seen = (chat.record, directory.shown(chat))
        last = chat.feed.last_seq
        answer = await read(chat, _look(chat, p, since, known))
        if answer["reset"] or answer["rows"] or answer["page"]:
            return _plain(answer)
        since = answer["seq"]
        if since == last:
            await _until(ctx, partial(_has_changed, ctx, chat, seen))
    return None


@handlers.add(views.ROWS)
async def earlier_rows(ctx: Context, p: views.ReadRows) -> views.Rows:
    chat = ctx.chat(p.session_id)
    rows, before = await read(chat, lambda reading: reading.page(p.before, p.limit))
    return {"sessionId": chat.id, "rows": _plain(rows), "before": before}


@handlers.add(views.ROW)
async def whole_row(ctx: Context, p: views.ReadRow) -> views.WholeRow:
    chat = ctx.chat(p.session_id)
    return {"sessionId": chat.id, "row": _plain(await read(chat, lambda reading: reading.whole(p.id)))}


@handlers.add(views.PICKERS)
def pickers(ctx: Context, p: params.OnChat) -> views.Pickers:
    return {"settings": page.pickers(ctx.chat(p.session_id))}


@handlers.add(views.CHAT_LIST)
async def list_chats(ctx: Context, p: views.ReadChatList) -> views.ChatList | None:
    """Return the list of chats or, with a cursor, wait until it has changed and return the difference."""
    if ctx.call.done:  # the connection may have closed already, and would then never close a new lister
        return None
    if ctx.connection not in _listers:
        _listers[ctx.connection] = chat_list.Lister(ctx.connection)
    lister = _listers[ctx.connection]
    changed = asyncio.Event()
    ctx.roster.watchers.add(changed.set)
    ctx.call.on_done(changed.set)
    ctx.call.on_done(lambda: ctx.roster.watchers.discard(changed.set))
    while True:
        if p.cursor:
            await asyncio.sleep(_LIST_GATHER_SECONDS)
        if ctx.call.done:
            return None
        changed.clear()
        if answer := lister.changes(ctx, p.cursor):
            return answer
        # A move's progress and the fading of its bulletin change no chat, so while one is shown this also polls.
        with suppress(TimeoutError):
            may_change = any(bulletin["state"] == "moving" or bulletin["fades"] for bulletin in lister.moves)
            async with asyncio.timeout(_PROGRESS_SECONDS if may_change else None):
                await changed.wait()


async def _pickers_of(chat: AnyChat) -> list[views.Picker]:
    if isinstance(chat, Chat):
        return page.pickers(chat)
    if chat.machine.link:
        with suppress(AcpmuxError, TimeoutError):  # a slow machine must not keep its chat's menu shut
            async with asyncio.timeout(_PICKERS_SECONDS):
                return (await chat.machine.ask(views.PICKERS, {"sessionId": chat.id}))["settings"]
    return [page.policy_picker(chat.last_seen["policy"])]


@handlers.add(views.ACTIONS)
async def list_actions(ctx: Context, p: views.AboutChat) -> views.Actions:
    chat = ctx.any_chat(p.chat)
    settings = await _pickers_of(chat)
    summary = listed(ctx.services.mover, ctx.any_chat(chat.id))  # it may have moved meanwhile
    return {"sessionId": chat.id, "actions": visible_json(actions.listed(ctx, summary, settings))}


@handlers.add(views.MOVE_START)
def start_move(ctx: Context, p: views.StartMove) -> views.MoveBulletin:
    chat = listed(ctx.services.mover, ctx.any_chat(p.chat))
    bulletin = ctx.services.bulletins.start(partial(run_move, ctx, awaits_setup=False), chat, p)
    return cast(views.MoveBulletin, visible_json(bulletin))


@handlers.add(views.MOVE_DISMISS)
def dismiss_move(ctx: Context, p: views.AboutChat) -> results.Empty:
    ctx.services.bulletins.dismiss(ctx.any_chat(p.chat).id)
    return {}
