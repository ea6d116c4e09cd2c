"""Making and removing a chat. One whose agent does not start is not made, so the same command can be run again."""

from __future__ import annotations

import asyncio
import os
import shutil
import time
import uuid
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from acpmux.agents import catalog, launch
from acpmux.agents.catalog import Spec
from acpmux.agents.environment import daemon_environment
from acpmux.chats import confinement, family, labels, remote_folder
from acpmux.chats.chat import Chat
from acpmux.chats.family import Parent
from acpmux.chats.host import Host
from acpmux.chats.requests import policies, policy_limit
from acpmux.chats.roster import Roster
from acpmux.folders import setup_command, worktrees
from acpmux.folders.diff import baseline
from acpmux.store import tombstones
from acpmux.store.chats import Record
from acpmux.store.recovery import rollbacks
from acpmux.store.variables import Shell, VariableFiles, Variables
from acpmux.wire import params
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.framing import Json
from acpmux.wire.results import Policy


def check_absolute(*paths: str) -> None:
    for path in paths:
        if not os.path.isabs(path):
            raise invalid(f"A folder's path must be absolute: {path}")


def _policy(asked: Policy | None, default: Policy, parent: Parent | None) -> Policy:
    policy = asked or default
    if not parent or not policies.is_wider(policy, parent.policy):
        return policy
    if asked:
        raise AcpmuxError("caller.refused", f"A child's policy cannot be wider than its parent's: {parent.policy}")
    return parent.policy


def folder_for(asked: str | None, origin: str | None, spec: Spec) -> str:
    """Empty when a scratch folder is to be made."""
    if asked is None and origin:
        return ""
    cwd = os.path.expanduser(asked) if asked and origin else asked or ""
    if origin and not os.path.isabs(cwd):
        raise invalid(f"A folder on another machine is an absolute path there, or starts with ~: {cwd}")
    check_absolute(cwd)
    if not os.path.isdir(cwd):
        raise AcpmuxError("validation.invalid", f"No such folder: {cwd}", missingFolder=cwd)
    if origin and spec.scrubs:
        remote_folder.check(cwd)
    return os.path.normpath(cwd)


async def _add_in_worktree(host: Host, roster: Roster, record: Record) -> Chat:
    if not record.cwd:
        raise invalid("A worktree needs a checkout. Give its folder with --cwd.")
    tree = await asyncio.to_thread(worktrees.create, record.cwd, record.name)
    try:
        problem = None
        if command := host.config.last_good().setup_command:
            # With the checkout's virtualenv, `pip install -e .` would point that checkout at the worktree.
            env = daemon_environment.without_virtualenv((await host.chat_environment(record)).env)
            problem = await setup_command.run(command, tree.path, env, lambda _: None)
        chat = roster.add(replace(record, cwd=tree.cwd, worktree=(tree.path, tree.branch)))
    except AcpmuxError:
        await asyncio.to_thread(worktrees.remove, tree.path, tree.branch)
        raise
    if problem:
        with chat.change() as change:
            change.note("setup.failed", problem)
    return chat


async def _add(host: Host, roster: Roster, record: Record, *, worktree: bool) -> Chat:
    if worktree:
        return await _add_in_worktree(host, roster, record)
    return roster.add(record if record.cwd else replace(record, cwd=remote_folder.make_scratch(), scratch=True))


def is_inside(folder: str, path: str | None) -> bool:
    return path is not None and f"{os.path.realpath(path)}/".startswith(f"{folder}/")


def chat_in(roster: Roster, folder: str) -> str | None:
    """The chat that needs a folder, as a reason to keep it. Any thread may ask."""
    if roster.expects_chats:  # between Stage and Adopt, its folder would seem saved and unused
        return "a chat is on its way to this machine"
    for chat in list(roster.chats.values()):
        if any(is_inside(folder, path) for path in (chat.record.cwd, *chat.record.additional_directories)):
            return f"the chat {chat.name} works there"
    for chat in list(roster.away.values()):
        if chat.record.worktree and is_inside(folder, chat.record.worktree[0]):
            return f"the chat {chat.name} comes back to it"
    return None


def forget_files(roster: Roster, chat_id: str) -> None:
    """What is kept of a chat outside the store: its baseline, its variables, and the terminal UI's unsent text."""
    VariableFiles(roster.state).forget(chat_id)
    baseline.forget(roster.state, chat_id)
    Path(roster.state, "leftovers", f"{chat_id}.txt").unlink(missing_ok=True)


async def remove(roster: Roster, chat: Chat, *, everywhere: bool = False) -> str | None:
    """Remove a chat, and the worktree that was made for it. Gives why that was kept, if it was.

    A mere record of a chat, or a chat that may have moved, speaks for other machines' copies only with `everywhere`.
    """
    may_have_moved = chat.state.doubted and rollbacks.read(chat.db.connection).is_open
    is_only_a_copy = (not chat.whereabouts.is_owned or may_have_moved) and not everywhere
    await roster.remove(chat, tombstones.HERE if is_only_a_copy else tombstones.EVERYWHERE)
    forget_files(roster, chat.id)
    if not chat.record.worktree:
        return None
    path, branch = chat.record.worktree
    if not os.path.lexists(path) and not is_inside(path, chat.record.cwd):  # the chat had left it, so gc could take it
        return None
    # Unlike gc, it heeds no process: the person asked, perhaps from a shell in that very folder.
    why = await asyncio.to_thread(worktrees.remove, path, branch, partial(chat_in, roster))
    return why and f"Its worktree {path} is kept: {why.rstrip('.')}."


async def create(
    host: Host,
    roster: Roster,
    new: params.New,
    parent: Parent | None,
    origin: str | None,
    mcp_servers: Sequence[Json] = (),
    additional_directories: Sequence[str] = (),
    shell: Shell | None = None,
) -> Chat:
    """`origin` is the daemon that asks, when it is another machine's."""
    config, origin = host.config.read(), origin or (parent.origin if parent else None)
    check_absolute(*additional_directories)
    labels.check_tags(new.tags)
    if parent:  # never the agent's own choice of variables, with which it could run code outside its policy or sandbox
        shell = (host.variables.get(parent.id) or Variables()).shell
    agent = new.agent or await launch.default_agent(config, await host.listing_environment(shell))
    if not agent:
        raise AcpmuxError("agent.none_ready", "No agent is ready. `acpmux agents` shows what each one needs.")
    spec = catalog.find(config, agent)
    chat = next((each for each in roster.chats.values() if new.key and each.record.creation_key == new.key), None)
    if not chat or chat.parent != (parent and parent.id) or (new.sandbox and not chat.record.sandboxed):
        if parent:
            family.check_depth(parent)
            family.check_room(roster.chats, parent.id)
        record = Record(
            id=str(uuid.uuid4()),
            name=roster.free_name(spec.name, new.avoid_names) if new.name is None else new.name,
            agent=spec.name,
            cwd=folder_for(new.cwd, origin, spec),
            policy=_policy(new.policy, policy_limit.default_policy(config, spec.name), parent),
            created_at=time.time(),
            creation_key=new.key,
            spawned_by=parent.id if parent and not new.by_tool else None,
            started_by=parent.id if parent and new.by_tool else None,
            depth=parent.depth + 1 if parent else 1,
            origin=origin,
            tags=new.tags,
            settings={"model": new.model} if new.model else {},
            mcp_servers=list(mcp_servers),
            additional_directories=list(additional_directories),
        )
        record = confinement.applied(record, new, parent)
        roster.check_free(record.name)
        policy_limit.check_new(record, spec)
        host.variables.put(record.id, Variables(shell))
        try:
            chat = await _add(host, roster, record, worktree=new.worktree)
        except AcpmuxError:
            host.variables.forget(record.id)
            raise
    await first_start(roster, chat)
    return chat


async def first_start(roster: Roster, chat: Chat) -> None:
    # Git runs outside the sandbox, so not at a sandboxed agent's word, on a repository that it may be changing.
    if not ((parent := roster.chats.get(chat.parent or "")) and parent.record.sandboxed):
        await asyncio.to_thread(baseline.take, roster.state, chat.id, chat.record.cwd)  # while its agent starts
    await chat.watchers.until(lambda: chat.record.has_started or not chat.state.wanted)
    if not chat.record.has_started and (failure := chat.state.failure):
        if not chat.state.queue and not chat.record.draft:
            await remove(roster, chat)
            if chat.record.scratch:  # no turn ran there
                shutil.rmtree(chat.record.cwd, ignore_errors=True)
        raise AcpmuxError(**failure)
