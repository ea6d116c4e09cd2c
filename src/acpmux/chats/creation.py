"""Making and removing a chat. If its agent does not start, no chat is left, so the command can be run again."""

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
from acpmux.chats import confinement, family, labels
from acpmux.chats.chat import Chat
from acpmux.chats.family import Parent
from acpmux.chats.folder import own_worktree, remote_folder
from acpmux.chats.host import Host
from acpmux.chats.projects import renaming
from acpmux.chats.requests import inheritance, policies, policy_limit
from acpmux.chats.roster import Roster
from acpmux.folders.diff import baseline
from acpmux.store import tombstones
from acpmux.store.chats import Record
from acpmux.store.recovery import rollbacks
from acpmux.store.variables import Shell, VariableFiles, Variables
from acpmux.wire import params
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.framing import Json
from acpmux.wire.results import Policy, WorktreeFate


def check_absolute(*paths: str) -> None:
    for path in paths:
        if not os.path.isabs(path):
            raise invalid(f"A folder's path must be absolute: {path}")


def _policy(asked: Policy | None, default: Policy, parent: Parent | None) -> Policy:
    """A new chat's policy, which is never wider than its parent's. Asking for a wider one is an error."""
    policy = asked or default
    if not parent or not policies.is_wider(policy, parent.policy):
        return policy
    if asked:
        raise AcpmuxError("caller.refused", f"A child's policy cannot be wider than its parent's: {parent.policy}")
    return parent.policy


def folder_for(asked: str | None, origin: str | None, spec: Spec) -> str:
    """Check the folder that a new chat is to work in, and return it. It is empty if a scratch folder is to be made."""
    if asked is None and origin:
        return ""
    cwd = asked or ""
    if origin:
        cwd = os.path.expanduser(cwd)
    if origin and not os.path.isabs(cwd):
        raise invalid(f"A folder on another machine is an absolute path there, or starts with ~: {cwd}")
    check_absolute(cwd)
    if not os.path.isdir(cwd):
        raise AcpmuxError("validation.invalid", f"No such folder: {cwd}", missingFolder=cwd)
    if origin and spec.scrubs:
        remote_folder.check(cwd)
    return os.path.normpath(cwd)


async def _add_in_worktree(host: Host, roster: Roster, record: Record, new: params.New) -> Chat:
    """Make a git worktree, and add the chat there. Its start begins with the set-up."""
    tree = await own_worktree.for_new_chat(host, record, new)
    async with own_worktree.given_to(host, roster, record, tree) as placed:
        chat = roster.add(placed)
    with chat.change(synced=False) as change:
        for note in tree.notes:
            change.note(own_worktree.INCOMPLETE, note)
    return chat


def _with_project(host: Host, record: Record, parent: Chat | None) -> Record:
    """Give a new chat the project of the folder that was asked for, which a worktree made for it then shares."""
    project = renaming.root_of(host, record.cwd) if record.cwd else None
    if not parent:
        return replace(record, project=project)
    if record.cwd == parent.record.cwd:  # the parent's agent may have changed the folder's .git
        project = parent.record.project
    return inheritance.passed_on(host.db, parent.record, replace(record, project=project))


async def _add(host: Host, roster: Roster, record: Record, new: params.New) -> Chat:
    if new.worktree:
        return await _add_in_worktree(host, roster, record, new)
    if not record.cwd:
        record = replace(record, cwd=remote_folder.make_scratch(), scratch=True)
    return roster.add(record)


def is_inside(folder: str, path: str | None) -> bool:
    """Whether `path` is `folder` or lies below it. `folder` must already be a real path."""
    return path is not None and f"{os.path.realpath(path)}/".startswith(f"{folder}/")


def chat_in(roster: Roster, folder: str) -> str | None:
    """Say which chat needs a folder, as a reason to keep it, or return None. This is safe in any thread."""
    if roster.expects_chats:  # the folder of a chat that is still arriving would seem unused
        return "a chat is on its way to this machine"
    for chat in list(roster.chats.values()):
        if any(is_inside(folder, path) for path in (chat.record.cwd, *chat.record.additional_directories)):
            return f"the chat {chat.name} works there"
    for chat in list(roster.away.values()):
        if chat.record.worktree and is_inside(folder, chat.record.worktree[0]):
            return f"the chat {chat.name} comes back to it"
    return None


def forget_files(roster: Roster, chat_id: str) -> None:
    """Delete what a chat has outside the store: its baseline, its variables, and the terminal UI's unsent text."""
    VariableFiles(roster.state).forget(chat_id)
    baseline.forget(roster.state, chat_id)
    Path(roster.state, "leftovers", f"{chat_id}.txt").unlink(missing_ok=True)


async def remove(roster: Roster, chat: Chat, *, everywhere: bool = False) -> WorktreeFate:
    """Remove a chat, and the worktree that was made for it. Returns what became of that.

    Other machines drop their copies too. But if this is only the record of a chat that has moved, or may have moved,
    they do so only with `everywhere`.
    """
    may_have_moved = chat.state.doubted and rollbacks.read(chat.db.connection).is_open
    is_only_a_copy = (not chat.whereabouts.is_owned or may_have_moved) and not everywhere
    await roster.remove(chat, tombstones.HERE if is_only_a_copy else tombstones.EVERYWHERE)
    forget_files(roster, chat.id)
    if not chat.record.worktree:
        return {}
    path, branch = chat.record.worktree
    # gc may have removed a worktree that the chat no longer worked in.
    if not os.path.lexists(path) and not is_inside(path, chat.record.cwd):
        return {}
    # Unlike gc, this ignores processes that use the folder. The person asked, perhaps from a shell in that folder.
    return await own_worktree.remove(roster.folder_records, path, branch, partial(chat_in, roster))


def _made_with_key(roster: Roster, key: str | None) -> Chat | None:
    if not key:
        return None
    return next((chat for chat in roster.chats.values() if chat.record.creation_key == key), None)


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
    """Make a chat and wait for its agent. A repeated call with the same key returns the chat that the first one made.

    `origin` is the id of the daemon that asks, when that is on another machine.
    """
    config = host.config.read()
    if parent and not origin:
        origin = parent.origin
    check_absolute(*additional_directories)
    labels.check_tags(new.tags)
    if new.mode and parent:
        raise AcpmuxError("caller.refused", "Only the person may set a mode. Leave out --mode.")
    if not new.worktree and (new.base is not None or new.branch is not None):
        raise invalid("--base and --branch go with --worktree.")
    if parent:
        # A child gets its parent's variables. By choosing them, an agent could run code outside its policy or sandbox.
        shell = (host.variables.get(parent.id) or Variables()).shell
    agent = new.agent or await launch.default_agent(config, await host.listing_environment(shell))
    if not agent:
        raise AcpmuxError("agent.none_ready", "No agent is ready. `acpmux agents` shows what each one needs.")
    spec = catalog.find(config, agent)
    chat = _made_with_key(roster, new.key)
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
            elders=[parent.id] if parent else [],
            tags=new.tags,
            settings={key: value for key, value in (("model", new.model), ("mode", new.mode)) if value},
            mcp_servers=list(mcp_servers),
            additional_directories=list(additional_directories),
        )
        record = _with_project(
            host, confinement.applied(record, new, parent), roster.chats.get(parent.id) if parent else None
        )
        roster.check_free(record.name)
        policy_limit.check_new(record, spec)
        host.variables.put(record.id, Variables(shell))
        try:
            chat = await _add(host, roster, record, new)
        except AcpmuxError:
            host.variables.forget(record.id)
            raise
    await first_start(roster, chat)
    return chat


async def first_start(roster: Roster, chat: Chat) -> None:
    """Wait until a new chat's agent is ready. If it fails, remove the chat unless that would lose a prompt or draft.

    A chat whose set-up has failed stays too, for the person to go on with.
    """
    # A sandboxed agent's child gets no baseline. That runs git outside the sandbox, in a repository that the agent may
    # be changing.
    parent = roster.chats.get(chat.parent or "")
    awaits_setup = chat.state.setting_up or chat.state.setup_failed  # the baseline is then taken after that
    if not (parent and parent.record.sandboxed) and not awaits_setup:
        await asyncio.to_thread(baseline.take, roster.state, chat.id, chat.record.cwd)  # while its agent starts
    await chat.watchers.until(lambda: chat.record.has_started or not chat.state.wanted)
    failure = chat.state.failure
    if failure and chat.state.setup_failed:
        raise AcpmuxError(**failure, sessionId=chat.id)
    if failure and not chat.record.has_started:
        if not chat.state.queue and not chat.record.draft:
            await remove(roster, chat)
            if chat.record.scratch:  # no turn ran there
                shutil.rmtree(chat.record.cwd, ignore_errors=True)
        raise AcpmuxError(**failure)
