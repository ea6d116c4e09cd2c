"""Reads a repository into the sections of a snapshot. It writes nothing there, not even the index's stat data."""

from __future__ import annotations

import os
import re

from acpmux.folders import disk
from acpmux.folders.git import travelling_config
from acpmux.folders.git.plumbing import Git
from acpmux.folders.git.repository import has_reftable
from acpmux.folders.snapshot import LAGGING, SUBMODULE, Section, Snapshot, stash_section
from acpmux.git_runner import GitError

SYMBOLIC = "ref: "
PARKED = "refs/acpmux/"
"""Arriving commits that cannot be put on their branch wait under this prefix."""
OPERATION_FILES = (
    *("MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "MERGE_AUTOSTASH", "SQUASH_MSG"),
    *("CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "info/sparse-checkout"),
    *(f"BISECT_{name}" for name in ("START", "LOG", "TERMS", "NAMES", "EXPECTED_REV", "FIRST_PARENT", "HEAD")),
)
OPERATION_FOLDERS = ("rebase-merge", "rebase-apply", "sequencer")
ROOT_REFS = (
    *("MERGE_AUTOSTASH", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD"),
    *("BISECT_EXPECTED_REV", "BISECT_HEAD", "ORIG_HEAD"),
)
"""The files of an operation that a reftable stores as refs instead. A snapshot has them as files either way."""
_EMPTY_BLOBS = (
    "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
    "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
)
_FLAGS = {"S": "S", "s": "SA", "h": "A"}
"""A snapshot's flags for each tag that `git ls-files -v` gives a merged entry: Skip-worktree and Assume-unchanged."""
_OBJECT_NAME = re.compile(r"\b[0-9a-f]{7,64}\b")


def read(git: Git, index: Section | None = None) -> tuple[Snapshot, bool]:
    """The repository's sections, and whether git has an identity to commit with. Pass `index` if it is known."""
    refs = read_refs(git)
    head = read_head(git, refs)
    config, has_identity = travelling_config.read(git)
    state = {"head": head, "index": index or read_index(git), "config": config, LAGGING: _lagging(git, refs)}
    stash = read_stash(git) if refs.pop("refs/stash", None) else []
    return state | {"refs": refs, "stash": stash_section(stash)}, has_identity


def read_refs(git: Git) -> Section:
    refs = {}
    for line in git.run("for-each-ref", "--format=%(refname) %(objectname) %(symref)").split("\n")[:-1]:
        name, value, target = line.split(" ")
        if not name.startswith("refs/prefetch/"):
            refs[name] = SYMBOLIC + target if target else value
    # git passes over a broken ref, which would then count as deleted.
    if broken := re.search(r"broken ref (refs/(?!remotes/)\S+)", git.stderr):
        raise GitError(f"{broken[1]} is broken in {git.path}. Repair or delete it.")
    return refs


def _pointer(path: str) -> str:
    if os.path.islink(path):  # With core.preferSymlinkRefs, HEAD is a link.
        return SYMBOLIC + os.readlink(path)
    return os.fsdecode(disk.read_or_none(path) or b"").strip()


def _head_of(git_folder: str) -> str:
    """A worktree's HEAD, as its file would have it."""
    if not has_reftable(git_folder):
        return _pointer(f"{git_folder}/HEAD")
    git = Git(git_folder, GIT_DIR=git_folder, GIT_WORK_TREE=git_folder)
    if branch := git.run("symbolic-ref", "--quiet", "--no-recurse", "HEAD", allow=1).strip():
        return SYMBOLIC + branch
    return git.run("rev-parse", "--verify", "HEAD").strip()


def read_head(git: Git, refs: Section) -> Section:
    """The `head` section: HEAD, its commit, and the files of an operation in progress."""
    folder = git.own_folder
    target = _head_of(folder)
    commit = target
    for _ in range(5):
        if commit.startswith(SYMBOLIC):
            commit = refs.get(commit[len(SYMBOLIC) :], "")
    head = {"HEAD": target, "commit": commit}
    names = [*OPERATION_FILES]
    names += [f"{inner}/{name}" for inner in OPERATION_FOLDERS for name in disk.names_in(f"{folder}/{inner}")]
    if "rebase-apply/applying" in names:  # `git am --abort` goes back to it
        names.append("ORIG_HEAD")
    for name in names:
        data = disk.read_or_none(f"{folder}/{name}")
        if data is not None:
            head[name] = data.decode("latin-1")
    if has_reftable(folder):
        wanted = [name for name in names if name in ROOT_REFS]
        listing = git.run("for-each-ref", "--include-root-refs", "--format=%(refname) %(objectname)", *wanted)
        for line in listing.splitlines():
            name, commit = line.split(" ")
            head[name] = commit + "\n"
    return head


def read_index(git: Git) -> Section:
    index: Section = {}
    listing = git.run("ls-files", "--stage", "-v", "-z")
    for record in listing.split("\0")[:-1]:
        facts, _, path = record.partition("\t")
        if facts[0] == "H" and facts[-1] == "0":
            index[path] = facts[2:-2]
            continue
        stage = facts[-1]
        flags = _FLAGS.get(facts[0], "") if stage == "0" else stage
        entry = f"{facts[2:-2]} {flags}".rstrip()
        index[path] = f"{index[path]},{entry}" if path in index else entry
    if any(blob in listing for blob in _EMPTY_BLOBS):
        for path in _intended(git):
            index[path] += "N" if index[path].count(" ") == 2 else " N"
    return index


def _intended(git: Git) -> set[str]:
    """The paths added with `git add -N`. In a listing they look like empty files, so a diff tells them apart."""
    nothing = git.run("hash-object", "-t", "tree", "--stdin").strip()
    diff = ("diff-index", "--cached", "--name-only", "--no-renames", "-z", nothing)
    visible, invisible = (
        set(git.run(*diff, f"--ita-{word}-in-index").split("\0")) for word in ("visible", "invisible")
    )
    return visible - invisible


def read_stash(git: Git) -> list[str]:
    """The stashes, each as "ID MESSAGE", oldest first. refs/stash must exist."""
    entries = git.run("log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", "refs/stash", "--")
    return entries.split("\n")[-2::-1] or [git.run("rev-parse", "refs/stash").strip() + " stash"]


def _lagging(git: Git, refs: Section) -> Section:
    """The branches that do not yet contain the commits that were parked for them."""
    parked = {"refs/" + name[len(PARKED) :]: value for name, value in refs.items() if name.startswith(PARKED)}
    return {
        name: ""
        for name, value in parked.items()
        if name in refs and not git.succeeds("merge-base", "--is-ancestor", value, name)
    }


def busy_branches(git: Git) -> set[str]:
    """The branches that another worktree has checked out, or is rebasing or bisecting."""
    shared = git.shared_folder
    folders = {f"{shared}/worktrees/{name}" for name in disk.names_in(f"{shared}/worktrees")}
    if folders and git.run("config", "--file", f"{shared}/config", "--bool", "core.bare", allow=1) != "true\n":
        folders.add(shared)
    busy = set()
    for folder in folders - {git.own_folder}:
        started_on = ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START")
        for pointer in (_head_of(folder), *(_pointer(f"{folder}/{name}") for name in started_on)):
            if text := pointer.removeprefix(SYMBOLIC):
                busy.add(text if text.startswith("refs/") else f"refs/heads/{text}")
    return busy


def reflog_entries(git: Git) -> list[tuple[str, str]]:
    """The commit and message of each entry in the reflogs that go with this git folder, apart from the stash's."""
    folder = git.own_folder
    if has_reftable(folder):
        refs = ("--exclude=refs/stash", "--glob=refs/*") if folder == git.shared_folder else ()
        options = ("--walk-reflogs", "--ignore-missing", "--no-show-signature", "--format=%H %gs")
        lines = git.run("log", *options, "HEAD", *refs, "--").split("\n")[:-1]
        return [(line.partition(" ")[0], line.partition(" ")[2]) for line in lines]
    # The files say more than git does, which passes over the log of a HEAD whose branch has no commit yet.
    logs = {f"{inner}/{name}" for inner, _, files in os.walk(f"{folder}/logs") for name in files}
    texts = [os.fsdecode(disk.read_or_none(log) or b"") for log in logs - {f"{folder}/logs/refs/stash"}]
    lines = [line for text in texts for line in text.split("\n") if " " in line]
    return [(line.split(" ")[1], line.partition("\t")[2]) for line in lines]


def tips(state: Snapshot) -> set[str]:
    """The ids that a repository's HEAD, refs and stashes point at."""
    found = {state["head"].get("commit", ""), *state["refs"].values()}
    found.update(entry.partition(" ")[0] for entry in state["stash"].values())
    return {tip for tip in found if _OBJECT_NAME.fullmatch(tip)}


def needs(git: Git, state: Snapshot) -> list[str]:
    """The objects that, with all that they reach, make this state whole."""
    named = {name for key, text in state["head"].items() if key != "HEAD" for name in _OBJECT_NAME.findall(text)}
    committed = tree_of(git, state["head"]["commit"])
    staged = {
        entry.split(" ")[1]
        for path, value in state["index"].items()
        if committed.get(path) != value
        for entry in value.split(",")
        if not entry.startswith(SUBMODULE) and not entry.endswith("N") and committed.get(path) != entry.rstrip(" SA")
    }
    return sorted(tips(state) | staged | set(git.existing(named)))


def tree_of(git: Git, commit: str) -> Section:
    """The entries of a commit's tree by path, in the form that an index has them."""
    listing = git.run("ls-tree", "-r", "-z", commit) if commit else ""
    records = (record.partition("\t") for record in listing.split("\0")[:-1])
    return {path: facts.replace(" blob", "") for facts, _, path in records}
