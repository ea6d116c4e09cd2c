"""The `_acpmux/*` methods that make, prompt, read and control one chat."""

from __future__ import annotations

from collections.abc import Awaitable

from acpmux.chats import history, labels, roster, settings
from acpmux.chats import turn_events as on
from acpmux.chats.attention import needs
from acpmux.chats.chat import Chat
from acpmux.chats.folder import own_worktree, relocation
from acpmux.chats.lineage.adopting import resume_command
from acpmux.chats.process import sleep
from acpmux.chats.prompts import queue
from acpmux.chats.requests import open_requests, policy_limit
from acpmux.chats.summary import detail, summary
from acpmux.daemon import controls, mailing
from acpmux.daemon.callers import refused
from acpmux.daemon.context import Context, Handlers
from acpmux.machines import directory
from acpmux.mail import delivery, holds
from acpmux.store.mail import MailEntry
from acpmux.wire import methods, params, results
from acpmux.wire.errors import AcpmuxError

handlers = Handlers()

_AS_PROMPT: dict[str, results.PromptStatus] = {"held": "held", "unsent": "removed", "failed": "removed"}
"""The states of a message, as the status of the prompt that it stands for. Any other counts as queued."""


def _controlled(ctx: Context, reference: str) -> Chat:
    """Find a chat for a call that controls it, which an agent may not make after a take-over."""
    chat = ctx.chat(reference)
    mailing.check_control(ctx, chat)
    return chat


@handlers.add(methods.NEW)
async def new(ctx: Context, p: params.New) -> results.ChatDetail:
    mailing.check_tags(ctx, None, p.tags)
    chat = await controls.create(ctx, p)
    advice = "\n".join(filter(None, [policy_limit.warning(chat), *own_worktree.advice(chat)]))
    return {**detail(chat), "advice": advice} if advice else detail(chat)


@handlers.add(methods.INFO)
def info(ctx: Context, p: params.OnChat) -> results.ChatDetail:
    chat = ctx.chat(p.session_id)
    return {**detail(chat), "resumeCommand": resume_command(ctx.host.config.last_good(), chat.record)}


async def _send_as_mail(ctx: Context, p: params.Send) -> results.Accepted:
    """Send an agent's prompt as mail, and describe the outcome as if it were a prompt."""
    to = mailing.recipient(ctx, p.session_id)
    post = ctx.services.post
    before = ctx.directory.get(str(to.id))
    seq = directory.shown(before)["lastSeq"] + 1 if before else 0
    entry, key = mailing.prompt_as_mail(ctx, to, p.prompt, p.prompt_id)
    if not isinstance(entry, MailEntry):
        entry = post.store(mailing.sender(ctx), entry, key)
    message, begins = await post.follow_up(entry)
    chat = ctx.directory.get(str(to.id))
    prompt = chat.rows.prompts.get(message["id"]) if isinstance(chat, Chat) else None
    accepted: results.Accepted = {
        "sessionId": str(to.id),
        "promptId": message["id"],
        "status": prompt.status if prompt else _AS_PROMPT.get(message["state"], "queued"),
        "ahead": queue.ahead_of(chat, message["id"]) if isinstance(chat, Chat) else 0,
        "seq": begins or seq,
    }
    if message["state"] == "held":
        accepted["unwatched"] = message["advice"]
    elif not (chat and ctx.reaches(chat)):
        accepted["unwatched"] = (
            f"It is mailed. You read only your descendants, so any answer of {to.name} comes as mail."
        )
    return accepted


@handlers.add(methods.SEND)
def send(ctx: Context, p: params.Send) -> results.Accepted | Awaitable[results.Accepted]:
    if ctx.agent:
        return _send_as_mail(ctx, p)
    chat = ctx.chat(p.session_id)
    prompt = controls.accept(ctx, chat, p.prompt, p.prompt_id)
    ahead = queue.ahead_of(chat, prompt.id)
    return {
        "sessionId": chat.id,
        "promptId": prompt.id,
        "status": prompt.status,
        "ahead": ahead,
        "seq": prompt.queued_seq,
    }


@handlers.add(methods.ATTACH)
def attach(ctx: Context, p: params.Attach) -> results.Attached:
    chat = ctx.chat(p.session_id)
    since = chat.rows.log.tail_start(chat.feed.last_seq, p.tail) if p.since is None else p.since
    subscription = ctx.connection.subscriptions.start_feed(chat, since)
    if ctx.by_person:
        needs.watch(chat, subscription)
    return {"session": summary(chat), "since": subscription.cursor}


@handlers.add(methods.DETACH)
def detach(ctx: Context, p: params.OnChat) -> results.Empty:
    ctx.connection.subscriptions.end_feed(ctx.chat(p.session_id).id)
    return {}


@handlers.add(methods.HISTORY)
async def read_history(ctx: Context, p: params.ReadHistory) -> results.History:
    chat = ctx.chat(p.session_id)
    if ctx.by_person:
        needs.note_reading(chat)
    return {"sessionId": chat.id, "turns": await history.turns(chat, p.limit)}


@handlers.add(methods.DENY)
def deny(ctx: Context, p: params.Deny) -> results.Decision:
    chat = ctx.chat(p.session_id)
    request = open_requests.find(chat, p.request_id)
    return open_requests.deny(chat, request, option_id=p.option_id, message=(p.message or "").strip())


@handlers.add(methods.ANSWER)
def answer(ctx: Context, p: params.Answer) -> results.Decision:
    chat = ctx.chat(p.session_id)
    return open_requests.answer(chat, open_requests.find(chat, p.request_id), p.content)


@handlers.add(methods.CANCEL)
async def cancel(ctx: Context, p: params.OnChat) -> results.Chat:
    chat = _controlled(ctx, p.session_id)
    chat.apply(on.CancelAsked())
    if chat.state.subagents:
        await chat.watchers.until(lambda: chat.state.phase != "stopping")
    await chat.watchers.until(lambda: not (chat.state.turn and chat.state.turn.cancelling))
    return summary(chat)


@handlers.add(methods.RESUME)
def resume(ctx: Context, p: params.OnChat) -> results.Chat:
    chat = ctx.chat(p.session_id)
    chat.apply(on.Resumed())
    holds.release_now(chat, on_purpose=True)
    return summary(chat)


@handlers.add(methods.QUEUE)
def list_queue(ctx: Context, p: params.OnChat) -> results.Queue:
    return queue.listed(ctx.chat(p.session_id))


@handlers.add(methods.QUEUE_REMOVE)
def queue_remove(ctx: Context, p: params.OnPrompt) -> results.Queue:
    chat = ctx.chat(p.session_id)
    mail = chat.rows.mail.get(p.prompt_id, sent=False)
    if mail and mail.state == "queued":
        if not ctx.by_person:
            raise refused("Only its sender or the person may take a message back.")
        delivery.withdraw(chat, mail.letter)
    else:
        queue.remove(chat, p.prompt_id)
    return queue.listed(chat)


@handlers.add(methods.QUEUE_MOVE)
def queue_move(ctx: Context, p: params.Reorder) -> results.Queue:
    chat = ctx.chat(p.session_id)
    queue.move(chat, p.prompt_id, p.position)
    return queue.listed(chat)


@handlers.add(methods.SET_DRAFT)
def set_draft(ctx: Context, p: params.SetDraft) -> results.Draft:
    chat = ctx.chat(p.session_id)
    labels.set_draft(chat, p.text)
    return {"sessionId": chat.id, "draft": chat.record.draft}


@handlers.add(methods.STOP)
async def stop(ctx: Context, p: params.OnChat) -> results.Chat:
    chat = _controlled(ctx, p.session_id)
    ended = sleep.would_end(chat)
    await roster.stop(chat)
    return {**summary(chat), "ended": ended}


@handlers.add(methods.RENAME)
def rename(ctx: Context, p: params.Rename) -> results.Chat:
    chat = _controlled(ctx, p.session_id)
    ctx.roster.rename(chat, p.name)
    return summary(chat)


@handlers.add(methods.SET)
async def set_values(ctx: Context, p: params.Set) -> results.ChatDetail:
    chat = _controlled(ctx, p.session_id)
    values = {key.lower(): value for key, value in p.values.items()}
    policy = settings.parse_policy(values.pop("policy")) if "policy" in values else None
    if values and not ctx.by_person:
        raise refused(f"Only the person may set {', '.join(values)}. An agent may narrow the policy.")
    cwd = relocation.checked_folder(ctx.host, chat.record, values.pop("cwd")) if "cwd" in values else None
    for key in values.keys() - {"memory"}:
        if key == "model" or "model" not in values:  # the model decides which modes and options there are
            chat.offer.parse(key, values[key])
    applied = []
    warnings = []
    try:
        if "memory" in values:
            await settings.forget_memory(chat, values.pop("memory"))
            applied.append("memory")
        if policy:  # before the mode, which it can change, and before a new folder lets queued prompts run
            warnings.append(await controls.set_policy(ctx, chat, policy, or_stop=p.or_stop))
            applied.append("policy")
        if cwd:
            warnings.append(await relocation.request(chat, cwd))
            applied.append("cwd")
        for key in sorted(values, key=lambda key: key != "model"):
            await settings.choose(chat, ctx.host.config.last_good(), key, values[key])
            applied.append(key)
    except AcpmuxError as error:
        before = f" Before that, this was set: {', '.join(applied)}." if applied else ""
        raise AcpmuxError(error.reason, error.message + before, retryable=error.retryable, applied=applied) from None
    advice = " ".join(filter(None, warnings))
    return {**detail(chat), "advice": advice} if advice else detail(chat)


@handlers.add(methods.TAG)
def tag(ctx: Context, p: params.Tag) -> results.Chat:
    chat = _controlled(ctx, p.session_id)
    mailing.check_tags(ctx, chat, p.tags, p.remove)
    holds.tag(chat, p.tags, p.remove)
    return summary(chat)
