"""What a receiver checks, sets up and reports around an apply, so that nothing gets less private by travelling."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable

from acpmux.folders.failures import examples, printable, refused
from acpmux.folders.git import filters, ignores, travelling_config, unfiltered
from acpmux.folders.git.plumbing import Git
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
from acpmux.folders.sync import permissions
from acpmux.folders.sync.peer_source import PeerSource
from acpmux.folders.sync.protocol import messages

_SECRET = re.compile(
    r"(.*\.)?env(\..*|rc)?|.*\.(pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|ovpn|tfstate|tfvars)|id_(rsa|dsa|ecdsa|ed25519)[\w-]*"
    r"|[._]netrc|\.(npmrc|pypirc|pgpass|htpasswd|git-credentials|dockercfg|s3cfg)|kubeconfig"
    r"|(.*[._-])?(secrets?|credentials?|passwords?|tokens?|api[_-]?keys?|service[_-]?account)"
    r"([_-].*\.(json|ya?ml)|\.(json|ya?ml|toml|ini|txt|csv|xml|conf|properties))?",
    re.IGNORECASE | re.DOTALL,
)
_MOST_NAMED = 50
_TEMPLATE = (".example", ".sample", ".template", ".dist")


def looks_secret(path: str) -> bool:
    return bool(_SECRET.fullmatch(os.path.basename(path))) and not path.lower().endswith(_TEMPLATE)


def name_secrets(peer: PeerSource, arriving: Iterable[str]) -> None:
    tracked = peer.theirs.get("index:", {})
    suspects = (path for path in arriving if path not in tracked and looks_secret(path))
    if secrets := [path for path in suspects if not is_tracked(peer.theirs, path)]:
        named = ", ".join(secrets[:_MOST_NAMED])
        if len(secrets) > _MOST_NAMED:
            named += f" and {len(secrets) - _MOST_NAMED:,} more"
        peer.warnings.append(printable(f"Untracked files that look like secrets travel with the folder: {named}"))


class Safeguards:
    """Its warnings go to the peer. For a first landing, `ours` is an empty snapshot."""

    def __init__(self, peer: PeerSource, ours: Snapshot, result: Snapshot) -> None:
        self._peer = peer
        self._ours = ours
        self._result = result
        self._stored: dict[str, Section] = {}
        self._written = [path for path in differing(ours["files"], result["files"]) if path in result["files"]]
        name_secrets(peer, [path for path in self._written if path in peer.theirs["files"]])

    def _warn(self, text: str) -> None:
        self._peer.warnings.append(printable(text))

    def before_apply(self, gits: dict[str, Git]) -> None:
        """Once the history is here, and before any file lands. `gits` has the repositories in staging too."""
        peer = self._peer
        for prefix, git in gits.items() if peer.mode != "dry" else ():
            if f"head:{prefix}" not in peer.theirs:
                continue
            ours = repository_of(self._ours, prefix)
            if ours["head"] and ours != repository_of(self._result, prefix):
                check_history(peer, prefix, git, ours)
            self._check_files(prefix, git)
            if peer.mode == "apply":
                # A new worktree shares the config and the .git of a repository that was here already.
                self._secure(prefix, git, is_new=not ours["head"] and git.own_folder == git.shared_folder)

    def _check_files(self, prefix: str, git: Git) -> None:
        """A stand-in checks out a version that it has no copy of just as it is stored."""
        missing = {name for name, works in self._peer.filters.get(prefix, {}).items() if not works}
        missing &= _working_filters(git)
        if not missing:
            return
        raw = [path[len(prefix) :] for path in self._written if indexed_in(self._result, path) == prefix]
        if paths := [prefix + path for path, name in filters.filter_of(git, raw).items() if name in missing]:
            why = "These arrive as git stores them, since the other machine lacks their filter"
            self._warn(f"{why}. To get each one's contents, delete it and run `git restore` on it: {examples(paths)}")

    def _secure(self, prefix: str, git: Git, *, is_new: bool) -> None:
        known = filters.configured(travelling_config.last_read(git))
        standing_in = []
        for name in self._peer.filters.get(prefix, {}):
            if filters.secure(git, name, known.get(name), is_new=is_new):
                standing_in.append(name)
        if standing_in:
            self._stored[prefix] = self._peer.stream.ask(messages.STORED, messages.InRepository(prefix=prefix))
        else:
            filters.drop_copies(git)
        for name in standing_in:
            if name not in known or not known[name].has_stand_in:
                where = f" in {prefix}" if prefix else ""
                self._warn(
                    f"git's filter {name} is not set up on the receiving machine{where}. git there refuses to store a "
                    f"change to a file that needs it, until you {_setting_up(name)}."
                )
        mode = permissions.mode_of(self._peer.theirs, f"{prefix}.git/")
        if is_new and mode is not None:
            permissions.set_folder(git.own_folder, mode)

    def after_apply(self, root: str) -> None:
        """Once the files are in `root`."""
        self._keep_ignored(root)
        files = self._peer.theirs["files"]
        for prefix in set(self._stored).intersection(prefixes(self._result)):
            versions = {path: blob for path, blob in self._stored[prefix].items() if prefix + path in files}
            git = Git(os.path.join(root, prefix).rstrip("/"))
            filters.keep_copies(git, versions, {path: files[prefix + path] for path in versions})

    def _keep_ignored(self, root: str) -> None:
        """A file that only the sender's own git settings ignore must not be committed by `git add -A` here."""
        theirs = self._peer.theirs
        arrived = [path for path in self._written if path in theirs["included"] and not is_tracked(theirs, path)]
        for prefix in reversed(prefixes(self._result)):
            inside = [path.removeprefix(prefix) for path in arrived if path.startswith(prefix)]
            arrived = [path for path in arrived if not path.startswith(prefix)]
            if inside:
                ignores.add(Git(os.path.join(root, prefix).rstrip("/")), inside)


def _working_filters(git: Git) -> set[str]:
    return {name for name, each in filters.configured(travelling_config.last_read(git)).items() if each.command}


def check_history(peer: PeerSource, prefix: str, git: Git, ours: Snapshot) -> None:
    """Refuses or names what was stored without a filter that works here. `ours` is the state of this repository."""
    if not (working := _working_filters(git)):
        return
    theirs = repository_of(peer.theirs, prefix)
    # A sender that does not name a filter has none of that name.
    missing = {name for name in working if not peer.filters.get(prefix, {}).get(name)}
    found = unfiltered.find(git, ours, theirs, working, missing)
    if exposed := [version for version, name in found.items() if unfiltered.is_git_crypt(name)]:
        raise refused(_way_out(git, exposed[0], theirs), *sorted({prefix + version.path for version in exposed}))
    for name in sorted(set(found.values())):
        versions = [version for version in found if found[version] == name]
        places = [f"{prefix}{each.path} ({each.commit[:10] or 'staged'})" for each in versions]
        why = printable(f"The other machine stored these without git's filter {name}")
        peer.warnings.append(f"{why}. Check them before you push: {examples(places)}")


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
    return printable(f"The other machine has in plain text, {where}, what git-crypt encrypts here. {advice}. Files")
