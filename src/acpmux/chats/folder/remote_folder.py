"""Which folder a chat that another machine started may work in.

In such a chat, Claude Code drops empty placeholder files into its folder, which break tools in every checkout below. So
the folder must be in a git checkout or below the temporary folder, or be a scratch folder made for the chat.
"""

from __future__ import annotations

import os
import tempfile
from pathlib import Path, PurePath

from acpmux.wire.errors import AcpmuxError

_SCRATCH = "acpmux-remote-"


def make_scratch() -> str:
    """Make an empty temporary folder for a chat that was given none."""
    try:
        return os.path.realpath(tempfile.mkdtemp(prefix=_SCRATCH))
    except OSError as error:
        raise AcpmuxError(
            "folder.missing", f"Cannot make a scratch folder: {error}. Give a folder with --cwd."
        ) from None


def refusal(folder: PurePath, temp: PurePath, *, in_work_tree: bool, for_new_chat: bool = True) -> AcpmuxError | None:
    """The error for a folder that an agent which drops placeholders may not work in, or None.

    Both paths have their symlinks resolved. Another chat's scratch folder is refused too.
    """
    below_temp = folder.relative_to(temp).parts if folder.is_relative_to(temp) else ()
    if in_work_tree or (below_temp and not below_temp[0].startswith(_SCRATCH)):
        return None
    way_out = f"Choose a folder in a git checkout, or one below {temp}."
    if for_new_chat:
        way_out = f"Give --cwd a folder in a git checkout, or one below {temp}; with no --cwd you get a new one there."
    return AcpmuxError(
        "remote.cwd_not_checkout",
        f"{folder} is neither in a git checkout nor a scratch folder. Started from another machine, Claude Code hides "
        "its key from its commands, and in that mode it drops empty package.json, lockfiles and .env files into its "
        f"folder, which breaks tools in every checkout below it. {way_out}",
    )


def check(cwd: str, *, for_new_chat: bool = True) -> None:
    """Raise the `refusal` of a folder on this machine, if it has one."""
    folder = Path(os.path.realpath(cwd))
    temp = Path(os.path.realpath(tempfile.gettempdir()))
    in_work_tree = any(os.path.exists(above / ".git") for above in (folder, *folder.parents))
    if error := refusal(folder, temp, in_work_tree=in_work_tree, for_new_chat=for_new_chat):
        raise error
