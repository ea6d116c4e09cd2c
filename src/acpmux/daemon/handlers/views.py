"""The methods that the web app and the terminal UI stand on."""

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
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods import views
from acpmux.wire.showing import visible_json

T = TypeVar("T")

handlers = Handlers()

_GATHER_SECONDS = 0.03
_LIST_GATHER_SECONDS = 0.1
"""What changes this soon after one change is sent with it."""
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
    """Takes the page now, and gives the rest of the work to do in a thread."""
    mark = page.fingerprint(chat, summary := directory.shown(chat))
    shown, requests = None if mark == known else page.page(chat, summary), chat.state.requests

    def finish(reading: Reading) -> views.Transcript:
        if since is None or reading.is_far_behind(since):
            (rows, before), seq, reset = reading.page(reading.last + 1, p.limit), reading.last, True
        else:
            (rows, seq), before, reset = reading.patch(since), None, False
        return {
            "sessionId": chat.id,
            "rows": rows,
            "before": before,
            "reset": reset,
            "cursor": f"{seq}.{mark}",
            "seq": seq,
            "page": shown and {**shown, "requests": [reading.request(each.seq) for each in requests]},
        }

    return finish


def _has_changed(ctx: Context, chat: Chat, seen: object) -> bool:
    return ctx.directory.get(chat.id) is not chat or (chat.record, directory.shown(chat)) != seen


@handlers.add(views.TRANSCRIPT)
async def transcript(ctx: Context, p: views.ReadTranscript) -> views.Transcript | None:
    chat = ctx.chat(p.session_id)
    seq, _, known = (p.cursor or "").partition(".")
    since = int(seq) if seq else None
    ctx.call.on_done(ctx.roster.watchers.notify)  # so that a caller who leaves is not waited for
    while not ctx.call.done:
        if since is not None:
            await asyncio.sleep(_GATHER_SECONDS)
        _check_is_here(ctx, chat)
        seen, last = (chat.record, directory.shown(chat)), chat.feed.last_seq
        answer = await read(chat, _look(chat, p, since, known))
        if answer["reset"] or answer["rows"] or answer["page"]:
            return _plain(answer)
        if (since := answer["seq"]) == last:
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
    if ctx.call.done:  # its connection may have closed, and would never end a new lister
        return None
    if ctx.connection not in _listers:
        _listers[ctx.connection] = chat_list.Lister(ctx.connection)
    lister, changed = _listers[ctx.connection], asyncio.Event()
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
        with suppress(TimeoutError):  # a move's progress, and the end of its notice, are no change to any chat
            may_change = any(each["state"] == "moving" or each["fades"] for each in lister.moves)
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
    settings = await _pickers_of(chat := ctx.any_chat(p.chat))
    summary = listed(ctx.services.mover, ctx.any_chat(chat.id))  # it may have moved meanwhile
    return {"sessionId": chat.id, "actions": visible_json(actions.listed(ctx, summary, settings))}


@handlers.add(views.MOVE_START)
def start_move(ctx: Context, p: views.StartMove) -> views.MoveNotice:
    chat = listed(ctx.services.mover, ctx.any_chat(p.chat))
    notice = ctx.services.notices.start(partial(run_move, ctx), chat, p)
    return cast(views.MoveNotice, visible_json(notice))


@handlers.add(views.MOVE_DISMISS)
def dismiss_move(ctx: Context, p: views.AboutChat) -> results.Empty:
    ctx.services.notices.dismiss(ctx.any_chat(p.chat).id)
    return {}
