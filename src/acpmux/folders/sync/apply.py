"""Changes a folder all or not at all. The record names a journal before it begins, and the next job finishes it."""

from __future__ import annotations

import json
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import NotRequired, TypedDict

from acpmux.folders import disk
from acpmux.folders.failures import Changed
from acpmux.folders.git import write_state
from acpmux.folders.git.plumbing import Git
from acpmux.folders.ledger import FolderRecord, Ledger
from acpmux.folders.sync import later_work, permissions
from acpmux.folders.sync.progress import progress
from acpmux.folders.sync.swap import Swap, Transition, settle_folders
from acpmux.git_runner import GitError

FORWARDS = "apply"
BACKWARDS = "undo"
ARRIVAL = "land"


class Journal(TypedDict):
    """The contents of a sync's journal.json: each transition's state before and after, so that it can be reversed."""

    files: list[Transition]
    folders: tuple[list[str], list[str]]
    """The empty folders, before and after."""
    repositories: dict[str, write_state.Transitions]
    born: dict[str, write_state.Transitions]
    """For each new repository, the transitions from nothing to how it arrived."""
    heads: NotRequired[dict[str, dict[str, str]]]
    """For each changed repository, its head section afterwards."""
    modes: NotRequired[list[permissions.Transition]]


def read_journal(journal_folder: str) -> Journal:
    with open(f"{journal_folder}/journal.json", "rb") as file:
        journal: Journal = json.load(file)
    return journal


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off a cancel of the worker until the block ends."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def commit(ledger: Ledger, kind: str, source: str, then: FolderRecord) -> None:
    """Record a sync as pending, apply it, and save `then` as the record. If it raises, the folder is as it was.

    `source` is the journal's folder, or for ARRIVAL the staged tree.
    """
    progress.begin("applying")
    with uninterrupted():
        ledger.save({**ledger.record, "pending": {"kind": kind, "source": source, "then": then}})
        _complete(ledger)


def finish(ledger: Ledger) -> None:
    """Complete a sync that a crash interrupted. If a file that was still to be written has changed since, it is
    reversed.
    """
    if ledger.record["pending"]:
        progress.begin("finishing an earlier sync")
        with uninterrupted(), suppress(Changed):
            _complete(ledger)


def _complete(ledger: Ledger) -> None:
    pending = ledger.record["pending"]
    root = ledger.root
    assert pending
    kind = pending["kind"]
    source = pending["source"]
    if kind == ARRIVAL:
        _arrive(ledger, source, pending["then"])
    elif not os.path.isdir(root) or disk.creation_id(root) != ledger.record["birth"] or not os.path.isdir(source):
        ledger.save({**ledger.record, "pending": None})
    else:
        journal = read_journal(source)
        try:
            _run(root, source, journal, backwards=kind == BACKWARDS)
        except (Changed, GitError, OSError):
            _run(root, source, journal, backwards=kind != BACKWARDS, lenient=True)
            ledger.save({**ledger.record, "pending": None})
            raise
        touched = {os.path.dirname(f"{root}/{path}") for path, _, _ in journal["files"]}
        disk.flush_all([*touched, f"{source}/old", f"{source}/new"], root)
        ledger.save(pending["then"])


def _arrive(ledger: Ledger, tree: str, then: FolderRecord) -> None:
    """Move a first landing from staging into place."""
    root = ledger.root
    try:
        if os.path.isdir(tree):
            # The folder may have relied on a private one around it, such as the home folder.
            os.makedirs(os.path.dirname(root), mode=0o700, exist_ok=True)
            os.rename(tree, root)  # This fails unless the place is free or an empty folder.
            disk.flush(os.path.dirname(root))
    except OSError:
        ledger.save({**ledger.record, "pending": None})
        if os.path.lexists(root):
            raise Changed(root) from None
        raise
    if os.path.isfile(f"{root}/.git"):
        Git(root).run("worktree", "repair")
    ledger.save(then)


def _run(root: str, journal_folder: str, journal: Journal, *, backwards: bool, lenient: bool = False) -> None:
    """Carry out a journal's transitions, or their reverse.

    `lenient` is for a rollback, and skips the transitions that cannot be done.
    """

    def has_work(path: str) -> bool:
        prefix = path.removesuffix(".git")
        try:
            return bool(later_work.later_work(root, prefix, journal["born"][prefix]))
        except GitError:  # A repository that cannot be checked stays, and the rest still goes back.
            return True

    old, new = map(set, journal["folders"])
    if backwards:
        old, new = new, old
    modes = [
        (key, after, before) if backwards else (key, before, after) for key, before, after in journal.get("modes", ())
    ]
    make_folder = partial(permissions.make_folder, root, modes={key: after for key, _, after in modes})
    permissions.run(root, modes, only_narrow=True, lenient=lenient)
    Swap(root, journal_folder, journal["files"], has_work, make_folder, backwards=backwards, lenient=lenient).run(
        keep=new
    )
    settle_folders(root, old, new, make_folder)
    permissions.run(root, modes, only_narrow=False, lenient=lenient)
    for prefix, transitions in journal["repositories"].items():
        git = Git(os.path.join(root, prefix).rstrip("/"))
        with suppress(GitError, OSError) if lenient else nullcontext():
            write_state.Writer(
                git, prefix, write_state.reverse(transitions) if backwards else transitions, lenient=lenient
            ).run()
