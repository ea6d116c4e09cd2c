"""Reading and writing files in a git folder that an agent can change. No link below that folder is followed."""

from __future__ import annotations

import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_OPERATION_FILES = (
    *("MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "MERGE_AUTOSTASH", "SQUASH_MSG"),
    *("ORIG_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD"),
)
_OPERATION_FOLDERS = ("rebase-merge", "rebase-apply", "sequencer")
_STATE_FILES = ("HEAD", "index", "packed-refs", "logs/refs/stash", *_OPERATION_FILES)
_STATE_FOLDERS = ("refs", "reftable", *_OPERATION_FOLDERS)


@contextmanager
def _opened_folder(path: str | Path, parent: int | None = None) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _open(folder: int, name: str) -> BinaryIO:
    """Open a regular file for reading. Raises OSError for anything else, without waiting on a pipe."""
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(f"{name} is not a file")
    return open(descriptor, "rb")


def read(folder: int, name: str) -> str | None:
    """The text of a regular file in an open folder, or None if there is none."""
    with suppress(OSError), _open(folder, name) as file:
        return os.fsdecode(file.read())
    return None


def create(folder: int, name: str, text: str) -> None:
    """Write a file that does not exist yet."""
    with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder), "wb") as file:
        file.write(os.fsencode(text))


def walk(top: str | Path, parent: int | None = None) -> Iterator[tuple[str, list[str], list[str], int]]:
    """Like `os.fwalk`, but empty if `top` cannot be opened."""
    with suppress(OSError):
        yield from os.fwalk(os.fspath(top), dir_fd=parent)


def stash_commits(git_folder: Path) -> list[str]:
    """The commit of each stash, newest first, from the file in which git logs them."""
    with suppress(FileNotFoundError), _opened_folder(git_folder / "logs") as logs, _opened_folder("refs", logs) as refs:
        entries = [line.split(" ") for line in (read(refs, "stash") or "").split("\n")]
        return [words[1] for words in reversed(entries) if len(words) > 1]
    return []


def read_operation(git_folder: Path) -> dict[str, str]:
    """The files in which git keeps an unfinished merge, rebase or cherry-pick, by their paths in the git folder."""
    with _opened_folder(git_folder) as top:
        found = {name: read(top, name) for name in _OPERATION_FILES}
        for folder_name in _OPERATION_FOLDERS:
            with suppress(OSError), _opened_folder(folder_name, top) as folder:
                found |= {f"{folder_name}/{name}": read(folder, name) for name in os.listdir(folder)}
    return {path: text for path, text in found.items() if text is not None}


def write_operation(git_folder: Path, operation: dict[str, str]) -> None:
    """Replace the files that `read_operation` reads."""
    with _opened_folder(git_folder) as top:
        for name in _OPERATION_FILES:
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=top)
        for name in _OPERATION_FOLDERS:
            with suppress(FileNotFoundError):
                shutil.rmtree(name, dir_fd=top)
        for path, text in operation.items():
            folder_name, _, name = path.rpartition("/")
            with suppress(FileExistsError):
                os.mkdir(folder_name or ".", dir_fd=top)
            with _opened_folder(folder_name or ".", top) as folder:
                create(folder, name, text)


def fingerprint(*git_folders: Path) -> str:
    """A digest that changes when the refs, index or operation in one of these git folders do. It runs no git."""
    digest = hashlib.sha256()
    for git_folder in git_folders:
        paths = [str(git_folder / name) for name in _STATE_FILES]
        for name in _STATE_FOLDERS:
            paths += [f"{folder}/{file}" for folder, _, files, _ in walk(git_folder / name) for file in files]
        for path in sorted(paths):
            with suppress(OSError):
                found = os.lstat(path)
                digest.update(repr((path, found.st_ino, found.st_size, found.st_ctime_ns)).encode())
    return digest.hexdigest()


def copy_lfs_objects(private: Path, shared: Path) -> None:
    """Copy the LFS objects that the real repository lacks. Each is filed under the digest of what was really read."""
    with suppress(FileNotFoundError, NotADirectoryError), _opened_folder(private / "lfs") as lfs:
        for _, _, names, folder in walk("objects", lfs):
            for name in names:
                if len(name) == 64 and not _lfs_path(shared, name).exists():
                    _copy_lfs_object(folder, name, shared)


def _lfs_path(shared: Path, digest: str) -> Path:
    return shared / "lfs/objects" / digest[:2] / digest[2:4] / digest


def _copy_lfs_object(folder: int, name: str, shared: Path) -> None:
    (shared / "lfs").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=shared / "lfs") as scratch, _open(folder, name) as source:
        with open(Path(scratch, name), "w+b") as copy:
            shutil.copyfileobj(source, copy)
            copy.seek(0)
            target = _lfs_path(shared, hashlib.file_digest(copy, "sha256").hexdigest())
            os.fsync(copy.fileno())
        target.parent.mkdir(parents=True, exist_ok=True)
        os.replace(copy.name, target)
