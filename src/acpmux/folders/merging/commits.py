"""Asks git about the commits of both sides, and has it join them.

A merge or rebase runs in a scratch repository that shares only the objects, so the person's files, index and refs stay
as they are until the apply. Its checkout is sparse, and holds only the .gitattributes files that steer a merge.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from acpmux.folders import disk
from acpmux.folders.ancestry import UNKNOWN
from acpmux.folders.git import read_state
from acpmux.folders.git.plumbing import Git
from acpmux.folders.merging.texts import StagedTexts
from acpmux.folders.snapshot import Section, Snapshot, blob_of
from acpmux.folders.sync import contents, fetch_history
from acpmux.folders.sync.blobs import Blobs
from acpmux.git_runner import GitError, lines_of

_STEERS_A_MERGE = re.compile(
    r"merge\.(.+\.(driver|recursive|name)|renames|renamelimit|directoryrenames|default)"
    r"|diff\.(renames|renamelimit)|core\.attributesfile|(user|author|committer)\.(name|email)"
)
_FALSE = ("false", "no", "off", "0", "")


class Joined(NamedTuple):
    """The commit that has the new work of both sides."""

    commit: str
    is_rebased: bool


class Unjoinable(NamedTuple):
    """Why git could not join the commits of the two sides."""

    paths: list[str]
    """Where git found conflicts. Empty if it could not begin."""
    same_lines: bool = False
    why: str = ""
    lacking: tuple[Collection[str], Collection[str]] = ((), ())
    """The other files in which the receiver's commit, and the sender's, differ from what git could merge."""


class Commits:
    """One repository of the receiver's, which gets the sender's history when a question first needs it."""

    def __init__(self, git: Git, state: Snapshot, scratch: str, blobs: Blobs, fetch: Callable[[], Git]) -> None:
        """`fetch` brings that history, and gives a repository that has the objects of both sides."""
        self._own = git
        self._state = state
        self._scratch = scratch
        self._blobs = blobs
        self._fetch = fetch
        self._trees: dict[str, Section] = {"": {}}

    @cached_property
    def _both(self) -> Git:
        return self._fetch()

    @cached_property
    def busy(self) -> set[str]:
        """The branches that the repository's other worktrees are using."""
        return read_state.busy_branches(self._own)

    @cached_property
    def staged_texts(self) -> StagedTexts:
        return StagedTexts(self._scratch, self._both)

    def contains(self, commit: str, ancestor: str) -> bool:
        """Whether `ancestor` is that commit or one before it. Every history contains the empty one."""
        if ancestor in ("", commit):
            return True
        if UNKNOWN in (commit, ancestor) or not commit:
            return False
        git = self._own if self._own.existing([commit]) else self._both
        return git.succeeds("merge-base", "--is-ancestor", ancestor, commit)

    def tree(self, commit: str) -> Section | None:
        """The files of a commit, or None if git no longer has that commit."""
        if commit not in self._trees and commit != UNKNOWN:
            with suppress(GitError):
                self._trees[commit] = read_state.tree_of(self._both, commit)
        return self._trees.get(commit)

    def checked_out(self, entries: Section) -> Section:
        """What these committed files are on disk, after line-ending conversion and filters. It keeps their bytes."""
        if not entries:
            return {}
        folder = f"{self._scratch}/checkout"
        disk.remove_tree(folder)
        os.makedirs(folder)
        env = {"GIT_INDEX_FILE": f"{folder}/index", "GIT_OBJECT_DIRECTORY": f"{self._both.shared_folder}/objects"}
        git = Git(self._own.path, **env)
        listing = lines_of((f"{entry}\t{path}" for path, entry in entries.items()), "\0")
        git.run("update-index", "-z", "--index-info", given=listing)
        offline = ("-c", "lfs.url=file:///dev/null")  # This keeps LFS from downloading what is not here.
        git.succeeds(*offline, "checkout-index", "--all", f"--prefix={folder}/files/")
        found = {}
        for path, entry in entries.items():
            file = f"{folder}/files/{path}"
            written = contents.entry_at(file)
            is_kept = written is not None and self._blobs.add_file(blob_of(written), file)
            found[path] = f"{entry[:6]} {blob_of(str(written))}" if is_kept else UNKNOWN
        return found

    def join(self, branch: str, ours: str, theirs: str, published: Collection[str]) -> Joined | Unjoinable:
        """Join two commits as `git pull` would. `published` are the tips of both sides' remote-tracking refs."""
        if not self._both.succeeds("merge-base", ours, theirs):
            return Unjoinable([], why="they have no commit in common")
        if self._wants_rebase(branch) and not self._is_published(ours, theirs, published):
            with suppress(GitError):  # a merge can be clean where a commit on the way to it is not
                return self._rebase(branch, ours, theirs)
        try:
            return self._merge(branch, ours, theirs)
        except GitError as error:
            return Unjoinable([], why=f"git said: {error}")

    @cached_property
    def _config(self) -> dict[str, str]:
        entries = (entry.partition("\n") for entry in self._own.run("config", "--list", "-z").split("\0")[:-1])
        return {key: value if has_value else "true" for key, has_value, value in entries}

    def _rebase_setting(self, branch: str) -> str:
        return self._config.get(f"branch.{branch}.rebase", self._config.get("pull.rebase", "false")).lower()

    def _wants_rebase(self, branch: str) -> bool:
        return self._rebase_setting(branch) not in _FALSE

    def _is_published(self, ours: str, theirs: str, published: Collection[str]) -> bool:
        """Whether a remote has any of the commits that only `theirs` has. A rebase would give those new ids."""

        def count(*excluded: str) -> str:
            given = lines_of([theirs, *(f"^{tip}" for tip in excluded)])
            return self._both.run("rev-list", "--count", "--stdin", given=given)

        return count(ours) != count(ours, *self._both.existing(published))

    def _checkout(self, commit: str) -> Git:
        """Make the scratch repository afresh, with `commit` checked out."""
        folder = f"{self._scratch}/merge"
        disk.remove_tree(folder)
        fetch_history.create(folder, self._state)
        disk.write_whole(f"{folder}/.git/info/sparse-checkout", b".gitattributes\n", durable=False)
        for source, name in ((self._both, "shallow"), (self._own, "info/attributes")):
            data = disk.read_or_none(f"{source.shared_folder}/{name}")
            if data:
                disk.write_whole(f"{folder}/.git/{name}", data, durable=False)

        # A machine where git has no identity commits as whoever made the commit that is checked out.
        name, email = self._both.run("log", "-1", "--no-show-signature", "--format=%cn%x00%ce", commit).split("\0")
        settings = {"user.name": name, "user.email": email.strip(), "core.sparseCheckout": "true"}
        # git's maintenance would judge the person's objects by this repository's refs, and delete them.
        settings["maintenance.auto"] = "false"
        # Without a sync, a power cut could leave a branch that leads to an empty object.
        settings["core.fsync"] = "objects"
        settings |= {key: value for key, value in self._config.items() if _STEERS_A_MERGE.fullmatch(key)}
        env = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_COUNT": str(len(settings))}
        for number, (key, value) in enumerate(settings.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        git = Git(folder, GIT_OBJECT_DIRECTORY=f"{self._both.shared_folder}/objects", **env)
        git.run("checkout", "--quiet", "--detach", commit)
        return git

    def _rebase(self, branch: str, ours: str, theirs: str) -> Joined:
        git = self._checkout(theirs)
        keeps_merges = ["--rebase-merges"] if self._rebase_setting(branch) in ("merges", "m") else []
        git.run("rebase", "--quiet", "--no-gpg-sign", *keeps_merges, ours)
        return Joined(git.run("rev-parse", "HEAD").strip(), is_rebased=True)

    def _merge(self, branch: str, ours: str, theirs: str) -> Joined | Unjoinable:
        git = self._checkout(ours)
        message = f"Merge {branch} from another machine"
        said = git.run("merge", "--no-gpg-sign", "--no-edit", "--no-stat", "-m", message, theirs, allow=1)
        commit = git.run("rev-parse", "HEAD").strip()
        if commit != ours:
            return Joined(commit, is_rebased=False)
        paths = {entry.partition("\t")[2] for entry in git.run("ls-files", "--unmerged", "-z").split("\0")[:-1]}
        kinds = set(re.findall(r"^CONFLICT \((.*?)\)", said, re.MULTILINE))
        same_lines = kinds == {"content"} and "Cannot merge binary" not in said + git.stderr

        def lacking(side: str) -> set[str]:
            return set(git.run("diff-index", "--cached", "--name-only", "-z", side).split("\0")[:-1]) - paths

        return Unjoinable(sorted(paths), same_lines, "git could not merge them", (lacking(ours), lacking(theirs)))
