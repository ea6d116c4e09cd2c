"""The one place that starts git. Everything here blocks.

acpmux runs git for five purposes, which differ in how much of the person's setup may take effect. Each purpose has a
`Profile` below. A caller names its profile, and adds only what is particular to one command.
"""

from __future__ import annotations

import os
import re
import signal
import subprocess
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import IO, NamedTuple

OLDEST = "2.31"
"""The oldest git that can sync. An older one ignores GIT_CONFIG_COUNT, by which a sync switches filters off."""


class GitError(Exception):
    """git failed, or could not be run. The message says why, in git's words where it gave any."""

    @property
    def is_disk_full(self) -> bool:
        """Whether git ran out of space. It has no exit status for that, so its words are the only sign."""
        return "No space left" in str(self)


class Profile(NamedTuple):
    """How git is run for one purpose."""

    environment: Callable[[], dict[str, str]]
    reason: Callable[[str], str]
    """Picks the message of a GitError from what git wrote to stderr."""
    options: tuple[str, ...] = ()
    """The options that go before the subcommand."""
    seconds: float | None = None
    """How long `run` lets a command take. None is no limit."""
    own_session: bool = False
    """Whether git gets a session of its own. Its children, such as ssh, then have no terminal, and end with it."""
    needs_recent_git: bool = False
    """Whether a git older than `OLDEST` is refused."""
    wrapper: tuple[str, ...] = ()
    """The words that go before `git`, to put it in a sandbox."""


class Output(NamedTuple):
    """What a command wrote."""

    stdout: str
    stderr: str


def _isolated() -> dict[str, str]:
    """An environment in which git reaches no network and takes no optional lock.

    Most GIT_ variables are dropped, because they can point git at another repository or index.
    """
    kept = ("GIT_EXEC_PATH", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("GIT_") or key in kept}
    return inherited | {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}


def _online_without_prompts() -> dict[str, str]:
    """The isolated environment, with the usual protocols and the person's ssh command. Nothing asks for a password."""
    ssh = {key: value for key, value in os.environ.items() if key.startswith("GIT_SSH")}
    return {
        **_isolated(),
        **ssh,
        "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh",
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_ASKPASS": "",
        "GCM_INTERACTIVE": "never",
        "SSH_ASKPASS_REQUIRE": "never",
    }


def _persons_own() -> dict[str, str]:
    """The person's environment, without the variables that would point git at another repository."""
    dropped = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_NAMESPACE")
    inherited = {key: value for key, value in os.environ.items() if key not in dropped}
    return inherited | {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0"}


def _first_error(stderr: str) -> str:
    for line in stderr.splitlines():
        if line.startswith(("fatal: ", "error: ")):
            return line.partition(": ")[2]
    return ""


def _first_line(stderr: str) -> str:
    return stderr.strip().partition("\n")[0].removesuffix("\r").removeprefix("fatal: ")


def _all_lines(stderr: str) -> str:
    return stderr.strip().removeprefix("fatal: ").rstrip(".")


def _settings(*settings: str) -> tuple[str, ...]:
    return tuple(word for setting in settings for word in ("-c", setting))


SYNC = Profile(
    environment=cache(_isolated),  # A sync starts git many times, and copying the environment is slow.
    reason=_first_error,
    options=(
        "--no-replace-objects",
        *_settings(
            "core.hooksPath=/dev/null",
            "core.fsmonitor=",
            "core.ignoreStat=false",  # Otherwise git marks each index entry that it writes as assumed unchanged.
            "core.preferSymlinkRefs=false",
            "core.splitIndex=false",
            "core.packedGitLimit=256m",
            "core.packedGitWindowSize=32m",
            "core.bigFileThreshold=32m",
            "gc.auto=0",
            "i18n.logOutputEncoding=UTF-8",
            "sparse.expectFilesOutsideOfPatterns=true",  # Otherwise an entry's flags depend on whether its file exists.
        ),
    ),
    needs_recent_git=True,
)
"""For the plumbing of syncs, diffs and restores. It reads and writes exactly what is stored, whatever the person has
configured: no hooks, no network, no housekeeping, and bounded memory. A large pack may take any time."""

INSPECT = Profile(
    environment=_isolated,
    reason=_first_line,
    options=_settings("core.fsmonitor=", "core.untrackedCache=false", "log.showSignature=false"),
    seconds=120,
)
"""For questions such as whether a repository has unsaved work. It sees what the person's `git status` would, but trusts
no cache. It has a time limit because the daemon waits for the answer."""

ASK_REMOTE = Profile(
    environment=_online_without_prompts,
    reason=_first_line,  # ssh gives the cause before git says that it could not read.
    options=_settings("core.hooksPath=/dev/null"),
    seconds=20,
    own_session=True,
)
"""For asking a remote which commits it has. Nobody is there to type a password, and the remote may never answer."""

CHECKOUT = Profile(
    environment=_persons_own,
    reason=_all_lines,  # A hook or a filter may explain itself on any line.
)
"""For making and removing a chat's worktree and branch, as the person would. Hooks and filters run, and a checkout with
LFS or of a partial clone may take long and reach a remote."""

READ_CONFIG = Profile(environment=os.environ.copy, reason=_first_line, seconds=20)
"""For finding out which hooks and config files the person's own git uses. Nothing is overridden, since that would
change the answer."""


def run(
    profile: Profile,
    folder: str | os.PathLike[str],
    *arguments: str,
    given: bytes = b"",
    env: Mapping[str, str] | None = None,
    allow: Container[int] = (),
) -> Output:
    """Run one command in `folder` to its end, with `given` as its input. Raises GitError or OSError.

    `env` adds to the profile's environment. `allow` has the exit statuses, beside 0, that are answers and no failure.
    """
    process = _start(profile, folder, arguments, env)
    try:
        stdout, stderr = process.communicate(given, timeout=profile.seconds)
    except subprocess.TimeoutExpired:
        if profile.own_session:
            os.killpg(process.pid, signal.SIGKILL)
        else:
            process.kill()
        raise GitError(f"no answer from git in {profile.seconds} seconds") from None
    finally:
        _end(process)
    output = Output(os.fsdecode(stdout), stderr.decode(errors="replace"))
    if process.returncode and process.returncode not in allow:
        raise _failure(profile, process.returncode, output.stderr)
    return output


@contextmanager
def streaming(
    profile: Profile, folder: str, *arguments: str, given: bytes | None = None, env: Mapping[str, str] | None = None
) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """Start one command, and give its stdin and stdout. Leaving the block waits for it, and raises as `run` does.

    Pass `given` only to a command that reads all of its input before it writes. Otherwise both sides could block.
    """
    process = _start(profile, folder, arguments, env)
    assert process.stdin and process.stdout
    try:
        with suppress(BrokenPipeError):
            if given is not None:
                process.stdin.write(given)
                process.stdin.close()
            yield process.stdin, process.stdout
        with suppress(BrokenPipeError):
            process.stdin.close()
        process.stdin = None  # Otherwise `communicate` would flush the closed pipe.
        _, stderr = process.communicate()
        if process.returncode:
            raise _failure(profile, process.returncode, stderr.decode(errors="replace"))
    finally:
        _end(process)


def lines_of(words: Iterable[str], end: str = "\n") -> bytes:
    """The input for a command that reads one name on each line."""
    return os.fsencode("".join([word + end for word in words]))


def is_too_old(version: str) -> bool:
    """Whether the first version number in this text is below `OLDEST`. A text without one is too old."""
    return _major_and_minor(version) < _major_and_minor(OLDEST)


def _major_and_minor(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]


@cache
def _refuse_old_git() -> None:
    done = subprocess.run(["git", "--version"], input=b"", capture_output=True, env=SYNC.environment())
    version = os.fsdecode(done.stdout).strip()
    if is_too_old(version):
        raise GitError(f"acpmux needs git {OLDEST} or newer, and this machine has {version or 'one that does not run'}")


def _start(
    profile: Profile, folder: str | os.PathLike[str], arguments: Sequence[str], env: Mapping[str, str] | None
) -> subprocess.Popen[bytes]:
    try:
        if profile.needs_recent_git:
            _refuse_old_git()
        return subprocess.Popen(
            [*profile.wrapper, "git", "-C", folder, *profile.options, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**profile.environment(), **(env or {})},
            start_new_session=profile.own_session,
        )
    except FileNotFoundError:
        raise GitError("git is not installed") from None


def _end(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        process.terminate()  # Unlike a kill, this lets git remove its locks.
    for pipe in (process.stdin, process.stdout, process.stderr):
        if pipe:
            with suppress(OSError):
                pipe.close()
    process.wait()


def _failure(profile: Profile, status: int, stderr: str) -> GitError:
    return GitError(profile.reason(stderr) or f"git ended with status {status}")
