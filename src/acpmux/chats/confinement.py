"""Which chats are sandboxed: those that the person asks for, and all that descend from one."""

from __future__ import annotations

import os
from pathlib import Path

from msgspec.structs import replace

from acpmux.chats.family import Parent
from acpmux.store.chats import Record
from acpmux.wire import params
from acpmux.wire.errors import AcpmuxError


def applied(record: Record, new: params.New, parent: Parent | None) -> Record:
    """Returns a new chat's record with its sandbox settings.

    The child of a sandboxed chat gets the same sandbox folder as its parent. One further down would not be safe, since
    the parent could replace it with a link to anywhere.
    """
    if not parent or not parent.sandboxed:
        return replace(record, sandboxed=new.sandbox)
    if new.worktree:
        raise _refused("A worktree lies outside that. Leave out --worktree.")
    if not record.cwd:  # a scratch folder, which holds nothing of anyone's
        return replace(record, sandboxed=True)
    if not parent.sandbox_folder:
        raise _refused("It writes nothing on this machine. Leave out --cwd, for a scratch folder.")
    cwd = os.path.realpath(record.cwd)
    if not Path(cwd).is_relative_to(parent.sandbox_folder):
        raise _refused(f"Give --cwd a folder in {parent.sandbox_folder}, not {record.cwd}")
    return replace(record, cwd=cwd, sandboxed=True, sandbox_folder=parent.sandbox_folder)


def _refused(why: str) -> AcpmuxError:
    return AcpmuxError("caller.refused", f"A sandboxed chat's child works only where that chat may write. {why}")
