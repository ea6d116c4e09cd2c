"""The few file system operations that the standard library does not make safe by itself."""

from __future__ import annotations

import errno
import fcntl
import os
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress

from acpmux.folders.snapshot import parents
from acpmux.store import flushing

_GET_GENERATION = 0x80087601  # FS_IOC_GETVERSION
_FEW = 200


def write_whole(path: str, data: bytes, *, durable: bool = True) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(temporary := f"{path}.{os.getpid()}.tmp", "wb") as file:
        file.write(data)
    if durable:
        flush(temporary)
    os.replace(temporary, path)
    if durable:
        flush(os.path.dirname(path))


def read_or_none(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None


def flush(path: str, *, is_last: bool = True) -> None:
    with suppress(OSError):  # some file systems cannot, for a folder
        flushing.flush(path, is_last=is_last)


def flush_all(paths: Sequence[str], disk: str) -> None:
    if len(paths) > _FEW:
        flush_disk(disk)
        return
    present = [path for path in paths if os.path.exists(path) and not os.path.islink(path)]
    for path in present:
        flush(path, is_last=path == present[-1])


def flush_disk(path: str) -> None:
    if sys.platform == "linux":
        import ctypes

        descriptor = os.open(path, os.O_RDONLY)
        ctypes.CDLL(None).syncfs(descriptor)
        os.close(descriptor)
    else:
        os.sync()
        flush(path)


def remove_tree(path: str) -> None:
    if os.path.lexists(path):
        import shutil

        shutil.rmtree(path, ignore_errors=True)


def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


def names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def nearest(path: str) -> str:
    """The path, or the closest folder above it that exists."""
    while not os.path.isdir(path):
        path = os.path.dirname(path)
    return path


def can_rename(one: str, other: str) -> bool:
    """Between two folders. A bind mount has the same device, and Linux says EXDEV even for a missing file."""
    try:
        os.rename(os.path.join(one, ".acpmux-absent"), os.path.join(other, ".acpmux-absent"))
    except OSError as error:
        if error.errno == errno.EXDEV:
            return False
    return os.stat(one).st_dev == os.stat(other).st_dev


def creation_id(folder: str) -> str:
    """A value that tells a folder from a later one at the same path, and that a rename does not change.

    The inode alone is not enough, since inodes are used again.
    """
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        found = os.fstat(descriptor)
        generation = str(getattr(found, "st_birthtime", ""))
        if sys.platform == "linux":
            with suppress(OSError):
                generation = fcntl.ioctl(descriptor, _GET_GENERATION, bytes(8))[:4].hex()
        return f"{found.st_ino}:{generation}"
    finally:
        os.close(descriptor)


def git_creation_id(folder: str) -> str:
    """The `creation_id` of a working copy's own git folder, or "" if there is none.

    A linked worktree's .git is a file that git rewrites at will, so the folder that it points at is used.
    """
    path = f"{folder}/.git"
    try:
        if os.path.isfile(path):
            pointer = os.fsdecode(read_or_none(path) or b"").removeprefix("gitdir: ").rstrip("\r\n")
            path = os.path.join(folder, pointer)
        return creation_id(path) if os.path.lexists(f"{path}/HEAD") else ""
    except OSError:
        return ""


def blocker(root: str, path: str) -> str | None:
    """The first of the path's parents that is a link or a file."""
    for parent in reversed(list(parents(path))):
        try:
            if not stat.S_ISDIR(os.lstat(f"{root}/{parent}").st_mode):
                return parent
        except FileNotFoundError:
            break
    return None


def folding(folder: str) -> tuple[bool, bool]:
    """Whether this folder's disk takes names that differ by case, and by Unicode form, for one name."""
    stem = os.path.join(folder, f"probe-{os.getpid()}-")
    with open(probe := stem + "a\u00e9", "wb"):
        found = os.path.lexists(stem + "A\u00e9"), os.path.lexists(stem + "ae\u0301")
    os.unlink(probe)
    return found
