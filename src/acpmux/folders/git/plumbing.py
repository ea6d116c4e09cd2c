"""git's plumbing on one repository, as syncs, diffs and restores use it."""

from __future__ import annotations

import os
from collections.abc import Container, Iterable
from contextlib import AbstractContextManager
from functools import cached_property
from typing import IO

from acpmux import git_runner
from acpmux.git_runner import GitError, lines_of


class Git:
    """The repository at `path`, on which git runs with the `SYNC` profile and the variables in `env`.

    Every method raises GitError or OSError.
    """

    def __init__(self, path: str, **env: str) -> None:
        self.path = path
        self.env = env
        self.stderr = ""
        """What git wrote to stderr in the last `run` that succeeded."""

    @cached_property
    def _folders(self) -> list[str]:
        way_up, *folders = self.run("rev-parse", "--show-cdup", "--git-dir", "--git-common-dir").split("\n")[:-1]
        if way_up or len(folders) != 2:
            raise GitError(f"its .git is damaged, or belongs to another folder: {self.path}")
        return [os.path.realpath(os.path.join(self.path, folder)) for folder in folders]

    @property
    def own_folder(self) -> str:
        """The git folder that has this work tree's HEAD and index."""
        return self._folders[0]

    @property
    def shared_folder(self) -> str:
        """The git folder that has the objects and refs. It differs from `own_folder` in a linked worktree."""
        return self._folders[1]

    def started(
        self, *arguments: str, given: bytes | None = None
    ) -> AbstractContextManager[tuple[IO[bytes], IO[bytes]]]:
        """Start a command, and give its stdin and stdout. See `git_runner.streaming`."""
        return git_runner.streaming(git_runner.SYNC, self.path, *arguments, given=given, env=self._variables())

    def run(self, *arguments: str, given: bytes = b"", allow: int | Container[int] = 0) -> str:
        """Run a command, and return its output. `allow` is an exit status, or several, that is no failure."""
        allowed = [allow] if isinstance(allow, int) else allow
        output = git_runner.run(
            git_runner.SYNC, self.path, *arguments, given=given, env=self._variables(), allow=allowed
        )
        self.stderr = output.stderr
        return output.stdout

    def succeeds(self, *arguments: str) -> bool:
        try:
            self.run(*arguments)
        except GitError:
            return False
        return True

    def existing(self, names: Iterable[str]) -> list[str]:
        """The ids of the named objects that the repository has."""
        asked = lines_of(names)
        if not asked:
            return []
        try:
            answers = self.run("cat-file", "--batch-check=%(objectname)", given=asked).splitlines()
        except GitError:  # In a partial clone, git dies at an object that it would have to fetch.
            if not any(name.endswith(".promisor") for name in os.listdir(f"{self.shared_folder}/objects/pack")):
                raise
            found = self.run("cat-file", "--batch-check=%(objectname)", "--batch-all-objects", "--unordered")
            return sorted(set(os.fsdecode(asked).split()) & set(found.split()))
        return [answer for answer in answers if " " not in answer]

    def reflog(self) -> list[tuple[str, str]]:
        """Each commit that this work tree's HEAD has been at, with git's words on how it got there. Newest first."""
        listed = self.run("log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", "-z", "HEAD", "--")
        entries = (entry.partition(" ") for entry in listed.split("\0")[:-1])
        return [(commit, message) for commit, _, message in entries]

    def _variables(self) -> dict[str, str]:
        # If the repository is damaged, the ceiling keeps git from using one further up instead.
        return {"GIT_CEILING_DIRECTORIES": os.path.dirname(self.path), **self.env}
