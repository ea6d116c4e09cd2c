"""The repositories of one sandbox folder, and their private git folders. Everything here blocks.

All agents that write the folder share these, so a parent and its child see each other's commits at once. They are made
when the first agent starts, and removed when the last has ended and its work is in the real repositories. All of this
is on disk under a lock, so a new daemon goes on where the last one stopped.
"""

from __future__ import annotations

import fcntl
import json
import os
import re
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from acpmux.agents.sandbox import repository
from acpmux.agents.sandbox.git import strays
from acpmux.agents.sandbox.git.exchange import Damaged
from acpmux.agents.sandbox.git.private_folder import PrivateFolder, key_of, save
from acpmux.agents.sandbox.repository import GitFolders
from acpmux.git_runner import GitError

_LAST_TRIES = 5
_RENEWED = "After `acpmux stop`, the agent's next start has a new one."


class _Record(Struct):
    users: set[str] = set()
    """The chats whose agents run in the folder."""
    known: dict[str, str] = {}
    """The git folders that were there before those agents, as `strays.find` gives them."""
    work_trees: list[tuple[str, str, str]] = []
    """The `GitFolders` of each work tree that has a private git folder."""


class Repositories:
    """One folder's repositories. Each method that changes something adds to `notes` what the person should be told."""

    def __init__(self, state: str, folder: Path, jail: Callable[[], list[str]]) -> None:
        """`jail` gives the start of a bubblewrap command that shows git and nothing of the person's."""
        self._folder = folder
        self._all = Path(state, "sandbox-git")
        self._place = self._all / key_of(folder)
        self._file = self._place / "record.json"
        self._jail = jail
        self.obstacles: list[str] = []
        """What has kept commits in the sandbox during this object's exchanges, each with its way out."""

    @contextmanager
    def _locked(self) -> Iterator[_Record]:
        self._place.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(self._place, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield msgspec.convert(json.loads(self._file.read_bytes()), _Record) if self._file.exists() else _Record()
        finally:
            os.close(descriptor)

    def _private(self, record: _Record) -> list[PrivateFolder]:
        return [PrivateFolder(GitFolders(*map(Path, paths)), self._place) for paths in record.work_trees]

    def enter(self, chat_id: str, outer: GitFolders | None, notes: list[str]) -> tuple[list[PrivateFolder], list[Path]]:
        """Get ready for a chat's agent. Gives the private git folders, and all the real ones in the folder.

        `outer` is the repository that holds the folder. Raises GitError or OSError.
        """
        with self._locked() as record:
            if not record.users:
                self._settle(record, notes)
                self._survey(record, outer)
            record.users.add(chat_id)
            save(self._file, record)
            private = self._private(record)
            for folder in private:
                if not folder.exists():
                    folder.create()
            self._exchange(record, notes)
            return private, list(map(Path, record.known))

    def _survey(self, record: _Record, outer: GitFolders | None) -> None:
        record.known = strays.find(self._folder)
        for found in filter(None, [outer, *inner_repositories(self._folder, record.known)]):
            paths = (str(found.top), str(found.own), str(found.shared))
            record.known[str(found.shared)] = str(found.shared)
            if paths not in record.work_trees and (found == outer or repository.is_readable(found)):
                record.work_trees.append(paths)

    def exchange(self, notes: list[str], *, disarm: bool) -> None:
        """Bring each private git folder into step with its real one, if an agent runs or has left work behind."""
        if not self._file.exists():
            return
        with self._locked() as record:
            if not record.users:
                self._settle(record, notes)
                return
            if disarm:
                disarm_new(self._folder, record.known, notes)
            self._exchange(record, notes)

    def settle(self, notes: list[str]) -> None:
        """Bring across the work that ended agents have left behind. While an agent runs, its exchanges do that."""
        if not self._file.exists():
            return
        with self._locked() as record:
            if not record.users:
                self._settle(record, notes)

    def _exchange(self, record: _Record, notes: list[str]) -> None:
        for folder in self._private(record):
            try:
                folder.exchange(self._jail, notes)
            except Damaged as error:
                notes.append(f"The sandbox's git folder for {folder.real.top} is damaged: {error}. {_RENEWED}")
            except (GitError, OSError) as error:
                notes.append(_not_yet(folder, error))
                self.obstacles.append(_obstacle(folder, error))

    def leave(self, chat_id: str, notes: list[str]) -> None:
        """Bring across what a chat's agent, which has ended, did last."""
        if not self._file.exists():
            return
        with self._locked() as record:
            if chat_id not in record.users:
                return
            disarm_new(self._folder, record.known, notes)
            record.users.remove(chat_id)
            if record.users:
                self._exchange(record, notes)
                save(self._file, record)
            else:
                self._settle(record, notes)

    def _settle(self, record: _Record, notes: list[str]) -> None:
        """Remove each private git folder whose work has come across. No agent may be using them."""
        for paths, folder in zip(list(record.work_trees), self._private(record), strict=True):
            if not folder.exists() or self._finish(folder, notes):
                record.work_trees.remove(paths)
                folder.remove()
        if record.work_trees:
            save(self._file, record)
        else:
            self._file.unlink(missing_ok=True)

    def _finish(self, folder: PrivateFolder, notes: list[str]) -> bool:
        """Make a folder's last exchange. False if that must be tried again later."""
        for tries_left in reversed(range(_LAST_TRIES)):
            try:
                if not folder.real.own.exists():
                    raise Damaged("the repository is no longer there")
                folder.exchange(self._jail, notes, is_last=True)
                return True
            except Damaged as error:
                kept = self._all / f"kept-{folder.place.name}-{time.time_ns()}"
                folder.place.rename(kept)
                notes.append(
                    f"The last commits in {folder.real.top} could not leave the sandbox: {error}. Its files "
                    f"are as the agent left them. The sandbox's git folder is kept in {kept}; run no git there."
                )
                return True
            except (GitError, OSError) as error:
                if tries_left:  # An editor's git may hold a lock for a moment.
                    time.sleep(0.2)
                else:
                    notes.append(_not_yet(folder, error))
                    give_up = f"To give them up instead, run `rm -rf {shlex.quote(str(folder.place))}` first."
                    self.obstacles.append(f"{_obstacle(folder, error)} {give_up}")
        return False


def inner_repositories(folder: Path, known: dict[str, str]) -> list[GitFolders]:
    """The repositories whose work trees lie below `folder`. `known` is what `strays.find` gave for it."""
    tops = [Path(path).parent for path in known if os.path.basename(path) == ".git"]
    return list(filter(None, (repository.around(top) for top in tops if top != folder)))


def disarm_new(folder: Path, known: dict[str, str], notes: list[str]) -> None:
    """Disarm the repositories that have appeared since `strays.find` gave `known`, and add a note that names them."""
    renamed = list(strays.disarm(folder, known))
    if renamed:
        notes.append(
            f"A repository that is new in the sandbox could have made your git run its programs. These now end in "
            f".disarmed, and you can rename them back if you trust them: {', '.join(renamed[:10])}"
        )


def _cause(error: Exception) -> str:
    """Git's words for an error, without the paragraph of advice that it adds to those about a lock."""
    lock = re.search(r"Unable to create '(.*\.lock)': File exists", str(error))
    if lock:
        return f"{lock[1]} is in the way, and can be deleted if no git is running there"
    return str(error).rstrip(".")


def _obstacle(folder: PrivateFolder, error: Exception) -> str:
    return f"The sandbox's commits cannot reach {folder.real.top}: {_cause(error)}. Mend that, and try again."


def _not_yet(folder: PrivateFolder, error: Exception) -> str:
    return (
        f"Git in the sandbox and in {folder.real.top} are out of step: {_cause(error)}. Nothing is lost. When that is "
        "mended, `acpmux diff` or the next prompt brings the commits across."
    )
