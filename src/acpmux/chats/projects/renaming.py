"""Lets a project keep its rules and its trust when its folder is renamed, or moved on the same disk.

Both are stored under the path of the project's root. So each root is also remembered by its creation id, which a rename
keeps and which no file in a folder can claim. Call all this on the daemon's loop, outside any transaction.
"""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path, PurePath

from msgspec.structs import replace

from acpmux.chats.host import Host
from acpmux.folders import disk, projects
from acpmux.store.database import StoreUnavailable
from acpmux.store.project_roots import ProjectRoots, SeenRoot, is_vacant, rebased
from acpmux.store.trust import TrustedFiles

_WITNESSES_PER_FOLDER = 12


def root_of(host: Host, folder: str) -> str:
    """The root of a folder's project. If that has been renamed, its rules and trust are at the new path on return."""
    root = projects.root_of(folder)
    # The folders around it count too, since their deny and ask rules hold in this one.
    for around in reversed(Path(root).parents):
        _recognise(host, str(around), remember=False)
    _recognise(host, root, remember=True)
    return root


def _creation_id(folder: str) -> str:
    with suppress(OSError):
        if not is_vacant(folder):
            return disk.creation_id(folder)
    return ""


def _witnesses(root: str, creation_id: str) -> list[str]:
    """Facts about some of a folder's files, if its creation id is only an inode number, which a new folder can get."""
    _, _, generation = creation_id.partition(":")
    if generation.strip("0"):
        return []
    found = []
    for folder in (root, os.path.join(root, ".git")):
        with suppress(OSError):
            for name in sorted(os.listdir(folder))[:_WITNESSES_PER_FOLDER]:
                status = os.lstat(os.path.join(folder, name))
                found.append(f"{status.st_ino}:{status.st_ctime_ns}")
    return found or ["empty"]


def _recognise(host: Host, root: str, *, remember: bool) -> None:
    """Follow a rename of this very folder. One that was not seen before is stored only with `remember`."""
    creation_id = _creation_id(root)
    roots = ProjectRoots(host.db)
    seen = roots.get(creation_id)
    if not creation_id or not (seen or remember):
        return
    now = SeenRoot(root, _witnesses(root, creation_id))
    if seen and seen.path == root:
        now = replace(now, former_paths=seen.former_paths)
    elif seen and _creation_id(seen.path) == creation_id:  # one folder is mounted at two paths
        return
    elif seen and (not now.witnesses or {*now.witnesses} & {*seen.witnesses} - {"empty"}):
        _carry_over(host, seen.path, root)
        now = replace(now, former_paths=[path for path in (*seen.former_paths, seen.path) if path != root])
    if now != seen:
        with suppress(StoreUnavailable), host.db.transaction(synced=False):  # on a full disk, it is stored next time
            roots.put(creation_id, now)


def _carry_over(host: Host, old: str, new: str) -> None:
    """Give the projects at and below `new` what those at and below `old` had. Repeating this does no harm.

    If another folder has taken the old path, as a fresh clone would, that one keeps the rules and the trust as well.
    """
    is_moved = is_vacant(old)

    def was_there(project: str | None, daemon_id: str | None) -> bool:
        return project is not None and daemon_id is None and PurePath(project).is_relative_to(old)

    stored = host.rules.own()
    present = {(rule.effect, rule.pattern, rule.project) for rule in stored if not rule.daemon_id}
    for rule in stored:
        if not was_there(rule.project, rule.daemon_id):
            continue
        project = rebased(str(rule.project), old, new)
        if (rule.effect, rule.pattern, project) not in present:
            host.rules.put([replace(rule, project=project, id=rule.id if is_moved else os.urandom(4).hex())])
        elif is_moved:
            host.rules.remove([rule])
    trusted = TrustedFiles(host.db)
    for file in trusted.all():
        if was_there(file.project, file.daemon_id):
            carried = replace(file, project=rebased(file.project, old, new), path=rebased(file.path, old, new))
            trusted.add(carried, alone=False)
            if is_moved:
                trusted.remove([file])
    if is_moved:
        host.project_renamed.emit(old, new)
