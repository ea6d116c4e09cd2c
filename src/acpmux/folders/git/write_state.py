"""Changes the state of a repository. Each part is checked, and skipped if it is done, so it can run again."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import nullcontext, suppress

from acpmux.folders import disk
from acpmux.folders.failures import Changed
from acpmux.folders.git import read_state, travelling_config
from acpmux.folders.git.plumbing import Git
from acpmux.folders.git.read_state import OPERATION_FOLDERS, ROOT_REFS, SYMBOLIC
from acpmux.folders.git.repository import has_reftable
from acpmux.folders.snapshot import Section, Snapshot, differing, stashes
from acpmux.git_runner import GitError, lines_of

Transitions = dict[str, dict[str, list[str | None]]]
"""For each kind of section, the keys that change, with the value before and after."""
REASON = "acpmux sync"
"""The message that marks a sync's own entries in a reflog."""


def transitions_between(before: Snapshot, after: Snapshot) -> Transitions:
    """The transitions that take a repository from one state to another."""
    transitions: Transitions = {}
    for kind in ("head", "index", "refs", "config"):
        old, new = before[kind], after[kind]
        transitions[kind] = {
            key: [old.get(key), new.get(key)] for key in differing(old, new) if key != "commit" or kind != "head"
        }
    was, now = stashes(before["stash"]), stashes(after["stash"])
    transitions["stash"] = {entry: [entry, None] for entry in was if entry not in now}
    transitions["stash"] |= {entry: [None, entry] for entry in now if entry not in was}
    return {kind: changes for kind, changes in transitions.items() if changes}


def reverse(transitions: Transitions) -> Transitions:
    return {kind: {key: pair[::-1] for key, pair in changes.items()} for kind, changes in transitions.items()}


def moved_on(git: Git, transitions: Transitions) -> list[str]:
    """The parts of a repository that these transitions touch, and that are now neither as before them nor as after."""
    state = read_state.read(git)[0]
    return [
        {"index": "index", "head": key, "refs": key}[kind]
        for kind in ("head", "index", "refs")
        for key, pair in transitions.get(kind, {}).items()
        if state[kind].get(key) not in pair
    ]


class Writer:
    """Carries out transitions in one repository.

    If a part has changed since the plan, it raises Changed. With `lenient`, it skips that part instead.
    """

    def __init__(self, git: Git, prefix: str, transitions: Transitions, *, lenient: bool = False) -> None:
        self._git = git
        self._prefix = prefix
        self._transitions = transitions
        self._lenient = lenient

    def run(self) -> None:
        git = self._git
        lock = f"{git.own_folder}/index.lock"
        ours = f"{git.own_folder}/acpmux-lock"
        # git's own lock keeps a commit from seeing half of the change. It is made as a hard link to a file of
        # acpmux's, so that after a crash it can be told from another git's lock.
        is_locking = bool(self._transitions.keys() & {"head", "index"})
        if is_locking:
            self._lock(lock, ours)
        try:
            for part in (self._refs, self._stash, self._index, self._head, self._config):
                self._attempt(part)
            self._flush()
        finally:
            if is_locking:
                disk.remove(lock)
                disk.remove(ours)

    def _attempt(self, part: Callable[[], None]) -> None:
        with suppress(GitError) if self._lenient else nullcontext():
            part()

    def _flush(self) -> None:
        """Flush, since git flushes no ref. A ref that a power cut took back would pass for a change."""
        own, shared = self._git.own_folder, self._git.shared_folder
        stash = ("refs/stash", "logs/refs/stash") if "stash" in self._transitions else ()
        files = [f"{shared}/{name}" for name in (*self._transitions.get("refs", ()), *stash)]
        files += [f"{own}/{name}" for name in ("HEAD", "index") if name.lower() in self._transitions]
        for tables in {f"{own}/reftable", f"{shared}/reftable"}:
            files += [f"{tables}/{name}" for name in disk.names_in(tables)]
        disk.flush_all([*files, *{os.path.dirname(file) for file in files}], shared)

    def _lock(self, lock: str, ours: str) -> None:
        with open(ours, "ab"):
            pass
        try:
            os.link(ours, lock)
        except FileExistsError:
            if not os.path.samefile(ours, lock):
                disk.remove(ours)
                raise GitError(f"another git is at work. Wait for it, or if there is none remove {lock}") from None
        except OSError:  # This disk has no hard links.
            with open(lock, "xb"):
                pass

    def _due(self, kind: str, current: Section, label: str = "") -> dict[str, str | None]:
        """The new value of each key of one section that is still as before its transition."""
        due = {}
        for key, (before, after) in self._transitions[kind].items():
            now = current.get(key)
            if now == before:
                due[key] = after
            elif now != after and not self._lenient:
                raise Changed(f"{self._prefix}.git/{label or key}")
        return due

    def _refs(self) -> None:
        if "refs" not in self._transitions:
            return
        git = self._git
        current = read_state.read_refs(self._git)
        removals = []
        updates = []
        symbolic = []
        for name, value in self._due("refs", current).items():
            old = current.get(name, "")
            expected = "" if old.startswith(SYMBOLIC) else f" {old}"
            if value is None:
                removals.append(f"delete {name}{expected}")
            elif value.startswith(SYMBOLIC):
                symbolic.append((name, value[len(SYMBOLIC) :]))
            else:
                updates.append(f"update {name} {value}{expected}" if old else f"create {name} {value}")
        # Removals run first and apart, so that the ref a/b can take the place of the ref a.
        for commands in filter(None, (removals, updates)):
            git.run("update-ref", "-m", REASON, "--no-deref", "--stdin", given=lines_of(commands))
        for name, target in symbolic:
            git.run("symbolic-ref", name, target)

    def _stash(self) -> None:
        git = self._git
        for entry, (_, after) in self._transitions.get("stash", {}).items():
            commit, _, message = entry.partition(" ")
            listed = read_state.read_stash(git) if git.run("for-each-ref", "refs/stash") else []
            commits = [stash.partition(" ")[0] for stash in reversed(listed)]
            if after and commit not in commits:
                git.run("update-ref", "--create-reflog", "-m", message or "stash", "refs/stash", commit)
            elif not after and commit in commits:
                git.run("stash", "drop", "--quiet", f"stash@{{{commits.index(commit)}}}")

    def _index(self) -> None:
        """Change a copy of the index, and rename it into place. The other entries keep their stat data."""
        if "index" not in self._transitions:
            return
        real = f"{self._git.own_folder}/index"
        copy = f"{self._git.own_folder}/acpmux-index"
        current = read_state.read_index(self._git) if os.path.exists(real) else {}
        due = self._due("index", current, "index")
        if not due:
            return
        git = Git(self._git.path, GIT_INDEX_FILE=copy)
        removals = []
        additions = []
        flagged: dict[str, list[str]] = {"S": [], "A": [], "N": []}
        for path, value in due.items():
            if path in current:
                removals.append(f"0 {current[path].split(',')[0].split(' ')[1]}\t{path}")
            for entry in value.split(",") if value else ():
                mode, blob, flags = (entry + " ").split(" ")[:3]
                if "N" not in flags:
                    additions.append(f"{mode} {blob} {flags if flags.isdigit() else 0}\t{path}")
                for flag in flags.strip("123"):
                    flagged[flag].append(path)
        try:
            for stale in (copy, f"{copy}.lock"):
                disk.remove(stale)
            data = disk.read_or_none(real)
            if data is not None:
                disk.write_whole(copy, data, durable=False)
                found = os.stat(real)  # git trusts no stat data that is as new as the index itself
                os.utime(copy, ns=(found.st_atime_ns, found.st_mtime_ns))
            git.run("update-index", "-z", "--index-info", given=lines_of([*removals, *additions], "\0"))
            self._intend(copy, {path: str(due[path])[:6] for path in flagged["N"]})
            for flag, option in (("S", "--skip-worktree"), ("A", "--assume-unchanged")):
                if flagged[flag]:
                    git.run("update-index", option, "-z", "--stdin", given=lines_of(flagged[flag], "\0"))
            if os.path.exists(copy):
                disk.flush(copy)
                os.replace(copy, real)
        finally:
            disk.remove(copy)

    def _intend(self, index: str, modes: dict[str, str]) -> None:
        """Add intent-to-add entries. Only `git add -N` makes them, and it needs files, so it is given stand-ins."""
        if not modes:
            return
        tree = f"{self._git.own_folder}/acpmux-intended"
        disk.remove_tree(tree)
        try:
            for path, mode in modes.items():
                if disk.blocker(tree, path):
                    raise GitError(f"the index has a path below a file: {path}")
                file = f"{tree}/{path}"
                os.makedirs(os.path.dirname(file), exist_ok=True)
                if mode == "120000":
                    os.symlink("absent", file)
                else:
                    os.close(os.open(file, os.O_CREAT | os.O_EXCL, int(mode[3:], 8)))
            git = Git(tree, GIT_DIR=self._git.own_folder, GIT_WORK_TREE=tree, GIT_INDEX_FILE=index)
            options = ("--intent-to-add", "--force", "--pathspec-from-file=-", "--pathspec-file-nul")
            whole = ("-c", "core.sparseCheckout=false", "--literal-pathspecs")
            git.run(*whole, "add", *options, given=lines_of(modes, "\0"))
        finally:
            disk.remove_tree(tree)

    def _head(self) -> None:
        if "head" not in self._transitions:
            return
        git = self._git
        folder = self._git.own_folder
        current = read_state.read_head(git, {})
        # ORIG_HEAD is part of the state only during `git am`, so a leftover one does not count as a change.
        current["ORIG_HEAD"] = self._transitions["head"].get("ORIG_HEAD", [""])[0]  # type: ignore[assignment]
        for name, text in self._due("head", current).items():
            if name in ROOT_REFS and has_reftable(folder):
                command = f"delete {name}" if text is None else f"update {name} {text.strip()}"
                git.run("update-ref", "--no-deref", "--stdin", given=lines_of([command]))
            elif text is None:
                disk.remove(f"{folder}/{name}")
            elif name != "HEAD":
                disk.write_whole(f"{folder}/{name}", text.encode("latin-1"))
            elif text.startswith(SYMBOLIC):
                git.run("symbolic-ref", "-m", REASON, "HEAD", text[len(SYMBOLIC) :])
            else:
                git.run("update-ref", "-m", REASON, "--no-deref", "HEAD", text)
        for name in OPERATION_FOLDERS:
            if not any(files for _, _, files in os.walk(f"{folder}/{name}")):
                disk.remove_tree(f"{folder}/{name}")

    def _config(self) -> None:
        if "config" in self._transitions:
            current = travelling_config.read(self._git)[0]
            for key, (before, after) in self._transitions["config"].items():
                if current.get(key) == before and key != travelling_config.FORMAT:
                    travelling_config.write(self._git, key, after)


def become(git: Git, state: Snapshot) -> bool:
    """Bring a working copy in staging into this state. False if it was in that state already.

    A linked worktree shares its refs with the person's folder, so only its HEAD and index change.
    """
    transitions = transitions_between(read_state.read(git)[0], state)
    if git.own_folder != git.shared_folder:
        transitions = {kind: transitions[kind] for kind in ("head", "index") if kind in transitions}
    Writer(git, "", transitions).run()
    return bool(transitions)


def differences(git: Git, state: Snapshot) -> list[str]:
    """Where the repository is not in this state. Settings are not compared, since the user's own config adds some."""
    found = read_state.read(git)[0]
    wrong = [kind for kind in ("head", "index") if found[kind] != state[kind]]
    if git.own_folder != git.shared_folder:  # other worktrees move its refs at any time
        return wrong
    if set(found["stash"].values()) != set(state["stash"].values()):
        wrong.append("stash")
    # git does not list a symbolic ref whose target is gone.
    refs = differing(found["refs"], state["refs"])
    return wrong + [name for name in refs if not state["refs"].get(name, "").startswith(SYMBOLIC)]
