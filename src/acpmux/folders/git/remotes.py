"""Whether a repository's remotes have some commits now. It blocks, and changes nothing in the repository.

A remote-tracking ref is no proof: the branch may since have been deleted or rewritten there, and the next
`git fetch --prune` then drops the last hold on its commits. So each remote is asked.
"""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
from collections.abc import Collection
from pathlib import Path

from acpmux.folders.git.repository import GitError, Repository, environment
from acpmux.folders.git.runner import lines_of

_SECONDS = 20
_UNATTENDED = {
    "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
}
_FETCH = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules", "--refmap=")


class _Asker:
    """What it fetches goes into `scratch`."""

    def __init__(self, repository: Repository, scratch: str) -> None:
        self._repository, shared = repository, Path(repository.shared_folder)
        self._top = shared.parent if shared.name == ".git" else shared  # where a relative address starts
        os.mkdir(f"{scratch}/info")
        Path(scratch, "info/alternates").write_bytes(os.fsencode(f"{shared}/objects\n"))
        ssh = {key: value for key, value in os.environ.items() if key.startswith("GIT_SSH")}
        self._env = environment() | ssh | _UNATTENDED | {"GIT_OBJECT_DIRECTORY": scratch}

    def git(self, *arguments: str, given: Collection[str] = ()) -> list[str]:
        where = ("-C", str(self._top), f"--git-dir={self._repository.shared_folder}", "--work-tree=.")
        command, pipe = ["git", *where, "-c", "core.hooksPath=/dev/null", *arguments], subprocess.PIPE
        # In a session of its own, ssh has no terminal to ask on, and ends with git.
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env=self._env, start_new_session=True
        ) as process:
            try:
                output, said = process.communicate(lines_of(given), timeout=_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                raise GitError(f"no answer in {_SECONDS} seconds") from None
        if process.returncode:
            raise GitError(said.decode(errors="replace").strip().partition("\n")[0].removeprefix("fatal: "))
        return os.fsdecode(output).splitlines()

    def beyond(self, tips: Collection[str], held: Collection[str]) -> list[str]:
        return self.git("rev-list", "--stdin", given=[*tips, *(f"^{each}" for each in held)])

    def tips_of(self, remote: str) -> tuple[set[str], set[str]]:
        """Those of its tips that are here, and those of followed branches that have moved on."""
        (address,) = self.git("ls-remote", "--get-url", "--", remote)
        folder = (self._top / os.path.expanduser(address.removeprefix("file://"))).resolve()
        if os.path.exists(folder) and any(map(folder.is_relative_to, (self._top, (Path.home() / "work").resolve()))):
            raise GitError(f"it is {folder}, which may be removed too")
        tips = {name: tip for tip, name in (line.split("\t") for line in self.git("ls-remote", "--", remote))}
        here = self._repository.existing(tips.values())
        followed = self.git("for-each-ref", "--format=%(refname)", f"refs/remotes/{remote}/")
        heads = (name.replace(f"refs/remotes/{remote}/", "refs/heads/", 1) for name in followed)
        return here, {tips[name] for name in heads if name in tips} - here


def doubt(repository: Repository, tips: Collection[str], held: Collection[str] = ()) -> str | None:
    """Why it is not sure that remotes have all that `tips` reach and `held` do not. Raises GitError or OSError."""
    if not (lacking := repository.commits(tips, but=held)):
        return None
    held, troubles = set(held), []
    with tempfile.TemporaryDirectory(prefix="acpmux-") as scratch:
        asker = _Asker(repository, scratch)
        for remote in asker.git("remote"):
            try:
                here, newer = asker.tips_of(remote)
                held |= here
                if (lacking := asker.beyond(tips, held)) and newer:
                    asker.git("fetch", *_FETCH, "--stdin", "--", remote, given=newer)
                    held |= newer
                    lacking = asker.beyond(tips, held)
            except GitError as error:
                troubles.append(f"{remote} could not confirm ({error})")
            if not lacking:
                return None
    why = troubles[0] if troubles else "no remote has any more"
    return f"{len(lacking):,} pushed commit{'s' * (len(lacking) > 1)} that {why}: {lacking[0][:10]}"
