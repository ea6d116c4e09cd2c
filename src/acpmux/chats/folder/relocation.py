"""Pointing a chat at another folder of its machine, with its agent's memory.

The request is stored together with the order to end the agent. The runner carries it out once the agent is gone, and
before the chat counts as off. So no agent runs meanwhile, prompts queue as usual, and the next daemon begins it again.
"""

from __future__ import annotations

import asyncio
import logging
import os
from contextlib import suppress
from functools import partial
from pathlib import Path

from acpmux.agents import catalog, launch, memory, probe
from acpmux.agents.catalog import Spec
from acpmux.agents.launch import Launch
from acpmux.agents.sandbox.bubblewrap import Sandbox
from acpmux.chats import turn_events as on
from acpmux.chats.change import Change
from acpmux.chats.chat import RETRY_SECONDS, Chat, not_found
from acpmux.chats.folder import remote_folder
from acpmux.chats.host import Host
from acpmux.chats.process import real_session, sleep, spare_memory
from acpmux.chats.process.sandbox_git import SandboxGit
from acpmux.chats.projects import renaming
from acpmux.chats.prompts import prefaces
from acpmux.folders import ledger
from acpmux.folders.diff import baseline
from acpmux.folders.git.repository import Repository
from acpmux.folders.sync.protocol import names
from acpmux.folders.worktrees import making
from acpmux.git_runner import GitError
from acpmux.store.chats import Record
from acpmux.wire.errors import AcpmuxError, invalid

log = logging.getLogger(__name__)


def checked_folder(host: Host, record: Record, typed: str | bool) -> str:
    """The folder that the person means. A relative path starts at the chat's present folder."""
    if not isinstance(typed, str) or not typed or not names.can_exist(typed):
        raise invalid(f"Give cwd the path of a folder, as in `acpmux set {record.name} cwd=~/src/app`.")
    cwd = os.path.normpath(os.path.join(record.cwd, os.path.expanduser(typed)))
    if not os.path.isdir(cwd):
        raise AcpmuxError("validation.invalid", f"No such folder: {cwd}", missingFolder=cwd)
    if host.is_remote(record.origin) and catalog.find(host.config.read(), record.agent).scrubs:
        remote_folder.check(cwd, for_new_chat=False)
    return cwd


async def request(chat: Chat, cwd: str) -> str | None:
    """Ask for the change, and wait until the chat works in `cwd`. Gives a warning if something did not come along."""
    await chat.watchers.until(lambda: not chat.record.next_cwd or chat.removed)
    if cwd == chat.record.cwd and not chat.record.entered:
        return None
    chat.check_accepts("work")
    if chat.state.turn or chat.state.requests:
        ways_out = f"`acpmux wait {chat.name}` waits for it, and `acpmux cancel {chat.name}` ends it."
        message = f"{chat.name} is in a turn, and its folder changes only between turns. {ways_out}"
        raise AcpmuxError("chat.busy", message, retryable=True)
    jobs = sleep.would_end(chat)
    session = chat.record.agent_session
    since = chat.progress.last_seq
    with chat.change() as change:
        change.update(next_cwd=cwd)
        change.apply(on.FolderChosen())
    await chat.watchers.until(lambda: not chat.record.next_cwd or chat.removed)
    if chat.removed:
        raise not_found(chat.name)
    if chat.record.cwd != cwd or chat.record.entered:
        *_, why = chat.rows.log.scan(since, None, ("note",))
        assert why.kind == "note"
        raise AcpmuxError(why.data["reason"], why.data["message"])
    warnings = []
    if session and not chat.record.agent_session:
        warnings.append(f"The memory of {chat.record.agent} cannot follow it there, so it goes on from a transcript.")
    if jobs:
        warnings.append(f"These were stopped with its agent: {', '.join(jobs)}.")
    return " ".join(warnings) or None


async def carry_out(chat: Chat, host: Host, scratch: Path) -> None:
    """Change the chat's folder to `next_cwd`, or leave all as it was and note why. `scratch` must outlast a crash."""
    record = chat.record
    cwd = str(record.next_cwd)
    # The backup is named for the folder that the chat leaves, so one that outlived its commit is never restored.
    backup = scratch / f"replaced-{ledger.short_hash(record.cwd)}"
    await _restore(chat, backup)
    try:
        await SandboxGit(chat, host).check_nothing_stranded()
        has_memory = await _prepare(host, chat, cwd, scratch, backup)
        await asyncio.to_thread(baseline.follow, host.home.state, chat.id, record.cwd, cwd)
        worktree = await asyncio.to_thread(_worktree, record, cwd)
        project = renaming.root_of(host, cwd)
    except Exception as error:
        await _restore(chat, backup)
        await chat.change_until_stored(partial(_refuse, _explained(chat.name, error)))
    else:
        await chat.change_until_stored(partial(_commit, chat, cwd, project, has_memory, worktree))


async def _restore(chat: Chat, backup: Path) -> None:
    """Put the agent's memory back from a backup, if there is one.

    On a full disk this waits for room, since the backup may have the only copy of the memory.
    """
    while True:
        try:
            return await asyncio.to_thread(memory.restore, backup)
        except AcpmuxError as error:
            chat.set_stall(error)
            await asyncio.sleep(RETRY_SECONDS)


def _sandbox_folder(record: Record, cwd: str) -> str:
    """The folder that the chat's sandbox may write once the chat works in `cwd`.

    For a path inside the present sandbox it stays the same, since the agent could have made a link there that leads
    out.
    """
    present = record.sandbox_folder or os.path.realpath(record.cwd)
    if any(Path(folder).is_relative_to(present) for folder in (cwd, *map(os.path.realpath, Path(cwd).parents))):
        return present
    return os.path.realpath(cwd)


async def _prepare(host: Host, chat: Chat, cwd: str, scratch: Path, backup: Path) -> bool:
    """Check that the agent can work in `cwd`, and file its memory there. False if the memory cannot follow."""
    record = chat.record
    config = host.config.read()
    sandbox_folder = _sandbox_folder(record, cwd) if record.sandboxed else None
    env = (await host.environment_for(host.variables.get(record.id), record.agent, cwd, sandbox_folder)).env
    spec = catalog.find(config, record.agent)
    plain = await launch.resolve(spec, env, cwd, remote_origin=host.is_remote(record.origin))
    scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
    carry = partial(_carry_memory, host, record, spec, plain, cwd, scratch, backup)
    if not sandbox_folder:
        return await carry(plain)
    sandbox = Sandbox(host.home, config.sandbox)
    try:
        async with sandbox.briefly(spec, plain, cwd, sandbox_folder, reads=str(scratch)) as confined:
            return await carry(confined)
    finally:
        await SandboxGit(chat, host).tell(sandbox.notes)


async def _carry_memory(
    host: Host, record: Record, spec: Spec, plain: Launch, cwd: str, scratch: Path, backup: Path, how: Launch
) -> bool:
    """File the memory for `cwd`, and have the agent load it there, started as `how`. False if it cannot follow."""
    if not (record.agent_has_memory and record.agent_session):
        return True
    # Some agents load a session in another folder without complaint, and then go on working in the old one.
    if not memory.has_carrier(spec):
        return False
    session = record.agent_session
    archive = scratch / "memory"
    await spare_memory.revive(host, record, spec, plain)
    await _pack(spec, plain, session, record.cwd, cwd, archive)
    await memory.unpack(spec, how, session, cwd, archive, backup)
    return await probe.load(spec, how, session, cwd, seconds=host.config.last_good().start_timeout_seconds)


async def _pack(spec: Spec, how: Launch, session: str, old: str, new: str, archive: Path) -> None:
    """Pack the agent's memory from where it is filed for the old folder, or failing that for the new one."""
    try:
        await memory.pack(spec, how, session, old, archive)
    except AcpmuxError as error:
        if error.reason != "memory.missing":
            raise
        await memory.pack(spec, how, session, new, archive)  # memory inside the folder was renamed with it


def _worktree(record: Record, cwd: str) -> tuple[str, str] | None:
    """The worktree that was made for the chat, at its new path if it is what was renamed."""
    if record.worktree and not os.path.lexists(record.worktree[0]):
        branch = record.worktree[1]
        with suppress(AcpmuxError, GitError, OSError):
            root, in_git = baseline.root_of(cwd)
            if in_git and os.path.isfile(f"{root}/.git") and making.own_branch(Repository(root)) == branch:
                return root, branch
    return record.worktree


def _explained(name: str, error: Exception) -> AcpmuxError:
    """The error that the person sees when the change of folder has failed."""
    if not isinstance(error, AcpmuxError):
        log.error("Changing the folder of %s failed", name, exc_info=error)
        return AcpmuxError("internal", f"Its folder is not changed: {error!r}. The daemon's log has more.")
    message = f"{error.message} The folder of {name} is not changed."
    if error.reason.startswith("memory."):
        message += " To give the memory up, add memory=transcript to the command."
    return AcpmuxError(error.reason, message)


def _refuse(error: AcpmuxError, change: Change) -> None:
    """Drop the request for another folder, and note why."""
    change.update(next_cwd=None)
    change.note(error.reason, error.message)


def _commit(
    chat: Chat, cwd: str, project: str, has_memory: bool, worktree: tuple[str, str] | None, change: Change
) -> None:
    """Store the new folder, tell the agent of it, and resume a chat that had failed for want of a folder."""
    record = change.record
    old = real_session.folder(record)
    change.synced = True  # the backup is deleted next
    change.update(
        cwd=cwd, entered=None, bound_to=None, next_cwd=None, scratch=False, worktree=worktree, always_allowed=[]
    )
    change.update(project=project)
    if record.sandboxed:
        change.update(sandbox_folder=_sandbox_folder(record, cwd))
    change.writes.append(partial(chat.rows.remember_folder, record.cwd))
    change.log("setting_changed", {"key": "cwd", "value": cwd})
    change.note("chat.relocated", f"The chat's folder is now {cwd}. It was {old}.")
    if record.agent_has_memory:
        notice = prefaces.RELOCATED.format(new=cwd, old=old)
        change.update(notice="\n".join(filter(None, [record.notice, notice])))
    if not has_memory:
        change.update(agent_session=None, memory="transcript")
    failure = change.state.failure
    if failure and failure["reason"] in ("folder.missing", "sandbox.folder_refused") and not change.state.closed:
        change.apply(on.Resumed())
