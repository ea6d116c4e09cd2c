"""Puts what was kept back where the person can use it. It only adds: no file is overwritten, and no ref is moved."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from itertools import chain, count

from acpmux.folders import disk, places
from acpmux.folders.failures import printable
from acpmux.folders.git import read_state
from acpmux.folders.git.plumbing import Git
from acpmux.folders.git.read_state import SYMBOLIC
from acpmux.folders.git.repository import is_work_tree
from acpmux.folders.kept import kept_history, kept_record
from acpmux.folders.kept.keeping import make_parents
from acpmux.folders.kept.kept_record import Commits, File, Kept
from acpmux.folders.kept.losses import REMOTES, STASH, Tip
from acpmux.folders.kept.removals import describe
from acpmux.folders.ledger import locked
from acpmux.folders.sync import contents
from acpmux.folders.worker.job import PutBack, Restore, Restored
from acpmux.wire.errors import invalid


def restore(job: Restore) -> Restored:
    state = job.state
    with locked(state, kept_record.find(state, job.id).root), kept_record.lock(state):
        entry = kept_record.find(state, job.id)
        restoring = _Restoring(state, entry, _destination(entry, job.to))
        for prefix in sorted({each.tip.prefix for each in entry.commits}):
            restoring.put_commits(prefix, [each for each in entry.commits if each.tip.prefix == prefix])
        for file in entry.files:
            restoring.put_file(file)
    return Restored(restoring.root, restoring.restored)


def _beside(folder: str, entry: Kept) -> str:
    """A place for restored files outside the folder, where a renamed secret cannot be committed or synced by
    mistake."""
    return f"{folder}-kept-{entry.id}"


def _destination(entry: Kept, to: str | None) -> str:
    if not to:  # a folder that is gone is not made again, since the next sync would conflict with part of one
        return entry.root if os.path.isdir(entry.root) else _beside(entry.root, entry)
    places.check_absolute(to)
    if os.path.lexists(to) and not os.path.isdir(to):
        raise invalid(printable(f"This is not a folder. Choose another: {to}"))
    return os.path.realpath(to)


class _Restoring:
    """One run of `restore`. It puts each item into `root` or beside it, and lists where each went."""

    def __init__(self, state: str, entry: Kept, root: str) -> None:
        self._state = state
        self._entry = entry
        self.root = root
        self._beside = _beside(root, entry)
        self.restored: list[PutBack] = []

    def put_file(self, file: File) -> None:
        source = f"{self._entry.folder}/{file.stored}"
        top, path = next(place for place in self._places_for(file) if _suits(source, *place))
        if not os.path.lexists(target := f"{top}/{path}"):
            make_parents(f"{self._entry.folder}/files", top, path)
            _copy(source, target)
        self.restored.append(PutBack(printable(file.path), printable(target), ref=""))

    def _places_for(self, file: File) -> Iterator[tuple[str, str]]:
        """The places where a file may be restored, best first. Each is a folder and a path in it."""
        if file.kind == "working":
            path = file.path
            yield self.root, path
        elif file.kind == "staged":
            path = f"{file.path}.staged"
        else:
            path = file.path.replace(".git/", "git-")
        yield self._beside, path
        for number in count(2):
            yield f"{self._beside}-{number}", path

    def put_commits(self, prefix: str, commits: list[Commits]) -> None:
        store = Git(kept_history.path_of(self._state, commits[0].store))
        present = store.existing(each.tip.old for each in commits)
        tips = [each.tip for each in commits if each.tip.old in present]
        if not tips:  # a crash came before they were kept, and so before they were taken out
            return
        git, is_new = self._repository(prefix, tips[0].old)
        kept_history.copy(store, git, present)
        refs = read_state.read_refs(git)
        checked_out = read_state.read_head(git, refs)["HEAD"].removeprefix(SYMBOLIC)
        for tip in tips:
            # Giving the checked-out branch its first commit would make all the files of that commit look deleted.
            is_in_use = tip.name == checked_out and prefix not in self._entry.heads
            ref = self._put_stash(git, tip) if tip.name == STASH else self._put_ref(git, tip, refs, is_in_use)
            self.restored.append(PutBack(printable(describe(tip)), printable(git.path), printable(ref)))
        if is_new and (head := self._entry.heads.get(prefix)):
            _check_out(git, head)

    def _repository(self, prefix: str, object_id: str) -> tuple[Git, bool]:
        """The repository that commits were taken from, or else a new one, and whether it is new."""
        for top in (self.root, self._beside):
            path = f"{top}/{prefix}".rstrip("/")
            if disk.blocker(top, f"{prefix}."):
                continue
            if not is_work_tree(path):
                make_parents(f"{self._entry.folder}/files", top, f"{prefix}.git")
                return kept_history.create(path, object_id), True
            if len(Git(path).run("hash-object", "--stdin").strip()) == len(object_id):
                return Git(path), False
        raise invalid(printable(f"Something is in the way. Restore with --to DIR: {self._beside}/{prefix}"))

    def _put_stash(self, git: Git, tip: Tip) -> str:
        listed = read_state.read_stash(git) if git.run("for-each-ref", STASH) else []
        if not any(entry.startswith(tip.old) for entry in listed):
            git.run("update-ref", "--create-reflog", "-m", tip.message or "stash", STASH, tip.old)
        return STASH

    def _put_ref(self, git: Git, tip: Tip, refs: dict[str, str], is_in_use: bool) -> str:
        """Restore a ref under its own name if that is free, and otherwise as `kept-ID/NAME`. Adds it to `refs`."""
        kind = next((each for each in ("refs/tags/", REMOTES) if tip.name.startswith(each)), "refs/heads/")
        stem, short = f"{kind}kept-{self._entry.id}", tip.name.removeprefix(kind).removeprefix("refs/")
        own = [tip.name] if tip.name.startswith("refs/") and not is_in_use else []
        names = chain(own, [f"{stem}/{short}"], (f"{stem}-{number}/{short}" for number in count(2)))
        name = next(each for each in names if refs.get(each) == tip.old or _is_free(each, refs))
        git.run("update-ref", "-m", "acpmux restore", name, tip.old, refs.get(name, ""))
        refs[name] = tip.old
        return name


def _suits(source: str, top: str, path: str) -> bool:
    """Whether that place is free, or has the same file already."""
    if (os.path.lexists(top) and not os.path.isdir(top)) or disk.blocker(top, path):
        return False
    found = contents.entry_at(f"{top}/{path}")
    return found is None or (found != contents.OTHER and found == contents.entry_at(source))


def _is_free(name: str, refs: dict[str, str]) -> bool:
    return not any(f"{name}/".startswith(f"{other}/") or other.startswith(f"{name}/") for other in refs)


def _check_out(git: Git, head: str) -> None:
    """Set HEAD and the index, but write no file. The working files were kept as they were, and are restored as
    files."""
    if head.startswith(SYMBOLIC):
        git.run("symbolic-ref", "HEAD", head.removeprefix(SYMBOLIC))
    else:
        git.run("update-ref", "--no-deref", "HEAD", head)
    if git.existing(["HEAD"]):
        git.run("read-tree", "HEAD")


def _copy(source: str, target: str) -> None:
    """Copy a kept file out. It is never a hard link, through which a later edit would change what is kept."""
    if os.path.islink(source):
        os.symlink(os.readlink(source), target)
    elif os.path.isdir(source):
        shutil.copytree(source, target, symlinks=True)
    else:
        with open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.writelines(contents.contents_of(source)[1])
        shutil.copymode(source, target)
