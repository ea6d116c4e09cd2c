"""What changed in a folder since a baseline, file by file and bounded in size. All of it blocks."""

from __future__ import annotations

import os
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from itertools import groupby
from typing import Literal, NamedTuple

from acpmux.folders.diff import baseline, upstream
from acpmux.folders.diff.baseline import Baseline
from acpmux.folders.diff.scratch_index import LARGE, Budget, OverBudget, ScratchIndex
from acpmux.folders.failures import examples
from acpmux.folders.git.plumbing import Git
from acpmux.folders.snapshot import SUBMODULE
from acpmux.git_runner import GitError, lines_of
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods.diff import ChangedFile, Commit

_NOW = Budget(files=50_000, size=1 << 30)
_MOST_FILES = 2000
_MOST_COMMITS = 200
_PATCH_BYTES = 4 << 20
_COMPARE = ("-c", f"core.bigFileThreshold={LARGE}", "diff-tree", "-r", "--find-renames", "--no-ext-diff")
_STATUSES: dict[str, Literal["added", "deleted", "renamed"]] = {"A": "added", "D": "deleted", "R": "renamed"}
_SHOWN_TOO = "so what was already uncommitted then is shown too."


class Changes(NamedTuple):
    """A chat's diff. `more_files` counts the changed files that did not fit in `files`."""

    root: str
    files: list[ChangedFile]
    more_files: int
    commits: list[Commit]
    notes: list[str]


def since_start(
    state: str, chat_id: str, cwd: str, began: float, paths: Sequence[str], *, patches: bool, base: str | None = None
) -> Changes:
    """What changed since the chat began at the time `began`, in `paths` if there are any, and otherwise everywhere.

    What its branch has taken in from the branch `base` is left out.
    """
    root, in_git = baseline.root_of(cwd)
    start, pack = baseline.read(state, chat_id) or (None, b"")
    if start and not start.in_git:  # A later `git init` does not change what is compared.
        root = os.path.realpath(cwd)
        in_git = False
    elif start and not in_git:
        raise AcpmuxError("diff.no_baseline", f"The chat began in a git working copy, and {root} is none any more.")
    try:
        with baseline.scratch_index(state, root, in_git=in_git) as index:
            notes: list[str] = []
            old = _old_tree(index, start, pack, began, notes, in_git=in_git)
            large = set(start.large if start and old == start.tree else ())
            taken = upstream.taken_in(index.git, start.head, base) if start and start.head else None
            if taken:
                old = upstream.applied_to(index.with_empty_index("baseline"), old, taken)
                notes.append(f"What the branch has since taken in from {_text(taken.base)} is left out.")
            new, large_now = index.tree_of_files(_NOW, large)
            for path in paths:
                _check_compared(index, path, (old, new))
            trees = (old, new, "--", *paths)
            # With an index, git would read a working file in place of its blob, and a filtered file differs from that.
            comparing = index.with_empty_index("none")
            files = _files(comparing, trees, large.union(large_now))
            listed = files[:_MOST_FILES]
            if patches:
                _add_patches(comparing, trees, listed)
            if inner := index.repositories + _submodules(index, new):
                notes.append(f"Files in repositories inside this one are not compared: {examples(inner)}")
            commits = _commits(index, start, began, taken) if in_git else []
            return Changes(root, listed, len(files) - len(listed), commits, notes)
    except OverBudget:
        limit = f"over {_NOW.files:,} files, or {_NOW.size >> 30} GiB, that are neither committed nor ignored"
        raise AcpmuxError("limit.diff", f"{root} has {limit}. Name what is generated in .gitignore.") from None
    except (GitError, OSError) as error:
        raise AcpmuxError("diff.failed", f"{root} could not be compared: {error}") from None


def _check_compared(index: ScratchIndex, path: str, trees: Sequence[str]) -> None:
    """Refuse a path that is in neither tree. Otherwise a mistyped path would read as "nothing has changed"."""
    if path == "." or any(index.git.run("ls-tree", tree, "--", path) for tree in trees):
        return
    if os.path.lexists(f"{index.root}/{path}"):
        message = f"{path} is not compared: diff leaves out what is ignored, empty or in another repository."
    else:
        message = f"There is no {path} in {index.root}, nor was there when the chat began. Paths start at that folder."
    raise AcpmuxError("resource.not_found", message)


def _submodules(index: ScratchIndex, tree: str) -> list[str]:
    entries = index.git.run("ls-tree", "-r", "-d", "-z", tree).split("\0")
    return [entry.partition("\t")[2] for entry in entries if entry.startswith(SUBMODULE)]


def _old_tree(
    index: ScratchIndex, start: Baseline | None, pack: bytes, began: float, notes: list[str], *, in_git: bool
) -> str:
    """What to compare with: the baseline's tree, or else the nearest commit, in which case it adds to `notes`."""
    git = index.git
    why = "How the folder was when the chat began is not recorded"
    if start and start.tree:
        with suppress(GitError):
            index.unpack(pack)
            git.run("rev-list", "--objects", "--quiet", start.tree)
            return start.tree
        why = "git no longer has the commit that the chat began at"
    elif start:
        why = "When the chat began, the folder had too many files outside git's history to keep a copy"
    if not in_git:
        raise AcpmuxError("diff.no_baseline", f"{why}, and {index.root} has no history to compare with.")
    commit = start and start.head and next(iter(git.existing([start.head])), None)
    if not commit and index.head():
        commit = git.run("rev-list", "--max-count=1", "--first-parent", f"--until=@{int(began)}", "HEAD", "--").strip()
    notes.append(f"{why}, {_SHOWN_TOO}")
    return commit or git.run("hash-object", "-t", "tree", "--stdin").strip()


def _commits(index: ScratchIndex, start: Baseline | None, began: float, taken: upstream.TakenIn | None) -> list[Commit]:
    if not index.head():
        return []
    # The date limits the list too. Otherwise a switch to an older branch would list that branch's commits.
    wanted = ["HEAD", *(f"^{commit}" for commit in index.git.existing([start.head] if start and start.head else []))]
    if taken:
        wanted.append(f"^{taken.now}")
    options = ("--no-show-signature", f"--max-count={_MOST_COMMITS}", f"--since=@{int(began)}", "--format=%H %s", "-z")
    listed = index.git.run("log", *options, *wanted, "--").split("\0")[:-1]
    if taken and start:
        # A rebase gives new ids and dates to the commits that the branch had before the chat began, too.
        earlier = set(_authorship(index.git, f"{taken.before}..{start.head}").values())
        rebased = {commit for commit, author in _authorship(index.git, *wanted).items() if author in earlier}
        listed = [line for line in listed if line.partition(" ")[0] not in rebased]
    return [{"id": line.partition(" ")[0], "subject": _text(line.partition(" ")[2][:200])} for line in listed]


def _authorship(git: Git, *revisions: str) -> dict[str, str]:
    """The author, time and subject of each commit, which a rebase keeps, by the commit's id."""
    lines = git.run("log", "--no-show-signature", "--format=%H %ae %at %s", "-z", *revisions, "--").split("\0")[:-1]
    return dict(line.split(" ", 1) for line in lines)


def _text(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def _files(git: Git, trees: Sequence[str], large: set[str]) -> list[ChangedFile]:
    """The changed files with their counts of lines, and no patches yet."""
    words = git.run(*_COMPARE, "--raw", "--numstat", "-z", *trees).split("\0")[-2::-1]
    files: list[ChangedFile] = []
    blobs: list[list[str]] = []
    while words and words[-1].startswith(":"):
        old_mode, new_mode, *pair, letter = words.pop()[1:].split(" ")
        names = [words.pop() for _ in range(1 + letter.startswith("R"))]
        blobs.append(pair)
        files.append(
            {
                "path": _text(names[-1]),
                "oldPath": _text(names[0]) if len(names) > 1 else None,
                "status": _STATUSES.get(letter[0], "modified"),
                "oldMode": old_mode if int(old_mode) else None,
                "newMode": new_mode if int(new_mode) else None,
                "added": None,
                "removed": None,
                "patch": None,
                "omitted": "too_large" if large.intersection(names) else None,
            }
        )
    binary = []
    for file, pair in zip(files, blobs, strict=True):
        added, removed, _ = words.pop().split("\t", 2)
        if file["oldPath"]:
            del words[-2:]
        if not file["omitted"] and added == "-":
            binary.append((file, pair))
        elif not file["omitted"]:
            file["added"], file["removed"] = int(added), int(removed)
    asked = lines_of(blob for _, pair in binary for blob in pair)
    sizes = iter(git.run("cat-file", "--batch-check=%(objectsize)", given=asked).splitlines() if asked else ())
    for file, pair in binary:
        is_large = [size.isdecimal() and int(size) > LARGE for size in (next(sizes) for _ in pair)]
        file["omitted"] = "too_large" if any(is_large) else "binary"
    return files


def _patches(git: Git, trees: Sequence[str]) -> Generator[bytes]:
    """Each file's hunks, in the order of the list. A file that became a link has two parts under one heading."""
    heading = b""
    in_hunks = False

    def heading_of(line: bytes) -> bytes:
        nonlocal heading
        heading = line if line.startswith(b"diff --git ") else heading
        return heading

    with git.started(*_COMPARE, "--patch", *trees, given=b"") as (_, output):
        for _heading, lines in groupby(output, heading_of):
            hunks = []
            for line in lines:
                in_hunks = line.startswith(b"@@ ") or (in_hunks and line != heading)
                if in_hunks:
                    hunks.append(line)
            yield b"".join(hunks)


def _add_patches(git: Git, trees: Sequence[str], files: list[ChangedFile]) -> None:
    room = _PATCH_BYTES
    with closing(_patches(git, trees)) as patches:
        for file in files:
            patch = next(patches) if room > 0 else None
            if file["omitted"]:
                continue
            if patch is None:
                file["omitted"] = "over_limit"
            else:
                file["patch"] = patch.decode(errors="replace")
                room -= len(patch)
