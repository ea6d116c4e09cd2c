"""Which folder a path means, and where this machine has a folder. All of it is cheap, and blocks."""

from __future__ import annotations

import hashlib
import itertools
import os
import re
from collections.abc import Iterator

from acpmux.folders import ledger, renames
from acpmux.folders.git.repository import is_work_tree
from acpmux.folders.sync.protocol import names
from acpmux.wire import macos
from acpmux.wire.errors import invalid

_NUMBER = r"(-\d+)?"
"""Matches the number that ends the name of a folder's second and later copies."""


def check_absolute(path: str) -> None:
    if not names.can_exist(path) or not os.path.isabs(path):
        raise invalid(f"Give the folder as an absolute path: {path!r}")


def root_of(path: str) -> str:
    """The real path of the working copy around `path`, or of `path` itself outside git."""
    check_absolute(path)
    if os.path.normpath(path.lstrip("/") or ".").split("/")[0] == "..":
        raise invalid(f"This path climbs out of the file system. Give the folder's own path: {path}")
    folder = os.path.realpath(os.path.normpath(path))
    refuse_too_wide(folder)
    macos.check_privacy(folder)
    if not os.path.isdir(folder):
        raise invalid(f"There is no such folder: {path}")
    if ".git" in folder.split("/"):
        folder = (folder + "/").partition("/.git/")[0] or "/"
        refuse_too_wide(folder)
    top = folder
    # A home folder that is under git, for its dotfiles, does not make one project out of everything in it.
    while not _is_too_wide(top):
        if is_work_tree(top):
            return top
        top = os.path.dirname(top)
    return folder


def identify(state: str, root: str) -> str | None:
    """The folder's id, if it has been sent from here or has landed here."""
    renames.follow(state, root := os.path.realpath(root))
    record = ledger.read(ledger.folder_for(state, root))
    return record["id"] if record and record["ancestors"] else None


def locate(state: str, folder_id: str) -> str | None:
    """Where this machine has the folder. The person's own copy goes before one that landed under ~/work."""
    return next((path for path in known_paths(state, folder_id) if os.path.isdir(path)), None)


def known_paths(state: str, folder_id: str) -> list[str]:
    records = [record for record in ledger.records(state) if record["id"] == folder_id and record["ancestors"]]
    is_copy = re.compile(rf"{_suffix(folder_id)}{_NUMBER}$").search

    def rank(record: ledger.FolderRecord) -> tuple[bool, float]:
        if is_copy(record["path"]):  # fetching the work of an old copy must not make it the one that syncs use
            return True, -record.get("received", 0)
        return False, -record["used"]

    records.sort(key=rank)
    return [renames.present_path(state, record["path"]) for record in records]


def landing(name: str, folder_id: str) -> str:
    return os.path.join(os.path.realpath(os.path.expanduser("~/work")), name + _suffix(folder_id))


def is_landing(record: ledger.FolderRecord) -> bool:
    """Whether acpmux chose the folder's place, so that it is a copy and not the person's own folder."""
    return bool(record["id"]) and _is_place_for(record["path"], record["name"], record["id"])


def _is_place_for(path: str, name: str, folder_id: str) -> bool:
    return bool(re.fullmatch(re.escape(landing(name, folder_id)) + _NUMBER, path))


def copies(state: str, name: str, folder_id: str) -> list[str]:
    """The folder's copies under ~/work, the one that a sync last landed in first."""
    known = known_paths(state, folder_id)
    return [path for path in known if _is_place_for(path, name, folder_id) and os.path.isdir(path)]


def places_for_copies(name: str, folder_id: str) -> Iterator[str]:
    """Every place that a copy can have, in the order in which they are taken."""
    yield (first := landing(name, folder_id))
    yield from (f"{first}-{number}" for number in itertools.count(2))


def _suffix(folder_id: str) -> str:
    """The end of a copy's name. It is a hash of the folder's id, since whoever knows the id can ask to sync with it."""
    return "-" + hashlib.sha256(folder_id.encode()).hexdigest()[:8]


def refuse_too_wide(folder: str) -> None:
    if folder == "/":
        raise invalid("The root folder cannot be synced. Choose a project's folder.")
    if _is_too_wide(folder):
        raise invalid(f"The home folder cannot be synced, nor one that holds it. Choose a project's folder: {folder}")


def _is_too_wide(folder: str) -> bool:
    return (os.path.realpath(os.path.expanduser("~")) + "/").startswith(folder.rstrip("/") + "/")
