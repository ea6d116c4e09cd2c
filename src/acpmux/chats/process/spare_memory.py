"""A second name for each file of a chat's memory, where the agent's own clean-up does not reach.

Some agents delete the sessions that have not been used for a month, whenever any of their sessions starts. That may
be in the person's own terminal while no daemon runs, so touching the files now and then would not do. A hard link
takes no room, and goes on growing with the file. It is filed by session, so it also serves a fork, or a chat
that is away.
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
    """The session that the chat's next start needs."""
    return (record.fork_of or record.real_session) if record.agent_has_memory else None


def _folder(host: Host, session: str) -> Path:
    return Path(host.home.state, "spare-memory", hashlib.sha256(ascii(session).encode()).hexdigest()[:32])


def _lock(folder: Path) -> asyncio.Lock:
    return _locks.setdefault(folder, asyncio.Lock())


def _listed(folder: Path) -> Files:
    return {str(file.relative_to(folder)): file for file in files_at(folder)}


def _link(files: Files, folder: Path) -> None:
    """No spare is deleted here, since the agent may have cleaned up only some of the files."""
    folder.parent.mkdir(mode=0o700, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        for name, file in files.items():
            spare, part = folder / name, Path(scratch, "part")
            if spare.exists() and _version(spare) == _version(file):
                continue
            try:
                os.link(file, part, follow_symlinks=False)
            except OSError:  # another disk, or one with no hard links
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
        if not (session and spec and _is_at_risk(spec)):
            return
        how = Launch([], [], (await host.chat_environment(record)).env | spec.env)
        async with _lock(folder := _folder(host, session)):
            await _keep(memory.carrier_of(spec, how, session, real_session.folder(record)), folder)
    except (AcpmuxError, OSError) as error:
        log.warning("No spare of the memory of %s was made: %s", record.name, error)


def _is_at_risk(spec: Spec) -> bool:
    return spec.deletes_old_memory and bool(spec.carrier)


async def revive(host: Host, record: Record, spec: Spec, how: Launch) -> None:
    """Before a chat's memory is loaded or packed: put it back if it is gone, and mark it as in use."""
    session = session_of(record)
    if not (session and _is_at_risk(spec)):
        return
    try:
        carrier = memory.carrier_of(spec, how, session, real_session.folder(record))
        async with _lock(folder := _folder(host, session)):
            if not await carrier.collect(folder) and (spares := _listed(folder)):
                with tempfile.TemporaryDirectory(dir=folder.parent) as backup:
                    await carrier.land(spares, Path(backup))
                log.info("The memory of %s was deleted, and is put back from its spare.", record.name)
            await asyncio.to_thread(carrier.mark_used, await carrier.collect(folder))
            await _keep(carrier, folder)
    except OSError as error:
        # To go on would give the memory up for a transcript.
        message = f"The memory of {record.name} could not be made ready: {error}. Mend that, and try again."
        raise AcpmuxError("memory.unwritable", message, retryable=True) from None


async def discard(host: Host, session: str) -> None:
    async with _lock(folder := _folder(host, session)):
        await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
