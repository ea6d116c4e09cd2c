"""Ending keepers that the store can no longer account for."""

from __future__ import annotations

import asyncio
import os
import shutil
import signal
from pathlib import Path

import psutil

from acpmux.agents import processes
from acpmux.agents.keeper_link import KeeperFolder, KeeperLink
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.home import Home


def _keepers(home: Home) -> dict[psutil.Process, int]:
    """This home's keepers, each with its chat's key.

    They are found by their arguments, since their files may be old or gone.
    """
    found = {}
    for process in psutil.process_iter(["cmdline", "uids"]):
        words, uids = process.info["cmdline"] or [], process.info["uids"]
        if words[1:3] == ["-I", "-S"] and words[5:6] == [home.lock] and uids and uids.real == os.getuid():
            found[process] = int(os.path.basename(words[4]))
    return found


def refuse_agent(home: Home) -> None:
    """Raise if this process descends from a keeper, and so acts for an agent."""
    if not {keeper.pid for keeper in _keepers(home)}.isdisjoint(processes.ancestry(os.getpid()) or ()):
        raise AcpmuxError("caller.refused", "Only the person may restore the store, from outside any chat.")


async def _end(home: Home, process: psutil.Process, key: int) -> None:
    link = await KeeperLink.reattach(KeeperFolder(home, key))
    link.process = process
    await link.end()
    processes.signal_all([process], signal.SIGKILL)


async def end_all(home: Home) -> None:
    """End every keeper of a home with its agent, and delete the spools unread.

    The caller must have the daemon's lock.
    """
    refuse_agent(home)
    await asyncio.gather(*(_end(home, process, key) for process, key in _keepers(home).items()))
    for folder in Path(home.keepers).iterdir():
        shutil.rmtree(folder, ignore_errors=True)
