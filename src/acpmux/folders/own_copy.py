"""Whether a chat that arrives may work in a copy of its folder that is here already, or needs one of its own.

The existing copy may hold the work of a chat that was removed, or that has nothing to do with this one. A chat that
landed there would take that work home with it.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable

from acpmux.folders.failures import examples, printable
from acpmux.folders.merging.outcome import ref_in_words
from acpmux.folders.snapshot import Snapshot, differing, prefixes, repository_of, stash_ids
from acpmux.folders.sync.scan import Scan


class Unsuitable(Exception):
    """An existing copy will not do for the arriving chat. The argument says why, as the end of a sentence."""


def is_in_use(root: str, chat_folders: Iterable[str]) -> bool:
    return any(f"{os.path.realpath(folder)}/".startswith(f"{root}/") for folder in chat_folders)


def check(scan: Scan, result: Snapshot, theirs: Snapshot, *, in_use: bool) -> None:
    """Raise Unsuitable unless the chat may work in the scanned copy. `result` is what the copy would become."""
    if in_use:
        was, now = (side.get("head:", {}).get("HEAD") for side in (scan.snapshot, result))
        if was != now:
            raise Unsuitable("a chat works there on another branch")
    elif extra := _beyond(result, theirs):
        raise Unsuitable(f"it has work that the arriving folder lacks ({examples(extra)})")
    elif any(os.path.exists(f"{git.own_folder}/index.lock") for git in scan.gits.values()):
        raise Unsuitable("git has locked its index")


def _beyond(result: Snapshot, theirs: Snapshot) -> list[str]:
    """What the merged result has that did not come from the sender, in words."""
    found = []
    for prefix in prefixes(result):
        merged, sent = repository_of(result, prefix), repository_of(theirs, prefix)
        if not sent["head"]:
            found.append(f"the repository in {prefix or './'}")
            continue
        tips = {None, *sent["refs"].values()}
        names = [name for name in differing(merged["refs"], sent["refs"]) if not name.startswith("refs/remotes/")]
        refs = [f"commits on {ref_in_words(name, prefix)}" for name in names if merged["refs"].get(name) not in tips]
        found += refs
        if not refs and merged["head"] != sent["head"]:
            found.append("what git has checked out")
        if not refs and merged["index"] != sent["index"]:
            found.append("staged changes")
        dropped = theirs.get("dropped", {})
        stashed = stash_ids(merged["stash"]) - stash_ids(sent["stash"])
        if any(f"{prefix}.git/stash/{commit}" not in dropped for commit in stashed):
            found.append("a stash")
    return found + [path for path in differing(result["files"], theirs["files"]) if path not in theirs["hidden"]]


def passed_over(root: str, why: str) -> str:
    """The receipt's sentence about a copy that was left alone, with the command that fetches its work."""
    pull = f"acpmux sync pull --copy {shlex.quote(root)} --worktree other"
    return printable(
        f"The copy in {root} is left as it is, because {why.rstrip('.')}. In the original folder, `{pull}` fetches it."
    )
