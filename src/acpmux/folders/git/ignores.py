"""Which untracked paths git ignores, leaving aside the lines with which Claude Code hides its placeholders."""

from __future__ import annotations

import os
import re

from acpmux.folders import disk
from acpmux.folders.git import placeholders
from acpmux.folders.git.plumbing import Git
from acpmux.git_runner import lines_of

_SCRUB_MARK = "# claude-code scrub-mode stubs"


def without_scrub_lines(exclude: str) -> str:
    kept, is_within = [], False
    for line in exclude.splitlines(keepends=True):
        word = line.strip()
        is_within = word == _SCRUB_MARK or (is_within and word.rpartition("/")[2] in placeholders.NAMES)
        if not is_within:
            kept.append(line)
    return "".join(kept)


def ignored(git: Git, paths: list[str]) -> set[str]:
    # Without ./ a leading colon would be pathspec magic.
    given = lines_of((f"./{path}" for path in paths), "\0")
    answer = git.run("check-ignore", "--no-index", "--stdin", "-z", given=given, allow=1)
    found = {path[2:] for path in answer.split("\0")[:-1]}
    if doubtful := [path for path in found if os.path.basename(path) in placeholders.NAMES]:
        exclude = os.fsdecode(disk.read_or_none(f"{git.shared_folder}/info/exclude") or b"")
        if _SCRUB_MARK in exclude:
            found -= _visible(git, doubtful, without_scrub_lines(exclude))
    return found


def add(git: Git, paths: list[str]) -> None:
    """Has the repository ignore those of the paths that it does not yet."""
    if not (visible := sorted(set(paths) - ignored(git, paths))):
        return
    # A pattern cannot hold a line end, so any one letter stands for that.
    escaped = (re.sub(r"[\r\n]", "?", re.sub(r"[\\*?\[ ]", r"\\\g<0>", path)) for path in visible)
    file = f"{git.shared_folder}/info/exclude"
    disk.write_whole(file, (disk.read_or_none(file) or b"") + b"\n" + lines_of(f"/{each}" for each in escaped))


def _visible(git: Git, paths: list[str], exclude: str) -> set[str]:
    """What --exclude-standard does, with another text for info/exclude."""
    personal = git.run("config", "--path", "core.excludesFile", allow=1).removesuffix("\n")
    personal = personal or os.path.join(
        os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git/ignore"
    )
    import tempfile

    with tempfile.NamedTemporaryFile() as file:
        file.write(os.fsencode(exclude))
        file.flush()
        lists = [path for path in (os.path.join(git.path, personal), file.name) if os.path.isfile(path)]
        options = ["--exclude-per-directory=.gitignore", *(f"--exclude-from={path}" for path in lists)]
        return set(git.run("--literal-pathspecs", "ls-files", "--others", "-z", *options, "--", *paths).split("\0"))
