"""Commits that a sync or an undo took out of a repository, in a private repository of acpmux's own.

It has their whole history, so they outlast a `git gc`, a rebase, and the repository itself. All that is kept from one
repository shares one of these, so that history is stored once. Change one only under `kept.lock`.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from contextlib import suppress

from acpmux.folders import disk
from acpmux.folders.git import travelling_config
from acpmux.folders.git.plumbing import Git
from acpmux.folders.ledger import short_hash
from acpmux.folders.sync import contents, fetch_history
from acpmux.folders.sync.packing import is_partial, missing_option
from acpmux.git_runner import GitError, lines_of

_PINS = "refs/kept/"


def name_for(git: Git) -> str:
    """The name of the private repository for what is kept from `git`.

    A repository that is made again in the same place gets another name, since it may use another hash algorithm.
    """
    return short_hash(f"{git.shared_folder} {disk.creation_id(git.shared_folder)}")


def path_of(state: str, name: str) -> str:
    return f"{state}/kept-history/{name}"


def create(path: str, object_id: str) -> Git:
    """Make a repository whose hash algorithm gives ids like `object_id`, or open the one that is there."""
    return fetch_history.create(
        path, {"config": {travelling_config.FORMAT: "sha256" if len(object_id) == 64 else "sha1"}}
    )


def pin(state: str, git: Git, kept_id: str, tips: Collection[str]) -> None:
    os.makedirs(os.path.dirname(path := path_of(state, name_for(git))), mode=0o700, exist_ok=True)
    store = create(path, next(iter(tips)))
    if not _pins(store) and _can_link(git, store):
        fetch_history.borrow(git.shared_folder, store)
    else:
        copy(git, store, tips)
    store.run("update-ref", "--stdin", given=lines_of(f"update {_PINS}{kept_id}/{tip} {tip}" for tip in tips))
    disk.flush_disk(path)


def _can_link(git: Git, store: Git) -> bool:
    """Whether the objects of `git` can be hard-linked into `store`. That takes no time, and no space until git
    repacks."""
    if os.path.exists(f"{git.shared_folder}/objects/info/alternates"):
        return False
    try:
        os.link(f"{git.shared_folder}/config", probe := f"{store.path}/probe-{os.getpid()}")
    except OSError:
        return False
    os.unlink(probe)
    return True


def _pins(store: Git) -> list[str]:
    return store.run("for-each-ref", "--format=%(refname)", _PINS).split()


def _shallow(git: Git) -> set[str]:
    return set(os.fsdecode(disk.read_or_none(f"{git.shared_folder}/shallow") or b"").split())


def copy(source: Git, target: Git, tips: Iterable[str]) -> None:
    """Copy into `target` all the objects that the tips reach in `source`."""
    haves = source.existing(target.run("for-each-ref", "--format=%(objectname)").split())
    cut = [f"--shallow {commit}" for commit in source.existing(_shallow(target))]
    bounds = _shallow(source) - set(target.existing(_shallow(source)))
    packing = ("pack-objects", "--revs", "--quiet", "--stdout", "--delta-base-offset", *missing_option(source))
    promised = ["--promisor"] if is_partial(source) else []
    with (
        target.started("index-pack", "--stdin", *promised) as (pack, _),
        source.started(*packing, given=lines_of([*cut, *tips, *(f"^{have}" for have in haves)])) as (_, output),
    ):
        while chunk := output.read(contents.CHUNK):
            pack.write(chunk)
    if arrived := target.existing(bounds):
        disk.write_whole(f"{target.shared_folder}/shallow", lines_of({*_shallow(target), *arrived}))


def unpin(state: str, name: str, kept_id: str, tips: Iterable[str], *, erase: bool) -> None:
    """Stop keeping these commits for `kept_id`. `erase` also takes their objects off the disk, which is slow."""
    if not os.path.isdir(path := path_of(state, name)):
        return
    store = Git(path)
    store.run("update-ref", "--stdin", given=lines_of(f"delete {_PINS}{kept_id}/{tip}" for tip in tips))
    if not _pins(store):
        disk.remove_tree(path)
    elif erase:
        with suppress(GitError):  # git cannot repack some partial clones, and those stay as they are
            store.run("gc", "--quiet", "--prune=now")
