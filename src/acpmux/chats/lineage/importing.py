"""A new chat from a bundle, which may be anyone's. Nothing in it chooses a policy, a mode or a program to run."""

from __future__ import annotations

import asyncio
import os
import shutil
import time
from contextlib import suppress
from typing import IO

from acpmux.agents import catalog, launch, memory
from acpmux.agents.catalog import Spec
from acpmux.chats import creation, labels, settings
from acpmux.chats.chat import Chat
from acpmux.chats.lineage import bundle, staging
from acpmux.chats.lineage.staging import NewChatPlace, Staged
from acpmux.chats.prompts import prefaces
from acpmux.chats.requests import policy_limit
from acpmux.store.chats import Record
from acpmux.store.own_sessions import OwnSessions
from acpmux.store.variables import Variables
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.methods.lineage import Import


def check_room(folder: str, size: int) -> None:
    """Refuse a bundle of this size if it is too large, or the disk has less than twice that free."""
    if size > bundle.MOST_BYTES:
        raise bundle.too_large(size)
    if 2 * size > shutil.disk_usage(folder).free:
        raise AcpmuxError("store.full", f"There is no room for the bundle's {size:,} bytes. Free some disk space.")


def _name(place: NewChatPlace, asked: str | None, had: str) -> str:
    """The name that was asked for, or else the one that the chat `had` in the bundle, numbered if that is taken."""
    if asked is not None:
        return asked
    try:
        labels.check_name(had)
    except AcpmuxError:
        raise bundle.damaged("its chat's name is not one") from None
    is_free = place.roster.is_free(had) and had.casefold() not in map(str.casefold, place.avoid_names)
    return had if is_free else place.roster.free_name(had, place.avoid_names)


def _spec(place: NewChatPlace, asked: str | None, had: str) -> Spec:
    """The agent that was asked for, or else the one that the chat `had` in the bundle."""
    config = place.host.config.read()
    if not asked and had not in catalog.specs(config):
        message = f"The bundle's agent is not set up here: {had[:100]}. Add it to config.toml, or choose one with -m."
        raise AcpmuxError("agent.unknown", message)
    return catalog.find(config, asked or had)


async def _stage_log(reader: bundle.Reader, new: Staged) -> None:
    pages = reader.pages()
    while page := await asyncio.to_thread(lambda: next(pages, None)):
        try:
            new.append(page)
        except ValueError as error:
            raise bundle.damaged(error) from None


async def _land_memory(reader: bundle.Reader, new: Staged, spec: Spec, cwd: str, env: dict[str, str]) -> str | None:
    """Unpack the bundle's memory for the agent. Returns the session's id, or None if the memory is of no use here."""
    session = reader.manifest.agent_session_id
    if not session:
        return None
    archive = new.folder / "memory"
    await asyncio.to_thread(reader.copy_memory, archive)
    if spec.name != reader.manifest.agent:
        return None
    how = await launch.resolve(spec, env, cwd)
    try:
        return await memory.unpack_copy(spec, how, session, cwd, archive, new.backup)
    except AcpmuxError as error:
        way_out = "Nothing was imported. With --no-memory, it goes on from a transcript."
        raise AcpmuxError(error.reason, f"{error.message} {way_out}") from None


async def import_bundle(place: NewChatPlace, file: IO[bytes], asked: Import) -> Chat:
    """Make a chat of a bundle, and return it when its agent is ready."""
    reader = await asyncio.to_thread(bundle.Reader, file)
    manifest = reader.manifest
    config = place.host.config.read()
    check_room(place.host.home.state, reader.size)
    spec = _spec(place, asked.agent, manifest.agent)
    if not asked.cwd and not os.path.isdir(manifest.cwd):
        raise invalid(f"The chat's folder is not on this machine. Give one with --cwd: {manifest.cwd[:500]}")
    cwd = creation.folder_for(asked.cwd or manifest.cwd, place.origin, spec)
    async with staging.staged(place, _name(place, asked.name, manifest.name)) as new:
        await _stage_log(reader, new)
        shell = await place.host.shell_of(place.shell)
        found = await place.host.environment_for(Variables(shell), spec.name, cwd, cwd if manifest.sandboxed else None)
        place.host.variables.put(new.id, Variables(shell, found.memory_places))
        session = await _land_memory(reader, new, spec, cwd, found.env) if asked.memory else None
        if session:
            with place.host.db.transaction(synced=False):
                OwnSessions(place.host.db.connection).add(session)
        notice = prefaces.COPIED.format(new=cwd)
        record = Record(
            id=new.id,
            name=new.name,
            agent=spec.name,
            cwd=cwd,
            policy=policy_limit.default_policy(config, spec.name),
            created_at=time.time(),
            creation_key=asked.key,
            origin=place.origin,
            title=manifest.title and manifest.title[:200],
            agent_session=session,
            agent_has_memory=new.outline.turns > 0,
            memory=manifest.memory if session else "native",
            notice=notice if new.outline.turns and cwd != manifest.cwd else None,
            sandboxed=manifest.sandboxed,
        )
        chat = await new.start(record, "chat.imported", f"This was imported from a bundle of {manifest.name[:64]}.")
    if manifest.model and spec.name == manifest.agent and manifest.model != chat.record.shown_model:
        with suppress(AcpmuxError):  # this account need not have that model, and `info` shows which it got
            await settings.choose(chat, config, "model", manifest.model)
    return chat
