"""What a receiver checks, sets up and reports around an apply, so that nothing gets less private by travelling."""

from __future__ import annotations

import os
import re
import shlex

from acpmux.folders import filters, permissions, settings, unfiltered
from acpmux.folders.failures import examples, printable, refused
from acpmux.folders.git import Git
from acpmux.folders.snapshot import (
    Section,
    Snapshot,
    differing,
    indexed_in,
    is_tracked,
    prefixes,
    repository_of,
    stashes,
)
from acpmux.folders.supply import Supply

_SECRET = re.compile(
    r"(.*\.)?env(\..*|rc)?|.*\.(pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|ovpn|tfstate|tfvars)|id_(rsa|dsa|ecdsa|ed25519)[\w-]*"
    r"|[._]netrc|\.(npmrc|pypirc|pgpass|htpasswd|git-credentials|dockercfg|s3cfg)|kubeconfig"
    r"|(.*[._-])?(secrets?|credentials?|passwords?|tokens?|api[_-]?keys?|service[_-]?account)"
    r"([_-].*\.(json|ya?ml)|\.(json|ya?ml|toml|ini|txt|csv|xml|conf|properties))?",
    re.IGNORECASE | re.DOTALL,
)
_TEMPLATE = (".example", ".sample", ".template", ".dist")


def looks_secret(path: str) -> bool:
    return bool(_SECRET.fullmatch(os.path.basename(path))) and not path.lower().endswith(_TEMPLATE)


class Safeguards:
    """Its warnings go to the supply. For a first landing, `ours` is an empty snapshot."""

    def __init__(self, supply: Supply, ours: Snapshot, result: Snapshot) -> None:
        self._supply, self._ours, self._result = supply, ours, result
        self._stored: dict[str, Section] = {}
        theirs = supply.theirs
        self._written = [path for path in differing(ours["files"], result["files"]) if path in theirs["files"]]
        tracked = theirs.get("index:", {})
        untracked = (path for path in self._written if path not in tracked and path in result["files"])
        if secrets := [path for path in untracked if looks_secret(path) and not is_tracked(theirs, path)]:
            self._warn(f"Untracked files that look like secrets travel with the folder: {', '.join(secrets[:50])}")
            if len(secrets) > 50:
                supply.warnings[-1] += f" and {len(secrets) - 50:,} more"

    def _warn(self, text: str) -> None:
        self._supply.warnings.append(printable(text))

    def before_apply(self, gits: dict[str, Git]) -> None:
        """Once the history is here, and before any file lands. `gits` has the repositories in staging too."""
        supply = self._supply
        for prefix, git in gits.items() if supply.mode != "dry" else ():
            if f"head:{prefix}" not in supply.theirs:
                continue
            is_new = f"head:{prefix}" not in self._ours
            known = filters.configured(settings.listing(git) if is_new else settings.last_read(git))
            if not is_new and (working := {name for name, each in known.items() if each.command}):
                self._check_history(prefix, git, working)
                self._check_files(prefix, git, working)
            if supply.mode == "apply":
                self._secure(prefix, git, known, is_new=is_new)

    def _missing_there(self, prefix: str) -> set[str]:
        return {name for name, works in self._supply.filters.get(prefix, {}).items() if not works}

    def _check_history(self, prefix: str, git: Git, working: set[str]) -> None:
        ours, theirs = repository_of(self._ours, prefix), repository_of(self._supply.theirs, prefix)
        if ours == repository_of(self._result, prefix):
            return
        # A sender that does not name a filter has none of that name.
        missing = {name for name in working if not self._supply.filters.get(prefix, {}).get(name)}
        found = unfiltered.find(git, ours, theirs, working, missing)
        if exposed := [version for version, name in found.items() if unfiltered.is_git_crypt(name)]:
            raise refused(_way_out(git, exposed[0], theirs), *sorted({prefix + version.path for version in exposed}))
        for name in sorted(set(found.values())):
            versions = [version for version in found if found[version] == name]
            places = [f"{prefix}{each.path} ({each.commit[:10] or 'staged'})" for each in versions]
            why = f"The other machine stored these without git's filter {name}"
            self._warn(f"{why}. Check them before you push: {examples(places)}")

    def _check_files(self, prefix: str, git: Git, working: set[str]) -> None:
        """A stand-in checks out a version that it has no copy of just as it is stored."""
        if not (missing := working & self._missing_there(prefix)):
            return
        written = [path for path in self._written if path in self._result["files"]]
        raw = [path[len(prefix) :] for path in written if indexed_in(self._result, path) == prefix]
        if paths := [prefix + path for path, name in filters.filter_of(git, raw).items() if name in missing]:
            why = "These arrive as git stores them, since the other machine lacks their filter"
            self._warn(f"{why}. To get each one's contents, delete it and run `git restore` on it: {examples(paths)}")

    def _secure(self, prefix: str, git: Git, known: dict[str, filters.Filter], *, is_new: bool) -> None:
        standing_in = []
        for name in self._supply.filters.get(prefix, {}):
            if filters.secure(git, name, known.get(name), is_new=is_new):
                standing_in.append(name)
        if standing_in:
            self._stored[prefix] = self._supply.line.ask("stored", prefix=prefix)
        else:
            filters.drop_copies(git)
        for name in standing_in:
            if name not in known or not known[name].has_stand_in:
                where = f" in {prefix}" if prefix else ""
                self._warn(
                    f"git's filter {name} is not set up on the receiving machine{where}. git there refuses to store a "
                    f"change to a file that needs it, until you {_setting_up(name)}."
                )
        mode = permissions.mode_of(self._supply.theirs, f"{prefix}.git/")
        if is_new and mode is not None and git.own_folder == git.shared_folder:
            permissions.set_folder(git.own_folder, mode)

    def after_apply(self, root: str) -> None:
        """Once the files are in `root`."""
        files = self._supply.theirs["files"]
        for prefix in set(self._stored).intersection(prefixes(self._result)):
            versions = {path: blob for path, blob in self._stored[prefix].items() if prefix + path in files}
            git = Git(os.path.join(root, prefix).rstrip("/"))
            filters.keep_copies(git, versions, {path: files[prefix + path] for path in versions})


def _setting_up(name: str) -> str:
    if unfiltered.is_git_crypt(name):
        return "run `git-crypt unlock` there"
    return "install git-lfs there and run `git lfs install`" if name == "lfs" else "set it up in that repository"


def _way_out(git: Git, first: unfiltered.Version, theirs: Snapshot) -> str:
    where, command = "staged", f"git restore --staged -- {shlex.quote(first.path)}"
    if first.commit:
        where, command = f"in commit {first.commit[:10]}", f"git reset {first.commit[:10]}~"
    for position, entry in enumerate(reversed(stashes(theirs["stash"]))):
        stash = entry.partition(" ")[0]
        if first.commit in (stash, *git.run("rev-parse", f"{stash}^@").split()[1:]):  # its other parents are part of it
            where, command = "in a stash", f"git stash pop {position}"
    advice = f"Run `{command}` there, on the branch that it was made on, which keeps the edits"
    return printable(f"The other machine has in plain text, {where}, what git-crypt encrypts here. {advice}. It is")
