"""The methods that list a chat's children, take a chat over or hand it back, and release held mail."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from acpmux.chats import managers
from acpmux.chats.chat import Chat
from acpmux.chats.summary import summary
from acpmux.daemon.context import Context, Handlers
from acpmux.daemon.descendants import Descendants
from acpmux.machines import directory
from acpmux.machines.directory import AnyChat
from acpmux.mail import delivery, holds
from acpmux.store.database import StoreUnavailable
from acpmux.wire import methods, params, results
from acpmux.wire.display import summaries
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods import mail as mail_methods
from acpmux.wire.methods import steer as steer_methods

handlers = Handlers()


@handlers.add(mail_methods.CHILDREN)
def children(ctx: Context, p: mail_methods.ListChildren) -> mail_methods.Children:
    found = ctx.services.families.descendants(ctx.any_chat(p.session_id).id)
    shown = (directory.shown(chat) for chat in found if ctx.directory.get(chat.id) is chat and ctx.reaches(chat))
    listed = sorted((chat for chat in shown if summaries.age_key(chat) > (p.cursor or "")), key=summaries.age_key)
    page: mail_methods.Children = {"sessions": listed[: p.limit]}
    if len(listed) > p.limit:
        page["nextCursor"] = summaries.age_key(listed[p.limit - 1])
    return page


def _note_seen(ctx: Context, chat_id: str) -> None:
    """Note that the calling agent has read its idle child's reply, so that no notice costs it another turn."""
    own = ctx.own_chat
    chat = ctx.directory.get(chat_id)
    if own and not own.removed and chat and chat.parent == own.id and chat.status in ("idle", "asleep"):
        with suppress(StoreUnavailable):
            delivery.note_seen(own, chat.id, directory.shown(chat)["lastSeq"])


@handlers.before(methods.HISTORY)
def note_reading(ctx: Context, p: params.ReadHistory) -> None:
    if not ctx.own_chat:
        return
    chat = ctx.any_chat(p.session_id)

    def answered() -> None:
        if not ctx.call.failed:
            _note_seen(ctx, chat.id)

    if chat.status in ("idle", "asleep"):
        ctx.call.on_done(answered)


@handlers.before(methods.ATTACH)
def note_attach(ctx: Context, p: params.Attach) -> None:
    """After a successful attach, push the chat's descendants to the client until it detaches."""
    connection = ctx.connection
    chat = ctx.any_chat(p.session_id)

    def answered() -> None:
        if ctx.call.failed:
            return
        connection.subscriptions.note_detached(chat.id)
        # The daemon that the client talks to knows of every machine, so a linked one pushes nothing.
        pushing = None if connection.over_link else Descendants(ctx, chat.id)

        def leave() -> None:
            if pushing:
                pushing.stop()
            _note_seen(ctx, chat.id)

        connection.subscriptions.note_attached(chat.id, leave)

    ctx.call.on_done(answered)


@handlers.before(methods.DETACH)
def note_detach(ctx: Context, p: params.OnChat) -> None:
    ctx.connection.subscriptions.note_detached(ctx.any_chat(p.session_id).id)


@handlers.add(mail_methods.AGENT_HOLD)
async def hold(ctx: Context, p: mail_methods.Hold) -> results.Chat:
    """Take a chat over, or hand it back."""
    chat = ctx.chat(p.session_id)
    if p.held:
        holds.tag(chat, {managers.TAKE_OVER_TAG: "true"}, [])
        return summary(chat)
    parent = ctx.services.families.known.get(chat.parent or "")
    if parent and managers.is_taken_over(chat):
        # The parent may have narrowed its policy during the take-over, which did not reach this chat then.
        await ctx.services.narrower.narrow([chat], parent.policy, by_person=True)
    holds.tag(chat, {}, [managers.TAKE_OVER_TAG])
    return summary(chat)


@handlers.add(mail_methods.RELEASE)
def release_from(ctx: Context, p: mail_methods.Release) -> results.Empty:
    holds.release_now(ctx.chat(p.session_id), p.sender)
    return {}


async def _release_there(chat: AnyChat, sender: str) -> None:
    if not isinstance(chat, Chat) and chat.machine.link:
        with suppress(AcpmuxError):  # the mail then stays held, and the chat still shows that
            await chat.machine.ask(mail_methods.RELEASE, {"sessionId": chat.id, "sender": sender})


@handlers.before(methods.SEND, methods.SESSION_PROMPT, methods.RESUME, steer_methods.STEER)
def release_senders(ctx: Context, p: Any) -> None:
    """When the person turns to a chat, release the mail from it that other chats hold, on any machine."""
    holding = ctx.services.families.holding
    if not ctx.by_person or not holding:
        return
    sender = ctx.any_chat(p.session_id).id
    for chat in filter(None, map(ctx.directory.get, list(holding))):
        if sender not in directory.shown(chat).get("heldFrom", ()):
            continue
        if isinstance(chat, Chat):
            holds.release_now(chat, sender)
        else:
            ctx.services.tasks.start(_release_there(chat, sender))
