"""Runs git's plumbing for a sync, with no hooks, no network and no housekeeping."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from typing import IO

from acpmux.folders.git.repository import GitError, environment

_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=",
    "core.ignoreStat=false",  # or each entry that it writes is marked as assumed unchanged
    "core.preferSymlinkRefs=false",
    "core.splitIndex=false",
    "core.packedGitLimit=256m",
    "core.packedGitWindowSize=32m",
    "core.bigFileThreshold=32m",
    "gc.auto=0",
    "i18n.logOutputEncoding=UTF-8",
    "sparse.expectFilesOutsideOfPatterns=true",  # or the flags that git lists depend on which files exist
)
_OPTIONS = ("--no-replace-objects", *(word for setting in _SETTINGS for word in ("-c", setting)))
_environment = cache(environment)
OLDEST = "2.31"
"""An older git ignores GIT_CONFIG_COUNT, and would run the filters that are switched off with it."""


def is_too_old(version: str) -> bool:
    found, oldest = ([*map(int, re.findall(r"\d+", each)[:2])] for each in (version, OLDEST))
    return found < oldest


@cache
def _check_version() -> None:
    done = subprocess.run(["git", "--version"], input=b"", capture_output=True, env=_environment())
    if is_too_old(said := os.fsdecode(done.stdout).strip()):
        raise GitError(f"acpmux needs git {OLDEST} or newer, and this machine has {said or 'one that does not run'}")


def lines_of(words: Iterable[str], end: str = "\n") -> bytes:
    return os.fsencode("".join([word + end for word in words]))


class Git:
    """Every method raises GitError or OSError."""

    def __init__(self, path: str, **env: str) -> None:
        self.path = path
        self.env = env
        self.complaints = ""

    @cached_property
    def _folders(self) -> list[str]:
        top, *folders = self.run("rev-parse", "--show-cdup", "--git-dir", "--git-common-dir").split("\n")[:-1]
        if top or len(folders) != 2:
            raise GitError(f"its .git is damaged, or belongs to another folder: {self.path}")
        return [os.path.realpath(os.path.join(self.path, folder)) for folder in folders]

    @property
    def own_folder(self) -> str:
        return self._folders[0]

    @property
    def shared_folder(self) -> str:
        return self._folders[1]

    @contextmanager
    def started(self, *arguments: str, given: bytes | None = None) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Its input and output, for streaming. `given` must be something that git reads in full before it writes."""
        process = self._start(arguments)
        assert process.stdin and process.stdout and process.stderr
        try:
            with suppress(BrokenPipeError):
                if given is not None:
                    process.stdin.write(given)
                    process.stdin.close()
                yield process.stdin, process.stdout
            with suppress(BrokenPipeError):
                process.stdin.close()
            process.stdin = None
            self._check(process, process.communicate()[1])
        finally:
            _end(process)

    def run(self, *arguments: str, given: bytes = b"", allow: int | Container[int] = 0) -> str:
        """`allow` is an exit status, or several, that is an answer and no failure."""
        process = self._start(arguments)
        try:
            output, said = process.communicate(given)
        finally:
            _end(process)
        self._check(process, said, allow)
        return os.fsdecode(output)

    def succeeds(self, *arguments: str) -> bool:
        try:
            self.run(*arguments)
        except GitError:
            return False
        return True

    def existing(self, names: Iterable[str]) -> list[str]:
        """The ids of those objects that it has."""
        if not (asked := lines_of(names)):
            return []
        try:
            answers = self.run("cat-file", "--batch-check=%(objectname)", given=asked).splitlines()
        except GitError:  # a partial clone dies at an object that it was promised
            if not any(name.endswith(".promisor") for name in os.listdir(f"{self.shared_folder}/objects/pack")):
                raise
            found = self.run("cat-file", "--batch-check=%(objectname)", "--batch-all-objects", "--unordered")
            return sorted(set(os.fsdecode(asked).split()) & set(found.split()))
        return [answer for answer in answers if " " not in answer]

    def _start(self, arguments: tuple[str, ...]) -> subprocess.Popen[bytes]:
        # The ceiling keeps git from taking a repository further up for a damaged one here.
        env = _environment() | {"GIT_CEILING_DIRECTORIES": os.path.dirname(self.path)} | self.env
        pipe = subprocess.PIPE
        try:
            _check_version()
            command = ["git", "-C", self.path, *_OPTIONS, *arguments]
            return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=env)
        except FileNotFoundError:
            raise GitError("git is not installed") from None

    def _check(self, process: subprocess.Popen[bytes], said: bytes, allow: int | Container[int] = 0) -> None:
        self.complaints = said.decode(errors="replace")
        if process.returncode and process.returncode not in ([allow] if isinstance(allow, int) else allow):
            lines = [line for line in self.complaints.splitlines() if line.startswith(("fatal: ", "error: "))]
            raise GitError(lines[0][7:] if lines else f"it ended with status {process.returncode}")


def _end(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        process.terminate()  # not kill, so that it removes its locks
    for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
        with suppress(OSError):
            pipe.close()
    process.wait()
