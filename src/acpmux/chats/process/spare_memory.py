"""Keeps a spare of a chat's memory, as hard links in a folder that the agent's own clean-up does not reach.

Some agents delete the sessions that have not been used for a month, whenever any of their sessions starts. That may
be in the person's own terminal while no daemon runs, so touching the files now and then would not do. A hard link
takes no room, and goes on growing with the file. A spare is filed by session, so it also serves a fork, or a
chat that is on another machine.
"""

from __future__ import annotations

import asyncio
import hashlib
import logging
import os
import shutil
import tempfile
from pathlib import Path
from weakref import WeakValueDictionary

from acpmux.agents import catalog, memory
from acpmux.agents.carriers.carrier import Carrier, Files, files_at, to_the_end
from acpmux.agents.catalog import Spec
from acpmux.agents.launch import Launch
from acpmux.chats.host import Host
from acpmux.chats.process import real_session
from acpmux.store.chats import Record
from acpmux.wire.errors import AcpmuxError

log = logging.getLogger(__name__)

_locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()


def session_of(record: Record) -> str | None:
    """The session that the chat's next start loads, or None if the agent has no memory of the chat."""
    if not record.agent_has_memory:
        return None
    return record.fork_of or record.real_session


def _folder(host: Host, session: str) -> Path:
    return Path(host.home.state, "spare-memory", hashlib.sha256(ascii(session).encode()).hexdigest()[:32])


def _lock(folder: Path) -> asyncio.Lock:
    return _locks.setdefault(folder, asyncio.Lock())


def _listed(folder: Path) -> Files:
    return {str(file.relative_to(folder)): file for file in files_at(folder)}


def _link(files: Files, folder: Path) -> None:
    """Give each file a spare in `folder`. No spare is deleted, since the agent may have cleaned up only some files."""
    folder.parent.mkdir(mode=0o700, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        part = Path(scratch, "part")
        for name, file in files.items():
            spare = folder / name
            if spare.exists() and _version(spare) == _version(file):
                continue
            try:
                os.link(file, part, follow_symlinks=False)
            except OSError:  # the file is on another disk, or on one with no hard links
                shutil.copy2(file, part, follow_symlinks=False)
            spare.parent.mkdir(parents=True, exist_ok=True)
            part.replace(spare)
            part.unlink(missing_ok=True)  # a rename does nothing if both names are one file


def _version(file: Path) -> tuple[int, int]:
    found = file.stat()
    return found.st_size, found.st_mtime_ns


async def _keep(carrier: Carrier, folder: Path) -> None:
    files = await carrier.collect(folder)
    if files:
        await to_the_end(lambda: _link(files, folder))


async def keep(host: Host, record: Record) -> None:
    """Bring the spare of a chat's memory up to date."""
    session = session_of(record)
    try:
        spec = catalog.specs(host.config.last_good()).get(record.agent)
        if not (session and spec and spec.carrier and spec.deletes_old_memory):
            return
        environment = await host.chat_environment(record)
        how = Launch([], [], environment.env | spec.env)
        folder = _folder(host, session)
        async with _lock(folder):
            await _keep(memory.carrier_of(spec, how, session, real_session.folder(record)), folder)
    except (AcpmuxError, OSError) as error:
        log.warning("No spare of the memory of %s was made: %s", record.name, error)


async def _put_back_if_gone(carrier: Carrier, folder: Path, chat_name: str) -> None:
    if await carrier.collect(folder):
        return
    spares = _listed(folder)
    if spares:
        with tempfile.TemporaryDirectory(dir=folder.parent) as backup:
            await carrier.land(spares, Path(backup))
        log.info("The memory of %s was deleted, and is put back from its spare.", chat_name)


async def revive(host: Host, record: Record, spec: Spec, how: Launch) -> None:
    """Ready a chat's memory to be loaded or packed: put it back if the agent deleted it, and mark it as in use."""
    session = session_of(record)
    if not session or not spec.carrier:
        return
    try:
        carrier = memory.carrier_of(spec, how, session, real_session.folder(record))
    except AcpmuxError:
        return  # the carrier knows no such session id, so it has no files to look after
    folder = _folder(host, session)
    try:
        if spec.deletes_old_memory:
            async with _lock(folder):
                await _put_back_if_gone(carrier, folder, record.name)
                await asyncio.to_thread(carrier.mark_used, await carrier.collect(folder))
                await _keep(carrier, folder)
        await asyncio.to_thread(carrier.before_load)
    except OSError as error:
        # Fail the start. Otherwise the agent would find no memory, and the chat would go on from a transcript.
        message = f"The memory of {record.name} could not be made ready: {error}. Mend that, and try again."
        raise AcpmuxError("memory.unwritable", message, retryable=True) from None


async def discard(host: Host, session: str) -> None:
    """Delete the spare of a session."""
    folder = _folder(host, session)
    async with _lock(folder):
        await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
