"""The methods that adopt, fork, export and import a chat, and the one that steers a turn."""

from __future__ import annotations

import asyncio
import base64
import os
import tempfile
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

from acpmux.chats import creation
from acpmux.chats.chat import Chat
from acpmux.chats.folder import own_worktree
from acpmux.chats.lineage import adopting, bundle, exporting, forking, importing
from acpmux.chats.lineage.staging import NewChatPlace
from acpmux.chats.prompts import steering
from acpmux.chats.summary import detail
from acpmux.daemon import controls
from acpmux.daemon.connection import Connection
from acpmux.daemon.context import Context, Handlers
from acpmux.mail import holds
from acpmux.store.database import StoreUnavailable
from acpmux.wire import params, results
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.methods import lineage as methods
from acpmux.wire.methods import steer as steer_methods

handlers = Handlers()

_PIECE = 1 << 20


def _place(ctx: Context, avoid_names: Sequence[str] = ()) -> NewChatPlace:
    names = [*avoid_names, *(chat.name for chat in ctx.directory)]
    return NewChatPlace(ctx.host, ctx.roster, ctx.connection.origin, names, ctx.connection.shell)


@contextmanager
def _on_disk(ctx: Context) -> Iterator[None]:
    """Report an error of the disk, such as a full one, as the store being unavailable."""
    try:
        yield
    except OSError as error:
        raise StoreUnavailable(ctx.host.home.state, error) from None


async def _once(ctx: Context, key: str | None, make: Callable[[], Coroutine[Any, Any, Chat]]) -> results.ChatDetail:
    """Make one chat for a key. A repeat joins the call that is under way, or returns the chat that it made."""
    making = ctx.services.creations
    with _on_disk(ctx):
        if not key:
            return detail(await make())
        if key not in making:
            if chat := next((known for known in ctx.roster.chats.values() if known.record.creation_key == key), None):
                await creation.first_start(ctx.roster, chat)
                return detail(chat)
            making[key] = asyncio.create_task(make())
            making[key].add_done_callback(lambda _: making.pop(key))
        return detail(await making[key])


@handlers.add(methods.ADOPTABLE)
async def adoptable(ctx: Context, p: methods.ListAdoptable) -> methods.Adoptable:
    return await adopting.adoptable(_place(ctx), p.agent, p.cwd)


@handlers.add(methods.ADOPT)
async def adopt(ctx: Context, p: methods.AdoptSession) -> results.ChatDetail:
    return await _once(ctx, p.key, lambda: adopting.adopt(_place(ctx, p.avoid_names), p))


@handlers.add(methods.FORK)
async def fork(ctx: Context, p: methods.Fork) -> results.ChatDetail:
    made = await _once(ctx, p.key, lambda: forking.fork(_place(ctx, p.avoid_names), ctx.chat(p.session_id), p))
    advice = "\n".join(own_worktree.advice(ctx.chat(made["sessionId"])))
    return {**made, "advice": advice} if advice else made


@handlers.add(steer_methods.STEER)
async def steer(ctx: Context, p: params.Send) -> steer_methods.Steered:
    chat = ctx.chat(p.session_id)
    controls.refuse_folder_command(ctx, chat, p.prompt)
    prompt_id, obstacle = steering.begin(chat, p.prompt, p.prompt_id)
    holds.release_now(chat)  # any prompt from the person releases the mail that the guard holds
    return await steering.outcome(chat, prompt_id, obstacle)


def _new_file(ctx: Context) -> IO[bytes]:
    return tempfile.TemporaryFile(dir=ctx.host.home.state)


def _close_bundle(connection: Connection, purpose: str) -> None:
    if file := connection.bundles.pop(purpose, None):
        file.close()


def _keep_bundle(connection: Connection, purpose: str, file: IO[bytes]) -> None:
    _close_bundle(connection, purpose)
    connection.bundles[purpose] = file


def _bundle(connection: Connection, purpose: str) -> IO[bytes]:
    if file := connection.bundles.get(purpose):
        return file
    message = f"The {purpose} was cut off, or never begun on this connection. Try again."
    raise AcpmuxError("resource.not_found", message, retryable=True)


@handlers.add(methods.EXPORT)
async def export(ctx: Context, p: methods.Export) -> methods.Exported:
    chat = ctx.chat(p.session_id)
    with _on_disk(ctx), _new_file(ctx) as file:
        exported = await exporting.export(ctx.host, chat, p, file)
        if not ctx.call.done:
            _keep_bundle(ctx.connection, "export", os.fdopen(os.dup(file.fileno()), "rb"))
    return exported


@handlers.add(methods.EXPORT_READ)
def export_read(ctx: Context, p: methods.ReadExport) -> methods.Piece:
    data = os.pread(_bundle(ctx.connection, "export").fileno(), _PIECE, p.offset)
    if not data:
        _close_bundle(ctx.connection, "export")
    return {"data": base64.b64encode(data).decode()}


@handlers.add(methods.IMPORT_WRITE)
def import_write(ctx: Context, p: methods.WriteImport) -> results.Empty:
    with _on_disk(ctx):
        if not p.offset:
            importing.check_room(ctx.host.home.state, p.size)
            _keep_bundle(ctx.connection, "import", _new_file(ctx))
        file = _bundle(ctx.connection, "import")
        if p.offset != file.tell() or p.offset + len(p.data) > min(p.size, bundle.MOST_BYTES):
            raise invalid(f"The next piece is at offset {file.tell()}, and within the bundle's size.")
        file.write(p.data)
        file.flush()
    return {}


@handlers.add(methods.IMPORT)
async def import_bundle(ctx: Context, p: methods.Import) -> results.ChatDetail:
    async def make() -> Chat:
        # The import has its own handle on the file, since it goes on after the caller's connection has closed.
        with os.fdopen(os.dup(_bundle(ctx.connection, "import").fileno()), "rb") as file:
            _close_bundle(ctx.connection, "import")
            return await importing.import_bundle(_place(ctx, p.avoid_names), file, p)

    return await _once(ctx, p.key, make)
