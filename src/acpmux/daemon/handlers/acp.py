"""The standard ACP v1 methods, by which the daemon looks like an agent to an editor.

`session/close` is not offered: it implies a cancel, and closing a tab must cancel nothing.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial

import msgspec

from acpmux import __version__
from acpmux.chats import creation, settings
from acpmux.chats import turn_events as on
from acpmux.chats.chat import Chat
from acpmux.chats.projects import chat_setup
from acpmux.chats.prompts import queue
from acpmux.daemon import controls, mailing
from acpmux.daemon.context import Context, Handlers
from acpmux.daemon.editors import shapes
from acpmux.daemon.editors.viewer import Viewer
from acpmux.machines import directory
from acpmux.mail import holds
from acpmux.mail.letters import Correspondent
from acpmux.store.mail import MailEntry
from acpmux.wire import acp, link, methods, params
from acpmux.wire.display import summaries
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.framing import Json, dig

handlers = Handlers()

_PAGE = 100


class _Seen(params.Params):
    """The requests and links that a client which reconnects has already been shown."""

    requests: list[str] = msgspec.field(default_factory=list)
    links: list[str] = msgspec.field(default_factory=list)


class _Extension(params.Params):
    """What a client may put under `_meta.acpmux`. docs/editors.md explains each."""

    since: params.Count | None = None
    prompt_id: params.Key | None = None
    key: params.Key | None = None
    hold: bool = False
    rejoin: _Seen | None = None


def _extension(request: acp.Acp) -> _Extension:
    try:
        return msgspec.convert(dig(request.meta, "acpmux") or {}, _Extension)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise invalid(f"Wrong _meta.acpmux: {error}.") from None


def _viewer(ctx: Context, chat: Chat) -> Viewer:
    editor = ctx.connection.editor
    return editor.viewers.get(chat.id) or Viewer(editor, chat, is_person=ctx.by_person)


@contextmanager
def _quoting_the_agent() -> Iterator[None]:
    """Make an error's text safe for an editor, since it may quote the agent."""
    try:
        yield
    except AcpmuxError as error:
        raise shapes.failure(dict(error.summary()), **error.details) from None


@handlers.add(methods.INITIALIZE)
def initialize(ctx: Context, request: acp.Initialize) -> Json:
    connection = ctx.connection
    connection.greeted = True
    capabilities = connection.editor.capabilities = request.client_capabilities or {}
    login = {"type": "terminal", "id": "login", "name": "Log the agent in", "args": ["--login"]}
    return {
        "protocolVersion": acp.PROTOCOL_VERSION,
        "agentInfo": {"name": "acpmux", "version": __version__},
        "agentCapabilities": {
            "loadSession": True,
            "promptCapabilities": {"image": True, "embeddedContext": True},
            "mcpCapabilities": {"http": True, "sse": True},
            "sessionCapabilities": {"list": {}, "resume": {}, "delete": {}, "additionalDirectories": {}},
            "_meta": {"acpmux": {"capabilities": methods.CAPABILITIES}},
        },
        "authMethods": [login] if shapes.offers(capabilities, "auth", "terminal") else [],
    }


@handlers.add(methods.SESSION_NEW)
async def new_session(ctx: Context, request: acp.NewSession) -> None:
    agent, _, model = (ctx.connection.default_agent or "").partition("/")
    new = params.New(cwd=request.cwd, agent=agent or None, model=model or None, key=_extension(request).key)
    folders = request.additional_directories or []
    with _quoting_the_agent():
        chat = await controls.create(ctx, new, request.mcp_servers, folders)
    if not ctx.call.done:
        viewer = _viewer(ctx, chat)
        # Follow from the start, to show the notes of the agent's start, such as an MCP server that it cannot use.
        viewer.greet(ctx.call, viewer.follow(0), {"sessionId": chat.id})


def _reopened(ctx: Context, request: acp.LoadSession | acp.ResumeSession) -> Chat:
    """Find the chat that an editor opens again, and store the editor's MCP servers and extra folders.

    They apply from the agent's next start. The chat keeps its own folder, whichever one the editor names.
    """
    chat = ctx.chat(request.session_id)
    folders = request.additional_directories or []
    creation.check_absolute(request.cwd, *folders)
    servers = chat.record.mcp_servers if request.mcp_servers is None else request.mcp_servers
    # An editor on another machine names servers and folders that do not exist on this one.
    is_local_person = ctx.by_person and not ctx.connection.over_link
    if is_local_person and (servers, folders) != (chat.record.mcp_servers, chat.record.additional_directories):
        with chat.change() as change:
            change.update(mcp_servers=servers, additional_directories=folders)
    return chat


@handlers.add(methods.SESSION_LOAD)
def load_session(ctx: Context, request: acp.LoadSession) -> None:
    since = _extension(request).since or 0
    _viewer(ctx, _reopened(ctx, request)).replay_for(ctx.call, since)


@handlers.add(methods.SESSION_RESUME)
def resume_session(ctx: Context, request: acp.ResumeSession) -> None:
    extension = _extension(request)
    chat = ctx.chat(request.session_id) if extension.rejoin else _reopened(ctx, request)
    viewer = _viewer(ctx, chat)
    if extension.since is None and viewer.subscription:
        seq = viewer.subscription.cursor
    else:
        seq = viewer.follow(chat.feed.last_seq if extension.since is None else extension.since)
    if extension.rejoin:
        viewer.rejoin(ctx.call, seq, extension.rejoin.requests, extension.rejoin.links)
    else:
        viewer.greet(ctx.call, seq)


@handlers.add(methods.SESSION_LIST)
def list_sessions(ctx: Context, request: acp.ListSessions) -> Json:
    chats = sorted(
        ((directory.shown(chat), chat) for chat in ctx.directory),
        key=lambda pair: summaries.age_key(pair[0]),
        reverse=True,
    )
    if request.cwd is not None:
        creation.check_absolute(request.cwd)
        chats = [(shown, chat) for shown, chat in chats if shown["cwd"] == (request.cwd.rstrip("/") or "/")]
    if request.cursor is not None:
        if not re.fullmatch(r"[0-9.]{20} \S+", request.cursor):
            raise invalid("That cursor is not from this list.")
        chats = [(shown, chat) for shown, chat in chats if summaries.age_key(shown) < request.cursor]
    sessions = []
    for shown, chat in chats[:_PAGE]:
        title = [link.address(shown["machine"], chat.name), shown["title"] if ctx.reaches(chat) else None]
        sessions.append(
            {
                "sessionId": chat.id,
                "cwd": shown["cwd"],
                "additionalDirectories": chat.record.additional_directories if isinstance(chat, Chat) else [],
                **shapes.inert({"title": ": ".join(filter(None, title))}),
                "updatedAt": datetime.fromtimestamp(shown["activeAt"], UTC).isoformat(timespec="milliseconds"),
            }
        )
    more = {"nextCursor": summaries.age_key(chats[_PAGE - 1][0])} if len(chats) > _PAGE else {}
    return {"sessions": sessions} | more


@handlers.add(methods.SESSION_DELETE)
async def delete_session(ctx: Context, request: acp.OnSession) -> Json:
    if chat := ctx.roster.chats.get(request.session_id):
        await creation.remove(ctx.roster, chat)
    return {}


def _as_mail(ctx: Context, chat: Chat, content: list[Json], prompt_id: str) -> tuple[str, Callable[[], object]]:
    """Turn an agent's prompt into a message. Returns the message's id, and a function that stores it."""
    mail, key = mailing.prompt_as_mail(ctx, Correspondent(chat.id, chat.name), content, prompt_id)

    def store() -> None:
        post = ctx.services.post
        entry = mail if isinstance(mail, MailEntry) else post.store_now(mailing.sender(ctx), mail, key)
        if not chat.rows.prompts.get(entry.letter.id):  # ACP has no other way to say that no turn will answer it
            if entry.state == "held":
                raise AcpmuxError("mail.held", holds.advice(entry.letter, str(entry.reason)))
            raise AcpmuxError("prompt.removed", "It was taken back.")

    return (mail.letter if isinstance(mail, MailEntry) else mail).id, store


@handlers.add(methods.SESSION_PROMPT)
def prompt(ctx: Context, request: acp.Prompt) -> None:
    chat = ctx.chat(request.session_id)
    extension = _extension(request)
    viewer = _viewer(ctx, chat)
    prompt_id = extension.prompt_id or queue.new_id()
    store: Callable[[], object] = partial(controls.accept, ctx, chat, request.prompt, prompt_id)
    if ctx.agent:
        prompt_id, store = _as_mail(ctx, chat, request.prompt, prompt_id)
    seen = chat.rows.prompts.get(prompt_id) if extension.prompt_id else None
    if not viewer.subscription and not extension.hold:
        viewer.follow(seen.queued_seq if seen else chat.feed.last_seq)
    if not seen:
        viewer.output.interrupt()
    if not seen and ctx.by_person and chat.state.setup_failed:
        chat_setup.go_on(ctx.host, chat, skip=False)  # an editor has no other way to run it again
    # Note the call before storing the prompt. Its turn can start at once, and must not be echoed to its sender.
    viewer.prompts.setdefault(prompt_id, []).append(ctx.call)
    if seen:
        viewer.answer_if_ended(prompt_id)
    else:
        try:
            store()
        except AcpmuxError:
            del viewer.prompts[prompt_id]
            raise
    viewer.drop_stuck_prompts()


@handlers.add(methods.SESSION_CANCEL)
def cancel(ctx: Context, request: acp.OnSession) -> Json:
    chat = ctx.chat(request.session_id)
    mailing.check_control(ctx, chat)
    viewer = ctx.connection.editor.viewers.get(chat.id)
    own = set(viewer.prompts if viewer else ())
    turn = chat.state.turn
    with chat.change() as change:
        for queued in chat.state.queue:
            if queued.prompt_id in own:
                change.apply(on.Dequeued(queued.prompt_id))
        # A client whose prompt waits behind another client's turn means to cancel its own prompt, not that turn.
        if not own or (turn.prompt_id in own if turn else not change.state.queue):
            change.apply(on.CancelAsked())
    return {}


@handlers.add(methods.SET_MODE)
async def set_mode(ctx: Context, request: acp.SetMode) -> Json:
    with _quoting_the_agent():
        await settings.choose(ctx.chat(request.session_id), ctx.host.config.last_good(), "mode", request.mode_id)
    return {}


@handlers.add(methods.SET_CONFIG_OPTION)
async def set_config_option(ctx: Context, request: acp.SetConfigOption) -> Json:
    chat = ctx.chat(request.session_id)
    with _quoting_the_agent():
        if request.config_id == shapes.POLICY_OPTION:
            await controls.set_policy(ctx, chat, settings.parse_policy(request.value))
        else:
            await settings.choose(chat, ctx.host.config.last_good(), request.config_id, request.value)
    return {"configOptions": shapes.config_options(chat, ctx.connection.editor.capabilities)}
