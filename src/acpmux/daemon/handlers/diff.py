"""The method that says what changed in a chat's folder."""

from __future__ import annotations

import asyncio
import os

from acpmux.chats.chat import folder_gone
from acpmux.chats.process import real_session
from acpmux.daemon.context import Context, Handlers
from acpmux.folders.diff import changes
from acpmux.folders.sync.protocol import names
from acpmux.wire import link
from acpmux.wire.errors import invalid
from acpmux.wire.methods import diff as diff_methods

handlers = Handlers()


@handlers.add(diff_methods.DIFF)
async def diff(ctx: Context, p: diff_methods.ReadDiff) -> diff_methods.Diff:
    record = ctx.chat(p.session_id).record
    paths = list(map(os.path.normpath, p.paths))
    for path in paths:
        if not names.can_exist(path) or path.split("/")[0] in ("", ".."):
            raise invalid(f"Give a path from the top of the chat's folder, such as src/app.py, not {path}")
    if not os.path.isdir(record.cwd):
        raise folder_gone(record)
    state = ctx.host.home.state
    folder = real_session.folder(record)
    start = await asyncio.to_thread(real_session.baseline_name, state, record, folder)
    where = (state, start, folder, record.created_at)
    found = await asyncio.to_thread(changes.since_start, *where, paths, patches=p.patches, base=record.base)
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
