"""The git folder that a sandbox sees in place of one work tree's real one. Everything here blocks.

It borrows the real objects, which are shown read-only. The agent can write anything in it, config and hooks too, so
git is only ever run on it inside a sandbox of its own.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from acpmux import git_runner
from acpmux.agents.sandbox.git import config_file, files
from acpmux.agents.sandbox.git.exchange import Exchange, Seen
from acpmux.agents.sandbox.git.side import Side, State
from acpmux.agents.sandbox.mounts import Mounts
from acpmux.agents.sandbox.repository import GitFolders

# These describe the real git folder's layout, or have been resolved already.
_NOT_COPIED = re.compile(r"core\.(bare|worktree)|extensions\.(refstorage|worktreeconfig)|include(if\..*)?\.path")
_IDENTITY = ("user.name", "user.email")


def key_of(path: Path) -> str:
    """A file name that stands for a path."""
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:24]


def save(file: Path, value: Any) -> None:
    """Replace a JSON file durably. The standard library writes it, since a path may not be valid UTF-8."""
    with tempfile.NamedTemporaryFile("w", dir=file.parent, delete=False) as new:
        json.dump(msgspec.to_builtins(value), new)
        new.flush()
        os.fsync(new.fileno())
    os.replace(new.name, file)


class PrivateFolder:
    """One private git folder, with the record of its last exchange."""

    def __init__(self, real: GitFolders, parent: Path) -> None:
        self.real = real
        self.place = parent / key_of(real.top)
        self._git = self.place / "git"
        self._seen = self.place / "seen.json"
        self._shown = Path("/run/acpmux/git", self.place.name)
        # An exchange reads no work tree, so the commits still come across after the person has deleted a worktree.
        top = real.top if real.top.is_dir() else Path("/")
        self._real_side = Side(git_runner.SYNC, top, real.own, real.own)

    def exists(self) -> bool:
        return self._seen.exists()

    def remove(self) -> None:
        self._seen.unlink(missing_ok=True)  # First, so that what a crash leaves is never taken for the agent's work.
        shutil.rmtree(self.place, ignore_errors=True)

    def _borrowed(self) -> dict[Path, Path]:
        """Each real object folder, by where a sandbox sees it. LFS looks for its own objects beside the first."""
        listed = self._real_side.run("-c", "core.quotePath=false", "count-objects", "-v").splitlines()
        alternates = [line.removeprefix("alternate: ") for line in listed if line.startswith("alternate: ")]
        folders = [self.real.shared / "objects", *map(Path, alternates)]
        return {self._shown / str(number) / "objects": folder for number, folder in enumerate(folders)}

    def create(self) -> None:
        """Make it as a copy of the real one. It counts only from the last step, so an unfinished one is made again."""
        self.remove()
        for name in ("objects/info", "refs/heads", "refs/tags"):
            (self._git / name).mkdir(parents=True)
        # Worktrees and submodules that were made in here would not exist outside. With a file in the way, git refuses.
        for name in ("worktrees", "modules"):
            (self._git / name).touch()
        self._copy_files()
        state = self._real_side.read()
        texts = {
            "HEAD": f"ref: {state.head}\n" if state.head.startswith("refs/") else f"{state.head}\n",
            "packed-refs": "".join(f"{tip} {name}\n" for name, tip in state.refs.items()),
            "config": config_file.text_of(self._settings()),
            "objects/info/alternates": "".join(f"{folder}\n" for folder in self._borrowed()),
            "../pointer": f"gitdir: {self._shown / 'git'}\n",
        }
        for name, text in texts.items():
            (self._git / name).write_bytes(os.fsencode(text))
        files.write_operation(self._git, state.operation)
        # The first exchange adds the stashes.
        inside = State(state.refs, state.head, state.index, {}, state.operation)
        save(self._seen, Seen(inside, state, {state.head}, set(), state.refs | {"HEAD": state.head}))

    def _copy_files(self) -> None:
        own = self.real.own
        shared = self.real.shared
        for folder in (shared / "info", own / "info"):
            with suppress(FileNotFoundError):
                shutil.copytree(folder, self._git / "info", dirs_exist_ok=True, ignore_dangling_symlinks=True)
        # Without its key, git-crypt's filter fails every `git status`. The agent reads the decrypted files anyway.
        with suppress(FileNotFoundError):
            shutil.copytree(own / "git-crypt", self._git / "git-crypt")
        # A hook that is a link stays one where it still leads to the same file, since it may look for files beside it.
        with suppress(FileNotFoundError):
            shutil.copytree(shared / "hooks", self._git / "hooks", symlinks=own == self.real.top / ".git")
        for file in (shared / "shallow", own / "index", *own.glob("sharedindex.*")):
            with suppress(FileNotFoundError):
                shutil.copy2(file, self._git)

    def _settings(self) -> list[config_file.Setting]:
        """The repository's own settings with what they include, and the person's name from wherever it is set."""
        listed = git_runner.run(git_runner.READ_CONFIG, self.real.top, "config", "--list", "--show-scope", "-z").stdout
        words = listed.split("\0")[:-1]
        settings = []
        for scope, entry in zip(words[::2], words[1::2], strict=True):
            key, value = config_file.parsed(entry)
            if key in _IDENTITY or (scope in ("local", "worktree") and not _NOT_COPIED.fullmatch(key)):
                settings.append((key, value))
        return [*settings, ("core.bare", "false")]

    def _show_objects(self, mounts: Mounts) -> None:
        for shown, folder in self._borrowed().items():
            mounts.put(folder, shown)
        if (self.real.shared / "lfs/objects").is_dir():
            mounts.put(self.real.shared / "lfs/objects", self._shown / "0/lfs/objects")

    def show(self, mounts: Mounts) -> None:
        """Put it in the place of the work tree's .git."""
        self._show_objects(mounts)
        entry = self.real.top / ".git"
        if entry == self.real.own:
            mounts.substitute(self._git, entry)
        else:
            mounts.substitute(self._git, self._shown / "git")
            mounts.put(self.place / "pointer", entry)

    def exchange(self, jail: Callable[[], list[str]], notes: list[str], *, is_last: bool = False) -> None:
        """Bring it into step with the real one, if either has changed. Raises Damaged, GitError or OSError.

        `jail` gives the start of a bubblewrap command that shows git and nothing of the person's. `is_last` says that
        no agent uses the folder any more.
        """
        fingerprint = files.fingerprint(self._git, self.real.own, self.real.shared)
        stamp = self.place / "fingerprint"
        if not is_last and stamp.exists() and stamp.read_text() == fingerprint:
            return
        mounts = Mounts()
        self._show_objects(mounts)
        mounts.substitute(self._git, self._shown / "git")
        profile = git_runner.SYNC._replace(wrapper=(*jail(), *mounts.flags()))
        private = Side(profile, Path("/"), self._shown / "git", self._git)
        seen = msgspec.convert(json.loads(self._seen.read_bytes()), Seen)
        files.copy_lfs_objects(self._git, self.real.shared)
        Exchange(private, self._real_side, seen, notes).run(new_submodules=is_last)
        save(self._seen, seen)
        stamp.write_text(fingerprint)
