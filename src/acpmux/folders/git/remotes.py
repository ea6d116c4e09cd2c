"""Whether a repository's remotes have some commits now. It blocks, and changes nothing in the repository.

A remote-tracking ref is no proof: the branch may since have been deleted or rewritten there, and the next
`git fetch --prune` then drops the last ref to its commits. So each remote is asked.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Collection
from pathlib import Path

from acpmux import git_runner
from acpmux.folders.git.repository import Repository
from acpmux.git_runner import GitError, lines_of

_FETCH = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules", "--refmap=")


class _Asker:
    """Asks a repository's remotes. What it fetches goes into the folder `scratch`, not into the repository."""

    def __init__(self, repository: Repository, scratch: str) -> None:
        self._repository = repository
        self._scratch = scratch
        shared = Path(repository.shared_folder)
        self._top = shared.parent if shared.name == ".git" else shared  # A relative address starts here.
        os.mkdir(f"{scratch}/info")
        Path(scratch, "info/alternates").write_bytes(os.fsencode(f"{shared}/objects\n"))

    def git(self, *arguments: str, given: Collection[str] = ()) -> list[str]:
        where = (f"--git-dir={self._repository.shared_folder}", "--work-tree=.")
        env = {"GIT_OBJECT_DIRECTORY": self._scratch}
        output = git_runner.run(git_runner.ASK_REMOTE, self._top, *where, *arguments, given=lines_of(given), env=env)
        return output.stdout.splitlines()

    def beyond(self, tips: Collection[str], saved: Collection[str]) -> list[str]:
        """The commits that `tips` reach and `saved` do not."""
        return self.git("rev-list", "--stdin", given=[*tips, *(f"^{commit}" for commit in saved)])

    def tips_of(self, remote: str) -> tuple[set[str], set[str]]:
        """The remote's tips that the repository has, and the tips of followed branches that it has yet to fetch."""
        (address,) = self.git("ls-remote", "--get-url", "--", remote)
        folder = (self._top / os.path.expanduser(address.removeprefix("file://"))).resolve()
        removable = (self._top, (Path.home() / "work").resolve())
        if os.path.exists(folder) and any(map(folder.is_relative_to, removable)):
            raise GitError(f"it is {folder}, which may be removed too")
        rows = (line.split("\t") for line in self.git("ls-remote", "--", remote))
        tips = {name: tip for tip, name in rows}
        here = self._repository.existing(tips.values())
        followed = self.git("for-each-ref", "--format=%(refname)", f"refs/remotes/{remote}/")
        heads = (name.replace(f"refs/remotes/{remote}/", "refs/heads/", 1) for name in followed)
        return here, {tips[name] for name in heads if name in tips} - here


def doubt(repository: Repository, tips: Collection[str], saved: Collection[str] = ()) -> str | None:
    """Why the remotes may lack a commit that `tips` reach and `saved` do not, or None if they have them all.

    Raises GitError or OSError.
    """
    lacking = repository.commits(tips, but=saved)
    if not lacking:
        return None
    saved = set(saved)
    troubles = []
    with tempfile.TemporaryDirectory(prefix="acpmux-") as scratch:
        asker = _Asker(repository, scratch)
        for remote in asker.git("remote"):
            try:
                here, newer = asker.tips_of(remote)
                saved |= here
                lacking = asker.beyond(tips, saved)
                if lacking and newer:
                    asker.git("fetch", *_FETCH, "--stdin", "--", remote, given=newer)
                    saved |= newer
                    lacking = asker.beyond(tips, saved)
            except GitError as error:
                troubles.append(f"{remote} could not confirm ({error})")
            if not lacking:
                return None
    why = troubles[0] if troubles else "no remote has any more"
    noun = "commits" if len(lacking) > 1 else "commit"
    return f"{len(lacking):,} pushed {noun} that {why}: {lacking[0][:10]}"
