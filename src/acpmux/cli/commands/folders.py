"""Commands for what chats leave in folders."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from acpmux.cli.command import CHAT, MACHINE, Run, arg, command, count, flag
from acpmux.cli.output import display
from acpmux.wire import link
from acpmux.wire.text import visible

if TYPE_CHECKING:
    from acpmux.wire.methods.diff import ChangedFile, Diff
    from acpmux.wire.methods.gc import Item, PutBack

Line = tuple[str, str | None]
"""A line of text, with its style."""

_LISTED = 20
_STYLES = {"+": "green", "-": "red", "@": "cyan", "\\": "dim"}
_OMITTED = {
    "binary": "A binary file.",
    "too_large": "Over 1 MiB, so its lines are not shown.",
    "over_limit": "This diff is long. Name this file to see its lines.",
}


def _name(path: str) -> str:
    return path.replace("\n", "␊")


def _counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def _patch(file: ChangedFile) -> Iterator[Line]:
    old, new = _name(file["oldPath"] or file["path"]), _name(file["path"])
    heading = [f"diff --git a/{old} b/{new}"]
    if file["status"] == "added":
        heading.append(f"new file mode {file['newMode']}")
    elif file["status"] == "deleted":
        heading.append(f"deleted file mode {file['oldMode']}")
    elif file["oldMode"] != file["newMode"]:
        heading += [f"old mode {file['oldMode']}", f"new mode {file['newMode']}"]
    if file["oldPath"]:
        heading += [f"rename from {old}", f"rename to {new}"]
    if file["patch"]:
        heading.append(f"--- a/{old}" if file["oldMode"] else "--- /dev/null")
        heading.append(f"+++ b/{new}" if file["newMode"] else "+++ /dev/null")
    yield from ((line, "bold") for line in heading)
    if file["omitted"]:
        yield _OMITTED[file["omitted"]], "dim"
    yield from ((line, _STYLES.get(line[:1])) for line in (file["patch"] or "").split("\n")[:-1])


def _stat(files: list[ChangedFile]) -> Iterator[Line]:
    for file in files:
        lines = f"+{file['added']} -{file['removed']}" if file["added"] is not None else file["omitted"] or ""
        name = " -> ".join(map(_name, filter(None, (file["oldPath"], file["path"]))))
        style = {"added": "green", "deleted": "red"}.get(file["status"])
        yield f"{file['status']:<9} {lines.replace('_', ' '):<13} {name}", style
    added, removed = sum(each["added"] or 0 for each in files), sum(each["removed"] or 0 for each in files)
    yield f"{_counted(len(files), 'file')}, {_counted(added, 'line')} added, {removed:,} removed", "bold"


def _lines(diff: Diff, *, stat: bool) -> Iterator[Line]:
    yield from ((f"commit {each['id'][:10]} {_name(each['subject'])}", "yellow") for each in diff["commits"])
    if diff["commits"]:
        yield "", None
    if stat and diff["files"]:
        yield from _stat(diff["files"])
    for file in () if stat else diff["files"]:
        yield from _patch(file)


def _page(text: str) -> None:
    """Show text through $PAGER, as git does."""
    import shutil

    pager = os.environ.get("PAGER", "less" if shutil.which("less") else "")
    if not text or not pager.strip() or not sys.stdout.isatty() or os.environ.get("TERM") == "dumb":
        sys.stdout.write(text)
        return
    before = signal.signal(signal.SIGINT, lambda *_: None)  # the pager takes Ctrl-C, and still owns the screen
    done = subprocess.run(pager, shell=True, input=text.encode(errors="replace"), env={"LESS": "FRX", **os.environ})
    signal.signal(signal.SIGINT, before)
    if done.returncode in (126, 127):  # the shell could not run the pager, and has said why
        sys.stdout.write(text)


@command(
    "diff",
    CHAT,
    arg("paths", nargs="*", metavar="PATH", help="only these files and folders, from the top of the working copy"),
    flag("--stat", help="list the files, with their counts of lines"),
    flag("--no-pager", help="do not use $PAGER"),
)
def diff(run: Run) -> None:
    """Show what changed in a chat's folder since the chat began.

    That is its commits, and staged, edited and untracked files. What was already uncommitted then is left out.

    Examples:
      acpmux diff fix
      acpmux diff box/fix --stat
      acpmux diff fix src/app.py
    """
    found = run.client.diff(run.args.chat, run.args.paths, patches=not run.args.stat)
    if run.args.json:
        run.show(found)
        return
    lines = _lines(found, stat=run.args.stat)
    text = "".join(display.styled(visible(line), style, sys.stdout) + "\n" for line, style in lines)
    (sys.stdout.write if run.args.no_pager else _page)(text)
    sys.stdout.flush()
    if not found["files"]:
        run.warn(f"{'None of these' if run.args.paths else 'No file'} has changed since the chat began.", "dim")
    if found["moreFiles"]:
        run.warn(f"{found['moreFiles']:,} more files changed. Name a folder to see its files.")
    for note in found["notes"]:
        run.warn(note)


def _some(lines: list[str]) -> list[str]:
    more = [f"and {len(lines) - _LISTED:,} more, which --json lists"] if len(lines) > _LISTED else []
    return [f"  {display.one_line(line)}" for line in (*lines[:_LISTED], *more)]


def _item(verb: str, item: Item) -> list[str]:
    if "id" not in item:
        kind = {"undo": "undo snapshot", "kept": "files in", "space": "unused space in"}.get(item["kind"], item["kind"])
        return [f"{verb} the {kind} {_name(item['path'])}", f"  {display.one_line(item['reason'])}"]
    lines = [f"{verb} {item['id']}", f"  {display.one_line(item['reason'])}"]
    lines += [f"  {line}" for line in _some(item["names"])]
    if "restore" in item:
        lines += [f"  To get it back: {item['restore']}", f"  To delete it:   {item['discard']}"]
    return lines


@command(
    "gc",
    MACHINE,
    flag("--dry-run", help="only say what would be removed"),
    arg("--undo-days", type=count, default=7, metavar="N", help="keep the last N days' undo snapshots (default: 7)"),
    arg(
        "--discard", action="append", default=[], metavar="ID", help="only delete what is kept as ID, or all, for good"
    ),
)
def gc(run: Run) -> None:
    """Remove old copies, worktrees, undo snapshots and builds.

    It also gives the disk the space of removed chats, and renews the store's backups that hold one.
    Only what is provably saved elsewhere goes. It names what it keeps, and why. That includes the only copy of
    each file and commit that a sync or an undo took out, with the command that restores it.

    Examples:
      acpmux gc --dry-run
      acpmux gc --machine box
      acpmux gc --discard 3f9c01ab
    """
    args = run.args
    if args.discard:
        found = run.client.discard(*args.discard, machine=args.machine, dry_run=args.dry_run)
    else:
        found = run.client.gc(args.machine, dry_run=args.dry_run, undo_days=args.undo_days)
    groups = {"Would remove" if found["dryRun"] else "Removed": found["removed"], "Kept": found["kept"]}
    lines = [] if found["removed"] else ["Nothing to remove."]
    lines += [line for verb, items in groups.items() for item in items for line in _item(verb, item)]
    run.show(found, "\n".join(lines))


def _put_back(item: PutBack, folder: str) -> str:
    if item["ref"]:
        where = "" if item["path"] == folder else f" in {item['path']}"
        return f"{item['name']}, as {item['ref']}{where}"
    if item["path"] == f"{folder}/{item['name']}":
        return item["name"]
    return f"{item['name']}, as {item['path']}"


@command(
    "restore",
    arg("id", metavar="ID", help="as a receipt or `acpmux gc --dry-run` gives it"),
    MACHINE,
    arg("--to", metavar="DIR", help="put it all there, and not in the folder that it was taken from"),
)
def restore(run: Run) -> None:
    """Get back the files and commits that a sync or an undo took out.

    It only adds. A file whose place is taken goes into a folder beside yours, and a branch whose name is taken comes
    back as kept-ID/NAME.

    Examples:
      acpmux restore 3f9c01ab
      acpmux restore 3f9c01ab --machine box
    """
    done = run.client.restore(run.args.id, run.args.machine, to=run.args.to)
    heading = f"Restored to {_name(done['path'])} on {link.in_words(done['machine'])}"
    run.show(done, "\n".join([heading, *_some([_put_back(each, done["path"]) for each in done["restored"]])]))
