"""The methods that send, answer, take back and list messages."""

from __future__ import annotations

import asyncio
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from acpmux.chats.chat import Chat
from acpmux.daemon import mailing
from acpmux.daemon.callers import refused
from acpmux.daemon.context import Context, Handlers
from acpmux.machines.machine import Machine
from acpmux.mail import delivery, letters
from acpmux.mail.letters import Correspondent
from acpmux.mail.post import Sender
from acpmux.store import mail
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.methods import mail as methods
from acpmux.wire.methods.mail import Letter
from acpmux.wire.results import Message, Outage

handlers = Handlers()

_ASK_SECONDS = 5


def _here(ctx: Context, asked: methods.Inbox, chat: Chat | None) -> dict[str, Message]:
    """The matching messages in this machine's mailboxes, by id. A recipient's copy wins, since it is the newer."""
    gone = [kept.rows.key for kept in ctx.roster.away.values() if kept is not chat]
    entries = mail.search(ctx.host.db.connection, asked, chat.rows.key if chat else None, gone)
    found = {entry.letter.id: entry for entry in sorted(entries, key=lambda entry: not entry.sent)}
    for message_id, entry in found.items():
        if entry.sent and (recipient := ctx.roster.chats.get(entry.letter.to or "")):
            found[message_id] = recipient.rows.mail.get(message_id, sent=False) or entry
    return {message_id: entry.shown() for message_id, entry in found.items()}


async def _gather(
    ctx: Context, asked: methods.Inbox, machines: list[Machine], found: dict[str, Message]
) -> list[Outage]:
    """Add those machines' matching messages to `found`, and return the machines that did not answer.

    A machine is believed only about the mail of its own chats.
    """
    outages: list[Outage] = []
    one_more = replace(asked, limit=min(asked.limit + 1, methods.LONGEST_PAGE))

    async def ask(machine: Machine) -> None:
        try:
            if not machine.link:
                raise machine.unreachable()
            async with asyncio.timeout(_ASK_SECONDS):
                listed = await machine.ask(methods.INBOX, msgspec.to_builtins(one_more))
        except (AcpmuxError, TimeoutError) as error:
            why = error if isinstance(error, AcpmuxError) else AcpmuxError("timeout", f"{machine.name} did not answer.")
            outages.append({"machine": machine.name, "error": why.summary()})
            return
        for message in listed["messages"]:
            sender = message["from"]
            # A sender that no longer exists anywhere may have been a chat of that machine.
            is_theirs = sender in machine.mirror.chats or (sender and not ctx.directory.get(sender))
            if message["to"] in machine.mirror.chats or (is_theirs and message["id"] not in found):
                found[message["id"]] = message

    await asyncio.gather(*map(ask, machines))
    return outages


async def _list(ctx: Context, asked: methods.Inbox) -> methods.Messages:
    chat = ctx.any_chat(asked.chat or "@") if asked.chat or ctx.agent else None
    if chat is None or isinstance(chat, Chat):
        found = _here(ctx, asked, chat)
        machines = [*ctx.directory.fleet.machines.values()] if ctx.directory.fleet and not chat else []
    else:
        found = {}
        machines = [chat.machine]
        asked = replace(asked, chat=chat.id)
    outages = await _gather(ctx, asked, machines, found)
    if chat and outages:
        raise AcpmuxError(**outages[0]["error"])
    listed = sorted(found.values(), key=lambda message: message["createdAt"])
    return {"messages": listed[-asked.limit :], "more": len(listed) > asked.limit, "unreachable": outages}


@handlers.add(methods.INBOX)
async def inbox(ctx: Context, p: methods.Inbox) -> methods.Messages:
    own = ctx.own_chat
    if own and ctx.any_chat(p.chat or "@") is own and p == methods.Inbox(p.chat, limit=p.limit):
        delivery.collect(own, p.limit, notices=False)
    listed = await _list(ctx, p)
    if agent := ctx.agent:  # what has not been let through must not reach an agent this way
        listed["messages"] = [
            message for message in listed["messages"] if message["from"] == agent.id or message["state"] == "delivered"
        ]
    return listed


def _as_letter(message: Message) -> Letter:
    ends = message["from"], message["fromName"], message["to"], message["toName"]
    return Letter(message["id"], message["threadId"], *ends, message["body"], message["createdAt"], message["kind"])


async def _find(ctx: Context, message_id: str) -> Message:
    """Find a message by its id. For the person this looks on every machine, and for an agent only on this one."""
    asked = methods.Inbox(id=message_id)
    outages = []
    found = _here(ctx, asked, ctx.own_chat) if ctx.own_chat else {}
    found = found or _here(ctx, asked, None)
    fleet = ctx.directory.fleet
    if not found and ctx.by_person and fleet:
        outages = await _gather(ctx, asked, [*fleet.machines.values()], found)
    if message_id in found:
        return found[message_id]
    text = f"No such message: {message_id}. `acpmux inbox` lists them."
    if outages:
        names = ", ".join(outage["machine"] for outage in outages)
        text += f" It may be on a machine that does not answer: {names}."
    raise AcpmuxError("resource.not_found", text)


def _check_reply(parent: Letter, thread: str | None) -> None:
    if thread not in (None, parent.thread):
        raise invalid(f"{parent.id} is in thread {parent.thread}, not {thread}.")
    if parent.kind == "notice":
        raise invalid(f"A notice takes no reply. Write to the chat that it is about: {parent.sender_name}")


def _other_end(ctx: Context, sender: Sender, parent: Letter) -> Correspondent:
    """Whom a reply goes to. Only the two ends of a thread may write in it."""
    author, recipient = letters.ends(parent)
    if sender.address.id not in (author.id, recipient.id):
        message = f"Only the two ends of thread {parent.thread} write in it. Send a new message instead."
        in_place = {"sessionId": recipient.id, "to": author.id, "threadId": parent.thread} if ctx.by_person else {}
        raise AcpmuxError("thread_not_joined", message, retryable=False, **in_place)
    return mailing.current(ctx, author if sender.address.id == recipient.id else recipient)


@handlers.add(methods.MESSAGE)
async def message(ctx: Context, p: methods.Write) -> Message:
    post = ctx.services.post
    sender = mailing.sender(ctx)
    if p.reply_to is None and (p.to is None or p.thread_id):
        raise invalid("Give `to`, or `replyTo` to write in a thread.")
    parent = _as_letter(await _find(ctx, p.reply_to)) if p.reply_to else None
    if parent:
        _check_reply(parent, p.thread_id)
    to = _other_end(ctx, sender, parent) if parent else mailing.recipient(ctx, str(p.to))
    if parent and p.to and mailing.recipient(ctx, p.to).id != to.id:
        raise invalid(f"A reply to {parent.id} goes to {to.name or 'the person'}. Name no recipient.")
    entry = post.earlier(sender, p.key)
    if not entry:
        entry = post.store(sender, post.write(sender, to, p.text, parent), p.key)
    elif (entry.letter.to, entry.letter.body) != (to.id, p.text):
        raise invalid(f"That key sent another message, {entry.letter.id}. Give this one a key of its own.")
    return (await post.follow_up(entry)).message


@handlers.before(methods.APP_REPLY)
def check_place(ctx: Context, p: methods.ReplyInPlace) -> None:
    """Check a reply in a chat's place on the machine where the person is, before it is routed."""
    if not p.text.strip():
        raise AcpmuxError("reply.text_required", "The reply is empty.")
    letters.check_body(p.text)
    if not ctx.connection.subscriptions.has_open(p.session_id):
        raise AcpmuxError("reply.refused", "Attach to the chat on this connection first, and name it by its full id.")
    if p.session_id not in ctx.roster.chats:
        mailing.vouch(ctx.host.db, p.session_id, p.reply_to, p.text)


@handlers.add(methods.APP_REPLY)
async def reply_in_place(ctx: Context, p: methods.ReplyInPlace) -> methods.Replied:
    """Send the reply that the person has typed for a chat, as a message from that chat."""
    post = ctx.services.post
    chat = ctx.chat(p.session_id)
    got = chat.rows.mail.get(p.reply_to, sent=False)
    sender = Sender.of(chat)
    key = f"in place {p.reply_id}"
    if not got or (got.letter.sender, got.letter.thread, got.letter.kind) != (p.to, p.thread_id, "message"):
        raise AcpmuxError("reply.refused", f"{chat.name} has no such message from that chat in that thread.")
    entry = post.earlier(sender, key)
    if not entry:
        to = mailing.current(ctx, letters.ends(got.letter)[0])
        entry = post.store(sender, post.write(sender, to, p.text, got.letter, typed=True), key)
    await post.follow_up(entry)
    return {"agentMessage": {"id": entry.letter.id, "threadId": entry.letter.thread}}


@handlers.add(methods.UNSEND)
async def unsend(ctx: Context, p: methods.OnMessage) -> methods.Unsent:
    found = await _find(ctx, p.id)
    letter = _as_letter(found)
    agent = ctx.agent
    if agent and (letter.sender != agent.id or letter.kind == "notice" or found["byPerson"]):
        raise refused("Only its sender or the person may unsend a message.")
    at_sender = ctx.directory.get(letter.sender or "")
    if at_sender and not isinstance(at_sender, Chat) and ctx.by_person and at_sender.machine.link:
        # Ask the sender's machine, which it may not have left yet. Failing that, it is withdrawn at its recipient.
        with suppress(AcpmuxError):
            return await at_sender.machine.ask(methods.UNSEND, {"id": p.id})
    unsent = await ctx.services.post.unsend(letter)
    return {**unsent, "replyTo": found["replyTo"], "byPerson": found["byPerson"]}
