"""Keeping the turns that the person had in an agent's own terminal, on a session whose chat was on another machine.

A move replaces this machine's copy of the session. If that copy has gone on by itself, it first becomes a session with
an id of its own, which the person can adopt.
"""

from __future__ import annotations

import os
import shlex
import time
from functools import partial
from pathlib import Path

from msgspec import Struct

from acpmux.agents import memory
from acpmux.agents.carriers import replacing
from acpmux.agents.carriers.carrier import to_the_end
from acpmux.agents.catalog import Spec
from acpmux.agents.launch import Launch
from acpmux.store.chats import Record
from acpmux.store.kept_sessions import KeptSession
from acpmux.wire.errors import AcpmuxError


class KeptMemory(Struct, frozen=True):
    """Where the turns from the terminal were kept, and the warning that tells the person."""

    warning: str
    session: KeptSession | None
    """None if the agent's memory cannot be given another id, so that only its files are kept."""


async def find(spec: Spec, how: Launch, session: str, before: Record, cwd: str, arriving: Path, here: Path) -> bool:
    """Whether the copy here has turns that the `arriving` archive lacks. If so, it is packed into `here`.

    `before` is the chat as it left this machine.
    """
    try:
        await memory.pack(spec, how, session, before.cwd or cwd, here)
    except AcpmuxError as error:
        if error.reason != "memory.missing":
            raise
        return False
    # The other machine's agent may have dropped or rewritten old turns, which does not make them this copy's own.
    if memory.digest(here) == before.memory_left:
        return False
    return await memory.has_other_turns(spec, how, session, cwd, here, arriving)


async def keep(
    spec: Spec, how: Launch, record: Record, cwd: str, archive: Path, backup: Path, state: str
) -> KeptMemory:
    """Keep the memory that `find` packed into `archive`. `memory.restore(backup)` takes that back."""
    session = str(record.agent_session)
    what = f"The session of {record.name} went on in {spec.title} while the chat was on another machine."
    if copy := await memory.unpack_copy(spec, how, session, cwd, archive, backup):
        adopt = shlex.join(["acpmux", "adopt", copy, "-m", spec.name])
        warning = f"{what} The chat lacks those turns, so they are kept as a session, which `{adopt}` continues."
        return KeptMemory(warning, KeptSession(spec.name, copy, cwd, f"{record.name}, outside acpmux", time.time()))
    file = Path(state, "kept-memory", f"{record.name}-{os.urandom(4).hex()}.zip")
    backup.mkdir(mode=0o700, exist_ok=True)
    await to_the_end(partial(replacing.replace, {file: archive}, [], backup))
    return KeptMemory(f"{what} The chat lacks those turns, so the session's files are kept in {file}.", None)
