"""The method that says what changed in a chat's folder."""

from __future__ import annotations

import asyncio
import os
from contextlib import suppress

from acpmux import git_runner
from acpmux.agents import code_files
from acpmux.chats.chat import folder_gone
from acpmux.chats.process import real_session
from acpmux.chats.process.sandbox_git import SandboxGit
from acpmux.daemon.context import Context, Handlers
from acpmux.folders.cleanup.rebuildable import FOLDERS
from acpmux.folders.diff import changes
from acpmux.folders.sync.protocol import names
from acpmux.git_runner import GitError
from acpmux.wire import link
from acpmux.wire.errors import invalid
from acpmux.wire.methods import diff as diff_methods

handlers = Handlers()


def _unlisted_code_files(found: changes.Changes, began: float) -> list[str]:
    """A note that names the new or changed files which run code and are not in the diff, as ignored ones are not."""
    listed = {file["path"] for file in found.files}
    touched = [path for path in code_files.touched_since(found.root, began, FOLDERS) if path not in listed]
    with suppress(GitError):  # What git tracks has been compared, whatever its time says.
        if touched and not found.more_files:
            tracked = set(git_runner.run(git_runner.SYNC, found.root, "ls-files", "-z").stdout.split("\0"))
            touched = [path for path in touched if path not in tracked]
    if not touched:
        return []
    shown = os.fsencode(", ".join(touched)).decode(errors="replace")
    return [f"These files can run code, and were made or changed since the chat began, but are not shown: {shown}"]


@handlers.add(diff_methods.DIFF)
async def diff(ctx: Context, p: diff_methods.ReadDiff) -> diff_methods.Diff:
    chat = ctx.chat(p.session_id)
    record = chat.record
    paths = list(map(os.path.normpath, p.paths))
    for path in paths:
        if not names.can_exist(path) or path.split("/")[0] in ("", ".."):
            raise invalid(f"Give a path from the top of the chat's folder, such as src/app.py, not {path}")
    if not os.path.isdir(record.cwd):
        raise folder_gone(record)
    state = ctx.host.home.state
    folder = real_session.folder(record)
    await SandboxGit(chat, ctx.host).exchange(disarm=not chat.state.turn)
    start = await asyncio.to_thread(real_session.baseline_name, state, record, folder)
    where = (state, start, folder, record.created_at)
    found = await asyncio.to_thread(changes.since_start, *where, paths, patches=p.patches, base=record.base)
    found.notes.extend(await asyncio.to_thread(_unlisted_code_files, found, record.created_at))
    if folder != record.cwd:
        found.notes.append(f"This is the worktree that the agent went into. {record.cwd} is not compared.")
    return {
        "sessionId": record.id,
        "machine": link.LOCAL,
        "root": found.root,
        "files": found.files,
        "moreFiles": found.more_files,
        "commits": found.commits,
        "notes": found.notes,
    }
