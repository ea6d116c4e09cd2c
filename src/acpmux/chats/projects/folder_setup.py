"""Setting up a folder that is new on this machine: a worktree, or where a move or a sync first lands.

`require` stores that the folder needs it, and `finish` runs what is left: the config's `setup_command`, and then the
project's trusted `setup`. Every agent's start calls `finish` first (see `chat_setup.py`), so no prompt comes before it.
"""

from __future__ import annotations

import asyncio
import hashlib
import os
import shlex
from collections.abc import Callable
from pathlib import Path
from weakref import WeakValueDictionary

from msgspec.structs import replace

from acpmux.agents.launch import Launch
from acpmux.chats.host import Host
from acpmux.chats.projects import trust
from acpmux.folders.setup_command import SetupRun
from acpmux.store.chats import Record
from acpmux.store.setups import UnfinishedSetup, UnfinishedSetups
from acpmux.wire.errors import SETUP_FAILED, AcpmuxError

_POLL_SECONDS = 0.05
# After a restart of the daemon, a set-up no longer descends from it. This key, which is no chat's, keeps the scripts
# that it runs from passing for the person.
_NOT_THE_PERSON = {"ACPMUX_CHAT_KEY": "set-up"}

_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
"""By folder, so that the chats which share one run its set-up once."""


class Occasion:
    """Whom a set-up runs for. This base class is for a folder that has no chat."""

    record: Record | None = None

    def __init__(self, host: Host, say: Callable[[str], None] = lambda _: None) -> None:
        self.host = host
        self.say = say
        """Is told the newest line of the output."""

    async def launch(self, command: list[str]) -> Launch:
        """The words and the variables that run a command."""
        return Launch(command[:1], command[1:], await self.host.environment.get())

    def announce(self, command: list[str]) -> None:
        self.say(f"Running {shlex.join(command)}")

    def is_called_off(self) -> bool:
        return False


def _run_in(host: Host, path: str) -> SetupRun:
    return SetupRun(Path(host.home.state, "setups", hashlib.sha256(os.fsencode(path)).hexdigest()[:24]))


def forget(host: Host, path: str) -> None:
    """Take a folder for set up, and end a run that is going on there."""
    UnfinishedSetups(host.db).remove(path)
    run = _run_in(host, path)
    run.kill()
    run.clear()


def require(host: Host, folder: str) -> None:
    """Store that a folder is new, and drop the records of folders that are gone."""
    setups = UnfinishedSetups(host.db)
    path = os.path.realpath(folder)
    for earlier in setups.all():
        if earlier.path == path or not os.path.isdir(earlier.path):
            forget(host, earlier.path)
    setups.put(UnfinishedSetup(path))


def give(host: Host, folder: str, given: list[str] | None) -> None:
    """Store the `setup_command` of the machine that sent a folder, if its set-up is unfinished."""
    setups = UnfinishedSetups(host.db)
    setup = setups.around(folder)
    if setup:
        setups.put(replace(setup, given=given))


def _config_command(host: Host, setup: UnfinishedSetup) -> list[str] | None:
    return None if setup.config_done else setup.given or host.config.last_good().setup_command


def is_due(host: Host, record: Record) -> bool:
    """Whether something must run in a chat's folder before its agent starts."""
    setup = UnfinishedSetups(host.db).around(record.cwd)
    if not setup:
        return False
    if setup.project_tried or _config_command(host, setup):
        return True
    return bool(trust.for_setup(host, setup.path, record).settings.setup)


async def finish(folder: str, occasion: Occasion) -> None:
    """Run what is left of the set-up around a folder, until it is called off. Raises `setup.failed`."""
    setups = UnfinishedSetups(occasion.host.db)
    setup = setups.around(folder)
    if not setup:
        return
    path = setup.path
    lock = _locks.setdefault(path, asyncio.Lock())
    while lock.locked() and not occasion.is_called_off():  # noqa: ASYNC110 - no event tells the second
        await asyncio.sleep(_POLL_SECONDS)
    if occasion.is_called_off():
        return
    async with lock:
        while not occasion.is_called_off() and (setup := setups.get(path)):
            if not await _take_step(setup, occasion):
                return


async def _take_step(setup: UnfinishedSetup, occasion: Occasion) -> bool:
    """Do the next thing that a set-up needs. Returns False if the rest waits for the person's trust."""
    host = occasion.host
    setups = UnfinishedSetups(host.db)
    if setup.started:
        await _follow(setup.path, setup.started, occasion)
        return True
    file = trust.for_setup(host, setup.path, occasion.record)
    command = _config_command(host, setup)
    if command and command != file.settings.setup:
        await _start(setup, command, occasion)
    elif file.settings.setup:
        await _start(replace(setup, config_done=True, project_tried=True), file.settings.setup, occasion)
    elif not file.awaits_trust:
        forget(host, setup.path)
    elif setup.project_tried:
        advice = file.problem or f"{file.path} is not trusted as it is now. `acpmux trust` in its folder shows it."
        raise AcpmuxError(SETUP_FAILED, f"The set-up of {setup.path} has not finished. {advice}")
    else:
        if not setup.config_done:
            setups.put(replace(setup, config_done=True))
        return False
    return True


async def _start(setup: UnfinishedSetup, command: list[str], occasion: Occasion) -> None:
    setups = UnfinishedSetups(occasion.host.db)
    how = await occasion.launch([os.path.expanduser(word) for word in command])
    if occasion.is_called_off() or not setups.get(setup.path):
        return
    run = _run_in(occasion.host, setup.path)
    run.clear()  # or a daemon that died after the next line would take an earlier run's status for this one's
    setups.put(replace(setup, started=command))
    occasion.announce(command)
    try:
        run.start(how.command, setup.path, how.env | _NOT_THE_PERSON)
    except OSError as error:
        raise AcpmuxError(SETUP_FAILED, f"The set-up `{shlex.join(command)}` could not be run: {error}.") from None


async def _follow(path: str, command: list[str], occasion: Occasion) -> None:
    """Wait for the end of a run, which an earlier daemon may have started, and store how far that got the set-up."""
    setups = UnfinishedSetups(occasion.host.db)
    run = _run_in(occasion.host, path)
    said = ""
    while run.is_running():
        if occasion.is_called_off():
            run.kill()
        output = run.last_lines()
        if output != said:
            said = output
            occasion.say(output.rpartition("\n")[2])
        await asyncio.sleep(_POLL_SECONDS)
    setup = setups.get(path)
    if not setup:  # the person goes on without it
        return
    status = run.status()
    if status == 0 and setup.project_tried:
        forget(occasion.host, path)
        return
    # A run with no status was cut short, as by a reboot, and is done again.
    setups.put(replace(setup, started=None, config_done=setup.config_done or status == 0))
    if status:
        message = f"The set-up `{shlex.join(command)}` exited with status {status}"
        output = run.last_lines()
        shown = f":\n{output}\nAll its output is in {run.output}" if output else ", and printed nothing."
        raise AcpmuxError(SETUP_FAILED, f"{message}{shown}\nIt ran in {path}")


def kill(host: Host, folder: str) -> None:
    """End the run in a folder. The set-up stays unfinished."""
    _run_in(host, os.path.realpath(folder)).kill()
