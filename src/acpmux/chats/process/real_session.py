"""Follows an agent that goes on in another session, or in another worktree, by itself.

The agent's process still answers to the session's first id, so `Record.agent_session` changes only when that process
ends. The chat's own folder never changes this way: the person chose it, and the policy and the sandbox are measured
from it.
"""

from __future__ import annotations

import os
from pathlib import Path
from sqlite3 import Connection

from acpmux.agents.catalog import Spec
from acpmux.agents.reports import session_reports
from acpmux.chats.change import Change
from acpmux.chats.prompts import prefaces
from acpmux.folders.diff import baseline
from acpmux.folders.git import siblings
from acpmux.folders.sync.protocol import names
from acpmux.store.chats import Record
from acpmux.store.own_sessions import OwnSessions
from acpmux.wire.framing import Json

CLEARED = "memory.cleared"
"""The reason of the note that marks where the agent's present conversation begins."""


def follow(db: Connection, change: Change, spec: Spec, params: Json) -> bool:
    """Record what a notification says of the agent's session and folder. Returns whether it is such a report."""
    found = list(session_reports.read(spec.reports, params))
    for reported in found:
        if reported.session and reported.session != change.record.real_session:
            _follow_session(db, change, reported.session)
        if reported.folder and names.can_exist(reported.folder):
            path = os.path.normpath(os.path.join(session_folder(change.record), os.path.expanduser(reported.folder)))
            _follow_folder(change, path)
            if reported.binds:
                _bind(change, path)
    return bool(found)


def _follow_session(db: Connection, change: Change, session: str) -> None:
    # Sync this commit. Otherwise, after a power cut, the chat would wake with the conversation that it had left.
    change.synced = True
    change.update(continued_in=session, recap=None, memory="native", notice=prefaces.INTRODUCTION)
    change.writes.append(lambda: OwnSessions(db).add(session))
    message = f"{change.record.agent} began a new conversation, and no longer knows what came before."
    change.log("note", {"reason": CLEARED, "message": message, "agentSessionId": session})


def _follow_folder(change: Change, folder: str) -> None:
    """Record that the agent entered or left a worktree. A `cd` within one, or out of the repository, is neither."""
    record = change.record
    top = siblings.top_of(folder)
    if not top or top == record.entered:
        return
    if _may_enter(record, top):
        change.update(entered=top)
        change.note("worktree.entered", f"{record.agent} now works in {top}. A diff or a move follows it there.")
    elif record.entered and top == siblings.top_of(record.cwd):
        change.update(entered=None)
        message = f"{record.agent} works in {record.cwd} again."
        if os.path.isdir(record.entered):
            message += f" What it did in {record.entered} stays there."
        change.note("worktree.left", message)


def _bind(change: Change, path: str) -> None:
    """Record the only folder in which the agent will open its session from now on."""
    # Sync this commit. Otherwise, after a power cut, the session would be opened in its old folder and count as lost.
    change.synced = True
    change.update(bound_to=path)
    followed = folder(change.record)
    project = siblings.top_of(followed) or os.path.realpath(followed)
    if not Path(os.path.realpath(path)).is_relative_to(project):
        what = f"{change.record.agent} now works in {path}, outside the chat's project"
        change.note("folder.left", f"{what}. A diff or a move covers only {followed}, until you set the chat's cwd.")


def _may_enter(record: Record, top: str) -> bool:
    """Whether acpmux follows the agent into the working copy at `top`.

    It must be a worktree of the chat's own repository. Otherwise an agent could have any folder read out by a diff, or
    sent to another machine.
    """
    if record.sandboxed and not Path(top).is_relative_to(record.sandbox_folder or record.cwd):
        return False
    own = siblings.top_of(record.cwd)
    return own is not None and siblings.are_siblings(top, own)


def settle(change: Change) -> None:
    """Make the agent's next process open the session that the last one really had. Call this when that one is gone."""
    if change.record.continued_in:
        change.update(agent_session=change.record.continued_in, continued_in=None)


def folder(record: Record) -> str:
    """The folder that the agent works in. A worktree is checked each time: it can be removed or swapped for a link."""
    if record.entered and _may_enter(record, record.entered):
        return record.entered
    return record.cwd


def session_folder(record: Record) -> str:
    """The folder to open the agent's session with."""
    if record.bound_to and os.path.isdir(record.bound_to):
        return record.bound_to
    return folder(record)


def baseline_name(state: str, record: Record, working_in: str) -> str:
    """The name of the baseline that the agent's folder is compared with. This blocks, and may make that baseline."""
    if working_in == record.cwd:
        return record.id
    name = f"{record.id}.entered"
    baseline.take_from_history(state, name, working_in, record.created_at)
    return name
