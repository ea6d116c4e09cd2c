"""Keeps a file that git filters on one machine, as git-crypt and LFS do, from being committed unfiltered on another.

git takes a filter that is not configured for no filter at all, and would commit a decrypted file as it is. A filter's
commands and keys never travel; only its name does. Where the receiver lacks it, a stand-in takes its place. For a file
that is as it arrived, the stand-in gives git the stored version that the index already has, so `git status` and an
unrelated commit work. For anything else it fails, and git stops.
"""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from acpmux.folders import disk
from acpmux.folders.git import lfs, travelling_config
from acpmux.folders.git.plumbing import Git
from acpmux.folders.snapshot import FILE, Section, Snapshot
from acpmux.folders.sync import contents
from acpmux.git_runner import lines_of

_MARK = ": acpmux stand-in; "
_COPIES = "acpmux-unfiltered"
"""A folder inside the git folder. For each stored version that a sync has seen, it has the working version, by blob
id."""
# The stand-in's commands are in git's config, and not in a script beside it, because a sandboxed agent cannot write to
# the config. git puts the file's quoted name in place of %f.
_START = (
    f'{_MARK}file=%f; copies="$(git rev-parse --git-common-dir)/{_COPIES}"; given=$(mktemp) || exit; '
    """trap 'rm -f "$given"' EXIT; cat >"$given" || exit; id=$(git hash-object --no-filters "$given") || exit; """
)
_CLEAN = _START + (
    'for version in ":0:$file" "HEAD:$file"; do stored=$(git rev-parse -q --verify "$version") || continue; '
    'if [ "$stored" = "$id" ] || cmp -s "$given" "$copies/$stored"; then git cat-file blob "$stored"; exit; fi; done; '
    'echo "acpmux: $file needs a git filter that is not set up on this machine, and would be stored unfiltered. '
    'Set the filter up in this repository, or commit that file on the machine that it came from." >&2; exit 1'
)
_SMUDGE = _START + 'if [ -f "$copies/$id" ]; then cat "$copies/$id"; else cat "$given"; fi'
_LFS = {"clean": "git-lfs clean -- %f", "smudge": "git-lfs smudge -- %f", "process": "git-lfs filter-process"}
_INDEX_ENTRY = r"100\d{3} ([0-9a-f]+) 0\t([^\0]*)\0  ctime: .*\n  mtime: (\d+):(\d+)\n.*\n.*\n  size: (\d+)\t"


class Filter(NamedTuple):
    """One git filter, as a repository's config has it."""

    values: Section
    """Its settings, by the last part of their key, without those of a stand-in."""
    is_local: bool
    has_stand_in: bool

    @property
    def command(self) -> str:
        return self.values.get("process") or self.values.get("clean", "")


def configured(config: list[travelling_config.Entry]) -> dict[str, Filter]:
    found: dict[str, Filter] = {}
    for scope, key, value in config:
        if match := re.fullmatch(r"filter\.(\S+)\.(\w+)", key):
            name, part = match.groups()
            known = found.setdefault(name, Filter({}, False, False))
            if value.startswith(_MARK):
                found[name] = known._replace(has_stand_in=True)
            else:
                known.values[part] = value
                if part in ("clean", "process") and scope in ("local", "worktree"):
                    found[name] = known._replace(is_local=True)
    return found


def named_in_attributes(root: str, scanned: Snapshot) -> set[str]:
    """The filters that any of the folder's attributes name, even for a pattern that no file matches yet."""
    texts = [section.get("info/attributes", "") for name, section in scanned.items() if name.startswith("config:")]
    for path in [path for path in scanned["files"] if path.endswith(".gitattributes")]:
        if scanned["files"][path].startswith("100"):
            texts.append(os.fsdecode(disk.read_or_none(f"{root}/{path}") or b""))
    return set(re.findall(r"\bfilter=(\S+)", "\n".join(texts)))


def offered(root: str, scanned: Snapshot, gits: dict[str, Git]) -> dict[str, dict[str, bool]]:
    """For each repository, the filters that matter in it, and whether each works here or only has a stand-in."""
    known = {prefix: configured(travelling_config.last_read(git)) for prefix, git in gits.items()}
    if not any(known.values()):
        return {}
    used = named_in_attributes(root, scanned)
    offer: dict[str, dict[str, bool]] = {}
    for prefix, git in gits.items():
        for name, each in known[prefix].items():
            # A filter that the repository has set up for itself counts even if unused, since another branch may use it.
            is_own = each.is_local or (name == "lfs" and bool(disk.names_in(f"{git.shared_folder}/lfs/objects")))
            if (each.command or each.has_stand_in) and (is_own or name in used):
                offer.setdefault(prefix, {})[name] = bool(each.command)
    return offer


def filter_of(git: Git, paths: list[str]) -> dict[str, str]:
    """The name of the filter of each of these paths that has one."""
    words = git.run("check-attr", "-z", "--stdin", "filter", given=lines_of(paths, "\0")).split("\0") if paths else []
    pairs = zip(words[::3], words[2::3], strict=False)
    return {path: name for path, name in pairs if name not in ("unspecified", "unset", "set")}


def stored_versions(git: Git) -> Section:
    """The index's blob for each filtered file that has not been edited since. No filter is run to find that out."""
    listing = git.run("ls-files", "--stage", "--debug", "-z", "--", ".", ":(exclude,attr:!filter)")
    versions = {}
    for blob, path, seconds, nanoseconds, size in re.findall(_INDEX_ENTRY, listing):
        try:
            found = os.lstat(whole := f"{git.path}/{path}")
        except OSError:
            continue
        indexed = int(seconds) * 10**9 + int(nanoseconds), int(size)
        if indexed == (found.st_mtime_ns, found.st_size & 0xFFFFFFFF) or _is_copy(git, blob, whole):
            versions[path] = blob
    return versions


def _is_copy(git: Git, blob: str, path: str) -> bool:
    import filecmp

    copy = f"{git.shared_folder}/{_COPIES}/{blob}"
    return os.path.isfile(copy) and filecmp.cmp(copy, path, shallow=False)


def secure(git: Git, name: str, found: Filter | None, *, is_new: bool) -> bool:
    """See to it that a filter either works or stops git. Returns whether that takes a stand-in.

    `is_new` says that this sync makes the repository. In the person's own, an optional filter stays optional.
    """
    import shutil

    def put(**values: str) -> None:
        for part, value in {**values, "required": "true"}.items():
            git.run("config", "--local", "--replace-all", f"filter.{name}.{part}", value)

    if found and found.command:
        is_required = found.values.get("required", "").lower() in ("true", "yes", "on", "1")
        program = found.command.split()[0].strip("\"'")
        # When a filter that is not required fails, git goes on without it. A required one needs both commands.
        if found.has_stand_in or (not is_required and (is_new or not shutil.which(program))):
            for part in ("clean", "smudge"):
                git.run("config", "--local", "--unset-all", f"filter.{name}.{part}", f"^{_MARK}", allow=5)
            put(**({} if found.values.keys() & {"smudge", "process"} else {"smudge": "cat"}))
        return False
    if name == "lfs" and shutil.which("git-lfs"):
        put(**_LFS)
        return False
    if not found or not found.has_stand_in:
        put(clean=_CLEAN, smudge=_SMUDGE)
    return True


def keep_copies(git: Git, versions: Section, entries: Section) -> None:
    """Save the working version of each filtered file, which a stand-in compares a file with.

    `versions` is the sender's `stored_versions`, and `entries` has the sender's entry for each of those files.
    """
    os.makedirs(folder := f"{git.shared_folder}/{_COPIES}", mode=0o700, exist_ok=True)
    new = {path: blob for path, blob in versions.items() if not os.path.exists(f"{folder}/{blob}")}
    if not new:
        return
    store = lfs.Store(git)
    pointers = store.pointers(new.values())
    for path, blob in new.items():
        disk.remove(temporary := f"{folder}/arriving")
        if blob in pointers and not store.lacking([pointers[blob]]):  # LFS has the copy already
            os.symlink(os.path.relpath(store.path(pointers[blob]), folder), temporary)
        elif disk.blocker(git.path, path) or not _copy(f"{git.path}/{path}", temporary, entries[path]):
            continue
        os.rename(temporary, f"{folder}/{blob}")
    disk.remove(temporary)


def _copy(source: str, target: str, entry: str) -> bool:
    """Copy a file, and return whether it is the sender's version. It is not if this side has edited it."""
    try:
        with open(target, "xb") as file:
            file.writelines(contents.contents_of(source)[1])
    except (FileNotFoundError, IsADirectoryError):
        return False
    return contents.entry_at(target) == FILE + entry[len(FILE) :]


def drop_copies(git: Git) -> None:
    disk.remove_tree(f"{git.shared_folder}/{_COPIES}")


def share_keys(git_folder: str, new_git_folder: str) -> None:
    """Link git-crypt's keys into a new checkout's own git folder. Without them even `git status` fails there."""
    keys = f"{git_folder}/git-crypt"
    if os.path.isdir(keys):
        os.symlink(os.path.realpath(keys), f"{new_git_folder}/git-crypt")
